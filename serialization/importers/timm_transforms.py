"""The transforms of its own that `timm.data.create_transform` puts among torchvision's."""

import math
from collections.abc import Callable
from typing import Any

from pixelmill import transforms as T
from pixelmill.serialization.importers import assembly
from pixelmill.serialization.importers.assembly import Ops
from pixelmill.serialization.importers.entry import Entry

# RandAugment's usual steps. Under "inc1", the names of the second group end in "Increasing".
_STEADY = (
    "AutoContrast", "Equalize", "Invert", "Rotate", "ShearX", "ShearY", "SolarizeAdd",
    "TranslateXRel", "TranslateYRel",
)  # fmt: skip
_RISING = ("Brightness", "Color", "Contrast", "Posterize", "Sharpness", "Solarize")
_SECTIONS = {
    tuple(sorted([*_STEADY, *(name + ending for name in _RISING)])): section
    for ending, section in [("", ""), ("Increasing", "-inc1")]
}
# By Pillow's numbers.
_WARP_FILTERS = {0: "nearest", 2: "bilinear", 3: "bicubic", (2, 3): "random"}


def _with_each_filter(entry: Entry, resize: Callable[..., T.Operation]) -> Ops:
    """Return a resize, or a choice of several if the interpolation is "random"."""
    modes, order = entry["interpolation"], assembly.pillow_pass_order()
    modes = modes if isinstance(modes, tuple | list) else [modes]
    return assembly.any_of([resize(interpolation=mode, pass_order=order) for mode in modes])


def _random_resized_crop(entry: Entry) -> Ops:
    given = entry["size"], entry["scale"], entry["ratio"]
    return _with_each_filter(entry, lambda **rules: T.RandomResizedCrop(*given, **rules))


def _resize_keep_ratio(entry: Entry) -> Ops:
    entry.only("random_scale_prob", 0)
    entry.only("random_aspect_prob", 0)
    entry.ignore("random_scale_range", "random_scale_area", "random_aspect_range")
    fit = {"cover": entry.choose("longest", {0: True, 1: False}), "rounding": "round-quotient"}
    return _with_each_filter(entry, lambda **rules: T.ResizeToFit(entry["size"], **fit, **rules))


def _center_crop_or_pad(entry: Entry) -> Ops:
    entry.only("padding_mode", "constant")
    return [T.CenterCrop(entry["size"], fill=entry["fill"])]


def _settings(step: Any) -> tuple[Any, ...]:
    return step.magnitude, step.magnitude_std, step.magnitude_max, step.prob, step.hparams


def _rand_augment(entry: Entry) -> Ops:
    first, *others = steps = entry["ops"]
    section = _SECTIONS.get(tuple(sorted(step.name for step in steps)))
    usual = section is not None and entry["choice_weights"] is None
    if not usual or any(_settings(step) != _settings(first) for step in others):
        raise entry.error(
            "only its usual steps can be carried over. For another set, add T.TimmRandAugment "
            "with the config string by hand."
        )
    Entry(entry.name, first.hparams, entry.place).only("translate_pct", 0.45)
    deviation = 101 if first.magnitude_std == math.inf else first.magnitude_std  # for "uniform"
    config = f"rand-m{first.magnitude:g}-mstd{deviation:g}-mmax{first.magnitude_max or 10:g}"
    config += f"-n{entry['num_layers']}-p{first.prob}{section}"
    warp = Entry(entry.name, first.kwargs, entry.place)
    interpolation = warp.choose("resample", _WARP_FILTERS)
    return [T.TimmRandAugment(config, interpolation=interpolation, fill=warp["fillcolor"])]


def _random_erasing(entry: Entry) -> Ops:
    entry.only("min_count", 1)
    entry.only("max_count", 1)
    entry.only("num_splits", 0, 1)
    entry.ignore("device", "per_pixel", "rand_color")  # the last two repeat the mode
    scale, ratio = (entry["min_area"], entry["max_area"]), map(math.exp, entry["log_aspect_ratio"])
    value = entry.choose("mode", {"const": 0, "": 0, "pixel": "random"})
    return [T.RandomErasing(entry["probability"], scale, tuple(ratio), value)]


TRANSFORMS: dict[str, Callable[[Entry], Ops]] = {
    "CenterCropOrPad": _center_crop_or_pad,
    "RandAugment": _rand_augment,
    "RandomErasing": _random_erasing,
    "RandomResizedCropAndInterpolation": _random_resized_crop,
    "ResizeKeepRatio": _resize_keep_ratio,
}
