"""Turning the hue of bytes through OpenCV's full-range HSV."""

import numpy as np
from numpy import float32, int32, uint8
from numpy.typing import NDArray

from pixelmill.transforms.kernels.jit import INT, kernel, reads, writes

Bytes = NDArray[np.uint8]
# OpenCV divides by multiplying with these, in 4096ths.
_DIVISORS = np.arange(256).clip(1)
_PER_VALUE = np.rint((255 << 12) / _DIVISORS).astype(int32)
_PER_SPREAD = np.rint((256 << 12) / (6 * _DIVISORS)).astype(int32)


@kernel(reads(uint8, 1), INT, writes(uint8, 1))
def turn_hue(image: Bytes, steps: int, out: Bytes) -> None:
    """Take each RGB pixel to HSV bytes, add `steps` to its hue modulo 256, and take it back."""
    for i in range(len(image) // 3):
        red, green, blue = int32(image[3 * i]), int32(image[3 * i + 1]), int32(image[3 * i + 2])
        top = max(red, green, blue)
        spread = top - min(red, green, blue)
        if top == red:
            arc = green - blue
        else:
            arc = blue - red + 2 * spread if top == green else red - green + 4 * spread
        hue = (((arc * _PER_SPREAD[spread] + 2048) >> 12) + steps) & 255
        saturation = float32((spread * _PER_VALUE[top] + 2048) >> 12) * float32(1 / 255)
        value = float32(top) * float32(1 / 255)
        # A turn has 256 steps on the way there, and 255 on the way back.
        sixths = float32(hue) * float32(6 / 255)
        sector = int32(sixths)
        part = sixths - float32(sector)
        drops = (part, float32(1), float32(1), float32(1) - part, float32(0), float32(0))
        for channel in range(3):
            level = value * (float32(1) - saturation * drops[(sector + 5 - 2 * channel) % 6])
            out[3 * i + channel] = uint8(level * float32(255))  # truncated, as OpenCV 4.11 does
