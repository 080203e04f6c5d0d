"""The draws of one op for all the rows of a batch. Each row draws what it would alone.

The functions here take either kind of generator, so that an op is written once.
"""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pixelmill.transforms import kernels
from pixelmill.transforms.core.rng import Key, Rng, Shape, twin
from pixelmill.transforms.core.rowwise import PerRow
from pixelmill.transforms.core.small_arrays import zeros

_ALL = np.empty(0, bool)


class BatchRng(Rng):
    """A generator whose every draw is an array, with an entry for each row.

    Only the `active` rows advance, and what the others get is of no meaning. It owns its `keys`.
    """

    __slots__ = ("_active",)

    def __init__(self, keys: NDArray[np.uint64], active: NDArray[np.bool_] = _ALL) -> None:
        self._key, self._drawn, self._active = keys, 0, active

    def __copy__(self) -> Self:
        return type(self)(self._key.copy(), self._active)

    def __len__(self) -> int:
        return len(self._key)

    def row(self, row: int) -> Rng:
        """Return a generator that makes the draws that one row will."""
        return Rng(self._key.item(row))

    def bits(self, size: Shape = None) -> Any:
        out = self._room(size, np.uint64)
        kernels.draws.bits(self._key, self._active, out)
        return out

    def random(self, size: Shape = None) -> Any:
        out = self._room(size, float)
        kernels.draws.uniform(self._key, self._active, 0.0, 1.0, out)
        return out

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Shape = None) -> Any:
        span = high - low
        if type(span) is np.ndarray:
            return low + span * self.random(size)
        out = self._room(size, float)
        kernels.draws.uniform(self._key, self._active, float(low), float(span), out)
        return out

    def integers(self, low: Any, high: Any = None, size: Shape = None) -> Any:
        if high is not None:
            return low + self.integers(high - low, None, size)
        if type(low) is not np.ndarray and low <= 0:
            raise ValueError(f"there is no whole number in [0, {low})")
        return (self.random(size) * low).astype(np.int64)

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Shape = None) -> Any:
        out = self._room(size, float)
        kernels.draws.normal(self._key, self._active, float(loc), float(scale), out)
        return out

    def noise(self, counts: NDArray[np.int64]) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
        """Draw `standard_normal(count)` for each row. Return one array, and their starts."""
        lengths = counts + (counts & 1)
        ends = lengths.cumsum()
        values = np.empty(ends[-1], np.float32)
        kernels.noise.normals(self.bits(), ends, values)
        return values, ends - lengths

    def rectangles(self, given: NDArray[Any], attempts: int, hole: bool) -> NDArray[np.int64]:
        """Draw for `core.rectangles`. Every row advances."""
        found = zeros(5, len(self._key), np.int64)
        kernels.draws.rectangles(self._key, given, attempts, hole, found)
        return found

    def _room(self, size: Shape, dtype: Any) -> Any:
        if size is not None:
            raise ValueError("with draws_arrays, each draw is one number for each image: no size")
        return np.empty(len(self._key), dtype)


def rng_for(key: Key) -> Rng:
    """Return the generator for one key, or for an array of keys that nothing else refers to."""
    return BatchRng(key) if type(key) is np.ndarray else Rng(key)


def only(rng: Rng, rows: PerRow) -> Rng:
    """Return a generator whose draws count as those of `rng` only in the rows that are true."""
    if type(rows) is not np.ndarray:
        if rows:
            return rng
        return twin(rng) if type(rng) is BatchRng else Rng(0)
    assert isinstance(rng, BatchRng)
    return BatchRng(rng._key, rows & rng._active if len(rng._active) else rows)


def choose(rng: Rng, options: Sequence[Any], p: Sequence[float] | None = None) -> PerRow:
    """Draw as `rng.choice` does, but return the number of the option."""
    if type(rng) is not BatchRng:
        return options.index(rng.choice(options, p=p))
    if p is None:
        return rng.integers(len(options))
    edges = np.cumsum(p)
    return edges.searchsorted(rng.random() * edges[-1], side="right")
