"""Time YOLO's default recipe with boxes, with polygons and masks, and in OpenCV, in turns.

OpenCV moves only pixels, and decodes one file for a sample to our four. Its side needs torch.
"""

import argparse
import json
import statistics
import tempfile
import time
from pathlib import Path

import annotated_peers
import numpy as np
from PIL import Image
from recipes import BATCH, annotated_columns
from staging import annotate, stage_photos

from pixelmill import dataset as ds
from pixelmill import transforms as T

VERTICES = 24  # about as many as COCO's outlines have


def write_coco(folder):
    """Describe the staged boxes in a COCO file, each with a star-shaped outline inside it."""
    columns, rng = annotated_columns("mosaic", folder), np.random.default_rng(0)
    angles = np.linspace(0, 2 * np.pi, VERTICES, endpoint=False)
    circle, images, objects = np.stack([np.cos(angles), np.sin(angles)], 1), [], []
    for number, (path, boxes) in enumerate(zip(columns["image"], columns["boxes"], strict=True)):
        width, height = Image.open(path).size
        images.append({"id": number, "file_name": path.name, "height": height, "width": width})
        for corner, far in boxes.reshape(-1, 2, 2):
            ring = corner + (far - corner) * (1 + circle * rng.uniform(0.7, 1, (VERTICES, 1))) / 2
            shape = {"bbox": [*corner.tolist(), *(far - corner).tolist()]}
            shape["segmentation"] = [ring.ravel().tolist()]
            objects.append({"id": len(objects), "image_id": number, "category_id": 1, **shape})
    coco = {"images": images, "annotations": objects, "categories": [{"id": 1, "name": "thing"}]}
    (folder / "coco.json").write_text(json.dumps(coco))


def recipe(folder, polygons):
    coco = ds.Coco(folder / "all", folder / "coco.json", masks="polygons" if polygons else False)
    steps = [
        T.RandomWarp(640, fill=114),
        *[T.FitBoxes() for _ in range(polygons)],
        T.SanitizeBoundingBoxes(2, min_visibility=0.1, max_aspect_ratio=100),
        T.RandomHsvGain(),
        T.RandomHorizontalFlip(),
        *[T.DrawMasks() for _ in range(polygons)],
        T.HWC2CHW(),
    ]
    photos = coco.shuffle().map([T.Decode(), T.ResizeToFit(640, antialias=False)])
    return photos.combine(T.Mosaic(1280, fill=114), 4).map(steps).batch(BATCH["mosaic"])


def ours(folder, polygons, workers):
    loader = ds.Loader(recipe(folder, polygons), workers)
    return lambda: sum(len(batch["image"]) for batch in loader)


def seconds_for_each(epoch):
    start = time.perf_counter()
    count = epoch()
    return (time.perf_counter() - start) / count


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="photos, in class folders or not")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--files", type=int, default=1000, help="the length of an epoch")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        photos = stage_photos(options.folder, Path(scratch, "photos"), options.files)
        folder = annotate(photos, Path(scratch, "annotated"), options.files)
        write_coco(folder)
        epochs = {
            "opencv": annotated_peers.opencv("mosaic", folder, options.workers),
            "boxes": ours(folder, False, options.workers),
            "polygons": ours(folder, True, options.workers),
        }
        first, *rounds = (
            {name: seconds_for_each(epoch) for name, epoch in epochs.items()}
            for _ in range(1 + options.rounds)
        )
    for name in epochs:
        rate = statistics.median(1 / times[name] for times in rounds)
        print(f"{name}: {rate:,.0f} images/s; {1 / first[name]:,.0f} in the first epoch")
    for name, other in (("boxes", "opencv"), ("polygons", "boxes")):
        ratios = [times[name] / times[other] for times in rounds]
        spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
        print(f"time of {name} / {other}: {statistics.median(ratios):.2f} ({spread})")


if __name__ == "__main__":
    main()
