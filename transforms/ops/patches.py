"""Images as sequences of patches, for transformers that take any size."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, replace
from functools import lru_cache
from typing import Annotated, Any

import numpy as np

from pixelmill.transforms import kernels
from pixelmill.transforms.backends import cpu
from pixelmill.transforms.core.cached import cached_property
from pixelmill.transforms.core.moves import Arithmetic, Interpolation, Move, PassOrder
from pixelmill.transforms.core.params import Between, PositiveInt, Repeats
from pixelmill.transforms.core.rng import Rng
from pixelmill.transforms.core.rowwise import (
    PerRow,
    each_size,
    maximum,
    minimum,
    require,
    vectorized,
)
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.core.spec import Array, Spec
from pixelmill.transforms.engine.batch import Batch
from pixelmill.transforms.engine.computing import run_shared
from pixelmill.transforms.engine.deferred import Deferred
from pixelmill.transforms.ops.bases.cutting import Cutting
from pixelmill.transforms.ops.bases.operation import register
from pixelmill.transforms.ops.resize import Resizing

_KEPT_SIZES = 4096
# The search for the largest scale: its bounds, and how near it gets.
_LEAST_SCALE, _MOST_SCALE, _PRECISION = 1e-5 / 10, 100.0, 1e-5
_TOO_LONG = "a {} x {} image is more than max_ratio={:g} times as long as wide. Crop or pad it."
_UNEVEN = "a {} x {} image has sides that are no multiples of {}. Put ResizeToPatchBudget first."
_TOO_MANY = "a {} x {} image has {} patches, more than pad_to={}. Put ResizeToPatchBudget first."


@register("ResizeToPatchBudget")
class ResizeToPatchBudget(Resizing):
    """Resize so that both sides are multiples of `patch_size`, and the aspect ratio nearly stays.

    Give either `max_patches`, as for SigLIP2, or `max_pixels`, as for Qwen2-VL.

    Args:
        patch_size: Both sides become multiples of this. If patches are merged, give the side of
            a merged group: 28 for Qwen2-VL.
        max_patches: Scale every image, up or down, to the largest size with at most this many.
        min_pixels: With `max_pixels`, scale a smaller image up to at least this area.
        max_pixels: Scale a larger image down to at most this area. Other images keep their size,
            rounded to whole patches.
        max_ratio: Refuse an image whose long side is more than this many times its short side.
        interpolation: The filter, as for `Resize`.
        antialias: Whether to smooth when shrinking, as for `Resize`.
        pass_order: Which side is resized first, as for `Resize`.
        arithmetic: Whose rounding to follow, as for `Resize`.

    Example:
        >>> T.ResizeToPatchBudget(16, max_patches=256)(np.zeros((375, 500, 3), np.uint8)).shape
        (224, 288, 3)
    """

    patch_size: PositiveInt
    _: KW_ONLY
    max_patches: PositiveInt | None = None
    min_pixels: PositiveInt | None = None
    max_pixels: PositiveInt | None = None
    max_ratio: Annotated[float, Between(1)] | None = None
    interpolation: Interpolation = "bilinear"
    antialias: bool = True
    pass_order: PassOrder = "auto"
    arithmetic: Arithmetic = "pillow"

    def validate(self) -> None:
        super().validate()
        if self.max_patches is None and self.max_pixels is None:
            self._refuse("max_patches", "given, unless max_pixels is")
        if self.max_patches and (self.min_pixels or self.max_pixels):
            self._refuse("max_patches", "None when min_pixels or max_pixels is given")

    @vectorized
    def moves(self, height: int, width: int, rng: Rng) -> list[Move]:
        if self.max_ratio:
            ratio = maximum(height, width) / minimum(height, width)
            require(ratio <= self.max_ratio, _TOO_LONG, height, width, self.max_ratio)
        rows, columns = each_size(self._grid_of, height, width)
        return [self._scale(rows * self.patch_size, columns * self.patch_size)]

    @cached_property
    def _grid_of(self) -> Callable[[int, int], tuple[int, int]]:
        return lru_cache(_KEPT_SIZES)(self._largest_grid if self.max_patches else self._own_grid)

    def _largest_grid(self, height: int, width: int) -> tuple[int, int]:
        def grid(scale: float) -> tuple[int, int]:
            size = self.patch_size
            return math.ceil(height * scale / size), math.ceil(width * scale / size)

        low, high, budget = _LEAST_SCALE, _MOST_SCALE, self.max_patches or 0
        while high - low >= _PRECISION:
            middle = (low + high) / 2
            low, high = (middle, high) if math.prod(grid(middle)) <= budget else (low, middle)
        return grid(low)

    def _own_grid(self, height: int, width: int) -> tuple[int, int]:
        size, least, most = self.patch_size, self.min_pixels or 1, self.max_pixels or 1
        rows, columns = round(height / size), round(width / size)
        if rows * columns * size**2 > most:
            excess = math.sqrt(height * width / most)
            return max(int(height / excess / size), 1), max(int(width / excess / size), 1)
        if rows * columns * size**2 < least:
            lack = math.sqrt(least / (height * width))
            return math.ceil(height * lack / size), math.ceil(width * lack / size)
        return rows, columns


@register("CutPatches")
class CutPatches(Cutting):
    """Cut the image into square patches, and flatten each into one row of an array.

    The columns `patches` and `grid` replace the image. `grid` is the number of patches down and
    across. A batch has the patches of all its images concatenated, unless `pad_to` is given.
    Normalize first, because no op on images can follow. Boxes and masks do not change.

    Args:
        size: The side of a patch in pixels. The image's sides must be multiples of `size * merge`.
        merge: Patches come row by row, in square groups with this many on a side.
        copies: How many times each patch is repeated in time, for a model that also takes video.
        channels_last: Flatten a patch as (copies, size, size, channels). The default order is
            (channels, copies, size, size).
        pad_to: Pad each image with zeros to this many patches, so that a batch can be stacked.
            This adds the column `patch_mask`, which is 1 for real patches.

    Example:
        >>> T.CutPatches(16)(np.zeros((32, 48, 3), np.uint8))["patches"].shape
        (6, 768)
    """

    size: PositiveInt
    _: KW_ONLY
    merge: PositiveInt = 1
    copies: Repeats = 1
    channels_last: bool = False
    pad_to: PositiveInt | None = None

    needs_pixels = False

    def count_pieces(self, height: int, width: int) -> int:
        return math.prod(self._grid(height, width))

    def _grid(self, height: PerRow, width: PerRow) -> tuple[PerRow, PerRow]:
        step = self.size * self.merge
        require((height % step == 0) & (width % step == 0), _UNEVEN, height, width, step)
        rows, columns = height // self.size, width // self.size
        if self.pad_to:
            count = rows * columns
            require(count <= self.pad_to, _TOO_MANY, height, width, count, self.pad_to)
        return rows, columns

    def _infer_columns(self, schema: Schema) -> Schema:
        name, image = self._image_spec(schema)
        count = image.height and image.width and self.count_pieces(image.height, image.width)
        length = image.channels and image.channels * self.copies * self.size**2
        made = {"patches": Spec((self.pad_to or count, length), image.dtype, range=image.range)}
        if self.pad_to:
            made["patch_mask"] = Spec((self.pad_to,), "int32")
        made["grid"] = Spec((2,), "int64")
        columns = self._replaced(schema.columns, name, made)
        return replace(schema, columns=columns, roles=schema.roles.batched(self._batching))

    @property
    def _batching(self) -> dict[str, Any]:
        return {"patches": "pad" if self.pad_to else "concatenate"}

    def plan_batch(self, batch: Batch, rng: Rng) -> None:
        name, images = self._image(batch)
        grid = np.empty((batch.count, 2), np.int64)
        grid[:, 0], grid[:, 1] = self._grid(images.height, images.width)
        counts, area = grid.prod(1), self.size**2 * images.channels
        most = int(counts.max())
        batch.roles.check_growth((self.pad_to or most, self.copies * area), most * area)
        # Only the bytes are computed now. The floats are written once, into the batch.
        images, tables = images.without_table()
        images.layout = "HWC"
        arrays = cpu.separate_arrays(images)
        run_shared(cpu.Job([cpu.Target(images, arrays)]), batch.context.workers, most_rows=1)
        made: dict[str, Any] = {
            "patches": [_Patches(self, *row) for row in zip(arrays, tables, strict=True)]
        }
        if self.pad_to:
            made["patch_mask"] = (np.arange(self.pad_to) < counts[:, None]).astype(np.int32)
        batch.columns = self._replaced(batch.columns, name, made | {"grid": grid})
        batch.roles = batch.roles.batched(self._batching)


class _Patches(Deferred):
    """The patches of HWC pixels. If there is a (1, channels, 256) table, they are its bytes."""

    def __init__(self, op: CutPatches, pixels: Array, table: Array | None) -> None:
        self._op, self._pixels, self._table = op, pixels, table
        height, width, channels = pixels.shape
        self._count = height * width // op.size**2
        self.shape = op.pad_to or self._count, channels * op.copies * op.size**2
        self.dtype = pixels.dtype if table is None else table.dtype

    def write(self, out: Array) -> None:
        op, (height, width, channels) = self._op, self._pixels.shape
        out[self._count :], out = 0, out[: self._count]
        if self._table is not None:
            bits, order = f"u{self.dtype.itemsize}", (op.size, op.merge, op.copies)
            source = self._pixels.reshape(-1), width // op.size, self._table[0].view(bits)
            kernels.patches.cut(*source, *order, op.channels_last, out.view(bits))
            return
        step, group = op.size * op.merge, (op.merge, op.size)
        parts = self._pixels.reshape(height // step, *group, width // step, *group, channels, 1)
        within = (7, 2, 5, 6) if op.channels_last else (6, 7, 2, 5)
        parts = np.broadcast_to(parts, (*parts.shape[:-1], op.copies))
        parts = parts.transpose(0, 3, 1, 4, *within)
        out.reshape(parts.shape)[...] = parts
