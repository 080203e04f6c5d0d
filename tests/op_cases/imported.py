"""The ops and fields that reproduce what other libraries' pipelines do."""

from support import noise

from pixelmill import transforms as T
from pixelmill.transforms.ops.imported import ByChannels, Unstack

OPENCV = {"arithmetic": "opencv"}

CASES = [
    T.AdjustBrightness(1.3, **OPENCV),
    T.AdjustGamma(0.7, 1.2, float_gain="before"),
    T.AdjustSharpness(1.5, **OPENCV),
    T.ColorJitter(0.4, 0.5, 0.3, 0.1, **OPENCV),
    T.Equalize(**OPENCV),
    T.Solarize(100, float_white=255),
    T.CenterCrop(48, odd_padding="offset"),
    T.Resize(11, rounding="float64"),
    T.RandomAffine(20, shear=(-9, 9, -5, 5), matrix="turned-axes"),
    ByChannels(T.Pad(2, 10), T.Pad(2, (10, 20, 30))),
    (ByChannels(T.RandomCrop(5), T.RandomCrop(6)), noise(9, 7)),
    T.ConvertBoundingBoxFormat("xywh", if_column="bbox"),
    (T.RandomErasing(1, is_hwc=False), noise(3, 9, 7)),
    (T.Reshape([-1, 2]), noise(6)),
    (Unstack(3), noise(3, 5, 4)),
]
