"""What moves do to points and boxes, and how to undo them.

Coordinates are x and y, continuous, with a pixel's corner at whole numbers. Moves and sizes may be
per-row, and `owners` then gives the row of each box or point along the first axis.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from pixelmill.transforms import kernels
from pixelmill.transforms.core import rowwise
from pixelmill.transforms.core.errors import SpecError, mark_row
from pixelmill.transforms.core.moves import Displace, Flip, Move, Scale, Warp, Window, size_after
from pixelmill.transforms.core.offsets import OffsetFormula
from pixelmill.transforms.core.roles import BoxFormat
from pixelmill.transforms.core.rowwise import PerRow
from pixelmill.transforms.core.spec import Array

_NO_OWNERS = np.empty(0, np.int64)
_FOUR_CORNERS = np.array([[0, 1], [2, 1], [2, 3], [0, 3]])


class Moved(NamedTuple):
    """The moves that the op `name` made on an image of this size."""

    name: str
    moves: Sequence[Move]
    height: PerRow
    width: PerRow

    @property
    def size_after(self) -> tuple[int, int]:
        """The height and width of the result."""
        return size_after(self.moves, self.height, self.width)

    def each(self) -> Iterator[tuple[Move, tuple[int, int], tuple[int, int]]]:
        """Yield each move, with the height and width before it and after it."""
        before = self.height, self.width
        for move in self.moves:
            after = size_after([move], *before)
            yield move, before, after
            before = after

    def inverse(self) -> "Moved":
        """Return the moves that lead back, or raise `SpecError`."""
        undoing = [_undo(move, *before) for move, before, _ in self.each()]
        return Moved(self.name, undoing[::-1], *self.size_after)


class Converted(NamedTuple):
    """A change of box format. `size` is the image's, if either format needs it."""

    old: BoxFormat
    new: BoxFormat
    size: tuple[int, int] | None


def _undo(move: Move, height: int, width: int) -> Move:
    if isinstance(move, Window):
        return Window(-move.top, -move.left, height, width)
    if isinstance(move, Scale):
        return Scale(height, width)
    if isinstance(move, Warp):
        return Warp(_forward(move)[0], height, width)
    if isinstance(move, Displace):
        raise SpecError("has no inverse: it displaces each pixel on its own, and may fold them")
    return move


def matrices_of(warp: Warp) -> Array:
    """Return the matrices, (1 or rows, 3, 3), that take a warp's output to its input."""
    if type(warp.matrix) is tuple:
        matrices = rowwise.table([entry for row in warp.matrix for entry in row])
    else:
        matrices = np.asarray(warp.matrix, np.float64)
    return matrices.reshape(-1, 3, 3)


def _forward(warp: Warp) -> Array:
    """Return the matrices, (1 or rows, 3, 3), that take a warp's input to its output."""
    matrices = matrices_of(warp)
    try:
        return np.linalg.inv(matrices)
    except np.linalg.LinAlgError:
        error = SpecError("its warp flattens the image, so points have no place in it")
        raise mark_row(error, int(np.abs(np.linalg.det(matrices)).argmin())) from None


def _depths(matrices: Array, height: PerRow, width: PerRow) -> Array:
    """Return the third coordinate that each matrix gives the middle of its image."""
    across, down, constant = matrices[:, 2].T
    return np.asarray(across * (width / 2) + down * (height / 2) + constant)


def _upright(move: Move, height: PerRow, width: PerRow) -> tuple[PerRow, ...] | None:
    """Return a move that keeps the axes as its scales, then its shifts, for x and y."""
    if isinstance(move, Window):
        return 1, 1, -move.left, -move.top
    if isinstance(move, Scale):
        return move.width / width, move.height / height, 0, 0
    if isinstance(move, Flip):
        across, down = move.horizontal, move.vertical
        return 1 - 2 * across, 1 - 2 * down, width * across, height * down
    return None


