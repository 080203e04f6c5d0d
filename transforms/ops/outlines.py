"""Ops that make masks and boxes out of polygons."""

from collections.abc import Collection
from typing import ClassVar

import numpy as np

from pixelmill.transforms.backends.annotations import annotation_specs, outlines, rotated
from pixelmill.transforms.core import rowwise
from pixelmill.transforms.core.errors import SpecError
from pixelmill.transforms.core.polygons import Polygons
from pixelmill.transforms.core.rng import Rng
from pixelmill.transforms.core.roles import Roles
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.core.spec import Array, Spec
from pixelmill.transforms.engine import annotations
from pixelmill.transforms.engine.batch import Batch
from pixelmill.transforms.engine.columns import Ragged
from pixelmill.transforms.engine.deferred import Deferred
from pixelmill.transforms.ops.bases.operation import Operation, register


class _FromShapes(Operation):
    """An op that reads the instances' shapes from the first column that has one of `_sources`."""

    _sources: ClassVar[tuple[str, ...]] = ()
    needs_pixels = False

    def output_spec(self, spec: Spec) -> Spec:
        return spec

    def _source(self, columns: Collection[str], roles: Roles) -> str:
        for role in self._sources:
            for name in roles.named(columns, role):
                return name
        raise SpecError(
            f"needs a column with the role {' or '.join(map(repr, self._sources))}, and none of "
            f"{list(columns)} has it. Declare one, as in Pipeline(ops, roles={{'polygons': "
            "'polygons'}), or pass masks='polygons' to the source."
        )

    def _frame(self, schema: Schema) -> Spec:
        if not schema.partial:
            self._source(schema.columns, schema.roles)
        return annotation_specs.frame(schema, schema.roles.framing(schema.columns)[0])


@register("DrawMasks")
class DrawMasks(_FromShapes):
    """Add the column `masks`, uint8 (N, H, W), drawn from the polygons or else the rotated boxes.

    A pixel is 1 if its centre lies in one of the instance's polygons. Put this op last: moving
    polygons costs far less than moving masks, and keeps their edges sharp.

    Example:
        data.map([T.Decode(), T.RandomResizedCrop(640), T.ToTensor(), T.DrawMasks()])
    """

    _sources = ("polygons", "rotated_boxes")

    def _infer_columns(self, schema: Schema) -> Schema:
        image = self._frame(schema)
        return schema.update({"masks": Spec((None, image.height, image.width), "uint8", "HW")})

    def plan_batch(self, batch: Batch, rng: Rng) -> None:
        shapes = _polygons(batch, self._source(batch.columns, batch.roles))
        sizes = np.broadcast_to(rowwise.table(annotations.frame(batch)[1:]), (batch.count, 2))
        drawn = list(map(_Drawn, shapes.arrays(), *sizes.T.astype(int).tolist()))
        for masks in drawn:
            batch.roles.check_growth(masks.shape, 0)
        batch.columns["masks"] = drawn


class _Drawn(Deferred):
    """Masks that are drawn where they are needed, since they are too large to copy."""

    def __init__(self, polygons: Polygons, height: int, width: int) -> None:
        self.shape, self.dtype = (len(polygons), height, width), np.dtype(np.uint8)
        self._polygons = polygons

    def write(self, out: Array) -> None:
        outlines.draw(self._polygons, self.shape[1], self.shape[2], out)


@register("FitBoxes")
class FitBoxes(_FromShapes):
    """Make `boxes` tight round the polygons, or else the masks, or else the rotated boxes.

    A box that is turned or cropped grows looser than its object, so put this op after such steps.
    It adds the column if there is none. An instance of which nothing is left in the image is
    dropped. One that never had a polygon or a mask keeps its box.

    Example:
        data.map([T.Decode(), T.RandomRotation(30), T.FitBoxes(), T.SanitizeBoundingBoxes()])
    """

    _sources = ("polygons", "masks", "rotated_boxes")

    def _infer_columns(self, schema: Schema) -> Schema:
        self._frame(schema)
        annotation_specs.check_corners(schema.roles)
        if schema.roles.chosen or schema.roles.keeps_rows:
            raise SpecError("drops whole instances. Map it without columns=, or name the labels.")
        name = (*schema.roles.boxes(schema.columns), "boxes")[0]
        return annotation_specs.recounted(schema.update({name: Spec((None, 4), "float32")}))

    def plan_batch(self, batch: Batch, rng: Rng) -> None:
        source = self._source(batch.columns, batch.roles)
        if batch.roles.of[source] == "masks":
            masks = annotations.as_array(source, batch.first(source))
            annotation_specs.check_shape(source, "masks", masks.shape)
            fitted = Ragged.of([_round_masks(masks)])
            has_shape = fitted.values.any(1)
        else:
            shapes = _polygons(batch, source)
            shown = outlines.clipped(shapes.values, annotations.frame(batch)[1:], shapes.owners)
            if batch.roles.of[source] == "rotated_boxes" and batch.roles.boxes(batch.columns):
                # Only the upright box shows where an earlier crop has cut the object off.
                shown = outlines.within(shown, annotations.read_boxes(batch).values)
            fitted, has_shape = Ragged(shown.bounds(), shapes.counts), shown.ring_counts > 0
        annotations.require_counts(batch, source, fitted.counts)
        names, shares = batch.roles.boxes(batch.columns), np.ones(len(has_shape))
        if names:
            old = annotations.read_boxes(batch)
            shares = annotations.visible_shares(batch, old)
            if batch.roles.of[source] == "masks":
                has_shape |= annotations.had_masks(batch, old)
            fitted.values[~has_shape] = old.values[~has_shape]
        annotations.put_instances(batch, (*names, "boxes")[0], fitted)
        annotations.note_visible(batch, fitted, shares, has_shape)
        annotations.keep(batch, fitted, (fitted.values[:, 2:] > fitted.values[:, :2]).all(1))


def _polygons(batch: Batch, name: str) -> Ragged:
    if batch.roles.of[name] == "polygons":
        return annotations.polygons_of(batch, name)
    boxes = annotations.rotated_boxes_of(batch, name)
    points, ones = rotated.corners(boxes.values).reshape(-1, 2), np.ones_like(boxes.owners)
    return Ragged(Polygons(points.astype(np.float32), 4 * ones, ones), boxes.counts)


def _round_masks(masks: Array) -> Array:
    boxes = np.zeros((len(masks), 4), np.float32)
    for axis in (0, 1) if masks.size else ():
        used = np.asarray(masks.any(1 + axis))
        boxes[:, axis] = used.argmax(1)
        boxes[:, 2 + axis] = (used.shape[1] - used[:, ::-1].argmax(1)) * used.any(1)
    return boxes
