"""Samples that are mixed or combined with others."""

import warnings

import numpy as np
import pytest
from support import encode, noise, picture

from pixelmill import dataset as ds
from pixelmill import transforms as T

BAD = {2: b"", 5: encode(picture(40, 40))[:700]}
FILES = ds.Arrays(image=[BAD.get(n, encode(picture(40, 40))) for n in range(8)], label=np.arange(8))
MOSAICS = FILES.map(T.Decode()).combine(T.Mosaic(32), 4)
BLENDS = FILES.map(T.Decode()).combine(T.Mosaic(32), 4, p=0.5).map(T.RandomWarp(16))
BLENDS = BLENDS.combine(T.Blend(), 2, p=0.5).batch(3)
NUMBERED = ds.Arrays(image=noise(6, 4, 4, 3), label=np.arange(6))


@pytest.mark.parametrize("data", [MOSAICS, MOSAICS.batch(3), BLENDS], ids=["one", "three", "mixed"])
@pytest.mark.parametrize("workers", [0, 3])
def test_a_bad_partner_costs_no_good_sample(data, workers):
    loader = ds.Loader(data, workers, on_error="skip")
    assert np.hstack([item["label"] for item in loader]).tolist() == [0, 1, 3, 4, 6, 7]
    assert sorted(error.index for error in loader.errors) == [2, 5]

    items = list(ds.Loader(data, workers, on_error="replace"))
    labels, padded = (np.hstack([item[name] for item in items]) for name in ("label", "padded"))
    assert padded.nonzero()[0].tolist() == [2, 5]
    assert labels[~padded].tolist() == [0, 1, 3, 4, 6, 7]


@pytest.mark.parametrize("count", [1, 5, 6])
def test_mixup_can_pair_a_batch_with_its_reverse(count):
    images = noise(count, 4, 4, 3).astype(np.float32)
    op = T.MixUp(num_classes=6, pairing="reverse")
    mixed, labels = op(images, np.arange(count), seed=3)
    share, one_hot = labels[0, 0], np.eye(6)[:count]
    assert count == 1 or 0 < share < 1
    np.testing.assert_allclose(mixed, share * images + (1 - share) * images[::-1], atol=1e-3)
    np.testing.assert_allclose(labels, share * one_hot + (1 - share) * one_hot[::-1], atol=1e-6)


def test_so_can_cutmix():
    images = np.arange(6, dtype=np.uint8).repeat(400).reshape(6, 20, 20, 1)
    mixed, labels = T.CutMix(num_classes=6, pairing="reverse")(images, np.arange(6), seed=1)
    assert [set(image.ravel()) for image in mixed] == [{n, 5 - n} for n in range(6)]
    shares = [np.bincount(image.ravel(), minlength=6) / 400 for image in mixed]
    np.testing.assert_allclose(labels, shares, atol=1e-6)


def test_mixing_a_photo_with_its_own_copy_warns():
    copies, mixup = NUMBERED.shuffle().repeat(3, each=True), T.MixUp(num_classes=6)
    with pytest.warns(UserWarning, match="MixUp: .* pairing='reverse'"):
        copies.batch(6).map(T.RandomChoice([mixup, T.CutMix(num_classes=6)]))
    with pytest.warns(UserWarning, match="copy of the same photo"):
        list(ds.Loader(copies.shard(0, 2).batch(3).map(mixup)))
    with warnings.catch_warnings(action="error"):
        copies.batch(6).map(T.MixUp(num_classes=6, pairing="reverse"))
        copies.shuffle().batch(6).map(mixup)
        list(ds.Loader(copies.shard(0, 3).batch(3).map(mixup)))


@pytest.mark.parametrize(("value", "other"), [("a cat", ""), (7, 0), (0.5, 0.0)])
def test_an_op_may_return_an_array_without_axes(value, other):
    class Dropping(T.Operation):
        def apply(self, value, rng):
            return np.where(rng.random() < 0.5, other, value)

    (batch,) = ds.Loader(ds.Wrap([{"x": value}] * 16).map(Dropping(), "x").batch(16))
    assert set(batch["x"]) == {value, other}
