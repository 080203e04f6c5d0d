"""How the commands put data and a pipeline together, and go through the result."""

import sys
from collections.abc import Generator
from dataclasses import replace
from typing import Any, Literal

from tqdm import tqdm

from pixelmill import dataset as ds
from pixelmill import transforms as T
from pixelmill.dataset.loader.loader import dataset_of
from pixelmill.dataset.stages.batch import Batching
from pixelmill.dataset.stages.map import Map
from pixelmill.transforms.core.roles import CORNERS
from pixelmill.transforms.core.schema import Schema

OnError = Literal["raise", "skip"]

_BATCH = 32


def stages(data: ds.Dataset) -> list[ds.Dataset]:
    """Return a dataset's source, and then each of its stages."""
    return [*stages(data.parent_datasets[0]), data] if data.parent_datasets else [data]


def class_numbers(data: ds.Dataset) -> dict[str, int]:
    """Return the label of each named class, or nothing if the stages may have changed them."""
    sources = [part for part in data.walk_chain() if not part.parent_datasets]
    first, *others = (getattr(source, "class_to_idx", {}) for source in sources)
    agree = all(other in (first, {}) for other in others)
    return first if agree and not any(map(_relabels, data.walk_chain())) else {}


def _relabels(stage: ds.Dataset) -> bool:
    if not isinstance(stage, Map):
        return False
    written = stage.output_names or stage.input_names
    return (
        bool({"label", "labels"} & {*written}) if written else not isinstance(stage.op, T.Operation)
    )


def decoded(data: ds.Dataset, decode: T.Operation | None = None) -> ds.Dataset:
    """Return `data` with its images as pixels."""
    specs = data.spec
    encoded = any(
        specs[name].dtype == "encoded" for name in data.sample_schema.roles.named(specs, "image")
    )
    return data.map(decode or T.Decode()) if encoded else data


def in_corners(data: ds.Dataset) -> ds.Dataset:
    """Return `data` with its boxes as corners in pixels, if a step has made them otherwise."""
    usual = data.sample_schema.roles.box_format in (None, CORNERS)
    return data if usual else data.map(T.ConvertBoundingBoxFormat("xyxy"))


def decodes(pipeline: T.Pipeline) -> bool:
    """Say whether a pipeline starts from files."""
    return any(isinstance(op, T.Decode) for op, _ in pipeline.walk_steps(Schema.of(None)))


def fitted(data: ds.Dataset, pipeline: T.Pipeline) -> ds.Dataset:
    """Return `data` ready for `pipeline`: decoded, unless the pipeline starts from files."""
    return data if decodes(pipeline) else decoded(data)


def mapped(data: ds.Dataset, pipeline: T.Pipeline) -> ds.Dataset:
    """Return `data` after `pipeline`, in batches from its first op that needs them."""
    if data.full_batch_size or not pipeline.takes_batches:
        return data.map(pipeline)
    ops = [op for op, _ in pipeline.walk_steps(data.sample_schema)]
    first = next(number for number, op in enumerate(ops) if op.takes_batches)
    head, tail = replace(pipeline, ops=ops[:first]), replace(pipeline, ops=ops[first:])
    return in_batches(data.map(head)).map(tail)


def in_batches(data: ds.Dataset) -> ds.Dataset:
    """Return `data` in batches, if it is not already."""
    return data if data.full_batch_size else data.batch(_BATCH)


def on_cpu(value: Any) -> Any:
    """Return a tensor as an array, and anything else as it is."""
    if not hasattr(value, "cpu"):
        return value
    tensor = value.detach().cpu()
    return (tensor.float() if "bfloat" in str(tensor.dtype) else tensor).numpy()  # NumPy lacks it


def one_pass(
    data: ds.Dataset, workers: int | None, on_error: OnError = "raise", seed: int = 0
) -> ds.Loader:
    """Return a loader of batches, without the crop index, which pays only in later epochs."""
    options: dict[str, Any] = {"max_errors": sys.maxsize, "index_bytes": 0}
    return ds.Loader(in_batches(data), workers, seed=seed, on_error=on_error, **options)


def with_progress(
    loader: ds.Loader, title: str, shown: bool
) -> Generator[dict[str, Any], None, None]:
    """Yield one epoch's batches, with a bar on standard error if that is a terminal."""
    last = dataset_of(loader)
    size = last.full_batch_size
    total = len(last.data) if isinstance(last, Batching) else len(loader) * size
    with (
        loader,
        tqdm(desc=title, total=total, unit=" images", disable=None if shown else True) as bar,
    ):
        for batch in loader:
            yield batch
            bar.update(min(size, total - bar.n))
