"""From polygons and run lengths to masks."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from pixelmill.dataset.sources.photo import Size
from pixelmill.dataset.sources.rings import FARTHEST
from pixelmill.dataset.sources.text import MalformedError, to_whole
from pixelmill.transforms.backends.annotations.contours import around_runs
from pixelmill.transforms.core.errors import DataError, brief
from pixelmill.transforms.core.extras import require
from pixelmill.transforms.core.polygons import Polygons
from pixelmill.transforms.core.spec import Array

MAX_MASK_PIXELS = 2**31
# Drawing takes memory for every pixel along an edge, and pycocotools does not check that it got it.
_LONGEST_OUTLINE = 2_000_000


def empty_masks(count: int, size: Size, limit: int) -> Array:
    """Return (count, H, W) zeros, unless a file's numbers make that more than `limit` pixels."""
    check_mask_pixels(count, size, limit)
    return np.zeros((count, *size), np.uint8)


def check_mask_pixels(count: int, size: Size, limit: int) -> None:
    """Raise `DataError` if this many masks have more than `limit` pixels."""
    if max(count, 1) * size[0] * size[1] > limit:
        raise DataError(
            f"{count:,} masks of {size[0]:,} x {size[1]:,} are over the limit of {limit:,} pixels. "
            "Raise max_mask_pixels=, or pass masks=False or masks='polygons'."
        )


def fill_polygon(points: Array, mask: Array) -> None:
    """Set the pixels of `mask` whose centres lie inside the polygon of (N, 2) x and y."""
    _check_outline([points])
    height, width = mask.shape
    (x0, y0), (x1, y1) = points.T, np.roll(points, 1, 0).T
    first, last = np.ceil(np.sort([y0, y1], 0) - 0.5).clip(0, height).astype(int)
    edges = np.repeat(np.arange(len(points)), last - first)
    rows = np.arange(len(edges)) + (last - np.cumsum(last - first))[edges]
    x = x0[edges] + (rows + 0.5 - y0[edges]) * (x1 - x0)[edges] / (y1 - y0)[edges]
    top, bottom = first.min(), last.max()
    crossings = np.zeros((bottom - top, width + 1), np.uint8)
    np.bitwise_xor.at(crossings, (rows - top, np.ceil(x - 0.5).clip(0, width).astype(int)), 1)
    mask[top:bottom] = np.bitwise_xor.accumulate(crossings, axis=1)[:, :-1]


def coco_mask(shape: Any, size: Size, normalized: bool = False) -> Array:
    """Return COCO's polygons or run lengths as an (H, W) mask."""
    with _reading():
        is_polygon = isinstance(shape, list)
        runs = _polygon_runs(shape, size, normalized) if is_polygon else _runs(shape, size)
    return np.repeat(np.arange(len(runs)).astype(np.uint8) & 1, runs).reshape(size[::-1]).T


def coco_rings(encoded: dict[str, Any], size: Size) -> Polygons:
    """Return COCO's run lengths as one instance, whose polygons cover the same pixels."""
    with _reading():
        if max(size) > FARTHEST:
            raise ValueError(f"a side of its image is over {FARTHEST:,} pixels long")
        return around_runs(_runs(encoded, size), size[0])


def runs_box(encoded: dict[str, Any]) -> tuple[float, float, float, float]:
    """Return the corners round the pixels that run lengths set, without drawing them."""
    with _reading():
        height, width = (to_whole(side, "its size") for side in encoded["size"])
        edges = _runs(encoded, (height, width)).cumsum()
    first, last = edges[:-1:2], edges[1::2] - 1
    first, last = first[first <= last], last[first <= last]
    if not len(first):
        return 0, 0, 0, 0
    (left, top), (right, bottom) = np.divmod(first, height), np.divmod(last, height)
    if (left < right).any():  # a run that goes on into the next column touches both edges
        return int(left[0]), 0, int(right[-1]) + 1, height
    return int(left[0]), int(top.min()), int(right[-1]) + 1, int(bottom.max()) + 1


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (KeyError, TypeError, ValueError, IndexError, AttributeError, OverflowError) as error:
        raise MalformedError(f"the segmentation is malformed: {error}") from error


def _check_outline(polygons: list[Array]) -> None:
    if not all((abs(points) < _LONGEST_OUTLINE).all() for points in polygons):
        raise MalformedError("a polygon's point is not a number, or lies far outside the image")
    if sum(abs(np.diff(points, axis=0)).sum() for points in polygons) > _LONGEST_OUTLINE:
        raise MalformedError(f"an instance's outline is over {_LONGEST_OUTLINE:,} pixels long")


def _runs(encoded: dict[str, Any], size: Size) -> Array:
    if tuple(to_whole(side, "its size") for side in encoded["size"]) != size:
        raise ValueError(f"its size is {brief(encoded['size'])}, and the image's {list(size)}")
    counts, pixels = encoded["counts"], size[0] * size[1]
    runs = np.array(counts, np.int64) if isinstance(counts, list) else _unpack_runs(counts)
    if runs.ndim != 1 or runs.min() < 0 or runs.max() > pixels or runs.sum() != pixels:
        raise ValueError("its run lengths do not add up to the image's size")
    return runs


def _polygon_runs(polygons: list[Any], size: Size, normalized: bool) -> Array:
    tools = require("pycocotools.mask", "coco", "Coco, unless given masks=False,")
    parts = [np.array(polygon, np.float64).reshape(len(polygon) // 2, 2) for polygon in polygons]
    if normalized:
        parts = [points * size[::-1] for points in parts]
    _check_outline(parts)
    drawn = tools.frPyObjects([points.ravel().tolist() for points in parts], *size)
    runs = [_runs(encoded, size) for encoded in drawn]
    return runs[0] if len(runs) == 1 else _union(runs)


def _union(parts: list[Array]) -> Array:
    """Merge run lengths. pycocotools would take time by the square of their number."""
    edges = [runs.cumsum() for runs in parts]
    starts = np.sort(np.concatenate([at[:-1:2] for at in edges]))
    ends = np.sort(np.concatenate([at[1::2] for at in edges]))
    starts[1:] = np.maximum(starts[1:], ends[:-1])
    return np.diff(np.stack([starts, ends], 1).ravel(), prepend=0, append=edges[0][-1])


def _unpack_runs(counts: str | bytes) -> Array:
    """Read compressed run lengths: signed, five bits a letter, most as steps from two before."""
    data = counts if isinstance(counts, bytes) else counts.encode()
    letters = np.frombuffer(data, np.uint8).astype(np.int64) - 48
    ends = np.flatnonzero(letters & 32 == 0) + 1
    lengths = np.diff(ends, prepend=0)
    shifts = 5 * (np.arange(len(letters)) - np.repeat(ends - lengths, lengths))
    runs = np.add.reduceat((letters & 31) << shifts, ends - lengths)
    runs -= (letters[ends - 1] >> 4 & 1) << 5 * lengths
    runs[1::2], runs[2::2] = runs[1::2].cumsum(), runs[2::2].cumsum()
    return runs
