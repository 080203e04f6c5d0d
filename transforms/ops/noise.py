"""Sensor noise, low resolution and compression artefacts."""

from dataclasses import KW_ONLY
from typing import Annotated, Literal

import numpy as np

from pixelmill.transforms import kernels
from pixelmill.transforms.core.errors import SpecError
from pixelmill.transforms.core.moves import Scale
from pixelmill.transforms.core.params import Between, Interval, NonNegative
from pixelmill.transforms.core.rng import Rng
from pixelmill.transforms.core.spec import Array, Spec
from pixelmill.transforms.engine.tensor_op import TensorOp
from pixelmill.transforms.ops.bases.image import BYTES, ImageOp, drawn, drawn_whole
from pixelmill.transforms.ops.bases.operation import register
from pixelmill.transforms.pixels import opencv
from pixelmill.transforms.pixels.levels import clipped, white

Quality = Annotated[int, Between(1, 100)]
_Factor = Annotated[float, Between(0, 1, strict=True)]
_Filter = Literal["nearest", "bilinear", "bicubic", "box", "lanczos"]
_JPEG_SIDE = 65500


@register("GaussianNoise")
class GaussianNoise(ImageOp):
    """Add normal noise to each value.

    Args:
        mean: The noise's mean as a share of white, whatever the dtype, or a range to draw it from.
        sigma: Its standard deviation as a share of white, or a range.
        clip: Whether to keep values between black and white. Otherwise floats may leave 0..1, and
            whole numbers wrap round.
    """

    mean: float | Interval[float] = 0.0
    sigma: NonNegative | Interval[NonNegative] = 0.1
    clip: bool = True

    def _with_range(self, spec: Spec) -> Spec:
        return super()._with_range(spec) if self.clip else spec

    def apply(self, image: Array, rng: Rng) -> Array:
        mean, sigma = drawn(self.mean, rng), drawn(self.sigma, rng)
        noise = rng.standard_normal(image.shape)
        noise *= sigma * white(image.dtype)
        noise += mean * white(image.dtype)
        if image.dtype == np.uint8:
            out = np.empty_like(image)
            kernels.noise.add(image.ravel(), noise.ravel(), self.clip, out.ravel())
            return out
        noisy = image + (noise if image.dtype.kind == "f" else noise.astype(np.int64))
        return clipped(noisy, image) if self.clip else noisy.astype(image.dtype, copy=False)


@register("Downscale")
class Downscale(ImageOp):
    """Lose detail by shrinking the image and enlarging it again. Masks and boxes are left alone.

    The pixels are OpenCV's, so every filter but "nearest" needs the `opencv` extra.

    Args:
        scale: The factor that the sides shrink by, or a range to draw it from.
        down: The filter that shrinks: "nearest", "bilinear", "bicubic", "box" or "lanczos".
        up: The filter that enlarges.
    """

    scale: _Factor | Interval[_Factor] = 0.25
    _: KW_ONLY
    down: _Filter = "nearest"
    up: _Filter = "nearest"

    @property
    def is_random(self) -> bool:
        return isinstance(self.scale, tuple)

    def build(self) -> TensorOp:
        if self.down != "nearest" or self.up != "nearest":
            opencv.library()  # so that a missing extra shows before any data is read
        return super().build()

    def apply(self, image: Array, rng: Rng) -> Array:
        factor, size = drawn(self.scale, rng), image.shape[:2]
        rows, columns = (round(side * factor) for side in size)
        shrinking = Scale(max(rows, 1), max(columns, 1), self.down)
        small = opencv.resize(image[None], shrinking, factor if rows and columns else 0)
        large = opencv.resize(small, Scale(size[0], size[1], self.up))[0]
        return clipped(large, image) if image.dtype.kind == "f" else large


@register("JPEG")
class JPEG(ImageOp):
    """Compress a uint8 image as a JPEG, and decode it again.

    Args:
        quality: From 1 to 100, or a range to draw it from.
    """

    _dtypes = BYTES
    _channels = (1, 3)

    quality: Quality | Interval[Quality]

    @property
    def is_random(self) -> bool:
        return isinstance(self.quality, tuple)

    def apply(self, image: Array, rng: Rng) -> Array:
        import imagecodecs
        import simplejpeg

        quality = drawn_whole(self.quality, rng)
        if max(image.shape) > _JPEG_SIDE:
            raise SpecError(f"a JPEG has at most {_JPEG_SIDE} pixels a side; got {image.shape[:2]}")
        # simplejpeg's encoder always takes the fast DCT, whose pixels are not Pillow's.
        data = imagecodecs.jpeg8_encode(image, quality, subsampling="420", optimize=False)
        return np.asarray(simplejpeg.decode_jpeg(data, "RGB" if image.shape[2] == 3 else "GRAY"))
