"""The iterator over one epoch of a loader."""

import os
from functools import partial
from time import perf_counter
from typing import Any, Protocol, Self

from pixelmill.dataset.loader.fetcher import Outcome
from pixelmill.dataset.loader.run import Run
from pixelmill.dataset.loader.state import Position
from pixelmill.transforms.engine.finalizers import on_drop
from pixelmill.transforms.engine.workers import Stopped

Item = dict[str, Any]


class Owner(Protocol):
    """What holds the state of an iteration."""

    def begin_run(self, at: Position | None) -> Run:
        """Start at a position, or else the next epoch."""

    def deliver_item(self, outcome: Outcome, after: Position) -> Item | None:
        """Record that the reader has come to a position, and return the item before it, if any."""


class EpochIterator:
    """The items of one epoch. Its workers stop when it ends, fails, is closed or is dropped."""

    def __init__(self, owner: Owner) -> None:
        self._guard: object = None
        self._owner = owner
        self._run: Run | None = None
        self._closed = False
        self._handed_out: float | None = None

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Item:
        asked = perf_counter()
        try:
            item = None
            while item is None:
                item = self._next()
            self._count_time(asked)
        except Stopped:  # it has ended, or was closed, perhaps from another thread
            self.close()
            raise StopIteration from None
        except BaseException as error:
            self.close()
            if isinstance(error, StopIteration):  # it would pass for the end of the epoch
                raise RuntimeError("a function in the dataset raised StopIteration") from error
            raise
        return item

    def close(self, patience: float | None = None) -> None:
        """Stop the workers after the images in hand, and wait for them."""
        if self._run:
            self._run.close(patience)
        self._closed = True

    def rewind(self) -> None:
        """Forget the epoch under way, so that the next item is the first of a new run."""
        if self._run:
            self._run.close()
        self._run = None

    def _next(self) -> Item | None:
        if self._closed:
            raise Stopped
        run = self._run
        if run is None or run.pid != os.getpid():  # a fork takes no threads along
            run = self._run = self._owner.begin_run(run.at if run else None)
            # The garbage collector may call this while its thread holds a lock that a worker needs.
            self._guard = on_drop(partial(run.close, patience=1.0))
        item = self._owner.deliver_item(run.next_outcome(), run.at)
        if run.has_ended:
            self.close()
        return item

    def _count_time(self, asked: float) -> None:
        assert self._run
        away, self._handed_out = asked - (self._handed_out or asked), perf_counter()
        self._run.workers.clock.add(consuming=away, waiting=self._handed_out - asked)
