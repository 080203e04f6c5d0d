"""The evaluation transform that timm makes of a model's `pretrained_cfg`."""

import math
from collections.abc import Mapping
from typing import Any

from pixelmill import transforms as T
from pixelmill.serialization.importers import assembly
from pixelmill.serialization.importers.entry import Entry

_NOT_PIXELS = (
    "architecture", "classifier", "custom_load", "description", "file", "first_conv",
    "hf_hub_filename", "hf_hub_id", "label_descriptions", "label_names", "label_offset", "labels",
    "license", "min_input_size", "notes", "num_classes", "num_features", "origin_url", "paper_ids",
    "paper_name", "pool_size", "source", "state_dict", "tag", "test_pool_size", "url",
)  # fmt: skip


def recognises(config: Mapping[str, Any]) -> bool:
    """Say whether this is timm's config.json, or the settings inside one, as old files are."""
    return "pretrained_cfg" in config or {"input_size", "mean", "std"} <= config.keys()


def translate(config: Mapping[str, Any], place: str, *, exif: bool, test_size: bool) -> T.Pipeline:
    """Return the pipeline for timm's config.json."""
    entry = Entry("pretrained_cfg", config.get("pretrained_cfg", config), place)
    with entry.translating():
        entry.ignore(*_NOT_PIXELS)
        channels, *size = entry.get("input_size", None) or (3, 224, 224)
        model = config.get("model_args") or {}
        if entry.get("fixed_input_size", False) and not _takes_any_size(model):
            size = (assembly.per_channel(model.get("img_size") or size) * 2)[:2]
        share = entry.get("crop_pct", None) or 0.875
        larger, its_share = entry.get("test_input_size", None), entry.get("test_crop_pct", None)
        if test_size:
            size, share = larger[1:] if larger else size, its_share or share
        mean = entry.get("mean", None) or (0.485, 0.456, 0.406)
        std = entry.get("std", None) or (0.229, 0.224, 0.225)
        ops = [
            assembly.decode(model.get("in_chans") or channels, exif=exif),
            *_resize_and_crop(entry, size, share, mean),
            T.ToTensor(),
            assembly.normalize(mean, std),
        ]
    return assembly.assemble(ops)


def _takes_any_size(model: Mapping[str, Any]) -> bool:
    free = model.get("dynamic_img_size") or model.get("use_naflex")
    return bool(free) or model.get("strict_img_size") is False


def _resize_and_crop(entry: Entry, size: Any, share: float, mean: Any) -> list[T.Operation]:
    height, width = (math.floor(side / share) for side in size)
    rules: dict[str, Any] = {
        "interpolation": entry.get("interpolation", None) or "bicubic",
        "pass_order": assembly.pillow_pass_order(),
    }
    entry.only("crop_mode", None, "center", "squash", "border")
    mode = entry.get("crop_mode", None)
    if mode == "squash":
        return [T.Resize((height, width), **rules), T.CenterCrop(size)]
    if mode == "border":
        resize = T.ResizeToFit((height, width), rounding="round-quotient", **rules)
        return [resize, T.CenterCrop(size, fill=[round(255 * value) for value in mean])]
    if height == width:
        return [T.Resize(height, **rules), T.CenterCrop(size)]
    resize = T.ResizeToFit((height, width), cover=True, rounding="round-quotient", **rules)
    return [resize, T.CenterCrop(size)]
