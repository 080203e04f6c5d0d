"""Four samples in one."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from pixelmill.transforms.backends.annotations import annotation_specs
from pixelmill.transforms.backends.annotations.coordinates import Moved
from pixelmill.transforms.core.errors import ParameterError, SpecError
from pixelmill.transforms.core.moves import Interpolation, Move, Scale, Window
from pixelmill.transforms.core.params import Fill, Interval, Probability, Size
from pixelmill.transforms.core.rng import Rng
from pixelmill.transforms.core.roles import PER_INSTANCE
from pixelmill.transforms.core.rowwise import PerRow, maximum, minimum, nearest
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.engine import annotations
from pixelmill.transforms.engine.batch import Batch
from pixelmill.transforms.engine.columns import Ragged, join_instances
from pixelmill.transforms.ops.bases.combine import CombiningOp, require_alike
from pixelmill.transforms.ops.bases.geometric import height_and_width, move_batch
from pixelmill.transforms.ops.bases.operation import register
from pixelmill.transforms.ops.crop import SizedCrop


@register("Mosaic")
class Mosaic(CombiningOp):
    """Join four samples round a random centre, as YOLO does. Use `data.combine(Mosaic(size), 4)`.

    Each image is resized to fit half of `size`, keeping its shape, and has a corner at the centre.
    What sticks out is cut off. The label, and columns without a role, are the first sample's.

    Args:
        size: The size of the result: one number for a square, or (height, width).
        center: The range to draw the centre from, as a share of each side.
        fill: The colour where there is no image: one number, or one for each channel.
        interpolation: The filter, such as "bilinear", "bicubic" or "nearest". See `Resize`.
    """

    size: Size = 640
    _: KW_ONLY
    center: Interval[Probability] = (0.25, 0.75)
    fill: Fill = 0
    interpolation: Interpolation = "bilinear"

    def validate(self) -> None:
        if min(height_and_width(self.size)) < 2:
            self._refuse("size", "at least 2 each way")

    def combined_schema(self, schema: Schema, count: int) -> Schema:
        if count != 4:
            raise ParameterError(f"Mosaic: joins 4 samples, so count must be 4; got {count}")
        return annotation_specs.recounted(_Whole(self.size, self.fill).infer_schema(schema))

    def combine_batches(self, batches: list[Batch], rng: Rng) -> Batch:
        size = height_and_width(self.size)
        low, high = self.center
        y, x = (minimum(maximum(nearest(rng.uniform(low, high) * n), 1), n - 1) for n in size)
        first = batches[0]
        for number, batch in enumerate(batches):
            below, beside = divmod(number, 2)
            rows, columns = size[0] - y if below else y, size[1] - x if beside else x
            try:
                self._cut(batch, below, beside, rows, columns)
                self._shift(batch, Window(-y * below, -x * beside, *size), rows, columns)
                require_alike(batch, first)
            except SpecError as error:
                raise batch.blame(error, self.name) from None
        for name in first.roles.named(first.columns, "image", "mask"):
            first.images(name).join([batch.images(name) for batch in batches[1:]])
        for name in first.roles.named(first.columns, *PER_INSTANCE):
            if first.count == 1:
                first.put(name, join_instances([batch.first(name) for batch in batches]))
            else:
                first.columns[name] = _interleaved([batch.columns[name] for batch in batches])
        if first.roles.boxes(first.columns):
            first.visible = _interleaved([batch.visible for batch in batches if batch.visible])
        return first

    def _cut(self, batch: Batch, below: int, beside: int, rows: PerRow, columns: PerRow) -> None:
        """Fit images to half of the mosaic, and keep what lies in their quarter."""
        whole, (images, height, width) = height_and_width(self.size), annotations.frame(batch)
        factor = minimum(whole[0] / height, whole[1] / width) / 2
        sides = maximum(nearest(height * factor), 1), maximum(nearest(width * factor), 1)
        corner = 0 if below else sides[0] - rows, 0 if beside else sides[1] - columns
        scale = Scale(*sides, self.interpolation)
        moves: list[Move] = [scale, Window(*corner, rows, columns, self.fill)]
        move_batch(batch, images, Moved(self.name, moves, height, width))

    def _shift(self, batch: Batch, shift: Window, rows: PerRow, columns: PerRow) -> None:
        """Put a quarter's instances where they lie in the whole."""
        names = batch.roles.named(batch.columns, *PER_INSTANCE)
        instances = batch.with_columns({name: batch.columns[name] for name in names})
        annotations.follow(instances, Moved(self.name, [shift], rows, columns), 0)
        batch.columns.update(instances.columns)
        batch.visible = instances.visible


@dataclass(frozen=True)
class _Whole(SizedCrop):
    """Stands for a mosaic where specs are inferred."""

    size: Size
    fill: Fill

    def moves(self, height: int, width: int, rng: Rng) -> list[Move]:
        return []


_Whole.name = Mosaic.name  # for errors


def _interleaved(parts: list[Ragged]) -> Ragged:
    """Return for each row the instances of that row in every part."""
    order = np.concatenate([part.owners for part in parts]).argsort(kind="stable")
    values = np.concatenate([part.values for part in parts])[order]
    return Ragged(values, np.sum([part.counts for part in parts], 0))
