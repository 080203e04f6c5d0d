"""Distortions, safe crops and holes keep images and their annotations in step."""

import numpy as np
import pytest
from scenes import box_round, dataset, only, scene
from support import assert_same, noise, picture

from pixelmill import transforms as T
from pixelmill.transforms.pixels.smoothing import smooth

DISTORTIONS = [
    T.GridDistortion(4, 0.5, "nearest"),
    T.OpticalDistortion(0.8, "nearest"),
    T.OpticalDistortion((0.2, 0.5), "nearest", mode="fisheye"),
    T.ElasticDistortion(200, 8, "nearest"),
]


@pytest.mark.parametrize("op", DISTORTIONS, ids=lambda op: op.name)
def test_annotations_stay_on_their_objects(op):
    for seed in range(8):
        sample = scene(seed=seed)
        centres = (sample["boxes"][:, :2] + sample["boxes"][:, 2:]) / 2
        sample["keypoints"] = np.insert(centres, 2, 2, 1)[:, None]
        result = op(sample, seed=seed)
        assert np.any(result["mask"] != sample["mask"])
        assert_same(result["image"][..., 0], result["mask"].astype(np.uint8))
        for box, mask, [(x, y, visible)] in zip(
            result["boxes"], result["masks"], result["keypoints"], strict=True
        ):
            np.testing.assert_allclose(box, box_round(mask), atol=1)
            assert not visible or mask[int(y), int(x)]


def test_what_a_strong_lens_hides_is_dropped():
    sample = {"image": picture(), "boxes": np.float32([[8, 5, 14, 9], [35, 25, 45, 35]])}
    sample["keypoints"] = np.float32([[[11, 7, 2]], [[11, 7, 2]]])
    result = T.OpticalDistortion((-0.9, -0.9))(sample)
    assert (len(result["boxes"]), result["keypoints"][..., 2].tolist()) == (1, [[0]])


@pytest.mark.parametrize("op", [T.GridDistortion(), T.OpticalDistortion(0.7, "bicubic")])
def test_a_formula_gives_the_pixels_of_its_array(op):
    class Written(T.GeometricOp):
        def moves(self, height, width, rng):
            return [move._replace(offsets=np.asarray(move.offsets))]

    for image in (noise(9, 600, 3), noise(300, 7), noise(20, 30, 2, dtype=np.float32)):
        trace = T.Pipeline([op]).trace(image, seed=3)
        (move,) = trace.steps[0].moves
        assert_same(trace.output, Written()(image))


@pytest.mark.parametrize(
    ("sigma", "radius"), [(1, None), (3, None), (6.5, None), (40, None), (9, 8)]
)
def test_smoothing_is_a_gaussian_blur(sigma, radius):
    field = expected = noise(90, 70, dtype=np.float32) - np.float32(0.5)
    reach = radius or round(4 * sigma)
    bell = np.exp(-((np.arange(-reach, reach + 1) / sigma) ** 2) / 2)
    for _ in range(2):
        padded = np.pad(expected, ((0, 0), (reach, reach)), "edge")
        expected = np.array([np.convolve(row, bell / bell.sum(), "valid") for row in padded]).T
    assert np.abs(smooth(field, sigma, radius) - expected).max() < 3e-4 * np.abs(expected).max()


def test_a_crop_finds_the_one_pixel_that_counts():
    mask = np.zeros((60, 80), np.uint8)
    mask[:20], mask[41, 77] = 255, 1
    crop = T.CropNonEmptyMaskIfExists((5, 7), ignore_values=[255])
    places = {crop(image=picture(), mask=mask, seed=n)["mask"].argmax() for n in range(200)}
    assert places == {7 * y + x for y in range(5) for x in (4, 5, 6)}
    found = T.CropNonEmptyMaskIfExists(3)(image=picture(), masks=(mask == 1)[None])["masks"]
    assert found.sum() == 1


def test_a_safe_crop_cuts_nothing_off_a_box():
    boxes, sizes = np.float32([[30.6, 20.4, 50, 30], [40, 25, 78.5, 58.5]]), set()
    for seed in range(40):
        result = T.BBoxSafeRandomCrop()(image=picture(), boxes=boxes, seed=seed)
        sides = result["boxes"][:, 2:] - result["boxes"][:, :2]
        np.testing.assert_allclose(sides, boxes[:, 2:] - boxes[:, :2], atol=1e-4)
        sizes.add(result["image"].shape)
    assert len(sizes) > 30


def test_crop_and_pad():
    result = T.CropAndPad((2, -3, -4, 5), keep_size=False, padding_mode="reflect")(picture())
    assert_same(result, np.pad(picture()[:-4, :-3], ((2, 0), (5, 0), (0, 0)), "reflect"))


@pytest.mark.parametrize("op", [T.GridDropout, T.CoarseDropout])
def test_holes_are_cut_from_masks_on_request(op):
    samples = [scene(40 + n, 50, seed=n) for n in range(3)]
    data = dataset(*(only(sample, "mask", "masks") for sample in samples))
    (batch,) = data.map(op(fill=1, fill_mask=-1)).batch(3, collate="list").at_epoch(0)
    for n, sample in enumerate(samples):
        holes = batch["image"][n][..., 0] == 1
        assert holes.any()
        assert_same(batch["mask"][n], np.where(holes, -1, sample["mask"]))
        assert_same(batch["masks"][n], sample["masks"] * ~holes)
    assert_same(op(fill=1)(sample)["mask"], sample["mask"])


@pytest.mark.parametrize(
    ("op", "sample", "message"),
    [
        (T.GridDistortion(70), scene(), "60 pixels cannot be cut into 70 cells"),
        (T.CropNonEmptyMaskIfExists(70), scene(), "70 x 70 does not fit a 60 x 80 image"),
        (T.CropNonEmptyMaskIfExists(9), only(scene()), "needs the column 'mask' or 'masks'"),
        (T.BBoxSafeRandomCrop(), only(scene()), "needs the column 'boxes'"),
        (T.GridDropout(fill_mask=-1), {"image": picture(), "mask": noise(60, 80)}, "does not fit"),
    ],
)
def test_refusals(op, sample, message):
    with pytest.raises(T.SpecError, match=f"{op.name}: .*{message}"):
        op(sample)
