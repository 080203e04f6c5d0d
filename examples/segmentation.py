"""Load images with their masks: `segmentation.py IMAGES MASKS`."""

import sys

import numpy as np

from pixelmill import dataset as ds
from pixelmill import transforms as T

augment = T.Pipeline(
    [
        T.Decode(),
        T.RandomResize(128, 384),
        T.RandomCrop(256, pad_if_needed=True),
        T.RandomHorizontalFlip(),
        T.ColorJitter(0.3, 0.3, 0.3),  # colour ops leave the mask alone
        T.ToTensor(),
    ],
    mask_fill=255,  # padding gets the class that the loss ignores
)
data = ds.MaskFolder(sys.argv[1], sys.argv[2]).shuffle().map(augment)

for batch in ds.Loader(data.map(T.TypeCast("int64"), columns="mask").batch(8)):
    masks = batch["mask"]
    print(batch["image"].shape, masks.dtype, masks.shape, "with classes", np.unique(masks).tolist())
