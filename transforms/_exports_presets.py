"""Exports."""

from pixelmill.transforms.ops.blur import BoxBlur
from pixelmill.transforms.ops.degrade import (
    CoarseDropout,
    RandomBrightnessContrast,
    RandomGamma,
    RandomHsvShift,
)
from pixelmill.transforms.ops.filtering import FilterBoxes
from pixelmill.transforms.ops.intake import DecodeIfNeeded, ToImage
from pixelmill.transforms.ops.points import WithPointList
from pixelmill.transforms.ops.stretch import RandomAffineXY, ResizeToFit

__all__ = [
    "BoxBlur",
    "CoarseDropout",
    "DecodeIfNeeded",
    "FilterBoxes",
    "RandomAffineXY",
    "RandomBrightnessContrast",
    "RandomGamma",
    "RandomHsvShift",
    "ResizeToFit",
    "ToImage",
    "WithPointList",
]
