"""What release 0.2 added to `cases`."""

from pixelmill import dataset as ds
from pixelmill import serialization
from pixelmill import transforms as T
from pixelmill.transforms.ops import (
    imported_effects,
    imported_outputs,
    imported_sizes,
    imported_timm,
)

from .cases import (
    CROP,
    CV_RESIZE,
    DATASETS,
    DIGITS,
    FLIP,
    INVERT,
    MOSAIC,
    NAMES,
    PHOTOS,
    RESIZE,
    add,
)

add(T.Letterbox(40, fill=114, stride=16), name="stride")
add(T.ResizeToBucket(32 * 32, 8, min_side=24, max_side=40, **RESIZE), "scene")
add(T.ResizeToBucket(buckets=[(16, 24), (24, 16)], crop="center", **CV_RESIZE), name="listed")
add(T.KeepGeometry())
HALVES = T.ToDevice("cpu", dtype="float16", channels_last=True)
add(T.Pipeline([T.ToTensor(), HALVES]), name="tensor format", needs="torch")
add(T.Pipeline([T.Resize(30), FLIP, CROP, T.KeepGeometry()]), "scene", name="geometry")
add(T.Schedule({0: CROP, 1: [FLIP, INVERT]}))
add(T.RandomBatchResize([12, (16, 20)], **RESIZE), "batch")

BUDGET = {"min_pixels": 100, "max_pixels": 900, "max_ratio": 5}
add(T.ResizeToPatchBudget(7, **BUDGET, **RESIZE))
add(T.ResizeToPatchBudget(8, max_patches=12, **CV_RESIZE), name="max_patches")
add(T.CutPatches(1, copies=2, channels_last=True, pad_to=50), "floats")
add(T.Pipeline([T.CenterCrop(12), T.CutPatches(3, merge=2)]), name="merged patches")
CANVASES = [(16, 32), (32, 16), (32, 32)]
THUMBNAIL = {"thumbnail": "first", "thumbnail_size": 20, "always_thumbnail": True}
FILTER = {"interpolation": "bicubic", "pass_order": "across"}
add(T.CutTiles(16, CANVASES, fit="pad", each=[T.Resize((9, 9))], **THUMBNAIL, **FILTER))
add(T.CutTiles(16, CANVASES, thumbnail="last"), name="stretch")
add(imported_sizes.PanAndScan([T.Resize((8, 8))], 10, 3, 1.1))
add(imported_sizes.ResizeByRule("least-change", (20, 30), 4, **FILTER))
for rule in ("long-side", "even", "whole-tiles", "stretch", "thumbnail"):
    add(imported_sizes.ResizeByRule(rule, 20), name=rule)
add(imported_sizes.AdjustedResize(T.Resize(3), 2, "torch"), "floats", tolerance=0)
add(imported_sizes.PadToSquare("top_left", 7))
add(imported_sizes.AlignLongAxis("portrait"))
add(imported_outputs.KeepSize("sizes"))
add(imported_outputs.ProcessorOutputs(["num_crops"], "concatenate", True))
add(T.Views({"one": FLIP, "many": CROP}, counts={"many": 3}), name="counts")
add(T.RandomErasing(0.9, count=(1, 3)), name="count")
TIMM_STEPS = [("Rotate", 0.7, 8), ("PosterizeOriginal", 1, 5), ("TranslateXRel", 0.9, 3)]
HPARAMS = {"magnitude_std": 0.5, "magnitude_max": 9, "translate_pct": 0.3, "translate_const": 9}
HPARAMS |= {"interpolation": "bilinear", "fill": 7}
add(imported_timm.TimmAutoAugment([TIMM_STEPS, [("TranslateY", 1, 4)]], **HPARAMS), tolerance=1)
add(imported_timm.TimmAugMix(TIMM_STEPS, 0.7, 2, 2, True, **HPARAMS), tolerance=1)
TIMM_MIX = {"alpha": 0.8, "cutmix_alpha": 1, "cutmix_minmax": (0.2, 0.8), "p": 0.9, "mode": "elem"}
TIMM_MIX |= {"switch_prob": 0.4, "correct_lam": False, "label_smoothing": 0.2}
add(imported_timm.TimmMixup(num_classes=3, labels_getter="kind", **TIMM_MIX), "batch", tolerance=1)

