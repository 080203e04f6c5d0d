"""YOLO's whole recipe, as one chain."""

import json
from itertools import islice

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scenes import box_round, dataset, only
from stars import stars, write_coco
from support import assert_same

from pixelmill import dataset as ds
from pixelmill import serialization
from pixelmill import transforms as T

COLUMNS = ("boxes", "labels", "polygons", "masks")


@pytest.fixture(scope="module")
def coco(tmp_path_factory):
    write_coco(folder := tmp_path_factory.mktemp("stars"), 12)
    return ds.Coco(folder, folder / "coco.json", masks="polygons")


def warped(source, interpolation):
    rules, mixing = {"interpolation": interpolation}, range(2)
    warp = T.RandomWarp(64, degrees=30, shear=5, perspective=0.004, **rules)
    return (
        source.shuffle()
        .map([T.Decode(), T.ResizeToFit(64, antialias=False, **rules)])
        .combine(T.Mosaic(128), 4, p=0.8, epochs=mixing)
        .combine(T.CopyPaste(0.5, max_overlap=0.6), 2, p=0.5, epochs=mixing)
        .map([warp, T.FitBoxes(), T.SanitizeBoundingBoxes(2, min_visibility=0.1)])
    )


def whole(coco):
    data = warped(coco, "bilinear").combine(T.Blend(), 2, p=0.4, epochs=range(2))
    return data.map([T.RandomHsvGain(), T.RandomHorizontalFlip(), T.DrawMasks(), T.HWC2CHW()])


def epochs_of(loader, count=3):
    with loader:
        return [batch for _ in range(count) for batch in loader]


@pytest.fixture(scope="module")
def expected(coco):
    return epochs_of(ds.Loader(whole(coco).batch(5), 0))


def test_boxes_and_masks_stay_on_their_objects():
    source = dataset(*(only(stars(n), "boxes", "labels", "masks") for n in range(8)))
    samples = epochs_of(ds.Loader(warped(source, "nearest-exact")))
    for out in samples:
        for box, label, mask in zip(out["boxes"], out["labels"], out["masks"], strict=True):
            assert (out["image"][mask > 0] == label).all()
            assert (box_round(mask) == box).all()
    assert sum(len(out["boxes"]) for out in samples) > 60


def test_so_do_boxes_and_polygons(coco):
    count = 0
    for out in epochs_of(ds.Loader(warped(coco, "nearest-exact").map(T.DrawMasks()))):
        for box, label, rings, mask in zip(*map(out.get, COLUMNS), strict=True):
            points = np.concatenate(rings)
            np.testing.assert_allclose(box, [*points.min(0), *points.max(0)], atol=1e-4)
            # Polygons keep their exact edges, while pixels are picked twice and enlarged.
            core = sliding_window_view(np.pad(mask, 2), mask.shape).all((0, 1))
            assert (out["image"][core] == label).all()
            count += core.any()
    assert count > 60


@pytest.mark.parametrize("how", [{"workers": 3}, {"workers": 2, "processes": 2}], ids=str)
@pytest.mark.slow
def test_the_saved_recipe_gives_the_same_with_any_workers(coco, expected, how):
    data = serialization.loads(serialization.dumps(whole(coco).batch(5)))
    assert_same(epochs_of(ds.Loader(data, **how)), expected)


def test_a_sample_alone_is_as_in_its_batch(coco, expected):
    for number, sample in enumerate(islice(whole(coco).at_epoch(0), 5)):
        for name in ("image", *COLUMNS):
            assert_same(sample[name], expected[0][name][number])


def test_it_resumes_across_the_epoch_in_which_mixing_stops(coco, expected):
    first, second = (ds.Loader(whole(coco).batch(5), workers) for workers in (2, 1))
    list(first), next(iter(first))
    second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    first.close()
    assert_same(epochs_of(second, 2), expected[4:])


def test_a_cache_before_the_mosaic_changes_nothing(coco):
    fitted = coco.map([T.Decode(), T.ResizeToFit(64)])
    warp = [T.RandomWarp(64), T.FitBoxes(), T.SanitizeBoundingBoxes(2, min_visibility=0.1)]
    plain, cached = (
        epochs_of(ds.Loader(data.combine(T.Mosaic(128), 4).map(warp).batch(6)), 2)
        for data in (fitted, fitted.cache())
    )
    assert_same(cached, plain)
