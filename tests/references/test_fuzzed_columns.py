"""Damaged Parquet, Arrow and Hugging Face's descriptions give a clear error, and nothing worse."""

import itertools
import json
import random

import pytest
import yaml
from fuzzing import damaged, fuzz, mutated
from hf_data import photo, photo_set, write_files, write_new, write_old, write_table

import pixelmill.dataset as ds
import pixelmill.transforms as T

pytestmark = [pytest.mark.heavy, pytest.mark.filterwarnings("ignore::UserWarning")]


def outcome(source):
    try:
        list(itertools.islice(source, 50))
        return "read" if isinstance(source.classes, list) and source.spec else "wrong"
    except (T.DataError, T.ParameterError):
        return "refused"


def fuzz_file(name, rounds, path, make, source):
    def judge(content):
        path.write_bytes(content)
        return outcome(source())

    assert fuzz(name, rounds, make, judge).keys() == {"read", "refused"}


def damaged_at_an_end(content, rng):
    """Pages and messages start at a file's head, and a footer lies at its end."""
    if rng.random() < 0.5:
        return damaged(content, rng, rng.choice([60, 1500]))
    at = len(content) - rng.randrange(9, 2500)
    return content[:at] + damaged(content[at:], rng, 100)


def small_set(size):
    images = [{"bytes": random.Random(n).randbytes(size), "path": f"{n}.jpg"} for n in range(4)]
    others = {"text": ["a", None, "b" * 9000, "c"], "boxes": [[[1.0, 2]], [], None, [[3.0]]]}
    return photo_set(4, image=images, **others)


@pytest.mark.parametrize("kind", ["new", "old", "v2", "zstd"])
def test_fuzzed_parquet(tmp_path, kind):
    path = tmp_path / "a.parquet"
    if kind in ("new", "old"):
        write_new(small_set(40), path, 2) if kind == "new" else write_old(small_set(20_000), path)
    else:
        packing = {"v2": "none", "zstd": "zstd"}[kind]
        write_table(small_set(40).data.table, path, compression=packing, data_page_version="2.0")
    sound = path.read_bytes()
    fuzz_file(kind, 30, path, lambda rng: damaged_at_an_end(sound, rng), lambda: ds.Parquet(path))


@pytest.mark.parametrize("pattern", ["*.arrow", "state.json", "dataset_info.json"])
def test_fuzzed_saved_data_set(tmp_path, pattern):
    small_set(40).save_to_disk(tmp_path)
    (path,) = tmp_path.glob(pattern)
    sound = path.read_bytes()

    def make(rng):
        if pattern == "*.arrow" or rng.random() < 0.3:
            return damaged(sound, rng, 2500)
        return json.dumps(mutated(json.loads(sound), rng)).encode()

    fuzz_file(pattern, 30, path, make, lambda: ds.HuggingFace(tmp_path))


def test_fuzzed_readme(tmp_path):
    write_table({"image": [photo(0)], "label": [1]}, tmp_path / "data/a.parquet")
    files = [{"split": "train", "path": ["data/[a-c]*"]}]
    label = {"name": "label", "dtype": {"class_label": {"names": {"0": "a", "1": "b"}}}}
    info = {"features": [{"name": "image", "dtype": "image"}, label]}
    info["splits"] = [{"name": "train", "num_examples": 1}]
    facts = {"configs": [{"config_name": "a", "data_dir": ".", "data_files": files}]}
    facts["dataset_info"] = {"config_name": "a", **info}

    def make(rng):
        text = f"---\n{yaml.safe_dump(mutated(facts, rng))}---\n".encode()
        return damaged(text, rng) if rng.random() < 0.3 else text

    fuzz_file("README", 30, tmp_path / "README.md", make, lambda: ds.HuggingFace(tmp_path))


@pytest.mark.parametrize("ending", ["csv", "jsonl"])
def test_fuzzed_metadata(tmp_path, ending):
    write_files(tmp_path, {"a.jpg": photo(0), "b.jpg": photo(1)})
    row = {"file_name": "a.jpg", "label": 1, "mask_file_name": "b.jpg", "file_names": ["b.jpg"]}

    def make(rng):
        if ending == "csv":
            return damaged(b'file_name,label,text\na.jpg,1,"x, y"\nb.jpg,2.5,z\n', rng)
        text = "\n".join(map(json.dumps, mutated([row, dict(row)], rng))).encode()
        return damaged(text, rng) if rng.random() < 0.3 else text

    fuzz_file(ending, 30, tmp_path / f"metadata.{ending}", make, lambda: ds.HuggingFace(tmp_path))
