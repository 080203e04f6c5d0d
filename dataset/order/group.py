"""The stage that puts samples of one shape side by side."""

from collections.abc import Iterator
from itertools import islice
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np

from pixelmill.dataset.core.base import Dataset, random_row, step
from pixelmill.dataset.core.digest import digest
from pixelmill.dataset.core.epoch import Epoch
from pixelmill.dataset.core.request import Request, Rows
from pixelmill.dataset.core.stage import Reorder, Stage
from pixelmill.dataset.order.epochs import AtEpoch, require_all_ranks, reshuffler
from pixelmill.dataset.order.numbers import pick
from pixelmill.dataset.order.shapes import NO_SHAPE, Shapes, shapes_after
from pixelmill.dataset.stages.join import Union
from pixelmill.transforms.core.cached import cached_property
from pixelmill.transforms.core.errors import ParameterError, warn
from pixelmill.transforms.core.params import Between
from pixelmill.transforms.core.rng import Key
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.core.spec import Array, Spec
from pixelmill.transforms.engine.batch import Batch, Sink
from pixelmill.transforms.ops.bases.operation import Operation

# An op whose size is random shows that at once, on an image so large that any crop fits it.
_TRIAL_SIZE = ([6000], [8000])
# It warns if so large a share of the samples is left out or repeated, unless they are few.
_LARGE_SHARE, _FEW = {"drop": 0.1, "pad": 0.25}, 1000


class Buckets(NamedTuple):
    """The distinct shapes, how many samples each has, and which takes the unreadable files."""

    shapes: Rows
    counts: Rows
    fallback: int

    @classmethod
    def of(cls, shapes: Rows) -> "Buckets":
        """Count the samples' shapes."""
        distinct, counts = np.unique(shapes, return_counts=True)
        if len(distinct) < 2 or distinct[0] != NO_SHAPE:
            return cls(distinct, counts, 0)
        # The fullest has the most to replace them with.
        fallback = int(counts[1:].argmax())
        counts[1 + fallback] += counts[0]
        return cls(distinct[1:], counts[1:], fallback)

    def numbers(self, shapes: Rows) -> Rows:
        """Return the bucket of each sample."""
        return np.where(shapes == NO_SHAPE, self.fallback, self.shapes.searchsorted(shapes))


