"""Carries out a `COLOUR`. An adjustment of each value on its own only changes the pending table."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixelmill.transforms.kernels import color, hsv, nodes
from pixelmill.transforms.kernels.addresses import bytes_at, copy_bytes
from pixelmill.transforms.kernels.arrays import view
from pixelmill.transforms.kernels.executor.buffers import allocate, release
from pixelmill.transforms.kernels.executor.results import make_room, read, share
from pixelmill.transforms.kernels.executor.steps import Step, real, step_at, word
from pixelmill.transforms.kernels.executor.views import Box, View, shifted
from pixelmill.transforms.kernels.jit import helper, inner, int64

Bytes = NDArray[np.uint8]
_WHOLE: Any = np.True_


@helper
def _flat(pixels: View, box: Box) -> Bytes:
    size = (box.y1 - box.y0) * (box.x1 - box.x0) * pixels.across
    values: Bytes = view(shifted(pixels, box.y0, box.x0).address, size, np.uint8)
    return values


@inner
def _adjusted(adjustment: int, amount: float, mean: int, curve: Bytes) -> None:
    """Write what becomes of each byte, by an adjustment that needs no histogram."""
    if adjustment == nodes.BRIGHTNESS or adjustment == nodes.CONTRAST:
        for value in range(256):
            curve[value] = color.blend(np.int32(mean), np.uint8(value), np.float32(amount))
        return
    kept = 0xFF00 >> min(max(int(amount), 0), 8) if adjustment == nodes.POSTERIZE else 255
    added = int(amount) if adjustment == nodes.SOLARIZE_ADD else 0
    inverted = amount if adjustment == nodes.SOLARIZE else 0 if adjustment == nodes.INVERT else 256
    for value in range(256):
        result = min(max(value + added, 0), 255) if value < 128 else value & 255
        curve[value] = 255 - value if value >= inverted else result & kept


@inner
def _stretched(counts: NDArray[Any], curve: Bytes) -> None:
    """Write the table that takes a histogram's lowest value to 0 and its highest to 255."""
    low, high = 255, 0
    for value in range(256):
        if counts[value]:
            low, high = min(low, value), value
    if low >= high:
        low, high = 0, 255
    scale = 255 / (high - low)
    for value in range(256):
        curve[value] = min(max(int(value * scale - low * scale), 0), 255)


@helper
def _tabulate(step: Step, adjustment: int, mean: int) -> None:
    """Put an adjustment after the table that is pending on the step's view."""
    measures = adjustment == nodes.AUTOCONTRAST or adjustment == nodes.EQUALIZE
    pending, size = step.table, 256 * step.channels
    # After the table come a curve, and the histograms of what the pending table takes and gives.
    room = size + 256 + (8 * (size + 256) if measures else 0)
    release(step.scratch)
    step.scratch = 0
    step.scratch, table = allocate(room)
    curve = view(table + size, 256, np.uint8)
    counts = view(table + size + 256, 256, np.int64)
    taken = view(table + size + 9 * 256, size, np.int64)
    if measures:
        address, down, across, between = step.pixels
        color.count(address, down, across, between, step.height, step.width, taken)
    else:
        _adjusted(adjustment, real(step, 1), mean, curve)
    before, after = bytes_at(pending), bytes_at(table)
    for first in range(0, size, 256):
        if measures:
            counts[:] = 0
            for value in range(256):
                counts[before[first + value] if pending else value & 255] += taken[first + value]
            if adjustment == nodes.EQUALIZE:
                color.flatten(counts, curve)
            else:
                _stretched(counts, curve)
        if pending:
            for value in range(first, first + 256):
                after[value] = curve[before[value]]
        else:
            copy_bytes(table + size, table + first, 256)
    step.table, step.table_buffer, step.scratch = table, step.scratch, step.table_buffer


@helper
def adjust(step: Step) -> None:
    """Compute the needed part, or leave a table pending."""
    adjustment, amount, box, mean = word(step, 0), real(step, 1), step.reach, int64(0)
    mixes = (adjustment == nodes.SATURATION) | (adjustment == nodes.GREY)
    turns = (adjustment == nodes.HUE) | (adjustment == nodes.HSV)
    if mixes | turns | (adjustment == nodes.SHARPNESS):
        image, out = _flat(read(step, _WHOLE), box), _flat(make_room(step, box, _WHOLE), box)
        if adjustment == nodes.HUE:
            color.shift_hue(image, int(amount * 255), out)
        elif adjustment == nodes.HSV:
            hsv.adjust(image, amount, real(step, 2), real(step, 3), out)
        elif adjustment == nodes.SHARPNESS:
            # The border of the box is the image's own, or else a margin that is not needed.
            color.blend_with_smooth(image, box.x1 - box.x0, step.channels, amount, out)
        else:
            color.blend_with_grey(image, amount if adjustment == nodes.SATURATION else 0.0, out)
        return
    share(step, step_at(step.inputs[0]))
    if adjustment == nodes.CONTRAST:
        pixels = read(step, _WHOLE)
        if step.scratch:  # the copy has been through the pending table, so it is the better start
            step.pixels, step.table = pixels, 0
            step.pixels_buffer, step.scratch = step.scratch, step.pixels_buffer
        mean = int(color.mean_grey(_flat(pixels, box), step.channels) + 0.5)
    _tabulate(step, adjustment, mean)
