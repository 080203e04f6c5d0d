"""The stage that draws from several datasets by weight."""

import math
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixelmill.dataset.core.base import Dataset, random_row, step
from pixelmill.dataset.core.digest import digest
from pixelmill.dataset.core.epoch import Epoch
from pixelmill.dataset.core.request import Request, Rows
from pixelmill.dataset.order.epochs import Redraw, is_shuffled, reshuffler
from pixelmill.dataset.order.permutations import permuted
from pixelmill.dataset.order.window import near_in_lane
from pixelmill.dataset.stages.join import Union
from pixelmill.transforms.core.cached import cached_property
from pixelmill.transforms.core.errors import ParameterError
from pixelmill.transforms.core.params import NonNegative, PositiveInt, Some, argument
from pixelmill.transforms.core.rng import Key, Rng, derive

# An epoch is drawn a block at a time, of about this many samples, or of this many from each lane.
_BLOCK, _BLOCK_PER_LANE = 1024, 32
# The blocks of about this many samples are remembered.
_REMEMBERED = 1 << 20
# Keeps the passes of this stage apart from those of `repeat`, which count up from 0.
_OWN = -1


def mix(
    datasets: Sequence[Dataset], weights: Sequence[float], count: int | None = None, seed: int = 0
) -> Dataset:
    """Draw `count` samples each epoch from `datasets`, each in proportion to its weight.

    Within an epoch a dataset has no repeats until it is used up, and is then shuffled anew: by its
    own `shuffle` if it has one, and otherwise in full.

    Args:
        datasets: Datasets with a length and the same columns.
        weights: Each dataset's share of the epoch, whatever its length. They need not sum to 1.
        count: The samples in an epoch. By default, the sum of the lengths.
        seed: Chooses the order, together with the loader's seed and the epoch.

    Example:
        data = ds.mix([photos, drawings], weights=[3, 1]).shard().map(pipeline).batch(256)
    """
    first, *others = argument("mix", "datasets", datasets, Some[Dataset])
    return Mix(first, others, weights, count, seed)


@step("mix")
class Mix(Redraw, Union):
    """See `mix`."""

    others: Sequence[Dataset]
    weights: Some[NonNegative]
    count: PositiveInt | None = None
    seed: int = 0

    def validate(self) -> None:
        if len(self.weights) != len(self.parent_datasets):
            self._refuse("weights", f"{len(self.parent_datasets)} numbers, one for each dataset")
        if not any(self.weights):
            self._refuse("weights", "above 0 for some dataset")
        if any(parent.is_sharded for parent in self.parent_datasets):
            raise ParameterError("mix: draws for all ranks together; put shard after it")
        super().validate()

    def __repr__(self) -> str:
        options = "".join(f", {k}={v}" for k in ("count", "seed") if (v := getattr(self, k)))
        return f"mix({list(self.parent_datasets)!r}, {list(self.weights)}{options})"

    def __len__(self) -> int:
        return self._length

    @cached_property
    def _length(self) -> int:
        total = self._total_length()
        for parent, weight in zip(self.parent_datasets, self.weights, strict=True):
            if weight and not len(parent):
                raise ParameterError(f"mix: {parent!r} is empty, so its weight must be 0")
        return self._countable(self.count or total)

    def _order(self, epoch: Epoch) -> "MixOrder":
        def make(key: int) -> MixOrder:
            lengths = list(map(len, self.parent_datasets))
            return MixOrder(lengths, self.weights, len(self), self.lane_count or 1, key)

        return epoch.order(self, self._own_seed, make)

    def parent_requests(self, request: Request) -> Iterable[tuple[Dataset, Request]]:
        order = self._order(request.epoch)
        numbers, drawn = order.draws(request.rows)
        for number, part in request.for_rows(drawn).groups(numbers):
            parent = self.parent_datasets[number]
            laps, rows = np.divmod(part.rows, order.lengths[number])
            if not is_shuffled(parent):
                rows = order.shuffled(number, rows, laps)
            if reshuffler(parent):
                for lap, same in part.for_rows(rows).groups(laps):
                    epoch = same.epoch.lap(self, _OWN, self._own_seed, number, lap)
                    yield parent, same._replace(epoch=epoch)
            else:
                yield parent, part.for_rows(rows)

    def keeps_lane(self, request: Request) -> NDArray[np.bool_]:
        """Say of each row whether it comes from its own lane. Where a dataset ends, it does not."""
        return self._order(request.epoch).keeps_lane(request.rows)

    def spare_row(self, draw: Key, row: Any, epoch: Epoch) -> Any:
        if not self.lane_count:
            return random_row(draw, len(self))
        return near_in_lane(draw, row, len(self), self.lane_count, 2 * _BLOCK_PER_LANE)

    def sample_fingerprint(self) -> str:
        return digest([super().sample_fingerprint(), self.weights, self.count, self.seed])


