"""A cache in memory that a loader's processes fill and read together."""

import fcntl
import math
import pickle
import threading
from typing import Any

import cloudpickle
import numpy as np

from pixelmill.dataset.cache.entries import Entry
from pixelmill.dataset.core.epoch import Epoch
from pixelmill.transforms.core.shared_memory import SharedFile, aligned, new_memory

# The table starts with these, and goes on with the offset of each row's record, or 0.
_END, _CHARGED, _FULL, _ROWS = range(4)
_WORD = 8
_FIRST_RECORD = 64


class SharedMemory:
    """Like `Memory`. A record is the number and sizes of its parts, a pickle, and its arrays."""

    def __init__(self, length: int, max_bytes: int | None) -> None:
        table, _ = new_memory((_ROWS + length) * _WORD)
        self.__setstate__((table, SharedFile(), math.inf if max_bytes is None else max_bytes))
        self._table[_END] = _FIRST_RECORD

    def __getstate__(self) -> tuple[Any, ...]:
        return self._table_file, self._records, self._most

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._table_file, self._records, self._most = state
        self._table = self._table_file.map(self._table_file.size).view(np.int64)
        self._mapped = np.empty(0, np.uint8)
        self._lock = threading.Lock()

    @property
    def is_full(self) -> bool:
        """Whether it takes no more entries."""
        return bool(self._table[_FULL])

    def has(self, row: int) -> bool:
        """Say whether a row has an entry."""
        return row >= 0 and self._table.item(_ROWS + row) > 0

    def find(self, rows: list[int], epoch: Epoch) -> list[Entry | None]:
        """Return each row's entry, if it has one."""
        starts = [self._table.item(_ROWS + row) if row >= 0 else 0 for row in rows]
        mapped = self._mapped  # another thread may put a shorter one there
        if (end := self._table.item(_END)) > len(mapped):
            mapped = self._mapped = self._records.map(2 * end)  # only what is written is touched
        return [_entry(mapped[start:].data.toreadonly()) if start else None for start in starts]

    def stamp(self, row: int, epoch: Epoch) -> None:
        """Return nothing: sources are taken not to change within a run."""

    def keep(self, row: int, entry: Entry, stamp: Any) -> None:
        """Keep an entry, if there is room."""
        if self.has(row):
            return
        buffers: list[pickle.PickleBuffer] = []
        entry.form  # noqa: B018 (so that it is stored, and not worked out at each reading)
        parts = [cloudpickle.dumps(entry, 5, buffers.append), *(one.raw() for one in buffers)]
        head = np.array([len(parts), *map(len, parts)], np.int64).tobytes()
        offsets = aligned(map(len, [head, *parts]))
        if start := self._claim(offsets[-1], entry.size):
            for part, offset in zip([head, *parts], offsets, strict=False):
                self._records.write(part, start + offset)
            self._table[_ROWS + row] = start  # last, so that nobody reads half of it

    def _claim(self, size: int, charge: int) -> int:
        """Return the offset of `size` free bytes, or 0 if the cache is full."""
        table = self._table
        with self._lock:  # the file's lock only keeps other processes out
            fcntl.lockf(self._records.descriptor, fcntl.LOCK_EX)
            try:
                if table[_FULL] or table.item(_CHARGED) + charge > self._most:
                    table[_FULL] = 1
                    return 0
                table[_CHARGED] += charge
                table[_END] += size
                return int(table[_END]) - size
            finally:
                fcntl.lockf(self._records.descriptor, fcntl.LOCK_UN)


def _entry(memory: memoryview) -> Entry:
    count = memory[:_WORD].cast("q")[0]
    sizes = memory[_WORD : _WORD * (1 + count)].cast("q").tolist()
    offsets = aligned([_WORD * (1 + count), *sizes])[1:]
    data, *buffers = (memory[at : at + size] for at, size in zip(offsets, sizes, strict=False))
    entry: Entry = pickle.loads(data, buffers=buffers)
    return entry
