"""The first pass: from the outputs backwards, the rectangle of each node that is needed.

Nodes are taken from the last to the first, so all that read a node have been seen before it. Those
that wait are kept in a heap, as edges: a node, the step that reads it, and which input it is.
Nodes of which nothing is needed get no step, but for files: one pixel of each is decoded, so that
damage is found wherever the crop falls.
"""

import numpy as np

from pixelmill.transforms.kernels import blur, nodes, warp
from pixelmill.transforms.kernels.addresses import ints_at, reals_at
from pixelmill.transforms.kernels.arrays import view
from pixelmill.transforms.kernels.executor import padding
from pixelmill.transforms.kernels.executor.steps import (
    PAD,
    STEP_SIZE,
    Step,
    Work,
    nth_step,
    word,
)
from pixelmill.transforms.kernels.executor.structs import clear
from pixelmill.transforms.kernels.executor.views import Box, is_empty, overlap
from pixelmill.transforms.kernels.jit import helper, inner
from pixelmill.transforms.kernels.resize import weights

# What `crop` returns if it has not found a node that Python must see to.
READY, NO_ROOM = -1, -2
NODE_SIZE = 8 * nodes.WIDTH
# An edge has its node above these bits. Below, 0 stands for no reader, and others count inputs.
_EDGE_BITS = 32
_EXACT = nodes.FILTERS["nearest-exact"]
_MEASURING = sum(1 << kind for kind in (nodes.CONTRAST, nodes.AUTOCONTRAST, nodes.EQUALIZE))


@inner
def _push(work: Work, edge: int) -> None:
    heap, at = ints_at(work.edges), work.waiting
    work.waiting += 1
    while at and heap[(at - 1) >> 1] < edge:
        heap[at] = heap[(at - 1) >> 1]
        at = (at - 1) >> 1
    heap[at] = edge


@inner
def _pop(work: Work) -> int:
    work.waiting -= 1
    heap, count, child = ints_at(work.edges), work.waiting, 1
    highest, moved, at = heap[0], heap[count], 0
    while child < count:
        child += child + 1 < count and heap[child + 1] > heap[child]
        if heap[child] <= moved:
            break
        heap[at] = heap[child]
        at, child = child, 2 * child + 1
    heap[at] = moved
    return int(highest)


@inner
def _input_of(step: Step, which: int) -> int:
    return int(word(step, which - 1) if which else reals_at(step.node)[nodes.INPUT])


@inner
def corner_of(step: Step, which: int) -> tuple[int, int]:
    """Return where an input's first pixel lies in the result, if the step moves it whole."""
    if step.kind == nodes.GRID:
        return (which >> 1) * step.rows, (which & 1) * step.columns
    if step.kind == nodes.WINDOW or step.kind == PAD:
        return -word(step, 0), -word(step, 1)
    return 0, 0


@inner
def reach_of(step: Step, which: int) -> Box:
    """Return the part of one of its inputs that a step reads."""
    if step.kind != nodes.GRID:
        return step.reach
    y, x = corner_of(step, which)
    bottom = step.height if which >> 1 else step.rows
    right = step.width if which & 1 else step.columns
    y0, y1, x0, x1 = overlap(step.need, Box(y, bottom, x, right))
    return Box(y0 - y, y1 - y, x0 - x, x1 - x)


@helper
def _reach(step: Step) -> Box:
    """Return the part of its first input that a step reads. A step may turn out to be simpler."""
    kind, rows, columns = step.kind, step.rows, step.columns
    y0, y1, x0, x1 = step.need
    blends = kind == nodes.FILTER or kind == nodes.COLOUR
    blends |= (kind == nodes.SCALE or kind == nodes.WARP) and word(step, 0) > _EXACT
    if kind == nodes.WINDOW:
        top, left, mode = word(step, 0), word(step, 1), word(step, 2)
        y0, y1, x0, x1 = y0 + top, y1 + top, x0 + left, x1 + left
        if (y0 < 0) | (x0 < 0) | (y1 > rows) | (x1 > columns):
            step.kind = PAD
            if mode != padding.CONSTANT and min(rows, columns) < 1:
                raise ValueError("an empty image has no pixels to pad with")
            y0, y1 = padding.span(y0, y1, rows, mode)
            x0, x1 = padding.span(x0, x1, columns, mode)
    elif kind == nodes.FLIP:
        if word(step, 0):
            y0, y1 = rows - y1, rows - y0
        if word(step, 1):
            x0, x1 = columns - x1, columns - x0
    elif kind == nodes.SCALE:
        if rows == step.height and columns == step.width:
            step.kind = nodes.COPY
        elif min(rows, columns) < 1:
            raise ValueError("an empty image cannot be scaled")
        else:
            method, antialias = word(step, 0), word(step, 1) != 0
            y0, y1 = weights.reach(method, antialias, rows, step.height, y0, y1)
            x0, x1 = weights.reach(method, antialias, columns, step.width, x0, x1)
    elif kind == nodes.WARP:
        node = view(step.node, nodes.WIDTH, np.float64)
        y0, y1, x0, x1 = warp.reach(node, rows, columns, y0, y1, x0, x1)
    elif kind == nodes.FILTER:
        node = view(step.node, nodes.WIDTH, np.float64)
        y0, y1, x0, x1 = blur.reach(node, rows, columns, y0, y1, x0, x1)
    elif kind == nodes.COLOUR:
        adjustment = word(step, 0)
        of_rgb = adjustment == nodes.SATURATION or adjustment == nodes.HUE
        of_rgb |= adjustment == nodes.GREY or adjustment == nodes.HSV
        if adjustment == nodes.UNCHANGED or (of_rgb and step.channels != 3):
            step.kind = nodes.COPY
        elif _MEASURING >> adjustment & 1:
            y0, y1, x0, x1 = 0, rows, 0, columns
        elif adjustment == nodes.SHARPNESS:
            y0, y1, x0, x1 = max(y0 - 1, 0), min(y1 + 1, rows), max(x0 - 1, 0), min(x1 + 1, columns)
    if blends and step.itemsize != 1 and step.kind != nodes.COPY:
        raise ValueError("only bytes can be blended")
    return Box(y0, y1, x0, x1)


