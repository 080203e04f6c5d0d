"""The stage that stacks samples."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import KW_ONLY, replace
from functools import partial
from typing import Any

import numpy as np

from pixelmill.dataset.core.bad_samples import BadSamples
from pixelmill.dataset.core.base import Dataset, step
from pixelmill.dataset.core.epoch import Streamed
from pixelmill.dataset.core.request import Request, Rows
from pixelmill.dataset.core.stage import Stage
from pixelmill.dataset.stages.combine import Combine
from pixelmill.dataset.stages.concat_columns import require_batchable
from pixelmill.transforms.core.cached import cached_property
from pixelmill.transforms.core.errors import DataError, ParameterError
from pixelmill.transforms.core.params import Late, PositiveInt
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.core.small_arrays import arange
from pixelmill.transforms.core.spec import UNKNOWN
from pixelmill.transforms.engine.batch import Sink
from pixelmill.transforms.engine.collate import ClashError, Collate, Collator, NothingLeftError
from pixelmill.transforms.engine.collate_function import FunctionCollator
from pixelmill.transforms.engine.collate_pad import Fills, pad_batch, padded_schema


@step("batch")
class Batching(Stage):
    """See `Dataset.batch`."""

    size: PositiveInt
    drop_remainder: bool = False
    collate: Collate | Callable[..., Mapping[str, Any]] = "stack"
    _: KW_ONLY
    fill: Late[Fills] = 0

    def validate(self) -> None:
        if self.data.full_batch_size:
            raise ParameterError("batch: the data is in batches already; keep one batch stage")
        if self.fill != 0 and self.collate != "pad":
            self._refuse("collate", "'pad', since fill is given")
        self.sample_schema  # noqa: B018 (a chain that cannot work fails here)
        self._require_whole_steps(1)  # the ranks may not be known yet

    def _require_whole_steps(self, ranks: int) -> None:
        if self.group_size % (step := ranks * self.size):
            of = f"{ranks} ranks times a batch of {self.size}" if ranks > 1 else "the batch size"
            raise ParameterError(
                f"batch: a step of {step} samples ({of}) must divide group's size, "
                f"{self.group_size}, or it would hold two shapes. Change the batch size, or make "
                f"group's size a multiple of {step}. To resume from a state, keep group's size."
            )

    @cached_property
    def _checked(self) -> Dataset:
        self._require_whole_steps(self.shard_ranks[1])
        if self.size > 1:
            require_batchable(self.data)  # on first use, as it may have to read files
        return self.data

    def __len__(self) -> int:
        whole, remainder = divmod(len(self._checked), self.size)
        return whole + (remainder > 0 and not self.drop_remainder)

    @cached_property
    def sample_schema(self) -> Schema:
        before = self.data.sample_schema
        if callable(self.collate):
            return replace(before, columns={"image": UNKNOWN}, partial=True)
        return padded_schema(before, self.fill) if self.collate == "pad" else before

    def sample_fingerprint(self) -> str:
        # The size of a batch still counts where a function collates.
        if callable(self.collate):
            return replace(self, collate="list").sample_fingerprint()
        return super().sample_fingerprint()

    @cached_property
    def full_batch_size(self) -> int:
        return self.size

    def _rows(self, row: int, streamed: Streamed | None) -> range:
        end = streamed.first + len(streamed.items) if streamed else len(self.data)
        return range(row * self.size, min((row + 1) * self.size, end))

    def parent_requests(self, request: Request) -> Iterator[tuple[Dataset, Request]]:
        # Ranks take the places of an epoch in turn, those of batches as well as those of samples.
        stride = self.shard_ranks[1]
        for row, place in zip(request.rows.tolist(), request.places.tolist(), strict=True):
            rows = self._rows(row, request.epoch.streamed)
            slots = arange(len(rows))
            places = self.epoch_place(place // stride * self.size + slots)
            yield self.data, Request(rows.start + slots, places, slots, request.epoch)

    def fetch_rows(self, request: Request, sink: Sink) -> None:
        epoch, bad_samples = request.epoch, request.epoch.bad_samples
        inner = replace(epoch, bad_samples=None) if bad_samples else epoch
        ((_, samples),) = self.parent_requests(request._replace(epoch=inner))
        rows, places, slots, _ = samples

        def produce(slots: Rows, sink: Sink) -> None:
            wanted = samples if len(slots) == len(rows) else samples.part(slots)
            for part in with_replacements(self.data, wanted, bad_samples):
                self.data.fetch_rows(part, sink)

        wanted = np.array(bad_samples.slots(len(rows)), np.int64) if bad_samples else slots
        if not len(wanted):
            raise NothingLeftError
        note = partial(note_failure, self.data, samples, bad_samples) if bad_samples else None
        collator = (
            FunctionCollator(self.collate, wanted, epoch.context, "stack", note)
            if callable(self.collate)
            else Collator(wanted, epoch.context, self.collate, note)
        )
        try:
            batch = collator.gather(produce, self.data.rows_per_fetch)
        except ClashError as error:
            if self.group_size:
                error.add_note(
                    "group gives a run one shape only if its op is then passed to map, and if the "
                    "columns width and height, where there are any, are the upright image's."
                )
            raise
        if self.collate == "pad":
            pad_batch(batch, self.fill)
        batch.places = places if batch.count == len(rows) else places[batch.slots]
        sink(batch)


def with_replacements(
    data: Dataset, request: Request, bad_samples: BadSamples | None
) -> Iterator[Request]:
    """Yield a request in parts, in which a slot that has failed asks for another sample."""
    if not (bad_samples and bad_samples.failures):
        yield request
        return
    attempts = np.array([bad_samples.failures[slot] for slot in request.slots.tolist()])
    for attempt, part in request.groups(attempts):
        if attempt:
            rows, places = part.rows.tolist(), part.places.tolist()
            for at, slot in enumerate(part.slots.tolist()):
                if slot in bad_samples.lost:
                    draw = bad_samples.draw(slot, places[at])
                    rows[at] = data.spare_row(draw, rows[at], part.epoch)
            part = part._replace(rows=np.array(rows), epoch=part.epoch.retry(attempt))
        yield part


def note_failure(
    data: Dataset, request: Request, bad_samples: BadSamples, slot: int, error: DataError
) -> bool:
    """Record a slot's failure, and say whether to try it again. A bad partner costs no sample."""
    if not any(isinstance(stage, Combine) for stage in data.random_stages):
        return bad_samples.note(slot, error)
    (own,) = with_replacements(data, request.part(request.slots == slot), bad_samples)
    alone = own.epoch.without_partners()
    try:
        data.fetch_one(own.rows.item(), own.places.item(), alone).export(final=False)
    except DataError as own_error:
        return bad_samples.note(slot, own_error)
    return bad_samples.note(slot, error, of_partner=True)
