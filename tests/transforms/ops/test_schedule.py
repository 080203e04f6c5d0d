"""Ops that change from epoch to epoch, and from batch to batch."""

import numpy as np
import pytest
from support import assert_same, picture

from pixelmill import dataset as ds
from pixelmill import serialization
from pixelmill import transforms as T

IMAGES = [picture(40 + row, 60, seed=row) for row in range(8)]
GROWING = T.Schedule(
    {2: [T.RandomResizedCrop(24)], 0: T.RandomResizedCrop(16), 3: T.Resize((32, 32))}
)


@pytest.mark.parametrize("op", [GROWING, T.RandomApply([GROWING], p=1)])
def test_each_epoch_runs_the_latest_op_that_it_has_reached(op):
    loader = ds.Loader(ds.Arrays(image=IMAGES).shuffle().map(op).batch(4), workers=2)
    sides = [{batch["image"].shape[1] for batch in loader} for _ in range(5)]
    assert sides == [{16}, {16}, {24}, {32}, {32}]
    assert op(IMAGES[0]).shape == (16, 16, 3)


def test_a_schedule_is_saved_and_follows_a_cache_and_a_fixed_epoch():
    assert serialization.loads(serialization.dumps(GROWING)) == GROWING
    data = ds.Arrays(image=IMAGES[0][None]).cache().at_epoch(0).map(GROWING)
    assert data.at_epoch(2)[0]["image"].shape == (24, 24, 3)
    assert data.spec["image"].shape == (None, None, 3)
    with pytest.raises(T.ParameterError, match="would freeze"):
        data.cache()


def test_mixing_can_be_switched_off():
    data = ds.Arrays(image=np.stack([image[:8] for image in IMAGES]), label=np.eye(8, dtype="f"))
    data = data.map(T.ToTensor()).batch(8).map(T.Schedule({0: T.MixUp(), 1: T.Identity()}))
    assert (data.at_epoch(0)[0]["label"] > 0).sum() == 16
    assert_same(data.at_epoch(1)[0]["label"], np.eye(8, dtype="f"))


@pytest.mark.parametrize(
    "ops", [{1: T.Identity()}, {}, {0: "Resize"}, {0: T.Identity(), -1: GROWING}]
)
def test_a_schedule_needs_ops_from_epoch_zero(ops):
    with pytest.raises(T.ParameterError, match="Schedule"):
        T.Schedule(ops)


def test_mosaics_can_be_switched_off():
    data = ds.Arrays(image=IMAGES, boxes=[np.float32([[6, 4, 30, 20]])] * 8)
    schedule = T.Schedule({0: T.Mosaic(32), 1: T.Letterbox(32)})
    ours = serialization.loads(serialization.dumps(schedule))
    for epoch, plain in enumerate([data.combine(T.Mosaic(32), 4), data.map(T.Letterbox(32))]):
        expected = plain.batch(8).at_epoch(epoch)[0]
        assert_same(data.combine(ours, 4).batch(8).at_epoch(epoch)[0], expected)
    with pytest.raises(T.SpecError, match=r"Use dataset\.combine"):
        data.map(schedule)


def test_a_late_branch_that_cannot_work_fails_now():
    with pytest.raises(T.SpecError, match="CHW already"):
        ds.Arrays(image=IMAGES).map([T.ToTensor(), T.Schedule({0: T.Identity(), 90: T.ToTensor()})])


@pytest.mark.parametrize("collate", ["stack", "list"])
def test_a_batch_gets_one_size_and_its_annotations_follow(collate):
    sample = {
        "image": IMAGES[0],
        "mask": IMAGES[1][:40, :, 0],
        "boxes": np.float32([[6, 4, 30, 20]]),
    }
    data = ds.Arrays(**{name: [value] * 48 for name, value in sample.items()})
    data = data.batch(3, collate=collate).map(
        [T.RandomBatchResize([16, (20, 30)]), T.KeepGeometry()]
    )
    seen = set()
    for batch in data.at_epoch(0):
        seen.add(size := batch["image"][0].shape[:2])
        assert batch["source_size"].tolist() == [[40, 60]] * 3
        for name, expected in T.Resize(size)(sample).items():
            for value in batch[name]:
                assert_same(value, expected)
    assert seen == {(16, 16), (20, 30)}


def test_normalized_boxes_stay_as_they_are():
    data = ds.Arrays(image=IMAGES[:1], boxes=[np.float32([[6, 4, 30, 20]])])
    data = data.map(T.ConvertBoundingBoxFormat("cxcywh", normalized=True)).batch(1)
    (batch,) = data.map(T.RandomBatchResize([16])).at_epoch(0)
    np.testing.assert_allclose(batch["boxes"], [[[0.3, 0.3, 0.4, 0.4]]], rtol=1e-6)


def test_run_batch_brings_images_of_any_size_to_one():
    assert T.RandomBatchResize([16]).build().run_batch(IMAGES).shape == (8, 16, 16, 3)
