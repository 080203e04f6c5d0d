"""Threads that fetch spans before they are read, and the memory that holds them until then."""

import copy
import math
import os
import threading
import weakref
from bisect import bisect_left, bisect_right, insort
from collections import OrderedDict, deque
from collections.abc import Callable
from itertools import count
from operator import attrgetter

from pixelmill.dataset.storage.downloads import fetch, fetch_run
from pixelmill.dataset.storage.store import Span

# Bounds on what is under way or unread, and on what has been read, as a sample's next column is.
_UNREAD_BYTES, _READ_BYTES = 256 << 20, 32 << 20
# The first of them starts lower, and doubles whenever a reader has had to wait for lack of room.
# So the first batch has the network to itself, and a quick server takes little memory.
_FIRST_BYTES = 32 << 20
# Runs wait in memory if the cache folder cannot take them.
_RUN_BYTES = 1 << 30
# At 50 ms for a request, this many threads fetch 4,000 samples a second.
_MOST_THREADS = 200
_IDLE_SECONDS = 2
_USUAL_BYTES = 1 << 17
# Once a span that was asked for this much later has been read, an unread one has been passed over.
_PASSED = 1024
_START = attrgetter("span.start")


class _Fetch:
    """One span. The first thread to take `lock` fetches it, and the others wait there."""

    __slots__ = ("content", "error", "is_done", "is_run", "lock", "number", "size", "span")

    def __init__(self, span: Span, number: int, is_run: bool) -> None:
        self.span, self.number, self.is_run = span, number, is_run
        self.size = span.size or _USUAL_BYTES
        self.lock, self.is_done = threading.Lock(), False
        self.content: bytes | None = None
        self.error: Exception | None = None

    def holds(self, span: Span) -> bool:
        own = self.span
        return own.stamp == span.stamp and (
            own.size is None
            or (span.size is not None and span.start + span.size <= own.start + own.size)
        )


