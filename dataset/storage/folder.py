"""The cache folder, which processes share. All works without it."""

import errno
import fcntl
import hashlib
import os
import shutil
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, lru_cache
from typing import Any, NamedTuple

from pixelmill.dataset.storage.store import setting

# Only these are ours: the user may have named a folder that holds other things too.
INDEXES, BLOCKS = "indexes", "blocks"
_DEFAULT_GB = 20

_building: dict[str, threading.Lock] = {}
os.register_at_fork(after_in_child=_building.clear)


class Usage(NamedTuple):
    """Where the cache is, the bytes that its two parts take, and the bound on `blocks`."""

    folder: str
    indexes: int
    blocks: int
    limit: int


def cache_folder() -> str:
    """Return the cache folder, which need not exist."""
    return os.path.expanduser(os.environ.get("PIXELMILL_CACHE") or _platform_folder())


@cache
def _platform_folder() -> str:
    from platformdirs import user_cache_dir

    return user_cache_dir("pixelmill")


def limit() -> int:
    """Return the most bytes that downloaded and unpacked blocks may take."""
    return int(setting("PIXELMILL_CACHE_GB", _DEFAULT_GB) * 1e9)


def entry_path(part: str, key: str) -> str:
    """Return where the entry for a key belongs. The key itself is written nowhere."""
    return f"{cache_folder()}/{part}/{_name(key)}"


@lru_cache(4096)
def _name(key: str) -> str:
    name = hashlib.sha256(key.encode(errors="surrogatepass")).hexdigest()
    return f"{name[:2]}/{name[2:32]}"


@contextmanager
def in_turn(key: str) -> Iterator[None]:
    """Wait until no other thread works on what `key` names. Look again whether it is done."""
    with _building.setdefault(key, threading.Lock()):
        try:
            yield
        finally:
            _building.pop(key, None)


@contextmanager
def building(path: str) -> Iterator[None]:
    """Wait until no other thread or process builds an entry. A killed one holds nobody up."""
    with in_turn(path), ExitStack() as stack:
        # Without a writable folder, or without locks there, each process builds its own.
        with suppress(OSError):
            stack.callback(os.close, lock := create(f"{path}.lock"))
            fcntl.flock(lock, fcntl.LOCK_EX)
            stack.callback(fcntl.flock, lock, fcntl.LOCK_UN)  # a forked child may have it open
            stack.callback(remove, f"{path}.lock")
        yield


def create(path: str) -> int:
    """Open a file for writing, and make it and its folder if need be."""
    try:
        return os.open(path, os.O_WRONLY | os.O_CREAT, 0o666)
    except FileNotFoundError:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        return os.open(path, os.O_WRONLY | os.O_CREAT, 0o666)


def remove(path: str) -> None:
    """Remove a file, unless another process was first."""
    with suppress(OSError):
        os.unlink(path)


def files_of(part: str) -> Iterator[tuple[str, os.stat_result]]:
    """Yield each file in one part of the cache."""
    for top, _, names in os.walk(os.path.join(cache_folder(), part)):
        for name in names:
            with suppress(OSError):
                yield f"{top}/{name}", os.stat(f"{top}/{name}")


def usage() -> Usage:
    """Return where the cache folder is, and how much it holds."""
    sizes = (sum(found.st_size for _, found in files_of(part)) for part in (INDEXES, BLOCKS))
    return Usage(cache_folder(), next(sizes), next(sizes), limit())


def clear() -> None:
    """Empty the cache folder. A run that is under way makes again what it needs."""
    for part in (INDEXES, BLOCKS):
        shutil.rmtree(os.path.join(cache_folder(), part), onerror=_allow_for_runs)


def _allow_for_runs(function: Any, path: str, failure: Any) -> None:
    """Go on clearing where a run has meanwhile removed a file, or added one."""
    if getattr(failure[1], "errno", None) not in (errno.ENOENT, errno.ENOTEMPTY):
        raise failure[1]
