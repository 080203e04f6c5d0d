"""Ops that look at the boxes."""

from dataclasses import KW_ONLY, replace
from typing import Annotated, Literal

import numpy as np

from pixelmill.transforms.backends import cpu
from pixelmill.transforms.backends.annotations import annotation_specs, coordinates
from pixelmill.transforms.backends.annotations.coordinates import Converted, Moved
from pixelmill.transforms.core.errors import SpecError, mark_row
from pixelmill.transforms.core.moves import Scale, Window
from pixelmill.transforms.core.params import (
    Between,
    Late,
    NonNegative,
    Positive,
    Probability,
    Repeats,
    Some,
)
from pixelmill.transforms.core.rng import Rng
from pixelmill.transforms.core.roles import CORNERS, SPATIAL, USUAL_ROLES, BoxFormat, Roles
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.core.spec import Array, Spec
from pixelmill.transforms.engine import annotations
from pixelmill.transforms.engine.batch import Batch
from pixelmill.transforms.engine.columns import Ragged
from pixelmill.transforms.ops.bases.geometric import GeometricOp, move_batch
from pixelmill.transforms.ops.bases.operation import Operation, register
from pixelmill.transforms.program.images import Images, outward

Order = Literal["xyxy", "xywh", "cxcywh"]
Share = Annotated[float, Between(0, 1, strict=True)]


def sanitized_schema(schema: Schema) -> Schema:
    """Return the schema after an op that drops some boxes, with the rest of their instances."""
    if schema.roles.keeps_rows:
        raise SpecError("drops whole instances. Map it without columns=, or name the labels.")
    return annotation_specs.thinned(_with_boxes(schema))


def _with_boxes(schema: Schema) -> Schema:
    """Return the schema once an op has read the boxes, which must be there, beside pixels."""
    roles = schema.roles
    names = roles.boxes(schema.columns)
    if not (names or schema.partial):
        raise SpecError(annotations.no_boxes(list(schema.columns)))
    annotation_specs.check_corners(roles)
    annotation_specs.frame(schema, roles.framing(schema.columns)[0])
    first = {n: annotation_specs.coordinates(n, "boxes", schema.columns[n]) for n in names[:1]}
    return schema.update(first)


@register("ConvertBoundingBoxFormat")
class ConvertBoundingBoxFormat(Operation):
    """Write the boxes in another format.

    Other ops take "xyxy" in pixels. To bring in boxes of another kind, start with this op, and say
    what they are in `old_format` and `old_normalized`. A sample without boxes passes through.

    Args:
        format: "xyxy" (two corners), "xywh" (top left corner and size) or "cxcywh" (centre and
            size).
        normalized: Whether to give shares of the image's width and height, and not pixels.
        old_format: The format of the boxes that come in, if no earlier step has set it.
        old_normalized: Whether the boxes that come in are shares.
        if_column: A column's name. Samples without that column are left alone.
    """

    format: Order
    _: KW_ONLY
    normalized: bool = False
    old_format: Order | None = None
    old_normalized: bool = False
    if_column: str | None = None

    needs_pixels = False

    def output_spec(self, spec: Spec) -> Spec:
        return spec

    def _formats(self, roles: Roles) -> tuple[BoxFormat, BoxFormat]:
        old = roles.box_format or CORNERS
        if self.old_format or self.old_normalized:
            old = BoxFormat(self.old_format or "xyxy", self.old_normalized)
            if roles.box_format not in (None, old):
                raise SpecError(
                    f"is told that the boxes are {old}, but an earlier step has left them as "
                    f"{roles.box_format}. Convert them before any op that moves pixels."
                )
        return old, BoxFormat(self.format, self.normalized)

    def _infer_columns(self, schema: Schema) -> Schema:
        if self.if_column and self.if_column not in schema.columns:
            return schema
        old, new = self._formats(schema.roles)
        if old.normalized != new.normalized:
            annotation_specs.frame(schema, schema.roles.framing(schema.columns)[0])
        names = schema.roles.boxes(schema.columns)
        boxes = {n: annotation_specs.coordinates(n, "boxes", schema.columns[n]) for n in names}
        return replace(schema.update(boxes), roles=schema.roles.vary(box_format=new))

    def plan_batch(self, batch: Batch, rng: Rng) -> None:
        if self.if_column and self.if_column not in batch.columns:
            return
        old, new = self._formats(batch.roles)
        size = annotations.frame(batch)[1:] if old.normalized != new.normalized else None
        change = Converted(old, new, size)
        for name in batch.roles.boxes(batch.columns):
            boxes = annotations.instances(batch, name, "boxes")
            owners = boxes.owners
            if old.normalized and (beyond := (boxes.values > 2).any(1)).any():
                row = owners.item(beyond.argmax())
                most = boxes.values[owners == row].max()
                raise mark_row(
                    SpecError(f"{name!r} holds {most:g}, so it is in pixels, not {old}"), row
                )
            values = coordinates.convert(boxes.values, change, owners).astype(np.float32, order="C")
            annotations.put_instances(batch, name, Ragged(values, boxes.counts))
        batch.roles = batch.roles.vary(box_format=new)
        if batch.history is not None:
            batch.history.append(change)


