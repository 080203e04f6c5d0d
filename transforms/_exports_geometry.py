"""Exports."""

from pixelmill.transforms.moves import Displace, Warp
from pixelmill.transforms.ops.crop import ResizedCrop
from pixelmill.transforms.ops.distort import ElasticTransform, Perspective, RandomPerspective
from pixelmill.transforms.ops.multicrop import FiveCrop, SlicePatches, TenCrop
from pixelmill.transforms.ops.pad import PadToSize, RandomZoomOut
from pixelmill.transforms.ops.resize import Letterbox, RandomResize, RandomShortestSize, ScaleJitter
from pixelmill.transforms.ops.warp import (
    Affine,
    RandomAffine,
    RandomRotate90,
    RandomRotation,
    Rotate,
)

__all__ = [
    "Affine",
    "Displace",
    "ElasticTransform",
    "FiveCrop",
    "Letterbox",
    "PadToSize",
    "Perspective",
    "RandomAffine",
    "RandomPerspective",
    "RandomResize",
    "RandomRotate90",
    "RandomRotation",
    "RandomShortestSize",
    "RandomZoomOut",
    "ResizedCrop",
    "Rotate",
    "ScaleJitter",
    "SlicePatches",
    "TenCrop",
    "Warp",
]
