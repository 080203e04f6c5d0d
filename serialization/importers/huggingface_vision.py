"""The steps of the Hugging Face processors for classifiers, detectors and dense models."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from pixelmill import transforms as T
from pixelmill.serialization.importers.assembly import Ops
from pixelmill.serialization.importers.huggingface_settings import Settings, center_crop
from pixelmill.transforms.ops.imported_outputs import KeepSize, ProcessorOutputs
from pixelmill.transforms.ops.imported_sizes import (
    AdjustedResize,
    AlignLongAxis,
    PadToSquare,
    ResizeByRule,
    Rule,
)

# These processors do not pad, whatever their files ask for.
_WITHOUT_PAD = ("Beit", "MobileNetV2")


def usual_steps(settings: Settings) -> Ops:
    """Return the steps after `Decode` of a processor that has none of its own."""
    if settings.given.get("use_square_size"):
        settings = replace(settings, given={**settings.given, "size": [224, 224]})
    pad = settings.pad() if settings["do_pad"] and settings.family not in _WITHOUT_PAD else []
    return [*settings.resize(), *settings.crop(), *settings.values(), *pad]


def _convnext(settings: Settings) -> Ops:
    ops: Ops = []
    if settings["do_resize"]:
        if (side := settings.sides().get("shortest_edge")) is None:
            raise settings.no_such_size()
        ops = [T.Resize((side, side), **settings.filter)]
        if side < 384:
            ops = [T.Resize(int(side / settings["crop_pct"]), **settings.filter), center_crop(side)]
    return [*ops, *settings.crop(), *settings.values()]


def _segformer(settings: Settings) -> Ops:
    return [*settings.resize(), *settings.values()]


def _detr(settings: Settings) -> Ops:
    if settings["do_pad"] and settings["pad_size"]:
        raise settings.entry.error(
            "pad_size cannot be carried over, as the model would get no pixel_mask. "
            "Remove it, and pad with batch(size, collate='pad')."
        )
    return [*settings.resize(), *settings.values()]


def _with_pixel_mask(settings: Settings) -> Ops:
    return [ProcessorOutputs(["pixel_mask"], "pad"), *settings.pad()]


def _rt_detr(settings: Settings) -> Ops:
    padding = _with_pixel_mask(settings) if settings["do_pad"] else []
    return [*settings.resize(), *settings.values(), *padding]


def _mask2former(settings: Settings) -> Ops:
    settings.entry.ignore("num_labels", "_max_size")
    if settings["do_reduce_labels"]:  # which makes 255 of the background
        settings.entry.only("ignore_index", None, 255)
    multiple = settings.whole("size_divisor") if settings["size_divisor"] else 1
    resize = [AdjustedResize(op, multiple) for op in settings.resize()]
    return [*resize, *settings.values(), *_with_pixel_mask(settings)]


def _sam(settings: Settings) -> Ops:
    settings.entry.ignore("mask_size", "mask_pad_size")  # they size `labels`, which we do not make
    ops: Ops = [KeepSize("original_sizes")]
    if settings["do_resize"]:
        ops.append(ResizeByRule("long-side", settings.longest(), **settings.filter))
    ops += [KeepSize("reshaped_input_sizes"), *settings.crop(), *settings.values()]
    if settings["do_pad"] and not settings["pad_size"]:
        return [*ops, ProcessorOutputs(batching="pad")]
    return [*ops, *(settings.pad() if settings["do_pad"] else []), ProcessorOutputs()]


def _dpt(settings: Settings) -> Ops:
    ops: Ops = []
    if settings["do_resize"]:
        rule: Rule = "least-change" if settings["keep_aspect_ratio"] else "stretch"
        multiple = settings.whole("ensure_multiple_of")
        ops.append(ResizeByRule(rule, settings.exact(), multiple, **settings.filter))
    ops += settings.values()
    if settings["do_pad"] and settings["size_divisor"] is not None:
        ops.append(T.PadToSize(settings.whole("size_divisor"), if_larger="multiple"))
    return ops


def _donut(settings: Settings) -> Ops:
    height, width = settings.exact()
    if not isinstance(settings["size"], Mapping):  # old files list the width first
        height, width = width, height
    ops: Ops = []
    if settings["do_align_long_axis"] and height != width:
        ops.append(AlignLongAxis("portrait" if height > width else "landscape"))
    if settings["do_resize"]:
        ops.append(T.Resize(min(height, width), **settings.filter))
    if settings["do_thumbnail"]:
        # The processor takes Pillow's number for nearest, 0, to mean that none is set.
        rules = settings.filter
        if not settings["resample"]:
            rules["interpolation"] = "bicubic"
        ops.append(ResizeByRule("thumbnail", (height, width), **rules))
    if settings["do_pad"]:
        ops.append(T.PadToSize((height, width)))
    return [*ops, *settings.crop(), *settings.values()]


def _require_floats(settings: Settings) -> None:
    """Refuse to resize bytes with a processor that is written to resize rescaled floats."""
    if settings["do_resize"] and not settings["do_rescale"]:
        raise settings.entry.error(
            "do_rescale=False cannot be carried over, as this processor would then resize bytes "
            "with another library's rounding. Set do_rescale, with a rescale_factor of 1."
        )


def _owlv2(settings: Settings) -> Ops:
    _require_floats(settings)
    ops = [*settings.rescale(), *[PadToSquare("top_left")] * bool(settings["do_pad"])]
    if settings["do_resize"]:
        # The processor has one filter, but turns its smoothing off when `resample` is 0 or null.
        settings.entry.only("resample", 2, 1, 3, 4, 5)
        ops.append(AdjustedResize(T.Resize(settings.exact()), weights="scikit-image"))
    return [*ops, *settings.normalize()]


def _dinov3(settings: Settings) -> Ops:
    _require_floats(settings)
    if settings["do_resize"]:
        settings.entry.only("resample", 2, 3)
    ops = [*settings.rescale(), *(AdjustedResize(op, weights="torch") for op in settings.resize())]
    if settings["do_center_crop"]:
        ops.append(T.CenterCrop(settings.exact("crop_size"), rounding="floor"))
    return [*ops, *settings.normalize()]


STEPS: dict[str, Callable[[Settings], Ops]] = {
    "ConvNext": _convnext,
    "Detr": _detr,
    "DINOv3ViT": _dinov3,
    "Donut": _donut,
    "DPT": _dpt,
    "Mask2Former": _mask2former,
    "Owlv2": _owlv2,
    "RTDetr": _rt_detr,
    "Sam": _sam,
    "Segformer": _segformer,
}
