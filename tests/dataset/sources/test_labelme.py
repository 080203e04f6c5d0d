"""`Labelme` reads the files as that program writes them, and draws them as its exports do."""

import base64
import json
import pickle
import warnings

import numpy as np
import pytest
from fuzzing import damaged, fuzz, mutated
from PIL import Image, ImageDraw
from servers import web_server
from source_files import PHOTO, put, with_orientation, zipped
from support import assert_same, encode, picture

from pixelmill import dataset as ds
from pixelmill import serialization
from pixelmill import transforms as T
from pixelmill.inputs import open_annotated, open_data


def text(data):
    return base64.b64encode(data).decode()


def shape(kind, *points, label="cat", group=None, **more):
    record = {"label": label, "points": [list(point) for point in points], "group_id": group}
    return {**record, "description": "", "shape_type": kind, "flags": {}, "mask": None, **more}


def document(*shapes, **more):
    record = {"version": "5.5.0", "flags": {}, "shapes": list(shapes), "imagePath": "a.jpg"}
    return {**record, "imageData": None, "imageHeight": 40, "imageWidth": 60, **more}


def labelme(root, *shapes, fields=(), photo=PHOTO, **options):
    put(root, {"a.json": json.dumps(document(*shapes, **dict(fields)), indent=2), "a.jpg": photo})
    return ds.Labelme(root, **options)


BOX = shape("rectangle", (30, 25), (10, 5))
PATCH = np.array([[1, 1, 1, 0], [1, 0, 1, 0], [1, 1, 1, 1]], np.uint8)
EVERY_TYPE = [
    shape("polygon", (5, 5), (40, 8), (20, 20), (8, 35)),
    BOX,
    shape("circle", (30, 20), (36, 28)),
    shape("line", (10, 10), (50, 30)),
    shape("linestrip", (10, 10), (40, 10), (40, 32)),
    shape("point", (20, 20)),
    shape("oriented_rectangle", (20, 5), (40, 20), (34, 28), (14, 13)),
    shape("mask", (7, 9), (10, 11), mask=text(encode(PATCH, "PNG"))),
]


def grown(mask):
    padded = np.pad(mask, 1)
    return np.lib.stride_tricks.sliding_window_view(padded, (3, 3)).any((2, 3))


def test_every_type_of_shape_is_within_a_pixel_of_pillows_drawing(tmp_path):
    pens = [
        lambda pen: pen.polygon([(5, 5), (40, 8), (20, 20), (8, 35)], 1),
        lambda pen: pen.rectangle((10, 5, 30, 25), 1),
        lambda pen: pen.ellipse((20, 10, 40, 30), 1),
        lambda pen: pen.line((10, 10, 50, 30), 1, 10),
        lambda pen: pen.line((10, 10, 40, 10, 40, 32), 1, 10, "curve"),
        lambda pen: pen.ellipse((15, 15, 25, 25), 1),
        lambda pen: pen.polygon([(20, 5), (40, 20), (34, 28), (14, 13)], 1),
    ]
    data = labelme(tmp_path, *EVERY_TYPE)
    sample = data[0]
    assert list(sample) == list(data.spec)
    for mask, paint in zip(sample["masks"], pens, strict=False):
        paint(ImageDraw.Draw(canvas := Image.new("L", (60, 40))))
        theirs = np.array(canvas)
        assert (mask <= grown(theirs)).all()
        assert (theirs > grown(mask)).sum() <= 2
    assert np.array_equal(sample["masks"][7], np.pad(PATCH, ((9, 28), (7, 49))))
    boxes = [[10, 5, 30, 25], [20, 10, 40, 30], [15, 15, 25, 25], [7, 9, 11, 12]]
    assert sample["boxes"][[1, 2, 5, 7]].tolist() == boxes
    drawn = ds.Labelme(tmp_path, masks="polygons").map([T.Decode(), T.DrawMasks()])[0]
    assert np.array_equal(drawn["masks"], sample["masks"])


def test_a_circle_may_reach_far_beyond_the_image(tmp_path):
    sample = labelme(tmp_path, shape("circle", (0, 0), (30, 0)))[0]
    assert sample["boxes"].tolist() == [[0, 0, 30, 30]]
    assert sample["masks"].sum() == pytest.approx(np.pi * 30**2 / 4, rel=0.01)


def test_shapes_of_one_label_and_group_are_one_instance(tmp_path):
    corners = [(0, 0), (4, 4)], [(10, 10), (14, 14)]
    parts = [shape("rectangle", *two, group=0) for two in corners]
    parts[1]["flags"] = {"occluded": True, "blurred": False}
    others = BOX, BOX, {**BOX, "label": "ant", "group_id": 0}
    fields = {"flags": {"night": True, "indoor": False}}
    data = labelme(tmp_path, parts[0], *others, parts[1], fields=fields)
    sample = data[0]
    assert data.classes == ["ant", "cat"]
    assert sample["labels"].tolist() == [1, 1, 1, 0]
    assert sample["boxes"][0].tolist() == [0, 0, 14, 14]
    assert "masks" not in sample
    assert (data.flag_names, sample["flags"].tolist()) == (["indoor", "night"], [False, True])
    assert data.shape_flag_names == ["blurred", "occluded"]
    assert set(data.spec) == set(sample)
    cropped = data.map([T.Decode(), T.Crop((0, 0), 4)])[0]
    assert cropped["shape_flags"].tolist() == [[False, True]]


