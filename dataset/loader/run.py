"""One epoch under way: its items are made in order, a little ahead of their reader."""

import math
import os
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from pixelmill.dataset.core.base import Dataset
from pixelmill.dataset.core.epoch import Epoch
from pixelmill.dataset.loader.fetcher import Outcome
from pixelmill.dataset.loader.read_ahead import ReadAhead, Readers
from pixelmill.dataset.loader.state import Position
from pixelmill.dataset.loader.streaming import Portion, StreamReader
from pixelmill.transforms.engine.workers import Stopped, Task

# Threads that share a batch take the GIL more often, so each gets up to this much of its own.
_SAMPLES_EACH, _BYTES_EACH = 64, 64 << 20
# A reader waits for the first items of an epoch, however fast they are made.
_USUAL_WAITS = 2

# An item's outcome and the position after it, or None beyond the end of a stream.
Made = tuple[Outcome, Position] | None


class Run:
    """Makes the items of `data` from a position, with `ahead` more of them under way.

    A few batches cannot keep many threads busy. So unless `ahead` is 0, it grows each time that
    the reader has to wait, up to about a batch for each thread.

    Rows take turns among `epochs`, which differ only in their process, and `readers` reach those
    processes' sources. `on_close` is told whether the run has ended with no work left.
    """

    def __init__(
        self,
        data: Dataset,
        make: Callable[[int, Epoch], Outcome],
        epochs: list[Epoch],
        at: Position,
        ahead: int,
        readers: Sequence[Readers] = (),
        on_close: Callable[[bool], None] | None = None,
    ) -> None:
        self.at, self.pid, self.workers = at, os.getpid(), epochs[0].workers
        self._make, self._epochs, self._ahead, self._on_close = make, epochs, ahead, on_close
        self._waits = 0
        self._stream = StreamReader(data, epochs[0], at) if data.is_stream else None
        self._end = None if self._stream else len(data)
        self._asked = self._first = at.row
        rows, count = range(at.row, self._end or 0), len(epochs)
        self._reading = [
            ReadAhead(data, epochs[n], rows[(n - at.row) % count :: count], *readers[n : n + 1])
            for n in range(count)
        ]
        self._tasks: deque[Task[Made]] = deque()
        self.has_ended = self._end is not None and at.row >= self._end
        if self.has_ended:
            self.at = Position(at.epoch + 1)

    def next_outcome(self) -> Outcome:
        """Return the next item and move `at` past it, or raise `Stopped` at the end."""
        if self.has_ended:
            raise Stopped
        for reading in self._reading:
            reading.advance((self.at.row - self._first + self._ahead) // len(self._reading) + 1)
        if not self.workers.count:
            made = self._work(self.at, self._stream.read if self._stream else None)
        else:
            last = self.at.row + 1 + self._ahead
            for row in range(self._asked, last if self._end is None else min(last, self._end)):
                self._tasks.append(self._submit(row))
                self._asked = row + 1
            must_wait = not self._tasks[0].is_done
            made = self._tasks.popleft().result()
            if must_wait and made:
                self._note_wait(made[0])
        self.has_ended = made is None or made[1].row == self._end
        self.at = Position(self.at.epoch + 1) if made is None or self.has_ended else made[1]
        return Outcome(None) if made is None else made[0]

    def close(self, patience: float | None = None) -> None:
        """Stop the threads after the images in hand, and wait at most `patience` seconds."""
        if self.pid != os.getpid():
            return
        for reading in self._reading:
            reading.close()
        on_close, self._on_close = self._on_close, None
        if on_close:
            on_close(self.has_ended)
        if self._stream:
            self._stream.close()
        self.workers.close(patience)
        self._tasks = deque()

    def _note_wait(self, example: Outcome) -> None:
        self._waits += 1
        if example.item and self._ahead and self._waits > _USUAL_WAITS:
            size = sum(getattr(column, "nbytes", 0) for column in example.item.values())
            share = min(1, _SAMPLES_EACH / example.samples, _BYTES_EACH / max(size, 1))
            most = math.ceil(self.workers.count * share) - 1
            self._ahead = max(self._ahead, min(self._ahead + 1 + self._ahead // 4, most))

    def _submit(self, row: int) -> Task[Made]:
        stream = self._stream
        read = partial(stream.read_later().result, self.workers.check) if stream else None
        return self.workers.submit(partial(self._work, self.at._replace(row=row), read))

    def _work(self, at: Position, read: Callable[[], Portion | None] | None) -> Made:
        epoch, after = self._epochs[at.row % len(self._epochs)], at._replace(row=at.row + 1)
        if read:
            if (portion := read()) is None:
                return None
            epoch, after = replace(epoch, streamed=portion.streamed), portion.after
        return self.workers.clock.timed(self._make, at.row, epoch), after
