"""Stages that decide anew which samples an epoch has, and in what order."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np

from pixelmill.dataset.core.base import Dataset, label_column, step
from pixelmill.dataset.core.epoch import Epoch
from pixelmill.dataset.core.request import Request, Rows
from pixelmill.dataset.core.stage import Reorder, Stage
from pixelmill.dataset.order.lookup import Members, members_of
from pixelmill.dataset.order.numbers import ReorderByNumbers, Weights, pick
from pixelmill.dataset.order.window import WindowOrder
from pixelmill.dataset.stages.columns import require_in_schema
from pixelmill.dataset.stages.spares import spare_through
from pixelmill.transforms.core import portable
from pixelmill.transforms.core.cached import cached_property
from pixelmill.transforms.core.errors import ParameterError
from pixelmill.transforms.core.params import Between, Count, Late, PositiveInt
from pixelmill.transforms.core.rng import Key, Rng, derive, key_of, unit
from pixelmill.transforms.core.spec import Array
from pixelmill.transforms.engine.batch import Batch, Sink
from pixelmill.transforms.engine.cores import usable_memory


def shuffled_by_group(rng: Rng, groups: Rows) -> Rows:
    """Return the rows group after group, each group in a random order."""
    order = rng.permutation(len(groups))
    return order[np.argsort(groups[order], kind="stable")]


@dataclass(frozen=True, eq=False, repr=False)
class Redraw(Stage):
    """A stage that draws its rows anew each epoch."""

    if TYPE_CHECKING:

        @property
        def seed(self) -> int: ...

    @property
    def varies_by_epoch(self) -> bool:
        return True

    def validate(self) -> None:
        super().validate()
        require_ungrouped(self.data, self.name)

    @cached_property
    def _own_seed(self) -> int:
        # On the same key, a shuffle would sort the very numbers by which `sample` chose its rows.
        earlier = self.data.count_steps(Redraw)
        return key_of(self.seed, earlier) if earlier else self.seed


@dataclass(frozen=True, eq=False, repr=False)
class Reshuffle(Redraw, Reorder):
    """Such a stage with one parent."""

    # The memory that drawing takes for each row.
    _row_bytes = 8

    def _draw(self, key: int) -> Rows:
        raise NotImplementedError

    def _row(self, row: Any, epoch: Epoch) -> Any:
        return pick(epoch.order(self, self._own_seed, self._order), row)

    def _order(self, key: int) -> Rows:
        if (size := len(self) * self._row_bytes) > self._memory:
            raise ParameterError(
                f"{self.name}: the order of {len(self):,} samples would take "
                f"{size / 1e9:,.0f} GB, more than this process has. Make the "
                "epoch shorter and run more epochs, or put repeat() after this stage."
            )
        return self._draw(key)

    @cached_property
    def _memory(self) -> int:
        return usable_memory()  # it reads many files, and `repeat` draws many orders


def is_shuffled(data: Dataset) -> bool:
    """Say whether any sample may come at any place. `concat` keeps its parts one after another."""
    if data.name == "concat" or not data.random_stages:
        return False
    return isinstance(data, Redraw) or all(map(is_shuffled, data.parent_datasets))


def reshuffler(data: Dataset) -> Dataset | None:
    """Return the first stage that gives `data` another order each epoch, if there is one."""
    return next((stage for stage in data.random_stages if isinstance(stage, Redraw)), None)


def require_one_order(data: Dataset, caller: str) -> None:
    """Refuse to take a fixed part of what has another order each epoch."""
    if stage := reshuffler(data):
        raise ParameterError(
            f"{caller}: cannot follow {stage.name}, which puts other samples in each place every "
            "epoch: over the epochs, validation samples would leak into training. Put "
            f"{caller} before {stage.name}; use split() for random parts that stay apart, and "
            "limit() for shorter epochs."
        )


def require_ungrouped(data: Dataset, caller: str) -> None:
    """Refuse a stage that would break up the runs of `group`."""
    if data.group_size:
        raise ParameterError(
            f"{caller}: would break up the runs of one shape that group made. "
            f"Put group after {caller}."
        )


def require_all_ranks(data: Dataset, caller: str) -> None:
    """Refuse a stage whose length would differ from rank to rank."""
    if data.is_sharded:
        raise ParameterError(
            f"{caller}: after shard, ranks would get different numbers of samples and wait for "
            f"each other for ever. Put shard after {caller}."
        )


@step("shuffle")
class Shuffle(Reshuffle):
    """See `Dataset.shuffle`."""

    seed: int = 0
    _: KW_ONLY
    window: Late[PositiveInt | None] = None
    lanes: Late[Annotated[int, Between(1, 100_000)]] = 96

    @cached_property
    def lane_count(self) -> int:
        return self.lanes if self.window else 0

    def window_order(self, epoch: Epoch) -> WindowOrder:
        """Return the epoch's order, where there is a `window`."""
        window = self.window or 0
        return epoch.order(
            self, self._own_seed, lambda key: WindowOrder(len(self), window, self.lanes, key)
        )

    def _row(self, row: Any, epoch: Epoch) -> Any:
        if not self.window:
            return super()._row(row, epoch)
        rows = self.window_order(epoch).rows(np.atleast_1d(row))
        return rows if type(row) is np.ndarray else rows.item()

    def spare_row(self, draw: Key, row: Any, epoch: Epoch) -> Any:
        if not self.window:
            return super().spare_row(draw, row, epoch)
        return self.window_order(epoch).near(draw, row)

    def _draw(self, key: int) -> Rows:
        return Rng(key).permutation(len(self.data))


