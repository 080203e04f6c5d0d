"""An encoded image that has not been read yet."""

import os
from io import FileIO

from pixelmill.transforms.errors import DataError


class File:
    """A file that is read when an op needs it. Users get its bytes."""

    __slots__ = ("path",)

    def __init__(self, path: str) -> None:
        self.path = path

    def read(self) -> bytes:
        """Return the content, or raise `DataError`."""
        try:
            return self._content()
        except (OSError, ValueError) as error:  # a name that holds a NUL gives the second
            raise DataError(self._failure(error), path=self.path) from error

    def _content(self) -> bytes:
        with FileIO(self.path) as file:
            return file.readall()

    def _failure(self, error: Exception) -> str:
        return f"cannot read the file: {getattr(error, 'strerror', None) or error}"


class HeldFile(File):
    """A file whose content is at hand, because a source had to look at it."""

    __slots__ = ("_data",)

    def __init__(self, path: str, data: bytes) -> None:
        self.path, self._data = path, data

    def _content(self) -> bytes:
        return self._data


class FileRange(File):
    """`size` bytes from `start` in an archive, which had `stamp` when they were found there."""

    __slots__ = ("size", "stamp", "start")

    def __init__(self, path: str, start: int, size: int, stamp: tuple[int, int]) -> None:
        self.path, self.start, self.size, self.stamp = path, start, size, stamp

    def _content(self) -> bytes:
        with open(self.path, "rb") as file:
            if stamp_of(file.fileno()) != self.stamp:
                raise ValueError("it has changed since it was indexed. Make the dataset anew.")
            file.seek(self.start)
            return file.read(self.size)


def stamp_of(descriptor: int) -> tuple[int, int]:
    """Return what changes when an open file is rewritten: its size and time."""
    status = os.fstat(descriptor)
    return status.st_size, status.st_mtime_ns
