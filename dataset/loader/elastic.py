"""Carries an epoch over to another number of ranks or batch size."""

from pixelmill.dataset.cache.stage import Cache
from pixelmill.dataset.core.base import Dataset
from pixelmill.dataset.core.resumed import Resumed
from pixelmill.dataset.core.stage import Stage
from pixelmill.dataset.order.shard import ResumedShard, Shard
from pixelmill.dataset.stages.batch import Batching
from pixelmill.dataset.stages.columns import Rename, Select
from pixelmill.dataset.stages.combine import Combine
from pixelmill.dataset.stages.map import Map
from pixelmill.transforms.core.config import Config, with_parts
from pixelmill.transforms.ops.bases.operation import Operation
from pixelmill.transforms.ops.device import ToDevice

# The stages that leave every sample in its place.
_IN_PLACE = (Batching, Cache, Combine, Map, Rename, Select, Shard)


def ordered_part(data: Dataset) -> Dataset:
    """Return the part of a chain that decides the order."""
    while isinstance(data, _IN_PLACE):
        data = data.data
    return data


def is_elastic(data: Dataset) -> bool:
    """Say whether ranks and batches only cut up an order that does not depend on them."""
    part = ordered_part(data)
    return not (part.is_sharded or part.full_batch_size or data.is_stream)


def layout_free_fingerprint(data: Dataset) -> str:
    """Return a digest of a chain without its ranks, its batch size and the number of its GPU."""
    ordered = ordered_part(data)

    def strip(part: Config) -> Config:
        if isinstance(part, Shard | Batching):
            return strip(part.data)
        if isinstance(part, ToDevice):
            return ToDevice(part.device.partition(":")[0])
        return part if part is ordered else with_parts(part, (Dataset, Operation), strip)

    stripped = strip(data)
    assert isinstance(stripped, Dataset)
    return stripped.sample_fingerprint()


def step_size(data: Dataset) -> int:
    """Return how many samples all the ranks take in one step."""
    return data.shard_ranks[1] * (data.full_batch_size or 1)


def samples_done(data: Dataset, start: int, steps: int) -> int:
    """Return how much of the epoch's order is done, this many steps after `start`."""
    step = step_size(data)
    done: int = Resumed.at(start, step, data.group_size).place(steps * step)
    return min(done, len(ordered_part(data)))


def rest_of_epoch(data: Dataset, start: int) -> Dataset:
    """Return a chain that deals out the samples from `start` on, with their usual draws."""
    rest = Resumed.at(start, step_size(data), data.group_size)

    def shift(part: Dataset) -> Dataset:
        if isinstance(part, Shard):
            return ResumedShard(part.data, *part.shard_ranks, part.remainder, rest)
        if isinstance(part, Stage) and (part.is_sharded or part.full_batch_size):
            return with_parts(part, Dataset, shift)
        return ResumedShard(part, 0, 1, "uneven", rest)

    return shift(data)
