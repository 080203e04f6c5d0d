"""Changing dtype and layout."""

import numpy as np

from pixelmill.transforms.bases.value import ValueOp
from pixelmill.transforms.errors import SpecError
from pixelmill.transforms.operation import Operation, register
from pixelmill.transforms.params import DType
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
        spec.require_numbers()
        exact = np.dtype(self.data_type).kind == "f" or (
            spec.dtype and np.can_cast(spec.dtype, self.data_type)
        )
        return spec.replace(dtype=self.data_type, range=spec.range if exact else None)

    def apply(self, image: Array, rng: Rng) -> Array:
        if image.dtype.kind == "f" and np.dtype(self.data_type).kind in "iu":
            # What a float beyond a small dtype becomes differs between CPUs. This way it wraps.
            image = image.astype(np.uint64 if self.data_type == "uint64" else np.int64)
        return image.astype(self.data_type)
