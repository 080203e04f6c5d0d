from importlib.util import find_spec

import numpy as np
from support import encode, noise, picture

from pixelmill import transforms as T
from pixelmill.transforms.ops.imported import DecodeIfNeeded, FilterBoxes, ReduceLabels
from pixelmill.transforms.ops.imported_effects import (
    CoarseColorJitter,
    RandomAffineXY,
    RandomChannelShift,
    RandomCornerZoom,
    RandomHole,
    RandomScale,
    RandomStreak,
)
from pixelmill.transforms.ops.imported_points import WithPointList

CASES = [
    DecodeIfNeeded(),
    (DecodeIfNeeded(), encode(picture())),
    T.ToImage(),
    T.PILToTensor(),
    T.Identity(),
    (T.ToImage(is_hwc=False), noise(3, 8, 9)),
    T.ResizeToFit((20, 30)),
    T.ResizeToFit((None, 50), cover=True, rounding="floor"),
    RandomAffineXY((-20, 20), scale_x=(0.8, 1.2), scale_y=(0.9, 1), translate_x=(-0.1, 0.1)),
    RandomCornerZoom(),
    RandomScale(),
    RandomHole(),
    RandomStreak(),
    RandomChannelShift(),
    CoarseColorJitter(0.2, 0.3, *([0.4, 0.1] if find_spec("cv2") else [])),
    T.RandomBrightnessContrast(),
    T.RandomGamma(),
    T.RandomHsvShift() if find_spec("cv2") else T.RandomHsvShift((0, 0), (0, 0), (0, 0)),
    T.BoxBlur((3, 7)),
    T.CoarseDropout((1, 4)),
    T.CoarseDropout((1, 4), (2, 90), (3, 9), unit="pixel", fill=1),
    WithPointList(T.RandomCrop(20)),
    (
        WithPointList(T.RandomCrop(50), labels=["parts"]),
        {"image": picture(), "keypoints": noise(9, 2) / 4, "parts": np.arange(9)},
    ),
    (ReduceLabels(), {"image": picture(), "mask": noise(60, 80)}),
    FilterBoxes(),
    (
        FilterBoxes(min_width=3, max_ratio=4),
        {"image": picture(), "boxes": np.array([[0, 0, 2, 5], [1, 1, 9, 9]], np.float32)},
    ),
]
