"""The transforms of its own that `timm.data.create_transform` puts among torchvision's."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from pixelmill import transforms as T
from pixelmill.serialization.importers import assembly
from pixelmill.serialization.importers.assembly import Ops
from pixelmill.serialization.importers.entry import Entry
from pixelmill.transforms.ops.imported_timm import RISING, TimmAugMix, TimmAutoAugment, TimmMixup
from pixelmill.transforms.ops.timm_policy import STEP_SETS

# For each section of a config string, its set of steps, and whether they grow with the magnitude.
_SECTIONS = {
    "": ("", False),
    "-inc1": ("", True),
    **{f"-t{name}": (name, True) for name in STEP_SETS if name},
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


def _shared(entry: Entry, steps: Sequence[Any]) -> dict[str, Any]:
    """Return the settings that all the steps of a policy have, as our ops take them."""
    first = steps[0]
    for key in ("magnitude_std", "magnitude_max", "hparams", "kwargs"):
        if any(getattr(step, key) != getattr(first, key) for step in steps):
            raise entry.error(f"steps that differ in {key} cannot be carried over")
    if 100 < first.magnitude_std < math.inf:
        raise entry.error(f"magnitude_std={first.magnitude_std} cannot be carried over; inf can")
    warp = Entry(entry.name, first.kwargs, entry.place)
    return {
        "magnitude_std": min(first.magnitude_std, 101),  # above 100 it stands for "uniform"
        "magnitude_max": first.magnitude_max or 10,
        "translate_pct": first.hparams.get("translate_pct", 0.45),
        "translate_const": first.hparams.get("translate_const", 250),
        "interpolation": warp.choose("resample", _WARP_FILTERS),
        "fill": warp["fillcolor"],
    }


def _listed(steps: Sequence[Any]) -> list[tuple[str, float, float]]:
    return [(step.name, step.prob, step.magnitude) for step in steps]


def _section(steps: Sequence[Any], weights: Any) -> str | None:
    """Return the section of a config string that names RandAugment's steps, if there is one."""
    chances = [1 / len(steps)] * len(steps) if weights is None else list(weights)
    given = sorted(zip((step.name for step in steps), chances, strict=True))
    for section, (name, rising) in _SECTIONS.items():
        total = sum(STEP_SETS[name].values())
        ours = sorted(
            (_timm_name(k, rising), weight / total) for k, weight in STEP_SETS[name].items()
        )
        if len(ours) == len(given) and (weights is None) == (name in ("", "3a")):
            pairs = zip(ours, given, strict=True)
            if all(a == b and math.isclose(p, q) for (a, p), (b, q) in pairs):
                return section
    return None


def _timm_name(kind: str, rising: bool) -> str:
    if kind.startswith("Translate"):
        return f"{kind}Rel"
    return f"{kind}Increasing" if rising and kind in RISING else kind


def _rand_augment(entry: Entry) -> Ops:
    steps = entry["ops"]
    section, shared = _section(steps, entry["choice_weights"]), _shared(entry, steps)
    (_, chance, magnitude), *others = listed = _listed(steps)
    if section is None or any(step[1:] != listed[0][1:] for step in others):
        raise entry.error("only the sets of steps that a config string names can be carried over")
    Entry(entry.name, shared, entry.place).only("translate_pct", 0.45)
    config = f"rand-m{magnitude:g}-mstd{shared['magnitude_std']:g}-mmax{shared['magnitude_max']:g}"
    config += f"-n{entry['num_layers']}-p{chance}{section}"
    return [T.TimmRandAugment(config, interpolation=shared["interpolation"], fill=shared["fill"])]


def _auto_augment(entry: Entry) -> Ops:
    policy = entry["policy"]
    shared = _shared(entry, [step for steps in policy for step in steps])
    return [TimmAutoAugment(list(map(_listed, policy)), **shared)]


def _augmix(entry: Entry) -> Ops:
    given = {key: entry[key] for key in ("alpha", "width", "depth", "blended")}
    return [TimmAugMix(_listed(entry["ops"]), **given, **_shared(entry, entry["ops"]))]


def _random_erasing(entry: Entry) -> Ops:
    entry.only("num_splits", 0, 1)
    entry.ignore("device", "per_pixel", "rand_color")  # the last two repeat the mode
    scale, ratio = (entry["min_area"], entry["max_area"]), map(math.exp, entry["log_aspect_ratio"])
    value = entry.choose("mode", {"const": 0, "": 0, "pixel": "random"})
    count = entry["min_count"], entry["max_count"]
    return [T.RandomErasing(entry["probability"], scale, tuple(ratio), value, count=count)]


def _mixup(entry: Entry) -> Ops:
    same = ("cutmix_alpha", "cutmix_minmax", "switch_prob", "correct_lam", "label_smoothing")
    mixup = TimmMixup(
        alpha=entry["mixup_alpha"],
        num_classes=entry["num_classes"],
        p=entry["mix_prob"] * bool(entry["mixup_enabled"]),
        mode=entry["mode"],
        multi_label=entry.get("multi_label", False),
        **{key: entry[key] for key in same},
    )
    return [mixup]


# These take a collated batch of CHW images.
ON_BATCHES = ("Mixup", "FastCollateMixup")
TRANSFORMS: dict[str, Callable[[Entry], Ops]] = {
    **dict.fromkeys(ON_BATCHES, _mixup),
    "AugMixAugment": _augmix,
    "AutoAugment": _auto_augment,
    "CenterCropOrPad": _center_crop_or_pad,
    "RandAugment": _rand_augment,
    "RandomErasing": _random_erasing,
    "RandomResizedCropAndInterpolation": _random_resized_crop,
    "ResizeKeepRatio": _resize_keep_ratio,
}