def test_a_mask_of_classes_is_painted_in_order(tmp_path):
    boxes = {"dog": 30, "cat": 20, "__ignore__": 10, "_background_": 5}
    shapes = [shape("rectangle", (0, 0), (x, 40), label=name) for name, x in boxes.items()]
    data = labelme(tmp_path, *shapes, semantic=True)
    assert data.classes == ["_background_", "cat", "dog"]
    assert data[0]["labels"].tolist() == [2, 1]
    row = np.repeat([0, 255, 1, 2, 0], [5, 5, 10, 10, 30])
    flipped = data.map([T.Decode(), T.RandomHorizontalFlip(1)]).batch(1)
    assert (next(iter(ds.Loader(flipped)))["mask"] == row[::-1]).all()
    listed = ["__ignore__", "_background_", "dog", "cat"]  # as in Labelme's labels.txt
    assert ds.Labelme(tmp_path, classes=listed, semantic=True)[0]["mask"][0, 25] == 1


def test_points_become_the_keypoints_of_their_group_or_box(tmp_path):
    def pose(group):
        people = [shape("rectangle", (x, 0), (x + 25, 40), group=group(x)) for x in (0, 30)]
        points = {(35, 5): "left_eye", (5, 6): "right_eye", (9, 7): "left_eye"}
        return people + [shape("point", p, label=n, group=group(p[0])) for p, n in points.items()]

    data = labelme(tmp_path, *pose(lambda x: x // 30))
    assert data.keypoint_names == ["left_eye", "right_eye"]
    assert data.classes == ["cat"]
    wanted = [[[9, 7, 2], [5, 6, 2]], [[35, 5, 2], [0, 0, 0]]]
    assert data[0]["keypoints"].tolist() == wanted
    mirrored = data.map([T.Decode(), T.RandomHorizontalFlip(1)]).at_epoch(0)[0]
    assert mirrored["keypoints"][0].tolist() == [[55, 6, 2], [51, 7, 2]]
    assert "keypoints" not in ds.Labelme(tmp_path, keypoints=False)[0]
    assert len(labelme(tmp_path, *pose(lambda x: None))[0]["boxes"]) == 5
    named = ds.Labelme(tmp_path, keypoints=["right_eye", "left_eye"])
    assert named[0]["keypoints"][:, ::-1].tolist() == wanted
    with pytest.raises(T.DataError, match=r"'nose' at .* boxes of \{'cat': 2\}.*group id"):
        len(labelme(tmp_path, BOX, BOX, shape("point", (15, 15), label="nose"), keypoints=True))
    alone = labelme(tmp_path, shape("point", (15, 15), label="nose"), keypoints=True)
    assert alone.classes == ["object"]
    assert alone[0]["keypoints"].tolist() == [[[15, 15, 2]]]


def test_rotated_boxes(tmp_path):
    sample = labelme(tmp_path, EVERY_TYPE[6], BOX, rotated=True)[0]
    wanted = [(27, 16.5, 25, 10, -np.degrees(np.arctan(3 / 4))), (20, 15, 20, 20, 0)]
    np.testing.assert_allclose(sample["rotated_boxes"], wanted, atol=1e-4)
    with pytest.raises(T.DataError, match=r"shapes\[0\]: rotated=True needs .* a circle"):
        len(labelme(tmp_path, EVERY_TYPE[2], rotated=True))


@pytest.mark.parametrize(
    ("file", "listed", "image"),
    [
        ("json/a.json", "..\\images\\a.jpg", "images/a.jpg"),
        ("x/a.json", "C:\\Users\\me\\Desktop\\a.jpg", "x/a.jpg"),
        ("ann/a.json", "a.jpg", "images/a.jpg"),
        ("a.json", "before renaming.png", "a.JPG"),
        ("猫 1.JSON", "猫 1.jpg", "猫 1.jpg"),
    ],
)
def test_the_image_is_found(tmp_path, file, listed, image):
    content = "\ufeff" + json.dumps(document(BOX, imagePath=listed), ensure_ascii=False)
    put(tmp_path, {file: content, image: PHOTO, "package.json": "{}"})
    (sample,) = ds.Labelme(tmp_path)
    assert sample["path"] == str(tmp_path / image)
    assert sample["image"] == PHOTO
    assert ds.Labelme((tmp_path / file).parent)[0]["image"] == PHOTO
    assert open_annotated(tmp_path, "boxes")[0]["image"] == PHOTO
    assert open_data(tmp_path / file)[0]["image"] == PHOTO


def test_unpaired_files_are_reported(tmp_path):
    put(tmp_path, {"b.json": json.dumps(document(BOX)), "b.jpg": PHOTO, "c.jpg": PHOTO})
    put(tmp_path, {"d.json": json.dumps(document(BOX, imagePath="d.jpg"))})
    data = labelme(tmp_path, BOX)
    with pytest.warns(UserWarning, match="Labelme") as caught:
        assert len(data) == 3
    said = " ".join(str(one.message) for one in caught)
    assert "imagePath is not" in said
    assert "without an image" in said
    assert "without a JSON" in said
    with pytest.raises(T.DataError, match=r"d\.jpg"):
        data.map(T.Decode())[2]


def test_the_embedded_image_counts_as_in_labelme(tmp_path):
    inner = encode(picture(40, 60, seed=3), "PNG")
    fields = {"imageData": text(inner), "imageHeight": None}
    assert labelme(tmp_path, BOX, fields=fields)[0]["image"] == inner
    assert ds.Labelme(tmp_path, embedded=False)[0]["image"] == PHOTO
    (tmp_path / "a.jpg").unlink()
    data = pickle.loads(pickle.dumps(ds.Labelme(tmp_path, embedded=False)))
    assert data[0]["image"] == inner
    assert data[0]["path"] == str(tmp_path / "a.json")


def test_shapes_follow_exif_only_if_drawn_before_it(tmp_path):
    photo = with_orientation(picture(40, 60), 6)
    upright = labelme(tmp_path, BOX, photo=photo, fields={"imageHeight": 60, "imageWidth": 40})
    assert upright[0]["boxes"].tolist() == [[10, 5, 30, 25]]
    old = labelme(tmp_path, BOX, photo=photo, semantic=True, masks="polygons", rotated=True)
    sample = old.map([T.Decode(), T.DrawMasks()])[0]
    assert sample["boxes"].tolist() == [[15, 10, 35, 30]]
    assert sample["rotated_boxes"][0, :4].tolist() == [25, 20, 20, 20]
    assert sample["mask"][10:30, 15:35].all()
    assert np.array_equal(sample["masks"][0], sample["mask"])


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (shape("cuboid", (0, 0)), "shape_type must be one of polygon"),
        (shape("circle", (0, 0)), "a circle has 2 points; got 1"),
        (shape("point", (0, "left")), "each coordinate must be a number"),
        (shape("mask", (0, 0), (1, 1), mask="AAAA"), "cannot read the mask"),
        ({**BOX, "label": None}, "label must be a name"),
        ({**BOX, "label": "cta"}, "'cta' is not among the classes"),
        (shape("rectangle", (0, 0), (600, 400)), "the box lies far outside"),
    ],
)
def test_a_bad_shape_is_named(tmp_path, entry, message):
    with pytest.raises(T.DataError, match=rf"a\.json.*shapes\[1\]: {message}"):
        len(labelme(tmp_path, BOX, entry, classes=["cat"]))


