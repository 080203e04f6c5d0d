"""Compiles kernels with numba, on first use and through a cache where one can be kept."""

import pickle
import zlib
from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
import numpy as np

from pixelmill.transforms.kernels import GROUP, LOCK

F = TypeVar("F", bound=Callable[..., Any])

INT = numba.int64
FLOAT = numba.float64
BOOL = numba.boolean
NONE = numba.none


def reads(dtype: Any, ndim: int, layout: str = "C") -> Any:
    """Return the type of an array that a kernel only reads. Layout "A" takes any strides."""
    return numba.types.Array(numba.from_dtype(np.dtype(dtype)), ndim, layout, readonly=True)


def writes(dtype: Any, ndim: int, layout: str = "C") -> Any:
    """Return the type of an array that a kernel writes to."""
    return numba.types.Array(numba.from_dtype(np.dtype(dtype)), ndim, layout)


def group_of(kind: Any) -> Any:
    """Return the type of what `kernels.group` makes."""
    return numba.types.UniTuple(kind, GROUP)


def helper(function: F) -> F:
    """Make a function callable from the kernels of its own file."""
    return cast(F, numba.njit(nogil=True, error_model="numpy")(function))


def inner(function: F) -> F:
    """Like `helper`, for inner loops: it counts no references, and so cannot allocate."""
    return cast(F, numba.njit(nogil=True, error_model="numpy", _nrt=False)(function))


def guarded(function: F) -> F:
    """Like `inner`, but an index out of bounds raises `IndexError`."""
    options = {"nogil": True, "error_model": "numpy", "boundscheck": True, "_nrt": False}
    return cast(F, numba.njit(**options)(function))


def intrinsic(function: Callable[..., Any]) -> Callable[..., Any]:
    """Make a function that emits LLVM instructions callable from kernels."""
    return cast(Callable[..., Any], numba.extending.intrinsic(function))


class Kernel:
    """A function that is compiled for one signature when first called, and runs without the GIL."""

    def __init__(self, function: Callable[..., Any], *types: Any, **options: Any) -> None:
        self._function = function
        self._types = types
        self._options = {"nogil": True, "error_model": "numpy", **options}
        self._compiled: Callable[..., Any] | None = None

    def __call__(self, *args: Any) -> Any:
        return (self._compiled or self._compile())(*args)

    def _compile(self) -> Callable[..., Any]:
        with LOCK:
            if self._compiled is None:
                # numba's cache has no lock, and processes that file two signatures under one name
                # can mix them up. So each signature gets a function with a name of its own.
                twin = FunctionType(self._function.__code__, self._function.__globals__)
                twin.__qualname__ += f"_{zlib.crc32(repr(self._types).encode()):08x}"
                try:
                    self._compiled = numba.njit([self._types], cache=True, **self._options)(twin)
                except (RuntimeError, OSError, EOFError, pickle.UnpicklingError):
                    # No folder is writable, the disk is full, or the cache is damaged.
                    self._compiled = numba.njit([self._types], **self._options)(twin)
            return self._compiled


def kernel(*types: Any, **options: Any) -> Callable[[Callable[..., Any]], Kernel]:
    """Decorate a function as a `Kernel` that takes arguments of `types`."""
    return lambda function: Kernel(function, *types, **options)
