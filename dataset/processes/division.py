"""Divides a chain at `ToDevice`: workers run what comes before, and the parent the rest."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pixelmill.dataset.core.bad_samples import BadSamples, HopelessError
from pixelmill.dataset.core.base import Dataset
from pixelmill.dataset.core.epoch import Epoch
from pixelmill.dataset.core.request import Request
from pixelmill.dataset.core.stage import Stage
from pixelmill.dataset.stages.map import Map
from pixelmill.transforms.core.cached import cached_property
from pixelmill.transforms.core.config import with_parts
from pixelmill.transforms.core.errors import DataError
from pixelmill.transforms.engine.batch import Batch, Sink, merge
from pixelmill.transforms.engine.collate import NothingLeftError
from pixelmill.transforms.engine.computing import settle_on_cpu
from pixelmill.transforms.engine.runner import Runner, Step
from pixelmill.transforms.engine.workers import Workers
from pixelmill.transforms.ops.bases.operation import Operation
from pixelmill.transforms.ops.device import ToTorch
from pixelmill.transforms.program.images import BYTE, Images


def uses_device(data: Dataset) -> bool:
    """Say whether a chain has `ToDevice`, or an op that stands for it."""
    crossings = filter(None, map(_crossing, data.walk_chain()))
    return not all(isinstance(op, ToTorch) for op in crossings)


def divide(data: Dataset) -> tuple[Dataset, list[Dataset]]:
    """Return the parent's chain, and the heads that it asks its epoch's process for."""
    heads: list[Dataset] = []

    def is_before(part: Dataset) -> bool:
        return not any(map(_crossing, part.walk_chain()))

    def remote(part: Dataset, head: Dataset) -> Dataset:
        heads.append(head)
        return _InWorker(part, len(heads) - 1)

    def cut(part: Dataset) -> Dataset:
        if is_before(part):
            return remote(part, part)
        if not (isinstance(part, Map) and is_before(part.data) and _can_cut(part)):
            return with_parts(part, Dataset, cut)
        steps = part.op.op_runner.steps  # type: ignore[union-attr]
        at = next(n for n, step in enumerate(steps) if step.op.check_order(None))  # type: ignore[union-attr]
        head = _part_of(part, part.data, steps[:at])
        return _part_of(part, remote(part.data, head), steps[at:])

    return cut(data), heads


def _crossing(stage: Dataset) -> Operation | None:
    is_op = isinstance(stage, Map) and isinstance(op := stage.op, Operation)
    return op.check_order(None) if is_op else None  # type: ignore[union-attr]


def _can_cut(stage: Map) -> bool:
    """Say whether a map's second half would find the columns under the names that it was given."""
    return not (stage.output_names or (stage.input_names and stage.op.results_type))  # type: ignore[union-attr]


def _part_of(stage: Map, data: Dataset, steps: Sequence[Step]) -> Map:
    twin = copy.copy(stage)
    op = _Steps(steps, stage.varies_by_epoch)
    vars(twin).update(data=data, op=op, sample_schema=stage.sample_schema)
    return twin


@dataclass(frozen=True)
class _Steps(Operation):
    """Some of an op's steps, with the draws that they have in the whole."""

    steps: Sequence[Step] = field(metadata={"parameter": False})
    draws: bool = field(metadata={"parameter": False})

    @property
    def is_random(self) -> bool:
        return self.draws

    @cached_property
    def op_runner(self) -> Runner:
        runner = Runner(self.steps)
        runner.steps = list(self.steps)
        return runner


@dataclass(frozen=True, eq=False, repr=False)
class _InWorker(Stage):
    """Stands for `data`, and has a worker make its rows from head `number`."""

    number: int

    def fetch_rows(self, request: Request, sink: Sink) -> None:
        epoch, bad_samples = request.epoch, request.epoch.bad_samples
        made, noted = epoch.process.call(_fetch, epoch, self.number, request[:3], bad_samples)
        if bad_samples:
            bad_samples.take_over(noted)
        if isinstance(made, Exception):
            raise made
        for batch, origins in made:
            batch.context, batch.origin = epoch.context, origins.__getitem__
            sink(batch)


def _fetch(
    heads: list[Dataset], epoch: Epoch, number: int, rows: Any, bad_samples: BadSamples | None
) -> tuple[Any, BadSamples | None]:
    """Return computed batches or what ended them, and the bad samples that were met on the way."""
    parts: list[Batch] = []
    try:
        request = Request(*rows, replace(epoch, bad_samples=bad_samples))  # type: ignore[call-arg]
        heads[number].fetch_rows(request, parts.append)
        origins = {slot: part.origin(slot) for part in parts for slot in part.slots.tolist()}
        batches = merge(parts) if len(parts) > 1 else parts
        for batch in batches:
            batch.origin = origins.__getitem__
            _compute(batch, epoch.workers)
            del batch.context, batch.origin  # the parent gives it its own
    except (DataError, HopelessError, NothingLeftError) as error:
        return error, bad_samples
    return [(batch, origins) for batch in batches], bad_samples


def _compute(batch: Batch, workers: Workers) -> None:
    """Do a batch's planned work, but for last tables: their images still cross as bytes."""
    for column in batch.columns.values():
        listed = column if type(column) is list else [column]
        for row, images in enumerate(listed):
            if isinstance(images, Images):
                table, dtype = images.table, images.dtype
                if table is not None:
                    images.table, images.dtype = None, BYTE
                try:
                    settle_on_cpu(images, workers)
                except Exception as error:
                    culprit = batch.take(np.array([row])) if len(listed) > 1 else batch
                    raise culprit.blame(error) from error.__cause__
                images.table, images.dtype = table, dtype