@pytest.mark.parametrize("served", [False, pytest.param(True, marks=pytest.mark.heavy)])
def test_zips_and_servers_give_what_the_folder_does(tmp_path, served):
    folder = tmp_path / "set"
    put(folder, {"in/b.json": json.dumps(document(BOX, imageData=text(PHOTO)))})
    chain = serialization.loads(serialization.dumps(labelme(folder, *EVERY_TYPE)))

    def samples(data):
        return [{**sample, "path": ""} for sample in data.map(T.Decode())]

    archive = zipped(folder)
    if not served:
        for place in (archive, f"{archive}/set"):
            assert_same(samples(open_annotated(place, "masks")), samples(chain))
        return
    pytest.importorskip("obstore")
    with web_server(tmp_path) as server:
        assert_same(samples(open_annotated(f"{server.url}/set.zip", "masks")), samples(chain))
        assert_same(samples(ds.Labelme(f"{server.url}/set/a.json")), samples(chain)[:1])


def test_fuzzed_files(tmp_path):
    points = [
        {**BOX, "group_id": 1, "flags": {"a": True}},
        shape("point", (9, 9), label="e", group=1),
    ]
    whole = document(*EVERY_TYPE, *points, imageData=text(encode(np.zeros((40, 60), np.uint8))))

    def make(rng):
        content = json.dumps(mutated(whole, rng)).encode()
        options = {"masks": rng.choice([None, "polygons"]), "semantic": rng.random() < 0.5}
        return damaged(content, rng) if rng.random() < 0.2 else content, options

    def judge(case):
        put(tmp_path, {"a.json": case[0]})
        try:
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                ds.Labelme(tmp_path, **case[1]).map([T.Decode(), T.Resize(20)])[0]
        except (T.DataError, T.ParameterError):
            return "refused"
        return "read"

    assert fuzz("labelme", 50, make, judge).keys() == {"read", "refused"}


def test_the_size_of_an_embedded_image_is_known_to_tiles(tmp_path):
    put(tmp_path, {"a.json": json.dumps(document(BOX, imageData=text(PHOTO)))})
    tiles = ds.Labelme(tmp_path).tiles(20).map(T.Decode())
    assert [sample["image"].shape for sample in tiles] == [(20, 20, 3)] * 6