def forward_entries(move: Move, height: PerRow, width: PerRow) -> Sequence[PerRow]:
    """Return the nine entries of the matrix that takes a move's input to its output."""
    if upright := _upright(move, height, width):
        across, down, left, top = upright
        return across, 0, left, 0, down, top, 0, 0, 1
    assert isinstance(move, Warp)
    entries = _facing(move, height, width).reshape(-1, 9).T
    return list(entries.copy()) if entries.shape[1] > 1 else entries[:, 0].tolist()


def _facing(warp: Warp, height: PerRow, width: PerRow) -> Array:
    """Like `_forward`, with signs such that the image lies before the horizon."""
    matrices = _forward(warp)
    return np.asarray(matrices * np.copysign(1, _depths(matrices, height, width))[:, None, None])


def displaced(points: Array, move: Displace) -> Array:
    """Return where a displacement takes many (..., 2) points, between pixels too."""
    offsets, moved = np.asarray(move.offsets), np.array(points, np.float64, order="C")
    offsets = np.ascontiguousarray(offsets, None if offsets.dtype == "f4" else np.float64)
    kernels.polygons.displace(moved.reshape(-1, 2), offsets)
    return moved


def for_points(per_row: Array, owners: Array, points: Array) -> Array:
    """Return values whose first axis counts rows, or is 1, spread over (M, ..., 2) points."""
    values = per_row[owners] if len(per_row) > 1 else per_row
    return values.reshape(len(values), *[1] * (points.ndim - 2), *values.shape[1:])


def move_points(
    points: Array, move: Move, height: PerRow, width: PerRow, owners: Array = _NO_OWNERS
) -> Array:
    """Return where a move takes (M, ..., 2) points of an image of this size."""
    if upright := _upright(move, height, width):
        line = for_points(rowwise.table(upright), owners, points)
        return np.asarray(points * line[..., :2] + line[..., 2:])
    if isinstance(move, Displace):
        field = _field(move)
        places = [_displaced_point(point, *field) for point in points.reshape(-1, 2)]
        return np.reshape(places, points.shape)
    assert isinstance(move, Warp)
    matrix = for_points(_facing(move, height, width), owners, points)
    # Written out, since a matrix product's rounding depends on the CPU.
    moved = points[..., :1] * matrix[..., 0] + points[..., 1:] * matrix[..., 1] + matrix[..., 2]
    # A point beyond a perspective's horizon goes far out on its own side, not to the opposite one.
    return np.asarray(moved[..., :2] / np.maximum(moved[..., 2:], 1e-12))


def move_boxes(
    boxes: Array, move: Move, height: PerRow, width: PerRow, owners: Array = _NO_OWNERS
) -> Array:
    """Return the upright boxes round where a move takes (N, 4) boxes. They are not clipped."""
    if isinstance(move, Displace):
        field = _field(move)
        return np.reshape([_displaced_box(box, *field) for box in boxes], boxes.shape)
    corners = move_points(boxes[:, _FOUR_CORNERS], move, height, width, owners)
    return np.concatenate([corners.min(1), corners.max(1)], 1)


def follow_boxes(boxes: Array, step: Moved, owners: Array) -> tuple[Array, Array]:
    """Return boxes moved and clipped by a step, and the share of each that it left in the image."""
    boxes, spared = boxes.copy(), np.ones(len(boxes))
    for move, before, after in list(step.each()) or [(Flip(), step[2:], step[2:])]:
        line = _upright(move, *before)
        if line is None:
            spared *= areas(boxes) > 0  # a line must not gain an area by being turned
            boxes = np.ascontiguousarray(move_boxes(boxes, move, *before, owners))
            line = (1, 1, 0, 0)
        kernels.boxes.move_and_clip(boxes, spared, owners, rowwise.table((*line, *after)))
    return boxes.astype(np.float32), spared


def clip(boxes: Array, height: PerRow, width: PerRow, owners: Array = _NO_OWNERS) -> Array:
    """Return the part of each box that lies in an image of this size."""
    limits = for_points(rowwise.table((width, height, width, height)), owners, boxes)
    return np.asarray(np.minimum(np.maximum(boxes, 0), limits))


