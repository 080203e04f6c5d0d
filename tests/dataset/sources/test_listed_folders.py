"""What the sources that list folders pass over, doubt, or must not take for a flaw of the data."""

import builtins
import errno
import io
import os
import time

import numpy as np
import pytest
from PIL import Image
from source_files import PHOTO, put
from support import assert_same, encode

from pixelmill import dataset as ds
from pixelmill import transforms as T

pytestmark = pytest.mark.filterwarnings("error")

Y, X = np.mgrid[:40, :60]
DISC = np.uint8((X - 30) ** 2 + (Y - 20) ** 2 < 200) * np.uint8(255)
MASK = encode(DISC, "PNG")
XML = "<annotation><size><width>60</width><height>40</height></size></annotation>"
SOURCES = {
    "ImageFolder": lambda root, **options: ds.ImageFolder(root / "images", **options),
    "Yolo": lambda root, **options: ds.Yolo(root / "data.yaml", **options),
    "Voc": lambda root, **options: ds.Voc(root, **options),
    "MaskFolder": lambda root, **o: ds.MaskFolder(root / "images", root / "SegmentationClass", **o),
}
each_source = pytest.mark.parametrize("make", SOURCES.values(), ids=SOURCES)


def annotated(root, *names, mask=MASK):
    put(root, {"data.yaml": "train: images\nnc: 1"})
    for name in names:
        stem = name.partition(".")[0]
        put(root, {f"images/{name}": PHOTO, f"SegmentationClass/{stem}.png": mask})
        put(root, {f"labels/{stem}.txt": "0 .5 .5 1 1", f"Annotations/{stem}.xml": XML})
    return root


@each_source
@pytest.mark.filterwarnings("ignore:Voc. 1 of 2 samples are malformed")
def test_heic_is_counted_and_listed_on_request(tmp_path, make):
    data = make(annotated(tmp_path, "a.jpg", "b.HEIC"))
    with pytest.warns(UserWarning, match=r"'heic' extra and pass extensions=\['.heic', '.jpg'\]"):
        assert data.mended == {"images in formats that are not read": 1}
    assert len(data) - len(data.malformed) == 1
    data = make(tmp_path, extensions=[".heic", ".jpg"])
    assert ([sample["image"] for sample in data], data.mended) == ([PHOTO] * 2, {})


def test_all_that_class_folders_leave_out_is_counted(tmp_path):
    put(tmp_path, dict.fromkeys(["cat/a.jpg", "cat/b", "cat/c.jpg_large", "dog/d.png"], PHOTO))
    put(tmp_path, {"loose.jpg": PHOTO, "cat/LICENSE": "Free", "cat/._a.heic": "junk"})
    with pytest.warns(UserWarning, match="no class folder|have no ending"):
        assert ds.ImageFolder(tmp_path).mended == {
            "images without a file ending left out": 2,
            "images in no class folder left out": 1,
        }
    assert ds.ImageFolder(tmp_path, ["dog"], "png").mended == {
        "folders left out by classes=": 1,
        "images left out by extensions=": 1,
    }


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ("images/a.jpg labels/a.txt", "not class folders.*ds.Yolo"),
        ("images/train/a.jpg masks/train/a.png", "not class folders.*ds.MaskFolder"),
        ("train_images/a.jpg train_masks/a.png", "not class folders.*ds.MaskFolder"),
        ("JPEGImages/a.jpg Annotations/a.xml ImageSets/Main/val.txt", "not class.*ds.Voc"),
        ("images/a.jpg result.json", "not class folders.*ds.Coco"),
        ("train2017/a.jpg val2017/b.jpg annotations/a.json", "For a split.*ds.Coco"),
        ("train_images/a.jpg test_images/b.jpg train.csv", "For a split.*ds.Table"),
        ("Training/cat/a.jpg Testing/cat/b.jpg", "For a split"),
        ("train/a.jpg test/b.jpg samples/c.jpg", "For a split"),
        ("pets/cat/a.jpg pets/dog/b.jpg", "'pets' became the only class"),
        ("flu/images/a.png flu/masks/a.png well/images/b.png", "'flu' holds images beside"),
        ("cat/train/a.jpg cat/test/b.jpg dog/train/c.jpg", "mixed together"),
        ("benign/a.png benign/a_mask.png", "mask_suffix='_mask'"),
    ],
)
def test_other_layouts_are_named(tmp_path, names, message):
    put(tmp_path, dict.fromkeys(names.split(), PHOTO))
    with pytest.warns(UserWarning, match=message):
        len(ds.ImageFolder(tmp_path))


@pytest.mark.parametrize(
    "names",
    [
        "mask/1_mask.jpg no_mask/2.jpg labels.csv",
        "bus/a.jpg train/b.jpg",
        "steam_train/a.jpg freight_train/b.jpg",
        "n01/images/a.jpg n01/boxes.txt n02/images/b.jpg",
        "cat_images/a.jpg dog_images/b.jpg notes.json",
    ],
)
def test_true_classes_raise_no_doubt(tmp_path, names):
    put(tmp_path, dict.fromkeys(names.split(), PHOTO))
    assert len(ds.ImageFolder(tmp_path).classes) == 2


