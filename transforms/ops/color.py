"""Saturation, hue, and the random mixes of them with brightness and contrast."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY
from typing import Annotated, Any

import numpy as np

from pixelmill.transforms import kernels
from pixelmill.transforms.core import rowwise
from pixelmill.transforms.core.batch_rng import BatchRng
from pixelmill.transforms.core.cached import cached_property
from pixelmill.transforms.core.moves import Arithmetic
from pixelmill.transforms.core.params import (
    Between,
    Interval,
    NonNegative,
    Probability,
)
from pixelmill.transforms.core.rng import Rng
from pixelmill.transforms.core.spec import Array
from pixelmill.transforms.engine.tensor_op import TensorOp
from pixelmill.transforms.ops.bases.blending import Blending, blend
from pixelmill.transforms.ops.bases.image import BYTES, ImageOp, carried_out, drawn, mapped
from pixelmill.transforms.ops.bases.operation import register
from pixelmill.transforms.ops.contrast import contrast_curve
from pixelmill.transforms.pixels import hsv, opencv
from pixelmill.transforms.pixels.levels import as_floats, clipped, grey, pick_channels, white
from pixelmill.transforms.program.images import Images
from pixelmill.transforms.program.instructions import Adjustment, Call, Colour, Hsv

Turn = Annotated[float, Between(-0.5, 0.5)]
Jitter = NonNegative | Interval[NonNegative] | None


def _saturate(image: Array, factor: float, arithmetic: Arithmetic) -> Array:
    if image.shape[2] == 1:
        return image
    if image.dtype != np.uint8 or arithmetic == "opencv":
        return blend(grey(image, opencv=True), image, factor, arithmetic)
    return carried_out(image, Colour(Adjustment.SATURATION, factor))


def _turn_hue(image: Array, turn: float, arithmetic: Arithmetic) -> Array:
    if image.shape[2] == 1:
        return image
    if image.dtype == np.uint8:
        if arithmetic == "pillow":
            return carried_out(image, Colour(Adjustment.HUE, turn))
        out = np.empty_like(image)
        kernels.opencv_hue.turn_hue(image.ravel(), int(turn * 255), out.ravel())
        return out
    colours = hsv.from_rgb(as_floats(image) / white(image.dtype))
    colours[..., 0] += turn
    values = hsv.to_rgb(colours) * white(image.dtype)
    if image.dtype.kind == "f" and arithmetic == "opencv":
        return values.astype(image.dtype, copy=False)
    return clipped(values if image.dtype.kind == "f" else np.rint(values), image)


_ADJUST: dict[str, Callable[[Array, float, Arithmetic], Array]] = {
    "brightness": lambda image, *by: mapped(image, lambda values: blend(0, values, *by)),
    "contrast": lambda image, *by: mapped(image, contrast_curve(image, *by)),
    "saturation": _saturate,
    "hue": _turn_hue,
}


@register("AdjustSaturation")
class AdjustSaturation(Blending, ImageOp):
    """Change the saturation: `grey + saturation_factor * (x - grey)`, with each pixel's own grey.

    Args:
        saturation_factor: 0 gives grey, 1 the image itself, and more than 1 stronger colours.
        arithmetic: "pillow" truncates whole numbers and clips floats. "opencv" rounds them, and
            does not clip floats.
    """

    _channels = (1, 3)

    saturation_factor: NonNegative
    _: KW_ONLY
    arithmetic: Arithmetic = "pillow"

    def apply(self, image: Array, rng: Rng) -> Array:
        return _saturate(image, self.saturation_factor, self.arithmetic)

    def _instructions(self, images: Images, rng: Rng) -> list[Colour] | None:
        return self._adjusting(Adjustment.SATURATION, self.saturation_factor, rng)


@register("AdjustHue")
class AdjustHue(Blending, ImageOp):
    """Turn each colour round the colour wheel.

    Args:
        hue_factor: The share of a full turn, from -0.5 to 0.5.
        arithmetic: The conversion to HSV that uint8 images go through: "pillow", or "opencv" for
            the full range of OpenCV.
    """

    _channels = (1, 3)

    hue_factor: Turn
    _: KW_ONLY
    arithmetic: Arithmetic = "pillow"

    def apply(self, image: Array, rng: Rng) -> Array:
        return _turn_hue(image, self.hue_factor, self.arithmetic)

    def _instructions(self, images: Images, rng: Rng) -> list[Colour] | None:
        return self._adjusting(Adjustment.HUE, self.hue_factor, rng)


@register("RandomColor")
class RandomColor(Blending, ImageOp):
    """Change the saturation by a random factor, as `AdjustSaturation` does.

    Args:
        degrees: The range to draw the factor from. 0 gives grey, and 1 the image itself.
        arithmetic: "pillow" truncates whole numbers and clips floats. "opencv" rounds them, and
            does not clip floats.
    """

    _channels = (1, 3)

    degrees: Interval[NonNegative] = (0.1, 1.9)
    _: KW_ONLY
    arithmetic: Arithmetic = "pillow"

    def apply(self, image: Array, rng: Rng) -> Array:
        return _saturate(image, drawn(self.degrees, rng), self.arithmetic)

    def _instructions(self, images: Images, rng: Rng) -> list[Colour] | None:
        return self._adjusting(Adjustment.SATURATION, self.degrees, rng)


@register("ColorJitter")
class ColorJitter(Blending, ImageOp):
    """Adjust brightness, contrast, saturation and hue by random amounts, in a random order.

    Args:
        brightness: The range to draw the factor from. One number x means from `max(0, 1 - x)` to `1
            + x`. None leaves it alone.
        contrast: The same for the contrast.
        saturation: The same for the saturation.
        hue: The range to draw a share of a full turn from, within -0.5 to 0.5. One number x means
            from -x to x.
        arithmetic: "pillow" or "opencv", as in `AdjustBrightness` and `AdjustHue`.

    Example:
        >>> jitter = T.ColorJitter(brightness=0.4, contrast=0.4, saturation=0.4, hue=0.1)
        >>> jitter(np.zeros((375, 500, 3), np.uint8), seed=0).shape
        (375, 500, 3)
    """

    _channels = (1, 3)
    _drawing_method = "_draw"

    brightness: Jitter = None
    contrast: Jitter = None
    saturation: Jitter = None
    hue: Annotated[float, Between(0, 0.5)] | Interval[Turn] | None = None
    _: KW_ONLY
    arithmetic: Arithmetic = "pillow"

    @cached_property
    def _spans(self) -> dict[Adjustment, tuple[float, float]]:
        spans = {}
        for name in _ADJUST:
            span, neutral = getattr(self, name) or 0.0, float(name != "hue")
            if not isinstance(span, Sequence):
                span = (max(1 - span, 0) if neutral else -span, neutral + span)
            if not span[0] == span[1] == neutral:
                spans[Adjustment[name.upper()]] = span[0], span[1]
        return spans

    def _draw(self, rng: Rng) -> list[Colour]:
        """Return the adjustments, in the order in which to make them."""
        draws = [(rng.bits(), kind, rng.uniform(*span)) for kind, span in self._spans.items()]
        if type(rng) is not BatchRng or not draws:
            return [Colour(kind, amount) for _, kind, amount in sorted(draws)]
        ranks, kinds, amounts = map(np.array, zip(*draws, strict=True))
        order = ranks.argsort(0)
        return list(map(Colour, kinds[order], amounts[order, np.arange(len(rng))]))

    def _instructions(self, images: Images, rng: Rng) -> list[Colour] | None:
        return self._draw(rng) if self.arithmetic == "pillow" else None

    def apply(self, image: Array, rng: Rng) -> Array:
        for kind, amount in self._draw(rng):
            image = self._adjust(image, kind.name.lower(), amount)
        return image

    def _adjust(self, image: Array, name: str, amount: float) -> Array:
        return _ADJUST[name](image, amount, self.arithmetic)


@register("RandomPhotometricDistort")
class RandomPhotometricDistort(ImageOp):
    """Distort colours at random, as in the training of SSD.

    The steps are brightness, saturation, hue and a shuffle of the channels, with contrast either
    before the saturation or after the hue.

    Args:
        brightness: The range to draw the brightness factor from.
        contrast: The range of the contrast factor.
        saturation: The range of the saturation factor.
        hue: The range of the shift of hue, as a share of a full turn.
        p: The chance of each of the five steps.
    """

    _channels = (1, 3)
    _drawing_method = "_draw"

    brightness: Interval[NonNegative] = (0.875, 1.125)
    contrast: Interval[NonNegative] = (0.5, 1.5)
    saturation: Interval[NonNegative] = (0.5, 1.5)
    hue: Interval[Turn] = (-0.05, 0.05)
    p: Probability = 0.5

    def _draw(self, rng: Rng) -> list[tuple[str, float]]:
        """Return each adjustment's name and amount, in the order in which to make them."""
        order = ["brightness", "saturation", "hue"]
        order.insert(1 if rng.random() < 0.5 else 3, "contrast")
        return [(key, rng.uniform(*getattr(self, key))) for key in order if rng.random() < self.p]

    def apply(self, image: Array, rng: Rng) -> Array:
        for name, amount in self._draw(rng):
            image = _ADJUST[name](image, amount, "pillow")
        if rng.random() < self.p:
            return pick_channels(image, rng.permutation(image.shape[2]).tolist())
        return image


