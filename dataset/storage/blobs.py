"""Downloaded and unpacked bytes, kept in the cache folder within a bound."""

import io
import os
import shutil
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import BinaryIO

from pixelmill.dataset.storage.folder import (
    BLOCKS,
    building,
    cache_folder,
    create,
    entry_path,
    files_of,
    limit,
    remove,
)
from pixelmill.dataset.storage.store import StorageError

# What stands in for a folder that cannot be written.
_MEMORY_BYTES = 1 << 30
# A file that is this many seconds old, and still not finished, was left by a killed process.
_ABANDONED = 3600
_USE_SECONDS = 5
_SMALL = 16 << 20


@dataclass
class _Room:
    """When a cache folder must next be swept, which takes a look at each of its files."""

    # What this process may still write before it asks how full the disk is, and before it sweeps.
    unchecked: float = 0
    spare: float = 0
    # With less free disk than this, other processes may have filled the folder.
    least_free: float = 0


class _Shelf:
    """What one process knows of the blocks."""

    def __init__(self) -> None:
        self.begin()
        self.in_memory: dict[str, bytes] = {}
        self.rooms: dict[str, _Room] = {}

    def begin(self) -> None:
        """Make what each process needs its own of."""
        self.lock, self.mark = threading.Lock(), os.urandom(6).hex()


_shelf = _Shelf()
os.register_at_fork(after_in_child=_shelf.begin)


def read_blob(
    key: str,
    stamp: str,
    write: Callable[[BinaryIO], object],
    start: int = 0,
    size: int | None = None,
) -> bytes:
    """Return `size` bytes from `start` of what `write` writes, which is costly to make.

    It is written once for each `key` and `stamp`, by one process while the others wait, and again
    only if it had to make room. With `size=0` it is only made ready.
    """
    path = entry_path(BLOCKS, f"{key}\0{stamp}")
    if (found := read_block(path, start, size)) is not None:
        return found
    with building(path):
        if (found := read_block(path, start, size)) is not None:
            return found
        if write_block(path, write) and (found := read_block(path, start, size)) is not None:
            return found
        write(buffer := io.BytesIO())
        _hold(path, content := buffer.getvalue())
    return content[start : None if size is None else start + size]


def read_block(path: str, start: int, size: int | None) -> bytes | None:
    """Return part of a block, or None if it is not there."""
    if (content := _shelf.in_memory.get(path)) is not None:
        return content[start : None if size is None else start + size]
    try:
        found = _read(os.open(path, os.O_RDONLY), start, size)
    except OSError:
        return None
    _mark_once(path, time.monotonic() // _USE_SECONDS)
    return found


def _read(descriptor: int, start: int, size: int | None) -> bytes | None:
    """Read and close a file. A sample takes few system calls, since each gives up the GIL."""
    try:
        if size is not None and size <= _SMALL and (found := os.pread(descriptor, size, start)):
            return found
        if not (length := os.fstat(descriptor).st_size):  # a power cut can leave an empty file
            return None
        with open(descriptor, "rb", closefd=False) as file:
            file.seek(start)
            return file.read(-1 if size is None else min(size, length))
    finally:
        os.close(descriptor)


def mark_as_used(path: str) -> bool:
    """Have a block be the last to make room, and say whether it is still there."""
    try:
        os.utime(path)
    except OSError as error:  # a folder that cannot be written can still be read
        return not isinstance(error, FileNotFoundError)
    return True


@lru_cache(4096)
def _mark_once(path: str, period: float) -> None:
    mark_as_used(path)


def write_block(path: str, content: bytes | Callable[[BinaryIO], object]) -> bool:
    """Write bytes, or what a function writes, to the cache folder, and say whether it worked."""
    if not limit():
        return False
    # Not by `replacing`, whose care for links and modes costs more than a sample's download.
    scratch = f"{path}.{_shelf.mark}-{threading.get_ident()}.tmp"
    try:
        size = _write(create(scratch), content)
        os.replace(scratch, path)
    except BaseException as error:
        remove(scratch)
        if isinstance(error, OSError) and not isinstance(error, StorageError):
            return False
        raise
    with _shelf.lock:
        room = _shelf.rooms.setdefault(cache_folder(), _Room())
        room.unchecked, room.spare = room.unchecked - size, room.spare - size
        if room.unchecked >= 0:
            return True
        room.unchecked = limit() // 50
    with suppress(OSError):
        free = shutil.disk_usage(cache_folder()).free
        if room.spare < 0 or free < room.least_free:
            room.spare = _sweep(path, free)
            room.least_free = free - room.spare
    return True


def _write(descriptor: int, content: bytes | Callable[[BinaryIO], object]) -> int:
    """Fill and close a file, and return its size."""
    if callable(content):
        with open(descriptor, "wb") as file:
            content(file)
            return file.tell()
    try:  # a file object makes several more system calls, and each gives up the GIL
        rest = memoryview(content)
        while rest:
            rest = rest[os.write(descriptor, rest) :]
    finally:
        os.close(descriptor)
    return len(content)


def _hold(path: str, content: bytes) -> None:
    """Keep a block that could not be written in memory, in place of the oldest."""
    with _shelf.lock:
        held = _shelf.in_memory
        excess = sum(map(len, held.values())) + len(content) - _MEMORY_BYTES
        while held and excess > 0:
            excess -= len(held.pop(next(iter(held))))
        held[path] = content


def _sweep(newest: str, free: int) -> float:
    """Remove the blocks longest unused, to keep the bound and leave half the free disk.

    Return how many more bytes would have fitted.
    """
    blocks = sorted((found.st_mtime, found.st_size, path) for path, found in files_of(BLOCKS))
    total = sum(size for _, size, _ in blocks)
    excess = total - min(limit(), (total + free) // 2) * 0.9
    spare = max(-excess, 0)
    for used, size, path in blocks:
        unfinished = path.endswith((".tmp", ".lock"))
        if used < time.time() - _ABANDONED if unfinished else excess > 0 and path != newest:
            remove(path)
            excess -= size
            with suppress(OSError):
                os.rmdir(os.path.dirname(path))
    return spare
