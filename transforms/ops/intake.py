"""Taking images in whichever form they come."""

from dataclasses import KW_ONLY

from pixelmill.transforms.operation import Operation, register
from pixelmill.transforms.ops.decode import Decode
from pixelmill.transforms.rng import Rng
from pixelmill.transforms.sample import ENCODED_TYPES, Sample, is_pillow
from pixelmill.transforms.schema import Schema
from pixelmill.transforms.spec import Layout, Spec


@register("DecodeIfNeeded")
class DecodeIfNeeded(Decode):
    """Decode files as `Decode` does, but take arrays and Pillow images as they stand.

    They keep their channels, dtype and layout, so the steps after it can serve floats too.
    """

    def output_spec(self, spec: Spec) -> Spec:
        return super().output_spec(spec) if spec.dtype in ("encoded", "text") else spec

    def _decode_images(self, sample: Sample, names: list[str]) -> None:
        files = [n for n in names if isinstance(sample.columns[n], (*ENCODED_TYPES, str))]
        super()._decode_images(sample, files)
        for name in names:
            if is_pillow(sample.columns[name]):
                sample.view(name)


@register("ToImage")
class ToImage(Operation):
    """Make a CHW array and keep the values. Grey gains a channel axis, and CHW is left alone.

    `is_hwc` states the layout of a bare array; a layout that the chain knows wins.
    """

    _: KW_ONLY
    is_hwc: bool = True

    _lazy = True

    @property
    def _bare_layout(self) -> Layout:
        return "HWC" if self.is_hwc else "CHW"

    def output_spec(self, spec: Spec) -> Spec:
        return spec.as_image(self._bare_layout).replace(layout="CHW")

    @property
    def _vectorized(self) -> bool:
        return True

    def _run(self, sample: Sample, rng: Rng) -> None:
        for name in sample.subjects():
            sample.view(name, self._bare_layout).layout = "CHW"


@register("PILToTensor")
class PILToTensor(ToImage):
    """Make a CHW array and keep the values, as `ToImage` does."""


@register("Identity")
class Identity(Operation):
    """Leave the sample as it is, as one of the options of a `RandomChoice` for example."""

    _lazy = True

    def output_spec(self, spec: Spec) -> Spec:
        return spec

    @property
    def _vectorized(self) -> bool:
        return True

    def _infer_columns(self, schema: Schema) -> Schema:
        return schema

    def _run(self, sample: Sample, rng: Rng) -> None:
        for name in sample.roles.named(sample.columns, "image", "mask"):
            if is_pillow(sample.columns[name]):
                sample.view(name)
