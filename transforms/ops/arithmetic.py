"""Arithmetic on arrays."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from pixelmill.transforms.core.cached import cached_property
from pixelmill.transforms.core.constants import Numbers
from pixelmill.transforms.core.errors import SpecError
from pixelmill.transforms.core.params import Positive, Some
from pixelmill.transforms.core.rng import Rng
from pixelmill.transforms.core.spec import UNKNOWN, Array, Spec, broadcast_shapes
from pixelmill.transforms.engine.batch import Batch, is_image
from pixelmill.transforms.ops.bases.columns import ColumnOp
from pixelmill.transforms.ops.bases.operation import register
from pixelmill.transforms.ops.bases.value import ValueOp
from pixelmill.transforms.ops.normalize import Rescale
from pixelmill.transforms.program.images import Images

_TWO = ("image", "other")


@dataclass(frozen=True)
class Elementwise(ColumnOp):
    """An elementwise function of a column and a constant, or of two columns."""

    constant: Numbers | None = None

    _function: ClassVar[np.ufunc]

    def validate(self) -> None:
        if self.constant is not None and not self._constant.size:
            self._refuse("constant", "one number or more")

    def output_spec(self, spec: Spec, other: Spec = UNKNOWN) -> Spec:
        spec.require_numbers()
        other.require_numbers()
        other = other if self.constant is None else Spec.of(self._constant)
        shape = _broadcast(spec, other)
        dtype = self._dtype(spec.dtype, other.dtype) if spec.dtype and other.dtype else None
        layout = spec.layout or other.layout
        if other.layout not in (None, layout):
            raise SpecError(f"gets one image as {spec} and one as {other}; give them one layout")
        layout = None if layout == "HW" and len(shape or ()) > len(spec.shape or ()) else layout
        return Spec(shape, dtype, layout, self._range(spec))

    def _compute(self, *arrays: Array) -> Any:
        first, second = (*arrays, self._constant)[:2]
        dtype = self._dtype(first.dtype, second.dtype)
        return self._function(first, second, dtype=dtype, casting="unsafe")

    @cached_property
    def _constant(self) -> Array:
        return np.array(self.constant)

    @cached_property
    def argument_columns(self) -> tuple[str, ...]:
        return _TWO if self.constant is None else _TWO[:1]

    @property
    def needs_pixels(self) -> bool:  # type: ignore[override]
        return not self._works_on_tensors

    @cached_property
    def _works_on_tensors(self) -> bool:  # type: ignore[override]
        # It is then a value op, whose constant differs only by channel.
        return self.constant is not None and self._constant.shape[1:] in ((), (1, 1))

    @property
    def _takes_rows(self) -> bool:  # type: ignore[override]
        return self.constant is not None

    def _dtype(self, first: Any, second: Any) -> np.dtype[Any]:
        """Return the result's dtype. A constant adapts to the column, as Python's numbers do."""
        if self.constant is not None:
            small = np.dtype(second).kind == "i" and np.abs(self._constant).max() < 2**31
            second = 0 if small else 0.0
            first = _roomy(np.dtype(first))
        dtype = _roomy(np.result_type(first, second))
        return np.result_type(dtype, 0.0) if self._function is np.divide else dtype

    def _range(self, spec: Spec) -> tuple[float, float] | None:
        if self.constant is None:
            return None
        if self._constant.size == 1 and self._function in (np.multiply, np.divide):
            return _ends(Rescale(self._function(1, self._constant).item()).output_spec(spec).range)
        return _ends(spec.range and self._function.outer(spec.range, self._constant))

    def _compute_rows(self, *arrays: Array) -> Any:
        # The axis of rows must stay out of the broadcast.
        missing = self._constant.ndim - (arrays[0].ndim - 1)
        return self._compute(np.expand_dims(arrays[0], tuple(range(1, 1 + missing))))

    def split_batch(self, batch: Batch) -> list[Batch] | None:
        return super().split_batch(batch) if None in self._as_values(batch) else None

    def plan_batch(self, batch: Batch, rng: Rng) -> None:
        columns = self._as_values(batch)
        if None in columns:
            super().plan_batch(batch, rng)
            return
        for images in filter(None, columns):
            self._value_op.map_images(images, rng)

    def _as_values(self, batch: Batch) -> list[Images | None]:
        groups = self._operands(batch.columns, batch.roles)
        return [self._per_channel(batch, names[0]) for names in groups]

    def _per_channel(self, batch: Batch, name: str) -> Images | None:
        """Return a column as images, if it is such and the constant differs only by channel."""
        value, shape = batch.first(name), self._constant.shape
        array = is_image(value) and value.dtype == np.uint8
        if self.constant is None or not (isinstance(value, Images) or array):
            return None
        images = batch.peek(name)
        sizes = dict(zip(reversed(images.layout), reversed(shape), strict=False))
        channels = sizes.pop("C", 1)
        fits = len(shape) <= len(images.layout) and channels in (1, images.channels)
        return images if fits and set(sizes.values()) <= {1} else None

    @cached_property
    def _value_op(self) -> ValueOp:
        return _ByChannel(type(self)(self._constant.ravel()))


@dataclass(frozen=True)
class _ByChannel(ValueOp):
    op: Elementwise

    def apply(self, image: Array, rng: Rng) -> Any:
        return self.op._compute(image)


def _broadcast(a: Spec, b: Spec) -> tuple[int | None, ...] | None:
    try:
        return None if a.shape is None or b.shape is None else broadcast_shapes(a.shape, b.shape)
    except SpecError as error:
        if a.layout == "CHW" and b.shape == (a.channels,):
            error.args = (f"{error}. In CHW, a value for each channel has shape (C, 1, 1).",)
        raise


def _roomy(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Return a float in place of a dtype that would soon wrap round."""
    return (
        dtype
        if dtype.kind == "f" or dtype.name in ("int32", "int64")
        else np.result_type(dtype, np.float32)
    )


