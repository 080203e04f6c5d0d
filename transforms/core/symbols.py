"""Numbers that are not known yet, such as the size of the image that an exported graph will get.

A symbol is a per-row value (see `rowwise`) that stands for all possible rows. Arithmetic on it
records a formula, with the very roundings that Python's numbers would have.
"""

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from pixelmill.transforms.core.errors import SpecError

BOOL, INT, REAL = np.dtype(bool), np.dtype(np.int64), np.dtype(np.float64)


def _reflected(method: Callable[[Any, Any], "Symbol"]) -> Callable[[Any, Any], "Symbol"]:
    return lambda self, other: method(other, self)


class Symbol:
    """The result of an `operator`, named as in ONNX, on `inputs`: symbols or NumPy constants.

    `demands` lists conditions that must hold when the numbers are known, each with its message.
    A result shares the list of its first symbolic input.
    """

    __array_ufunc__ = None  # so that NumPy's numbers leave the arithmetic to us

    def __init__(self, operator: str, dtype: Any, *inputs: Any, **attributes: Any) -> None:
        self.operator, self.dtype = operator, np.dtype(dtype)
        self.inputs, self.attributes = inputs, attributes
        shared = (value.demands for value in inputs if type(value) is Symbol)
        self.demands: list[tuple[Symbol, str]] = next(shared, [])

    def __add__(self, other: Any) -> "Symbol":
        return _arithmetic("Add", self, other)

    def __sub__(self, other: Any) -> "Symbol":
        return _arithmetic("Sub", self, other)

    def __mul__(self, other: Any) -> "Symbol":
        return _arithmetic("Mul", self, other)

    def __truediv__(self, other: Any) -> "Symbol":
        dtype = np.result_type(common_dtype(self, other), 1.0)
        return Symbol("Div", dtype, cast(self, dtype), cast(other, dtype))

    def __mod__(self, other: Any) -> "Symbol":
        if common_dtype(self, other).kind == "f":
            raise SpecError("it uses // or % on a fraction of the image's size")
        return _arithmetic("Mod", self, other)

    def __floordiv__(self, other: Any) -> "Symbol":
        return _arithmetic("Div", self - self % other, other)  # which alone would truncate

    def __and__(self, other: Any) -> "Symbol":
        return _logic("And", self, other)

    def __or__(self, other: Any) -> "Symbol":
        return _logic("Or", self, other)

    __radd__, __rsub__, __rmul__ = map(_reflected, (__add__, __sub__, __mul__))
    __rtruediv__, __rmod__, __rfloordiv__ = map(_reflected, (__truediv__, __mod__, __floordiv__))
    __rand__, __ror__ = map(_reflected, (__and__, __or__))

    def __lt__(self, other: Any) -> "Symbol":
        return _arithmetic("Less", self, other, BOOL)

    def __le__(self, other: Any) -> "Symbol":
        return _arithmetic("LessOrEqual", self, other, BOOL)

    def __gt__(self, other: Any) -> "Symbol":
        return _arithmetic("Greater", self, other, BOOL)

    def __ge__(self, other: Any) -> "Symbol":
        return _arithmetic("GreaterOrEqual", self, other, BOOL)

    def __eq__(self, other: object) -> Any:
        return other is self or _arithmetic("Equal", self, other, BOOL)

    def __ne__(self, other: object) -> Any:
        return other is not self and Symbol("Not", BOOL, self == other)

    def __neg__(self) -> "Symbol":
        return self * -1

    def __abs__(self) -> "Symbol":
        return Symbol("Abs", self.dtype, self)

    def __round__(self, digits: int | None = None) -> "Symbol":
        if digits is not None:
            self._refuse()
        return self if self.dtype == INT else self.rounded().astype(INT)

    def rounded(self) -> "Symbol":
        """Return the nearest whole number, as a float. A half goes to the even one."""
        return Symbol("Round", self.dtype, self)

    def astype(self, dtype: Any) -> "Symbol":
        """Return it in another dtype. Whole-number dtypes truncate."""
        return self if self.dtype == dtype else Symbol("Cast", dtype, self)

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise SpecError(
            "its Python code needs the image's size as a number, and that is not known until the "
            "graph runs. Put a step that gives a fixed size before it"
        )

    __bool__ = __index__ = __float__ = __array__ = __pow__ = __rpow__ = _refuse

    def __hash__(self) -> int:
        self._refuse()

    def __repr__(self) -> str:
        return "?"


def cast(value: Any, dtype: Any) -> Any:
    """Return a symbol, or a constant as an array, in `dtype`."""
    return value.astype(dtype) if type(value) is Symbol else np.asarray(value, dtype)


def where(condition: Symbol, yes: Any, no: Any) -> Symbol:
    """Return `yes` where `condition` holds, and else `no`."""
    if (dtype := common_dtype(yes, no)) == BOOL:
        return _logic("Or", condition & yes, Symbol("Not", BOOL, condition) & no)
    return Symbol("Where", dtype, condition.astype(BOOL), cast(yes, dtype), cast(no, dtype))


def minimum(a: Any, b: Any) -> Symbol:
    """Return the lesser."""
    return _arithmetic("Min", a, b)


def maximum(a: Any, b: Any) -> Symbol:
    """Return the greater."""
    return _arithmetic("Max", a, b)


def common_dtype(*values: Any) -> np.dtype[Any]:
    """Return the dtype in which symbols and numbers meet, as in NumPy."""
    return np.result_type(*(getattr(value, "dtype", value) for value in values))


def _arithmetic(operator: str, a: Any, b: Any, result: Any = None) -> Symbol:
    dtype = INT if (common := common_dtype(a, b)) == BOOL else common
    return Symbol(operator, dtype if result is None else result, cast(a, dtype), cast(b, dtype))


def _logic(operator: str, a: Any, b: Any) -> Symbol:
    if common_dtype(a, b) != BOOL:
        raise SpecError("it uses & or | on the bits of the image's size")
    return Symbol(operator, BOOL, cast(a, BOOL), cast(b, BOOL))
