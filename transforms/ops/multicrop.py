"""Cutting an image into several pieces, stacked on a new first axis."""

import math
from collections.abc import Collection, Sequence
from typing import Literal

import numpy as np

from pixelmill.transforms.backends import cpu
from pixelmill.transforms.core.errors import SpecError
from pixelmill.transforms.core.moves import Flip, Move, Window
from pixelmill.transforms.core.params import Fill, PositiveInt, Size
from pixelmill.transforms.core.rng import Rng
from pixelmill.transforms.core.roles import SPATIAL, Roles
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.core.spec import Spec
from pixelmill.transforms.engine.batch import Batch
from pixelmill.transforms.engine.stacking import stacked_spec
from pixelmill.transforms.engine.stitching import mark_moved_tiles
from pixelmill.transforms.ops.bases import geometric
from pixelmill.transforms.ops.bases.geometric import height_and_width
from pixelmill.transforms.ops.bases.operation import Operation, register
from pixelmill.transforms.program.images import Images, fill_values, outward

# Moves of the whole image, and the windows, all of one size, that are then taken from it.
Cut = tuple[Sequence[Move], Sequence[Window]]


class _Cutting(Operation):
    loses_geometry = True

    def _cuts(self, height: int, width: int) -> Sequence[Cut]:
        """Return the ways in which to cut the pieces, or raise `SpecError` for this size."""
        raise NotImplementedError

    def _shape(self, height: int | None, width: int | None) -> tuple[int, geometric.Size]:
        """Return the number of pieces, and what is known of their size."""
        raise NotImplementedError

    @property
    def is_random(self) -> bool:
        return False

    def output_spec(self, spec: Spec) -> Spec:
        spec = spec.as_image()
        if spec.height and spec.width:
            self._cuts(spec.height, spec.width)  # it may refuse this size
        count, (height, width) = self._shape(spec.height, spec.width)
        return stacked_spec(spec.replace(height=height, width=width), count)

    def _infer_columns(self, schema: Schema) -> Schema:
        _refuse_annotations(schema.roles, schema.columns)
        return super()._infer_columns(schema)

    def plan_batch(self, batch: Batch, rng: Rng) -> None:
        _refuse_annotations(batch.roles, batch.columns)
        mark_moved_tiles(batch)
        for name in batch.subjects():
            images = batch.images(name)
            cuts = self._cuts(images.height, images.width)
            count, first = sum(len(windows) for _, windows in cuts), cuts[0][1][0]
            shape = (count, math.prod(images.frames), first.height, first.width, images.channels)
            batch.roles.check_growth(shape, math.prod(images.shape))
            out = np.empty(shape, images.dtype)
            pieces = iter(out)
            cpu.settle(images)
            for moves, windows in cuts:
                whole = images.fork()
                for move in moves:
                    whole.move(move)
                pixels = cpu.pixels_of(whole)
                for top, left, height, width, *_ in windows:
                    next(pieces)[...] = pixels[:, top : top + height, left : left + width]
            frames = (count, *images.frames)
            array = outward(out.reshape(-1, *shape[2:]), images.layout, frames)
            batch.put(name, Images.of(array, images.layout, owned=True))


def _refuse_annotations(roles: Roles, columns: Collection[str]) -> None:
    found = roles.named(columns, *SPATIAL)
    if left := [name for name in found if name not in roles.chosen]:
        raise SpecError(
            f"stacks several pieces of an image, and {left} cannot follow them. "
            "Remove those columns first, or use one Crop for each piece."
        )


@register("FiveCrop")
class FiveCrop(_Cutting):
    """Stack five crops of `size`: top left, top right, bottom left, bottom right and centre.

    An (H, W, C) image becomes (5, height, width, C).

    Args:
        size: The size of a crop: one number for a square, or (height, width).
    """

    size: Size

    def _shape(self, height: int | None, width: int | None) -> tuple[int, geometric.Size]:
        return 5, height_and_width(self.size)

    def _cuts(self, height: int, width: int) -> Sequence[Cut]:
        return [([], _five(self.size, height, width))]


@register("TenCrop")
class TenCrop(_Cutting):
    """Stack the crops of `FiveCrop`, then those of the image mirrored left to right.

    Args:
        size: The size of a crop: one number for a square, or (height, width).
        vertical_flip: Whether to mirror top to bottom instead.
    """

    size: Size
    vertical_flip: bool = False

    def _shape(self, height: int | None, width: int | None) -> tuple[int, geometric.Size]:
        return 10, height_and_width(self.size)

    def _cuts(self, height: int, width: int) -> Sequence[Cut]:
        five = _five(self.size, height, width)
        return [([], five), ([Flip(not self.vertical_flip, self.vertical_flip)], five)]


def _five(size: int | Sequence[int], height: int, width: int) -> list[Window]:
    rows, columns = height_and_width(size)
    low, right = height - rows, width - columns
    if min(low, right) < 0:
        raise SpecError(
            f"{rows} x {columns} does not fit a {height} x {width} image. Pad or Resize it first."
        )
    corners = (0, 0), (0, right), (low, 0), (low, right), (round(low / 2), round(right / 2))
    return [Window(top, left, rows, columns) for top, left in corners]


@register("SlicePatches")
class SlicePatches(_Cutting):
    """Cut the image into a grid of equal patches, and stack them row by row.

    Args:
        num_height: The number of patches down.
        num_width: The number of patches across.
        slice_mode: If they do not divide the image, whether to "pad" its bottom and right, or to
            "drop" what is left over.
        fill: The value of the padding: one number, or one for each channel.
    """

    num_height: PositiveInt = 1
    num_width: PositiveInt = 1
    slice_mode: Literal["pad", "drop"] = "pad"
    fill: Fill = 0

    def output_spec(self, spec: Spec) -> Spec:
        result = super().output_spec(spec)
        fill_values(self.fill, result.dtype or float, result.channels)
        return result

    def _shape(self, height: int | None, width: int | None) -> tuple[int, geometric.Size]:
        rows = height and self._side(height, self.num_height)
        return self.num_height * self.num_width, (rows, width and self._side(width, self.num_width))

    def _cuts(self, height: int, width: int) -> Sequence[Cut]:
        rows, columns = self._side(height, self.num_height), self._side(width, self.num_width)
        grid = np.ndindex(self.num_height, self.num_width)
        whole = Window(0, 0, rows * self.num_height, columns * self.num_width, self.fill)
        return [([whole], [Window(y * rows, x * columns, rows, columns) for y, x in grid])]

    def _side(self, length: int, count: int) -> int:
        if count > length:
            raise SpecError(f"cannot cut a side of {length} pixels into {count} patches")
        return -(-length // count) if self.slice_mode == "pad" else length // count
