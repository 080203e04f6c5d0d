"""The resizing and padding of Hugging Face processors that no exported op does."""

import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY
from functools import partial
from typing import Literal

from pixelmill.transforms.core.errors import SpecError
from pixelmill.transforms.core.moves import Interpolation, Move, PassOrder, Scale, Warp, Window
from pixelmill.transforms.core.params import Fill, Positive, PositiveInt, Size
from pixelmill.transforms.core.rng import Rng
from pixelmill.transforms.core.rowwise import each_size, maximum, truncate, vectorized, where
from pixelmill.transforms.core.spec import Spec
from pixelmill.transforms.ops.bases import geometric
from pixelmill.transforms.ops.bases.geometric import GeometricOp, height_and_width
from pixelmill.transforms.ops.bases.operation import register
from pixelmill.transforms.ops.fit import ResizeToFit
from pixelmill.transforms.ops.resize import Resize
from pixelmill.transforms.ops.tiles import Cut, Sides, Tiling, windows_over

Rule = Literal["long-side", "even", "whole-tiles", "least-change", "stretch", "thumbnail"]

# No side of what Idefics3 resizes is longer than this.
_LONGEST = 4096


def _rounded(side: float, multiple: int) -> int:
    count: int = maximum(round(side / multiple), 1)
    return count * multiple


