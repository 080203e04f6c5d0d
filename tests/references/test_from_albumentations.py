"""Imported pipelines give the pixels, boxes and keypoints of Albumentations."""

import json
import os
import random
from collections import Counter

import numpy as np
import pytest
import yaml
from support import SHARED, needs_shared, noise, photos, picture

from pixelmill import dataset as ds
from pixelmill import serialization
from pixelmill.serialization import FormatError, from_albumentations
from pixelmill.serialization.importers.albumentations_ops import TRANSFORMS
from pixelmill.transforms.core.rng import Rng

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # or importing it asks the network for news
pytestmark = [pytest.mark.heavy, pytest.mark.filterwarnings("ignore:::albumentations")]
A = pytest.importorskip("albumentations")
cv2 = pytest.importorskip("cv2")


def imported(transform):
    pipeline = from_albumentations(json.loads(json.dumps(A.to_dict(transform))))
    assert from_albumentations(transform) == pipeline
    assert serialization.loads(serialization.dumps(pipeline)) == pipeline
    return pipeline


def close(actual, expected, tolerance=1e-4):
    expected = np.asarray(expected)
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual.astype(float), expected, rtol=0, atol=tolerance)


def forced(transform):
    transform.p = 1
    return A.Compose([transform])


def label(value):
    return type(value).__name__ if isinstance(value, A.BasicTransform) else None


@needs_shared
@pytest.mark.parametrize(
    "steps",
    [
        [A.Resize(224, 200)],
        [A.SmallestMaxSize(256), A.CenterCrop(224, 224)],
        [A.LongestMaxSize(320, interpolation=cv2.INTER_AREA), A.PadIfNeeded(320, 320, fill=114)],
    ],
)
def test_files(steps, tmp_path):
    transform = A.Compose([*steps, A.Normalize(), A.ToTensorV2()])
    A.save(transform, tmp_path / "saved.yaml", data_format="yaml")
    pipeline = from_albumentations(yaml.safe_load((tmp_path / "saved.yaml").read_text()))
    odd = ["png_rgba.png", "png_palette_trns.png", "exif_6.jpg", "exif_5.png", "jpeg_grey.jpg"]
    for path in [*photos(), *(SHARED / "odd-images" / name for name in odd)]:
        close(pipeline(path), transform(image=cv2.imread(path, cv2.IMREAD_COLOR_RGB))["image"])


# Settings that leave nothing to chance, and how many levels the results may differ by.
FIXED = [
    *((A.Resize(31, 90, interpolation=number), 0) for number in range(5)),
    (A.LongestMaxSize(50), 0),
    (A.LongestMaxSize(max_size_hw=(30, 50)), 0),
    (A.SmallestMaxSize(max_size_hw=(None, 50)), 0),
    (A.SmallestMaxSize([33]), 0),
    (A.CenterCrop(20, 31), 0),
    (A.CenterCrop(50, 31, pad_if_needed=True, fill=(1, 2, 3)), 0),
    (A.RandomCrop(70, 70, pad_if_needed=True, pad_position="bottom_left", border_mode=4), 0),
    (A.Crop(3, 5, 30, 20), 0),
    *((A.Pad((1, 2, 3, 4), fill=9, border_mode=number), 0) for number in (0, 1, 2, 4)),
    (A.PadIfNeeded(50, 51), 0),
    (A.PadIfNeeded(None, None, 32, 16, position="top_right"), 0),
    (A.PadIfNeeded(70, None, None, 16), 0),
    (A.HorizontalFlip(), 0),
    (A.VerticalFlip(), 0),
    (A.Transpose(), 0),
    (A.NoOp(), 0),
    (A.Normalize(0.5, 0.25), 0),
    (A.ToFloat(), 0),
    (A.ToFloat(100), 0),
    (A.ToGray(), 0),
    (A.ToGray(1), 0),
    (A.InvertImg(), 0),
    (A.Equalize(), 0),
    (A.Solarize((0.3, 0.3)), 0),
    (A.Posterize(3), 0),
    (A.RandomBrightnessContrast((0.1, 0.1), (-0.3, -0.3)), 0),
    (A.RandomGamma((70, 70)), 0),
    (A.HueSaturationValue((-7.5, -7.5), (20.7, 20.7), (-9.7, -9.7)), 0),
    (A.HueSaturationValue((17, 17), (-20.5, -20.5), (30.6, 30.6)), 0),
    (A.CLAHE((2, 2), (2, 4)), 1),
    (A.MedianBlur((5, 5)), 0),
    (A.Blur((5, 5)), 0),
    (A.ImageCompression(quality_range=(40, 40)), 0),
    (A.GaussianBlur((5, 5), (1.2, 1.2)), 1),
    (A.GaussianBlur(0, (1.2, 1.2)), 1),
    (A.ColorJitter((1.2, 1.2), 0, 0, 0), 0),
    (A.ColorJitter(0, (0.7, 0.7), 0, 0), 0),
    (A.ColorJitter(0, 0, (1.4, 1.4), 0), 0),
    (A.ColorJitter(0, 0, 0, (0.13, 0.13)), 0),
    (A.ColorJitter(0, 0, 0, (-0.41, -0.41)), 0),
    (A.RGBShift((-20.7, -20.7), (31.6, 31.6), (0.2, 0.2)), 0),
    (A.RandomScale((-0.27, -0.27)), 0),
    (A.RandomScale((0.41, 0.41), interpolation=2), 0),
    (A.Rotate((25, 25), fill=40), 1),
    (A.Rotate((-100, -100), border_mode=cv2.BORDER_WRAP), 1),
    (A.ShiftScaleRotate((0.1, 0.1), (0.2, 0.2), (15, 15), border_mode=4), 1),
    (A.Affine({"x": 1.2, "y": 0.8}, None, {"x": 3, "y": -4}, 20, {"x": 10, "y": -15}), 1),
    (A.Affine(1.2, {"x": 0.11, "y": -0.11}, keep_ratio=True, interpolation=2), 1),
]


