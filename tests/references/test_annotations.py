"""Annotations against torchvision v2, and batches into real detectors."""

import random

import numpy as np
import pytest
from scenes import dataset, only, scene
from support import MEAN, SHARED, STD, assert_same, needs_shared

from pixelmill import dataset as ds
from pixelmill import transforms as T

pytestmark = pytest.mark.heavy
torch = pytest.importorskip("torch")
torchvision = pytest.importorskip("torchvision")
tv_tensors = pytest.importorskip("torchvision.tv_tensors")
v2 = pytest.importorskip("torchvision.transforms.v2")
F = v2.functional


def as_tensors(sample):
    size = sample["mask"].shape
    return {
        "boxes": tv_tensors.BoundingBoxes(sample["boxes"].copy(), format="XYXY", canvas_size=size),
        "labels": torch.tensor(sample["labels"]),
        "masks": tv_tensors.Mask(sample["masks"].copy()),
    }


def center_crop(x, size):
    # Where it has to pad, torchvision can put boxes a pixel off its own pixels. So pad first.
    height, width = F.get_size(x)
    rows, columns = max(size[0] - height, 0), max(size[1] - width, 0)
    padding = [columns // 2, rows // 2, (columns + 1) // 2, (rows + 1) // 2]
    return F.center_crop(F.pad(x, padding), size)


def upright_step(pick):
    """Return one of our ops, and torchvision's for boxes and for plain tensors of masks."""
    size, padding = [pick.randint(20, 130), pick.randint(20, 130)], pick.sample(range(9), 4)
    exact = v2.InterpolationMode.NEAREST_EXACT
    return pick.choice(
        [
            (T.Resize(size), lambda x: F.resize(x, size, exact)),
            (T.Resize(size[0]), lambda x: F.resize(x, size[0], exact)),
            (T.CenterCrop(size), lambda x: center_crop(x, size)),
            (T.Pad(padding), lambda x: F.pad(x, padding)),
            (T.HorizontalFlip(), F.horizontal_flip),
            (T.VerticalFlip(), F.vertical_flip),
        ]
    )


def test_random_chains_agree_with_torchvision():
    for seed in range(300):
        pick, source = random.Random(seed), scene(seed=seed)
        steps = [upright_step(pick) for _ in range(pick.randint(1, 4))]
        out = T.Pipeline([ours for ours, _ in steps])(source)
        boxes, mask = as_tensors(source)["boxes"], torch.tensor(source["mask"][None])
        masks = torch.tensor(source["masks"])
        for _, theirs in steps:
            boxes, mask, masks = theirs(boxes), theirs(mask), theirs(masks)
        kept = (boxes[:, 2:] - boxes[:, :2] > 1e-4).all(1).numpy()
        assert_same(out["labels"], np.flatnonzero(kept))
        np.testing.assert_allclose(out["boxes"], boxes.numpy()[kept], atol=1e-3)
        assert_same(out["mask"], mask[0].numpy())
        assert_same(out["masks"], masks.numpy()[kept])


@pytest.mark.parametrize("angle", [-100, 17, 45])
def test_turned_boxes_agree_with_torchvision(angle):
    source = scene(count=9)
    out = T.RandomRotation((angle, angle))(source)
    expected = F.rotate(as_tensors(source)["boxes"], angle).numpy()
    np.testing.assert_allclose(out["boxes"], expected[out["labels"]], atol=1e-3)


def test_sanitize_and_convert_agree_with_torchvision():
    source = scene(count=40)
    source["boxes"][::5] += 20
    expected = v2.SanitizeBoundingBoxes(12, 300)(as_tensors(source))
    out = T.SanitizeBoundingBoxes(12, 300)(source)
    assert 0 < len(out["boxes"]) < 30
    assert_same({name: out[name] for name in expected}, {k: v.numpy() for k, v in expected.items()})
    for order in ("XYWH", "CXCYWH"):
        converted = v2.ConvertBoundingBoxFormat(order)(expected["boxes"])
        assert_same(T.ConvertBoundingBoxFormat(order)(out)["boxes"], converted.numpy())


def test_iou_crop_draws_as_torchvision_does():
    source, theirs = only(scene(), "boxes", "mask", "masks", "labels"), v2.RandomIoUCrop()
    tensors = as_tensors(source) | {"image": tv_tensors.Image(torch.zeros(3, 60, 80))}
    torch.manual_seed(0)
    expected = [theirs(tensors)["image"].shape[1:] for _ in range(500)]
    sizes = [T.RandomIoUCrop()(source, seed=seed)["image"].shape[:2] for seed in range(500)]
    # A side's deviation is about 20, so a difference of means has an error of about 1.3.
    np.testing.assert_allclose(np.mean(sizes, 0), np.mean(expected, 0), atol=4)


def test_a_batch_trains_mask_rcnn():
    samples = [only(scene(70 + n, 90, n, seed=n), "boxes", "labels", "masks") for n in range(3)]
    ops = [T.RandomIoUCrop(), T.RandomHorizontalFlip(), T.SanitizeBoundingBoxes(), T.ToTensor()]
    data = dataset(*samples).map(ops).batch(3, collate="list")
    (batch,) = ds.Loader(data, output="torch")
    model = torchvision.models.detection.maskrcnn_resnet50_fpn(
        weights_backbone=None, min_size=64, max_size=96, box_batch_size_per_image=8
    )
    names = ("boxes", "labels", "masks")
    targets = [{name: batch[name][row] for name in names} for row in range(3)]
    losses = model(batch["image"], targets)
    assert all(loss.isfinite() for loss in losses.values())
    assert losses["loss_mask"] > 0


@needs_shared
def test_detr_finds_the_same_objects_through_a_padded_batch_and_back():
    transformers = pytest.importorskip("transformers")
    name = "facebook/detr-resnet-50"
    model = transformers.DetrForObjectDetection.from_pretrained(name).eval()
    photos = [next(SHARED.glob(f"photos/{kind}/*")) for kind in ("n02391049", "n02504013")]
    serve = T.Pipeline(
        [
            T.Decode(),
            T.Pad((60, 0, 0, 30)),
            T.HorizontalFlip(),
            T.Resize(400),
            T.ConvertBoundingBoxFormat("cxcywh", normalized=True),
            T.Normalize(MEAN, STD),
            T.HWC2CHW(),
        ]
    )
    data = ds.Arrays(image=photos).map(serve).batch(2, collate="pad")
    (batch,) = ds.Loader(data, output="torch")
    processor = transformers.AutoImageProcessor.from_pretrained(name)
    with torch.no_grad():
        found = model(batch["image"], batch["pixel_mask"])
        for photo, logits, boxes in zip(photos, found.logits, found.pred_boxes, strict=True):
            image = T.Decode()(photo)
            plain = model(
                **processor(
                    image, size={"shortest_edge": 400, "longest_edge": 800}, return_tensors="pt"
                )
            )
            (expected,) = processor.post_process_object_detection(plain, 0.9, [image.shape[:2]])
            sure = logits.softmax(-1)[:, :-1].amax(-1) > 0.9
            back = torch.tensor(serve.trace(photo).invert(boxes=boxes[sure])["boxes"])
            assert torchvision.ops.box_iou(expected["boxes"], back).amax(1).max() > 0.9
