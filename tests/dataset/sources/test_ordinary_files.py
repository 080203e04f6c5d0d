"""Files and folders as people, their systems and their labelling tools make them."""

import json
import unicodedata

import pytest
from source_files import GOOD, PHOTO, coco, put, shard, table, voc, yolo

from pixelmill import dataset as ds
from pixelmill import transforms as T

MAC = unicodedata.normalize("NFD", "café")
BOX = "0 .5 .5 .5 .5"
PICTURE = {"id": 1, "height": 40, "width": 60}


def xml(name, inside="{}"):
    box = "<bndbox><xmin>16</xmin><ymin>11</ymin><xmax>45</xmax><ymax>30</ymax></bndbox>"
    return f"<annotation>{inside.format(f'<object><name>{name}</name>{box}</object>')}</annotation>"


@pytest.mark.parametrize("listed", ["Sub/café 1.jpg", f"sub\\{MAC} 1.JPG", "SUB/Café 1.jpg"])
def test_listed_names_are_found_in_any_case_and_form(tmp_path, listed):
    put(
        tmp_path,
        {
            f"Images/Sub/{MAC} 1.JPG": PHOTO,
            "LABELS/sub/Café 1.TXT": BOX,
            "annotations/sub/café 1.XML": xml("dog"),
            "imagesets/main/Train.txt": f"# the list\n{listed}",
            "data.yaml": "train: l.txt\nnc: 1",
            "l.txt": f"# the list\nimages/{listed}",
            "t.csv": f"image\n{listed}\n{listed[:-4]}",
        },
    )
    assert [s["image"] for s in ds.Table(tmp_path / "t.csv", tmp_path / "Images")] == [PHOTO] * 2
    images, boxes = [{**PICTURE, "file_name": listed}], [{**GOOD, "bbox": [15, 10, 30, 20]}]
    put(tmp_path, {"a.json": json.dumps({"images": images, "annotations": boxes})})
    for data in (
        ds.Coco(tmp_path / "Images", tmp_path / "a.json"),
        ds.Voc(tmp_path),
        ds.Yolo(tmp_path / "data.yaml"),
    ):
        assert [(s["image"], s["boxes"].tolist()) for s in data] == [(PHOTO, [[15, 10, 45, 30]])]


def test_an_image_does_not_take_the_labels_of_its_twin(tmp_path):
    data = yolo(tmp_path)
    put(tmp_path, {"images/train/A.jpg": PHOTO, "images/train/a.jpg": PHOTO})
    put(tmp_path, {"labels/train/A.txt": BOX})
    assert [len(sample["boxes"]) for sample in data] == [1, 0]


def test_misnamed_yolo_labels_are_reported(tmp_path):
    data = yolo(tmp_path, BOX)
    put(tmp_path, {"images/train/b.jpg": PHOTO, "labels/train/b.jpg.txt": BOX})
    with pytest.warns(UserWarning, match=r"b\.jpg\.txt', have no image") as warned:
        assert len(data) == 2
    assert len(warned) == 1


@pytest.mark.parametrize(
    ("entry", "line"),
    [
        ("/content/drive/pets/images/train", ""),
        ("C:\\Users\\me\\pets\\images\\train", ""),
        ("Images/Train", ""),
        ("lists/l.txt", "data/images/train/0.jpg"),
        ("lists/l.txt", "images/train/0.jpg"),
        ("lists/l.txt", "D:\\pets\\images\\train\\0.jpg"),
    ],
)
def test_yolo_paths_of_exports_and_other_machines(tmp_path, entry, line):
    data = yolo(tmp_path, f"# class x y w h\n{BOX}")
    put(tmp_path, {"data.yaml": f"train: {entry}\nnames: n", "lists/l.txt": line, "n": "#\na"})
    assert [sample["boxes"].tolist() for sample in data] == [[[15, 10, 45, 30]]]
    assert data.classes == ["#", "a"]


