import os
import subprocess
import sys

import numpy as np
import pytest
from support import assert_same, encode, noise, picture

from pixelmill import transforms as T

pytestmark = pytest.mark.heavy
cv2 = pytest.importorskip("cv2")

FLAGS = {
    "nearest": cv2.INTER_NEAREST,
    "bilinear": cv2.INTER_LINEAR,
    "bicubic": cv2.INTER_CUBIC,
    "box": cv2.INTER_AREA,
    "lanczos": cv2.INTER_LANCZOS4,
}
BORDERS = {
    "constant": cv2.BORDER_CONSTANT,
    "edge": cv2.BORDER_REPLICATE,
    "reflect": cv2.BORDER_REFLECT_101,
    "symmetric": cv2.BORDER_REFLECT,
    "wrap": cv2.BORDER_WRAP,
}


def resize(size, name):
    return T.Resize(size, interpolation=name, arithmetic="opencv")


@pytest.mark.parametrize("name", FLAGS)
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_resizing_is_exact(name, dtype):
    for height, width, rows, columns in np.random.default_rng(0).integers(1, 90, (60, 4)):
        image = noise(height, width, 3, dtype=dtype)
        expected = cv2.resize(image, (columns, rows), interpolation=FLAGS[name])
        assert_same(resize((rows, columns), name)(image), expected)


@pytest.mark.parametrize("name", FLAGS)
def test_dtypes_and_channel_counts_that_opencv_refuses(name):
    image = noise(20, 30, 130).astype(np.int32) * 1000
    planes = [image[..., c].astype(float) for c in range(130)]
    expected = np.dstack([cv2.resize(p, (11, 27), interpolation=FLAGS[name]) for p in planes])
    result = resize((27, 11), name)(image)
    assert result.dtype == np.int32
    np.testing.assert_allclose(result, expected, atol=0.6)
    T.check_op(resize(9, name), noise(2, 20, 30, 1, dtype=np.float16))


@pytest.mark.parametrize("name", FLAGS)
def test_fusion_changes_nothing(name):
    first = T.RandomResizedCrop(50, interpolation=name, arithmetic="opencv")
    ops = [T.Decode(), first, T.RandomCrop(30, padding=9), T.RandomHorizontalFlip(), T.ToTensor()]
    pipeline, data = T.Pipeline(ops), encode(picture(150, 200))
    for seed in range(10):
        assert_same(pipeline(data, seed=seed), pipeline.build(optimize=False)(data, seed=seed))


@pytest.mark.parametrize("mode", BORDERS)
@pytest.mark.parametrize("name", ["nearest", "bilinear", "bicubic"])
def test_warps(name, mode):
    image, fill = picture(61, 80), (10, 20, 230)
    matrix = cv2.getRotationMatrix2D((39.5, 30), 25, 0.3)
    expected = cv2.warpAffine(image, matrix, (80, 61), None, FLAGS[name], BORDERS[mode], fill)
    if name == "bicubic" and mode != "constant":
        # OpenCV 5.1's cubic warp disagrees with its own result on a padded image.
        matrix[:, 2] -= matrix[:, :2] @ (300, 300)
        padded = np.pad(image, ((300, 300), (300, 300), (0, 0)), mode)
        expected = cv2.warpAffine(padded, matrix, (80, 61), None, FLAGS[name])
    op = T.Affine(-25, (0, 0), 0.3, 0, name, fill, padding_mode=mode, arithmetic="opencv")
    # OpenCV rounds places to 1/32 of a pixel in some versions and filters.
    assert np.mean(np.abs(op(image) - expected.astype(int)) <= 2) > 0.99


def test_importing_opencv_leaves_the_environment_alone():
    code = (
        "import os, sys; from pixelmill import transforms as T;"
        "op = T.Resize(8, arithmetic='opencv'); assert 'cv2' not in sys.modules; op.build();"
        "assert 'cv2' in sys.modules and os.environ['LD_LIBRARY_PATH'] == 'mine'"
    )
    subprocess.run(
        [sys.executable, "-c", code], env={**os.environ, "LD_LIBRARY_PATH": "mine"}, check=True
    )


def test_rounded_sizes_are_those_of_albumentations(monkeypatch):
    monkeypatch.setenv("NO_ALBUMENTATIONS_UPDATE", "1")
    A = pytest.importorskip("albumentations")
    options = {"rounding": "round", "arithmetic": "opencv"}
    for height, width in np.random.default_rng(0).integers(1, 90, (300, 2)):
        image = noise(height, width, 3)
        expected = A.SmallestMaxSize(max_size=21)(image=image)["image"]
        assert_same(T.Resize(21, **options)(image), expected)
        expected = A.LongestMaxSize(max_size=21)(image=image)["image"]
        assert_same(T.Resize(None, max_size=21, **options)(image), expected)


def test_round_short_gives_the_sizes_of_detr():
    theirs = pytest.importorskip("transformers.image_transforms").get_size_with_aspect_ratio
    op = T.Resize(800, max_size=1333, rounding="round-short")
    for size in np.random.default_rng(0).integers(200, 1500, (5000, 2)).tolist():
        assert op.output_size(*size) == theirs(size, 800, 1333)
