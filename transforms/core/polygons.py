"""The polygons of many instances, packed so that ops need no Python for each."""

from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any

import numpy as np

from pixelmill.transforms import kernels
from pixelmill.transforms.core.cached import cached_property
from pixelmill.transforms.core.errors import SpecError, brief
from pixelmill.transforms.core.spec import Array, Spec

# A list with an entry for each instance, which has no dtype.
POLYGONS = Spec((None,), None)

_FORM = "a list with an entry for each instance, which is a list of (V, 2) arrays of x and y"


class _CutAway(list[Array]):
    """The empty list of an instance that has lost its outline, as an op's `apply` gets it."""


@dataclass(frozen=True, eq=False)
class Polygons:
    """Acts like a read-only array with an entry for each instance. Users get `tolist()`.

    An instance is the union of its rings. One that a crop has cut away keeps a ring of no points,
    which tells it from an instance that never had an outline.
    """

    points: Array  # (P, 2): float32 for ops; a source may keep float64 until it has scaled them
    ring_sizes: Array  # the number of points in each ring
    ring_counts: Array  # the number of rings in each instance

    dtype = np.dtype(object)
    ndim = 1

    @classmethod
    def of(cls, name: str, value: Any) -> "Polygons":
        """Pack the column `name` of one sample, or raise `SpecError`."""
        if isinstance(value, Polygons):
            return value
        try:
            each = [own or [np.empty((0, 2))] if type(own) is _CutAway else own for own in value]
            rings = [np.asarray(ring, np.float32) for ring in chain.from_iterable(each)]
            counts = np.fromiter(map(len, each), np.int64)
        except (TypeError, ValueError, RuntimeError):
            raise SpecError(f"{name!r} must be {_FORM}; got {brief(value)}") from None
        for ring in rings:
            if ring.shape[1:] != (2,):
                raise SpecError(
                    f"{name!r} must be {_FORM}, but a polygon has the shape {ring.shape}. Write "
                    "[[polygon], ...] for one polygon each, and reshape flat lists to (-1, 2)."
                )
        points = np.concatenate([np.empty((0, 2), np.float32), *rings])
        if not np.isfinite(points).all():
            raise SpecError(f"{name!r} has a point that is not a finite number")
        return cls(points, np.fromiter(map(len, rings), np.int64), counts)

    @property
    def shape(self) -> tuple[int]:
        """The number of instances."""
        return (len(self),)

    @property
    def arrays(self) -> tuple[Array, Array, Array]:
        """The three fields, as kernels take them."""
        return self.points, self.ring_sizes, self.ring_counts

    @property
    def sizes(self) -> Array:
        """The number of points in each instance."""
        ends = self._point_starts[self._ring_starts]
        return np.asarray(ends[1:] - ends[:-1])

    def __len__(self) -> int:
        return len(self.ring_counts)

    def __getitem__(self, which: Any) -> Any:
        if isinstance(which, int | np.integer):
            return self[np.array([which])].tolist()[0]
        counts = self.ring_counts[which]
        if type(which) is slice and which.step is None and len(counts):
            first = self._ring_starts[which.indices(len(self))[0]]
            end = first + counts.sum()
            points = self.points[self._point_starts[first] : self._point_starts[end]]
            return Polygons(points, self.ring_sizes[first:end], counts)
        firsts = np.ascontiguousarray(self._ring_starts[:-1][which])
        counts = np.ascontiguousarray(counts)
        sizes = np.empty(sum(counts.tolist()), np.int64)
        total = kernels.polygons.pick_sizes(self.ring_sizes, firsts, counts, sizes)
        points = np.empty((total, 2), self.points.dtype)
        kernels.polygons.pick_points(self.points, self._point_starts, firsts, counts, points)
        return Polygons(points, sizes, counts)

    @cached_property
    def _ring_starts(self) -> Array:
        return _starts(self.ring_counts)

    @cached_property
    def _point_starts(self) -> Array:
        return _starts(self.ring_sizes)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function is not np.concatenate:
            return NotImplemented
        parts = (part.arrays for part in args[0])
        return Polygons(*map(np.concatenate, zip(*parts, strict=True)))

    def with_points(self, points: Array) -> "Polygons":
        """Return the same rings through other points."""
        return Polygons(np.ascontiguousarray(points, np.float32), self.ring_sizes, self.ring_counts)

    def bounds(self) -> Array:
        """Return the float32 (N, 4) box round each instance: zeros for one without points."""
        sizes, boxes = self.sizes, np.zeros((len(self), 4), np.float32)
        starts = _starts(sizes)[:-1][sizes > 0]
        boxes[sizes > 0, :2] = np.minimum.reduceat(self.points, starts)
        boxes[sizes > 0, 2:] = np.maximum.reduceat(self.points, starts)
        return boxes

    def tolist(self) -> list[list[Array]]:
        """Return a list of new (V, 2) arrays for each instance."""
        points = self.points.copy()
        rings = [points[start:end] for start, end in pairwise(self._point_starts.tolist())]
        spans = pairwise(self._ring_starts.tolist())
        return [list(filter(len, rings[start:end])) for start, end in spans]

    def for_apply(self) -> list[list[Array]]:
        """Like `tolist`, but `of` can still tell which instances were cut away."""
        pairs = zip(self.tolist(), self.ring_counts.tolist(), strict=True)
        return [_CutAway() if count and not own else own for own, count in pairs]


def run_items(starts: Array, lengths: Array) -> Array:
    """Return the numbers in runs that have these starts and lengths, one run after the other."""
    shifts = (starts + lengths - lengths.cumsum()).repeat(lengths)
    return np.asarray(shifts + np.arange(len(shifts)))


def _starts(lengths: Array) -> Array:
    starts = np.zeros(len(lengths) + 1, np.int64)
    lengths.cumsum(out=starts[1:])
    return starts
