"""Random permutations that are computed entry by entry, and so take no memory."""

import math

import numpy as np

from pixelmill.dataset.core.base import random_row
from pixelmill.dataset.core.request import Rows
from pixelmill.transforms.core.rng import Key, derive

# Each is prime, and so has no factor in common with a smaller count.
_PRIMES = 2**31 - np.array([1, 19, 61, 69, 85, 99, 105, 151, 159, 171, 225, 249, 295, 325, 379])


def permuted(numbers: Rows, count: int, key: int, which: Rows) -> Rows:
    """Return where numbers below `count` go in a permutation. Each value of `which` has its own.

    It is a Feistel network on a grid that just holds `count`. What lands outside goes in again.
    """
    width = math.isqrt(count - 1) + 1
    height = -(-count // width)
    y, x = np.divmod(numbers, width)
    which_x, which_y = which * width, which * height
    for turn in range(0, 6, 2):
        x = (x + random_row(derive(derive(key, turn), which_y + y), width)) % width
        y = (y + random_row(derive(derive(key, turn + 1), which_x + x), height)) % height
    moved: Rows = y * width + x
    if (outside := moved >= count).any():
        moved[outside] = permuted(moved[outside], count, key, which[outside])
    return moved


def strided(numbers: Rows, count: Rows | int, bits: Key) -> Rows:
    """Return where numbers below `count` go under a random stride and start: cheap, but coarse."""
    start = (bits >> 33).astype(np.int64)
    moved: Rows = (numbers * _PRIMES[random_row(bits, len(_PRIMES))] + start) % count
    return moved
