"""The commands on what Hugging Face's `datasets` writes."""

import json
import shutil
from datetime import datetime, timedelta
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest
from hf_data import CLASSES, datasets, photo, photo_set, write_new, write_table
from hub_mock import serve_hub
from source_files import put, shard, zipped
from support import encode, noise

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
    zipped(top / "saved")
    return top


def assert_is_the_training_split(data, output):
    pixelmill.run(SMALL, data, output)
    expected = [SMALL(photo(number)) for number in range(6)]
    assert np.array_equal(np.load(output / "image.npy"), expected)
    assert np.load(output / "label.npy").tolist() == [0, 1, 2, 0, 1, 2]
    assert list(json.loads((output / "classes.json").read_text())) == CLASSES


@pytest.mark.parametrize(
    "data",
    [
        *("parts", "parts/*.parquet", "parts.zip", "saved", "saved.zip"),
        *("copy/data/train-00000-of-00001.parquet", "copy/data/train-*"),
    ],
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


def test_the_figures_of_a_readme_are_not_the_data(top, tmp_path):
    copy = shutil.copytree(top / "copy", tmp_path / "copy")
    put(copy, {"README.md": "Birds", **{f"assets/{n}.jpg": photo(n) for n in range(3)}})
    with pytest.warns(UserWarning, match="the split train is read, and not test"):
        assert_is_the_training_split(copy, tmp_path / "out")


@pytest.mark.parametrize("form", ["saved", "card"])
def test_the_first_split_is_read_by_its_own_name(form, tmp_path):
    data, splits = tmp_path / "data", {"valid": photo_set(6), "held": photo_set(2)}
    if form == "saved":
        datasets().DatasetDict(splits).save_to_disk(data)
    else:
        card = "---\nconfigs:\n- data_files: {valid: 0.parquet, held: 1.parquet}\n---\n"
        put(data, {"README.md": card})
        for number, split in enumerate(splits.values()):
            write_new(split, data / f"{number}.parquet")
    with pytest.warns(UserWarning, match="the split valid is read, and not held"):
        assert_is_the_training_split(data, tmp_path / "out")


@pytest.mark.parametrize("column", ["annotation", "label"])
def test_a_second_column_of_images_is_scanned_and_names_no_class(column, tmp_path):
    mask = encode(noise(20, 30), "PNG")
    columns = {"image": [photo(0)] * 3, column: [mask, mask[:60], encode(noise(9, 9), "PNG")]}
    file = write_table(columns | {"hash": [b"\xff\xd8\x01"] * 3}, tmp_path / "a.parquet")
    (error,) = pixelmill.scan(file)
    assert error.index == 1
    assert column in error.cause
    (group,), _ = pixelmill.duplicates(file)
    assert [member.labels for member in group.members] == [(), ()]


def test_run_writes_nulls_and_times(tmp_path):
    scores = [None if row == 40 else row / 2 for row in range(70)]
    others = {"at": datetime(2020, 1, 2, 3), "took": timedelta(minutes=1), "cost": Decimal("1.50")}
    columns = {name: [value] * 70 for name, value in (others | {"image": photo(0)}).items()}
    out = tmp_path / "out"
    pixelmill.run(SMALL, write_table(columns | {"score": scores}, tmp_path / "a.parquet"), out)
    lines = {file.stem: file.read_text().splitlines() for file in out.glob("*.jsonl")}
    assert list(map(json.loads, lines["score"])) == scores
    assert not (out / "score.npy").exists()
    assert [lines[name][0] for name in others] == ['"2020-01-02T03:00:00"', "60.0", '"1.50"']


def test_images_are_named_from_the_folder_before_a_wildcard(top, tmp_path):
    pixelmill.run(SMALL, top / "par[t]s/1.parquet", tmp_path, images="png")
    assert (tmp_path / "parts/1.parquet/0/004.png").is_file()