@register("SanitizeBoundingBoxes")
class SanitizeBoundingBoxes(Operation):
    """Drop each instance whose box is too small, reaches beyond the image, or is mostly cut off.

    Args:
        min_size: The least height and width, in pixels.
        min_area: The least area, in pixels.
        labels_getter: torchvision's way to say which columns go with a box. It changes nothing
            here, since roles say that.
        min_visibility: The least share of a box that the steps before must have left in the image.
            After `RandomWarp`, only the steps from that one on count.
        max_aspect_ratio: The most that the long side may be, as a multiple of the short one.

    Example:
        T.SanitizeBoundingBoxes(min_size=2, min_visibility=0.1, max_aspect_ratio=100)
    """

    min_size: NonNegative = 1.0
    min_area: NonNegative = 1.0
    labels_getter: Literal["default"] | None = "default"
    _: KW_ONLY
    min_visibility: Probability = 0.0
    max_aspect_ratio: Late[Annotated[float, Between(1)] | None] = None

    needs_pixels = False

    def output_spec(self, spec: Spec) -> Spec:
        return spec

    def _infer_columns(self, schema: Schema) -> Schema:
        return sanitized_schema(schema)

    def plan_batch(self, batch: Batch, rng: Rng) -> None:
        boxes, counts = annotations.read_boxes(batch)
        _, height, width = annotations.frame(batch)
        column = Ragged(boxes := boxes.astype(np.float32, order="C"), counts)
        annotations.put_instances(batch, batch.roles.boxes(batch.columns)[0], column)
        sides = boxes[:, 2:] - boxes[:, :2]
        wanted = ((sides >= self.min_size) & (sides > 0)).all(1)
        wanted &= coordinates.areas(boxes) >= self.min_area
        wanted &= (boxes == coordinates.clip(boxes, height, width, column.owners)).all(1)
        if self.max_aspect_ratio:
            wanted &= sides.max(1) <= self.max_aspect_ratio * sides.min(1)
        if self.min_visibility:
            shares = annotations.visible_shares(batch, column)
            if np.isnan(shares).any():
                error = SpecError(
                    "cannot tell how much of each box was cut off. Put it right after the "
                    "geometric ops: before batch(), cache() and anything that rewrites the boxes."
                )
                raise mark_row(error, column.owners.item(np.isnan(shares).argmax()))
            wanted &= shares >= self.min_visibility - 1e-6
        annotations.keep(batch, column, wanted)


