"""Blanking out rectangles."""

from collections.abc import Collection, Sequence
from dataclasses import KW_ONLY
from functools import partial
from typing import Annotated, Literal, NamedTuple

import numpy as np

from pixelmill.transforms import kernels
from pixelmill.transforms.backends.annotations import annotation_specs
from pixelmill.transforms.core.batch_rng import BatchRng
from pixelmill.transforms.core.params import (
    MOST_STEPS,
    Between,
    Count,
    Fill,
    Interval,
    Late,
    NonNegative,
    Pair,
    Positive,
    PositiveInt,
    Probability,
    Repeats,
)
from pixelmill.transforms.core.rectangles import random_rectangle
from pixelmill.transforms.core.rng import NO_DRAWS, Rng, twin
from pixelmill.transforms.core.roles import Roles
from pixelmill.transforms.core.rowwise import (
    PerRow,
    any_row,
    is_vectorized,
    maximum,
    minimum,
    require,
    vectorized,
)
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.core.spec import Array, Spec
from pixelmill.transforms.engine import annotations
from pixelmill.transforms.engine.batch import Batch
from pixelmill.transforms.ops.bases.image import ImageOp, drawn, drawn_whole
from pixelmill.transforms.ops.bases.operation import register
from pixelmill.transforms.pixels.levels import cast
from pixelmill.transforms.program.images import Images, fill_values
from pixelmill.transforms.program.instructions import Call, Patch


class Hole(NamedTuple):
    """A per-row rectangle inside the image, and its fill: a constant, or `None` for noise."""

    top: PerRow
    left: PerRow
    height: PerRow
    width: PerRow
    fill: float | Sequence[float] | None


class ErasingOp(ImageOp):
    """An op that overwrites rectangles. Write `_holes`."""

    _dtypes = ()
    _needs_white = False
    _works_on_tensors = True
    _drawing_method = "_holes"

    def _holes(self, height: PerRow, width: PerRow, rng: Rng) -> list[Hole]:
        """Return the holes for an image of this size."""
        raise NotImplementedError

    @property
    def _fill(self) -> float | Sequence[float]:
        """The constant that holes are filled with, which must suit the image."""
        return getattr(self, "fill", 0)

    def output_spec(self, spec: Spec) -> Spec:
        spec = super().output_spec(spec)
        fill_values(self._fill, spec.dtype or float, spec.channels)
        return spec

    def split_batch(self, batch: Batch) -> list[Batch] | None:
        return super().split_batch(batch) if is_vectorized(self._holes) else batch.each_row()

    def _plan(self, images: Images, rng: Rng, where: PerRow) -> None:
        fill_values(self._fill, images.dtype, images.channels)
        for hole in self._holes(images.height, images.width, rng):
            images.add(_patch(hole, images, rng))


class Dropout(ErasingOp):
    """An op whose holes, which draw no noise, are cut from masks too if it has a `fill_mask`."""

    fill_mask: float | None

    def _cut(self, images: Images, rng: Rng, fill: float | Sequence[float]) -> None:
        for hole in self._holes(images.height, images.width, rng):
            images.add(_patch(hole._replace(fill=fill), images, rng))

    def _mask_fills(self, columns: Collection[str], roles: Roles) -> dict[str, float]:
        if self.fill_mask is None or roles.chosen:
            return {}
        # The mask of an instance says where it can be seen.
        hidden = dict.fromkeys(roles.named(columns, "masks"), 0.0)
        return hidden | dict.fromkeys(roles.named(columns, "mask"), self.fill_mask)

    def _infer_columns(self, schema: Schema) -> Schema:
        for name, fill in self._mask_fills(schema.columns, schema.roles).items():
            annotation_specs.check_mask_fill(name, fill, schema.columns[name].dtype)
            schema = schema.update({name: schema.columns[name].replace(range=None)})
        return super()._infer_columns(schema)

    def plan_batch(self, batch: Batch, rng: Rng) -> None:
        super().plan_batch(batch, rng)
        for name, fill in self._mask_fills(batch.columns, batch.roles).items():
            (image, *_), height, width = annotations.frame(batch)
            if masks := annotations.masks_of(batch, name, (height, width), len(image.frames)):
                annotation_specs.check_mask_fill(name, fill, masks.dtype)
                self._cut(masks, twin(rng), fill)


def _patch(hole: Hole, images: Images, rng: Rng) -> Patch:
    channels = images.channels
    if hole.fill is not None:
        values = cast(np.atleast_1d(hole.fill), images.dtype)
        return Patch(*hole[:4], values, step_channel=int(len(values) > 1))
    first: PerRow
    if isinstance(rng, BatchRng):
        noise, first = rng.noise(hole.height * hole.width * channels)
    else:
        noise, first = rng.standard_normal((hole.height, hole.width, channels)).ravel(), 0
    values = noise if noise.dtype == images.dtype else cast(noise, images.dtype)
    return Patch(*hole[:4], values, first, hole.width * channels, channels)


