"""Turns programs into the executor's table, which `kernels.nodes` describes."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pixelmill.transforms.core.errors import SpecError
from pixelmill.transforms.core.moves import Displace, Flip, Scale, Warp, Window
from pixelmill.transforms.core.rowwise import PerRow, table_of_runs
from pixelmill.transforms.core.spec import Array
from pixelmill.transforms.kernels import nodes
from pixelmill.transforms.pixels.resample import is_opencvs
from pixelmill.transforms.program.images import BYTE, Images
from pixelmill.transforms.program.instructions import (
    Call,
    Colour,
    Decode,
    Filter,
    Given,
    Grid,
    Hsv,
    Merge,
    Node,
    Patch,
    Pixels,
    Region,
    Table,
    Take,
)

# A node's kind and then its parameters, as values that `kernels.tables.fill` takes.
Words = tuple[Any, ...]

_RESAMPLING = (Scale, Warp, Displace)
_MAYBE_PYTHON = frozenset((Call, *_RESAMPLING))
_IDENTITY = (1, 0, 0, 0, 1, 0, 0, 0, 1)


class Target(NamedTuple):
    """Where images go: to an array for each row, or to the entries `row` of one array."""

    images: Images
    array: Any
    row: PerRow = 0


def runs_in_python(node: Node) -> bool:
    """Say whether the executor leaves a node to Python: a call, OpenCV, or resampling non-bytes."""
    instruction = node.instruction
    if (kind := type(instruction)) not in _RESAMPLING:
        return kind is Call
    blends = node.dtype != BYTE and not instruction.interpolation.startswith("nearest")
    return blends or (kind is Scale and is_opencvs(instruction))


def _ids(arrays: Any) -> Any:
    return arrays if type(arrays) is list else id(arrays)


def _warp(move: Warp | Displace, offsets: int, matrix: Words) -> Words:
    rules = nodes.MODES[move.padding_mode], nodes.STYLES[move.arithmetic]
    return nodes.WARP, nodes.FILTERS[move.interpolation], *rules, id(move.fill), offsets, *matrix


def _scale(move: Scale) -> Words:
    rules = nodes.FILTERS[move.interpolation], move.antialias, nodes.PASS_ORDERS[move.pass_order]
    return nodes.SCALE, *rules


def _unknown(given: Given) -> Words:
    raise SpecError("it computes on the CPU, so no graph can do its work")


_WORDS: dict[type, Callable[[Any], Words]] = {
    Pixels: lambda i: (nodes.ARRAY, _ids(i.array), nodes.LAYOUTS[i.layout], i.first),
    Given: _unknown,
    Decode: lambda i: (nodes.DECODE, _ids(i.data), *i[1:7]),
    Window: lambda i: (nodes.WINDOW, i.top, i.left, nodes.MODES[i.padding_mode], id(i.fill)),
    Flip: lambda i: (nodes.FLIP, i.vertical, i.horizontal),
    Scale: _scale,
    Warp: lambda i: _warp(i, 0, (*i.matrix[0], *i.matrix[1], *i.matrix[2])),
    Displace: lambda i: _warp(i, id(i.offsets), _IDENTITY),
    Table: lambda i: (nodes.TABLE, id(i.tables), i.number),
    Colour: lambda i: (nodes.COLOUR, *i),
    Hsv: lambda i: (nodes.COLOUR, nodes.HSV, *i),
    Filter: lambda i: (nodes.FILTER, id(i.down), id(i.across), i.number),
    Patch: lambda i: (nodes.PATCH, *i[:4], id(i.values), *i[5:]),
    Grid: lambda i: (nodes.GRID,),
}


def lower(targets: Sequence[Target]) -> tuple[Array, dict[int, Node]]:
    """Return the table, whose last rows are the outputs, and the nodes that Python may get back.

    Each node takes a run of rows, one for each image. Those that are returned are by its start.
    """
    runs: list[Words] = []
    outputs, handed_back, size = [], {}, 0
    # Where each node's rows are: an array, or `(n,)` for the run that starts at n.
    places: dict[Node, Any] = {}
    for images, array, row in targets:
        images.apply_table()
        for node in images.program:
            if node in places:
                continue
            instruction, inputs = node.instruction, node.inputs
            if (kind := type(instruction)) is Take or kind is Merge:
                rows = [_spelt_out(places[source], source.count) for source in inputs]
                places[node] = np.concatenate(rows)[instruction[0]]
                continue
            if kind is Region:
                # An unread file, and a window that will put the part that is read in its place.
                shape = node.height, node.width, node.channels, node.dtype.itemsize
                runs.append((node.count, nodes.DECODE, 0, *shape, 0))
                runs.append((node.count, nodes.WINDOW, (size,), *shape, 0, 0, 0, 0))
                handed_back[size], places[node] = node, (size + node.count,)
                size += 2 * node.count
                continue
            in_python = kind in _MAYBE_PYTHON and runs_in_python(node)
            words: Words = (nodes.PYTHON,) if in_python else _WORDS[kind](instruction)
            if in_python or kind is Decode:
                handed_back[size] = node
            elif kind is Grid:
                words = (*words, *(places[source] for source in inputs[1:]))
            # In the rows that it is not for, a node's kind is 0, which is `nodes.COPY`.
            action, first = words[0] * node.where, places[inputs[0]] if inputs else 0
            count, item = node.count, node.dtype.itemsize
            head = count, action, first, node.height, node.width, node.channels, item
            runs.append(head + words[1:])
            places[node], size = (size,), size + count
        count, item = images.count, images.dtype.itemsize
        head = count, nodes.OUTPUT, places[node], images.height, images.width, images.channels, item
        place = _ids(array), nodes.LAYOUTS[images.layout], row * node.frames, node.frames
        outputs.append(head + place)
    return table_of_runs(runs + outputs, size + len(targets) * count, nodes.WIDTH), handed_back


def _spelt_out(place: Any, count: int) -> Any:
    return np.arange(place[0], place[0] + count) if type(place) is tuple else place
