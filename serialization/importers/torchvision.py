"""torchvision's v1 and v2 transforms, and the presets of its model weights."""

import enum
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from pixelmill import transforms as T
from pixelmill.serialization.importers import assembly, timm_transforms
from pixelmill.serialization.importers.assembly import Ops
from pixelmill.serialization.importers.entry import Entry
from pixelmill.transforms.core.errors import FormatError, brief, warn
from pixelmill.transforms.ops.imported import DecodeIfNeeded

_RESIZES = ("RandomResize", "RandomResizedCrop", "RandomShortestSize", "Resize", "ScaleJitter")
# Our ops of these names have the same fields as torchvision's have attributes.
_ALIKE = (
    *_RESIZES,
    "AugMix", "AutoAugment", "CenterCrop", "ColorJitter", "ConvertImageDtype", "ElasticTransform",
    "FiveCrop", "GaussianBlur", "GaussianNoise", "Grayscale", "JPEG", "LinearTransformation", "Pad",
    "RGB", "RandAugment", "RandomAdjustSharpness", "RandomAffine", "RandomAutocontrast",
    "RandomChannelPermutation", "RandomEqualize", "RandomGrayscale", "RandomHorizontalFlip",
    "RandomInvert", "RandomPerspective", "RandomPhotometricDistort", "RandomPosterize",
    "RandomRotation", "RandomSolarize", "RandomVerticalFlip", "RandomZoomOut", "TenCrop",
    "TrivialAugmentWide",
)  # fmt: skip
_CONVERSIONS = ("ToTensor", "ToImage", "PILToTensor", "MaybeToTensor", "MaybePILToTensor")
_CASTS = ("ToDtype", "ConvertImageDtype")
_NEED_TENSORS = (
    *_CASTS, "CutMix", "GaussianNoise", "LinearTransformation", "MixUp", "Normalize",
    "RandomErasing",
)  # fmt: skip
_PRESETS = ("ImageClassification", "SemanticSegmentation", "ObjectDetection")


def from_torchvision(transform: Any, *, exif: bool = False) -> T.Pipeline:
    """Return the pipeline for a v1 or v2 transform, or for a preset: `weights.transforms()`.

    It takes Pillow images and arrays as they stand, and reads files as RGB, as torchvision's
    datasets do. Arrays are HWC, unless the transform works only on tensors.

    Args:
        transform: A transform, a `Compose` of them, or a preset.
        exif: Whether files are turned upright. torchvision keeps their stored orientation.
    """
    if isinstance(transform, enum.Enum):
        transform = getattr(transform, "transforms", transform)
    maker = transform.func if isinstance(transform, partial) else transform
    if isinstance(maker, type) and maker.__module__ == "torchvision.transforms._presets":
        transform = transform()
    names = _names(transform)
    # A chain that needs tensors and makes none must be given them.
    tensors = not set(names) & {*_CONVERSIONS} and bool(set(names) & {*_NEED_TENSORS})
    chain = _Chain(tensors)
    ops = chain.translate(transform, "")
    if names[0] in timm_transforms.ON_BATCHES:
        return assembly.assemble(ops)
    if names[0] in _PRESETS[:2]:
        channels = len(assembly.per_channel(transform.mean))
        ops.insert(0, assembly.decode(channels, exif=exif))
    elif not tensors:
        ops.insert(0, DecodeIfNeeded(exif=exif or "tiff"))
    else:
        # If it starts from bytes, as torchvision.io gives them, it can start from files.
        files = [DecodeIfNeeded(exif=exif or "tiff")] if set(names) & {*_CASTS} else []
        ops[:0] = [*files, T.ToImage(is_hwc=False)]
    return assembly.assemble(ops, mask_fill=next(iter(chain.mask_fills), 0))


def _library(transform: Any) -> str:
    return str(type(transform).__module__).partition(".")[0]


def _name(transform: Any) -> str:
    """Return a class's bare name if it is the library's own. A subclass may do anything."""
    if isinstance(transform, list | tuple):
        return "Compose"
    kind = transform if hasattr(transform, "__qualname__") else type(transform)
    if _library(transform) in ("torch", "torchvision", "timm") and kind is not transform:
        return str(kind.__name__)
    return f"{kind.__module__}.{kind.__qualname__}"


def _children(transform: Any) -> list[Any]:
    if isinstance(transform, list | tuple) or _name(transform) == "Sequential":
        return list(transform)
    inner = getattr(transform, "transforms", None) if _name(transform) in _CONTAINERS else []
    if not isinstance(inner, Iterable):
        raise FormatError(f"{_name(transform)}: transforms must be a list; got {brief(inner)}")
    return list(inner)


