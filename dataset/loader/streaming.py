"""Reads a stream on a thread of its own, a batch at a time, and applies its filters."""

from dataclasses import replace
from functools import partial
from time import perf_counter
from typing import Any, NamedTuple

from pixelmill.dataset.core.base import Dataset
from pixelmill.dataset.core.epoch import Epoch, Streamed
from pixelmill.dataset.loader.state import Position
from pixelmill.dataset.order.parts import Filter
from pixelmill.dataset.sources.stream import OpenStream, Stream
from pixelmill.dataset.stages.batch import Batching
from pixelmill.transforms.core.errors import DataError
from pixelmill.transforms.engine.workers import Task, Workers


class Portion(NamedTuple):
    """The items for one row, and the position after them."""

    streamed: Streamed
    after: Position


class StreamReader:
    """Reads the rows of an epoch in turn, from a position."""

    def __init__(self, data: Dataset, epoch: Epoch, at: Position) -> None:
        stages = list(data.walk_chain())
        self._source = next(stage for stage in stages if isinstance(stage, Stream))
        self._filters = [stage for stage in reversed(stages) if isinstance(stage, Filter)]
        self._size = data.full_batch_size or 1
        drops = any(isinstance(stage, Batching) and stage.drop_remainder for stage in stages)
        self._fewest = self._size if drops else 1
        self._epoch, self._at = epoch, at
        self._open: OpenStream | None = None
        self._has_ended = False
        # The same one all along, as some iterables hold what belongs to a thread.
        self._thread = Workers(1, idle_seconds=None)

    def read_later(self) -> Task[Portion | None]:
        """Have the next row read, after those that were asked for before."""
        return self._thread.submit(self.read)

    def read(self) -> Portion | None:
        """Return the next row's items, or None at the end."""
        if self._has_ended:
            return None
        self._has_ended, at = True, self._at  # also if it raises
        self._open = self._open or self._source.open_stream(at.epoch, at.samples, at.stream)
        items: list[tuple[int, Any]] = []
        is_whole = True
        while is_whole and (lacking := self._size - len(items)):
            self._thread.check()
            more = self._open.read(lacking)
            items, is_whole = items + self._kept(more), len(more) == lacking
        if len(items) < self._fewest:
            return None
        self._has_ended = not is_whole
        self._at = Position(at.epoch, at.row + 1, 0, self._open.samples, self._open.state())
        return Portion(Streamed(at.row * self._size, items), self._at)

    def close(self) -> None:
        """Stop reading. An iterable that waits for more, such as a queue, is not waited for."""
        self._thread.give_up_at(perf_counter() + 0.2)
        self._thread.close()

    def _kept(self, items: list[tuple[int, Any]]) -> list[tuple[int, Any]]:
        if not self._filters:
            return items
        passed: set[int] = set()
        self._epoch.workers.share(partial(self._judge, passed), items)
        return [item for item in items if item[0] in passed]

    def _judge(self, passed: set[int], item: tuple[int, Any]) -> None:
        epoch = replace(self._epoch, streamed=Streamed(0, [item]))
        try:
            if all(stage.passes_streamed(epoch) for stage in self._filters):
                passed.add(item[0])
        except DataError:  # it fails again in its batch, where `on_error` decides
            passed.add(item[0])
