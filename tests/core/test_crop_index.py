"""Decoding a crop alone gives the pixels of the whole decode, for any file and any crop."""

import io
import random

import numpy as np
import pytest
import simplejpeg
from fuzzing import fuzz
from PIL import Image, ImageOps
from support import SHARED, assert_same, encode, needs_shared, noise, photos, picture, pillow_rgb

from pixelmill import dataset as ds
from pixelmill import transforms as T
from pixelmill.transforms.codecs import Request, jpeg
from pixelmill.transforms.codecs.crop_index import CropIndex

GRAINY = picture(131, 147) // 2 + noise(131, 147, 3) // 2
FILES = {
    **{
        sampling: simplejpeg.encode_jpeg(GRAINY, 90, colorsubsampling=sampling)
        for sampling in ("444", "422", "420", "440", "411")
    },
    "grey": encode(GRAINY[..., 0], quality=90),
    "grey, declared subsampled": encode(GRAINY[..., 0], quality=90, subsampling=2),
    "own tables": encode(GRAINY, optimize=True, quality=100),
    "RGB coded": encode(GRAINY, keep_rgb=True),
    "restarts": encode(GRAINY, restart_marker_blocks=3, quality=90),
    "restarts by row": encode(GRAINY, restart_marker_rows=1, subsampling=0),
    "whole blocks": encode(GRAINY[:128, :128], quality=90),
    "narrow": encode(noise(900, 19, 3), quality=90),
    "extremes": encode(np.kron(noise(20, 20) // 128 * 255, np.ones((8, 8), "u1")), quality=100)
    + bytes(4096),
}
LEFT_TO_LIBJPEG = {"411", "RGB coded"}


def opened(data, index, factor=1):
    image = jpeg.open_jpeg(data, Request(), None)
    image.index = (index, 0)
    return image.reduced(factor)


def window(image, y0, y1, x0, x1):
    pixels, top, left = image.read(y0, y1, x0, x1)
    return pixels[0, y0 - top : y1 - top, x0 - left : x1 - left]


def check_crops(image, expected, count, seed=0):
    rng = random.Random(seed)
    for _ in range(count):
        bounds = []
        for size in expected.shape[:2]:
            first = rng.choice([0, size - 1, rng.randrange(size), rng.randrange(size)])
            bounds += [first, rng.choice([size, first + 1, rng.randint(first + 1, size)])]
        y0, y1, x0, x1 = bounds
        assert_same(window(image, *bounds), expected[y0:y1, x0:x1])


@pytest.mark.parametrize("factor", [1, 2, 4, 8])
@pytest.mark.parametrize("name", FILES)
def test_crops_equal_pillow(name, factor):
    reference, index = Image.open(io.BytesIO(FILES[name])), CropIndex(10**6)
    reference.draft(None, (reference.width // factor, reference.height // factor))
    check_crops(opened(FILES[name], index, factor), np.asarray(reference.convert("RGB")), 60)
    assert len(index) == (name not in LEFT_TO_LIBJPEG)


def test_any_size_quality_and_sampling_equals_libjpeg_turbo():
    def make(rng):
        height, width = (rng.choice([rng.randint(1, 20), rng.randint(1, 200)]) for _ in "yx")
        grain = noise(height, width, 3, seed=rng.randrange(99))
        pixels = rng.choice([grain, grain // 128 * 255, picture(height, width), grain // 9 + 100])
        sampling = rng.choice(["444", "422", "420", "440", "Gray"])
        data = simplejpeg.encode_jpeg(pixels, rng.randint(1, 100), colorsubsampling=sampling)
        return data, rng.choice([1, 1, 2, 4, 8]) if min(height, width) > 8 else 1

    def judge(case):
        data, factor = case
        image = opened(data, CropIndex(10**6), factor)
        _, height, width, _ = image.shape
        least = {"min_height": height, "min_width": width} if factor > 1 else {}
        check_crops(image, simplejpeg.decode_jpeg(data, **least), 4, len(data))
        return "ours" if image.index[0].decode(0, data, (0, 1, 0, 1, factor)) else "libjpeg's"

    outcomes = fuzz("sizes and qualities", 500, make, judge)
    assert outcomes["ours"] > 9 * outcomes["libjpeg's"]


def test_no_index_is_kept_where_it_would_save_nothing():
    index = CropIndex(10**6)
    assert_same(window(opened(FILES["420"], index), 0, 131, 0, 147), pillow_rgb(FILES["420"]))
    assert index.size == 0


@pytest.mark.parametrize("orientation", range(2, 9))
def test_turned_photos(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data, index = encode(GRAINY, exif=exif), CropIndex(10**6)
    expected = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(data))))
    check_crops(opened(data, index), expected, 40)
    assert len(index) == 1


@needs_shared
def test_every_photo_and_odd_jpeg():
    odd = [path for path in SHARED.glob("odd-images/*.jpg") if "truncated" not in path.name]
    for seed, path in enumerate(photos() + odd):
        data, index = path.read_bytes(), CropIndex(10**6)
        if jpeg.open_jpeg(data, Request(), None):
            check_crops(opened(data, index), T.Decode()(data), 12, seed)
            assert len(index) == 1 or path in odd or len(data) < 4096


def test_an_entry_is_never_used_for_other_content():
    index = CropIndex(10**6)
    longest = max(map(len, FILES.values()))
    for data in FILES.values():
        check_crops(opened(data.ljust(longest, b"\0"), index), pillow_rgb(data), 10)


def test_the_budget_holds():
    index = CropIndex(2000)
    for key in range(20):
        image = opened(FILES["444"], index)
        image.index = (index, key)
        check_crops(image, pillow_rgb(FILES["444"]), 4)
    assert 0 < len(index) < 20
    assert index.size <= 2000


def test_a_loader_indexes_as_it_goes_and_notices_a_rewritten_file(tmp_path):
    for number, data in enumerate(FILES.values()):
        (tmp_path / f"{number:02}.jpg").write_bytes(data)
    ops = [T.Decode(), T.RandomResizedCrop(16, scale=(0.1, 0.5))]
    data = ds.ImageFolder(tmp_path).shuffle().map(ops).batch(4)
    loaders = [ds.Loader(data, 2, index_bytes=budget) for budget in (None, 1500, 0)]
    for epoch in range(3):
        for loader in loaders:
            assert_same(list(loader), list(data.at_epoch(epoch)))
        (tmp_path / "00.jpg").write_bytes(encode(noise(131, 147, 3, seed=epoch)))
    whole, part, none = (loader.stats() for loader in loaders)
    assert len(FILES) - len(LEFT_TO_LIBJPEG) == whole["indexed_files"]
    assert whole["indexed_files"] > part["indexed_files"] > none["indexed_files"] == 0
    assert part["index_bytes"] <= 1500


@pytest.mark.parametrize("side", [200, 100, 40, 10])
def test_a_draft_has_pillows_pixels(side):
    data = encode(picture(403, 611))
    reference = Image.open(io.BytesIO(data))
    reference.draft("RGB", (side, side))
    expected = T.Resize((side, side))(np.asarray(reference))
    pipeline = T.Pipeline([T.Decode(draft=True), T.Resize((side, side))])
    assert reference.height < 403
    assert_same(pipeline(data), expected)
    assert_same(pipeline.trace(data).output, expected)
    assert_same(T.Decode(draft=True)(data), pillow_rgb(data))


def test_a_draft_is_the_same_fused_or_not():
    data = encode(picture(403, 611))
    ops = [T.RandomResizedCrop(32), T.RandomHorizontalFlip(), T.CenterCrop(20)]
    drafted, exact = (T.Pipeline([T.Decode(draft=draft), *ops]) for draft in (True, False))
    for seed in range(20):
        result = drafted(data, seed=seed)
        assert_same(drafted.build(optimize=False)(data, seed=seed), result)
        assert abs(result.astype(int) - exact(data, seed=seed)).mean() < 3
