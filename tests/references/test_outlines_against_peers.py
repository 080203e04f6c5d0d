"""Rotated boxes against torchvision, and polygons against pycocotools."""

import random

import numpy as np
import pytest
from outlines import centres, declared, distances, outlined, turned

from pixelmill import transforms as T

pytestmark = pytest.mark.heavy


def test_rotated_boxes_agree_with_torchvision_over_random_chains():
    import torch
    from torchvision import tv_tensors
    from torchvision.transforms.v2 import functional as F

    def resize(boxes, size):
        # If a skewed box's sides lie either side of 180 degrees, torchvision's new box is too short
        # to hold it. So give it the same box by another angle, and try no shear.
        boxes = boxes.clone()
        boxes[:, 4] %= 180
        return F.resize(boxes, size)

    def pair(pick):
        degrees, scale = pick.uniform(-180, 180), pick.uniform(0.7, 1.2)
        size, shear = [pick.randint(50, 90), pick.randint(50, 90)], [0, 0]
        return pick.choice(
            [
                (T.HorizontalFlip(), F.horizontal_flip),
                (T.VerticalFlip(), F.vertical_flip),
                (T.Pad((1, 2, 3, 4)), lambda b: F.pad(b, [1, 2, 3, 4])),
                (T.CenterCrop((43, 46)), lambda b: F.center_crop(b, [43, 46])),
                (T.Resize(size), lambda b: resize(b, size)),
                (T.Rotate(degrees), lambda b: F.rotate(b, degrees)),
                (
                    T.Affine(degrees, (3, -2), scale, shear),
                    lambda b: F.affine(b, degrees, [3, -2], scale, shear),
                ),
            ]
        )

    compared = 0
    for seed in range(200):
        pick, sample = random.Random(seed), turned(seed)
        ours, theirs = zip(*(pair(pick) for _ in range(pick.randint(1, 3))), strict=True)
        boxes = tv_tensors.BoundingBoxes(
            torch.tensor(sample["rotated_boxes"]),
            format="CXCYWHR",
            canvas_size=(48, 64),
            clamping_mode=None,
        )
        out = declared(*ours)(sample | {"rotated_boxes": boxes})
        for step in theirs:
            boxes = step(boxes)
        apart = out["rotated_boxes"] - boxes.numpy()[out["labels"]]
        period = 180 if any(op.name == "Resize" for op in ours) else 360
        apart[:, 4] = (apart[:, 4] + 90) % period - 90
        assert np.abs(apart).max(initial=0) < 0.01, (seed, ours)
        compared += len(apart)
    assert compared > 500


def test_drawn_masks_differ_from_pycocotools_only_at_the_edge():
    from pycocotools import mask as tools

    for seed in range(20):
        sample = outlined(seed)
        masks = declared(T.DrawMasks())(sample)["masks"]
        for rings, mask in zip(sample["polygons"], masks, strict=True):
            runs = tools.frPyObjects([ring.ravel().tolist() for ring in rings], *mask.shape)
            wrong = centres(*mask.shape)[mask != tools.decode(tools.merge(runs))]
            assert mask.any()
            assert (distances(wrong, rings) < 0.5).all()
