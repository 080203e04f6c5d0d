"""Columns that say where an image came from."""

from dataclasses import replace

import numpy as np

from pixelmill.transforms.backends.annotations import annotation_specs, trail
from pixelmill.transforms.backends.annotations.coordinates import Moved
from pixelmill.transforms.core.errors import SpecError, mark_row
from pixelmill.transforms.core.rng import Rng
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.core.spec import Array, Spec
from pixelmill.transforms.engine import annotations
from pixelmill.transforms.engine.batch import Batch
from pixelmill.transforms.ops.bases.operation import Operation, register

_PAIR = Spec((2,), "int64")
_NO_WAY_BACK = "{}, so no matrix leads back to the source. Put KeepGeometry() before that step."


@register("KeepGeometry")
class KeepGeometry(Operation):
    """Add columns that say what the steps before this one did, for `map_back` or for a model.

    `source_size` and `output_size` are (height, width), and the source is the upright image.
    `to_source` is a 3 x 3 matrix that takes (x, y, 1) in the output to the source. If no step can
    warp, there is also `crop_corner`: the top and left of the output in the scaled and mirrored
    source, in whole pixels, and negative for padding.

    Example:
        data.map([T.Decode(), T.Letterbox(640), T.KeepGeometry(), T.ToTensor()])
    """

    needs_pixels = False

    def output_spec(self, spec: Spec) -> Spec:
        return spec.as_image()

    def _infer_columns(self, schema: Schema) -> Schema:
        if schema.geometry_lost_by:
            fault = f"{schema.geometry_lost_by} does more than move one image as a whole"
            raise SpecError(_NO_WAY_BACK.format(fault))
        annotation_specs.frame(schema, schema.roles.framing(schema.columns)[0])
        columns = {name: spec for name, spec in schema.columns.items() if name != "crop_corner"}
        columns.update(source_size=_PAIR, output_size=_PAIR, to_source=Spec((3, 3), "float64"))
        if not schema.may_be_warped:
            columns["crop_corner"] = _PAIR
        return replace(schema, columns=columns)

    def plan_batch(self, batch: Batch, rng: Rng) -> None:
        # A step with no moves gives rows that have not moved their size, and checks the others'.
        still = Moved(self.name, [], *annotations.frame(batch)[1:])
        geometry = trail.moved(batch.trail, batch.slots, still).at(batch.slots)
        for row, fault in enumerate(geometry.faults):
            if fault:
                raise mark_row(SpecError(_NO_WAY_BACK.format(fault)), row)
        matrices = geometry.to_source
        batch.columns.pop("crop_corner", None)
        batch.columns.update(
            source_size=geometry.source_size.astype(np.int64),
            output_size=geometry.output_size.astype(np.int64),
            to_source=matrices.copy(),
        )
        if not batch.may_be_warped and trail.are_upright(matrices):
            batch.columns["crop_corner"] = _corners(matrices, geometry.source_size)


def _corners(matrices: Array, source_sizes: Array) -> Array:
    scales, shifts = matrices[:, [1, 0], [1, 0]], matrices[:, [1, 0], 2]
    corners = np.where(scales < 0, shifts - source_sizes, shifts) / scales
    return np.asarray(np.rint(corners).astype(np.int64))


def keeps_geometry(op: Operation) -> bool:
    """Say whether an op is, or holds, `KeepGeometry`."""
    return isinstance(op, KeepGeometry) or any(map(keeps_geometry, op.inner_ops))
