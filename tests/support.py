"""Inputs that many tests use."""

import io
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
import PIL
import pytest
from PIL import Image

REPOSITORY = Path(__file__).parents[1]
SHARED = REPOSITORY.parent / "shared"

MEAN, STD = [123.675, 116.28, 103.53], [58.395, 57.12, 57.375]

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the shared data is absent")
needs_pillow_13 = pytest.mark.skipif(
    int(PIL.__version__.split(".")[0]) < 13,
    reason="older Pillows order the resize passes otherwise",
)


def photos():
    return sorted(SHARED.glob("photos/*/*"))


def all_bytes(folder):
    """The names and contents of the files under a folder, which may still be written to.

    Downloads outlast the loader that began them. If one renames its file meanwhile, start again.
    """
    while True:
        with suppress(FileNotFoundError):
            return b"".join(bytes(p) + p.read_bytes() for p in folder.rglob("*") if p.is_file())


def noise(*shape, dtype=np.uint8, seed=0):
    """Random values over an integer dtype's range, or floats in 0..1."""
    rng = np.random.default_rng(seed)
    if np.dtype(dtype).kind == "f":
        return rng.random(shape).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def picture(height=60, width=80, seed=0):
    """RGB bytes with smooth colour and some grain, like a photo."""
    smooth = Image.fromarray(noise(4, 5, 3, seed=seed)).resize((width, height))
    grain = noise(height, width, 3, seed=seed + 1) // 8
    return (np.asarray(smooth) * 0.87 + grain).astype(np.uint8)


def encode(image, format="JPEG", **options):
    buffer = io.BytesIO()
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    image.save(buffer, format, **options)
    return buffer.getvalue()


def tiff(array, **options):
    import tifffile

    buffer = io.BytesIO()
    tifffile.imwrite(buffer, array, **options)
    return buffer.getvalue()


def pillow_rgb(data):
    return np.asarray(Image.open(io.BytesIO(data)).convert("RGB"))


def assert_same(actual, expected):
    """Equal values, shapes and dtypes, through dicts and lists."""
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys()
        for name in expected:
            assert_same(actual[name], expected[name])
    elif isinstance(expected, list | tuple):
        for one, other in zip(actual, expected, strict=True):
            assert_same(one, other)
    else:
        np.testing.assert_array_equal(actual, expected, strict=True)


@contextmanager
def room_for(size):
    """As on a full disk, no file can grow past `size` bytes."""
    import resource

    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, usual[1]))
    try:
        with patch("sys.dont_write_bytecode", True):  # Python would keep half a .pyc file
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