@register("RandomIoUCrop")
class RandomIoUCrop(GeometricOp):
    """Crop as SSD does, and drop the instances whose box has its centre outside the crop.

    It draws a least overlap (IoU), and then looks for a crop that overlaps some box that much. A
    sample with no instances is not cropped.

    Args:
        min_scale: The least share of the height, and of the width, that a crop keeps.
        max_scale: The greatest such share.
        min_aspect_ratio: The least width over height of a crop.
        max_aspect_ratio: The greatest width over height.
        sampler_options: The overlaps to draw from. 1 means no crop. By default, SSD's.
        trials: How many crops to try for an overlap.
    """

    min_scale: Share = 0.3
    max_scale: Share = 1.0
    min_aspect_ratio: Positive = 0.5
    max_aspect_ratio: Positive = 2.0
    sampler_options: Some[NonNegative] | None = None
    trials: Repeats = 40

    _drawing_method = "plan_batch"

    def validate(self) -> None:
        if self.max_scale < self.min_scale:
            self._refuse("max_scale", f"at least min_scale, which is {self.min_scale}")
        if self.max_aspect_ratio < self.min_aspect_ratio:
            self._refuse("max_aspect_ratio", f"at least {self.min_aspect_ratio}, the minimum")

    def _infer_columns(self, schema: Schema) -> Schema:
        return super()._infer_columns(_with_boxes(schema))

    def plan_batch(self, batch: Batch, rng: Rng) -> None:
        images, height, width = annotations.frame(batch)
        boxes = (column := annotations.read_boxes(batch)).values
        window = Window(0, 0, height, width)
        # The rounds are bounded, since there may be no crop that any of the options allows.
        for _ in range(50 if len(boxes) else 0):
            overlap = rng.choice(self.sampler_options or (0.0, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0))
            if overlap >= 1:
                break
            if found := self._try_crops(boxes, (width, height), overlap, rng):
                window, centred = found
                batch.put(batch.roles.boxes(batch.columns)[0], boxes)
                annotations.keep(batch, column, centred)
                break
        move_batch(batch, images, Moved(self.name, [window], height, width))

    def _try_crops(
        self, boxes: Array, size: tuple[int, int], overlap: float, rng: Rng
    ) -> tuple[Window, Array] | None:
        """Return the first crop that will do, and which boxes have their centre in it."""
        sides = np.floor(rng.uniform(self.min_scale, self.max_scale, (self.trials, 1, 2)) * size)
        low = np.floor(rng.random(sides.shape) * (size - sides))
        high = low + sides
        centres = (boxes[:, :2] + boxes[:, 2:]) / 2
        centred = ((low < centres) & (centres < high)).all(2)
        common = (np.minimum(high, boxes[:, 2:]) - np.maximum(low, boxes[:, :2])).prod(2)
        union = sides.prod(2) + coordinates.areas(boxes) - common
        ratios = sides[:, 0, 0] / np.maximum(sides[:, 0, 1], 1)
        fits = (centred & (common >= overlap * union)).any(1)
        fits &= (self.min_aspect_ratio <= ratios) & (ratios <= self.max_aspect_ratio)
        if not fits.any():
            return None
        first = fits.argmax()
        (left, top), (width, height) = low[first, 0], sides[first, 0]
        return Window(int(top), int(left), int(height), int(width)), centred[first]


@register("BoundingBoxAugment")
class BoundingBoxAugment(Operation):
    """Run an op on the pixels inside each box. The boxes stay as they are.

    Args:
        transform: The op. A result of another size is resized to fit the box.
        p: The chance for each box.
    """

    transform: Operation
    p: Probability = 0.3

    @property
    def is_random(self) -> bool:
        return 0 < self.p < 1 or self.transform.is_random

    def output_spec(self, spec: Spec) -> Spec:
        spec = spec.as_image()
        after = self.transform.infer(spec.replace(height=None, width=None))
        if after.shape is not None:
            _check_fit(spec, after)
        return spec

    def _infer_columns(self, schema: Schema) -> Schema:
        _with_boxes(schema)
        return super()._infer_columns(schema)

    def plan_batch(self, batch: Batch, rng: Rng) -> None:
        columns_of_images, height, width = annotations.frame(batch)
        boxes = coordinates.clip(annotations.read_boxes(batch).values, height, width)
        for images in columns_of_images:
            pixels = cpu.pixels_of(images)
            cpu.replace_pixels(images, pixels if images.owned else pixels.copy())
        for box in boxes[np.isfinite(boxes).all(1)]:
            chance, key = (rng.random(), rng.bits()) if self.is_random else (0, 0)
            # As in MindSpore, the corner and the sides are rounded down apart.
            left, top, columns, rows = map(int, (*box[:2], *(box[2:] - box[:2] + 1e-3)))
            if chance < self.p and rows > 0 and columns > 0:
                for images in columns_of_images:
                    self._augment(batch, images, Window(top, left, rows, columns), key)

    def _augment(self, batch: Batch, images: Images, box: Window, key: int) -> None:
        top, left, height, width = box[:4]
        region = cpu.pixels_of(images)[:, top : top + height, left : left + width]
        array = outward(region.copy(), images.layout, images.frames)
        patch = Batch(
            {"image": Images.of(array, images.layout, owned=True)},
            USUAL_ROLES,
            batch.slots,
            batch.origin,
        )
        patch.history = []
        result = self.transform.op_runner.collect(patch, key)[0].images("image", images.layout)
        stranded = batch.roles.named(batch.columns, *set(SPATIAL) - {"boxes"})
        if patch.history and stranded:
            raise SpecError(
                f"{patch.history[0].name} moves pixels inside a box, where {stranded} cannot "
                "follow them. Use an op that changes only values, or leave those columns out."
            )
        _check_fit(images.spec(), result.spec())
        result.move(Scale(*region.shape[1:3]))
        region[...] = cpu.pixels_of(result)


def _check_fit(image: Spec, patch: Spec) -> None:
    facts = zip((image.dtype, image.channels), (patch.dtype, patch.channels), strict=True)
    if any(ours and theirs and ours != theirs for ours, theirs in facts):
        raise SpecError(f"its transform must keep the dtype and channels of {image}; got {patch}")
