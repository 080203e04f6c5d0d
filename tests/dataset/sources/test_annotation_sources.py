import pickle
import sys

import numpy as np
import pytest
from PIL import Image, ImageOps
from source_files import GOOD, PHOTO, coco, put, voc, yolo
from support import SHARED, assert_same, encode, needs_shared, picture

from pixelmill import dataset as ds
from pixelmill import serialization
from pixelmill import transforms as T
from pixelmill.dataset.sources import json_stream
from pixelmill.dataset.sources.photo import frame_of
from pixelmill.transforms.codecs.file import File


def turned(orientation):
    """A photo with a white box, its mask as stored, and that mask as Pillow turns it."""
    mask, exif = np.zeros((40, 60), np.uint8), Image.Exif()
    mask[5:15, 10:30], exif[0x0112] = 1, orientation
    image = Image.fromarray(mask)
    image.info["exif"] = exif.tobytes()
    return encode(mask * 255, exif=exif), mask, np.asarray(ImageOps.exif_transpose(image))


def test_coco_defaults_mending_and_ids(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pycocotools.mask", None)
    flat, crowd = {**GOOD, "bbox": [3, 3, 1, 0]}, {**GOOD, "iscrowd": 1, "category_id": 90}
    data = coco(tmp_path, flat, {**GOOD, "segmentation": []}, crowd)
    with pytest.warns(UserWarning, match="2 of 3 objects are left out"):
        assert list(data[0]) == ["image", "boxes", "labels", "image_id", "index", "path"]
    assert_same(data[0]["boxes"], np.float32([[10, 5, 30, 15]]))
    assert_same(data[0]["labels"], np.int64([5]))
    assert_same(data[1]["boxes"], np.zeros((0, 4), np.float32))
    assert (data.mended, data.classes) == ({"empty boxes dropped": 1}, {1: "a", 5: "b", 90: "c"})
    data = coco(tmp_path, GOOD, crowd, contiguous=True, crowds=True)
    assert (data[0]["labels"].tolist(), data[0]["iscrowd"].tolist()) == ([1, 2], [False, True])
    assert (data.classes, data.category_ids) == (["a", "b", "c"], [1, 5, 90])
    with pytest.raises(T.PixelmillError, match=r"masks=False.*'coco' extra"):
        coco(tmp_path, {**GOOD, "segmentation": [[1, 1, 9, 1, 9, 9]]})[0]


def test_coco_warns_if_all_are_crowds(tmp_path):
    with pytest.warns(UserWarning, match="crowds=True"):
        assert not coco(tmp_path, {**GOOD, "iscrowd": 1})[0]["labels"].size


def test_coco_numbers_in_other_spellings(tmp_path):
    expected = list(coco(tmp_path, GOOD))
    other = {"image_id": 1.0, "category_id": "5", "iscrowd": 0.0, "bbox": [1e1, "5", 20.0, 10]}
    assert_same(list(coco(tmp_path, other, size=("40", 60.0))), expected)


@pytest.mark.parametrize("chunk", [1, 2, 3, 7, 50])
def test_json_is_read_in_pieces_of_any_size(tmp_path, monkeypatch, chunk):
    expected = list(coco(tmp_path, GOOD))
    monkeypatch.setattr(json_stream, "_CHUNK", chunk)
    assert_same(list(coco(tmp_path, GOOD)), expected)


@pytest.mark.parametrize(
    "flaw",
    [
        {"bbox": [1, 2, 3]},
        {"bbox": [1, 2, float("nan"), 4]},
        {"bbox": [20, 20, -5, 4]},
        {"bbox": [300, 2, 5, 4]},
        {"category_id": 6},
        {"keypoints": [1, 2]},
        {"segmentation": "x"},
    ],
)
def test_a_malformed_record_is_named_and_spoils_one_sample(tmp_path, flaw):
    data = coco(tmp_path, GOOD, {**GOOD, "id": 8, **flaw})
    with pytest.warns(UserWarning, match="1 of 2 samples"):
        assert data[1]["image_id"] == 2
    with pytest.raises(T.DataError, match=r"sample 0.*a\.json, annotations\[1\] \(id 8\)"):
        data[0]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_annotations_on_the_stored_photo_are_turned(tmp_path, orientation):
    photo, mask, expected = turned(orientation)
    frame = "auto" if orientation > 4 else "stored"
    runs = np.diff([0, *np.flatnonzero(np.diff(mask.T.ravel())) + 1, mask.size]).tolist()
    more = {
        "segmentation": {"size": [40, 60], "counts": runs},
        "keypoints": [10.5, 5.5, 2, 0, 0, 0],
    }
    sample = coco(tmp_path, {**GOOD, **more}, photo=photo, frame=frame).map(T.Decode())[0]
    ys, xs = np.nonzero(expected)
    assert_same(sample["masks"], expected[None])
    assert_same(sample["image"][..., 0] > 127, expected > 0)
    assert sample["boxes"].tolist() == [[xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]]
    (x, y, _), hidden = sample["keypoints"][0]
    assert (expected[int(y), int(x)], hidden.tolist()) == (1, [0, 0, 0])
    put(tmp_path, {"images/a.jpg": photo, "masks/a.png": encode(mask, "PNG")})
    pairs = ds.MaskFolder(tmp_path / "images", tmp_path / "masks", frame=frame)
    assert_same(pairs.map(T.Decode())[0]["mask"], expected)


def test_upright_sizes_stand_and_others_are_refused(tmp_path):
    photo = turned(6)[0]
    assert coco(tmp_path, GOOD, photo=photo, size=(60, 40))[0]["boxes"].tolist() == [
        [10, 5, 30, 15]
    ]
    assert yolo(tmp_path, "0 .5 .5 1 1", photo=photo)[0]["boxes"].tolist() == [[0, 0, 40, 60]]
    with pytest.raises(T.DataError, match="120 wide and 80 high, but the image is 60 wide"):
        coco(tmp_path, GOOD, size=(80, 120))[0]


@needs_shared
def test_headers_give_the_decoded_size():
    for path in sorted(SHARED.glob("odd-images/*")):
        try:
            shape = T.Decode("unchanged")(path).shape[:2]
        except T.DataError:
            continue
        assert frame_of(File(str(path)))[1].upright == shape, path


def test_yolo_rounding_is_clipped_and_far_boxes_are_reported(tmp_path):
    data = yolo(
        tmp_path, "\ufeff1 0.5 0.25 0.5 0.500001 \r\n\r\n", "\n0 30 20 10 10", "2 .5 .5 .1 .1"
    )
    with pytest.warns(UserWarning, match="2 of 3"):
        np.testing.assert_allclose(data[0]["boxes"], [[15, 0, 45, 20]], rtol=1e-5)
    assert (data.mended, data.classes) == ({"boxes clipped to the image": 1}, ["cat", "no"])
    with pytest.raises(T.DataError, match=r"1\.jpg \(sample 1\).*1\.txt, line 2.*far outside"):
        data[1]
    assert "the class is 2" in str(data.malformed[1])


def test_empty_label_files_pass_through_ops_and_batches(tmp_path):
    ops = [T.Decode(), T.RandomResizedCrop(16), T.RandomHorizontalFlip()]
    (batch,) = ds.Loader(yolo(tmp_path, "", "", "\n", "").map(ops).batch(4), workers=0)
    assert_same(batch["boxes"], [np.zeros((0, 4), np.float32)] * 4)


def test_yolo_polygons_and_poses(tmp_path):
    sample = yolo(tmp_path / "a", "0 0 0 1 0 0 1")[0]
    y, x = np.mgrid[:40, :60] + 0.5
    assert_same(sample["masks"], (x / 60 + y / 40 < 1).astype(np.uint8)[None])
    config = "names: {0: face}\nkpt_shape: [3, 2]\nflip_idx: [1, 0, 2]"
    data = yolo(tmp_path / "b", "0 .5 .5 1 1 .25 .5 .5 .25 0 0", config=config)
    assert_same(data[0]["keypoints"], np.float32([[[15, 20, 2], [30, 10, 2], [0, 0, 0]]]))
    flipped = data.map([T.Decode(), T.RandomHorizontalFlip(1)]).at_epoch(0)[0]
    assert flipped["keypoints"][0, :2].tolist() == [[30, 10, 2], [45, 20, 2]]


@pytest.mark.parametrize(
    "entry", ["../images/train", "[images\\train]", "l.txt", "images\npath: /gone"]
)
def test_data_yaml_as_users_write_it(tmp_path, entry):
    expected = list(yolo(tmp_path, "0 .5 .5 .5 .5"))
    put(tmp_path, {"data.yaml": f"nc: 1\nvalid: {entry}", "l.txt": "./images/train/0.jpg"})
    assert_same(list(ds.Yolo(tmp_path / "data.yaml", "val")), expected)


def test_yaml_aliases_and_xml_entities_are_not_expanded(tmp_path):
    nest = "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(30))
    with pytest.raises(T.DataError, match="names must be text or a flat list"):
        len(yolo(tmp_path, "", config=f"a0: &a0 x\n{nest}names: *a30"))
    with pytest.raises(T.DataError, match="has an entity"):
        len(voc(tmp_path, "&a;", prefix='<!DOCTYPE annotation [<!ENTITY a "dog">]>'))


def test_voc_reads_floats_counts_from_one_and_defaults_tags(tmp_path):
    data = voc(tmp_path)
    assert_same(data[0]["boxes"], np.float32([[11.5, 0, 30, 20]]))
    assert (data[0]["labels"].tolist(), data[0]["difficult"].tolist()) == ([12], [False])
    assert voc(tmp_path, origin=0)[0]["boxes"].tolist() == [[12.5, 1, 30, 20]]
    assert voc(tmp_path, "zebra").classes == ["background", "zebra"]
    with pytest.raises(T.DataError, match=r"a\.xml, line 2: xmin must be a number"):
        voc(tmp_path, xmin="left")[0]


def test_palette_masks_keep_their_numbers(tmp_path):
    numbers = np.resize(np.uint8([0, 1, 15, 255]), (40, 60))
    mask = Image.fromarray(numbers)
    mask.putpalette(bytes(range(256))[::-1] * 3)
    put(tmp_path, {"SegmentationClass/a.png": encode(mask, "PNG")})
    assert_same(voc(tmp_path).map(T.Decode())[0]["mask"], numbers)


def test_masks_are_paired_by_name(tmp_path):
    put(
        tmp_path,
        {"a.jpg": PHOTO, "b.jpg": PHOTO, "b_m.PNG": encode(picture(40, 60)[..., 0], "PNG")},
    )
    data = ds.MaskFolder(tmp_path, tmp_path, mask_suffix="_m")
    with pytest.warns(UserWarning, match="a_m: there is no such mask"):
        assert (len(data), data[1]["mask"]) == (2, (tmp_path / "b_m.PNG").read_bytes())


@pytest.mark.parametrize("make", [lambda r: coco(r, GOOD), lambda r: yolo(r, "0 .5 .5 1 1"), voc])
def test_descriptions_travel(tmp_path, make):
    data = make(tmp_path / "here")
    samples = list(data)
    for twin in (serialization.loads(serialization.dumps(data)), pickle.loads(pickle.dumps(data))):
        assert (twin, "_index" in vars(twin)) == (data, False)
        assert_same(list(twin), samples)
    assert data.sample_fingerprint() == make(tmp_path / "there").sample_fingerprint()


def test_masks_beside_their_images(tmp_path):
    mask = encode(picture(40, 60)[..., 0], "PNG")
    put(tmp_path, {"a.jpg": PHOTO, "a.png": mask})
    assert [(s["image"], s["mask"]) for s in ds.MaskFolder(tmp_path, tmp_path)] == [(PHOTO, mask)]


def test_boxes_without_an_outline_among_masks_are_counted(tmp_path):
    drawn = {**GOOD, "segmentation": {"size": [40, 60], "counts": [400, 5, 1995]}}
    lines = "0 .5 .5 .2 .2\n0 .1 .1 .4 .1 .4 .4\n"
    for data in coco(tmp_path, GOOD, drawn), yolo(tmp_path, lines):
        assert data[0]["masks"].any((1, 2)).tolist() == [False, True]
        assert data.mended == {"empty masks for instances with only a box": 1}


def test_filtering_by_labels_opens_no_image(tmp_path):
    data = coco(tmp_path, GOOD, size=(30, 90))  # reading a sample would refuse its size
    assert len(data.filter(lambda s: s["labels"].tolist() == [5] and s["image_id"] == 1)) == 1


def test_concat_compares_the_names_of_category_ids(tmp_path):
    first = coco(tmp_path, GOOD)
    other = tmp_path / "b.json"
    other.write_text((tmp_path / "a.json").read_text("utf-8-sig").replace('"b"', '"z"'))
    with pytest.warns(UserWarning, match="label 5 means different classes, 'b' and 'z'"):
        len(first.concat(ds.Coco(tmp_path, other)))
