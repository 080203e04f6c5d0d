"""Looks up the class of each pixel of a mask."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixelmill.transforms.kernels.jit import BOOL, int64, overloaded, reads, writes


@overloaded(
    (reads(dtype, 2), reads(np.int64, 1), reads(np.int64, 1), BOOL, writes(dtype, 1))
    for dtype in (np.uint8, np.int64)
)
def remap(
    pixels: NDArray[Any], keys: NDArray[Any], classes: NDArray[Any], strict: bool, out: NDArray[Any]
) -> int:
    """Write each pixel's class. Its channels are the digits, base 256, of one of the sorted `keys`.

    An unlisted pixel gets the last of `classes` or, if `strict`, is returned. Otherwise return -1.
    """
    last, found = 0, 0
    for at in range(len(pixels)):
        key = 0
        for channel in range(pixels.shape[1]):
            key = key * 256 + int64(pixels[at, channel])
        if key != last or at == 0:  # masks come in long runs
            last, low, high = key, 0, len(keys)
            while low < high:
                middle = (low + high) // 2
                low, high = (middle + 1, high) if keys[middle] < key else (low, middle)
            is_listed = low < len(keys) and keys[low] == key
            if strict and not is_listed:
                return at
            found = classes[low if is_listed else len(keys)]
        out[at] = found
    return -1
