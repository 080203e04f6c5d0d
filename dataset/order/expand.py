"""The base of the stages that make several samples of each one."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pixelmill.dataset.core.base import Dataset, random_row
from pixelmill.dataset.core.digest import digest
from pixelmill.dataset.core.epoch import Epoch
from pixelmill.dataset.core.request import Request, Rows
from pixelmill.dataset.core.stage import Stage
from pixelmill.dataset.order.epochs import require_all_ranks, require_ungrouped
from pixelmill.transforms.core.cached import cached_property
from pixelmill.transforms.core.errors import DataError, ParameterError, SpecError
from pixelmill.transforms.core.rng import Key
from pixelmill.transforms.engine.batch import Batch, Sink


@dataclass(frozen=True, eq=False, repr=False)
class Expand(Stage):
    """A stage whose rows are the parts of `data`'s samples, sample after sample.

    Write `_count_parts` and `_keep_part`, and `sample_schema` if the columns change.
    """

    def _count_parts(self) -> Rows:
        """Return how many parts each sample has. Give a bad one 1, so that it is reported."""
        raise NotImplementedError

    def _keep_part(self, sample: Batch, row: int, part: int) -> None:
        """Turn a batch of one sample, which is `row` of `data`, into one of its parts."""
        raise NotImplementedError

    def validate(self) -> None:
        if self.data.full_batch_size:
            raise ParameterError(f"{self.name}: takes samples, not batches; put it before batch")
        require_all_ranks(self.data, self.name)
        require_ungrouped(self.data, self.name)
        if self.data.random_stages:
            stage = self.data.random_stages[0].name
            raise ParameterError(
                f"{self.name}: counts the parts of each sample once, so it cannot follow a {stage} "
                f"stage that changes every epoch. Put that {stage} after {self.name}."
            )
        self.sample_schema  # noqa: B018 (a chain that cannot work fails here)

    @cached_property
    def _starts(self) -> Rows:
        """The first row of each sample's parts, and then the length."""
        return np.concatenate([np.zeros(1, np.int64), self._count_parts().cumsum()])

    def __len__(self) -> int:
        return int(self._starts[-1])

    def _sample_of(self, row: Any) -> Any:
        return self._starts.searchsorted(row, "right") - 1

    def fetch_rows(self, request: Request, sink: Sink) -> None:
        def arrive(batch: Batch) -> None:
            if samples := batch.each_row():
                batch.context.workers.use_up(arrive, samples)
                return
            row = request.part_for(batch).rows.item()
            whole = int(self._sample_of(row))
            try:
                self._keep_part(batch, whole, row - self._starts.item(whole))
            except (DataError, SpecError) as error:
                raise batch.blame(error, self.name) from error.__cause__
            sink(batch)

        self.data.fetch_rows(request.for_rows(self._sample_of(request.rows)), arrive)

    def parent_requests(self, request: Request) -> Iterable[tuple[Dataset, Request]]:
        return [(self.data, request.for_rows(self._sample_of(request.rows)))]

    def made_from(self, row: int, epoch: Epoch) -> Sequence[tuple[Dataset, int]]:
        return [(self.data, int(self._sample_of(row)))]

    def spare_row(self, draw: Key, row: Any, epoch: Epoch) -> Any:
        return random_row(draw, len(self))

    def sample_fingerprint(self) -> str:
        return digest([super().sample_fingerprint(), self._starts])
