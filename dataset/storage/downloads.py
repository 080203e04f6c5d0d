"""Bytes from servers, which the cache folder keeps for later epochs, ranks and runs."""

import os
import time
import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from operator import itemgetter

from pixelmill.dataset.storage.blobs import mark_as_used, read_block, write_block
from pixelmill.dataset.storage.buckets import Buckets
from pixelmill.dataset.storage.folder import BLOCKS, building, entry_path
from pixelmill.dataset.storage.hub import Hub
from pixelmill.dataset.storage.locations import is_hub, real, shown
from pixelmill.dataset.storage.store import Client, Span, Status, changed, size_in

CLIENTS: tuple[Client, Client] = Buckets(), Hub()
_MOST_KNOWN = 10_000
# A file's runs are listed at most once in this many seconds. Missing a new one costs a download.
_FRESH = 2
_START, _END = itemgetter(0), itemgetter(1)

# For the folder of each file's runs, the start and end of those that were last seen there. They are
# in order, and none lies within another.
_known: dict[str, list[tuple[int, int]]] = {}
_looked: dict[str, float] = {}
# For files that no listing has stamped, by the hash of the location: the size and checksum that
# they had when first read. This many take about 60 MB.
first_read: dict[int, int] = {}
_MOST_FIRST_READ = 500_000


def client_of(location: str) -> Client:
    """Return the client that reaches a URL."""
    return CLIENTS[is_hub(location)]


def fetch(span: Span, *, keep: bool = True) -> bytes:
    """Return a span from the cache folder, or else from its server."""
    if not span.stamp:
        return _fetch_unstamped(span, keep) if span == Span(span.location) else _download(span)
    start, end = _bounds(span)
    folder = _folder(span)
    alone = f"{folder}.{start}-{end}"
    if (content := _from_runs(folder, _known.get(folder, []), start, end)) is not None:
        return content
    if (content := read_block(alone, 0, end - start)) and len(content) == end - start:
        return content
    if (content := _from_runs(folder, _look(folder), start, end)) is not None:
        return content
    found = _download(span)
    if keep:
        write_block(alone, found)
    return found


def _fetch_unstamped(span: Span, keep: bool) -> bytes:
    """Return a whole file, which must stay what it was when this process first read it."""

    def path(mark: int) -> str:
        return entry_path(BLOCKS, f"{real(span.location)}\0content {mark}")

    def mark_of(content: bytes) -> int:
        return len(content) << 32 | zlib.crc32(content)

    first = first_read.get(key := hash(span.location))
    if first and (content := read_block(path(first), 0, None)) and mark_of(content) == first:
        return content
    mark = mark_of(found := _download(span))
    if first is None and len(first_read) >= _MOST_FIRST_READ:
        return found
    if first_read.setdefault(key, mark) != mark:
        raise changed(shown(span.location))
    if keep:
        write_block(path(mark), found)
    return found


def fetch_run(span: Span, *, wanted: bool = True) -> bytes:
    """Like `fetch`, for a stamped span of which parts will be read. One process downloads it.

    Unless `wanted`, nothing is returned if it is in the cache folder afterwards.
    """
    start, end = _bounds(span)
    folder = _folder(span)
    with building(path := f"{folder}/{start}-{end}"):
        if os.path.exists(path):
            _note(folder, start, end)
        if runs := _reserve(folder, start, end):
            if not wanted:
                return b""
            if (found := _from_runs(folder, runs, start, end)) is not None:
                return found
        content = _download(span)
        if is_kept := write_block(path, content):
            _note(folder, start, end)
    return b"" if is_kept and not wanted else content


def is_in_run(span: Span) -> bool:
    """Say whether a span lay in one of the cache folder's runs when they were last seen."""
    return bool(span.stamp) and _cover(_known.get(_folder(span), []), *_bounds(span)) is not None


def outside_runs(spans: list[Span]) -> list[Span]:
    """Return those of the spans that the cache folder's runs do not hold. The others will stay."""
    mark = cache(mark_as_used)  # many spans lie in one run
    return [one for one in spans if not (one.stamp and _reserve(_folder(one), *_bounds(one), mark))]


def _reserve(
    folder: str, start: int, end: int, mark: Callable[[str], bool] = mark_as_used
) -> list[tuple[int, int]] | None:
    """Return runs that hold a range, and make them the last to be removed."""
    runs = _cover(_look(folder), start, end)
    if runs and not all(mark(f"{folder}/{first}-{last}") for first, last in runs):
        _forget(folder)
        return None
    return runs


def _forget(folder: str) -> None:
    """Drop a listing that names runs which have since made room for others."""
    _known.pop(folder, None)
    _looked.pop(folder, None)


def _download(span: Span) -> bytes:
    location, start, size, stamp = span
    if size == 0 or (stamp and start >= size_in(stamp)):
        return b""
    end = None if size is None else start + size
    try:
        content, status = client_of(location).get(location, start, end)
    except EOFError:
        content, status = b"", Status(0, "")
    if stamp and status.stamp != stamp:
        raise changed(shown(location))
    return content


def _bounds(span: Span) -> tuple[int, int]:
    total = size_in(span.stamp or "")
    return span.start, total if span.size is None else min(span.start + span.size, total)


def _folder(span: Span) -> str:
    return entry_path(BLOCKS, f"{real(span.location)}\0{span.stamp}")


def _note(folder: str, start: int, end: int) -> None:
    # On a copy, as other threads read the list. If two note at once, `_look` finds the other.
    _insert(runs := _known.get(folder, []).copy(), start, end)
    _known[folder] = runs


def _insert(runs: list[tuple[int, int]], start: int, end: int) -> None:
    """Add a run in place of those within it, unless it lies within one itself."""
    at = bisect_right(runs, start, key=_START)
    if not at or runs[at - 1][1] < end:
        runs[bisect_left(runs, start, key=_START) : bisect_right(runs, end, key=_END)] = [
            (start, end)
        ]


def _look(folder: str) -> list[tuple[int, int]]:
    if time.monotonic() < _looked.get(folder, 0):
        return _known.get(folder, [])
    names: list[str] = []
    with suppress(OSError):
        names = os.listdir(folder)
    pairs = (name.partition("-") for name in names)
    runs: list[tuple[int, int]] = []
    for start, end in sorted(
        (int(a), int(b)) for a, _, b in pairs if a.isdecimal() and b.isdecimal()
    ):
        _insert(runs, start, end)
    if len(_known) > _MOST_KNOWN:
        _known.clear()
        _looked.clear()
    _known[folder], _looked[folder] = runs, time.monotonic() + _FRESH
    return runs


def _cover(runs: list[tuple[int, int]], start: int, end: int) -> list[tuple[int, int]] | None:
    """Return runs that together hold a range, if there are such."""
    chosen = []
    while start < end:
        at = bisect_right(runs, start, key=_START)
        if not at or (run := runs[at - 1])[1] <= start:
            return None
        chosen.append(run)
        start = run[1]
    return chosen


def _from_runs(folder: str, known: list[tuple[int, int]], start: int, end: int) -> bytes | None:
    if (runs := _cover(known, start, end)) is None:
        return None
    parts = []
    for first, last in runs:
        path, size = f"{folder}/{first}-{last}", min(last, end) - start
        part = read_block(path, start - first, size)
        if part is None:
            _forget(folder)
        if part is None or len(part) != size:
            return None
        parts.append(part)
        start = last
    return b"".join(parts)
