"""Cropping."""

from dataclasses import KW_ONLY
from typing import Literal

from pixelmill.transforms.core.cached import cached_property
from pixelmill.transforms.core.moves import (
    Arithmetic,
    Interpolation,
    Move,
    PaddingMode,
    PassOrder,
    Window,
)
from pixelmill.transforms.core.params import (
    Count,
    Fill,
    Interval,
    NonNegative,
    Padding,
    Pair,
    Positive,
    PositiveInt,
    Repeats,
    Size,
)
from pixelmill.transforms.core.rectangles import random_rectangle
from pixelmill.transforms.core.rng import Rng
from pixelmill.transforms.core.rowwise import (
    PerRow,
    all_rows,
    maximum,
    minimum,
    nearest,
    require,
    vectorized,
    where,
)
from pixelmill.transforms.ops.bases import geometric
from pixelmill.transforms.ops.bases.geometric import GeometricOp, height_and_width
from pixelmill.transforms.ops.bases.operation import register
from pixelmill.transforms.ops.pad import sides
from pixelmill.transforms.ops.resize import Resizing


class SizedCrop(GeometricOp):
    """An op whose result always has its `size`."""

    size: Size

    def output_size(self, height: int | None, width: int | None) -> geometric.Size:
        return height_and_width(self.size)


@register("Crop")
class Crop(SizedCrop):
    """Keep a rectangle, which must lie in the image.

    Args:
        coordinates: Its (top, left), in pixels.
        size: The size of the result: one number for a square, or (height, width).
    """

    coordinates: Pair[Count]
    size: Size

    @vectorized
    def moves(self, height: int, width: int, rng: Rng) -> list[Move]:
        top, left = self.coordinates
        return [_inside(Window(top, left, *height_and_width(self.size)), height, width)]


def _inside(window: Window, height: int, width: int) -> Window:
    top, left, rows, columns = window[:4]
    fits = (top + rows <= height) & (left + columns <= width)
    message = "{} x {} from ({}, {}) does not fit a {} x {} image. Pad or Resize it first."
    require(fits, message, rows, columns, top, left, height, width)
    return window


@register("ResizedCrop")
class ResizedCrop(SizedCrop, Resizing):
    """Keep a rectangle, which must lie in the image, and resize it.

    Args:
        top: The first row of the rectangle.
        left: Its first column.
        height: Its height in pixels.
        width: Its width in pixels.
        size: The size of the result: one number for a square, or (height, width).
        interpolation: The filter, such as "bilinear", "bicubic" or "nearest". See `Resize`.
        antialias: Whether to smooth when shrinking, as Pillow does.
        pass_order: "across" gives the pixels of Pillow 12 and earlier. See `Resize`.
        arithmetic: "pillow", or "opencv" for the pixels of `cv2.resize`.
    """

    top: Count
    left: Count
    height: PositiveInt
    width: PositiveInt
    size: Size
    interpolation: Interpolation = "bilinear"
    antialias: bool = True
    _: KW_ONLY
    pass_order: PassOrder = "auto"
    arithmetic: Arithmetic = "pillow"

    @vectorized
    def moves(self, height: int, width: int, rng: Rng) -> list[Move]:
        window = _inside(Window(self.top, self.left, self.height, self.width), height, width)
        return [window, self._scale(*height_and_width(self.size))]


@register("CenterCrop")
class CenterCrop(SizedCrop):
    """Keep the middle of the image. A smaller image is padded.

    Args:
        size: The size of the result: one number for a square, or (height, width).
        fill: The value of the padding: one number, or one for each channel.
        rounding: What becomes of an offset that ends in a half: "round" goes to the even number, as
            torchvision does, and "floor" goes down.
        odd_padding: Where an odd pixel of padding goes: "end" is the bottom and right, and "start"
            the top and left. With "offset", padding is a negative offset, and follows `rounding`.

    Example:
        >>> T.CenterCrop(224)(np.zeros((256, 341, 3), np.uint8)).shape
        (224, 224, 3)
    """

    size: Size
    _: KW_ONLY
    fill: Fill = 0
    rounding: Literal["round", "floor"] = "round"
    odd_padding: Literal["end", "start", "offset"] = "end"

    @vectorized
    def moves(self, height: int, width: int, rng: Rng) -> list[Move]:
        rows, columns = height_and_width(self.size)
        top, left = self._offset(height - rows), self._offset(width - columns)
        return [Window(top, left, rows, columns, self.fill)]

    def _offset(self, spare: PerRow) -> PerRow:
        offset = spare // 2 if self.rounding == "floor" else nearest(spare / 2)
        if self.odd_padding == "offset":
            return offset
        return where(
            spare < 0, spare // 2 if self.odd_padding == "start" else -(-spare // 2), offset
        )


