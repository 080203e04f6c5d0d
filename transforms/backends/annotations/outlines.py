"""What moves do to polygons, and how those are drawn."""

import numpy as np

from pixelmill.transforms import kernels
from pixelmill.transforms.backends.annotations import coordinates
from pixelmill.transforms.backends.annotations.coordinates import Moved
from pixelmill.transforms.core import rowwise
from pixelmill.transforms.core.moves import Displace, Flip, Move
from pixelmill.transforms.core.polygons import Polygons, run_items
from pixelmill.transforms.core.rowwise import PerRow
from pixelmill.transforms.core.spec import Array

Size = tuple[PerRow, PerRow]

# A displacement bends edges, so they first get a point every this many pixels.
_SPACING = 1.5


def follow_polygons(polygons: Polygons, step: Moved, owners: Array) -> Polygons:
    """Return what a step leaves of polygons. `owners` gives the row of each instance."""
    for move, before, after in step.each():
        if isinstance(move, Displace):
            dense = _subdivided(clipped(polygons, before, owners))
            points = coordinates.displaced(dense.points, move)
            polygons, move = dense.with_points(points), Flip()
        polygons = _shown(polygons, move, before, after, owners)
    return polygons


def clipped(polygons: Polygons, size: Size, owners: Array) -> Polygons:
    """Return the part of each polygon that lies in an image of this size."""
    return _shown(polygons, Flip(), size, size, owners)


def within(polygons: Polygons, boxes: Array) -> Polygons:
    """Return the part of each instance that lies in its own box."""
    corners, (widths, heights) = boxes[:, :2], (boxes[:, 2:] - boxes[:, :2]).T
    shifted = polygons.with_points(polygons.points - corners.repeat(polygons.sizes, 0))
    inside = clipped(shifted, (heights, widths), np.arange(len(boxes)))
    return inside.with_points(inside.points + corners.repeat(inside.sizes, 0))


def draw(polygons: Polygons, height: int, width: int, out: Array | None = None) -> Array:
    """Return uint8 (N, H, W) masks, which are 1 where a pixel's centre lies in an instance."""
    masks = np.empty((len(polygons), height, width), np.uint8) if out is None else out
    kernels.polygons.draw(*polygons.arrays, masks)
    return masks


def _shown(polygons: Polygons, move: Move, before: Size, after: Size, owners: Array) -> Polygons:
    entries = coordinates.forward_entries(move, *before)
    views, rings = rowwise.table((*entries, *before, *after)), -1
    room, counts = len(polygons.points) + 8 * len(polygons.ring_sizes) + 8, np.empty_like(owners)
    while rings < 0:
        room *= 2
        points, sizes = np.empty((room, 2), np.float32), np.empty(room + len(counts), np.int64)
        rings = kernels.polygons.move_and_clip(
            *polygons.arrays, owners, views, points, sizes, counts
        )
    return Polygons(points[: sizes[:rings].sum()], sizes[:rings], counts)


def _subdivided(polygons: Polygons) -> Polygons:
    points, sizes = polygons.points.astype(np.float64), polygons.ring_sizes
    ends, nexts = sizes.cumsum(), np.arange(1, len(points) + 1)
    nexts[ends[sizes > 0] - 1] = (ends - sizes)[sizes > 0]
    edges = points[nexts] - points
    pieces = (np.abs(edges).max(1) // _SPACING).astype(np.int64) + 1
    steps = (edges / pieces[:, None]).repeat(pieces, 0)
    dense = points.repeat(pieces, 0) + steps * run_items(0 * pieces, pieces)[:, None]
    new_ends = np.concatenate([[0], pieces.cumsum()])[ends]
    return Polygons(dense.astype(np.float32), np.diff(new_ends, prepend=0), polygons.ring_counts)
