"""Ops, their specs, and the pipelines that chain them."""

from pixelmill.transforms.bases.geometric import GeometricOp
from pixelmill.transforms.bases.value import ValueOp
from pixelmill.transforms.contract import check_op
from pixelmill.transforms.errors import DataError, ParameterError, PixelmillError, SpecError
from pixelmill.transforms.moves import Flip, Scale, Window
from pixelmill.transforms.operation import Operation, register
from pixelmill.transforms.ops.convert import HWC2CHW, ToTensor, TypeCast
from pixelmill.transforms.ops.crop import CenterCrop, Crop, RandomCrop, RandomResizedCrop
from pixelmill.transforms.ops.decode import Decode
from pixelmill.transforms.ops.flip import (
    HorizontalFlip,
    RandomHorizontalFlip,
    RandomVerticalFlip,
    VerticalFlip,
)
from pixelmill.transforms.ops.function import Lambda
from pixelmill.transforms.ops.normalize import Normalize, Rescale
from pixelmill.transforms.ops.pad import Pad
from pixelmill.transforms.ops.resize import Resize
from pixelmill.transforms.pipeline import Pipeline
from pixelmill.transforms.rng import Rng
from pixelmill.transforms.runner import TensorOp
from pixelmill.transforms.spec import Spec

Compose = Pipeline

__all__ = [
    "HWC2CHW",
    "CenterCrop",
    "Compose",
    "Crop",
    "DataError",
    "Decode",
    "Flip",
    "GeometricOp",
    "HorizontalFlip",
    "Lambda",
    "Normalize",
    "Operation",
    "Pad",
    "ParameterError",
    "Pipeline",
    "PixelmillError",
    "RandomCrop",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "RandomVerticalFlip",
    "Rescale",
    "Resize",
    "Rng",
    "Scale",
    "Spec",
    "SpecError",
    "TensorOp",
    "ToTensor",
    "TypeCast",
    "ValueOp",
    "VerticalFlip",
    "Window",
    "check_op",
    "register",
]

from pixelmill.transforms._exports_annotations import *  # noqa: E402, F403
from pixelmill.transforms._exports_colour import *  # noqa: E402, F403
from pixelmill.transforms._exports_devices import *  # noqa: E402, F403
from pixelmill.transforms._exports_geometry import *  # noqa: E402, F403
from pixelmill.transforms._exports_presets import *  # noqa: E402, F403
from pixelmill.transforms._exports_tensor import *  # noqa: E402, F403
