"""`combine` with a probability, and in some epochs."""

import gc
import pickle
import weakref

import numpy as np
import pytest
from support import assert_same, encode, noise

from pixelmill import dataset as ds
from pixelmill import serialization
from pixelmill import transforms as T

IMAGES = noise(200, 4, 6, 3)
SOURCE = ds.Arrays(image=IMAGES, label=np.arange(200))
MOSAIC = T.Mosaic(8)


def images_of(data, epoch=0):
    return [sample["image"] for sample in data.at_epoch(epoch)]


def mosaics_in(data, epoch=0):
    return np.array([image.shape[0] == 8 for image in images_of(data, epoch)])


def test_a_sample_gets_the_mosaic_that_it_always_would_or_passes_alone():
    data = SOURCE.combine(MOSAIC, 4, p=0.3)
    chosen, always = mosaics_in(data), images_of(SOURCE.combine(MOSAIC, 4))
    assert 40 <= chosen.sum() <= 80  # three standard deviations
    assert (chosen != mosaics_in(data, 1)).any()
    expected = [always[n] if chosen[n] else IMAGES[n] for n in range(200)]
    assert_same(images_of(data), expected)
    batches = ds.Loader(data.batch(7, collate="list"), 2)
    assert_same([image for batch in batches for image in batch["image"]], expected)


@pytest.mark.parametrize("epochs", [range(2), range(1, 10**9), range(0, 4, 2), range(0)])
def test_it_applies_only_in_its_epochs_and_keeps_them_when_saved(epochs, tmp_path):
    for number in range(3):
        (tmp_path / f"{number}.png").write_bytes(encode(IMAGES[number], "PNG"))
    data = ds.ImageFolder(tmp_path).map(T.Decode()).combine(MOSAIC, 4, epochs=epochs)
    serialization.save(data, tmp_path / "data.json")
    for same in (
        data,
        pickle.loads(pickle.dumps(data)),
        serialization.load(tmp_path / "data.json"),
    ):
        counts = [mosaics_in(same, epoch).sum() for epoch in range(4)]
        assert counts == [3 * (epoch in epochs) for epoch in range(4)]


@pytest.mark.parametrize("settings", [{"p": 0.4}, {"p": 0}, {"epochs": range(1, 2)}])
def test_no_partner_is_read_where_it_does_not_apply(settings):
    read = []
    data = SOURCE.take(40).map(lambda sample: read.append(1) or sample)
    (batch,) = ds.Loader(data.combine(MOSAIC, 4, **settings).batch(40, collate="list"))
    assert len(read) == 40 + 3 * sum(image.shape[0] == 8 for image in batch["image"])


def test_a_batch_is_freed_without_the_garbage_collector():
    gc.disable()
    try:
        batches = iter(ds.Loader(SOURCE.combine(MOSAIC, 4).batch(8), 0))
        image = next(batches)["image"]
        memory = weakref.ref(image if image.base is None else image.base)
        del image
        next(batches)
        assert memory() is None
    finally:
        gc.enable()


def test_the_spec_is_what_both_ways_share():
    assert SOURCE.combine(T.Mosaic((4, 8)), 4, p=0.5).spec["image"].shape == (4, None, 3)
    assert SOURCE.combine(MOSAIC, 4, epochs=range(3)).spec["image"].shape == (None, None, 3)
    assert SOURCE.combine(MOSAIC, 4).spec["image"].shape == (8, 8, 3)


@pytest.mark.parametrize("epochs", [90, (0, 90), range(-10, 0), range(9, 0, -1), {"stop": 3}])
def test_epochs_must_be_a_range(epochs):
    with pytest.raises(T.ParameterError, match=r"combine: epochs must be a .* range\(90\)"):
        SOURCE.combine(MOSAIC, 4, epochs=epochs)
