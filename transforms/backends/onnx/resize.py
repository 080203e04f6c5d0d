"""Pillow's resize of bytes, in operators whose results are the same in every runtime.

The weights are those of `kernels/resize/weights.py`, computed in float64 in the same order, and
rounded to 22 bits. A pass is then a matrix product, which makes a few rows at a time.
"""

import math
from typing import NamedTuple

import numpy as np

from pixelmill.transforms.backends.onnx import operators as op
from pixelmill.transforms.backends.onnx.operators import Span
from pixelmill.transforms.core import rowwise, symbols
from pixelmill.transforms.core.moves import Scale
from pixelmill.transforms.core.rowwise import PerRow
from pixelmill.transforms.core.symbols import INT, REAL, Symbol, cast, where
from pixelmill.transforms.kernels import nodes

# One product makes up to this many rows: more waste work on zeros, and fewer on the loop. It makes
# fewer if they would stand for more source rows than this, which it holds as float64.
_MOST_MADE, _MOST_READ = 12, 128
_ONE = 1 << 22


class Taps(NamedTuple):
    """How to make `length` outputs of one axis from its `source`, a block at a time."""

    length: PerRow
    source: Span
    # (blocks, taps), counted from the start of `source`, and (blocks, outputs of each, taps).
    places: Symbol
    weights: Symbol


def nearest_places(scale: Scale, old: PerRow, new: PerRow, wanted: Span) -> Symbol:
    """Return the source of each wanted output of one axis, for the two nearest filters."""
    if scale.interpolation == "nearest":  # Pillow adds up its steps, and the rounding decides ties
        step = cast(old / new, REAL)
        steps = where(Span(0, wanted.stop).places() == 0, step * 0.5, step)
        centres = op.part(op.running_sums(steps, 0), wanted)
    else:
        step = cast(rowwise.float32(old) / rowwise.float32(new), REAL)
        centres = ((wanted.places() + 0.5) * step).astype(np.float32)
    return symbols.minimum(centres.astype(INT), old - 1)


def taps_of(scale: Scale, old: PerRow, new: PerRow, wanted: Span) -> Taps:
    """Return the taps of the wanted outputs of one axis."""
    ratio = old / new
    stretch = rowwise.maximum(ratio, 1.0) if scale.antialias else 1.0
    support = nodes.SUPPORT[nodes.FILTERS[scale.interpolation]] * stretch
    each = rowwise.minimum(rowwise.truncate(_MOST_READ / ratio) + 1, _MOST_MADE)
    outputs = wanted.in_blocks(each)
    middles = (op.unsqueeze(outputs, 2) + 0.5) * ratio
    lows, highs = _floor(middles - support + 0.5), (middles + support + 0.5).astype(INT)
    if scale.antialias:  # Pillow drops the taps beyond an edge
        lows, highs = symbols.maximum(lows, 0), symbols.minimum(highs, old)
    firsts = op.take(lows, [0], axis=1)
    places = firsts + Span(0, op.greatest(highs - firsts)).places()
    weights = _filter(scale, (places - middles + 0.5) * (1 / stretch))
    weights = where((places >= lows) & (places < highs), weights, 0.0)
    totals = _sums(weights)
    if not scale.antialias:  # torch repeats the edge
        inside = op.clip(places, 0, old - 1)
        weights = where(places == inside, _gathered_at_edges(weights, inside, old), 0.0)
    weights = weights / where(totals != 0, totals, 1.0) * _ONE
    weights = (weights + where(weights < 0, -0.5, 0.5)).astype(np.int32).astype(REAL) / _ONE
    start = symbols.maximum(op.least(lows), 0)
    source = Span(start, symbols.minimum(op.greatest(highs), old) - start)
    places = op.clip(op.flatten(places, 1) - start, 0, source.length - 1)
    return Taps(wanted.length, source, places, weights)


def resized(pixels: Symbol, down: Taps, across: Taps, down_first: PerRow, channels: int) -> Symbol:
    """Return the resize of HWC pixels, which are the `source` of both taps."""

    def pass_across(rows: Symbol, height: PerRow) -> Symbol:
        columns = op.reshape(op.transpose(rows, 1, 0), [-1, channels * height])
        return op.transpose(op.reshape(_blend(columns, across), [-1, height]), 1, 0)

    rows = op.flatten(pixels, 1)
    one_way = pass_across(_blend(rows, down), down.length)
    other_way = _blend(pass_across(rows, down.source.length), down)
    shares = [rows, down.places, down.weights, across.places, across.weights]
    result = op.either(down_first, one_way, other_way, 2, shares)
    return op.reshape(result, [down.length, across.length, channels])


def _blend(rows: Symbol, taps: Taps) -> Symbol:
    """Resample the first axis of a matrix of bytes."""

    def block(number: Symbol) -> Symbol:
        source = op.take(rows, op.take(taps.places, number))
        return op.product_as_bytes(op.take(taps.weights, number), source)

    shares = [rows, taps.places, taps.weights]
    return op.joined_blocks(op.side(taps.places, 0), block, taps.length, shares)


def _filter(scale: Scale, distances: Symbol) -> Symbol:
    """Return the weights at these distances from a filter's centre."""
    x = abs(distances)
    if scale.interpolation == "box":
        return ((distances > -0.5) & (distances <= 0.5)).astype(REAL)
    if scale.interpolation == "bilinear":
        return where(x < 1, 1 - x, 0.0)
    if scale.interpolation == "bicubic":
        a = -0.5 if scale.antialias else -0.75
        near, far = ((a + 2) * x - (a + 3)) * x * x + 1, (((x - 5) * x + 8) * x - 4) * a
        return where(x < 1, near, where(x < 2, far, 0.0))
    if scale.interpolation == "lanczos":
        return where((distances >= -3) & (distances < 3), _sinc(x) * _sinc(x / 3), 0.0)
    cosine = Symbol("Sin", REAL, (0.5 - x) * math.pi)  # onnxruntime 1.20 has no Cos of float64
    window = np.float32(0.54) + np.float32(0.46) * cosine
    return where(x == 0, 1.0, where(x < 1, _sinc(x) * window, 0.0))


def _sinc(x: Symbol) -> Symbol:
    return where(x == 0, 1.0, Symbol("Sin", REAL, x * math.pi) / (x * math.pi))


def _gathered_at_edges(weights: Symbol, places: Symbol, size: PerRow) -> Symbol:
    """Give the taps that read the first pixel the sum of their weights, and so for the last."""
    first, last = places == 0, places == size - 1
    at_first, at_last = _sums(where(first, weights, 0.0)), _sums(where(last, weights, 0.0))
    return where(first, at_first, where(last, at_last, weights))


def _sums(weights: Symbol) -> Symbol:
    return op.take(op.running_sums(weights, 2), [-1], axis=2)


def _floor(values: Symbol) -> Symbol:
    whole = values.astype(INT)
    return whole - (whole > values)
