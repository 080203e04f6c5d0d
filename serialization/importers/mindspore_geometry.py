"""MindSpore's operations that move pixels."""

from typing import TYPE_CHECKING, Any

from pixelmill import transforms as T

if TYPE_CHECKING:
    from pixelmill.serialization.importers.mindspore_ops import Saved, Translation

_NATIVE_FILTERS = {0: "bilinear", 1: "nearest", 2: "bicubic", 3: "box"}
_PILLOW_CUBIC = 4
_PYTHON_FILTERS = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic"}
_BORDERS = ("constant", "edge", "reflect", "symmetric")


def _resizing(op: "Saved") -> dict[str, Any]:
    """Return the fields that choose a resize's pixels."""
    native = {**_NATIVE_FILTERS, _PILLOW_CUBIC: None}
    if name := op.choose("interpolation", _PYTHON_FILTERS if op.is_python else native):
        return {"interpolation": name, "arithmetic": op.arithmetic}
    return {"interpolation": "bicubic", "pass_order": "across"}


def _warp_filter(op: "Saved", key: str) -> Any:
    return op.choose(key, _PYTHON_FILTERS if op.is_python else {**_NATIVE_FILTERS, 3: "bilinear"})


def _warping(op: "Saved", key: str = "resample") -> dict[str, Any]:
    """Return the fields that choose a warp's pixels."""
    return {"interpolation": _warp_filter(op, key), "arithmetic": op.arithmetic}


def _border(op: "Saved") -> Any:
    return op.choose("padding_mode", dict(enumerate(_BORDERS)) | {name: name for name in _BORDERS})


def _point(op: "Saved", point: Any) -> list[float]:
    """OpenCV counts from the centre of the first pixel. Pillow counts from its corner, as we do."""
    return [value + (0 if op.is_pillow else 0.5) for value in point]


def _resize(op: "Saved") -> T.Operation:
    if op.is_python:
        op.ignore("c_size")
    size = op["py_size" if op.is_python else "size"]
    return T.Resize(size, rounding="float64" if op.is_pillow else "float32", **_resizing(op))


def _random_resize(op: "Saved") -> T.Operation:
    rules: dict[str, Any] = {"rounding": "float32", "arithmetic": "opencv"}
    filters: Any = _NATIVE_FILTERS.values()
    return T.RandomChoice([T.Resize(op["size"], interpolation=name, **rules) for name in filters])


def _center_crop(op: "Saved") -> T.Operation:
    if op.is_pillow:
        return T.CenterCrop(op["size"], odd_padding="offset")
    return T.CenterCrop(op["size"], rounding="floor", odd_padding="start")


def _random_crop(op: "Saved") -> T.Operation:
    padding, if_needed, mode = op["padding"], op["pad_if_needed"], _border(op)
    return op.filled(
        T.RandomCrop(op["size"], padding=padding, pad_if_needed=if_needed, padding_mode=mode)
    )


def random_resized_crop(op: "Saved") -> T.Operation:
    """Translate `RandomResizedCrop`, or that part of `RandomCropDecodeResize`."""
    return T.RandomResizedCrop(
        op["size"], op["scale"], op["ratio"], max_attempts=op["max_attempts"], **_resizing(op)
    )


def _pad_to_size(op: "Saved") -> T.Operation:
    offset = op["offset"]
    offset = [offset[0], offset[0]] if len(offset) == 1 else offset or None
    return op.filled(T.PadToSize(op["size"], offset, padding_mode=_border(op)))


def _turn(op: "Saved", kind: Any, degrees: Any) -> T.Operation:
    if op.is_python:
        op.ignore("c_center")
    center = op["py_center" if op.is_python else "center"]
    turn = kind(
        degrees,
        expand=op["expand"],
        center=_point(op, center) if center else None,
        expand_rounding="outward" if op.is_pillow else "round",
        **_warping(op),
    )
    return op.filled(turn, reverse=not op.is_pillow)


def _affine(op: "Saved") -> T.Operation:
    amounts = op["degrees"], op["translate"], op["scale"], op["shear"]
    return op.filled(T.Affine(*amounts, translate_unit="share", **_warping(op)))


