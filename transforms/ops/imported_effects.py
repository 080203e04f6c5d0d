"""Warps, blurs and colour changes that only importers add. They save and load, but are private."""

import math
from dataclasses import KW_ONLY
from typing import Annotated, Literal

import numpy as np

from pixelmill.transforms.core import rowwise
from pixelmill.transforms.core.moves import (
    Arithmetic,
    BorderMode,
    Interpolation,
    Move,
    PassOrder,
    WarpInterpolation,
)
from pixelmill.transforms.core.params import (
    Between,
    Fill,
    Interval,
    Late,
    NonNegative,
    Positive,
    Probability,
)
from pixelmill.transforms.core.rng import Rng
from pixelmill.transforms.core.rowwise import PerRow, radians, truncate, vectorized
from pixelmill.transforms.core.spec import Array
from pixelmill.transforms.engine.tensor_op import TensorOp
from pixelmill.transforms.ops.bases.image import ToneOp, drawn, mapped
from pixelmill.transforms.ops.bases.operation import register
from pixelmill.transforms.ops.blur import MotionBlur
from pixelmill.transforms.ops.color import ColorJitter
from pixelmill.transforms.ops.contrast import Curve
from pixelmill.transforms.ops.erase import Dropout, Hole
from pixelmill.transforms.ops.resize import Resizing
from pixelmill.transforms.ops.warp import Warping
from pixelmill.transforms.pixels import matrices, opencv
from pixelmill.transforms.pixels.levels import (
    as_floats,
    clipped,
    grey,
    pick_channels,
    rounded,
    white,
)
from pixelmill.transforms.program.images import Images

Slant = Annotated[float, Between(-89, 89)]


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

    @vectorized
    def moves(self, height: int, width: int, rng: Rng) -> list[Move]:
        across = drawn(self.scale_x, rng)
        down = drawn(self.scale_y, rng) if self.scale_y else across
        turn = radians(drawn(self.degrees, rng))
        cos, sin = rowwise.cos(turn), rowwise.sin(turn)
        u, v = (rowwise.tan(radians(drawn(s, rng))) for s in (self.shear_x, self.shear_y))
        # The inverse: undo the shear, then the turn, then the scales.
        across, down = across * (1 - u * v), down * (1 - u * v)
        a, b = (cos - sin * v) / across, (cos * u - sin) / across
        d, e = (sin + cos * v) / down, (sin * u + cos) / down
        x = width / 2 + self._shift(self.translate_x, width, rng)
        y = height / 2 + self._shift(self.translate_y, height, rng)
        matrix = (a, b, width / 2 - a * x - b * y), (d, e, height / 2 - d * x - e * y), (0, 0, 1)
        return self._warp(matrix, height, width)

    def _shift(self, limits: Interval[float], side: PerRow, rng: Rng) -> PerRow:
        if self.translate_unit == "share":
            return truncate(drawn(limits, rng) * side)
        return rng.integers(int(limits[0]), int(limits[1]) + 1)


@register("RandomCornerZoom")
class RandomCornerZoom(Warping):
    """Draw a point near each corner, and enlarge what lies between them, in perspective.

    The points lie inward by normal draws, in shares of the width and height, whose deviation is
    drawn from `sigma`. The other fields are those of `Rotate`.
    """

    sigma: Interval[NonNegative] = (0.05, 0.1)
    _: KW_ONLY
    interpolation: WarpInterpolation = "bilinear"
    fill: Fill | None = 0
    padding_mode: BorderMode = "constant"
    arithmetic: Arithmetic = "pillow"

    def moves(self, height: int, width: int, rng: Rng) -> list[Move]:
        sigma, size = drawn(self.sigma, rng), np.array([width, height])
        corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])
        inward = np.abs([[rng.normal(0, sigma) for _ in "xy"] for _ in corners]) % 0.32
        points = np.abs(corners - inward) * size
        edges = np.sqrt(np.square(points - np.roll(points, 1, 0)).sum(1))  # left, top, right, foot
        # It enlarges twice: to the image's size, and again by that over the longer edges.
        longer = np.maximum(edges.reshape(2, 2).max(0)[::-1].astype(int), 2)
        ends = corners * size * size / longer
        # Both count from the centre of the first pixel.
        matrix = matrices.perspective((points + 0.5).tolist(), (ends + 0.5).tolist())
        return self._warp(matrix, height, width)


@register("RandomScale")
class RandomScale(Resizing):
    """Multiply both sides by a `factor` drawn from its range, and round them down.

    The other fields are those of `Resize`.
    """

    factor: Interval[Positive] = (0.9, 1.1)
    _: KW_ONLY
    interpolation: Interpolation = "bilinear"
    antialias: bool = True
    pass_order: PassOrder = "auto"
    arithmetic: Arithmetic = "pillow"

    @vectorized
    def moves(self, height: int, width: int, rng: Rng) -> list[Move]:
        factor = drawn(self.factor, rng)
        return [self._scale(truncate(height * factor), truncate(width * factor))]


