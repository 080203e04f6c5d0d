"""Annotated samples whose pixels show where the annotations belong."""

import numpy as np

from pixelmill import dataset as ds


def scene(height=60, width=80, count=4, seed=0):
    """Rectangles with masks drawn from their boxes, and two keypoints in each."""
    rng = np.random.default_rng(seed)
    sides = rng.integers(8, min(height, width) // 2, (count, 2))
    corners = rng.integers(0, (width, height) - sides + 1)
    boxes = np.concatenate([corners, corners + sides], 1)
    masks = np.zeros((count, height, width), np.uint8)
    mask = np.zeros((height, width), np.int32)
    for number, (x0, y0, x1, y1) in enumerate(boxes):
        masks[number, y0:y1, x0:x1] = 1
        mask[y0:y1, x0:x1] = 50 * (number + 1)
    places = corners[:, None] + rng.integers(0, sides[:, None], (count, 2, 2)) + 0.5
    return {
        "image": np.repeat(mask[..., None], 3, 2).astype(np.uint8),
        "mask": mask,
        "masks": masks,
        "boxes": boxes.astype(np.float32),
        "labels": np.arange(count),
        "keypoints": np.concatenate([places, np.full((count, 2, 1), 2)], 2).astype(np.float32),
    }


def only(sample, *names):
    return {name: sample[name] for name in ("image", *names)}


def box_round(mask):
    rows, columns = np.nonzero(mask)
    return np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])


def dataset(*samples):
    return ds.Arrays(**{name: [sample[name] for sample in samples] for name in samples[0]})
