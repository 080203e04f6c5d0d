"""Resizing to fit or cover a box."""

import math
from dataclasses import KW_ONLY
from typing import Literal

from pixelmill.transforms.moves import (
    Arithmetic,
    Interpolation,
    Move,
    PassOrder,
)
from pixelmill.transforms.operation import register
from pixelmill.transforms.ops.resize import Resizing
from pixelmill.transforms.params import Pair, PositiveInt
from pixelmill.transforms.rng import Rng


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