add(T.RandomHsvGain(0.2, 0.5, 0.3))
SHAPE = {"degrees": 20, "translate": 0.2, "scale": (0.7, 1.2), "shear": 5, "perspective": 0.004}
add(
    T.RandomWarp(
        (24, 28),
        **SHAPE,
        interpolation="bicubic",
        fill=(1, 2, 3),
        padding_mode="reflect",
        arithmetic="pillow",
    ),
    "scene",
    tolerance=1,
)
add(T.ResizeToFit(20), name="square")
add(T.SanitizeBoundingBoxes(max_aspect_ratio=1.3), "scene", name="aspect")

add(
    T.GridDistortion(3, 0.4, "bicubic", normalized=False, fill=5, padding_mode="edge"),
    "scene",
    tolerance=1,
)
add(
    T.OpticalDistortion((0.2, 0.6), "nearest", mode="fisheye", fill=5, padding_mode="wrap"),
    "scene",
    tolerance=1,
)
add(T.OpticalDistortion(0.5), name="camera")
add(T.ElasticDistortion(120, 6), "scene")
add(
    T.ElasticDistortion(
        20,
        2,
        "bicubic",
        approximate=True,
        same_dxdy=True,
        noise_distribution="uniform",
        fill=5,
        padding_mode="reflect",
    ),
    name="uniform",
)
add(T.CropNonEmptyMaskIfExists((10, 12), ignore_values=[1], ignore_channels=[0]), "scene")
add(T.BBoxSafeRandomCrop(0.3), "scene")
add(T.RandomSizedBBoxSafeCrop((16, 20), erosion_rate=0.3, **RESIZE), "scene")
add(T.CropAndPad(percent=(-0.2, 0.2), sample_independently=False, fill=5, **RESIZE), "scene")
add(
    T.CropAndPad((2, -3, (-4, 4), 0), keep_size=False, padding_mode="reflect", **CV_RESIZE),
    name="px",
)
add(T.GridDropout(0.4, cell_size=(5, 9), fill=5, fill_mask=7), "scene")
add(T.GridDropout(random_offset=False, grid=(3, 4), shift=(1, 2)), name="grid")
add(T.CoarseDropout(fill_mask=7), "scene", name="fill_mask")
add(imported_effects.RandomHole(fill_mask=7), "scene", name="fill_mask")
add(T.Downscale((0.2, 0.6)))
add(T.Downscale(0.5, down="bilinear", up="bicubic"), name="filters", tolerance=2, needs="cv2")
WRAPPED = {"transform": {"__class_fullname__": "ChannelDropout", "p": 1}}
add(serialization.from_albumentations(WRAPPED, wrap=True), name="wrapped", needs="albumentations")
add(T.Sharpen((0.3, 0.6), (0.8, 1.2)))
add(T.Sharpen(0.8, 1, method="gaussian", kernel_size=7, sigma=1.5), name="gaussian")

add(T.CropToBox((16, 12), 0.25), "object")
JITTER = {"scale": (0.8, 1.2), "shift": 0.1, "degrees": 30, "interpolation": "bicubic", "fill": 7}
add(T.CropToBox(8, keep_aspect=False, **JITTER), "object", name="turned", tolerance=2)
add(T.CropToBox(8, antialias=False), "object", name="warp", tolerance=1)

