"""Arrays that are written only once their place in a batch is known, so that none is copied."""

import math
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np

from pixelmill.transforms.backends import cpu
from pixelmill.transforms.core.spec import Array, Layout
from pixelmill.transforms.engine.workers import Workers
from pixelmill.transforms.program.images import Images


class Deferred:
    """One row's array, of which only the last, cheap step is still to do. That cannot fail."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def write(self, out: Array) -> None:
        """Fill an array of our shape and dtype."""
        raise NotImplementedError

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        out = np.empty(self.shape, self.dtype)
        self.write(out)
        return out


def written_together(values: list[Any], workers: Workers) -> list[Any]:
    """Return values with the deferred ones written, side by side in recycled memory."""
    rows = [row for row, value in enumerate(values) if isinstance(value, Deferred)]
    sizes = [math.prod(values[row].shape) * values[row].dtype.itemsize for row in rows]
    starts = [0, *accumulate(size + -size % 64 for size in sizes)]
    # A power of two, so that the memory also fits later batches, which have other sizes.
    memory = workers.buffers.empty((1 << starts[-1].bit_length(),), np.dtype(np.uint8))
    written = list(values)
    for row, start in zip(rows, starts, strict=False):
        written[row] = np.ndarray(values[row].shape, values[row].dtype, memory, start)
    workers.share(lambda at: values[rows[at]].write(written[rows[at]]), range(len(rows)))
    return written


class Ones(Deferred):
    """An array of ones."""

    def __init__(self, shape: tuple[int, ...], dtype: Any) -> None:
        self.shape, self.dtype = shape, np.dtype(dtype)

    def write(self, out: Array) -> None:
        out[...] = 1


class LookedUp(Deferred):
    """An image whose bytes stand for the entries of a (1, channels, 256) table."""

    def __init__(self, pixels: Array, layout: Layout, table: Array) -> None:
        self.shape, self.dtype = pixels.shape, table.dtype
        self._pixels, self._layout, self._table = pixels, layout, table

    def write(self, out: Array) -> None:
        images = Images.of(self._pixels, self._layout, owned=False)
        images.look_up(self._table)
        cpu.Job([cpu.Target(images, out)]).run()


@dataclass(frozen=True)
class Concatenated:
    """A batch's column whose rows lie end to end in `array`. Row n starts at `starts[n]`.

    Users get the array, and steps after `batch` can still pick out a row.
    """

    array: Array
    starts: list[int]

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, row: int) -> Array:
        return self.array[self.starts[row] : self.starts[row + 1]]
