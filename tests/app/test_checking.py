"""COCO and VOC as DATA, what `scan` and `stats` say of annotations, `show`, and masks as files."""

import io
import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw
from support import assert_same, encode, picture

import pixelmill
from pixelmill import dataset as ds
from pixelmill import serialization
from pixelmill import transforms as T
from pixelmill.cli import main
from pixelmill.inputs import open_data

PHOTO = encode(picture(100, 120))
MASK = np.zeros((100, 120), np.uint8)
MASK[10:30, 20:50], MASK[0] = 12, 255
XML = """<annotation><size><width>120</width><height>100</height></size><object><name>dog</name>
<bndbox><xmin>21</xmin><ymin>11</ymin><xmax>50</xmax><ymax>30</ymax></bndbox></object></annotation>
"""


@pytest.fixture(autouse=True)
def _in_a_project(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")


@pytest.fixture
def written(monkeypatch):
    """The lines of text that are drawn."""
    lines, draw = [], ImageDraw.ImageDraw.text

    def text(pen, place, line, *style):
        lines.append(line)
        draw(pen, place, line, *style)

    monkeypatch.setattr(ImageDraw.ImageDraw, "text", text)
    return lines


def write(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())


def coco(*names, boxes=([20, 10, 30, 20],)):
    images = [{"id": n, "file_name": x, "height": 100, "width": 120} for n, x in enumerate(names)]
    objects = [{"id": n, "image_id": 0, "category_id": 7, "bbox": b} for n, b in enumerate(boxes)]
    categories = [{"id": 7, "name": "dog"}]
    return json.dumps({"annotations": objects, "images": images, "categories": categories})


def voc(root="voc"):
    files = {"JPEGImages/a.jpg": PHOTO, "Annotations/a.xml": XML, "ImageSets/Main/train.txt": "a"}
    files["SegmentationClass/a.png"] = encode(MASK, "PNG")
    write({f"{root}/{name}": content for name, content in files.items()})


@pytest.mark.parametrize(
    ("file", "name", "image", "decoy"),
    [
        ("train/_annotations.coco.json", "a.jpg", "train/a.jpg", "valid/a.jpg"),
        ("result.json", "images/a.jpg", "images/a.jpg", "a.jpg"),
        ("result.json", "C:\\work\\images\\a.jpg", "images/a.jpg", "b.jpg"),
        ("coco.json", "a.jpg", "images/a.jpg", "masks/a.jpg"),
        ("labels.json", "a.jpg", "data/a.jpg", "b.jpg"),
        ("annotations/instances_train2017.json", "a.jpg", "train2017/a.jpg", "val2017/a.jpg"),
        ("annotations/person_keypoints_val.json", "a.jpg", "images/val/a.jpg", "images/a.jpg"),
        ("annotations/instances_default.json", "a.jpg", "images/default/a.jpg", "images/b/a.jpg"),
        ("annotations/val.json", "a.jpg", "valid/images/a.jpg", "train/images/a.jpg"),
    ],
)
def test_a_coco_file_finds_its_images(file, name, image, decoy, monkeypatch):
    write({file: coco(name), image: PHOTO, decoy: PHOTO})
    image = Path(image).resolve()
    assert Path(open_data(file)[0]["path"]).resolve() == image
    monkeypatch.chdir(Path(file).parent)
    assert Path(open_data(Path(file).name)[0]["path"]).resolve() == image


def test_images_in_a_folder_of_no_usual_name_are_taken_with_a_warning():
    write({"annotations/all.json": coco("a.jpg"), "pics/a.jpg": PHOTO})
    with pytest.warns(UserWarning, match="taken from pics"):
        assert open_data("annotations/all.json")[0]["path"] == "pics/a.jpg"


@pytest.mark.parametrize(
    ("images", "words"),
    [
        (["a.jpg", "images/a.jpg"], "could be in any of ['.', 'images']"),
        (["train/a.jpg"], "found none of its images, such as 'a.jpg'"),
        (["../other project/a.jpg"], "found none"),
    ],
)
def test_a_coco_file_whose_images_are_in_doubt(images, words, capsys):
    write({"val.json": coco("a.jpg"), **dict.fromkeys(images, PHOTO)})
    assert main(["stats", "val.json"]) == 1
    err = capsys.readouterr().err
    assert words in err
    assert "serialization.save(ds.Coco(FOLDER, 'val.json'), 'data.json')" in err


@pytest.mark.parametrize(
    "files",
    [
        [
            "VOCdevkit/VOC2012/" + n
            for n in ("JPEGImages/a.jpg", "Annotations/a.xml", "ImageSets/Main/trainval.txt")
        ],
        ["JPEGImages/a.jpg", "Annotations/a.xml", "ImageSets/Main/default.txt"],
        ["JPEGImages/a.jpg", "Annotations/a.xml", "ImageSets/Main/batch_1.txt"],
        ["images/a.jpg", "annotations/a.xml"],
        ["a.jpg", "a.xml"],
        ["valid/a.jpg", "valid/a.xml"],
    ],
)
def test_a_voc_folder_is_known_by_its_layout(files):
    write({f"voc/{name}": {"jpg": PHOTO, "xml": XML, "txt": "a"}[name[-3:]] for name in files})
    assert pixelmill.stats("voc")["classes"]["dog"] == 1


def test_other_xml_files_leave_a_folder_of_images_as_it_is():
    write({"flat/a.jpg": PHOTO, "flat/a.xml": "<metadata/>"})
    write({"classes/cat/a.jpg": PHOTO, "classes/cat/a.xml": XML})
    assert [open_data(name).name for name in ("flat", "classes")] == ["ImageFolder"] * 2


def test_another_voc_split_is_named_and_opens_by_its_list():
    voc()
    write({"voc/ImageSets/Main/val.txt": "b", "voc/JPEGImages/b.jpg": PHOTO})
    write({"voc/Annotations/b.xml": XML})
    with pytest.warns(UserWarning, match="train is read, and not val"):
        assert open_data("voc")[0]["path"] == "voc/JPEGImages/a.jpg"
    assert open_data("voc/ImageSets/Main/val.txt")[0]["path"] == "voc/JPEGImages/b.jpg"


@pytest.mark.parametrize("data", ["voc", "coco.json"])
@pytest.mark.parametrize(
    "line",
    ["scan @", "stats @", "show @ -o a.png", "preview p.json @ -o a.png", "run p.json @ -o a"],
)
def test_every_command_takes_coco_and_voc(line, data):
    voc()
    write({"coco.json": coco("a.jpg"), "a.jpg": PHOTO})
    serialization.save(T.Resize((8, 8)), "p.json")
    assert main(line.replace("@", data).split()) == 0


def test_scan_reports_flaws_but_its_result_is_the_bad_files(capsys):
    text = json.loads(coco("a.jpg", "b.jpg", boxes=[[100, 10, 25, 20]]))
    text["annotations"].append({"id": 5, "image_id": 9, "category_id": 7, "bbox": [1, 1, 5, 5]})
    write({"coco.json": json.dumps(text), "a.jpg": PHOTO, "b.jpg": PHOTO})
    assert main(["scan", "coco.json"]) == 0
    out, err = capsys.readouterr()
    assert not out
    assert "coco.json: 1 boxes clipped to the image" in err
    assert "coco.json: 1 images without labels, such as 'b.jpg'" in err
    assert "coco.json: 1 labels without an image" in err

    shutil.copy("coco.json", "other.json")
    with pytest.warns(UserWarning, match=".") as caught:
        assert not pixelmill.scan(ds.Coco(".", "coco.json").concat(ds.Coco(".", "other.json")))
    told = [str(one.message) for one in caught if "images without labels" in str(one.message)]
    assert [line.partition(":")[0] for line in told] == ["coco.json", "other.json"]


def test_stats_count_the_pixels_of_masks(capsys):
    voc()
    found = pixelmill.stats("voc")
    assert {name: n for name, n in found["classes"].items() if n} == {"dog": 1}
    areas = {name: n for name, n in found["mask_pixels"].items() if n}
    assert areas == {"background": 12000 - 720, "dog": 600, "255": 120}
    pairs = ds.MaskFolder("voc/JPEGImages", "voc/SegmentationClass", classes={"sky": 0, "sea": 12})
    assert pixelmill.stats(pairs)["classes"] == {"sky": 11280, "sea": 600, "255": 120}
    assert main(["stats", "voc"]) == 0
    assert "600   5.00%  dog" in capsys.readouterr().out


def test_stats_count_overlapping_instances_once():
    masks = np.zeros((3, 100, 120), np.uint8)
    masks[0, :10, :10] = masks[1, 5:15, :10] = masks[2, :2, :2] = 1
    data = ds.Arrays(image=[PHOTO], masks=[masks], labels=[np.array([4, 4, 9])])
    assert pixelmill.stats(data)["mask_pixels"] == {"4": 150, "9": 4}


def test_stats_give_box_sizes_in_pixels_whatever_the_format():
    boxes = [[0, 0, 31, 33], [5, 5, 32, 32], [0, 0, 110, 90]]
    write({"coco.json": coco("a.jpg", "b.jpg", boxes=boxes), "a.jpg": PHOTO, "b.jpg": PHOTO})
    shares = [T.Decode(), T.ConvertBoundingBoxFormat("cxcywh", normalized=True)]
    for data in ("coco.json", ds.Coco(".", "coco.json").map(shares)):
        assert pixelmill.stats(data)["boxes"] == {
            "count": 3,
            "height": {"min": 32, "median": 33, "max": 90},
            "width": {"min": 31, "median": 32, "max": 110},
            **{"small": 1, "medium": 1, "large": 1},
        }


def test_tags_are_counted_and_written(written):
    write({"t.csv": "file,label\na.jpg,sea sun\nb.jpg,sun", "a.jpg": PHOTO, "b.jpg": PHOTO})
    data = ds.Table("t.csv", tag_separator=" ")
    assert pixelmill.stats(data)["classes"] == {"sea": 1, "sun": 2}
    pixelmill.show(data)
    assert "sea, sun" in written


def test_show_draws_the_samples_as_they_are():
    images = [picture(320, 320, seed) for seed in range(9)]
    sheet = np.asarray(pixelmill.show(ds.Arrays(image=images), "new/sheet.png", samples=3))
    assert_same([sheet[8:328, left : left + 320] for left in (8, 336, 664)], images[::4])
    assert_same(np.asarray(Image.open("new/sheet.png")), sheet)


def test_show_takes_files_that_no_spec_tells_of():
    sheet = pixelmill.show(ds.Wrap([{"image": PHOTO}]))
    assert_same(np.asarray(sheet), np.asarray(pixelmill.show(ds.Arrays(image=[PHOTO]))))


@pytest.mark.parametrize("draw", [pixelmill.show, lambda x: pixelmill.preview(T.Invert(), x)])
def test_class_names_and_captions_are_written(draw, written):
    voc()
    draw(ds.MaskFolder("voc/JPEGImages", "voc/SegmentationClass", classes={"road": 12}))
    assert "road" in written
    caption = "A small boat lies at anchor in the harbour, while gulls circle above the masts."
    draw(ds.Arrays(image=[PHOTO], text=[caption]))
    assert caption not in written
    assert caption in " ".join(written)
    draw(ds.Arrays(image=[PHOTO], text=["\U000f0000\x1b" + "x" * 10**6]))
    assert any(line.startswith(r"\U000f0000\x1bx") for line in written)
    assert written[-1].endswith("x...")


def test_a_mixed_label_is_written_as_shares(written, folder):
    pixelmill.preview(T.Pipeline([T.Resize((9, 9)), T.MixUp(num_classes=3)]), folder)
    assert any("bird 0." in line and "dog 0." in line for line in written)


def listed(column):
    return list(map(json.loads, Path(f"out/{column}.jsonl").read_text().splitlines()))


@pytest.mark.parametrize("batched", [False, True])
def test_each_instance_mask_is_a_png(batched):
    masks = np.stack([MASK == 12, MASK == 255]).astype(np.uint8)
    data = ds.Arrays(image=[PHOTO] * 2, masks=[masks[:0], masks], path=["a.jpg", "b.jpg"])
    data = data.map(T.Decode()).batch(2).map(T.Invert()) if batched else data
    pixelmill.run(T.HorizontalFlip(), data, "out", images="jpg")
    assert listed("masks") == [[], ["masks/b_0.png", "masks/b_1.png"]]
    found = [np.asarray(Image.open(f"out/{name}")) for name in listed("masks")[1]]
    assert_same(np.stack(found), masks[..., ::-1])


def test_a_mask_that_no_spec_tells_of_is_a_png():
    voc()
    pixelmill.run(T.Decode(), "voc", "out", images="jpg")
    assert_same(np.asarray(Image.open(f"out/{listed('mask')[0]}")), MASK)


def test_a_shards_other_pictures_are_files():
    members = {"a.jpg": PHOTO, "a.seg.png": encode(MASK, "PNG"), "a.depth": PHOTO, "a.json": b"{}"}
    with tarfile.open("shard.tar", "w") as shard:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            shard.addfile(member, io.BytesIO(content))
    pixelmill.run(T.Decode(), "shard.tar", "out", images="png")
    assert Path("out", *listed("seg%2Epng")).read_bytes() == members["a.seg.png"]
    assert (listed("depth"), listed("json")) == (["depth/a.jpg"], ["{}"])


def test_stats_counts_labels_that_are_text():
    data = ds.Arrays(image=[PHOTO] * 3, label=["dog", "cat", "dog"])
    assert list(pixelmill.stats(data)["classes"].items()) == [("cat", 1), ("dog", 2)]