@inner
def _link(reader: Step, which: int, step: Step, address: int) -> None:
    """Make a step one of a reader's inputs, and add what the reader needs of it."""
    box, need = reach_of(reader, which), step.need
    looks_up = reader.kind == nodes.TABLE
    fits = step.itemsize == (1 if looks_up else reader.itemsize)
    fits &= (step.channels == reader.channels) & (min(box.y0, box.x0) >= 0)
    if not fits & (box.y1 <= step.height) & (box.x1 <= step.width):
        raise ValueError("a node does not suit its input")
    if step.readers:
        y0, y1 = min(box.y0, need.y0), max(box.y1, need.y1)
        box = Box(y0, y1, min(box.x0, need.x0), max(box.x1, need.x1))
    step.need = box
    step.readers += 1
    a, b, c, d = reader.inputs
    a, b = address if which == 0 else a, address if which == 1 else b
    reader.inputs = a, b, address if which == 2 else c, address if which == 3 else d


@inner
def _begin(work: Work, table: int) -> int:
    """Add a step for the last node that waits, and return that node."""
    heap = ints_at(work.edges)
    number, address = heap[0] >> _EDGE_BITS, work.steps + work.count * STEP_SIZE
    step, node = nth_step(work, work.count), reals_at(table + number * NODE_SIZE)
    clear(step)
    work.count += 1
    step.node, step.kind = table + number * NODE_SIZE, int(node[nodes.KIND])
    step.height, step.width = int(node[nodes.HEIGHT]), int(node[nodes.COLUMNS])
    step.channels, step.itemsize = int(node[nodes.CHANNELS]), int(node[nodes.ITEMSIZE])
    step.need = Box(0, step.height, 0, step.width)
    while work.waiting and heap[0] >> _EDGE_BITS == number:
        place = (_pop(work) & (1 << _EDGE_BITS) - 1) - 1
        if place >= 0:
            _link(nth_step(work, place >> 2), place & 3, step, address)
    return int(number)


@helper
def crop(work: Work, table: int, first: int, rows: int, columns: int, frame: int) -> int:
    """List the steps for one frame of the outputs that are `rows` apart from node `first`.

    Return `READY`, `NO_ROOM`, or a node that Python must see to first.
    """
    work.count = work.waiting = 0
    for column in range(columns):
        number = first + column * rows
        node = reals_at(table + number * NODE_SIZE)
        has_items = min(node[nodes.HEIGHT], node[nodes.COLUMNS], node[nodes.CHANNELS]) > 0
        if has_items and frame < node[nodes.PARAMETERS + 3]:
            _push(work, number << _EDGE_BITS)
    while work.waiting:
        if max(work.count, work.waiting) + 4 > work.capacity:
            return NO_ROOM
        number = _begin(work, table)
        step = nth_step(work, work.count - 1)
        needed, is_file = step.readers > 0 or step.kind == nodes.OUTPUT, step.kind == nodes.DECODE
        if (step.kind == nodes.PYTHON and needed) or (is_file and not word(step, 0)):
            return number
        if is_file and not needed:
            step.need = Box(0, 1, 0, 1)
        elif not needed:
            work.count -= 1
        if is_file or step.kind == nodes.ARRAY:
            continue
        for which in range(4 if step.kind == nodes.GRID else 1):
            source = _input_of(step, which)
            if not 0 <= source < number:
                raise ValueError("a node's inputs must come before it")
            if needed and not which:
                node = reals_at(table + source * NODE_SIZE)
                step.rows, step.columns = int(node[nodes.HEIGHT]), int(node[nodes.COLUMNS])
                step.reach = _reach(step)
            reads = needed and not is_empty(reach_of(step, which))
            _push(work, source << _EDGE_BITS | (4 * (work.count - 1) + which + 1 if reads else 0))
    return READY
