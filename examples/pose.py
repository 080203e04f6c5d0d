"""Top-down pose, with a crop for each person: `pose.py IMAGES KEYPOINTS.json`."""

import sys

import numpy as np

from pixelmill import dataset as ds
from pixelmill import transforms as T

people = ds.Coco(sys.argv[1], sys.argv[2], masks=False, keypoints=True).instances()
crop = {"size": (256, 192), "margin": 0.25, "antialias": False}

augment = [
    T.Decode(),
    T.CropToBox(**crop, scale=(0.7, 1.3), shift=0.1, degrees=40),
    T.RandomHorizontalFlip(),  # left and right keypoints change places
    T.ToTensor(),
]
for batch in ds.Loader(people.shuffle().map(augment).batch(8)):
    keypoints = np.concatenate(batch["keypoints"])  # x, y and visibility
    print("training on", batch["image"].shape, "with keypoints", keypoints.shape)

evaluate = [T.Decode(), T.CropToBox(**crop), T.KeepGeometry(), T.ToTensor()]
for batch in ds.Loader(people.take(8).map(evaluate).batch(8)):
    predicted = batch["keypoints"]  # a model would give these, in the crop's pixels
    first = T.map_back(batch, keypoints=predicted)[0]["keypoints"][0]
    print("in photo", batch["image_id"][0], "the first points are", first[:2].round().tolist())
