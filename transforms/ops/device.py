"""From arrays to torch's tensors, on the CPU or on another device."""

import re
from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Annotated, Any

import numpy as np

from pixelmill.transforms.backends.torch import run as torch_backend
from pixelmill.transforms.backends.torch.device import Device, find_device
from pixelmill.transforms.backends.torch.formats import AS_MADE, TensorFormat
from pixelmill.transforms.backends.torch.tensors import moved
from pixelmill.transforms.codecs import is_pillow
from pixelmill.transforms.core.cached import cached_property
from pixelmill.transforms.core.params import Late, Parsed, UnfitError
from pixelmill.transforms.core.rng import Rng
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.core.spec import Spec
from pixelmill.transforms.engine.batch import Batch, is_image
from pixelmill.transforms.engine.columns import spec_of
from pixelmill.transforms.engine.tensor_op import TensorOp
from pixelmill.transforms.ops.bases.operation import Operation, register
from pixelmill.transforms.program.device_images import DeviceImages
from pixelmill.transforms.program.images import Images


class Crossing(Operation):
    """An op after which a sample's columns come out as tensors."""

    leaves_masks = True
    needs_pixels = False
    keeps_batch = True

    @cached_property
    def _target(self) -> Device:
        raise NotImplementedError

    def _device_after(self, device: Device) -> Device:
        """Return where tensors go that were bound for `device` before this op."""
        raise NotImplementedError

    def _cross(self, batch: Batch, name: str, device: Device) -> DeviceImages:
        """Return images that are on the CPU as ones that are bound for `device`."""
        raise NotImplementedError

    def output_spec(self, spec: Spec) -> Spec:
        spec.require_numbers()
        return spec

    def build(self) -> TensorOp:
        self._target  # noqa: B018 (without torch or the device, it fails here)
        return super().build()

    def check_order(self, crossing: Operation | None) -> Operation | None:
        return self

    def _infer_columns(self, schema: Schema) -> Schema:
        for name in schema.roles.named(schema.columns, "image"):
            self.output_spec(schema.columns[name])
        return schema

    def _names(self, batch: Batch) -> Sequence[str]:
        return batch.roles.chosen or batch.roles.named(batch.columns, "image")

    def split_batch(self, batch: Batch) -> list[Batch] | None:
        values = [batch.first(name) for name in self._names(batch)]
        together = all(isinstance(value, Images) or is_image(value) for value in values)
        return None if together else batch.each_row()

    def plan_batch(self, batch: Batch, rng: Rng) -> None:
        device = self._device_after(batch.device) if batch.device else self._target
        for name in self._names(batch):
            whole = batch.columns[name] if batch.stacked else batch.first(name)
            if batch.stacked and type(whole) is list and isinstance(whole[0], Images):
                for images in whole:
                    if isinstance(images, DeviceImages):
                        images.device = self._device_after(images.device)
                continue  # images that are kept apart become tensors as they are exported
            stacks = not batch.stacked or (isinstance(whole, np.ndarray) and whole.ndim > 2)
            if isinstance(whole, DeviceImages):
                device = self._device_after(whole.device)
                whole.device, batch.columns[name] = device, whole
            elif isinstance(whole, Images) or is_pillow(whole) or (stacks and is_image(whole)):
                batch.columns[name] = self._cross(batch, name, device)
            elif batch.roles.chosen or isinstance(whole, np.ndarray | list):
                (tensor,) = torch_backend.to_tensors([batch.value(name)], device)
                batch.columns[name] = tensor if batch.stacked else [tensor]
            else:
                spec_of(whole).require_numbers()
        batch.device = batch.tensors_on = device


@register("ToTorch")
class ToTorch(Crossing):
    """Give torch tensors in place of arrays, with no copy and no change of layout or values.

    Every column of numbers becomes one. It can stand before `batch`, where tensors then stack.
    """

    @cached_property
    def _target(self) -> Device:
        return find_device("cpu", self.name)

    def _device_after(self, device: Device) -> Device:
        return device

    def check_order(self, crossing: Operation | None) -> Operation | None:
        return crossing or self

    def _cross(self, batch: Batch, name: str, device: Device) -> DeviceImages:
        given = batch.context.is_direct and isinstance(batch.first(name), np.ndarray)
        images = batch.peek(name)
        images.owned |= given  # as with torch.from_numpy. No op after this one writes to it.
        return DeviceImages(images, device, as_bytes=False)


def _device_name(value: Any) -> str:
    name = str(value) if type(value).__module__ == "torch" else value
    if type(value) is int:
        name = f"cuda:{value}"
    if not isinstance(name, str) or not re.fullmatch(r"[a-z]+(:\d+)?", name) or name in _NOT_TORCH:
        raise UnfitError
    return name


# What other libraries call their devices.
_NOT_TORCH = ("gpu", "ascend")
_WANTED = "a torch device, or its name, such as 'cuda', 'cuda:1', 'npu' or 'cpu'"


def _float_name(value: Any) -> str | None:
    name = str(value).removeprefix("torch.") if type(value).__module__ == "torch" else value
    if name is not None and not (isinstance(name, str) and name in _FLOATS):
        raise UnfitError
    return name


_FLOATS = ("bfloat16", "float16", "float32")


@register("ToDevice")
class ToDevice(Crossing):
    """Give torch tensors on `device`, where the steps after this one then run.

    Images cross as bytes where they can, a batch at a time. Value ops, `HWC2CHW`, flips, erasing,
    `MixUp` and `CutMix` can follow. Only building it needs torch and the device.

    Args:
        device: A torch device or its name, such as "cuda", "cuda:1" or "cpu".
        dtype: "bfloat16", "float16" or "float32", for the images that finally come out. They equal
            torch's `.to(dtype)` after the last step.
        channels_last: Whether those images have torch's `channels_last` memory format.
    """

    device: Annotated[Any, Parsed(_device_name, _WANTED)]
    _: KW_ONLY
    dtype: Late[Annotated[Any, Parsed(_float_name, f"None or one of {_FLOATS}")]] = None
    channels_last: Late[bool] = False

    @cached_property
    def _format(self) -> TensorFormat:
        return TensorFormat(self.dtype, self.channels_last)

    @cached_property
    def _target(self) -> Device:
        return find_device(self.device, self.name).with_format(self._format)

    def _device_after(self, device: Device) -> Device:
        if self.device not in (device.name, device.kind):
            return self._target
        return device if self._format == AS_MADE else device.with_format(self._format)

    def check_result(self, schema: Schema) -> None:
        """Raise `ParameterError` if the images at the end of a chain cannot have our format."""
        for name in schema.roles.named(schema.columns, "image"):
            spec = schema.columns[name]
            self._format.check(name, spec.dtype, spec.shape, spec.layout)

    def plan_batch(self, batch: Batch, rng: Rng) -> None:
        super().plan_batch(batch, rng)
        device = batch.device or self._target
        for name in batch.roles.chosen or batch.columns:  # a function may have made tensors
            batch.columns[name] = moved(batch.columns[name], device)

    def _cross(self, batch: Batch, name: str, device: Device) -> DeviceImages:
        return DeviceImages(batch.peek(name), device, as_bytes=True)
