"""Writes small datasets in each format that a source reads."""

import gzip
import io
import json
import shutil
import struct
import tarfile

import numpy as np
from PIL import Image
from support import encode, noise, picture

from pixelmill import dataset as ds

PHOTO = encode(picture(40, 60))
GOOD = {"id": 7, "image_id": 1, "category_id": 5, "bbox": [10, 5, 20, 10]}


def put(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)


def with_orientation(image, orientation):
    """Return a JPEG whose pixels are stored as given, with an EXIF orientation."""
    exif = Image.Exif()
    exif[0x0112] = orientation
    return encode(image, exif=exif)


def coco(root, *annotations, photo=PHOTO, size=(40, 60), **options):
    images = [{"id": n, "file_name": "a.jpg", "height": size[0], "width": size[1]} for n in (1, 2)]
    categories = [{"id": n, "name": name} for n, name in ((90, "c"), (1, "a"), (5, "b"))]
    document = {
        "annotations": annotations,
        "version": 1.25,
        "images": images,
        "categories": categories,
    }
    put(root, {"a.jpg": photo, "a.json": "\ufeff" + json.dumps(document, indent=1)})
    return ds.Coco(root, root / "a.json", **options)


def yolo(root, *labels, config="names: [cat, no]", photo=PHOTO, **options):
    put(root, {"data.yaml": f"train: images/train\n{config}\n"})
    for number, text in enumerate(labels):
        put(root, {f"images/train/{number}.jpg": photo, f"labels/train/{number}.txt": text})
    return ds.Yolo(root / "data.yaml", "train", **options)


def voc(root, name="dog", xmin="12.5", prefix="", **options):
    box = f"<xmin>{xmin}</xmin><ymin>1</ymin><xmax>30</xmax><ymax>20</ymax>"
    part = "<part><name>head</name><bndbox><xmin>2</xmin></bndbox></part>"
    item = f"<object>{part}<name> {name} </name><bndbox>{box}</bndbox></object>"
    xml = f"{prefix}<annotation>\n{item}</annotation>"
    put(root, {"Annotations/a.xml": xml, "JPEGImages/a.JPG": PHOTO})
    put(root, {"ImageSets/Main/train.txt": "\ufeffa \r\n\r\n"})
    return ds.Voc(root, "train", **options)


def table(root, text, **options):
    for name in ("00042.jpg", "sub/b.png"):
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_bytes(name.encode())
    (root / "t.csv").write_bytes(text.encode())
    return ds.Table(root / "t.csv", **options)


def shard(path, files):
    with tarfile.open(path, "w") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))


def zipped(folder, *, inside=False):
    """Pack a folder, or only what is `inside` it, and return the archive that lies beside it."""
    top, below = (folder, ".") if inside else (folder.parent, folder.name)
    return shutil.make_archive(str(folder), "zip", top, below)


def every_layout(root):
    """Write three samples in each layout, under a folder for each, and return `root`."""
    stems, files, images, boxes = ["a", "b c", "é"], {}, [], []
    for n, stem in enumerate(stems):
        photo, kind = encode(picture(40, 60 + n, seed=n)), ("cat", "dog")[n % 2]
        homes = (f"classes/{kind}", "table", "coco/val", "yolo/images/train", "voc/JPEGImages")
        files |= {f"{home}/{stem}.jpg": photo for home in homes}
        files[f"yolo/labels/train/{stem}.txt"] = f"{n % 2} 0.5 0.5 0.{n + 1} 0.2"
        box = f"<xmin>{n + 2}</xmin><ymin>1</ymin><xmax>30</xmax><ymax>20</ymax>"
        item = f"<object><name>{kind}</name><bndbox>{box}</bndbox></object>"
        files[f"voc/Annotations/{stem}.xml"] = f"<annotation>{item}</annotation>"
        files[f"voc/SegmentationClass/{stem}.png"] = encode(np.eye(40, 60 + n, n, np.uint8), "PNG")
        images.append({"id": n, "file_name": f"{stem}.jpg", "height": 40, "width": 60 + n})
        boxes.append({**GOOD, "id": n, "image_id": n, "bbox": [n, 5, 20, 10]})
    document = {"images": images, "annotations": boxes, "categories": [{"id": 5, "name": "cat"}]}
    digits = struct.pack(">4I", 2051, 3, 28, 28) + noise(3, 28, 28).tobytes()
    files |= {
        "table/train.csv": "image,label,caption\na.jpg,cat,one\nb c.jpg,dog,two\né.jpg,cat,three",
        "coco/annotations/instances_val.json": json.dumps(document),
        "yolo/data.yaml": "train: images/train\nval: val.txt\nnames: [cat, dog]",
        "yolo/val.txt": "\n".join(f"./images/train/{stem}.jpg" for stem in stems),
        "voc/ImageSets/Main/train.txt": "\n".join(stems),
        "published/test_batch.bin": (noise(3, 3073) % 10).tobytes(),
        "published/test.bin": (noise(3, 3074) % 20).tobytes(),
        "published/t10k-images-idx3-ubyte.gz": gzip.compress(digits),
        "published/t10k-labels-idx1-ubyte": struct.pack(">2I3B", 2049, 3, 7, 1, 2),
    }
    put(root, files)
    return root
