"""Cuts an image of bytes into flat patches, looking each byte up on the way."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixelmill.transforms.kernels.jit import BOOL, INT, inner, overloaded, reads, writes

# Indexes are unsigned, so that none is checked for counting from the end.
_index: Any = np.uint64


@inner
def _interleaved(
    source: NDArray[Any], first: int, down: int, tables: NDArray[Any], size: int, out: NDArray[Any]
) -> None:
    channels = len(tables)
    for y in range(size):
        start, to = first + y * down, y * size * channels
        if channels == 3:
            for x in range(0, 3 * size, 3):
                for c in range(3):
                    out[_index(to + x + c)] = tables[c, source[_index(start + x + c)]]
        else:
            for c in range(channels):
                for x in range(c, channels * size, channels):
                    out[_index(to + x)] = tables[c, source[_index(start + x)]]


@inner
def _plane(
    source: NDArray[Any], first: int, down: int, across: int, table: NDArray[Any], size: int,
    out: NDArray[Any],
) -> None:  # fmt: skip
    for y in range(size):
        start, to = first + y * down, y * size
        for x in range(size):
            out[_index(to + x)] = table[source[_index(start + x * across)]]


@inner
def _repeat(values: NDArray[Any], length: int, copies: int) -> None:
    for copy in range(1, copies):
        first, again = values[:length], values[copy * length :]
        for i in range(length):
            again[i] = first[i]


@overloaded(
    (reads(np.uint8, 1), INT, reads(item, 2), INT, INT, INT, BOOL, writes(item, 2))
    for item in (np.uint8, np.uint16, np.uint32, np.uint64)
)
def cut(
    source: NDArray[Any], columns: int, tables: NDArray[Any], size: int, merge: int, copies: int,
    channels_last: bool, out: NDArray[Any],
) -> None:  # fmt: skip
    """Fill each row of `out` with a patch of a flat HWC image that is `columns` patches wide.

    `tables` is (channels, 256). `CutPatches` describes the order.
    """
    channels, area = len(tables), size * size
    down, groups = columns * size * channels, columns // merge
    if out.size != source.size * copies or out.shape[1] != channels * copies * area:
        raise ValueError("the patches do not match the image")
    for number in range(len(out)):
        group, place = divmod(number, merge * merge)
        y, x = group // groups * merge + place // merge, group % groups * merge + place % merge
        first, patch = (y * down + x * channels) * size, out[number]
        if channels_last:
            _interleaved(source, first, down, tables, size, patch)
            _repeat(patch, channels * area, copies)
            continue
        for c in range(channels):
            plane = patch[c * copies * area :]
            _plane(source, first + c, down, channels, tables[c], size, plane)
            _repeat(plane, area, copies)
