"""The base of every op, and its life cycle."""

import dis
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cache, partial
from inspect import get_annotations
from itertools import pairwise
from typing import Any, ClassVar, TypeVar, dataclass_transform, overload

import numpy as np

from pixelmill.transforms.codecs import is_pillow
from pixelmill.transforms.core.cached import cached_property
from pixelmill.transforms.core.config import Config, define, parameters_of, read_node, write_node
from pixelmill.transforms.core.errors import ParameterError, SpecError, brief, name_step
from pixelmill.transforms.core.rng import Rng, twin
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.core.spec import UNKNOWN, Layout, Shape, Spec
from pixelmill.transforms.engine.batch import Batch
from pixelmill.transforms.engine.columns import spec_of
from pixelmill.transforms.engine.runner import Runner, Step
from pixelmill.transforms.engine.tensor_op import TensorOp, name_inputs, runner_of, unwrap
from pixelmill.transforms.program.device_images import DeviceImages, OffDeviceError
from pixelmill.transforms.program.images import Images

Op = TypeVar("Op", bound="Operation")


@dataclass(frozen=True)
class Operation(Config):
    """A frozen description of work. Its fields are its signature, repr, equality and JSON.

    Subclass it, write `apply`, and add `@register("myproject.Name")`. Write `output_spec` too,
    and the steps after it can be checked before any data flows.
    """

    class_noun = "an op, such as T.Resize(256) or T.Lambda(function)"
    class_registry: ClassVar[dict[str, Any]] = {}
    # The method through which the author of an op gets `rng`.
    _drawing_method: ClassVar[str] = "apply"
    # Whether the op has to see pixels before it can go on. Its rows are then planned one by one.
    needs_pixels: ClassVar[bool] = True
    # Whether it takes a collated batch as a whole, with one `rng` for all of it.
    takes_batches: ClassVar[bool] = False
    # Whether it can take a collated batch as it stands, so that none need be gathered anew.
    keeps_batch: ClassVar[bool] = False
    # For `KeepGeometry`: whether some draw may warp, and whether no matrix can undo the op.
    may_warp: ClassVar[bool] = False
    loses_geometry: ClassVar[bool] = False
    # Whether it never looks at instance masks, so that rows with undrawn ones can stay together.
    leaves_masks: ClassVar[bool] = False
    # Whether it is a step that prepares for others, which no user wrote and no trace shows.
    is_bookkeeping: ClassVar[bool] = False
    # Whether it can follow the step that makes tensors.
    _works_on_tensors: ClassVar[bool] = False

    # The checks of `check_op` that cannot apply to this op.
    exempt_from: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        # What such an `__init__` stores would be left out of equality, pickles and files.
        if "__init__" in vars(cls) and not (fields(cls) or get_annotations(cls)):
            raise ParameterError(
                f"{cls.name}: an op has no __init__. Annotate its parameters in the class, as in "
                f"`size: int = 3`, and add @T.register('myproject.{cls.name}')."
            )

    def apply(self, image: Any, rng: Rng) -> Any:
        """Return the result for one image, which is the op's own to write to.

        Args:
            image: A NumPy array.
            rng: The `Rng` to take every random number from.
        """
        raise NotImplementedError(f"{self.name} must define apply(self, image, rng)")

    def output_spec(self, spec: Spec) -> Spec:
        """Return the spec of one column's result, or raise `SpecError` with the reason.

        Args:
            spec: What is known of the column that comes in.
        """
        return UNKNOWN

    @property
    def is_random(self) -> bool:
        """Whether the op draws. By default: whether it uses `rng` or holds a random op."""
        draws = _uses_rng(getattr(type(self), self._drawing_method))
        return draws or any(op.is_random for op in self.inner_ops)

    @overload
    def infer(self, spec: Spec, *more: Spec) -> Spec: ...
    @overload
    def infer(self, spec: Mapping[str, Spec]) -> dict[str, Spec]: ...
    def infer(self, spec: Spec | Mapping[str, Spec], *more: Spec) -> Any:
        """Return the output spec for an input spec, or a dict of them, or raise `SpecError`.

        Specs go in and come out as values do in a call: `Add().infer(a, b)` takes two.

        Args:
            spec: A `Spec`, or a dict with one for each column.
            *more: The specs of an op's other inputs.
        """
        if not isinstance(spec, Spec):
            return dict(self.infer_schema(Schema(spec)).columns)
        if more or self.results_type or len(self.argument_columns) > 1:
            after = self.infer_schema(Schema(name_inputs(self, spec, *more)))
            return unwrap(self, dict(after.columns), 1 + len(more))
        try:
            return self.output_spec(spec)
        except SpecError as error:
            name_step(error, self.name)
            raise

    def build(self) -> TensorOp:
        """Return the op ready to run: reusable, and safe to share between threads."""
        return TensorOp(self, [Step(self)])

    def __call__(
        self, x: Any = None, /, *more: Any, seed: int | None = None, **columns: Any
    ) -> Any:
        """Run on one image, or on one sample. An image gives an image, and columns give a dict.

        Args:
            x: An array, a Pillow image or a dict of columns. For `Decode`, also a file's bytes or a
                `pathlib.Path`.
            *more: The other inputs of an op that takes several, as in `T.Add()(a, b)`.
            seed: The same seed gives the same draws. By default, each call draws anew.
            **columns: In place of `x`, the columns by name, as in `op(image=image, mask=mask)`.
        """
        return self.built_op(x, *more, seed=seed, **columns)

    @cached_property
    def built_op(self) -> TensorOp:
        return self.build()

    @cached_property
    def op_runner(self) -> Runner:
        """The steps that this op stands for."""
        return runner_of(self.built_op)

    def without_fusion(self) -> "Operation":
        """Return this op with no fusion among the ops inside it."""
        return self

    @cached_property
    def inner_ops(self) -> tuple["Operation", ...]:
        """The ops among this op's parameters."""
        return tuple(_ops_in(parameters_of(self)))

    @cached_property
    def first_steps(self) -> tuple["Operation", ...]:
        """The steps that a pipeline with this op in it must start with."""
        return tuple(step for op in self.inner_ops for step in op.first_steps)

    @cached_property
    def argument_columns(self) -> tuple[str, ...]:
        """The columns that the positional arguments of a call become."""
        return max((op.argument_columns for op in self.inner_ops), key=len, default=("image",))

    @cached_property
    def results_type(self) -> type | None:
        """`tuple` or `dict`, if a call on a bare value gives several results in that form."""
        return next((op.results_type for op in reversed(self.inner_ops) if op.results_type), None)

    @property
    def _bare_layout(self) -> Layout:
        """The layout of an array whose chain knows none. A field `is_hwc` can state it."""
        return "HWC" if getattr(self, "is_hwc", True) else "CHW"

    def check_order(self, crossing: "Operation | None") -> "Operation | None":
        """Raise an error unless the op can follow `crossing`, the op that makes tensors, if any.

        Return the one that does so for the ops that follow. Checking this needs no torch.
        """
        if crossing and not self._works_on_tensors:
            raise OffDeviceError().naming(self.name, crossing.as_crossing)
        return crossing

    @property
    def as_crossing(self) -> str:
        """What errors call this op when it is the one that makes tensors."""
        return self.name

    def infer_schema(self, schema: Schema) -> Schema:
        """Return the schema after this op. Errors carry its name."""
        try:
            after = self._infer_columns(self._entering(schema))
        except SpecError as error:
            name_step(error, self.name)
            raise
        if self.loses_geometry and not after.geometry_lost_by:
            return replace(after, geometry_lost_by=self.name)
        return after

    def _entering(self, schema: Schema) -> Schema:
        return replace(schema, may_be_warped=True) if self.may_warp else schema

    def _infer_columns(self, schema: Schema) -> Schema:
        return schema.update({name: self.infer(schema.columns[name]) for name in schema.subjects()})

    def for_batch(self, rng: Rng) -> "Operation":
        """Return what runs in place of an op that `takes_batches`, given the batch's draws.

        If that is an op on samples, it fuses with its neighbours.
        """
        return self

    def split_batch(self, batch: Batch) -> list[Batch] | None:
        """Return the groups in which the op can plan several rows, or None to plan all as one."""
        if self.needs_pixels:
            return batch.each_row()
        if self._bare_layout == "CHW":  # rows that are alike as HWC may then differ in channels
            for column in (batch.columns[name] for name in batch.subjects()):
                known = isinstance(column, Images) and (column.declared or column.is_uniform)
                if not (known or type(column) is np.ndarray):
                    return batch.each_row()
        return None

    def plan_batch(self, batch: Batch, rng: Rng) -> list[Batch] | None:
        """Add the op's work to a batch, in place, or return the groups that its rows fall into.

        With several rows, `rng` is a `BatchRng`. Each base has its own way.
        """
        for name in batch.subjects():
            value = batch.first(name)
            if is_pillow(value):
                value = batch.images(name)
            elif isinstance(value, DeviceImages):
                if self.name != "Lambda":
                    raise OffDeviceError
                batch.put(name, value.fork())  # it may be the caller's array
            before = spec_of(value)
            layout = self.infer(before).layout
            result = batch.call(self.name, self.apply, batch.value(name), twin(rng))
            if result is None:
                raise TypeError(f"{self.name} returned None; it must return the result")
            if isinstance(result, np.ndarray):
                self._refuse_stranding(batch, before, result.shape)
                batch.note_result(self.name, partial(self._has_moved, before, result.shape))
                layout = layout or kept_layout(before, result.shape)
                if layout and result.size and result.dtype.kind in "buif":
                    result = Images.of(result, layout, owned=False)
                elif not result.ndim and result.dtype.kind in "UO":  # as `np.where` gives for text
                    result = result.item()
                else:
                    result = np.asarray(result, order="C")
            batch.put(name, result)
        return None

    def _refuse_stranding(self, sample: Batch, before: Spec, shape: Shape) -> None:
        """Raise `SpecError` if an image's pixels have moved, and its annotations have not."""
        roles = sample.roles
        stranded = sorted(roles.spatial.intersection(sample.columns).difference(roles.chosen))
        if stranded and len(before.shape or ()) == len(shape) > 1 and self._shifts(before, shape):
            raise SpecError(
                f"moves the pixels of an image, and {stranded} cannot follow. Use a geometric op, "
                "such as Crop or your own GeometricOp, or leave them out with map's columns=."
            )

    def _has_moved(self, before: Spec, shape: Shape) -> bool:
        """Like `_shifts`, for a column that need not be an image."""
        return (
            before.dtype != "text" and len(before.shape or ()) > 1 and self._shifts(before, shape)
        )

    def _shifts(self, before: Spec, shape: Shape) -> bool:
        """Say whether a result of this shape is known to have its pixels at other places."""
        # The sides may come elsewhere in the shape, if the op has changed the layout.
        return (before.height, before.width) not in pairwise(shape)

    def to_saved_form(self) -> Any:
        return write_node(self, "op")

    @classmethod
    def from_saved_form(cls, node: Any) -> "Operation":
        return read_node(node, "op", Operation)


