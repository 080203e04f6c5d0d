"""Sharpness, as Pillow's `ImageEnhance` defines it."""

from dataclasses import KW_ONLY

import numpy as np

from pixelmill.transforms.core.moves import Arithmetic
from pixelmill.transforms.core.params import Interval, NonNegative, Probability
from pixelmill.transforms.core.rng import Rng
from pixelmill.transforms.core.spec import Array
from pixelmill.transforms.ops.bases.blending import Blending, blend
from pixelmill.transforms.ops.bases.image import ImageOp, Sometimes, carried_out, drawn
from pixelmill.transforms.ops.bases.operation import register
from pixelmill.transforms.pixels.levels import as_floats, rounded
from pixelmill.transforms.program.images import Images
from pixelmill.transforms.program.instructions import Adjustment, Colour


def _sharpen(image: Array, factor: float, arithmetic: Arithmetic) -> Array:
    if image.dtype == np.uint8 and arithmetic == "pillow":
        return carried_out(image, Colour(Adjustment.SHARPNESS, factor))
    out = image.copy()
    if min(image.shape[:2]) < 3:
        return out
    values = as_floats(image)
    sums = values[:-2] + values[1:-1] + values[2:]
    smooth = (sums[:, :-2] + sums[:, 1:-1] + sums[:, 2:] + 4 * values[1:-1, 1:-1]) / 13
    out[1:-1, 1:-1] = rounded(smooth, image.dtype)
    return blend(out, image, factor, arithmetic)


@register("AdjustSharpness")
class AdjustSharpness(Blending, ImageOp):
    """Change the sharpness: `smooth + sharpness_factor * (x - smooth)`, with a smoothed copy.

    Args:
        sharpness_factor: 0 blurs, 1 gives the image itself, and 2 sharpens.
        arithmetic: "pillow" truncates whole numbers and clips floats. "opencv" rounds them, and
            does not clip floats.
    """

    sharpness_factor: NonNegative
    _: KW_ONLY
    arithmetic: Arithmetic = "pillow"

    def apply(self, image: Array, rng: Rng) -> Array:
        return _sharpen(image, self.sharpness_factor, self.arithmetic)

    def _instructions(self, images: Images, rng: Rng) -> list[Colour] | None:
        return self._adjusting(Adjustment.SHARPNESS, self.sharpness_factor, rng)


@register("RandomAdjustSharpness")
class RandomAdjustSharpness(Sometimes, AdjustSharpness):
    """Do `AdjustSharpness` with probability `p`.

    Args:
        sharpness_factor: 0 blurs, 1 gives the image itself, and 2 sharpens.
        p: The chance that the op applies to a sample.
        arithmetic: "pillow" truncates whole numbers and clips floats. "opencv" rounds them, and
            does not clip floats.
    """

    p: Probability = 0.5


@register("RandomSharpness")
class RandomSharpness(Blending, ImageOp):
    """Change the sharpness by a random factor, as `AdjustSharpness` does.

    Args:
        degrees: The range to draw the factor from. 0 blurs, and 1 gives the image itself.
        arithmetic: "pillow" truncates whole numbers and clips floats. "opencv" rounds them, and
            does not clip floats.
    """

    degrees: Interval[NonNegative] = (0.1, 1.9)
    _: KW_ONLY
    arithmetic: Arithmetic = "pillow"

    def apply(self, image: Array, rng: Rng) -> Array:
        return _sharpen(image, drawn(self.degrees, rng), self.arithmetic)

    def _instructions(self, images: Images, rng: Rng) -> list[Colour] | None:
        return self._adjusting(Adjustment.SHARPNESS, self.degrees, rng)
