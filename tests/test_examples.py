"""Every example runs, and prints what it promises."""

import pytest
from project import enter_project, run_example
from support import REPOSITORY

PRINTS = {
    "buckets.py photos": "(4, 3, 896, 1152), the first is told [60, 80, 0, ",
    "captions.py shard.tar": "'a photo of grain': 4 tokens, embedding of length 1.000",
    "classification.py photos": "epoch 2: ",
    "detection.py images coco.json": "the left half of the photo is [0.0, 0.0, 40.0, 60.0]",
    "large_scene.py images found": "found/00_mask.tif: (60, 80), ",
    "own_op.py": "the box is now [0.0, 5.0, 30.0, 25.0]",
    "pose.py images people.json": "[[45.0, 20.0, 2.0], [35.0, 20.0, 2.0]]",
    "progressive.py photos": "epoch 3: (8, 3, 192, 192)\nepoch 4: (8, 3, 224, 224)",
    "resume.py photos": "the same pixels: True",
    "segmentation.py images masks": "int64 (8, 256, 256) with classes [0, 1, 255]",
    "serving.py serve.json photo.jpg coco.json": "float32 (1, 3, 224, 224)\ncoco.json 400 ",
    "views.py photos": "'second': (8, 3, 224, 224), 'local': (8, 3, 96, 96)",
    "yolo.py images coco.json": "epoch 2: (4, 3, 640, 640), 4 boxes, masks (1, 640, 640)",
}
NEEDS_TORCH = "classification.py photos"


def test_no_example_is_left_out():
    in_references = {"on_ray.py", "vision_language.py", "with_trainer.py"}
    tested = {line.split()[0] for line in PRINTS} | in_references
    assert {path.name for path in REPOSITORY.glob("examples/*.py")} == tested


@pytest.mark.parametrize(
    "line", [pytest.param(one, marks=[pytest.mark.heavy] * (one == NEEDS_TORCH)) for one in PRINTS]
)
def test_example(line, tmp_path, monkeypatch, capsys):
    if line == NEEDS_TORCH:
        pytest.importorskip("torch")
    enter_project(tmp_path, monkeypatch)
    run_example(line, monkeypatch)
    assert PRINTS[line] in capsys.readouterr().out
