"""Counts where threads spend their time."""

import threading
from collections import defaultdict
from collections.abc import Callable
from time import perf_counter, thread_time
from typing import Any, TypeVar

R = TypeVar("R")

_PYTHON = "python in "
# The sums of the clock that is timing this thread's work, if one is.
_running = threading.local()


class Clock:
    """Seconds spent on each kind of work, summed over threads."""

    def __init__(self) -> None:
        # Each thread has its own sums, as a lock could be taken along, held, by a fork.
        self._sums: defaultdict[int, dict[str, float]] = defaultdict(dict)

    def add(self, **seconds: float) -> None:
        """Count time that this thread spent."""
        sums = self._sums[threading.get_ident()]
        for kind, spent in seconds.items():
            sums[kind] = sums.get(kind, 0) + spent

    def timed(self, work: Callable[..., R], *arguments: Any) -> R:
        """Do some work, and count its time as "working" and its CPU time as "running"."""
        outer, _running.sums = getattr(_running, "sums", None), self._sums[threading.get_ident()]
        start, cpu_start = perf_counter(), thread_time()
        try:
            return work(*arguments)
        finally:
            _running.sums = outer
            self.add(working=perf_counter() - start, running=thread_time() - cpu_start)

    def totals(self) -> defaultdict[str, float]:
        """Return the seconds spent on each kind of work."""
        totals: defaultdict[str, float] = defaultdict(float)
        for sums in list(self._sums.values()):
            for kind, spent in sums.copy().items():
                totals[kind] += spent
        return totals

    def python_steps(self) -> dict[str, float]:
        """Return the CPU seconds of each step that `time_step` was told of."""
        totals = self.totals().items()
        return {kind.removeprefix(_PYTHON): n for kind, n in totals if kind.startswith(_PYTHON)}


def time_step(step: str, function: Callable[..., R], *arguments: Any) -> R:
    """Call code that may hold the GIL, and count its CPU time under the name of its step."""
    sums = getattr(_running, "sums", None)
    if sums is None:
        return function(*arguments)
    start, kind = thread_time(), _PYTHON + step
    try:
        return function(*arguments)
    finally:
        sums[kind] = sums.get(kind, 0) + thread_time() - start
