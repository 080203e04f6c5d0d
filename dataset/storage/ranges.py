"""A file object for bytes that are read by ranges."""

import io
from collections.abc import Callable
from typing import Any, BinaryIO

# Each piece that follows the last is larger, so that a look at a header costs little and a whole
# file takes few requests.
_FIRST_PIECE, _LARGEST_PIECE = 1 << 16, 8 << 20


def open_ranges(name: str, size: int, read: Callable[[int, int], bytes]) -> BinaryIO:
    """Return a buffered file of `size` bytes, of which `read(start, count)` gives any."""
    return io.BufferedReader(_Ranges(name, size, read))


class _Ranges(io.RawIOBase):
    def __init__(self, name: str, size: int, read: Callable[[int, int], bytes]) -> None:
        self.name, self._size, self._read = name, size, read
        self._at = self._start = 0
        self._piece = b""

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0, /) -> int:
        if (at := offset + (0, self._at, self._size)[whence]) < 0:
            raise OSError(f"cannot seek to byte {at}")
        self._at = at
        return at

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self.read(_LARGEST_PIECE), b""))

    def readinto(self, buffer: Any, /) -> int:
        if self._at >= self._size:
            return 0
        end = self._start + len(self._piece)
        if not self._start <= self._at < end:
            # A short step forward, as from one header to the next, counts as reading on.
            size = min(4 * len(self._piece), _LARGEST_PIECE)
            follows = 0 <= self._at - end < size
            start = end if follows else self._at
            size = max(size if follows else _FIRST_PIECE, self._at - start + len(buffer))
            self._piece, self._start = self._read(start, min(size, self._size - start)), start
        part = memoryview(self._piece)[self._at - self._start :][: len(buffer)]
        memoryview(buffer).cast("B")[: len(part)] = part
        self._at += len(part)
        return len(part)