@pytest.mark.parametrize(("transform", "levels"), FIXED, ids=label)
def test_pixels(transform, levels):
    transform = forced(transform)
    for image in (picture(45, 62), picture(63, 40, seed=4)):
        result, expected = imported(transform)(image=image), transform(image=image)
        assert result["image"].dtype == expected["image"].dtype
        close(result["image"], expected["image"], levels or 1e-4)


@pytest.mark.parametrize(
    ("transform", "levels"),
    [
        (A.Erasing(fill=(1, 0, 1)), 0),
        (A.Erasing((0.1, 0.9), (0.5, 4)), 0),
        (A.MotionBlur(11, angle_range=(33, 33)), 1),
        (A.MotionBlur(allow_shifted=False, angle_range=(250, 250), direction_range=(0, 1)), 1),
        (A.Perspective(), 1),
        (A.Perspective((0.2, 0.4), border_mode=4), 1),
    ],
    ids=label,
)
def test_pixels_for_the_same_draws(transform, levels, monkeypatch):
    pipeline = imported(forced(transform))
    images = picture(45, 62), picture(63, 40, seed=4) / np.float32(255)
    for image in images:
        pipeline(image)
    # Ours makes the same draws in the same order, so it can be given the library's generators.
    monkeypatch.setattr(Rng, "uniform", lambda _, *ends: plain.uniform(*ends))
    monkeypatch.setattr(Rng, "integers", lambda _, count: plain.randrange(count))
    monkeypatch.setattr(Rng, "normal", lambda _, *moments: normal.normal(*moments))
    for seed, image in enumerate(images * 20):
        plain, normal = random.Random(seed), np.random.default_rng(seed)
        transform.set_random_state(np.random.default_rng(seed), random.Random(seed))
        expected = transform(image=image)["image"]
        close(pipeline(image), expected, levels if image.dtype == np.uint8 else 1e-4)


def test_the_size_of_a_gaussian_blur_follows_from_its_sigma():
    dot, transform = np.pad(np.ones((1, 1), np.float32), 12), A.GaussianBlur(0, (0.5, 2), p=1)
    pipeline = imported(transform)
    for seed in range(30):
        result = pipeline(dot, seed=seed)
        sigma = (2 * np.log(result[12, 12] / result[12, 13])) ** -0.5
        close(result, A.GaussianBlur(0, (sigma, sigma), p=1)(image=dot)["image"], 1e-6)


@pytest.mark.parametrize(
    "transform", [A.ToGray(), A.ToRGB(), A.ImageCompression(quality_range=(40, 40))], ids=label
)
def test_pixels_of_grey(transform):
    transform, image = forced(transform), picture()[..., 0].copy()
    close(imported(transform)(image), transform(image=image)["image"])


def test_grey_and_float_arrays_stay_as_they_are():
    transform = A.Compose([A.Resize(20, 30), A.Normalize(0.5, 0.2), A.ToTensorV2()])
    for image in (noise(40, 50), noise(40, 50, 5, dtype=np.float32) * 255):
        close(imported(transform)(image), transform(image=image)["image"])