@step("sample")
class WeightedSample(Reshuffle, ReorderByNumbers):
    """See `Dataset.sample`."""

    weights: Weights
    count: PositiveInt | None = None
    replacement: bool = True
    seed: int = 0

    def validate(self) -> None:
        super().validate()
        require_one_order(self.data, self.name)  # a weight belongs to one sample
        weights = self.weights.array
        if not (np.isfinite(weights).all() and (weights >= 0).all() and weights.any()):
            self._refuse("weights", "finite numbers of 0 or more, and not all 0")
        if not self.replacement and (self.count or 0) > len(self._candidates):
            self._refuse("count", f"at most {len(self._candidates)} without replacement")

    def __len__(self) -> int:
        if len(self.weights.array) != len(self.data):
            got = len(self.weights.array)
            raise self._error("weights", f"got {got} weights for {len(self.data)} samples")
        return self._countable(
            self.count or len(self.data if self.replacement else self._candidates)
        )

    @cached_property
    def _candidates(self) -> Rows:
        return np.flatnonzero(self.weights.array)

    @cached_property
    def _edges(self) -> Array:
        weights = self.weights.array[self._candidates]
        return np.cumsum(weights / weights.max())

    def _row(self, row: Any, epoch: Epoch) -> Any:
        if not self.replacement:
            return super()._row(row, epoch)
        # Each draw stands alone, so an epoch of any length takes no memory.
        shares = unit(derive(epoch.order(self, self._own_seed, int), row))
        chosen = self._edges[:-1].searchsorted(shares * self._edges[-1], side="right")
        return pick(self._candidates, chosen if type(row) is np.ndarray else int(chosen))

    def _draw(self, key: int) -> Rows:
        weights = self.weights.array[self._candidates]
        # Each sample waits an exponential time at the rate of its weight (Efraimidis, 2006).
        waits = -portable.log(1 - Rng(key).random(len(weights))) / (weights / weights.max())
        rows: Rows = self._candidates[np.argsort(waits, kind="stable")[: len(self)]]
        return rows


