"""Polygons and rotated boxes stay on their pixels."""

import copy
import pickle
import random

import numpy as np
import pytest
from outlines import centres, corners, declared, distances, enclosed, outlined, painted, turned
from scenes import box_round, dataset
from support import assert_same

from pixelmill import dataset as ds
from pixelmill import transforms as T


@T.register("tests.Ripple")
class Ripple(T.GeometricOp):
    def moves(self, height, width, rng):
        y, x = np.mgrid[:height, :width]
        offsets = np.stack([4 * np.sin(y / 9) - x / 10, 3 * np.cos(x / 11)], -1)
        return [T.Displace(offsets.astype(rng.choice(["f4", "f8"])))]


# These copy pixels, so that a chain with one of `RESAMPLING` rounds a mask only once.
EXACT = [
    T.RandomHorizontalFlip(),
    T.RandomVerticalFlip(),
    T.RandomCrop((30, 36), pad_if_needed=True),
    T.RandomCrop(40, padding=6, pad_if_needed=True, padding_mode="reflect"),
    T.CenterCrop((60, 33)),
    T.Pad((1, 2, 3, 4)),
    T.RandomRotate90(),
    T.RandomApply([T.HorizontalFlip(), T.Pad(2)]),
]
RESAMPLING = [
    T.Resize((27, 39)),
    T.RandomResizedCrop(22, scale=(0.7, 1)),
    T.Letterbox(32),
    T.RandomRotation(180),
    T.RandomRotation(180, expand=True),
    T.RandomAffine(40, translate=(0.3, 0.3), scale=(0.6, 1), shear=15),
    T.RandomPerspective(0.4, p=1),
    T.ElasticTransform(40),
    T.TrivialAugmentWide(),
    Ripple(),
    T.OpticalDistortion(),
    T.RandomWarp(40, scale=(0.6, 0.9)),
]


def chain(seed):
    pick = random.Random(seed)
    before, after = (pick.choices(EXACT, k=pick.randint(0, 2)) for _ in range(2))
    return [*before, RESAMPLING[seed % len(RESAMPLING)], *after]


def with_masks(sample):
    """Add masks, and keep them in a column that `DrawMasks` leaves alone."""
    size = sample["image"].shape[:2]
    shapes = sample.get("polygons") or [[corners(box)] for box in sample["rotated_boxes"]]
    return {**sample, "moved": np.stack([painted(rings, *size) for rings in shapes])}


def judged(*ops):
    return declared(T.Pipeline(ops, roles={"moved": "masks"}))


def assert_near_edges(out):
    for rings, drawn, moved in zip(out["polygons"], out["masks"], out["moved"], strict=True):
        wrong = centres(*drawn.shape)[drawn != moved]
        if rings:
            assert (distances(wrong, rings) <= 1).all()
        else:  # a tip that came within half a pixel of the image
            assert len(wrong) <= 2


def test_masks_are_the_pixels_whose_centres_lie_inside():
    for seed in range(5):
        sample = with_masks(outlined(seed))
        assert_same(declared(T.DrawMasks())(sample)["masks"], sample["moved"])


def test_a_polygon_drawn_at_the_end_matches_the_mask_that_was_moved():
    samples, pixels = [with_masks(outlined(seed)) for seed in range(7)], 0
    before = copy.deepcopy(samples)
    for seed in range(100):
        out = judged(*chain(seed), T.DrawMasks())(samples[seed % 7], seed=seed)
        assert_near_edges(out)
        pixels += out["masks"].sum()
    assert pixels > 20_000
    assert_same(samples, before)


@pytest.mark.parametrize("op", [T.GridDistortion(), T.ElasticTransform(120), Ripple()])
def test_a_distortion_that_magnifies_keeps_polygons_on_their_source(op):
    # A moved mask is no judge here, as its half pixel of rounding is magnified too.
    for seed in range(6):
        sample = outlined(seed)
        trace = declared(op, T.DrawMasks()).trace(sample, seed=seed)
        sources = centres(48, 64) + trace.steps[0].moves[0].offsets
        shown = ((sources > 0) & (sources < (64, 48))).all(2)
        exact = [enclosed(sample["polygons"][n], sources) & shown for n in trace.output["labels"]]
        assert_near_edges(trace.output | {"moved": exact})


