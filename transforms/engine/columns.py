"""The forms that a batch's column can take, and how rows are picked from each and put together.

A column is `Images`, `Files`, `Ragged`, an array whose first axis counts rows, or a list. Once
collated it may be `Concatenated`.
"""

from collections.abc import Hashable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from pixelmill.transforms.backends import cpu
from pixelmill.transforms.backends.torch import run as torch_backend
from pixelmill.transforms.codecs import is_pillow
from pixelmill.transforms.codecs.file import File
from pixelmill.transforms.codecs.files import ENCODED_TYPES, Files
from pixelmill.transforms.core.polygons import POLYGONS, Polygons, run_items
from pixelmill.transforms.core.spec import ENCODED, UNKNOWN, Array, Spec
from pixelmill.transforms.engine.deferred import Concatenated, Deferred
from pixelmill.transforms.program.device_images import DeviceImages
from pixelmill.transforms.program.images import Images

_UNFINISHED = (Images, File, Deferred, Polygons)
_PILLOW_DTYPES = {"I": None, "I;16": "uint16", "F": "float32"}


class Ragged(NamedTuple):
    """An array for each row, such as its boxes, joined along the first axis. Or `Polygons`."""

    values: Any
    counts: Array

    @classmethod
    def of(cls, arrays: Sequence[Any]) -> "Ragged":
        """Join arrays that agree in dtype and in all but their first axis."""
        return cls(np.concatenate(arrays), np.fromiter(map(len, arrays), np.int64))

    @property
    def owners(self) -> Array:
        """The row of each value."""
        return np.arange(len(self.counts)).repeat(self.counts)

    def arrays(self) -> list[Array]:
        """Return each row's array."""
        ends = self.counts.cumsum().tolist()
        return [self.values[start:end] for start, end in zip([0, *ends], ends, strict=False)]

    def copies(self) -> list[Any]:
        """Return each row's value as users get it."""
        values = self.values.tolist() if type(self.values) is Polygons else self.values.copy()
        return Ragged(values, self.counts).arrays()

    def take(self, rows: Array) -> "Ragged":
        """Return the arrays of some rows."""
        counts = self.counts[rows]
        starts = self.counts.cumsum()[rows] - counts
        return Ragged(self.values[run_items(starts, counts)], counts)


def row_of(column: Any, row: int) -> Any:
    """Return one row's value. That of images is `Images` of one row."""
    if isinstance(column, Images):
        return column if column.count == 1 else column.take(row)
    if type(column) is Ragged:
        start = column.counts[:row].sum()
        return column.values[start : start + column.counts[row]]
    return column[row]


def take_rows(column: Any, rows: Array) -> Any:
    """Return a column of some rows."""
    if type(column) is np.ndarray:
        # One row is not copied, as it may be large and go on to be read once.
        return column[rows] if len(rows) > 1 else column[rows[0] : rows[0] + 1]
    if isinstance(column, Images | Ragged):
        return column.take(rows)
    picked = rows.tolist()
    return column.take(picked) if type(column) is Files else [column[row] for row in picked]


def column_form(column: Any) -> Hashable:
    """Return what columns must share to be merged."""
    if isinstance(column, Images):
        return column.form
    if type(column) is Ragged:
        return Ragged, column.values.dtype, column.values.shape[1:]
    return (column.dtype, column.shape[1:]) if type(column) is np.ndarray else list


def merge_columns(parts: Sequence[Any], order: Array) -> Any:
    """Return the rows of columns of one form, one column after the other, picked by `order`."""
    first = parts[0]
    if isinstance(first, Images):
        return first.merged(parts[1:], order)
    if type(first) is Ragged:
        return Ragged(*map(np.concatenate, zip(*parts, strict=True))).take(order)
    if type(first) is np.ndarray:
        return np.concatenate(parts)[order]
    return take_rows(list(chain.from_iterable(parts)), order)


def join_instances(parts: Sequence[Any]) -> Any:
    """Return the instances of several samples' values of a column, end to end."""
    if all(type(part) is Polygons for part in parts):
        return np.concatenate(parts)
    parts = list(map(finish, parts))
    # An empty part says nothing of the dtype or the number of keypoints.
    parts = [part for part in parts if len(part)] or parts[:1]
    if all(isinstance(part, np.ndarray) for part in parts):
        return np.concatenate(parts)
    return [item for part in parts for item in part]


def finish(value: Any, *, stacked: bool = False) -> Any:
    """Return one row's value, or with `stacked` a whole column, with no work left to do."""
    if isinstance(value, Images):
        if isinstance(value, DeviceImages):
            return torch_backend.compute(value, stacked=stacked)
        return cpu.compute(value, stacked=stacked)
    if isinstance(value, File):
        return value.read()
    if isinstance(value, Deferred):
        return np.asarray(value)
    if type(value) is Polygons:
        return value.tolist()
    if type(value) is Concatenated:
        return value.array
    if type(value) is list and any(issubclass(t, _UNFINISHED) for t in set(map(type, value))):
        return [finish(item) for item in value]
    return value


def spec_of(value: Any) -> Spec:
    """Describe one row's value."""
    if isinstance(value, Images):
        return value.spec()
    if isinstance(value, ENCODED_TYPES):
        return ENCODED
    if isinstance(value, np.ndarray | np.generic):
        return Spec.of(value)
    if isinstance(value, Deferred):
        return Spec(value.shape, value.dtype)
    if type(value) is Polygons:
        return POLYGONS
    if isinstance(value, str):
        return Spec((), "text")
    if is_pillow(value):
        # Its shape depends on who reads it: `Decode` turns it, and a mask keeps its palette.
        dtype = _PILLOW_DTYPES.get(value.mode[:4], "uint8")
        return Spec(None, dtype, range=(0, 255) if dtype == "uint8" else None)
    return Spec.of(np.asarray(value)) if isinstance(value, int | float) else UNKNOWN
