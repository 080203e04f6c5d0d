"""Shared memory that a worker fills with a batch and lends to its parent."""

import itertools
import os
import threading
import weakref
from collections import deque
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from pixelmill.dataset.processes.channel import MOST_FILES
from pixelmill.transforms.core.shared_memory import SharedFile, aligned, new_memory
from pixelmill.transforms.engine.buffers import SMALL_BYTES, Buffers, lend
from pixelmill.transforms.engine.finalizers import on_drop

V = TypeVar("V")


class _Forks:
    """Counts the children that this process has forked."""

    def __init__(self) -> None:
        self.count = 0
        os.register_at_fork(before=self._add)

    def _add(self) -> None:
        self.count += 1


_FORKS = _Forks()


class Loan(NamedTuple):
    """Where the buffers of one reply lie. The files of the `new` blocks come with it."""

    # For each buffer, its block, offset and size.
    places: list[tuple[int, int, int]]
    new: list[int]
    # The blocks that the worker no longer has.
    gone: list[int]


class _Block(NamedTuple):
    address: int
    size: int
    # Until the parent has it.
    file: SharedFile | None


class Lender(Buffers):
    """A worker's buffers. One that is lent is not used again until the parent gives it back."""

    def __init__(self, spare: int) -> None:
        super().__init__(spare)
        self._numbers = itertools.count()
        self._at_hand: dict[int, _Block] = {}
        self._lent: dict[int, tuple[_Block, Any]] = {}
        self._gone: deque[int] = deque()
        # The addresses of blocks that must not be written again.
        self._retired: set[int] = set()
        self._lock = threading.Lock()

    def _find(self, size: int) -> NDArray[np.uint8]:
        while (block := super()._find(size)).ctypes.data in self._retired:
            pass
        return block

    def _allocate(self, size: int) -> NDArray[np.uint8]:
        file, memory = new_memory(size)
        number = next(self._numbers)
        self._at_hand[number] = _Block(memory.ctypes.data, size, file)
        weakref.finalize(memory, self._forget, number).atexit = False
        return memory

    def _forget(self, number: int) -> None:
        block = self._at_hand.pop(number)
        self._retired.discard(block.address)
        if block.file is None:
            self._gone.append(number)

    def lend(self, buffers: Sequence[memoryview]) -> tuple[Loan, list[SharedFile]]:
        """Lend the blocks that these buffers lie in. Those that lie in none are copied into one."""
        arrays = [np.frombuffer(buffer, np.uint8) for buffer in buffers]
        with self._lock:
            places = [self._place(array) for array in arrays[: MOST_FILES - 1]]
            places += [None] * (len(arrays) - len(places))
            if loose := [at for at, place in enumerate(places) if place is None]:
                starts = aligned(len(arrays[at]) for at in loose)
                room = self.empty((max(starts[-1], SMALL_BYTES),), np.dtype(np.uint8))
                for at, start in zip(loose, starts, strict=False):
                    copy = room[start : start + len(arrays[at])]
                    copy[:], arrays[at], places[at] = arrays[at], copy, self._place(copy)
            found, files = [place for place in places if place], {}
            for (number, _, _), array in zip(found, arrays, strict=True):
                if block := self._at_hand.pop(number, None):
                    self._lent[number] = block._replace(file=None), array
                    files.update({number: block.file} if block.file else {})
            return Loan(found, list(files), drained(self._gone)), list(files.values())

    def take_back(self, blocks: Sequence[tuple[int, bool]]) -> None:
        """Take what `Borrower.give_back` returned."""
        with self._lock:
            for number, is_free in blocks:
                block = self._at_hand[number] = self._lent[number][0]
                if not is_free:
                    self._retired.add(block.address)
                del self._lent[number]

    def _place(self, array: NDArray[np.uint8]) -> tuple[int, int, int] | None:
        address = array.ctypes.data
        for number, block in self._at_hand.copy().items():
            if 0 <= address - block.address < block.size:
                return number, address - block.address, len(array)
        return None


class Borrower:
    """The parent's view of one worker's blocks.

    While `most` loans are in use, further ones are copied. Each block is a mapping, of which a
    process can have only so many, and its memory is not freed before the worker's next call.
    """

    def __init__(self, most: int) -> None:
        self._most = most
        self._forks = _FORKS  # a batch can outlive this module's names
        self._blocks: dict[int, NDArray[np.uint8]] = {}
        # For each block in use, the first block of its loan.
        self._in_use: dict[int, int] = {}
        self._unused: deque[tuple[int, bool]] = deque()

    def borrow(self, loan: Loan, files: Sequence[SharedFile]) -> list[memoryview]:
        """Return the buffers of a loan. A block goes back when nothing refers to those in it."""
        for number in loan.gone:
            self._blocks.pop(number, None)
        for number, file in zip(loan.new, files, strict=True):
            self._blocks[number] = file.map(file.size)
        numbers = {number for number, _, _ in loan.places}
        guards = {n: on_drop(partial(self._release, n, self._forks.count)) for n in numbers}
        parts = [(self._blocks[n][at : at + size], guards[n]) for n, at, size in loan.places]
        if len(set(self._in_use.copy().values())) >= self._most:
            return [part.copy().data for part, _ in parts]
        self._in_use.update(dict.fromkeys(numbers, min(numbers, default=0)))
        return [lend(part, guard) for part, guard in parts]

    def give_back(self) -> list[tuple[int, bool]]:
        """Return the blocks that have fallen out of use, and whether each may be written again."""
        return drained(self._unused)

    def _release(self, number: int, forks: int) -> None:
        self._in_use.pop(number, None)
        # A child that was forked meanwhile may still be reading it.
        self._unused.append((number, forks == self._forks.count))


def drained(queue: deque[V]) -> list[V]:
    """Empty a queue that other threads fill and empty too."""
    found = []
    try:
        while True:
            found.append(queue.popleft())
    except IndexError:
        return found
