"""Fetches the bytes of rows before they are read."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from operator import attrgetter

import numpy as np

from pixelmill.dataset.storage.access import stored
from pixelmill.dataset.storage.downloads import outside_runs
from pixelmill.dataset.storage.fetching import Fetching
from pixelmill.dataset.storage.folder import limit
from pixelmill.dataset.storage.lazy import is_read_by_ranges
from pixelmill.dataset.storage.locations import is_url
from pixelmill.dataset.storage.store import Span, StorageError, size_in
from pixelmill.transforms.core.errors import PixelmillError

# Neighbours share a request up to this size, across gaps that cost less than another request.
_LARGEST_RUN, _LARGEST_GAP = 32 << 20, 1 << 18
_MOST_ROWS = 256
_FIRST = attrgetter("start")


class ReadAhead:
    """Fetches rows of one source. `spans` says what a row needs.

    `size` is about that of all rows. If the cache folder cannot hold as much, rows that are
    fetched alone are not written there: they would be gone before they came again.
    """

    def __init__(self, spans: Callable[[int], Sequence[Span]], size: float = 0) -> None:
        self._spans = spans
        self._fetching = Fetching()
        self._fetching.keeps = size <= limit()
        # What was asked for, and has not yet been turned into spans.
        self._rows: set[int] = set()
        self._waiting: set[range] = set()
        self._runs: list[range] = []  # those that wait, and some that did, in order

    def ask(self, rows: Sequence[int], *, runs: bool = False) -> None:
        """Start fetching rows: each into memory, or each run of them into the cache folder."""
        if not runs:
            self._rows.update(rows)
            self._fetching.later([partial(self._start_row, row) for row in rows])
            return
        found = list(_neighbours(rows))
        self._runs = sorted([*filter(self._waiting.__contains__, self._runs), *found], key=_FIRST)
        self._waiting.update(found)
        self._fetching.later([partial(self._start_run, run) for run in found])

    def reach(self, rows: Iterable[int]) -> None:
        """Note that rows are about to be read. Those that wait for their turn are started now."""
        if self._rows or self._waiting:
            for row in rows:
                self._start_row(row)

    def stop(self) -> None:
        """Forget all that was asked for, and free its memory."""
        self._rows, self._runs, self._waiting = set(), [], set()
        self._fetching.stop()

    def _start_row(self, row: int) -> None:
        runs = self._runs
        at = bisect_right(runs, row, key=_FIRST)
        for run in runs[max(at - 2, 0) : at]:
            if row in run:
                self._start_run(run)
        if row in self._rows:
            spans = self._remote_spans([row])
            if row in self._rows:
                self._fetching.add(spans)
                self._rows.discard(row)

    def _start_run(self, run: range) -> None:
        if run in self._waiting:
            spans = _joined(outside_runs(self._remote_spans(run)))
            if run in self._waiting:
                self._fetching.add(spans, runs=True)
                self._waiting.discard(run)

    def _remote_spans(self, rows: Iterable[int]) -> list[Span]:
        found = []
        for row in rows:
            try:
                found += [stored(span) for span in self._spans(row) if not is_read_by_ranges(span)]
            except StorageError:  # reading the row meets it again, as it does a bad sample
                break
            except (PixelmillError, OSError, ValueError):
                continue
        return [span for span in found if span.size != 0 and is_url(span.location)]


def _neighbours(rows: Sequence[int]) -> Iterator[range]:
    for part in np.split(np.array(rows), np.flatnonzero(np.diff(rows) != 1) + 1) if rows else ():
        for start in range(part[0], part[-1] + 1, _MOST_ROWS):
            yield range(start, min(start + _MOST_ROWS, part[-1] + 1))


def _joined(spans: list[Span]) -> list[Span]:
    """Return few spans that cover the stamped ones, which alone the cache folder can keep."""
    sized = {
        span._replace(size=span.size or size_in(span.stamp) - span.start)
        for span in spans
        if span.stamp
    }
    joined: list[Span] = []
    for span in sorted(sized):
        last = joined[-1] if joined else None
        if last and last.location == span.location:
            size = max(span.start + (span.size or 0) - last.start, last.size or 0)
            if span.start - last.start - (last.size or 0) <= _LARGEST_GAP and size <= _LARGEST_RUN:
                joined[-1] = last._replace(size=size)
                continue
        joined.append(span)
    return joined
