"""Ops, their specs, and the pipelines that chain them."""

from pixelmill.transforms.core import old_names as _old_names
from pixelmill.transforms.core import pickling as _pickling
from pixelmill.transforms.core import signatures as _signatures
from pixelmill.transforms.core.errors import DataError, ParameterError, PixelmillError, SpecError
from pixelmill.transforms.core.moves import Displace, Flip, Scale, Warp, Window
from pixelmill.transforms.core.pickling import restore
from pixelmill.transforms.core.rng import Rng
from pixelmill.transforms.core.spec import Spec, broadcast_shapes
from pixelmill.transforms.engine.map_back import map_back
from pixelmill.transforms.engine.stitching import Stitcher
from pixelmill.transforms.engine.tensor_op import TensorOp
from pixelmill.transforms.engine.trace import Trace
from pixelmill.transforms.ops import (  # for their ops
    imported,
    imported_effects,
    imported_outputs,
    imported_points,
    imported_sizes,
    imported_timm,
    imported_wrapped,
)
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
    Reshape,
    Slice,
    Unique,
)
from pixelmill.transforms.ops.bases.batch import BatchOp
from pixelmill.transforms.ops.bases.combine import CombineOp
from pixelmill.transforms.ops.bases.geometric import GeometricOp
from pixelmill.transforms.ops.bases.operation import Operation, register
from pixelmill.transforms.ops.bases.sample import SampleOp
from pixelmill.transforms.ops.bases.value import ValueOp
from pixelmill.transforms.ops.blur import BoxBlur, GaussianBlur, MedianBlur, MotionBlur, Sharpen
from pixelmill.transforms.ops.boxes import (
    BoundingBoxAugment,
    ConvertBoundingBoxFormat,
    RandomIoUCrop,
    SanitizeBoundingBoxes,
)
from pixelmill.transforms.ops.buckets import ResizeToBucket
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
    RandomHsvGain,
    RandomHsvShift,
    RandomPhotometricDistort,
)
from pixelmill.transforms.ops.containers import (
    Identity,
    Lambda,
    RandomApply,
    RandomChoice,
    RandomOrder,
    RandomSelectSubpolicy,
    UniformAugment,
    Views,
)
from pixelmill.transforms.ops.contract import check_op
from pixelmill.transforms.ops.contrast import (
    CLAHE,
    AdjustContrast,
    AutoContrast,
    Equalize,
    RandomAutocontrast,
    RandomEqualize,
)
from pixelmill.transforms.ops.convert import ConvertImageDtype, ToDtype, TypeCast
from pixelmill.transforms.ops.crop import (
    CenterCrop,
    Crop,
    RandomCrop,
    RandomResizedCrop,
    ResizedCrop,
)
from pixelmill.transforms.ops.crop_to_box import CropToBox
from pixelmill.transforms.ops.decode import Decode
from pixelmill.transforms.ops.device import ToDevice, ToTorch
from pixelmill.transforms.ops.distort import ElasticTransform, Perspective, RandomPerspective
from pixelmill.transforms.ops.erase import CoarseDropout, CutOut, Erase, GridDropout, RandomErasing
from pixelmill.transforms.ops.fit import Letterbox, ResizeToFit
from pixelmill.transforms.ops.flip import (
    HorizontalFlip,
    RandomHorizontalFlip,
    RandomVerticalFlip,
    VerticalFlip,
)
from pixelmill.transforms.ops.keep_geometry import KeepGeometry
from pixelmill.transforms.ops.labels import ExtractFeatures, OneHot
from pixelmill.transforms.ops.layout import HWC2CHW, PILToTensor, ToImage, ToTensor
from pixelmill.transforms.ops.lens import ElasticDistortion, GridDistortion, OpticalDistortion
from pixelmill.transforms.ops.masks import RemapMask, WithMaskFill
from pixelmill.transforms.ops.mixing import CutMix, MixUp
from pixelmill.transforms.ops.mosaic import Mosaic
from pixelmill.transforms.ops.multicrop import FiveCrop, SlicePatches, TenCrop
from pixelmill.transforms.ops.noise import JPEG, Downscale, GaussianNoise
from pixelmill.transforms.ops.normalize import (
    LinearTransformation,
    Normalize,
    NormalizePad,
    Rescale,
)
from pixelmill.transforms.ops.outlines import DrawMasks, FitBoxes
from pixelmill.transforms.ops.overlay import Blend, CopyPaste
from pixelmill.transforms.ops.pad import CropAndPad, Pad, PadToSize, RandomZoomOut
from pixelmill.transforms.ops.patch_count import count_patches
from pixelmill.transforms.ops.patches import CutPatches, ResizeToPatchBudget
from pixelmill.transforms.ops.pipeline import Pipeline
from pixelmill.transforms.ops.policies import AugMix, AutoAugment, RandAugment, TrivialAugmentWide
from pixelmill.transforms.ops.resize import (
    RandomResize,
    RandomShortestSize,
    Resize,
    ScaleJitter,
)
from pixelmill.transforms.ops.safe_crops import (
    BBoxSafeRandomCrop,
    CropNonEmptyMaskIfExists,
    RandomSizedBBoxSafeCrop,
)
from pixelmill.transforms.ops.schedule import RandomBatchResize, Schedule
from pixelmill.transforms.ops.sharpness import (
    AdjustSharpness,
    RandomAdjustSharpness,
    RandomSharpness,
)
from pixelmill.transforms.ops.tiles import CutTiles
from pixelmill.transforms.ops.timm_policy import TimmRandAugment
from pixelmill.transforms.ops.tone import (
    AdjustBrightness,
    AdjustGamma,
    Invert,
    Posterize,
    RandomBrightnessContrast,
    RandomGamma,
    RandomInvert,
    RandomLighting,
    RandomPosterize,
    RandomSolarize,
    Solarize,
)
from pixelmill.transforms.ops.warp import (
    Affine,
    RandomAffine,
    RandomRotate90,
    RandomRotation,
    RandomWarp,
    Rotate,
)

