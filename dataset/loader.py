"""`Loader`: runs a dataset, epoch after epoch."""

import weakref
from typing import Self

from pixelmill.dataset.base import Dataset
from pixelmill.dataset.epoch import Epoch
from pixelmill.dataset.iteration import EpochIterator
from pixelmill.transforms.buffers import Buffers
from pixelmill.transforms.params import Count, argument
from pixelmill.transforms.workers import Workers, worker_count


class Loader:
    """Iterates over a dataset on threads. Each iteration is the next epoch.

    `workers` is the number of threads: by default one for each usable core, and none with 0.
    The result never depends on it. At most `prefetch` batches wait. `seed` enters every order and
    every draw, so one number makes a run differ.
    """

    def __init__(
        self, data: Dataset, workers: int | None = None, prefetch: int = 2, seed: int = 0
    ) -> None:
        self._data: Dataset = argument("Loader", "data", data, Dataset)
        self._workers = worker_count(workers, "Loader")
        self._prefetch: int = argument("Loader", "prefetch", prefetch, Count)
        self._seed: int = argument("Loader", "seed", seed, int)
        self._next_epoch = 0
        self._buffers = Buffers()
        self._iterators: weakref.WeakSet[EpochIterator] = weakref.WeakSet()

    def __len__(self) -> int:
        return len(self._data)

    def __iter__(self) -> EpochIterator:
        iterator = EpochIterator(self._data, self._prefetch, self._begin)
        self._iterators.add(iterator)
        return iterator

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch that the next iteration gives."""
        self._next_epoch = argument("set_epoch", "epoch", epoch, Count)

    def close(self) -> None:
        """Stop every iteration under way, and free the spare batches. The loader stays usable."""
        for iterator in list(self._iterators):
            iterator.close()
        self._buffers.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _begin(self) -> Epoch:
        # Called at an iterator's first `next`, since frameworks probe a loader with `iter`.
        self._next_epoch += 1
        return Epoch(self._next_epoch - 1, self._seed, Workers(self._workers, self._buffers))
