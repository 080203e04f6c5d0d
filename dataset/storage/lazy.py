"""Files that are read when an op needs them."""

import os
from bisect import bisect_right
from contextlib import suppress
from functools import partial

from pixelmill.dataset.storage.access import is_local, read, read_run, status, stored
from pixelmill.dataset.storage.downloads import is_in_run
from pixelmill.dataset.storage.fetching import Fetching, is_asked
from pixelmill.dataset.storage.listings import listed_stamp
from pixelmill.dataset.storage.locations import is_url, shown
from pixelmill.dataset.storage.store import Span, size_in
from pixelmill.dataset.storage.threads import parallel_map
from pixelmill.transforms.codecs.file import LEAST_RANGED_BYTES, Buffer, File, Ranged, is_named_tiff
from pixelmill.transforms.codecs.files import Files

# For files that nobody has read ahead, such as the partners of a mosaic.
_ON_DEMAND = Fetching()
# A smaller TIFF is fetched whole, and ahead of its turn.
_LEAST_REMOTE_BYTES = 4 << 20
# Requests are for whole blocks, which later windows find in the cache folder. They span gaps that
# cost less than another request.
_BLOCK, _LARGEST_GAP, _LARGEST_REQUEST = 1 << 15, 1 << 18, 16 << 20


class StoredFile(File):
    """The bytes of a span, which `path` names for the user."""

    __slots__ = ("span",)

    def __init__(self, path: str, span: Span) -> None:
        self.path, self.span = path, span

    @property
    def size(self) -> int:
        """The number of bytes, or 0 if only reading will tell."""
        return self.span.size or 0

    def announce(self) -> None:
        if is_url(self.span.location):
            with suppress(OSError, ValueError):  # reading it says what is wrong
                if is_read_by_ranges(self.span):
                    return
                span = stored(self.span)
                if span.size != 0 and not is_asked(span) and not is_in_run(span):
                    _ON_DEMAND.add([span])

    def ranged(self) -> Ranged | None:
        if not is_named_tiff(self.path):
            return None
        with self.reading():
            span = _if_large(self.span)
        return span and Ranged(span.size or 0, partial(self._ranges_of, span))

    def _ranges_of(self, span: Span, ranges: list[tuple[int, int]]) -> list[Buffer]:
        location, first, total, stamp = span
        is_remote, runs = is_url(location), list[tuple[int, int]]()
        block, gap = (_BLOCK, _LARGEST_GAP) if is_remote else (1, 0)
        for at, size in sorted(ranges):
            start, end = at - at % block, min(-(-(at + size) // block) * block, total or 0)
            if runs and start <= runs[-1][1] + gap and end - runs[-1][0] <= _LARGEST_REQUEST:
                runs[-1] = runs[-1][0], max(end, runs[-1][1])
            else:
                runs.append((start, end))

        def fetch(run: tuple[int, int]) -> memoryview:
            return memoryview(read_run(location, first + run[0], run[1] - run[0], stamp or ""))

        with self.reading():
            contents = parallel_map(fetch, runs) if is_remote else list(map(fetch, runs))
        starts, parts = [start for start, _ in runs], list[Buffer]()
        for at, size in ranges:
            run = bisect_right(starts, at) - 1
            parts.append(contents[run][at - starts[run] :][:size])
        return parts

    def _content(self) -> bytes:
        content = read(*self.span)
        if len(content) < self.size:
            raise ValueError(f"it ends after {len(content):,} of {self.size:,} bytes")
        return content


def is_read_by_ranges(span: Span) -> bool:
    """Say whether a span is a large TIFF, of which a sample may need only a window."""
    return is_named_tiff(shown(span.location)) and _if_large(span) is not None


def _if_large(span: Span) -> Span | None:
    """Return a span with its size and stamp, if it is too large to be read for a part of it."""
    stamp = span.stamp or listed_stamp(span.location) or status(span.location).stamp
    size = size_in(stamp) - span.start if span.size is None else span.size
    least = _LEAST_REMOTE_BYTES if is_url(span.location) else LEAST_RANGED_BYTES
    return span._replace(size=size, stamp=stamp) if size >= least else None


def file(location: str) -> File:
    """Return the whole file at a location, unread. For a part of one, make a `StoredFile`."""
    if is_local(os.path.dirname(location)):
        return File(location)
    return StoredFile(shown(location), Span(location, stamp=listed_stamp(location)))


def files(locations: list[str]) -> Files:
    """Return a column of whole files. Local ones are read in one native call."""
    joined = "\0".join(locations)
    if "://" not in joined and ".zip" not in joined.lower():
        return Files(locations)
    return Files.of(list(map(file, locations)))