def _ends(values: Any) -> tuple[float, float] | None:
    known = values is not None and np.abs(values).max() < np.finfo(np.float32).max
    return (np.min(values), np.max(values)) if known else None


@register("Add")
class Add(Elementwise):
    """Add a constant to a column or, with no constant, add two columns: `Add()(a, b)`.

    Shapes broadcast as in NumPy. Bytes and 16-bit numbers become float32, so that they never wrap
    round.

    Args:
        constant: A number or nested lists. `[1, 2, 3]` has a value for each channel of HWC, and
            `[[[1]], [[2]], [[3]]]` for CHW. With None, the op takes two columns.
    """

    _function = np.add


@register("Subtract")
class Subtract(Elementwise):
    """Subtract a constant, or the second of two columns. Shapes and dtypes are as in `Add`.

    Args:
        constant: A number or nested lists. With None, the op takes two columns.
    """

    _function = np.subtract


@register("Multiply")
class Multiply(Elementwise):
    """Multiply by a constant, or multiply two columns. Shapes and dtypes are as in `Add`.

    Args:
        constant: A number or nested lists. With None, the op takes two columns.
    """

    _function = np.multiply


@register("Divide")
class Divide(Elementwise):
    """Divide by a constant, or by the second of two columns, giving floats. See `Add`.

    Args:
        constant: A number or nested lists, with no zero. With None, the op takes two columns.
    """

    _function = np.divide

    def validate(self) -> None:
        super().validate()
        if self.constant is not None and not self._constant.all():
            self._refuse("constant", "free of zeros")


@register("AssignAdd")
class AssignAdd(ColumnOp):
    """Add `value` to `variable` in place, and return the variable: `AssignAdd()(variable, value)`.

    Dtypes and shapes must be equal, though a scalar may be added to shape (1,). Whole numbers wrap
    round. In a dataset or `run_batch` it adds to a copy, so the source's data never changes.
    """

    exempt_from = ("input",)
    argument_columns = _TWO

    def output_spec(self, spec: Spec, value: Spec = UNKNOWN) -> Spec:
        spec.require_numbers()
        value.require_numbers()
        dtypes = {spec.dtype, value.dtype} - {None}
        if len(dtypes) > 1 or "bool" in dtypes:
            raise SpecError(f"needs one numeric dtype; got {spec.dtype} and {value.dtype}")
        shape = value.shape if spec.shape is None and value.shape else spec.shape
        scalar = spec.shape in ((1,), (None,)) and value.shape == ()
        if spec.shape is not None and value.shape is not None and not scalar:
            pairs = list(zip(spec.shape, value.shape, strict=False))
            if len(spec.shape) != len(value.shape) or any(len({*p} - {None}) > 1 for p in pairs):
                raise SpecError(
                    f"the variable has shape {spec.shape} and the value {value.shape}. They must "
                    "be equal; Add() broadcasts."
                )
            shape = [b if a is None else a for a, b in pairs]
        return Spec(shape, spec.dtype or value.dtype, spec.layout)

    def _compute(self, *arrays: Array) -> Any:
        return np.add(*arrays)

    def plan_batch(self, batch: Batch, rng: Rng) -> None:
        name = self._operands(batch.columns, batch.roles)[0][0]
        variable = batch.first(name)
        in_place = batch.context.is_direct and not isinstance(variable, Images)
        if in_place and not (isinstance(variable, np.ndarray) and variable.flags.writeable):
            raise SpecError("adds in place, so the variable must be a writable NumPy array")
        super().plan_batch(batch, rng)
        if in_place:
            variable[...] = batch.first(name)
            batch.put(name, variable)


@register("L2Normalize")
class L2Normalize(ColumnOp):
    """Compute `x / sqrt(max(sum(x ** 2, axis), epsilon))` over one axis or several.

    It takes float16, float32 or float64, and keeps the dtype.

    Args:
        axis: The axis, or axes, to sum over.
        epsilon: The least value of the squared norm, which avoids a division by zero.
    """

    axis: int | Some[int] = 0
    epsilon: Positive = 1e-4

    def validate(self) -> None:
        if len(set(self._axes)) < len(self._axes):
            self._refuse("axis", "different axes")

    def output_spec(self, spec: Spec) -> Spec:
        spec.require_numbers()
        if spec.dtype and np.dtype(spec.dtype).kind != "f":
            raise SpecError(f"needs floats, but gets {spec}. Put TypeCast('float32') before it.")
        if spec.shape is not None:
            rank = len(spec.shape)
            if not all(-rank <= axis < rank for axis in self._axes):
                raise SpecError(f"axis {self.axis} must lie in [{-rank}, {rank}) for {spec}")
            if len({axis % rank for axis in self._axes}) < len(self._axes):
                raise SpecError(f"axis {self.axis} names one axis of {spec} twice")
        return spec.replace(range=(-1, 1))

    def _compute(self, *arrays: Array) -> Any:
        values = arrays[0].astype(np.float64)
        # Dividing by a power of two is exact, and keeps the squares of large values finite.
        peak = np.abs(values).max(self._axes, keepdims=True, initial=1)
        unit = np.ldexp(1.0, np.frexp(peak)[1] - 1)
        values /= unit
        squares = np.square(values).sum(self._axes, keepdims=True)
        values /= np.sqrt(np.maximum(squares, self.epsilon / unit / unit))
        return values.astype(arrays[0].dtype, copy=False)

    @property
    def _axes(self) -> tuple[int, ...]:
        return (self.axis,) if isinstance(self.axis, int) else tuple(self.axis)
