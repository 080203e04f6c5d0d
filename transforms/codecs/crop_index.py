"""Remembers where the blocks of JPEGs lie, so that only a crop's own need be decoded."""

import mmap
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

# The first words of the memory, which `kernels/crop_index.py` describes.
USED, _FILES, HEAD_WORDS = 0, 1, 3
WORD = 8
# Without this, Linux counts untouched pages against the host. Python names it only from 3.13.
_NO_RESERVE = getattr(mmap, "MAP_NORESERVE", 0x4000 if sys.platform == "linux" else 0)
# Where address space is rationed, the index takes at most one part in this many of what is left.
_PARTS = 4


class CropIndex:
    """The checkpoints of the files met so far, within `budget` bytes.

    Kernels read and write `memory`, which threads and forked children share. Its pages cost nothing
    until they are used. Once it is full, further files are simply not indexed: under shuffling,
    evicting gains nothing. An entry holds a checksum of its file, so it is never used for other
    content.
    """

    def __init__(self, budget: int) -> None:
        self.budget = budget
        self.memory = _reserve(budget // WORD)

    def __reduce__(self) -> tuple[Any, ...]:
        return CropIndex, (self.budget,)  # a copy learns anew

    def memory_for_work(self) -> NDArray[np.int64]:
        """Return `memory`, with room for the next files if the budget allows."""
        return self.memory

    def __len__(self) -> int:
        return self._count(_FILES)

    @property
    def size(self) -> int:
        """The bytes in use."""
        return self._count(USED) * WORD

    def _count(self, at: int) -> int:
        words = self.memory
        return min(max(words.item(at), 0), len(words)) if at < len(words) else 0


def _reserve(words: int) -> NDArray[np.int64]:
    """Return this many zeros, or fewer if the host cannot spare them."""
    while words > 0:
        try:
            _map(_PARTS * words * WORD).close()
            return np.frombuffer(_map(words * WORD), np.int64)
        except (OSError, OverflowError):
            words //= 2
    return np.empty(0, np.int64)


def _map(size: int) -> mmap.mmap:
    if sys.platform == "win32":
        return mmap.mmap(-1, size)
    return mmap.mmap(-1, size, flags=mmap.MAP_SHARED | _NO_RESERVE)
