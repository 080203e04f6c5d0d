"""Finds the places and the taps of a run of neighbouring pixels in a row of the result.

The findings go into a table of 64-bit words, with a line for each of the constants below.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from pixelmill.transforms.kernels import nodes
from pixelmill.transforms.kernels.jit import helper, inner
from pixelmill.transforms.kernels.vectors import F64, I8, I64, Value, start_of, vector_loop
from pixelmill.transforms.kernels.warp.places import (
    CONSTANT,
    LIMIT,
    OVERFLOWING,
    Array,
    Warp,
    is_affine,
    margin_of,
)

RUN, GROUP = 256, 8
# The place; its fractions; the address of its first tap, and the bytes from there to the next row.
XS, YS, TX, TY, ADDRESS, STRIDE = range(6)
# For each group of pixels, a bit for those whose taps all lie in the source, and for those that
# show anything of it. Only the former have an address.
INSIDE, SHOWN = 6, 7
# Room for other numbers.
SPARE = 8
# Lines that are not a power of two apart keep out of each other's way in the cache.
_LINE = RUN + GROUP
# A whole number that is added to this one can be read from the low bits of the sum.
BIAS = 1.5 * 2**52
BIAS_BITS = int(np.float64(BIAS).view(np.int64))


@helper
def new_table() -> Array:
    """Return room for the findings of a run."""
    table = np.empty((SPARE + 1, _LINE))
    table[SPARE, RUN] = BIAS
    return table


def cell(table: Value, line: int, x: Value) -> Value:
    """Return the address of a word in the table."""
    return table + x * 8 + 8 * line * _LINE


def stored_bias(table: Value) -> Value:
    """Return `BIAS` in a way that LLVM cannot see through, and so turn into slower shuffles."""
    return (table + 8 * (SPARE * _LINE + RUN)).load(I64)


@vector_loop
def _project(
    table: Value, matrix: list[Value], affine: Value, y: Value, x0: Value, count: Value
) -> None:
    a, b, c, d, e, f, g, h, i = matrix
    down = y.to(F64) + 0.5
    first = x0.to(F64) + a.constant(n + 0.5 for n in range(GROUP))
    with affine.equals(1).branches() as branches:
        for branch, divides in zip(branches, (False, True), strict=True):
            with branch, count.loop(GROUP) as x:
                across = first + x.to(F64)
                xs, ys = a * across + b * down + c, d * across + e * down + f
                if divides:
                    depth = g * across + h * down + i
                    xs, ys = xs / depth, ys / depth
                cell(table, XS, x).store(xs)
                cell(table, YS, x).store(ys)


@inner
def _add_formula(numbers: Array, y: int, x0: int, count: int, table: Array) -> None:
    """Add the offsets of an `OffsetFormula`, by the arithmetic of its `__array__`."""
    down, across_weight, k1, k2 = y - numbers[1], numbers[2], numbers[4], numbers[5]
    centre, square_down = numbers[0], down * down * numbers[3]
    shifts = numbers[nodes.FORMULA_HEAD + 2 * x0 :]
    shift_down, xs, ys = numbers[nodes.FORMULA_HEAD + 2 * y + 1], table[XS], table[YS]
    for x in range(count):
        across = np.int32(x0 + x) - centre
        square = across * across * across_weight + square_down
        gain = square * (k1 + k2 * square)
        xs[x] += across * gain + shifts[np.uint64(2 * x)]
        ys[x] += down * gain + shift_down


@inner
def locate(warp: Warp, offsets: Array, y: int, x0: int, count: int, table: Array) -> None:
    """Find the places of `count` pixels from (`y`, `x0`) on. They have yet to be `tamed`."""
    _project(table, warp.matrix, is_affine(warp.matrix), y, x0, count)
    if len(offsets) % 2:
        _add_formula(offsets, y, x0, count, table)
    elif len(offsets):
        for x in range(count):
            at = np.uint64(2 * (y * warp.width + x0 + x))
            table[XS, x] += offsets[at]
            table[YS, x] += offsets[at + np.uint64(1)]
    elif warp.stepping == OVERFLOWING:
        for line in range(2):
            for x in range(count):
                table[line, x] -= 2 * LIMIT * np.floor((table[line, x] + LIMIT) / (2 * LIMIT))


def _addresser(interpolates: bool) -> Callable[..., Any]:
    @vector_loop
    def address(
        table: Value,
        count: Value,
        inside: list[Value],
        shown: list[Value],
        origin: list[Value],
        always: Value,
    ) -> None:
        start, step, stride = origin
        with count.loop(GROUP) as x:
            places = [cell(table, line, x).load(F64, GROUP) for line in (XS, YS)]
            xs, ys = [at - 0.5 for at in places] if interpolates else places
            left, top = xs.floor(), ys.floor()
            if interpolates:
                cell(table, TX, x).store(xs - left)
                cell(table, TY, x).store(ys - top)
                cell(table, STRIDE, x).store(stride.spread(GROUP))
            # Vectors of reals multiply faster than those of 64-bit integers.
            biased = left * step.to(F64) + top * stride.to(F64) + BIAS
            cell(table, ADDRESS, x).store(biased.view(I64, GROUP) + (start - BIAS_BITS))
            found = _within(inside, xs, ys).view(I8).to(I64)
            cell(table, INSIDE, x >> 3).store(found)
            cell(table, SHOWN, x >> 3).store(found)
            with found.differs(255).then():
                cell(table, SHOWN, x >> 3).store(
                    _within(shown, *places).view(I8).to(I64) | always * 255
                )

    return address


def _within(box: list[Value], xs: Value, ys: Value) -> Value:
    return (ys >= box[0]) & (ys < box[1]) & (xs >= box[2]) & (xs < box[3])


_address_pixels, _address_taps = _addresser(False), _addresser(True)


@inner
def find_taps(warp: Warp, source: Array, top: int, left: int, count: int, table: Array) -> None:
    """Fill in the rest of the table from the places. `source` is the block at (`top`, `left`)."""
    rows, columns, step = source.shape
    before, after, margin = (warp.taps - 1) // 2, warp.taps // 2, margin_of(warp)
    inside = (
        float(top + before),
        float(top + rows - after),
        float(left + before),
        float(left + columns - after),
    )
    shown = -margin, warp.rows + margin, -margin, warp.columns + margin
    start = start_of(source) - ((top + before) * columns + left + before) * step
    origin, always = (start, step, columns * step), warp.mode != CONSTANT
    if warp.taps == 1:
        _address_pixels(table, count, inside, shown, origin, always)
    else:
        _address_taps(table, count, inside, shown, origin, always)
