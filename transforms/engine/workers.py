"""Threads that start on demand, help with each other's batches, and never outlive the program."""

import atexit
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from time import perf_counter
from typing import Any, Generic, Self, TypeVar

from pixelmill.transforms.core.clock import Clock
from pixelmill.transforms.core.params import Count, argument
from pixelmill.transforms.engine.buffers import Buffers
from pixelmill.transforms.engine.cores import usable_cores
from pixelmill.transforms.engine.finalizers import INTERRUPTS, Living

R = TypeVar("R")

_IDLE_SECONDS = 2.0
# How long a thread, whose read may never end, is waited for after an interrupt, and at the exit.
_INTERRUPTED_SECONDS, _EXIT_SECONDS = 1.0, 2.0
# A loader with many threads has many batches under way. Cutting each finer would only cost the GIL.
_MOST_RUNS = 4
_OPEN: "Living[Workers]" = Living()
# Dropping a `Thread` runs a callback, in which a Ctrl-C would be lost. So a later worker does that.
_RECENT: deque[threading.Thread] = deque(maxlen=1024)


class Stopped(BaseException):
    """Unwinds a worker whose result is no longer wanted."""


class Task(Generic[R]):
    """Work for another thread.

    A `Future` will not do: Ctrl-C can leave its lock held, and then its worker never ends.
    """

    def __init__(self, work: Callable[[], R]) -> None:
        self._work = work
        self._outcome: list[Any] = []
        self._failed = False
        self._unfinished = threading.Lock()
        self._unfinished.acquire()

    def run(self) -> None:
        """Do the work, and keep its result or error."""
        try:
            self._outcome.append(self._work())
        except BaseException as error:
            self._outcome.append(error)
            self._failed = True
        self._unfinished.release()
        del self  # an error's traceback holds this frame, and a cycle would keep its batch alive

    def cancel(self) -> None:
        """End a task that no thread has taken."""
        self._outcome.append(Stopped())
        self._failed = True
        self._unfinished.release()

    @property
    def is_done(self) -> bool:
        """Whether `result` would return at once."""
        return bool(self._outcome)

    def result(self, check: Callable[[], None] = lambda: None) -> R:
        """Wait for the work, and return its result or raise its error. Call this once.

        `check` is called now and then, and may end the wait by raising.
        """
        # Not every system interrupts a wait for a lock, so it is cut into short ones.
        while not self._unfinished.acquire(timeout=0.2):
            check()
        if self._failed:
            raise self._outcome.pop()
        value: R = self._outcome.pop()
        return value


class _Shared:
    """Chunks of work that any thread may claim, in order."""

    def __init__(self, work: Callable[[Any], None], chunks: Sequence[Any]) -> None:
        self.work = work
        self.waiting = deque(enumerate(chunks))
        self.running = 0
        self.errors: dict[int, BaseException] = {}
        # Made only if its owner has to wait for helpers.
        self.finished: threading.Condition | None = None


def worker_count(workers: int | None, caller: str) -> int:
    """Check a user's `workers` argument, and return the number of threads that it asks for."""
    count: int | None = argument(caller, "workers", workers, Count | None)
    return usable_cores() if count is None else count


