"""Compiles kernels with numba, on first use and through a cache where one can be kept."""

import pickle
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event

from pixelmill.transforms.kernels import GROUP, LOCK, STOP_CHECK

F = TypeVar("F", bound=Callable[..., Any])

INT = numba.int64
FLOAT = numba.float64
BOOL = numba.boolean
NONE = numba.none

# NUMBA_BOUNDSCHECK=0 overrules `guarded`, and then nothing that relies on it may run.
GUARDS_HOLD = vars(numba.config)["BOUNDSCHECK"] != 0


def reads(dtype: Any, ndim: int, layout: str = "C") -> Any:
    """Return the type of an array that a kernel only reads. Layout "A" takes any strides."""
    return numba.types.Array(numba.from_dtype(np.dtype(dtype)), ndim, layout, readonly=True)


def writes(dtype: Any, ndim: int, layout: str = "C") -> Any:
    """Return the type of an array that a kernel writes to."""
    return numba.types.Array(numba.from_dtype(np.dtype(dtype)), ndim, layout)


def group_of(kind: Any) -> Any:
    """Return the type of what `kernels.group` makes."""
    return numba.types.UniTuple(kind, GROUP)


def helper(function: F, **options: Any) -> F:
    """Make a function callable from kernels. Python cannot call it, which shortens compiling."""
    options |= {"nogil": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(F, numba.njit(error_model="numpy", **options)(function))


def inner(function: F) -> F:
    """Like `helper`, for inner loops: it counts no references, and so cannot allocate."""
    return helper(function, _nrt=False)


def guarded(function: F) -> F:
    """Like `inner`, but an index out of bounds raises `IndexError`."""
    return helper(function, _nrt=False, boundscheck=True)


def inlined(function: F) -> F:
    """Like `guarded`, for what is called too often to be worth a call."""
    return helper(function, _nrt=False, boundscheck=True, forceinline=True)


def intrinsic(function: Callable[..., Any]) -> Callable[..., Any]:
    """Make a function that emits LLVM instructions callable from kernels."""
    return cast(Callable[..., Any], numba.extending.intrinsic(function))


class _Stopper(event.Listener):  # type: ignore[misc]
    """Lets the thread that compiles give up before each of numba's passes."""

    def on_start(self, _: Any) -> None:
        STOP_CHECK.get()()

    def on_end(self, _: Any) -> None:
        pass


class Kernel:
    """A function that is compiled for one signature when first called, and runs without the GIL.

    numba's cache sees changes only to the function's own file. `sources` are any others it uses.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        *types: Any,
        sources: Sequence[Path] = (),
        **options: Any,
    ) -> None:
        self._function = function
        self._sources = sources
        self._types = types
        self._options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, **options}
        self._compiled: Callable[..., Any] | None = None

    def __call__(self, *args: Any) -> Any:
        return (self._compiled or self._compile())(*args)

    def _compile(self) -> Callable[..., Any]:
        with LOCK, event.install_listener("numba:run_pass", _Stopper()):
            if self._compiled is None:
                # numba's cache has no lock, and processes that file two signatures under one name
                # can mix them up. So each signature gets a function with a name of its own.
                twin = FunctionType(self._function.__code__, self._function.__globals__)
                parts = [repr(self._types).encode(), *map(Path.read_bytes, self._sources)]
                twin.__qualname__ += f"_{zlib.crc32(b''.join(parts)):08x}"
                try:
                    self._compiled = numba.njit([self._types], cache=True, **self._options)(twin)
                except (RuntimeError, OSError, EOFError, pickle.UnpicklingError):
                    # No folder is writable, the disk is full, or the cache is damaged.
                    self._compiled = numba.njit([self._types], **self._options)(twin)
            return self._compiled


def kernel(*types: Any, **options: Any) -> Callable[[Callable[..., Any]], Kernel]:
    """Decorate a function as a `Kernel` that takes arguments of `types`."""
    return lambda function: Kernel(function, *types, **options)
