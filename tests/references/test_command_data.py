"""The commands on what Hugging Face's `datasets` writes."""

import json
from pathlib import Path

import numpy as np
import pytest
from hf_data import CLASSES, datasets, photo, photo_set, write_new
from hub_mock import serve_hub
from source_files import put, shard, zipped

import pixelmill
from pixelmill import transforms as T
from pixelmill.cli import main

pytestmark = pytest.mark.heavy

SMALL = T.Pipeline([T.Decode(), T.Resize((8, 8))])


@pytest.fixture(scope="module")
def top(tmp_path_factory):
    top = tmp_path_factory.mktemp("data")
    train, test = photo_set(6), photo_set(2, first=6)
    write_new(train.select(range(4)), top / "parts/0.parquet")
    write_new(train.select(range(4, 6)), top / "parts/1.parquet")
    write_new(train, top / "copy/data/train-00000-of-00001.parquet")
    write_new(test, top / "copy/data/test-00000-of-00001.parquet")
    train.save_to_disk(top / "saved")
    datasets().DatasetDict(train=train, test=test).save_to_disk(top / "both")
    zipped(top / "parts")
    return top


def assert_is_the_training_split(data, output):
    pixelmill.run(SMALL, data, output)
    expected = [SMALL(photo(number)) for number in range(6)]
    assert np.array_equal(np.load(output / "image.npy"), expected)
    assert np.load(output / "label.npy").tolist() == [0, 1, 2, 0, 1, 2]
    assert list(json.loads((output / "classes.json").read_text())) == CLASSES


@pytest.mark.parametrize(
    "data",
    ["parts", "parts/*.parquet", "parts.zip", "copy/data/train-00000-of-00001.parquet", "saved"],
)
def test_one_split(top, data, tmp_path):
    assert_is_the_training_split(top / data, tmp_path)


@pytest.mark.parametrize("data", ["copy", "both"])
def test_the_other_splits_are_named(top, data, tmp_path):
    with pytest.warns(UserWarning, match="the split train is read, and not test"):
        assert_is_the_training_split(top / data, tmp_path)


def test_a_dataset_on_the_hub(top, tmp_path, monkeypatch):
    with serve_hub(monkeypatch, tmp_path) as hub:
        hub.commit("owner/birds", top / "copy")
        with pytest.warns(UserWarning, match="the split train is read, and not test"):
            assert_is_the_training_split("hf://datasets/owner/birds", tmp_path / "out")


def test_a_copy_with_tar_shards_in_folders(tmp_path):
    put(tmp_path, {"README.md": "Birds", "train/.keep": ""})
    shard(tmp_path / "train/0.tar", {"a.jpg": photo(0), "b.jpg": photo(1)})
    assert pixelmill.stats(tmp_path)["count"] == 2


@pytest.mark.parametrize("data", ["parts", "saved"])
def test_every_command(top, data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for line in ("stats", "scan", "scan --duplicates", "show -o sheet.png"):
        assert main([*line.split(), str(top / data)]) == 0
    assert pixelmill.preview(SMALL, top / data).size
    assert pixelmill.run(SMALL, top / data, "out", images="png").samples == 6
    assert sorted(file.name for file in Path("out").rglob("*.png")) == [
        f"{number:03}.png" for number in range(6)
    ]
