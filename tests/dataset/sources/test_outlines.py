"""`Coco` and `Yolo` give polygons and rotated boxes."""

import numpy as np
import pytest
from source_files import GOOD, coco, with_orientation, yolo
from support import picture

from pixelmill import dataset as ds
from pixelmill import serialization
from pixelmill import transforms as T

TRIANGLE, SQUARE = [10, 5, 30, 5.5, 10, 15], [20, 10, 30, 10, 30, 15, 20, 15]
DRAW = [T.Decode(), T.DrawMasks()]


def rings(sample):
    return [[ring.ravel().tolist() for ring in own] for own in sample["polygons"]]


def run_lengths(mask):
    counts, value = [0], 0
    for pixel in mask.T.ravel().tolist():
        if pixel != value:
            counts, value = [*counts, 0], pixel
        counts[-1] += 1
    return {"size": list(mask.shape), "counts": counts}


def test_coco_keeps_every_part_of_an_instance(tmp_path):
    shapes = [TRIANGLE, SQUARE], [], [SQUARE, [1, 2]]
    records = [
        {**GOOD, "id": n, "bbox": [n, 5, 20, 10], "segmentation": s} for n, s in enumerate(shapes)
    ]
    data = coco(tmp_path, *records, masks="polygons")
    assert rings(data[0]) == [[TRIANGLE, SQUARE], [], [SQUARE]]
    assert rings(data[1]) == []
    assert list(data.spec) == list(data[0])
    assert "masks" not in data.spec
    chain = data.map([T.Decode(), T.Resize((80, 120))]).batch(2)
    batch = serialization.loads(serialization.dumps(chain))[0]
    assert batch["polygons"][0][2][0].ravel().tolist() == [2 * value for value in SQUARE]


def test_run_lengths_become_polygons_of_the_same_pixels(tmp_path):
    rng = np.random.default_rng(0)
    y, x = np.mgrid[:40, :60]
    masks = [rng.random((40, 60)) < share for share in (0, 0.1, 0.5, 0.9, 1)]
    masks += [abs(np.hypot(x - 30, y - 20) - 12) < 4, x > 50, (x + y) % 2 == 0]
    records = [
        {**GOOD, "id": n, "bbox": [n, 0, 9, 9], "iscrowd": 1, "segmentation": run_lengths(mask)}
        for n, mask in enumerate(masks)
    ]
    records.insert(3, {**GOOD, "id": 99, "segmentation": [SQUARE]})
    masks.insert(3, (x >= 20) & (x < 30) & (y >= 10) & (y < 15))
    data = coco(tmp_path, *records, masks="polygons", crowds=True)
    assert np.array_equal(data.map(DRAW)[0]["masks"], masks)
    assert rings(data[0])[7] == [[51, 0, 60, 0, 60, 40, 51, 40]]
    moved = data.map([T.Decode(), T.Pad(2), T.CenterCrop((30, 64)), T.DrawMasks()])[0]["masks"]
    assert np.array_equal(moved, np.pad(masks, ((0, 0), (2, 2), (2, 2)))[:, 7:37])


@pytest.mark.parametrize("orientation", range(2, 9))
def test_polygons_turn_with_the_photo_as_masks_do(tmp_path, orientation):
    mask = np.zeros((40, 60), bool)
    mask[5:15, 10:14] = mask[5:8, 10:30] = True
    record = {**GOOD, "segmentation": run_lengths(mask)}
    options = {"photo": with_orientation(picture(40, 60), orientation), "frame": "stored"}
    drawn = coco(tmp_path, record, masks="polygons", **options).map(DRAW)[0]
    assert np.array_equal(drawn["masks"], coco(tmp_path, record, **options)[0]["masks"])