class MixOrder:
    """One epoch of a mix: each position's dataset, and how many of its samples came before.

    Every block holds each dataset's share, in a random order. Where there are lanes, each holds
    that share, and draws from the same lane of the dataset, so that a rank keeps to its own runs.
    """

    def __init__(
        self, lengths: list[int], weights: Sequence[float], count: int, lanes: int, key: int
    ) -> None:
        self.lengths = lengths
        self._count, self._lanes = count, lanes
        self._depth = max(_BLOCK // lanes, _BLOCK_PER_LANE)
        self._size = self._depth * lanes
        self._block_key, self._shuffle_key, key = (derive(key, n) for n in range(3))
        exact = list(map(Fraction, weights))
        # Each takes its share of what those before it left, rounded up or down at random.
        self._shares = [
            (weight / (sum(exact[n:]) or 1), Fraction(derive(key, n), 2**64))
            for n, weight in enumerate(exact)
        ]
        self._blocks: dict[int, Rows] = {}

    def draws(self, positions: Rows) -> Rows:
        """Return two arrays: the number of each position's dataset, and that of its draw there."""
        return self._look_up(positions)[:2]

    def keeps_lane(self, positions: Rows) -> NDArray[np.bool_]:
        """Say of each position whether it draws from its own lane."""
        keeps: NDArray[np.bool_] = self._look_up(positions)[2] == 1
        return keeps

    def _look_up(self, positions: Rows) -> Rows:
        blocks, inside = np.divmod(positions, self._size)
        found = np.empty((3, len(positions)), np.int64)
        order = np.argsort(blocks, kind="stable")
        for same in np.split(order, np.flatnonzero(np.diff(blocks[order])) + 1):
            found[:, same] = self._block(blocks.item(same[0]))[:, inside[same]]
        return found

    def shuffled(self, number: int, rows: Rows, laps: Rows) -> Rows:
        """Return the rows of a dataset that has no shuffle of its own, in each lap's order."""
        return permuted(rows, self.lengths[number], derive(self._shuffle_key, number), laps)

    def _block(self, number: int) -> Rows:
        if (block := self._blocks.get(number)) is None:
            if len(self._blocks) * self._size > _REMEMBERED:
                self._blocks = {}
            block = self._blocks[number] = self._draw_block(number)
        return block

    def _quotas(self, total: int) -> Rows:
        """Share out `total`. No dataset's quota falls as it grows."""
        quotas = []
        for share, offset in self._shares:
            quotas.append(math.floor(total * share + offset))
            total -= quotas[-1]
        return np.array(quotas, np.int64)

    def _draw_block(self, number: int) -> Rows:
        size = min(self._size, self._count - number * self._size)
        lanes = self._lanes if size == self._size else 1
        depth, before = size // lanes, self._quotas(number * self._depth)
        counts = self._quotas(number * self._depth + depth) - before
        # Each lane has a shuffled copy of these.
        numbers = np.repeat(np.arange(len(counts)), counts)
        bits = Rng(derive(self._block_key, number)).bits((depth, lanes))
        chosen = numbers[bits.argsort(axis=0, kind="stable")]
        starts = before * self._lanes
        drawn = starts[chosen] + _earlier(chosen, counts) * lanes + np.arange(lanes)
        keeps_lane = np.full(len(counts), lanes == self._lanes)
        # Across the end of a lap, only the strict order has no repeat before the last sample.
        for dataset in np.flatnonzero(counts).tolist():
            first, count = starts.item(dataset), counts.item(dataset) * lanes
            if first % self.lengths[dataset] + count > self.lengths[dataset]:
                drawn[chosen == dataset] = first + np.arange(count)
                keeps_lane[dataset] = False
        return np.stack([chosen, drawn, keeps_lane[chosen]]).reshape(3, -1)


def _earlier(chosen: Rows, counts: Rows) -> Rows:
    """Return how often each entry's value stands above it. Each column has n `counts[n]` times."""
    ranks = chosen.argsort(axis=0, kind="stable").argsort(axis=0)
    earlier: Rows = ranks - (np.cumsum(counts) - counts)[chosen]
    return earlier
