"""Blurs, and the filter that sharpens."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import lru_cache
from typing import Annotated, ClassVar, Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pixelmill.transforms import kernels
from pixelmill.transforms.core import portable
from pixelmill.transforms.core.params import (
    Between,
    Interval,
    Length,
    NonNegative,
    Positive,
    Probability,
    Rule,
)
from pixelmill.transforms.core.rng import Rng
from pixelmill.transforms.core.rowwise import PerRow, minimum, truncate
from pixelmill.transforms.core.spec import Array
from pixelmill.transforms.ops.bases.image import LEVELS, ImageOp, carried_out, drawn
from pixelmill.transforms.ops.bases.operation import register
from pixelmill.transforms.pixels.levels import as_floats, rounded, white_in
from pixelmill.transforms.program.images import Images
from pixelmill.transforms.program.instructions import Filter

# Medians are found for this many values at once, which fit in the nearest cache.
_RUN = 4096
_ODD = Rule(lambda size: size % 2 == 1, "that is odd")
Odd = Annotated[int, Between(1, 9999), _ODD]
SmallOdd = Annotated[int, Between(1, 255), _ODD]


class _Blur(ImageOp):
    _dtypes: ClassVar[tuple[str, ...]] = (*LEVELS, "int8", "int16", "int32", "uint32")
    _needs_white = False


def _filtered(image: Array, down: Array, across: Array, *, clip: bool = False) -> Array:
    """Filter by the sum of the outer products of the rows of `down` and `across`.

    Weights below 0 need `clip`, which keeps the result between black and white.
    """
    if image.dtype == np.uint8:
        return carried_out(image, _filter(down[None], across[None]))
    values = as_floats(image)
    rows = values.reshape(len(image), -1)
    out = np.empty_like(rows)
    taps = down.astype(values.dtype), across.astype(values.dtype)
    kernels.blur.linear(rows, image.shape[2], *taps, out)
    if clip:
        out.clip(0, white_in(image), out)
    return rounded(out, image.dtype).reshape(image.shape)


def _filter(down: Array, across: Array) -> Filter:
    """Return the instruction for (1 or rows, terms, taps) weights."""
    count = max(len(down), len(across))
    down, across = (
        np.ascontiguousarray(taps.repeat(count // len(taps), 0), np.float32)
        for taps in (down, across)
    )
    return Filter(down, across, np.arange(count) if count > 1 else 0)


def gaussian(sigma: PerRow, radius: PerRow) -> Array:
    """Return (1 or rows, taps) weights to `radius` each way, zero-padded, that sum to one."""
    sigma, radius = np.reshape(sigma, (-1, 1)), np.reshape(radius, (-1, 1))
    distances = np.abs(np.arange(-(most := max(radius.ravel().tolist())), most + 1))
    places = np.minimum(distances / sigma, 40)
    weights = portable.exp(-places * places / 2) * (distances <= radius)
    return np.asarray(weights / np.fromiter(map(math.fsum, weights.tolist()), float)[:, None])


_fixed_gaussian = lru_cache(64)(gaussian)


def _bell(size: int, sigma: PerRow) -> Array:
    # Six deviations out, a weight is too small to change a float32 sum.
    radius = truncate(minimum(size // 2, 6 * sigma))
    return gaussian(sigma, radius) if type(sigma) is np.ndarray else _fixed_gaussian(sigma, radius)


def _odd_size(sizes: int | Sequence[int], rng: Rng) -> int:
    if isinstance(sizes, int):
        return sizes
    return int(rng.choice(range(sizes[0], sizes[1] + 1, 2)))


@register("GaussianBlur")
class GaussianBlur(_Blur):
    """Blur by a Gaussian. The image is mirrored at its edges.

    Args:
        kernel_size: One odd number or, as in torchvision, (width, height).
        sigma: The standard deviation in pixels, or a range to draw it from.
        sigma_y: The same for the vertical direction. If it is given, `sigma` is only horizontal.
    """

    kernel_size: Odd | Annotated[Sequence[Odd], Length((1, 2))]
    sigma: Positive | Annotated[Sequence[Positive], Length((1,))] | Interval[Positive] = (0.1, 2.0)
    _: KW_ONLY
    sigma_y: Positive | Interval[Positive] | None = None

    @property
    def is_random(self) -> bool:
        return isinstance(self.sigma, tuple) or isinstance(self.sigma_y, tuple)

    def _bells(self, rng: Rng) -> tuple[Array, Array]:
        """Draw the weights down and across."""
        sizes = [self.kernel_size] if isinstance(self.kernel_size, int) else self.kernel_size
        sigma = drawn(self.sigma, rng)
        across = _bell(sizes[0], sigma)
        if self.sigma_y is None and sizes[0] == sizes[-1]:
            return across, across
        return _bell(sizes[-1], sigma if self.sigma_y is None else drawn(self.sigma_y, rng)), across

    def apply(self, image: Array, rng: Rng) -> Array:
        return _filtered(image, *self._bells(rng))

    def _instructions(self, images: Images, rng: Rng) -> list[Filter]:
        down, across = self._bells(rng)
        return [_filter(down[:, None], across[:, None])]


@register("Sharpen")
class Sharpen(ImageOp):
    """Strengthen edges, as Albumentations does. The image is mirrored at its edges.

    Args:
        alpha: The strength, from 0 for none to 1, or a range to draw it from.
        lightness: For "kernel", the brightness of the sharp image, or a range: 1 keeps it.
        method: "kernel" blends in the result of a 3 x 3 filter, with `8 + lightness` in the middle
            and -1 round it. "gaussian" adds the difference from a blurred copy: an unsharp mask.
        kernel_size: For "gaussian", the odd size of the blur.
        sigma: For "gaussian", the deviation of the blur.
    """

    alpha: Probability | Interval[Probability] = (0.2, 0.5)
    lightness: NonNegative | Interval[NonNegative] = (0.5, 1.0)
    _: KW_ONLY
    method: Literal["kernel", "gaussian"] = "kernel"
    kernel_size: SmallOdd = 5
    sigma: Positive = 1.0

    @property
    def is_random(self) -> bool:
        return isinstance(self.alpha, tuple) or isinstance(self.lightness, tuple)

    def _terms(self, rng: Rng) -> tuple[Array, Array]:
        """Draw the weights down and across: a multiple of the pixel, less one of a blur."""
        alpha = drawn(self.alpha, rng)
        if self.method == "kernel":
            blur, own = np.ones(3), 1 + alpha * (8 + drawn(self.lightness, rng))
        else:
            blur, own = _bell(self.kernel_size, self.sigma)[0], 1 + alpha
        across = np.array([[np.arange(len(blur)) == len(blur) // 2, blur]])
        return np.reshape(
            np.stack([own, -alpha * np.ones_like(own)], -1), (-1, 2, 1)
        ) * across, across

    def apply(self, image: Array, rng: Rng) -> Array:
        down, across = self._terms(rng)
        return _filtered(image, down[0], across[0], clip=True)

    def _instructions(self, images: Images, rng: Rng) -> list[Filter]:
        return [_filter(*self._terms(rng))]


@register("MotionBlur")
class MotionBlur(_Blur):
    """Average along a line, as if the camera had moved. The image is mirrored at its edges.

    Args:
        kernel_size: The odd length of the line in pixels, or a range to draw it from.
        angle: Its direction in degrees, anticlockwise from the horizontal, or a range.
    """

    kernel_size: SmallOdd | Interval[SmallOdd] = (3, 7)
    _: KW_ONLY
    angle: float | Interval[float] = (0.0, 180.0)

    @property
    def is_random(self) -> bool:
        return isinstance(self.kernel_size, tuple) or isinstance(self.angle, tuple)

    def apply(self, image: Array, rng: Rng) -> Array:
        size, angle = _odd_size(self.kernel_size, rng), math.radians(drawn(self.angle, rng))
        rows, columns = self._line(size, angle, rng)
        line = np.zeros((size, size))
        line[rows, columns] = 1
        used = line.any(1)
        return _filtered(image, np.eye(size)[used], line[used] / line.sum())

    def _line(self, size: int, angle: float, rng: Rng) -> Array:
        """Return the rows and the columns of the line's pixels in a square of `size`."""
        # One pixel for each step along the axis that the line is nearer to.
        slope = np.array([-math.sin(angle), math.cos(angle)])
        steps = np.outer(slope / np.abs(slope).max(), np.arange(size) - size // 2)
        return np.asarray(np.rint(steps).astype(int) + size // 2)


@dataclass(frozen=True)
class _SquareBlur(_Blur):
    kernel_size: SmallOdd | Interval[SmallOdd] = 3

    @property
    def is_random(self) -> bool:
        return isinstance(self.kernel_size, tuple)


@register("BoxBlur")
class BoxBlur(_SquareBlur):
    """Replace each value by the mean of a square round it. The image is mirrored at its edges.

    Args:
        kernel_size: The odd side of the square, or a range to draw it from.
    """

    def apply(self, image: Array, rng: Rng) -> Array:
        size = _odd_size(self.kernel_size, rng)
        weights = np.full((1, size), 1 / size)
        return _filtered(image, weights, weights)


@register("MedianBlur")
class MedianBlur(_SquareBlur):
    """Replace each value by the median of a square round it. The image's edge is repeated outward.

    Args:
        kernel_size: The odd side of the square, or a range to draw it from.
    """

    _dtypes = ()

    def apply(self, image: Array, rng: Rng) -> Array:
        size = _odd_size(self.kernel_size, rng)
        padded = np.pad(image, [(size // 2,) * 2, (size // 2,) * 2, (0, 0)], "edge")
        if image.dtype == np.uint8:
            return _median_of_bytes(np.ascontiguousarray(padded), size)
        out = np.empty_like(image)
        windows, rank = sliding_window_view(padded, (size, size), (0, 1)), size * size // 2
        for row, squares in zip(out, windows, strict=True):
            row[...] = np.partition(squares.reshape(*row.shape, -1), rank)[..., rank]
        return out


def _median_of_bytes(padded: Array, size: int) -> Array:
    height, width, channels = len(padded) - size + 1, padded.shape[1] - size + 1, padded.shape[2]
    if size == 3:
        out = np.empty((height, width, channels), np.uint8)
        kernels.blur.median_of_nine(
            padded.reshape(height + 2, -1), channels, out.reshape(height, -1)
        )
        return out
    steps, out = np.arange(size, dtype=np.int64) * channels, np.empty_like(padded)
    offsets = np.add.outer(steps * padded.shape[1], steps).ravel()
    counts = np.zeros(_RUN, np.min_scalar_type(size * size))
    kernels.blur.median(padded.ravel(), offsets, counts, out.ravel())
    return out[:height, :width]
