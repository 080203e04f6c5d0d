"""A loader gives Pillow's pixels for every kind of JPEG, and its index changes no error."""

import io

import numpy as np
import pytest
from fuzzing import fuzz
from jpeg_kinds import FULL, GREY, PLAIN, RESTARTS, UNUSUAL, USUAL
from PIL import Image, ImageOps
from support import assert_same, encode, noise, picture, pillow_rgb

from pixelmill import dataset as ds
from pixelmill import transforms as T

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


@pytest.mark.slow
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


def test_a_loader_indexes_as_it_goes_and_notices_a_rewritten_file(tmp_path):
    files = [PLAIN, FULL, GREY, RESTARTS] * 3 + [UNUSUAL["progressive"]]
    for number, data in enumerate(files):
        (tmp_path / f"{number:02}.jpg").write_bytes(data)
    ops = [T.Decode(), T.RandomResizedCrop(16, scale=(0.1, 0.5))]
    data = ds.ImageFolder(tmp_path).shuffle().map(ops).batch(4)
    loaders = [ds.Loader(data, 2, index_bytes=budget) for budget in (None, 1500, 0)]
    for epoch in range(3):
        for loader in loaders:
            assert_same(list(loader), list(data.at_epoch(epoch)))
        (tmp_path / "00.jpg").write_bytes(encode(noise(131, 147, 3, seed=epoch)))
    whole, part, none = (loader.stats() for loader in loaders)
    assert whole["indexed_files"] == len(files) - 1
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
