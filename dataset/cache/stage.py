"""The stage that keeps samples, so that the work before it is done once."""

from dataclasses import KW_ONLY
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from pixelmill.dataset.cache.entries import Entry, samples_of
from pixelmill.dataset.cache.stores import Directory, Memory
from pixelmill.dataset.core.base import step
from pixelmill.dataset.core.epoch import Epoch
from pixelmill.dataset.core.request import Request
from pixelmill.dataset.core.stage import Stage
from pixelmill.dataset.order.epochs import require_one_order
from pixelmill.dataset.stages.map import crossing_of
from pixelmill.transforms.core.cached import cached_property
from pixelmill.transforms.core.config import call_text
from pixelmill.transforms.core.errors import ParameterError
from pixelmill.transforms.core.params import Count, Late, PathText
from pixelmill.transforms.engine.batch import Batch, Sink
from pixelmill.transforms.engine.computing import computed_rows
from pixelmill.transforms.program.images import Images

if TYPE_CHECKING:
    from pixelmill.dataset.cache.shared import SharedMemory


@step("cache")
class Cache(Stage):
    """See `Dataset.cache`."""

    max_bytes: Count | None = None
    directory: PathText | None = None
    _: KW_ONLY
    key: Late[str | int | None] = None

    def validate(self) -> None:
        require_one_order(self.data, self.name)
        if self.data.random_stages:
            stage = self.data.random_stages[0]
            raise ParameterError(
                f"cache: would freeze the random {call_text(stage, stage.name)}, "
                "so that every epoch had the same draws. Put cache() before the first random op, "
                "as in map(T.Decode()).cache().map(augment)."
            )
        if crossing := crossing_of(self.data):
            raise ParameterError(
                f"cache: keeps arrays, and not the tensors of {crossing.name}. "
                f"Put cache() before {crossing.name}."
            )

    @cached_property
    def _store(self) -> "Memory | SharedMemory | Directory":
        if self.directory is None:
            return Memory(self.max_bytes)
        return Directory(self.directory, self.data, self.max_bytes, self.key)

    def share_with_processes(self) -> None:
        """Open the store, and move it to where worker processes can reach it."""
        from pixelmill.dataset.cache.shared import SharedMemory

        if isinstance(store := self._store, Memory):
            shared = vars(self)["_store"] = SharedMemory(len(self), self.max_bytes)
            for row, entry in store.hand_over():
                shared.keep(row, entry, None)

    def fetch_rows(self, request: Request, sink: Sink) -> None:
        epoch = request.epoch
        epoch.once(self, lambda _: self._store)  # so that one thread opens it
        if _is_patched(epoch):
            self.data.fetch_rows(request, partial(_pass_on, sink=sink))
        elif len(request.rows) > 1 and self.directory is not None:  # each entry is a file to read
            epoch.workers.share(partial(self.fetch_rows, sink=sink), request.each())
        else:
            entries = self._store.find(request.rows.tolist(), epoch)
            found = np.array([entry is not None for entry in entries])
            if found.any():
                self._hand_on(list(filter(None, entries)), request.part(found), sink)
            if not found.all():
                self._make(request.part(~found), sink)

    def missing(self, request: Request) -> Request:
        """Return the part of a request that will have to be made."""
        store = request.epoch.once(self, lambda _: self._store)
        return request.part(~np.fromiter(map(store.has, request.rows.tolist()), bool))

    def _make(self, request: Request, sink: Sink) -> None:
        epoch, store = request.epoch, self._store
        if store.is_full:
            self.data.fetch_rows(request, partial(_pass_on, sink=sink))
            return
        # First, in case a file changes meanwhile. A row below zero is of another rank's share.
        stamps = {row: store.stamp(row, epoch) for row in request.rows.tolist() if row >= 0}

        def keep(batch: Batch) -> None:
            if store.is_full or _is_patched(epoch):
                _pass_on(batch, sink)
                return
            part = request.part_for(batch)
            entries = [
                Entry.of(row) for row in ([batch] if batch.stacked else computed_rows(batch))
            ]
            for row, entry in zip(part.rows.tolist(), entries, strict=True):
                if row in stamps:
                    store.keep(row, entry, stamps[row])
            self._hand_on(entries, part, sink)

        self.data.fetch_rows(request, keep)

    def _hand_on(self, entries: list[Entry], request: Request, sink: Sink) -> None:
        if self.full_batch_size:
            batch = entries[0].batch(request.epoch.context)
            first = request.places.item() // self.shard_ranks[1] * self.full_batch_size
            batch.places = self.epoch_place(first + batch.slots)
            sink(batch)
            return
        forms: dict[Any, list[int]] = {}
        for number, form in enumerate([entry.form for entry in entries]):
            forms.setdefault(form, []).append(number)
        for numbers in forms.values():
            alike = [entries[number] for number in numbers]
            sink(samples_of(alike, request.slots[numbers], request.epoch.context))

    def sample_fingerprint(self) -> str:
        return self.data.sample_fingerprint()


def _pass_on(batch: Batch, sink: Sink) -> None:
    """Hand on samples that are not kept, to give the pixels that kept ones would."""
    for column in batch.columns.values():
        if isinstance(column, Images):
            column.draft = False
    sink(batch)


def _is_patched(epoch: Epoch) -> bool:
    """Say whether the batch in the making has had samples left out or replaced."""
    return bool(epoch.bad_samples and epoch.bad_samples.failures)
