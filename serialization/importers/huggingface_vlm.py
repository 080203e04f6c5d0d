"""The steps of the Hugging Face processors for vision-language models."""

from collections.abc import Callable
from typing import Any

from pixelmill import transforms as T
from pixelmill.serialization.importers import assembly
from pixelmill.serialization.importers.assembly import Ops
from pixelmill.serialization.importers.huggingface_settings import Settings
from pixelmill.transforms.ops.bases.geometric import height_and_width
from pixelmill.transforms.ops.imported_outputs import KeepSize, Key, ProcessorOutputs
from pixelmill.transforms.ops.imported_sizes import PadToSquare, PanAndScan, ResizeByRule

_QWEN_AREAS = {"shortest_edge": 56 * 56, "longest_edge": 1280 * 28 * 28}
# Qwen's Omni models keep the settings for sound in the same file.
_SOUND = (
    "chunk_length", "dither", "feature_size", "hop_length", "n_fft", "n_samples", "nb_max_frames",
    "padding_side", "padding_value", "return_attention_mask", "sampling_rate",
)  # fmt: skip
# So that no file can make the list of grids endless.
_MOST_TILES = 1000


def _qwen(settings: Settings) -> Ops:
    settings.entry.ignore(*_SOUND)
    size, merge = settings.whole("patch_size"), settings.whole("merge_size")
    ops: Ops = []
    if settings["do_resize"]:
        areas = _QWEN_AREAS if settings["size"] is None else settings.sides()
        least, most = areas.get("shortest_edge"), areas.get("longest_edge")
        if not ((least or settings["min_pixels"]) and (most or settings["max_pixels"])):
            raise settings.no_such_size()
        resize = T.ResizeToPatchBudget(
            size * merge,
            min_pixels=settings.whole("min_pixels", least),
            max_pixels=settings.whole("max_pixels", most),
            max_ratio=200,
            **settings.filter,
        )
        ops.append(resize)
    ops += settings.values()
    if not (settings["do_rescale"] or settings["do_normalize"]):
        ops.append(T.ToDtype("float32"))
    cut = T.CutPatches(size, merge=merge, copies=settings.whole("temporal_patch_size"))
    return [*ops, cut, ProcessorOutputs(["image_grid_thw"], "concatenate")]


def _siglip2(settings: Settings) -> Ops:
    size, budget = settings.whole("patch_size"), settings.whole("max_num_patches")
    resize = T.ResizeToPatchBudget(size, max_patches=budget, **settings.filter)
    return [
        *[resize] * bool(settings["do_resize"]),
        *settings.values(),
        T.CutPatches(size, channels_last=True, pad_to=budget),
        ProcessorOutputs(["pixel_attention_mask", "spatial_shapes"], "pad"),
    ]


def _llava(settings: Settings) -> Ops:
    ops: Ops = []
    if settings["do_pad"]:
        mean = assembly.per_channel(settings["image_mean"] or 0)
        ops.append(PadToSquare(fill=[int(255 * value) for value in mean]))
    return [*ops, *settings.resize(), *settings.crop(), *settings.values()]


def _llava_next(settings: Settings) -> Ops:
    settings.entry.only("aspect_ratio_setting", "anyres")
    whole = height_and_width(settings.sides().get("shortest_edge") or settings.exact())
    side = settings.exact("crop_size")[0] if settings["crop_size"] else whole[0]
    canvases, each = settings["image_grid_pinpoints"], [*settings.resize(), *settings.crop()]
    divides = not any(length % side for canvas in canvases for length in canvas)
    if divides and whole == (side, side) and all(op.output_size(*whole) == whole for op in each):
        each = []  # as in every published model
    cut = T.CutTiles(
        side,
        canvases,
        fit="pad",
        thumbnail="first",
        thumbnail_size=None if whole == (side, side) else whole,
        always_thumbnail=True,
        each=each,
        **settings.filter,
    )
    keys: list[Key] = ["batch_num_images"] if settings.family == "LlavaOnevision" else []
    outputs = ProcessorOutputs(keys, "pad" if settings["do_pad"] else None, tiled=True)
    return [KeepSize("image_sizes"), cut, *settings.values(), outputs]


def _got_ocr2(settings: Settings) -> Ops:
    outputs = ProcessorOutputs(["num_patches"], "concatenate", tiled=True)
    if not settings["crop_to_patches"] or (most := settings.whole("max_patches")) == 1:
        return [*settings.resize(), *settings.values(), outputs]
    if not (least := settings.whole("min_patches")) <= most <= _MOST_TILES:
        raise settings.entry.error(f"max_patches must be from {least} to {_MOST_TILES}; got {most}")
    height, width = settings.exact()
    canvases = [
        (count // across * height, across * width)
        for count in range(least, most + 1)
        for across in range(1, count + 1)
        if count % across == 0
    ]
    cut = T.CutTiles((height, width), canvases, thumbnail="last", **settings.filter)
    return [cut, *settings.values(), outputs]


def _gemma3(settings: Settings) -> Ops:
    ops: list[Any] = settings.resize()
    if settings["do_pan_and_scan"]:
        # Published files leave these null, and Gemma3Processor then passes the values here.
        least = settings.whole("pan_and_scan_min_crop_size", 256)
        most = settings.whole("pan_and_scan_max_num_crops", 4)
        ratio = settings["pan_and_scan_min_ratio_to_activate"]
        ops = [PanAndScan(ops, least, most, 1.2 if ratio is None else max(ratio, 1))]
    return [*ops, *settings.values(), ProcessorOutputs(["num_crops"], "concatenate", tiled=True)]


def _idefics3(settings: Settings) -> Ops:
    side, rules = settings.longest("max_image_size"), settings.filter
    ops: Ops = []
    if settings["do_resize"] and "longest_edge" in settings.sides():
        ops.append(ResizeByRule("even", settings.longest(), **rules))
    elif settings["do_resize"]:
        ops.append(T.Resize(settings.exact(), **rules))
    if settings["do_image_splitting"]:
        ops.append(ResizeByRule("whole-tiles", side, **rules))
    else:
        ops.append(T.Resize((side, side), **rules))
    keys: list[Key] = ["pixel_attention_mask"] if settings["do_pad"] else []
    if settings["return_row_col_info"]:
        keys += ["rows", "cols"]
    outputs = ProcessorOutputs(keys, "pad" if settings["do_pad"] else None, tiled=True)
    return [*ops, T.CutTiles(side, thumbnail="last", **rules), *settings.values(), outputs]


STEPS: dict[str, Callable[[Settings], Ops]] = {
    "Gemma3": _gemma3,
    "GotOcr2": _got_ocr2,
    "Idefics3": _idefics3,
    "Llava": _llava,
    "LlavaNext": _llava_next,
    "LlavaOnevision": _llava_next,
    "Qwen2VL": _qwen,
    "Siglip2": _siglip2,
    "SmolVLM": _idefics3,
}
