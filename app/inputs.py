"""What the commands share: opening their DATA and PIPELINE, and guarding their output."""

import errno
import os
from collections.abc import Generator
from dataclasses import replace
from pathlib import Path
from typing import Any

from tqdm import tqdm

from pixelmill import dataset as ds
from pixelmill import serialization
from pixelmill import transforms as T
from pixelmill.dataset.sources.listing import IMAGE_EXTENSIONS
from pixelmill.dataset.sources.source import warn
from pixelmill.dataset.stages.batch import Batch
from pixelmill.dataset.stages.map import Map

PathLike = str | os.PathLike[str]

BATCH = 32
UNFINISHED = ".pixelmill-*.partial"


def open_data(data: ds.Dataset | PathLike) -> ds.Dataset:
    """Return a dataset, or the one at a path, less a `batch` stage at its end."""
    opened = data if isinstance(data, ds.Dataset) else _data_at(data)
    return opened.data if isinstance(opened, Batch) else opened


def _data_at(data: PathLike) -> ds.Dataset:
    path = Path(data).expanduser()
    ending = path.suffix.lower()
    if path.is_dir():
        return _data_in(path)
    if ending in (".tar", ".tgz") or path.stem.lower().endswith(".tar"):  # it may be a pattern
        return ds.Tar(os.fspath(data))
    if not path.exists():
        raise FileNotFoundError(errno.ENOENT, "no such folder or file", os.fspath(data))
    if ending in IMAGE_EXTENSIONS:
        return ds.Arrays(image=[path], path=[str(path)])
    if ending in (".yaml", ".yml"):
        return ds.Yolo(data, "train")
    if ending != ".json":
        return ds.Table(data)
    try:
        loaded = serialization.load(path)
    except serialization.FormatError as error:
        raise serialization.FormatError(
            f"{str(error).rstrip('.')}. As DATA, a .json file is a saved dataset, such as "
            "serialization.save(ds.Coco(images, annotations), 'data.json') writes."
        ) from None
    if not isinstance(loaded, ds.Dataset):
        raise T.ParameterError(f"{data} holds a pipeline, where DATA is needed")
    return loaded


def _data_in(folder: Path) -> ds.Dataset:
    shards = sorted(str(shard) for shard in folder.glob("[!.]*.tar"))
    if not shards:
        return ds.ImageFolder(folder)
    if not any(file.suffix.lower() in IMAGE_EXTENSIONS for file in folder.rglob("[!.]*")):
        return ds.Tar(shards)
    warn(f"{folder} has images and tar files. The images are read; for the shards, add /'*.tar'")
    return ds.ImageFolder(folder)


def load(path: PathLike) -> T.Operation | ds.Dataset:
    """Return what a PIPELINE file holds."""
    if Path(path).is_dir():
        raise T.ParameterError(
            f"{path} is a folder, where a pipeline file is needed. PIPELINE goes before DATA; "
            "`pixelmill convert` makes one of a model's folder."
        )
    if Path(path).suffix == ".py":
        raise T.ParameterError(
            f"{path} is Python code. Make a pipeline file with "
            "serialization.save(pipeline, 'pipeline.json')."
        )
    loaded: T.Operation | ds.Dataset = serialization.load(path)
    return loaded


def open_pipeline(pipeline: T.Operation | PathLike) -> T.Pipeline:
    """Return an op, or the one saved at a path, as a pipeline. A dataset gives its image ops."""
    op = pipeline if isinstance(pipeline, T.Operation) else load(pipeline)
    if isinstance(op, T.Operation):
        return op if isinstance(op, T.Pipeline) else T.Pipeline([op])
    ops, others = [], []
    for stage in stages(op):
        plain = isinstance(stage, Map) and stage._outputs in ((), stage._inputs)
        if isinstance(stage, Map) and plain and stage._inputs in ((), ("image",)):
            ops.append(stage.op)
        elif isinstance(stage, Map) and "image" in stage._inputs:
            raise T.ParameterError(
                f"{pipeline} holds a dataset that no pipeline can stand for, as it maps the "
                f"columns {list(stage._inputs)}. Give it as DATA."
            )
        else:
            others.append(f"map of {list(stage._inputs)}" if isinstance(stage, Map) else stage.name)
    if not ops:
        raise T.ParameterError(
            f"{pipeline} holds a dataset with no ops. PIPELINE goes before DATA."
        )
    warn(f"{pipeline} holds a dataset. Its image ops are used, and not: {', '.join(others)}")
    return T.Pipeline([op for op in ops if isinstance(op, T.Operation)])


def stages(data: ds.Dataset) -> list[ds.Dataset]:
    """Return a dataset's source, and then each of its stages."""
    return [*stages(data._parents[0]), data] if data._parents else [data]


def decoded(data: ds.Dataset, decode: T.Operation | None = None) -> ds.Dataset:
    """Return `data` with its images as pixels."""
    spec = data.spec.get("image")
    return data.map(decode or T.Decode()) if spec and spec.dtype == "encoded" else data


def fitted(data: ds.Dataset, pipeline: T.Pipeline) -> ds.Dataset:
    """Return `data` ready for `pipeline`: decoded, unless the pipeline starts from files."""
    decodes = any(isinstance(step.op, T.Decode) for step in pipeline._built._steps)
    return data if decodes else decoded(data)


def mapped(data: ds.Dataset, pipeline: T.Pipeline) -> ds.Dataset:
    """Return `data` after `pipeline`, in batches from its first op that needs them."""
    if data._batch_size or not pipeline._per_batch:
        return data.map(pipeline)
    ops = [op for op, _ in pipeline._walk(data._schema)]
    first = next(number for number, op in enumerate(ops) if op._per_batch)
    head, tail = replace(pipeline, ops=ops[:first]), replace(pipeline, ops=ops[first:])
    return in_batches(data.map(head)).map(tail)


def in_batches(data: ds.Dataset) -> ds.Dataset:
    """Return `data` in batches, if it is not already."""
    return data if data._batch_size else data.batch(BATCH)


def on_cpu(value: Any) -> Any:
    """Return a tensor as an array, and anything else as it is."""
    return value.cpu().numpy() if hasattr(value, "cpu") else value


def with_progress(
    loader: ds.Loader, title: str, shown: bool
) -> Generator[dict[str, Any], None, None]:
    """Yield one epoch's batches, with a bar on standard error if that is a terminal."""
    size, last = loader._data._batch_size, stages(loader._data)[-1]
    total = len(last.data) if isinstance(last, Batch) else len(loader) * size
    with (
        loader,
        tqdm(desc=title, total=total, unit=" images", disable=None if shown else True) as bar,
    ):
        for batch in loader:
            yield batch
            bar.update(min(size, total - bar.n))


def refuse_to_overwrite(output: PathLike, force: bool, *, folder: bool = False) -> None:
    """Raise `OSError` if there is anything to lose at `output`, or it is of the wrong kind."""
    path = Path(output)
    if not path.exists():
        return
    if path.is_dir() != folder:
        reason = "a file, but the output is a folder" if folder else "a folder; name a file in it"
        raise FileExistsError(errno.EEXIST, f"it is {reason}", os.fspath(output))
    if not force and (not folder or any(not each.match(UNFINISHED) for each in path.iterdir())):
        reason = "it exists already; to overwrite it, pass --force (in Python, force=True)"
        raise FileExistsError(errno.EEXIST, reason, os.fspath(output))
