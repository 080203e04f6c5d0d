"""Copies a window into place, with its padding, flips, value table and layout, in one pass."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixelmill.transforms.kernels.jit import INT, NONE, Kernel, inner, reads, writes

MODES = {"constant": 0, "edge": 1, "reflect": 2, "symmetric": 3}
_CONSTANT, _EDGE, _REFLECT = 0, 1, 2


@inner
def _fold(at: int, size: int, mode: int) -> int:
    """Return the place in a line of `size` values that padding takes for `at`; -1 is the fill."""
    if 0 <= at < size:
        return at
    if mode == _CONSTANT:
        return -1
    if mode == _EDGE or size == 1:
        return 0 if at < 0 else size - 1
    period = 2 * size - 2 if mode == _REFLECT else 2 * size
    at %= period
    if at < size:
        return at
    return period - at if mode == _REFLECT else period - 1 - at


@inner
def _look_up(table: Any, channel: int, value: Any) -> Any:
    return value if table is None else table[channel, value]


def _paint(
    source: NDArray[Any],
    places: NDArray[np.int64],
    mode: int,
    fill: NDArray[Any],
    table: NDArray[Any] | None,
    out: NDArray[Any],
) -> None:
    frames, height, width, channels = out.shape
    for frame in range(frames):
        y0, y1, x0, x1, top, left, flip_y, flip_x = places[frame * len(places) // frames]
        image = source[frame, y0:y1, x0:x1]
        target = out[frame, :: -1 if flip_y else 1, :: -1 if flip_x else 1]
        rows, columns = image.shape[:2]
        # Output columns from `start` to `stop` lie inside the image.
        start = min(max(-left, 0), width)
        stop = max(min(columns - left, width), start)
        for y in range(height):
            row = _fold(top + y, rows, mode)
            for c in range(channels):
                line = target[y, :, c]
                if row < 0:
                    line[:] = _look_up(table, c, fill[c])
                    continue
                pixels = image[row, :, c]
                inside, into = pixels[left + start :], line[start:stop]
                for x in range(len(into)):
                    into[x] = _look_up(table, c, inside[x])
                for edge in range(width - len(into)):
                    x = edge if edge < start else edge + len(into)
                    column = _fold(left + x, columns, mode)
                    line[x] = _look_up(table, c, fill[c] if column < 0 else pixels[column])


@cache
def painter(source: np.dtype[Any], table: np.dtype[Any] | None) -> Kernel:
    """Return the kernel `paint(source, places, mode, fill, table, out)` for these dtypes.

    `source` and `out` are (frames, height, width, channels), with any strides. A row of `places`
    holds the bounds of the image in `source` (y0, y1, x0, x1), the window's top and left relative
    to them, and the vertical and horizontal flips. Frames are divided evenly among the rows.
    `table`, if any, is (channels, 256).
    """
    return Kernel(
        _paint,
        reads(source, 4, "A"),
        reads(np.int64, 2),
        INT,
        reads(source, 1),
        NONE if table is None else reads(table, 2),
        writes(source if table is None else table, 4, "A"),
        _nrt=False,
    )
