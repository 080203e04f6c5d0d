"""Resizing."""

from dataclasses import KW_ONLY
from typing import Literal

from pixelmill.transforms.core.batch_rng import choose
from pixelmill.transforms.core.moves import Arithmetic, Interpolation, Move, PassOrder, Scale
from pixelmill.transforms.core.params import Interval, Positive, PositiveInt, Size, Some
from pixelmill.transforms.core.rng import Rng
from pixelmill.transforms.core.rowwise import (
    PerRow,
    float32,
    look_up,
    maximum,
    minimum,
    nearest,
    truncate,
    vectorized,
    where,
)
from pixelmill.transforms.engine.tensor_op import TensorOp
from pixelmill.transforms.ops.bases import geometric
from pixelmill.transforms.ops.bases.geometric import GeometricOp, height_and_width
from pixelmill.transforms.ops.bases.operation import register
from pixelmill.transforms.pixels import opencv

Rounding = Literal["floor", "round", "float32", "float64", "round-short"]


class Resizing(GeometricOp):
    """An op that resamples, with the fields that `Resize` describes."""

    interpolation: Interpolation
    antialias: bool
    pass_order: PassOrder
    arithmetic: Arithmetic

    def validate(self) -> None:
        if self.arithmetic == "opencv" and self.interpolation == "hamming":
            self._refuse("interpolation", "a filter that OpenCV has, such as 'bilinear' or 'box'")

    def build(self) -> TensorOp:
        if self.arithmetic == "opencv" and self.interpolation in opencv.FLAGS:
            opencv.library()  # so that a missing extra shows before any data is read
        return super().build()

    def _scale(self, height: int, width: int) -> Scale:
        rules = self.interpolation, self.antialias, self.pass_order, self.arithmetic
        return Scale(maximum(height, 1), maximum(width, 1), *rules)


@register("Resize")
class Resize(Resizing):
    """Resize to (height, width), or so that the short side is `size`, with Pillow's pixels.

    Args:
        size: One number for the short side, which keeps the aspect ratio, or (height, width). With
            None, the long side becomes `max_size`.
        interpolation: The filter: "nearest", "nearest-exact", "bilinear", "bicubic", "box",
            "hamming" or "lanczos".
        max_size: The most that the long side may be. The short side then falls below `size`.
        antialias: Whether to smooth when shrinking, as Pillow does. False gives the filters of
            torch's tensor resize without antialiasing.
        rounding: How the side that follows from the aspect ratio becomes a whole number: "floor",
            "round", "float32" or "float64" (floor, with the ratio first rounded to that dtype), or
            "round-short" (floor, but a short side under `max_size` is rounded, as for DETR).
        pass_order: "auto" orders the two passes as Pillow 13 does. "across" resamples along rows
            first, as Pillow did until version 12.
        arithmetic: "pillow", or "opencv" for `cv2.resize`, from the `opencv` extra. There "box" is
            the area filter, and no other filter antialiases.

    Example:
        >>> image = np.zeros((375, 500, 3), np.uint8)
        >>> T.Resize(256)(image).shape, T.Resize((224, 224))(image).shape
        ((256, 341, 3), (224, 224, 3))
    """

    size: Size | None
    _: KW_ONLY
    interpolation: Interpolation = "bilinear"
    max_size: PositiveInt | None = None
    antialias: bool = True
    rounding: Rounding = "floor"
    pass_order: PassOrder = "auto"
    arithmetic: Arithmetic = "pillow"

    def validate(self) -> None:
        super().validate()
        if self.max_size is None:
            if self.size is None:
                self._refuse("size", "given, unless max_size is")
        elif self._is_exact():
            self._refuse("max_size", "None when size is (height, width)")
        elif self.size is not None and self.max_size <= height_and_width(self.size)[0]:
            self._refuse("max_size", f"above size, which is {self.size}")

    @vectorized
    def moves(self, height: int, width: int, rng: Rng) -> list[Move]:
        return [self._scale(*self._target(height, width))]

    def output_size(self, height: int | None, width: int | None) -> geometric.Size:
        return self._target(1, 1) if self._is_exact() else super().output_size(height, width)

    def _is_exact(self) -> bool:
        return isinstance(self.size, tuple) and len(self.size) == 2

    def _target(self, height: int, width: int) -> tuple[int, int]:
        if self.size is not None and self._is_exact():
            return height_and_width(self.size)
        size = None if self.size is None else height_and_width(self.size)[0]
        return _fitted(height, width, size, self.max_size, self.rounding)


