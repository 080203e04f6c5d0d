"""Changing what the channels are: grey, their order, alpha and HSV."""

from typing import Literal

import numpy as np

from pixelmill.transforms.core.errors import SpecError
from pixelmill.transforms.core.params import Probability
from pixelmill.transforms.core.rng import Rng
from pixelmill.transforms.core.rowwise import PerRow
from pixelmill.transforms.core.spec import Array, Spec
from pixelmill.transforms.ops.bases.image import FLOATS, ImageOp, Sometimes
from pixelmill.transforms.ops.bases.operation import register
from pixelmill.transforms.pixels import hsv
from pixelmill.transforms.pixels.levels import as_floats, grey, pick_channels, white
from pixelmill.transforms.program.images import Images
from pixelmill.transforms.program.instructions import Adjustment, Colour, Remix

ConvertMode = Literal[
    "rgb2bgr", "rgb2rgba", "rgb2bgra", "rgb2gray",
    "bgr2rgb", "bgr2rgba", "bgr2bgra", "bgr2gray",
    "rgba2rgb", "rgba2bgr", "rgba2bgra", "rgba2gray",
    "bgra2rgb", "bgra2bgr", "bgra2rgba", "bgra2gray",
    "gray2rgb", "gray2bgr", "gray2rgba", "gray2bgra",
]  # fmt: skip


class _Remix(ImageOp):
    _dtypes = ()
    _needs_white = False


@register("Grayscale")
class Grayscale(_Remix):
    """Turn RGB into grey, `0.299 R + 0.587 G + 0.114 B`. Alpha is dropped.

    Args:
        num_output_channels: 1, or 3 for three equal channels.
    """

    _channels = (1, 3, 4)

    num_output_channels: Literal[1, 3] = 1

    def output_spec(self, spec: Spec) -> Spec:
        return super().output_spec(spec).replace(channels=self.num_output_channels)

    def _channels_after(self, channels: int) -> int:
        return self.num_output_channels

    def _instructions(self, images: Images, rng: Rng) -> list[Colour] | None:
        return [Colour(Adjustment.GREY)] if images.channels == self.num_output_channels else None

    def _remix(self, images: Images) -> Remix:
        if images.channels == 1:
            return Remix((0,) * self.num_output_channels)
        return Remix((0, 1, 2), "pillow")

    def apply(self, image: Array, rng: Rng) -> Array:
        luma = grey(image[..., :3] if image.shape[2] == 4 else image)
        return luma if self.num_output_channels == 1 else pick_channels(luma, (0, 0, 0))


class _GreyInPlace(_Remix):
    _channels = (1, 3)

    def apply(self, image: Array, rng: Rng) -> Array:
        return image if image.shape[2] == 1 else pick_channels(grey(image), (0, 0, 0))

    def _instructions(self, images: Images, rng: Rng) -> list[Colour]:
        return [Colour(Adjustment.GREY)]


@register("RandomGrayscale")
class RandomGrayscale(Sometimes, _GreyInPlace):
    """Turn RGB into three equal channels of its luma, with probability `p`.

    Args:
        p: The chance that the op applies to a sample.
    """

    p: Probability = 0.1


@register("RGB")
class RGB(_Remix):
    """Give the image three channels: grey is repeated, and alpha is dropped."""

    _channels = (1, 2, 3, 4)

    def output_spec(self, spec: Spec) -> Spec:
        return super().output_spec(spec).replace(channels=3)

    def apply(self, image: Array, rng: Rng) -> Array:
        return pick_channels(image, (0, 0, 0) if image.shape[2] < 3 else (0, 1, 2))

    def _remix(self, images: Images) -> Remix:
        return Remix((0, 0, 0) if images.channels < 3 else (0, 1, 2))

    def _channels_after(self, channels: int) -> int:
        return 3

    def _plan(self, images: Images, rng: Rng, where: PerRow) -> None:
        if images.channels != 3:
            super()._plan(images, rng, where)


@register("RandomChannelPermutation")
class RandomChannelPermutation(_Remix):
    """Put the channels in a random order."""

    def apply(self, image: Array, rng: Rng) -> Array:
        return pick_channels(image, rng.permutation(image.shape[2]).tolist())


@register("ConvertColor")
class ConvertColor(ImageOp):
    """Convert between RGB, BGR, either with alpha, and grey, as in `ConvertColor("bgr2rgb")`.

    As in OpenCV, new alpha is opaque, and grey made from HWC has no channel axis.

    Args:
        convert_mode: "A2B", where A and B are two of rgb, bgr, rgba, bgra and gray.
    """

    _needs_white = False

    convert_mode: ConvertMode

    @property
    def _spaces(self) -> list[str]:
        """The channels before and after, a letter for each."""
        return self.convert_mode.replace("gray", "y").split("2")

    def _require(self, channels: int | None, dtype: np.dtype[np.generic] | None) -> None:
        super()._require(channels, dtype)
        if channels not in (None, wanted := len(self._spaces[0])):
            raise SpecError(f"{self.convert_mode!r} takes {wanted} channels, but gets {channels}")

    def output_spec(self, spec: Spec) -> Spec:
        spec = super().output_spec(spec).replace(channels=len(self._spaces[1]))
        return spec.replace(layout="HW") if spec.channels == 1 and spec.layout == "HWC" else spec

    def apply(self, image: Array, rng: Rng) -> Array:
        before, after = self._spaces
        # Whatever is missing is taken from channel 0: colours from grey, and alpha for now.
        order = [max(before.find(name), 0) for name in after.replace("y", "rgb")]
        out = pick_channels(image, order)
        if "a" in after and "a" not in before:
            out[..., 3] = white(image.dtype)
        return grey(out, opencv=True) if after == "y" else out

    def _remix(self, images: Images) -> Remix:
        before, after = self._spaces
        places = {name: before.replace("y", name).find(name) for name in "rgb"}
        places.update({"a": 3} if "a" in before else {})
        order = tuple(map(places.get, after.replace("y", "rgb")))
        return Remix(order, "opencv" if after == "y" else None)

    def _channels_after(self, channels: int) -> int:
        return len(self._spaces[1])

    def _plan(self, images: Images, rng: Rng, where: PerRow) -> None:
        super()._plan(images, rng, where)
        if images.channels == 1 and images.layout == "HWC":
            images.layout = "HW"


class _Wheel(ImageOp):
    _dtypes = FLOATS
    _channels = (3,)


@register("RgbToHsv")
class RgbToHsv(_Wheel):
    """Turn RGB floats into hue, saturation and value, all in 0..1.

    Args:
        is_hwc: Whether a bare array is (H, W, C), or else (C, H, W). It is ignored when earlier
            steps have settled the layout.
    """

    is_hwc: bool = False

    def apply(self, image: Array, rng: Rng) -> Array:
        return hsv.from_rgb(as_floats(image)).astype(image.dtype, copy=False)


@register("HsvToRgb")
class HsvToRgb(_Wheel):
    """Turn hue, saturation and value into RGB floats, all in 0..1.

    Args:
        is_hwc: Whether a bare array is (H, W, C), or else (C, H, W). It is ignored when earlier
            steps have settled the layout.
    """

    is_hwc: bool = False

    def apply(self, image: Array, rng: Rng) -> Array:
        return hsv.to_rgb(as_floats(image)).astype(image.dtype, copy=False)
