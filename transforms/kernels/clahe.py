"""Contrast-limited adaptive histogram equalisation, and the L*a*b* bytes in which it is done."""

from typing import Any

import numpy as np
from numpy import float32, int32, uint8, uint16
from numpy.typing import NDArray

from pixelmill.transforms.kernels.jit import INT, inner, kernel, overloaded, reads, writes

Bytes = NDArray[uint8]
Levels = NDArray[uint8 | uint16]

# Linear sRGB to XYZ, as shares of the D65 white.
_XYZ = np.array(
    [[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]]
) / np.array([[0.950456], [1], [1.088754]])
_TO_XYZ = np.rint(_XYZ * 4096).astype(int32)
_FROM_XYZ = np.rint(np.linalg.inv(_XYZ) * 4096).astype(np.int64)
_ONE = 2**14
# As in OpenCV, linear light has this many steps on the way in, and this many on the way out.
_IN_STEPS, _OUT_STEPS = 2040, 4096


def _tables() -> tuple[NDArray[int32], NDArray[int32], Bytes]:
    x = np.arange(256) / 255
    linear = np.where(x <= 0.04045, x / 12.92, ((x + 0.055) / 1.055) ** 2.4) * _IN_STEPS
    x = np.arange(_IN_STEPS + 2) / _IN_STEPS
    root = np.where(x < 216 / 24389, x * 841 / 108 + 16 / 116, np.cbrt(x)) * 2**15
    x = np.arange(_OUT_STEPS + 1) / _OUT_STEPS
    encoded = np.where(x <= 0.0031308, x * 12.92, 1.055 * x ** (1 / 2.4) - 0.055) * 255
    return (
        np.rint(linear).astype(int32),
        np.rint(root).astype(int32),
        np.rint(encoded).astype(uint8),
    )


def _lightness() -> NDArray[np.int64]:
    """Return Y, and its cube root, for each byte of L*."""
    root = (np.arange(256) * 100 / 255 + 16) / 116
    light = np.where(root > 6 / 29, root**3, (root - 16 / 116) * 108 / 841)
    return np.array(np.rint(np.stack([light, root]) * _ONE), np.int64)


_LINEAR, _ROOT, _ENCODED = _tables()
_LIGHT = _lightness()


@inner
def _root(axis: int, red: int, green: int, blue: int) -> Any:
    weights = _TO_XYZ[axis]
    return _ROOT[(weights[0] * red + weights[1] * green + weights[2] * blue + 2048) >> 12]


@kernel(reads(uint8, 2), writes(uint8, 2))
def to_lab(pixels: Bytes, planes: Bytes) -> None:
    """Turn (pixels, 3) of RGB into (3, pixels) of L* times 2.55, and a* and b* plus 128."""
    for i in range(len(pixels)):
        red, green, blue = _LINEAR[pixels[i, 0]], _LINEAR[pixels[i, 1]], _LINEAR[pixels[i, 2]]
        x, y, z = _root(0, red, green, blue), _root(1, red, green, blue), _root(2, red, green, blue)
        planes[0, i] = (296 * y - 1336934 + 2**14) >> 15
        planes[1, i] = ((500 * (x - y) + 2**14) >> 15) + 128
        planes[2, i] = ((200 * (y - z) + 2**14) >> 15) + 128


@inner
def _cube(root: int) -> int:
    if root > 6 * _ONE // 29:
        return root * root // _ONE * root // _ONE
    return int(root * 108 / 841) - _ONE * 16 // 116 * 108 // 841


@kernel(reads(uint8, 2), writes(uint8, 2))
def from_lab(planes: Bytes, pixels: Bytes) -> None:
    """Undo `to_lab` in OpenCV's fixed point, clipping colours that RGB does not have."""
    for i in range(len(pixels)):
        y, root = _LIGHT[0, planes[0, i]], _LIGHT[1, planes[0, i]]
        x = _cube(root + ((planes[1, i] * 268435 + 128) >> 13) - 128 * _ONE // 500)
        z = _cube(root - ((planes[2, i] * 41943 + 16) >> 9) + 128 * _ONE // 200 - 1)
        for c in range(3):
            light = _FROM_XYZ[c, 0] * x + _FROM_XYZ[c, 1] * y + _FROM_XYZ[c, 2] * z
            pixels[i, c] = _ENCODED[min(max((light + _ONE // 2) // _ONE, 0), _OUT_STEPS - 1)]


@inner
def _tile_table(tile: Levels, limit: int, counts: NDArray[np.int64], table: Levels) -> None:
    levels = len(table)
    for value in range(levels):
        counts[value] = 0
    for y in range(tile.shape[0]):
        for x in range(tile.shape[1]):
            counts[tile[y, x]] += 1
    excess = 0
    for value in range(levels):
        excess += max(counts[value] - limit, 0)
    # What was cut off is shared by all values, and the remainder by some that are evenly spaced.
    each, rest, below = excess // levels, excess % levels, 0
    step, scale = levels // max(rest, 1), float32(levels - 1) / float32(tile.size)
    for value in range(levels):
        counts[value] = min(counts[value], limit) + each
    for number in range(rest):
        counts[number * step] += 1
    for value in range(levels):
        below += counts[value]
        table[value] = np.rint(float32(below) * scale)


@inner
def _between(at: int, size: int, tiles: int) -> tuple[int, int, Any]:
    """Return the two tiles whose centres lie either side of a pixel, and the second's share."""
    place = float32(at) * (float32(1) / float32(size)) - float32(0.5)
    first = int(np.floor(place))
    return max(first, 0), min(first + 1, tiles - 1), place - float32(first)


@overloaded([(reads(kind, 2), INT, INT, INT, writes(kind, 2)) for kind in (uint8, uint16)])
def equalize(padded: Levels, rows: int, columns: int, limit: int, out: Levels) -> None:
    """Equalise a plane that whole tiles cover, and write its top left part."""
    height, width = padded.shape[0] // rows, padded.shape[1] // columns
    levels, made = 1 << 8 * padded.itemsize, 0
    # Only the two rows of tiles that are being blended are kept: a table of 16 bits is large.
    tables, counts = np.empty((2, columns, levels), padded.dtype), np.empty(levels, np.int64)
    for y in range(out.shape[0]):
        top, bottom, down = _between(y, height, rows)
        while made <= bottom:
            for column in range(columns):
                tile = padded[made * height :, column * width :][:height, :width]
                _tile_table(tile, limit, counts, tables[made & 1, column])
            made += 1
        top, bottom = top & 1, bottom & 1
        for x in range(out.shape[1]):
            left, right, across = _between(x, width, columns)
            value, rest = padded[y, x], float32(1) - across
            a, b = float32(tables[top, left, value]), float32(tables[top, right, value])
            c, d = float32(tables[bottom, left, value]), float32(tables[bottom, right, value])
            upper, lower = a * rest + b * across, c * rest + d * across
            out[y, x] = np.rint(upper * (float32(1) - down) + lower * down)
