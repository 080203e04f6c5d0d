"""Tar's kept index, its gzipped shards, its JSON and the counts that datasets publish."""

import gzip
import io
import json
import pickle
import random
import tarfile

import pytest
from source_files import shard

from pixelmill import dataset as ds
from pixelmill import transforms as T
from pixelmill.dataset.sources import tar_indexing, tar_shard

pytestmark = pytest.mark.usefixtures("cache_folder")
COUNTS = {"0.tar": 2, "1.tar": 3, "2.tar": 1}
KEYS = ["0_0", "0_1", "1_0", "1_1", "1_2", "2_0"]
PUBLISHED = {
    "open_clip": {"sizes.json": COUNTS},
    "timm": {
        "_info.json": {
            "splits": {"train": {"filenames": [*COUNTS], "shard_lengths": [*COUNTS.values()]}}
        }
    },
    "wids": {
        "shardindex.json": {"shardlist": [{"url": k, "nsamples": n} for k, n in COUNTS.items()]}
    },
    "img2dataset": {f"{k[0]}_stats.json": {"count": 9, "successes": n} for k, n in COUNTS.items()},
}


@pytest.fixture
def shards(tmp_path):
    for name, count in COUNTS.items():
        shard(tmp_path / name, {f"{name[0]}_{n}.jpg": b"image" for n in range(count)})
    return tmp_path


@pytest.fixture
def indexed(monkeypatch):
    """The names of the shards that have been indexed. Any local dataset counts as large."""
    names = []

    def index(location, *arguments):
        names.append(location.rpartition("/")[2])
        return tar_indexing.index_shard(location, *arguments)

    monkeypatch.setattr(tar_shard, "index_shard", index)
    monkeypatch.setattr("pixelmill.dataset.sources.tar._MANY", 1)
    return names


def publish(root, files):
    for name, content in files.items():
        (root / name).write_text(json.dumps(content))


def test_only_new_and_changed_shards_are_indexed(shards, indexed):
    assert [sample["key"] for sample in ds.Tar(shards)] == KEYS
    shard(shards / "2.tar", {"new.jpg": b"image"})
    assert [sample["key"] for sample in ds.Tar(shards)] == [*KEYS[:-1], "new"]
    assert sorted(indexed) == [*COUNTS, "2.tar"]


@pytest.mark.parametrize("writer", PUBLISHED)
def test_with_published_counts_opening_reads_no_shard(shards, indexed, writer):
    publish(shards, PUBLISHED[writer])
    data = ds.Tar(shards)
    assert (len(data), bool(data.sample_fingerprint()), indexed) == (6, True, [])
    assert (data[3]["key"], indexed) == ("1_1", ["1.tar"])
    assert list(data) == list(ds.Tar(shards, scan=True)) == list(pickle.loads(pickle.dumps(data)))


@pytest.mark.parametrize("content", [[1], {"splits": 3}, {"0.tar": 2}, dict.fromkeys(COUNTS, -1)])
def test_a_file_about_something_else_is_passed_over(shards, indexed, content):
    publish(shards, {"sizes.json": content})
    assert len(ds.Tar(shards)) == 6


def test_a_huge_dataset_is_held_in_parts(tmp_path, indexed, monkeypatch):
    files = {f"{'k' * n}.{end}": b"%d" % n for n in range(1, 9) for end in ("jpg", "cls", "txt")}
    shard(tmp_path / "a.tar", files | {"kkkkk.cls": b"five"})
    publish(tmp_path, {"sizes.json": {"a.tar": 8}})
    monkeypatch.setattr("pixelmill.dataset.sources.tar_index._MOST_HELD", 6)
    monkeypatch.setattr("pixelmill.dataset.sources.tar_index._PART", 3)
    data = ds.Tar(tmp_path)
    for n in 8, 1, 4, 7, 6, 3, 2, 8:
        assert [data[n - 1][name] for name in ("key", "label", "text")] == ["k" * n, n, str(n)]
    with pytest.raises(T.DataError, match="five"):
        data[4]
    assert indexed == ["a.tar"]


def test_a_state_from_before_counts_were_used_still_loads(shards, indexed):
    def loader():
        return ds.Loader(ds.Tar(shards).shuffle().batch(2))

    next(iter(old := loader()))
    state = {key: old.state_dict()[key] for key in ("epoch", "position", "seed", "data")}
    publish(shards, {"sizes.json": COUNTS})
    (new := loader()).load_state_dict(state)
    assert [batch["key"] for batch in new] == [batch["key"] for batch in loader()][1:]


