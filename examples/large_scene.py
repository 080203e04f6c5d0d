"""Segment a scene of any size, a tile at a time: `large_scene.py SCENES OUTPUT`."""

import sys
from pathlib import Path

import numpy as np
import tifffile

from pixelmill import dataset as ds
from pixelmill import transforms as T


def model(images):
    """Stand in for a network: score dark and bright, at a quarter of the resolution."""
    count, _, height, width = images.shape
    brightness = images.reshape(count, -1, height // 4, 4, width // 4, 4).mean(axis=(1, 3, 5))
    return np.stack([0.5 - brightness, brightness - 0.5], axis=1)


scenes, output = ds.ImageFolder(sys.argv[1]), Path(sys.argv[2])
output.mkdir(exist_ok=True)
prepare = [T.Decode("unchanged"), T.ToDtype("float32", scale=True), T.HWC2CHW()]
tiles = scenes.tiles(512, overlap=64).map(prepare)
print(f"{len(scenes)} scenes make {len(tiles)} tiles")

stitcher = T.Stitcher()
for batch in ds.Loader(tiles.batch(8)):
    for scene in stitcher.add(batch, model(batch["image"])):
        mask = scene["logits"].argmax(axis=0).astype(np.uint8)
        path = output / f"{Path(scene['path']).stem}_mask.tif"
        tifffile.imwrite(path, mask, tile=(256, 256), compression="zlib")
        print(f"{path}: {mask.shape}, {mask.mean():.0%} bright")
stitcher.finish()
