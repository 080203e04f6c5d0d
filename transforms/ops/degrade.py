"""Random exposure, colour shifts and holes, with the pixels of Albumentations."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Literal

import numpy as np

from pixelmill.transforms.bases.image import BYTES, ImageOp, ToneOp, drawn
from pixelmill.transforms.operation import register
from pixelmill.transforms.ops.erase import ErasingOp, Patch
from pixelmill.transforms.params import Count, Fill, Interval, NonNegative, Positive
from pixelmill.transforms.pixels import opencv
from pixelmill.transforms.pixels.levels import as_floats, clipped, white
from pixelmill.transforms.rng import Rng
from pixelmill.transforms.runner import TensorOp
from pixelmill.transforms.view import Array


@register("RandomBrightnessContrast")
class RandomBrightnessContrast(ToneOp):
    """Compute `x * (1 + contrast) + brightness`, with white as 1. Each is drawn from its range."""

    brightness: Interval[float] = (-0.2, 0.2)
    contrast: Interval[float] = (-0.2, 0.2)

    def apply(self, image: Array, rng: Rng) -> Array:
        gain, bias = 1 + drawn(self.contrast, rng), drawn(self.brightness, rng)
        return clipped(as_floats(image) * gain + bias * white(image.dtype), image)


@register("RandomGamma")
class RandomGamma(ToneOp):
    """Compute `x ** gamma`, with white as 1, for a `gamma` drawn from its range."""

    gamma: Interval[Positive] = (0.8, 1.2)

    def apply(self, image: Array, rng: Rng) -> Array:
        top = white(image.dtype)
        shares = np.maximum(image, 0) * (1 / top)
        return clipped(shares ** drawn(self.gamma, rng) * top, image)


@register("RandomHsvShift")
class RandomHsvShift(ImageOp):
    """Add amounts drawn from these ranges to the hue, saturation and value of RGB bytes.

    It uses the `opencv` extra and its units: a turn of hue is 180, and the others run to 255.
    Grey stays grey.
    """

    _dtypes = BYTES
    _channels = (3,)

    hue: Interval[float] = (-20.0, 20.0)
    saturation: Interval[float] = (-30.0, 30.0)
    value: Interval[float] = (-20.0, 20.0)

    def build(self) -> TensorOp:
        if any((*self.hue, *self.saturation, *self.value)):
            opencv.library()  # so that a missing extra shows before any data is read
        return super().build()

    def apply(self, image: Array, rng: Rng) -> Array:
        shifts = [drawn(limits, rng) for limits in (self.hue, self.saturation, self.value)]
        if not any(shifts):
            return image
        table = np.add.outer(np.arange(256), [shifts[0], *map(int, shifts[1:])])
        table[:, 0] %= 180
        table[0, 1] = 0
        cv2 = opencv.library()
        shifted = cv2.LUT(cv2.cvtColor(image, cv2.COLOR_RGB2HSV), clipped(table, image)[:, None])
        return np.asarray(cv2.cvtColor(shifted, cv2.COLOR_HSV2RGB))


@register("CoarseDropout")
class CoarseDropout(ErasingOp):
    """Set some rectangles, each wholly inside the image, to `fill`.

    Their `count`, `height` and `width` are drawn from these ranges. The sides are shares of the
    image's, or with `unit="pixel"` numbers of pixels.
    """

    count: Interval[Count] = (1, 2)
    height: Interval[NonNegative] = (0.1, 0.2)
    width: Interval[NonNegative] = (0.1, 0.2)
    _: KW_ONLY
    unit: Literal["pixel", "share"] = "share"
    fill: Fill = 0

    def validate(self) -> None:
        for key, limits in (("height", self.height), ("width", self.width)):
            if self.unit == "share" and limits[1] > 1:
                self._refuse(key, "shares of at most 1, unless unit='pixel'")

    @property
    def _fill(self) -> float | Sequence[float]:
        return self.fill

    def patches(self, height: int, width: int, channels: int, rng: Rng) -> list[Patch]:
        patches = []
        for _ in range(rng.integers(self.count[0], self.count[1] + 1)):
            down, across = self._side(self.height, height, rng), self._side(self.width, width, rng)
            top, left = rng.integers(height - down + 1), rng.integers(width - across + 1)
            patches.append(Patch(top, left, down, across, self.fill))
        return patches

    def _side(self, limits: Sequence[float], whole: int, rng: Rng) -> int:
        if self.unit == "share":
            return int(whole * drawn(limits, rng))
        low, high = (min(int(limit), whole) for limit in limits)
        return int(rng.integers(low, high + 1))
