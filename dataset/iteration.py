"""Runs one epoch on a pool of threads, in order and a little ahead of its reader."""

import os
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any, Self

from pixelmill.dataset.base import Dataset
from pixelmill.dataset.epoch import Epoch
from pixelmill.transforms.workers import Stopped

Item = dict[str, Any]


class EpochIterator:
    """The items of one epoch. Its threads stop when it ends, fails, is closed or is dropped."""

    def __init__(self, data: Dataset, prefetch: int, begin: Callable[[], Epoch]) -> None:
        self._data = data
        self._prefetch = prefetch
        self._begin = begin
        self._epoch: Epoch | None = None
        self._pid = os.getpid()
        self._row = 0
        self._ahead: deque[Future[Item]] = deque()
        self._closed = False

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Item:
        if self._closed:
            raise StopIteration
        try:
            return self._next()
        except Stopped:  # closed from another thread
            raise StopIteration from None
        except BaseException:
            self.close()
            raise

    def close(self, patience: float | None = None) -> None:
        """Stop the threads after their current sample, and wait for them."""
        self._closed = True
        if self._epoch and self._pid == os.getpid():
            self._epoch.workers.close(patience)
        self._ahead = deque()

    def __del__(self) -> None:
        # The garbage collector may call this while its thread holds a lock that a worker needs.
        self.close(patience=1.0)

    def _next(self) -> Item:
        epoch = self._running_epoch()
        if self._row >= len(self._data):
            raise StopIteration
        if not epoch.workers.count:
            item = self._data._item(self._row, epoch)
        else:
            # Without batches to share, the threads need samples of their own to work on.
            waiting = self._prefetch * (1 if self._data._batch_size else epoch.workers.count)
            ahead = self._ahead
            for row in range(self._row + len(ahead), min(self._row + 1 + waiting, len(self._data))):
                ahead.append(epoch.workers.submit(partial(self._data._item, row, epoch)))
            item = ahead.popleft().result()
        self._row += 1
        if self._row == len(self._data):
            self.close()
        return item

    def _running_epoch(self) -> Epoch:
        if self._epoch is None:
            self._epoch = self._begin()
        elif self._pid != os.getpid():  # a fork takes no threads along
            self._epoch, self._ahead = self._epoch.restarted(), deque()
        self._pid = os.getpid()
        return self._epoch
