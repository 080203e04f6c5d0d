"""A loader gives Pillow's pixels for every kind of JPEG, and its index changes no error."""

import io

import numpy as np
import pytest
from fuzzing import fuzz
from jpeg_kinds import PLAIN, UNUSUAL, USUAL
from numba.core.runtime import _nrt_python, rtsys
from PIL import Image, ImageOps
from support import assert_same

from pixelmill import dataset as ds
from pixelmill import transforms as T
from pixelmill.transforms.codecs.crop_index import CropIndex

KINDS = USUAL | UNUSUAL
CROP = [T.Decode(), T.RandomResizedCrop(12, scale=(0.05, 0.6))]


def two_epochs(images, batched, ops=CROP, **options):
    data = ds.Arrays(image=images * 2).map(ops)
    loader = ds.Loader(data.batch(2) if batched else data, 0, **options)
    return [item["image"] for _ in range(2) for item in loader], loader


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize("name", KINDS)
def test_a_loader_gives_pillows_pixels(name, batched):
    # Pillow wants the marker at the end.
    image = Image.open(io.BytesIO(PLAIN if name == "no end" else KINDS[name]))
    pixels = np.asarray(ImageOps.exif_transpose(image).convert("RGB"))
    results, loader = two_epochs([KINDS[name]], batched)
    assert_same(results, two_epochs([pixels], batched)[0])
    assert bool(loader.stats()["indexed_files"]) == (name in USUAL)


def test_the_index_changes_nothing_for_a_damaged_file():
    files = [data for data in USUAL.values() if len(data) < 30_000]

    def make(rng):
        data = bytearray(rng.choice(files))
        at = rng.randrange(rng.choice([700, len(data)]))
        data[at : at + rng.choice([1, 1, 1, 20, len(data)])] = rng.randbytes(1)
        return bytes(data), rng.random() < 0.5, rng.random() < 0.5

    def judge(case):
        data, batched, draft = case
        ops = [T.Decode(max_pixels=10**6, draft=draft), CROP[1]]
        (ours, indexed), (theirs, plain) = (
            two_epochs([data], batched, ops, on_error="skip", index_bytes=budget)
            for budget in (None, 0)
        )
        assert_same(ours, theirs)
        assert list(map(str, indexed.errors)) == list(map(str, plain.errors))
        return "refused" if plain.errors else "decoded"

    assert fuzz("damage and the index", 150, make, judge).keys() == {"refused", "decoded"}


def test_files_that_do_not_suit_leak_no_memory():
    files = [*UNUSUAL.values(), PLAIN[:300], PLAIN[:3000], PLAIN[:3000] + PLAIN[4000:]]
    orders = np.array([[99, 8, 0, 0, 50, 8, 0, 0, 3, 1, 0, 1]])
    out = np.empty((1, 8, 8, 3), np.uint8)
    _nrt_python.memsys_enable_stats()
    try:
        for data in files:
            assert CropIndex(0).decode(0, data, (0, 99, 0, 50, 1)) is None
            assert CropIndex(0).resizer([(0, data)], orders)(slice(0, 1), out) == [0]
        counts = rtsys.get_allocation_stats()
    finally:
        _nrt_python.memsys_disable_stats()
    assert counts.alloc == counts.free > 0
