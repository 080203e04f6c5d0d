"""Ops on masks of classes."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np

from pixelmill.transforms import kernels
from pixelmill.transforms.backends.annotations import annotation_specs
from pixelmill.transforms.codecs.mask import NO_COLOUR
from pixelmill.transforms.core.cached import cached_property
from pixelmill.transforms.core.errors import SpecError
from pixelmill.transforms.core.params import Between, Length, Some
from pixelmill.transforms.core.rng import Rng
from pixelmill.transforms.core.roles import Roles
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.core.spec import Array, Spec
from pixelmill.transforms.engine import annotations
from pixelmill.transforms.engine.batch import Batch
from pixelmill.transforms.engine.runner import Step
from pixelmill.transforms.engine.tensor_op import TensorOp, runner_of
from pixelmill.transforms.ops.bases.bookkeeping import Bookkeeping
from pixelmill.transforms.ops.bases.choice import Container
from pixelmill.transforms.ops.bases.operation import Operation, register
from pixelmill.transforms.ops.decode import is_unread, read_mask_early

_Class = Annotated[int, Between(-(2**31), 2**31 - 1)]
_Colour = Annotated[Sequence[Annotated[int, Between(0, 255)]], Length((3,))]


@register("RemapMask")
class RemapMask(Operation):
    """Turn a mask's colours or class numbers into class numbers.

    It acts on the column `mask`, or on those that `map` names. The result is (H, W), and keeps
    the mask's dtype if that can hold the classes. Put it before steps that pad the mask. For
    files in colours, put it in the same list as `Decode`.

    Args:
        mapping: The class for each number, or for each (R, G, B) colour.
        default: The class for all that is not listed. Without one, such a pixel is an error.

    Example:
        >>> remap = T.RemapMask({7: 0, 8: 1}, default=255)
        >>> remap(mask=np.array([[7, 8, 3]], np.uint8))["mask"].tolist()
        [[0, 1, 255]]
    """

    mapping: Some[tuple[_Class | _Colour, _Class]]
    default: _Class | None = None

    def __init__(
        self, mapping: Mapping[Any, int] | Iterable[tuple[Any, int]], default: int | None = None
    ) -> None:
        # Pairs, since the keys of a JSON object can only be text.
        pairs = list(mapping.items()) if isinstance(mapping, Mapping) else mapping
        vars(self).update(mapping=pairs, default=default)
        self.__post_init__()

    def validate(self) -> None:
        keys = [key for key, _ in self.mapping]
        if len(set(map(np.shape, keys))) > 1 or len(set(keys)) < len(keys):
            self._refuse("mapping", "for different numbers, or else for different colours")

    @property
    def is_random(self) -> bool:
        return False

    @cached_property
    def _channels(self) -> int:
        return int(np.size(self.mapping[0][0]))

    @cached_property
    def _table(self) -> tuple[Array, Array]:
        """The sorted keys, and their classes followed by the default."""
        keys, classes = (np.array(part, np.int64) for part in zip(*self.mapping, strict=True))
        keys = keys.reshape(len(keys), -1) @ 256 ** np.arange(self._channels)[::-1]
        return np.sort(keys), np.append(classes[keys.argsort()], self.default or 0)

    def _dtype(self, given: Any) -> np.dtype[Any]:
        classes = self._table[1]
        options = (np.dtype(one) for one in (given, np.uint8, np.int32))
        return next(t for t in options if t.kind != "b" and (classes.astype(t) == classes).all())

    @cached_property
    def first_steps(self) -> tuple[Operation, ...]:
        return (_NoteColours(),) if self._channels > 1 else ()

    def _masks(self, columns: Collection[str], roles: Roles) -> list[str]:
        if not (masks := _class_masks(columns, roles)):
            raise SpecError(
                f"there is no 'mask' column among {list(columns)}. Name the mask with "
                "map(op, columns=...)."
            )
        return masks

    def output_spec(self, spec: Spec) -> Spec:
        if spec.dtype == "encoded":
            return Spec((None, None), None, "HW")
        spec.require_numbers()
        shape = None if spec.shape is None else tuple(spec.shape)[:2]
        return Spec(shape, spec.dtype and self._dtype(spec.dtype), "HW" if shape else None)

    def _infer_columns(self, schema: Schema) -> Schema:
        if schema.partial and "mask" not in schema.columns and not schema.roles.chosen:
            return schema
        names = self._masks(schema.columns, schema.roles)
        return schema.update({name: self.output_spec(schema.columns[name]) for name in names})

    def plan_batch(self, batch: Batch, rng: Rng) -> None:
        for name in self._masks(batch.columns, batch.roles):
            if is_unread(batch.first(name)):
                for step in self.first_steps:  # outside a pipeline, none has run
                    step.plan_batch(batch, rng)
                read_mask_early(batch, name)
            mask = annotations.as_array(name, batch.first(name))
            if self._channels > 1 and mask.dtype == np.int16 and (mask == NO_COLOUR).any():
                batch.put(name, self._padded(name, mask, batch.roles))
            else:
                batch.put(name, self._remapped(name, mask))
        if self._channels > 1:
            batch.roles = batch.roles.vary(in_colours=())

    def _padded(self, name: str, mask: Array, roles: Roles) -> Array:
        """Return the classes of a tile in colours, with the mask's fill in its padding."""
        padding, fill = mask == NO_COLOUR, roles.fill_of(name) or 0
        classes = self._remapped(name, np.where(padding, self.mapping[0][0], mask).astype(np.uint8))
        annotation_specs.check_mask_fill(name, fill, classes.dtype)
        classes[padding[..., 0]] = fill
        return classes

    def _remapped(self, name: str, mask: Array) -> Array:
        if mask.shape[2:] != (self._channels,) and (mask.ndim, self._channels) != (2, 1):
            wanted = "(H, W)" if self._channels == 1 else f"(H, W, {self._channels})"
            raise SpecError(
                f"its mapping is for masks of the shape {wanted}, but {name!r} is {mask.shape}. "
                "To get a file's colours, put RemapMask in the same list as Decode. For a Pillow "
                "image, that list must come before tiles()."
            )
        dtype = self._dtype(mask.dtype)
        pixels: Array = np.ascontiguousarray(mask, "u1" if mask.dtype == dtype == "u1" else "i8")
        is_wild = self._channels > 1 and mask.dtype != "u1" and (pixels >> 8).any()
        if is_wild or (mask.dtype.kind == "f" and (pixels != mask).any()):
            raise SpecError(f"{name!r} must hold whole numbers, and colours up to 255")
        pixels = pixels.reshape(-1, self._channels)
        out = np.empty(len(pixels), pixels.dtype)
        if (at := kernels.classes.remap(pixels, *self._table, self.default is None, out)) >= 0:
            value = tuple(pixels[at].tolist()) if self._channels > 1 else pixels[at].item()
            y, x = divmod(at, mask.shape[1])
            raise SpecError(
                f"{name!r} holds {value}, at x={x} and y={y}, which is not in the mapping. Add it, "
                "or give all unlisted values one class with default=."
            )
        return out.reshape(mask.shape[:2]).astype(dtype, copy=False)


