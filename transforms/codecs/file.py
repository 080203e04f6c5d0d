"""An encoded image that has not been read yet."""

import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from io import FileIO
from pathlib import PurePath
from typing import Any, NamedTuple

from pixelmill.transforms.core.errors import DataError, raise_if_machine_fault

_DESCRIPTOR = re.compile(r"/dev/stdin|/(dev|proc/self)/fd/\d+")
_TIFF_ENDINGS = (".tif", ".tiff", ".btf", ".tf8", ".gtif", ".gtiff", ".svs")
# A smaller file is quicker to read at once.
LEAST_RANGED_BYTES = 1 << 20

Buffer = bytes | memoryview


class Ranged(NamedTuple):
    """A file of `size` bytes. `read` takes pairs of a start and a size, and gives their bytes."""

    size: int
    read: Callable[[list[tuple[int, int]]], Iterable[Buffer]]

    @classmethod
    def of(cls, content: Any) -> "Ranged":
        """Return a file that is in memory."""
        view = memoryview(content)
        return cls(len(view), lambda ranges: [view[at : at + size] for at, size in ranges])


def is_named_tiff(path: str) -> bool:
    """Say whether a name is a TIFF's. Under another, a TIFF is read whole for any window."""
    return path.lower().endswith(_TIFF_ENDINGS)


class File:
    """A file that is read when an op needs it. Users get its bytes."""

    __slots__ = ("path",)

    def __init__(self, path: str) -> None:
        self.path = path

    def read(self) -> bytes:
        """Return the content, or raise `DataError`. A fault of the machine is raised as it is."""
        with self.reading():
            return self._content()

    def ranged(self) -> Ranged | None:
        """Return a way to read parts of a large TIFF, or else None. It fails as `read` does."""
        if type(self) is not File or not is_named_tiff(self.path):
            return None
        with self.reading():
            size = os.stat(self.path).st_size
        return Ranged(size, self._read_ranges) if size >= LEAST_RANGED_BYTES else None

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Turn a failure to read into a `DataError`, unless the machine is at fault."""
        try:
            yield
        except (OSError, ValueError) as error:  # a name that holds a NUL gives the second
            raise_if_machine_fault(error)
            raise DataError(self._failure(error), path=self.path) from error

    def _read_ranges(self, ranges: list[tuple[int, int]]) -> Iterator[Buffer]:
        # One at a time, so that each takes the memory of the last, and no fresh pages.
        with self.reading(), open(self.path, "rb", buffering=0) as file:
            for start, size in ranges:
                file.seek(start)
                yield file.read(size)

    def announce(self) -> None:
        """Say that it will be read next, so that remote files can be fetched side by side."""

    def _content(self) -> bytes:
        mode = os.stat(self.path).st_mode
        if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):  # even to open it may take for ever
            raise ValueError("it is a device or a pipe, where a file belongs")
        with FileIO(self.path) as file:
            return file.readall()

    def _failure(self, error: Exception) -> str:
        return f"cannot read the file: {getattr(error, 'strerror', None) or error}"


class _Handed(File):
    """A descriptor that the process was handed, such as its standard input. It may be a pipe."""

    __slots__ = ()

    def _content(self) -> bytes:
        with FileIO(self.path) as file:
            return file.readall()


def file_at(path: PurePath) -> File:
    """Return the file at a path that the user's own code gave."""
    name = os.fspath(path)
    return _Handed(name) if _DESCRIPTOR.fullmatch(name) else File(name)


class HeldFile(File):
    """A file whose content is at hand, because a source had to look at it."""

    __slots__ = ("_data",)

    def __init__(self, path: str, data: bytes) -> None:
        self.path, self._data = path, data

    def _content(self) -> bytes:
        return self._data


class AbsentFile(File):
    """A file that a sample lacks and its like have. Alone the sample goes without the column."""

    __slots__ = ("_cause",)

    def __init__(self, path: str, cause: str) -> None:
        self.path, self._cause = path, cause

    def read(self) -> bytes:
        raise DataError(self._cause, path=self.path)


def is_record(value: Any) -> bool:
    """Say whether a value is a file as Hugging Face's datasets store one."""
    return type(value) is dict and value.keys() == {"bytes", "path"}


def file_of_record(record: dict[str, Any]) -> File | bytes:
    """Return the file that such a record holds or names."""
    if record["bytes"] is not None:
        return bytes(record["bytes"])
    if not record["path"]:
        raise DataError("its record has neither bytes nor a path")
    return File(record["path"])
