"""Ops that choose among other ops."""

import copy
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import Any

import numpy as np

from pixelmill.transforms.codecs import is_pillow
from pixelmill.transforms.core.batch_rng import BatchRng
from pixelmill.transforms.core.cached import cached_property
from pixelmill.transforms.core.errors import ParameterError, SpecError
from pixelmill.transforms.core.rng import Key, Rng, derive
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.core.spec import Array, Spec
from pixelmill.transforms.engine.batch import Batch, merge
from pixelmill.transforms.engine.runner import Runner, key_for
from pixelmill.transforms.engine.tensor_op import TensorOp
from pixelmill.transforms.ops.bases.operation import Operation

Choice = tuple[int, ...]

_KEPT_SCHEMAS = 4096


class Container(Operation):
    """An op that runs the ops in its fields."""

    def validate(self) -> None:
        self.infer_schema(Schema.of(None))

    def output_spec(self, spec: Spec) -> Spec:
        return self._infer_columns(Schema.of(spec)).columns["image"]

    def build(self) -> TensorOp:
        self.check_order(None)
        self._runners  # noqa: B018 (an op that cannot be built fails here)
        return super().build()

    @cached_property
    def needs_pixels(self) -> bool:  # type: ignore[override]
        return any(op.needs_pixels for op in self.inner_ops)

    @cached_property
    def may_warp(self) -> bool:  # type: ignore[override]
        return any(op.may_warp for op in self.inner_ops)

    @cached_property
    def _runners(self) -> Sequence[Runner]:
        return [op.op_runner for op in self.inner_ops]

    def without_fusion(self) -> Operation:
        twin = copy.copy(self)
        vars(twin)["_runners"] = [
            Runner([step._replace(fuse=False) for step in runner.steps]) for runner in self._runners
        ]
        return twin

    def check_order(self, crossing: Operation | None) -> Operation | None:
        return next(filter(None, [op.check_order(crossing) for op in self.inner_ops]), crossing)


class ChoiceOp(Container):
    """An op that draws which of the ops in its fields to run. They fuse as they would without it.

    If one of them works on whole batches, the choice is made once for each batch.
    """

    def _choose(self, rng: Rng) -> Iterable[int]:
        """Draw the ops to run, by their numbers in the order that the fields hold them."""
        raise NotImplementedError

    def _choose_rows(self, rng: BatchRng) -> Mapping[Choice, Array]:
        """Draw for all the rows of a batch, and return the rows that make each choice."""
        rows: dict[Choice, list[int]] = {}
        for row in range(len(rng)):
            rows.setdefault(tuple(self._choose(rng.row(row))), []).append(row)
        return {choice: np.array(some) for choice, some in rows.items()}

    def _outcomes(self) -> Iterable[Iterable[int]]:
        """Return choices that between them give every output spec."""
        raise NotImplementedError

    @property
    def is_random(self) -> bool:
        return True

    def check_order(self, crossing: Operation | None) -> Operation | None:
        first = super().check_order(crossing)
        if first and not crossing:
            raise ParameterError(
                f"{self.name} would give tensors or arrays by chance, as it holds "
                f"{first.as_crossing}. Put ToDevice or ToTorch before or after it."
            )
        return first

    @cached_property
    def takes_batches(self) -> bool:  # type: ignore[override]
        return any(op.takes_batches for op in self.inner_ops)

    def _infer_columns(self, schema: Schema) -> Schema:
        with on_behalf():
            ends = [reduce(self._after, numbers, schema) for numbers in self._outcomes()]
        return reduce(Schema.either, ends)

    def _after(self, before: Schema, number: int) -> Schema:
        """Return the schema after one op. Unless these are kept, nested choices take for ever."""
        roles = before.roles
        moves = roles.boxes_moved, before.may_be_warped, before.geometry_lost_by
        key = (number, *before.columns.items(), before.partial, roles, roles.box_format, moves)
        if (known := self._inferred.get(key)) is None:
            if len(self._inferred) > _KEPT_SCHEMAS:
                self._inferred.clear()
            known = self._inferred[key] = self.inner_ops[number].infer_schema(before)
        return known

    @cached_property
    def _inferred(self) -> dict[Any, Schema]:
        return {}

    def plan_batch(self, batch: Batch, rng: Rng) -> list[Batch]:
        key = rng.bits()
        if self.takes_batches:
            return self._run_choice(tuple(self._choose(rng)), batch, key)
        if type(rng) is not BatchRng:
            self._run_choice(tuple(self._choose(rng)), batch, key)
            _make_like_results(batch)
            return [batch]
        parts = []
        for choice, rows in self._choose_rows(rng).items():
            if len(rows):
                part = batch.take(rows)
                parts += self._run_choice(choice, part, key_for(batch, key, part))
        return merge(parts)

    def _run_choice(self, choice: Choice, batch: Batch, key: Key) -> list[Batch]:
        parts = [batch]
        for number in choice:
            runner, own = self._runners[number], derive(key, number)
            if self.takes_batches:
                keys = derive(own, np.arange(batch.count))
                parts = [runner.run_batch(parts[0], keys, derive(own, -1))]
            else:
                parts = [done for p in parts for done in runner.collect(p, key_for(batch, own, p))]
        return parts


def _make_like_results(sample: Batch) -> None:
    """Give an image that no op was drawn for the same form as the others."""
    for name in sample.roles.named(sample.columns, "image", "mask"):
        value = sample.first(name)
        if is_pillow(value):
            sample.images(name)
        elif isinstance(value, np.ndarray):
            sample.put(name, np.asarray(value, order="C"))


@contextmanager
def on_behalf() -> Iterator[None]:
    """Let an op put its own name before a `SpecError` that names an op inside it."""
    try:
        yield
    except SpecError as error:
        raise SpecError(str(error)) from None
