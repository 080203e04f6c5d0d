"""`instances()` gives a sample for each object, and `CropToBox` crops round it."""

import numpy as np
import pytest
from PIL import Image
from scenes import dataset, only, scene
from source_files import GOOD, coco, yolo
from support import assert_same, picture

from pixelmill import dataset as ds
from pixelmill import serialization
from pixelmill import transforms as T

SCENES = [scene(count=count, seed=count) for count in (3, 0, 1, 2)]
CROPS = [
    T.CropToBox((32, 24), 0.25),
    T.CropToBox(48, 0.5, keep_aspect=False, scale=(0.9, 1.3), shift=0.1),
    T.CropToBox((64, 48), 1, degrees=60),
    T.CropToBox(40, 0.6, degrees=180, antialias=False),
]


def test_each_object_is_a_sample():
    data = dataset(*SCENES).instances()
    places = [(whole, n) for whole in SCENES for n in range(len(whole["boxes"]))]
    for sample, (whole, n) in zip(data, places, strict=True):
        assert sample["instance"] == sample["label"] == n
        assert set(sample) == set(data.spec)
        assert np.array_equal(sample["mask"], whole["mask"])
        for name in ("boxes", "labels", "keypoints", "masks"):
            assert np.array_equal(sample[name], whole[name][n : n + 1])


def test_counting_and_choosing_by_class_read_no_image(tmp_path):
    source = yolo(tmp_path, "0 .5 .5 .2 .2\n1 .3 .3 .2 .2", "", "1 .5 .5 .4 .4", photo=b"damaged")
    data = source.filter(lambda sample: True).instances()
    assert len(data) == 3
    assert len(data.filter(lambda sample: sample["label"] == 1)) == 2
    assert len(data.balance(5)) == 10


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_ranks_share_the_objects_and_a_bad_file_costs_only_its_own(tmp_path):
    labels = ["0 .5 .5 .2 .2\n1 .3 .3 .2 .2"] * 4
    source = yolo(tmp_path, *labels, "0 oops")
    (tmp_path / "images/train/1.jpg").write_bytes(b"damaged")
    seen = []
    for rank in range(2):
        data = source.instances().shuffle().shard(rank, 2, "uneven")
        loader = ds.Loader(data.map([T.Decode(), CROPS[0]]).batch(3), on_error="skip")
        seen += [pair for b in loader for pair in zip(b["index"], b["instance"], strict=True)]
    assert sorted(seen) == [(index, n) for index in (0, 2, 3) for n in (0, 1)]


def test_a_saved_chain_gives_the_same_in_a_process(tmp_path):
    outline = {"segmentation": [[10, 5, 30, 5, 10, 15]], "keypoints": [12, 7, 2]}
    records = [{**GOOD, **outline, "id": n, "bbox": [n, 5, 30, 10]} for n in range(5)]
    steps = [T.Decode(), CROPS[2], T.DrawMasks(), T.KeepGeometry()]
    data = coco(tmp_path, *records, masks="polygons").instances().shuffle().map(steps).batch(2)
    with ds.Loader(serialization.loads(serialization.dumps(data)), processes=1) as loader:
        assert_same(list(loader), list(ds.Loader(data, workers=0)))


def test_mistakes_are_named(tmp_path):
    with pytest.raises(T.SpecError, match="instances: needs a column with an entry for each"):
        ds.Arrays(image=[picture(8, 8)]).instances()
    with pytest.raises(T.ParameterError, match="Put that shuffle after instances"):
        dataset(*SCENES).shuffle().instances()
    with pytest.raises(T.DataError, match="'labels' must have one entry for each of the 3"):
        dataset({**SCENES[0], "labels": np.arange(2)}).instances()[0]
    with pytest.raises(T.SpecError, match=r"CropToBox.*one box; got 3. data.instances\(\)"):
        CROPS[0](SCENES[0])


def test_the_crop_is_pillows():
    image = picture(60, 80)
    sample = T.CropToBox((32, 24), 0.25)({"image": image, "boxes": [[0, 10, 24, 26]]})
    wanted = Image.fromarray(image).crop((-3, -2, 27, 38)).resize((24, 32), Image.BILINEAR)
    assert np.array_equal(sample["image"], wanted)
    np.testing.assert_allclose(sample["boxes"], [[2.4, 9.6, 21.6, 22.4]], atol=1e-5)


@pytest.mark.parametrize("crop", [*CROPS, T.CropToBox(12, 0.6, degrees=90)])
def test_keypoints_stay_on_their_pixels_and_map_back(crop):
    # Each pixel holds its own centre.
    places = np.dstack(np.meshgrid(np.arange(280), np.arange(260))).astype(np.float32) + 0.5
    wholes = [{**only(whole, "boxes", "keypoints"), "image": places} for whole in SCENES]
    for whole in wholes:
        whole.update(boxes=whole["boxes"] + 100, keypoints=whole["keypoints"] + (100, 100, 0))
    data = dataset(*wholes).instances().map([crop, T.KeepGeometry()]).batch(6)
    batch = next(iter(ds.Loader(data)))
    wanted = np.concatenate([whole["keypoints"] for whole in wholes])
    back = T.map_back(batch, keypoints=batch["keypoints"])
    np.testing.assert_allclose(np.concatenate([b["keypoints"] for b in back]), wanted, atol=1e-3)
    for image, (points,), sources in zip(batch["image"], batch["keypoints"], wanted, strict=True):
        for (x, y, _), source in zip(points, sources, strict=True):
            probe = (1, 0, x - 0.5, 0, 1, y - 0.5)
            planes = (Image.fromarray(image[..., axis].copy()) for axis in (0, 1))
            seen = [p.transform((1, 1), Image.AFFINE, probe, Image.BILINEAR) for p in planes]
            np.testing.assert_allclose(np.ravel(seen), source[:2], atol=0.15)


def test_a_trace_maps_a_detectors_box_back():
    trace = T.Pipeline([CROPS[0]]).trace({"image": picture(60, 80), "boxes": [[10, 10, 34, 26]]})
    assert trace.invert(keypoints=[[[12, 16]]])["keypoints"].tolist() == [[[22, 18]]]
