"""Albumentations' single transforms. A key that is left out has its default in version 2.0.8."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from pixelmill import transforms as T
from pixelmill.serialization.importers import assembly
from pixelmill.serialization.importers.assembly import Ops
from pixelmill.serialization.importers.entry import Entry
from pixelmill.transforms.ops import imported, imported_effects

# By OpenCV's numbers.
_WARP_FILTERS = {0: "nearest", 1: "bilinear", 2: "bicubic"}
_FILTERS = {**_WARP_FILTERS, 3: "box", 4: "lanczos"}
_BORDERS = {0: "constant", 1: "edge", 2: "symmetric", 4: "reflect"}
# Each size in a range becomes an op.
_WIDEST_BLUR = 999


def _range(value: Any, *, low: float | None = None) -> tuple[Any, Any]:
    """Return a pair in rising order. One number reaches from `low`, or both ways from 0."""
    if not isinstance(value, Sequence):
        value = (-value, value) if low is None else (low, value)
    first, last = sorted(value)
    return first, last


def _fixed_or_range(value: Any) -> tuple[Any, Any]:
    return _range(value if isinstance(value, Sequence) else (value, value))


def _resizing(entry: Entry) -> dict[str, Any]:
    entry.only("area_for_downscale", None)
    entry.only("mask_interpolation", 0, 6)
    return {"interpolation": entry.choose("interpolation", _FILTERS, 1), "arithmetic": "opencv"}


def _border(entry: Entry, modes: Mapping[int, str] = _BORDERS) -> dict[str, Any]:
    return {"fill": entry.get("fill", 0), "padding_mode": entry.choose("border_mode", modes, 0)}


def _warping(entry: Entry) -> dict[str, Any]:
    entry.only("mask_interpolation", 0, 6)
    entry.only("rotate_method", "largest_box")
    return _border(entry, {**_BORDERS, 3: "wrap"}) | {
        "interpolation": entry.choose("interpolation", _WARP_FILTERS, 1),
        "arithmetic": "opencv",
    }


def _max_size(entry: Entry, cover: bool) -> Ops:
    rules = _resizing(entry)
    sizes, box = entry.get("max_size", None), entry.get("max_size_hw", None)
    boxes: Any = [box] if sizes is None else [(size, size) for size in assembly.per_channel(sizes)]
    return assembly.any_of([T.ResizeToFit(size, cover=cover, **rules) for size in boxes])


def _random_resized_crop(entry: Entry) -> Ops:
    size = entry["size"] if "size" in entry else (entry["height"], entry["width"])
    scale, ratio = entry.get("scale", (0.08, 1.0)), entry.get("ratio", (3 / 4, 4 / 3))
    return [T.RandomResizedCrop(size, scale, ratio, **_resizing(entry))]


def _padded_crop(entry: Entry, crop: Callable[[Any], T.Operation]) -> Ops:
    size = entry["height"], entry["width"]
    position, border = entry.get("pad_position", "center"), _border(entry)
    if not entry.get("pad_if_needed", False):
        return [crop(size)]
    return [T.PadToSize(size, position=position, if_larger="keep", **border), crop(size)]


def _crop(entry: Entry) -> Ops:
    entry.only("pad_if_needed", False)
    entry.ignore("pad_position", "border_mode", "fill")
    top, left = entry.get("y_min", 0), entry.get("x_min", 0)
    size = entry.get("y_max", 1024) - top, entry.get("x_max", 1024) - left
    return [T.Crop((top, left), size)]


def _pad_if_needed(entry: Entry) -> Ops:
    entry.only("padding", 0)
    rules, ops = {"position": entry.get("position", "center"), **_border(entry)}, []
    least = [entry.get(f"min_{side}", 1024) for side in ("height", "width")]
    divisors = [entry.get(f"pad_{side}_divisor", None) for side in ("height", "width")]
    if any(least):
        ops.append(T.PadToSize([n or 1 for n in least], if_larger="keep", **rules))
    if any(divisors):
        ops.append(T.PadToSize([n or 1 for n in divisors], if_larger="multiple", **rules))
    return [*ops]


def _rotate(entry: Entry) -> Ops:
    entry.only("crop_border", False)
    return [T.RandomRotation(_range(entry.get("limit", 90)), **_warping(entry))]


def _affine(entry: Entry) -> Ops:
    entry.only("fit_output", False)
    entry.only("balanced_scale", False)
    pixels, shares = entry.get("translate_px", None), entry.get("translate_percent", None)
    amounts = {
        "scale": (entry.get("scale", 1), 1),
        "shear": (entry.get("shear", 0), 0),
        "translate": (shares or 0 if pixels is None else pixels, 0),
    }
    fields: dict[str, Any] = {
        f"{name}_{axis}": _fixed_or_range(v.get(axis, neutral) if isinstance(v, Mapping) else v)
        for name, (v, neutral) in amounts.items()
        for axis in "xy"
    }
    fields |= {"scale_y": None} if entry.get("keep_ratio", False) else {}
    fields |= {"translate_unit": "share" if pixels is None else "pixel", **_warping(entry)}
    return [imported_effects.RandomAffineXY(_fixed_or_range(entry.get("rotate", 0)), **fields)]


def _shift_scale_rotate(entry: Entry) -> Ops:
    shift = entry.get("shift_limit", 0.0625)
    x, y = (entry.get(f"shift_limit_{axis}", None) for axis in "xy")
    scale = [1 + limit for limit in _range(entry.get("scale_limit", 0.1))]
    return [
        imported_effects.RandomAffineXY(
            _range(entry.get("rotate_limit", 45)),
            scale_x=scale,
            scale_y=scale,
            translate_x=_range(shift if x is None else x),
            translate_y=_range(shift if y is None else y),
            **_warping(entry),
        )
    ]


def _perspective(entry: Entry) -> Ops:
    entry.only("keep_size", True)
    entry.only("fit_output", False)
    sigma = _range(entry.get("scale", (0.05, 0.1)), low=0)
    return [imported_effects.RandomCornerZoom(sigma, **_warping(entry))]


def _random_scale(entry: Entry) -> Ops:
    factor = [1 + limit for limit in _range(entry.get("scale_limit", 0.1))]
    return [imported_effects.RandomScale(factor, **_resizing(entry))]


def _normalize(entry: Entry) -> Ops:
    entry.only("normalization", "standard")
    top = entry.get("max_pixel_value", 255.0)
    given = entry.get("mean", (0.485, 0.456, 0.406)), entry.get("std", (0.229, 0.224, 0.225))
    mean, std = ([value * top for value in assembly.per_channel(values)] for values in given)
    return [assembly.normalize(mean, std)]


def _to_float(entry: Entry) -> Ops:
    top = entry.get("max_value", None)
    return [T.ToDtype("float32", scale=True) if top is None else T.Rescale(1 / top)]


def _to_tensor(entry: Entry) -> Ops:
    entry.only("transpose_mask", False)
    return [T.ToImage()]


def _to_gray(entry: Entry) -> Ops:
    entry.only("method", "weighted_average")
    repeat = entry.choose("num_output_channels", {1: [], 3: [T.RGB()]}, 3)
    to_gray = assembly.one_op([T.ConvertColor("rgb2gray"), *repeat])
    return [imported.ByChannels(T.Pipeline([]), to_gray)]


def _equalize(entry: Entry) -> Ops:
    entry.only("mode", "cv")
    entry.only("by_channels", True)
    entry.only("mask", None)
    entry.ignore("mask_params")
    return [T.Equalize(arithmetic="opencv")]


def _brightness_contrast(entry: Entry) -> Ops:
    entry.only("brightness_by_max", True)
    entry.only("ensure_safe_range", False)
    limits = (_range(entry.get(f"{key}_limit", 0.2)) for key in ("brightness", "contrast"))
    return [T.RandomBrightnessContrast(*limits)]


def _gamma(entry: Entry) -> Ops:
    return [
        T.RandomGamma([limit / 100 for limit in _range(entry.get("gamma_limit", (80, 120)), low=1)])
    ]


def _hsv(entry: Entry) -> Ops:
    limits = {"hue": 20, "sat": 30, "val": 20}
    return [
        T.RandomHsvShift(*(_range(entry.get(f"{k}_shift_limit", n)) for k, n in limits.items()))
    ]


def _rgb_shift(entry: Entry) -> Ops:
    entry.ignore("approximation", "noise_params", "noise_type", "spatial_mode")  # not read back
    limits = (_range(entry.get(f"{channel}_shift_limit", 20)) for channel in "rgb")
    # A range is in levels, unless it lies within -1..1.
    shares = ([end / (255 if max(map(abs, ends)) > 1 else 1) for end in ends] for ends in limits)
    return [imported_effects.RandomChannelShift(*shares)]


def _jitter(entry: Entry) -> Ops:
    factors = {key: entry.get(key, (0.8, 1.2)) for key in ("brightness", "contrast", "saturation")}
    return [imported_effects.CoarseColorJitter(**factors, hue=entry.get("hue", (-0.5, 0.5)))]


def _solarize(entry: Entry) -> Ops:
    shares = _range(entry.get("threshold_range", (0.5, 0.5)))
    if not all(0 <= share <= 1 for share in shares):
        raise entry.error(f"threshold_range must lie in [0, 1]; got {list(shares)}")
    low, high = (share * 255 for share in shares)
    # Each byte's chance is the length of the thresholds that it is the first to reach.
    levels = range(math.ceil(low), math.ceil(high) + 1)
    chances = [min(high, level) - max(low, level - 1) for level in levels]
    return assembly.any_of([T.Solarize(level) for level in levels], chances)


def _posterize(entry: Entry) -> Ops:
    low, high = _fixed_or_range(entry.get("num_bits", 4))
    if isinstance(low, Sequence):
        raise entry.error("num_bits for each channel cannot be carried over; one range can")
    return [T.Posterize(low) if low == high else T.RandomPosterize((low, high), p=1)]


def _clahe(entry: Entry) -> Ops:
    across, down = entry.get("tile_grid_size", (8, 8))
    return [T.CLAHE(_range(entry.get("clip_limit", 4.0), low=1), (down, across))]


def _odd_sizes(entry: Entry) -> int | tuple[int, int]:
    low, high = (max(size | 1, 3) for size in _range(entry.get("blur_limit", 7), low=3))
    return low if low == high else (low, high)


def _motion_blur(entry: Entry) -> Ops:
    low, high = _range(entry.get("angle_range", (0, 360)))  # clockwise
    direction = _range(entry.get("direction_range", 1))
    shift = 0.5 if entry.get("allow_shifted", True) else 0
    sizes = _odd_sizes(entry)
    return [
        imported_effects.RandomStreak(sizes, angle=(-high, -low), direction=direction, shift=shift)
    ]


def _gaussian_blur(entry: Entry) -> Ops:
    sigma = _range(entry.get("sigma_limit", (0.5, 3.0)), low=0)
    low, high = _range(entry.get("blur_limit", 0), low=0)
    if not 0 <= low <= high <= _WIDEST_BLUR:
        raise entry.error(f"blur_limit must lie in [0, {_WIDEST_BLUR}]; got {[low, high]}")
    if low == 0 and not 0 <= 7 * sigma[1] < _WIDEST_BLUR:
        raise entry.error(f"sigma_limit must stay below {_WIDEST_BLUR // 7}; got {list(sigma)}")
    least, most = (max(limit, 1e-3) for limit in sigma)
    chances: dict[T.Operation, float] = defaultdict(float)
    for size in range(max(low, 1), high + 1):
        chances[T.GaussianBlur(size | 1, (least, most))] += 1
    if low == 0:  # the radius then follows from sigma, so each radius gets its part of the range
        for radius in range(int(3.5 * least), int(3.5 * most) + 1):
            first, last = sorted((max(least, radius / 3.5), min(most, (radius + 1) / 3.5)))
            chance = (last - first) / (most - least) if least < most else 1
            chances[T.GaussianBlur(2 * radius + 1, (first, last))] += chance
    return assembly.any_of(list(chances), list(chances.values()))


def _noise(entry: Entry) -> Ops:
    entry.only("per_channel", True)
    entry.only("noise_scale_factor", 1)
    mean, sigma = _range(entry.get("mean_range", 0)), _range(entry.get("std_range", (0.2, 0.44)))
    return [T.GaussianNoise(mean, sigma)]


def _compression(entry: Entry) -> Ops:
    entry.only("compression_type", "jpeg")
    swap = T.ConvertColor("rgb2bgr")  # it hands RGB to an encoder that expects BGR
    jpeg = T.JPEG(entry.get("quality_range", (99, 100)))
    return [imported.ByChannels(jpeg, T.Pipeline([swap, jpeg, swap]))]


def _hole_fills(entry: Entry) -> dict[str, Any]:
    if isinstance(fill := entry.get("fill", 0), str):
        raise entry.error(f"fill={fill!r} cannot be carried over; numbers can")
    return {"fill": fill, "fill_mask": entry.get("fill_mask", None)}


def _dropout(entry: Entry) -> Ops:
    height, width = (entry.get(f"hole_{side}_range", (0.1, 0.2)) for side in ("height", "width"))
    count, rules = entry.get("num_holes_range", (1, 2)), _hole_fills(entry)
    rules["unit"] = "pixel" if height[1] >= 1 else "share"
    return [T.CoarseDropout(count, height, width, **rules)]


def _erasing(entry: Entry) -> Ops:
    scale, ratio = entry.get("scale", (0.02, 0.33)), entry.get("ratio", (0.3, 3.3))
    return [imported_effects.RandomHole(scale, ratio, **_hole_fills(entry))]


def _grid_dropout(entry: Entry) -> Ops:
    # Its first number counts rows, in spite of the name.
    grid, sizes = entry.get("holes_number_xy", None), entry.get("unit_size_range", None)
    rules = {
        "random_offset": entry.get("random_offset", True),
        "cell_size": _without_top(sizes) if sizes and not grid else None,
        "shift": entry.get("shift_xy", (0, 0))[::-1],
    }
    return [T.GridDropout(entry.get("ratio", 0.5), grid=grid, **rules, **_hole_fills(entry))]


def _without_top(ends: Sequence[int]) -> tuple[int, int]:
    """Return the least and the greatest that `randrange` draws."""
    low, high = ends
    return low, high - (low < high)


def _distorting(entry: Entry, *keys: str) -> dict[str, Any]:
    """Return what the distortions share, and those of `keys` that are given."""
    entry.ignore("keypoint_remapping_method")  # two ways to estimate where a point goes
    rules = {key: value for key, value in _warping(entry).items() if key != "arithmetic"}
    return rules | {key: entry[key] for key in keys if key in entry}


def _grid_distortion(entry: Entry) -> Ops:
    limit = _range(entry.get("distort_limit", 0.3))
    return [T.GridDistortion(distort_limit=limit, **_distorting(entry, "num_steps", "normalized"))]


def _optical_distortion(entry: Entry) -> Ops:
    limit = _range(entry.get("distort_limit", 0.05))
    return [T.OpticalDistortion(limit, **_distorting(entry, "mode"))]


def _elastic(entry: Entry) -> Ops:
    keys = "alpha", "sigma", "approximate", "same_dxdy", "noise_distribution"
    return [T.ElasticDistortion(**_distorting(entry, *keys))]


def _crop_on_mask(entry: Entry) -> Ops:
    ignored = {key: entry.get(key, None) or () for key in ("ignore_values", "ignore_channels")}
    return [T.CropNonEmptyMaskIfExists((entry["height"], entry["width"]), **ignored)]


def _sized_safe_crop(entry: Entry) -> Ops:
    size, erosion = (entry["height"], entry["width"]), entry.get("erosion_rate", 0)
    return [T.RandomSizedBBoxSafeCrop(size, erosion_rate=erosion, **_resizing(entry))]


def _crop_and_pad(entry: Entry) -> Ops:
    if isinstance(entry.get("fill", 0), Sequence):
        raise entry.error("a fill that is drawn from several cannot be carried over; one can")
    px = entry.get("px", None)
    if isinstance(px, Sequence):
        each = [_without_top(side) if isinstance(side, Sequence) else side for side in px]
        px = _without_top(px) if len(px) == 2 else each
    rules = {key: entry.get(key, True) for key in ("keep_size", "sample_independently")}
    rules |= _border(entry) | _resizing(entry)
    return [T.CropAndPad(px, entry.get("percent", None), **rules)]


def _downscale(entry: Entry) -> Ops:
    pair = Entry(entry.name, entry.get("interpolation_pair", {}), entry.place)
    filters = {way: pair.choose(f"{way}scale", _FILTERS, 0) for way in ("down", "up")}
    return [T.Downscale(entry.get("scale_range", (0.25, 0.25)), **filters)]


def _sharpen(entry: Entry) -> Ops:
    if entry.get("method", "kernel") != "kernel":
        raise entry.error(
            "method='gaussian' cannot be carried over, as its differences of bytes wrap round. "
            "T.Sharpen(method='gaussian') is the filter that it stands for"
        )
    entry.ignore("kernel_size", "sigma")
    return [T.Sharpen(entry.get("alpha", (0.2, 0.5)), entry.get("lightness", (0.5, 1.0)))]


# Without a `p`, these always run.
USUALLY_ON: dict[str, Callable[[Entry], Ops]] = {
    "BBoxSafeRandomCrop": lambda entry: [T.BBoxSafeRandomCrop(entry.get("erosion_rate", 0))],
    "CenterCrop": partial(_padded_crop, crop=partial(T.CenterCrop, rounding="floor")),
    "Crop": _crop,
    "CropAndPad": _crop_and_pad,
    "CropNonEmptyMaskIfExists": _crop_on_mask,
    "D4": lambda entry: [T.RandomRotate90(), T.RandomHorizontalFlip()],
    "LongestMaxSize": partial(_max_size, cover=False),
    "NoOp": lambda entry: [],
    "Normalize": _normalize,
    "Pad": lambda entry: [T.Pad(entry.get("padding", 0), **_border(entry))],
    "PadIfNeeded": _pad_if_needed,
    "RandomCrop": partial(_padded_crop, crop=T.RandomCrop),
    "RandomResizedCrop": _random_resized_crop,
    "RandomRotate90": lambda entry: [T.RandomRotate90()],
    "RandomSizedBBoxSafeCrop": _sized_safe_crop,
    "Resize": lambda entry: [T.Resize((entry["height"], entry["width"]), **_resizing(entry))],
    "SmallestMaxSize": partial(_max_size, cover=True),
    "SquareSymmetry": lambda entry: [T.RandomRotate90(), T.RandomHorizontalFlip()],
    "ToFloat": _to_float,
    "ToRGB": lambda entry: [entry.choose("num_output_channels", {3: T.RGB()}, 3)],
    "ToTensorV2": _to_tensor,
}
# The rest run half the time.
TRANSFORMS: dict[str, Callable[[Entry], Ops]] = {
    **USUALLY_ON,
    "Affine": _affine,
    "Blur": lambda entry: [T.BoxBlur(_odd_sizes(entry))],
    "CLAHE": _clahe,
    "ChannelShuffle": lambda entry: [T.RandomChannelPermutation()],
    "CoarseDropout": _dropout,
    "ColorJitter": _jitter,
    "Downscale": _downscale,
    "ElasticTransform": _elastic,
    "Equalize": _equalize,
    "Erasing": _erasing,
    "GaussNoise": _noise,
    "GaussianBlur": _gaussian_blur,
    "GridDistortion": _grid_distortion,
    "GridDropout": _grid_dropout,
    "HorizontalFlip": lambda entry: [T.HorizontalFlip()],
    "HueSaturationValue": _hsv,
    "ImageCompression": _compression,
    "InvertImg": lambda entry: [T.Invert()],
    "MedianBlur": lambda entry: [T.MedianBlur(_odd_sizes(entry))],
    "MotionBlur": _motion_blur,
    "OpticalDistortion": _optical_distortion,
    "Perspective": _perspective,
    "Posterize": _posterize,
    "RGBShift": _rgb_shift,
    "RandomBrightnessContrast": _brightness_contrast,
    "RandomGamma": _gamma,
    "RandomScale": _random_scale,
    "Rotate": _rotate,
    "Sharpen": _sharpen,
    "ShiftScaleRotate": _shift_scale_rotate,
    "Solarize": _solarize,
    "ToGray": _to_gray,
    "Transpose": lambda entry: [T.Rotate(90, expand=True), T.VerticalFlip()],
    "VerticalFlip": lambda entry: [T.VerticalFlip()],
}
