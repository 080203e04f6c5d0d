"""Passes that rewrite or read a program, which is a list of nodes with its result last.

Two more passes run inside the executor, for each image: `kernels.executor` crops the work to what
the result needs, and fuses it.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pixelmill.transforms.core.moves import Displace, Flip, Scale, Warp, Window
from pixelmill.transforms.core.rowwise import select
from pixelmill.transforms.program.instructions import (
    Adjustment,
    Call,
    Colour,
    Decode,
    Filter,
    Hsv,
    Merge,
    Node,
    Pixels,
    Region,
    Take,
    for_row,
)

Program = list[Node]

# These adjustments are tables. The others read several values of the image.
_TABLES = (
    Adjustment.BRIGHTNESS,
    Adjustment.POSTERIZE,
    Adjustment.SOLARIZE,
    Adjustment.SOLARIZE_ADD,
    Adjustment.INVERT,
)


def one_row(program: Program, row: int) -> Program:
    """Return the part of a program that computes one row, with plain parameters."""
    rows = {program[-1]: row}
    # For each node that this row only passes through, the node that it comes from.
    passed: dict[Node, Node] = {}
    for node in reversed(program):
        if (at := rows.get(node)) is None:
            continue
        if type(node.instruction) is Take:
            source, at = node.inputs[0], node.instruction.rows.item(at)
        elif type(node.instruction) is Merge:
            at = node.instruction.order.item(at)
            for source in node.inputs:
                if at < source.count:
                    break
                at -= source.count
        elif select(node.where, at):
            rows.update(dict.fromkeys(node.inputs, at))
            continue
        else:
            source = node.inputs[0]
        rows[source], passed[node] = at, source
    made: dict[Node, Node] = {}
    for node in program:
        if node in passed:
            made[node] = made[passed[node]]
        elif (at := rows.get(node)) is not None:
            inputs = tuple([made[source] for source in node.inputs])
            size = select(node.height, at), select(node.width, at)
            instruction = for_row(node.instruction, at) if node.count > 1 else node.instruction
            made[node] = Node(instruction, inputs, 1, node.frames, *size, node.channels, node.dtype)
    return list(dict.fromkeys(made.values()))


def drafted(program: Program, scale: Scale) -> Program:
    """Return a file and its crops at the smallest reduction that is no smaller than `scale`."""
    file, *crops = program
    top = sum(crop.instruction.top for crop in crops)
    left = sum(crop.instruction.left for crop in crops)
    height, width = program[-1].height, program[-1].width
    room = min(height // scale.height, width // scale.width)
    factor = next((factor for factor in (8, 4, 2) if factor <= room), 1)

    def edge(at: int, side: int) -> int:
        return -(-side // factor) if at == side else (at + factor // 2) // factor

    size = {"height": edge(file.height, file.height), "width": edge(file.width, file.width)}
    small = replace(file, instruction=file.instruction._replace(factor=factor), **size)  # type: ignore[arg-type]
    y, x = edge(top, file.height), edge(left, file.width)
    rows, columns = edge(top + height, file.height) - y, edge(left + width, file.width) - x
    black: Any = np.zeros(file.channels, file.dtype)
    window = Window(y, x, rows, columns, black)
    return [small, replace(small, instruction=window, inputs=(small,), height=rows, width=columns)]


def needs_stored_input(earlier: Sequence[Node], node: Node) -> bool:
    """Say whether a node starts another pass over the pixels, after the `earlier` ones."""
    instruction = node.instruction
    if type(instruction) is Scale:
        views = Pixels, Decode, Region, Window, Flip
        return any(type(n.instruction) not in views for n in earlier)
    if type(instruction) is Colour:
        return instruction.adjustment not in _TABLES
    return type(instruction) in (Warp, Displace, Hsv, Filter, Call)
