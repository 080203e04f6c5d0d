"""Ops that change in the course of training: from epoch to epoch, or from batch to batch."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from functools import reduce
from typing import Any

from pixelmill.transforms.core.cached import cached_property
from pixelmill.transforms.core.moves import Arithmetic, Interpolation, Move, PassOrder
from pixelmill.transforms.core.params import Count, Size, Some
from pixelmill.transforms.core.rng import Rng
from pixelmill.transforms.core.roles import Roles
from pixelmill.transforms.core.rowwise import vectorized
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.core.spec import Spec
from pixelmill.transforms.engine.batch import Batch
from pixelmill.transforms.engine.tensor_op import TensorOp
from pixelmill.transforms.ops.bases import geometric
from pixelmill.transforms.ops.bases.choice import ChoiceOp
from pixelmill.transforms.ops.bases.combine import CombiningOp
from pixelmill.transforms.ops.bases.geometric import height_and_width
from pixelmill.transforms.ops.bases.operation import Operation, register
from pixelmill.transforms.ops.pipeline import Pipeline
from pixelmill.transforms.ops.resize import Resizing


@register("Schedule")
class Schedule(ChoiceOp):
    """Run the op of the latest epoch that has been reached, as in `Schedule({0: a, 90: b})`.

    Outside a dataset, the first op runs. A schedule counts as random, so it cannot stand before
    `cache`. Every op is checked when the chain is made. In `combine`, it can switch from `Mosaic`
    to ops on one sample.

    Args:
        ops: A dict from epochs, the first of which is 0, to ops or lists of ops.

    Example:
        T.Schedule({0: T.RandomResizedCrop(128), 30: T.RandomResizedCrop(224)})
    """

    ops: Some[tuple[Count, Operation]]

    def __init__(self, ops: Mapping[int, Any] | Iterable[tuple[int, Operation]]) -> None:
        if isinstance(ops, Mapping):
            ops = [(n, Pipeline(op) if isinstance(op, list) else op) for n, op in ops.items()]
        # Pairs, since the keys of a JSON object can only be text.
        pairs = self._convert("ops", ops, saved=False)
        vars(self)["ops"] = sorted(pairs, key=lambda pair: pair[0])
        self.__post_init__()

    def validate(self) -> None:
        if self._starts[0] != 0 or len(set(self._starts)) < len(self._starts):
            raise self._error(
                "ops",
                f"needs different epochs, of which the first is 0; got {self._starts}. "
                "To do nothing at first, add 0: T.Identity().",
            )
        if not any(isinstance(op, CombiningOp) for op in self.inner_ops):  # `combine` checks those
            super().validate()

    def op_at(self, epoch: int) -> Operation:
        """Return the op that runs in an epoch."""
        return self.ops[self._number_at(epoch)][1]

    def _number_at(self, epoch: int) -> int:
        return bisect_right(self._starts, epoch) - 1

    @cached_property
    def _starts(self) -> list[int]:
        return [epoch for epoch, _ in self.ops]

    def _outcomes(self) -> Iterable[Iterable[int]]:
        return [[number] for number in range(len(self.ops))]

    def plan_batch(self, batch: Batch, rng: Rng) -> list[Batch]:
        return self._run_choice((self._number_at(batch.context.epoch),), batch, rng.bits())


@register("RandomBatchResize")
class RandomBatchResize(Operation):
    """Resize a whole batch to one of `sizes`, drawn once for the batch. One number means a square.

    It stands after `batch`. Masks, keypoints and boxes follow; normalized boxes stay as they are.

    Args:
        sizes: The sizes to draw from, each one number or (height, width).
        interpolation: The filter, as in `Resize`.
        antialias: Whether to smooth when shrinking, as in `Resize`.
        pass_order: Which axis is resized first, as in `Resize`.
        arithmetic: Whose rounding to follow, as in `Resize`.

    Example:
        data.batch(16).map(T.RandomBatchResize([480, 512, 544, 576, 608, 640]))
    """

    sizes: Some[Size]
    _: KW_ONLY
    interpolation: Interpolation = "bilinear"
    antialias: bool = True
    pass_order: PassOrder = "auto"
    arithmetic: Arithmetic = "pillow"

    needs_pixels = False
    takes_batches = True
    _drawing_method = "for_batch"

    def validate(self) -> None:
        self._resizes  # noqa: B018 (they check the other fields)

    @cached_property
    def _resizes(self) -> list[Operation]:
        rules = self.interpolation, self.antialias, self.pass_order, self.arithmetic
        return [_BatchResize(height_and_width(size), *rules) for size in self.sizes]

    def build(self) -> TensorOp:
        self._resizes[0].build()
        return super().build()

    def output_spec(self, spec: Spec) -> Spec:
        return self._infer_columns(Schema.of(spec)).columns["image"]

    def _infer_columns(self, schema: Schema) -> Schema:
        return reduce(Schema.either, (op.infer_schema(schema) for op in self._resizes))

    def for_batch(self, rng: Rng) -> Operation:
        return self._resizes[int(rng.integers(len(self.sizes)))]


@dataclass(frozen=True)
class _BatchResize(Resizing):
    """What `RandomBatchResize` does to each sample once it has drawn."""

    size: tuple[int, int]
    interpolation: Interpolation
    antialias: bool
    pass_order: PassOrder
    arithmetic: Arithmetic

    def output_size(self, height: int | None, width: int | None) -> geometric.Size:
        return self.size

    @vectorized
    def moves(self, height: int, width: int, rng: Rng) -> list[Move]:
        return [self._scale(*self.size)]

    def _infer_columns(self, schema: Schema) -> Schema:
        if not _are_normalized(schema.roles):
            return super()._infer_columns(schema)
        after = super()._infer_columns(replace(schema, roles=_without_boxes(schema.roles)))
        return replace(after, roles=schema.roles)

    def plan_batch(self, batch: Batch, rng: Rng) -> None:
        if not _are_normalized(roles := batch.roles):
            return super().plan_batch(batch, rng)
        batch.roles = _without_boxes(roles)
        super().plan_batch(batch, rng)
        batch.roles = roles
        return None


_BatchResize.name = RandomBatchResize.name  # for errors


def _are_normalized(roles: Roles) -> bool:
    return bool(roles.box_format and roles.box_format.normalized)


def _without_boxes(roles: Roles) -> Roles:
    """Return roles under which the boxes are columns that nothing moves."""
    return roles.declare(dict.fromkeys(roles.boxes(roles.of), "instance")).vary(box_format=None)
