"""Looks at and reads any location, through the store that holds it."""

import os
import re
from typing import BinaryIO

from pixelmill.dataset.storage.downloads import fetch_run
from pixelmill.dataset.storage.listings import Learnt, Listings, listed_stamp
from pixelmill.dataset.storage.local import LocalStore
from pixelmill.dataset.storage.locations import is_url, is_web, join, normal, shown
from pixelmill.dataset.storage.remote import RemoteStore
from pixelmill.dataset.storage.store import Span, Status, Store, changed
from pixelmill.dataset.storage.zips import ZipStore

_ARCHIVE = re.compile(r"\.zip(?=/)", re.I)
_LOCAL, _REMOTE = LocalStore(), RemoteStore()

# The archives that have been opened, and those of them that were looked at since `refresh`.
_archives: dict[str, ZipStore] = {}
_current: set[str] = set()


def _store(location: str, *, looks: bool = False) -> Store:
    """Return the store of a location. If it `looks`, a local archive may be of a new version."""
    store: Store = _REMOTE if is_url(location) else _LOCAL
    for ending in _ARCHIVE.finditer(location.partition("?")[0] if is_web(location) else location):
        archive = location[: ending.end()]
        if archive not in _current or (looks and store is _LOCAL):
            if store.kind(archive) != "file":
                continue
            _open_archive(store, archive)
        store = _archives[archive]
    return store


def _open_archive(outer: Store, archive: str) -> None:
    stamp = outer.status(archive).stamp
    known = _archives.get(archive)
    if not (known and known.stamp == stamp and known.outer is outer):
        _archives[archive] = ZipStore(outer, archive, stamp)
    _current.add(archive)


def is_local(location: str) -> bool:
    """Say whether the system itself can open a location and all below it: no URL, and no zip."""
    archives = (location[: ending.end()] for ending in _ARCHIVE.finditer(location + "/"))
    return not is_url(location) and not any(
        archive in _current or os.path.isfile(archive) for archive in archives
    )


def exists(location: str) -> bool:
    """Like `os.path.exists`, which would take a lost mount for a missing file."""
    return bool(_store(location, looks=True).kind(location))


def is_file(location: str) -> bool:
    """Like `exists`, for an ordinary file."""
    return _store(location, looks=True).kind(location) == "file"


def is_folder(location: str) -> bool:
    """Like `exists`, for a folder. A zip archive is both a file and a folder."""
    inside = location and os.path.join(location, "")
    return _store(inside, looks=True).kind(inside) == "folder"


def entries(folder: str) -> list[tuple[str, bool]]:
    """Return each name in a folder, in no order, and whether it is a folder, which a zip is not.

    A bucket is listed once for all that lies below `folder`. Until `refresh`, that also answers
    `exists` and `status` there. A plain web server cannot be listed.
    """
    return _store(folder and os.path.join(folder, ""), looks=True).entries(folder)


def refresh() -> None:
    """Have buckets and archives looked at anew when they are next asked about."""
    _REMOTE.refresh()
    _current.clear()


def settle() -> Learnt:
    """Return what has been listed since `refresh`, in the form that a source keeps."""
    listings, _REMOTE.listings = _REMOTE.listings, Listings()
    return Learnt(listings)


def status(location: str) -> Status:
    """Return a file's size and stamp."""
    return _store(location, looks=True).status(location)


def read(location: str, start: int = 0, size: int | None = None, stamp: str | None = None) -> bytes:
    """Return a file, or `size` bytes from `start`, which are fewer only at the file's end.

    With the `stamp` of an earlier `status`, a file that has changed since is a `StorageError`.
    """
    return _store(location).read(Span(location, start, size, stamp))


def check_unchanged(location: str, stamp: str) -> None:
    """Raise `ChangedError` if a file is no longer the one that had a stamp."""
    if _store(location) is _LOCAL:
        read(location, 0, 0, stamp)  # which allows for a new link or owner
    elif status(location).stamp != stamp:
        raise changed(shown(location))


def read_run(location: str, start: int, size: int, stamp: str) -> bytes:
    """Like `read`, for bytes of which parts will be read again, then from the cache folder."""
    span, store = Span(location, start, size, stamp), _store(location)
    return fetch_run(span) if store is _REMOTE else store.read(span)


def open_file(location: str) -> BinaryIO:
    """Open a file for reading. It is buffered, and can seek."""
    return _store(location).open(location)


def stored(span: Span) -> Span:
    """Return the bytes of a file or a URL that reading a span takes: in a zip, the archive's."""
    if span.stamp is None and (stamp := listed_stamp(span.location)):
        return span._replace(stamp=stamp)
    return _store(span.location).stored(span)


def resolve(folder: str, name: str, *, urls: bool = False) -> str:
    """Return the location that a file's content means by `name`, from `folder`.

    Raise `ValueError` if it is a URL and `urls` is false, or if it would lead from a zip archive
    or from a URL to a file of this machine.
    """
    if is_url(name):
        if not urls:
            raise ValueError(f"{shown(name)!r} is a URL, which a file may name only with urls=True")
        return name
    joined = join(folder, name)
    if is_local(folder):
        return joined
    if os.path.isabs(name) or is_local(joined := normal(joined)):
        raise ValueError(f"{name!r} leads out of {shown(folder)!r}, to a file of this machine")
    return joined
