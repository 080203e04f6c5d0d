"""Gathers samples into a batch, with threads writing images straight into their place."""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from pixelmill.transforms.errors import DataError, MisfitError
from pixelmill.transforms.roles import PER_INSTANCE
from pixelmill.transforms.sample import Sample, is_pillow
from pixelmill.transforms.view import View
from pixelmill.transforms.workers import Workers

# A thread plans this many samples before it computes any, while the planning code is in its cache.
_CHUNK = 8
# Stacked arrays are run about this many bytes at a time.
_GRAIN_BYTES = 1 << 20


def grain_of(batch: Sample) -> int:
    """Return how many rows of a batch to run at once, or 0 if they must be run one by one."""
    size = 1
    for name, column in batch.columns.items():
        stacked = isinstance(column, np.ndarray | View) and column.dtype.kind in "buif"
        if stacked:
            size += int(np.prod(column.shape[1:])) * column.dtype.itemsize
        role = batch.roles.of.get(name)
        if role not in (None, "fixed") and not (stacked and role == "image"):
            return 0
        if role is None and not stacked and not isinstance(column[0], str | int | float):
            return 0  # a map may yet name it as an image
    return max(_GRAIN_BYTES // size, 1)


class Collator:
    """One batch in the making."""

    def __init__(self, count: int, workers: Workers) -> None:
        self._count = count
        self._workers = workers
        self._lock = threading.Lock()
        self._first: Sample | None = None
        self._columns: dict[str, Any] = {}

    def gather(self, fetch: Callable[[Any], Sample], grain: int) -> Sample:
        """Return the batch of the samples `fetch(row)`.

        With a `grain`, `fetch` gets an array of up to that many rows, and returns them stacked.
        """
        count, workers = self._count, self._workers

        def one_by_one(rows: range) -> None:
            samples = []
            try:
                for row in rows:
                    workers.check()
                    samples.append(fetch(row))
            finally:  # so that the first bad sample is the one reported, whenever it fails
                for row, sample in zip(rows, samples, strict=False):
                    workers.check()
                    self._put(row, sample)

        def stacked(rows: range) -> None:
            try:
                self._put(slice(rows.start, rows.stop), fetch(np.arange(rows.start, rows.stop)))
            except DataError:
                one_by_one(rows)  # to name the sample

        step = grain or min(max(count // (4 * max(workers.count, 1)), 1), _CHUNK)
        chunks = [range(start, min(start + step, count)) for start in range(0, count, step)]
        workers.share(stacked if grain else one_by_one, chunks)
        assert self._first
        columns = {name: self._close(name, self._first) for name in self._columns}
        return Sample(columns, self._first.roles, count)

    def _put(self, rows: int | slice, sample: Sample) -> None:
        try:
            for name, value in sample.columns.items():
                if is_pillow(value):
                    sample.view(name)
            first = self._first or self._open(sample)
            if sample.columns.keys() != self._columns.keys():
                raise MisfitError(
                    f"cannot batch a sample with the columns {list(sample.columns)} "
                    f"and one with {list(self._columns)}"
                )
            for name, value in sample.columns.items():
                column = self._columns[name]
                if type(column) is list:
                    column[rows] = sample.value(name)
                    continue
                if _form(value, sample) != (column.shape[1:], column.dtype):
                    raise _clash(name, sample, first)
                if isinstance(value, View):
                    value.write(column[rows])
                else:
                    column[rows] = value
        except DataError as error:
            sample.blame(error)
            raise

    def _open(self, sample: Sample) -> Sample:
        """Lay the batch out after the first sample to arrive."""
        with self._lock:
            if self._first is None:
                for name, value in sample.columns.items():
                    form = _form(value, sample)
                    if form and sample.roles.of.get(name) not in PER_INSTANCE:
                        shape = (self._count, *form[0])
                        self._columns[name] = self._workers.buffers.empty(shape, form[1])
                    else:
                        self._columns[name] = [None] * self._count
                self._first = sample
            return self._first

    def _close(self, name: str, first: Sample) -> Any:
        column, example = self._columns[name], first.columns[name]
        if isinstance(column, list):
            numbers = all(isinstance(item, int | float | np.number | np.bool_) for item in column)
            return np.array(column) if numbers else column
        if isinstance(example, View):
            column = View.of(column, example.layout, owned=True)
            column.declared = example.declared
        return column


def _form(value: Any, sample: Sample) -> tuple[tuple[int, ...], np.dtype[Any]] | None:
    """Return the shape and dtype of one sample's array, or None for anything else."""
    if isinstance(value, View) or (isinstance(value, np.ndarray) and value.dtype.kind in "buifc"):
        return value.shape[sample.count is not None :], value.dtype
    return None


def _clash(name: str, sample: Sample, first: Sample) -> MisfitError:
    def describe(owner: Sample) -> str:
        form = _form(owner.columns[name], owner)
        return f"{form[1]} {form[0]}" if form else type(owner.columns[name]).__name__

    other = first.path or ("another sample" if first.index is None else f"sample {first.index}")
    return MisfitError(
        f"cannot stack {name!r}: it is {describe(sample)} here and {describe(first)} in {other}. "
        "Give every sample one shape and dtype first, for example with Resize((height, width))."
    )
