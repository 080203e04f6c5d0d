"""A sample as a cache holds it: finished, and safe from those who are given it."""

import copy
import sys
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np

from pixelmill.transforms.backends.annotations.trail import Record, recorded, records_at
from pixelmill.transforms.codecs import is_pillow
from pixelmill.transforms.core.cached import cached_property
from pixelmill.transforms.core.polygons import Polygons
from pixelmill.transforms.core.roles import Roles
from pixelmill.transforms.core.spec import Array, Layout
from pixelmill.transforms.engine.batch import Batch, Context, origin_in
from pixelmill.transforms.engine.columns import Ragged, finish
from pixelmill.transforms.program.images import Images

# About what Python needs to hold one value, besides its content.
_OVERHEAD = 128
_PLAIN = (str, int, float, bytes, np.generic, PurePath, Polygons, type(None))


class Pixels(NamedTuple):
    """A finished image, and what was known of its layout."""

    array: Array
    layout: Layout
    declared: bool


@dataclass(frozen=True)
class Entry:
    """A sample, or a batch of `rows` samples, with no work left to do. Nothing changes it."""

    columns: dict[str, Any]
    roles: Roles
    rows: int | None
    number: int | None
    path: str | None
    visible: Array | None
    apart: bool
    # What has moved each row's image, for a `KeepGeometry` after the cache.
    geometry: list[Record]

    @classmethod
    def of(cls, batch: Batch) -> "Entry":
        """Finish a lone sample or a collated batch."""
        values = batch.columns if batch.stacked else batch.sample()
        try:
            columns = {name: _frozen(value, batch.stacked) for name, value in values.items()}
        except Exception as error:
            raise batch.blame(error) from error.__cause__
        geometry = records_at(batch.trail, batch.slots)
        if batch.stacked:
            return cls(columns, batch.roles, batch.count, None, None, None, batch.apart, geometry)
        visible = batch.visible.values.copy() if batch.visible else None
        origin = batch.origin(batch.slots.item())
        return cls(columns, batch.roles, None, *origin, visible, False, geometry)

    @property
    def size(self) -> int:
        """About how many bytes it takes."""
        return _size(self.columns)

    @cached_property
    def form(self) -> str:
        """What samples must share to come as one batch. As text, it is quick to compare."""
        forms = [
            (name, _thawed(value).form if type(value) is Pixels else None)
            for name, value in self.columns.items()
        ]
        return sys.intern(repr((forms, self.roles, self.visible is None)))

    def batch(self, context: Context) -> Batch:
        """Return a collated batch that ops and users may change."""
        columns = {name: _thawed(value, stacked=True) for name, value in self.columns.items()}
        slots = np.arange(self.rows or 0)
        batch = Batch(columns, self.roles, slots, origin_in(columns, slots, slots), context)
        batch.stacked, batch.apart = True, self.apart
        batch.trail = recorded(slots, self.geometry)
        return batch


def samples_of(entries: list[Entry], slots: Array, context: Context) -> Batch:
    """Return entries of one form as a batch that ops may change."""
    first, columns = entries[0], dict[str, Any]()
    for name, example in first.columns.items():
        values = [entry.columns[name] for entry in entries]
        if type(example) is Pixels:
            images = columns[name] = Images.of_list([v.array for v in values], example.layout)
            images.declared = example.declared
        elif all(issubclass(kind, (*_PLAIN, np.ndarray)) for kind in set(map(type, values))):
            columns[name] = values  # a sample's arrays are copied when it is handed out
        else:
            columns[name] = [v if isinstance(v, np.ndarray) else _thawed(v) for v in values]

    def origin(slot: int) -> tuple[int | None, str | None]:
        entry = entries[slots.searchsorted(slot)]
        return entry.number, entry.path

    batch = Batch(columns, first.roles, slots, origin, context)
    batch.trail = recorded(slots, [entry.geometry[0] for entry in entries])
    if first.visible is not None:
        batch.visible = Ragged.of([entry.visible for entry in entries if entry.visible is not None])
    return batch


def _size(value: Any) -> int:
    if isinstance(value, dict | list | tuple):
        return _OVERHEAD + sum(map(_size, value.values() if isinstance(value, dict) else value))
    if type(value) is Polygons:
        return _size(value.arrays)
    if is_pillow(value):
        return int(4 * value.width * value.height)
    if isinstance(value, bytes | str):
        return len(value)
    return int(getattr(value, "nbytes", 8))


def _frozen(value: Any, stacked: bool = False) -> Any:
    if isinstance(value, Images):
        return Pixels(finish(value, stacked=stacked), value.layout, value.declared)
    if type(value) is Polygons:  # lists would not say which instances were cut away
        return Polygons(*map(np.array, value.arrays))
    if type(value) is list:
        return [_frozen(item) for item in value]
    value = finish(value)
    # A function may reuse the array that it returned, and a slice holds on to all of its base.
    return value if isinstance(value, _PLAIN) else copy.deepcopy(value)


def _thawed(value: Any, *, stacked: bool = False) -> Any:
    if type(value) is Pixels:
        images = Images.of(value.array, value.layout, owned=False, stacked=stacked)
        images.declared = value.declared
        return images
    if isinstance(value, _PLAIN):
        return value
    return [_thawed(item) for item in value] if type(value) is list else copy.deepcopy(value)
