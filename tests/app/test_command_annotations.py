"""--annotations, and what the commands make of Labelme's files without it."""

import base64
import json
from pathlib import Path

import numpy as np
import pytest
from support import encode, picture

from pixelmill import serialization
from pixelmill import transforms as T
from pixelmill.cli import main

PHOTO = encode(picture(40, 40))
CORNERS = [[10, 20], [20, 10], [30, 20], [20, 30]]


@pytest.fixture(autouse=True)
def _in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    serialization.save(T.Pipeline([T.Decode()]), "decode.json")


def write(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())


def labelme(**others):
    shapes = [{"label": "ear", "points": CORNERS, "shape_type": "polygon"}]
    sizes = {"imageHeight": 40, "imageWidth": 40}
    return json.dumps({"shapes": shapes, "imagePath": "a.jpg", **sizes, **others})


def run(*options):
    """Return the rows of each column that `run` writes."""
    assert main(["run", "decode.json", "data", "-o", "out", "--force", *options]) == 0
    columns = {file.stem: np.load(file).tolist() for file in Path("out").glob("*.npy")}
    for file in Path("out").glob("*.jsonl"):
        columns[file.stem] = list(map(json.loads, file.read_text().splitlines()))
    return columns


@pytest.mark.filterwarnings("default")
@pytest.mark.parametrize("folders", [("cat", "dog"), (".", ".")])
def test_labelme_files_do_not_change_what_a_folder_of_images_gives(folders, capsys):
    write({f"data/{folders[0]}/a.jpg": PHOTO, f"data/{folders[1]}/b.jpg": PHOTO})
    before = run()
    write({f"data/{folders[0]}/a.json": labelme()})
    assert run() == before
    assert "--annotations polygons" in capsys.readouterr().err
    assert run("--annotations", "polygons")["polygons"] == [[[CORNERS]]]


def test_labelme_files_that_hold_their_images_need_no_option():
    write({"data/a.json": labelme(imageData=base64.b64encode(PHOTO).decode())})
    assert run()["boxes"] == [[[10, 10, 30, 30]]]


def test_rotated_yolo_boxes_need_no_masks(capsys):
    row = " ".join(map(str, [0, *np.ravel(CORNERS) / 40]))
    write({"data/images/a.jpg": PHOTO, "data/labels/a.txt": row})
    write({"data/data.yaml": "train: images\nnames: [ship]"})
    columns = run("--annotations", "rotated")
    assert "masks" not in columns
    np.testing.assert_allclose(columns["rotated_boxes"], [[[20, 20, 200**0.5, 200**0.5, 45]]])
    for command in ("scan", "stats", "show -o a.png", "preview -o b.png decode.json"):
        assert main([*command.split(), "data", "--annotations", "rotated"]) == 0
    assert "warning" not in capsys.readouterr().err


def test_other_data_refuses_the_option(capsys):
    write({"data/cat/a.jpg": PHOTO})
    assert main(["scan", "data", "--annotations", "rotated"]) == 1
    assert "is for Yolo or Labelme data, but data is read as ImageFolder" in capsys.readouterr().err
