"""Turns a program's instructions into ONNX operators, which compute only what the result keeps.

Each node is asked for the rows and columns that are wanted of it, and asks its input in turn.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pixelmill.transforms.backends.cpu.lowering import runs_in_python
from pixelmill.transforms.backends.onnx import operators as op
from pixelmill.transforms.backends.onnx import resize
from pixelmill.transforms.backends.onnx.operators import Span
from pixelmill.transforms.core import rowwise
from pixelmill.transforms.core.errors import SpecError
from pixelmill.transforms.core.moves import Displace, Flip, Scale, Warp, Window
from pixelmill.transforms.core.rowwise import PerRow, maximum, minimum
from pixelmill.transforms.core.spec import Array
from pixelmill.transforms.core.symbols import Symbol, where
from pixelmill.transforms.pixels.levels import white
from pixelmill.transforms.pixels.resample import goes_down_first, is_opencvs
from pixelmill.transforms.program.images import BYTE, Images
from pixelmill.transforms.program.instructions import (
    Adjustment,
    Call,
    Colour,
    EachValue,
    Given,
    Node,
    Remix,
    Table,
)

# The weights of red, green and blue in grey, as 65536ths.
_LUMA = {"pillow": (19595, 38470, 7471), "opencv": (19596, 38470, 7470)}
_LEVELS = 256
_MIXED_ROWS = 16

NO_WARPS = "it warps the image, and the only moves with a graph are crops, pads, flips and resizes"
UNKNOWN_WORK = (
    "there is no exact graph for its work. There is for resizes, crops, padding, flips, grey, "
    "value ops, layouts and casts"
)


class Coded(NamedTuple):
    """HWC pixels, as `codes` for the entries of a (channels, entries) `table`, or as plain bytes.

    The table is worked out here, so the graph does no arithmetic on floats, which runtimes round
    each in their own way. A float that padding brings in is one more entry.
    """

    codes: Symbol
    table: Array | None = None

    def planes(self) -> Symbol:
        """Return the values, as CHW."""
        codes = op.transpose(self.codes, 2, 0, 1)
        if self.table is None:
            return codes
        places = op.flatten(codes, 1).astype(np.int32)
        values = Symbol("GatherElements", self.table.dtype, self.table, places, axis=1)
        return op.reshape(values, [len(self.table), op.side(codes, 1), op.side(codes, 2)])

    def values(self) -> Symbol:
        """Return the values, as HWC."""
        return self.codes if self.table is None else op.transpose(self.planes(), 1, 2, 0)

    def entries(self, channels: int) -> Array:
        """Return a copy of the table, which for plain bytes changes nothing."""
        plain = np.tile(np.arange(_LEVELS, dtype=BYTE), (channels, 1))
        return plain if self.table is None else self.table.copy()

    def with_entry(self, values: Array) -> tuple["Coded", Array]:
        """Return the same pixels, and the codes that stand for a value of each channel."""
        # A further code takes wider numbers, and so four times the memory of bytes.
        if self.table is None or self.table.dtype == BYTE:
            return Coded(self.values()), values
        table = np.column_stack([self.table, values])
        code = np.full(len(values), table.shape[1] - 1, np.int32)
        return Coded(self.codes.astype(np.int32), table), code


def check(node: Node) -> None:
    """Raise `SpecError`, with the reason, if no graph can give exactly what a node does."""
    instruction = node.instruction
    if type(instruction) is Scale and is_opencvs(instruction):
        raise SpecError("no graph has OpenCV's arithmetic. Use arithmetic='pillow'")
    if type(instruction) is Scale and runs_in_python(node):
        raise SpecError(
            f"it resizes {node.dtype} values, and only a resize of bytes is exact in every "
            "runtime. Move it before the step that converts them, such as ToTensor()"
        )
    if type(instruction) in (Warp, Displace):
        raise SpecError(NO_WARPS)
    meaning = instruction.meaning if type(instruction) is Call else instruction
    if type(meaning) is Remix and meaning.grey and node.dtype != BYTE:
        raise SpecError(
            f"it mixes {node.dtype} values, and only bytes are exact in every runtime. Move it "
            "before the step that converts them, such as ToTensor()"
        )
    is_grey = type(meaning) is Colour and meaning.adjustment == Adjustment.GREY
    if not (is_grey or type(meaning) in (Window, Flip, Scale, Table, Remix, EachValue)):
        raise SpecError(UNKNOWN_WORK)


def lower(images: Images) -> Symbol:
    """Return what a program gives, in the images' shape."""
    images.apply_table()
    result = _compute(images.program[-1], Span(0, images.height), Span(0, images.width))
    return op.reshape(result.values() if images.layout == "HWC" else result.planes(), images.shape)


def _compute(node: Node, rows: Span, columns: Span) -> Coded:
    """Return a rectangle of a node's result. It lies inside that, and is not empty."""
    return _LOWERINGS[type(node.instruction)](node, rows, columns)


def _given(node: Node, rows: Span, columns: Span) -> Coded:
    return Coded(op.part(node.instruction.pixels, rows, columns))


def _picked(node: Node, *places: Symbol) -> Coded:
    """Return the rows and columns of a node's result that have these numbers."""
    spans = [Span(op.least(one), op.greatest(one) + 1 - op.least(one)) for one in places]
    codes, table = _compute(node, *spans)
    for axis, (numbers, span) in enumerate(zip(places, spans, strict=True)):
        codes = op.take(codes, numbers - span.start, axis)
    return Coded(codes, table)


