"""A dataset as torch's `DataLoader` wants it. Only `to_torch` imports this, and so torch."""

import operator
import weakref
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import torch

from pixelmill.dataset.core.base import Dataset
from pixelmill.dataset.core.epoch import Epoch
from pixelmill.dataset.loader.read_ahead import fetch_at_once
from pixelmill.dataset.loader.under_accelerate import active_accelerate_loader
from pixelmill.transforms.codecs.crop_index import CropIndex
from pixelmill.transforms.core.errors import warn
from pixelmill.transforms.core.params import Count, argument
from pixelmill.transforms.core.pickling import pickle_as
from pixelmill.transforms.engine.cores import default_index_bytes
from pixelmill.transforms.engine.workers import Workers

# Who is making a pass, if not workers, whose marks are higher.
_NOBODY, _MAIN = 0, 1


class Passes:
    """Counts the passes over a dataset, in memory that a `DataLoader`'s workers share.

    torch tells a dataset nothing of epochs. So a pass begins when new workers start, or when a row
    is asked for again. Workers that notice this at once write the same value, and need no lock.
    """

    def __init__(self, length: int) -> None:
        # One word, to be read and written whole: the pass's number, then a mark of its workers.
        self._word = torch.zeros(1, dtype=torch.int64).share_memory_()
        # For each row, a mark of the last pass that asked for it.
        self._asked = torch.zeros(length, dtype=torch.uint8).share_memory_()

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({name: tensor.share_memory_() for name, tensor in state.items()})

    @property
    def number(self) -> int:
        """The number of the latest pass."""
        return int(self._word.item()) >> 32

    def start(self, number: int) -> None:
        """Make the next pass `number`."""
        self._asked.zero_()
        self._word[0] = number << 32

    def of(self, row: int) -> int:
        """Return the number of the pass that is asking for `row`."""
        word, asked = self._word.numpy(), self._asked.numpy()
        last = asked.item(row)
        before: int = word.item()
        number, workers = divmod(before, 1 << 32)
        info = torch.utils.data.get_worker_info()
        ours = _MAIN if info is None else (info.seed - info.id) % 0xFFFFFFFE + 2
        if last == _mark(number) or (info and workers not in (_NOBODY, ours)):
            number += 1
        elif workers != _NOBODY:
            ours = workers  # a look from the main process does not end the workers' pass
        if number << 32 | ours != before:
            word[0] = number << 32 | ours
        asked[row] = _mark(number)
        return number


def _mark(number: int) -> int:
    return number % 255 + 1


class TorchDataset(torch.utils.data.Dataset):  # type: ignore[misc]
    """See `to_torch`."""

    _epoch: Epoch | None
    _workers: Workers
    _crop_index: CropIndex
    _was_told: bool  # the epoch, since Accelerate's last pass began
    _followed: tuple[Any, int] | None  # that pass's loader and epoch

    def __init__(self, data: Dataset, seed: int) -> None:
        self._data = data
        self._seed = seed
        self._passes = Passes(len(data)) if data.random_stages else None
        self._start()

    def __len__(self) -> int:
        self._follow_accelerate()
        return len(self._data)

    def _follow_accelerate(self) -> None:
        """Take the epoch from Accelerate's loader, which does not tell it on a resume or on ranks.

        A sampler asks for the length as a pass starts. Only that call is sure to come in the main
        process, where the loader is, and before any worker's.
        """
        loader = active_accelerate_loader()
        is_ours = getattr(loader, "dataset", None) is self
        if not (self._passes and is_ours) or torch.utils.data.get_worker_info():
            return
        was_told, before = self._was_told, self._followed
        self._was_told, self._followed = False, (weakref.ref(loader), loader.iteration)
        if was_told or before == self._followed or not loader.iteration:
            return
        # Otherwise a count that is behind ours is that of a new loader, and not the epoch.
        if loader.iteration >= self._passes.number or hasattr(loader.batch_sampler, "skip_batches"):
            self._passes.start(loader.iteration)

    def _warn_if_epoch_lost(self, number: int) -> None:
        """Warn of a resumed run in which another dataset hides this one from Accelerate."""
        epoch = getattr(active_accelerate_loader(), "iteration", 0)
        if self._passes and epoch and not number:
            warn(
                f"to_torch: Accelerate is in epoch {epoch}, but has not told this dataset, which "
                "repeats the augmentations of epoch 0. Give the trainer the dataset itself, with "
                "split() or concat() in place of torch's wrappers, and call feed_trainer."
            )

    def __getitem__(self, index: int) -> dict[str, Any]:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[dict[str, Any]]:
        """Return several samples, planned and computed together. A `DataLoader` calls this."""
        everything, items = range(len(self._data)), []
        rows = [everything[operator.index(index)] for index in indices]
        for number, run in groupby(rows, self._passes.of if self._passes else lambda _: 0):
            if self._epoch is None:
                self._warn_if_epoch_lost(number)
            if self._epoch is None or self._epoch.number != number:
                self._epoch = Epoch(number, self._seed, self._workers, self._crop_index)
            items += fetch_at_once(self._data, list(run), self._epoch)
        return items

    def __getstate__(self) -> dict[str, Any]:
        return {"_data": self._data, "_seed": self._seed, "_passes": self._passes}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._start()

    def _start(self) -> None:
        self._epoch = None
        self._was_told = False
        self._followed = None
        self._workers = Workers(0)
        # Workers that are forked share it.
        self._crop_index = CropIndex(default_index_bytes())

    @property
    def classes(self) -> Any:
        """The source's class names."""
        return self._data.classes  # type: ignore[attr-defined]

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch that the next pass gives."""
        epoch = argument("set_epoch", "epoch", epoch, Count)
        if self._passes:
            self._passes.start(epoch)
        self._was_told = True


def unwrap(dataset: TorchDataset) -> tuple[Dataset, int]:
    """Return what `to_torch` was given."""
    return dataset._data, dataset._seed


pickle_as("torch passes", Passes)
pickle_as("torch dataset", TorchDataset)
