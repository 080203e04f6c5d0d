"""Whatever is done to an archive, a dataset's notes or the cache, nothing is misread."""

import gzip
import io
import json
import zipfile
from contextlib import suppress

import pytest
from fuzzing import damaged, fuzz, mutated
from source_files import put, shard

from pixelmill import dataset as ds
from pixelmill import transforms as T
from pixelmill.dataset import storage

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.usefixtures("cache_folder")]
FILES = {f"{'ab'[n % 2]}/{n}.jpg": b"image %d " % n * 9 for n in range(4)}


def outcome(source, *, checked=True):
    """Read all samples. If the format is `checked` by a checksum, each must be a true one."""
    images = []
    with suppress(T.PixelmillError):
        for row in range(min(len(source), 20)):
            with suppress(T.DataError):
                images.append(source[row]["image"])
    assert not checked or set(images) <= set(FILES.values())
    return "read" if len(images) == len(FILES) else "refused"


def check(path, make, source, rounds=60, **options):
    def judge(content):
        path.write_bytes(content)
        return outcome(source(), **options)

    assert judge(path.read_bytes()) == "read"
    return fuzz(path.name, rounds, make, judge)


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2])
def test_zip(tmp_path, method):
    with zipfile.ZipFile(path := tmp_path / f"{method}.zip", "w", method) as archive:
        for name, content in FILES.items():
            archive.writestr(zipfile.ZipInfo(name), content, method)
    backwards = path.read_bytes()[::-1]  # the directory is at the end
    assert check(path, lambda rng: damaged(backwards, rng)[::-1], lambda: ds.ImageFolder(path), 40)[
        "refused"
    ]


def test_gzip(tmp_path):
    shard(tmp_path / "plain", FILES)
    good = gzip.compress((tmp_path / "plain").read_bytes(), mtime=0)
    (path := tmp_path / "a.tgz").write_bytes(good)
    assert check(path, lambda rng: damaged(good, rng, 20), lambda: ds.Tar(path))["refused"]


@pytest.mark.parametrize(
    ("name", "notes"),
    [
        ("sizes.json", {"a.tar": 4, "b.tar": 1}),
        ("_info.json", {"splits": {"train": {"filenames": ["a.tar"], "shard_lengths": [4]}}}),
        ("shardindex.json", {"shardlist": [{"url": "a.tar", "nsamples": 4}]}),
        ("a_stats.json", {"count": 5, "successes": 4}),
    ],
)
def test_published_counts(tmp_path, monkeypatch, name, notes):
    monkeypatch.setattr("pixelmill.dataset.sources.tar._MANY", 1)
    shard(tmp_path / "a.tar", FILES)
    (path := tmp_path / name).write_text(json.dumps(notes))
    found = check(
        path, lambda rng: json.dumps(mutated(notes, rng)).encode(), lambda: ds.Tar(tmp_path), 30
    )
    assert found.keys() == {"read", "refused"}


def test_a_readme(tmp_path):
    label = {"name": "label", "dtype": {"class_label": {"names": {"0": "a", "1": "b"}}}}
    files = [{"split": "train", "path": ["[a-b]/*.jp?"]}]
    card = {
        "configs": [{"config_name": "x", "data_dir": "", "data_files": files, "features": [label]}],
        "dataset_info": {"config_name": "x", "splits": [{"name": "train", "num_examples": 4}]},
    }

    def make(rng):
        text = f"---\n{json.dumps(mutated(card, rng))}\n---\n".encode()
        return damaged(text, rng) if rng.random() < 0.5 else text

    put(tmp_path, {**FILES, "README.md": f"---\n{json.dumps(card)}\n---\n"})
    assert check(tmp_path / "README.md", make, lambda: ds.HuggingFace(tmp_path), 100)["refused"]


@pytest.mark.parametrize("files", [{"split": {}, "path": "*"}, {"train": "[z-a]/*.jpg"}])
def test_a_readme_with_a_split_or_a_range_that_is_none(tmp_path, files):
    card = {"configs": [{"config_name": "x", "data_files": [files]}]}
    put(tmp_path, {**FILES, "README.md": f"---\n{json.dumps(card)}\n---\n"})
    with pytest.raises(T.PixelmillError):
        len(ds.HuggingFace(tmp_path))


def test_kept_indexes(tmp_path, cache_folder):
    shard(tmp_path / "a.tar", FILES)
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.write(tmp_path / "a.tar", "a.tar")

    def judge(case):
        path, content = case
        path.write_bytes(content)
        storage.access._archives.clear()
        return outcome(ds.Tar(tmp_path / "a.zip/a.tar"))

    len(ds.Tar(tmp_path / "a.zip/a.tar"))
    good = {path: path.read_bytes() for path in sorted(cache_folder.glob("indexes/*/*"))}
    assert len(good) == 2

    def make(rng):
        path = rng.choice(list(good))
        return path, damaged(good[path], rng)

    assert fuzz("indexes", 60, make, judge).keys() == {"read"}


@pytest.mark.heavy
@pytest.mark.parametrize("kind", ["none", "snappy", "zstd", "arrow"])
def test_files_of_columns(tmp_path, kind, monkeypatch):
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    monkeypatch.setattr("pixelmill.dataset.sources.parquet_file._LEAST_PACKED_VALUE", 0)
    images = [{"bytes": content, "path": name} for name, content in FILES.items()]
    table, file = pa.table({"image": images, "label": range(4)}), io.BytesIO()
    if kind == "arrow":
        with pa.ipc.new_stream(file, table.schema) as stream:
            stream.write_table(table, 2)
    else:
        options = {"use_dictionary": kind != "none", "write_page_index": True}
        pq.write_table(table, file, 2, compression=kind, **options)
    good, path = file.getvalue(), tmp_path / f"{kind}.{'arrow' if kind == 'arrow' else 'parquet'}"
    path.write_bytes(good)
    make, source = lambda rng: damaged(good, rng), lambda: ds.HuggingFace(tmp_path)
    assert check(path, make, source, 100, checked=False)["refused"]
