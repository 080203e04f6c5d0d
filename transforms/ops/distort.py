"""Perspective and elastic distortion."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Annotated

import numpy as np

from pixelmill.transforms import kernels
from pixelmill.transforms.core.moves import (
    Arithmetic,
    BorderMode,
    Displace,
    Move,
    WarpInterpolation,
)
from pixelmill.transforms.core.params import Between, Fill, Length, Pair, Probability, Rule
from pixelmill.transforms.core.rng import Rng
from pixelmill.transforms.core.spec import Array
from pixelmill.transforms.ops.bases.geometric import GeometricOp, Size
from pixelmill.transforms.ops.bases.operation import register
from pixelmill.transforms.ops.blur import gaussian
from pixelmill.transforms.ops.warp import Warping
from pixelmill.transforms.pixels import matrices
from pixelmill.transforms.pixels.matrices import Point

_Place = Annotated[float, Between(-(10**9), 10**9)]
_Sigma = Annotated[float, Between(0, 1000)]
_Corners = Annotated[
    Sequence[Pair[_Place]], Length((4,)), Rule(matrices.spans_plane, "with no three on one line")
]


class _Projecting(Warping):
    def _project(
        self, start: Sequence[Point], end: Sequence[Point], height: int, width: int
    ) -> list[Move]:
        # torchvision keeps float32 coefficients, which decides where the border falls.
        matrix = np.array(matrices.perspective(start, end), np.float32)
        return self._warp(matrix.tolist(), height, width)


@register("Perspective")
class Perspective(_Projecting):
    """Move four points to new places, keeping straight lines straight.

    Args:
        start_points: Four (x, y), in pixels from the top left corner. No three may lie on one line.
        end_points: Where each of them goes.
        interpolation: The filter: "nearest", "bilinear" or "bicubic".
        fill: The colour beyond the image: one number, or one for each channel.
        padding_mode: What lies beyond the image: "constant" for `fill`, or a mode of `numpy.pad`,
            such as "reflect" or "edge".
        arithmetic: "pillow", or "opencv" for OpenCV's borders and rounding. See `Rotate`.
    """

    start_points: _Corners
    end_points: _Corners
    interpolation: WarpInterpolation = "bilinear"
    fill: Fill | None = 0
    _: KW_ONLY
    padding_mode: BorderMode = "constant"
    arithmetic: Arithmetic = "pillow"

    def moves(self, height: int, width: int, rng: Rng) -> list[Move]:
        return self._project(self.start_points, self.end_points, height, width)


@register("RandomPerspective")
class RandomPerspective(_Projecting):
    """Move each corner inwards at random, as if the image were seen at an angle.

    Args:
        distortion_scale: The most that a corner moves, as a share of half a side.
        p: The chance that the op applies to a sample.
        interpolation: The filter: "nearest", "bilinear" or "bicubic".
        fill: The colour beyond the image: one number, or one for each channel.
        padding_mode: What lies beyond the image: "constant" for `fill`, or a mode of `numpy.pad`,
            such as "reflect" or "edge".
        arithmetic: "pillow", or "opencv" for OpenCV's borders and rounding. See `Rotate`.
    """

    distortion_scale: Probability = 0.5
    p: Probability = 0.5
    interpolation: WarpInterpolation = "bilinear"
    fill: Fill | None = 0
    _: KW_ONLY
    padding_mode: BorderMode = "constant"
    arithmetic: Arithmetic = "pillow"

    def moves(self, height: int, width: int, rng: Rng) -> list[Move]:
        if rng.random() >= self.p:
            return []
        across, down = (int(self.distortion_scale * (side // 2)) + 1 for side in (width, height))
        start = [(0, 0), (width - 1, 0), (width - 1, height - 1), (0, height - 1)]
        end = [(abs(x - rng.integers(across)), abs(y - rng.integers(down))) for x, y in start]
        # A draw can put three corners on one line, and no perspective does that.
        return self._project(start, end, height, width) if matrices.spans_plane(end) else []


@register("ElasticTransform")
class ElasticTransform(GeometricOp):
    """Displace pixels by smooth noise, as if seen through water.

    Args:
        alpha: The strength: one number, or one for x and one for y.
        sigma: The smoothness, as the deviation of a Gaussian in pixels: one number, or two.
        interpolation: The filter: "nearest", "bilinear" or "bicubic".
        fill: The colour beyond the image: one number, or one for each channel.
    """

    alpha: float | Annotated[Sequence[float], Length((1, 2))] = 50.0
    sigma: _Sigma | Annotated[Sequence[_Sigma], Length((1, 2))] = 5.0
    interpolation: WarpInterpolation = "bilinear"
    fill: Fill | None = 0

    loses_geometry = True

    def output_size(self, height: int | None, width: int | None) -> Size:
        return height, width

    def moves(self, height: int, width: int, rng: Rng) -> list[Move]:
        alphas, sigmas = (np.resize(value, 2).tolist() for value in (self.alpha, self.sigma))
        offsets = np.empty((height, width, 2))
        for axis in (0, 1):
            noise, radius = rng.uniform(-1, 1, (height, width)), int(8 * sigmas[axis] + 1) // 2
            for sigma in reversed(sigmas):
                noise = _smooth_columns(noise, sigma, radius).T
            offsets[..., axis] = noise * (alphas[axis] / 2)
        if self.fill is None:  # torchvision then fades the border only once
            return [Displace(offsets, self.interpolation, arithmetic="opencv")]
        return [Displace(offsets, self.interpolation, self.fill)]


def _smooth_columns(field: Array, sigma: float, radius: int) -> Array:
    if not (sigma and radius):
        return field
    rows, weights = len(field), gaussian(sigma, radius)[0]
    padded = np.ascontiguousarray(np.pad(field, ((radius, radius), (0, 0)), "reflect"))
    firsts, counts = np.arange(rows, dtype=np.int32), np.full(rows, len(weights), np.int32)
    out = np.empty(field.shape)
    kernels.resize.blend_floats(
        padded[None], firsts, counts, np.tile(weights, (rows, 1)), out[None]
    )
    return out
