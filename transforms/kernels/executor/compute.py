"""Runs the steps that the two passes have planned, from the sources forwards."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixelmill.transforms.kernels import blur, nodes, warp
from pixelmill.transforms.kernels.arrays import length_of, rank_of, view
from pixelmill.transforms.kernels.decode import decode
from pixelmill.transforms.kernels.executor.buffers import hold, release
from pixelmill.transforms.kernels.executor.colour import adjust
from pixelmill.transforms.kernels.executor.cropping import READY
from pixelmill.transforms.kernels.executor.moves import assemble
from pixelmill.transforms.kernels.executor.operands import fill_of, image_of, items_of, table_of
from pixelmill.transforms.kernels.executor.results import composed, deliver, make_room, read, share
from pixelmill.transforms.kernels.executor.scaling import scale
from pixelmill.transforms.kernels.executor.steps import (
    PAD,
    Step,
    Work,
    drop,
    nth_step,
    step_at,
    word,
)
from pixelmill.transforms.kernels.executor.views import Box, block, flipped, packed, shifted
from pixelmill.transforms.kernels.jit import helper, int64

_WHOLE: Any = np.True_


@helper
def _decode(step: Step, index: NDArray[np.int64]) -> bool:
    """Say whether the decoder took the file."""
    offset, size, (y0, y1, x0, x1) = word(step, 1), word(step, 2), step.need
    file = view(items_of(word(step, 0), int64(1), offset, offset + size), size, np.uint8)
    node = view(step.node, nodes.WIDTH, np.float64)
    pixels, top, left = decode(file, node, index, y0, y1, x0, x1)
    if not pixels.size:
        return False
    step.pixels_buffer, address = hold(pixels)
    box = Box(top, top + pixels.shape[0], left, left + pixels.shape[1])
    step.pixels = packed(address, box, step.channels, step.itemsize)
    return True


@helper
def _warp(step: Step) -> None:
    fill = view(fill_of(step), step.channels * step.itemsize, np.uint8)
    count = length_of(word(step, 4), int64(1)) if word(step, 4) else 0
    address = items_of(word(step, 4), int64(8), int64(0), count) if count else 0
    offsets = view(address, count, np.float64)
    out = block(make_room(step, step.need, _WHOLE), step.need)
    if step.inputs[0]:
        source, top, left = block(read(step, _WHOLE), step.reach), step.reach.y0, step.reach.x0
    else:
        source, top, left = out[:0], 0, 0
    node, y0, x0 = view(step.node, nodes.WIDTH, np.float64), step.need.y0, step.need.x0
    warp.carry_out(node, fill, offsets, source, top, left, step.rows, step.columns, y0, x0, out)


@helper
def _weights(array: int, number: int) -> NDArray[Any]:
    if rank_of(array) != 3:
        raise ValueError("a filter's weights need three axes")
    terms, taps = length_of(array, int64(1)), length_of(array, int64(2))
    address = items_of(array, int64(4), number * terms * taps, (number + 1) * terms * taps)
    weights: NDArray[Any] = view(address, (terms, taps), np.float32)
    return weights


@helper
def _filter(step: Step) -> None:
    down, across = _weights(word(step, 0), word(step, 2)), _weights(word(step, 1), word(step, 2))
    source, top, left = block(read(step, _WHOLE), step.reach), step.reach.y0, step.reach.x0
    out = block(make_room(step, step.need, _WHOLE), step.need)
    node, y0, x0 = view(step.node, nodes.WIDTH, np.float64), step.need.y0, step.need.x0
    blur.carry_out(node, down, across, source, top, left, step.rows, step.columns, y0, x0, out)


@helper
def _pass_on(step: Step) -> None:
    """Do a step that changes only how its input is seen."""
    source = step_at(step.inputs[0])
    if source.canvas and source.canvas == step.canvas:
        step.is_written = 1
        return
    share(step, source)
    if step.kind == nodes.WINDOW:
        step.pixels = shifted(step.pixels, word(step, 0), word(step, 1))
    elif step.kind == nodes.FLIP:
        vertical, horizontal = word(step, 0) != 0, word(step, 1) != 0
        step.pixels = flipped(step.pixels, step.height, step.width, vertical, horizontal)
    elif step.kind == nodes.TABLE:
        step.table = composed(step, step.table, table_of(step), step.itemsize)


@helper
def compute(work: Work, frame: int, index: NDArray[np.int64]) -> int:
    """Return `READY`, or the address of a node whose file the decoder refused."""
    for i in range(work.count - 1, -1, -1):
        step = nth_step(work, i)
        kind = step.kind
        if kind == nodes.ARRAY:
            step.pixels = image_of(step, frame)
        elif kind == nodes.DECODE:
            if not _decode(step, index):
                return int(step.node)
        elif (kind == PAD) | (kind == nodes.GRID) | (kind == nodes.PATCH) | (kind == nodes.OUTPUT):
            assemble(step)
        elif kind == nodes.SCALE:
            scale(step)
        elif kind == nodes.WARP:
            _warp(step)
        elif kind == nodes.FILTER:
            _filter(step)
        elif kind == nodes.COLOUR:
            adjust(step)
        else:
            _pass_on(step)

        release(step.scratch)
        step.scratch = 0
        for address in step.inputs:
            if address:
                source = step_at(address)
                source.readers -= 1
                if not source.readers:
                    drop(source)
        if step.canvas and not step.is_written:
            deliver(step)
            drop(step)
    return READY
