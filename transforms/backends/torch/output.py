"""Gives the images at the end of a chain the format that `ToDevice` was asked for."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pixelmill.transforms.backends import cpu
from pixelmill.transforms.backends.torch.device import Device, Tensor
from pixelmill.transforms.backends.torch.formats import AS_MADE
from pixelmill.transforms.backends.torch.run import compute
from pixelmill.transforms.core.roles import Roles
from pixelmill.transforms.core.spec import Layout
from pixelmill.transforms.program.device_images import DeviceImages
from pixelmill.transforms.program.images import Images


def formatted_columns(
    columns: Mapping[str, Any], roles: Roles, device: Device | None
) -> dict[str, Device]:
    """Return the columns that need `formatted`, with their devices. `device` is their batch's."""
    devices = {}
    for name, column in columns.items():
        first = column[0] if type(column) is list and column else column
        if type(first) is DeviceImages:
            devices[name] = first.device
    if device and device.format != AS_MADE:
        devices = dict.fromkeys(roles.pixels(columns), device) | devices
        device.format.require_images(list(devices), list(columns))
    return devices and {name: own for name, own in devices.items() if own.format != AS_MADE}


def formatted(name: str, value: Any, device: Device, *, stacked: bool) -> Any:
    """Return one row's image, or with `stacked` a column, as a tensor of the device's format."""
    if type(value) is list:
        return [formatted(name, item, device, stacked=False) for item in value]
    layout = value.layout if isinstance(value, Images) and value.declared else None
    if isinstance(value, DeviceImages):
        device.format.check(name, value.dtype.name, value.shape, layout)
        return compute(value, stacked=stacked, wanted=device.format)
    if isinstance(value, Images):
        value = cpu.compute(value, stacked=stacked)
    elif not isinstance(value, device.torch.Tensor):
        value = np.array(value)  # a copy, as it may be a source's own
    return device.call(_converted, name, value, device, layout, stacked)


def _converted(
    name: str, value: Any, device: Device, layout: Layout | None, stacked: bool
) -> Tensor:
    wanted = device.format
    wanted.check(name, str(value.dtype).removeprefix("torch."), value.shape[stacked:], layout)
    tensor = device.send(value) if isinstance(value, np.ndarray) else value
    if not wanted.channels_last:  # a function's own memory format is kept
        return tensor.to(wanted.dtype_in(device.torch))
    return wanted.apply(tensor, device.torch, stacked=stacked)
