"""Changing dtype and layout."""

from typing import Annotated, Any

import numpy as np

from pixelmill.transforms.bases.value import QuickValueOp, ValueOp
from pixelmill.transforms.errors import SpecError
from pixelmill.transforms.operation import Operation, register
from pixelmill.transforms.params import DType, Parsed, convert
from pixelmill.transforms.pixels.levels import (
    as_floats,
    cast,
    clipped,
    require_unit,
    white,
    white_in,
)
from pixelmill.transforms.rng import Rng
from pixelmill.transforms.sample import Sample
from pixelmill.transforms.spec import Spec
from pixelmill.transforms.view import Array, View

_ALREADY_CHW = "gets an image that is CHW already. Keep just one ToTensor() or HWC2CHW()."


@register("HWC2CHW")
class HWC2CHW(Operation):
    """Move the channel axis before the height and width. An image without one is left alone."""

    _lazy = True

    def output_spec(self, spec: Spec) -> Spec:
        spec = spec.as_image()
        if spec.layout == "CHW":
            raise SpecError(_ALREADY_CHW)
        return spec if spec.layout == "HW" else spec.replace(layout="CHW")

    @property
    def _vectorized(self) -> bool:
        return True

    def _run(self, sample: Sample, rng: Rng) -> None:
        for name in sample.subjects():
            view = sample.view(name)
            if view.layout == "CHW":
                raise SpecError(_ALREADY_CHW)
            if view.layout == "HWC":
                view.layout = "CHW"


@register("ToTensor")
class ToTensor(ValueOp):
    """Make a CHW array. Bytes are divided by 255, as float32; other dtypes are only transposed."""

    def output_spec(self, spec: Spec) -> Spec:
        spec = spec.as_image()
        if spec.layout == "CHW":
            raise SpecError(_ALREADY_CHW)
        if spec.dtype == "uint8":
            spec = spec.replace(dtype="float32", range=[v / 255 for v in spec.range or (0, 255)])
        return spec.replace(layout="CHW")

    def apply(self, image: Array, rng: Rng) -> Array:
        return image / np.float32(255) if image.dtype == np.uint8 else image

    def _view(self, sample: Sample, name: str) -> View:
        return sample.view(name)

    def _map(self, view: View, rng: Rng) -> None:
        super()._map(view, rng)
        view.layout = "CHW"


@register("TypeCast")
class TypeCast(ValueOp):
    """Cast to another dtype without scaling. Whole-number dtypes truncate and wrap round."""

    data_type: DType

    def output_spec(self, spec: Spec) -> Spec:
        return _cast_spec(spec, self.data_type)

    def apply(self, image: Array, rng: Rng) -> Array:
        return cast(image, self.data_type)


def _dtype_name(value: Any) -> Any:
    torch_like = type(value).__module__ == "torch"
    return convert(str(value).removeprefix("torch.") if torch_like else value, DType)


AnyDType = Annotated[Any, Parsed(_dtype_name, "a numeric dtype such as 'float32'")]


class _Converting(QuickValueOp):
    dtype: Any
    scale: bool

    def validate(self) -> None:
        if self.scale and self.dtype == "bool":
            self._refuse("dtype", "a dtype of numbers, if values are to be scaled")

    def output_spec(self, spec: Spec) -> Spec:
        spec.require_numbers()
        before, after = spec.dtype and np.dtype(spec.dtype), np.dtype(self.dtype)
        if not self.scale or (before is not None and _keeps_scale(before, after)):
            return _cast_spec(spec, self.dtype)
        if before is None:
            return spec.replace(dtype=after, range=None)
        if before.kind == "b" or (before.kind == "f" and after.itemsize == 8):
            raise SpecError(f"cannot scale {before} to {after}. Cast it without scaling.")
        if before.kind == "f":
            require_unit(spec)
        known = spec.range or before.kind in "uf"
        return spec.replace(dtype=after, range=(0, white(after)) if known else None)

    def apply(self, image: Array, rng: Rng) -> Array:
        before, after = image.dtype, np.dtype(self.dtype)
        if not self.scale or _keeps_scale(before, after):
            return cast(image, after)
        if after.kind == "f":
            wide = np.result_type(after, np.float32)
            values = image.astype(wide)
            values *= 1 / white(before)
            return values.astype(after, copy=False)
        if before.kind == "f":
            white_in(image)
            values = as_floats(image) if after.itemsize == 1 else image.astype(np.float64)
            return clipped(values * (white(after) + 1 - 1e-3), np.empty(0, after))
        shift = white(after).bit_length() - white(before).bit_length()
        return image.astype(after) << shift if shift > 0 else (image >> -shift).astype(after)


@register("ToDtype")
class ToDtype(_Converting):
    """Cast to `dtype`. With `scale`, white stays white: 255 in bytes becomes 1 in floats."""

    dtype: AnyDType
    scale: bool = False


@register("ConvertImageDtype")
class ConvertImageDtype(_Converting):
    """Do `ToDtype(dtype, scale=True)`."""

    scale = True

    dtype: AnyDType = "float32"


def _keeps_scale(before: np.dtype[Any], after: np.dtype[Any]) -> bool:
    return before == after or before.kind == after.kind == "f"


def _cast_spec(spec: Spec, dtype: str) -> Spec:
    spec.require_numbers()
    exact = np.dtype(dtype).kind == "f" or (spec.dtype and np.can_cast(spec.dtype, dtype))
    return spec.replace(dtype=dtype, range=spec.range if exact else None)
