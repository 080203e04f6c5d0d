"""The stage that stacks samples."""

from functools import cached_property
from typing import Any

import numpy as np

from pixelmill.dataset.base import Stage, step
from pixelmill.dataset.epoch import Epoch
from pixelmill.transforms.collate import Collate, Collator
from pixelmill.transforms.collate_pad import padded_schema
from pixelmill.transforms.errors import ParameterError
from pixelmill.transforms.params import PositiveInt
from pixelmill.transforms.sample import Sample
from pixelmill.transforms.schema import Schema


@step("batch")
class Batch(Stage):
    """See `Dataset.batch`."""

    size: PositiveInt
    drop_remainder: bool = False
    collate: Collate = "stack"

    def validate(self) -> None:
        if self.data._batch_size:
            raise ParameterError("batch: the data is in batches already; keep one batch stage")
        self._schema  # noqa: B018 (a chain that cannot work fails here)

    def __len__(self) -> int:
        whole, remainder = divmod(len(self.data), self.size)
        return whole + (remainder > 0 and not self.drop_remainder)

    @cached_property
    def _schema(self) -> Schema:
        return padded_schema(self.data._schema) if self.collate == "pad" else self.data._schema

    @cached_property
    def _grain(self) -> int:
        return 0

    @cached_property
    def _batch_size(self) -> int:
        return self.size

    def _get(self, row: int, place: int, epoch: Epoch) -> Sample:
        first_row, first_place = row * self.size, place * self.size
        count = min(self.size, len(self.data) - first_row)

        def fetch(offset: Any) -> Sample:
            return self.data._get(first_row + offset, first_place + offset, epoch)

        batch = Collator(count, epoch.workers, self.collate).gather(fetch, self.data._grain)
        batch.places = first_place + np.arange(count)
        return batch