@pytest.mark.parametrize("name", TRANSFORMS)
def test_keys_left_out_have_the_librarys_defaults(name):
    crops = (
        "CenterCrop",
        "CropNonEmptyMaskIfExists",
        "RandomCrop",
        "RandomSizedBBoxSafeCrop",
        "Resize",
    )
    sized = {key: {"height": 8, "width": 9} for key in crops}
    sized |= {key: {"max_size": 9} for key in ("LongestMaxSize", "SmallestMaxSize")}
    sized |= {"RandomResizedCrop": {"size": (8, 9)}, "CropAndPad": {"px": 3}}
    given = sized.get(name, {}) | ({"scale_limit": 0.25} if name == "ShiftScaleRotate" else {})
    given |= {"translate_px": 0} if name == "Affine" else {}
    written = from_albumentations({"transform": {"__class_fullname__": name, **given}})
    assert written == imported(getattr(A, name)(**given))


def add(levels, p):
    return A.RandomBrightnessContrast(((levels + 0.5) / 255,) * 2, (0, 0), p=p)


def double(p):
    return A.RandomBrightnessContrast((0, 0), (1, 1), p=p)


@pytest.mark.parametrize(
    "transform",
    [
        A.HorizontalFlip(p=0.2),
        A.OneOf([add(1, 0.1), add(2, 0.3), A.NoOp(p=0.2)], p=0.8),
        A.OneOf([A.Sequential([add(1, 0.5), double(1)], p=0.1), A.SomeOf([add(9, 1)], p=0.3)], p=1),
        A.OneOrOther(add(1, 0.1), add(2, 0.1), p=0.3),
        A.SomeOf([add(1, 0.5), double(1), add(16, 1)], n=2, p=0.9),
        A.SomeOf([add(1, 1), double(1)], n=2, replace=True),
        A.RandomOrder([add(1, 1), double(1), add(16, 1)], n=2),
        A.RandomOrder([add(1, 1), double(0.5)], n=2),
        A.Compose([add(1, 0.7)], p=0.5),
        A.D4(),
        A.RandomRotate90(p=0.5),
        A.ChannelShuffle(p=0.9),
        A.RandomCrop(1, 1),
        A.PadIfNeeded(3, 4, position="random"),
        A.LongestMaxSize([4, 6], interpolation=0),
        A.Posterize((5, 7), p=0.7),
        A.Solarize((0.005, 0.02), p=1),
        A.CoarseDropout((1, 2), (1, 1), (1, 2), p=0.8),
        A.Affine(translate_px=(-1, 1), interpolation=0, p=1),
    ],
)
def test_outcomes_have_the_same_chances(transform):
    image, count = np.arange(1, 13, dtype=np.uint8).reshape(2, 2, 3), 2000
    transform = A.Compose([transform], seed=0)
    pipeline = imported(transform)
    ours = Counter(pipeline(image, seed=seed).tobytes() for seed in range(count))
    theirs = Counter(transform(image=image)["image"].tobytes() for _ in range(count))
    assert ours.keys() == theirs.keys()
    for outcome, seen in ours.items():  # four deviations of the difference of two counts
        assert abs(seen - theirs[outcome]) < 4 * (seen + theirs[outcome]) ** 0.5


MOVES = [
    A.Resize(90, 100),
    A.Crop(20, 10, 90, 80),
    A.HorizontalFlip(p=1),
    A.Pad((1, 2, 3, 4)),
    A.Rotate((20, 20), p=1),
    A.Transpose(p=1),
]
CORNERS = np.array([[2, 3, 14, 20], [20, 20, 50, 40], [10, 5, 30, 30], [60, 30, 79, 59]], float)
SIDES, SIZE = CORNERS[:, 2:] - CORNERS[:, :2], np.array([80, 60] * 2)
BOXES = {
    "pascal_voc": CORNERS,
    "albumentations": CORNERS / SIZE,
    "coco": np.hstack([CORNERS[:, :2], SIDES]),
    "yolo": np.hstack([CORNERS[:, :2] + SIDES / 2, SIDES]) / SIZE,
}


@pytest.mark.parametrize("form", BOXES)
@pytest.mark.parametrize(
    ("limits", "kept"),
    [
        ({}, "bcd"),
        ({"min_visibility": 0.55}, "bc"),
        ({"min_area": 640}, "b"),
        ({"min_width": 25, "min_height": 3}, "b"),
        ({"max_accept_ratio": 2.2}, "bc"),
    ],
)
def test_boxes(form, limits, kept):
    transform = A.Compose(MOVES, bbox_params=A.BboxParams(form, ["names"], **limits))
    sample = {"image": picture(), "bboxes": BOXES[form].tolist(), "names": list("abcd")}
    result, expected = imported(transform)(**sample), transform(**sample)
    assert result["names"] == expected["names"] == list(kept)
    close(result["bboxes"], expected["bboxes"])


