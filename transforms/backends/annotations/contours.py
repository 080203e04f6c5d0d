"""Turns a mask into polygons that draw the very same pixels."""

import numpy as np

from pixelmill.transforms.core.polygons import Polygons
from pixelmill.transforms.core.spec import Array


def around_runs(runs: Array, height: int) -> Polygons:
    """Return one instance whose rings cover exactly the pixels that COCO's run lengths set.

    No ring has a hole, and each is one strip in every column, so an O or a C takes two.
    """
    edges = runs.cumsum()
    starts, ends = edges[:-1:2], edges[1::2]
    starts, ends = starts[starts < ends], ends[starts < ends]
    if not len(starts):
        return Polygons.of("polygons", [[]])
    # Cut the runs that go on into the next column.
    spans = (ends - 1) // height - starts // height + 1
    columns = np.repeat(starts // height - spans.cumsum() + spans, spans) + np.arange(spans.sum())
    starts = np.maximum(starts.repeat(spans), columns * height)
    ends = np.minimum(ends.repeat(spans), (columns + 1) * height)
    ring = _chains(starts, ends, height)
    # Each ring goes right along its strips' tops, and back along their bottoms.
    x = np.stack([columns, columns + 1] * 2, 1).ravel()
    y = (np.stack([starts, starts, ends, ends], 1) - columns[:, None] * height).ravel()
    back, ring = np.tile([0, 0, 1, 1], len(ring)), ring.repeat(4)
    strip = columns.repeat(4)
    order = np.lexsort((np.where(back, -1, 1) * (x + strip), back, ring))
    points, ring = np.stack([x, y], 1)[order], ring[order]
    twice = (points[1:] == points[:-1]).all(1) & (ring[1:] == ring[:-1])  # then it is no corner
    corner = ~(np.append(twice, False) | np.append(False, twice))
    sizes = np.unique(ring[corner], return_counts=True)[1]
    return Polygons(points[corner].astype(np.float32), sizes, np.array([len(sizes)]))


def _chains(starts: Array, ends: Array, height: int) -> Array:
    """Link each strip to at most one that it touches on its right. Return each chain's first."""
    right = ends.searchsorted(starts + height, "right").clip(max=len(ends) - 1)
    touches = (starts[right] < ends + height) & (ends[right] > starts + height)
    linked, first = np.unique(right[touches], return_index=True)
    chains = np.arange(len(starts))
    chains[linked] = np.flatnonzero(touches)[first]
    while (chains != (further := chains[chains])).any():
        chains = further
    return chains


def around_pixels(mask: Array) -> Polygons:
    """Like `around_runs`, for the pixels of an (H, W) array that are not 0."""
    changes = np.flatnonzero(np.diff(mask.T.ravel() != 0, prepend=False))
    return around_runs(np.diff(changes, prepend=0, append=mask.size), mask.shape[0])