class Workers:
    """A pool of `count` threads, and the memory that they fill.

    A thread takes a submitted task if there is one, or else helps with a task's shared chunks.
    With `caller_works`, the thread that calls `share` counts as one of them.
    """

    def __init__(
        self,
        count: int,
        buffers: Buffers | None = None,
        clock: Clock | None = None,
        *,
        caller_works: bool = False,
        idle_seconds: float | None = _IDLE_SECONDS,
    ) -> None:
        self.count = count
        self.buffers = buffers or Buffers()
        self.scratch = Buffers()
        self.clock = clock or Clock()
        self._most = self.count - caller_works
        self._idle_seconds = idle_seconds
        # Enter the lock and not the condition, whose Python code Ctrl-C can leave holding it.
        self._lock = threading.RLock()
        self._changed = threading.Condition(self._lock)
        self._tasks: deque[Task[Any]] = deque()
        self._unfinished = 0
        self._shared: list[_Shared] = []
        self._threads: list[threading.Thread] = []
        self._stopped = False
        self._deadline: float | None = None
        _OPEN.add(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def submit(self, work: Callable[[], R]) -> Task[R]:
        """Have a thread run `work`."""
        task = Task(work)
        with self._lock:
            self.check()
            self._tasks.append(task)
            self._unfinished += 1
            self._wake(1)
        return task

    def share(self, work: Callable[[Any], None], chunks: Sequence[Any]) -> None:
        """Run `work` on each chunk, with help. If some fail, raise the first one's error."""
        if self._most < 1 or len(chunks) == 1:
            for chunk in chunks:
                work(chunk)
            return
        shared = _Shared(work, chunks)
        with self._lock:
            self._shared.append(shared)
            self._wake(len(chunks) - 1)
        while self._help(shared):
            pass
        with self._lock:
            self._shared.remove(shared)
            start = perf_counter()
            while shared.running:
                shared.finished = threading.Condition(self._lock)
                shared.finished.wait()
        self.clock.add(working=start - perf_counter())
        try:
            if shared.errors:
                raise shared.errors[min(shared.errors)]
        finally:
            shared.errors.clear()  # as in `Task.run`

    def use_up(self, work: Callable[[Any], None], parts: list[Any]) -> None:
        """Like `share`, but empty the list, so that each part's memory is freed once it is done."""
        waiting = dict(enumerate(parts))
        parts.clear()
        self.share(lambda number: work(waiting.pop(number)), range(len(waiting)))

    def share_rows(self, work: Callable[[slice], None], count: int, most: int) -> None:
        """Run `work` on runs of at most `most` of `count` rows, for the threads to share.

        Each run takes the GIL, so there are few while other tasks keep the threads busy.
        """
        tasks = max(self._unfinished, 1)
        wanted = 2 * self.count // tasks - (tasks > 1 or self.count < 2)
        wanted = min(wanted, _MOST_RUNS) if self._unfinished else wanted
        runs = min(max(-(-count // max(most, 1)), wanted), count)
        edges = [count * number // runs for number in range(runs + 1)]
        self.share(work, list(map(slice, edges, edges[1:])))

    def check(self) -> None:
        """Raise `Stopped` once the pool is closed. Work calls this between samples."""
        if self._stopped:
            raise Stopped

    def close(self, patience: float | None = None) -> None:
        """Stop every thread after the images in hand, and wait at most `patience` seconds for them.

        While an interrupt is being handled the wait is short, and there is none after that.
        """
        if isinstance(sys.exception(), INTERRUPTS):
            self.give_up_at(perf_counter() + _INTERRUPTED_SECONDS)
        deadline = self._deadline or (None if patience is None else perf_counter() + patience)
        with self._lock:
            self._stopped = True
            while self._tasks:
                self._tasks.popleft().cancel()
            self._changed.notify_all()
            threads = list(self._threads)
        if threading.current_thread() not in threads:
            for thread in threads:
                with suppress(RuntimeError):  # Ctrl-C came before it had started
                    thread.join(deadline and max(deadline - perf_counter(), 0))

    def give_up_at(self, deadline: float) -> None:
        """Never wait for the threads beyond a time by `perf_counter`, unless one is already set."""
        self._deadline = self._deadline or deadline

    def _wake(self, wanted: int) -> None:
        if self._stopped:
            return  # `close` would not wait for a thread that started now
        self._changed.notify(wanted)  # each one more would take the GIL only to find no work
        for _ in range(min(wanted, self._most - len(self._threads))):
            # A thread that is not a daemon would block the exit before `atexit` could stop it.
            thread = threading.Thread(target=self._serve, name="pixelmill", daemon=True)
            self._threads.append(thread)
            try:
                thread.start()
            except RuntimeError as error:
                # Ctrl-C while `start` waits for the thread makes it release a lock twice.
                if isinstance(error.__context__, KeyboardInterrupt):
                    raise error.__context__ from None
                raise

    def _serve(self) -> None:
        _RECENT.append(threading.current_thread())
        while work := self._next_work():
            work()
            del work  # or an idle thread would keep its last batch alive

    def _next_work(self) -> Callable[[], Any] | None:
        def unclaimed() -> _Shared | None:
            return next((shared for shared in self._shared if shared.waiting), None)

        with self._lock:
            self._changed.wait_for(
                lambda: self._stopped or self._tasks or unclaimed(), self._idle_seconds
            )
            if self._tasks:
                return partial(self._run, self._tasks.popleft())
            if not self._stopped and (shared := unclaimed()):
                return partial(self.clock.timed, self._help, shared)
            self._threads.remove(threading.current_thread())
            return None

    def _run(self, task: Task[Any]) -> None:
        task.run()
        del task  # as in `Task.run`
        with self._lock:
            self._unfinished -= 1

    def _help(self, shared: _Shared) -> bool:
        with self._lock:
            if not shared.waiting:
                return False
            number, chunk = shared.waiting.popleft()
            shared.running += 1
        try:
            shared.work(chunk)
        except BaseException as error:
            with self._lock:
                shared.errors[number] = error
                shared.waiting.clear()
            if isinstance(error, INTERRUPTS) and threading.current_thread() not in self._threads:
                raise  # without waiting for the other chunks
        finally:
            with self._lock:
                shared.running -= 1
                if shared.finished and not shared.running:
                    shared.finished.notify()
        return True


@atexit.register
def _close_all() -> None:
    # A daemon thread still inside native code when the interpreter ends can abort the process.
    deadline = perf_counter() + _EXIT_SECONDS
    for workers in _OPEN.members():
        workers.give_up_at(deadline)
        workers.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_OPEN.clear)  # their threads stayed with the parent
