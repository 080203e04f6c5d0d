"""Tone curves: each value changes on its own, so on bytes a chain of these is one table."""

import math
from dataclasses import KW_ONLY
from typing import Annotated, Any, Literal

import numpy as np

from pixelmill.transforms.core.errors import SpecError
from pixelmill.transforms.core.moves import Arithmetic
from pixelmill.transforms.core.params import (
    Between,
    Interval,
    NonNegative,
    Positive,
    Probability,
)
from pixelmill.transforms.core.rng import Rng
from pixelmill.transforms.core.rowwise import by_image, vectorized
from pixelmill.transforms.core.spec import Array, Spec
from pixelmill.transforms.ops.bases.blending import Blending, blend
from pixelmill.transforms.ops.bases.image import FLOATS, Sometimes, ToneOp, drawn, drawn_whole
from pixelmill.transforms.ops.bases.operation import register
from pixelmill.transforms.pixels.levels import WAIVER, as_floats, clipped, white, white_in

Bits = Annotated[int, Between(0, 8)]

# The principal components of ImageNet's colours, each times its eigenvalue, for values in 0..1.
_LIGHTS = (
    (0.2175, (-0.5675, -0.5808, -0.5836)),
    (0.0188, (0.7192, -0.0045, -0.6948)),
    (0.0045, (0.4009, -0.8140, 0.4203)),
)


@register("AdjustBrightness")
class AdjustBrightness(Blending, ToneOp):
    """Change the brightness: `brightness_factor * x`.

    Args:
        brightness_factor: 0 gives black, 1 the image itself, and more than 1 a brighter one.
        arithmetic: "pillow" truncates whole numbers and clips floats. "opencv" rounds them, and
            does not clip floats.
    """

    brightness_factor: NonNegative
    _: KW_ONLY
    arithmetic: Arithmetic = "pillow"

    def apply(self, image: Array, rng: Rng) -> Array:
        return blend(0, image, self.brightness_factor, self.arithmetic)


@register("AdjustGamma")
class AdjustGamma(ToneOp):
    """Compute `gain * x ** gamma`, with white as 1.

    Args:
        gamma: Above 1 darkens the shadows, and below 1 lightens them.
        gain: The factor.
        float_gain: With "before", floats get `(gain * x) ** gamma` instead.
    """

    gamma: NonNegative
    gain: NonNegative = 1.0
    _: KW_ONLY
    float_gain: Literal["after", "before"] = "after"

    def apply(self, image: Array, rng: Rng) -> Array:
        top = white(image.dtype)
        if image.dtype.kind == "f":
            gain = self.gain if self.float_gain == "after" else np.power(self.gain, self.gamma)
            return clipped(float(gain) * np.maximum(as_floats(image), 0) ** self.gamma, image)
        return clipped((top + 1 - 1e-3) * self.gain * (image / top) ** self.gamma, image)


@register("Invert")
class Invert(ToneOp):
    """Make the negative: black becomes white."""

    def apply(self, image: Array, rng: Rng) -> Array:
        return white_in(image) - image


@register("RandomInvert")
class RandomInvert(Sometimes, Invert):
    """Make the negative with probability `p`.

    Args:
        p: The chance that the op applies to a sample.
    """

    p: Probability = 0.5


@register("Posterize")
class Posterize(ToneOp):
    """Reduce the number of levels, by keeping the highest bits of each value.

    Args:
        bits: How many to keep, from 0 to 8.
    """

    bits: Bits

    def apply(self, image: Array, rng: Rng) -> Array:
        bits = self._bits(rng)
        if image.dtype.kind == "f":
            steps = np.floor(clipped(as_floats(image), image) * 2**bits)
            return np.asarray(np.minimum(steps, 2**bits - 1) / 2**bits)
        return image & ((1 << bits) - 1 << 8 * image.itemsize - bits)

    @property
    def is_random(self) -> bool:
        return False

    def _bits(self, rng: Rng) -> int:
        return self.bits


@register("RandomPosterize")
class RandomPosterize(Sometimes, Posterize):
    """Do `Posterize` with probability `p`.

    Args:
        bits: How many bits to keep, from 0 to 8, or a range to draw that from.
        p: The chance that the op applies to a sample.
    """

    bits: Bits | Interval[Bits]  # type: ignore[assignment]
    p: Probability = 0.5

    def _bits(self, rng: Rng) -> int:
        return drawn_whole(self.bits, rng)


