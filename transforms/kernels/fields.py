"""Smooths noise into the offsets of an elastic distortion."""

from typing import Any

from numpy import float32, int64
from numpy.typing import NDArray

from pixelmill.transforms.kernels.jit import FLOAT, inner, kernel, reads, writes

Array = NDArray[Any]


@inner
def _add_two(a: Array, u: Any, b: Array, v: Any, total: Array) -> None:
    for x in range(len(total)):
        total[x] += a[x] * u + b[x] * v


@kernel(reads(float32, 2), reads(int64, 1), reads(float32, 2), writes(float32, 2))
def blend_rows(source: Array, firsts: Array, weights: Array, out: Array) -> None:
    """Add to each row of `out` an even number of weighted rows of `source`, from its first on.

    Beyond either end, the last row is repeated.
    """
    last = len(source) - 1
    for y in range(len(out)):
        for tap in range(0, weights.shape[1], 2):
            a, b = min(max(firsts[y] + tap, 0), last), min(max(firsts[y] + tap + 1, 0), last)
            _add_two(source[a], weights[y, tap], source[b], weights[y, tap + 1], out[y])


@kernel(reads(float32, 1), reads(float32, 1), FLOAT, writes(float, 1))
def interleave(across: Array, down: Array, factor: float, out: Array) -> None:
    """Make offsets of two flat fields, times `factor`."""
    for i in range(len(across)):
        out[2 * i], out[2 * i + 1] = across[i] * factor, down[i] * factor
