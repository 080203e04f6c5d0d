"""A column of images, as the program that will compute them."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, Self

import numpy as np
from numpy import ndarray

from pixelmill.transforms.core import rowwise
from pixelmill.transforms.core.errors import SpecError, brief
from pixelmill.transforms.core.moves import Displace, Flip, Move, Scale, Warp, Window
from pixelmill.transforms.core.offsets import OffsetFormula
from pixelmill.transforms.core.rowwise import PerRow, all_rows, bounds, require, select, shared
from pixelmill.transforms.core.small_arrays import arange
from pixelmill.transforms.core.spec import Array, Layout, Spec
from pixelmill.transforms.program import passes
from pixelmill.transforms.program.instructions import (
    Grid,
    Merge,
    Node,
    Pixels,
    Table,
    Take,
)

BYTE = np.dtype(np.uint8)
# NumPy works on a column of up to this size as a whole, and on larger ones an image at a time.
SMALL_BYTES = 8 << 20
_WARP_FILTERS = ("nearest", "nearest-exact", "bilinear", "bicubic")


class Images:
    """`count` images that agree in all but their height and width, which are per-row.

    Ops add instructions, and a back end computes them. Each image has the axes `frames` before
    those of its `layout`. To instructions, pixels are (frames, height, width, channels).
    """

    # Whether the layout was stated, and not just assumed of a bare array.
    declared = True
    # Whether the array that the program starts from is ours to hand out or write to.
    owned = False
    # Values of another dtype than bytes, (1 or count, channels, 256), that replace the program's
    # bytes. They are held back, so that later value ops can be folded into them.
    table: Array | None = None
    # Whether the program is a JPEG and its crops, which a scale may start from a reduction of.
    draft = False
    # If they are a file beyond the pixel limit that has yet to be cropped: what raises the error.
    refusal: Callable[[], None] | None = None

    def __init__(self, node: Node, layout: Layout, frames: tuple[int, ...] = ()) -> None:
        self.program = [node]
        self.layout, self.frames = layout, frames
        self.count, self.height, self.width = node.count, node.height, node.width
        self.channels, self.dtype = node.channels, node.dtype

    @classmethod
    def of(cls, array: Array, layout: Layout, *, owned: bool, stacked: bool = False) -> "Images":
        """Wrap an array whose last axes are `layout`. If `stacked`, its first counts rows."""
        if not array.dtype.isnative:
            array, owned = array.astype(array.dtype.newbyteorder("=")), True
        frames, height, width, channels = _axes(array.shape[stacked:], layout)
        count, each = len(array) if stacked else 1, math.prod(frames)
        pixels = Pixels(array, layout, arange(count) * each if count > 1 else 0)
        node = Node(pixels, (), count, each, height, width, channels, array.dtype)
        images = cls(node, layout, frames)
        images.owned = owned
        return images

    @classmethod
    def of_list(cls, arrays: list[Array], layout: Layout) -> "Images":
        """Wrap an array for each row. They differ at most in height and width."""
        if len(arrays) == 1:
            return cls.of(arrays[0], layout, owned=False)
        frames, _, _, channels = _axes(arrays[0].shape, layout)
        shapes = np.array([array.shape for array in arrays])
        _, height, width, _ = _axes(tuple(shapes.T), layout)
        size = math.prod(frames), shared(height), shared(width), channels
        return cls(
            Node(Pixels(arrays, layout), (), len(arrays), *size, arrays[0].dtype), layout, frames
        )

    @property
    def shape(self) -> tuple[Any, ...]:
        """The shape of one row's finished array."""
        if self.layout == "HWC":
            return (*self.frames, self.height, self.width, self.channels)
        if self.layout == "CHW":
            return (*self.frames, self.channels, self.height, self.width)
        return (*self.frames, self.height, self.width)

    @property
    def is_uniform(self) -> bool:
        """Whether all rows are known to have one size."""
        return type(self.height) is not ndarray and type(self.width) is not ndarray

    @property
    def form(self) -> tuple[Any, ...]:
        """What images must share to be one column."""
        pending = self.table is not None
        return self.frames, self.channels, self.dtype, self.layout, self.declared, pending

    def spec(self, row: int = 0) -> Spec:
        """Describe one row's finished array."""
        shape = [select(size, row) for size in self.shape]
        return Spec(shape, self.dtype, self.layout if self.declared else None)

    def check_size(self) -> None:
        """Raise `DataError` if the images are too large for anything but to be cropped."""
        if self.refusal:
            self.refusal()

    def add(
        self,
        instruction: Any,
        where: PerRow = True,
        channels: int | None = None,
        dtype: np.dtype[Any] | None = None,
    ) -> None:
        """Add an instruction that keeps the size, for the rows that are true in `where`."""
        if where is False:
            return
        self.apply_table()
        if channels is not None:
            self.channels = channels
            self.layout = "HWC" if self.layout == "HW" and channels != 1 else self.layout
        self.dtype = self.dtype if dtype is None else dtype
        self._append(instruction, where)

    def look_up(self, tables: Array) -> None:
        """Replace the program's bytes by `tables`, which are (1 or count, channels, 256)."""
        self.table, self.dtype, self.draft = tables, tables.dtype, False
        if tables.dtype == BYTE:  # the executor folds these together
            self.apply_table()

    def apply_table(self) -> None:
        """Make the table that was held back an instruction."""
        if (tables := self.table) is not None:
            self.table = None
            self._append(Table(tables, np.arange(self.count) if len(tables) > 1 else 0), True)

    def without_table(self) -> tuple[Self, list[Any]]:
        """Return a copy that lacks the table held back, and each row's own table, or None."""
        plain, tables = self.copy(), self.table
        if tables is None:
            return plain, [None] * self.count
        plain.table, plain.dtype = None, BYTE
        return plain, list(tables[:, None]) * (self.count // len(tables))

    def move(self, move: Move, where: PerRow = True) -> None:
        """Add a move. One that is only for some rows must keep the size."""
        if type(move) is Flip:  # it only picks pixels, so it can go before the table
            if move.horizontal is not False or move.vertical is not False:
                self._append(move, where)
            return
        if type(move) is Displace:
            self.add(_checked_warp(move, self), where)
            return
        height, width = move.height, move.width  # type: ignore[union-attr]
        (lowest, highest), (narrowest, widest) = bounds(height), bounds(width)
        if lowest < 1 or narrowest < 1:
            message = "a {} x {} image would become {} x {}"
            require((height >= 1) & (width >= 1), message, self.height, self.width, height, width)
        draft = False
        if type(move) is Window:
            move, draft = self._checked_window(move)
        elif type(move) is Scale:
            if (height == self.height) is True and (width == self.width) is True:
                return
            if self.draft:
                self.program = passes.drafted(self.program, move)
            self.apply_table()
        else:
            move = _checked_warp(move, self)  # type: ignore[arg-type]
            self.apply_table()
        self.height = lowest if lowest == highest else height
        self.width = narrowest if narrowest == widest else width
        self._append(move, where)
        self.draft = draft

    def _checked_window(self, window: Window) -> tuple[Window, bool]:
        """Return a window with its fill as an array, and whether a draft survives it."""
        top, left, height, width, fill, mode = window
        inside = False
        if fill != 0 or self.table is not None or self.draft:
            fits = (top + height <= self.height) & (left + width <= self.width)
            if inside := all_rows((top >= 0) & (left >= 0) & fits):
                fill = 0
            else:
                self.apply_table()
        values = fill_values(fill, BYTE if self.table is not None else self.dtype, self.channels)
        return Window(top, left, height, width, values, mode), self.draft and inside  # type: ignore[arg-type]

    def _append(self, instruction: Any, where: PerRow) -> None:
        if self.refusal and type(instruction) is not Flip:
            if type(instruction) is not Window:
                self.refusal()
            self.refusal = None
        last, dtype = self.program[-1], self.dtype if self.table is None else BYTE
        size = last.frames, self.height, self.width, self.channels
        self.program.append(Node(instruction, (last,), self.count, *size, dtype, where))
        self.draft = False

    def join(self, others: Sequence["Images"]) -> None:
        """Make these the top left of a grid of four, whose sizes fit together."""
        tiles = [self, *others]
        for tile in tiles:
            tile.apply_table()
        inputs = tuple([tile.program[-1] for tile in tiles])
        self.program = _union(tiles)
        self.height = shared(self.height + others[1].height)
        self.width = shared(self.width + others[0].width)
        self._append(Grid(), True)
        self.program[-1].inputs, self.owned = inputs, False

    def restart(self, computed: "Images") -> None:
        """Become images that have been computed from these, and stay as declared as before."""
        vars(self).update(vars(computed), declared=self.declared, table=None, draft=False)

    def copy(self) -> Self:
        """Return the same images, to which other work can be added."""
        self.owned = False
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), program=self.program.copy())
        return twin

    def fork(self) -> Self:
        """Like `copy`, where both go on. They then share one decode, so neither is a draft."""
        self.draft = False
        return self.copy()

    def take(self, rows: Any) -> Self:
        """Return the images of an array of rows, or of one row."""
        part = self.fork()
        if type(rows) is ndarray and len(rows) == 1:
            rows = rows.item()
        part.count = len(rows) if type(rows) is ndarray else 1
        part.height, part.width = (
            shared(select(self.height, rows)),
            shared(select(self.width, rows)),
        )
        if self.table is not None and len(self.table) > 1:
            part.table = self.table[np.atleast_1d(rows)]
        part.keep_own_rows(rows)
        return part

    def keep_own_rows(self, rows: Any) -> None:
        if type(rows) is ndarray:
            self._append(Take(rows), True)
        else:
            self.program = passes.one_row(self.program, rows)

    def merged(self, others: Sequence[Self], order: Array) -> Self:
        """Return our rows and then those of `others`, which have our form, picked by `order`."""
        parts, whole = [self, *others], self.fork()
        whole.count = len(order)
        whole.height = _joined([part.height for part in parts], parts, order)
        whole.width = _joined([part.width for part in parts], parts, order)
        if any(part.table is not self.table for part in others):
            tables: list[Any] = [part.table for part in parts]
            spread = (
                np.broadcast_to(table, (part.count, *table.shape[1:]))
                for table, part in zip(tables, parts, strict=True)
            )
            whole.table = np.concatenate(list(spread))[order]
        elif self.table is not None and len(self.table) > 1:
            whole.table = np.concatenate([self.table] * len(parts))[order]
        whole.merge_own_rows(parts, order)
        return whole

    def merge_own_rows(self, parts: Sequence[Self], order: Array) -> None:
        self.program = _union(parts)
        self._append(Merge(order), True)
        self.program[-1].inputs = tuple([part.program[-1] for part in parts])


