"""YOLO's whole recipe for instance segmentation, saved as one file: `yolo.py IMAGES COCO.json`."""

import sys

from pixelmill import dataset as ds
from pixelmill import serialization
from pixelmill import transforms as T

EPOCHS = 3
mixing = range(EPOCHS - 1)  # a real run stops ten epochs before its end

fit = [T.Decode(), T.ResizeToFit(640, antialias=False)]
warp = [
    T.RandomWarp(640, degrees=10, translate=0.1, scale=0.5, fill=114),
    T.FitBoxes(),
    T.SanitizeBoundingBoxes(2, min_visibility=0.1, max_aspect_ratio=100),
]
finish = [T.RandomHsvGain(0.015, 0.7, 0.4), T.RandomHorizontalFlip(), T.HWC2CHW(), T.DrawMasks()]

coco = ds.Coco(sys.argv[1], sys.argv[2], contiguous=True, masks="polygons")
data = (
    coco.shuffle()
    .map(fit)
    .combine(T.Mosaic(1280, fill=114), 4, epochs=mixing)
    .combine(T.CopyPaste(0.5, max_overlap=0.3), 2, p=0.3, epochs=mixing)
    .map(warp)
    .combine(T.Blend(32), 2, p=0.15, epochs=mixing)
    .map(finish)
    .batch(4)
)
serialization.save(data, "yolo.json")

loader = ds.Loader(serialization.load("yolo.json"))
for epoch in range(EPOCHS):
    for batch in loader:
        # Images are stacked. Boxes, labels and masks are lists, since their number varies.
        images, boxes, masks = batch["image"], batch["boxes"], batch["masks"]
    count = sum(map(len, boxes))
    print(f"epoch {epoch}: {images.shape}, {count} boxes, masks {masks[0].shape}")
