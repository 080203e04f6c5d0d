"""Plans a chain of ops on a batch."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple, Protocol

import numpy as np

from pixelmill.transforms.backends import cpu
from pixelmill.transforms.backends.torch.run import settle_sources
from pixelmill.transforms.core.batch_rng import rng_for
from pixelmill.transforms.core.errors import SpecError
from pixelmill.transforms.core.rng import NO_DRAWS, Key, Rng, derive
from pixelmill.transforms.core.spec import Array
from pixelmill.transforms.engine.batch import Batch, Sink, merge
from pixelmill.transforms.engine.collate import ARRAY_CHUNK, FILE_CHUNK, Collator
from pixelmill.transforms.engine.forms import split_by_form
from pixelmill.transforms.program.device_images import DeviceImages, OffDeviceError
from pixelmill.transforms.program.images import Images


class Planner(Protocol):
    """What the runner needs of an op. `Operation` describes each member."""

    @property
    def name(self) -> str: ...
    @property
    def is_random(self) -> bool: ...
    @property
    def takes_batches(self) -> bool: ...
    @property
    def keeps_batch(self) -> bool: ...
    @property
    def may_warp(self) -> bool: ...
    @property
    def leaves_masks(self) -> bool: ...
    def for_batch(self, rng: Rng) -> Any: ...
    def split_batch(self, batch: Batch) -> list[Batch] | None: ...
    def plan_batch(self, batch: Batch, rng: Rng) -> list[Batch] | None: ...
    def without_fusion(self) -> Any: ...


class Step(NamedTuple):
    """One op of a flattened chain. `draw` is its number among the random ops, if it is one."""

    op: Planner
    fuse: bool = True
    draw: int | None = None


class Runner:
    """A flat chain of steps. It holds no state, so threads can share it.

    A key is per-row: an array for several rows, and a number for one.
    """

    def __init__(self, steps: Sequence[Step]) -> None:
        numbers = iter(range(len(steps)))
        steps = [s if s.fuse else s._replace(op=s.op.without_fusion()) for s in steps]
        self.steps = [s._replace(draw=next(numbers) if s.op.is_random else None) for s in steps]
        self.takes_batches = any(step.op.takes_batches for step in steps)

    def plan(self, batch: Batch, key: Key, sink: Sink) -> None:
        """Add the steps' work to a batch, and hand it on.

        Where a step cannot take all the rows as one, they go on in groups, on several threads.
        """
        _plan(self.steps, batch, key, sink)

    def collect(self, batch: Batch, key: Key) -> list[Batch]:
        """Like `plan`, but return the rows, in as few batches as their forms allow."""
        parts: list[Batch] = []
        _plan(self.steps, batch, key, parts.append)
        return merge(parts) if len(parts) > 1 else parts

    def run_batch(self, batch: Batch, keys: Array, batch_key: int) -> Batch:
        """Return a collated batch after the steps. `batch_key` is for those that mix samples."""
        drawn = [
            step._replace(op=step.op.for_batch(_rng(step, batch_key)))
            if step.op.takes_batches
            else step
            for step in self.steps
        ]
        for takes_batches, group in groupby(drawn, lambda step: step.op.takes_batches):
            steps = list(group)
            if takes_batches or (batch.stacked and all(step.op.keeps_batch for step in steps)):
                batch = batch if batch.stacked else run_each([], batch, keys)
                for step in steps:
                    try:
                        (batch,) = _plan_step(step, batch, batch_key) or (batch,)
                    except Exception as error:
                        raise _blamed(error, step.op, batch) from error.__cause__
            else:
                batch = run_each(steps, batch, keys)
        return batch if batch.stacked else run_each([], batch, keys)


def key_for(batch: Batch, key: Key, part: Batch) -> Key:
    """Return the key of a part of a batch."""
    if type(key) is not np.ndarray:
        return key
    keys = key if part.count == batch.count else key[batch.rows_of(part)]
    return keys.item() if part.count == 1 else keys


def run_each(steps: Sequence[Step], batch: Batch, keys: Array) -> Batch:
    """Run steps on each sample of a batch, and collate the results."""
    for name, rule in batch.roles.batching.items():
        if batch.stacked and rule == "concatenate" and type(batch.columns.get(name)) is np.ndarray:
            raise SpecError(
                f"the samples in {name!r} cannot be told apart after a function or a cache has "
                "had the whole batch. Put this step before that one, or before batch()."
            )
    for name in batch.roles.named(batch.columns, "image"):
        column = batch.columns[name]
        if type(column) in (list, np.ndarray) and len(column) != batch.count:
            raise SpecError(
                f"a function has turned a batch of {batch.count} samples into {len(column)} of "
                f"{name!r}, so ops cannot tell which is which. Put the ops before the function."
            )

    def produce(slots: Array, sink: Sink) -> None:
        part = batch.take(batch.slots.searchsorted(slots))
        part.stacked, part.places = False, None
        _plan(steps, part, key_for(batch, keys, part), sink)

    listed = any(
        type(batch.columns[name]) is list for name in batch.roles.named(batch.columns, "image")
    )
    collator = Collator(batch.slots, batch.context, "list" if batch.apart else "stack")
    result = collator.gather(produce, FILE_CHUNK if listed else ARRAY_CHUNK)
    result.places = batch.places
    return result


def _plan(steps: Sequence[Step], batch: Batch, key: Key, sink: Sink, start: int = 0) -> None:
    # The roles under which the rows were last seen to be alike.
    checked = None
    for number in range(start, len(steps)):
        op, parts = steps[number].op, None
        try:
            if batch.count > 1:
                if batch.roles is not checked or batch.roles.named(batch.columns, "masks"):
                    parts = split_by_form(batch, leaves_masks=op.leaves_masks)
                parts, checked = parts or op.split_batch(batch), batch.roles
            if parts is None:
                parts, number = _plan_step(steps[number], batch, key), number + 1
        except Exception as error:
            raise _blamed(error, op, batch) from error.__cause__
        if parts is None:
            continue
        if len(parts) > 1:
            break
        batch, checked = parts[0], None
    else:
        return sink(batch)

    def go_on(part: Batch) -> None:
        batch.context.workers.check()
        _plan(steps, part, key_for(batch, key, part), sink, number)

    return batch.context.workers.use_up(go_on, parts)


def _rng(step: Step, key: Key) -> Rng:
    return NO_DRAWS if step.draw is None else rng_for(derive(key, step.draw))


def _plan_step(step: Step, batch: Batch, key: Key) -> list[Batch] | None:
    op, fuse, _ = step
    if op.may_warp:
        batch.may_be_warped = True
    parts: list[Batch] | None = op.plan_batch(batch, _rng(step, key))
    if not fuse:
        for part in parts or (batch,):
            try:
                _settle(part)
            except Exception as error:
                raise _blamed(error, op, part) from error.__cause__
    return parts


def _settle(batch: Batch) -> None:
    for column in batch.columns.values():
        if isinstance(column, DeviceImages):
            settle_sources(column)
        # A draft's pixels depend on the scale, and a file beyond the limit waits for its crop.
        elif isinstance(column, Images) and not (column.draft or column.refusal):
            cpu.settle(column)


def _blamed(error: Exception, op: Planner, batch: Batch) -> Exception:
    """Return an error that names the op and the sample."""
    return (
        error.naming(op.name) if isinstance(error, OffDeviceError) else batch.blame(error, op.name)
    )
