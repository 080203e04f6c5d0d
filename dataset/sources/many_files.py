"""Goes through many small files, such as a dataset's labels, without waiting for each in turn."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from time import perf_counter
from typing import Any, TypeVar

import numpy as np

from pixelmill.dataset import storage
from pixelmill.dataset.sources.text import read_bytes
from pixelmill.transforms.core.errors import DataError

Item = TypeVar("Item")
Result = TypeVar("Result")

# Threads only slow down a look at a file that is in memory, which takes far less than this.
_SLOW_SECONDS = 0.0003
_SLOW_LOOKS = 4
# The most results that are held at once.
_AT_ONCE = 100_000


def map_files(
    look: Callable[[Item], Result], items: Sequence[Item], progress: str = ""
) -> Iterator[Result]:
    """Yield what `look` finds for each item, in order. Once looks prove slow, many run at once."""
    done = slow = 0
    while done < len(items) and slow < _SLOW_LOOKS:
        began = perf_counter()
        result = look(items[done])
        slow = slow + 1 if perf_counter() - began > _SLOW_SECONDS else max(slow - 1, 0)
        done += 1
        yield result
    for start in range(done, len(items), _AT_ONCE):
        yield from storage.parallel_map(look, items[start : start + _AT_ONCE], progress=progress)


class LabelFiles:
    """The files at `paths`. Remote ones are fetched once, and kept until one of them changes.

    `trim` leaves out what is not needed of each, before it is held.
    """

    def __init__(self, paths: Sequence[str], trim: Callable[[bytes], bytes] = bytes) -> None:
        self._trim = trim
        self._numbers: dict[str, int] = {}
        # Only a listing tells of a change without a request for each file.
        if paths and storage.is_url(paths[0]) and storage.can_list(paths[0].rpartition("/")[0]):
            self._numbers = {path: number for number, path in enumerate(dict.fromkeys(paths))}
            stamps = hashlib.sha256("\0".join(map_files(_stamp, list(self._numbers))).encode())
            key = "\0".join(["label files 1", trim.__name__, *self._numbers])
            self._kept = storage.kept(key, stamps.hexdigest(), self._fetch)

    def read(self, paths: Sequence[str]) -> Iterator[bytes | DataError]:
        """Yield the content of each of some files, or the reason why it has none."""
        return map_files(self._content, paths, "Reading labels")

    def _content(self, path: str) -> bytes | DataError:
        number = self._numbers.get(path)
        if number is None or self._kept["failed"][number]:
            return self._read(path)
        start, end = self._kept["ends"][number : number + 2]
        return bytes(self._kept["bytes"][start:end])

    def _read(self, path: str) -> bytes | DataError:
        try:
            return self._trim(read_bytes(path))
        except DataError as error:
            return error

    def _fetch(self) -> dict[str, Any]:
        found = list(map_files(self._read, list(self._numbers), "Reading labels"))
        contents = [b"" if isinstance(one, DataError) else one for one in found]
        return {
            "bytes": np.frombuffer(b"".join(contents), np.uint8),
            "ends": np.cumsum([0, *map(len, contents)]),
            "failed": np.array([isinstance(one, DataError) for one in found]),
        }


def _stamp(path: str) -> str:
    return storage.status(path).stamp if storage.is_file(path) else ""
