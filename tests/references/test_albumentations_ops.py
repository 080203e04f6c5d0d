"""Given the draws of Albumentations, the ops that take after its transforms give its results."""

import os
import random

import numpy as np
import pytest
from scenes import scene
from support import noise, picture

from pixelmill import transforms as T
from pixelmill.serialization import from_albumentations
from pixelmill.transforms.core.rng import Rng

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # or importing it asks the network for news
pytestmark = [pytest.mark.heavy, pytest.mark.filterwarnings("ignore:::albumentations")]
A = pytest.importorskip("albumentations")


def label(value):
    return type(value).__name__ if isinstance(value, A.BasicTransform) else None


@pytest.fixture
def both(monkeypatch):
    """Return a function that runs a transform and its import with the same generators."""

    def run(transform, seed, boxes=None, **sample):
        transform.p = 1
        chain = A.Compose([transform], boxes and A.BboxParams("pascal_voc", min_area=0.01))
        sample |= {"bboxes": np.float32(boxes).reshape(-1, 4)} if boxes is not None else {}
        pipeline = from_albumentations(chain)
        pipeline(**sample)
        transform.set_random_state(np.random.default_rng(seed), random.Random(seed))
        expected = chain(**sample)
        plain, arrays = random.Random(seed), np.random.default_rng(seed)

        def uniform(_, low, high, size=None):
            return arrays.uniform(low, high, size) if size else plain.uniform(low, high)

        with monkeypatch.context() as patch:
            patch.setattr(Rng, "uniform", uniform)
            patch.setattr(Rng, "random", lambda _: plain.random())
            patch.setattr(Rng, "integers", lambda _, *ends: plain.randrange(*ends))
            patch.setattr(Rng, "standard_normal", lambda _, n: arrays.standard_normal(n, "f"))
            return pipeline(**sample), expected

    return run


def share_within(levels, result, expected):
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    white = 1 if result.dtype.kind == "f" else np.iinfo(result.dtype).max
    return np.mean(np.abs(result.astype(float) - expected) <= levels * white / 255)


def pair(down, up):
    return {"downscale": down, "upscale": up}


@pytest.mark.parametrize(
    "transform",
    [
        A.GridDistortion(),
        A.GridDistortion(7, 0.6, normalized=False, fill_mask=200),
        A.GridDistortion(20, (-0.1, 0.9), interpolation=2, border_mode=4),
        A.OpticalDistortion(),
        A.OpticalDistortion((0.5, 2), border_mode=3),
        A.OpticalDistortion(0.7, mode="fisheye", fill_mask=255),
        A.ElasticTransform(),
        A.ElasticTransform(120, 6, border_mode=4),
        A.ElasticTransform(200, 50, border_mode=1),
        A.ElasticTransform(3000, 50, border_mode=1),
        A.ElasticTransform(900, 20, noise_distribution="uniform", border_mode=4),
        A.ElasticTransform(30, 2.3, same_dxdy=True, noise_distribution="uniform"),
        A.ElasticTransform(80, 3, interpolation=0, noise_distribution="uniform"),
        A.ElasticTransform(90, 20, approximate=True, border_mode=2),
        A.Sharpen(),
        A.Sharpen((0.9, 1), (0, 3)),
        A.Downscale(),
        *(A.Downscale((0.2, 0.9), pair(down, up)) for down, up in enumerate([1, 0, 4, 2, 3])),
    ],
    ids=label,
)
def test_pixels_for_the_same_draws(transform, both):
    images = [picture(130, 171), noise(97, 64, 3), noise(64, 75)]
    for seed, image in enumerate([*images, picture(80, 61) / np.float32(255)]):
        if label(transform) == "Downscale" and image.dtype.kind == "f":
            continue  # it takes floats by way of bytes, and rounds and clips them midway
        mask = scene(*image.shape[:2])["mask"].astype(np.uint8)
        result, expected = both(transform, seed, image=image, mask=mask)
        assert share_within(1, result["image"], expected["image"]) >= 0.998
        assert share_within(0, result["mask"], expected["mask"]) >= 0.998


