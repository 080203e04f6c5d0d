"""Exports."""

from pixelmill.transforms.moves import Displace, Warp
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
    "RandomAffine",
    "RandomRotate90",
    "RandomRotation",
    "Rotate",
    "Warp",
]
