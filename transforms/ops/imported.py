"""Steps that importers use to match another library. They save and load, but are not exported."""

from dataclasses import KW_ONLY
from typing import Annotated, Any

import numpy as np

from pixelmill.transforms.backends import cpu
from pixelmill.transforms.codecs import is_pillow
from pixelmill.transforms.codecs.files import ENCODED_TYPES
from pixelmill.transforms.core.cached import cached_property
from pixelmill.transforms.core.errors import SpecError, warn
from pixelmill.transforms.core.params import (
    Between,
    NonNegative,
    Probability,
)
from pixelmill.transforms.core.rng import Rng
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.core.spec import Array, Spec
from pixelmill.transforms.engine import annotations
from pixelmill.transforms.engine.batch import Batch, is_image
from pixelmill.transforms.ops.bases.choice import Container, on_behalf
from pixelmill.transforms.ops.bases.columns import ColumnOp
from pixelmill.transforms.ops.bases.operation import Operation, register
from pixelmill.transforms.ops.boxes import SanitizeBoundingBoxes, sanitized_schema
from pixelmill.transforms.ops.decode import Decode

# Albumentations' targets that we have no role for.
_STACKS = ("images", "volume", "volumes", "mask3d", "masks3d")


@register("DecodeIfNeeded")
class DecodeIfNeeded(Decode):
    """Decode files as `Decode` does, but take arrays and Pillow images as they stand.

    They keep their channels, dtype and layout, so the steps after it can serve floats too.
    """

    def plan_batch(self, batch: Batch, rng: Rng) -> None:
        names = (name for name in _STACKS if name in batch.columns and name not in batch.roles.of)
        if stranded := [name for name in names if _has_pixels(batch.first(name))]:
            warn(
                f"{stranded} stay as they are, where Albumentations would transform them. Pass a "
                "clip as image=, with the shape (frames, H, W, C), or several images under names "
                "of their own, with additional_targets."
            )
        super().plan_batch(batch, rng)

    def output_spec(self, spec: Spec) -> Spec:
        return super().output_spec(spec) if spec.dtype in ("encoded", "text") else spec

    def _decode_images(self, batch: Batch, name: str) -> None:
        value = batch.first(name)
        if isinstance(value, (*ENCODED_TYPES, str)):
            super()._decode_images(batch, name)
        elif is_pillow(value):
            batch.images(name)


def _has_pixels(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(is_image, value))
    return len(getattr(value, "shape", ())) > 2


@register("ByChannels")
class ByChannels(Container):
    """Run `gray` on an image of one channel, and `color` on any other."""

    gray: Operation
    color: Operation

    def validate(self) -> None:
        if any(op.takes_batches or op.results_type for op in self.inner_ops):
            self._refuse("color", "like gray, an op that makes one image of one image")
        super().validate()

    def _infer_columns(self, schema: Schema) -> Schema:
        with on_behalf():
            channels = schema.columns[schema.subjects()[0]].channels
            if channels is None:
                return self.gray.infer_schema(schema).either(self.color.infer_schema(schema))
            return self.inner_ops[channels > 1].infer_schema(schema)

    def plan_batch(self, batch: Batch, rng: Rng) -> list[Batch]:
        channels = batch.images(batch.subjects()[0]).channels
        return self._runners[channels > 1].collect(batch, rng.bits() if self.is_random else 0)


@register("Unstack")
class Unstack(ColumnOp):
    """Give one result for each of the `count` entries on the first axis, as of `FiveCrop`."""

    count: Annotated[int, Between(2, 65536)]

    @cached_property
    def _suffixes(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(map(str, range(1, self.count)))

    def output_spec(self, spec: Spec) -> Any:
        spec.require_numbers()
        if spec.shape is None:
            return (spec,) * self.count
        if not spec.shape or spec.shape[0] not in (None, self.count):
            raise SpecError(f"needs a first axis of {self.count}; got {spec}")
        layout = spec.layout if len(spec.shape) > len(spec.layout or "") else None
        return (spec.replace(shape=spec.shape[1:], layout=layout),) * self.count

    def _compute(self, *arrays: Array) -> tuple[Array, ...]:
        return tuple(entry.copy() for entry in arrays[0])


@register("ReduceLabels")
class ReduceLabels(Operation):
    """Lower each class number in a `mask` by one. 0, the background, becomes 255, which stays."""

    def output_spec(self, spec: Spec) -> Spec:
        return spec

    def _infer_columns(self, schema: Schema) -> Schema:
        masks = schema.roles.named(schema.columns, "mask")
        return schema.update({name: schema.columns[name].replace(range=None) for name in masks})

    @property
    def is_random(self) -> bool:
        return False

    def plan_batch(self, batch: Batch, rng: Rng) -> None:
        for name in batch.roles.named(batch.columns, "mask"):
            if masks := annotations.masks_of(batch, name, None, 0):
                classes = cpu.pixels_of(masks)
                ignored = (classes == 0) | (classes == 255)
                cpu.replace_pixels(masks, np.where(ignored, np.uint8(255), classes - np.uint8(1)))


@register("FilterBoxes")
class FilterBoxes(Operation):
    """Drop each instance whose box is too small, too thin or mostly cut off, as in Albumentations.

    Sizes are in pixels, and `max_ratio` is the long side over the short. It differs from
    `SanitizeBoundingBoxes` in that `min_visibility` counts only what was cut off since the last
    `FilterBoxes`, and a sample without boxes passes through.
    """

    _: KW_ONLY
    min_width: NonNegative = 0.0
    min_height: NonNegative = 0.0
    min_area: NonNegative = 0.0
    min_visibility: Probability = 0.0
    max_ratio: Annotated[float, Between(1)] | None = None

    needs_pixels = False

    @cached_property
    def _sanitize(self) -> SanitizeBoundingBoxes:
        return SanitizeBoundingBoxes(0, self.min_area, min_visibility=self.min_visibility)

    def output_spec(self, spec: Spec) -> Spec:
        return spec

    def _infer_columns(self, schema: Schema) -> Schema:
        return sanitized_schema(schema) if schema.roles.boxes(schema.columns) else schema

    def plan_batch(self, batch: Batch, rng: Rng) -> None:
        names = batch.roles.boxes(batch.columns)
        if not names:
            return
        self._sanitize.plan_batch(batch, rng)
        column = annotations.instances(batch, names[0], "boxes")
        column = column._replace(values=(boxes := column.values.astype(np.float32)))
        sides = boxes[:, 2:] - boxes[:, :2]
        wanted = (sides >= (self.min_width, self.min_height)).all(1)
        if self.max_ratio:
            wanted &= sides.max(1) <= sides.min(1) * self.max_ratio
        annotations.note_visible(batch, column, 1.0)
        annotations.keep(batch, column, wanted)
