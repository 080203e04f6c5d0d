"""Arithmetic on per-row values, by which one piece of code plans one image or a whole batch.

A per-row value is a 1-D array with an entry for each row, or a plain value that all rows share.
Each function gives a row the very result that Python's own arithmetic would. In an export a size
is a `Symbol`, which stands for all possible rows, and the functions that size rules use take one.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import repeat
from typing import Any, TypeVar

import numpy as np
from numpy import ndarray

from pixelmill.transforms import kernels
from pixelmill.transforms.core import symbols
from pixelmill.transforms.core.errors import SpecError, mark_row
from pixelmill.transforms.core.small_arrays import zeros
from pixelmill.transforms.core.symbols import Symbol

F = TypeVar("F", bound=Callable[..., Any])
PerRow = Any

_KINDS = np.array([id(ndarray), id(list), id(tuple)])


def vectorized(method: F) -> F:
    """Mark a method that takes per-row sizes and draws. An override loses the mark."""
    vars(method)["is_vectorized"] = True
    return method


def is_vectorized(method: Any) -> bool:
    """Say whether `vectorized` has marked a method."""
    return hasattr(method, "is_vectorized")


def where(condition: PerRow, yes: PerRow, no: PerRow) -> PerRow:
    """Return `yes` in the rows where `condition` holds, and `no` in the others."""
    if type(condition) is ndarray:
        return np.where(condition, yes, no)
    if type(condition) is Symbol:
        return symbols.where(condition, yes, no)
    return yes if condition else no


def any_row(condition: PerRow) -> bool:
    """Say whether `condition` holds in some row."""
    return any(condition.tolist()) if type(condition) is ndarray else bool(condition)


def all_rows(condition: PerRow) -> bool:
    """Say whether `condition` holds in every row."""
    if type(condition) is ndarray:
        return all(condition.tolist())
    return type(condition) is not Symbol and bool(condition)


def are_finite(values: Sequence[PerRow]) -> bool:
    """Say whether several per-row numbers are finite in every row."""
    if ndarray in map(type, values):
        values = table(values).ravel().tolist()
    return all(map(math.isfinite, values))


def minimum(a: PerRow, b: PerRow) -> PerRow:
    """Return the lesser in each row."""
    if type(a) is ndarray or type(b) is ndarray:
        return np.minimum(a, b)
    return symbols.minimum(a, b) if type(a) is Symbol or type(b) is Symbol else min(a, b)


def maximum(a: PerRow, b: PerRow) -> PerRow:
    """Return the greater in each row."""
    if type(a) is ndarray or type(b) is ndarray:
        return np.maximum(a, b)
    return symbols.maximum(a, b) if type(a) is Symbol or type(b) is Symbol else max(a, b)


def nearest(value: PerRow) -> PerRow:
    """Return the nearest whole number. A half goes to the even one."""
    return np.rint(value).astype(np.int64) if type(value) is ndarray else round(value)


def truncate(value: PerRow) -> PerRow:
    """Return the whole part."""
    return value.astype(np.int64) if type(value) is ndarray or type(value) is Symbol else int(value)


def float32(value: PerRow) -> PerRow:
    """Return a number in single precision."""
    return value.astype(np.float32) if type(value) is Symbol else np.float32(value)


def closest(table: ndarray[Any, Any], value: PerRow) -> PerRow:
    """Return the place of the first entry of a table that is nearest to each row's value."""
    if type(value) is Symbol:
        return Symbol("ArgMin", np.int64, abs(value - table), keepdims=0)
    return np.abs(np.subtract.outer(value, table)).argmin(-1)


def sqrt(value: PerRow) -> PerRow:
    """Return the square root."""
    return np.sqrt(value) if type(value) is ndarray else math.sqrt(value)


def each(function: Callable[..., float], *values: PerRow) -> PerRow:
    """Return a function of numbers for each row. NumPy's own sine, say, differs in the last bit."""
    if ndarray not in map(type, values):
        return function(*values)
    columns = [value.tolist() if type(value) is ndarray else repeat(value) for value in values]
    return np.fromiter(map(function, *columns), float)


