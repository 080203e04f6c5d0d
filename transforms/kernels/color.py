"""Colour loops on bytes, with Pillow's results. Images are flat, with channels interleaved."""

from typing import Any

import numpy as np
from numpy import float32, float64, int32, uint8
from numpy.typing import NDArray

from pixelmill.transforms.kernels.jit import FLOAT, INT, inner, kernel, reads, writes

Bytes = NDArray[np.uint8]
_IN, _OUT = reads(uint8, 1), writes(uint8, 1)


@inner
def _luma(image: Bytes, i: int, red: int, green: int, blue: int) -> Any:
    weighted = image[3 * i] * red + image[3 * i + 1] * green + image[3 * i + 2] * blue
    return int32(weighted + 32768) >> 16


@inner
def _blend(base: Any, value: Any, factor: Any) -> Any:
    mixed = float32(base) + factor * (float32(value) - float32(base))
    mixed = mixed if mixed > float32(0) else float32(0)
    return uint8(int32(mixed if mixed < float32(255) else float32(255)))


@kernel(_IN, INT, INT, INT, _OUT)
def grey(image: Bytes, red: int, green: int, blue: int, out: Bytes) -> None:
    """Write the luma of each RGB pixel, given the channels' weights in 65536ths."""
    for i in range(len(out)):
        out[i] = _luma(image, i, red, green, blue)


@kernel(_IN)
def total(values: Bytes) -> int:
    """Add up bytes."""
    result = 0
    for i in range(len(values)):
        result += np.int64(values[i])
    return result


@kernel(_IN, FLOAT, _OUT)
def saturate(image: Bytes, factor: float, out: Bytes) -> None:
    """Blend each RGB pixel with its luma."""
    share = float32(factor)
    for i in range(len(image) // 3):
        luma = int32(_luma(image, i, 19595, 38470, 7471))
        red, green, blue = image[3 * i], image[3 * i + 1], image[3 * i + 2]
        out[3 * i] = _blend(luma, red, share)
        out[3 * i + 1] = _blend(luma, green, share)
        out[3 * i + 2] = _blend(luma, blue, share)


@kernel(reads(uint8, 2), INT, FLOAT, writes(uint8, 2))
def sharpen(rows: Bytes, channels: int, factor: float, out: Bytes) -> None:
    """Blend all but the border with a 3 x 3 mean in which the centre counts five times."""
    share = float32(factor)
    sums = np.empty(rows.shape[1], np.uint16)
    left, middle, right = sums, sums[channels:], sums[2 * channels :]
    for y in range(1, len(rows) - 1):
        above, row, below = rows[y - 1], rows[y], rows[y + 1]
        for x in range(len(sums)):
            sums[x] = above[x] + row[x] + below[x]
        centre, line = row[channels:], out[y, channels:]
        for x in range(len(right)):
            weighted = np.uint16(left[x] + middle[x] + right[x] + 4 * centre[x] + 6)
            # Times 5042 / 65536 is an exact division by 13 for sums this small.
            line[x] = _blend(int32(int32(weighted * 5042) >> 16), centre[x], share)


@kernel(reads(uint8, 2))
def histogram(pixels: Bytes) -> NDArray[np.int64]:
    """Count each byte in each column of (pixels, channels)."""
    counts = np.zeros((pixels.shape[1], 256), np.int64)
    if pixels.shape[1] == 3:  # three counters at once hide the wait for each
        for i in range(len(pixels)):
            counts[0, pixels[i, 0]] += 1
            counts[1, pixels[i, 1]] += 1
            counts[2, pixels[i, 2]] += 1
        return counts
    for i in range(len(pixels)):
        for c in range(pixels.shape[1]):
            counts[c, pixels[i, c]] += 1
    return counts


@kernel(reads(np.int64, 2))
def equalizer(counts: NDArray[np.int64]) -> Bytes:
    """Return the table that flattens each row of a histogram."""
    table = np.empty(counts.shape, uint8)
    for c in range(len(counts)):
        pixels = highest = 0
        for count in counts[c]:
            pixels += count
            highest = count if count else highest
        step = (pixels - highest) // 255
        below = step // 2
        for value in range(256):
            table[c, value] = min(below // step, 255) if step else value
            below += counts[c, value]
    return table


@inner
def _hue_and_saturation(red: Any, green: Any, blue: Any, top: Any) -> tuple[Any, Any]:
    # Each rounding between float32 and float64 is where Pillow has one.
    spread = top - min(red, green, blue)
    rising = blue if red == top else red if green == top else green
    falling = green if red == top else blue if green == top else red
    start = 0.0 if red == top else 2.0 if green == top else 4.0
    divisor = max(spread, float32(1))
    sixths = start + float64((top - rising) / divisor) - float64((top - falling) / divisor)
    turns = float64(float32(sixths)) / 6.0 + 1.0
    hue = float32(turns - 1.0 if turns >= 1.0 else turns)
    saturation = spread / max(top, float32(1))
    return int32(float64(hue) * 255.0), int32(float64(saturation) * 255.0)


@kernel(_IN, INT, _OUT)
def turn_hue(image: Bytes, steps: int, out: Bytes) -> None:
    """Take each RGB pixel to HSV bytes, add `steps` to its hue modulo 256, and take it back."""
    for i in range(len(image) // 3):
        red, green = float32(image[3 * i]), float32(image[3 * i + 1])
        blue = float32(image[3 * i + 2])
        top = max(red, green, blue)
        hue, saturation = _hue_and_saturation(red, green, blue, top)
        sixths = int32(int32(hue + steps) & 255) * float32(6)
        sector = int32(float32(sixths) / float32(255))
        part = float32(sixths) - float32(sector) * float32(255)
        depth = float32(saturation)
        # The channel between the highest and the lowest falls in odd sectors, and rises in even.
        drop = depth * (part if sector & 1 else float32(255) - part)
        middle = int32(float64(top) * (1.0 - float64(drop) * (1 / 65025)) + 0.5)
        low = int32(top * (float32(255) - depth) / float32(255) + float32(0.5))
        high = int32(top)
        sector = int32(0) if sector == 6 else sector
        out[3 * i] = middle if sector == 1 or sector == 4 else low if 2 <= sector <= 3 else high
        out[3 * i + 1] = middle if sector == 0 or sector == 3 else low if sector >= 4 else high
        out[3 * i + 2] = middle if sector == 2 or sector == 5 else low if sector <= 1 else high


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
