"""Colour loops on bytes, with Pillow's results. Images are flat, with channels interleaved."""

from typing import Any

import numpy as np
from numpy import float32, float64, int32, uint8, uint16, uint32
from numpy.typing import NDArray

from pixelmill.transforms.kernels.addresses import bytes_at
from pixelmill.transforms.kernels.jit import (
    BOOL,
    INT,
    helper,
    inner,
    int64,
    kernel,
    reads,
    writes,
)

Bytes = NDArray[np.uint8]
Longs = NDArray[np.int64]
Words = NDArray[np.uint32]
_IN, _OUT = reads(uint8, 1), writes(uint8, 1)
# The weights of red, green and blue in grey, as 65536ths.
_PILLOW, _OPENCV = (19595, 38470, 7471), (19596, 38470, 7470)


@inner
def _luma(red: Any, green: Any, blue: Any, weights: tuple[int, int, int]) -> Any:
    """Return the grey of the lowest bytes of three numbers."""
    weighted = (red & 255) * weights[0] + (green & 255) * weights[1] + (blue & 255) * weights[2]
    return uint32(uint32(weighted + 32768) >> 16)


@inner
def blend(base: Any, value: Any, factor: Any) -> Any:
    """Return `base` for a float32 factor of 0, and `value` for 1."""
    mixed = float32(base) + factor * (float32(value) - float32(base))
    mixed = mixed if mixed > float32(0) else float32(0)
    return uint8(int32(mixed if mixed < float32(255) else float32(255)))


@inner
def _grey(image: Bytes, words: Words, by: tuple[int, int, int], out: Bytes, greys: Words) -> None:
    # Four pixels are three little-endian words, which vectors pull apart faster than bytes.
    for i in range(len(greys)):
        x, y, z = words[3 * i], words[3 * i + 1], words[3 * i + 2]
        first, second = _luma(x, x >> 8, x >> 16, by), _luma(x >> 24, y, y >> 8, by)
        third, fourth = _luma(y >> 16, y >> 24, z, by), _luma(z >> 8, z >> 16, z >> 24, by)
        greys[i] = first | second << 8 | third << 16 | fourth << 24
    for i in range(4 * len(greys), len(out)):
        out[i] = _luma(image[3 * i], image[3 * i + 1], image[3 * i + 2], by)


@kernel(_IN, BOOL, _OUT)
def grey(image: Bytes, opencv: bool, out: Bytes) -> None:
    """Write the luma of each RGB pixel, with Pillow's rounding or OpenCV's."""
    whole = len(out) // 4 * 4
    words, greys = image[: 3 * whole].view(uint32), out[:whole].view(uint32)
    if opencv:  # two calls, so that each loop is compiled with its weights as constants
        _grey(image, words, _OPENCV, out, greys)
    else:
        _grey(image, words, _PILLOW, out, greys)


@kernel(_IN)
def total(values: Bytes) -> int:
    """Add up bytes."""
    result: int = int64(0)
    for i in range(len(values)):
        result += int64(values[i])
    return result


@inner
def mean_grey(image: Bytes, channels: int) -> float:
    """Return the mean luma of RGB pixels, or else the mean value."""
    result, count = 0, len(image) // 3 if channels == 3 else len(image)
    if channels == 3:
        for i in range(count):
            result += int64(_luma(image[3 * i], image[3 * i + 1], image[3 * i + 2], _PILLOW))
    else:
        for i in range(count):
            result += int64(image[i])
    return result / count


