"""Sums over the pixels of each channel."""

from functools import cache
from typing import Any

import numpy as np

from pixelmill.transforms.kernels.jit import Kernel, reads, writes


def _sums(pixels: Any, origins: Any, sums: Any, squares: Any) -> None:
    for frame in range(pixels.shape[0]):
        for y in range(pixels.shape[1]):
            for channel in range(pixels.shape[3]):
                origin = origins[frame, channel]
                # Summing a row at a time keeps whole numbers exact and rounding errors small.
                total = square = origin - origin
                for x in range(pixels.shape[2]):
                    offset = pixels[frame, y, x, channel] - origin
                    total += offset
                    square += offset * offset
                sums[frame, channel] += total
                squares[frame, channel] += square


@cache
def summer(dtype: np.dtype[Any], wide: np.dtype[Any]) -> Kernel:
    """Return the kernel that adds up (frames, H, W, C) pixels less `origins`, and their squares."""
    totals = writes(np.float64, 2)
    return Kernel(_sums, reads(dtype, 4, "A"), reads(wide, 2), totals, totals)
