"""Changing the dtype."""

from typing import Any

import numpy as np

from pixelmill.transforms.core.errors import SpecError
from pixelmill.transforms.core.params import DType
from pixelmill.transforms.core.rng import Rng
from pixelmill.transforms.core.spec import Array, Spec
from pixelmill.transforms.ops.bases.operation import register
from pixelmill.transforms.ops.bases.value import ValueOp
from pixelmill.transforms.pixels.levels import (
    as_floats,
    cast,
    clipped,
    require_unit,
    white,
    white_in,
)


@register("TypeCast")
class TypeCast(ValueOp):
    """Cast to another dtype without scaling. Whole-number dtypes truncate and wrap round.

    Args:
        dtype: A numeric dtype of NumPy or torch, or its name.
    """

    dtype: DType

    def output_spec(self, spec: Spec) -> Spec:
        return _cast_spec(spec, self.dtype)

    def apply(self, image: Array, rng: Rng) -> Array:
        return cast(image, self.dtype)


class _Converting(ValueOp):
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
    """Cast to another dtype, and scale the values if asked.

    Args:
        dtype: A numeric dtype of NumPy or torch, or its name.
        scale: Whether white stays white, so that 255 in uint8 becomes 1 in floats.
    """

    dtype: DType
    scale: bool = False


@register("ConvertImageDtype")
class ConvertImageDtype(_Converting):
    """Cast to another dtype so that white stays white, as `ToDtype(dtype, scale=True)` does.

    Args:
        dtype: A numeric dtype of NumPy or torch, or its name.
    """

    scale = True

    dtype: DType = "float32"


def _keeps_scale(before: np.dtype[Any], after: np.dtype[Any]) -> bool:
    return before == after or before.kind == after.kind == "f"


def _cast_spec(spec: Spec, dtype: str) -> Spec:
    spec.require_numbers()
    exact = np.dtype(dtype).kind == "f" or (spec.dtype and np.can_cast(spec.dtype, dtype))
    return spec.replace(dtype=dtype, range=spec.range if exact else None)
