"""Filling, comparing, cutting, joining and reshaping arrays of any shape."""

import copy
import math
from collections.abc import Sequence
from typing import Annotated, Any, Literal

import numpy as np

from pixelmill.transforms.core.constants import Scalar, Values, as_dtype
from pixelmill.transforms.core.errors import SpecError
from pixelmill.transforms.core.params import (
    Count,
    DType,
    FrozenDict,
    Parsed,
    Rule,
    Some,
    UnfitError,
    convert,
)
from pixelmill.transforms.core.rng import Rng
from pixelmill.transforms.core.spec import Array, Shape, Spec
from pixelmill.transforms.engine.batch import Batch, as_column
from pixelmill.transforms.ops.bases.columns import ColumnOp
from pixelmill.transforms.ops.bases.operation import register
from pixelmill.transforms.program.images import Images


@register("Fill")
class Fill(ColumnOp):
    """Set every element to `fill`, keeping the shape and dtype.

    Args:
        fill: A number, or text for a column of text. It must fit the column's dtype.
    """

    fill: Scalar

    def output_spec(self, spec: Spec) -> Spec:
        as_dtype("fill", self.fill, spec.dtype)
        return spec.replace(range=None)

    def _compute(self, *arrays: Array) -> Array:
        return np.full(arrays[0].shape, as_dtype("fill", self.fill, arrays[0].dtype))


@register("Mask")
class Mask(ColumnOp):
    """Compare every element with `constant`, and give the answers as `dtype`.

    Args:
        operator: "eq", "ne", "lt", "le", "gt" or "ge". "lt" gives `element < constant`.
        constant: The number or text to compare with.
        dtype: The dtype of the result.
    """

    operator: Literal["eq", "ne", "lt", "le", "gt", "ge"]
    constant: Scalar
    dtype: DType = "bool"

    def output_spec(self, spec: Spec) -> Spec:
        if isinstance(self.constant, str):
            as_dtype("constant", self.constant, spec.dtype)
        else:
            spec.require_numbers()
        return spec.replace(dtype=self.dtype, range=None)

    def _compute(self, *arrays: Array) -> Array:
        values, constant = arrays[0], self.constant
        if isinstance(constant, str):
            constant = as_dtype("constant", constant, values.dtype)
        return np.asarray(getattr(values, f"__{self.operator}__")(constant), self.dtype)


@register("PadEnd")
class PadEnd(ColumnOp):
    """Pad or cut the end of each axis, to give an array one shape.

    Args:
        pad_shape: The new size of each axis. None keeps a size.
        fill: The value of the padding. By default 0, or for text the empty string.
    """

    pad_shape: Some[Count | None]
    fill: Scalar | None = None

    def output_spec(self, spec: Spec) -> Spec:
        self._filler(spec.dtype)
        sizes = (None,) * len(self.pad_shape) if spec.shape is None else spec.shape
        if len(sizes) != len(self.pad_shape):
            raise SpecError(f"pad_shape {self.pad_shape} needs a size for each axis of {spec}")
        return spec.replace(shape=self._shape(sizes))

    def _compute(self, *arrays: Array) -> Array:
        values, filler = arrays[0], self._filler(arrays[0].dtype)
        padded = np.full(self._shape(values.shape), filler, np.result_type(values, filler))
        kept = tuple(map(slice, map(min, values.shape, padded.shape)))
        padded[kept] = values[kept]
        return padded

    def _array(self, value: Any) -> Array:
        empty = isinstance(value, list) and not value and isinstance(self.fill, str)
        return np.array([], str) if empty else super()._array(value)

    def _shape(self, sizes: Sequence[Any]) -> list[Any]:
        return [old if new is None else new for old, new in zip(sizes, self.pad_shape, strict=True)]

    def _filler(self, dtype: Any) -> Any:
        text = dtype == "text" or getattr(dtype, "kind", "f") in "UST"
        default = "" if text else 0
        return as_dtype("fill", default if self.fill is None else self.fill, dtype)


@register("Concatenate")
class Concatenate(ColumnOp):
    """Join `prepend`, the array and `append` along `axis`, in the array's dtype.

    Args:
        axis: The axis to join along.
        prepend: Values to put before the array.
        append: Values to put after it.
    """

    axis: int = 0
    prepend: Values | None = None
    append: Values | None = None

    def output_spec(self, spec: Spec) -> Spec:
        parts = [*self._part("prepend", spec.dtype), *self._part("append", spec.dtype)]
        if spec.shape is None:
            return spec
        shape = list(spec.shape)
        if not -len(shape) <= self.axis < len(shape):
            raise SpecError(f"axis {self.axis} must lie in [{-len(shape)}, {len(shape)})")
        axis = self.axis % len(shape)
        for part in parts:
            sizes = enumerate(zip(shape, part.shape, strict=False))
            clash = any(n != axis and size not in (None, other) for n, (size, other) in sizes)
            if clash or part.ndim != len(shape):
                raise SpecError(f"cannot join shape {part.shape} to {spec} along axis {self.axis}")
        size = shape[axis]
        shape[axis] = None if size is None else size + sum(part.shape[axis] for part in parts)
        return spec.replace(shape=shape)

    def _compute(self, *arrays: Array) -> Array:
        before, after = (self._part(key, arrays[0].dtype) for key in ("prepend", "append"))
        return np.concatenate([*before, arrays[0], *after], self.axis)

    def _part(self, key: str, dtype: Any) -> list[Array]:
        return [] if getattr(self, key) is None else [as_dtype(key, getattr(self, key), dtype)]


