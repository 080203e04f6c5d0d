import numpy as np
from support import encode, noise, picture

from pixelmill import transforms as T

FLOATS = noise(4, 5, 3, dtype=np.float32)
PAIR = {"a": FLOATS, "b": noise(5, 1, dtype=np.float32) + 1}
BATCH = {"image": noise(4, 9, 8, 3), "label": np.array([0, 2, 1, 2])}
FLIP, CROP, HALVE = T.RandomHorizontalFlip(), T.RandomCrop(20), T.Multiply(0.5)
MIXES = [T.MixUp(num_classes=3), T.CutMix(num_classes=3, alpha=2)]

CASES = [
    T.Add(1),
    T.Subtract([1, 2, 3]),
    T.Multiply(np.arange(45.0)[:, None]),
    T.Divide([[[[2]]], [[[4]]]]),
    (T.Add(), PAIR),
    (T.Divide(), PAIR),
    (T.AssignAdd(), {"variable": FLOATS, "value": FLOATS * 2}),
    (T.L2Normalize(-1), FLOATS),
    (T.L2Normalize([0, 1], 1e-6), FLOATS),
    (T.ExtractFeatures(), {"tags": ["a b", "<S>", ""]}),
    (T.ExtractFeatures(), {"caption": "a cat"}),
    (T.OneHot(4), {"image": FLOATS, "label": 3}),
    (T.OneHot(4, 0.1), np.array([1, 2])),
    T.Fill(3),
    (T.Fill("none"), np.array(["a", "b"])),
    T.Mask("gt", 0.5, "uint8"),
    T.PadEnd([40, 10, None], 1),
    (T.PadEnd([3]), np.array(["a", "b"])),
    (T.Concatenate(0, [1, 2], [3]), noise(7)),
    T.Slice(slice(1, 30, 2), [3, -1]),
    T.Duplicate(),
    T.Unique(),
    T.RandomApply([CROP, HALVE]),
    T.RandomChoice([CROP, FLIP, T.Pipeline([FLIP, HALVE])], [1, 2, 3]),
    T.RandomOrder([CROP, T.Resize(25), HALVE]),
    T.UniformAugment([CROP, FLIP, HALVE]),
    T.RandomSelectSubpolicy([[(CROP, 1), (FLIP, 0.5)], [(HALVE, 0.3)]]),
    T.Views({"global": T.RandomResizedCrop(16), "local": T.Pipeline([CROP, FLIP])}),
    (T.Pipeline([T.Decode(), T.Views({"a": CROP, "b": CROP}), T.ToTensor()]), encode(picture())),
    T.AutoAugment("svhn", "bilinear", (1, 2, 3)),
    T.RandAugment(3, 20),
    T.TrivialAugmentWide(),
    T.AugMix(),
    T.TimmRandAugment("rand-m9-n3-mstd0.5-inc1"),
    T.TimmRandAugment("rand-n3-p1-t3a"),
    *((op, BATCH) for op in [*MIXES, T.RandomChoice(MIXES), T.RandomApply([FLIP, MIXES[0]], 1)]),
]
