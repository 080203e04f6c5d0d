import numpy as np
from support import encode, picture

from pixelmill import transforms as T

CASES = [
    T.Decode(),
    T.Decode("unchanged"),
    (T.Decode(), encode(picture())),
    (T.Decode("gray", exif=False, background=(1, 2, 3)), encode(picture(), "PNG")),
    T.Resize(20),
    T.Resize((50, 17), interpolation="lanczos"),
    T.Resize(None, max_size=30, interpolation="nearest"),
    T.Resize(20, interpolation="bicubic", antialias=False),
    T.Crop((2, 3), (10, 11)),
    T.CenterCrop((20, 70)),
    T.RandomCrop(32, padding=4, fill=1),
    T.RandomCrop((60, 20), pad_if_needed=True, padding_mode="reflect"),
    T.RandomResizedCrop(24),
    T.Pad((1, 2, 3, 4), padding_mode="symmetric"),
    T.HorizontalFlip(),
    T.VerticalFlip(),
    T.RandomHorizontalFlip(),
    T.RandomVerticalFlip(0.7),
    T.Normalize([100.0], [50.0]),
    T.Normalize([-1, 300, 3], [4, 5, 600], bounded=False),
    T.Rescale(0.5, -1),
    T.ToTensor(),
    T.HWC2CHW(),
    (T.TypeCast(np.float16), picture()),
    T.TypeCast(np.float64),
    T.TypeCast("uint16"),
    T.Lambda(np.transpose),
    T.Pipeline([T.RandomCrop(20), T.Pipeline([T.RandomHorizontalFlip(), T.ToTensor()])]),
    T.Pipeline([], roles={"right": "image"}, mask_fill=255, flip_pairs=[(0, 1)]),
]