def test_a_flat_folder_has_no_label_in_its_spec(tmp_path):
    put(tmp_path, {"cat/a.jpg": PHOTO})
    assert list(ds.ImageFolder(tmp_path / "cat").spec) == ["image", "index", "path"]
    assert "label" in ds.ImageFolder(tmp_path).spec


def saved(kind, **options):
    Image.fromarray(DISC).save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


@pytest.mark.parametrize("source", ["Voc", "MaskFolder"])
@pytest.mark.parametrize(
    ("kind", "options"),
    [("JPEG", {}), ("WEBP", {}), ("WEBP", {"xmp": b"odd"}), ("TIFF", {"compression": "jpeg"})],
)
def test_lossy_masks_are_named_whatever_their_ending(tmp_path, source, kind, options):
    annotated(annotated(tmp_path, "a.jpg"), "b.jpg", mask=saved(kind, **options))
    with pytest.warns(UserWarning, match=r"1 of 2 masks, such as .*b\.png', are in a lossy"):
        assert SOURCES[source](tmp_path).mended == {"masks in a lossy format": 1}


@pytest.mark.parametrize("source", ["Voc", "MaskFolder"])
def test_a_lossy_mask_is_warned_of_once(tmp_path, source):
    annotated(annotated(tmp_path, "a.jpg"), "b.jpg", mask=saved("JPEG"))
    data = SOURCES[source](tmp_path).map(T.Decode()).select("mask")
    with pytest.warns(UserWarning, match="lossy") as warned:
        assert_same(data.batch(2)[0]["mask"][1], data[1]["mask"])
    assert len(warned) == 1


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "WEBP"])
def test_exact_masks_pass_whatever_their_ending(tmp_path, kind):
    put(tmp_path, {"i/a.jpg": PHOTO, "m/a.jpg": saved(kind, lossless=True, xmp=b"odd")})
    assert not ds.MaskFolder(tmp_path / "i", tmp_path / "m", classes=["rest", "hand"]).mended


def test_a_mask_that_once_was_a_jpeg(tmp_path):
    rung = np.asarray(Image.open(io.BytesIO(saved("JPEG"))))
    with pytest.warns(UserWarning, match=r"a\.png' holds \[1, 2.*once a JPEG"):
        len(SOURCES["MaskFolder"](annotated(tmp_path, "a.jpg", mask=encode(rung, "PNG"))))
    matte = np.resize(np.arange(256, dtype=np.uint8), (40, 60))
    assert not SOURCES["MaskFolder"](annotated(tmp_path, "a.jpg", mask=encode(matte, "PNG"))).mended


def test_unpaired_masks_and_images_are_counted(tmp_path):
    put(tmp_path, dict.fromkeys(["i/a_x.jpg", "i/b_x.jpg", "i/c.jpg"], PHOTO))
    put(tmp_path, {"m/a.png": MASK, "m/d.png": MASK})
    with pytest.warns(UserWarning, match="have no image|malformed|left out"):
        assert ds.MaskFolder(tmp_path / "i", tmp_path / "m", image_suffix="_x").mended == {
            "images without labels": 1,
            "labels without an image": 1,
            "images left out by image_suffix=": 1,
        }


def test_the_suffix_of_the_masks_is_suggested(tmp_path):
    put(tmp_path, {"a_jpg.rf.1.jpg": PHOTO, "a_jpg.rf.1_mask.png": MASK})
    with pytest.raises(T.DataError, match="Did you mean mask_suffix='_mask'"):
        len(ds.MaskFolder(tmp_path, tmp_path))


@each_source
@pytest.mark.parametrize("code", [errno.EMFILE, errno.EIO])
def test_a_fault_of_the_machine_at_any_step_reaches_the_caller(tmp_path, monkeypatch, make, code):
    annotated(tmp_path, "a.jpg", "b.jpg")
    time.sleep(0.02)  # a file that has only just been written is looked at twice
    calls, failing = 0, 0

    def faulty(real):
        def call(path, *arguments, **keywords):
            nonlocal calls
            if str(path).startswith(str(tmp_path)):
                calls += 1
                if calls == failing:
                    raise OSError(code, os.strerror(code))
            return real(path, *arguments, **keywords)

        return call

    for module, name in (os, "stat"), (os, "scandir"), (os, "listdir"), (builtins, "open"):
        monkeypatch.setattr(module, name, faulty(getattr(module, name)))
    assert len(make(tmp_path)) == 2
    for failing in range(1, calls + 1):  # noqa: B007 (`call` reads it)
        calls = 0
        with pytest.raises(OSError, match=os.strerror(code)) as caught:
            len(make(tmp_path))
        assert type(caught.value) is OSError
