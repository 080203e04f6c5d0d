"""A folder with all the data that the manual and the examples speak of."""

import io
import json
import runpy
import sys
import tarfile

import numpy as np
from support import MEAN, REPOSITORY, STD, encode, picture

from pixelmill import serialization
from pixelmill import transforms as T


def enter_project(root, monkeypatch):
    """Fill `root` and work in it. Ops registered from now on are forgotten after the test."""
    monkeypatch.chdir(root)
    monkeypatch.setattr(T.Operation, "class_registry", dict(T.Operation.class_registry))
    mask = np.zeros((60, 80), np.uint8)
    mask[10:50, 20:60] = 1
    coco = {"images": [], "annotations": [], "categories": [{"id": 7, "name": "thing"}]}
    with tarfile.open("shard.tar", "w") as shard:
        for n in range(12):
            photo = encode(picture(60, 80, seed=n))
            files = {
                f"photos/{('bird', 'cat', 'dog')[n // 4]}/{n:02}.jpg": photo,
                f"images/{n:02}.jpg": photo,
                f"masks/{n:02}.png": encode(mask, "PNG"),
                "photo.jpg": photo,
            }
            for name, data in files.items():
                (root / name).parent.mkdir(parents=True, exist_ok=True)
                (root / name).write_bytes(data)
            for name, data in ((f"{n}.jpg", photo), (f"{n}.txt", b"a photo of grain")):
                member = tarfile.TarInfo(name)
                member.size = len(data)
                shard.addfile(member, io.BytesIO(data))
            box = {"id": n, "image_id": n, "category_id": 7, "bbox": [20, 10, 40, 40]}
            box["segmentation"] = [[20, 10, 60, 10, 60, 50, 20, 50]]
            coco["images"].append({"id": n, "file_name": f"{n:02}.jpg", "height": 60, "width": 80})
            coco["annotations"].append(box)
    (root / "coco.json").write_text(json.dumps(coco))
    coco["categories"][0]["keypoints"] = ["left_eye", "right_eye"]
    for box in coco["annotations"]:
        box.update(keypoints=[45, 20, 2, 35, 20, 2], segmentation=[[20, 10, 60, 10, 40, 50]])
    (root / "people.json").write_text(json.dumps(coco))
    (root / "annotated").mkdir()
    shapes = [{"label": "cat", "shape_type": "circle", "points": [[40, 30], [40, 50]]}]
    (root / "annotated/a.json").write_text(json.dumps({"shapes": shapes, "imagePath": "a.jpg"}))
    (root / "annotated/a.jpg").write_bytes(photo)
    for name, content in {
        "aerial/data.yaml": b"train: images\nnames: [ship]",
        "aerial/images/a.jpg": photo,
        "aerial/labels/a.txt": b"0 0.25 0.2 0.75 0.7 0.675 0.8333 0.175 0.3333",
        "pets/data.yaml": b"train: images\nnames: [cat]",
        "pets/images/a.jpg": photo,
        "pets/labels/a.txt": b"0 0.5 0.5 0.5 0.6",
    }.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content)
    # A folder with a model's name is read in place of the Hub.
    model = root / "timm/resnet18.a1_in1k"
    model.mkdir(parents=True)
    settings = {"input_size": [3, 224, 224], "interpolation": "bicubic", "crop_pct": 0.95}
    settings |= {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
    config = {"architecture": "resnet18", "pretrained_cfg": settings}
    (model / "config.json").write_text(json.dumps(config))
    (model := root / "Qwen/Qwen2.5-VL-3B-Instruct").mkdir(parents=True)
    config = {"image_processor_type": "Qwen2VLImageProcessor", "max_pixels": 12845056}
    (model / "preprocessor_config.json").write_text(json.dumps(config))
    serve = [T.Decode(), T.Resize(256), T.CenterCrop(224), T.Normalize(MEAN, STD), T.HWC2CHW()]
    serialization.save(T.Pipeline(serve), "serve.json")


def run_example(line, monkeypatch):
    name, *arguments = line.split()
    monkeypatch.setattr(sys, "argv", [name, *arguments])
    return runpy.run_path(str(REPOSITORY / "examples" / name), run_name="__main__")