@register("Solarize")
class Solarize(ToneOp):
    """Invert the values at or above a threshold.

    Args:
        threshold: In the image's own units. A pair inverts the values from one to the other, both
            included. An equal pair counts as one number.
        float_white: The white of float images: 1, or 255 if they are in the units of bytes.
    """

    threshold: NonNegative | Interval[NonNegative]
    _: KW_ONLY
    float_white: Literal[1, 255] = 1

    @property
    def _needs_white(self) -> bool:  # type: ignore[override]
        return self.float_white == 1

    def output_spec(self, spec: Spec) -> Spec:
        highest = np.max(self.threshold)
        if spec.range and spec.range[1] >= 254 and 0 < highest < 1:
            raise SpecError(
                f"threshold {self.threshold} is for values in 0..1, but gets {spec}. "
                f"Multiply it by {spec.range[1]:g}. {WAIVER}"
            )
        if spec.dtype in FLOATS and highest > self.float_white:
            raise SpecError(
                f"threshold {self.threshold} is above {self.float_white}, which is white in "
                f"{spec.dtype}. "
                "Divide it by 255, or put this step before the conversion to floats."
            )
        return super().output_spec(spec)

    def apply(self, image: Array, rng: Rng) -> Array:
        low, high = self._bounds(rng, image.dtype.kind == "u")
        chosen = image >= low if high is None else (image >= low) & (image <= high)
        top = 255 if self.float_white == 255 and image.dtype.kind == "f" else white_in(image)
        return np.where(chosen, top - image, image)

    @property
    def is_random(self) -> bool:
        return False

    def _bounds(self, rng: Rng, whole: bool) -> Any:
        """Return the lowest value to invert, and the highest if there is one."""
        low, high = self.threshold if isinstance(self.threshold, tuple) else (self.threshold,) * 2
        return low, None if low == high else high


@register("RandomSolarize")
class RandomSolarize(Sometimes, Solarize):
    """Invert the values at or above `threshold` with probability `p`.

    Args:
        threshold: In the image's own units. Given a pair, it draws two numbers between them, and
            inverts the values from one to the other.
        p: The chance that the op applies to a sample.
        float_white: The white of float images: 1, or 255 if they are in the units of bytes.
    """

    p: Probability = 0.5

    def _bounds(self, rng: Rng, whole: bool) -> Any:
        low, high = super()._bounds(rng, whole)
        if high is None:
            return low, high
        if whole:
            return sorted(rng.integers(math.ceil(low), math.ceil(high) + 1) for _ in range(2))
        return sorted([rng.uniform(low, high), rng.uniform(low, high)])


@register("RandomLighting")
class RandomLighting(ToneOp):
    """Add a random colour cast along ImageNet's principal components, as AlexNet's training did.

    Args:
        alpha: The standard deviation of the weight that is drawn for each component.
    """

    _channels = (3,)

    alpha: NonNegative = 0.05

    def apply(self, image: Array, rng: Rng) -> Array:
        cast = sum(rng.normal(0, self.alpha) * size * np.array(axis) for size, axis in _LIGHTS)
        return clipped(image + cast * white(image.dtype), image)


@register("RandomBrightnessContrast")
class RandomBrightnessContrast(ToneOp):
    """Compute `x * (1 + contrast) + brightness`, with white as 1. Each is drawn from its range.

    Args:
        brightness: The range of the amount to add, as a share of white.
        contrast: The range of the change in the factor. 0 changes nothing.
    """

    brightness: Interval[float] = (-0.2, 0.2)
    contrast: Interval[float] = (-0.2, 0.2)

    @vectorized
    def apply(self, image: Array, rng: Rng) -> Array:
        gain, bias = 1 + drawn(self.contrast, rng), drawn(self.brightness, rng) * white(image.dtype)
        values = as_floats(image)
        return clipped(values * by_image(gain, values) + by_image(bias, values), image)


@register("RandomGamma")
class RandomGamma(ToneOp):
    """Compute `x ** gamma`, with white as 1, for a `gamma` drawn from its range.

    Args:
        gamma: The range of the exponent. Above 1 darkens the shadows.
    """

    gamma: Interval[Positive] = (0.8, 1.2)

    def apply(self, image: Array, rng: Rng) -> Array:
        top = white(image.dtype)
        shares = np.maximum(image, 0) * (1 / top)
        return clipped(shares ** drawn(self.gamma, rng) * top, image)
