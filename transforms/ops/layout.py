"""torchvision's conversions that change only the layout."""

from dataclasses import KW_ONLY

from pixelmill.transforms.operation import Operation, register
from pixelmill.transforms.rng import Rng
from pixelmill.transforms.sample import Sample
from pixelmill.transforms.spec import Layout, Spec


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
