"""What has moved a batch's images since they were read.

A step adds one link, which costs no arithmetic. The links are worked out only if `KeepGeometry` or
a cache asks. They know rows by their slots, so a batch can be split without touching them.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pixelmill.transforms.backends.annotations.coordinates import Moved, matrices_of
from pixelmill.transforms.core import rowwise
from pixelmill.transforms.core.moves import Displace, Flip, Move, Scale, Warp, Window
from pixelmill.transforms.core.rowwise import PerRow
from pixelmill.transforms.core.spec import Array

# One row's `Geometry`, as a cache keeps it: its fault, or else its numbers, if anything moved it.
Record = str | Array | None

_UNMOVED = np.array([1.0, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0, 0])


class Geometry(NamedTuple):
    """For each row, the way from its image back to its source, or the reason why there is none."""

    # A matrix's nine entries, and two sizes. Those are zeros until something has moved the row.
    numbers: Array
    faults: Array

    @classmethod
    def unmoved(cls, count: int) -> "Geometry":
        """Return the geometry of images that are as they were read."""
        return cls(np.tile(_UNMOVED, (count, 1)), np.full(count, None))

    @property
    def to_source(self) -> Array:
        """The (rows, 3, 3) matrices that take (x, y, 1) in the images to their sources."""
        return self.numbers[:, :9].reshape(-1, 3, 3)

    @property
    def source_size(self) -> Array:
        """Each source's height and width."""
        return self.numbers[:, 9:11]

    @property
    def output_size(self) -> Array:
        """Each image's height and width."""
        return self.numbers[:, 11:]

    def note_fault(self, rows: PerRow, fault: str) -> None:
        """Say why some rows have no way back, unless an earlier step has."""
        self.faults[rows & ~self.faults.astype(bool)] = fault


class Trail:
    """The geometry of some `slots`, which `work_out(slots, *arguments)` gives on first use."""

    __slots__ = ("_arguments", "_geometry", "_slots", "_work_out")

    def __init__(self, slots: Array, work_out: Callable[..., Geometry], *arguments: Any) -> None:
        self._slots, self._work_out, self._arguments = slots, work_out, arguments
        self._geometry: Geometry | None = None

    def at(self, slots: Array) -> Geometry:
        """Return a copy of the geometry of some of the slots."""
        if self._geometry is None:
            self._geometry = self._work_out(self._slots, *self._arguments)
        rows = self._slots.searchsorted(slots)
        return Geometry(self._geometry.numbers[rows], self._geometry.faults[rows])


def geometry_at(trail: Trail | None, slots: Array) -> Geometry:
    """Return the geometry of some slots. Images that nothing has moved have no trail."""
    return trail.at(slots) if trail else Geometry.unmoved(len(slots))


def moved(trail: Trail | None, slots: Array, step: Moved, where: PerRow = True) -> Trail:
    """Return the trail after a step's moves, in the rows that are true in `where`."""
    if Displace in map(type, step.moves):  # and its offsets, which are large, need not be kept
        return lost(trail, slots, f"{step.name} displaces each pixel on its own")
    return Trail(slots, _moved, trail, step, where)


def lost(
    trail: Trail | None, slots: Array, fault: str, test: Callable[[], bool] = lambda: True
) -> Trail:
    """Return the trail after a step that has no way back, if `test` says so."""
    return Trail(slots, _lost, trail, fault, test)


def joined(slots: Array, parts: Sequence[tuple[Array, Trail | None]]) -> Trail | None:
    """Return the trail of a batch that is put together from parts, given by slots and trail."""
    first = parts[0][1]
    return first if all(trail is first for _, trail in parts) else Trail(slots, _joined, parts)


def records_at(trail: Trail | None, slots: Array) -> list[Record]:
    """Return the geometry of some slots in a form to keep, which `recorded` takes."""
    if trail is None:
        return [None] * len(slots)
    rows = zip(*trail.at(slots), strict=True)
    return [fault or (numbers.copy() if numbers[-1] else None) for numbers, fault in rows]


def recorded(slots: Array, records: Sequence[Record]) -> Trail:
    """Return the trail of rows whose geometry has been kept."""
    return Trail(slots, _recorded, records)


def are_upright(matrices: Array) -> bool:
    """Say whether (N, 3, 3) matrices only scale, mirror and shift."""
    return not matrices[:, [0, 1, 2, 2], [1, 0, 0, 1]].any() and bool(
        (matrices[:, 2, 2] == 1).all()
    )


def _moved(slots: Array, trail: Trail | None, step: Moved, where: PerRow) -> Geometry:
    geometry, count = geometry_at(trail, slots), len(slots)
    size, is_first = rowwise.table(step[2:]), geometry.output_size[:, :1] == 0
    changed = ~is_first[:, 0] & (geometry.output_size != size).any(1)
    geometry.note_fault(changed, f"a step before {step.name} resizes the image, and not by moves")
    np.copyto(geometry.source_size, size, where=is_first)
    geometry.output_size[:] = rowwise.table(step.size_after)
    for move, before, _ in step.each():
        matrices = _backwards(move, *before)
        if len(matrices) not in (1, count):
            geometry.note_fault(True, f"{step.name} warps each frame in its own way")
            break
        # Written out, since a matrix product's rounding depends on the CPU.
        product = (geometry.to_source[..., None] * matrices[:, None]).sum(2).reshape(count, 9)
        np.copyto(geometry.numbers[:, :9], product, where=np.reshape(where, (-1, 1)))
    return geometry


def _backwards(move: Move, height: PerRow, width: PerRow) -> Array:
    """Return the matrices, (1 or rows, 3, 3), that take a move's output to its input."""
    if isinstance(move, Warp):
        return matrices_of(move)
    across, down, left, top = way_back(move, height, width)
    return rowwise.table((across, 0, left, 0, down, top, 0, 0, 1)).reshape(-1, 3, 3)


def way_back(move: Move, height: PerRow, width: PerRow) -> tuple[PerRow, ...]:
    """Return the scales, then the shifts, that take x and y back through a move that is no warp."""
    if isinstance(move, Window):
        return 1, 1, move.left, move.top
    if isinstance(move, Scale):
        return width / move.width, height / move.height, 0, 0
    assert isinstance(move, Flip)
    across, down = move.horizontal, move.vertical
    return 1 - 2 * across, 1 - 2 * down, width * across, height * down


def _lost(slots: Array, trail: Trail | None, fault: str, test: Callable[[], bool]) -> Geometry:
    geometry = geometry_at(trail, slots)
    geometry.note_fault(test(), fault)
    return geometry


def _joined(slots: Array, parts: Sequence[tuple[Array, Trail | None]]) -> Geometry:
    whole = Geometry.unmoved(len(slots))
    for own, trail in parts:
        rows = slots.searchsorted(own)
        whole.numbers[rows], whole.faults[rows] = geometry_at(trail, own)
    return whole


def _recorded(slots: Array, records: Sequence[Record]) -> Geometry:
    geometry = Geometry.unmoved(len(slots))
    for row, record in enumerate(records):
        if record is not None:
            (geometry.faults if isinstance(record, str) else geometry.numbers)[row] = record
    return geometry
