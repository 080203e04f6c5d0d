import json

import numpy as np
import pytest
from support import assert_same, encode, picture

from pixelmill import dataset as ds

pytestmark = pytest.mark.heavy


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_masks_equal_those_of_pycocotools(tmp_path):
    coco, tools = pytest.importorskip("pycocotools.coco"), pytest.importorskip("pycocotools.mask")
    rng = np.random.default_rng(0)
    shapes = [
        [rng.uniform(-5, 310, 2 * rng.integers(3, 9)).round(1).tolist() for _ in range(parts)]
        for parts in rng.integers(1, 4, 30)
    ]
    for share in (0, 0.0005, 0.5, 0.999, 1):
        runs = tools.encode(np.asfortranarray(rng.random((200, 300)) < share, np.uint8))
        shapes.append({**runs, "counts": runs["counts"].decode()})
    shapes.append({"size": [200, 300], "counts": [0, 7, 59_000, 993]})
    shared = {"image_id": 1, "category_id": 1, "bbox": [0, 0, 9, 9]}
    records = [{**shared, "id": n, "segmentation": shape} for n, shape in enumerate(shapes)]
    image = {"id": 1, "file_name": "a.jpg", "height": 200, "width": 300}
    (tmp_path / "a.jpg").write_bytes(encode(picture(200, 300)))
    (tmp_path / "a.json").write_text(json.dumps({"images": [image], "annotations": records}))
    reference = coco.COCO(tmp_path / "a.json")
    expected = np.stack([reference.annToMask(record) for record in records])
    assert_same(ds.Coco(tmp_path, tmp_path / "a.json")[0]["masks"], expected)
