"""The warp, the colour change and the box filter of YOLO's recipe."""

import colorsys
import math

import numpy as np
import pytest
from scenes import box_round, only, scene
from support import noise

from pixelmill import transforms as T


def draws_of(op, image, seed):
    (step,) = T.Pipeline([op]).trace(image, seed=seed).steps
    return [draw.value for draw in step.draws]


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
@pytest.mark.parametrize("seed", range(6))
def test_hsv_gain_equals_colorsys(dtype, seed):
    op, full = T.RandomHsvGain(1, 1, 1), {np.uint8: 255, np.uint16: 65535, np.float32: 1}[dtype]
    image = noise(9, 23, 3, seed=seed)
    image[0, :4] = (0, 0, 0), (255, 255, 255), (90, 90, 90), (255, 0, 255)
    image = (image * (full / 255)).astype(dtype)
    turn, saturation, value = draws_of(op, image, seed)
    expected = [
        colorsys.hsv_to_rgb((h + turn) % 1, min(s * (1 + saturation), 1), min(v * (1 + value), 1))
        for h, s, v in (colorsys.rgb_to_hsv(*pixel) for pixel in image.reshape(-1, 3) / full)
    ]
    rounding = 0 if dtype == np.float32 else 0.5 / full
    result = T.Pipeline([op])(image, seed=seed).reshape(-1, 3) / full
    np.testing.assert_allclose(result, expected, atol=rounding + 3e-6, rtol=0)


def test_hsv_gain_of_nothing_changes_nothing_and_grey_is_like_rgb():
    image, grey = noise(200, 200, 3), noise(16, 16, 1)
    assert (T.RandomHsvGain(0, 0, 0)(image) == image).all()
    op = T.RandomHsvGain(0.5)
    assert (op(grey.repeat(3, 2), seed=1) == op(grey, seed=1)).all()


def test_a_warp_of_nothing_crops_or_pads_round_the_middle():
    image = noise(20, 40, 3)
    result = T.RandomWarp(30, translate=0, scale=0, fill=114)(image)
    expected = np.pad(image[:, 5:35], ((5, 5), (0, 0), (0, 0)), constant_values=114)
    assert (result == expected).all()


@pytest.mark.parametrize("seed", range(5))
def test_a_warp_tilts_then_scales_turns_and_shifts(seed):
    op = T.RandomWarp((300, 400), degrees=(10, 80), scale=0.3, perspective=0.003)
    points = np.random.default_rng(seed).uniform(0, (80, 60), (20, 2))
    sample = {"image": noise(60, 80, 3), "keypoints": np.c_[points, np.ones(20)][None]}
    degrees, scale, x, y, _, _, *tilt = draws_of(op, sample, seed)
    places = (points - (40, 30)) @ (1, 1j) / (1 + (points - (40, 30)) @ tilt)
    places *= (1 + scale) * np.exp(1j * math.radians(degrees))
    places += 400 * (0.5 + x) + 300j * (0.5 + y)
    moved = T.Pipeline([op])(sample, seed=seed)["keypoints"][0]
    np.testing.assert_allclose(moved[:, :2] @ (1, 1j), places, atol=1e-3)


def test_boxes_stay_round_their_objects_under_the_strongest_warps():
    op = T.RandomWarp(200, degrees=180, shear=20, perspective=0.01)
    for seed in range(30):
        out = op(only(scene(200, 300, seed=seed), "boxes", "masks"), seed=seed)
        for box, mask in zip(out["boxes"], out["masks"], strict=True):
            if mask.any():
                assert ((box_round(mask) - box) * (1, 1, -1, -1) >= -0.51).all()


def test_the_filter_judges_side_aspect_and_the_share_that_the_warp_left():
    boxes = {
        "whole": [60, 10, 80, 30],
        "thin": [60, 10, 61.5, 30],
        "long": [55, 10, 85, 12.5],
        "a fifth left": [34, 10, 54, 30],
        "a twentieth left": [0, 10, 52.5, 30],
        "cut before": [60, 0, 80, 1000],
    }
    chain = T.Pipeline(
        [
            T.Crop((0, 0), (40, 140)),
            T.RandomWarp(40, translate=0, scale=0),
            T.SanitizeBoundingBoxes(2, min_visibility=0.1, max_aspect_ratio=11),
        ]
    )
    out = chain(image=noise(1000, 140, 3), boxes=list(boxes.values()), labels=list(boxes))
    assert out["labels"] == ["whole", "a fifth left", "cut before"]
