"""From polygons and run lengths to masks."""

from typing import Any

import numpy as np

from pixelmill.dataset.sources.photo import Size
from pixelmill.dataset.sources.text import MalformedError
from pixelmill.transforms.codecs.pixels import Array
from pixelmill.transforms.extras import require


def fill_polygon(points: Array, mask: Array) -> None:
    """Set the pixels of `mask` whose centres lie inside the polygon of (N, 2) x and y."""
    height, width = mask.shape
    (x0, y0), (x1, y1) = points.T, np.roll(points, 1, 0).T
    top, bottom = np.ceil(np.array([y0.min(), y0.max()]) - 0.5).clip(0, height).astype(int)
    centres = np.arange(top, bottom) + 0.5
    rows, edges = np.nonzero((y0 <= centres[:, None]) != (y1 <= centres[:, None]))
    x = x0[edges] + (centres[rows] - y0[edges]) * (x1 - x0)[edges] / (y1 - y0)[edges]
    crossings = np.zeros((bottom - top, width + 1), np.uint8)
    np.bitwise_xor.at(crossings, (rows, np.ceil(x - 0.5).clip(0, width).astype(int)), 1)
    mask[top:bottom] = np.bitwise_xor.accumulate(crossings, axis=1)[:, :-1]


def coco_mask(segmentation: Any, size: Size) -> Array | int:
    """Return COCO's polygons or run lengths as an (H, W) mask, or 0 if there are none."""
    if not segmentation:
        return 0
    try:
        if isinstance(segmentation, list):
            segmentation = _polygon_runs(segmentation, size)
        if tuple(segmentation["size"]) != size:
            raise ValueError(f"its size is {segmentation['size']}, and the image's {list(size)}")
        counts = segmentation["counts"]
        runs = np.array(counts, np.int64) if isinstance(counts, list) else _unpack_runs(counts)
        if runs.min() < 0 or runs.max() > size[0] * size[1] or runs.sum() != size[0] * size[1]:
            raise ValueError("its run lengths do not add up to the image's size")
        return np.repeat(np.arange(len(runs)).astype(np.uint8) & 1, runs).reshape(size[::-1]).T
    except (KeyError, TypeError, ValueError, IndexError, AttributeError, OverflowError) as error:
        raise MalformedError(f"the segmentation is malformed: {error}") from error


def _polygon_runs(polygons: list[Any], size: Size) -> Any:
    tools = require("pycocotools.mask", "coco", "Coco, unless given masks=False,")
    parts = [np.array(polygon, np.float64).reshape(-1, 2).ravel() for polygon in polygons]
    # pycocotools allocates for every pixel along an edge, unchecked.
    if not all((abs(part) < 10 * max(size)).all() for part in parts):
        raise ValueError("a point is not a number, or lies far outside the image")
    return tools.merge(tools.frPyObjects([part.tolist() for part in parts], *size))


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
