"""A chain of ops that is itself an op."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, overload

import numpy as np

from pixelmill.transforms.backends.annotations import annotation_specs
from pixelmill.transforms.core.errors import SpecError, nest_place
from pixelmill.transforms.core.params import Count, Pair, PositiveInt, argument
from pixelmill.transforms.core.rng import Rng
from pixelmill.transforms.core.roles import Role, Roles
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.core.spec import Spec
from pixelmill.transforms.engine.batch import Batch
from pixelmill.transforms.engine.explain import explain
from pixelmill.transforms.engine.runner import Step
from pixelmill.transforms.engine.tensor_op import TensorOp, runner_of
from pixelmill.transforms.engine.trace import Trace
from pixelmill.transforms.ops.bases.bookkeeping import Bookkeeping
from pixelmill.transforms.ops.bases.operation import Operation, register


@register("Pipeline")
class Pipeline(Operation):
    """Run ops in order. Mistakes, such as dividing by 255 twice, fail when it is made.

    Neighbouring steps are fused where that changes no pixel. `pipeline[1]` is an op, and
    `pipeline[:2]` a shorter pipeline. `roles`, `mask_fill` and `flip_pairs` also hold for the steps
    after this pipeline.

    Args:
        ops: A list of ops.
        roles: What columns with other names than the usual ones hold, as in `{"right": "image"}`.
        mask_fill: The value that masks are padded with, or a dict with one for each column.
        flip_pairs: The pairs of keypoints that change places in a mirror image.
        check_ranges: False turns off the checks on value ranges.
        max_pixels: The largest image that an op may make. By default, 175 million pixels.
        transforms: torchvision's name for `ops`.

    Example:
        >>> serve = T.Pipeline([T.Resize(256), T.CenterCrop(224), T.ToTensor()])
        >>> serve(np.zeros((375, 500, 3), np.uint8)).shape
        (3, 224, 224)
        >>> serve[1]
        CenterCrop(size=224)
    """

    ops: Sequence[Operation]
    _: KW_ONLY
    roles: Mapping[str, Role] | None = None
    mask_fill: int | float | Mapping[str, int | float] = 0
    flip_pairs: Sequence[Pair[Count]] | None = None
    check_ranges: bool = True
    max_pixels: PositiveInt | None = None

    def __init__(
        self,
        ops: Sequence[Operation] | None = None,
        *,
        roles: Mapping[str, Role] | None = None,
        mask_fill: int | float | Mapping[str, int | float] = 0,
        flip_pairs: Sequence[Sequence[int]] | None = None,
        check_ranges: bool = True,
        max_pixels: int | None = None,
        transforms: Sequence[Operation] | None = None,
    ) -> None:
        if ops is not None and transforms is not None:
            raise self._error("ops", "transforms is another name for ops; give only one of them")
        vars(self).update(
            ops=transforms if ops is None else ops,
            roles=roles,
            mask_fill=mask_fill,
            flip_pairs=flip_pairs,
            check_ranges=check_ranges,
            max_pixels=max_pixels,
        )
        self.__post_init__()

    @property
    def transforms(self) -> Sequence[Operation]:
        """The ops, under torchvision's name for them."""
        return self.ops

    @overload
    def __getitem__(self, index: int) -> Operation: ...
    @overload
    def __getitem__(self, index: slice) -> "Pipeline": ...
    def __getitem__(self, index: int | slice) -> Operation:
        """Return one op, or for a slice a pipeline of those ops with the same options.

        Args:
            index: An op's number, from 0, or a slice.
        """
        if isinstance(index, slice):
            return replace(self, ops=self.ops[index])
        if not hasattr(index, "__index__"):
            raise TypeError(f"a pipeline's index is an op's number or a slice; got {index!r}")
        if not -len(self) <= index < len(self):
            raise IndexError(f"index {index} is out of range for a pipeline of {len(self)} ops")
        return self.ops[index]

    def __len__(self) -> int:
        return len(self.ops)

    # It has a length, and is still one thing to `if pipeline:` and `np.random.choice(pipelines)`.

    def __bool__(self) -> bool:
        return True

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        holder = np.empty((), object)
        holder[()] = self
        return holder

    def validate(self) -> None:
        paired = [number for pair in self.flip_pairs or () for number in pair]
        if len(set(paired)) != len(paired):
            self._refuse("flip_pairs", "pairs in which no keypoint comes twice")
        self._infer_columns(Schema.of(None))

    def output_spec(self, spec: Spec) -> Spec:
        columns = self._infer_columns(Schema.of(spec)).columns
        if "image" not in columns:
            raise SpecError(f"writes the columns {list(columns)}; pass a dict of specs")
        return columns["image"]

    def build(self, optimize: bool = True) -> TensorOp:
        """Return the pipeline ready to run. A call does this by itself.

        Args:
            optimize: False computes each step in full, on its own. The pixels are the same.
        """
        optimize = argument("build", "optimize", optimize, bool)
        self.check_order(None)
        declares = self.roles or self.mask_fill or self.flip_pairs is not None or self.max_pixels
        steps = [Step(_Declare(self))] if declares else []
        steps += map(Step, self.first_steps)
        steps += [step for op in self.ops for step in runner_of(op.build()).steps]
        return TensorOp(self, [step._replace(fuse=optimize) for step in steps])

    def run_batch(self, batch: Any, seed: int | None = None, workers: int | None = None) -> Any:
        """Run on several images or samples, each with its own draws, and return one stacked batch.

        Args:
            batch: A list of images or samples, a dict of lists, or an (N, H, W, C) array.
            seed: The same seed gives the same draws. By default, each call draws anew.
            workers: The number of threads. By default, one for each usable core.
        """
        return self.built_op.run_batch(batch, seed, workers)

    def explain(self, spec: Spec | Mapping[str, Spec] | None = None) -> str:
        """Return a table of the steps, with each one's output spec and what is fused.

        Args:
            spec: What is known of the input: a `Spec`, or a dict with one for each column.
        """
        start = Schema.of(spec)
        return explain(start, list(self.walk_steps(start)))

    def trace(self, x: Any = None, /, seed: int | None = None, **columns: Any) -> Trace:
        """Run the pipeline, and record each step's draws and result.

        The `Trace` can map predictions back to the original image, with `invert`.

        Args:
            x: An array, a Pillow image or a dict of columns. For `Decode`, also a file's bytes or a
                `pathlib.Path`.
            seed: The same seed gives the same draws. By default, each call draws anew.
            **columns: In place of `x`, the columns by name, as in `op(image=image, mask=mask)`.
        """
        return Trace(self, x, seed, columns)

    @property
    def needs_pixels(self) -> bool:  # type: ignore[override]
        return any(op.needs_pixels for op in self.ops)

    @property
    def takes_batches(self) -> bool:  # type: ignore[override]
        return any(op.takes_batches for op in self.ops)

    @property
    def may_warp(self) -> bool:  # type: ignore[override]
        return any(op.may_warp for op in self.ops)

    def _entering(self, schema: Schema) -> Schema:
        return schema  # each step speaks for itself

    def check_order(self, crossing: Operation | None) -> Operation | None:
        for op in self.ops:
            crossing = op.check_order(crossing)
        return crossing

    def _infer_columns(self, schema: Schema) -> Schema:
        steps = self.walk_steps(schema)
        return steps[-1][1] if steps else replace(schema, roles=_declared(self, schema.roles))

    def walk_steps(self, schema: Schema) -> list[tuple[Operation, Schema]]:
        """Return each op, with nested pipelines opened, and the schema after it."""
        schema = replace(schema, roles=_declared(self, schema.roles))
        annotation_specs.check_fill_names(self.mask_fill, schema)
        steps: list[tuple[Operation, Schema]] = []
        for number, op in enumerate(self.ops):
            schema = schema if self.check_ranges else schema.without_ranges()
            try:
                steps += (
                    op.walk_steps(schema)
                    if isinstance(op, Pipeline)
                    else [(op, op.infer_schema(schema))]
                )
            except SpecError as error:
                if error.place:
                    nest_place(error, "params")
                nest_place(error, f"ops[{number}]")
                error.args = (f"step {number}, {error}",)
                raise
            schema = steps[-1][1] if steps else schema
        return steps


def _declared(pipeline: Pipeline, roles: Roles) -> Roles:
    roles = roles.declare(pipeline.roles or {}).with_fill(pipeline.mask_fill)
    return roles.vary(
        flip_pairs=roles.flip_pairs if pipeline.flip_pairs is None else pipeline.flip_pairs,
        max_pixels=pipeline.max_pixels or roles.max_pixels,
    )


@dataclass(frozen=True)
class _Declare(Bookkeeping):
    """The step by which a pipeline gives a sample its roles."""

    pipeline: Pipeline

    def plan_batch(self, batch: Batch, rng: Rng) -> None:
        batch.roles = _declared(self.pipeline, batch.roles)