@step("balance")
class Balance(Reshuffle):
    """See `Dataset.balance`."""

    per_class: PositiveInt
    seed: int = 0

    _row_bytes = 24

    def validate(self) -> None:
        super().validate()
        if stage := reshuffler(self.data):
            raise ParameterError(f"balance: shuffles by itself; leave out {stage.name} before it")
        if self.data.full_batch_size:
            raise ParameterError("balance: draws samples, not batches; put it before batch")
        require_all_ranks(self.data, self.name)
        require_in_schema(self.name, [label_column(self.data)], self.data.sample_schema)

    def __len__(self) -> int:
        return self._countable(self.per_class * len(self._sizes))

    @cached_property
    def _members(self) -> Members:
        members = members_of(self.data, label_column(self.data), self.name)
        # Samples without a class count as one, so that backgrounds are still seen.
        bare = np.setdiff1d(np.arange(len(self.data)), members.rows)
        own = np.full(len(bare), members.classes.max(initial=-1) + 1)
        return Members(np.append(members.rows, bare), np.append(members.classes, own))

    @cached_property
    def _sizes(self) -> Rows:
        return np.bincount(self._members.classes)

    def _draw(self, key: int) -> Rows:
        rng, sizes = Rng(key), self._sizes[:, None]
        rows = self._members.rows[shuffled_by_group(rng, self._members.classes)]
        starts = np.cumsum(sizes, axis=0) - sizes
        chosen: Rows = rows[starts + np.arange(self.per_class) % sizes].ravel()
        return chosen[rng.permutation(len(chosen))]


@step("limit")
class Limit(Reorder):
    """See `Dataset.limit`."""

    count: Count

    def validate(self) -> None:
        size = 0 if self.is_sharded or self.full_batch_size else self.group_size
        if size and self.count % size:
            self._refuse("count", f"a multiple of group's size, {size}")

    def __len__(self) -> int:
        return min(self.count, len(self.data))

    def _row(self, row: Any, epoch: Epoch) -> Any:
        return row

    def spare_row(self, draw: Key, row: Any, epoch: Epoch) -> Any:
        return spare_through(self, draw, row, epoch)


@step("repeat")
class Repeat(Reorder):
    """See `Dataset.repeat`."""

    count: PositiveInt
    each: bool = False

    def __len__(self) -> int:
        return self._countable(self.count * self._lap_length)

    @cached_property
    def _lap_length(self) -> int:
        return len(self.data)

    @cached_property
    def _number(self) -> int:
        return self.data.count_steps(Repeat)

    @cached_property
    def _reshuffles(self) -> bool:
        return not self.each and reshuffler(self.data) is not None

    def _row(self, row: Any, epoch: Epoch) -> Any:
        return row // self.count if self.each else row % self._lap_length

    def _lap_epoch(self, row: int, epoch: Epoch) -> Epoch:
        """Return the epoch of the pass that `row` is in."""
        lap = row // self._lap_length
        return epoch.lap(self, self._number, lap) if lap and self._reshuffles else epoch

    def spare_row(self, draw: Key, row: Any, epoch: Epoch) -> Any:
        return spare_through(self, draw, row, epoch, self.count if self.each else 1)

    def parent_requests(self, request: Request) -> Iterable[tuple[Dataset, Request]]:
        for _, part in request.groups(request.rows // self._lap_length * self._reshuffles):
            epoch = self._lap_epoch(part.rows.item(0), part.epoch)
            yield self.data, part._replace(rows=self._row(part.rows, epoch), epoch=epoch)

    def fetch_rows(self, request: Request, sink: Sink) -> None:
        for data, part in self.parent_requests(request):
            data.fetch_rows(part, sink)


@step("at_epoch")
class AtEpoch(Stage):
    """See `Dataset.at_epoch`."""

    epoch: Count
    seed: int = 0

    @cached_property
    def random_stages(self) -> tuple[Dataset, ...]:
        return ()

    @cached_property
    def _orders(self) -> dict[Any, Any]:
        return {}

    def state_for_processes(self) -> dict[str, Any]:
        return {**vars(self), "_orders": {}}  # they are kept by addresses in this process

    def spare_row(self, draw: Key, row: Any, epoch: Epoch) -> Any:
        return spare_through(self, draw, row, epoch)

    def parent_requests(self, request: Request) -> Iterable[tuple[Dataset, Request]]:
        epoch = request.epoch.fixed(self, self.epoch, self.seed, self._orders)
        return [(self.data, request._replace(places=self.epoch_place(request.rows), epoch=epoch))]

    def fetch_rows(self, request: Request, sink: Sink) -> None:
        ((_, own),) = self.parent_requests(request)

        def move_places(batch: Batch) -> None:
            # Later maps draw by the batch's place in their own epoch.
            batch.places = batch.places + (request.places - own.places) * self.full_batch_size
            sink(batch)

        self.data.fetch_rows(own, move_places if self.full_batch_size else sink)
