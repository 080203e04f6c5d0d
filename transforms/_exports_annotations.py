"""Exports."""

from pixelmill.transforms.ops.boxes import (
    BoundingBoxAugment,
    ConvertBoundingBoxFormat,
    RandomIoUCrop,
    SanitizeBoundingBoxes,
)
from pixelmill.transforms.ops.mosaic import Mosaic
from pixelmill.transforms.trace import Trace

__all__ = [
    "BoundingBoxAugment",
    "ConvertBoundingBoxFormat",
    "Mosaic",
    "RandomIoUCrop",
    "SanitizeBoundingBoxes",
    "Trace",
]
