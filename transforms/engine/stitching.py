"""Puts the predictions for an image's tiles together again."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise
from typing import Any, Literal

import numpy as np

from pixelmill.transforms.backends.annotations.coordinates import Moved
from pixelmill.transforms.core.errors import SpecError, name_step, warn
from pixelmill.transforms.core.moves import Flip, Scale, Window
from pixelmill.transforms.core.params import argument
from pixelmill.transforms.core.rowwise import PerRow
from pixelmill.transforms.core.spec import Array, Spec
from pixelmill.transforms.engine.batch import Batch
from pixelmill.transforms.engine.columns import finish
from pixelmill.transforms.engine.map_back import model_input, model_output, one_for_each
from pixelmill.transforms.program.images import Images

TILE_COLUMNS = {
    "tile_of": Spec((), "int64"),
    "tile_count": Spec((), "int64"),
    "tile_window": Spec((4,), "int64"),
    "tile_moved": Spec((), "bool"),
    "whole_size": Spec((2,), "int64"),
}
Blend = Literal["linear", "mean"]

_NAME = "Stitcher"
# The columns that say which image a result is of.
_NAMES: tuple[str, ...] = ("tile_of", "index", "path")
_MOST_CHANNELS = 4
# In order, an image or two are unfinished at a time.
_MANY_UNFINISHED = 16
_CAUSES = (
    "Give one Stitcher all the tiles of an image, in order: do not shuffle, filter or drop them. "
    "To share the work, give each rank whole images, as in data.subset(rows).tiles(size)."
)


def note_moved_tiles(batch: Batch, step: Moved, where: PerRow) -> None:
    """Mark the tiles that a step moves otherwise than by a resize. They cannot be stitched."""
    moved: PerRow = False
    for move, before, after in step.each():
        if isinstance(move, Flip):
            moved = moved | move.horizontal | move.vertical
        elif isinstance(move, Window):
            shifts = (move.top != 0) | (move.left != 0)
            moved = moved | shifts | (before[0] != after[0]) | (before[1] != after[1])
        elif not isinstance(move, Scale):
            moved = True
    mark_moved_tiles(batch, np.logical_and(moved, where))


def mark_moved_tiles(batch: Batch, rows: PerRow = True) -> None:
    """Mark some rows, if they are tiles, as no longer lying on their image."""
    if batch.columns.keys() >= {"tile_moved", "tile_window"}:
        marks = np.logical_or(batch.columns["tile_moved"], rows)
        batch.columns["tile_moved"] = marks if batch.stacked else marks.tolist()


@dataclass
class _Unfinished:
    """An image of which some tiles have come. `weights` is what its pixels have been given."""

    names: dict[str, Any]
    count: int
    values: Array
    weights: Array
    corners: set[tuple[int, int]] = field(default_factory=set)

    def __str__(self) -> str:
        return repr(self.names.get("path") or f"image {self.names['tile_of']}")

    def add(self, tile: Array, top: int, left: int, weights: Array) -> None:
        if (top, left) in self.corners:
            raise SpecError(f"has had the tile of {self} at top {top} and left {left} already")
        if (tile.shape[:-2], tile.dtype) != (self.values.shape[:-2], self.values.dtype):
            raise SpecError(
                f"the logits of {self} were {self.values.dtype} with the axes "
                f"{self.values.shape[:-2]} before height and width; got {tile.dtype} {tile.shape}"
            )
        self.corners.add((top, left))
        place = ..., slice(top, top + tile.shape[-2]), slice(left, left + tile.shape[-1])
        values, total = self.values[place], self.weights[place]
        own = ..., slice(total.shape[0]), slice(total.shape[1])  # the rest is padding
        tile, weights = tile[own], weights[own]
        if tile.dtype.kind != "f":
            np.copyto(values, tile, where=weights > total)
            np.maximum(total, weights, out=total)
            return
        # A running mean, so that where the tiles agree the result is just their value.
        total += weights
        share = weights / total
        np.copyto(values, values * (1 - share) + tile * share, where=values != tile)


class Stitcher:
    """Put a model's outputs for the samples of `Dataset.tiles` together into whole images.

    Each unfinished image is held in memory on the CPU, as float32 for each class and one more.

    Args:
        blend: How overlaps are averaged. With "linear" a tile counts less towards its edges, so
            that no seam shows. With "mean" all tiles count alike.

    Example:
        stitcher = T.Stitcher()
        for batch in ds.Loader(scenes.tiles(512, overlap=64).map(prepare).batch(8)):
            for image in stitcher.add(batch, model(batch["image"])):
                save(image["path"], image["logits"].argmax(0))
        stitcher.finish()
    """

    def __init__(self, blend: Blend = "linear") -> None:
        self._blend = argument(_NAME, "blend", blend, Blend)
        self._unfinished: dict[Hashable, _Unfinished] = {}
        self._has_warned = False

    def add(self, batch: Mapping[str, Any], logits: Any) -> list[dict[str, Any]]:
        """Take the outputs for a batch of tiles, and return the images that are now complete.

        Each image is a dict with its `logits`, a NumPy array (C, height, width), and with
        `tile_of` and the batch's `index` and `path`. Rows that are `padded` or `replaced` are
        ignored.

        Args:
            batch: A batch, or a sample, with the columns that `tiles` adds.
            logits: (N, C, H, W) or (N, H, W), as an array or a tensor on any device. Another
                resolution than the tiles' is resampled bilinearly. Integers, such as class
                numbers, are not averaged: each pixel takes that of the tile that counts most.
        """
        try:
            tiles = _tiles(batch, logits)
            complete = [image for tile in tiles if (image := self._add(*tile))]
        except SpecError as error:
            name_step(error, _NAME)
            raise
        if len(self._unfinished) > _MANY_UNFINISHED and not self._has_warned:
            self._has_warned = True
            warn(f"{_NAME}: holds {len(self._unfinished)} unfinished images in memory. {_CAUSES}")
        return complete

    def finish(self) -> None:
        """Raise `SpecError` if an image still lacks tiles, and forget all such images."""
        left, self._unfinished = list(self._unfinished.values()), {}
        if left:
            raise SpecError(
                f"{_NAME}: {len(left)} of the images lack tiles, such as {left[0]}, which has "
                f"{len(left[0].corners)} of {left[0].count}. {_CAUSES}"
            )

    def _add(self, row: dict[str, Any], tile: Array) -> dict[str, Any] | None:
        size, (top, left, height, width) = tuple(row["whole_size"]), row["tile_window"]
        key = row["tile_of"], row.get("path"), size
        if not (image := self._unfinished.get(key)):
            names = {name: row[name] for name in _NAMES if name in row}
            values = np.zeros((*tile.shape[:-2], *size), tile.dtype)
            image = _Unfinished(names, row["tile_count"], values, np.zeros(size, np.float32))
            self._unfinished[key] = image
        image.add(tile, top, left, _weights(self._blend, height, width))
        if len(image.corners) < image.count:
            return None
        del self._unfinished[key]
        return {"logits": image.values, **image.names}


def _tiles(batch: Any, logits: Any) -> list[tuple[dict[str, Any], Array]]:
    """Return the columns of each row that counts, with its logits at the size of its tile."""
    if not isinstance(batch, Mapping) or not batch.keys() >= TILE_COLUMNS.keys():
        got = f"the columns {list(batch)}" if isinstance(batch, Mapping) else type(batch).__name__
        raise SpecError(
            f"needs a batch with the columns {list(TILE_COLUMNS)}, which tiles() adds; got {got}"
        )
    is_sample = model_output("tile_of", batch["tile_of"]).ndim == 0
    names = [*TILE_COLUMNS, *batch.keys() & {"index", "path", "padded", "replaced"}]
    columns = [[batch[name]] if is_sample else batch[name] for name in names]
    rows = [dict(zip(names, map(_plain, row), strict=True)) for row in zip(*columns, strict=True)]
    arrays = one_for_each("logits", [logits] if is_sample else logits, len(rows))
    pairs = zip(rows, arrays, strict=True)
    kept = [(row, array) for row, array in pairs if not (row.get("padded") or row.get("replaced"))]
    if any(row["tile_moved"] for row, _ in kept):
        raise SpecError(
            "a step after tiles() has flipped, cropped, padded, warped or joined the tiles, so "
            "their logits no longer lie on the image. Of such steps, only a resize can be undone."
        )
    # The images' layout is not known, but their sides are longer than their channels are many.
    shape = tuple(getattr(model_input(batch), "shape", ()))[-3:]
    resized = [sides for sides in pairwise(shape) if min(sides) > _MOST_CHANNELS]
    return [(row, _at_size(array, resized, *row["tile_window"][2:])) for row, array in kept]


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def _is_in_proportion(shape: tuple[int, ...], height: int, width: int) -> bool:
    # A model's stride may round either side up or down.
    return abs(shape[-2] * width - shape[-1] * height) < 2 * max(height, width)


def _at_size(logits: Array, resized: list[tuple[int, int]], height: int, width: int) -> Array:
    """Return logits at the size of their tile. The model may have seen it `resized`."""
    shape, seen = logits.shape, [(height, width), *resized]
    fits = logits.ndim in (2, 3) and logits.size
    if not (fits and any(_is_in_proportion(shape, *size) for size in seen)):
        is_last = logits.ndim == 3 and shape[:2] == (height, width)
        raise SpecError(
            f"the logits of a tile of {height} x {width} must be (C, H, W) or (H, W), with H and W "
            f"in that proportion; got {shape}." + " Put the classes first." * is_last
        )
    if is_float := logits.dtype.kind == "f":
        logits = logits.astype(np.promote_types(logits.dtype, np.float32), copy=False)
    if shape[-2:] == (height, width):
        return logits
    images = Images.of(logits, "HW", owned=False)
    images.move(Scale(height, width, "bilinear" if is_float else "nearest-exact", False))
    return np.asarray(finish(images))


@lru_cache(4)
def _weights(blend: Blend, height: int, width: int) -> Array:
    """Return how much each pixel of a tile counts. Only read it."""
    if blend == "mean":
        return np.ones((height, width), np.float32)
    down, across = (np.minimum(np.arange(n), np.arange(n)[::-1]) + 0.5 for n in (height, width))
    return np.outer(down, across).astype(np.float32)