@register("RandomHsvGain")
class RandomHsvGain(ImageOp):
    """Turn the hue and multiply the saturation and value by random amounts, as YOLO does.

    Saturation and value stop at their highest, and grey stays grey. Values are rounded once, at
    the end, so amounts of 0 change nothing. A grey image of one channel gets only the value's gain.

    Args:
        hue: The greatest shift either way, as a share of a turn.
        saturation: The factor is drawn from `1 - saturation` to `1 + saturation`.
        value: The factor is drawn from `1 - value` to `1 + value`.

    Example:
        T.RandomHsvGain(hue=0.015, saturation=0.7, value=0.4)
    """

    _channels = (1, 3)
    _drawing_method = "_draw"

    hue: Probability = 0.015
    saturation: Probability = 0.7
    value: Probability = 0.4

    def _draw(self, rng: Rng) -> Hsv:
        turn, saturation, value = (
            rng.uniform(-most, most) for most in (self.hue, self.saturation, self.value)
        )
        return Hsv(turn, 1 + saturation, 1 + value)

    def _instructions(self, images: Images, rng: Rng) -> list[Hsv] | None:
        return [self._draw(rng)] if images.channels == 3 else None

    def apply(self, image: Array, rng: Rng) -> Array:
        change, full = self._draw(rng), white(image.dtype)
        if image.shape[2] == 1:
            values = as_floats(image) * change.value
        elif image.dtype == np.uint8:
            return carried_out(image, change)
        else:
            colours = hsv.from_rgb(as_floats(image) / full)
            colours[..., 0] += change.turn
            colours[..., 1:] = np.minimum(colours[..., 1:] * change[1:], 1)
            values = hsv.to_rgb(colours) * full
        return clipped(values if image.dtype.kind == "f" else np.rint(values), image)