class Fetching:
    """Fetches the spans that it is given, and calls jobs that name more while there is room."""

    def __init__(self) -> None:
        # Whether lone spans go to the cache folder too.
        self.keeps = True
        self._reset()
        _living[:] = [*(one for one in _living if one()), weakref.ref(self)]

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._wake = threading.Condition(self._lock)
        self._threads = self._idle = 0
        self._numbers = count()
        self._forget()

    def _forget(self) -> None:
        self._jobs: deque[Callable[[], None]] = deque()
        self._due: deque[_Fetch] = deque()
        self._files: dict[str, list[_Fetch]] = {}
        self._unread, self._read, self._runs = _Held(), _Held(), _Held()
        self._latest = 0
        # The bound on what is unread, and the number of the first fetch that it has held back.
        self._room, self._held_back = _FIRST_BYTES, math.inf

    def stop(self) -> None:
        """Drop all that waits. A request under way is left to finish, and its reply is dropped."""
        with self._lock:
            self._forget()
            self._wake.notify_all()

    def later(self, jobs: list[Callable[[], None]]) -> None:
        """Have jobs called in turn. They may `add` spans, and must raise nothing."""
        with self._lock:
            self._jobs.extend(jobs)
            self._rouse()

    def add(self, spans: list[Span], *, runs: bool = False) -> None:
        """Have spans fetched as soon as can be, unless they already are."""
        with self._lock:
            for span in spans:
                if not self._find(span):
                    one = _Fetch(span, next(self._numbers), runs)
                    insort(self._files.setdefault(span.location, []), one, key=_START)
                    self._unread.add(one)
                    self._due.append(one)
            if threading.current_thread().name != __name__:  # or else it goes on by itself
                self._rouse()

    def take(self, span: Span) -> bytes | None:
        """Return a span that was asked for, once it is there, or raise what its fetch met."""
        if span.location not in self._files:
            return None
        with self._lock:
            if not (one := self._find(span)):
                return None
            if not one.is_done and one.number >= self._held_back:
                self._room, self._held_back = min(2 * self._room, _UNREAD_BYTES), math.inf
                self._rouse()
        self._complete(one)
        with self._lock:
            self._latest = max(self._latest, one.number)
            if self._unread.discard(one):
                self._read.add(one)
                self._trim(self._read, _READ_BYTES)
            if one.error:
                self._drop(one)
            self._rouse()
        if one.error:
            raise copy.copy(one.error)  # each reader marks its own row on it
        start = span.start - one.span.start
        end = None if span.size is None else start + span.size
        return None if one.content is None else one.content[start:end]

    def _find(self, span: Span) -> _Fetch | None:
        known = self._files.get(span.location, [])
        at = bisect_right(known, span.start, key=_START)
        return next((one for one in known[max(at - 2, 0) : at] if one.holds(span)), None)

    def _drop(self, one: _Fetch) -> None:
        if any(held.discard(one) for held in (self._unread, self._read, self._runs)):
            known = self._files[one.span.location]
            del known[known.index(one, bisect_left(known, one.span.start, key=_START))]
            if not known:
                del self._files[one.span.location]

    def _trim(self, held: "_Held", bound: int) -> None:
        while held.size > bound and len(held.fetches) > 1:
            self._drop(next(iter(held.fetches)))

    def _has_work(self) -> bool:
        while self._unread.size >= self._room:
            if (oldest := next(iter(self._unread.fetches))).number > self._latest - _PASSED:
                if self._jobs and self._held_back == math.inf:
                    self._held_back = next(self._numbers)
                return bool(self._due)
            self._drop(oldest)
        return bool(self._due or self._jobs)

    def _rouse(self) -> None:
        """Put one more thread to work, which does the same if work is left."""
        if not self._has_work():
            return
        if self._idle:
            self._wake.notify()
        elif self._threads < _MOST_THREADS:
            self._threads += 1
            # Daemons, so that no program waits for a server in order to end.
            threading.Thread(target=self._work, name=__name__, daemon=True).start()

    def _work(self) -> None:
        while True:
            with self._lock:
                while not self._has_work():
                    self._idle += 1
                    was_woken = self._wake.wait(_IDLE_SECONDS)
                    self._idle -= 1
                    if not ((was_woken and (self._jobs or self._files)) or self._has_work()):
                        self._threads -= 1
                        return
                work = self._due.popleft() if self._due else self._jobs.popleft()
                self._rouse()
            if isinstance(work, _Fetch):
                self._complete(work)
            else:
                work()
            del work

    def _complete(self, one: _Fetch) -> None:
        with one.lock:
            if one.is_done:
                return
            try:
                if one.is_run:
                    one.content = fetch_run(one.span, wanted=False) or None
                else:
                    one.content = fetch(one.span, keep=self.keeps)
            except Exception as error:  # it is the reader's to see
                one.error = error.with_traceback(None)
            one.is_done = True
        with self._lock:
            if one not in self._unread.fetches:
                return
            self._unread.size += (size := len(one.content or b"")) - one.size
            one.size = size
            if one.is_run and one.content:
                self._unread.discard(one)
                self._runs.add(one)
                self._trim(self._runs, _RUN_BYTES)
            elif one.is_run and not one.error:
                self._drop(one)


class _Held:
    """Fetches, the oldest first, and their size."""

    def __init__(self) -> None:
        self.fetches: OrderedDict[_Fetch, None] = OrderedDict()
        self.size = 0

    def add(self, one: _Fetch) -> None:
        self.fetches[one] = None
        self.size += one.size

    def discard(self, one: _Fetch) -> bool:
        if is_held := one in self.fetches:
            del self.fetches[one]
            self.size -= one.size
        return is_held


_living: list["weakref.ref[Fetching]"] = []


def fetched(span: Span) -> bytes | None:
    """Return a span if it is being fetched ahead, or has been."""
    for reference in _living:
        if (fetching := reference()) and (content := fetching.take(span)) is not None:
            return content
    return None


def is_asked(span: Span) -> bool:
    """Say whether `fetched` would have a span."""
    for reference in _living:
        if (fetching := reference()) and span.location in fetching._files:
            with fetching._lock:
                if fetching._find(span):
                    return True
    return False


def _after_fork() -> None:
    for reference in _living:
        if fetching := reference():
            fetching._reset()


os.register_at_fork(after_in_child=_after_fork)