@register("RandomHole")
class RandomHole(Dropout):
    """Set one rectangle to `fill`.

    Its share of the area is drawn evenly from that part of `scale` which fits at every `ratio` of
    width over height. If no part does, the image is left alone. `fill_mask` is as for
    `CoarseDropout`.
    """

    scale: Interval[NonNegative] = (0.02, 0.33)
    ratio: Interval[Positive] = (0.3, 3.3)
    _: KW_ONLY
    fill: Fill = 0
    fill_mask: Late[float | None] = None

    def _holes(self, height: int, width: int, rng: Rng) -> list[Hole]:
        least, most = (share * height * width for share in self.scale)
        most = min(most, self.ratio[0] * height * height, width * width / self.ratio[1])
        if most < least:
            return []
        area, ratio = rng.uniform(least, most), drawn(self.ratio, rng)
        down, across = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
        top, left = rng.integers(height - down + 1), rng.integers(width - across + 1)
        return [Hole(top, left, down, across, self.fill)]


@register("RandomStreak")
class RandomStreak(MotionBlur):
    """Blur as `MotionBlur` does, along a line that need not be centred on the pixel.

    A `direction` above 0 cuts that share off its back half, and one below 0 off its front half.
    It is then moved along x and y by up to `shift` of its half length.
    """

    _: KW_ONLY
    direction: Interval[Annotated[float, Between(-1, 1)]] = (-1.0, 1.0)
    shift: Probability = 0.5

    @property
    def is_random(self) -> bool:
        return True

    def apply(self, image: Array, rng: Rng) -> Array:
        # A line of even length makes many halves, which OpenCV rounds to even and not up.
        return rounded(super().apply(as_floats(image), rng), image.dtype)

    def _line(self, size: int, angle: float, rng: Rng) -> Array:
        direction, half = drawn(self.direction, rng), size // 2
        steps = np.linspace(-half * (1 - max(direction, 0)), half * (1 + min(direction, 0)), size)
        columns, rows = (
            np.rint(half + slope * steps + rng.uniform(-1, 1) * half * self.shift).astype(int)
            for slope in (math.cos(angle), -math.sin(angle))
        )
        return np.array([rows, columns]).clip(0, size - 1)


@register("RandomChannelShift")
class RandomChannelShift(ToneOp):
    """Add to each channel an amount drawn from its range, with white as 1. Grey takes `red`."""

    _channels = (1, 3)

    red: Interval[float] = (-0.08, 0.08)
    green: Interval[float] = (-0.08, 0.08)
    blue: Interval[float] = (-0.08, 0.08)

    def apply(self, image: Array, rng: Rng) -> Array:
        shares = np.array([drawn(limits, rng) for limits in (self.red, self.green, self.blue)])
        shifts = shares[: image.shape[-1]] * white(image.dtype)
        return clipped(image + (shifts if image.dtype.kind == "f" else np.trunc(shifts)), image)


@register("CoarseColorJitter")
class CoarseColorJitter(ColorJitter):
    """`ColorJitter`, but on bytes the mean grey is not rounded, and a turn of hue has 180 steps.

    Saturation and hue need the `opencv` extra.
    """

    def build(self) -> TensorOp:
        if self.saturation or self.hue:
            opencv.library()  # so that a missing extra shows before any data is read
        return super().build()

    def _instructions(self, images: Images, rng: Rng) -> None:
        return None

    def _adjust(self, image: Array, name: str, amount: float) -> Array:
        if image.dtype != np.uint8 or name == "brightness" or not amount:
            return super()._adjust(image, name, amount)
        if name == "contrast":
            return mapped(image, _about_mean(image, amount))
        change = _coarse_hue if name == "hue" else _weighted_with_grey
        return change(image, amount) if image.shape[2] == 3 else image


def _about_mean(image: Array, factor: float) -> Curve:
    bias = float(grey(image, opencv=True).mean()) * (1 - factor)
    return lambda values: clipped(as_floats(values) * factor + bias, values)


def _weighted_with_grey(image: Array, factor: float) -> Array:
    base = pick_channels(grey(image, opencv=True), [0, 0, 0])
    return np.asarray(opencv.library().addWeighted(image, factor, base, 1 - factor, 0))


def _coarse_hue(image: Array, turn: float) -> Array:
    cv2 = opencv.library()
    table = np.stack([(np.arange(256) + 180 * turn) % 180, np.arange(256), np.arange(256)], 1)
    turned = cv2.LUT(cv2.cvtColor(image, cv2.COLOR_RGB2HSV), table.astype(np.uint8)[:, None])
    return np.asarray(cv2.cvtColor(turned, cv2.COLOR_HSV2RGB))