@register("RandomHsvShift")
class RandomHsvShift(ImageOp):
    """Add random amounts to the hue, saturation and value of a uint8 RGB image.

    It needs the `opencv` extra, and uses OpenCV's units. Grey stays grey.

    Args:
        hue: The range to draw the shift of hue from. A full turn is 180.
        saturation: The range of the shift of saturation, which runs from 0 to 255.
        value: The range of the shift of value, which runs from 0 to 255.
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

    def _tables(self, rng: Rng) -> list[Array | None]:
        """Draw for each row what its hues, saturations and values become, or None for no change."""
        shifts = rowwise.table(
            [drawn(limits, rng) for limits in (self.hue, self.saturation, self.value)]
        )
        changes: Any = shifts.any(1).tolist()
        shifts[:, 1:] = np.trunc(shifts[:, 1:])
        tables = np.arange(256.0)[:, None, None] + shifts[:, None, None]
        tables[..., 0] %= 180
        tables[:, 0, :, 1] = 0
        tables = tables.clip(0, 255).astype(np.uint8)
        return [table if change else None for table, change in zip(tables, changes, strict=True)]

    def apply(self, image: Array, rng: Rng) -> Array:
        return _shifted(image[None], rng, self._tables(rng)[0])[0]  # type: ignore[no-any-return]

    def _instructions(self, images: Images, rng: Rng) -> list[Call]:
        tables = self._tables(rng)
        return [Call(self.name, _shifted, arguments=(tables if len(tables) > 1 else tables[0],))]


def _shifted(pixels: Array, rng: Rng, table: Array | None) -> Array:
    if table is None:
        return pixels
    # Each pixel changes on its own, so frames can go through as one tall image.
    cv2, rows = opencv.library(), np.ascontiguousarray(pixels).reshape(-1, *pixels.shape[2:])
    colours = cv2.cvtColor(rows, cv2.COLOR_RGB2HSV)
    cv2.LUT(colours, table, colours)
    return np.asarray(cv2.cvtColor(colours, cv2.COLOR_HSV2RGB)).reshape(pixels.shape)