def test_a_wrong_count_is_never_skipped(shards, indexed):
    publish(shards, {"sizes.json": COUNTS | {"1.tar": 2}})
    with pytest.raises(T.ParameterError, match=r"1\.tar' has 3 samples.*sizes\.json' says 2.*scan"):
        list(ds.Loader(ds.Tar(shards).batch(2), on_error="skip"))
    assert len(ds.Tar(shards, scan=True)) == 6


def test_a_shard_that_is_published_as_empty_is_looked_at(shards, indexed):
    publish(shards, {"sizes.json": COUNTS | {"1.tar": 0}})
    with pytest.raises(T.ParameterError, match=r"1\.tar' has 3 samples.*says 0"):
        len(ds.Tar(shards))
    shard(shards / "1.tar", {})
    assert len(ds.Tar(shards)) == 3


def test_a_shard_that_changes_between_its_parts_is_noticed(shards, indexed, monkeypatch):
    publish(shards, {"sizes.json": COUNTS})
    monkeypatch.setattr("pixelmill.dataset.sources.tar_index._MOST_HELD", 2)
    monkeypatch.setattr("pixelmill.dataset.sources.tar_index._PART", 1)
    data = ds.Tar(shards)
    assert data[2]["key"] == "1_0"
    (shards / "1.tar").chmod(0o600)
    assert data[3]["key"] == "1_1"
    shard(shards / "1.tar", {f"other{n}.jpg": b"image" for n in range(3)})
    with pytest.raises(OSError, match="has changed"):
        data[4]


@pytest.mark.parametrize("name", ["a.tar.gz", "a.tgz", "a.tar"])
def test_a_gzipped_shard(shards, tmp_path_factory, name):
    path, plain = tmp_path_factory.mktemp("packed") / name, (shards / "1.tar").read_bytes()
    path.write_bytes(gzip.compress(plain[:700]) + gzip.compress(plain[700:]))  # as bgzip does
    assert [(one["key"], one["image"]) for one in ds.Tar(path.parent)] == [
        (key, b"image") for key in KEYS[2:5]
    ]
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(T.DataError, match="cannot be unpacked"):
        len(ds.Tar(path))


def test_a_gzipped_bomb(tmp_path, monkeypatch):
    monkeypatch.setattr("pixelmill.dataset.storage.store.UNPACKED_BYTES", 1 << 20)
    (tmp_path / "a.tgz").write_bytes(gzip.compress(bytes(4 << 20)))
    with pytest.raises(T.DataError, match="unpack to 2,097,152 or more"):
        len(ds.Tar(tmp_path))


def test_json_is_parsed_when_asked(tmp_path):
    texts = {"a": b'\xef\xbb\xbf{"size": [1, Infinity]}', "b": b"{"}
    files = {f"{k}.{end}": text for k, text in texts.items() for end in ("jpg", "json", "m.json")}
    shard(tmp_path / "a.tar", files)
    assert ds.Tar(tmp_path)[0]["json"] == texts["a"]
    data = ds.Tar(tmp_path, parse_json=True)
    assert data[0]["json"] == data[0]["m.json"] == {"size": [1, float("inf")]}
    with pytest.raises(T.DataError, match=r"b\.jpg.*its \.json is not JSON"):
        data[1]


def test_the_quick_reader_of_headers_agrees_with_tarfile(tmp_path, monkeypatch):
    rng, path, quick = random.Random(0), tmp_path / "a.tar", 0
    for _ in range(60):
        stem = rng.choice(["", "", "", "./", "d/", "d.e/", "_", ".h/", "é", "x" * 95, "a//"])
        ends = rng.sample(["jpg", "cls", "txt", "seg.png", "JSON", "PNG"], rng.randint(1, 3))
        kind = rng.choice([tarfile.PAX_FORMAT, tarfile.GNU_FORMAT])
        with tarfile.open(path, "w", format=kind) as archive:
            for name in (f"{stem}{n}.{end}" for n in range(4) for end in ends):
                content = rng.choice([b"7", b" 12\n"] * 9 + [b"", b"-1", b"x" * 600])
                member = tarfile.TarInfo(name)
                member.size, member.mtime = len(content), rng.choice([1, 1.5])
                if rng.random() < 0.98:
                    archive.addfile(member, io.BytesIO(content))
        with path.open("rb") as file:
            quick += bool(tar_indexing.read_uniform(file, 2048))
        found = tar_indexing.index_shard(str(path), "", None)
        with monkeypatch.context() as patch:
            patch.setattr(tar_indexing, "read_uniform", lambda *_: None)
            assert repr(found) == repr(tar_indexing.index_shard(str(path), "", None))
    assert 15 < quick < 50
