"""Gaussian smoothing of a field of noise."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from pixelmill.transforms import kernels
from pixelmill.transforms.core import portable
from pixelmill.transforms.core.spec import Array

# Each of two blurs has `sigma / sqrt(2)`. Between them, one value in `sigma / 1.5` holds all but
# 1e-5 of the field.
_SAMPLES_IN_SIGMA = 1.5
_REACH = 4.25


class _Pass(NamedTuple):
    """For each row of a result, the first row that it reads, and its weights from there on."""

    firsts: Array
    weights: Array


def smooth(field: Array, sigma: float, radius: int | None = None, *, exact: bool = False) -> Array:
    """Return a float32 (H, W) field after a Gaussian blur that repeats the edge outward.

    The blur is cut off at `radius`, or else at four deviations. Without a radius or `exact`, it
    takes a time that does not grow with `sigma`, and is off by about 2e-4 of the result.
    """
    if exact and radius is None:
        radius = _usual_radius(sigma)
    shrink, *grow = _passes(len(field), sigma, radius)
    field = _blend(field, shrink).T
    for each in _passes(len(field), sigma, radius):
        field = _blend(field, each)
    return _blend(field.T, *grow) if grow else np.ascontiguousarray(field.T)


def _usual_radius(sigma: float) -> int:
    return round(8 * sigma + 1) // 2  # OpenCV's, for floats


def _blend(field: Array, rows: _Pass) -> Array:
    out = np.zeros((len(rows.firsts), field.shape[1]), np.float32)
    kernels.fields.blend_rows(np.ascontiguousarray(field), *rows, out)
    return out


@lru_cache(64)
def _passes(size: int, sigma: float, radius: int | None) -> tuple[_Pass, ...]:
    """Return one blur or, if that is less work, one onto a coarse grid and one back from it."""
    places, step = np.arange(size), int(sigma / _SAMPLES_IN_SIGMA)
    if radius is not None or step < 2:
        return (_bells(places, 1, sigma, radius or _usual_radius(sigma)),)
    sigma /= math.sqrt(2)
    reach = math.ceil(_REACH * sigma)
    coarse = np.arange(-reach, size + reach + step, step)
    return _bells(coarse, 1, sigma, reach), _bells(places + reach, step, sigma, reach)


def _bells(centres: Array, step: int, sigma: float, reach: int) -> _Pass:
    """Return the pass that takes weighted means round `centres`, of rows that are `step` apart."""
    firsts = -((reach - centres) // step)
    # Centres that lie alike between two rows share their weights.
    starts, kinds = np.unique(firsts * step - centres, return_inverse=True)
    distances = starts[:, None] + step * np.arange(2 * (reach // step + 1))
    weights = portable.exp(-np.square(distances / sigma) / 2) * (distances <= reach)
    weights /= np.fromiter(map(math.fsum, weights.tolist()), float)[:, None]
    return _Pass(firsts, weights.astype(np.float32)[kinds])