def test_yolo_names_typed_without_brackets(tmp_path):
    with pytest.raises(T.DataError, match="names must be a list or a file of names; got 'a, b'"):
        len(yolo(tmp_path, BOX, config="names: a, b"))


@pytest.mark.parametrize(
    ("images", "annotations"),
    [("{}", "{}"), ("{}/images", "{}/annotations"), ("images/{}", "annotations/{}")],
)
def test_voc_splits_in_folders(tmp_path, images, annotations):
    for split, name in ("train", "emu"), ("valid", "yak"):
        put(tmp_path, {f"{images.format(split)}/{name}_jpg.rf.1.jpg": PHOTO})
        put(tmp_path, {f"{annotations.format(split)}/{name}_jpg.rf.1.xml": xml(name)})
    put(tmp_path, {f"{images.format('valid')}/bare.jpg": PHOTO})
    train, val = ds.Voc(tmp_path), ds.Voc(tmp_path, "val")
    assert [(s["image"], *s["labels"]) for s in (*train, *val)] == [(PHOTO, 1), (PHOTO, 2)]
    assert (train.mended.keys() ^ val.mended.keys()) == {"images without an XML file left out"}
    with pytest.raises(T.ParameterError, match="no folder 'test'"):
        len(ds.Voc(tmp_path, "test"))


@pytest.mark.parametrize("inside", ["{}", "<objects>{}</objects>"])
def test_voc_files_beside_their_images(tmp_path, inside):
    put(tmp_path, {"a.png": PHOTO, "a.xml": xml("sea\xa0lion", inside)})
    data = ds.Voc(tmp_path)
    assert [sample["boxes"].tolist() for sample in data] == [[[15, 10, 45, 30]]]
    assert data.classes == ["background", "sea lion"]
    with pytest.raises(T.ParameterError, match="no folder 'val'"):
        len(ds.Voc(tmp_path, "val"))


def test_voc_options(tmp_path):
    data = voc(tmp_path, numbering="split", truncated=True)
    put(tmp_path, {"Annotations/other.xml": xml("cat")})
    assert (data.classes, data[0]["labels"].tolist()) == (["dog"], [0])
    assert data[0]["truncated"].tolist() == [False]


def test_a_name_that_starts_like_a_comment(tmp_path):
    data = voc(tmp_path)
    put(tmp_path, {"Annotations/#1.xml": xml("dog"), "JPEGImages/#1.jpg": PHOTO})
    put(tmp_path, {"ImageSets/Main/train.txt": "a\n#a\n#1"})
    assert len(data) == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (xml("dog").replace("</object>", "<bndbox/></object>"), "one <bndbox>; got 2"),
        ('<!DOCTYPE annotation SYSTEM "voc.dtd">' + xml("d&ouml;g"), "has an entity"),
    ],
)
def test_voc_files_that_would_be_read_in_part(tmp_path, text, message):
    put(tmp_path, {"a.jpg": PHOTO, "a.xml": text})
    with pytest.raises(T.DataError, match=message):
        len(ds.Voc(tmp_path))


@pytest.mark.parametrize("root", ["coco", "coco/val2017"])
def test_lvis_names_images_by_address(tmp_path, root):
    put(tmp_path, {"coco/val2017/42.jpg": PHOTO})
    images = [{**PICTURE, "coco_url": "http://example.org/val2017/42.jpg"}]
    put(tmp_path, {"a.json": json.dumps({"images": images, "annotations": [GOOD]})})
    assert ds.Coco(tmp_path / root, tmp_path / "a.json")[0]["image"] == PHOTO


@pytest.mark.parametrize(
    ("more", "message"),
    [({"annotations": {"7": GOOD}}, "a list of objects"), ({"annotation": [GOOD]}, "'annotation'")],
)
def test_coco_boxes_in_another_place_are_not_lost(tmp_path, more, message):
    put(tmp_path, {"a.json": json.dumps({"images": [{**PICTURE, "file_name": "a.jpg"}], **more})})
    with pytest.raises(T.DataError, match=message):
        len(ds.Coco(tmp_path, tmp_path / "a.json"))