def areas(boxes: Array) -> Array:
    """Return each box's area."""
    sides = boxes[..., 2:] - boxes[..., :2]
    return np.asarray(sides[..., 0] * sides[..., 1])


def mirrors(step: Moved) -> PerRow:
    """Say whether a step's result is a mirror image, in which left and right change places."""
    mirrored: Any = False
    for move, (height, width), _ in step.each():
        if isinstance(move, Flip):
            mirrored = mirrored ^ (move.horizontal != move.vertical)
        elif isinstance(move, Warp):
            matrices = _forward(move)
            turned = np.linalg.det(matrices) * _depths(matrices, height, width) < 0
            mirrored = mirrored ^ (turned if len(turned) > 1 else turned.item())
    return mirrored


def convert(boxes: Array, change: Converted, owners: Array = _NO_OWNERS) -> Array:
    """Return (N, 4) boxes in another format."""
    old, new, size = change
    first, second = boxes[:, :2], boxes[:, 2:]
    if old.order != new.order:
        sides = second - first if old.order == "xyxy" else second
        corner = first - sides / 2 if old.order == "cxcywh" else first
        first = corner + sides / 2 if new.order == "cxcywh" else corner
        second = corner + sides if new.order == "xyxy" else sides
    result = np.concatenate([first, second], 1)
    if size and old.normalized != new.normalized:
        sides = for_points(rowwise.table(size[::-1] * 2), owners, result)
        result = result / sides if new.normalized else result * sides
    return result


def _field(move: Displace) -> tuple[Array, float, bool]:
    """Return the offsets, how far to search, and whether they are a lens's, which hides corners.

    Offsets tell only where each output comes from.
    """
    offsets = np.asarray(move.offsets)
    return offsets, float(np.abs(offsets).max()) + 1, type(move.offsets) is OffsetFormula


def _sources(box: Array, offsets: Array, reach: float) -> tuple[Array, Array]:
    """Return the centres of the output pixels that may come from `box`, and where they do."""
    height, width = offsets.shape[:2]
    x0, y0 = np.clip(box[:2] - reach, 0, (width - 1, height - 1)).astype(int)
    x1, y1 = np.clip(box[2:] + reach + 1, 1, (width, height)).astype(int)
    centres = np.stack(np.meshgrid(np.arange(x0, x1), np.arange(y0, y1)), -1) + 0.5
    return centres.reshape(-1, 2), (centres + offsets[y0:y1, x0:x1]).reshape(-1, 2)


def _displaced_point(point: Array, offsets: Array, reach: float, hides: bool) -> Array:
    centres, sources = _sources(np.tile(point, 2), offsets, reach)
    nearest = np.square(sources - point).sum(1).argmin()
    miss, (x, y) = point - sources[nearest], centres[nearest].astype(int)
    place, size = centres[nearest] + point - sources[nearest], np.array(offsets.shape[1::-1])
    if hides and ((place >= 0) & (place <= size)).all():
        around = offsets[max(y - 1, 0) : y + 2, max(x - 1, 0) : x + 2] - offsets[y, x]
        if (
            np.abs(miss).max() > 0.5 + np.abs(around).max()
        ):  # no pixel shows it: the lens folds back
            return np.asarray(point + np.copysign(size, point - size / 2))
    return np.asarray(place)


def _displaced_box(box: Array, offsets: Array, reach: float, hides: bool) -> Array:
    centres, sources = _sources(box, offsets, reach)
    inside = centres[((sources >= box[:2]) & (sources < box[2:])).all(1)]
    if len(inside):
        return np.concatenate([inside.min(0) - 0.5, inside.max(0) + 0.5])
    middle = (box[:2] + box[2:]) / 2
    return np.asarray(box + np.tile(_displaced_point(middle, offsets, reach, hides) - middle, 2))
