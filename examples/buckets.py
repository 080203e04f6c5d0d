"""Batch photos by aspect ratio for SDXL, with its size conditioning: `buckets.py PHOTOS`."""

import sys

import numpy as np

from pixelmill import dataset as ds
from pixelmill import transforms as T

fit = T.ResizeToBucket(area=1024 * 1024, step=64, interpolation="lanczos")
ops = [
    T.Decode(),
    fit,
    T.RandomHorizontalFlip(),
    T.KeepGeometry(),
    T.Normalize([127.5] * 3, [127.5] * 3),
    T.HWC2CHW(),
]
# On several ranks, group by the ranks times the batch size, and add shard() after group().
data = ds.ImageFolder(sys.argv[1]).shuffle().group(fit, 4).map(ops).batch(4)

for batch in ds.Loader(data):
    # SDXL is told the original size, the crop's top and left, and the target size.
    time_ids = np.hstack([batch["source_size"], batch["crop_corner"], batch["output_size"]])
    print(f"{batch['image'].shape}, the first is told {time_ids[0].tolist()}")
