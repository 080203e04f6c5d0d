"""Photos of stars that do not touch. Each star's grey level is its label."""

import json

import numpy as np
from support import encode


def inside(ring, height, width):
    """Return the pixels whose centres lie in a polygon, by counting the edges to their right."""
    y, x = np.mgrid[:height, :width] + 0.5
    found = np.zeros((height, width), bool)
    for (x0, y0), (x1, y1) in zip(ring, np.roll(ring, 1, 0), strict=True):
        if y0 != y1:
            found ^= ((y0 > y) != (y1 > y)) & (x < x0 + (y - y0) * (x1 - x0) / (y1 - y0))
    return found


def stars(number):
    """Return a sample with up to four stars, of which photo 5 has none. Sizes differ."""
    rng = np.random.default_rng(number)
    height, width = rng.integers(40, 65, 2)
    count = 0 if number == 5 else rng.integers(1, 5)
    cells = np.array([(0, 0), (1, 1), (1, 0), (0, 1)])[:count]
    cell, rings = np.array([width, height]) / (2 if count > 1 else 1), []
    for corner in cells:
        angles = (np.arange(9) + rng.random(9) / 2) * 2 * np.pi / 9
        arms = np.stack([np.cos(angles), np.sin(angles)], 1) * rng.uniform(0.5, 1, (9, 1))
        rings.append(np.float32((corner + 0.5 + arms * rng.uniform(0.3, 0.5)) * cell))
    labels = 1 + 4 * number + np.arange(count)
    masks = np.uint8([inside(ring, height, width) for ring in rings]).reshape(-1, height, width)
    classes = (masks * labels[:, None, None]).sum(0).astype(np.uint8)
    return {
        "image": classes[..., None].repeat(3, 2),
        "mask": classes,
        "masks": masks,
        "polygons": [[ring] for ring in rings],
        "boxes": np.float32([[*ring.min(0), *ring.max(0)] for ring in rings]).reshape(-1, 4),
        "labels": labels,
    }


def write_coco(folder, count):
    """Write photos and their `coco.json`."""
    images, objects = [], []
    for number in range(count):
        sample = stars(number)
        (folder / f"{number}.png").write_bytes(encode(sample["image"], "PNG"))
        height, width = sample["mask"].shape
        images.append(
            {"id": number, "file_name": f"{number}.png", "height": height, "width": width}
        )
        for label, (ring,) in zip(sample["labels"].tolist(), sample["polygons"], strict=True):
            shape = {"bbox": [*ring.min(0).tolist(), *np.ptp(ring, axis=0).tolist()]}
            shape["segmentation"] = [ring.ravel().tolist()]
            objects.append({"id": label, "image_id": number, "category_id": label, **shape})
    categories = [{"id": one["id"], "name": str(one["id"])} for one in objects]
    coco = {"images": images, "annotations": objects, "categories": categories}
    (folder / "coco.json").write_text(json.dumps(coco))
