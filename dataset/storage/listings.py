"""What the listings of buckets have told."""

import weakref
from collections.abc import Iterable
from hashlib import blake2b
from typing import Any

import numpy as np

from pixelmill.dataset.storage.store import Status, size_in


class Listings:
    """For each listed folder, its names with their stamps. That of a folder is empty."""

    def __init__(self) -> None:
        self.folders: dict[str, dict[str, str]] = {}

    def add(self, top: str, files: Iterable[tuple[str, Status]]) -> None:
        """Note all the files below a folder."""
        found: dict[str, dict[str, str]] = {top: {}}
        for location, status in files:
            folder, _, name = location.rpartition("/")
            if len(folder) < len(top):  # the object that some tools make to stand for a folder
                continue
            below = folder
            if folder not in found:
                found[folder] = {}
                while len(below) > len(top):
                    below, _, own = below.rpartition("/")
                    found.setdefault(below, {})[own] = ""
            found[folder].setdefault(name, status.stamp)
        self.folders.update(found)

    def names(self, folder: str) -> dict[str, str] | None:
        """Return what a folder holds, which is nothing if it is missing. None is for unknown."""
        if (names := self.folders.get(folder)) is not None:
            return names
        while folder.count("/") > 2:
            folder = folder.rpartition("/")[0]
            if folder in self.folders:
                return {}
        return None


class Learnt:
    """What opening a source has learnt, which holds for as long as this object lives.

    It has the stamps of listed files, in little memory, by which they are cached and seen to
    change.
    """

    def __init__(self, listings: Listings) -> None:
        files = [
            (_key(f"{folder}/{name}"), *map(int, stamp.split("-")))
            for folder, names in listings.folders.items()
            for name, stamp in names.items()
            if stamp
        ]
        table = np.array(files, np.int64).reshape(-1, 3)
        self._table = np.ascontiguousarray(table[table[:, 0].argsort()].T)
        self._enlist()

    def _enlist(self) -> None:
        if self._table.size:
            _living[:] = [weakref.ref(self), *(one for one in _living if one())]

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._enlist()

    def stamp(self, location: str) -> str | None:
        """Return the stamp that a file was listed with."""
        keys, key = self._table[0], _key(location)
        at = keys.searchsorted(key)
        if at == len(keys) or keys[at] != key:
            return None
        return f"{self._table[1, at]}-{self._table[2, at]}"

    def size(self, location: str) -> int | None:
        """Return the size that a file was listed with."""
        return size_in(stamp) if (stamp := self.stamp(location)) else None


_living: list["weakref.ref[Learnt]"] = []


def listed_stamp(location: str) -> str | None:
    """Return the stamp of a file in the latest listing that a living source was made from."""
    for reference in _living:
        if (learnt := reference()) and (stamp := learnt.stamp(location)):
            return stamp
    return None


def _key(location: str) -> int:
    return int.from_bytes(blake2b(location.encode(errors="replace"), digest_size=7).digest())
