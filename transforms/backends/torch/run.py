"""Carries out the device's part of a program, all the rows of a step at once."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from pixelmill.transforms.backends import cpu
from pixelmill.transforms.backends.torch.device import Device, Tensor
from pixelmill.transforms.backends.torch.formats import AS_MADE, TensorFormat
from pixelmill.transforms.core.errors import mark_row, marked_row
from pixelmill.transforms.core.moves import Flip
from pixelmill.transforms.core.spec import Array, Layout
from pixelmill.transforms.program.device_images import DeviceImages, DeviceRow
from pixelmill.transforms.program.images import Images, outward
from pixelmill.transforms.program.instructions import Call, Patch, Table

# Some rows of a batch, and their pixels as (rows, frames, H, W, C).
Part = tuple[list[int], Tensor]


class _Aim(NamedTuple):
    """Where a step runs, and how a table should give its result, which costs it nothing."""

    device: Device
    # Whether to lay it out channel by channel.
    planar: bool
    # The torch dtype to round floats to, if any.
    dtype: Any


def sources_of(images: DeviceImages) -> list[tuple[list[int], Any]]:
    """Return the rows that start from each source, with the source cut down to them."""
    groups: dict[int, list[int]] = defaultdict(list)
    for number, row in enumerate(images.rows):
        groups[id(row.source)].append(number)
    found = []
    for rows in groups.values():
        source, picks = images.rows[rows[0]].source, [images.rows[n].row for n in rows]
        if not isinstance(source, Images):
            source = source[picks] if picks != list(range(len(source))) else source
        elif picks != list(range(source.count)):
            source = source.take(np.array(picks))
        found.append((rows, source))
    return found


def settle_sources(images: DeviceImages, settle: Callable[[Images], None] = cpu.settle) -> None:
    """Do the work that comes before the crossing."""
    if not all(isinstance(row.source, Images) for row in images.rows):
        return
    settled = list(images.rows)
    for rows, source in sources_of(images):
        try:
            settle(source)
        except Exception as error:
            mark_row(error, rows[marked_row(error) or 0])
            raise
        for at, row in enumerate(rows):
            settled[row] = DeviceRow(source, at, settled[row].instructions)
    images.rows, images.owned = settled, True


def compute(images: DeviceImages, *, stacked: bool, wanted: TensorFormat = AS_MADE) -> Tensor:
    """Return images of one size as a tensor with no gaps. Unless `stacked`, there is one row."""
    device = images.device
    with device.working():
        pixels = result(images, wanted)
        pixels = pixels.permute(0, 1, 4, 2, 3) if images.layout == "CHW" else pixels
        pixels = pixels.reshape((images.count,) * stacked + images.shape)
        tensor = wanted.apply(pixels, device.torch, stacked=stacked)
    return device.hand_out(tensor)


def result(images: DeviceImages, wanted: TensorFormat) -> Tensor:
    """Return the pixels as (rows, frames, H, W, C), within `Device.working`.

    Where it costs nothing, they already have the dtype and the order in memory that are `wanted`.
    """
    images.apply_table()
    device, planar = images.device, images.layout == "CHW" and not wanted.channels_last
    parts, writable = _crossed(images), False
    stages = list(zip_longest(*(row.instructions for row in images.rows)))
    # Other steps than calls only pick values, so the values can be rounded before them.
    calls = [depth for depth, steps in enumerate(stages) if Call in map(type, steps)]
    dtype = wanted.dtype_in(device.torch)
    for depth, steps in enumerate(stages):
        if not writable and Patch in map(type, steps):
            parts, writable = [(rows, pixels.clone()) for rows, pixels in parts], True
        aim = _Aim(device, planar, dtype if depth > max(calls, default=-1) else None)
        parts = [
            done
            for rows, pixels in parts
            for done in _step(rows, pixels, [steps[row] for row in rows], aim)
        ]
        parts = _by_dtype(parts, device)
    if dtype and len(parts) > 1:  # only some rows had a table
        parts = _by_dtype([(rows, pixels.to(dtype)) for rows, pixels in parts], device)
    ((_, pixels),) = parts
    return pixels


def inward(tensor: Tensor, layout: Layout, count: int) -> Tensor:
    """Return `count` rows whose last axes are `layout` as (rows, frames, H, W, C)."""
    if layout == "HW":
        return tensor.reshape(count, -1, *tensor.shape[-2:], 1)
    tensor = tensor.reshape(count, -1, *tensor.shape[-3:])
    return tensor.permute(0, 1, 3, 4, 2) if layout == "CHW" else tensor


def _crossed(images: DeviceImages) -> list[Part]:
    """Return the sources on the device. Those of one form cross as one array."""
    device, parts = images.device, []
    alike: dict[Any, list[tuple[list[int], Images]]] = defaultdict(list)
    for rows, source in sources_of(images):
        if isinstance(source, Images):
            alike[source.form].append((rows, source))
        else:
            parts.append((rows, source.to(device.name, copy=not images.owned)))
    for group in alike.values():
        rows, (first, *others) = [n for some, _ in group for n in some], [s for _, s in group]
        whole = first.merged(others, np.argsort(rows)) if others else first
        whole = whole if images.owned else whole.fork()
        tensor = device.send(_array_of(whole, device))
        parts.append((sorted(rows), inward(tensor, whole.layout, len(rows))))
    return _by_dtype(parts, device)


def _array_of(images: Images, device: Device) -> Array:
    """Return images as one array, ready to be sent."""
    if not device.pinned:
        return cpu.compute(images, stacked=True)
    cpu.settle(images, empty=device.pinned.empty)
    # Sending only reads it, so it need not be ours.
    return outward(cpu.pixels_of(images), images.layout, (images.count, *images.frames))


def _by_dtype(parts: list[Part], device: Device) -> list[Part]:
    """Join the parts that have one dtype, with their rows in order."""
    alike: dict[Any, list[Part]] = defaultdict(list)
    for part in parts:
        alike[part[1].dtype].append(part)
    joined = []
    for dtype, group in alike.items():
        rows = [row for some, _ in group for row in some]
        pixels = group[0][1]
        if len(group) > 1:
            bits = device.torch.cat([_bits(tensor, device) for _, tensor in group])
            pixels = bits[device.send(np.argsort(rows))].view(dtype)
        joined.append((sorted(rows), pixels))
    return joined


def _step(rows: list[int], pixels: Tensor, steps: list[Any], aim: _Aim) -> Any:
    """Yield the parts that result from an instruction, or None, for each row."""
    device = aim.device
    groups: dict[Any, list[int]] = defaultdict(list)
    for number, step in enumerate(steps):
        groups[_kind(step)].append(number)
    for numbers in groups.values():
        own, part = [steps[number] for number in numbers], pixels
        if len(groups) > 1:
            part = _bits(pixels, device)[device.send(np.array(numbers))].view(pixels.dtype)
        if own[0] is not None:
            part = _RUN[type(own[0])](part, own, aim)
        yield [rows[number] for number in numbers], part


def _kind(step: Any) -> Any:
    """Return what instructions must share to be run together."""
    if type(step) is Call:
        return step.on_device
    return (Table, step.tables.dtype) if type(step) is Table else type(step)


def _bits(pixels: Tensor, device: Device) -> Tensor:
    """Return pixels that are only to be moved, as torch does little with wide unsigned dtypes."""
    size = pixels.element_size()
    return pixels.view(device.dtype(f"i{size}")) if size > 1 else pixels


def _flip(pixels: Tensor, flips: Sequence[Flip], aim: _Aim) -> Tensor:
    bits = _bits(pixels, aim.device)
    for axis, chosen in ((2, [f.vertical for f in flips]), (3, [f.horizontal for f in flips])):
        if all(chosen):
            bits = bits.flip(axis)
        elif any(chosen):
            mask = aim.device.send(np.array(chosen, bool).reshape(-1, 1, 1, 1, 1))
            bits = bits.flip(axis).where(mask, bits)
    return bits.view(pixels.dtype)


def _look_up(pixels: Tensor, steps: Sequence[Table], aim: _Aim) -> Tensor:
    device, planar, dtype = aim
    same = all(step.tables is steps[0].tables and step.number == steps[0].number for step in steps)
    tables = np.stack([step.tables[step.number] for step in (steps[:1] if same else steps)])
    starts = np.arange(0, tables.size, 256, dtype=np.int32).reshape(-1, 1, 1, 1, pixels.shape[-1])
    order = (0, 1, 4, 2, 3) if planar else (0, 1, 2, 3, 4)
    places = pixels.permute(order).contiguous() + device.send(starts.transpose(order))
    entries = device.send(tables.ravel())
    entries = entries.to(dtype) if dtype and entries.is_floating_point() else entries
    values = _bits(entries, device).index_select(0, places.reshape(-1))
    looked_up = values.reshape(places.shape).permute(np.argsort(order).tolist())
    return looked_up.view(entries.dtype)


def _paint(pixels: Tensor, patches: Sequence[Patch], aim: _Aim) -> Tensor:
    arrays = {id(patch.values): patch.values for patch in patches}
    starts = dict(zip(arrays, np.cumsum([0, *map(len, arrays.values())]).tolist(), strict=False))
    values = aim.device.send(np.concatenate(list(arrays.values())))
    for row, (top, left, height, width, own, first, *steps) in enumerate(patches):
        if height and width:
            shape, start = (height, width, pixels.shape[-1]), starts[id(own)] + first
            block = values.as_strided(shape, steps, start)
            pixels[row, :, top : top + height, left : left + width] = block
    return pixels


def _call(pixels: Tensor, calls: Sequence[Call], aim: _Aim) -> Tensor:
    curve: Any = calls[0].on_device
    return curve(pixels, aim.device)


_RUN: dict[type, Callable[..., Tensor]] = {Flip: _flip, Table: _look_up, Patch: _paint, Call: _call}


def to_tensors(values: list[Any], device: Device) -> list[Any]:
    """Return values with their arrays of numbers as tensors, also those in lists."""
    sent = []

    def convert(value: Any) -> Any:
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "buifc":
            sent.append(device.send(value))
            return sent[-1]
        return [convert(item) for item in value] if type(value) is list else value

    with device.working():
        values = [convert(value) for value in values]
    for tensor in sent:
        device.hand_out(tensor)
    return values


def read_as(images: DeviceImages, layout: Layout) -> DeviceImages:
    """Return the same arrays, whose last three axes are now known to be `layout`."""
    untouched = images.table is None and not any(row.instructions for row in images.rows)
    sources = {id(row.source): row.source for row in images.rows}
    if untouched and len(sources) == 1 and isinstance(images.rows[0].source, Images):
        ((_, source),) = sources_of(images)
        planes = Images.of(
            cpu.compute(source.fork(), stacked=True), layout, owned=True, stacked=True
        )
        return DeviceImages(planes, images.device, as_bytes=True)
    blank = np.broadcast_to(images.dtype.type(), (images.count, *images.shape))
    outline = Images.of(blank, layout, owned=True, stacked=True)
    turned = DeviceImages(outline, images.device, as_bytes=True)
    turned.start_from(inward(compute(images, stacked=True), layout, images.count))
    return turned


def mix(images: DeviceImages, share: float, box: Sequence[int] | None, reverse: bool) -> None:
    """Blend each row with its partner, or paste in that one's `box`."""
    device, torch = images.device, images.device.torch

    def partners(rows: Tensor) -> Tensor:
        return rows.flip(0) if reverse else rows.roll(1, 0)

    with device.working():
        pixels = result(images, device.format._replace(dtype=None))
        if box is not None:
            top, bottom, left, right = box
            pixels = pixels.clone()
            boxes = _bits(pixels, device)[:, :, top:bottom, left:right]
            boxes.copy_(partners(boxes))
        else:
            floats = pixels.is_floating_point()
            wide = pixels.element_size() > (4 if floats else 2)
            real = pixels.to(torch.float64 if wide else torch.float)
            mixed = partners(real).mul_(1 - share).add_(real * share)
            pixels = (mixed if floats else mixed.round_()).to(pixels.dtype)
    images.start_from(pixels)
    images.owned = True
