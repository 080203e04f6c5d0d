"""Exports."""

from pixelmill.transforms.ops.blur import BoxBlur
from pixelmill.transforms.ops.degrade import (
    CoarseDropout,
    RandomBrightnessContrast,
    RandomGamma,
    RandomHsvShift,
)
from pixelmill.transforms.ops.filtering import FilterBoxes
from pixelmill.transforms.ops.intake import DecodeIfNeeded, Identity, PILToTensor, ToImage
from pixelmill.transforms.ops.points import WithPointList
from pixelmill.transforms.ops.stretch import RandomAffineXY, ResizeToFit

__all__ = [
    "BoxBlur",
    "CoarseDropout",
    "DecodeIfNeeded",
    "FilterBoxes",
    "Identity",
    "PILToTensor",
    "RandomAffineXY",
    "RandomBrightnessContrast",
    "RandomGamma",
    "RandomHsvShift",
    "ResizeToFit",
    "ToImage",
    "WithPointList",
]