def test_polygons_follow_a_mosaic_in_batches_as_they_do_alone():
    samples = [with_masks(outlined(seed, count=1 + seed % 3)) for seed in range(6)]
    after = [T.RandomAffine(20, translate=(0.2, 0.2)), T.RandomHorizontalFlip(), T.FitBoxes()]

    def recipe(data):
        return data.combine(T.Mosaic(128), 4).map([*after, T.DrawMasks(), T.ToTensor()])

    data = dataset(*samples).map(judged())
    alone = list(recipe(data).at_epoch(0))
    packed = recipe(data.select("image", "polygons", "boxes", "labels"))
    with ds.Loader(packed.batch(6), workers=2) as loader:
        (batch,) = loader
    for name in ("polygons", "boxes", "labels", "masks"):
        assert_same(batch[name], [one[name] for one in alone])
    for one in alone:
        assert_near_edges(one)


def test_a_cut_through_a_concave_polygon_leaves_no_edge_between_its_parts():
    fork = [(0, 0), (30, 0), (30, 4), (4, 4), (4, 16), (30, 16), (30, 20), (0, 20)]
    sample = {"image": np.zeros((20, 30), np.uint8), "polygons": [[np.array(fork)]]}
    prongs = declared(T.Crop((0, 10), (20, 20)))(sample)["polygons"][0]
    assert sorted([*ring.min(0), *ring.max(0)] for ring in prongs) == [
        [0, 0, 20, 4],
        [0, 16, 20, 20],
    ]
    one = declared(T.Crop((10, 10), (10, 20)), T.FitBoxes())(sample)
    assert one["boxes"].tolist() == [[0, 6, 20, 10]]


def test_a_hole_survives_a_cut_through_the_seam_that_leads_to_it():
    outer, inner = [(0, 10), (0, 0), (30, 0), (30, 20), (0, 20)], [(10, 5), (10, 15), (20, 10)]
    ring = np.array([*outer, (0, 10), (10, 10), *inner[1:], inner[0], (10, 10)])
    sample = {"image": np.zeros((20, 30), np.uint8), "polygons": [[ring]]}
    out = declared(T.Crop((0, 5), (20, 25)), T.DrawMasks())(sample)
    assert_same(out["masks"][0], 1 - painted([np.array(inner)], 20, 30)[:, 5:])


def test_what_lies_beyond_a_perspectives_horizon_is_cut_off():
    steep = T.Perspective(
        [(0, 22), (64, 22), (64, 48), (0, 48)], [(-90, 0), (154, 0), (40, 48), (24, 48)]
    )
    sample = outlined()
    sample["polygons"][0] = [np.array([(1, 1), (63, 1), (63, 47), (1, 47)])]
    del sample["boxes"]
    out = judged(steep, T.DrawMasks())(with_masks(sample))
    assert out["masks"][0].mean() > 0.3
    assert (out["masks"][0] != out["moved"][0]).mean() < 0.01


def test_a_rotated_box_stays_on_its_object():
    samples, compared = [with_masks(turned(seed)) for seed in range(7)], 0
    for seed in range(100):
        out = judged(*chain(seed))(samples[seed % 7], seed=seed)
        assert len(out["labels"]) == len(out["rotated_boxes"])
        for box, mask in zip(out["rotated_boxes"], out["moved"], strict=True):
            ring = [corners(box)]
            outside = centres(*mask.shape)[mask > painted(ring, *mask.shape)]
            assert (distances(outside, ring) <= 1).all()
            compared += mask.any()
    assert compared > 200


def test_a_rotated_box_keeps_its_size_when_it_is_turned_and_mirrored():
    sample = turned()
    out = declared(T.Rotate(30), T.HorizontalFlip())(sample)["rotated_boxes"]
    assert np.allclose(out[:, 2:4], sample["rotated_boxes"][:, 2:4], atol=1e-4)
    assert np.allclose((out[:, 4] + sample["rotated_boxes"][:, 4] + 30 + 1) % 360, 1, atol=1e-3)


def test_a_rotated_box_goes_with_its_label_once_all_of_it_is_outside():
    # The upright box round the first reaches into the crop's corner, but it does not itself.
    boxes = [[24, 24, 20, 2, 45], [24, 24, 20, 2, -45], [50, 5, 4, 4, 0]]
    out = declared(T.Crop((0, 0), (20, 20)))({**turned(), "rotated_boxes": boxes})
    assert out["labels"].tolist() == [1]
    assert out["rotated_boxes"].tolist() == boxes[1:2]


