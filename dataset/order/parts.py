"""Stages that keep a fixed part of the samples."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pixelmill.dataset.core.base import step
from pixelmill.dataset.core.digest import digest
from pixelmill.dataset.core.epoch import Epoch
from pixelmill.dataset.core.request import Rows
from pixelmill.dataset.core.stage import Reorder
from pixelmill.dataset.order.epochs import (
    Limit,
    require_all_ranks,
    require_one_order,
    require_ungrouped,
    shuffled_by_group,
)
from pixelmill.dataset.order.lookup import LazySample, Reader, groups_of
from pixelmill.dataset.order.numbers import Indices, ReorderByNumbers, pick
from pixelmill.dataset.stages.columns import require_in_schema
from pixelmill.transforms.core.cached import cached_property
from pixelmill.transforms.core.errors import ParameterError, SpecError, brief, warn
from pixelmill.transforms.core.params import Count, Probability, Some
from pixelmill.transforms.core.rng import Rng, key_of


@step("take")
class Take(Limit):
    """See `Dataset.take`."""

    def validate(self) -> None:
        require_one_order(self.data, self.name)
        super().validate()


@step("skip")
class Skip(Reorder):
    """See `Dataset.skip`."""

    count: Count

    def validate(self) -> None:
        require_one_order(self.data, self.name)
        require_ungrouped(self.data, self.name)

    def __len__(self) -> int:
        return max(len(self.data) - self.count, 0)

    def _row(self, row: Any, epoch: Epoch) -> Any:
        return row + self.count


@dataclass(frozen=True, eq=False, repr=False)
class Part(Reorder):
    """A stage whose rows are chosen once, on first use."""

    def validate(self) -> None:
        require_one_order(self.data, self.name)
        require_ungrouped(self.data, self.name)

    def __len__(self) -> int:
        return len(self._rows)

    def _choose(self) -> Rows:
        raise NotImplementedError

    @cached_property
    def _rows(self) -> Rows:
        return self._choose()

    def _row(self, row: Any, epoch: Epoch) -> Any:
        return pick(self._rows, row)

    def sample_fingerprint(self) -> str:
        return digest([self.data.sample_fingerprint(), self._rows])


@step("subset")
class Subset(Part, ReorderByNumbers):
    """See `Dataset.subset`."""

    indices: Indices

    def _choose(self) -> Rows:
        indices, length = self.indices.array, len(self.data)
        for index in indices[(indices < -length) | (indices >= length)][:1]:
            raise self._error("indices", f"index {index} is out of range for {length} samples")
        return np.where(indices < 0, indices + length, indices)


@step("filter")
class Filter(Part):
    """See `Dataset.filter`."""

    fn: Callable[..., Any]

    def validate(self) -> None:
        super().validate()
        require_all_ranks(self.data, self.name)
        if self.is_stream and self.full_batch_size:
            raise ParameterError("filter: on a Stream it takes samples; put it before batch")

    # A stream's samples are judged as they are read, and only those that pass get a row.

    def passes_streamed(self, epoch: Epoch) -> bool:
        """Judge the one item of a stream that `epoch` holds."""
        reader = Reader(self.data, self.name)
        reader.epoch = epoch
        return self._passes(reader, 0)

    def _row(self, row: Any, epoch: Epoch) -> Any:
        return row if self.is_stream else super()._row(row, epoch)

    def sample_fingerprint(self) -> str:
        return self.data.sample_fingerprint() if self.is_stream else super().sample_fingerprint()

    def _choose(self) -> Rows:
        reader = Reader(self.data, self.name)
        return np.flatnonzero([self._passes(reader, row) for row in range(len(self.data))])

    def _passes(self, reader: Reader, row: int) -> bool:
        try:
            verdict = self.fn(LazySample(reader, row))
        except Exception as error:
            streamed = reader.epoch.streamed
            error.add_note(f"filter: raised for sample {streamed.items[0][0] if streamed else row}")
            raise
        if isinstance(verdict, np.ndarray) and verdict.size != 1:
            raise SpecError(f"filter: {brief(self.fn)} must say True or False; got an array")
        return bool(verdict)


@step("split")
class Split(Part):
    """One of the datasets that `Dataset.split` returns."""

    fractions: Some[Probability]
    part: Count
    seed: int = 0
    stratify: str | None = None

    def validate(self) -> None:
        super().validate()
        for stage in self.data.walk_chain():
            if stage.name in ("repeat", "combine", "shard"):
                raise ParameterError(
                    f"split: cannot follow {stage.name}, which can give one sample in several "
                    "places: it would leak from one part into another. Put split first."
                )
        if not math.isclose(sum(self.fractions), 1, abs_tol=1e-6):
            self._refuse("fractions", "shares that sum to 1, such as [0.9, 0.1]")
        if self.part >= len(self.fractions):
            self._refuse("part", f"below the number of fractions, {len(self.fractions)}")
        if self.stratify is not None:
            if self.data.full_batch_size:
                raise ParameterError("split: stratify deals samples; put split before batch")
            require_in_schema(self.name, [self.stratify], self.data.sample_schema)

    def _choose(self) -> Rows:
        groups = np.zeros(len(self.data), np.int64)
        if self.stratify is not None:
            groups = groups_of(self.data, self.stratify, self.name)
        left = shuffled_by_group(Rng(key_of(self.seed)), groups)
        # Each part takes evenly spaced rows of what is left, and so its share of every group.
        for part in range(self.part + 1):
            share = self.fractions[part] / (math.fsum(self.fractions[part:]) or 1)
            taken = np.diff(np.floor(np.arange(len(left) + 1) * share + 0.5)) > 0
            rows, left = left[taken], left[~taken]
        if not len(rows) and self.fractions[self.part]:
            warn(
                f"split: part {self.part} is empty, as {self.fractions[self.part]:g} of "
                f"{len(groups)} samples is less than one. Give it a larger fraction."
            )
        return np.sort(rows)
