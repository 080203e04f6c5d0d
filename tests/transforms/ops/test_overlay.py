"""`CopyPaste` and `Blend`."""

import numpy as np
import pytest
from scenes import box_round, dataset, only, scene
from stars import stars
from support import assert_same, noise

from pixelmill import dataset as ds
from pixelmill import transforms as T

STARS = [stars(number) for number in range(16)]
WITH_POLYGONS = T.Pipeline([T.Identity()], roles={"polygons": "polygons"})


def starry(*outlines):
    data = dataset(*(only(one, "mask", "boxes", "labels", *outlines) for one in STARS))
    return data.map(WITH_POLYGONS)


def combined(op, first, second):
    """Return the op's result for one sample with the other as its partner."""
    data = dataset(first, second).combine(op, 2)
    pairs = ds.Arrays(image=np.uint8([[[0]], [[1]]])).combine(Partner(), 2)
    epoch = next(n for n in range(99) if pairs.at_epoch(n)[0]["image"].item())
    return data.at_epoch(epoch)[0]


class Partner(T.CombineOp):
    def apply(self, samples, rng):
        return samples[1]


@pytest.mark.parametrize("outlines", [["masks"], ["polygons"], ["masks", "polygons"]], ids=str)
@pytest.mark.parametrize("then", [T.Identity(), T.CenterCrop(31), T.RandomRotate90()], ids=repr)
def test_after_a_paste_every_mask_is_what_can_be_seen_of_its_object(outlines, then):
    data = starry(*outlines).combine(T.CopyPaste(0.7), 3).combine(T.CopyPaste(0.3), 2).map(then)
    data = data.map(T.DrawMasks()) if "polygons" in outlines else data
    foreign = 0
    for number, out in enumerate(ds.Loader(data)):
        shown = out["image"][..., 0]
        assert out["masks"].sum(0).max(initial=0) <= 1
        assert ((out["masks"] * out["labels"][:, None, None]).sum(0) == shown).all()
        assert (out["mask"] == shown).all()
        for box, mask in zip(out["boxes"], out["masks"], strict=True):
            # A crop can leave a box, or a polygon, that holds no pixel's centre.
            assert mask.any() or type(then) is T.CenterCrop or "masks" not in outlines
            assert not mask.any() or ((box_round(mask) - box) * (1, 1, -1, -1) >= -0.5).all()
        foreign += len(set(out["labels"]) - set(STARS[number]["labels"]))
    assert foreign > 30


def rectangles(*boxes, size=(20, 30), first=0):
    masks = np.zeros((len(boxes), *size), np.uint8)
    for mask, (x0, y0, x1, y1) in zip(masks, boxes, strict=True):
        mask[y0:y1, x0:x1] = 1
    return {
        "image": noise(*size, 3, seed=first),
        "masks": masks,
        "boxes": np.float32(boxes),
        "labels": first + np.arange(len(boxes)),
        "keypoints": np.float32([[[x0 + 1, y0 + 1, 2], [0, 0, 0]] for x0, y0, _, _ in boxes]),
    }


def test_what_is_covered_shrinks_hides_or_goes():
    own = rectangles((2, 2, 6, 6), (8, 2, 16, 6), (20, 10, 25, 15))
    out = combined(T.CopyPaste(), own, rectangles((0, 0, 12, 8), size=(40, 14), first=7))
    assert out["labels"].tolist() == [1, 2, 7]
    assert out["boxes"].tolist() == [[12, 2, 16, 6], [20, 10, 25, 15], [0, 0, 12, 8]]
    assert out["keypoints"][..., 2].tolist() == [[1, 0], [2, 0], [2, 0]]
    assert out["masks"].shape == (3, 20, 30)


def test_max_overlap_is_a_share_of_each_box_that_is_there():
    own, partner = rectangles((0, 0, 10, 10)), rectangles((8, 0, 30, 20), (0, 0, 4, 10), first=7)
    assert combined(T.CopyPaste(max_overlap=0.3), own, partner)["labels"].tolist() == [0, 7]
    assert_same(combined(T.CopyPaste(0), own, partner), own)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_blend_mixes_the_pixels_and_keeps_both_sets_of_instances(dtype):
    own = rectangles((2, 2, 6, 6))
    partner = rectangles((1, 15, 5, 25), (0, 30, 9, 35), size=(40, 14), first=7)
    own["image"], partner["image"] = own["image"].astype(dtype), partner["image"].astype(dtype)
    out = combined(T.Blend(fill=114), own, partner)
    assert out["labels"].tolist() == [0, 7]
    assert out["boxes"].tolist() == [[2, 2, 6, 6], [1, 15, 5, 20]]
    assert [box_round(mask).tolist() for mask in out["masks"]] == out["boxes"].tolist()
    other = np.pad(partner["image"][:20], ((0, 0), (0, 16), (0, 0)), constant_values=114)
    apart, moved = own["image"] - other.astype(float), out["image"] - other.astype(float)
    weight = (apart * moved).sum() / (apart * apart).sum()
    assert 0.3 < weight < 0.7
    assert out["image"].dtype == dtype
    np.testing.assert_allclose(moved, weight * apart, atol=0.55)


def test_the_weight_follows_the_beta_distribution_and_decides_the_mask():
    alpha, sides = 4, np.arange(300).reshape(-1, 1, 1) % 2
    data = ds.Arrays(image=np.float32(sides), mask=np.uint8(sides)).combine(T.Blend(alpha), 2)
    (batch,) = ds.Loader(data.batch(300))
    assert (batch["mask"] == (batch["image"] > 0.5)).all()
    weights = batch["image"][abs(batch["image"] - 0.5) < 0.49999]
    assert weights.std() == pytest.approx((8 * alpha + 4) ** -0.5, rel=0.15)


@pytest.mark.parametrize("op", [T.Blend(), T.CopyPaste()], ids=repr)
def test_the_share_that_crops_left_of_a_box_is_still_known_afterwards(op):
    cropped = dataset(rectangles((0, 0, 4, 4), (9, 0, 29, 4))).map(T.Crop((0, 0), (10, 10)))
    out = cropped.combine(op, 2).map(T.SanitizeBoundingBoxes(min_visibility=0.1)).at_epoch(0)[0]
    assert set(out["labels"]) == {0}


@pytest.mark.parametrize(
    ("sample", "before", "op", "count", "message"),
    [
        (only(scene(), "boxes"), [], T.CopyPaste(), 2, "CopyPaste.* no 'masks' or polygons"),
        (only(scene(), "masks"), [], T.CopyPaste(max_overlap=0.3), 2, "max_overlap compares boxes"),
        (scene(), [T.HWC2CHW()], T.CopyPaste(), 2, "CopyPaste.* before HWC2CHW"),
        (scene(), [], T.CopyPaste(), 1, "CopyPaste: needs a partner"),
        (scene(), [], T.Blend(), 3, "Blend: .* count must be 2; got 3"),
        (scene(), [], T.Blend(fill=300), 2, "Blend.* fill 300 does not fit"),
    ],
)
def test_what_cannot_work_is_refused_when_the_chain_is_made(sample, before, op, count, message):
    data = ds.Arrays(**{name: value[None] for name, value in sample.items()})
    with pytest.raises(T.PixelmillError, match=message):
        data.map([T.Identity(), *before]).combine(op, count)
