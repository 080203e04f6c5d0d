"""What the commands share: opening their DATA and PIPELINE, and guarding their output."""

import errno
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tqdm import tqdm

from pixelmill import dataset as ds
from pixelmill import serialization
from pixelmill import transforms as T

PathLike = str | os.PathLike[str]

BATCH = 32


def open_data(data: ds.Dataset | PathLike) -> ds.Dataset:
    """Return the dataset at a path: an image folder, a table, tar shards or a saved dataset."""
    if isinstance(data, ds.Dataset):
        return data
    path = Path(data).expanduser()
    ending = path.suffix.lower()
    if path.is_dir():
        shards = sorted(str(shard) for shard in path.glob("[!.]*.tar"))
        return ds.Tar(shards) if shards else ds.ImageFolder(data)
    if ending == ".tar":  # it may be a pattern
        return ds.Tar(os.fspath(data))
    if not path.exists():
        raise FileNotFoundError(errno.ENOENT, "no such folder or file", os.fspath(data))
    if ending in (".yaml", ".yml"):
        return ds.Yolo(data, "train")
    if ending != ".json":
        return ds.Table(data)
    loaded = serialization.load(path)
    if not isinstance(loaded, ds.Dataset):
        raise T.ParameterError(
            f"{data} holds a pipeline, where data is needed. PIPELINE goes first."
        )
    return loaded


def open_pipeline(pipeline: T.Operation | PathLike) -> T.Pipeline:
    """Return an op, or the one saved at a path, as a pipeline."""
    op = pipeline if isinstance(pipeline, T.Operation) else serialization.load(pipeline)
    if not isinstance(op, T.Operation):
        raise T.ParameterError(f"{pipeline} holds a dataset, where a pipeline is needed")
    return op if isinstance(op, T.Pipeline) else T.Pipeline([op])


def decoded(data: ds.Dataset, decode: T.Operation | None = None) -> ds.Dataset:
    """Return `data` with its images as pixels."""
    spec = data.spec.get("image")
    return data.map(decode or T.Decode()) if spec and spec.dtype == "encoded" else data


def fitted(data: ds.Dataset, pipeline: T.Pipeline) -> ds.Dataset:
    """Return `data` ready for `pipeline`: decoded, unless the pipeline starts from files."""
    decodes = any(isinstance(step.op, T.Decode) for step in pipeline._built._steps)
    return data if decodes else decoded(data)


def in_batches(data: ds.Dataset, collate: Any = "stack") -> ds.Dataset:
    """Return `data` in batches, if it is not already."""
    return data if data._batch_size else data.batch(BATCH, collate=collate)


def with_progress(loader: ds.Loader, title: str, shown: bool) -> Iterator[dict[str, Any]]:
    """Yield one epoch's batches, with a bar on standard error if that is a terminal."""
    with loader:
        yield from tqdm(loader, title, unit=" batches", disable=None if shown else True)


def refuse_to_overwrite(output: PathLike, force: bool) -> None:
    """Raise `FileExistsError` if there is anything to lose at `output`."""
    path = Path(output)
    if not force and (any(path.iterdir()) if path.is_dir() else path.exists()):
        reason = "it exists already; to overwrite it, pass --force (in Python, force=True)"
        raise FileExistsError(errno.EEXIST, reason, os.fspath(output))
