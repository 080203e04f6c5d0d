"""Contrast: these ops measure each image, and then apply tone curves made for it."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY
from typing import Annotated, Any

import numpy as np

from pixelmill.transforms import kernels
from pixelmill.transforms.core.errors import SpecError
from pixelmill.transforms.core.moves import Arithmetic
from pixelmill.transforms.core.params import (
    Between,
    Count,
    Interval,
    Length,
    NonNegative,
    Pair,
    Positive,
    Probability,
)
from pixelmill.transforms.core.rng import Rng
from pixelmill.transforms.core.spec import Array
from pixelmill.transforms.ops.bases.blending import Blending, blend
from pixelmill.transforms.ops.bases.geometric import height_and_width
from pixelmill.transforms.ops.bases.image import BYTES, ImageOp, Sometimes, drawn, mapped
from pixelmill.transforms.ops.bases.operation import register
from pixelmill.transforms.pixels.levels import clipped, grey, white
from pixelmill.transforms.program.images import Images
from pixelmill.transforms.program.instructions import Adjustment, Colour

_Tiles = Annotated[int, Between(1, 256)]
Curve = Callable[[Array], Array]
Percent = Annotated[float, Between(0, 100)]


class _Measuring(ImageOp):
    def _curve(self, image: Array) -> Curve:
        """Return the function of each value that suits this HWC image."""
        raise NotImplementedError

    def apply(self, image: Array, rng: Rng) -> Array:
        return mapped(image, self._curve(image))


def contrast_curve(image: Array, factor: float, arithmetic: Arithmetic) -> Curve:
    """Return the blend of each value with the image's mean grey."""
    luma = grey(image, opencv=arithmetic == "opencv")
    if luma.dtype == np.uint8:
        mean = kernels.color.total(luma.ravel()) / luma.size
    else:
        mean = float(luma.mean(dtype=np.float64))
    base = mean if image.dtype.kind == "f" else int(mean + 0.5)
    return lambda values: blend(base, values, factor, arithmetic)


@register("AdjustContrast")
class AdjustContrast(Blending, _Measuring):
    """Change the contrast: `mean + contrast_factor * (x - mean)`, with the image's mean grey.

    Args:
        contrast_factor: 0 gives plain grey, 1 the image itself, and more than 1 more contrast.
        arithmetic: "pillow" truncates whole numbers and clips floats. "opencv" rounds them, and
            does not clip floats.
    """

    _channels = (1, 3)

    contrast_factor: NonNegative
    _: KW_ONLY
    arithmetic: Arithmetic = "pillow"

    def _curve(self, image: Array) -> Curve:
        return contrast_curve(image, self.contrast_factor, self.arithmetic)

    def _instructions(self, images: Images, rng: Rng) -> list[Colour] | None:
        return self._adjusting(Adjustment.CONTRAST, self.contrast_factor, rng)


