"""Makes one array of a batch's images, or of its tokens, of different sizes."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from pixelmill.transforms.backends.annotations import trail
from pixelmill.transforms.backends.annotations.coordinates import Moved
from pixelmill.transforms.core.errors import SpecError, name_step, suggest
from pixelmill.transforms.core.extras import is_instance
from pixelmill.transforms.core.moves import Window
from pixelmill.transforms.core.params import Fill
from pixelmill.transforms.core.roles import OF_OBJECTS, PER_INSTANCE, Roles
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.core.spec import Array, Spec
from pixelmill.transforms.engine.annotations import as_array
from pixelmill.transforms.engine.batch import Batch
from pixelmill.transforms.engine.columns import finish
from pixelmill.transforms.engine.computing import like
from pixelmill.transforms.engine.stitching import mark_moved_tiles
from pixelmill.transforms.engine.workers import Workers
from pixelmill.transforms.program.device_images import DeviceImages
from pixelmill.transforms.program.images import Images, fill_values

# One fill for all columns, or one for each that is named.
Fills = Fill | Mapping[str, Fill]

_STEP = "batch(collate='pad')"
_TOKENS = ("input_ids", "attention_mask", "token_type_ids")
_ROLE = {"pixel_mask": "mask"}


def padded_schema(schema: Schema, fill: Fills) -> Schema:
    """Return the schema of a padded batch's samples, or raise `SpecError`."""
    roles = schema.roles
    images = _unjoined(roles, schema.columns, "image")
    try:
        if not schema.partial:
            _require_named(fill, schema.columns, roles)
        if not images and (roles.batching or any(map(_may_be_tokens, schema.columns.values()))):
            return schema
        for name in images or schema.subjects():
            spec = schema.columns[name]
            spec.require_numbers()
            _fill_values(name, _fill_of(name, fill), spec.dtype or float, None)
    except SpecError as error:
        name_step(error, _STEP)
        raise
    schema = schema.update({"pixel_mask": Spec((None, None), "bool", "HW")})
    return replace(schema, roles=schema.roles.declare(_ROLE))


def pad_batch(batch: Batch, fill: Fills) -> None:
    """Pad a batch's lists of images, masks and tokens at their ends, and add `pixel_mask`."""
    columns, roles = batch.columns, batch.roles
    try:
        _require_named(fill, columns, roles)
        if _unjoined(roles, columns, "image"):
            _pad_images(batch, fill)
        # Beside objects, a column without a role most likely has an entry for each of them.
        has_objects = bool(roles.named(columns, *OF_OBJECTS))
        for name, column in columns.items():
            is_named = isinstance(fill, Mapping) and name in fill
            is_free = name in _TOKENS if has_objects else roles.of.get(name) not in PER_INSTANCE
            if type(column) is list and (is_named or (is_free and _are_tokens(column))):
                columns[name] = _stack_arrays(name, column, fill)
    except SpecError as error:
        name_step(error, _STEP)
        raise


def follow_padding(batch: Batch, sizes: Array) -> None:
    """Pad the instance masks, and record the step, for images of these sizes that were padded."""
    height, width = sizes.max(0).tolist()
    for name in batch.roles.named(batch.columns, "masks"):
        each = batch.columns[name]
        batch.columns[name] = [_grow(np.asarray(masks), height, width) for masks in each]
    step = Moved(_STEP, [Window(0, 0, height, width)], *sizes.T)
    batch.trail = trail.moved(batch.trail, batch.slots, step)
    mark_moved_tiles(batch, (sizes != (height, width)).any(axis=1))


def _unjoined(roles: Roles, columns: Collection[str], role: str) -> list[str]:
    """Return the columns with a role, but for those that their own op has had joined."""
    return [name for name in roles.named(columns, role) if name not in roles.batching]


def _require_named(fill: Fills, columns: Collection[str], roles: Roles) -> None:
    for name in fill if isinstance(fill, Mapping) else ():
        if name in roles.batching:
            raise SpecError(f"fill names {name!r}, which is batched as its op says. Leave it out.")
        if name not in columns:
            near = suggest(name, columns)
            raise SpecError(f"fill names {name!r}, which is not among {list(columns)}.{near}")


def _fill_of(name: str, fill: Fills, mask_fill: float | None = None) -> Any:
    """Return a column's fill. That of a mask, which has a `mask_fill`, changes only by name."""
    if isinstance(fill, Mapping):
        return fill.get(name, mask_fill or 0)
    return fill if mask_fill is None else mask_fill


