"""Memory that processes share by a file descriptor.

It has no name, so it needs no room in /dev/shm, and nothing is left of it however they end.
"""

import ctypes
import mmap
import os
import tempfile
import weakref
from collections.abc import Iterable
from functools import cache
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

_ALIGNMENT = 64
_FAILED = ctypes.c_void_p(-1).value


class SharedFile:
    """An open file, which is closed when this is dropped. By default it is new, and in memory."""

    def __init__(self, descriptor: int | None = None) -> None:
        self.descriptor = _nameless_file() if descriptor is None else descriptor
        weakref.finalize(self, os.close, self.descriptor).atexit = False

    def __reduce__(self) -> Any:
        raise TypeError("shared memory can be sent only to a loader's own processes")

    @property
    def size(self) -> int:
        """The file's size in bytes."""
        return os.fstat(self.descriptor).st_size

    def write(self, data: Any, offset: int) -> None:
        """Write all the bytes of a flat buffer."""
        left = memoryview(data)
        while left:
            written = os.pwrite(self.descriptor, left, offset)
            left, offset = left[written:], offset + written

    def map(self, size: int, *, private: bool = False) -> NDArray[np.uint8]:
        """Return the first `size` bytes, which outlast this object. `private` copies on writing."""
        return np.asarray(_Mapping(self.descriptor, size, private))


def new_memory(size: int) -> tuple[SharedFile, NDArray[np.uint8]]:
    """Return a file of `size` zeros, and its bytes."""
    file = SharedFile()
    os.ftruncate(file.descriptor, size)
    return file, file.map(size)


def aligned(sizes: Iterable[int]) -> list[int]:
    """Return where buffers of these sizes start when laid one after another, and then the end."""
    return [0, *accumulate(size + -size % _ALIGNMENT for size in sizes)]


class _Mapping:
    """Python's `mmap` holds a descriptor, and a list of batches would use them all up."""

    def __init__(self, descriptor: int, size: int, private: bool) -> None:
        flags, length = mmap.MAP_PRIVATE if private else mmap.MAP_SHARED, max(size, 1)
        address = _libc().mmap(None, length, mmap.PROT_READ | mmap.PROT_WRITE, flags, descriptor, 0)
        if address == _FAILED:
            code = ctypes.get_errno()
            raise OSError(code, f"cannot map {size:,} bytes of memory: {os.strerror(code)}")
        weakref.finalize(self, _libc().munmap, address, length).atexit = False
        self.__array_interface__ = {"data": (address, False), "shape": (size,), "typestr": "|u1"}


@cache
def _libc() -> ctypes.CDLL:
    libc = ctypes.CDLL(None, use_errno=True)
    libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64]
    libc.mmap.restype = ctypes.c_void_p
    libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
    return libc


def _nameless_file() -> int:
    if hasattr(os, "memfd_create"):
        return os.memfd_create("pixelmill")
    with tempfile.TemporaryFile() as file:
        return os.dup(file.fileno())
