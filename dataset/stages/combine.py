"""The stage that makes each sample out of several."""

from collections.abc import Iterator, Mapping
from dataclasses import KW_ONLY, replace
from functools import partial, reduce
from typing import Annotated, Any

import numpy as np

from pixelmill.dataset.core.base import Dataset, step
from pixelmill.dataset.core.epoch import Epoch
from pixelmill.dataset.core.request import Request
from pixelmill.dataset.core.stage import Stage, fetch_together
from pixelmill.transforms.core.batch_rng import rng_for
from pixelmill.transforms.core.cached import cached_property
from pixelmill.transforms.core.errors import ParameterError, SpecError, name_step
from pixelmill.transforms.core.params import (
    Count,
    Late,
    Parsed,
    PositiveInt,
    Probability,
    UnfitError,
    convert,
)
from pixelmill.transforms.core.rng import derive, key_of, unit
from pixelmill.transforms.core.roles import PER_INSTANCE
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.engine.batch import Batch, Sink
from pixelmill.transforms.engine.columns import Ragged, column_form
from pixelmill.transforms.engine.forms import split_by_form
from pixelmill.transforms.ops.bases.combine import CombiningOp
from pixelmill.transforms.ops.bases.operation import Operation
from pixelmill.transforms.ops.schedule import Schedule

# Keeps the keys of this stage apart from those of maps and branches, which count up from 0.
_OWN = -1
_ENDS = ("start", "stop", "step")


def _ends_of(epochs: Any) -> Any:
    """Return a range as it is saved. A list is refused: (0, 90) could be two epochs or ninety."""
    if isinstance(epochs, range):
        epochs = {name: getattr(epochs, name) for name in _ENDS}
    ends = convert(epochs, Mapping[str, Count])
    if ends.keys() != set(_ENDS) or not ends["step"]:
        raise UnfitError
    return ends


_Epochs = Annotated[
    Mapping[str, Count], Parsed(_ends_of, "a rising range from 0 or later, such as range(90)")
]


@step("combine")
class Combine(Stage):
    """See `Dataset.combine`."""

    op: Operation
    count: PositiveInt
    seed: int = 0
    _: KW_ONLY
    p: Late[Probability] = 1.0
    epochs: Late[_Epochs | None] = None

    def validate(self) -> None:
        if self.data.full_batch_size:
            raise ParameterError("combine: takes samples, not batches; put it before batch")
        self.sample_schema  # noqa: B018 (a chain that cannot work fails here)

    def _op_at(self, epoch: Epoch) -> Operation:
        return self.op.op_at(epoch.number) if isinstance(self.op, Schedule) else self.op

    @property
    def varies_by_epoch(self) -> bool:
        return True

    @cached_property
    def sample_schema(self) -> Schema:
        ops = self.op.inner_ops if isinstance(self.op, Schedule) else [self.op]
        if not any(isinstance(op, CombiningOp) for op in ops) or self.op.takes_batches:
            self._refuse("op", "an op that takes several samples, such as T.Mosaic")
        after = reduce(Schema.either, map(self._schema_after, ops))
        if self.p == 1 and self.epochs is None:
            return after
        try:
            return after.either(self.data.sample_schema)
        except SpecError as error:
            name_step(error, f"combine({self.op.name}) with p or epochs")
            raise

    def _schema_after(self, op: Operation) -> Schema:
        if not isinstance(op, CombiningOp):
            return op.infer_schema(self.data.sample_schema)
        try:
            after = op.combined_schema(self.data.sample_schema, self.count)
        except SpecError as error:
            name_step(error, op.name)
            raise
        return replace(after, geometry_lost_by=after.geometry_lost_by or op.name)

    @cached_property
    def _number(self) -> int:
        return self.data.count_steps(Combine)

    def _key(self, epoch: Epoch) -> int:
        return key_of(epoch.seed, self.seed, epoch.number, _OWN, self._number)

    def _parts(self, request: Request) -> Iterator[tuple[int, Request]]:
        """Yield the rows that the op applies to after a 1, and those that pass alone after a 0."""
        epoch = request.epoch
        if self.epochs and epoch.number not in range(*(self.epochs[name] for name in _ENDS)):
            yield 0, request
        elif self.p == 1:
            yield 1, request
        else:  # under a key of its own, so that `p` changes neither the partners nor the op's draws
            draws = unit(request.keys(derive(epoch.once(self, self._key), _OWN)))
            yield from request.groups(np.atleast_1d(draws < self.p))

    def parent_requests(self, request: Request) -> Iterator[tuple[Dataset, Request]]:
        yield self.data, request
        for applies, part in self._parts(request):
            if applies and isinstance(self._op_at(request.epoch), CombiningOp):
                yield from self._partners(part)

    def _partners(self, request: Request) -> Iterator[tuple[Dataset, Request]]:
        epoch = request.epoch
        rng = rng_for(request.keys(epoch.once(self, self._key)))
        for number in range(1, self.count):
            rows = request.rows
            if epoch.has_partners:
                rows = np.atleast_1d(self.data.spare_row(rng.bits(), rows, epoch))
            branch = epoch.branch(self, _OWN, self._number, number)
            yield self.data, request._replace(rows=rows, epoch=branch)

    def fetch_rows(self, request: Request, sink: Sink) -> None:
        for applies, part in self._parts(request):
            (self._fetch_combined if applies else self.data.fetch_rows)(part, sink)

    def _fetch_combined(self, request: Request, sink: Sink) -> None:
        epoch, key = request.epoch, request.epoch.once(self, self._key)
        op = self._op_at(epoch)

        def apply(batch: Batch) -> None:
            batch.context = batch.context._replace(epoch=epoch.number)
            op.op_runner.plan(batch, request.part_for(batch).keys(key), sink)

        if not isinstance(op, CombiningOp):  # a schedule has switched combining off
            self.data.fetch_rows(request, apply)
            return
        requests = [(self.data, request), *self._partners(request)]
        fetch_together(requests, partial(self._combine, op, request, sink))

    def _combine(self, op: CombiningOp, request: Request, sink: Sink, batches: list[Batch]) -> None:
        first, epoch = batches[0], request.epoch
        if first.count > 1 and not (op.combines_rows and _are_alike(batches)):
            rows = list(map(list, zip(*(b.each_row() or () for b in batches), strict=True)))
            epoch.workers.use_up(partial(self._combine, op, request, sink), rows)
            return
        rng = rng_for(request.part_for(first).keys(epoch.once(self, self._key)))
        marks = first.columns.get("padded")
        for _ in range(1, self.count):  # the draws that chose the partners
            rng.bits()
        try:
            made = op.combine_batches(batches, rng)
        except Exception as error:
            raise first.blame(error, op.name) from error.__cause__
        if marks is not None:
            made.columns["padded"] = marks
        sink(made)


def _are_alike(batches: list[Batch]) -> bool:
    """Say whether all rows of the batches have one form, so that they can be combined as one."""
    if any(split_by_form(batch) for batch in batches):
        return False
    names = [batch.roles.named(batch.columns, *PER_INSTANCE) for batch in batches]
    forms = {
        tuple(column_form(batch.columns[name]) for name in own)
        for batch, own in zip(batches, names, strict=True)
    }
    return len(forms) == 1 and all(type(batches[0].columns[name]) is Ragged for name in names[0])
