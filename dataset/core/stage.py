"""The bases of the stages."""

import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from pixelmill.dataset.core.base import Dataset, random_row
from pixelmill.dataset.core.digest import digest
from pixelmill.dataset.core.epoch import Epoch
from pixelmill.dataset.core.request import Request
from pixelmill.dataset.core.resumed import Resumed
from pixelmill.transforms.core.cached import cached_property
from pixelmill.transforms.core.config import Config, parameters_of
from pixelmill.transforms.core.rng import Key
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.core.spec import Spec
from pixelmill.transforms.engine.batch import Batch, Sink


@dataclass(frozen=True, eq=False, repr=False)
class _Described(Dataset):
    """Stands for a stage's input where only specs are inferred."""

    schema: Schema = field(metadata={"parameter": False})

    @property
    def sample_schema(self) -> Schema:
        return self.schema


@dataclass(frozen=True, eq=False, repr=False)
class Stage(Dataset):
    """A step after `data`. What it does not override, it passes through."""

    data: Dataset = field(metadata={"parameter": False})

    _is_stage = True

    @property
    def classes(self) -> Any:
        """The source's class names."""
        return self.data.classes  # type: ignore[attr-defined]

    def __len__(self) -> int:
        return len(self.data)

    def _countable(self, length: int) -> int:
        """Return a length that this stage has multiplied or added up, if `len` can give it."""
        if length > sys.maxsize:
            raise self._error("", f"would give {length:,} samples; the most is {sys.maxsize:,}")
        return length

    def __repr__(self) -> str:
        return f"{self.data!r}.{super().__repr__()}"

    @cached_property
    def sample_schema(self) -> Schema:
        return self.data.sample_schema

    @property
    def spec(self) -> dict[str, Spec]:
        """What is known of each column of one sample, also of those that only the files tell of."""
        before = self.data.sample_schema
        known = self.data.spec if len(self.parent_datasets) == 1 else {}
        if not known.keys() > before.columns.keys():
            return super().spec
        twin = object.__new__(type(self))
        vars(twin).update(self.__getstate__(), data=_Described(replace(before, columns=known)))
        return dict(twin.sample_schema.columns)

    @cached_property
    def rows_per_fetch(self) -> int:
        return min(parent.rows_per_fetch for parent in self.parent_datasets)

    @cached_property
    def full_batch_size(self) -> int:
        return self.data.full_batch_size

    @property
    def varies_by_epoch(self) -> bool:
        """Whether this stage itself changes from epoch to epoch."""
        return False

    @cached_property
    def random_stages(self) -> tuple[Dataset, ...]:
        return self.data.random_stages + (self,) * self.varies_by_epoch

    @property
    def parent_datasets(self) -> tuple[Dataset, ...]:
        return (self.data,)

    @cached_property
    def shard_ranks(self) -> tuple[int, int]:
        return self.data.shard_ranks

    @cached_property
    def is_stream(self) -> bool:
        return self.data.is_stream

    @cached_property
    def resumed(self) -> Resumed | None:
        return self.data.resumed

    @cached_property
    def group_size(self) -> int:
        return self.data.group_size

    @cached_property
    def lane_count(self) -> int:
        return max(parent.lane_count for parent in self.parent_datasets)

    def spare_row(self, draw: Key, row: Any, epoch: Epoch) -> Any:
        return self.data.spare_row(draw, row, epoch)

    def parent_requests(self, request: Request) -> Iterable[tuple[Dataset, Request]]:
        """Return what `fetch_rows` would ask of the parents, without reading anything."""
        return [(self.data, request)]

    def made_from(self, row: int, epoch: Epoch) -> Sequence[tuple[Dataset, int]]:
        """Like `parent_requests` for one row, and quicker, where a stage passes samples on."""
        return [(parent, row) for parent in self.parent_datasets]

    def sample_fingerprint(self) -> str:
        settings = parameters_of(self).values()
        if any(callable(value) and not isinstance(value, Config) for value in settings):
            return self.data.sample_fingerprint()  # nothing of a function is the same in every run
        return digest([self.data.sample_fingerprint(), self])

    def to_saved_form(self) -> list[Any]:
        return self.data.to_saved_form() + super().to_saved_form()


@dataclass(frozen=True, eq=False, repr=False)
class Reorder(Stage):
    """A stage whose every row is one of `data`'s, unchanged."""

    def _row(self, row: Any, epoch: Epoch) -> Any:
        """Return the row of `data` that is `row` here. Both may be arrays."""
        raise NotImplementedError

    def fetch_rows(self, request: Request, sink: Sink) -> None:
        self.data.fetch_rows(request.for_rows(self._row(request.rows, request.epoch)), sink)

    def parent_requests(self, request: Request) -> Iterable[tuple[Dataset, Request]]:
        return [(self.data, request.for_rows(self._row(request.rows, request.epoch)))]

    def spare_row(self, draw: Key, row: Any, epoch: Epoch) -> Any:
        return random_row(draw, len(self))

    def made_from(self, row: int, epoch: Epoch) -> Sequence[tuple[Dataset, int]]:
        return [(self.data, self._row(row, epoch))]


def fetch_together(
    requests: Sequence[tuple[Dataset, Request]], sink: Callable[[list[Batch]], None]
) -> None:
    """Ask several datasets for the same slots, and hand on batches of theirs that line up."""
    data, request = requests[0]
    data.fetch_rows(request, partial(_fetch_next, requests, sink, []))


# Not a closure: one that calls itself is a cycle, which would keep the batch's memory in use.
def _fetch_next(
    requests: Sequence[tuple[Dataset, Request]],
    sink: Callable[[list[Batch]], None],
    earlier: list[Batch],
    last: Batch,
) -> None:
    batches = [b if b.count == last.count else b.take(b.rows_of(last)) for b in earlier]
    batches.append(last)
    if len(batches) == len(requests):
        sink(batches)
        return
    data, request = requests[len(batches)]
    data.fetch_rows(request.part_for(last), partial(_fetch_next, requests, sink, batches))