def _flip(node: Node, rows: Span, columns: Span) -> Coded:
    flip, down, across = node.instruction, rows.places(), columns.places()
    down = rowwise.where(flip.vertical, node.height - 1 - down, down)
    across = rowwise.where(flip.horizontal, node.width - 1 - across, across)
    return _picked(node.inputs[0], down, across)


def _window(node: Node, rows: Span, columns: Span) -> Coded:
    window, (source,) = node.instruction, node.inputs
    down = Span(rows.start + window.top, rows.length), source.height
    across = Span(columns.start + window.left, columns.length), source.width
    if window.padding_mode != "constant":
        return _picked(source, *(_folded(*axis, window.padding_mode) for axis in (down, across)))
    wanted, held = (down[0], across[0]), [_overlap(*axis) for axis in (down, across)]
    (codes, table), fill = _compute(source, *held).with_entry(window.fill)
    kept = []
    for axis, (want, have) in enumerate(zip(wanted, held, strict=True)):
        before, after = maximum(have.start - want.start, 0), maximum(want.stop - have.stop, 0)
        line = op.side(codes, 1 - axis)
        shapes = ([line, count] if axis else [count, line] for count in (before, after))
        first, last = (op.spread(fill, [*shape, node.channels]) for shape in shapes)
        codes = op.join([first, codes, last], axis)
        kept.append(Span(want.start - have.start + before, want.length))
    return Coded(op.part(codes, *kept), table)


def _overlap(span: Span, size: PerRow) -> Span:
    """Return the part of a span that lies in a line, or the line's nearest place if none does."""
    start = minimum(maximum(span.start, 0), size - 1)
    return Span(start, maximum(minimum(span.stop, size) - start, 1))


def _folded(span: Span, size: PerRow, mode: str) -> Symbol:
    """Return where in a line `numpy.pad` takes the values of a span from."""
    if mode == "edge":
        return op.clip(span.places(), 0, size - 1)
    period = maximum(2 * size - 2, 1) if mode == "reflect" else 2 * size
    places = span.places() % period
    return where(places < size, places, period - places - (mode == "symmetric"))


def _scale(node: Node, rows: Span, columns: Span) -> Coded:
    scale, (source,) = node.instruction, node.inputs
    axes = (scale, source.height, node.height, rows), (scale, source.width, node.width, columns)
    if scale.interpolation.startswith("nearest"):
        return _picked(source, *(resize.nearest_places(*axis) for axis in axes))
    down, across = (resize.taps_of(*axis) for axis in axes)
    pixels = _compute(source, down.source, across.source).values()
    # The order is chosen from the whole resize, so that a part equals that part of the whole.
    down_first = goes_down_first(scale, source.height, source.width)
    return Coded(resize.resized(pixels, down, across, down_first, node.channels))


def _table(node: Node, rows: Span, columns: Span) -> Coded:
    pixels = _compute(node.inputs[0], rows, columns)
    entries = np.take_along_axis(node.instruction.tables[0], pixels.entries(node.channels), 1)
    return Coded(pixels.codes, entries)


def _grey(node: Node, rows: Span, columns: Span) -> Coded:
    pixels = _compute(node.inputs[0], rows, columns)
    return pixels if node.channels == 1 else _remixed(pixels, Remix((0, 1, 2), "pillow"), node)


def _call(node: Node, rows: Span, columns: Span) -> Coded:
    call, pixels = node.instruction, _compute(node.inputs[0], rows, columns)
    if type(call.meaning) is Remix:
        return _remixed(pixels, call.meaning, node)
    as_image = np.ascontiguousarray(pixels.entries(node.channels).T)[None, :, None]
    return Coded(pixels.codes, call.function(as_image, call.rng, *call.arguments)[0, :, 0].T)


def _remixed(pixels: Coded, remix: Remix, node: Node) -> Coded:
    order = [channel or 0 for channel in remix.order]
    if remix.grey:
        weights = np.zeros((node.inputs[0].channels, node.channels))
        weights[order] = np.reshape(_LUMA[remix.grey], (3, 1)) / 65536
        return Coded(_mixed(pixels.values(), weights))
    codes = op.take(pixels.codes, order, axis=2)
    if pixels.table is None and None not in remix.order:
        return Coded(codes)
    table = pixels.entries(node.inputs[0].channels)[order]
    table[[channel is None for channel in remix.order]] = white(node.dtype)
    return Coded(codes, table)


def _mixed(pixels: Symbol, weights: Array) -> Symbol:
    """Return HWC bytes whose channels are sums of those of `pixels`, with (old, new) weights."""
    (old, new), height, width = weights.shape, op.side(pixels, 0), op.side(pixels, 1)
    rows = Span(0, height).in_blocks(_MIXED_ROWS)

    def block(number: Symbol) -> Symbol:
        source = op.reshape(op.take(pixels, op.take(rows, number)), [-1, old])
        return op.product_as_bytes(source, weights)

    mixed = op.joined_blocks(op.side(rows, 0), block, height * width, [pixels, rows])
    return op.reshape(mixed, [height, width, new])


_LOWERINGS: dict[Any, Callable[[Node, Span, Span], Coded]] = {
    Given: _given,
    Window: _window,
    Flip: _flip,
    Scale: _scale,
    Table: _table,
    Colour: _grey,
    Call: _call,
}
