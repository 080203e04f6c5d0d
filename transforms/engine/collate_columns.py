"""One column of a batch in the making. Threads write images straight into their place in it."""

import threading
from itertools import repeat
from numbers import Integral
from typing import Any

import numpy as np

from pixelmill.transforms.backends import cpu
from pixelmill.transforms.backends.torch import run as torch_backend
from pixelmill.transforms.backends.torch.device import Device
from pixelmill.transforms.backends.torch.tensors import stack
from pixelmill.transforms.codecs import is_pillow
from pixelmill.transforms.core.errors import mark_row
from pixelmill.transforms.core.extras import is_instance
from pixelmill.transforms.core.spec import Array
from pixelmill.transforms.engine.batch import Batch
from pixelmill.transforms.engine.columns import Ragged, finish
from pixelmill.transforms.engine.computing import Outline, like, settle_on_cpu
from pixelmill.transforms.engine.deferred import Deferred, written_together
from pixelmill.transforms.engine.workers import Workers
from pixelmill.transforms.program.device_images import DeviceImages, DeviceRow
from pixelmill.transforms.program.images import Images

# The types of most values, which need no looking into.
_PLAIN = frozenset((int, float, str, bool))
_NUMBERS = (int, float, np.number, np.bool_)
_IN_ARRAY = object()


class ClashingRowError(Exception):
    """A row cannot be stacked with the first. It holds the row, and describes it and the first."""


class GrowingColumn:
    """Rows of the first shape to arrive go into one array, and all others into a list.

    Only `close` decides whether they fit together, so that a sample which is left out, or the order
    in which threads arrive, changes nothing. A column that is `listed` is never stacked, and of one
    that is `apart` only numbers and vectors are.
    """

    def __init__(self, count: int, workers: Workers, *, listed: bool, apart: bool) -> None:
        self._workers, self._listed, self._apart = workers, listed, apart
        self._values: list[Any] = [_IN_ARRAY] * count
        self._array: Array | None = None
        # Stands for the layout of the array, if it holds images.
        self._example: Outline | None = None
        self._on_device: list[tuple[Array, DeviceImages]] = []
        # The images that those start from, and their array, from which they cross.
        self._source: tuple[Images, Array] | None = None
        self._device: Device | None = None
        self._lock = threading.Lock()

    def put(self, rows: Array, batch: Batch, name: str) -> list[cpu.Target]:
        """Take in a batch's column, and return what has yet to be computed for that."""
        column, self._device = batch.columns[name], batch.tensors_on
        if isinstance(column, Images):
            return self._put_images(rows, column)
        if type(column) is Ragged:
            column = column.copies()
        elif type(column) is not list or not _PLAIN.issuperset(map(type, column)):
            array = self._room(column.shape[1:], column.dtype) if _is_numbers(column) else None
            if array is None:
                return self._put_each(rows, batch, name)
            array[rows], column = column, [_IN_ARRAY] * len(rows)
        self._set(rows, column)
        return []

    def _put_each(self, rows: Array, batch: Batch, name: str) -> list[cpu.Target]:
        if batch.count == 1:
            return self._put_value(rows, batch.first(name), batch, name)

        def put(run: slice) -> None:
            for number in range(run.start, run.stop):
                try:
                    value = batch.columns[name][number]
                    if targets := self._put_value(rows[number : number + 1], value, batch, name):
                        cpu.Job(targets).run()
                except Exception as error:
                    mark_row(error, number)
                    raise

        self._workers.share_rows(put, batch.count, batch.count)
        return []

    def _put_value(self, row: Array, value: Any, batch: Batch, name: str) -> list[cpu.Target]:
        if is_pillow(value):
            value = Batch({name: [value]}, batch.roles).images(name)
        if isinstance(value, Images):
            return self._put_images(row, value)
        if self._listed and isinstance(value, Deferred):
            self._set(row, [value])
            return []
        if _is_numbers(value) and (array := self._room(value.shape, value.dtype)) is not None:
            array[row[0]], value = value, _IN_ARRAY
        # A function may reuse the array that it returned.
        self._set(row, [value.copy() if isinstance(value, np.ndarray) else finish(value)])
        return []

    def _put_images(self, rows: Array, images: Images) -> list[cpu.Target]:
        if isinstance(images, DeviceImages):
            targets = self._put_source(rows, images)
            self._on_device.append((rows, images))
            return targets
        array = self._room(images.shape, images.dtype, images) if images.is_uniform else None
        if array is not None:
            self._set(rows, [_IN_ARRAY] * len(rows))
            return [cpu.Target(images, array, rows if len(rows) > 1 else rows.item())]
        arrays = cpu.separate_arrays(images)
        self._set(rows, arrays if self._listed else [like(images, array) for array in arrays])
        return [cpu.Target(images, arrays)]

    def _put_source(self, rows: Array, images: DeviceImages) -> list[cpu.Target]:
        """Have the CPU's part of images computed, if it can be, into one array for the batch."""
        first = images.rows[0].source
        if isinstance(first, Images) and all(row.source is first for row in images.rows):
            if first.count == len(self._values) and first.owned and cpu.is_settled(first):
                return []  # they are such an array already
            ((_, source),) = torch_backend.sources_of(images)
            if source.is_uniform and not (self._listed or self._apart):
                whole, array = self._room_to_cross(source, images.device)
                if (whole.shape, whole.dtype, whole.layout) == (
                    source.shape,
                    source.dtype,
                    source.layout,
                ):
                    images.rows = [
                        DeviceRow(whole, at, row.instructions)
                        for at, row in zip(rows.tolist(), images.rows, strict=True)
                    ]
                    images.owned = True
                    return [cpu.Target(source, array, rows if len(rows) > 1 else rows.item())]
        settle_on_cpu(images, self._workers)
        return []

    def _room_to_cross(self, example: Images, device: Device) -> tuple[Images, Array]:
        with self._lock:
            if self._source is None:
                memory = device.pinned or self._workers.buffers
                array = memory.empty((len(self._values), *example.shape), example.dtype)
                self._source = like(example, array, stacked=True), array
            return self._source

    def _set(self, rows: Array, values: list[Any]) -> None:
        first, last = rows.item(0), rows.item(-1)
        if last - first + 1 == len(rows):
            self._values[first : last + 1] = values
            return
        for row, value in zip(rows.tolist(), values, strict=True):
            self._values[row] = value

    def _room(self, shape: Any, dtype: Any, images: Images | None = None) -> Array | None:
        """Return the array, if rows of this shape and dtype go into it."""
        if self._listed or (self._apart and shape):
            return None
        with self._lock:
            if self._array is None:
                self._array = self._workers.buffers.empty((len(self._values), *shape), dtype)
                self._example = Outline(images.layout, images.declared) if images else None
        fits = self._array.shape[1:] == shape and self._array.dtype == dtype
        return self._array if fits else None

    def close(self, kept: Array) -> Any:
        """Return the column of the rows that are `kept`, or raise `ClashingRowError`."""
        if self._on_device and (images := self._close_on_device(kept)):
            return images
        whole = len(kept) == len(self._values)
        values = self._values if whole else [self._values[row] for row in kept.tolist()]
        if self._array is not None:
            array, example = self._array, self._example
            if not [value for value in values if value is not _IN_ARRAY]:
                array = array if whole else array[kept]
                return array if example is None else like(example, array, stacked=True)
            values = list(values)
            for place, row in enumerate(kept.tolist()):
                if values[place] is _IN_ARRAY:
                    values[place] = like(example, array[row]) if example else array[row]
        kinds = set(map(type, values))
        if any(issubclass(kind, Deferred) for kind in kinds):
            return written_together(values, self._workers)
        if all(map(issubclass, kinds, repeat(_NUMBERS))):
            return _numbers(values)
        if self._apart:
            return np.array(values) if _are_vectors(values) else values
        if self._listed or kinds <= _PLAIN:
            return values
        if _form(values[0]):
            return _stacked(values, kept)
        return _stacked_tensors(values, self._device)

    def _close_on_device(self, kept: Array) -> Images | None:
        """Return the rows that are bound for a device as one column, or else list them."""
        parts = self._on_device
        rows = np.concatenate([rows for rows, _ in parts])
        # A row is put twice if it was found bad in another column, and then replaced.
        latest = {row: at for at, row in enumerate(rows.tolist())}
        first, *others = images = [images for _, images in parts]
        if len({one.form for one in images}) > 1:
            for one in images:
                one.apply_table()
        alike = all(one.is_uniform and one.shape == first.shape for one in images)
        alike = alike and len({one.dtype for one in images}) == 1
        if alike and not (self._apart or self._listed) and latest.keys() >= set(kept.tolist()):
            whole = first.merged(others, np.array([latest[row] for row in kept.tolist()]))
            whole.owned = True
            return whole
        for rows, one in parts:
            self._set(rows, [one.take(row) for row in range(one.count)])
        return None