def each_size(
    function: Callable[[int, int], tuple[int, int]], height: PerRow, width: PerRow
) -> tuple[PerRow, PerRow]:
    """Return the two whole numbers that a function makes of each row's height and width."""
    if type(height) is not ndarray and type(width) is not ndarray:
        return function(height, width)
    sides = (side.tolist() for side in np.broadcast_arrays(height, width))
    first, second = np.array(list(map(function, *sides)), np.int64).T.copy()
    return first, second


sin, cos, tan = (partial(each, function) for function in (math.sin, math.cos, math.tan))


def radians(degrees: PerRow) -> PerRow:
    """Return an angle in radians."""
    return degrees * (math.pi / 180)


def piecewise(key: PerRow, formulas: Mapping[tuple[int, ...], Callable[[], PerRow]]) -> PerRow:
    """Return for each row the formula that is listed under its key, or else 0.

    Each formula's keys are consecutive numbers.
    """
    present = set(key.tolist()) if type(key) is ndarray else {key}
    result: Any = 0
    for keys, formula in formulas.items():
        if not present.isdisjoint(keys):
            chosen = key == keys[0] if len(keys) == 1 else (key >= keys[0]) & (key <= keys[-1])
            result = where(chosen, formula(), result)
    return result


def look_up(table: Sequence[Any], number: PerRow) -> PerRow:
    """Return each row's entry of a table."""
    return np.array(table)[number] if type(number) is ndarray else table[number]


def shared(value: PerRow) -> PerRow:
    """Return a per-row value as a plain one if all rows agree on it."""
    if type(value) is ndarray and len(values := set(value.tolist())) == 1:
        return values.pop()
    return value


def select(value: PerRow, rows: Any) -> PerRow:
    """Return a per-row value for an array of rows, or for one row."""
    if type(value) is not ndarray:
        return value
    if type(rows) is Symbol:
        return Symbol("Gather", value.dtype, value, rows)
    return value[rows] if type(rows) is ndarray else value.item(rows)


def pairs(first: PerRow, second: PerRow, rows: int) -> Any:
    """Return two per-row whole numbers as a column, (rows, 2)."""
    if type(first) is Symbol or type(second) is Symbol:
        return [[first, second]]
    column = np.empty((rows, 2), np.int64)
    column[:, 0], column[:, 1] = first, second
    return column


def table(values: Sequence[PerRow]) -> ndarray[Any, Any]:
    """Return per-row numbers as floats, (rows, len(values)). Plain ones alone make one row."""
    count = 1
    for value in values:
        if type(value) is ndarray:
            count = len(value)
    return table_of_runs([(count, *values)], count, len(values))


def table_of_runs(runs: list[tuple[Any, ...]], rows: int, width: int) -> ndarray[Any, Any]:
    """Return a table of runs of rows, as `kernels.tables.fill` describes. The rest is zeros."""
    filled = zeros(rows, width, np.float64)
    kernels.tables.fill(id(runs), _KINDS, filled)
    return filled


def bounds(value: PerRow) -> tuple[Any, Any]:
    """Return the least and the greatest of all rows."""
    if type(value) is not ndarray:
        return (-math.inf, math.inf) if type(value) is Symbol else (value, value)
    values = value.tolist()
    return min(values), max(values)


def by_image(value: PerRow, images: ndarray[Any, Any]) -> PerRow:
    """Return a per-row number in the form in which it scales (rows, H, W, C) floats."""
    return value.astype(images.dtype).reshape(-1, 1, 1, 1) if type(value) is ndarray else value


def require(condition: PerRow, message: str, *values: PerRow) -> None:
    """Raise `SpecError` for the first row where `condition` fails, with its values in `message`."""
    if condition is True:
        return
    if type(condition) is Symbol:
        condition.demands.append((condition, message.format(*values)))
    elif not all_rows(condition):
        row = int(np.argmin(condition))
        raise mark_row(SpecError(message.format(*(select(value, row) for value in values))), row)