@dataclass_transform(frozen_default=True)
def register(name: str) -> Callable[[type[Op]], type[Op]]:
    """Decorate an op's class: make it a frozen dataclass that is saved and loaded as `name`.

    Args:
        name: What files call the op. Start it with your project's name, to keep it apart.

    Example:
        >>> @T.register("myproject.Darken")
        ... class Darken(T.Operation):
        ...     divisor: int = 2
        ...     def apply(self, image, rng):
        ...         return image // self.divisor
        >>> serialization.loads(serialization.dumps(Darken(4))).divisor
        4
    """
    if not isinstance(name, str) or not name:
        raise ParameterError(f"write @register('myproject.Name'), with a name; got {brief(name)}")

    def decorate(cls: type[Op]) -> type[Op]:
        if not (isinstance(cls, type) and issubclass(cls, Operation)):
            raise ParameterError(f"{name}: register takes a subclass of T.Operation; got {cls!r}")
        return define(cls, name)

    return decorate


def is_ours(method: Any) -> bool:
    """Say whether a method is pixelmill's own, and not one that a user wrote."""
    return str(getattr(method, "__module__", "")).startswith("pixelmill.")


def kept_layout(before: Spec, shape: Sequence[int]) -> Layout | None:
    """Return an image's layout, if a user's code has left its channels or its sides in place."""
    old, layout = tuple(before.shape or ()), before.layout
    if layout == "CHW" and len(shape) > 2:
        return layout if shape[-3] == old[-3] or tuple(shape[-2:]) == old[-2:] else None
    return (
        layout
        if len(shape) == len(old) and (layout == "HW" or tuple(shape[-1:]) == old[-1:])
        else None
    )


def _ops_in(value: Any) -> Iterator[Operation]:
    if isinstance(value, Operation):
        yield value
    elif isinstance(value, tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _ops_in(item)


@cache
def _uses_rng(method: Any) -> bool:
    # Read from the code, since an author who forgot to declare it would freeze one draw for ever.
    code = getattr(method, "__code__", None)
    if code is None or code.co_argcount < 2 or hasattr(method, "__wrapped__"):
        return True
    names = code.co_varnames[: code.co_argcount]
    # Users may give it another name, and add arguments with defaults after it.
    name = "rng" if "rng" in names else names[: 4 if code.co_name == "moves" else 3][-1]
    return any(
        name in (step.argval if isinstance(step.argval, tuple) else [step.argval])
        for step in dis.get_instructions(code)
        if step.opname.startswith(("LOAD_FAST", "LOAD_DEREF", "MAKE_CELL", "STORE_FAST_LOAD"))
    )