def test_boxes_filtered_only_at_the_end():
    limits = A.BboxParams("coco", min_area=700, check_each_transform=False)
    transform = A.Compose([A.HorizontalFlip(p=1), A.Resize(90, 100)], bbox_params=limits)
    sample = {"image": picture(), "bboxes": BOXES["coco"]}
    expected = transform(**sample)["bboxes"]
    assert len(expected) == 3
    close(imported(transform)(**sample)["bboxes"], expected)


def test_boxes_are_clipped_on_request():
    transform = A.Compose([A.InvertImg()], bbox_params=A.BboxParams("coco", clip=True))
    sample = {"image": picture(), "bboxes": np.array([[-5.0, 10, 200, 20]])}
    close(imported(transform)(**sample)["bboxes"], transform(**sample)["bboxes"])


@pytest.mark.parametrize("form", ["xy", "yx", "xyz"])
@pytest.mark.parametrize("remove", [True, False])
def test_keypoints_beside_boxes(form, remove):
    transform = A.Compose(
        MOVES,
        bbox_params=A.BboxParams("coco", ["names"]),
        keypoint_params=A.KeypointParams(form, ["parts"], remove_invisible=remove),
    )
    points = noise(30, len(form), dtype=np.float32) * 59
    sample = {"image": picture(), "keypoints": points, "parts": list(range(30))}
    sample |= {"bboxes": BOXES["coco"], "names": list("abcd")}
    pipeline, expected = imported(transform), transform(**sample)
    batch = ds.Wrap([sample] * 2).map(pipeline).batch(2).at_epoch(0)[0]
    for result in (pipeline(**sample), {name: column[1] for name, column in batch.items()}):
        assert list(result["parts"]) == expected["parts"]
        assert (len(result["parts"]) < 30) == remove
        close(result["keypoints"], expected["keypoints"])
        close(result["bboxes"], expected["bboxes"])


@pytest.mark.parametrize("form", ["xya", "xys", "xyas", "xysa"])
@pytest.mark.parametrize("degrees", [True, False])
def test_the_angles_and_sizes_of_keypoints(form, degrees):
    steps = [A.Transpose(p=1), *MOVES[:-1], A.VerticalFlip(p=1)]
    steps.append(A.Affine({"x": 1.2, "y": 0.8}, rotate=-30, p=1))
    transform = A.Compose(steps, keypoint_params=A.KeypointParams(form, angle_in_degrees=degrees))
    points = noise(30, 5, dtype=np.float32) * [79, 59, 3, 3, 9] * [1, 1, *[1 + 50 * degrees] * 2, 1]
    expected = transform(image=picture(), keypoints=points)["keypoints"]
    assert 5 < len(expected) < 30
    close(imported(transform)(image=picture(), keypoints=points)["keypoints"], expected, 2e-4)


def test_targets_that_were_added_to_something_else_than_a_compose():
    sample = {"image": picture(), "right": picture(seed=5)}
    for transform in (A.HorizontalFlip(p=1), A.OneOf([A.VerticalFlip()], p=1)):
        transform.add_targets({"right": "image"})
        close(from_albumentations(transform)(**sample)["right"], transform(**sample)["right"])
        with pytest.warns(UserWarning, match=r"transforms\[0\]: .* alone has the targets"):
            from_albumentations(A.Compose([transform]))


def test_masks_and_additional_targets():
    steps = [A.CenterCrop(30, 30), A.PadIfNeeded(40, 41, fill_mask=255), A.InvertImg(p=1)]
    transform = A.Compose(steps, additional_targets={"right": "image", "depth": "mask"})
    sample = {"image": picture(), "right": picture(seed=5)}
    sample |= {"mask": noise(60, 80), "depth": noise(60, 80, seed=1)}
    result, expected = imported(transform)(**sample), transform(**sample)
    for name in sample:
        close(result[name], expected[name])


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (A.RandomFog(), "this transform cannot"),
        (A.Resize(8, 8, area_for_downscale="image"), "area_for_downscale"),
        (A.Rotate(crop_border=True), "crop_border"),
        (A.Normalize(normalization="min_max"), "normalization"),
        (A.GaussNoise(per_channel=False), "per_channel"),
        (A.CoarseDropout(fill="random"), "fill"),
    ],
    ids=label,
)
def test_refusals_name_the_step(step, cause):
    with pytest.raises(FormatError, match=rf"transforms\[1\]: {label(step)}: .*{cause}"):
        from_albumentations(A.Compose([A.NoOp(), step]))


@pytest.mark.filterwarnings("ignore:Using lambda")
def test_a_lambda_is_refused():
    with pytest.raises(serialization.FormatError, match="no code of yours"):
        serialization.from_albumentations(A.Compose([A.Lambda(image=lambda image, **_: image)]))
