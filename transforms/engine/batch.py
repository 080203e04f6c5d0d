"""Samples on their way through ops. One sample is a batch of one."""

import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from pathlib import PurePath
from typing import Any, NamedTuple, NoReturn

import numpy as np

from pixelmill.transforms.backends import cpu
from pixelmill.transforms.backends.annotations.trail import Trail, joined, lost
from pixelmill.transforms.backends.torch import run as torch_backend
from pixelmill.transforms.backends.torch.device import Device
from pixelmill.transforms.backends.torch.output import formatted, formatted_columns
from pixelmill.transforms.codecs import from_pillow, is_pillow
from pixelmill.transforms.codecs.crop_index import CropIndex
from pixelmill.transforms.codecs.file import AbsentFile
from pixelmill.transforms.codecs.mask import AS_STORED, decode_mask
from pixelmill.transforms.core.clock import time_step
from pixelmill.transforms.core.errors import (
    DataError,
    MisfitError,
    SpecError,
    marked_row,
    name_step,
)
from pixelmill.transforms.core.roles import USUAL_ROLES, Roles
from pixelmill.transforms.core.spec import Array, Layout
from pixelmill.transforms.engine.columns import (
    Ragged,
    column_form,
    finish,
    merge_columns,
    row_of,
    spec_of,
    take_rows,
)
from pixelmill.transforms.engine.deferred import Concatenated, Deferred
from pixelmill.transforms.engine.workers import Workers
from pixelmill.transforms.program.device_images import DeviceImages
from pixelmill.transforms.program.images import Images
from pixelmill.transforms.program.instructions import Origin

ONE_SLOT = np.zeros(1, np.int64)


class Context(NamedTuple):
    """What a run lends to the ops."""

    workers: Workers = Workers(0)
    crop_index: CropIndex | None = None
    # Whether the arrays are a caller's own, and not a dataset's. Only those are written in place.
    is_direct: bool = False
    epoch: int = 0


ALONE = Context()


def unknown_origin(slot: int) -> tuple[None, None]:
    """Stand for the origin of samples that have neither an index nor a path."""
    return None, None