@pytest.mark.parametrize(
    "transform",
    [
        A.CropAndPad(px=(-9, 9), keep_size=False, fill=7, fill_mask=9),
        A.CropAndPad(px=(-9, 9), sample_independently=False, border_mode=4, mask_interpolation=6),
        A.CropAndPad(px=(3, -4, -5, 6), keep_size=False, border_mode=2),
        A.CropAndPad(px=((-5, 5), (0, 9), (-9, -2), (1, 2)), keep_size=False),
        A.CropAndPad(px=(-50, -30, -20, -60), keep_size=False),
        A.CropAndPad(px=4, interpolation=2, mask_interpolation=6),
        A.CropAndPad(percent=(-0.3, 0.3), mask_interpolation=6),
        A.CropAndPad(percent=-0.2, keep_size=False),
        A.CropNonEmptyMaskIfExists(20, 31),
        A.CropNonEmptyMaskIfExists(9, 9, ignore_values=[50, 100, 150]),
        A.CropNonEmptyMaskIfExists(9, 9, ignore_values=[50, 100, 150, 200]),
    ],
    ids=label,
)
def test_crops_for_the_same_draws(transform, both):
    for seed in range(8):
        mask, boxes = scene(seed=seed)["mask"].astype(np.uint8), scene(seed=seed)["boxes"].tolist()
        result, expected = both(transform, seed, boxes, image=picture(), mask=mask)
        assert share_within(0, result["image"], expected["image"]) == 1
        # Where a centre falls on the line between two pixels, either is right.
        assert share_within(0, result["mask"], expected["mask"]) > 0.98
        np.testing.assert_allclose(result["bboxes"], expected["bboxes"], atol=1e-3)


def test_ignored_channels(both):
    mask = np.moveaxis(scene()["masks"], 0, 2)
    for seed in range(8):
        crop = A.CropNonEmptyMaskIfExists(9, 9, ignore_channels=[0, 2])
        result, expected = both(crop, seed, image=picture(), mask=mask)
        np.testing.assert_array_equal(result["image"], expected["image"])


@pytest.mark.parametrize("erosion", [0, 0.4, 1])
@pytest.mark.parametrize("count", [0, 1, 3])
def test_safe_crops_for_the_same_draws(erosion, count, both):
    boxes = scene(64, 128, count, seed=2)["boxes"].tolist() or [[]]
    for crop in (A.BBoxSafeRandomCrop(erosion), A.RandomSizedBBoxSafeCrop(30, 45, erosion)):
        for seed in range(4):
            result, expected = both(crop, seed, boxes, image=picture(64, 128))
            np.testing.assert_array_equal(result["image"], expected["image"])
            np.testing.assert_allclose(result["bboxes"], expected["bboxes"], atol=1e-3)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"ratio": 0.3, "holes_number_xy": (3, 8), "shift_xy": (2, 9), "fill_mask": 9},
        {"ratio": 1, "unit_size_range": (5, 6), "fill": (1, 2, 3), "fill_mask": 0},
    ],
)
def test_grid_dropout_where_the_cells_are_equal(settings):
    transform = A.GridDropout(random_offset=False, p=1, **settings)
    sample = {"image": picture(), "mask": noise(60, 80)}
    result, expected = from_albumentations(transform)(**sample), transform(**sample)
    for name in sample:
        np.testing.assert_array_equal(result[name], expected[name])


def test_grid_dropout_makes_the_same_patterns():
    image = np.ones((5, 7), np.uint8)
    transform = A.Compose([A.GridDropout(0.6, holes_number_xy=(1, 2), p=1)], seed=0)
    pipeline = from_albumentations(transform)
    ours = {pipeline(image, seed=seed).tobytes() for seed in range(2000)}
    assert ours == {transform(image=image)["image"].tobytes() for _ in range(2000)}


def test_an_unsharp_mask():
    image = picture() / np.float32(255)
    expected = A.Sharpen((0.7, 0.7), method="gaussian", kernel_size=7, sigma=1.5, p=1)(image=image)
    op = T.Sharpen(0.7, method="gaussian", kernel_size=7, sigma=1.5)
    np.testing.assert_allclose(op(image), expected["image"], atol=1e-5)
    np.testing.assert_allclose(op(picture()), expected["image"] * 255, atol=0.51)


def test_each_step_has_its_own_fill_for_masks():
    holes = {"num_holes_range": (1, 1), "hole_height_range": (66, 66), "hole_width_range": (86, 86)}
    pads = [A.Pad(1, fill_mask=255), A.Pad(1), A.CropAndPad(1, keep_size=False, fill_mask=7)]
    sample = {"image": picture(), "mask": noise(60, 80)}
    for steps in (pads, pads[::-1], [*pads, A.CoarseDropout(**holes, fill_mask=3, p=1), pads[0]]):
        chain = A.Compose(steps)
        result = from_albumentations(chain)(**sample)
        np.testing.assert_array_equal(result["mask"], chain(**sample)["mask"])
