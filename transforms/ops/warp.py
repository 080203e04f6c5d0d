"""Rotations and other warps by a matrix."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Annotated, Literal

import numpy as np

from pixelmill.transforms.core import params
from pixelmill.transforms.core.cached import cached_property
from pixelmill.transforms.core.moves import Arithmetic, BorderMode, Move, Warp, WarpInterpolation
from pixelmill.transforms.core.params import (
    Between,
    Fill,
    Interval,
    Length,
    NonNegative,
    Pair,
    Positive,
    Probability,
    Rule,
)
from pixelmill.transforms.core.rng import Rng
from pixelmill.transforms.core.rowwise import (
    PerRow,
    cos,
    is_vectorized,
    maximum,
    nearest,
    radians,
    sin,
    vectorized,
)
from pixelmill.transforms.engine import annotations
from pixelmill.transforms.engine.batch import Batch
from pixelmill.transforms.ops.bases.geometric import GeometricOp, Size, height_and_width
from pixelmill.transforms.ops.bases.operation import register
from pixelmill.transforms.pixels import matrices
from pixelmill.transforms.pixels.matrices import ExpandRounding, Matrix, Point

_TwoIntervals = Annotated[
    Sequence[float],
    Length((4,)),
    Rule(lambda v: v[0] <= v[1] and v[2] <= v[3], "with each pair in rising order"),
]
_Shares = Annotated[_TwoIntervals, Rule(lambda v: max(map(abs, v)) <= 1, "and in [-1, 1]")]
_BelowOne = Annotated[float, Between(0), Rule(lambda v: v < 1, "and below 1")]
# A perspective may bring the farthest corner of an image this far towards the horizon.
_MOST_TILT = 0.9


class Warping(GeometricOp):
    """An op that warps by a matrix, and keeps the image's size unless it says otherwise."""

    interpolation: WarpInterpolation
    fill: Fill | None
    padding_mode: BorderMode
    arithmetic: Arithmetic

    may_warp = True

    def output_size(self, height: int | None, width: int | None) -> Size:
        return height, width

    def _warp(self, matrix: Matrix, height: int, width: int) -> list[Move]:
        rules = self.interpolation, self.fill or 0, self.padding_mode, self.arithmetic
        return [Warp(matrix, height, width, *rules)]