def _fitted(
    height: PerRow, width: PerRow, size: PerRow, limit: int | None, rounding: Rounding
) -> tuple[PerRow, PerRow]:
    """Return the height and width with a short side of `size`, and a long one within `limit`."""
    short, long = minimum(height, width), maximum(height, width)
    if rounding == "round-short":
        exact = size or 0
        if limit:
            exact = where(size is None or long / short * size > limit, limit * short / long, exact)
        changes = nearest(exact) != short
        short, long = nearest(exact), where(changes, truncate(exact * long / short), long)
    else:
        if size is not None:
            followed = _follow(long, short, size, rounding)
            if rounding == "float64":
                ratio = width / height
                by_ratio = truncate(where(width < height, size / ratio, size * ratio))
                followed = where(size != short, by_ratio, followed)
            short, long = size, followed
        if limit:
            over = size is None or long > limit
            short = where(over, _follow(short, long, limit, rounding), short)
            long = where(over, limit, long)
    short, upright = maximum(short, 1), width <= height
    return where(upright, long, short), where(upright, short, long)


def _follow(side: PerRow, old: PerRow, new: PerRow, rounding: Rounding) -> PerRow:
    """Return what becomes of `side` when the other side goes from `old` to `new`."""
    if rounding == "round":
        return nearest(side * (new / old))
    if rounding == "float32":
        return truncate(float32(side) / float32(old) * float32(new))
    return truncate(new * side / old)


@register("RandomResize")
class RandomResize(Resizing):
    """Resize the short side to a random size, keeping the aspect ratio.

    Args:
        min_size: The least size of the short side.
        max_size: The size is drawn below this.
        interpolation: The filter, such as "bilinear", "bicubic" or "nearest". See `Resize`.
        antialias: Whether to smooth when shrinking, as Pillow does.
        pass_order: "across" gives the pixels of Pillow 12 and earlier. See `Resize`.
        arithmetic: "pillow", or "opencv" for the pixels of `cv2.resize`.
    """

    min_size: PositiveInt
    max_size: PositiveInt
    interpolation: Interpolation = "bilinear"
    antialias: bool = True
    _: KW_ONLY
    pass_order: PassOrder = "auto"
    arithmetic: Arithmetic = "pillow"

    def validate(self) -> None:
        super().validate()
        if self.max_size <= self.min_size:
            self._refuse("max_size", f"above min_size, which is {self.min_size}")

    @vectorized
    def moves(self, height: int, width: int, rng: Rng) -> list[Move]:
        size = rng.integers(self.min_size, self.max_size)
        return [self._scale(*_fitted(height, width, size, None, "floor"))]


@register("RandomShortestSize")
class RandomShortestSize(Resizing):
    """Resize the short side to one of several sizes, keeping the aspect ratio.

    Args:
        min_size: The sizes to draw from.
        max_size: The most that the long side may be. The short side is then smaller.
        interpolation: The filter, such as "bilinear", "bicubic" or "nearest". See `Resize`.
        antialias: Whether to smooth when shrinking, as Pillow does.
        pass_order: "across" gives the pixels of Pillow 12 and earlier. See `Resize`.
        arithmetic: "pillow", or "opencv" for the pixels of `cv2.resize`.
    """

    min_size: PositiveInt | Some[PositiveInt]
    max_size: PositiveInt | None = None
    interpolation: Interpolation = "bilinear"
    antialias: bool = True
    _: KW_ONLY
    pass_order: PassOrder = "auto"
    arithmetic: Arithmetic = "pillow"

    def output_size(self, height: int | None, width: int | None) -> geometric.Size:
        if height is None or width is None:
            return None, None
        sizes = {self._target(size, height, width)[:2] for size in self._sizes}
        return sizes.pop() if len(sizes) == 1 else (None, None)

    @vectorized
    def moves(self, height: int, width: int, rng: Rng) -> list[Move]:
        return [self._target(look_up(self._sizes, choose(rng, self._sizes)), height, width)]

    @property
    def _sizes(self) -> Some[int]:
        return (self.min_size,) if isinstance(self.min_size, int) else self.min_size

    def _target(self, size: int, height: int, width: int) -> Scale:
        factor = size / minimum(height, width)
        if self.max_size:
            factor = minimum(factor, self.max_size / maximum(height, width))
        return self._scale(truncate(height * factor), truncate(width * factor))


@register("ScaleJitter")
class ScaleJitter(Resizing):
    """Resize to fit `target_size`, times a random factor, keeping the aspect ratio.

    Args:
        target_size: (width, height), as in torchvision, and unlike every other size here.
        scale_range: The range to draw the factor from.
        interpolation: The filter, such as "bilinear", "bicubic" or "nearest". See `Resize`.
        antialias: Whether to smooth when shrinking, as Pillow does.
        pass_order: "across" gives the pixels of Pillow 12 and earlier. See `Resize`.
        arithmetic: "pillow", or "opencv" for the pixels of `cv2.resize`.
    """

    target_size: Size
    scale_range: Interval[Positive] = (0.1, 2.0)
    interpolation: Interpolation = "bilinear"
    antialias: bool = True
    _: KW_ONLY
    pass_order: PassOrder = "auto"
    arithmetic: Arithmetic = "pillow"

    @vectorized
    def moves(self, height: int, width: int, rng: Rng) -> list[Move]:
        columns, rows = height_and_width(self.target_size)
        low, high = self.scale_range
        factor = minimum(rows / height, columns / width) * rng.uniform(low, high)
        return [self._scale(truncate(height * factor), truncate(width * factor))]
