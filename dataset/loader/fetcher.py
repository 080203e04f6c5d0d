"""Makes one item of an epoch, a batch or a lone sample, whatever becomes of its bad samples."""

from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from pixelmill.dataset.core.bad_samples import BadSamples, HopelessError
from pixelmill.dataset.core.base import Dataset
from pixelmill.dataset.core.epoch import Epoch
from pixelmill.dataset.core.request import Request
from pixelmill.dataset.order.group import Group
from pixelmill.dataset.order.shard import Shard
from pixelmill.dataset.stages.batch import note_failure, with_replacements
from pixelmill.transforms.core.cached import cached_property
from pixelmill.transforms.core.errors import DataError
from pixelmill.transforms.core.rng import key_of
from pixelmill.transforms.engine.batch import Batch, slot_of
from pixelmill.transforms.engine.collate import NothingLeftError

# Keeps the choice of replacements apart from every draw of a stage.
_OWN = -2


class Outcome(NamedTuple):
    """An item, unless all of it was left out, and the bad samples that were met on the way."""

    item: dict[str, Any] | None
    samples: int = 0
    errors: tuple[DataError, ...] = ()
    hopeless: bool = False


@dataclass(frozen=True)
class Fetcher:
    """Makes the items of `data`. A run may pass over `limit` bad samples."""

    data: Dataset
    on_error: str
    limit: int

    @cached_property
    def _pads(self) -> bool:
        return any(
            isinstance(part, Shard | Group) and part.remainder == "pad"
            for part in self.data.walk_chain()
        )

    def make(self, row: int, epoch: Epoch) -> Outcome:
        """Return item `row` of an epoch."""
        if self.on_error == "raise":
            return self._attempt(row, epoch, None)
        key = key_of(epoch.seed, 0, epoch.number, _OWN)
        bad_samples = BadSamples(self.on_error == "replace", key, self.limit)
        try:
            outcome = self._persist(row, epoch, bad_samples)
        except NothingLeftError:
            outcome = Outcome(None)
        except HopelessError:
            outcome = Outcome(None, hopeless=True)
        return outcome._replace(errors=tuple(bad_samples.errors))

    def _persist(self, row: int, epoch: Epoch, bad_samples: BadSamples) -> Outcome:
        size = self.data.full_batch_size
        while True:
            try:
                return self._attempt(
                    row, replace(epoch, bad_samples=bad_samples) if size else epoch, bad_samples
                )
            except DataError as error:
                # The batch stage deals with what precedes it, so this is from an op after it.
                slot = slot_of(error) if size else 0
                if slot is None:
                    raise
                if size:
                    bad_samples.note(slot, error)
                    continue
                request = Request.of(row, self.data.item_place(row), epoch)
                if not note_failure(self.data, request, bad_samples, slot, error):
                    raise NothingLeftError from None

    def _attempt(self, row: int, epoch: Epoch, bad_samples: BadSamples | None) -> Outcome:
        epoch.workers.check()
        request = Request.of(row, self.data.item_place(row), epoch)
        if not self.data.full_batch_size:
            (request,) = with_replacements(self.data, request, bad_samples)
        arrived: list[Batch] = []
        self.data.fetch_rows(request, arrived.append)
        (batch,) = arrived
        # Once a stage has dropped the marks of `shard`, ours alone would pass for all of them.
        if bad_samples and bad_samples.replaces and ("padded" in batch.columns or not self._pads):
            marks = bad_samples.replaced(batch)
            before = batch.value("padded") if "padded" in batch.columns else False
            marks = marks | (before if np.size(before) == np.size(marks) else False)
            batch.columns["padded"] = marks if batch.stacked else [marks]
        start = perf_counter()
        item = batch.export(copy=not batch.stacked)
        epoch.workers.clock.add(computing=perf_counter() - start)
        return Outcome(item, batch.count)
