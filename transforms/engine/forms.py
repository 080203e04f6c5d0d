"""Which rows of a batch are alike enough to be planned together."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from pixelmill.transforms.codecs.files import ENCODED_TYPES
from pixelmill.transforms.core.errors import SpecError, mark_row
from pixelmill.transforms.core.polygons import Polygons
from pixelmill.transforms.core.roles import COORDINATES, PER_INSTANCE
from pixelmill.transforms.engine.batch import Batch
from pixelmill.transforms.engine.columns import Ragged
from pixelmill.transforms.engine.deferred import Deferred
from pixelmill.transforms.program.images import Images


def split_by_form(batch: Batch, *, leaves_masks: bool = False) -> list[Batch] | None:
    """Return groups of rows that are alike in every column with a role, or None if all are.

    Images are alike if they differ only in height and width, and boxes if only in number. Boxes
    and what goes with them are then joined as `Ragged`. Rows with instance masks are alike only
    while those are undrawn, and to an op that `leaves_masks` alone.
    """
    roles, columns = batch.roles, batch.columns
    for name, column in columns.items():
        role = roles.of.get(name)
        if role in PER_INSTANCE:
            if leaves_masks and _is_undrawn(column) and name not in roles.chosen:
                continue
            if role == "masks" or name in roles.chosen:
                return batch.each_row()
            if type(column) is Ragged or not roles.named(columns, *COORDINATES):
                continue
            if role == "polygons":
                columns[name] = _packed(name, column)
                continue
            if isinstance(column, Images):
                return batch.each_row()
            arrays = list(column)
            if parts := batch.split(_instance_forms(arrays)):
                return parts
            columns[name] = Ragged.of(arrays)
        elif role in ("image", "mask") or name in roles.chosen:
            if type(column) is np.ndarray and column.dtype.kind == "O":
                column = columns[name] = list(column)
            if type(column) is list and (parts := batch.split(_forms(column, role))):
                return parts
    return None


def _is_undrawn(column: Any) -> bool:
    return type(column) is list and isinstance(column[0], Deferred)


def _packed(name: str, column: Any) -> Ragged:
    rows: list[Polygons] = []
    try:
        for value in column:
            rows.append(Polygons.of(name, value))
    except SpecError as error:
        raise mark_row(error, len(rows)) from None
    return Ragged.of(rows)


def _instance_forms(values: list[Any]) -> Sequence[Hashable]:
    if set(map(type, values)) != {np.ndarray}:
        return range(len(values))
    return [(v.dtype, v.shape[1:]) if v.ndim else row for row, v in enumerate(values)]


def _forms(values: list[Any], role: str | None) -> Sequence[Hashable]:
    """Return a key for each row. A row that is like no other has its own number."""
    kinds = set(map(type, values))
    if kinds in ({int}, {float}) or all(issubclass(kind, ENCODED_TYPES) for kind in kinds):
        return [None] * len(values)
    if np.ndarray not in kinds:
        return [None if isinstance(v, ENCODED_TYPES) else row for row, v in enumerate(values)]
    forms: list[Hashable] = []
    for row, v in enumerate(values):
        if v.__class__ is not np.ndarray or v.ndim < 2 or not (v.size and v.dtype.isnative):
            forms.append(row)
        elif v.ndim == 2:
            forms.append((v.dtype,))
        else:
            forms.append((v.dtype, v.shape if role == "mask" else (*v.shape[:-3], v.shape[-1])))
    return forms