class Batch:
    """Columns of `count` rows, and their roles. Ops change it in place.

    Each row has a slot: its number among the samples that are being made together. Slots rise, and
    stay with their rows when a batch is split. `origin` names the sample in a slot, for errors.
    """

    # Whether it has been collated. Users then get whole columns, and otherwise the one row.
    stacked = False
    # Whether images and masks stay in lists when it is collated.
    apart = False
    # Once it is collated in a dataset, each row's place in the epoch, which keys its draws.
    places: Array | None = None
    # Where its columns come out as tensors, if they do.
    device: Device | None = None
    # Where some of them may be tensors, even if a step only sees others. Users' code runs there.
    tensors_on: Device | None = None
    # Each box as the last op left it, and then the share of it that clipping has spared.
    visible: Ragged | None = None
    # If it is a list, ops add to it what they do to coordinates.
    history: list[Any] | None = None
    # What has moved its images so far, and whether a step could have warped them, by any draw.
    trail: Trail | None = None
    may_be_warped = False

    def __init__(
        self,
        columns: dict[str, Any],
        roles: Roles = USUAL_ROLES,
        slots: Array = ONE_SLOT,
        origin: Origin = unknown_origin,
        context: Context = ALONE,
    ) -> None:
        self.columns, self.roles, self.origin, self.context = columns, roles, origin, context
        self.slots, self.count = slots, len(slots)

    @classmethod
    def of_sample(cls, values: Mapping[str, Any], *rest: Any) -> "Batch":
        """Return a batch of one row. The other arguments are the constructor's."""
        return cls({name: as_column(value) for name, value in values.items()}, *rest)

    def with_columns(self, columns: dict[str, Any], roles: Roles | None = None) -> "Batch":
        """Return a batch of the same samples, with other columns."""
        twin = object.__new__(Batch)
        vars(twin).update(vars(self), columns=columns, roles=roles or self.roles)
        return twin

    def subjects(self) -> list[str]:
        """Return the columns that an op acts on."""
        return self.roles.subjects(self.columns)

    def first(self, name: str) -> Any:
        """Return the first row's value of a column, as it stands."""
        column = self.columns[name]
        if type(column) is list:
            return column[0]
        return column if isinstance(column, Images) else row_of(column, 0)

    def sample(self) -> dict[str, Any]:
        """Return the first row's values, as they stand."""
        return {name: self.first(name) for name in self.columns}

    def put(self, name: str, value: Any) -> None:
        """Set a column of a batch of one row."""
        self.columns[name] = as_column(value)

    def images(self, name: str, layout: Layout = "HWC") -> Images:
        """Return a column as images. Bare arrays of three axes or more have `layout`."""
        images = self.columns[name]
        if type(images) is not Images or not images.declared:
            images = self.peek(name, layout)
            images.declared = True
        return images

    def peek(self, name: str, layout: Layout = "HWC") -> Images:
        """Like `images`, for an op that does not care which axis is which."""
        if isinstance(self.first(name), Deferred):
            self.columns[name] = finish(self.columns[name])
        first, declared = self.first(name), False
        if is_image(first):
            images = self.wrap(name, layout if first.ndim > 2 else "HW")
        elif isinstance(first, Images) and first.count == self.count:
            if first.declared or first.layout in (layout, "HW"):
                self.columns[name] = first
                return first
            if isinstance(first, DeviceImages):
                images = torch_backend.read_as(first, layout)
            else:
                images = Images.of(finish(first, stacked=True), layout, owned=True, stacked=True)
        elif is_pillow(first) and self.count == 1:
            is_mask, declared = self.roles.of.get(name) == "mask", True
            array = decode_mask(first, AS_STORED) if is_mask else from_pillow(first)
            images = Images.of(array, "HWC" if array.ndim > 2 else "HW", owned=False)
        else:
            _refuse(first)
        images.declared = declared
        self.columns[name] = images
        return images

    def wrap(self, name: str, layout: Layout) -> Images:
        """Return a column of arrays as images."""
        column = self.columns[name]
        if isinstance(column, np.ndarray):
            return Images.of(column, layout, owned=False, stacked=True)
        if len(column) == 1:
            return Images.of(column[0], layout, owned=False)
        return Images.of_list(column, layout)

    def note_result(self, step: str, has_moved: Callable[[], bool]) -> None:
        """Note that code which reports no moves made new images. `has_moved` is asked later."""
        fault = f"{step} changes the image's shape, and not by moves"
        self.trail = lost(self.trail, self.slots, fault, has_moved)

    def take(self, rows: Array) -> "Batch":
        """Return a batch of some rows, in rising order. Work added to it leaves ours alone."""
        if len(rows) == self.count:
            return self.with_columns({name: _copied(c) for name, c in self.columns.items()})
        part = self.with_columns({name: take_rows(c, rows) for name, c in self.columns.items()})
        part.slots, part.count = self.slots[rows], len(rows)
        if self.visible:
            part.visible = self.visible.take(rows)
        if self.places is not None:
            part.places = self.places[rows]
        return part

    def rows_of(self, part: "Batch") -> Array:
        """Return our rows that have the slots of a part."""
        return self.slots.searchsorted(part.slots)

    def split(self, keys: Sequence[Hashable]) -> "list[Batch] | None":
        """Return a batch for each distinct one of the rows' keys, or None if all have the same."""
        if len(set(keys)) == 1:
            return None
        groups: dict[Hashable, list[int]] = {}
        for row, key in enumerate(keys):
            groups.setdefault(key, []).append(row)
        return [self.take(np.array(rows)) for rows in groups.values()]

    def each_row(self) -> "list[Batch] | None":
        """Return a batch for each row, or None if there is only one."""
        return self.split(range(self.count))

    def value(self, name: str) -> Any:
        """Return a column as users get it, and safe for their function to write to."""
        value = self.columns[name] if self.stacked else self.first(name)
        return (
            value.copy() if isinstance(value, np.ndarray) else finish(value, stacked=self.stacked)
        )

    def call(self, step: str, function: Callable[..., Any], *arguments: Any) -> Any:
        """Call users' code on our values. What it does on a device is complete when it returns."""
        if self.tensors_on:
            return time_step(step, self.tensors_on.call, function, *arguments)
        return time_step(step, function, *arguments)

    def export(self, *, copy: bool = False, final: bool = True) -> dict[str, Any]:
        """Do the planned work, and return the columns as users get them.

        With `copy`, arrays that no op touched are copied too, as they may be a source's own. Unless
        `final`, more steps follow, so images do not get the format that `ToDevice` asks for yet.
        """
        wanted = formatted_columns(self.columns, self.roles, self.device) if final else {}
        try:
            columns = self.columns
            if len(columns) > 1 and not self.stacked:
                # Together, so that a file under two views is decoded once.
                planned = [column for column in columns.values() if type(column) is Images]
                if len(planned) > 1:
                    cpu.settle(*planned)
            values = {}
            for name, column in columns.items():
                lone = not self.stacked and type(column) is list
                if lone and type(column[0]) is AbsentFile and name not in self.roles.chosen:
                    continue
                if name in wanted:
                    value = column if self.stacked else self.first(name)
                    value = value.array if type(value) is Concatenated else value
                    values[name] = formatted(name, value, wanted[name], stacked=self.stacked)
                elif copy:
                    values[name] = self.value(name)
                else:
                    values[name] = finish(
                        column if self.stacked else self.first(name), stacked=self.stacked
                    )
        except Exception as error:
            raise self.blame(error) from error.__cause__
        if self.device is None:
            return values
        tensors = torch_backend.to_tensors(list(values.values()), self.device)
        return dict(zip(values, tensors, strict=True))

    def blame(self, error: Exception, step: str | None = None) -> Exception:
        """Return an error that says which sample it met: that of its marked row, or the first.

        A `SpecError` of a `step`, or of planned work, becomes a `MisfitError`.
        """
        row = marked_row(error)
        if row is None and (self.stacked or (self.count > 1 and slot_of(error) is not None)):
            # An op inside this step has found the sample, or else no one sample is at fault.
            index, path, slot = None, None, slot_of(error) if step else None
        else:
            slot = self.slots.item(row if row and self.count > 1 else 0)
            index, path = self.origin(slot)
        misfits = step is not None or row is not None
        if misfits and isinstance(error, SpecError) and not isinstance(error, DataError):
            if step:
                name_step(error, step)
            error = MisfitError(str(error))
        if isinstance(error, DataError):
            error.index = index if error.index is None else error.index
            error.path = error.path or path
            mark_slot(error, slot)
        elif (path or index is not None) and not hasattr(error, "__notes__"):
            error.add_note(str(DataError("this sample raised the error", index, path)))
        return error