ROLES = {"polygons": "polygons", "rotated_boxes": "rotated_boxes"}
add(T.Pipeline([CROP, FLIP, T.FitBoxes(), T.DrawMasks()], roles=ROLES), "outlines", name="outlines")
add(T.RemapMask({1: 5, 2: 0}, default=255), "scene")
add(T.WithMaskFill(T.Pad(2), 7), "scene")
add(T.Pipeline([T.Pad(2)], mask_fill={"mask": 9}), "scene", name="fills")

FIT, SCHEDULE = T.Letterbox(32, stride=8), T.Schedule({0: CROP, 1: [FLIP, INVERT]})
DECODED, OBJECTS = PHOTOS.map(T.Decode()), ds.Voc("voc", "val", masks=False).map(T.Decode())
LABELME = {
    "classes": NAMES,
    "keypoints": ["eye"],
    "rotated": True,
    "semantic": True,
    "embedded": False,
}
LABELME |= {"line_width": 3, "frame": "stored", "overshoot": 0.5, "max_mask_pixels": 10_000}
PASTE = T.CopyPaste(0.7, max_overlap=0.9)

DATASETS |= {
    "Parquet": ds.Parquet("table.parquet", "picture", "kind", ["n"]).shuffle(5),
    "HuggingFace": ds.HuggingFace("photos", "train", "default"),
    "Table, columns": ds.Table("table.csv", "photos", "picture", [], columns=["kind"], urls=True),
    "Tar, scanned": ds.Tar("shard.tar", parse_json=True, scan=True),
    "Labelme": ds.Labelme("labelme"),
    "Labelme, options": ds.Labelme("labelme", masks=True, **LABELME),
    "Labelme, polygons": ds.Labelme("labelme", masks="polygons").map([T.Decode(), T.DrawMasks()]),
    "Coco, polygons": ds.Coco("photos", "coco.json", masks="polygons"),
    "Yolo, rotated": ds.Yolo("yolo/data.yaml", "val", rotated=True),
    "shuffle, window": DIGITS.repeat(40).select("index").shuffle(5, window=60, lanes=3),
    "shuffle, window, partners": PHOTOS.repeat(6)
    .shuffle(window=64, lanes=2)
    .map(T.Decode())
    .combine(MOSAIC, 4)
    .limit(6),
    "mix": ds.mix([DIGITS.take(3), DIGITS.skip(3).shuffle()], [1, 2], count=30, seed=5),
    "mix, windows": ds.mix([DIGITS, DIGITS.repeat(9).shuffle(window=24, lanes=2)], [1, 3]).select(
        "index"
    ),
    "group": PHOTOS.shuffle().group(FIT, 4).map([T.Decode(), FIT]).batch(2),
    "group, drop": PHOTOS.shuffle().group(FIT, 2, "drop").select("index"),
    "map, schedule": DIGITS.map(SCHEDULE),
    "map, batch resize": DIGITS.batch(3).map(T.RandomBatchResize([12, (16, 20)], **CV_RESIZE)),
    "batch, fill": DECODED.map(T.RandomResize(6, 12)).batch(5, True, "pad", fill={"image": 7}),
    "combine, schedule": DECODED.combine(T.Schedule({0: MOSAIC, 1: T.Letterbox((24, 28))}), 4),
    "combine, sometimes": OBJECTS.combine(MOSAIC, 4, p=0.5, epochs=range(1)),
    "combine, Blend": OBJECTS.combine(T.Blend(8, fill=114), 2),
    "combine, CopyPaste": ds.Labelme("labelme", masks=True).map(T.Decode()).combine(PASTE, 2),
    "instances": ds.Labelme("labelme").instances().shuffle().map([T.Decode(), T.CropToBox(8)]),
    "tiles": PHOTOS.tiles(16, overlap=4).shuffle().map(T.Decode()).limit(8).batch(4),
    "tiles, decoded": DECODED.take(2).tiles((12, 20), (0, 6)),
    "elastic": DIGITS.shuffle().shard(0, 2).map(CROP).batch(2),
}
NEEDS = {"Parquet": "pyarrow"}
