"""The stage that gives each rank its share."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from pixelmill.dataset.core import ranks
from pixelmill.dataset.core.base import step
from pixelmill.dataset.core.digest import digest
from pixelmill.dataset.core.epoch import Epoch
from pixelmill.dataset.core.request import Request, Rows
from pixelmill.dataset.core.resumed import Resumed
from pixelmill.dataset.core.stage import Reorder
from pixelmill.dataset.order.group import repeated_slots
from pixelmill.transforms.core.cached import cached_property
from pixelmill.transforms.core.errors import ParameterError
from pixelmill.transforms.core.params import Count, PositiveInt
from pixelmill.transforms.core.rng import Key
from pixelmill.transforms.core.rowwise import where
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.core.spec import Spec
from pixelmill.transforms.engine.batch import Batch, Sink


@step("shard")
class Shard(Reorder):
    """See `Dataset.shard`."""

    rank: Count | None = None
    world_size: PositiveInt | None = None
    remainder: Literal["pad", "drop", "uneven"] = "pad"

    def validate(self) -> None:
        if self.data.is_sharded:
            raise ParameterError("shard: the data is sharded already; keep one shard stage")
        if self.data.full_batch_size:
            raise ParameterError("shard: deals out samples, not batches; put it before batch")
        if self.rank is not None and self.world_size is not None:
            ranks.resolve(self.rank, self.world_size)

    def __len__(self) -> int:
        if self.remainder == "drop" and 0 < self._total < self.shard_ranks[1]:
            raise ParameterError(
                f"shard: {self._total} samples are too few for {self.shard_ranks[1]} ranks with "
                "remainder='drop', as none would get any. Use remainder='pad'."
            )
        return self._share_of(self._total)

    def _share_of(self, count: int) -> int:
        rank, world_size = self.shard_ranks
        each, extra = divmod(count, world_size)
        if self.remainder == "drop":
            return each
        return each + (extra > (rank if self.remainder == "uneven" else 0))

    @cached_property
    def _total(self) -> int:
        return len(self.data)

    @cached_property
    def shard_ranks(self) -> tuple[int, int]:
        return ranks.resolve(self.rank, self.world_size)

    @cached_property
    def sample_schema(self) -> Schema:
        marks = {"padded": Spec((), "bool")} if self.remainder == "pad" else {}
        return self.data.sample_schema.update(marks)

    def _row(self, row: Any, epoch: Epoch) -> Any:
        return self._overall(row) % self._total

    def _overall(self, row: Any) -> Any:
        return where(row < 0, ~row, self.epoch_place(row))

    def spare_row(self, draw: Key, row: Any, epoch: Epoch) -> Any:
        # Below zero stands for a row of any rank, so the number of ranks changes no replacement.
        return ~self.data.spare_row(draw, self._row(row, epoch), epoch)

    def _is_padding(self, rows: Rows) -> Any:
        return self._overall(rows) >= self._total

    @property
    def _pads(self) -> bool:
        return self.remainder == "pad"

    def fetch_rows(self, request: Request, sink: Sink) -> None:
        def mark_padding(batch: Batch) -> None:
            part = request.part_for(batch)
            marks = self._is_padding(part.rows)
            if self.group_size:  # not by its column, which a step may have dropped
                ((data, asked),) = self.parent_requests(part)
                marks = marks | np.isin(part.slots, list(repeated_slots(data, asked)))
            batch.columns["padded"] = marks.tolist()
            sink(batch)

        super().fetch_rows(request, mark_padding if self._pads else sink)

    def sample_fingerprint(self) -> str:
        return digest(
            [self.data.sample_fingerprint(), self.name, self.shard_ranks[1], self.remainder]
        )


@dataclass(frozen=True, eq=False, repr=False)
class ResumedShard(Shard):
    """Deals out only the rest of an epoch. A loader puts it in the place of `Shard`."""

    rest: Resumed = field(default=Resumed(0), metadata={"parameter": False})

    @cached_property
    def resumed(self) -> Resumed:
        return self.rest

    def __len__(self) -> int:
        left = self._total - self.rest.start
        return self._share_of(left + self.rest.gap * (left >= self.rest.rest))

    def _turn(self, row: Any) -> Any:
        return row * self.shard_ranks[1] + self.shard_ranks[0]

    def _overall(self, row: Any) -> Any:
        return where(row < 0, ~row, self.rest.position(self._turn(row)))

    def _is_padding(self, rows: Rows) -> Any:
        return super()._is_padding(rows) | self.rest.is_repeat(self._turn(rows))

    @property
    def _pads(self) -> bool:
        return super()._pads or bool(self.rest.gap)

    def sample_fingerprint(self) -> str:
        return digest([super().sample_fingerprint(), self.rest])


ResumedShard.name = "shard"
