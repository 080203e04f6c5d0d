"""Steps that importers use to match another library. They save and load, but are not exported."""

import math
from dataclasses import KW_ONLY
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np

from pixelmill.transforms.bases.choice import Container, on_behalf
from pixelmill.transforms.bases.columns import ColumnOp
from pixelmill.transforms.bases.image import drawn
from pixelmill.transforms.batching.stacking import Files
from pixelmill.transforms.errors import SpecError
from pixelmill.transforms.moves import (
    Arithmetic,
    BorderMode,
    Move,
    WarpInterpolation,
)
from pixelmill.transforms.operation import Operation, register
from pixelmill.transforms.ops.boxes import SanitizeBoundingBoxes
from pixelmill.transforms.ops.decode import Decode
from pixelmill.transforms.ops.warp import Warping
from pixelmill.transforms.params import (
    Between,
    Fill,
    Interval,
    NonNegative,
    Positive,
    Probability,
)
from pixelmill.transforms.rng import Rng
from pixelmill.transforms.sample import ENCODED_TYPES, Sample, is_pillow
from pixelmill.transforms.schema import Schema
from pixelmill.transforms.spatial import annotations
from pixelmill.transforms.spec import Spec
from pixelmill.transforms.view import Array

Slant = Annotated[float, Between(-89, 89)]


@register("DecodeIfNeeded")
class DecodeIfNeeded(Decode):
    """Decode files as `Decode` does, but take arrays and Pillow images as they stand.

    They keep their channels, dtype and layout, so the steps after it can serve floats too.
    """

    def output_spec(self, spec: Spec) -> Spec:
        return super().output_spec(spec) if spec.dtype in ("encoded", "text") else spec

    def _decode_images(self, sample: Sample, names: list[str]) -> None:
        files = [n for n in names if isinstance(sample.columns[n], (*ENCODED_TYPES, Files, str))]
        super()._decode_images(sample, files)
        for name in names:
            if is_pillow(sample.columns[name]):
                sample.view(name)


@register("ByChannels")
class ByChannels(Container):
    """Run `gray` on an image of one channel, and `color` on any other."""

    gray: Operation
    color: Operation

    def validate(self) -> None:
        if any(op._per_batch or op._several for op in self._parts):
            self._refuse("color", "like gray, an op that makes one image of one image")
        super().validate()

    def _infer_columns(self, schema: Schema) -> Schema:
        with on_behalf():
            channels = schema.columns[schema.subjects()[0]].channels
            if channels is None:
                return self.gray._flow(schema).either(self.color._flow(schema))
            return self._parts[channels > 1]._flow(schema)

    def _run(self, sample: Sample, rng: Rng) -> None:
        channels = sample.view(sample.subjects()[0]).channels
        self._runners[channels > 1]._run(sample, rng.bits() if self.is_random else 0)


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

    def _run(self, sample: Sample, rng: Rng) -> None:
        for name in sample.roles.named(sample.columns, "mask"):
            if view := annotations.mask_view(sample, name, None, 0):
                classes = view.pixels()
                ignored = (classes == 0) | (classes == 255)
                view.replace(np.where(ignored, np.uint8(255), classes - np.uint8(1)))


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

    _lazy = True

    @cached_property
    def _sanitize(self) -> SanitizeBoundingBoxes:
        return SanitizeBoundingBoxes(0, self.min_area, min_visibility=self.min_visibility)

    def output_spec(self, spec: Spec) -> Spec:
        return spec

    def _infer_columns(self, schema: Schema) -> Schema:
        return (
            self._sanitize._infer_columns(schema) if schema.roles.boxes(schema.columns) else schema
        )

    def _run(self, sample: Sample, rng: Rng) -> None:
        names = sample.roles.boxes(sample.columns)
        if not names:
            return
        self._sanitize._run(sample, rng)
        boxes = sample.columns[names[0]]
        sides = boxes[:, 2:] - boxes[:, :2]
        wanted = (sides >= (self.min_width, self.min_height)).all(1)
        if self.max_ratio:
            wanted &= sides.max(1) <= sides.min(1) * self.max_ratio
        sample.visible = boxes, np.ones(len(boxes))
        annotations.keep(sample, wanted)


@register("RandomAffineXY")
class RandomAffineXY(Warping):
    """Scale, turn anticlockwise, shear and shift about the middle, with ranges for x and for y.

    Unlike `RandomAffine` it can change the aspect ratio; with `scale_y=None` it does not. Shears
    are in degrees. Shifts are whole pixels: drawn as such or, with `translate_unit="share"`, as
    shares of the width and height. The other fields are those of `Rotate`.
    """

    degrees: Interval[float] = (0.0, 0.0)
    _: KW_ONLY
    scale_x: Interval[Positive] = (1.0, 1.0)
    scale_y: Interval[Positive] | None = None
    shear_x: Interval[Slant] = (0.0, 0.0)
    shear_y: Interval[Slant] = (0.0, 0.0)
    translate_x: Interval[float] = (0.0, 0.0)
    translate_y: Interval[float] = (0.0, 0.0)
    translate_unit: Literal["pixel", "share"] = "share"
    interpolation: WarpInterpolation = "bilinear"
    fill: Fill | None = 0
    padding_mode: BorderMode = "constant"
    arithmetic: Arithmetic = "pillow"

    def validate(self) -> None:
        slants = [
            math.tan(math.radians(x)) * math.tan(math.radians(y))
            for x in self.shear_x
            for y in self.shear_y
        ]
        if max(slants) > 1 - 1e-6:
            self._refuse("shear_y", f"too small to flatten the image with shear_x={self.shear_x}")

    def moves(self, height: int, width: int, rng: Rng) -> list[Move]:
        across = drawn(self.scale_x, rng)
        down = drawn(self.scale_y, rng) if self.scale_y else across
        turn = math.radians(drawn(self.degrees, rng))
        cos, sin = math.cos(turn), math.sin(turn)
        u, v = (math.tan(math.radians(drawn(s, rng))) for s in (self.shear_x, self.shear_y))
        # The inverse: undo the shear, then the turn, then the scales.
        across, down = across * (1 - u * v), down * (1 - u * v)
        a, b = (cos - sin * v) / across, (cos * u - sin) / across
        d, e = (sin + cos * v) / down, (sin * u + cos) / down
        x = width / 2 + self._shift(self.translate_x, width, rng)
        y = height / 2 + self._shift(self.translate_y, height, rng)
        matrix = (a, b, width / 2 - a * x - b * y), (d, e, height / 2 - d * x - e * y), (0, 0, 1)
        return self._warp(matrix, height, width)

    def _shift(self, limits: Interval[float], side: int, rng: Rng) -> int:
        if self.translate_unit == "share":
            return int(drawn(limits, rng) * side)
        return int(rng.integers(int(limits[0]), int(limits[1]) + 1))