def _random_affine(op: "Saved") -> T.Operation:
    shares = list(op["translate"])
    degrees, rules = op["degrees"], {"scale": op["scale"], "shear": op["shear"], **_warping(op)}
    if op.is_pillow:  # there the first two shares are the greatest shifts along x and y
        op.ignore("fill_value")  # MindSpore passes it on only to Pillow 5 to 9
        return T.RandomAffine(degrees, [abs(n) for n in shares[:2]], matrix="turned-axes", **rules)
    if len(shares) == 2:  # a range along x alone
        shares += [0, 0]
    return op.filled(T.RandomAffine(degrees, shares, round_translation=False, **rules))


def _perspective(op: "Saved") -> T.Operation:
    start, end = ([_point(op, p) for p in op[key]] for key in ("start_points", "end_points"))
    return T.Perspective(start, end, **_warping(op, "interpolation"))


def _policy(op: "Saved", kind: Any, *settings: Any) -> T.Operation:
    return op.filled(kind(*settings, interpolation=_warp_filter(op, "interpolation")))


def _cut(op: "Saved", cutter: T.Operation, count: int) -> T.Operation:
    op.chain.pieces = count
    return cutter


def _slice_patches(op: "Saved") -> T.Operation | list[T.Operation]:
    rows, columns = op["num_height"], op["num_width"]
    mode = op.choose("slice_mode", {0: "pad", 1: "drop"})
    cutter = T.SlicePatches(rows, columns, mode, op["fill_value"])
    return [] if rows == columns == 1 else _cut(op, cutter, rows * columns)


# Each of these has a twin that moves boxes too. Ours always do.
_WITH_TWINS: dict[str, "Translation"] = {
    "RandomCrop": _random_crop,
    "RandomHorizontalFlip": lambda op: T.RandomHorizontalFlip(op["prob"]),
    "RandomResize": _random_resize,
    "RandomResizedCrop": random_resized_crop,
    "RandomVerticalFlip": lambda op: T.RandomVerticalFlip(op["prob"]),
    "Resize": _resize,
}
OPS: dict[str, "Translation"] = {
    **_WITH_TWINS,
    **{f"{name}WithBBox": translation for name, translation in _WITH_TWINS.items()},
    "Affine": _affine,
    "AutoAugment": lambda op: _policy(
        op, T.AutoAugment, op.choose("policy", {0: "imagenet", 1: "cifar10", 2: "svhn"})
    ),
    "CenterCrop": _center_crop,
    "Crop": lambda op: T.Crop(op["coordinates"][::-1], op["size"]),  # saved as x, y
    "FiveCrop": lambda op: _cut(op, T.FiveCrop(op["size"]), 5),
    "HorizontalFlip": lambda op: T.HorizontalFlip(),
    "Pad": lambda op: op.filled(T.Pad(op["padding"], padding_mode=_border(op))),
    "PadToSize": _pad_to_size,
    "Perspective": _perspective,
    "RandAugment": lambda op: _policy(
        op, T.RandAugment, op["num_ops"], op["magnitude"], op["num_magnitude_bins"]
    ),
    "RandomAffine": _random_affine,
    "RandomPerspective": lambda op: T.RandomPerspective(
        op["distortion_scale"], op["prob"], **_warping(op, "interpolation")
    ),
    "RandomRotation": lambda op: _turn(op, T.RandomRotation, op["degrees"]),
    "ResizedCrop": lambda op: T.ResizedCrop(
        op["top"], op["left"], op["height"], op["width"], op["size"], **_resizing(op)
    ),
    "Rotate": lambda op: _turn(op, T.Rotate, op["degree"]),
    "SlicePatches": _slice_patches,
    "TenCrop": lambda op: _cut(op, T.TenCrop(op["size"], op["use_vertical_flip"]), 10),
    "TrivialAugmentWide": lambda op: _policy(op, T.TrivialAugmentWide, op["num_magnitude_bins"]),
    "VerticalFlip": lambda op: T.VerticalFlip(),
}