@register("RandomCrop")
class RandomCrop(SizedCrop):
    """Keep a rectangle from a random place.

    Args:
        size: The size of the result: one number for a square, or (height, width).
        padding: Pixels to add first, as in `Pad`.
        pad_if_needed: Whether an image that is still too small gets what it lacks on both sides.
            Otherwise it is an error.
        fill: The value of the padding: one number, or one for each channel.
        padding_mode: "constant" pads with `fill`. "edge", "reflect" and "symmetric" are as in
            `numpy.pad`.

    Example:
        >>> T.RandomCrop(32, padding=4)(np.zeros((32, 32, 3), np.uint8)).shape
        (32, 32, 3)
    """

    size: Size
    _: KW_ONLY
    padding: Padding | None = None
    pad_if_needed: bool = False
    fill: Fill | None = 0
    padding_mode: PaddingMode = "constant"

    draws_arrays = True

    def output_size(self, height: int | None, width: int | None) -> geometric.Size:
        if height and width:
            self.moves(height, width, Rng(0))  # whether it fits does not depend on the draw
        return super().output_size(height, width)

    @vectorized
    def moves(self, height: int, width: int, rng: Rng) -> list[Move]:
        rows, columns = height_and_width(self.size)
        left, top, right, bottom = sides(self.padding or 0)
        spare_y, spare_x = height + top + bottom - rows, width + left + right - columns
        if not self.pad_if_needed:
            message = (
                "{} x {} does not fit a {} x {} image. Set pad_if_needed=True, or Resize first."
            )
            require((spare_y >= 0) & (spare_x >= 0), message, rows, columns, height, width)
        y = rng.integers(abs(spare_y) + 1) + (minimum(spare_y, 0) - top)
        x = rng.integers(abs(spare_x) + 1) + (minimum(spare_x, 0) - left)
        return [Window(y, x, rows, columns, self.fill or 0, self.padding_mode)]


@register("RandomResizedCrop")
class RandomResizedCrop(SizedCrop, Resizing):
    """Crop a rectangle of random area and shape, and resize it to `size`.

    Args:
        size: The size of the result: one number for a square, or (height, width).
        scale: The range of the crop's share of the image's area.
        ratio: The range of the crop's width over its height.
        interpolation: The filter, such as "bilinear", "bicubic" or "nearest". See `Resize`.
        antialias: Whether to smooth when shrinking, as Pillow does.
        max_attempts: How many rectangles to try. If none fits, it takes the largest central crop
            whose ratio is allowed.
        pass_order: "across" gives the pixels of Pillow 12 and earlier. See `Resize`.
        arithmetic: "pillow", or "opencv" for the pixels of `cv2.resize`.

    Example:
        >>> crop = T.RandomResizedCrop(224, scale=(0.35, 1.0))
        >>> crop(np.zeros((375, 500, 3), np.uint8), seed=0).shape
        (224, 224, 3)
    """

    size: Size
    scale: Interval[NonNegative] = (0.08, 1.0)
    ratio: Interval[Positive] = (3 / 4, 4 / 3)
    interpolation: Interpolation = "bilinear"
    antialias: bool = True
    _: KW_ONLY
    max_attempts: Repeats = 10
    pass_order: PassOrder = "auto"
    arithmetic: Arithmetic = "pillow"

    def validate(self) -> None:
        super().validate()
        if self.scale[1] == 0 or self.scale[0] > 1:
            self._refuse("scale", "shares of the image's area, such as (0.08, 1.0)")

    @vectorized
    def moves(self, height: int, width: int, rng: Rng) -> list[Move]:
        found, *window = random_rectangle(
            rng, (height, width), self.scale, self.ratio, self.max_attempts
        )
        if not all_rows(found):
            rows = maximum(minimum(nearest(width / self.ratio[0]), height), 1)
            columns = maximum(minimum(nearest(height * self.ratio[1]), width), 1)
            central = (height - rows) // 2, (width - columns) // 2, rows, columns
            window = [where(found, *pair) for pair in zip(window, central, strict=True)]
        return [Window(*window), self._resize]

    @cached_property
    def _resize(self) -> Move:
        return self._scale(*height_and_width(self.size))
