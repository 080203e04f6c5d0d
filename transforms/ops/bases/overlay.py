"""Ops that lay partners over a sample."""

import numpy as np

from pixelmill.transforms.backends.annotations import annotation_specs
from pixelmill.transforms.backends.annotations.coordinates import Moved
from pixelmill.transforms.core.errors import SpecError
from pixelmill.transforms.core.moves import Window
from pixelmill.transforms.core.params import Fill
from pixelmill.transforms.core.rng import Rng
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.engine import annotations
from pixelmill.transforms.engine.batch import Batch
from pixelmill.transforms.ops.bases.combine import CombineOp, require_alike
from pixelmill.transforms.ops.bases.geometric import move_batch
from pixelmill.transforms.program.images import fill_values

# While `apply` runs, this column keeps with each instance how much of its box crops have spared.
_SPARED = "(spared)"


class Overlaying(CombineOp):
    """An op whose `apply` gets partners cropped or padded, at the bottom and right, to one size."""

    @property
    def _padding(self) -> Fill:
        """What a smaller partner is padded with."""
        return 0

    def combined_schema(self, schema: Schema, count: int) -> Schema:
        if count < 2:
            raise self._error("", f"needs a partner, so count must be 2 or more; got {count}")
        for name in schema.subjects():
            image = schema.columns[name].as_image()
            fill_values(self._padding, image.dtype or float, image.channels)
        return annotation_specs.recounted(annotation_specs.moved(schema, image, image))

    def combine_batches(self, batches: list[Batch], rng: Rng) -> Batch:
        first = batches[0]
        roles, window = first.roles, Window(0, 0, *annotations.frame(first)[1:], self._padding)
        for batch in batches:
            try:
                images, height, width = annotations.frame(batch)
                move_batch(batch, images, Moved(self.name, [window], height, width))
                require_alike(batch, first)
            except SpecError as error:
                raise batch.blame(error, self.name) from None
        if not roles.boxes(first.columns):
            return super().combine_batches(batches, rng)
        roles = first.roles
        for batch in batches:
            batch.put(_SPARED, annotations.visible_shares(batch, annotations.read_boxes(batch)))
            batch.roles = roles.declare({_SPARED: "instance"})
        made = super().combine_batches(batches, rng)
        made.roles, (spared,) = roles, made.columns.pop(_SPARED)
        annotations.note_visible(made, annotations.read_boxes(made), np.asarray(spared))
        return made
