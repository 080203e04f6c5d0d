"""Exports."""

from pixelmill.transforms.bases.batch import BatchOp
from pixelmill.transforms.ops.arithmetic import (
    Add,
    AssignAdd,
    Divide,
    L2Normalize,
    Multiply,
    Subtract,
)
from pixelmill.transforms.ops.arrays import (
    Concatenate,
    Duplicate,
    Fill,
    Mask,
    PadEnd,
    Slice,
    Unique,
)
from pixelmill.transforms.ops.containers import (
    ByChannels,
    RandomApply,
    RandomChoice,
    RandomOrder,
    RandomSelectSubpolicy,
    UniformAugment,
    Views,
)
from pixelmill.transforms.ops.labels import ExtractFeatures, OneHot
from pixelmill.transforms.ops.mixing import CutMix, MixUp
from pixelmill.transforms.ops.policies import AugMix, AutoAugment, RandAugment, TrivialAugmentWide
from pixelmill.transforms.ops.shapes import Reshape, Unstack
from pixelmill.transforms.ops.timm_policy import TimmRandAugment
from pixelmill.transforms.spec import broadcast_shapes

__all__ = [
    "Add",
    "AssignAdd",
    "AugMix",
    "AutoAugment",
    "BatchOp",
    "ByChannels",
    "Concatenate",
    "CutMix",
    "Divide",
    "Duplicate",
    "ExtractFeatures",
    "Fill",
    "L2Normalize",
    "Mask",
    "MixUp",
    "Multiply",
    "OneHot",
    "PadEnd",
    "RandAugment",
    "RandomApply",
    "RandomChoice",
    "RandomOrder",
    "RandomSelectSubpolicy",
    "Reshape",
    "Slice",
    "Subtract",
    "TimmRandAugment",
    "TrivialAugmentWide",
    "UniformAugment",
    "Unique",
    "Unstack",
    "Views",
    "broadcast_shapes",
]