def test_coco_boxes_in_shares_of_the_image(tmp_path):
    with pytest.warns(UserWarning, match="must be in pixels"):
        len(coco(tmp_path, {**GOOD, "bbox": [0.2, 0.2, 0.5, 0.5]}))


def test_run_lengths_written_as_text(tmp_path):
    shape = {"size": ["40", "60"], "counts": ["400", "5", "1995"]}
    assert coco(tmp_path, {**GOOD, "segmentation": shape})[0]["masks"].sum() == 5


def test_a_header_is_no_row_though_files_have_its_names(tmp_path):
    put(tmp_path, {"image.jpg": "I", "label.png": "L"})
    data = table(tmp_path, "image,label\n00042,photo\nimage,cat")
    assert [sample["image"] for sample in data] == [b"00042.jpg", b"I"]
    assert table(tmp_path, "00042,photo").classes == ["photo"]


def test_labels_in_any_script(tmp_path):
    persian = "\u0645\u06cc\u200c\u0631\u0648\u062f"
    data = table(tmp_path, f"00042,sea\xa0lion\n00042,sea  lion\n00042,{persian}")
    assert data.classes == ["sea lion", persian]


@pytest.mark.filterwarnings("ignore:Table")
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Id,Target\n00042,16 0\n00042,7 1 2\n00042,5", "must be a number.*'16 0'"),
        ('image,label\n00042,"[1, 0]"\n00042,"[0, 1]"', "must be a number"),
        ("id\tlabel\n00042\t3\n00042\t1.200", "thousands or decimals"),
        ("image,label\n00042,cat\n00042,cat\u200b", "invisible"),
        ("image,label\n00042,cat\n00042,\x1b[1mdog", "line 3.*control character"),
        ('{"image": "00042", "label": []}', "label is empty"),
    ],
)
def test_labels_that_would_be_misread(tmp_path, text, message):
    with pytest.raises(T.DataError, match=message):
        list(table(tmp_path, text))


def test_unicode_text_from_a_spreadsheet_is_refused(tmp_path):
    put(tmp_path, {"t.txt": "image\tlabel\na.jpg\t1".encode("utf-16")})
    with pytest.raises(T.DataError, match="Save it with the encoding UTF-8"):
        len(ds.Table(tmp_path / "t.txt"))


def test_class_folders_from_a_mac_keep_their_labels(tmp_path):
    put(tmp_path, {f"{MAC}/a.jpg": "A", "caff/b.jpg": "B"})
    assert [(s["image"], s["label"]) for s in ds.ImageFolder(tmp_path)] == [(b"B", 0), (b"A", 1)]
    assert [s["image"] for s in ds.ImageFolder(tmp_path, ["café"])] == [b"A"]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["train/cat/a.jpg", "val/cat/a.jpg"], r"\['train', 'val'\] became the classes"),
        (["annotations/a.xml", "cat/a.jpg"], r"\['annotations'\] hold no images"),
        (["Cat/a.jpg", "cat/a.jpg"], "differ only in letter case"),
        (["cat/a.jpg", "cat/b.HEIC"], "formats that are not read"),
    ],
)
def test_doubtful_class_folders_are_reported(tmp_path, names, message):
    put(tmp_path, dict.fromkeys(names, "A"))
    with pytest.warns(UserWarning, match=message):
        len(ds.ImageFolder(tmp_path))


def test_a_folder_from_img2dataset(tmp_path):
    files = {"000000000.jpg": b"A", "000000000.json": b"{}", "000000000.txt": "un café".encode()}
    shard(tmp_path / "00000.tar", files)
    put(tmp_path, {"00000.parquet": "", "00000_stats.json": "{}"})
    assert [(s["key"], s["text"]) for s in ds.Tar(tmp_path)] == [("000000000", "un café")]
