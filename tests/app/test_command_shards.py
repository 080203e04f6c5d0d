"""Folders and patterns of shards as DATA."""

from pathlib import Path

import pytest
from source_files import PHOTO, put, shard

import pixelmill
from pixelmill import transforms as T

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture(autouse=True)
def _in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def count(names, pattern=""):
    """Return the samples that are found in a folder, whose shards have two each."""
    put(Path("data"), dict.fromkeys(names, PHOTO))
    for name in names:
        if ".tar" in name:
            shard(Path("data", name), {"a.jpg": PHOTO, "b.jpg": PHOTO})
    return pixelmill.stats(f"data/{pattern}")["count"]


@pytest.mark.parametrize(
    ("names", "samples"),
    [
        (["README.md", "0.tar.gz", "1.tar.gz", "teaser.jpg"], 4),
        (["00000.tar", "00000.parquet"], 2),
        (["shards/00000.tar", "shards/00000.parquet"], 2),
    ],
)
def test_the_shards_are_read(names, samples):
    assert count(names) == samples


@pytest.mark.parametrize(
    ("names", "samples", "warning"),
    [
        (["0.tar.gz", "a.jpg"], 1, r"images and tar files.*'\*\.tar\.gz'"),
        (["0.parquet", "a.jpg"], 1, r"images and Parquet files.*'\*\.parquet'"),
        (["a/0.arrow", "a/a.jpg"], 1, "images and Arrow files.*HuggingFace"),
        (["README.md", "train.parquet", "a.jpg", "b.jpg"], 2, "images and Parquet files"),
        (["0.tar", "0.tar.gz"], 2, "'0.tar.gz' are not read"),
        (["0.tar", "more/1.tar"], 2, r"not read.*'more/\*\.tar'"),
        (["README.md", "train-0.tar", "test-0.tar"], 4, "splits train, test, and all are read"),
    ],
)
def test_what_is_passed_over_or_merged_is_warned_of(names, samples, warning):
    with pytest.warns(UserWarning, match=warning):
        assert count(names) == samples


def test_a_pattern_needs_no_ending():
    assert count(["train-0.tar", "train-1.tar", "test-0.tar", "test.jpg"], "train-*") == 4
    with pytest.raises(T.ParameterError, match=r"test\.jpg.*only tar shards"):
        pixelmill.stats("data/test*")
    with pytest.raises(FileNotFoundError):
        pixelmill.stats("data/val*")
