"""Remembers where the blocks of JPEGs lie, so that only a crop's own need be decoded."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixelmill.transforms import kernels

# What a dict entry, its key and an array's header take.
_OVERHEAD = 200
_UNSUITED = np.empty(0, np.int64)


# A file's key and content, the bounds to cover, and how far its subsampled colour reaches.
Order = tuple[int, Any, tuple[int, int, int, int, int]]
# A small JPEG that holds one rectangle of a larger one, and its top, left, height and width.
Piece = tuple[NDArray[np.uint8], int, int, int, int]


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

    def cut(self, orders: Sequence[Order]) -> list[Piece | None]:
        """Return a piece of each of a group of sequential JPEGs, or None if it can have none."""
        entries = [self._entries.get(key) for key, _, _ in orders]
        files = [np.frombuffer(data, np.uint8) for _, data, _ in orders]
        wanted = [order[2] for order in orders]
        known = [n for n, entry in enumerate(entries) if entry is not None and len(entry)]
        pieces: list[Piece | None] = [None] * len(orders)
        if known:
            found = _cut(*([items[n] for n in known] for items in (files, entries, wanted)))
            for n, piece in zip(known, found, strict=True):
                pieces[n] = piece
        for n, entry in enumerate(entries):
            if not (pieces[n] or entry is _UNSUITED or (entry is None and self._full)):
                entry = _scan(files[n])  # it is new, or has changed
                pieces[n] = _cut([files[n]], [entry], [wanted[n]])[0] if len(entry) else None
                self._keep(orders[n][0], entry if pieces[n] else _UNSUITED)
        return pieces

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


def _scratch(files: Sequence[Any]) -> tuple[Any, Any]:
    size = kernels.splice.work_size([len(file) for file in files])
    return np.empty(kernels.splice.STATE_SHAPE, np.int32), np.empty(size, np.uint8)


def _scan(file: NDArray[np.uint8]) -> NDArray[np.int64]:
    # A block takes two bits at least, so this is room for any file's checkpoints.
    entry = np.empty(len(file) // 4 + 2, np.int64)
    try:
        return entry[: kernels.splice.scan(file, *_scratch([file]), entry)].copy()
    except (IndexError, ValueError):
        return _UNSUITED


def _cut(files: list[Any], entries: list[Any], wanted: list[Any]) -> list[Piece | None]:
    (state, work), found = _scratch(files), np.zeros((len(files), 5), np.int64)
    groups = kernels.group(files), kernels.group(entries)
    with suppress(IndexError, ValueError):
        kernels.splice.cut(*groups, np.array(wanted), state, work, found)
    pieces: list[Piece | None] = []
    at = 0
    for size, top, left, height, width in found.tolist():
        pieces.append((work[at : at + size], top, left, height, width) if size else None)
        at += size
    return pieces
