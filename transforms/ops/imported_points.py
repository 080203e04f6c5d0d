"""Albumentations' keypoints, a plain list that belongs to no instance. The op is not exported."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, replace
from typing import Any, Literal

import numpy as np

from pixelmill.transforms.backends.annotations import coordinates
from pixelmill.transforms.core.errors import SpecError, brief
from pixelmill.transforms.core.moves import Flip, Move, Scale, Warp
from pixelmill.transforms.core.rng import Rng
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.core.spec import Array
from pixelmill.transforms.engine import annotations
from pixelmill.transforms.engine.batch import Batch
from pixelmill.transforms.ops.bases.choice import Container, on_behalf
from pixelmill.transforms.ops.bases.operation import Operation, register
from pixelmill.transforms.ops.imported_wrapped import ForeignMove

_POINTS = "keypoints"


@register("WithPointList")
class WithPointList(Container):
    """Run `transform`, and move a `keypoints` column of shape (K, n) as Albumentations does.

    `format` says what a row starts with: x, y, an angle `a` and a size `s`. Further numbers are
    kept. x and y are pixel indices, which a resize multiplies by its factor. With `drop_outside`,
    a point that leaves the image is removed, along with its entry in each column of `labels`.
    The usual (N, K, 3) keypoints move as they do without this op.
    """

    transform: Operation
    _: KW_ONLY
    format: Literal["xy", "yx", "xya", "xys", "xyas", "xysa"] = "xy"
    angle_unit: Literal["degree", "radian"] = "degree"
    drop_outside: bool = True
    labels: Sequence[str] = ()

    def validate(self) -> None:
        if self.transform.takes_batches or self.transform.results_type:
            self._refuse("transform", "an op that makes one image of one image")
        super().validate()

    def _infer_columns(self, schema: Schema) -> Schema:
        points = schema.columns.get(_POINTS)
        held = []
        if points and len(points.shape or ()) != 3:
            held = [name for name in (_POINTS, *self.labels) if name in schema.columns]
        others = {name: spec for name, spec in schema.columns.items() if name not in held}
        with on_behalf():
            after = self.transform.infer_schema(replace(schema, columns=others))
        for name in held:
            spec = schema.columns[name]
            spec = spec.replace(shape=spec.shape and (None, *spec.shape[1:]), range=None)
            after = after.update({name: spec.replace(dtype="float32") if name == _POINTS else spec})
        return after

    def split_batch(self, batch: Batch) -> list[Batch] | None:
        return batch.each_row() if _POINTS in batch.columns else super().split_batch(batch)

    def plan_batch(self, batch: Batch, rng: Rng) -> list[Batch] | None:
        key, order = rng.bits() if self.is_random else 0, list(batch.columns)
        points = annotations.as_array(_POINTS, batch.first(_POINTS)) if _POINTS in order else None
        if points is None or points.ndim == 3:
            return self._runners[0].collect(batch, key)
        held = {name: batch.first(name) for name in self.labels if name in order}
        points = self._checked(points, held)
        for name in (_POINTS, *held):
            del batch.columns[name]
        outer, batch.history = batch.history, []
        self._runners[0].collect(batch, key)  # one row stays in its batch
        steps, batch.history = batch.history, outer
        if outer is not None:
            outer += steps
        rows = np.flatnonzero(self._move(points, steps))
        batch.put(_POINTS, points[rows].astype(np.float32))
        for name, value in held.items():
            batch.put(
                name, [value[n] for n in rows] if isinstance(value, list | tuple) else value[rows]
            )
        batch.columns = {
            n: batch.columns[n] for n in (*order, *batch.columns) if n in batch.columns
        }
        return None

    def _checked(self, points: Array, columns: dict[str, Any]) -> Array:
        points = points.reshape(0, len(self.format)) if points.shape == (0,) else points
        if points.ndim != 2 or points.shape[1] < len(self.format):
            raise SpecError(
                f"{_POINTS!r} must have a row of {self.format!r} for each point; "
                f"got shape {points.shape}"
            )
        for name in self.labels:
            value = columns.get(name)
            shape = (
                (len(value),) if isinstance(value, list | tuple) else getattr(value, "shape", ())
            )
            if shape[:1] != (len(points),):
                raise SpecError(
                    f"{name!r} must have one entry for each of the {len(points)} keypoints; "
                    f"got {brief(value)}"
                )
        return points.astype(np.float64)

    def _move(self, points: Array, steps: list[Any]) -> Array:
        """Move the points in place, and return which of them stay."""
        places = points[:, :2] if self.format[0] == "x" else points[:, 1::-1]
        stay = np.ones(len(points), bool)
        for step in steps:
            if isinstance(step, ForeignMove):
                stay = self._follow(points, np.flatnonzero(stay), step)
                if self.drop_outside:
                    stay &= ((places > -1e-6) & (places < step.size_after[::-1])).all(1)
            for move, before, after in step.each() if isinstance(step, coordinates.Moved) else ():
                centre = 0 if isinstance(move, Scale) else 0.5
                places[...] = coordinates.move_points(places + centre, move, *before) - centre
                if "a" in self.format:
                    self._turn(points[:, self.format.index("a")], move)
                if "s" in self.format:
                    points[:, self.format.index("s")] *= _stretch(move, *before)
                if self.drop_outside:
                    # The slack keeps a point on the first row from being lost to rounding.
                    stay &= ((places > -1e-6) & (places < after[::-1])).all(1)
        return stay

    def _follow(self, points: Array, rows: Array, step: ForeignMove) -> Array:
        """Have Albumentations move some rows in place, and return which of all the points stay."""
        # Its own rows are x, y, z, an angle in radians and a size.
        places, count = ["xyzas".index(letter) for letter in self.format], len(self.format)
        units = np.array([1, 1, 1, math.pi / 180 if self.angle_unit == "degree" else 1, 1])
        given = np.zeros((len(rows), 5))
        given[:, places] = points[rows, :count]
        kept, moved = step.follow(given * units, self.drop_outside)
        points[rows[kept], :count] = (moved / units)[:, places]
        return np.isin(np.arange(len(points)), rows[kept])

    def _turn(self, angles: Array, move: Move) -> None:
        half = 180 if self.angle_unit == "degree" else math.pi
        if isinstance(move, Flip):
            angles[...] = half - angles if move.horizontal else angles
            angles *= -1 if move.vertical else 1
        elif isinstance(move, Warp):
            (x, _), (y, _) = _linear(move)
            # Albumentations counts quarter turns clockwise, and other turns anticlockwise.
            angles += math.atan2(y if x == 0 else -y, x) / math.pi * half
        angles %= 2 * half


def _linear(warp: Warp) -> Array:
    """Return the 2 x 2 matrix that takes directions in a warp's input to its output."""
    return np.linalg.inv(np.asarray(warp.matrix, np.float64)[:2, :2])


def _stretch(move: Move, height: int, width: int) -> float:
    """Return the greater of the factors by which a move lengthens the two axes."""
    if isinstance(move, Scale):
        return max(move.height / height, move.width / width)
    return float(np.hypot(*_linear(move)).max()) if isinstance(move, Warp) else 1
