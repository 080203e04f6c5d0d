"""Exports."""

from pixelmill.transforms.ops.blur import GaussianBlur, MedianBlur, MotionBlur
from pixelmill.transforms.ops.channels import (
    RGB,
    ConvertColor,
    Grayscale,
    HsvToRgb,
    RandomChannelPermutation,
    RandomGrayscale,
    RgbToHsv,
)
from pixelmill.transforms.ops.color import (
    AdjustHue,
    AdjustSaturation,
    ColorJitter,
    RandomColor,
    RandomPhotometricDistort,
)
from pixelmill.transforms.ops.contrast import (
    AdjustContrast,
    AutoContrast,
    Equalize,
    RandomAutocontrast,
    RandomEqualize,
)
from pixelmill.transforms.ops.convert import ConvertImageDtype, ToDtype
from pixelmill.transforms.ops.equalize import CLAHE
from pixelmill.transforms.ops.erase import CutOut, Erase, RandomErasing
from pixelmill.transforms.ops.noise import JPEG, GaussianNoise
from pixelmill.transforms.ops.normalize import LinearTransformation, NormalizePad
from pixelmill.transforms.ops.sharpness import (
    AdjustSharpness,
    RandomAdjustSharpness,
    RandomSharpness,
)
from pixelmill.transforms.ops.tone import (
    AdjustBrightness,
    AdjustGamma,
    Invert,
    Posterize,
    RandomInvert,
    RandomLighting,
    RandomPosterize,
    RandomSolarize,
    Solarize,
)

__all__ = [
    "CLAHE",
    "JPEG",
    "RGB",
    "AdjustBrightness",
    "AdjustContrast",
    "AdjustGamma",
    "AdjustHue",
    "AdjustSaturation",
    "AdjustSharpness",
    "AutoContrast",
    "ColorJitter",
    "ConvertColor",
    "ConvertImageDtype",
    "CutOut",
    "Equalize",
    "Erase",
    "GaussianBlur",
    "GaussianNoise",
    "Grayscale",
    "HsvToRgb",
    "Invert",
    "LinearTransformation",
    "MedianBlur",
    "MotionBlur",
    "NormalizePad",
    "Posterize",
    "RandomAdjustSharpness",
    "RandomAutocontrast",
    "RandomChannelPermutation",
    "RandomColor",
    "RandomEqualize",
    "RandomErasing",
    "RandomGrayscale",
    "RandomInvert",
    "RandomLighting",
    "RandomPhotometricDistort",
    "RandomPosterize",
    "RandomSharpness",
    "RandomSolarize",
    "RgbToHsv",
    "Solarize",
    "ToDtype",
]
