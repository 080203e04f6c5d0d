"""The mean and standard deviation of a dataset's pixels."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pixelmill.dataset.core.base import Dataset
from pixelmill.dataset.loader.loader import Loader
from pixelmill.transforms import kernels
from pixelmill.transforms.backends import cpu
from pixelmill.transforms.codecs.files import ENCODED_TYPES
from pixelmill.transforms.core.errors import DataError, ParameterError, SpecError, mark_row, suggest
from pixelmill.transforms.core.params import argument
from pixelmill.transforms.core.pickling import pickle_as
from pixelmill.transforms.core.rng import NO_DRAWS, Rng
from pixelmill.transforms.core.roles import USUAL_ROLES
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.core.spec import UNKNOWN, Array
from pixelmill.transforms.engine.batch import Batch
from pixelmill.transforms.engine.columns import spec_of
from pixelmill.transforms.engine.workers import worker_count
from pixelmill.transforms.ops.arithmetic import AssignAdd
from pixelmill.transforms.ops.bases.operation import Operation
from pixelmill.transforms.ops.decode import Decode
from pixelmill.transforms.program.images import Images, is_small

# The same for any number of workers, so that the sums are taken in one order.
_BATCH = 128
_DECODE = Decode()
# The dtypes in which the kernel takes others, by their letters. The rest become float64.
_SUMMED_AS = {"B": "u1", "H": "u2", "b": "i2", "h": "i2", "?": "f4", "e": "f4", "f": "f4"}


class Statistics(NamedTuple):
    """Each channel's mean and population standard deviation, as float64."""

    mean: Array
    std: Array


pickle_as("Statistics", Statistics)


def statistics(
    data: Dataset, column: str = "image", *, workers: int | None = None, progress: bool = True
) -> Statistics:
    """Return the mean and std of each channel over all the pixels of `data`, in its own units.

    It takes one pass. Files that are still encoded are read as by `Decode()`. A random chain is
    measured in epoch 0. What `shard` or `batch` added as padding does not count.

    Args:
        data: A dataset.
        column: The column of images to measure.
        workers: The number of threads, which never changes the result.
        progress: Whether to show a progress bar on a terminal.
    """
    from tqdm.auto import tqdm

    data = argument("statistics", "data", data, Dataset)
    workers = worker_count(workers, "statistics")
    if not len(data):
        raise ParameterError("statistics: the dataset is empty")
    channels = np.shape(data.map(_Measure(column)).at_epoch(0)[0]["moments"])[-1]
    measured = data.map(_Measure(column, channels))
    if not data.full_batch_size:
        # In a distributed job each rank is meant to measure it all, so the loader need not warn.
        measured = measured if data.is_sharded else measured.shard(0, 1, "uneven")
        measured = measured.batch(math.gcd(_BATCH, data.group_size // data.shard_ranks[1]))
    total, add = np.zeros((3, channels)), AssignAdd()
    unit = " batches" if data.full_batch_size else " images"
    with (
        Loader(measured, workers, index_bytes=0) as loader,
        tqdm(total=len(data), desc="statistics", unit=unit, disable=not progress) as bar,
    ):
        for batch in loader:
            rows = np.asarray(batch["moments"])
            bar.update(1 if data.full_batch_size else len(rows))
            rows = rows[~np.asarray(batch.get("padded", np.zeros(len(rows), bool)))]
            if len(rows):
                add(total, _change(total, _pool(rows)))
    if not total[0].all():
        raise ParameterError("statistics: every sample is padding; measure the data before shard()")
    return Statistics(total[1], np.sqrt(total[2] / total[0]))


# Moments are rows of counts, means, and sums of squared deviations, with a column for each channel.
# Unlike sums of squares they lose nothing when the mean is large beside the spread.


def _pool(moments: Array) -> Array:
    """Return the moments of the groups of pixels along the first axis, taken together."""
    counts, means, deviations = np.moveaxis(moments, -2, 0)
    count = counts.sum(0)
    mean = means[0] + (counts * (means - means[0])).sum(0) / count
    return np.stack([count, mean, (deviations + counts * (means - mean) ** 2).sum(0)], -2)


def _change(total: Array, more: Array) -> Array:
    """Return what the moments `total` grow by when pixels with the moments `more` join them."""
    gap, share = more[1] - total[1], more[0] / (total[0] + more[0])
    return np.stack([more[0], gap * share, more[2] + gap * gap * share * total[0]])


def _moments(pixels: Array, rows: int) -> Array:
    """Return the moments of each frame of (rows * frames, H, W, C)."""
    pixels = pixels.astype(_SUMMED_AS.get(pixels.dtype.char, np.float64), copy=False)
    wide = np.dtype(np.int64 if pixels.itemsize <= 2 else np.float64)
    origins = np.ascontiguousarray(pixels[:, 0, 0], wide)
    sums, squares = np.zeros(origins.shape), np.zeros(origins.shape)
    kernels.moments.add_up(pixels, origins, sums, squares)
    if not (finite := np.isfinite(squares).reshape(rows, -1).all(1)).all():
        error = DataError("statistics: the image holds NaN or infinity")
        raise mark_row(error, int(finite.argmin()))
    count = np.full_like(sums, pixels.shape[1] * pixels.shape[2])
    return np.stack([count, origins + sums / count, np.maximum(squares - sums**2 / count, 0)], 1)


@dataclass(frozen=True)
class _Measure(Operation):
    """Replaces a sample by the moments of one column."""

    column: str
    channels: int | None = None

    needs_pixels = False

    @property
    def is_random(self) -> bool:
        return False

    def _require(self, columns: Any) -> None:
        if self.column not in columns:
            near = suggest(self.column, columns) or " Name one with column=."
            raise SpecError(f"there is no column {self.column!r} among {list(columns)}.{near}")

    def _infer_columns(self, schema: Schema) -> Schema:
        if not schema.partial:
            self._require(schema.columns)
        return Schema({"moments": UNKNOWN}, partial=True)

    def split_batch(self, batch: Batch) -> list[Batch] | None:
        self._require(batch.columns)
        column = batch.columns[self.column]
        stacked = is_small(column) if isinstance(column, Images) else type(column) is np.ndarray
        together = stacked and "pixel_mask" not in batch.columns
        return None if together and spec_of(batch.first(self.column)).shape else batch.each_row()

    def plan_batch(self, batch: Batch, rng: Rng) -> None:
        self._require(batch.columns)
        part = batch.with_columns({"image": batch.columns[self.column]}, USUAL_ROLES)
        if isinstance(part.first("image"), ENCODED_TYPES):
            _DECODE.plan_batch(part, NO_DRAWS)
        images = part.images("image")
        if self.channels not in (None, images.channels):
            raise SpecError(f"has {images.channels} channels, but the first has {self.channels}")
        pixels = cpu.pixels_of(images)
        if "pixel_mask" in batch.columns:
            pixels = pixels[:, batch.value("pixel_mask").astype(bool)][:, None]
        frames = _moments(pixels, batch.count).reshape(batch.count, -1, 3, images.channels)
        kept = {name: column for name, column in batch.columns.items() if name == "padded"}
        batch.columns = {"moments": _pool(frames.swapaxes(0, 1)), **kept}


_Measure.name = "statistics"  # what errors call it