def quarter_turn(degrees: PerRow, height: int, width: int, expand: bool) -> Warp | None:
    """Return a turn about the middle that only moves whole pixels, if all rows make that one."""
    if isinstance(degrees, np.ndarray) or degrees % 90:
        return None
    fits = expand or degrees % 180 == 0 or (height == width) is True
    return Warp(*matrices.quarter_turns(int(degrees // 90), height, width)) if fits else None


class _Turning(Warping):
    expand: bool
    center: Pair[float] | None
    expand_rounding: ExpandRounding

    def output_size(self, height: int | None, width: int | None) -> Size:
        return GeometricOp.output_size(self, height, width) if self.expand else (height, width)

    def _turn(self, degrees: float, height: int, width: int) -> list[Move]:
        if self.center is None and (turn := quarter_turn(degrees, height, width, self.expand)):
            return [turn]
        matrix = matrices.rotation(degrees, self.center or (width / 2, height / 2))
        if self.expand:
            return self._warp(*matrices.expanded(matrix, height, width, self.expand_rounding))
        return self._warp(matrix, height, width)


@register("Rotate")
class Rotate(_Turning):
    """Turn the image anticlockwise.

    Args:
        degrees: The angle.
        interpolation: The filter: "nearest", "bilinear" or "bicubic".
        expand: Whether to grow the result to hold the whole turned image.
        center: The (x, y) to turn about, in pixels from the top left corner. By default, the
            middle.
        fill: The colour beyond the image: one number, or one for each channel.
        expand_rounding: With `expand`, "outward" keeps every pixel that the image touches, and
            "round" takes the nearest size.
        padding_mode: What lies beyond the image: "constant" for `fill`, or a mode of `numpy.pad`,
            such as "reflect" or "edge".
        arithmetic: "pillow", or "opencv": then the border blends with the fill, values are rounded
            and not truncated, and the bicubic filter is OpenCV's. OpenCV need not be installed.
    """

    degrees: float
    interpolation: WarpInterpolation = "nearest"
    expand: bool = False
    center: Pair[float] | None = None
    fill: Fill | None = 0
    _: KW_ONLY
    expand_rounding: ExpandRounding = "outward"
    padding_mode: BorderMode = "constant"
    arithmetic: Arithmetic = "pillow"

    def moves(self, height: int, width: int, rng: Rng) -> list[Move]:
        return self._turn(self.degrees, height, width)


@register("RandomRotation")
class RandomRotation(_Turning):
    """Turn the image anticlockwise by a random angle.

    Args:
        degrees: The range to draw the angle from. One number x means from -x to x.
        interpolation: The filter: "nearest", "bilinear" or "bicubic".
        expand: Whether to grow the result to hold the whole turned image.
        center: The (x, y) to turn about, in pixels from the top left corner. By default, the
            middle.
        fill: The colour beyond the image: one number, or one for each channel.
        expand_rounding: With `expand`, "outward" keeps every pixel that the image touches, and
            "round" takes the nearest size.
        padding_mode: What lies beyond the image: "constant" for `fill`, or a mode of `numpy.pad`,
            such as "reflect" or "edge".
        arithmetic: "pillow", or "opencv" for OpenCV's borders and rounding. See `Rotate`.
    """

    degrees: NonNegative | Interval[float]
    interpolation: WarpInterpolation = "nearest"
    expand: bool = False
    center: Pair[float] | None = None
    fill: Fill | None = 0
    _: KW_ONLY
    expand_rounding: ExpandRounding = "outward"
    padding_mode: BorderMode = "constant"
    arithmetic: Arithmetic = "pillow"

    @vectorized
    def moves(self, height: int, width: int, rng: Rng) -> list[Move]:
        return self._turn(_draw(rng, self.degrees), height, width)

    @cached_property
    def _moves_rows(self) -> bool:
        # A range of one angle may be a quarter turn, which is another kind of warp.
        return is_vectorized(self.moves) and not self.expand and len(set(_limits(self.degrees))) > 1


@register("RandomRotate90")
class RandomRotate90(GeometricOp):
    """With probability `p`, make 0, 1, 2 or 3 quarter turns, each as likely. No pixel is lost.

    Args:
        p: The chance that the op applies to a sample.
    """

    p: Probability = 1.0

    def output_size(self, height: int | None, width: int | None) -> Size:
        return (height, width) if height == width or self.p == 0 else (None, None)

    def moves(self, height: int, width: int, rng: Rng) -> list[Move]:
        count = rng.integers(4) if rng.random() < self.p else 0
        return [Warp(*matrices.quarter_turns(count, height, width))] if count else []


@register("Affine")
class Affine(Warping):
    """Shear, scale and turn the image about a centre, and then shift it.

    Args:
        degrees: The clockwise turn.
        translate: The shift, as (x, y).
        scale: The factor. Above 1 enlarges.
        shear: In degrees: one number along x, or (x, y).
        interpolation: The filter: "nearest", "bilinear" or "bicubic".
        fill: The colour beyond the image: one number, or one for each channel.
        center: The (x, y) to turn about, in pixels from the top left corner. By default, the
            middle.
        translate_unit: Whether `translate` counts in "pixel", or as a "share" of the width and
            height.
        padding_mode: What lies beyond the image: "constant" for `fill`, or a mode of `numpy.pad`,
            such as "reflect" or "edge".
        arithmetic: "pillow", or "opencv" for OpenCV's borders and rounding. See `Rotate`.
    """

    degrees: float
    translate: Pair[float] = (0, 0)
    scale: Positive = 1.0
    shear: float | Pair[float] = 0.0
    interpolation: WarpInterpolation = "nearest"
    fill: Fill | None = 0
    center: Pair[float] | None = None
    _: KW_ONLY
    translate_unit: Literal["pixel", "share"] = "pixel"
    padding_mode: BorderMode = "constant"
    arithmetic: Arithmetic = "pillow"

    @vectorized
    def moves(self, height: int, width: int, rng: Rng) -> list[Move]:
        x, y = self.translate
        shift = (x, y) if self.translate_unit == "pixel" else (x * width, y * height)
        shear = self.shear if isinstance(self.shear, Sequence) else (self.shear, 0)
        center = self.center or (width / 2, height / 2)
        matrix = matrices.affine(self.degrees, shift, self.scale, shear, center)
        return self._warp(matrix, height, width)


@register("RandomAffine")
class RandomAffine(Warping):
    """Warp as `Affine` does, by random amounts.

    Args:
        degrees: The range of the clockwise turn. One number x means from -x to x.
        translate: The greatest shifts (x, y), as shares of the width and height. Four numbers are a
            range for x and one for y.
        scale: The range of the factor.
        shear: In degrees: one number x for -x to x along x, a range along x, or four numbers for a
            range along x and one along y.
        interpolation: The filter: "nearest", "bilinear" or "bicubic".
        fill: The colour beyond the image: one number, or one for each channel.
        center: The (x, y) to turn about, in pixels from the top left corner. By default, the
            middle.
        round_translation: Whether shifts are whole pixels.
        matrix: "sheared" is torchvision's. With "turned-axes", a shear turns an axis without
            stretching it, and the centre lies half a pixel further right and down.
        padding_mode: What lies beyond the image: "constant" for `fill`, or a mode of `numpy.pad`,
            such as "reflect" or "edge".
        arithmetic: "pillow", or "opencv" for OpenCV's borders and rounding. See `Rotate`.
    """

    degrees: NonNegative | Interval[float]
    translate: Pair[Annotated[float, Between(0, 1)]] | _Shares | None = None
    scale: Interval[Positive] | None = None
    shear: NonNegative | Interval[float] | _TwoIntervals | None = None
    interpolation: WarpInterpolation = "nearest"
    fill: Fill | None = 0
    center: Pair[float] | None = None
    _: KW_ONLY
    round_translation: bool = True
    matrix: Literal["sheared", "turned-axes"] = "sheared"
    padding_mode: BorderMode = "constant"
    arithmetic: Arithmetic = "pillow"

    @vectorized
    def moves(self, height: int, width: int, rng: Rng) -> list[Move]:
        degrees = _draw(rng, self.degrees)
        shares = self.translate or (0, 0)
        along_x, along_y = shares if len(shares) == 2 else (shares[:2], shares[2:])
        x, y = _draw(rng, along_x) * width, _draw(rng, along_y) * height
        shift = (nearest(x), nearest(y)) if self.round_translation else (x, y)
        scale, shears = _draw(rng, self.scale or (1, 1)), self.shear or 0
        shear_y = shears[2:] if isinstance(shears, Sequence) else ()
        shear = _draw(rng, shears), _draw(rng, shear_y or 0)
        center = self.center or (width / 2, height / 2)
        make = matrices.affine if self.matrix == "sheared" else _turned_axes
        return self._warp(make(degrees, shift, scale, shear, center), height, width)


@register("RandomWarp")
class RandomWarp(Warping):
    """Tilt, shear, scale, turn and shift at random, in one warp straight to `size`, as YOLO does.

    With no change, the middle of the image lands on the middle of the result, and its pixels keep
    their size. Only the part of the image that shows is computed. As in YOLO, a later
    `min_visibility` counts from the boxes that this op gets, whatever was cut off before.

    Args:
        size: The size of the result: one number for a square, or (height, width).
        degrees: The range of the clockwise turn. One number means (-it, it).
        translate: The greatest shift each way, as a share of the result's width and height.
        scale: The range of the factor. One number means (1 - it, 1 + it).
        shear: The greatest shear along x and along y, in degrees.
        perspective: The greatest tilt along x and along y, per pixel. At 0.001, what lies 100
            pixels from the middle is up to a tenth further away. A tilt that would bring the
            horizon into the image is reduced.
        interpolation: The filter.
        fill: The colour beyond the image.
        padding_mode: What lies beyond the image, as in `Rotate`.
        arithmetic: Whose border and rounding to follow, as in `Rotate`.

    Example:
        T.RandomWarp(640, degrees=10, translate=0.1, scale=0.5, fill=114)
    """

    size: params.Size
    _: KW_ONLY
    degrees: NonNegative | Interval[float] = 0.0
    translate: Probability = 0.1
    scale: _BelowOne | Interval[Positive] = 0.5
    shear: Annotated[float, Between(0, 80)] = 0.0
    perspective: Annotated[float, Between(0, 0.01)] = 0.0
    interpolation: WarpInterpolation = "bilinear"
    fill: Fill | None = 0
    padding_mode: BorderMode = "constant"
    arithmetic: Arithmetic = "opencv"

    def output_size(self, height: int | None, width: int | None) -> Size:
        return height_and_width(self.size)

    @vectorized
    def moves(self, height: int, width: int, rng: Rng) -> list[Move]:
        rows, columns = height_and_width(self.size)
        degrees, scale = _draw(rng, self.degrees), _draw(rng, self.scale)
        scale = scale if isinstance(self.scale, Sequence) else 1 + scale
        middle = [(0.5 + _draw(rng, self.translate)) * side for side in (columns, rows)]
        shear = _draw(rng, self.shear), _draw(rng, self.shear)
        x, y = _draw(rng, self.perspective), _draw(rng, self.perspective)
        room = _MOST_TILT / maximum((abs(x) * width + abs(y) * height) / 2, _MOST_TILT)
        flat = matrices.affine(degrees, middle, scale, shear, (0, 0))
        matrix = matrices.tilted(flat, (x * room, y * room), (width / 2, height / 2))
        return self._warp(matrix, rows, columns)

    def plan_batch(self, batch: Batch, rng: Rng) -> None:
        if batch.visible and batch.roles.boxes(batch.columns):  # what is cut off counts from here
            boxes = annotations.read_boxes(batch)
            annotations.note_visible(batch, boxes, 1.0)
        batch.roles = batch.roles.vary(boxes_moved=False)
        super().plan_batch(batch, rng)


def _turned_axes(
    degrees: float, translate: Point, scale: float, shear: Point, center: Point
) -> Matrix:
    down, across = (radians(degrees + angle) for angle in shear)
    area = scale * cos(down - across)
    a, b = cos(down) / area, sin(down) / area
    d, e = -sin(across) / area, cos(across) / area
    middle = center[0] + 0.5, center[1] + 0.5
    x, y = middle[0] + translate[0], middle[1] + translate[1]
    return (a, b, middle[0] - a * x - b * y), (d, e, middle[1] - d * x - e * y), (0, 0, 1)


def _limits(limits: float | Sequence[float]) -> Sequence[float]:
    """Return a range. One number means (-it, it)."""
    return limits[:2] if isinstance(limits, tuple) else (-limits, limits)  # type: ignore[operator]


def _draw(rng: Rng, limits: float | Sequence[float]) -> PerRow:
    low, high = _limits(limits)
    return rng.uniform(low, high)
