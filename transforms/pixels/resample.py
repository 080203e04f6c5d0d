"""Computes the `Scale` moves that the executor does not: OpenCV's, and those not of bytes."""

import math
from typing import Any

import numpy as np

from pixelmill.transforms import kernels
from pixelmill.transforms.core.moves import Scale
from pixelmill.transforms.core.rowwise import PerRow
from pixelmill.transforms.core.spec import Array
from pixelmill.transforms.kernels import nodes
from pixelmill.transforms.pixels import float_weights, opencv


def is_opencvs(scale: Scale) -> bool:
    """Say whether a scale has OpenCV's arithmetic. Masks keep to pixel centres all the same."""
    return scale.arithmetic == "opencv" and scale.interpolation != "nearest-exact"


def goes_down_first(scale: Scale, height: PerRow, width: PerRow) -> PerRow:
    """Say whether an image of this size is resampled down its columns before along its rows."""
    shrinks = height > scale.height
    if scale.arithmetic != "pillow":  # the order hardly shows, and the pass down is the quicker
        return shrinks
    if scale.pass_order == "auto":  # Pillow 13's rule
        return shrinks & (height - scale.height > 2 * (width - scale.width))
    return shrinks & (height > 100 * width)  # Pillow 12's


def resample(source: Array, scale: Scale) -> Array:
    """Return `source`, which is (frames, height, width, channels), after `scale`."""
    dtype, (height, width) = source.dtype, source.shape[1:3]
    if (height, width) == scale[:2]:
        return source
    if is_opencvs(scale):
        resized = opencv.resize(source, scale)
        return resized if resized.dtype == dtype else _rounded(resized, dtype).astype(dtype)
    for axis in (1, 2) if goes_down_first(scale, height, width) else (2, 1):
        # An axis that keeps its size is left alone, or a NaN would spread along it.
        if (old := source.shape[axis]) != (new := scale.height if axis == 1 else scale.width):
            source = _blend(source, axis, _taps(scale, old, new), dtype)
    return source.astype(dtype, copy=False)


def _taps(scale: Scale, old: int, new: int) -> Any:
    """Return the first source pixel, tap count and weights of each output along one axis."""
    if scale.arithmetic == "torch":
        return float_weights.torch_taps(scale.interpolation, old, new)
    if scale.arithmetic == "scikit-image":
        return float_weights.scikit_image_taps(old, new)
    kind = nodes.FILTERS[scale.interpolation]
    support = nodes.SUPPORT[kind] * (max(old / new, 1) if scale.antialias else 1)
    weights = np.zeros((new, math.ceil(support) * 2 + 1))
    taps = np.empty(new, np.int32), np.empty(new, np.int32), weights
    kernels.resize.taps(kind, scale.antialias, old, new, 0, *taps)
    return taps


def _blend(source: Array, axis: int, taps: list[Any], dtype: np.dtype[Any]) -> Array:
    work = np.dtype(np.float32 if dtype.kind == "f" and dtype.itemsize <= 4 else np.float64)
    shape = (*source.shape[:axis], len(taps[0]), *source.shape[axis + 1 :])
    outer = int(np.prod(shape[:axis]))
    rows = np.ascontiguousarray(source, work).reshape(outer, source.shape[axis], -1)
    result = np.empty((outer, shape[axis], rows.shape[2]), work)
    kernels.resize.blend_floats(rows, *taps, result)
    return _rounded(result, dtype).reshape(shape)


def _rounded(values: Array, dtype: np.dtype[Any]) -> Array:
    """Return floats that `dtype` can hold."""
    if dtype.kind == "f":
        return values
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return np.asarray(np.floor(values + 0.5).clip(low, high))
