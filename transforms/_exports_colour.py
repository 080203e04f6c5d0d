"""Exports."""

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
    "AdjustBrightness",
    "AdjustContrast",
    "AdjustGamma",
    "AdjustHue",
    "AdjustSaturation",
    "AdjustSharpness",
    "AutoContrast",
    "ColorJitter",
    "Equalize",
    "Invert",
    "Posterize",
    "RandomAdjustSharpness",
    "RandomAutocontrast",
    "RandomColor",
    "RandomEqualize",
    "RandomInvert",
    "RandomLighting",
    "RandomPhotometricDistort",
    "RandomPosterize",
    "RandomSharpness",
    "RandomSolarize",
    "Solarize",
]