def test_fitted_boxes_are_tight_round_what_is_left():
    for seed in range(20):
        sample = with_masks(outlined(seed))
        out = judged(T.RandomRotation(60), T.RandomCrop(24), T.FitBoxes())(sample, seed=seed)
        points = [np.concatenate(rings) for rings in out["polygons"]]
        assert out["boxes"].tolist() == [[*p.min(0), *p.max(0)] for p in points]
        masks = {"image": sample["image"], "masks": sample["moved"], "labels": sample["labels"]}
        out = T.Pipeline([T.RandomCrop(24), T.FitBoxes()])(masks, seed=seed)
        assert out["boxes"].tolist() == [box_round(mask).tolist() for mask in out["masks"]]


def test_fitting_keeps_a_box_without_a_polygon_and_drops_one_whose_polygon_has_gone():
    sample = {
        "image": np.zeros((20, 20), np.uint8),
        "polygons": [[], [np.array([(19, 5), (19, 19), (5, 19)])]],
        "boxes": [[1, 2, 3, 4], [5, 5, 19, 19]],
        "labels": ["plain", "gone"],
    }
    crop = T.Crop((0, 0), (10, 10))
    assert declared(crop)(sample)["polygons"] == [[], []]
    out = declared(crop, T.FitBoxes(), T.SanitizeBoundingBoxes(min_visibility=0.9))(sample)
    assert (out["labels"], out["boxes"].tolist()) == (["plain"], [[1, 2, 3, 4]])


def test_fitting_keeps_a_box_without_a_mask_and_drops_one_whose_mask_has_gone():
    masks = np.zeros((3, 20, 20), np.uint8)
    masks[1, 15:19, 15:19] = masks[2, 2:4, 3:6] = 1
    sample = {
        "image": np.zeros((20, 20), np.uint8),
        "masks": masks,
        "boxes": np.float32([[1, 2, 13, 4], [5, 5, 19, 19], [0, 0, 9, 9]]),
        "labels": np.arange(3),
    }
    assert T.FitBoxes()(sample)["boxes"].tolist() == [[1, 2, 13, 4], [15, 15, 19, 19], [3, 2, 6, 4]]
    cropped = dataset(sample).map([T.Crop((0, 0), (10, 10)), T.VerticalFlip()])
    warped = cropped.map(T.RandomWarp(10, translate=0, scale=(1, 1)))
    for data in (cropped, cropped.cache(), warped.at_epoch(0)):
        out = data.map([T.FitBoxes(), T.FitBoxes()])[0]
        assert out["labels"].tolist() == [0, 2]
        assert out["boxes"].tolist() == [[1, 6, 10, 8], [3, 6, 6, 8]]


def test_by_name_alone_the_columns_pass_through():
    sample = outlined() | turned()
    out = T.HorizontalFlip()(sample)
    assert out["polygons"] is sample["polygons"]
    assert_same(out["rotated_boxes"], sample["rotated_boxes"])
    with pytest.raises(T.SpecError, match="DrawMasks: needs a column with the role 'polygons'"):
        T.DrawMasks()(sample)


@pytest.mark.parametrize("count", [0, 2])
def test_caches_functions_and_batches_keep_the_roles(count, tmp_path):
    samples = [
        outlined(seed, count * seed)
        | {"rotated_boxes": turned(seed, count * seed)["rotated_boxes"]}
        for seed in range(3)
    ]
    first, then = dataset(*samples).map(declared(T.Pad(2))), [T.Rotate(20), T.DrawMasks()]
    (wanted,) = first.map(then).batch(3)
    for data in (
        first.cache(),
        first.cache(directory=tmp_path),
        first.map(dict),
        pickle.loads(pickle.dumps(first)),
    ):
        for _ in range(2):
            assert_same(list(data.map(then).batch(3)), [wanted])
    assert_same(list(first.batch(3).map(then)), [wanted])
    (padded,) = first.map(then).batch(3, collate="pad")
    assert_same(padded["masks"], wanted["masks"])


