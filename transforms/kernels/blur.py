"""Linear and median filters. An image is (height, width * channels), so loops run along rows."""

from functools import cache
from typing import Any

import numpy as np
from numpy import uint8, uint16
from numpy.typing import NDArray

from pixelmill.transforms.kernels.jit import INT, Kernel, inner, kernel, reads, writes


@inner
def _mirror(at: int, size: int) -> int:
    period = max(2 * size - 2, 1)
    at %= period
    return at if at < size else period - at


@inner
def _add(values: NDArray[Any], weight: Any, sums: NDArray[Any]) -> None:
    if weight:
        for x in range(len(sums)):
            sums[x] += weight * values[x]


def _filter(
    rows: NDArray[Any],
    channels: int,
    down: NDArray[Any],
    across: NDArray[Any],
    half: int,
    out: NDArray[Any],
) -> None:
    height, length = rows.shape
    reach = across.shape[1] // 2
    line = np.empty(length + 2 * reach * channels, down.dtype)
    inside, sums = line[reach * channels :][:length], np.empty(length, down.dtype)
    width = length // channels
    margin = np.concatenate((np.arange(-reach, 0), np.arange(width, width + reach)))
    mirrored = np.array([_mirror(x, width) for x in margin])
    for y in range(height):
        sums.fill(0.5 * half)
        for term in range(len(down)):
            inside.fill(0)
            for tap in range(down.shape[1]):
                _add(rows[_mirror(y + tap - down.shape[1] // 2, height)], down[term, tap], inside)
            for i in range(len(margin)):
                for c in range(channels):
                    line[(reach + margin[i]) * channels + c] = inside[mirrored[i] * channels + c]
            for tap in range(across.shape[1]):
                _add(line[tap * channels :], across[term, tap], sums)
        target = out[y]
        for x in range(length):
            target[x] = sums[x]


@cache
def linear(dtype: np.dtype[Any], weights: np.dtype[Any]) -> Kernel:
    """Return the kernel `filter(rows, channels, down, across, half, out)` for these dtypes.

    The filter is the sum of the outer products of the rows of `down` and `across`, which have odd
    lengths. The image is mirrored at its edges. With `half` as 1, unsigned results are rounded.
    """
    taps = reads(weights, 2)
    return Kernel(_filter, reads(dtype, 2), INT, taps, taps, INT, writes(dtype, 2))


@inner
def _count_below(values: NDArray[uint8], limits: NDArray[uint8], counts: NDArray[uint16]) -> None:
    for x in range(len(counts)):
        counts[x] += uint16(values[x] < limits[x])


@kernel(reads(uint8, 2), INT, INT, writes(uint8, 2))
def median(padded: NDArray[uint8], channels: int, size: int, out: NDArray[uint8]) -> None:
    """Write the median of each square of `size`, found a bit at a time for a whole row at once."""
    counts, rank = np.empty(out.shape[1], uint16), uint16(size * size // 2)
    for y in range(len(out)):
        found = out[y]
        found.fill(128)
        for place in range(7, -1, -1):
            counts.fill(0)
            for dy in range(size):
                for dx in range(size):
                    _count_below(padded[y + dy][dx * channels :], found, counts)
            bit = uint8(1 << place)
            for x in range(len(found)):
                found[x] = (found[x] ^ (bit if counts[x] > rank else uint8(0))) | bit >> 1
