"""A `Loader` as Accelerate wants it. Only `to_accelerate` and `feed_trainer` import this."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from functools import partial
from itertools import count
from typing import Any, Self

import torch
from accelerate.data_loader import DataLoaderStateMixin
from accelerate.utils import send_to_device

from pixelmill.dataset.adapters.batches import (
    is_stacked,
    row_count,
    sample_count,
    shard_remainder,
    with_stacked_labels,
)
from pixelmill.dataset.adapters.gathering import RankBatch
from pixelmill.dataset.core.base import Dataset
from pixelmill.dataset.loader.iteration import Item
from pixelmill.dataset.loader.loader import Loader, dataset_of, next_state_of
from pixelmill.transforms.core.errors import DataError, ParameterError


class AccelerateLoader:
    """See `to_accelerate`. It has the methods of a `Loader`.

    `trim` takes rows out of a batch that has the column `padded`, and `finish` then gives the batch
    its last form.
    """

    def __init__(
        self,
        batches: Dataset,
        accelerator: Any,
        options: Mapping[str, Any],
        trim: Callable[[Item], Item] | None,
        finish: Callable[[Item], Item],
    ) -> None:
        self.on_error = options.get("on_error", "raise")
        # Frameworks count an epoch's steps in advance, and "skip" can lose a whole batch.
        replaces = self.on_error in ("skip", "replace")
        options = {**options, "output": "torch"} | ({"on_error": "replace"} if replaces else {})
        self.loader = Loader(batches, **options)
        self.accelerator = accelerator
        self.batch_size = batches.full_batch_size
        self.total_batch_size = self.batch_size * accelerator.num_processes
        self._trim, self._finish = trim, finish
        self._stacks, self._roles = is_stacked(batches), batches.sample_schema.roles
        self._needs_marks = replaces or (
            accelerator.num_processes > 1 and shard_remainder(batches) == "pad"
        )
        # The epoch that was restored from a run with other ranks or batches.
        self._resharded_epoch: int | None = None
        # `skip_first_batches` makes a `DataLoader` of these and `batch_sampler`. With a generator
        # of its own, that draws nothing from torch's, which would change a resumed run's dropout.
        self.dataset = _Samples(sample_count(batches))
        self.collate_fn, self.num_workers, self.prefetch_factor = dict, 0, None
        self.generator = torch.Generator()
        accelerator.gather_for_metrics = partial(_gather_for_metrics, accelerator)

    def __len__(self) -> int:
        return len(self.loader)

    def __iter__(self) -> Iterator[Item]:
        with closing(_Pass(self)) as run:
            yield from map(run.hand_out, run.batches)

    @property
    def batch_sampler(self) -> "_Fetches":
        """What `skip_first_batches` skips through."""
        return _Fetches(self)

    @property
    def sampler(self) -> Any:
        """See `Loader.sampler`."""
        return self.loader.sampler

    @property
    def epoch(self) -> int:
        """The epoch that is under way, or else the next one. A resumed loop starts from it."""
        return int(self.loader.state_dict()["epoch"])

    @property
    def errors(self) -> list[DataError]:
        """See `Loader.errors`."""
        return self.loader.errors

    def set_epoch(self, epoch: int) -> None:
        """See `Loader.set_epoch`."""
        self.loader.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """See `Loader.state_dict`."""
        return self.loader.state_dict()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """See `Loader.load_state_dict`."""
        self.loader.load_state_dict(state)
        own = self.loader.state_dict()
        is_resharded = own.get("start") or (own["position"] and own["data"] != state["data"])
        self._resharded_epoch = own["epoch"] if is_resharded else None

    def stats(self) -> dict[str, Any]:
        """See `Loader.stats`."""
        return self.loader.stats()

    def close(self) -> None:
        """See `Loader.close`."""
        self.loader.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @property
    def is_resharded(self) -> bool:
        """Whether this epoch began with other ranks or batches, so no count of batches fits it."""
        return self._resharded_epoch == self.epoch

    def prepare_batch(self, batch: Item) -> tuple[Item, Any]:
        """Return a batch as the user gets it, and its column `padded` if it has one."""
        if self._stacks:
            batch = with_stacked_labels(batch, self._roles)
        if self._trim and self.has_marks(batch.get("padded")):
            batch = self._trim(batch)
        padded, batch = batch.get("padded"), self._finish(batch)
        if self.accelerator.device_placement:
            batch = send_to_device(batch, self.accelerator.device, self.accelerator.non_blocking)
        return batch, padded

    def has_marks(self, padded: Any) -> bool:
        """Say whether a batch has the column `padded`, and raise if it needed one."""
        if padded is None and self._needs_marks:
            raise ParameterError(
                "Loader: cannot tell samples from padding, since a stage after shard() drops the "
                "column 'padded'. Keep that column, or leave out shard() and batch()."
            )
        return padded is not None


class _Pass(DataLoaderStateMixin):  # type: ignore[misc]
    """One run over an epoch. Until it is closed, Accelerate asks it whether the epoch ends."""

    def __init__(self, owner: AccelerateLoader) -> None:
        self._owner = owner
        self._padded: Any = None
        self._rows = 0  # of the latest batch
        self.loader = owner.loader
        self.gradient_state = owner.accelerator.gradient_state
        self.batches = iter(self.loader)
        self.begin()
        self.remainder = len(owner.dataset) % owner.total_batch_size

    def hand_out(self, batch: Item) -> Item:
        self.end_of_dataloader = self.loader.state_dict()["position"] == 0
        self._rows = row_count(batch)
        batch, self._padded = self._owner.prepare_batch(batch)
        return batch

    def fetch(self, number: int) -> Item:
        """Return the epoch's batch `number`. Those before it are not read."""
        if not self._rows:
            state = self.loader.state_dict()
            position = state["position"] if self._owner.is_resharded else number
            self.loader.load_state_dict(state | {"position": position})
        return self.hand_out(next(self.batches))

    def gather(self, value: Any, as_objects: bool) -> Any:
        owner = self._owner
        padded = self._padded.tolist() if owner.has_marks(self._padded) else [False] * self._rows
        return RankBatch(owner.accelerator, padded, owner.batch_size).gather(value, as_objects)

    def close(self) -> None:
        self.batches.close()
        # Such data is for validation, as a rule, and a resumed run must go through all of it.
        if not dataset_of(self.loader).random_stages:
            self.loader.set_epoch(next_state_of(self.loader)["epoch"])
        self.end()


class _Fetches:
    """Stands for a batch sampler. It gives a function for each batch, so skipping costs nothing."""

    def __init__(self, owner: AccelerateLoader) -> None:
        self._owner = owner

    def __len__(self) -> int:
        return len(self._owner)

    def __iter__(self) -> Iterator[Callable[[], Item]]:
        with closing(_Pass(self._owner)) as run:
            for number in count() if self._owner.is_resharded else range(len(self)):
                yield partial(run.fetch, number)
                if run.end_of_dataloader:
                    return


class _Samples:
    """Stands for a `DataLoader`'s dataset, by whose length frameworks count the samples."""

    def __init__(self, length: int) -> None:
        self._length = length

    def __len__(self) -> int:
        return self._length

    def __getitems__(self, fetch: Callable[[], Item]) -> Item:
        return fetch()


def _gather_for_metrics(accelerator: Any, input_data: Any, use_gather_object: bool = False) -> Any:
    """Take the place of the accelerator's method, which still serves other loaders."""
    run = accelerator.gradient_state.active_dataloader
    if isinstance(run, _Pass):
        return run.gather(input_data, use_gather_object)
    return type(accelerator).gather_for_metrics(accelerator, input_data, use_gather_object)
