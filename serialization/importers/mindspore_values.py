"""MindSpore's operations that leave every pixel in its place, and those on arrays of any shape."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pixelmill import transforms as T
from pixelmill.serialization.importers.entry import Entry

if TYPE_CHECKING:
    from pixelmill.serialization.importers.mindspore_ops import Saved, Translation

# In the order of their codes.
_CONVERSIONS = (
    *("rgb2rgba", "rgba2rgb", "rgb2bgra", "rgba2bgr", "rgb2bgr", "rgba2bgra"),
    *("bgr2gray", "rgb2gray", "gray2rgb", "gray2rgba", "bgra2gray", "rgba2gray"),
)
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_DTYPES = (
    *("bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"),
    *("float16", "float32", "float64"),
)


def _coded(op: "Saved", key: str, names: Sequence[str], first: int = 0) -> Any:
    return op.choose(key, dict(enumerate(names, first)))


def _values(tensor: Entry) -> Any:
    """Return a saved tensor as a number, or as nested lists."""
    tensor.ignore("type")  # the values take the dtype of the column
    return np.array(tensor["data"], object).reshape(tensor["shape"]).tolist()


def _tensor(op: "Saved", key: str) -> Any:
    if op.get(key, None) is None:
        return None
    tensor = Entry(op.name, op[key], f"{op.place}.tensor_op_params.{key}")
    with tensor.translating():
        return _values(tensor)


def _cutoff(op: "Saved") -> Any:
    return op["cutoff"] if op.is_pillow else op["cutoff"] // 1  # the native op drops the fraction


def _color_adjust(op: "Saved") -> T.Operation:
    factors, hue = (op["brightness"], op["contrast"], op["saturation"]), op["hue"]
    if op.is_pillow and not np.any(hue):
        # It goes to HSV and back even so, which moves bytes. A turn under one step does the same.
        hue = (0, 1e-6)
    return T.ColorJitter(*factors, hue, arithmetic=op.arithmetic)


def _gaussian_blur(op: "Saved") -> T.Operation:
    sizes, sigmas = op["kernel_size"], op["sigma"]
    across = sigmas[0] or 0.15 * sizes[0] + 0.35
    down = across if len(sigmas) == 1 else sigmas[1] or 0.15 * sizes[-1] + 0.35
    return T.GaussianBlur(sizes, across, sigma_y=None if down == across else down)


def _grayscale(op: "Saved") -> list[T.Operation]:
    # Pillow's grey has no channel axis. Of three equal channels, ConvertColor only drops that.
    last = op.choose("num_output_channels", {1: [T.ConvertColor("rgb2gray")], 3: []})
    return [T.Grayscale(3), *last]


def _to_tensor(op: "Saved") -> Sequence[T.Operation]:
    # Unlike ours, it divides floats by 255 too.
    ops, dtype = [T.Rescale(1 / 255), T.ToTensor()], op["output_type"]
    return ops if dtype == "float32" else [*ops, T.TypeCast(dtype)]


def _erase(op: "Saved") -> T.Operation:
    op.ignore("inplace")
    return T.Erase(op["top"], op["left"], op["height"], op["width"], op["value"])


def _random_erasing(op: "Saved") -> T.Operation:
    op.ignore("inplace")
    low, high = op["ratio"]  # width over height, where ours is height over width
    settings = op["prob"], op["scale"], (1 / high, 1 / low), op["value"]
    return T.RandomErasing(*settings, max_attempts=op["max_attempts"], is_hwc=False)


def _mixing(op: "Saved") -> dict[str, Any]:
    columns = op.chain.columns
    return {"alpha": op["alpha"], "labels_getter": columns[1] if columns[1:] else "default"}


def _python_mix_up(op: "Saved") -> list[T.Operation]:
    # Besides the batch size, these say where partners come from, and hold the last batch.
    op.ignore("batch_size", "is_single", "is_first", "image", "label")
    return [T.TypeCast("float64"), T.MixUp(**_mixing(op))]


OPS: dict[str, "Translation"] = {
    "AdjustBrightness": lambda op: T.AdjustBrightness(
        op["brightness_factor"], arithmetic=op.arithmetic
    ),
    "AdjustContrast": lambda op: T.AdjustContrast(op["contrast_factor"], arithmetic=op.arithmetic),
    "AdjustGamma": lambda op: T.AdjustGamma(op["gamma"], op["gain"], float_gain="before"),
    "AdjustHue": lambda op: T.AdjustHue(op["hue_factor"], arithmetic=op.arithmetic),
    "AdjustSaturation": lambda op: T.AdjustSaturation(
        op["saturation_factor"], arithmetic=op.arithmetic
    ),
    "AdjustSharpness": lambda op: T.AdjustSharpness(
        op["sharpness_factor"], arithmetic=op.arithmetic
    ),
    "AutoContrast": lambda op: T.AutoContrast(_cutoff(op), op["ignore"]),
    "Concatenate": lambda op: T.Concatenate(
        op["axis"], _tensor(op, "prepend"), _tensor(op, "append")
    ),
    "ConvertColor": lambda op: T.ConvertColor(_coded(op, "convert_mode", _CONVERSIONS)),
    "CutMixBatch": lambda op: T.CutMix(
        is_hwc=op.choose("image_batch_format", {0: True, 1: False}), p=op["prob"], **_mixing(op)
    ),
    "CutOut": lambda op: T.CutOut(op["length"], op["num_patches"], op.get("is_hwc", True)),
    "Duplicate": lambda op: T.Duplicate(),
    "Equalize": lambda op: T.Equalize(arithmetic=op.arithmetic),
    "Erase": _erase,
    "Fill": lambda op: T.Fill(_values(op)),
    "GaussianBlur": _gaussian_blur,
    "Grayscale": _grayscale,
    "HsvToRgb": lambda op: T.HsvToRgb(op["is_hwc"]),
    "HwcToChw": lambda op: T.HWC2CHW(),
    "Invert": lambda op: T.Invert(),
    "Mask": lambda op: T.Mask(
        _coded(op, "op", _COMPARISONS), _tensor(op, "constant"), _coded(op, "dtype", _DTYPES, 1)
    ),
    "MixUp": _python_mix_up,
    "MixUpBatch": lambda op: T.MixUp(**_mixing(op)),
    "Normalize": lambda op: T.Normalize(
        op["mean"], op["std"], op.get("is_hwc", True), op.get("device_target", "CPU")
    ),
    "NormalizePad": lambda op: T.NormalizePad(
        op["mean"], op["std"], op["dtype"], op.get("is_hwc", True)
    ),
    "OneHot": lambda op: T.OneHot(op["num_classes"], op.get("smoothing_rate", 0.0)),
    "PadEnd": lambda op: T.PadEnd(
        [None if size == -1 else size for size in op["pad_shape"]], _tensor(op, "pad_value")
    ),
    "Posterize": lambda op: T.Posterize(op["bits"]),
    "RandomAdjustSharpness": lambda op: T.RandomAdjustSharpness(
        op["degree"], op["prob"], arithmetic=op.arithmetic
    ),
    "RandomAutoContrast": lambda op: T.RandomAutocontrast(
        op["prob"], cutoff=_cutoff(op), ignore=op["ignore"]
    ),
    "RandomColor": lambda op: T.RandomColor(op["degrees"], arithmetic=op.arithmetic),
    "RandomColorAdjust": _color_adjust,
    "RandomEqualize": lambda op: T.RandomEqualize(op["prob"], arithmetic=op.arithmetic),
    "RandomErasing": _random_erasing,
    "RandomGrayscale": lambda op: T.RandomGrayscale(op["prob"]),
    "RandomInvert": lambda op: T.RandomInvert(op["prob"]),
    "RandomLighting": lambda op: T.RandomLighting(op["alpha"]),
    "RandomPosterize": lambda op: T.RandomPosterize(op["bits"], 1),
    "RandomSharpness": lambda op: T.RandomSharpness(op["degrees"], arithmetic=op.arithmetic),
    "RandomSolarize": lambda op: T.RandomSolarize(op["threshold"], 1, float_white=255),
    "Rescale": lambda op: T.Rescale(op["rescale"], op["shift"]),
    "RgbToHsv": lambda op: T.RgbToHsv(op["is_hwc"]),
    "Solarize": lambda op: T.Solarize(op["threshold"], float_white=255),
    "ToTensor": _to_tensor,
    "TypeCast": lambda op: T.TypeCast(op["data_type"]),
    "Unique": lambda op: T.Unique(),
}
