"""Shifting and scaling values for a model."""

from dataclasses import KW_ONLY
from functools import partial
from typing import Annotated, Any, Literal

import numpy as np

from pixelmill.transforms.backends import cpu
from pixelmill.transforms.backends.torch.device import Device, Tensor, find_device
from pixelmill.transforms.core.cached import cached_property
from pixelmill.transforms.core.errors import ParameterError, SpecError
from pixelmill.transforms.core.params import Late, Parsed, Positive, Some, UnfitError
from pixelmill.transforms.core.rng import NO_DRAWS, Rng
from pixelmill.transforms.core.spec import Array, Spec
from pixelmill.transforms.engine.batch import Batch
from pixelmill.transforms.engine.runner import Step
from pixelmill.transforms.engine.tensor_op import TensorOp
from pixelmill.transforms.ops.bases.image import each_frame
from pixelmill.transforms.ops.bases.operation import Operation, register
from pixelmill.transforms.ops.bases.value import ValueOp
from pixelmill.transforms.ops.device import ToDevice
from pixelmill.transforms.pixels.levels import WAIVER, as_floats
from pixelmill.transforms.program.images import Images

_FLOAT32 = np.finfo(np.float32)
_DEVICES = {"GPU": "cuda", "Ascend": "npu"}


@register("Normalize")
class Normalize(ValueOp):
    """Compute `(float32(x) - mean) / std` for each channel. It does not divide by 255.

    Args:
        mean: One value, or one for each channel, in the image's own units: 0..255 for uint8, and
            0..1 after `ToTensor`. Units that do not fit are an error.
        std: As many values as `mean`, in the same units, and above 0.
        is_hwc: Whether a bare array is (H, W, C), or else (C, H, W). It is ignored when earlier
            steps have settled the layout.
        device_target: "GPU" or "Ascend" means `ToDevice("cuda")` or `ToDevice("npu")` first.
        bounded: Whether `mean` and `std` must lie in 0..255. False is for 16-bit and signed data.

    Example:
        >>> imagenet = T.Normalize(mean=[0.485, 0.456, 0.406], std=[0.229, 0.224, 0.225])
        >>> result = T.Pipeline([T.ToTensor(), imagenet])(np.zeros((224, 224, 3), np.uint8))
        >>> result.shape, round(float(result[0, 0, 0]), 3)
        ((3, 224, 224), -2.118)
    """

    mean: Some[float]
    std: Some[Positive]
    is_hwc: bool = True
    device_target: Literal["CPU", "GPU", "Ascend"] = "CPU"
    _: KW_ONLY
    bounded: Late[bool] = True

    def validate(self) -> None:
        if len(self.std) != len(self.mean):
            self._refuse("std", f"as long as mean, which has {len(self.mean)} values")
        for key, values in (("mean", self.mean), ("std", self.std)):
            if self.bounded and not 0 <= min(values) <= max(values) <= 255:
                self._refuse(key, "within 0 to 255, unless bounded=False")
            if max(map(abs, values)) > float(_FLOAT32.max):
                self._refuse(key, "small enough for float32")
        if min(self.std) < float(_FLOAT32.tiny):
            self._refuse("std", "above 0 as a float32")

    def output_spec(self, spec: Spec) -> Spec:
        if spec.shape is None or len(spec.shape) > 1 or len(self.mean) > 1:
            spec = spec.as_image(self._bare_layout)
            if len(self.mean) > 1 and spec.channels not in (None, len(self.mean)):
                raise SpecError(
                    f"has {len(self.mean)} means, but gets {spec.channels} channels in {spec}. "
                    "Give one mean and std, or one for each channel; for a bare CHW array, "
                    "set is_hwc=False."
                )
        spec.require_numbers()
        if spec.range:
            self._check_units(spec.range[0], spec.range[1], spec.dtype)
        bounds = spec.range or ((0, 255) if spec.dtype == "uint8" else None)
        if not bounds:
            return spec.replace(dtype="float32")
        pairs = list(zip(self.mean, self.std, strict=True))
        ends = [(end - mean) / std for end in bounds for mean, std in pairs]
        return spec.replace(dtype="float32", range=(min(ends), max(ends)))

    def _check_units(self, low: float, high: float, dtype: str | None) -> None:
        if high >= 254 and max(*self.mean, *self.std) <= 1:
            step = "ToTensor()" if dtype == "uint8" else "Rescale(1 / 255)"
            raise SpecError(
                f"mean {self.mean} and std {self.std} are for values in 0..1, but these are in "
                f"{low:g}..{high:g}. Put {step} first, or multiply both by 255. {WAIVER}"
            )
        if _is_unit(low, high) and (max(self.mean) > 1 or min(self.std) > 16):
            raise SpecError(
                f"mean {self.mean} and std {self.std} are for values in 0..255, but these are "
                f"already in {low:g}..{high:g}. Divide both by 255. {WAIVER}"
            )

    def build(self) -> TensorOp:
        if self.device_target == "CPU":
            return super().build()
        crossing = ToDevice(_DEVICES[self.device_target])
        find_device(crossing.device, self.as_crossing)  # so that an error names this op
        return TensorOp(self, [*crossing.op_runner.steps, Step(self)])

    def check_order(self, crossing: Operation | None) -> Operation | None:
        return crossing if self.device_target == "CPU" else self

    @property
    def as_crossing(self) -> str:
        return f"Normalize(device_target={self.device_target!r})"

    def apply(self, image: Array, rng: Rng) -> Array:
        mean, std = np.array(self.mean, np.float32), np.array(self.std, np.float32)
        return (image.astype(np.float32) - mean) / std

    def _curve(self, values: Tensor, device: Device, rng: Rng = NO_DRAWS) -> Tensor:
        mean, std = device.send(np.array([self.mean, self.std], np.float32))
        return (values.float() - mean) / std

    def _images(self, batch: Batch, name: str) -> Images:
        return batch.images(name, self._bare_layout)