@dataclass(frozen=True)
class _NoteColours(Bookkeeping):
    """The step that tells `Decode` to read a mask's colours, which it would refuse."""

    def plan_batch(self, batch: Batch, rng: Rng) -> None:
        batch.roles = batch.roles.vary(in_colours=tuple(_class_masks(batch.columns, batch.roles)))


_NoteColours.name = RemapMask.name  # for errors


def _class_masks(columns: Collection[str], roles: Roles) -> list[str]:
    """Return the columns that `RemapMask` acts on. Other masks may hold depths or weights."""
    if roles.chosen or list(columns) == ["image"]:
        return roles.subjects(columns)
    masks = [name for name in roles.named(columns, "mask") if name != "pixel_mask"]
    return masks if len(masks) == 1 else [name for name in masks if name == "mask"]


@register("WithMaskFill")
class WithMaskFill(Container):
    """Run an op with a fill for masks of its own, as `fill_mask` does in Albumentations.

    Args:
        transform: The op. It draws and fuses as it would without this wrapper.
        mask_fill: What it pads masks with: one number, or a dict with one for each column.

    Example:
        T.WithMaskFill(T.RandomRotation(30), 255)
    """

    transform: Operation
    mask_fill: int | float | Mapping[str, int | float]

    @property
    def takes_batches(self) -> bool:  # type: ignore[override]
        return self.transform.takes_batches

    @property
    def is_random(self) -> bool:
        return self.transform.is_random

    def build(self) -> TensorOp:
        inner = runner_of(self.transform.build()).steps
        return TensorOp(self, [Step(_StepFill(self.mask_fill)), *inner, Step(_StepFill(None))])

    def _infer_columns(self, schema: Schema) -> Schema:
        annotation_specs.check_fill_names(self.mask_fill, schema)
        inside = replace(schema, roles=schema.roles.with_step_fill(self.mask_fill))
        after = self.transform.infer_schema(inside)
        return replace(after, roles=after.roles.with_step_fill(None))


@dataclass(frozen=True)
class _StepFill(Bookkeeping):
    """The step that starts a fill or, with None, ends it."""

    mask_fill: int | float | Mapping[str, int | float] | None

    def plan_batch(self, batch: Batch, rng: Rng) -> None:
        batch.roles = batch.roles.with_step_fill(self.mask_fill)
