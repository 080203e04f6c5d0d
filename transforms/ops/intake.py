"""Taking images in whichever form they come."""

from pixelmill.transforms.operation import Operation, register
from pixelmill.transforms.ops.decode import Decode
from pixelmill.transforms.rng import Rng
from pixelmill.transforms.sample import ENCODED_TYPES, Sample
from pixelmill.transforms.spec import Spec


@register("DecodeIfNeeded")
class DecodeIfNeeded(Decode):
    """Decode files as `Decode` does, but leave arrays and Pillow images as they are.

    They keep their channels, dtype and layout, so the steps after it can serve floats too.
    """

    def output_spec(self, spec: Spec) -> Spec:
        return super().output_spec(spec) if spec.dtype in ("encoded", "text") else spec

    def _decode_images(self, sample: Sample, names: list[str]) -> None:
        files = [n for n in names if isinstance(sample.columns[n], (*ENCODED_TYPES, str))]
        super()._decode_images(sample, files)


@register("ToImage")
class ToImage(Operation):
    """Make a CHW array and keep the values. Grey gains a channel axis, and CHW is left alone."""

    _lazy = True

    def output_spec(self, spec: Spec) -> Spec:
        return spec.as_image().replace(layout="CHW")

    @property
    def _vectorized(self) -> bool:
        return True

    def _run(self, sample: Sample, rng: Rng) -> None:
        for name in sample.subjects():
            sample.view(name).layout = "CHW"
