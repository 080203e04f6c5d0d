"""Recycles the memory of batches, since first touching fresh pages costs more than filling them."""

import math
import weakref
from collections import deque
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixelmill.transforms.core.spec import Array
from pixelmill.transforms.engine.finalizers import on_drop

# The allocator recycles smaller arrays well enough.
SMALL_BYTES = 1 << 18
_ALIGNMENT = 64


class _Loan(np.ndarray[Any, np.dtype[np.uint8]]):
    """Memory in use. It goes back when `guard` is dropped with it."""

    guard: object


class Buffers:
    """Hands out arrays, and takes each one's memory back once nothing refers to it."""

    def __init__(self, spare: int = 8) -> None:
        # A deque needs no lock, which a finalizer could not safely take.
        self._free: deque[NDArray[np.uint8]] = deque(maxlen=spare)

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        """Return an uninitialised array."""
        size = math.prod(shape) * dtype.itemsize
        if size < SMALL_BYTES:
            return np.empty(shape, dtype)
        block = self._find(size)
        guard = on_drop(partial(_give_back, weakref.ref(self), block))
        return np.frombuffer(lend(block[:size], guard), dtype).reshape(shape)

    def clear(self) -> None:
        """Free the memory that is not in use."""
        self._free.clear()

    def _find(self, size: int) -> NDArray[np.uint8]:
        for _ in range(len(self._free)):
            try:
                block = self._free.pop()
            except IndexError:
                break
            if size <= len(block) <= 2 * size:
                return block
            self._free.appendleft(block)
        return self._allocate(size)

    def _allocate(self, size: int) -> NDArray[np.uint8]:
        raw = np.empty(size + _ALIGNMENT, np.uint8)
        return raw[-raw.ctypes.data % _ALIGNMENT :][:size]


def lend(memory: NDArray[np.uint8], guard: object) -> memoryview:
    """Return a buffer of `memory` that holds `guard` for as long as anything refers to it."""
    loan = memory.view(_Loan)
    loan.guard = guard
    # Slices and tensors keep an array over a memoryview alive. They would bypass a plain view.
    return loan.data


def _give_back(owner: "weakref.ref[Buffers]", block: NDArray[np.uint8]) -> None:
    if buffers := owner():
        buffers._free.append(block)
