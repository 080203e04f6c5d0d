"""Remembers where the blocks of JPEGs lie, so that only a crop's own need be decoded."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixelmill.transforms import kernels

Bytes = NDArray[np.uint8]
# A file's key and content.
Keyed = tuple[int, Any]
Resizer = Callable[[slice, Bytes], list[int]]

# What a dict entry, its key and an array's header take.
_OVERHEAD = 200
# Told apart by identity.
_UNSUITED, _UNKNOWN = np.empty(0, np.int64), np.empty(0, np.int64)
_NO_FILE = np.frombuffer(b"", np.uint8)


class CropIndex:
    """The checkpoints of the files met so far, within `budget` bytes. Threads can share it.

    Once it is full, further files are simply not indexed: under shuffling, evicting gains nothing.
    An entry holds a checksum of its file, so it is never used for other content. A key whose file
    did not suit is not tried again, which at worst costs time.
    """

    def __init__(self, budget: int) -> None:
        self.budget = budget
        self.size = 0
        self._entries: dict[int, NDArray[np.int64]] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return CropIndex, (self.budget,)  # a copy learns anew

    def __len__(self) -> int:
        return sum(entry is not _UNSUITED for entry in list(self._entries.values()))

    def decode(self, key: int, data: Any, wanted: tuple[int, ...]) -> tuple[Bytes, int] | None:
        """Return a window of a sequential JPEG and its left, or None if the file does not suit.

        `wanted` is y0, y1, x0 and x1, and the factor of reduction.
        """
        known = self._entries.get(key, _UNKNOWN)
        if known is _UNSUITED or not kernels.jit.GUARDS_HOLD:
            return None
        file = np.frombuffer(data, np.uint8)
        pixels, left, entry, keep = kernels.jpeg.decode(file, known, wanted)
        if keep:
            self._keep(key, entry)
        return (pixels, left) if len(entry) else None

    def resizer(self, files: Sequence[Keyed | None], orders: NDArray[np.int64]) -> Resizer | None:
        """Return `resize(rows, out)`, which decodes and resizes a group of files in one call.

        An order is a job for `resize_bytes` and then the factor of reduction. `resize` returns the
        rows that it has not filled: those with no file, and those whose file does not suit.
        There is no such function where the kernels' bounds go unchecked.
        """
        if not kernels.jit.GUARDS_HOLD:
            return None
        entries = [self._entries.get(file[0], _UNKNOWN) if file else _UNSUITED for file in files]
        contents = [
            np.frombuffer(file[1], np.uint8) if file and entry is not _UNSUITED else _NO_FILE
            for file, entry in zip(files, entries, strict=True)
        ]

        def resize(rows: slice, out: Bytes) -> list[int]:
            group = kernels.group(contents[rows]), kernels.group(entries[rows])
            left = []
            for number, entry in kernels.jpeg.decode_and_resize(*group, orders[rows], out):
                row = rows.start + number
                if (file := files[row]) and entries[row] is not _UNSUITED:
                    self._keep(file[0], entry)
                if not len(entry):
                    left.append(row)
            return left

        return resize

    def _keep(self, key: int, entry: NDArray[np.int64]) -> None:
        # Not waiting costs one more scan. Waiting could hang the child of a fork.
        if not self._lock.acquire(blocking=False):
            return
        try:
            if (old := self._entries.pop(key, None)) is not None:
                self.size -= old.nbytes + _OVERHEAD
            if self.size + entry.nbytes + _OVERHEAD <= self.budget:
                self._entries[key] = entry.copy() if len(entry) else _UNSUITED
                self.size += entry.nbytes + _OVERHEAD
        finally:
            self._lock.release()