def test_shares_are_scaled_and_what_sticks_out_is_clipped(tmp_path):
    outline = [0.5, 0.5, 1.1, 0.5, 1.1, 1, 0.5, 1]
    record = {**GOOD, "bbox": [0.5, 0.5, 0.6, 0.5], "segmentation": [outline]}
    for data in (
        coco(tmp_path, record, masks="polygons", normalized=True),
        yolo(tmp_path, f"0 {' '.join(map(str, outline))}", masks="polygons"),
    ):
        padded = data.map([T.Decode(), T.Pad(10), T.DrawMasks()])[0]["masks"]
        assert padded.sum() == padded[0, 30:50, 40:70].sum() == 600


@pytest.mark.parametrize("value", ["x", None, float("nan"), 1e300, [1]])
def test_a_bad_point_is_found_on_opening(tmp_path, value):
    data = coco(tmp_path, {**GOOD, "segmentation": [[value, *TRIANGLE[1:]]]}, masks="polygons")
    with pytest.warns(UserWarning, match=r"annotations\[0\] \(id 7\): a polygon's point"):
        assert [error.index for error in data.malformed] == [0]


def test_yolo_polygons_draw_as_its_masks(tmp_path):
    text = "0 .1 .1 .83 .22 .4 .91\n1 .5 .5 .2 .2\n1 .21 .2 .9 .31 .52 .5 .9 .8 .1 .73"
    drawn = yolo(tmp_path, text, "", masks="polygons").map(DRAW)
    assert np.array_equal(drawn[0]["masks"], yolo(tmp_path, text, "")[0]["masks"])
    assert [len(own) for own in drawn[0]["polygons"]] == [1, 0, 1]
    assert drawn[1]["polygons"] == []


def corners_line(x, y, width, height, degrees, closed=False):
    """Write a box of a 60 x 40 image, turned anticlockwise, by complex numbers."""
    corners = np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j, -1 - 1j][: 4 + closed]) / 2
    points = (corners.real * width + 1j * corners.imag * height) * np.exp(-1j * np.radians(degrees))
    return "0 " + " ".join(f"{(x + p.real) / 60:.6f} {(y + p.imag) / 40:.6f}" for p in points)


def test_rotated_boxes_are_in_pixels_and_follow_a_turn(tmp_path):
    boxes = [(30, 20, 24, 8, 30), (20, 15, 6, 14, -50), (55, 20, 20, 4, 10)]
    lines = [corners_line(*box, closed=n == 1) for n, box in enumerate(boxes)]
    data = yolo(tmp_path, "\n".join([*lines, "1 .5 .5 .5 .25"]), "", rotated=True)
    assert list(data.spec) == list(data[0])
    assert "masks" not in data.spec
    np.testing.assert_allclose(data[0]["rotated_boxes"], [*boxes, (30, 20, 30, 10, 0)], atol=1e-2)
    turned = data.map([T.Decode(), T.RandomRotation((15, 15))]).batch(2)
    batch = next(iter(ds.Loader(turned)))
    np.testing.assert_allclose(batch["rotated_boxes"][0][0], (30, 20, 24, 8, 45), atol=1e-2)
    assert batch["rotated_boxes"][1].shape == (0, 5)


def test_a_file_that_looks_rotated_says_so(tmp_path):
    text = corners_line(30, 20, 24, 8, 30) + "\n" + corners_line(20, 20, 9, 8, 0)
    for masks in (None, False):
        with pytest.warns(
            UserWarning, match=r"look like rotated boxes.*0.txt, line 1.*rotated=True"
        ):
            assert ("masks" in yolo(tmp_path, text, masks=masks)[0]) == (masks is None)
    # Warnings are errors in these tests.
    for options in ({"rotated": False}, {"masks": True}, {"masks": "polygons"}):
        assert not yolo(tmp_path, text, **options).findings
    for other in (
        corners_line(20, 20, 9, 8, 0),
        "0 .1 .1 .9 .2 .3 .3 .2 .9",
        f"{text}\n0 0 0 1 0 1 1",
    ):
        assert not yolo(tmp_path, other).findings


def test_rotated_refuses_an_outline(tmp_path):
    with pytest.raises(T.DataError, match=r"line 1: it is a polygon of 3 points.*masks='polygons'"):
        len(yolo(tmp_path, "0 0 0 1 0 1 1", rotated=True))
