"""Putting the channels first."""

from dataclasses import KW_ONLY

import numpy as np

from pixelmill.transforms.core.errors import SpecError
from pixelmill.transforms.core.rng import Rng
from pixelmill.transforms.core.spec import Array, Spec
from pixelmill.transforms.engine.batch import Batch
from pixelmill.transforms.ops.bases.operation import Operation, is_ours, register
from pixelmill.transforms.ops.bases.value import ValueOp
from pixelmill.transforms.program.images import Images

_ALREADY_CHW = "gets an image that is CHW already. Keep just one ToTensor() or HWC2CHW()."


@register("HWC2CHW")
class HWC2CHW(Operation):
    """Move the channel axis before the height and width. An image without one is left alone."""

    leaves_masks = True
    needs_pixels = False
    _works_on_tensors = True

    def output_spec(self, spec: Spec) -> Spec:
        spec = spec.as_image()
        if spec.layout == "CHW":
            raise SpecError(_ALREADY_CHW)
        return spec if spec.layout == "HW" else spec.replace(layout="CHW")

    def plan_batch(self, batch: Batch, rng: Rng) -> None:
        for name in batch.subjects():
            images = batch.images(name)
            if images.layout == "CHW":
                raise SpecError(_ALREADY_CHW)
            if images.layout == "HWC":
                images.layout = "CHW"


@register("ToTensor")
class ToTensor(ValueOp):
    """Make a CHW array. Bytes are divided by 255, as float32; other dtypes are only transposed.

    The result is a NumPy array. For torch tensors, use `Loader(data, output="torch")` or `ToTorch`.

    Example:
        >>> result = T.ToTensor()(np.full((4, 6, 3), 255, np.uint8))
        >>> result.shape, float(result.max())
        ((3, 4, 6), 1.0)
    """

    def output_spec(self, spec: Spec) -> Spec:
        spec = spec.as_image()
        if spec.layout == "CHW":
            raise SpecError(_ALREADY_CHW)
        if spec.dtype == "uint8":
            spec = spec.replace(dtype="float32", range=[v / 255 for v in spec.range or (0, 255)])
        return spec.replace(layout="CHW")

    def apply(self, image: Array, rng: Rng) -> Array:
        return image / np.float32(255) if image.dtype == np.uint8 else image

    def _images(self, batch: Batch, name: str) -> Images:
        return batch.images(name)

    def map_images(self, images: Images, rng: Rng) -> None:
        if images.dtype == np.uint8 or not is_ours(self.apply):
            super().map_images(images, rng)
        else:
            self._accept(images)
        images.layout = "CHW"


@register("ToImage")
class ToImage(Operation):
    """Make a CHW array and keep the values. Grey gains a channel axis, and CHW is left alone.

    Args:
        is_hwc: Whether a bare array is (H, W, C), or else (C, H, W). It is ignored when earlier
            steps have settled the layout.
    """

    _: KW_ONLY
    is_hwc: bool = True

    leaves_masks = True
    needs_pixels = False
    _works_on_tensors = True

    def output_spec(self, spec: Spec) -> Spec:
        return spec.as_image(self._bare_layout).replace(layout="CHW")

    def plan_batch(self, batch: Batch, rng: Rng) -> None:
        for name in batch.subjects():
            batch.images(name, self._bare_layout).layout = "CHW"


@register("PILToTensor")
class PILToTensor(ToImage):
    """Make a CHW array and keep the values, as `ToImage` does.

    Args:
        is_hwc: Whether a bare array is (H, W, C), or else (C, H, W). It is ignored when earlier
            steps have settled the layout.
    """
