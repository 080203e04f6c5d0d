"""Moves and stacks the tensors that users' functions return."""

from typing import Any

from pixelmill.transforms.backends.torch.device import Device, Tensor, device_named


def moved(value: Any, device: Device) -> Any:
    """Return a value with its tensors, also those in a list, on the device."""
    if type(value) is list:
        return [moved(item, device) for item in value]
    if not isinstance(value, device.torch.Tensor):
        return value
    if value.device.type != "cpu":
        device.catch_up()  # the function that made it may not have waited for it
    return device.call(value.to, device.name)


def stack(tensors: list[Tensor], device: Device | None) -> Tensor:
    """Return tensors of one form as one. `device` is that of their batch, if it has one."""
    if device is None:  # so the functions that made them ran on no stream of ours
        device = device_named(str(tensors[0].device))
        device.catch_up()
    return device.call(device.torch.stack, tensors)
