"""Resizing to fit or cover a box."""

from dataclasses import KW_ONLY
from typing import Literal

from pixelmill.transforms.core.moves import Arithmetic, Interpolation, Move, PassOrder, Window
from pixelmill.transforms.core.params import Fill, Late, Pair, PositiveInt, Size
from pixelmill.transforms.core.rng import Rng
from pixelmill.transforms.core.rowwise import minimum, nearest, truncate, vectorized, where
from pixelmill.transforms.ops.bases import geometric
from pixelmill.transforms.ops.bases.geometric import height_and_width
from pixelmill.transforms.ops.bases.operation import register
from pixelmill.transforms.ops.resize import Resizing


@register("ResizeToFit")
class ResizeToFit(Resizing):
    """Resize to just fit inside `size`, keeping the aspect ratio.

    Args:
        size: One number for a square, or (height, width). A side that is None sets no limit.
        cover: Whether to just cover `size` instead.
        interpolation: The filter, such as "bilinear", "bicubic" or "nearest". See `Resize`.
        antialias: Whether to smooth when shrinking, as Pillow does.
        rounding: How the new sides become whole numbers: "round", "floor", or "round-quotient",
            which divides by the inverse factor as timm does, and so breaks some ties the other way.
        pass_order: "across" gives the pixels of Pillow 12 and earlier. See `Resize`.
        arithmetic: "pillow", or "opencv" for the pixels of `cv2.resize`.
    """

    size: PositiveInt | Pair[PositiveInt | None]
    _: KW_ONLY
    cover: bool = False
    interpolation: Interpolation = "bilinear"
    antialias: bool = True
    rounding: Literal["round", "floor", "round-quotient"] = "round"
    pass_order: PassOrder = "auto"
    arithmetic: Arithmetic = "pillow"

    def validate(self) -> None:
        super().validate()
        if self.size == (None, None):
            self._refuse("size", "a height, a width, or both")

    @vectorized
    def moves(self, height: int, width: int, rng: Rng) -> list[Move]:
        sides = height, width
        box = (self.size, self.size) if isinstance(self.size, int) else self.size
        limits = [(new, old) for new, old in zip(box, sides, strict=True) if new]
        (new, old), (other_new, other_old) = limits[0], limits[-1]
        first, second = new / old, other_new / other_old
        decides = first >= second if self.cover else first <= second
        new, old = where(decides, new, other_new), where(decides, old, other_old)
        if self.rounding == "round-quotient":
            return [self._scale(*(nearest(side / (old / new)) for side in sides))]
        whole = nearest if self.rounding == "round" else truncate
        return [self._scale(*(whole(side * (new / old)) for side in sides))]


@register("Letterbox")
class Letterbox(Resizing):
    """Resize to just fit inside `size`, and pad evenly to it. An odd pixel goes at the end.

    Args:
        size: The size of the result: one number for a square, or (height, width).
        fill: The value of the padding: one number, or one for each channel.
        interpolation: The filter, such as "bilinear", "bicubic" or "nearest". See `Resize`.
        antialias: Whether to smooth when shrinking, as Pillow does.
        pass_order: "across" gives the pixels of Pillow 12 and earlier. See `Resize`.
        arithmetic: "pillow", or "opencv" for the pixels of `cv2.resize`.
        stride: If given, each side is padded only to the next multiple of this, as YOLO does to
            validate.
    """

    size: Size
    _: KW_ONLY
    fill: Fill | None = 0
    interpolation: Interpolation = "bilinear"
    antialias: bool = True
    pass_order: PassOrder = "auto"
    arithmetic: Arithmetic = "pillow"
    stride: Late[PositiveInt | None] = None

    def output_size(self, height: int | None, width: int | None) -> geometric.Size:
        return super().output_size(height, width) if self.stride else height_and_width(self.size)

    @vectorized
    def moves(self, height: int, width: int, rng: Rng) -> list[Move]:
        rows, columns = height_and_width(self.size)
        factor = minimum(rows / height, columns / width)
        scale = self._scale(nearest(height * factor), nearest(width * factor))
        if self.stride:
            rows, columns = (side + -side % self.stride for side in (scale.height, scale.width))
        top, left = (rows - scale.height) // 2, (columns - scale.width) // 2
        return [scale, Window(-top, -left, rows, columns, self.fill or 0)]