def _fill_values(name: str, fill: Any, dtype: Any, channels: int | None) -> Array:
    try:
        return fill_values(fill, dtype, channels)
    except SpecError as error:
        raise SpecError(f"in {name!r}, {error}. A dict gives each column its own fill.") from None


def _may_be_tokens(spec: Spec) -> bool:
    return spec.dtype not in ("text", "encoded") and (spec.shape is None or len(spec.shape) == 1)


def _are_tokens(column: list[Any]) -> bool:
    return all(map(_is_tokens, column))


def _is_tokens(row: Any) -> bool:
    if is_instance(row, "torch", "Tensor") and row.is_cpu and not row.is_floating_point():
        row = row.numpy()
    return (
        isinstance(row, np.ndarray) and row.ndim == 1 and (row.dtype.kind in "biu" or not row.size)
    )


def _stack_arrays(name: str, column: list[Any], fill: Fills) -> Array:
    rows = [as_array(name, row) for row in column]
    # An empty row, such as `[]`, says nothing of the dtype or of the other axes.
    full = {number: row for number, row in enumerate(rows) if row.size} or {0: rows[0]}
    if len(ranks := {row.ndim for row in full.values()}) > 1:
        raise SpecError(f"{name!r} has {min(ranks)} axes in one sample and {max(ranks)} in another")
    dtype = np.result_type(*{row.dtype for row in full.values()})
    # An attention mask must not get the number of the padding token.
    is_mask = dtype.kind == "b" or name.endswith("_mask")
    value = _fill_values(name, _fill_of(name, fill, 0 if is_mask else None), dtype, 1)[0]
    shape = np.max([row.shape for row in full.values()], axis=0).astype(int).tolist()
    out = np.full((len(rows), *shape), value, dtype)
    for number, row in full.items():
        out[number, ...][tuple(map(slice, row.shape))] = row
    return out


def _pad_images(batch: Batch, fill: Fills) -> None:
    columns, roles, workers = batch.columns, batch.roles, batch.context.workers
    images = _unjoined(roles, columns, "image")
    sizes = np.array([(image.height, image.width) for image in _images(columns[images[0]])])
    for name in [*images, *_unjoined(roles, columns, "mask")]:
        own = _fill_of(name, fill, None if name in images else roles.fill_of(name))
        columns[name] = _stack(name, _images(columns[name]), own, workers)
    columns["pixel_mask"] = np.zeros((len(sizes), *sizes.max(0)), bool)
    for row, (own_height, own_width) in enumerate(sizes.tolist()):
        columns["pixel_mask"][row, :own_height, :own_width] = True
    batch.roles = roles.declare(_ROLE)
    follow_padding(batch, sizes)


def _images(column: Any) -> list[Images]:
    return [_on_cpu(Batch.of_sample({"image": item}).peek("image")) for item in column]


def _on_cpu(images: Images) -> Images:
    return like(images, finish(images).cpu().numpy()) if type(images) is DeviceImages else images


def _stack(name: str, each: list[Images], fill: Any, workers: Workers) -> Images:
    first = each[0]
    for image in each:
        if _kind(image) != _kind(first):
            raise SpecError(
                f"{name!r} is {first.spec()} in one sample and {image.spec()} in another. "
                "Only the height and width may differ."
            )
    values = _fill_values(name, fill, first.dtype, first.channels)
    value = values.reshape(-1, 1, 1) if first.layout == "CHW" else values
    if np.ndim(fill) == 0:  # one number is much faster to write
        value = values[0]
    shape = np.max([image.shape for image in each], axis=0).tolist()
    out = workers.buffers.empty((len(each), *shape), first.dtype)

    def copy(row: int) -> None:
        if each[row].shape != out.shape[1:]:
            out[row] = value
        out[row][tuple(map(slice, each[row].shape))] = finish(each[row])

    workers.share(copy, range(len(each)))
    return like(first, out, stacked=True)


def _kind(image: Images) -> tuple[Any, ...]:
    return image.frames, image.channels, image.layout, image.dtype


def _grow(masks: Any, height: int, width: int) -> Any:
    """Pad one sample's instance masks. No object lies in the padding, whatever `mask_fill` is."""
    if masks.ndim != 3:
        return masks
    below, beside = max(height - masks.shape[1], 0), max(width - masks.shape[2], 0)
    return np.pad(masks, ((0, 0), (0, below), (0, beside)))
