"""Where a cache keeps its samples: in memory, or in a directory."""

import itertools
import math
import os
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from pixelmill.dataset.cache.entries import Entry
from pixelmill.dataset.cache.file_format import pack, unpack
from pixelmill.dataset.cache.keys import Stamp, recipe
from pixelmill.dataset.core.base import Dataset
from pixelmill.dataset.core.digest import digest
from pixelmill.dataset.core.epoch import Epoch
from pixelmill.transforms.core.atomic import replacing
from pixelmill.transforms.core.errors import DataError, ParameterError, warn
from pixelmill.transforms.core.params import PathText

_BLOCK = 4096
# On opening, one entry in this many is computed again, and at most this many.
_MOST_CHECKS = 8


class Memory:
    """Keeps the first samples that fit. Under shuffling, evicting them would gain nothing."""

    def __init__(self, max_bytes: int | None) -> None:
        self.is_full = False
        self._room = math.inf if max_bytes is None else max_bytes
        self._entries: dict[int, Entry] = {}

    def find(self, rows: list[int], epoch: Epoch) -> list[Entry | None]:
        """Return each row's entry, if it has one."""
        return list(map(self._entries.get, rows))

    def hand_over(self) -> Iterator[tuple[int, Entry]]:
        """Yield each row and its entry, and forget them."""
        while self._entries:
            yield self._entries.popitem()

    def has(self, row: int) -> bool:
        """Say whether a row has an entry."""
        return row in self._entries

    def stamp(self, row: int, epoch: Epoch) -> None:
        """Return nothing: sources are taken not to change within a run."""

    def keep(self, row: int, entry: Entry, stamp: Any) -> None:
        """Keep an entry, if there is room."""
        size = entry.size
        self._room -= size
        if self._room < 0:
            self.is_full = True
        elif self._entries.setdefault(row, entry) is not entry:
            self._room += size


class Directory:
    """Keeps each sample in a file, which appears whole or not at all, and so needs no lock."""

    def __init__(
        self, root: PathText, data: Dataset, max_bytes: int | None, key: str | int | None
    ) -> None:
        self.is_full = False
        self._root = Path(os.path.expanduser(root)).absolute()
        self._data = data
        self._max_bytes = max_bytes
        name = recipe(data, key)
        # A stale folder is left for the next: other runs may be reading it, and be right to.
        for generation in itertools.count():
            self._folder = os.fspath(self._root / (f"{name}-{generation}" if generation else name))
            # The checksum of each entry that has been verified in full, as each is once in a run.
            self._verified = np.full(len(data), -1)
            is_new = not os.path.isdir(self._folder)
            try:
                os.makedirs(self._folder, exist_ok=True)
            except OSError as error:
                reason = f"cannot make a folder in {os.fspath(root)!r}: {error.strerror}"
                raise ParameterError(f"cache: {reason}") from error
            if self._is_current():
                break
        if generation and is_new:
            warn(
                f"cache: the samples in {os.fspath(root)!r} are not what the chain gives now, so "
                "they are made anew. Something that a function reads has changed, such as a file."
            )

    def _is_current(self) -> bool:
        """Compute a few entries again, and say whether they are as stored."""
        epoch, wanted = Epoch(), min(max(len(self._data) // _MOST_CHECKS, 1), _MOST_CHECKS)
        stored = ((row, entry) for row in self._stored_rows() if (entry := self._read(row, epoch)))
        for row, entry in itertools.islice(stored, wanted):
            fresh = self._recomputed(row, epoch)
            if fresh == digest(entry.columns):
                continue
            if fresh == self._recomputed(row, epoch):
                return False
            warn(
                f"cache: sample {row} comes out differently each time that it is computed, so the "
                "cache freezes a random function, and cannot tell when it changes. Put cache() "
                "before that function, or change key= with it."
            )
            break
        return True

    def _stored_rows(self) -> Iterator[int]:
        """Yield some rows that have files, others in each run."""
        choice = random.Random()
        folders = [entry.path for entry in os.scandir(self._folder) if entry.is_dir()]
        for folder in choice.sample(folders, min(len(folders), _MOST_CHECKS)):
            stems = [name.removesuffix(".sample") for name in os.listdir(folder)]
            rows = [int(stem) for stem in stems if stem.isdecimal() and int(stem) < len(self._data)]
            yield from choice.sample(rows, min(len(rows), _MOST_CHECKS**2))

    def _recomputed(self, row: int, epoch: Epoch) -> str | None:
        try:
            batch = self._data.fetch_one(row, self._data.epoch_place(row), epoch)
            return digest(Entry.of(batch).columns)
        except DataError:  # the loader reports it when its turn comes
            return None

    def find(self, rows: list[int], epoch: Epoch) -> list[Entry | None]:
        """Return each row's entry, if it has one that is sound and up to date."""
        return [self._read(row, epoch) if row >= 0 else None for row in rows]

    def has(self, row: int) -> bool:
        """Say whether a row has an entry, which may yet prove to be out of date."""
        return os.path.exists(self._path(row))

    def _read(self, row: int, epoch: Epoch) -> Entry | None:
        verified = self._verified.item(row)
        try:
            with open(self._path(row), "rb", buffering=0) as file:
                content = memoryview(file.readall())
            entry, stamp, checksum = unpack(content, verified)
        except Exception:  # absent, or damaged in any way: it is made again
            return None
        known = checksum == verified
        if not (stamp.files_are_unchanged() if known else stamp == self.stamp(row, epoch)):
            return None
        self._verified[row] = checksum
        return entry

    def stamp(self, row: int, epoch: Epoch) -> Stamp:
        """Return what a row is made from now."""
        return Stamp.of(self._data, row, epoch)

    def keep(self, row: int, entry: Entry, stamp: Any) -> None:
        """Write an entry, if there is room."""
        pieces, checksum = pack(entry, stamp)
        path = self._path(row)
        try:
            if os.path.exists(path) or self._claim(sum(map(len, pieces))):
                os.makedirs(os.path.dirname(path), exist_ok=True)
                with replacing(path, durable=False) as file:  # the checksum tells a lost write
                    file.writelines(pieces)
                self._verified[row] = checksum
        except OSError as error:
            self.is_full = True
            reason = f"cannot write to {self._folder!r} ({error.strerror})"
            warn(f"cache: {reason}, so it keeps no more samples")

    def _path(self, row: int) -> str:
        return f"{self._folder}/{row // _BLOCK}/{row}.sample"

    def _claim(self, size: int) -> bool:
        """Book room in a ledger that grows a byte for each block, as appending is atomic."""
        blocks = -(-size // _BLOCK)
        most = math.inf if self._max_bytes is None else self._max_bytes // (_BLOCK + 1)
        with open(self._root / "ledger", "ab", buffering=0) as ledger:
            fits = ledger.tell() + blocks <= most
            fits = fits and ledger.write(bytes(blocks)) == blocks and ledger.tell() <= most
        self.is_full = not fits
        if not fits and sum(one.is_dir() for one in self._root.iterdir()) > 1:
            warn(
                f"cache: {os.fspath(self._root)!r} is full, and samples of other chains or "
                "versions count towards max_bytes. If no run needs those, delete the directory."
            )
        return fits