def _is_numbers(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "buifc"


def _are_vectors(items: list[Any]) -> bool:
    return all(
        isinstance(item, np.ndarray) and item.ndim == 1 and item.shape == items[0].shape
        for item in items
    )


def _numbers(values: list[Any]) -> Any:
    """Return numbers as an array, or as they are if no dtype holds them exactly."""
    array = np.array(values)
    if array.dtype.kind != "f" or not all(isinstance(one, Integral) for one in values):
        return array
    # NumPy makes floats of integers on both sides of 2**63, as hashes are.
    return np.array(values, np.uint64) if min(values) >= 0 else values


def _form(value: Any) -> tuple[Any, ...] | None:
    """Return the dtype and shape of one row's array, or None for anything else."""
    return (value.dtype, value.shape) if isinstance(value, Images) or _is_numbers(value) else None


def _describe(value: Any) -> str:
    form = _form(value)
    return f"{form[0]} {form[1]}" if form else type(value).__name__


def _stacked(values: list[Any], rows: Array) -> Any:
    first = values[0]
    for row, value in zip(rows.tolist(), values, strict=True):
        if _form(np.asarray(value) if isinstance(value, _NUMBERS) else value) != _form(first):
            raise ClashingRowError(row, _describe(value), _describe(first))
    finished = [finish(value) for value in values]
    array = np.stack([one.cpu().numpy() if hasattr(one, "cpu") else one for one in finished])
    return like(first, array, stacked=True) if isinstance(first, Images) else array


def _stacked_tensors(values: list[Any], device: Device | None) -> Any:
    """Return tensors of one shape, dtype and device as one tensor, and anything else as a list."""
    items = [finish(value) for value in values]
    if all(is_instance(item, "torch", "Tensor") for item in items):
        alike = len({(item.shape, item.dtype, item.device) for item in items}) == 1
        return stack(items, device) if alike else items
    return items