# Takes a batch on to whatever comes next. Several threads may call it at once.
Sink = Callable[[Batch], None]


def mark_slot(error: DataError, slot: int | None) -> DataError:
    """Note which slot's sample is bad, so that a collator can go on without it."""
    vars(error)["batch_slot"] = slot
    return error


def slot_of(error: BaseException) -> int | None:
    """Return the slot of the sample that is bad, if one is."""
    slot: int | None = vars(error).get("batch_slot")
    return slot


def as_column(value: Any) -> Any:
    """Return one row's value as a column."""
    return value if isinstance(value, Images) else [value]


def is_image(value: Any) -> bool:
    """Say whether a value is an array that can be read as an image."""
    is_array = isinstance(value, np.ndarray)
    return is_array and value.ndim > 1 and value.dtype.kind in "buif" and value.size > 0


def merge(parts: Sequence[Batch]) -> list[Batch]:
    """Put together again those parts of one batch that have the same form."""
    alike: dict[Hashable, list[Batch]] = {}
    for part in parts:
        roles, forms = part.roles, [(name, column_form(c)) for name, c in part.columns.items()]
        boxes = roles.box_format, roles.boxes_moved, part.visible is None
        alike.setdefault((roles, *boxes, part.device, *forms), []).append(part)
    merged = []
    for group in alike.values():
        whole = group[0]
        if len(group) > 1:
            slots = np.concatenate([part.slots for part in group])
            order = slots.argsort()
            columns = {
                n: merge_columns([p.columns[n] for p in group], order) for n in whole.columns
            }
            whole = whole.with_columns(columns)
            whole.slots, whole.count = slots[order], len(slots)
            whole.trail = joined(whole.slots, [(part.slots, part.trail) for part in group])
            if whole.visible:
                whole.visible = merge_columns([part.visible for part in group], order)
        merged.append(whole)
    return sorted(merged, key=lambda part: part.slots[0]) if len(merged) > 1 else merged


def origin_in(columns: Mapping[str, Any], slots: Array, rows: Array | None = None) -> Origin:
    """Return the origin that the columns `index` and `path` give. `rows` stand in for the first."""
    image = columns.get("image")
    named = columns.get("index"), columns.get("path"), None if isinstance(image, Images) else image
    return partial(_origin_in, named, slots, rows)


def _origin_in(named: Sequence[Any], slots: Array, rows: Array | None, slot: int) -> Any:
    row = int(slots.searchsorted(slot))
    values = (column[row] if hasattr(column, "__getitem__") else None for column in named)
    index, path = origin_of_sample(dict(zip(("index", "path", "image"), values, strict=True)))
    return index if index is not None or rows is None else rows.item(row), path


def origin_of_sample(values: Mapping[str, Any], slot: int = 0) -> tuple[int | None, str | None]:
    """Return the index and path by which errors should name a sample, as far as it says."""
    index, path, image = values.get("index"), values.get("path"), values.get("image")
    path = image if isinstance(image, PurePath) else path
    return (
        int(index) if isinstance(index, int | np.integer) else None,
        os.fspath(path) if isinstance(path, str | PurePath) else None,
    )


def _copied(column: Any) -> Any:
    return column.copy() if isinstance(column, Images) else column


def _refuse(value: Any) -> NoReturn:
    spec = spec_of(value)
    spec.require_numbers()
    got = f"{value.dtype} {value.shape}" if spec.shape is not None else type(value).__name__
    if hasattr(value, "permute"):
        got += ". Pass tensor.permute(1, 2, 0).numpy(), and end the chain with ToTorch()."
    raise SpecError(
        f"needs an image, as a Pillow image or a NumPy array of numbers (HW or HWC); got {got}"
    )
