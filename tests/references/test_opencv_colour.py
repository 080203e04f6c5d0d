"""Photometric ops that torchvision lacks, against OpenCV and SciPy."""

import numpy as np
import pytest
from support import assert_same, noise, picture

from pixelmill import transforms as T

pytestmark = pytest.mark.heavy
cv2 = pytest.importorskip("cv2")
ndimage = pytest.importorskip("scipy.ndimage")

SHAPES = [(31, 45, 3), (20, 9, 1), (2, 3, 5), (1, 1, 3)]


@pytest.mark.parametrize("size", [(64, 96), (61, 96), (100, 75), (5, 3)])
@pytest.mark.parametrize(("limit", "grid"), [(4, (8, 8)), (1.3, (3, 5)), (300, (1, 2))])
def test_clahe(size, limit, grid):
    op, reference = T.CLAHE(limit, grid), cv2.createCLAHE(limit, grid[::-1])
    image = picture(*size)
    assert_same(op(image[..., 0]), reference.apply(image[..., 0].copy()))
    lab = cv2.cvtColor(image, cv2.COLOR_RGB2LAB)
    lab[..., 0] = reference.apply(lab[..., 0].copy())
    # OpenCV's way back from L*a*b* is in fixed point, and ours in floats.
    errors = np.abs(op(image).astype(int) - cv2.cvtColor(lab, cv2.COLOR_LAB2RGB))
    assert np.mean(errors <= 1) >= 0.998


@pytest.mark.parametrize("size", [(64, 96), (61, 96), (700, 555), (5, 3)])
@pytest.mark.parametrize(("limit", "grid"), [(4, (8, 8)), (40, (3, 5)), (3000, (1, 2))])
@pytest.mark.parametrize("white", [300, 4095, 65535])
def test_clahe_on_16_bits_equalises_each_band(size, limit, grid, white):
    reference = cv2.createCLAHE(limit, grid[::-1])
    image = np.random.default_rng(0).triangular(0, white / 4, white, (*size, 4)).astype("uint16")
    expected = np.dstack([reference.apply(image[..., band].copy()) for band in range(4)])
    assert_same(T.CLAHE(limit, grid)(image), expected)
    assert_same(T.CLAHE(limit, grid)(image[..., 0]), expected[..., 0])


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int16", "float32"])
@pytest.mark.parametrize("size", [1, 3, 5, 17])
def test_median(dtype, size):
    for shape in SHAPES:
        image = noise(*shape, dtype=dtype)
        expected = ndimage.median_filter(image, (size, size, 1), mode="nearest")
        assert_same(T.MedianBlur(size)(image), expected)


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int16", "int32", "float32", "float64"])
def test_gaussian(dtype):
    for shape in SHAPES:
        image = noise(*shape, dtype=dtype)
        expected = ndimage.gaussian_filter(
            image.astype(float), (2.5, 0.9), mode="mirror", radius=(5, 2), axes=(0, 1)
        )
        ours = T.GaussianBlur((5, 11), 0.9, sigma_y=2.5)(image)
        assert ours.dtype == dtype
        np.testing.assert_allclose(ours, expected, atol=1e-6 if "float" in dtype else 0.52)


@pytest.mark.parametrize(
    ("angle", "ends"),
    [(0, (0, 3, 6, 3)), (90, (3, 0, 3, 6)), (45, (0, 6, 6, 0)), (-18.4, (0, 2, 6, 4))],
)
def test_motion(angle, ends):
    line = cv2.line(np.zeros((7, 7)), ends[:2], ends[2:], 1)
    for image in (noise(31, 45, 3), noise(9, 9, dtype=np.uint16)):
        expected = cv2.filter2D(image.astype(float), -1, line / line.sum())
        np.testing.assert_allclose(T.MotionBlur(7, angle=angle)(image), expected, atol=0.51)


@pytest.mark.parametrize("before", ["rgb", "bgr", "rgba", "bgra", "gray"])
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
def test_convert_color(before, dtype):
    image = noise(60, 70, *([] if before == "gray" else [len(before)]), dtype=dtype)
    for after in {"rgb", "bgr", "rgba", "bgra", "gray"} - {before}:
        mode = f"{before}2{after}"
        ours = T.ConvertColor(mode)(image)
        theirs = cv2.cvtColor(image, getattr(cv2, f"COLOR_{mode.upper()}"))
        # On 16 bits, OpenCV's weights for grey are rounded to 15 bits.
        slack = {"uint8": 0, "uint16": 2, "float32": 1e-6}[dtype] * (after == "gray")
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=slack, strict=True)
