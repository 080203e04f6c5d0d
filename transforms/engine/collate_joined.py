"""A column whose rows differ in size, and are concatenated or padded to make a batch."""

from itertools import accumulate
from typing import Any

import numpy as np

from pixelmill.transforms.backends import cpu
from pixelmill.transforms.core.spec import Array
from pixelmill.transforms.engine.batch import Batch
from pixelmill.transforms.engine.collate_columns import ClashingRowError
from pixelmill.transforms.engine.columns import finish, row_of
from pixelmill.transforms.engine.computing import Outline, like
from pixelmill.transforms.engine.deferred import Concatenated, Deferred, LookedUp
from pixelmill.transforms.program.images import Images, fill_values


class JoinedColumn:
    """Takes the place of a `GrowingColumn` for a column that is named in `Roles.batching`.

    A row's place is known only when all have arrived. Until then images are kept as bytes, so that
    their floats are written once.
    """

    def __init__(self, count: int, batch: Batch, name: str) -> None:
        roles, self._workers = batch.roles, batch.context.workers
        self.pads = roles.batching[name] == "pad"
        self._fill = (name in roles.of and roles.fill_of(name)) or 0
        self._values: list[Any] = [None] * count
        self._example: Outline | None = None

    def put(self, rows: Array, batch: Batch, name: str) -> list[cpu.Target]:
        """Take in a batch's column, and return what has yet to be computed for that."""
        column = batch.columns[name]
        if isinstance(column, Images):
            self._example = Outline(column.layout, column.declared)
        if type(column) is not Images:
            for number, row in enumerate(rows.tolist()):
                self._values[row] = _kept(row_of(column, number))
            return []
        images, tables = column.without_table()
        arrays = cpu.separate_arrays(images)
        for row, array, table in zip(rows.tolist(), arrays, tables, strict=True):
            self._values[row] = array if table is None else LookedUp(array, images.layout, table)
        return [cpu.Target(images, arrays)]

    def close(self, kept: Array) -> Any:
        """Return the column of the rows that are `kept`, or raise `ClashingRowError`."""
        values = [self._values[row] for row in kept.tolist()]
        for row, value in zip(kept.tolist(), values, strict=True):
            if self._form(value) != self._form(values[0]):
                raise ClashingRowError(row, *(f"{v.dtype} {v.shape}" for v in (value, values[0])))
        return self._padded(values) if self.pads else self._concatenated(values)

    def sizes(self, kept: Array) -> Array:
        """Return the height and width that these rows' images had before they were joined."""
        shapes = [self._values[row].shape for row in kept.tolist()]
        last = self._example is not None and self._example.layout == "HWC"
        return np.array([shape[-3:-1] if last else shape[-2:] for shape in shapes])

    def _form(self, value: Any) -> tuple[Any, ...]:
        return value.dtype, len(value.shape) if self.pads else value.shape[1:]

    def _concatenated(self, values: list[Any]) -> Concatenated:
        starts, first = [0, *accumulate(value.shape[0] for value in values)], values[0]
        array = self._workers.buffers.empty((starts[-1], *first.shape[1:]), first.dtype)
        column = Concatenated(array, starts)
        self._workers.share(lambda row: _write(values[row], column[row]), range(len(values)))
        return column

    def _padded(self, values: list[Any]) -> Any:
        shape = [max(sizes) for sizes in zip(*(value.shape for value in values), strict=True)]
        array = self._workers.buffers.empty((len(values), *shape), values[0].dtype)
        fill = fill_values(self._fill, array.dtype, None)[0]

        def write(row: int) -> None:
            own = tuple(map(slice, values[row].shape))
            _write(values[row], array[row][own])
            for axis, size in enumerate(values[row].shape):
                if size < shape[axis]:
                    array[row][(*own[:axis], slice(size, None))] = fill

        self._workers.share(write, range(len(values)))
        return like(self._example, array, stacked=True) if self._example else array


def _kept(value: Any) -> Any:
    if isinstance(value, Deferred):
        return value
    value = finish(value)
    # A copy, since a function may reuse the array that it returned.
    return np.array(value.cpu().numpy() if hasattr(value, "cpu") else value, ndmin=1)


def _write(value: Any, out: Array) -> None:
    if isinstance(value, Deferred):
        value.write(out)
    else:
        out[...] = value
