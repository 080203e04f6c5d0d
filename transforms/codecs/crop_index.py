"""Remembers where the blocks of JPEGs lie, so that only a crop's own need be decoded."""

import threading
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pixelmill.transforms import kernels

# What a dict entry, its key and an array's header take.
_OVERHEAD = 200
_UNSUITED = np.empty(0, np.int64)


class Piece(NamedTuple):
    """A small JPEG that holds one rectangle of a larger one."""

    data: Any
    top: int
    left: int
    height: int
    width: int


class CropIndex:
    """The checkpoints of the files met so far, within `budget` bytes. Threads can share it.

    Once it is full, further files are simply not indexed: under shuffling, evicting gains nothing.
    An entry holds a checksum of its file, so it is never used for other content.
    """

    def __init__(self, budget: int) -> None:
        self.budget = budget
        self.size = 0
        self._entries: dict[int, NDArray[np.int64]] = {}
        self._full = budget < _OVERHEAD
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return CropIndex, (self.budget,)  # a copy learns anew

    def __len__(self) -> int:
        return sum(entry is not _UNSUITED for entry in list(self._entries.values()))

    def cut(
        self, key: int, data: bytes, bounds: tuple[int, int, int, int], margin: int
    ) -> Piece | None:
        """Return a piece of a sequential JPEG that covers `bounds`, or None if there can be none.

        `key` stands for the file. `margin` is how far subsampled colour reaches, in pixels.
        """
        entry = self._entries.get(key)
        if entry is _UNSUITED or (entry is None and self._full):
            return None
        splice = kernels.splice
        arrays = (
            np.frombuffer(data, np.uint8),
            np.empty(splice.STATE_SHAPE, np.int32),
            np.empty(splice.work_size(len(data)), np.uint8),
        )
        try:
            if entry is not None:
                size, *place = splice.cut(*arrays, entry, *bounds, margin)
            if entry is None or not size:
                # A block takes two bits at least, so this is room for any file's checkpoints.
                entry = np.empty(len(data) // 4 + 2, np.int64)
                entry = entry[: splice.scan(*arrays, entry)].copy()
                self._keep(key, entry)
                size, *place = splice.cut(*arrays, entry, *bounds, margin)
        except (IndexError, ValueError):
            self.refuse(key)
            return None
        return Piece(arrays[2][:size], *place)

    def refuse(self, key: int) -> None:
        """Note that a file must be decoded in the ordinary way."""
        self._keep(key, _UNSUITED)

    def _keep(self, key: int, entry: NDArray[np.int64]) -> None:
        # Not waiting costs one more scan. Waiting could hang the child of a fork.
        if not self._lock.acquire(blocking=False):
            return
        try:
            if (old := self._entries.pop(key, None)) is not None:
                self.size -= old.nbytes + _OVERHEAD
            if self.size + entry.nbytes + _OVERHEAD > self.budget:
                self._full = True
            else:
                self._entries[key] = entry
                self.size += entry.nbytes + _OVERHEAD
        finally:
            self._lock.release()