@inner
def blend_with_grey(image: Bytes, factor: float, out: Bytes) -> None:
    """Blend each RGB pixel with its luma."""
    share = float32(factor)
    for i in range(len(image) // 3):
        red, green, blue = image[3 * i], image[3 * i + 1], image[3 * i + 2]
        luma = int32(_luma(red, green, blue, _PILLOW))
        out[3 * i] = blend(luma, red, share)
        out[3 * i + 1] = blend(luma, green, share)
        out[3 * i + 2] = blend(luma, blue, share)


@helper
def blend_with_smooth(image: Bytes, width: int, channels: int, factor: float, out: Bytes) -> None:
    """Blend all but the border with a 3 x 3 mean in which the centre counts five times."""
    share, step = float32(factor), width * channels
    for i in range(len(image)):
        out[i] = image[i]
    sums = np.empty(step, uint16)
    left, middle, right = sums, sums[channels:], sums[2 * channels :]
    for at in range(step, len(image) - step, step):
        above, row, below = image[at - step :], image[at:], image[at + step :]
        for x in range(len(sums)):
            sums[x] = above[x] + row[x] + below[x]
        centre, line = row[channels:], out[at + channels :]
        for x in range(len(right)):
            weighted = uint16(left[x] + middle[x] + right[x] + 4 * centre[x] + 6)
            # Times 5042 / 65536 is an exact division by 13 for sums this small.
            line[x] = blend(int32(int32(weighted * 5042) >> 16), centre[x], share)


@inner
def count(
    address: int, down: int, across: int, between: int, height: int, width: int, counts: Longs
) -> None:
    """Write a histogram of 256 counts for each channel of an image that has these strides."""
    counts[:] = 0
    for y in range(height):
        row = bytes_at(address + y * down)
        if len(counts) == 3 * 256:  # three counters at once hide the wait for each
            for x in range(width):
                counts[row[x * across]] += 1
                counts[256 + row[x * across + between]] += 1
                counts[512 + row[x * across + 2 * between]] += 1
            continue
        for c in range(len(counts) // 256):
            for x in range(width):
                counts[256 * c + row[x * across + c * between]] += 1


@kernel(reads(uint8, 2), writes(np.int64, 2))
def histogram(pixels: Bytes, counts: Longs) -> None:
    """Write the count of each byte in each column of (pixels, channels) to (channels, 256)."""
    address, one = int64(pixels.ctypes.data), int64(1)
    count(address, one, pixels.shape[1], one, one, len(pixels), counts.ravel())


@inner
def flatten(counts: Longs, table: Bytes) -> None:
    """Write the table that flattens a histogram."""
    pixels = highest = 0
    for number in counts:
        pixels += number
        highest = number if number else highest
    step = (pixels - highest) // 255
    below = step // 2
    for value in range(256):
        table[value] = min(below // step, 255) if step else value
        below += counts[value]


@kernel(reads(np.int64, 2), writes(uint8, 2))
def equalizer(counts: Longs, table: Bytes) -> None:
    """Write the table that flattens each row of a histogram."""
    for c in range(len(counts)):
        flatten(counts[c], table[c])


@inner
def pick(condition: Any, yes: Any, no: Any) -> Any:
    """Choose without a branch, which would keep a loop from being vectorised."""
    return yes if condition else no


@inner
def _to_hsv(image: Bytes, hues: Bytes, saturations: Bytes, values: Bytes) -> None:
    for i in range(len(image) // 3):
        red, green = float32(image[3 * i]), float32(image[3 * i + 1])
        blue = float32(image[3 * i + 2])
        top, low = pick(red > green, red, green), pick(red < green, red, green)
        top, low = pick(blue > top, blue, top), pick(blue < low, blue, low)
        rising = pick(red == top, blue, pick(green == top, red, green))
        falling = pick(red == top, green, pick(green == top, blue, red))
        start = pick(red == top, float32(0), pick(green == top, float32(2), float32(4)))
        spread = pick(top > low, top - low, float32(1))
        # Each rounding between float32 and float64 is where Pillow has one.
        sixths = float32(float64(start) + (top - rising) / spread - (top - falling) / spread)
        turns = sixths * (1 / 6)
        hues[i] = int32(float32(pick(turns < 0, turns + 1, turns)) * 255.0)
        saturations[i] = int32((top - low) / pick(top > 0, top, float32(1)) * 255.0)
        values[i] = int32(top)


@inner
def _from_hsv(hues: Bytes, saturations: Bytes, values: Bytes, steps: int, out: Bytes) -> None:
    for i in range(len(out) // 3):
        sixths, high = int32(uint8(hues[i] + steps) * 6), int32(values[i])
        sector = int32(uint32(sixths) // uint32(255))
        part = int32(sixths - sector * 255)
        # The channel between the highest and the lowest falls in odd sectors, and rises in even.
        drop = int32(saturations[i] * pick(sector & 1, part, int32(255 - part)))
        middle = uint8(uint32(high * (65025 - drop) + 32512) // uint32(65025))
        low = uint8(uint32(high * (255 - saturations[i]) + 127) // uint32(255))
        top, at = values[i], uint8(pick(sector == 6, int32(0), sector))
        out[3 * i] = pick((at == 1) | (at == 4), middle, pick((at == 2) | (at == 3), low, top))
        out[3 * i + 1] = pick((at == 0) | (at == 3), middle, pick(at >= 4, low, top))
        out[3 * i + 2] = pick((at == 2) | (at == 5), middle, pick(at <= 1, low, top))


@helper
def shift_hue(image: Bytes, steps: int, out: Bytes) -> None:
    """Take each RGB pixel to HSV bytes, add `steps` to its hue modulo 256, and take it back."""
    planes = np.empty((3, len(image) // 3), uint8)
    _to_hsv(image, planes[0], planes[1], planes[2])
    _from_hsv(planes[0], planes[1], planes[2], steps, out)


@kernel(_IN, _OUT)
def triple(values: Bytes, out: Bytes) -> None:
    """Write each value three times."""
    for i in range(len(values)):
        out[3 * i] = out[3 * i + 1] = out[3 * i + 2] = values[i]


@kernel(_IN, INT, INT, INT, _OUT)
def reorder(image: Bytes, first: int, second: int, third: int, out: Bytes) -> None:
    """Write these three channels of each RGB pixel."""
    for i in range(len(image) // 3):
        red, green, blue = image[3 * i], image[3 * i + 1], image[3 * i + 2]
        out[3 * i] = red if first == 0 else green if first == 1 else blue
        out[3 * i + 1] = red if second == 0 else green if second == 1 else blue
        out[3 * i + 2] = red if third == 0 else green if third == 1 else blue
