"""The kernels: they find the blocks that a window needs, and hold the memory for decoding them."""

from pathlib import Path
from typing import Any

import numpy as np
from numba.types import UniTuple

from pixelmill.transforms.kernels import resize
from pixelmill.transforms.kernels.jit import INT, group_of, guarded, helper, kernel, reads, writes
from pixelmill.transforms.kernels.jpeg.colour import RUN, Planes, paint
from pixelmill.transforms.kernels.jpeg.entropy import SLACK, checksum
from pixelmill.transforms.kernels.jpeg.header import (
    PEEK,
    TABLE_SIZE,
    Bytes,
    Frame,
    Tables,
    Words,
    read_header,
)
from pixelmill.transforms.kernels.jpeg.scan import Scan, read_window, spacing

# A window's y0, y1, x0 and x1, in an image that is reduced by the factor that follows.
Wanted = tuple[int, int, int, int, int]

# An index is worth its memory for a window below this share of the image, in a file of some size.
_MOST_SHARE, _LEAST_BYTES = 0.85, 4096

_HERE = Path(__file__).parent
_SOURCES = [*sorted(_HERE.glob("*.py")), *map(_HERE.with_name, ("jit.py", "lanes.py", "resize.py"))]


@guarded
def _cover(first: int, stop: int, length: int, unit: int, margin: int) -> tuple[int, int]:
    """Return the start and length of the whole MCUs that hold some pixels of one axis."""
    if not 0 <= first < stop <= length:
        raise ValueError
    start = max(first - margin, 0) // unit * unit
    return start, -(-min(stop + margin, length) // unit) * unit - start


@guarded
def _lay_out(frame: Frame, wanted: Wanted) -> tuple[Planes, int, int]:
    """Return the planes for a window, and the size of the image that it is a window of."""
    y0, y1, x0, x1, factor = wanted
    height, width, size = -(-frame.height // factor), -(-frame.width // factor), 8 // factor
    colour_size, halved_y, halved_x = size, frame.tall - 1, frame.wide - 1
    if halved_y and halved_x and factor > 1:
        # Where it can, libjpeg decodes colour at twice the size, and spares the upsampling.
        colour_size, halved_y, halved_x = 2 * size, 0, 0
    if halved_x and width < 5:  # which it upsamples in another way
        raise ValueError
    # Colour is interpolated from its neighbours.
    top, rows = _cover(y0, y1, height, frame.tall * size, halved_y)
    left, columns = _cover(x0, x1, width, frame.wide * size, halved_x)
    stride = columns + 8  # for what a small block writes beyond itself, and for the edges
    second = rows * stride + 1
    starts = (0, second, second + (rows >> halved_y) * stride)
    planes = Planes(top, left, rows, columns, size, colour_size, halved_y, halved_x, stride, starts)
    return planes, height, width


@helper
def _decode(file: Bytes, known: Words, wanted: Wanted) -> tuple[Bytes, int, Words, bool]:
    """Return pixels from the window's top, their left, the file's index, and whether to keep it.

    The index is the file's checksum and then its checkpoints, or empty if the file does not suit.
    """
    unsuited = np.empty((1, 0, 0, 3), np.uint8), 0, np.empty(0, np.int64), True
    huffman, steps = np.zeros((4, TABLE_SIZE), np.int32), np.empty((4, 64), np.int16)
    tables = Tables(huffman, steps, np.empty((3, 3), np.int32))
    try:
        frame = read_header(file, tables)
        planes, height, width = _lay_out(frame, wanted)
        mark = checksum(file)
    except Exception:
        return unsuited

    index = np.empty(2 + (frame.mcus - 1) // spacing(frame), np.int64)
    index[0], is_new = mark, len(known) != len(index) or known[0] != mark
    for at in range(0 if is_new else len(index)):
        index[at] = known[at]
    stream, block = np.empty(len(file) + SLACK, np.uint8), np.zeros(64, np.int16)
    pairs = np.empty((2, 1 << PEEK), np.int64)
    scan = Scan(frame, tables, pairs, stream, index[1:], is_new, np.zeros(3, np.int64), block)
    data = np.empty(3 * planes.rows * planes.stride + 2 * RUN, np.uint8)
    top, left = wanted[0], wanted[2] - (wanted[2] & planes.halved_x)
    rows, columns = wanted[1] - top, -(-(wanted[3] - left) // RUN) * RUN
    pixels = np.empty((rows, 3 * columns), np.uint8)
    try:
        read_window(file, scan, planes, data)
        paint(data, planes, frame.components == 1, height, width, top, left, pixels)
    except Exception:
        return unsuited
    pays = rows * (wanted[3] - left) < _MOST_SHARE * height * width and len(file) >= _LEAST_BYTES
    return pixels.reshape(1, rows, columns, 3), left, index, is_new and pays


@kernel(reads(np.uint8, 1), reads(np.int64, 1), UniTuple(INT, 5), sources=_SOURCES)
def decode(file: Bytes, known: Words, wanted: Wanted) -> tuple[Bytes, int, Words, bool]:
    """Decode a window, with the file's index if that is `known`."""
    return _decode(file, known, wanted)


@kernel(
    group_of(reads(np.uint8, 1)),
    group_of(reads(np.int64, 1)),
    reads(np.int64, 2),
    writes(np.uint8, 4),
    sources=_SOURCES,
)
def decode_and_resize(files: Any, known: Any, orders: Words, out: Bytes) -> list[tuple[int, Words]]:
    """Decode each file and resize it into its frame. Return the indexes to keep, by number.

    An order is a job for `resize_bytes`, and then the factor of reduction. A file that is
    empty or does not suit gets an empty index, and its frame is left as it was.
    """
    news = []
    for i, order in enumerate(orders):
        if not len(files[i]):
            news.append((i, np.empty(0, np.int64)))
            continue
        taps = resize.plan(order, out)
        (y0, y1), (x0, x1) = resize.span(taps[0]), resize.span(taps[1])
        pixels, left, index, keep = _decode(files[i], known[i], (y0, y1, x0, x1, order[-1]))
        if len(index):
            resize.carry_out(pixels, y0, left, order, taps, out[i : i + 1])
        if keep:
            news.append((i, index))
    return news
