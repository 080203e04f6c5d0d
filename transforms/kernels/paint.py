"""Copies a window into place, with its padding, flips, value table and layout, in one pass."""

from functools import cache
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numpy.typing import NDArray

from pixelmill.transforms.kernels.jit import INT, NONE, Kernel, inner, intrinsic, reads, writes

MODES = {"constant": 0, "edge": 1, "reflect": 2, "symmetric": 3}
_CONSTANT, _EDGE, _REFLECT = 0, 1, 2
_RUN = 4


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


@intrinsic
def _copy_line(_: Any, source: Any, table: Any, channel: Any, out: Any) -> Any:
    """Do `out[x] = _look_up(table, channel, source[x])` by stepping two pointers.

    A plain loop over strided arrays takes up to half as long again.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def line(kind: Any, array: Any) -> tuple[Any, Any, Any]:
            parts = context.make_array(kind)(context, builder, array)
            return parts.data, *(builder.extract_value(v, 0) for v in (parts.strides, parts.shape))

        (pixels, step, _), (target, out_step, count) = line(source, args[0]), line(out, args[3])
        if table != NONE:
            values = context.make_array(table)(context, builder, args[1]).data
            values = builder.gep(values, [builder.mul(args[2], count.type(256))])
        at, to = (cgutils.alloca_once_value(builder, pointer) for pointer in (pixels, target))
        whole, rest = builder.udiv(count, count.type(_RUN)), builder.urem(count, count.type(_RUN))
        for trips, run in ((whole, _RUN), (rest, 1)):
            with cgutils.for_range(builder, trips):
                for _x in range(run):
                    value = builder.load(builder.load(at))
                    if table != NONE:
                        value = builder.load(builder.gep(values, [builder.zext(value, count.type)]))
                    builder.store(value, builder.load(to))
                    for pointer, stride in ((at, step), (to, out_step)):
                        here = builder.bitcast(builder.load(pointer), cgutils.voidptr_t)
                        moved = builder.gep(here, [stride])
                        builder.store(builder.bitcast(moved, pointer.type.pointee), pointer)

    return types.void(source, table, INT, out), emit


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
        order = -1 if flip_x else 1
        target = out[frame, :: -1 if flip_y else 1, ::order]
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
                # Even under a flip, write to rising addresses: falling ones take twice as long.
                inside, into = pixels[left + start : left + stop], line[start:stop]
                _copy_line(inside[::order], table, c, into[::order])
                for edge in range(width - (stop - start)):
                    x = edge if edge < start else edge + stop - start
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
