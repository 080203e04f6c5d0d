"""Hugging Face image processors, with the pixels of their Pillow back end."""

import re
from collections.abc import Mapping
from typing import Any

from pixelmill import transforms as T
from pixelmill.serialization.importers import assembly, huggingface_vision, huggingface_vlm
from pixelmill.serialization.importers.entry import Entry
from pixelmill.serialization.importers.huggingface_defaults import (
    DEFAULTS,
    MODEL_TYPES,
    NAME_KEYS,
    NOT_PIXELS,
    PROCESSORS,
)
from pixelmill.serialization.importers.huggingface_settings import Settings
from pixelmill.transforms.core.errors import FormatError, brief
from pixelmill.transforms.ops.imported import ReduceLabels

_STEPS = huggingface_vision.STEPS | huggingface_vlm.STEPS
# The names that old files have for a setting.
_OLD_KEYS = {
    "Detr": {"do_pad": "pad_and_return_pixel_mask"},
    "Mask2Former": {"size_divisor": "size_divisibility"},
    "Owlv2": {"do_rescale": "rescale"},
}
_SWITCHES = ("crop_to_patches", "keep_aspect_ratio", "return_row_col_info")


def translate(config: Any, model: Mapping[str, Any], place: str, *, exif: bool) -> T.Pipeline:
    """Return the pipeline for a processor's settings. `model` is the config.json beside them."""
    name = _processor_name(config if isinstance(config, Mapping) else {}, model, place)
    name = re.sub("(ImageProcessor(Fast|Pil)|FeatureExtractor)$", "ImageProcessor", name)
    entry = Entry(name.replace("Qwen2_5_VL", "Qwen2VL"), config, place)
    with entry.translating():
        settings = _settings(entry)
        ops = [settings.decode(exif), *[ReduceLabels()] * bool(settings["do_reduce_labels"])]
        ops += _STEPS.get(settings.family, huggingface_vision.usual_steps)(settings)
    return assembly.assemble(ops, mask_fill=settings.given.get("ignore_index") or 0)


def _settings(entry: Entry) -> Settings:
    """Return a file's settings, with the processor's defaults for those that it leaves out."""
    family = entry.name.removesuffix("ImageProcessor")
    if (own := PROCESSORS.get(family)) is None or family == entry.name:
        known = ", ".join(f"{name}ImageProcessor" for name in sorted(PROCESSORS))
        raise entry.error(f"this processor cannot be carried over. These can: {known}.")
    given = {key: entry.get(key, default) for key, default in (DEFAULTS | own).items()}
    entry.ignore(*NOT_PIXELS, "pad_and_return_pixel_mask")
    entry.only("data_format", None, "channels_first")
    entry.only("input_data_format", None, "channels_last")
    for key, old in {"do_reduce_labels": "reduce_labels", **_OLD_KEYS.get(family, {})}.items():
        value = entry.get(old, given[key])
        given[key] = given[key] if key in entry else value
    for key, value in given.items():
        if (key.startswith("do_") or key in _SWITCHES) and value not in (True, False, None):
            raise entry.error(f"{key} must be true or false; got {brief(value)}")
    return Settings(entry, family, given)


def _processor_name(config: Mapping[str, Any], model: Mapping[str, Any], place: str) -> str:
    for name in (*(config.get(key) for key in NAME_KEYS), model.get(NAME_KEYS[0])):
        if name:
            return str(name)
    kind = model.get("model_type")
    for family, kinds in MODEL_TYPES.items():
        if kind in kinds.split():
            return f"{family}ImageProcessor"
    cause = f"the model type {brief(kind)} has none that can be carried over"
    if kind is None:
        cause = "there is no config.json to tell it. Give from_pretrained the model's whole folder"
    raise FormatError(
        f"{place or 'the file'} names no processor, and {cause}, or add a key such as "
        '"image_processor_type": "ViTImageProcessor".'
    )
