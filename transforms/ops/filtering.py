"""Dropping boxes step by step."""

from dataclasses import KW_ONLY
from functools import cached_property
from typing import Annotated

import numpy as np

from pixelmill.transforms.operation import Operation, register
from pixelmill.transforms.ops.boxes import SanitizeBoundingBoxes
from pixelmill.transforms.params import Between, NonNegative, Probability
from pixelmill.transforms.rng import Rng
from pixelmill.transforms.sample import Sample
from pixelmill.transforms.schema import Schema
from pixelmill.transforms.spatial import annotations
from pixelmill.transforms.spec import Spec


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
