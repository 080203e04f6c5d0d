"""Resizing with OpenCV's pixels, for pipelines that were trained with them."""

import os
from functools import cache
from typing import Any

import numpy as np

from pixelmill.transforms import kernels
from pixelmill.transforms.core.errors import SpecError
from pixelmill.transforms.core.extras import require
from pixelmill.transforms.core.moves import Scale
from pixelmill.transforms.core.spec import Array

FLAGS = {
    "bilinear": "INTER_LINEAR",
    "bicubic": "INTER_CUBIC",
    "box": "INTER_AREA",
    "lanczos": "INTER_LANCZOS4",
}
# The letters of uint8, uint16, int16, float32 and float64.
_DTYPES = "BHhfd"
# The most channels that every filter takes at once.
_GROUP = 4


@cache
def library() -> Any:
    """Return the module `cv2`, without the change that importing it makes to the environment."""
    return require_quietly("cv2", "opencv", "arithmetic='opencv'")


def require_quietly(module: str, extra: str, feature: str, **variables: str) -> Any:
    """Import a module that brings `cv2`, with `variables` set, and then restore the environment."""
    with kernels.LOCK:
        before = {name: os.environ.get(name) for name in ("LD_LIBRARY_PATH", *variables)}
        os.environ.update(variables)
        try:
            return require(module, extra, feature)
        finally:
            for name, value in before.items():
                if value is None:
                    os.environ.pop(name, None)
                else:
                    os.environ[name] = value


def resize(source: Array, scale: Scale, factor: float = 0) -> Array:
    """Resize (frames, height, width, channels). Dtypes that OpenCV lacks come back as floats.

    If the new size is the old one times `factor` and rounded, OpenCV can step by that factor.
    """
    if scale.interpolation == "nearest":
        for axis, new in enumerate(scale[:2], 1):
            step = 1 / (factor or new / source.shape[axis])  # the rounding of this decides ties
            source = source.take((np.arange(new) * step).astype(np.intp), axis, mode="clip")
        return source
    if scale.interpolation not in FLAGS:
        raise SpecError(f"OpenCV has no {scale.interpolation!r} filter")
    cv2 = library()
    flag = getattr(cv2, FLAGS[scale.interpolation])
    size = None if factor else (scale.width, scale.height)
    if source.dtype.char not in _DTYPES:
        source = source.astype(np.promote_types(source.dtype, np.float32))
    if len(source) == 1 and source.shape[3] <= _GROUP:  # the usual case needs no copy
        whole = cv2.resize(np.ascontiguousarray(source[0]), size, None, factor, factor, flag)
        return np.asarray(whole).reshape(1, scale.height, scale.width, -1)
    out = np.empty((len(source), scale.height, scale.width, source.shape[3]), source.dtype)
    for frame, target in zip(source, out, strict=True):
        for first in range(0, source.shape[3], _GROUP):
            group = np.s_[..., first : first + _GROUP]
            pixels = np.ascontiguousarray(frame[group])
            resized = cv2.resize(pixels, size, None, factor, factor, flag)
            target[group] = resized.reshape(scale.height, scale.width, -1)
    return out
