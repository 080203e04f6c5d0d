"""The weights with which other libraries resize floats, which differ a little from Pillow's."""

import math
from functools import lru_cache

import numpy as np

from pixelmill.transforms.core.spec import Array

# For each output along one axis: its first source pixel, how many it reads, and their weights.
Taps = tuple[Array, Array, Array]

_KEPT = 256


@lru_cache(_KEPT)
def torch_taps(interpolation: str, old: int, new: int) -> Taps:
    """Return those of torch's antialiased bilinear or bicubic filter, which it places in float32.

    That moves a centre by up to 1e-4 of a pixel, which shows at sharp edges.
    """
    scale = np.float32(old) / np.float32(new)
    stretch = max(float(scale), 1.0)
    support = np.float32(stretch * (2 if interpolation == "bicubic" else 1))
    centres = (float(scale) * (np.arange(new) + 0.5)).astype(np.float32)
    firsts = np.maximum((centres - support).astype(float) + 0.5, 0).astype(np.int32)
    ends = np.minimum((centres + support).astype(float) + 0.5, old).astype(np.int32)
    places = firsts[:, None] + np.arange((ends - firsts).max())
    x = np.abs(places - centres[:, None].astype(float) + 0.5) / stretch
    if interpolation == "bicubic":
        near, far = (1.5 * x - 2.5) * x * x + 1, ((2.5 - 0.5 * x) * x - 4) * x + 2
        weights = np.where(x < 1, near, far) * (x < 2)
    else:
        weights = np.maximum(1 - x, 0)
    weights *= places < ends[:, None]
    return firsts, ends - firsts, weights / weights.sum(1, keepdims=True)


@lru_cache(_KEPT)
def scikit_image_taps(old: int, new: int) -> Taps:
    """Return those of a Gaussian blur, if shrinking, and then linear interpolation.

    Both mirror the image about its edge pixels.
    """
    sigma = (old / new - 1) / 2
    radius = int(4 * max(sigma, 0) + 0.5)
    offsets = range(-radius, radius + 1)
    bell = np.array([math.exp(-0.5 * (x / sigma) ** 2) if x else 1.0 for x in offsets])
    centres = (np.arange(new) + 0.5) * (old / new) - 0.5
    below = np.floor(centres)
    share = (centres - below)[:, None]
    unfolded = ((1 - share) * np.append(bell, 0) + share * np.append(0, bell)) / bell.sum()
    period = max(2 * old - 2, 1)
    places = (below.astype(np.int64)[:, None] + np.arange(-radius, radius + 2)) % period
    places = np.minimum(places, period - places)
    firsts = places.min(1)
    weights = np.zeros(places.shape)
    np.add.at(weights, (np.arange(new)[:, None], places - firsts[:, None]), unfolded)
    return firsts.astype(np.int32), (places.max(1) - firsts + 1).astype(np.int32), weights
