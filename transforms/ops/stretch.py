"""Geometry with a measure for each axis."""

import math
from dataclasses import KW_ONLY
from typing import Annotated, Literal

from pixelmill.transforms.bases.image import drawn
from pixelmill.transforms.moves import (
    Arithmetic,
    BorderMode,
    Interpolation,
    Move,
    PassOrder,
    WarpInterpolation,
)
from pixelmill.transforms.operation import register
from pixelmill.transforms.ops.resize import Resizing
from pixelmill.transforms.ops.warp import Warping
from pixelmill.transforms.params import Between, Fill, Interval, Pair, Positive, PositiveInt
from pixelmill.transforms.rng import Rng

Slant = Annotated[float, Between(-89, 89)]


@register("ResizeToFit")
class ResizeToFit(Resizing):
    """Resize, keeping the aspect ratio, to just fit inside `size` or, with `cover`, to cover it.

    A side of `size` that is None sets no limit. `rounding` makes whole numbers of the new sides:
    "round", "floor", or "round-quotient", which divides by the inverse factor as timm does, and
    so breaks some ties the other way. The other fields are those of `Resize`.
    """

    size: Pair[PositiveInt | None]
    _: KW_ONLY
    cover: bool = False
    interpolation: Interpolation = "bilinear"
    antialias: bool = True
    rounding: Literal["round", "floor", "round-quotient"] = "round"
    pass_order: PassOrder = "auto"
    arithmetic: Arithmetic = "pillow"

    def validate(self) -> None:
        super().validate()
        if not any(self.size):
            self._refuse("size", "a height, a width, or both")

    def moves(self, height: int, width: int, rng: Rng) -> list[Move]:
        sides = height, width
        limits = [(new, old) for new, old in zip(self.size, sides, strict=True) if new]
        new, old = (max if self.cover else min)(limits, key=lambda pair: pair[0] / pair[1])
        if self.rounding == "round-quotient":
            return [self._scale(*(round(side / (old / new)) for side in sides))]
        whole = round if self.rounding == "round" else math.floor
        return [self._scale(*(whole(side * (new / old)) for side in sides))]


@register("RandomAffineXY")
class RandomAffineXY(Warping):
    """Scale, turn anticlockwise, shear and shift about the middle, with ranges for x and for y.

    Unlike `RandomAffine` it can change the aspect ratio; with `scale_y=None` it does not. Shears
    are in degrees. Shifts are whole pixels: drawn as such or, with `translate_unit="share"`, as
    shares of the width and height. The other fields are those of `Rotate`.
    """

    degrees: Interval[float] = (0.0, 0.0)
    _: KW_ONLY
    scale_x: Interval[Positive] = (1.0, 1.0)
    scale_y: Interval[Positive] | None = None
    shear_x: Interval[Slant] = (0.0, 0.0)
    shear_y: Interval[Slant] = (0.0, 0.0)
    translate_x: Interval[float] = (0.0, 0.0)
    translate_y: Interval[float] = (0.0, 0.0)
    translate_unit: Literal["pixel", "share"] = "share"
    interpolation: WarpInterpolation = "bilinear"
    fill: Fill | None = 0
    padding_mode: BorderMode = "constant"
    arithmetic: Arithmetic = "pillow"

    def validate(self) -> None:
        slants = [
            math.tan(math.radians(x)) * math.tan(math.radians(y))
            for x in self.shear_x
            for y in self.shear_y
        ]
        if max(slants) > 1 - 1e-6:
            self._refuse("shear_y", f"too small to flatten the image with shear_x={self.shear_x}")

    def moves(self, height: int, width: int, rng: Rng) -> list[Move]:
        across = drawn(self.scale_x, rng)
        down = drawn(self.scale_y, rng) if self.scale_y else across
        turn = math.radians(drawn(self.degrees, rng))
        cos, sin = math.cos(turn), math.sin(turn)
        u, v = (math.tan(math.radians(drawn(s, rng))) for s in (self.shear_x, self.shear_y))
        # The inverse: undo the shear, then the turn, then the scales.
        across, down = across * (1 - u * v), down * (1 - u * v)
        a, b = (cos - sin * v) / across, (cos * u - sin) / across
        d, e = (sin + cos * v) / down, (sin * u + cos) / down
        x = width / 2 + self._shift(self.translate_x, width, rng)
        y = height / 2 + self._shift(self.translate_y, height, rng)
        matrix = (a, b, width / 2 - a * x - b * y), (d, e, height / 2 - d * x - e * y), (0, 0, 1)
        return self._warp(matrix, height, width)

    def _shift(self, limits: Interval[float], side: int, rng: Rng) -> int:
        if self.translate_unit == "share":
            return int(drawn(limits, rng) * side)
        return int(rng.integers(int(limits[0]), int(limits[1]) + 1))