def _names(transform: Any) -> list[str]:
    return [_name(transform), *(name for child in _children(transform) for name in _names(child))]


@dataclass
class _Chain:
    """What the steps so far have settled. torchvision resizes tensors and images differently."""

    tensors: bool
    mask_fills: set[float] = field(default_factory=set)

    def translate(self, transform: Any, place: str) -> Ops:
        attributes = getattr(transform, "__dict__", {})
        params = {key: value for key, value in attributes.items() if not key.startswith("_")}
        if _name(transform) in timm_transforms.ON_BATCHES:
            params["mixup_enabled"] = transform.mixup_enabled  # which may be a property
        entry = Entry(_name(transform), params, place)
        with entry.translating():
            entry.ignore("training", "inplace", "transforms")
            if entry.name in _CONTAINERS:
                inner = f"{place}.transforms".lstrip(".")
                children = enumerate(_children(transform))
                parts = [self.translate(child, f"{inner}[{n}]") for n, child in children]
                return _CONTAINERS[entry.name](entry, parts)
            if entry.name == "Lambda" or not isinstance(attributes, dict) or "." in entry.name:
                raise entry.error(
                    "only torchvision's own transforms can be carried over, and no code of yours. "
                    "Import the steps round it, and write this one as an op or a T.Lambda."
                )
            # Some of timm's classes have the names of torchvision's, and other meanings.
            if _library(transform) == "timm" and not entry.name.startswith("Maybe"):
                ops: Ops = entry.look_up(timm_transforms.TRANSFORMS, "timm transform")(entry)
            else:
                ops = entry.look_up(_STEPS, "transform")(self, entry, transform)
        return ops

    def fields(self, entry: Entry, op: type[T.Operation]) -> dict[str, Any]:
        """Return those of an op's fields that the transform has too."""
        given = {key: entry[key] for key in op.__dataclass_fields__ if key in entry}
        if isinstance(given.get("fill"), Mapping):
            given["fill"] = self._fill(entry, given["fill"])
        if op.name in _RESIZES:
            given |= self.resizing(entry)
        return given

    def resizing(self, entry: Entry) -> dict[str, Any]:
        """Return the fields that say how to resample."""
        mode, antialias = entry["interpolation"], entry.get("antialias", True)
        rules = {"interpolation": mode, "pass_order": assembly.pillow_pass_order()}
        if not self.tensors:
            return rules | {"antialias": True}  # Pillow has no other way
        # Nearest on a tensor rounds down, as OpenCV's does, and does not look at pixel centres.
        floors = getattr(mode, "value", mode) == "nearest"
        arithmetic = "opencv" if floors else "pillow"
        return rules | {
            "antialias": bool(antialias),
            "pass_order": "across",
            "arithmetic": arithmetic,
        }

    def _fill(self, entry: Entry, fills: Mapping[Any, Any]) -> Any:
        by_name = {getattr(kind, "__name__", kind): fill for kind, fill in fills.items()}
        others = by_name.get("others", 0)
        self.mask_fills.add(by_name.get("Mask", others) or 0)
        if len(self.mask_fills) > 1:
            raise entry.error(f"a pipeline has one fill for masks; got {sorted(self.mask_fills)}")
        return by_name.get("Image", by_name.get("Tensor", others))


def _alike(chain: _Chain, entry: Entry, transform: Any) -> Ops:
    op = getattr(T, entry.name)
    entry.ignore("policies")  # v1 lists the steps of the policy that it names
    return [op(**chain.fields(entry, op))]


def _convert(chain: _Chain, entry: Entry, transform: Any) -> Ops:
    was_tensor, chain.tensors = chain.tensors, True
    if was_tensor:
        return []
    return [T.ToTensor() if entry.name in ("ToTensor", "MaybeToTensor") else T.ToImage()]


def _to_pillow(chain: _Chain, entry: Entry, transform: Any) -> Ops:
    entry.only("mode", None, "RGB", "L")
    if chain.tensors:
        raise entry.error("can be carried over only before the image has become a tensor")
    return [T.ToDtype("uint8", scale=True)]


