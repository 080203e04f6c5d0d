"""The inverse DCT of libjpeg's accurate integer method, at full, half, quarter and eighth size.

That method rounds only after each of its two passes, so a pass is a product with a matrix.
"""

from collections.abc import Callable
from functools import reduce
from operator import or_
from typing import Any

from pixelmill.transforms.kernels.jit import guarded
from pixelmill.transforms.kernels.jpeg.header import Bytes, Shorts
from pixelmill.transforms.kernels.lanes import Lanes, Memory, vector_code

# By size, the weight of each frequency in the first half of the outputs. The rest mirror them.
_HALVES = {
    8: [
        [8192, 11363, 10703, 9633, 8192, 6437, 4433, 2260],
        [8192, 9633, 4433, -2259, -8192, -11362, -10704, -6436],
        [8192, 6437, -4433, -11362, -8192, 2261, 10704, 9633],
        [8192, 2260, -10703, -6436, 8192, 9633, -4433, -11363],
    ],
    4: [
        [16384, 20995, 15137, 7373, 0, -4926, -6270, -4176],
        [16384, 8697, -15137, -17799, 0, 11893, 6270, -1730],
    ],
    2: [[32768, 29692, 0, -10426, 0, 6967, 0, -5906]],
}
# Beyond this, libjpeg-turbo's 16-bit sums can overflow. No encoder comes near it.
_RANGE = 1 << 14


def _weights(size: int, row: int) -> list[int]:
    """Return one output's weights, negated so that they fit 16 bits."""
    if row >= size // 2:
        return [weight * (-1) ** k for k, weight in enumerate(_weights(size, size - 1 - row))]
    return [-weight for weight in _HALVES[size][row]]


def _weigh(pairs: Lanes, weights: list[int]) -> Lanes:
    return pairs.dot_pairs(pairs.constant(weights * (len(pairs) // len(weights))))


def _inverse(size: int) -> Callable[..., Any]:
    """Return the transform to one size. It answers with 0, unless some value is out of range."""
    shift = {8: 11, 4: 12, 2: 13}[size]
    matrix = [_weights(size, row) for row in range(size)]

    def down(rows: list[Lanes], weights: list[int]) -> Lanes:
        """Return a row of the pass down, and then the row that mirrors it."""
        first, second, third, fourth = (
            _weigh(rows[k].zip(rows[k + 2]), [weights[k], weights[k + 2]]) for k in (0, 4, 1, 5)
        )
        even, odd = first.constant([1 << shift - 1] * 8) - first - second, third + fourth
        return ((even - odd).pick(range(16), even + odd) >> shift).clip(-32768, 32767).to(16)

    def across(both: Lanes) -> Lanes:
        """Return the pixels of two rows."""
        total = both.to(32).constant([257 << shift + 6] * 16)  # to round, and to add 128
        for k in range(0, 8, 2):
            weights = [weight for x in range(8) for weight in matrix[x % size][k : k + 2]]
            total -= _weigh(both.pick([k, k + 1] * 8 + [k + 8, k + 9] * 8), weights)
        return (total >> shift + 7).clip(0, 255).to(8)

    @vector_code
    def inverse(block: Memory, steps: Memory, plane: Memory, at: Lanes, stride: Lanes) -> Lanes:
        values = block.load(0, 64) * steps.load(0, 64)
        block.store(0, values & 0)
        rows = [values.pick(range(first, first + 8)) for first in range(0, 64, 8)]
        inputs = [values.pick(range(first, first + 16)) for first in range(0, 64, 16)]
        for row in range(size // 2):
            inputs.append(down(rows, matrix[row]))
            pixels = across(inputs[-1])
            plane.store(at + stride * row, pixels.pick(range(8)))
            plane.store(at + stride * (size - 1 - row), pixels.pick(range(8, 16)))
        return (reduce(or_, (lanes + _RANGE for lanes in inputs)) >> 15).equal(-1)

    return inverse


_FULL, _HALF, _QUARTER = _inverse(8), _inverse(4), _inverse(2)


@guarded
def transform(block: Shorts, steps: Shorts, size: int, plane: Bytes, at: int, stride: int) -> None:
    """Write a block's `size` rows from `plane[at]`, and clear it. Each row takes 8 bytes."""
    if size == 8:
        wild = _FULL(block, steps, plane, at, stride)
    elif size == 4:
        wild = _HALF(block, steps, plane, at, stride)
    elif size == 2:
        wild = _QUARTER(block, steps, plane, at, stride)
    else:
        level = block[0] * steps[0] + 4 >> 3
        plane[at], wild = min(max(level + 128, 0), 255), abs(level) > 500
    if wild:
        raise ValueError
