"""Gives a sample the columns that a Hugging Face processor returns."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from pixelmill.transforms.core import rowwise
from pixelmill.transforms.core.errors import SpecError
from pixelmill.transforms.core.params import FrozenDict
from pixelmill.transforms.core.rng import Rng
from pixelmill.transforms.core.roles import Joining, Roles
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.core.spec import Array, Spec
from pixelmill.transforms.engine.batch import Batch
from pixelmill.transforms.engine.deferred import Ones
from pixelmill.transforms.ops.bases.cutting import Reshaping
from pixelmill.transforms.ops.bases.operation import register
from pixelmill.transforms.program.images import Images

Key = Literal[
    "image_grid_thw", "spatial_shapes", "rows", "cols", "num_patches", "num_crops",
    "batch_num_images", "pixel_mask", "pixel_attention_mask",
]  # fmt: skip

_PIXELS = "pixel_values"
# What the cutting ops add. The processor's own keys take their place.
_SPENT = ("grid", "patch_mask")
_MASKS = ("pixel_mask", "pixel_attention_mask")


def _split(grid: Array) -> Array:
    """Return grids as Idefics3 counts them: a lone tile is no split."""
    return np.asarray(grid * (grid.prod(1, keepdims=True) > 1))


# Each key's shape, and its column as a function of each row's grid and number of pieces.
_NUMBERS: dict[str, tuple[tuple[int, ...], Callable[[Array, Array], Array]]] = {
    "image_grid_thw": ((3,), lambda grid, pieces: np.insert(grid, 0, 1, axis=1)),
    "spatial_shapes": ((2,), lambda grid, pieces: grid),
    "rows": ((1,), lambda grid, pieces: _split(grid)[:, :1]),
    "cols": ((1,), lambda grid, pieces: _split(grid)[:, 1:]),
    "num_patches": ((), lambda grid, pieces: pieces),
    "num_crops": ((), lambda grid, pieces: pieces - 1),
    "batch_num_images": ((), lambda grid, pieces: np.ones_like(pieces)),
}


@register("KeepSize")
class KeepSize(Reshaping):
    """Add a `column` with the height and width that the image has at this step."""

    column: str

    needs_pixels = False

    def _infer_columns(self, schema: Schema) -> Schema:
        name = self._only_image(schema.columns, schema.roles)
        made = {name: schema.columns[name].as_image(), self.column: Spec((2,), "int64")}
        return replace(schema, columns=self._replaced(schema.columns, name, made))

    def plan_batch(self, batch: Batch, rng: Rng) -> None:
        name = self._only_image(batch.columns, batch.roles)
        images = batch.images(name)
        sizes = rowwise.pairs(images.height, images.width, batch.count)
        batch.columns = self._replaced(batch.columns, name, {name: images, self.column: sizes})


@register("ProcessorOutputs")
class ProcessorOutputs(Reshaping):
    """Name the image or its patches `pixel_values`, and add the other `keys` of a processor.

    `batching` says how the pixels of a batch are joined, if they are not stacked. With `tiled`,
    an image that was not cut counts as a stack of one tile.
    """

    keys: Sequence[Key] = ()
    batching: Joining | None = None
    tiled: bool = False

    needs_pixels = False

    def _source(self, columns: Collection[str], roles: Roles) -> str:
        is_cut = "patches" in roles.batching and "patches" in columns
        return "patches" if is_cut else self._only_image(columns, roles)

    def _renamed(
        self, columns: Mapping[str, Any], roles: Roles, source: str, made: Mapping[str, Any]
    ) -> tuple[dict[str, Any], Roles]:
        """Return the columns, or their specs, and the roles after this op."""
        spent = _SPENT if source in roles.batching else ()
        kept = {name: value for name, value in columns.items() if name not in spent}
        rules = {name: rule for name, rule in roles.batching.items() if name != source}
        if self.batching:
            # The masks of patches have one length already.
            masks = [key for key in self.keys if key in _MASKS and source != "patches"]
            rules |= dict.fromkeys([_PIXELS, *masks], self.batching)
        if source != "patches":
            roles = roles.declare({_PIXELS: "image"})
        if "pixel_mask" in self.keys:
            roles = roles.declare({"pixel_mask": "mask"})
        if self.batching == "pad" and not self.tiled:
            rules |= dict.fromkeys(roles.named(columns, "mask"), "pad")
        roles = roles.vary(batching=FrozenDict(rules), chosen=())
        return self._replaced(kept, source, made), roles

    def _infer_columns(self, schema: Schema) -> Schema:
        source = self._source(schema.columns, schema.roles)
        pixels, is_cut = schema.columns[source], source in schema.roles.batching
        if source != "patches":
            pixels = pixels.as_image()
            if self.tiled and not is_cut:
                pixels = pixels.replace(shape=(1, *(pixels.shape or ())))
        made = {_PIXELS: pixels}
        for key in self.keys:
            if key in _NUMBERS:
                made[key] = Spec(_NUMBERS[key][0], "int64")
            elif source != "patches":
                frames = tuple(pixels.shape or ())[: -len(pixels.layout or "")]
                made[key] = Spec((*frames, pixels.height, pixels.width), "int64")
            elif key == "pixel_attention_mask" and "patch_mask" in schema.columns:
                made[key] = schema.columns["patch_mask"]
            else:
                raise SpecError(f"cannot make {key!r} for these patches")
        columns, roles = self._renamed(schema.columns, schema.roles, source, made)
        return replace(schema, columns=columns, roles=roles)

    def plan_batch(self, batch: Batch, rng: Rng) -> None:
        source = self._source(batch.columns, batch.roles)
        is_cut = source in batch.roles.batching
        grid = np.asarray(batch.columns["grid"]) if is_cut else np.ones((batch.count, 2), np.int64)
        if source == "patches":
            pixels, pieces = batch.columns[source], grid.prod(1)
        else:
            pixels = batch.images(source)
            if self.tiled and not is_cut:
                pixels.frames = (1, *pixels.frames)
            pieces = np.full(batch.count, (*pixels.frames, 1)[0], np.int64)
        made = {_PIXELS: pixels}
        for key in self.keys:
            if key in _NUMBERS:
                made[key] = _NUMBERS[key][1](grid, pieces)
            else:
                made[key] = batch.columns["patch_mask"] if source == "patches" else _ones(pixels)
        batch.columns, batch.roles = self._renamed(batch.columns, batch.roles, source, made)


def _ones(images: Images) -> list[Ones]:
    sizes = (
        [rowwise.select(side, row) for side in (images.height, images.width)]
        for row in range(images.count)
    )
    return [Ones((*images.frames, *size), np.int64) for size in sizes]