def _to_dtype(chain: _Chain, entry: Entry, transform: Any) -> Ops:
    dtype, scale = entry["dtype"], entry["scale"]
    if isinstance(dtype, Mapping):
        by_name = {getattr(kind, "__name__", kind): value for kind, value in dtype.items()}
        dtype = by_name.pop("Image", by_name.get("others"))
        if any(by_name.values()):
            warn("ToDtype is carried over for images alone: masks keep their dtype.")
    # torchvision lets a Pillow image through unchanged, but this step alone can only mean tensors.
    return [] if dtype is None else [T.ToDtype(dtype, scale)]


def _random_crop(chain: _Chain, entry: Entry, transform: Any) -> Ops:
    given = chain.fields(entry, T.RandomCrop)
    if given["padding"] and ".v2." in type(transform).__module__:
        left, right, top, bottom = given["padding"]
        given["padding"] = left, top, right, bottom
    return [T.RandomCrop(**given)]


def _random_erasing(chain: _Chain, entry: Entry, transform: Any) -> Ops:
    given = chain.fields(entry, T.RandomErasing)
    if given["value"] is None:  # how v2 keeps it
        given["value"] = "random"
    return [T.RandomErasing(**given)]


def _mixing(chain: _Chain, entry: Entry, transform: Any) -> Ops:
    if getattr(transform._labels_getter, "__name__", "") != "_find_labels_default_heuristic":
        raise entry.error("a labels_getter of your own cannot be carried over")
    layout = {"is_hwc": False} if entry.name == "CutMix" else {}
    op = getattr(T, entry.name)
    return [op(**chain.fields(entry, op), **layout)]


def _sanitize(chain: _Chain, entry: Entry, transform: Any) -> Ops:
    entry.only("labels_getter", "default", None)
    return [T.SanitizeBoundingBoxes(entry["min_size"], entry.get("min_area", 1.0))]


def _box_format(chain: _Chain, entry: Entry, transform: Any) -> Ops:
    return [T.ConvertBoundingBoxFormat(entry["format"])]


def _iou_crop(chain: _Chain, entry: Entry, transform: Any) -> Ops:
    return [
        T.RandomIoUCrop(**chain.fields(entry, T.RandomIoUCrop), sampler_options=entry["options"])
    ]


def _clamp(chain: _Chain, entry: Entry, transform: Any) -> Ops:
    entry.only("clamping_mode", "auto", "soft", "hard")  # alike for upright boxes
    return [T.Pad(0)]  # any geometric op clips


def _preset(chain: _Chain, entry: Entry, transform: Any) -> Ops:
    ops: Ops = []
    if "resize_size" in entry:
        rules = chain.resizing(entry)
        ops += [T.Resize(size, **rules) for size in [entry["resize_size"]] if size]
    if "crop_size" in entry:
        ops.append(T.CenterCrop(entry["crop_size"]))
    chain.tensors = True
    ops.append(T.ToTensor())
    return [*ops, assembly.normalize(entry["mean"], entry["std"])] if "mean" in entry else ops


def _joined(parts: list[Ops]) -> Ops:
    return [op for ops in parts for op in ops]


def _each(parts: list[Ops]) -> Ops:
    return [assembly.one_op(ops) for ops in parts]


_CONTAINERS: dict[str, Callable[[Entry, list[Ops]], Ops]] = {
    "Compose": lambda entry, parts: _joined(parts),
    "Sequential": lambda entry, parts: _joined(parts),
    "RandomApply": lambda entry, parts: [T.RandomApply(_each(parts), entry["p"])],
    "RandomChoice": lambda entry, parts: [T.RandomChoice(_each(parts), entry["p"])],
    "RandomOrder": lambda entry, parts: [T.RandomOrder(_each(parts))],
}
_STEPS: dict[str, Callable[[_Chain, Entry, Any], Ops]] = {
    **dict.fromkeys(_ALIKE, _alike),
    **dict.fromkeys(_CONVERSIONS, _convert),
    **dict.fromkeys(_PRESETS, _preset),
    **dict.fromkeys(["Identity", "ToPureTensor"], lambda *_: []),
    **dict.fromkeys(["CutMix", "MixUp"], _mixing),
    "ClampBoundingBoxes": _clamp,
    "ConvertBoundingBoxFormat": _box_format,
    "Normalize": lambda _, entry, __: [
        assembly.normalize(entry["mean"], entry["std"], is_hwc=False)
    ],
    "RandomCrop": _random_crop,
    "RandomErasing": _random_erasing,
    "RandomIoUCrop": _iou_crop,
    "SanitizeBoundingBoxes": _sanitize,
    "ToDtype": _to_dtype,
    "ToPILImage": _to_pillow,
}