@register("Erase")
class Erase(ErasingOp):
    """Set a rectangle to a value. It may pass the bottom and right edges.

    Args:
        top: The first row of the rectangle.
        left: Its first column.
        height: Its height in pixels.
        width: Its width in pixels.
        value: One number, or one for each channel.
    """

    top: Count
    left: Count
    height: PositiveInt
    width: PositiveInt
    value: Fill = 0

    @property
    def _fill(self) -> float | Sequence[float]:
        return self.value

    def output_spec(self, spec: Spec) -> Spec:
        spec = super().output_spec(spec)
        if spec.height and spec.width:
            self._holes(spec.height, spec.width, NO_DRAWS)  # it may refuse this size
        return spec

    @vectorized
    def _holes(self, height: PerRow, width: PerRow, rng: Rng) -> list[Hole]:
        message = "top {} and left {} must lie inside the {} x {} image"
        require(
            (self.top < height) & (self.left < width), message, self.top, self.left, height, width
        )
        size = minimum(self.height, height - self.top), minimum(self.width, width - self.left)
        return [Hole(self.top, self.left, *size, self.value)]


@register("CutOut")
class CutOut(ErasingOp):
    """Blank out squares, each centred on a random pixel.

    Args:
        length: The side of a square, in pixels.
        num_patches: The number of squares.
        is_hwc: Whether a bare array is (H, W, C), or else (C, H, W). It is ignored when earlier
            steps have settled the layout.
        fill: Their value: one number, or one for each channel.
    """

    length: PositiveInt
    num_patches: Repeats = 1
    is_hwc: bool = True
    _: KW_ONLY
    fill: Fill = 0

    @vectorized
    def _holes(self, height: PerRow, width: PerRow, rng: Rng) -> list[Hole]:
        holes = []
        for _ in range(self.num_patches):
            y, x = (rng.integers(side) - self.length // 2 for side in (height, width))
            top, left = maximum(y, 0), maximum(x, 0)
            bottom, right = minimum(y + self.length, height), minimum(x + self.length, width)
            holes.append(Hole(top, left, bottom - top, right - left, self.fill))
        return holes


@register("RandomErasing")
class RandomErasing(ErasingOp):
    """With probability `p`, set a random rectangle to `value`.

    Args:
        p: The chance that the op applies to a sample.
        scale: The range of the rectangle's share of the image's area.
        ratio: The range of its height over its width.
        value: One number, one for each channel, or "random" or None for standard normal noise,
            which suits normalised images.
        max_attempts: How many rectangles to try. If none fits, the image is left alone.
        is_hwc: Whether a bare array is (H, W, C), or else (C, H, W). It is ignored when earlier
            steps have settled the layout.
        count: The range to draw the number of rectangles from. `scale` is divided by that number.
    """

    p: Probability = 0.5
    scale: Interval[Probability] = (0.02, 0.33)
    ratio: Interval[Positive] = (0.3, 3.3)
    value: Fill | Literal["random"] | None = 0.0
    _: KW_ONLY
    max_attempts: Repeats = 10
    is_hwc: bool = True
    count: Late[Interval[Annotated[int, Between(1, MOST_STEPS)]]] = (1, 1)

    @property
    def _fill(self) -> float | Sequence[float]:
        return 0 if self.value is None or isinstance(self.value, str) else self.value

    @vectorized
    def _holes(self, height: PerRow, width: PerRow, rng: Rng) -> list[Hole]:
        if not any_row(erases := rng.random() < self.p):
            return []
        (fewest, most), holes = self.count, []
        count = most if fewest == most else rng.integers(fewest, most + 1)
        limits = [share / count for share in self.scale], self.ratio, self.max_attempts
        fill = None if isinstance(self.value, str) else self.value
        for number in range(most):  # all are drawn, so that a row draws as it would alone
            _, top, left, down, across = random_rectangle(rng, (height, width), *limits, hole=True)
            holes.append(Hole(top, left, down * erases * (number < count), across, fill))
        return [hole for hole in holes if any_row(hole.height)]


@register("CoarseDropout")
class CoarseDropout(Dropout):
    """Set some rectangles, each wholly inside the image, to `fill`.

    Args:
        count: The range to draw the number of rectangles from.
        height: The range of a rectangle's height.
        width: The range of its width.
        unit: Whether those two are a "share" of the image's side, or in "pixel".
        fill: The value of the holes: one number, or one for each channel.
        fill_mask: If given, the holes get this value in a `mask`, and 0 in the `masks` of
            instances.
    """

    count: Interval[Annotated[int, Between(0, 10_000)]] = (1, 2)
    height: Interval[NonNegative] = (0.1, 0.2)
    width: Interval[NonNegative] = (0.1, 0.2)
    _: KW_ONLY
    unit: Literal["pixel", "share"] = "share"
    fill: Fill = 0
    fill_mask: Late[float | None] = None

    def validate(self) -> None:
        for key, limits in (("height", self.height), ("width", self.width)):
            if self.unit == "share" and limits[1] > 1:
                self._refuse(key, "shares of at most 1, unless unit='pixel'")

    def _holes(self, height: PerRow, width: PerRow, rng: Rng) -> list[Hole]:
        holes = []
        for _ in range(drawn_whole(self.count, rng)):
            down, across = self._side(self.height, height, rng), self._side(self.width, width, rng)
            top, left = rng.integers(height - down + 1), rng.integers(width - across + 1)
            holes.append(Hole(top, left, down, across, self.fill))
        return holes

    def _side(self, limits: Sequence[float], whole: int, rng: Rng) -> int:
        if self.unit == "share":
            return int(whole * drawn(limits, rng))
        return drawn_whole([min(int(limit), whole) for limit in limits], rng)


@register("GridDropout")
class GridDropout(Dropout):
    """Divide the image into a grid, and set a rectangle in each cell to `fill`.

    Args:
        ratio: A hole's share of its cell's height and width. It leaves at least a pixel of each.
        random_offset: Whether each hole lies at a random place in its cell, or else at `shift`.
        cell_size: The range, in pixels, that the side of a cell is drawn from.
        grid: In place of that, the number of (rows, columns). With neither, there are about ten.
        shift: Without `random_offset`, the (top, left) of a hole in its cell.
        fill: The value of the holes: one number, or one for each channel.
        fill_mask: If given, the holes get this value in a `mask`, and 0 in the `masks` of
            instances.
    """

    ratio: Annotated[float, Between(0, 1, strict=True)] = 0.5
    _: KW_ONLY
    random_offset: bool = True
    cell_size: Interval[Annotated[int, Between(2)]] | None = None
    grid: Pair[PositiveInt] | None = None
    shift: Pair[Annotated[int, Between(0, 10**9)]] = (0, 0)
    fill: Fill = 0
    fill_mask: float | None = None

    # The holes are many, so they are one call of Python, and not an instruction each.
    _works_on_tensors = False

    def validate(self) -> None:
        if self.grid and self.cell_size:
            self._refuse("cell_size", "None when grid is given")

    @property
    def is_random(self) -> bool:
        return True

    def split_batch(self, batch: Batch) -> list[Batch] | None:
        return None

    def _plan(self, images: Images, rng: Rng, where: PerRow) -> None:
        self._cut(images, rng, self.fill)

    def _cut(self, images: Images, rng: Rng, fill: float | Sequence[float]) -> None:
        values = fill_values(fill, images.dtype, images.channels)
        images.add(Call(self.name, partial(self._with_holes, values), rng))

    def _with_holes(self, fill: Array, pixels: Array, rng: Rng) -> Array:
        out, (_, height, width, channels) = np.array(pixels, order="C"), pixels.shape
        holes = self._rectangles(height, width, twin(rng))
        holes[:, 2:] *= channels * out.itemsize
        blank = np.resize(fill, width * channels).view(np.uint8)
        for frame in out:
            kernels.holes.fill(holes, blank, frame.reshape(height, -1).view(np.uint8))
        return out

    def _rectangles(self, height: int, width: int, rng: Rng) -> Array:
        """Draw each hole's top, bottom, left and right."""
        sides = height, width
        if self.cell_size:
            cell = drawn_whole(self.cell_size, rng)
            counts: Sequence[int] = [side // cell for side in sides]
        else:
            counts = self.grid or [side // max(side // 10, 2) for side in sides]
        # The odd pixels go to cells at random.
        lengths = [
            side // count + (rng.permutation(count) < side % count)
            for side, count in zip(sides, np.clip(counts, 1, sides).tolist(), strict=True)
        ]
        ends = []
        for axis, side in enumerate(sides):
            cells = np.meshgrid(*lengths, indexing="ij")[axis]
            holes = np.minimum(np.maximum(cells * self.ratio, 1), cells - 1).astype(np.int64)
            shifts = rng.uniform(0, cells - holes + 1) if self.random_offset else self.shift[axis]
            starts = np.minimum(cells.cumsum(axis) - cells + np.int64(shifts), side - holes)
            ends += [starts, starts + holes]
        return np.stack(ends, -1).reshape(-1, 4)