def is_small(images: Images) -> bool:
    """Say whether images are on the CPU, of one size, and within `SMALL_BYTES` all together."""
    if type(images) is not Images or not images.is_uniform:
        return False
    return bool(images.count * math.prod(images.shape) * images.dtype.itemsize <= SMALL_BYTES)


def _axes(shape: tuple[Any, ...], layout: Layout) -> tuple[tuple[int, ...], Any, Any, Any]:
    """Return the frames, height, width and channels of a shape."""
    if layout == "HWC":
        return shape[:-3], shape[-3], shape[-2], shape[-1]
    if layout == "CHW":
        return shape[:-3], shape[-2], shape[-1], shape[-3]
    return shape[:-2], shape[-2], shape[-1], 1


def _union(parts: Sequence[Images]) -> list[Node]:
    return list({node: None for part in parts for node in part.program})


def _joined(values: list[PerRow], parts: Sequence[Images], order: Array) -> PerRow:
    if ndarray not in map(type, values) and len(set(values)) == 1:
        return values[0]
    spread = [np.full(part.count, value) for value, part in zip(values, parts, strict=True)]
    return shared(np.concatenate(spread)[order])


def _checked_warp(move: Warp | Displace, images: Images) -> Any:
    """Return a warp with its fill as an array, and its matrix as per-row entries."""
    if move.interpolation not in _WARP_FILTERS:
        raise SpecError(
            f"a warp's interpolation is one of {_WARP_FILTERS}; got {move.interpolation!r}"
        )
    fill: Any = fill_values(move.fill, images.dtype, images.channels)
    if isinstance(move, Warp):
        return Warp(_entries(move.matrix, images.count), *move[1:4], fill, *move[5:])
    offsets, size = move.offsets, (images.height, images.width, 2)
    if np.shape(offsets) != size:
        raise SpecError(f"a Displace needs offsets of shape {size}; got {np.shape(offsets)}")
    numbers = offsets.numbers if type(offsets) is OffsetFormula else offsets
    return move._replace(offsets=np.ascontiguousarray(numbers, float).reshape(1, -1), fill=fill)


