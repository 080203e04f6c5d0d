"""Runs the executor, and computes in Python the nodes that it hands back."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pixelmill.transforms import kernels
from pixelmill.transforms.backends.cpu.lowering import Target, lower
from pixelmill.transforms.core.clock import time_step
from pixelmill.transforms.core.errors import DataError, SpecError, mark_row, name_step
from pixelmill.transforms.core.moves import Scale
from pixelmill.transforms.core.rng import twin
from pixelmill.transforms.core.rowwise import select
from pixelmill.transforms.core.spec import Array
from pixelmill.transforms.kernels import nodes
from pixelmill.transforms.pixels.resample import resample
from pixelmill.transforms.pixels.warp import warp
from pixelmill.transforms.program.images import inward
from pixelmill.transforms.program.instructions import Call, Decode, Node, Pixels, Region, for_row

_NO_INDEX = np.empty(0, np.int64)
_HWC = nodes.LAYOUTS["HWC"]
_WORDS = slice(nodes.PARAMETERS, nodes.PARAMETERS + 4)


class Job:
    """Columns of one length, ready to be computed. Threads may run different rows at once.

    What the columns share, such as the file under two views, is computed once. An error is marked
    with its row.
    """

    def __init__(self, targets: Sequence[Target]) -> None:
        self._targets = targets  # they keep alive the arrays that the table names
        self._table, self._handed_back = lower(targets)
        self.count = targets[0].images.count
        self._outputs = len(self._table) - len(targets) * self.count, self.count, len(targets)
        self._index = _NO_INDEX
        for node in self._handed_back.values():
            if type(node.instruction) is Decode and node.instruction.crop_index is not None:
                self._index = node.instruction.crop_index.memory_for_work()
                break

    @property
    def mean_pixels(self) -> int:
        """About how many pixels are computed for a row, at most."""
        return int(kernels.tables.pixels(self._table)) // self.count

    def run(self, start: int = 0, stop: int | None = None) -> None:
        """Compute these rows, or all."""
        results: dict[int, Array] = {}
        table, stop = self._table, self.count if stop is None else stop
        while (code := kernels.executor.run(table, *self._outputs, start, stop, self._index)) >= 0:
            row, place = divmod(code, len(table))
            if row != start:
                start, results = row, {}
            try:
                outputs = self._outputs[0] + row, *self._outputs[1:]
                results[place] = self._supply(place, outputs, results)
            except Exception as error:
                mark_row(error, row)
                raise

    def _supply(self, wanted: int, outputs: tuple[int, ...], results: dict[int, Array]) -> Array:
        """Compute a node in Python, and make it an array in the table. The caller holds that."""
        table, waiting = self._table, [wanted]
        if type(self._node_at(wanted)[0].instruction) is Region:
            return self._read_region(wanted, outputs)
        # The results that serve the nodes still waiting, with how many were waiting for them, and
        # the kind that each node is again afterwards.
        held: dict[int, tuple[int, Array, int]] = {}
        while True:
            place = waiting[-1]
            node, row = self._node_at(place)
            instruction = for_row(node.instruction, row) if node.count > 1 else node.instruction
            pixels = None
            if type(instruction) is not Decode:
                source = int(table[place, nodes.INPUT])
                pixels = held[source][1] if source in held else results.get(source)
                if pixels is None and type(pixels := self._input(node, row, place)) is int:
                    waiting.append(pixels)
                    continue
            result = call_python(node, row, instruction, pixels)
            table[place, nodes.KIND], table[place, _WORDS] = nodes.ARRAY, (id(result), _HWC, 0, 0)
            waiting.pop()
            for spent in [at for at, (depth, *_) in held.items() if depth > len(waiting)]:
                table[spent, nodes.KIND], table[spent, _WORDS] = held.pop(spent)[2], 0
            if not waiting:
                return result
            kind = nodes.DECODE if type(instruction) is Decode else nodes.PYTHON
            held[place] = len(waiting), result, kind

    def _node_at(self, place: int) -> tuple[Node, int]:
        start = max(start for start in self._handed_back if start <= place)
        return self._handed_back[start], place - start

    def _read_region(self, place: int, outputs: tuple[int, ...]) -> Array:
        """Make a file the array of the part that some outputs need. The caller holds that."""
        table, box, (node, _) = self._table, np.empty(4, np.int64), self._node_at(place)
        kernels.needs.of_unread_file(table, *outputs, box)
        pixels = read_region(node.instruction, *box.tolist())
        table[place, : _WORDS.stop] = (
            nodes.ARRAY,
            0,
            *pixels.shape[1:],
            pixels.itemsize,
            id(pixels),
            _HWC,
            0,
            0,
        )
        table[place + node.count, nodes.PARAMETERS : nodes.PARAMETERS + 2] = -box[::2]
        return pixels

    def _input(self, node: Node, row: int, place: int) -> Any:
        """Return the input of a node, or the place of another node that has to come first."""
        source, table = node.inputs[0], self._table
        if type(source.instruction) is Pixels:
            array, layout, first = for_row(source.instruction, row)
            return inward(array, layout)[first : first + node.frames]
        size = select(source.height, row), select(source.width, row), source.channels
        pixels = np.empty((node.frames, *size), source.dtype)
        # For this call, the node's own row of the table is the output of its input.
        own = table[place].copy()
        output = nodes.OUTPUT, own[nodes.INPUT], *size, source.dtype.itemsize
        table[place, : _WORDS.stop] = *output, id(pixels), _HWC, 0, node.frames
        # Other readers may need another part of a file, so afterwards it is unread again.
        unread: list[tuple[Array, Array, Array]] = []
        while (code := kernels.executor.run(table, place, 1, 1, 0, 1, self._index)) >= 0:
            if type((other := self._node_at(code)[0]).instruction) is not Region:
                break
            rows = np.array([code, code + other.count])
            unread.append((rows, table[rows], self._read_region(code, (place, 1, 1))))
        for rows, before, _ in unread:
            table[rows] = before
        table[place] = own
        return pixels if code < 0 else code


def call_python(node: Node, row: int, instruction: Any, pixels: Any) -> Array:
    """Return the result of one row's instruction, as (frames, H, W, C)."""
    if type(instruction) is Decode:
        return _decoded(instruction, (select(node.height, row), select(node.width, row)))
    if type(instruction) is Scale:
        return resample(pixels, instruction)
    if type(instruction) is not Call:
        return warp(pixels, instruction)
    try:
        given = pixels, twin(instruction.rng), *instruction.arguments
        result = time_step(instruction.name, instruction.function, *given)
    except SpecError as error:
        name_step(error, instruction.name)
        raise
    if result.shape != (*pixels.shape[:3], node.channels) or result.dtype != node.dtype:
        raise TypeError(
            f"{instruction.name} gave {result.dtype} {result.shape[1:]} for one image, and "
            f"{node.dtype} with {node.channels} channels for another of its kind"
        )
    return result


def read_region(file: Region, top: int, bottom: int, left: int, right: int) -> Array:
    """Return part of a file as (1, H, W, C), in memory that nothing else refers to."""
    try:
        return file.read(top, bottom, left, right)[None]
    except DataError as error:
        raise _naming(error, file) from error.__cause__


def _decoded(file: Decode, size: tuple[int, int]) -> Array:
    try:
        pixels = file.codec(file.data[file.offset : file.offset + file.size].tobytes(), file.factor)
        if pixels.shape[:2] != size:
            raise DataError("the file is damaged: it declares more than one size")
    except DataError as error:
        raise _naming(error, file) from error.__cause__
    return pixels[None]


def _naming(error: DataError, file: Decode | Region) -> DataError:
    error.index, path = file.origin(file.slot)
    error.path = file.path or path
    return error
