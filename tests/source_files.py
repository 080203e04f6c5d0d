"""Writes small datasets in each format that a source reads."""

import io
import json
import tarfile

from support import encode, picture

from pixelmill import dataset as ds

PHOTO = encode(picture(40, 60))
GOOD = {"id": 7, "image_id": 1, "category_id": 5, "bbox": [10, 5, 20, 10]}


def put(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)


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
