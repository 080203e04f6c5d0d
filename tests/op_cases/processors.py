import numpy as np
from support import noise, picture

from pixelmill import transforms as T
from pixelmill.transforms.ops.imported_outputs import KeepSize, ProcessorOutputs
from pixelmill.transforms.ops.imported_sizes import (
    AdjustedResize,
    AlignLongAxis,
    PadToSquare,
    PanAndScan,
    ResizeByRule,
)
from pixelmill.transforms.ops.imported_timm import TimmAugMix, TimmAutoAugment, TimmMixup

IMAGE, CANVASES = picture(36, 48), [(16, 32), (32, 16), (32, 32)]
BATCH = {"image": noise(5, 3, 9, 8), "label": np.array([0, 2, 1, 2, 0])}
STEPS = [("Rotate", 0.7, 8), ("PosterizeOriginal", 1, 5), ("TranslateXRel", 0.9, 3)]
POLICY = [STEPS, [("GaussianBlurRand", 1, 10)], [("ColorIncreasing", 1, 9), ("TranslateY", 1, 1)]]

CASES = [
    T.ResizeToPatchBudget(8, max_patches=12),
    T.ResizeToPatchBudget(7, min_pixels=100, max_pixels=900, max_ratio=5),
    T.CutPatches(1, copies=2),
    (T.CutPatches(4, merge=3), IMAGE),
    (T.Pipeline([T.ToTensor(), T.CutPatches(6, merge=2, copies=2)]), IMAGE),
    (T.Pipeline([T.ToTensor(), T.CutPatches(6, channels_last=True, pad_to=50)]), IMAGE),
    (T.CutTiles(12, thumbnail="last"), IMAGE),
    (T.CutTiles(16, CANVASES, thumbnail="first"), IMAGE),
    (T.CutTiles(20, CANVASES, fit="pad", each=[T.Resize((9, 9))]), noise(30, 70)),
    (PanAndScan([T.Resize((8, 8))], min_size=10), picture(20, 65)),
    KeepSize("sizes"),
    ProcessorOutputs(),
    (ProcessorOutputs(["pixel_mask"], "pad"), IMAGE),
    (ProcessorOutputs(["num_crops"], "concatenate", tiled=True), IMAGE),
    *(ResizeByRule(rule, (20, 30), 4) for rule in ("long-side", "least-change", "stretch")),
    *(ResizeByRule(rule, 20) for rule in ("even", "whole-tiles", "thumbnail")),
    AdjustedResize(T.Resize(20), 8),
    (AdjustedResize(T.Resize(20), weights="torch"), noise(37, 45, 3, dtype=np.float32)),
    (AdjustedResize(T.Resize(9), weights="scikit-image"), noise(37, 45, dtype=np.float32)),
    PadToSquare(fill=1),
    AlignLongAxis("portrait"),
    (T.Views({"one": T.RandomCrop(30), "many": T.RandomCrop(9)}, counts={"many": 3}), IMAGE),
    T.RandomErasing(0.8, value="random", count=(1, 3)),
    TimmAutoAugment(POLICY, magnitude_std=0.5),
    (TimmAugMix(STEPS, magnitude_std=101), IMAGE),
    (TimmAugMix(STEPS, blended=True), IMAGE),
    *(
        (TimmMixup(num_classes=3, cutmix_alpha=1, mode=mode), BATCH)
        for mode in ("batch", "pair", "elem")
    ),
]
