"""Albumentations' distortions, which move each pixel by an offset of its own."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Annotated, Literal

import numpy as np

from pixelmill.transforms import kernels
from pixelmill.transforms.core.moves import BorderMode, Displace, Move, WarpInterpolation
from pixelmill.transforms.core.offsets import OffsetFormula
from pixelmill.transforms.core.params import Between, Fill, Interval, NonNegative, Repeats
from pixelmill.transforms.core.rng import Rng
from pixelmill.transforms.core.rowwise import require
from pixelmill.transforms.core.spec import Array
from pixelmill.transforms.ops.bases.geometric import GeometricOp, Size
from pixelmill.transforms.ops.bases.operation import register
from pixelmill.transforms.pixels.smoothing import smooth

_Share = Annotated[float, Between(0, 1)]
_Change = Annotated[float, Between(-1, 1)]
_APPROXIMATE_RADIUS = 8
# Noise up to this deviation, in pixels, is off by under 0.001 pixels after a blur on a coarse grid.
_MILD_NOISE = 60


class _Distortion(GeometricOp):
    """An op that keeps the size. Write `_offsets`."""

    interpolation: WarpInterpolation
    fill: Fill
    padding_mode: BorderMode

    loses_geometry = True

    def _offsets(self, height: int, width: int, rng: Rng) -> Array | OffsetFormula:
        """Draw the way from each pixel to the place that it shows: (H, W, 2) as x and y."""
        raise NotImplementedError

    def output_size(self, height: int | None, width: int | None) -> Size:
        return height, width

    def moves(self, height: int, width: int, rng: Rng) -> list[Move]:
        offsets = self._offsets(height, width, rng)
        return [Displace(offsets, self.interpolation, self.fill, self.padding_mode, "opencv")]


def _both_ways(limit: float | Sequence[float]) -> Sequence[float]:
    return limit if isinstance(limit, Sequence) else (-limit, limit)


@register("GridDistortion")
class GridDistortion(_Distortion):
    """Cut the image into a grid, and stretch or squeeze each row and column of cells.

    Args:
        num_steps: The number of cells along each side.
        distort_limit: The range of the share by which a cell shows more or less of the image. One
            number reaches both ways from 0.
        interpolation: "nearest", "bilinear" or "bicubic". Masks always take the nearest value.
        normalized: Whether to scale the cells so that together they show the whole image.
        fill: The value beyond the image: one number, or one for each channel.
        padding_mode: "constant" for `fill`, or "edge", "reflect", "symmetric" or "wrap".

    Example:
        >>> T.RandomApply([T.GridDistortion(5, 0.3)], p=0.5)
    """

    num_steps: Repeats = 5
    distort_limit: _Share | Interval[_Change] = (-0.3, 0.3)
    interpolation: WarpInterpolation = "bilinear"
    _: KW_ONLY
    normalized: bool = True
    fill: Fill = 0
    padding_mode: BorderMode = "constant"

    def validate(self) -> None:
        if _both_ways(self.distort_limit)[1] == -1:
            self._refuse("distort_limit", "a range that reaches above -1")

    def output_size(self, height: int | None, width: int | None) -> Size:
        for side in filter(None, (height, width)):
            self._cell(side)
        return height, width

    def _cell(self, side: int) -> int:
        message = "a side of {} pixels cannot be cut into {} cells. Lower num_steps."
        require(side >= self.num_steps, message, side, self.num_steps)
        return side // self.num_steps

    def _offsets(self, height: int, width: int, rng: Rng) -> OffsetFormula:
        return OffsetFormula(self._along(width, rng), self._along(height, rng))

    def _along(self, side: int, rng: Rng) -> Array:
        """Draw the offsets along one side. One more cell takes the pixels that are left over."""
        cell, (low, high) = self._cell(side), _both_ways(self.distort_limit)
        spans = [cell * (1 + rng.uniform(low, high)) for _ in range(self.num_steps + 1)]
        if self.normalized:
            spans[-1] *= min(side - cell * self.num_steps, cell) / cell
            total = math.fsum(spans)
            spans = [span * side / total for span in spans]
        # If even that cell falls short, the rest shows the first pixel, as in Albumentations.
        places, start = np.zeros(side), 0.0
        for number, span in enumerate(spans):
            run = places[number * cell :][:cell]
            run[:] = start + np.arange(len(run)) * (span / max(len(run) - 1, 1))
            start += span
        return places - np.arange(side)


@register("OpticalDistortion")
class OpticalDistortion(_Distortion):
    """Bend the image as a lens does: a barrel for a coefficient above 0, a pincushion below.

    Args:
        distort_limit: The range of the coefficient k. One number reaches both ways from 0.
        interpolation: "nearest", "bilinear" or "bicubic". Masks always take the nearest value.
        mode: With "camera", a pixel shows the place `1 + k * (r**2 + r**4)` times as far from the
            middle, where r counts in widths and heights. With "fisheye" the factor is
            `1 + k * r**2`, and r is 1 at the corners.
        fill: The value beyond the image: one number, or one for each channel.
        padding_mode: "constant" for `fill`, or "edge", "reflect", "symmetric" or "wrap".
    """

    distort_limit: NonNegative | Interval[float] = (-0.05, 0.05)
    interpolation: WarpInterpolation = "bilinear"
    _: KW_ONLY
    mode: Literal["camera", "fisheye"] = "camera"
    fill: Fill = 0
    padding_mode: BorderMode = "constant"

    def _offsets(self, height: int, width: int, rng: Rng) -> OffsetFormula:
        low, high = _both_ways(self.distort_limit)
        k, camera = rng.uniform(low, high), self.mode == "camera"
        # The two cameras that Albumentations gives OpenCV are half a pixel apart.
        shift, corner = camera / 2, math.sqrt(height * height + width * width) / 2
        return OffsetFormula(
            np.full(width, shift),
            np.full(height, shift),
            centre=(width / 2 - shift, height / 2 - shift),
            units=(width, height) if camera else (corner, corner),
            coefficients=(k, k if camera else 0),
        )


@register("ElasticDistortion")
class ElasticDistortion(_Distortion):
    """Displace pixels by smooth noise, as Albumentations' `ElasticTransform` does.

    Our `ElasticTransform` is torchvision's, whose strength and border differ.

    Args:
        alpha: The strength. Noise in -1..1 is blurred, and then multiplied by this. Above
            about 250, or 100 for uniform noise, the blur takes a time that grows with `sigma`.
        sigma: The deviation of that blur, in pixels. A larger one gives longer and lower waves.
        interpolation: "nearest", "bilinear" or "bicubic". Masks always take the nearest value.
        approximate: Whether to cut the blur off at 17 x 17 pixels. It saves no time here.
        same_dxdy: Whether one field serves both x and y, so that pixels move along a diagonal.
        noise_distribution: "uniform", or "gaussian", which is divided by its largest value.
        fill: The value beyond the image: one number, or one for each channel.
        padding_mode: "constant" for `fill`, or "edge", "reflect", "symmetric" or "wrap".

    Example:
        >>> T.ElasticDistortion(alpha=120, sigma=6, padding_mode="reflect")
    """

    alpha: NonNegative = 1.0
    sigma: Annotated[float, Between(1, 1000)] = 50.0
    interpolation: WarpInterpolation = "bilinear"
    _: KW_ONLY
    approximate: bool = False
    same_dxdy: bool = False
    noise_distribution: Literal["gaussian", "uniform"] = "gaussian"
    fill: Fill = 0
    padding_mode: BorderMode = "constant"

    def _offsets(self, height: int, width: int, rng: Rng) -> Array:
        # As in Albumentations, the field of y lies below that of x, and they are blurred as one.
        shape, strength = (height if self.same_dxdy else 2 * height, width), self.alpha
        if self.noise_distribution == "uniform":
            noise, deviation = rng.uniform(-1, 1, shape).astype(np.float32), 1 / math.sqrt(3)
        else:
            noise, deviation = rng.standard_normal(shape), 1
            strength /= max(float(noise.max()), -float(noise.min()), 1e-6)
        radius = _APPROXIMATE_RADIUS if self.approximate else None
        field = smooth(noise, self.sigma, radius, exact=strength * deviation > _MILD_NOISE)
        offsets = np.empty((height, width, 2))
        across, down = field[:height].ravel(), field[-height:].ravel()
        kernels.fields.interleave(across, down, strength, offsets.ravel())
        return offsets
