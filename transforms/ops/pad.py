"""Padding."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Annotated, Any, Literal

from pixelmill.transforms.core.moves import (
    Arithmetic,
    Interpolation,
    Move,
    PaddingMode,
    PassOrder,
    Window,
)
from pixelmill.transforms.core.params import (
    Between,
    Count,
    Fill,
    Interval,
    Length,
    Padding,
    Pair,
    Probability,
    Size,
)
from pixelmill.transforms.core.rng import Rng
from pixelmill.transforms.core.rowwise import PerRow, maximum, require, vectorized
from pixelmill.transforms.ops.bases import geometric
from pixelmill.transforms.ops.bases.geometric import GeometricOp, height_and_width
from pixelmill.transforms.ops.bases.operation import register
from pixelmill.transforms.ops.resize import Resizing

_Pixels = Annotated[int, Between(-(10**6), 10**6)]
_Share = Annotated[float, Between(-1, 100)]
_PixelSide = _Pixels | Interval[_Pixels]
_ShareSide = _Share | Interval[_Share]


def sides(padding: int | Sequence[int]) -> tuple[int, int, int, int]:
    """Return a `padding` parameter as left, top, right and bottom."""
    repeated = ((padding,) if isinstance(padding, int) else tuple(padding)) * 4
    return repeated[0], repeated[1], repeated[2], repeated[3]


@register("Pad")
class Pad(GeometricOp):
    """Add a border round the image.

    Args:
        padding: In pixels: one number for all sides, (left and right, top and bottom), or (left,
            top, right, bottom).
        fill: The value of the padding: one number, or one for each channel.
        padding_mode: "constant" pads with `fill`. "edge", "reflect" and "symmetric" are as in
            `numpy.pad`.
    """

    padding: Padding
    fill: Fill | None = 0
    padding_mode: PaddingMode = "constant"

    def output_size(self, height: int | None, width: int | None) -> geometric.Size:
        left, top, right, bottom = sides(self.padding)
        return height and height + top + bottom, width and width + left + right

    @vectorized
    def moves(self, height: int, width: int, rng: Rng) -> list[Move]:
        left, top, right, bottom = sides(self.padding)
        size = (height + top + bottom, width + left + right)
        return [Window(-top, -left, *size, self.fill or 0, self.padding_mode)]


@register("PadToSize")
class PadToSize(GeometricOp):
    """Pad the image to a given size.

    Args:
        size: The size of the result: one number for a square, or (height, width).
        offset: The (top, left) of the image in the result, in place of `position`.
        fill: The value of the padding: one number, or one for each channel.
        padding_mode: "constant" pads with `fill`. "edge", "reflect" and "symmetric" are as in
            `numpy.pad`.
        position: "center", "top_left", "top_right", "bottom_left", "bottom_right" or "random". When
            centred, an odd pixel goes at the bottom and right.
        if_larger: What happens to a side beyond `size`: an "error", "keep" it, or pad it to the
            next "multiple" of `size`.
    """

    size: Size
    offset: Count | Pair[Count] | None = None
    fill: Fill | None = 0
    padding_mode: PaddingMode = "constant"
    _: KW_ONLY
    position: Literal[
        "center", "top_left", "top_right", "bottom_left", "bottom_right", "random"
    ] = "center"
    if_larger: Literal["error", "keep", "multiple"] = "error"

    def validate(self) -> None:
        if self.offset is not None and (self.position, self.if_larger) != ("center", "error"):
            self._refuse("offset", "None when position or if_larger is given")

    @property
    def is_random(self) -> bool:
        return self.position == "random"

    def output_size(self, height: int | None, width: int | None) -> geometric.Size:
        rows, columns = height_and_width(self.size)
        if self.if_larger == "error":
            return self._padded(height or 1, rows), self._padded(width or 1, columns)
        return height and self._padded(height, rows), width and self._padded(width, columns)

    @vectorized
    def moves(self, height: int, width: int, rng: Rng) -> list[Move]:
        rows, columns = map(self._padded, (height, width), height_and_width(self.size))
        top = self._before(rows - height, "top", "bottom", rng)
        left = self._before(columns - width, "left", "right", rng)
        if self.offset is not None:
            top, left = height_and_width(self.offset)
            fits = (top + height <= rows) & (left + width <= columns)
            message = "a {} x {} image at ({}, {}) does not fit {} x {}"
            require(fits, message, height, width, top, left, rows, columns)
        return [Window(-top, -left, rows, columns, self.fill or 0, self.padding_mode)]

    def _padded(self, side: PerRow, size: int) -> PerRow:
        if self.if_larger == "error":
            message = "cannot pad a side of {} to {}. Resize first, or set if_larger='keep'."
            require(side <= size, message, side, size)
            return size
        return -(-side // size) * size if self.if_larger == "multiple" else maximum(side, size)

    def _before(self, spare: PerRow, start: str, end: str, rng: Rng) -> PerRow:
        if self.position == "random":
            return rng.integers(spare + 1)
        if start in self.position:
            return 0
        return spare if end in self.position else spare // 2


@register("RandomZoomOut")
class RandomZoomOut(GeometricOp):
    """Put the image at a random place on a larger canvas.

    Args:
        fill: The canvas's colour: one number, or one for each channel.
        side_range: The range of the canvas's sides, as a multiple of the image's.
        p: The chance that the op applies to a sample.
    """

    fill: Fill | None = 0
    side_range: Interval[Annotated[float, Between(1)]] = (1.0, 4.0)
    p: Probability = 0.5

    def moves(self, height: int, width: int, rng: Rng) -> list[Move]:
        if rng.random() >= self.p:
            return []
        factor = rng.uniform(self.side_range[0], self.side_range[1])
        rows, columns = int(height * factor), int(width * factor)
        left, top = int((columns - width) * rng.random()), int((rows - height) * rng.random())
        return [Window(-top, -left, rows, columns, self.fill or 0)]


@register("CropAndPad")
class CropAndPad(Resizing):
    """Cut off or add a margin on each side, and by default resize to the old size.

    Args:
        px: The margin in pixels: above 0 pads, and below 0 crops. It is a number, a range to draw
            from, or four of either, for top, right, bottom and left.
        percent: In place of `px`, the same as a share of the side: 0.1 is a tenth.
        keep_size: Whether to resize the result to the size of the input.
        sample_independently: Whether a single range is drawn from for each side, or once for all.
        fill: The value of the padding: one number, or one for each channel.
        padding_mode: As for `Pad`.
        interpolation: The filter, as for `Resize`.
        antialias: Whether the filter widens when shrinking.
        pass_order: As for `Resize`.
        arithmetic: "pillow", or "opencv" for the pixels of Albumentations.

    Example:
        >>> T.CropAndPad(percent=(-0.1, 0.1))
    """

    px: _PixelSide | Annotated[Sequence[_PixelSide], Length((4,))] | None = None
    percent: _ShareSide | Annotated[Sequence[_ShareSide], Length((4,))] | None = None
    _: KW_ONLY
    keep_size: bool = True
    sample_independently: bool = True
    fill: Fill = 0
    padding_mode: PaddingMode = "constant"
    interpolation: Interpolation = "bilinear"
    antialias: bool = True
    pass_order: PassOrder = "auto"
    arithmetic: Arithmetic = "pillow"

    def validate(self) -> None:
        super().validate()
        if (self.px is None) == (self.percent is None):
            self._refuse("px", "given if percent is not, and otherwise None")

    @property
    def _amounts(self) -> Sequence[Any]:
        given = self.percent if self.px is None else self.px
        return given if isinstance(given, tuple) and len(given) == 4 else [given]

    @property
    def is_random(self) -> bool:
        return any(isinstance(amount, tuple) for amount in self._amounts)

    def output_size(self, height: int | None, width: int | None) -> geometric.Size:
        return (height, width) if self.keep_size else super().output_size(height, width)

    def moves(self, height: int, width: int, rng: Rng) -> list[Move]:
        amounts = list(self._amounts) * (4 if self.sample_independently else 1)
        drawn = [self._draw(amount, rng) for amount in amounts[:4]] * 4
        units = (height, width) * 2 if self.px is None else (1,) * 4
        top, right, bottom, left = (int(n * unit) for n, unit in zip(drawn, units, strict=False))
        (y, rows), (x, columns) = _kept(height, top, bottom), _kept(width, left, right)
        top, right, bottom, left = (max(margin, 0) for margin in (top, right, bottom, left))
        size = top + rows + bottom, left + columns + right
        # Two windows, so that mirrored padding shows nothing of what was cut off.
        crop, pad = (
            Window(y, x, rows, columns),
            Window(-top, -left, *size, self.fill, self.padding_mode),
        )
        return [crop, pad, self._scale(height, width)] if self.keep_size else [crop, pad]

    def _draw(self, amount: Any, rng: Rng) -> Any:
        if not isinstance(amount, tuple):
            return amount
        low, high = amount
        return rng.uniform(low, high) if self.px is None else rng.integers(low, high + 1)


def _kept(side: int, before: int, after: int) -> tuple[int, int]:
    """Return the start and the length of what the margins below 0 leave of a side."""
    before, after = max(-before, 0), max(-after, 0)
    if before + after >= side:  # Albumentations then cuts a side and a pixel less, half at each end
        spared = min(before, max(side // 2 + 1, side + 1 - after))
        before, after = before - spared, max(after - (side + 1 - spared), 0)
    return before, side - before - after