def _cut(value: Any) -> Any:
    """Return one axis's part of a `Slice` in a form that JSON can hold."""
    if isinstance(value, slice):
        value = {"start": value.start, "stop": value.stop, "step": value.step}
    if not isinstance(value, dict):
        return convert(value, int | Some[int] | None)
    if value.keys() - {"start", "stop", "step"} or value.get("step") == 0:
        raise UnfitError
    return FrozenDict({k: convert(value.get(k), int | None) for k in ("start", "stop", "step")})


def _index(cut: Any) -> slice | list[int]:
    """Return what `_cut` gave as an index that keeps its axis."""
    if cut is None:
        return slice(None)
    return slice(*cut.values()) if isinstance(cut, dict) else np.ravel(cut).tolist()


@register("Slice")
class Slice(ColumnOp):
    """Keep part of each of the first axes: `Slice(slice(1, 6, 2), None, [2, 0])`.

    No axis is dropped.

    Args:
        *cuts: For each axis a slice, an index, a list of indices, or None for all of it.
        slices: The same as one list, in place of `cuts`.
    """

    slices: Some[Annotated[Any, Parsed(_cut, "a slice, an index, a list of indices or None")]]

    def __init__(self, *cuts: Any, slices: Sequence[Any] = ()) -> None:
        # `...` is the axes that are left, which is all that it can mean before the rank is known.
        cuts = (*cuts[:-1], None) if cuts and cuts[-1] is ... else cuts
        if cuts and slices:
            raise self._error("slices", "give the cuts as arguments or as slices, not both")
        object.__setattr__(self, "slices", cuts or slices)
        self.__post_init__()

    def output_spec(self, spec: Spec) -> Spec:
        if spec.dtype == "encoded":
            spec.require_numbers()
        if spec.shape is None:
            return spec
        if len(self.slices) > len(spec.shape):
            raise SpecError(f"cuts {len(self.slices)} axes, but gets {spec}")
        shape = list(spec.shape)
        for axis, index in enumerate(self._indices()):
            size = shape[axis]
            if isinstance(index, slice):
                shape[axis] = None if size is None else len(range(size)[index])
                continue
            if size is not None and not -size <= min(index) <= max(index) < size:
                raise SpecError(f"the indices {index} reach beyond axis {axis} of {spec}")
            shape[axis] = len(index)
        return spec.replace(shape=shape)

    def _compute(self, *arrays: Array) -> Array:
        values = arrays[0]
        for axis, index in enumerate(self._indices()):
            values = values[(slice(None),) * axis + (index,)]
        return values.copy()

    def _shifts(self, before: Spec, shape: Shape) -> bool:
        image = before.as_image()
        axes = (image.layout or "").rjust(len(shape))
        for axis, size, index in zip(axes, image.shape or (), self._indices(), strict=False):
            places = np.arange(size or 0)
            if axis in "HW" and not np.array_equal(places[index], places):
                return True
        return False

    def _indices(self) -> list[slice | list[int]]:
        return [_index(cut) for cut in self.slices]


@register("Duplicate")
class Duplicate(ColumnOp):
    """Give a pair: a column and a copy of it."""

    _suffixes = ("copy",)

    def output_spec(self, spec: Spec) -> Any:
        return spec, spec

    def plan_batch(self, batch: Batch, rng: Rng) -> None:
        (names,) = self._operands(batch.columns, batch.roles)
        value = batch.first(names[0])
        twin = value.fork() if isinstance(value, Images) else copy.copy(value)
        twin = np.asarray(twin, order="C") if isinstance(twin, np.ndarray) else twin
        batch.roles = self._place(
            batch.columns, batch.roles, names, [as_column(value), as_column(twin)]
        )


@register("Unique")
class Unique(ColumnOp):
    """Give the distinct values as they first appear, each element's index among them, and counts.

    All three are flat, and the last two are int32.
    """

    _suffixes = ("index", "counts")

    def output_spec(self, spec: Spec) -> Any:
        if spec.dtype == "encoded":
            spec.require_numbers()
        known = spec.shape is not None and None not in spec.shape
        size = np.prod(np.array(spec.shape, int)) if known else None
        return Spec((None,), spec.dtype), Spec((size,), "int32"), Spec((None,), "int32")

    def _compute(self, *arrays: Array) -> tuple[Array, Array, Array]:
        values, first, index, counts = np.unique(arrays[0].ravel(), True, True, True)
        order = np.argsort(first)
        index = np.argsort(order)[index]
        return values[order], index.astype(np.int32), counts[order].astype(np.int32)


_Size = Annotated[int, Rule(lambda size: size > 0 or size == -1, "above 0, or -1")]


@register("Reshape")
class Reshape(ColumnOp):
    """Give the same values another shape.

    Args:
        shape: The new sizes. One of them may be -1, which stands for what is left over.
    """

    shape: Some[_Size]

    def validate(self) -> None:
        if self.shape.count(-1) > 1:
            self._refuse("shape", "sizes of which at most one is -1")

    def output_spec(self, spec: Spec) -> Spec:
        spec.require_numbers()
        given, rest = abs(math.prod(self.shape)), None
        if spec.shape is not None and None not in spec.shape:
            rest, spare = divmod(math.prod(size or 0 for size in spec.shape), given)
            if spare or (rest != 1 and -1 not in self.shape):
                raise SpecError(f"cannot give {spec} the shape {self.shape}")
        return spec.replace(shape=[rest if n < 0 else n for n in self.shape], layout=None)

    def _compute(self, *arrays: Array) -> Array:
        return arrays[0].reshape(self.shape).copy()