Compose = Pipeline
del imported, imported_effects, imported_outputs, imported_points, imported_sizes, imported_timm
del imported_wrapped

__all__ = [
    "CLAHE",
    "HWC2CHW",
    "JPEG",
    "RGB",
    "Add",
    "AdjustBrightness",
    "AdjustContrast",
    "AdjustGamma",
    "AdjustHue",
    "AdjustSaturation",
    "AdjustSharpness",
    "Affine",
    "AssignAdd",
    "AugMix",
    "AutoAugment",
    "AutoContrast",
    "BBoxSafeRandomCrop",
    "BatchOp",
    "Blend",
    "BoundingBoxAugment",
    "BoxBlur",
    "CenterCrop",
    "CoarseDropout",
    "ColorJitter",
    "CombineOp",
    "Compose",
    "Concatenate",
    "ConvertBoundingBoxFormat",
    "ConvertColor",
    "ConvertImageDtype",
    "CopyPaste",
    "Crop",
    "CropAndPad",
    "CropNonEmptyMaskIfExists",
    "CropToBox",
    "CutMix",
    "CutOut",
    "CutPatches",
    "CutTiles",
    "DataError",
    "Decode",
    "Displace",
    "Divide",
    "Downscale",
    "DrawMasks",
    "Duplicate",
    "ElasticDistortion",
    "ElasticTransform",
    "Equalize",
    "Erase",
    "ExtractFeatures",
    "Fill",
    "FitBoxes",
    "FiveCrop",
    "Flip",
    "GaussianBlur",
    "GaussianNoise",
    "GeometricOp",
    "Grayscale",
    "GridDistortion",
    "GridDropout",
    "HorizontalFlip",
    "HsvToRgb",
    "Identity",
    "Invert",
    "KeepGeometry",
    "L2Normalize",
    "Lambda",
    "Letterbox",
    "LinearTransformation",
    "Mask",
    "MedianBlur",
    "MixUp",
    "Mosaic",
    "MotionBlur",
    "Multiply",
    "Normalize",
    "NormalizePad",
    "OneHot",
    "Operation",
    "OpticalDistortion",
    "PILToTensor",
    "Pad",
    "PadEnd",
    "PadToSize",
    "ParameterError",
    "Perspective",
    "Pipeline",
    "PixelmillError",
    "Posterize",
    "RandAugment",
    "RandomAdjustSharpness",
    "RandomAffine",
    "RandomApply",
    "RandomAutocontrast",
    "RandomBatchResize",
    "RandomBrightnessContrast",
    "RandomChannelPermutation",
    "RandomChoice",
    "RandomColor",
    "RandomCrop",
    "RandomEqualize",
    "RandomErasing",
    "RandomGamma",
    "RandomGrayscale",
    "RandomHorizontalFlip",
    "RandomHsvGain",
    "RandomHsvShift",
    "RandomInvert",
    "RandomIoUCrop",
    "RandomLighting",
    "RandomOrder",
    "RandomPerspective",
    "RandomPhotometricDistort",
    "RandomPosterize",
    "RandomResize",
    "RandomResizedCrop",
    "RandomRotate90",
    "RandomRotation",
    "RandomSelectSubpolicy",
    "RandomSharpness",
    "RandomShortestSize",
    "RandomSizedBBoxSafeCrop",
    "RandomSolarize",
    "RandomVerticalFlip",
    "RandomWarp",
    "RandomZoomOut",
    "RemapMask",
    "Rescale",
    "Reshape",
    "Resize",
    "ResizeToBucket",
    "ResizeToFit",
    "ResizeToPatchBudget",
    "ResizedCrop",
    "RgbToHsv",
    "Rng",
    "Rotate",
    "SampleOp",
    "SanitizeBoundingBoxes",
    "Scale",
    "ScaleJitter",
    "Schedule",
    "Sharpen",
    "Slice",
    "SlicePatches",
    "Solarize",
    "Spec",
    "SpecError",
    "Stitcher",
    "Subtract",
    "TenCrop",
    "TensorOp",
    "TimmRandAugment",
    "ToDevice",
    "ToDtype",
    "ToImage",
    "ToTensor",
    "ToTorch",
    "Trace",
    "TrivialAugmentWide",
    "TypeCast",
    "UniformAugment",
    "Unique",
    "ValueOp",
    "VerticalFlip",
    "Views",
    "Warp",
    "Window",
    "WithMaskFill",
    "broadcast_shapes",
    "check_op",
    "count_patches",
    "map_back",
    "register",
    "restore",
]

_pickling.pickle_exports(__name__)
_old_names.install_old_names(__name__)
_signatures.tidy_exports(__name__)
