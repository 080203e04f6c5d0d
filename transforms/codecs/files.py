"""A column of encoded images, which are read and looked into a group at a time."""

import os
import sys
from collections.abc import Callable, Iterable
from hashlib import blake2s
from operator import methodcaller
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pixelmill.transforms import kernels
from pixelmill.transforms.codecs.file import File, Ranged, file_at
from pixelmill.transforms.core.errors import DataError, mark_row
from pixelmill.transforms.core.small_arrays import zeros

ENCODED_TYPES = (File, bytes, bytearray, memoryview, PurePath)
# A larger file is not read with its group, but alone and just before it is decoded.
GROUPED_BYTES = 1 << 20

_HAS_C_FILES = os.name == "posix" and sys.maxsize > 2**32
# So opened, a pipe or a device does not block. It has no size, and is left for `File` to refuse.
_FLAGS = os.O_RDONLY | os.O_CLOEXEC | os.O_NONBLOCK | os.O_NOCTTY if _HAS_C_FILES else 0
_NOTHING = np.empty(0, np.uint8)
_EXACT_IN_FLOATS = 2**53 - 1
_encoded, _digest = methodcaller("encode", "utf-8", "surrogatepass"), methodcaller("digest")


class Contents(NamedTuple):
    """Files in memory. A file of size 0 has not been read.

    File i has `places[i, 1]` bytes from `places[i, 0]` of `data[i]`. `headers[i]` is its format,
    stored height and width, orientation, components, and whether it holds plain class numbers.
    """

    data: list[NDArray[np.uint8]]
    places: NDArray[np.int64]
    headers: NDArray[np.int64]


class Files:
    """For each row a path, and the `File`, `Path` or bytes that stands for it, if one was given.

    Without `items`, or if `local`, each path is that of a whole file on this machine.
    """

    def __init__(
        self, paths: list[Any], items: list[Any] | None = None, *, local: bool = True
    ) -> None:
        self.paths, self.items, self.local = paths, items, local
        self.contents: Contents | None = None

    @classmethod
    def of(cls, items: list[Any]) -> "Files":
        """Return a column of `File`s, `Path`s or bytes."""
        kinds = set(map(type, items))
        if kinds == {File}:
            return cls([item.path for item in items])
        paths = [
            os.fspath(item) if isinstance(item, PurePath) else getattr(item, "path", None)
            for item in items
        ]
        return cls(paths, items, local=all(issubclass(kind, PurePath) for kind in kinds))

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, row: int) -> Any:
        return File(self.paths[row]) if self.items is None else self.items[row]

    def take(self, rows: list[int]) -> "Files":
        """Return the files of some rows."""
        items = self.items and [self.items[row] for row in rows]
        part = Files([self.paths[row] for row in rows], items, local=self.local)
        if self.contents:
            data, places, headers = self.contents
            part.contents = Contents([data[row] for row in rows], places[rows], headers[rows])
        return part

    def content(self, row: int) -> bytes:
        """Return one file's bytes, or raise `DataError`."""
        item = self[row]
        if type(item) is not bytes and self.contents and self.contents.places[row, 1]:
            start, size = self.contents.places[row]
            return self.contents.data[row][start : start + size].tobytes()
        item = file_at(item) if isinstance(item, PurePath) else item
        return item.read() if isinstance(item, File) else bytes(item)

    def ranged(self, row: int) -> Ranged | None:
        """Return a way to read parts of a file, if it is a large TIFF that has not been read."""
        item = self[row]
        item = file_at(item) if isinstance(item, PurePath) else item
        return item.ranged() if isinstance(item, File) else None

    def index_keys(self) -> NDArray[np.int64]:
        """Return a number by which the crop index can know each file again, in any process."""
        if None in self.paths:
            # A few bytes will do, as the index checks the whole content.
            names: Iterable[bytes] = [
                _encoded(path) if path else b"%d%b" % (len(item), bytes(item[-99:]))
                for path, item in zip(self.paths, self.items or (), strict=True)
            ]
        else:
            names = map(_encoded, self.paths)
        digests = b"".join(map(_digest, map(blake2s, names)))  # with no Python for each file
        return np.frombuffer(digests, np.int64)[::4] & _EXACT_IN_FLOATS

    def read_alone(self) -> Contents:
        """Return the contents of a column of one file, of any size."""
        if not (self.contents and self.contents.places[0, 1]):
            data = np.frombuffer(self.content(0), np.uint8)
            self.contents = Contents([data], np.array([[0, len(data)]]), np.empty((1, 6), np.int64))
            kernels.headers.read(data, self.contents.headers[0])
        return self.contents

    def read_together(
        self, room: NDArray[np.uint8], share: Callable[[Callable[[slice], None]], None]
    ) -> Contents:
        """Read the files that are not large, into `room`, which has `GROUPED_BYTES` for each.

        `share(work)` has threads call `work` on runs of the rows.
        """
        count = len(self.paths)
        data = [room] * count
        places, headers = zeros(count, 2, np.int64), zeros(count, 6, np.int64)

        def read_local(rows: slice) -> None:
            paths = os.fsencode("\0".join(self.paths[rows]) + "\0")
            if paths.count(0) == rows.stop - rows.start:  # a NUL in a name would shift the rest
                start = rows.start * GROUPED_BYTES
                names, found = np.frombuffer(paths, np.uint8), (places[rows], headers[rows])
                kernels.files.read(names, _FLAGS, GROUPED_BYTES, room, start, *found)

        def read_items(rows: slice) -> None:
            for row in range(rows.start, rows.stop):
                data[row] = self._small_content(row)
                places[row, 1] = len(data[row])
                kernels.headers.read(data[row], headers[row])

        for item in self.items or ():
            if isinstance(item, File):
                item.announce()
        share(read_local if self.local and _HAS_C_FILES else read_items)
        self.contents = Contents(data, places, headers)
        return self.contents

    def _small_content(self, row: int) -> NDArray[np.uint8]:
        if getattr(self[row], "size", 0) > GROUPED_BYTES:
            return _NOTHING
        try:
            return _NOTHING if self.ranged(row) else np.frombuffer(self.content(row), np.uint8)
        except DataError as error:
            raise mark_row(error, row) from error.__cause__
