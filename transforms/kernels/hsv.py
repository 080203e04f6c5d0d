"""Turning the hue of RGB bytes and scaling their saturation and value, with one rounding."""

from typing import Any

import numpy as np
from numpy import float32, int32, uint8
from numpy.typing import NDArray

from pixelmill.transforms.kernels.color import pick
from pixelmill.transforms.kernels.jit import inner

Bytes = NDArray[np.uint8]


@inner
def _least(a: Any, b: Any) -> Any:
    return a if a < b else b


@inner
def _most(a: Any, b: Any) -> Any:
    return a if a > b else b


@inner
def _level(away: Any, top: Any, spread: Any) -> Any:
    """Return a channel whose own hue is `away` sixths of a turn from the pixel's."""
    # It is highest within one sixth, either way round, and lowest beyond two.
    drop = float32(2) - abs(abs(away) - float32(3))
    return uint8(int32(top - spread * _least(_most(drop, float32(0)), float32(1))))


@inner
def adjust(image: Bytes, turn: float, saturation: float, value: float, out: Bytes) -> None:
    """Add a share of a turn to each hue, and multiply by gains of 0 or more, up to the full."""
    sixths = float32(6 * (turn - np.floor(turn)))
    saturating, brightening = float32(saturation), float32(value)
    for i in range(len(image) // 3):
        red, green = float32(image[3 * i]), float32(image[3 * i + 1])
        blue = float32(image[3 * i + 2])
        top = _most(_most(red, green), blue)
        spread = top - _least(_least(red, green), blue)
        arc = pick(red == top, green - blue, pick(green == top, blue - red, red - green))
        start = pick(red == top, float32(0), pick(green == top, float32(2), float32(4)))
        hue = start + sixths + arc / _most(spread, float32(1))
        hue = pick(hue < float32(6), hue, hue - float32(6))
        purity = _least(spread / _most(top, float32(1)) * saturating, float32(1))
        top = _least(top * brightening, float32(255))
        spread, top = top * purity, top + float32(0.5)
        out[3 * i] = _level(hue, top, spread)
        out[3 * i + 1] = _level(hue - float32(2), top, spread)
        out[3 * i + 2] = _level(hue - float32(4), top, spread)