@pytest.mark.parametrize("after", [T.Rescale(2, 0), T.RandomCrop(20), T.RandomApply([T.Pad(1)])])
def test_masks_in_a_batch_are_each_samples_own_also_in_reused_memory(after):
    samples = [outlined(seed, seed % 4, 200, 300) for seed in range(12)]
    data = dataset(*samples).map(declared(T.DrawMasks(), T.HWC2CHW(), after))
    wanted = iter(data.at_epoch(0))
    with ds.Loader(data.batch(3, collate="list"), workers=1) as loader:
        for batch in loader:
            for masks in batch["masks"]:
                assert_same(masks, next(wanted)["masks"])
                masks[...] = 7


def test_predictions_go_back_to_the_source():
    sample = outlined() | turned()
    sample["polygons"] = [[corners(box)] for box in sample["rotated_boxes"]]
    steps = T.Resize((96, 128)), T.Pad(30), T.Rotate(25), T.HorizontalFlip(), T.KeepGeometry()
    trace = declared(*steps).trace(sample)
    found = {name: trace.output[name] for name in ("polygons", "rotated_boxes")}
    for back in (trace.invert(**found), T.map_back(trace.output, **found)):
        assert np.allclose(back["polygons"], sample["polygons"], atol=1e-3)
        apart = back["rotated_boxes"] - sample["rotated_boxes"]
        assert np.allclose((apart + 90) % 180, 90, atol=1e-3)


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("polygons", [np.zeros((4, 2))] * 3, r"a polygon has the shape \(2,\)"),
        ("polygons", [[[0, 0, 5, 0, 5, 5]]] * 3, "reshape flat lists"),
        ("polygons", [{"counts": "abc"}] * 3, "must be a list with an entry for each instance"),
        ("polygons", [[np.full((3, 2), np.nan)]] * 3, "not a finite number"),
        ("polygons", [[]], "one entry for each of the 3"),
        ("rotated_boxes", np.ones((3, 4)), r"must have the shape \(N, 5\)"),
        ("rotated_boxes", -np.ones((3, 5)), "with sides of 0 or more"),
    ],
)
def test_malformed_shapes_are_refused(column, value, message):
    good = outlined() | turned()
    with pytest.raises(T.SpecError, match=message):
        declared(T.HorizontalFlip())(good | {column: value})
    with pytest.raises(T.SpecError, match=message) as caught:
        declared(T.HorizontalFlip()).run_batch([good, good | {column: value}, good])
    assert caught.value.index == 1


@T.register("tests.Idle")
class Idle(T.SampleOp):
    def apply(self, sample, rng):
        return {**sample, **self.instances([sample])}


@pytest.mark.parametrize(
    "between",
    [
        lambda data, _: data.map(Idle()),
        lambda data, _: data.combine(T.CopyPaste(0), 2),
        lambda data, _: data.combine(T.Blend(), 2).map(Idle()),
        lambda data, _: data.cache(),
        lambda data, folder: data.cache(directory=folder),
    ],
)
def test_an_instance_that_was_cut_away_is_still_dropped_later(between, tmp_path):
    far = np.float32([[40, 0], [40, 40], [0, 40]])  # its box reaches into the crop, and it does not
    sample = {"boxes": np.float32([[0, 0, 40, 40], [1, 1, 5, 5]]), "polygons": [[far], []]}
    sample |= {"image": np.zeros((40, 40, 3), np.uint8), "labels": np.array([1, 2])}
    data = ds.Arrays(**{name: [value] * 2 for name, value in sample.items()})
    crop = T.Pipeline([T.Crop((0, 0), 10)], roles={"polygons": "polygons"})
    data = between(data.map(crop), tmp_path)
    assert {type(rings) for rings in data.at_epoch(0)[0]["polygons"]} == {list}
    assert set(data.map(T.FitBoxes()).at_epoch(0)[0]["labels"]) == {2}


def test_a_box_fitted_to_a_rotated_one_does_not_reach_beyond_an_earlier_crop():
    ops = [T.FitBoxes(), T.Crop((0, 0), (40, 30)), T.Pad(20), T.FitBoxes()]
    chain = T.Pipeline(ops, roles={"rotated_boxes": "rotated_boxes"})
    image, diamond = np.zeros((40, 60), np.uint8), [35, 20, 200**0.5, 200**0.5, 45]
    boxes = chain(image=image, rotated_boxes=[diamond, [10, 10, 8, 4, 0]])["boxes"]
    np.testing.assert_allclose(boxes - 20, [[25, 15, 30, 25], [6, 8, 14, 12]], atol=1e-4)
    assert chain(image=image, rotated_boxes=[])["boxes"].shape == (0, 4)
