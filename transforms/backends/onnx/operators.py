"""ONNX's operators on tensors, as symbols.

Each is written in the same way in opset 13 and all later ones, so that a graph can take the opset
of the model that it joins. A size is a Python number, or a symbol with no axes.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pixelmill.transforms.core.rowwise import PerRow
from pixelmill.transforms.core.symbols import BOOL, INT, REAL, Symbol, cast, minimum

OPSET = 13


class Span(NamedTuple):
    """Some consecutive rows or columns of an image."""

    start: PerRow
    length: PerRow

    @property
    def stop(self) -> PerRow:
        """The place after the last."""
        return self.start + self.length

    def places(self) -> Symbol:
        """Return the number of each."""
        return Symbol("Range", INT, cast(self.start, INT), cast(self.stop, INT), cast(1, INT))

    def in_blocks(self, each: PerRow) -> Symbol:
        """Return the numbers as (blocks, each). The last one fills up its block."""
        places = Span(self.start, self.length + -self.length % each).places()
        return reshape(minimum(places, self.stop - 1), [-1, each])


class Body(NamedTuple):
    """A graph inside an operator, with the number of axes of each of its inputs and outputs.

    What it `shares` is computed before it starts. All else that it needs is computed inside it.
    """

    inputs: Sequence[tuple[Symbol, int]]
    outputs: Sequence[tuple[Symbol, int]]
    shares: Sequence[Symbol]


def given(dtype: Any) -> Symbol:
    """Return an input of a graph."""
    return Symbol("", dtype)


def vector(numbers: Sequence[PerRow], dtype: Any = INT) -> Any:
    """Return numbers as one tensor."""
    if Symbol not in map(type, numbers):
        return np.array(numbers, dtype)
    typed = [cast(number, dtype) for number in numbers]
    return join([unsqueeze(it, 0) if type(it) is Symbol else it[None] for it in typed], 0)


def side(values: Symbol, axis: int) -> Symbol:
    """Return the length of an axis."""
    return take(Symbol("Shape", INT, values), axis)


def reshape(values: Any, shape: Sequence[PerRow]) -> Symbol:
    """Return the same values in another shape, in which one size may be -1."""
    return Symbol("Reshape", values.dtype, values, vector(shape))


def flatten(values: Symbol, axis: int) -> Symbol:
    """Return a matrix, whose rows are counted by the axes before `axis`."""
    return Symbol("Flatten", values.dtype, values, axis=axis)


def unsqueeze(values: Symbol, axis: int) -> Symbol:
    """Add an axis of length 1."""
    return Symbol("Unsqueeze", values.dtype, values, vector([axis]))


def transpose(values: Symbol, *axes: int) -> Symbol:
    """Put the axes in another order."""
    return Symbol("Transpose", values.dtype, values, perm=axes)


def take(values: Any, places: Any, axis: int = 0) -> Symbol:
    """Do as `numpy.take`."""
    return Symbol("Gather", values.dtype, values, cast(places, INT), axis=axis)


def part(values: Symbol, *spans: Span) -> Symbol:
    """Keep a span of each of the first axes."""
    starts, stops = vector([s.start for s in spans]), vector([s.stop for s in spans])
    return Symbol("Slice", values.dtype, values, starts, stops, vector(range(len(spans))))


def join(parts: Sequence[Any], axis: int) -> Symbol:
    """Do as `numpy.concatenate`."""
    return Symbol("Concat", parts[0].dtype, *parts, axis=axis)


def spread(values: Any, shape: Sequence[PerRow]) -> Symbol:
    """Do as `numpy.broadcast_to`."""
    return Symbol("Expand", values.dtype, values, vector(shape))


def clip(values: Symbol, low: PerRow, high: PerRow) -> Symbol:
    """Keep values between two bounds."""
    return Symbol("Clip", values.dtype, values, cast(low, values.dtype), cast(high, values.dtype))


def least(values: Symbol) -> Symbol:
    """Return the least of all values."""
    return Symbol("ReduceMin", values.dtype, values, keepdims=0)


def greatest(values: Symbol) -> Symbol:
    """Return the greatest of all values."""
    return Symbol("ReduceMax", values.dtype, values, keepdims=0)


def running_sums(values: Symbol, axis: int) -> Symbol:
    """Add up along an axis, in order. The order of a plain sum is the runtime's own."""
    return Symbol("CumSum", values.dtype, values, cast(axis, INT))


def product_as_bytes(a: Any, b: Any) -> Symbol:
    """Return the product of two matrices, rounded half up and clipped to bytes.

    One is of bytes, and the other of fractions with few bits. Their products add up exactly in
    float64, in whatever order the runtime takes them.
    """
    sums = Symbol("Gemm", REAL, cast(a, REAL), cast(b, REAL), cast(0.5, REAL))
    return clip(sums, 0, 255).astype(np.uint8)


def either(condition: PerRow, yes: Symbol, no: Symbol, rank: int, shares: list[Symbol]) -> Symbol:
    """Return `yes` or `no`, and compute only that one."""
    if type(condition) is not Symbol:
        return yes if condition else no
    then, otherwise = (Body((), [(result, rank)], shares) for result in (yes, no))
    return Symbol("If", yes.dtype, condition, then_branch=then, else_branch=otherwise)


def joined_blocks(
    count: Symbol, block: Callable[[Symbol], Symbol], rows: PerRow, shares: list[Symbol]
) -> Symbol:
    """Return the first `rows` rows of the matrices `block(0)` to `block(count - 1)`.

    They are computed one at a time, so what each needs on the way takes little memory.
    """
    number, go_on = given(INT), given(BOOL)
    result = block(number)
    body = Body([(number, 0), (go_on, 0)], [(go_on, 0), (result, 2)], shares)
    return part(flatten(Symbol("Loop", result.dtype, count, None, body=body), 2), Span(0, rows))


def zero_if_met(demands: Sequence[tuple[Symbol, str]]) -> PerRow:
    """Return a 0 that cannot be computed unless each condition holds.

    ONNX has no assertion. But an index out of bounds is an error, and runtimes then print the name
    of the node, which is our message.
    """
    zero: PerRow = 0
    for condition, message in demands:
        place = Symbol("Not", BOOL, condition.astype(BOOL)).astype(INT) + zero
        zero = Symbol("Gather", INT, vector([0]), place, name=message)
    return zero