@register("NormalizePad")
class NormalizePad(Operation):
    """Do `Normalize`, cast to `dtype`, and add a channel of zeros after the others.

    Args:
        mean: As for `Normalize`, within 0..255.
        std: As for `Normalize`.
        dtype: "float32" or "float16".
        is_hwc: Whether a bare array is (H, W, C), or else (C, H, W). It is ignored when earlier
            steps have settled the layout.
    """

    mean: Some[float]
    std: Some[Positive]
    dtype: Literal["float32", "float16"] = "float32"
    is_hwc: bool = True

    @cached_property
    def _normalize(self) -> Normalize:
        return Normalize(self.mean, self.std, self.is_hwc)

    def validate(self) -> None:
        try:
            self._normalize.validate()
        except ParameterError as error:
            raise self._error(error.place, str(error).partition(": ")[2]) from None

    def output_spec(self, spec: Spec) -> Spec:
        spec = self._normalize.output_spec(spec.as_image(self._bare_layout))
        return spec.replace(dtype=self.dtype, channels=spec.channels and spec.channels + 1)

    def apply(self, image: Array, rng: Rng) -> Array:
        out = np.zeros((*image.shape[:2], image.shape[2] + 1), self.dtype)
        out[..., :-1] = image
        return out

    def plan_batch(self, batch: Batch, rng: Rng) -> None:
        for name in batch.subjects():
            images = batch.images(name, self._bare_layout)
            self._normalize.map_images(images, rng)
            padded = each_frame(cpu.pixels_of(images), lambda image: self.apply(image, rng))
            cpu.replace_pixels(images, padded)


@register("Rescale")
class Rescale(ValueOp):
    """Compute `x * rescale + shift` as float32, with one rounding.

    Args:
        rescale: The factor, such as 1 / 255.
        shift: What is added after it.
    """

    rescale: float
    shift: float = 0.0

    def output_spec(self, spec: Spec) -> Spec:
        spec.require_numbers()
        bounds = spec.range
        if 1 / 256 <= self.rescale <= 1 / 127:  # the usual ways from bytes to 0..1 or -1..1
            if bounds and _is_unit(*bounds):
                raise SpecError(
                    f"divides by {1 / self.rescale:.4g}, but the values are already in "
                    f"{bounds[0]:g}..{bounds[1]:g}. Remove one of the two divisions. {WAIVER}"
                )
            if spec.dtype in (None, "uint8"):
                bounds = bounds or (0, 255)
        bounds = bounds and sorted(bound * self.rescale + self.shift for bound in bounds)
        return spec.replace(dtype="float32", range=bounds)

    def apply(self, image: Array, rng: Rng) -> Array:
        exact: Array = image.astype(np.float64) * np.float32(self.rescale) + np.float32(self.shift)
        return exact.astype(np.float32)

    def _curve(self, values: Tensor, device: Device, rng: Rng = NO_DRAWS) -> Tensor:
        return values.float() * self.rescale + self.shift


def _numbers(rank: int, value: Any) -> Any:
    # A whitening matrix has millions of entries: too many to check one at a time.
    try:
        array = np.array(value.tolist() if hasattr(value, "tolist") else value)
    except ValueError:
        raise UnfitError from None
    if array.dtype.kind not in "iuf" or array.ndim != rank or not np.isfinite(array).all():
        raise UnfitError
    items = array.astype(float).tolist()
    return tuple(map(tuple, items) if rank == 2 else items)


@register("LinearTransformation")
class LinearTransformation(Operation):
    """Flatten the image, subtract `mean_vector`, multiply by the matrix, and restore the shape.

    Values are flattened in the order of the image's layout, so a matrix made for torchvision,
    such as a ZCA whitening, comes after `ToTensor()`. The result is float32, or wider if need be.

    Args:
        transformation_matrix: Of shape (D, D), where D is height times width times channels.
        mean_vector: Of shape (D,).
    """

    transformation_matrix: Annotated[Any, Parsed(partial(_numbers, 2), "rows of finite numbers")]
    mean_vector: Annotated[Any, Parsed(partial(_numbers, 1), "a list of finite numbers")]

    def validate(self) -> None:
        size = len(self.transformation_matrix)
        if len(self.transformation_matrix[0]) != size:
            self._refuse("transformation_matrix", "square")
        if len(self.mean_vector) != size:
            self._refuse("mean_vector", f"as long as the matrix is wide, which is {size}")

    def output_spec(self, spec: Spec) -> Spec:
        image, size = spec.as_image(), len(self.mean_vector)
        height, width, channels = image.height, image.width, image.channels
        if height and width and channels and height * width * channels != size:
            raise SpecError(f"the matrix takes images of {size} values, but gets {spec}")
        return spec.replace(dtype=spec.dtype and np.result_type(spec.dtype, np.float32), range=None)

    @cached_property
    def _arrays(self) -> dict[Any, tuple[Array, Array]]:
        return {}

    def apply(self, image: Array, rng: Rng) -> Array:
        rows = as_floats(image).reshape(-1, len(self.mean_vector))
        if (kind := rows.dtype) not in self._arrays:
            matrix, mean = self.transformation_matrix, self.mean_vector
            self._arrays[kind] = np.array(matrix, kind), np.array(mean, kind)
        matrix, mean = self._arrays[kind]
        return np.reshape((rows - mean) @ matrix, image.shape)


def _is_unit(low: float, high: float) -> bool:
    """Say whether values lie in 0..1 or -1..1, allowing for a factor typed with few digits."""
    return low >= -1.01 and high <= 1.01
