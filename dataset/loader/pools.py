"""Runs a loader's epochs on worker processes, which it keeps from one epoch to the next."""

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from pixelmill.dataset.cache.stage import Cache
from pixelmill.dataset.core.base import Dataset
from pixelmill.dataset.core.epoch import Epoch
from pixelmill.dataset.loader.fetcher import Fetcher, Outcome
from pixelmill.dataset.loader.run import Run
from pixelmill.dataset.loader.state import Position
from pixelmill.dataset.processes.division import divide, uses_device
from pixelmill.dataset.processes.pool import Pool, Process
from pixelmill.dataset.sources.source import Source
from pixelmill.transforms.engine.workers import Workers


class _Started(NamedTuple):
    data: Dataset
    pool: Pool
    make: Callable[[int, Epoch], Outcome]


class _SourceInWorker(NamedTuple):
    process: Process
    source: Source[Any]

    def read_ahead(self, rows: Iterable[int], *, runs: bool = False) -> None:
        self.process.command(self.source, "read_ahead", rows, runs=runs)

    def stop_reading_ahead(self) -> None:
        self.process.command(self.source, "stop_reading_ahead")


class Pools:
    """A loader's processes. Those of an epoch that was left in the middle are not used again."""

    def __init__(self, processes: int, prefetch: int) -> None:
        self._processes, self._prefetch = processes, max(prefetch, 1)
        self._idle: list[_Started] = []
        self._ever_started = 0

    def begin_run(self, fetcher: Fetcher, epoch: Epoch, at: Position) -> Run:
        """Start an epoch, with its workers divided among the processes."""
        count, data, own = self._processes, fetcher.data, epoch.workers
        threads = [max((own.count + number) // count, 1) for number in range(count)]
        # Without batches to share, a process's threads need samples of their own to work on.
        each = self._prefetch * (1 if data.full_batch_size else max(threads))
        started = self._idle.pop() if self._idle else None
        if not (started and started.data is data and started.pool.pid == os.getpid()):
            started = _start(fetcher, epoch, threads, each + 1, self._ever_started)
            self._ever_started += count
        started.pool.begin_epoch()
        # These threads only wait for the processes, unless steps follow `ToDevice`.
        epoch = replace(epoch, workers=Workers(count * each + 1, own.buffers, own.clock))
        epochs = [epoch.on_process(process) for process in started.pool.processes]
        readers = [partial(_SourceInWorker, process) for process in started.pool.processes]
        on_close = partial(self._end_run, started)
        return Run(data, started.make, epochs, at, count * each, readers, on_close)

    def close(self) -> None:
        """End the processes that no epoch is using."""
        while self._idle:
            self._idle.pop().pool.close()

    def _end_run(self, started: _Started, has_ended: bool) -> None:
        if has_ended and not self._idle:
            self._idle.append(started)
        else:
            started.pool.close()


def _start(
    fetcher: Fetcher, epoch: Epoch, threads: list[int], channels: int, first: int
) -> _Started:
    data = fetcher.data
    for stage in data.walk_chain():
        if isinstance(stage, Cache):
            stage.share_with_processes()
    sources = [part for part in data.walk_chain() if isinstance(part, Source)]
    work: Fetcher | list[Dataset] = fetcher
    make = _make_in_worker
    if uses_device(data):
        rest, work = divide(data)
        make = replace(fetcher, data=rest).make
    return _Started(data, Pool(work, sources, epoch.crop_index, threads, channels, first), make)


def _make_in_worker(row: int, epoch: Epoch) -> Outcome:
    outcome: Outcome = epoch.process.call(_make, epoch, row)
    return outcome


def _make(fetcher: Fetcher, epoch: Epoch, row: int) -> Outcome:
    return fetcher.make(row, epoch)