class _Stretching(_Measuring):
    cutoff: float | Sequence[float]
    ignore: int | Sequence[int] | None

    def validate(self) -> None:
        if sum(self._cuts) >= 100:
            self._refuse("cutoff", "a percentage below 50, or two that add up to less than 100")

    @property
    def _cuts(self) -> Sequence[float]:
        return self.cutoff if isinstance(self.cutoff, Sequence) else (self.cutoff, self.cutoff)

    def _curve(self, image: Array) -> Curve:
        pixels, top = image.reshape(-1, image.shape[2]), white(image.dtype)
        ignored = [self.ignore] if isinstance(self.ignore, int) else list(self.ignore or ())
        if image.dtype == np.uint8:
            counts = _histogram(pixels)
            if ignored:
                counts[:, [value for value in ignored if value < 256]] = 0
            ends = [self._ends_of_counts(sums) for sums in counts.cumsum(1)]
        else:
            ends = [self._ends(values[~np.isin(values, ignored)]) for values in pixels.T]
        low, high = np.array([pair if pair[0] < pair[1] else (0, top) for pair in ends], float).T
        scale = top / (high - low)
        return lambda values: clipped(values * scale - low * scale, values)

    def _instructions(self, images: Images, rng: Rng) -> list[Colour] | None:
        plain = not any(self._cuts) and self.ignore is None
        return [Colour(Adjustment.AUTOCONTRAST)] if plain else None

    def _ranks(self, count: int) -> list[int]:
        """Return where the lowest and the highest values that are kept come, among `count`."""
        below, above = (int(count * cut // 100) for cut in self._cuts)
        return [below, count - 1 - above]

    def _ends_of_counts(self, sums: Array) -> Sequence[float]:
        return list(sums.searchsorted(self._ranks(int(sums[-1])), "right"))

    def _ends(self, values: Array) -> Sequence[float]:
        ranks = self._ranks(len(values))
        return list(np.partition(values, ranks)[ranks]) if len(values) else (0, 0)


@register("AutoContrast")
class AutoContrast(_Stretching):
    """Stretch each channel, so that its lowest value becomes black and its highest white.

    Args:
        cutoff: The percentage of values to disregard at each end, or a pair for the low and the
            high end.
        ignore: A value, or a list of them, not to count, such as a background.
    """

    cutoff: Percent | Pair[Percent] = 0.0
    ignore: Count | Sequence[Count] | None = None


@register("RandomAutocontrast")
class RandomAutocontrast(Sometimes, _Stretching):
    """Do `AutoContrast` with probability `p`.

    Args:
        p: The chance that the op applies to a sample.
        cutoff: The percentage of values to disregard at each end, or a pair for the low and the
            high end.
        ignore: A value, or a list of them, not to count, such as a background.
    """

    p: Probability = 0.5
    _: KW_ONLY
    cutoff: Percent | Pair[Percent] = 0.0
    ignore: Count | Sequence[Count] | None = None


def _histogram(pixels: Array) -> Array:
    counts = np.zeros((pixels.shape[1], 256), np.int64)
    kernels.color.histogram(pixels, counts)
    return counts


def _pillow_table(counts: Array) -> Array:
    table = np.empty(counts.shape, np.uint8)
    kernels.color.equalizer(counts, table)
    return table


def _opencv_table(counts: Array) -> Array:
    """Map each channel's lowest value to 0, and the others by their share of the rest."""
    lowest = np.take_along_axis(counts, (counts > 0).argmax(1)[:, None], 1)
    above = (counts.cumsum(1) - lowest).clip(0).astype(np.float32)
    rest = above[:, -1:]
    return np.where(rest, np.rint(above * (255 / rest.clip(1))), np.arange(256)).astype(np.uint8)


@register("Equalize")
class Equalize(_Measuring):
    """Flatten the histogram of each channel of a uint8 image.

    Args:
        arithmetic: "pillow" for the pixels of `ImageOps.equalize`, or "opencv" for `equalizeHist`.
    """

    _dtypes = BYTES

    _: KW_ONLY
    arithmetic: Arithmetic = "pillow"

    def _curve(self, image: Array) -> Curve:
        counts = _histogram(image.reshape(-1, image.shape[2]))
        table = (_opencv_table if self.arithmetic == "opencv" else _pillow_table)(counts)
        return lambda values: table[np.arange(len(table)), values]

    def _instructions(self, images: Images, rng: Rng) -> list[Colour] | None:
        return [Colour(Adjustment.EQUALIZE)] if self.arithmetic == "pillow" else None


@register("RandomEqualize")
class RandomEqualize(Sometimes, Equalize):
    """Do `Equalize` with probability `p`.

    Args:
        p: The chance that the op applies to a sample.
        arithmetic: "pillow" for the pixels of `ImageOps.equalize`, or "opencv" for `equalizeHist`.
    """

    p: Probability = 0.5


@register("CLAHE")
class CLAHE(ImageOp):
    """Equalise each tile of a grid with limited contrast, and blend the tiles, as OpenCV does.

    Of uint8 RGB, only the lightness (L* of L*a*b*) is changed. A 16-bit image may have any number
    of bands, and each is equalised on its own.

    Args:
        clip_limit: The most that a value's count may be, as a multiple of the mean count, or a
            range to draw that from. Higher gives more contrast.
        tile_grid_size: The number of tiles down and across, or one number for both.
    """

    _dtypes = ("uint8", "uint16")

    clip_limit: Positive | Interval[Positive] = 4.0
    tile_grid_size: _Tiles | Annotated[Sequence[_Tiles], Length((1, 2))] = (8, 8)

    @property
    def is_random(self) -> bool:
        return isinstance(self.clip_limit, tuple)

    def _require(self, channels: int | None, dtype: Any) -> None:
        super()._require(channels, dtype)
        if dtype == "uint8" and channels not in (None, 1, 3):
            raise SpecError(f"works on bytes of 1 or 3 channels, but gets {channels}")

    def apply(self, image: Array, rng: Rng) -> Array:
        height, width, channels = image.shape
        limit, out = drawn(self.clip_limit, rng), np.empty_like(image)
        if channels == 1 or image.dtype != np.uint8:
            plane = np.empty((height, width), image.dtype)
            for band in range(channels):
                self._equalize(image[..., band], limit, plane)
                out[..., band] = plane
            return out
        planes = np.empty((3, height, width), np.uint8)
        kernels.clahe.to_lab(image.reshape(-1, 3), planes.reshape(3, -1))
        self._equalize(planes[0].copy(), limit, planes[0])
        kernels.clahe.from_lab(planes.reshape(3, -1), out.reshape(-1, 3))
        return out

    def _equalize(self, plane: Array, limit: float, out: Array) -> None:
        rows, columns = height_and_width(self.tile_grid_size)
        spare_y, spare_x = plane.shape[0] % rows, plane.shape[1] % columns
        if spare_y or spare_x:  # OpenCV then pads both sides, even one that the tiles fit
            plane = np.pad(plane, ((0, rows - spare_y), (0, columns - spare_x)), "reflect")
        levels = 256**plane.itemsize
        count = int(min(limit, levels) * (plane.size // (rows * columns)) / levels)
        kernels.clahe.equalize(np.ascontiguousarray(plane), rows, columns, max(count, 1), out)