def _entries(matrix: Any, count: int) -> tuple[tuple[PerRow, ...], ...]:
    """Return a matrix as three tuples of per-row numbers. Users may give one for each row."""
    rows: tuple[tuple[PerRow, ...], ...] = matrix
    if type(matrix) is not tuple or set(map(type, matrix)) != {tuple}:
        array = np.asarray(matrix, float)
        if count > 1 and array.shape == (count, 3, 3):
            rows = tuple(map(tuple, array.transpose(1, 2, 0)))
        else:
            fits = array.shape in ((3, 3), (1, 3, 3))
            rows = tuple(map(tuple, array.reshape(3, 3).tolist())) if fits else ()
    if list(map(len, rows)) != [3, 3, 3] or not rowwise.are_finite(sum(rows, ())):
        raise SpecError(f"a Warp needs a 3 x 3 matrix of finite numbers; got {brief(matrix)}")
    return rows


def fill_values(fill: float | Sequence[float], dtype: Any, channels: int | None) -> Array:
    """Return `fill` as a `dtype` value for each channel, or raise `SpecError`. Only read it."""
    return _fill_values(tuple(fill) if type(fill) is list else fill, dtype, channels)


@lru_cache(256, typed=True)
def _fill_values(fill: Any, dtype: Any, channels: int | None) -> Array:
    values = list(fill) if isinstance(fill, Sequence) else [fill]
    if channels is not None and len(values) not in (1, channels):
        raise SpecError(f"fill {fill} must have one value, or one for each of {channels} channels")
    dtype = np.dtype(dtype)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        if not limits.min <= min(values) <= max(values) <= limits.max:
            raise SpecError(f"fill {fill} does not fit {dtype}; use {limits.min} to {limits.max}")
    return np.array(values * ((channels or 1) if len(values) == 1 else 1), dtype)


def inward(array: Array, layout: Layout) -> Array:
    """Return an array whose last axes are `layout` as (images, height, width, channels)."""
    if layout == "HW":
        return array.reshape(-1, *array.shape[-2:], 1)
    array = array.reshape(-1, *array.shape[-3:])
    return array.transpose(0, 2, 3, 1) if layout == "CHW" else array


def outward(pixels: Array, layout: Layout, frames: tuple[int, ...]) -> Array:
    """Undo `inward`, for an array that has the axes `frames` in front."""
    if layout == "CHW":
        pixels = pixels.transpose(0, 3, 1, 2)
    return pixels.reshape(*frames, *pixels.shape[1 : 1 + len(layout)])