def _rounded_up(side: int, multiple: int) -> int:
    return -(-side // multiple) * multiple


def _with_long_side(long: int, height: int, width: int, multiple: int) -> Sides:
    ratio = width / height
    if width >= height:
        return _rounded_up(max(int(long / ratio), multiple > 2), multiple), long
    return long, _rounded_up(max(int(long * ratio), multiple > 2), multiple)


def _long_side(size: Sides, multiple: int, height: int, width: int) -> Sides:
    factor = size[0] / maximum(height, width)
    return truncate(height * factor + 0.5), truncate(width * factor + 0.5)


def _even(size: Sides, multiple: int, height: int, width: int) -> Sides:
    height, width = (max(side, 1) for side in _with_long_side(size[0], height, width, 2))
    too_long = max(height, width) > _LONGEST
    return _with_long_side(_LONGEST, height, width, 1) if too_long else (height, width)


def _whole_tiles(size: Sides, multiple: int, height: int, width: int) -> Sides:
    return _with_long_side(_rounded_up(max(height, width), size[0]), height, width, size[0])


def _least_change(size: Sides, multiple: int, height: int, width: int) -> Sides:
    down, across = size[0] / height, size[1] / width
    factor = where(abs(1 - down) <= abs(1 - across), down, across)
    return _rounded(factor * height, multiple), _rounded(factor * width, multiple)


def _stretch(size: Sides, multiple: int, height: int, width: int) -> Sides:
    # By way of the factor, whose rounding error decides a size that lies halfway.
    rows, columns = size[0] / height * height, size[1] / width * width
    return _rounded(rows, multiple), _rounded(columns, multiple)


def _thumbnail(size: Sides, multiple: int, height: int, width: int) -> Sides:
    rows, columns = min(height, size[0]), min(width, size[1])
    if height == width or (rows, columns) == (height, width):
        return rows, columns
    if height > width:
        return rows, int(width * rows / height)
    return int(height * columns / width), columns


_RULES: dict[str, Callable[[Sides, int, int, int], Sides]] = {
    "long-side": _long_side,
    "even": _even,
    "whole-tiles": _whole_tiles,
    "least-change": _least_change,
    "stretch": _stretch,
    "thumbnail": _thumbnail,
}


@register("ResizeByRule")
class ResizeByRule(GeometricOp):
    """Resize with the rounding of a Hugging Face processor.

    "long-side" makes that `size`, and rounds the other half up (SAM); "even" rounds it to an even
    number, and "whole-tiles" rounds both up to multiples of `size` (Idefics3). "least-change" fits
    or covers `size`, whichever scales less, and rounds to a `multiple`; "stretch" rounds `size`
    itself (DPT). "thumbnail" shrinks the long side to `size` (Donut).
    """

    rule: Rule
    size: Size
    multiple: PositiveInt = 1
    _: KW_ONLY
    interpolation: Interpolation = "bilinear"
    pass_order: PassOrder = "auto"

    def output_size(self, height: int | None, width: int | None) -> geometric.Size:
        size = height_and_width(self.size)
        if self.rule == "stretch" and all(2 * (n % self.multiple) != self.multiple for n in size):
            return _stretch(size, self.multiple, 1, 1)
        return super().output_size(height, width)

    @vectorized
    def moves(self, height: int, width: int, rng: Rng) -> list[Move]:
        rule = partial(_RULES[self.rule], height_and_width(self.size), self.multiple)
        rows, columns = (maximum(side, 1) for side in each_size(rule, height, width))
        return [Scale(rows, columns, self.interpolation, pass_order=self.pass_order)]


@register("AdjustedResize")
class AdjustedResize(GeometricOp):
    """Do `resize` with its sides rounded up to a `multiple`, or with another library's weights.

    Those are for floats: torch's bilinear or bicubic ones, or the default ones of scikit-image.
    """

    resize: Resize | ResizeToFit
    multiple: PositiveInt = 1
    weights: Literal["torch", "scikit-image"] | None = None

    def validate(self) -> None:
        filters = ("bilinear", "bicubic") if self.weights == "torch" else ("bilinear",)
        if self.weights and self.resize.interpolation not in filters:
            self._refuse("resize", f"{' or '.join(filters)}, with the weights of {self.weights}")

    @property
    def is_random(self) -> bool:
        return False

    def output_size(self, height: int | None, width: int | None) -> geometric.Size:
        rows, columns = self.resize.output_size(height, width)
        multiple = self.multiple
        return rows and _rounded_up(rows, multiple), columns and _rounded_up(columns, multiple)

    def output_spec(self, spec: Spec) -> Spec:
        if self.weights and spec.dtype == "uint8":
            raise SpecError(f"the weights of {self.weights} are for floats; put ToTensor() first")
        return super().output_spec(spec)

    @vectorized
    def moves(self, height: int, width: int, rng: Rng) -> list[Move]:
        (scale,) = self.resize.moves(height, width, rng)
        assert isinstance(scale, Scale)
        rows, columns = (_rounded_up(side, self.multiple) for side in scale[:2])
        return [Scale(rows, columns, *scale[2:5], self.weights or scale.arithmetic)]


@register("PadToSquare")
class PadToSquare(GeometricOp):
    """Pad the short side to the long one, evenly or at the bottom and right."""

    position: Literal["center", "top_left"] = "center"
    fill: Fill = 0

    @vectorized
    def moves(self, height: int, width: int, rng: Rng) -> list[Move]:
        side, centred = maximum(height, width), self.position == "center"
        top, left = (side - height) // 2 * centred, (side - width) // 2 * centred
        return [Window(-top, -left, side, side, self.fill)]


@register("AlignLongAxis")
class AlignLongAxis(GeometricOp):
    """Turn an image a quarter clockwise, unless it is square or of the `orientation` already."""

    orientation: Literal["portrait", "landscape"]

    def moves(self, height: int, width: int, rng: Rng) -> list[Move]:
        if height == width or (height > width) == (self.orientation == "portrait"):
            return []
        return [Warp(((0, 1, 0), (-1, 0, height), (0, 0, 1)), width, height)]


@register("PanAndScan")
class PanAndScan(Tiling):
    """Stack the whole image and, if it is long, a row or column of crops, as Gemma 3 does.

    There are at most `max_crops`, and none if a side of one would be under `min_size`, or if the
    image is less than `min_ratio` times as long as wide. The ops in `each` give all one size.
    """

    each: Sequence[GeometricOp]
    min_size: PositiveInt = 256
    max_crops: PositiveInt = 4
    min_ratio: Positive = 1.2

    def _cuts(self, height: int, width: int) -> tuple[Sides, Sequence[Cut]]:
        short, long = sorted((height, width))
        count = min(max(min(int(long / short + 0.5), long // self.min_size), 2), self.max_crops)
        step, whole = math.ceil(long / count), Window(0, 0, height, width)
        if long / short < self.min_ratio or min(step, short) < self.min_size:
            return (0, 0), [([], [whole])]
        tile = (height, step) if width >= height else (step, width)
        grid, crops = windows_over((height, width), tile)
        return grid, [([], [whole, *crops])]
