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
    RandomApply,
    RandomChoice,
    RandomOrder,
    RandomSelectSubpolicy,
    UniformAugment,
    Views,
)
from pixelmill.transforms.ops.labels import ExtractFeatures, OneHot
from pixelmill.transforms.ops.mixing import CutMix, MixUp
from pixelmill.transforms.spec import broadcast_shapes

__all__ = [
    "Add",
    "AssignAdd",
    "BatchOp",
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
    "RandomApply",
    "RandomChoice",
    "RandomOrder",
    "RandomSelectSubpolicy",
    "Slice",
    "Subtract",
    "UniformAugment",
    "Unique",
    "Views",
    "broadcast_shapes",
]
