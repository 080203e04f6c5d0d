"""`group` finds the sizes of every kind of source, near and far."""

import json
import shutil

import numpy as np
import pytest
from servers import web_server
from support import encode, noise

from pixelmill import dataset as ds
from pixelmill import transforms as T

FIT = T.Letterbox(32, stride=8)
SIZES = [(150, 300), (200, 200), (300, 150)] * 3
SHAPES = [(16, 32), (32, 32), (32, 16)] * 3
NAMES = [f"{n}.jpg" for n in range(len(SIZES))]
PHOTOS = [encode(noise(*size, 3, seed=n), quality=98) for n, size in enumerate(SIZES)]
BOX = "<bndbox><xmin>2</xmin><ymin>2</ymin><xmax>9</xmax><ymax>9</ymax></bndbox>"


@pytest.fixture
def root(tmp_path, cache_folder):
    files = {"table.csv": "image\n" + "\n".join(f"images/{name}" for name in NAMES)}
    images = []
    for n, (height, width) in enumerate(SIZES):
        images.append({"id": n, "file_name": NAMES[n], "height": height, "width": width})
        files[f"images/{n}.jpg"] = files[f"voc/JPEGImages/{n}.jpg"] = PHOTOS[n]
        files[f"labels/{n}.txt"] = "0 0.5 0.5 0.2 0.2"
        files[f"masks/{n}.png"] = encode(np.zeros((height, width), np.uint8), "PNG")
        files[f"voc/Annotations/{n}.xml"] = (
            f"<annotation><object><name>cat</name>{BOX}</object></annotation>"
        )
    boxes = [{"id": n, "image_id": n, "category_id": 1, "bbox": [2, 2, 5, 5]} for n in range(9)]
    coco = {"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "cat"}]}
    files["coco.json"] = json.dumps(coco)
    files["data.yaml"] = "train: images\nval: images\nnames: [cat]"
    files["voc/ImageSets/Main/val.txt"] = "\n".join(name[0] for name in NAMES)
    for name, content in files.items():
        (path := tmp_path / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return tmp_path / "data"


def assert_grouped(source):
    data = source.shuffle().group(FIT, 2).map([T.Decode(), FIT]).select("image", "index", "padded")
    found = []
    for batch in ds.Loader(data.batch(2), workers=0):
        assert {SHAPES[n] for n in batch["index"]} == {batch["image"].shape[1:3]}
        found += batch["index"][~batch["padded"]].tolist()
    assert sorted(found) == list(range(len(SIZES)))


SOURCES = {
    "Coco": lambda root: ds.Coco(f"{root}/images", f"{root}/coco.json"),
    "Yolo": lambda root: ds.Yolo(f"{root}/data.yaml", "val"),
    "Voc": lambda root: ds.Voc(f"{root}/voc", "val"),
    "MaskFolder": lambda root: ds.MaskFolder(f"{root}/images", f"{root}/masks"),
    "Table": lambda root: ds.Table(f"{root}/table.csv", label=[]),
}


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
@pytest.mark.parametrize("zipped", [False, True])
def test_annotated_sources(root, source, zipped):
    assert_grouped(source(shutil.make_archive(root, "zip", root) if zipped else root))


def table_of(**columns):
    import pyarrow as pa

    images = [{"bytes": photo, "path": name} for photo, name in zip(PHOTOS, NAMES, strict=True)]
    return pa.table({"image": images, **columns})


@pytest.mark.heavy
@pytest.mark.parametrize("compression", ["none", "snappy", "zstd"])
@pytest.mark.parametrize("declared", [False, True])
def test_parquet(root, compression, declared):
    parquet = pytest.importorskip("pyarrow.parquet")
    heights, widths = map(list, zip(*SIZES, strict=True))
    table = table_of(height=[None, *heights[1:]], width=widths) if declared else table_of()
    parquet.write_table(table, root / "all.parquet", row_group_size=4, compression=compression)
    assert_grouped(ds.Parquet(root / "all.parquet"))


@pytest.mark.heavy
@pytest.mark.parametrize("kind", ["Table", "Coco", "Tar"])
def test_remote_sizes_cost_only_headers_and_only_once(root, kind):
    pytest.importorskip("obstore")
    shutil.make_archive(root / "all", "tar", root / "images")
    make = SOURCES.get(kind, lambda url: ds.Tar(f"{url}/all.tar"))
    with web_server(root) as server:
        costs = []
        for _ in range(2):
            len(source := make(server.url))
            before = server.sent
            assert len(source.group(FIT, 2)) == 12
            costs.append(server.sent - before)
        assert costs[0] < sum(map(len, PHOTOS)) / 3
        assert costs[1] == 0
        assert_grouped(source)
