"""Pinned memory, from which a device copies while the CPU goes on."""

import math
import threading
import weakref
from collections import defaultdict, deque
from collections.abc import Callable
from typing import Any

import numpy as np

from pixelmill.transforms.core.spec import Array

_PAGE = 4096


class PinnedMemory:
    """Hands out arrays, and uses each one's memory again once nothing refers to it.

    Pinning takes milliseconds and stalls the device, so no block is ever given back.
    """

    def __init__(self, allocate: Callable[[int], Array]) -> None:
        self._allocate = allocate
        # By size, each block and the array that it was last lent as.
        self._blocks: dict[int, deque[tuple[Array, weakref.ref[Array]]]] = defaultdict(deque)
        self._lock = threading.Lock()

    def empty(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        """Return an uninitialised array."""
        count = math.prod(shape)
        # torch pins a power of two in any case.
        size = 1 << (max(count * dtype.itemsize, _PAGE) - 1).bit_length()
        with self._lock:
            block = self._free_block(size)
            # Slices and tensors keep an array over a memoryview alive, but not a plain view.
            loan = np.frombuffer(block.data, dtype, count)
            self._blocks[size].append((block, weakref.ref(loan)))
        return loan.reshape(shape)

    def _free_block(self, size: int) -> Array:
        blocks = self._blocks[size]
        for _ in range(len(blocks)):
            if blocks[0][1]() is None:
                return blocks.popleft()[0]
            blocks.rotate(-1)
        return self._allocate(size)