class Grouping:
    """One epoch's runs, from the bucket of each sample in the order in which they come."""

    def __init__(self, buckets: Rows, counts: Rows, runs: Rows, size: int) -> None:
        self._size = size
        members = np.argsort(buckets.astype(np.min_scalar_type(len(counts))), kind="stable")
        starts, self._first_runs = counts.cumsum() - counts, runs.cumsum() - runs
        self._kept = np.minimum(counts, runs * size)
        bucket = np.repeat(np.arange(len(runs)), runs)[:, None]
        first = (np.arange(len(bucket))[:, None] - self._first_runs[bucket]) * size
        within = first + np.arange(size)
        rows = members[starts[bucket] + within % counts[bucket]]
        padded = within >= counts[bucket]
        # A run comes when one of its samples would have. Were that always the first or the last,
        # the rare shapes would crowd at one end of the epoch.
        chosen = rows[:, 0] % (size - padded.sum(axis=1))
        order = np.argsort(rows[np.arange(len(rows)), chosen])
        self.rows: Rows = rows[order].ravel()
        self.padded: Array = padded[order].ravel()
        self._bucket_at, self._turn_of = bucket[order, 0], order.argsort()

    def in_same_bucket(self, draw: Key, position: Any) -> Any:
        """Return the position of a random sample that has the shape of that at `position`."""
        bucket = self._bucket_at[position // self._size]
        member = random_row(np.atleast_1d(np.asarray(draw, np.uint64)), 2**62) % self._kept[bucket]
        run, inside = np.divmod(member, self._size)
        found = self._turn_of[self._first_runs[bucket] + run] * self._size + inside
        return found if type(position) is np.ndarray else found.item()


@step("group")
class Group(Reorder):
    """See `Dataset.group`."""

    op: Operation
    size: Annotated[int, Between(1, 1_000_000)]
    remainder: Literal["pad", "drop"] = "pad"

    def validate(self) -> None:
        require_all_ranks(self.data, self.name)
        if self.data.full_batch_size:
            raise ParameterError("group: takes samples, not batches; put it before batch")
        if self.data.group_size:
            raise ParameterError("group: the data is grouped already; keep one group stage")
        if stage := _resampling_stage(self.data):
            cure = "Put limit after group, or use take()" if stage.name == "limit" else None
            raise ParameterError(
                f"group: cannot follow {stage.name}, after which each shape can have another "
                "number of samples every epoch, and the epoch another length. "
                f"{cure or 'To weight samples, use repeat(), subset() and concat()'}."
            )
        self._shapes  # noqa: B018 (a chain that cannot work fails here)
        if self.op.is_random:
            shapes_after([self.op], *_TRIAL_SIZE, self.name)

    @cached_property
    def group_size(self) -> int:
        return self.size

    @cached_property
    def sample_schema(self) -> Schema:
        marks = {"padded": Spec((), "bool")} if self.remainder == "pad" else {}
        return self.data.sample_schema.update(marks)

    def __len__(self) -> int:
        return self._length

    @cached_property
    def _length(self) -> int:
        length, total = int(self._runs.sum()) * self.size, len(self.data)
        if total > _FEW and abs(length - total) >= _LARGE_SHARE[self.remainder] * total:
            warn(
                f"group: {total:,} samples have {len(self._runs):,} shapes, so with runs of "
                f"{self.size:,} each epoch {'repeats' if length > total else 'leaves out'} "
                f"{abs(length - total):,}. Make size smaller, or have the op give fewer shapes."
            )
        return length

    @cached_property
    def _shapes(self) -> Shapes:
        return Shapes.of_images(self.data, (self.op,), self.name)

    @cached_property
    def _buckets(self) -> Buckets:
        return Buckets.of(self._shapes.in_epoch(Epoch()))

    @cached_property
    def _runs(self) -> Rows:
        return (self._buckets.counts + (self.size - 1) * (self.remainder == "pad")) // self.size

    @cached_property
    def _fixed(self) -> Grouping | None:
        return None if reshuffler(self.data) else self._group(Epoch())

    def _grouping(self, epoch: Epoch) -> Grouping:
        return self._fixed or epoch.order(self, 0, lambda _: self._group(epoch))

    def _group(self, epoch: Epoch) -> Grouping:
        buckets = self._buckets
        numbers = buckets.numbers(self._shapes.in_epoch(epoch))
        if not np.array_equal(np.bincount(numbers, minlength=len(buckets.counts)), buckets.counts):
            raise ParameterError(
                f"group: epoch {epoch.number} has other samples than the first, as after a shuffle "
                "and zip(shortest=True). Put shuffle just before group."
            )
        return Grouping(numbers, buckets.counts, self._runs, self.size)

    def _row(self, row: Any, epoch: Epoch) -> Any:
        return pick(self._grouping(epoch).rows, row)

    def spare_row(self, draw: Key, row: Any, epoch: Epoch) -> Any:
        return self._grouping(epoch).in_same_bucket(draw, row)

    def is_repeat(self, request: Request) -> Array:
        """Say of each row whether it only fills up a run."""
        marks: Array = self._grouping(request.epoch).padded[request.rows]
        return marks

    def fetch_rows(self, request: Request, sink: Sink) -> None:
        def mark_padding(batch: Batch) -> None:
            batch.columns["padded"] = self.is_repeat(request.part_for(batch)).tolist()
            sink(batch)

        super().fetch_rows(request, mark_padding if self.remainder == "pad" else sink)

    def sample_fingerprint(self) -> str:
        return digest([super().sample_fingerprint(), self._buckets.shapes, self._buckets.counts])


def repeated_slots(data: Dataset, request: Request) -> Iterator[int]:
    """Yield the slots that a `group` in the chain fills with repeats."""
    if isinstance(data, Group):
        yield from request.slots[data.is_repeat(request)].tolist()
    elif isinstance(data, Stage) and data.group_size:
        # The later requests of other stages are for partners, or for zipped columns.
        count = None if isinstance(data, Union) else 1
        for parent, part in islice(data.parent_requests(request), count):
            yield from repeated_slots(parent, part)


def _resampling_stage(data: Dataset) -> Dataset | None:
    """Return a stage that can give other samples each epoch, if there is one."""
    if isinstance(data, AtEpoch):
        return None
    if data.name in ("sample", "balance", "limit", "mix"):
        return data
    return next(filter(None, map(_resampling_stage, data.parent_datasets)), None)
