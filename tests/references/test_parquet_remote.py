"""`Parquet` and `HuggingFace` in zip archives, on servers and on the Hub."""

import pickle
import shutil
import subprocess
import sys
import threading
import warnings
import zipfile

import pytest
from hf_data import CLASSES, photo, photo_set, write_files, write_new, write_old, write_table
from hub_mock import TOKEN, serve_hub
from servers import S3_KINDS, s3_server, web_server
from support import all_bytes, assert_same

import pixelmill.dataset as ds
import pixelmill.transforms as T
from pixelmill import serialization
from pixelmill.dataset import storage

pytestmark = [pytest.mark.heavy, pytest.mark.usefixtures("cache_folder")]

pytest.importorskip("pyarrow")
from pixelmill.dataset.sources import columnar, held  # noqa: E402

PARQUET = ["new", "old", "zstd"]
LAYOUTS = [*PARQUET, "saved", "tar", "classes", "metadata"]
TRAIN = [T.Decode(), T.RandomResizedCrop(24), T.RandomHorizontalFlip()]
# The photos' numbers, in the order of a folder of classes.
ORDER = sorted(range(24), key=lambda n: n % 3)
SHARDS = "data/train-{00000..00001}-of-00002.parquet"


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """A repository of the same samples in each of the `LAYOUTS`."""
    import webdataset

    root, whole = tmp_path_factory.mktemp("repositories"), photo_set(24, True).select(ORDER)
    for n in range(2):
        part, name = whole.shard(2, n).flatten_indices(), f"data/train-0000{n}-of-00002.parquet"
        write_new(part, root / "new" / name, 5)
        write_old(part, root / "old" / name, 5)
        write_table(part.data.table, root / "zstd" / name, compression="zstd", row_group_size=5)
    whole.save_to_disk(root / "saved", num_shards=2)
    files = {f"train/{CLASSES[n % 3]}/{n:03}.jpg": photo(n, True) for n in ORDER}
    write_files(root / "classes", files)
    rows = "".join(f"{name[6:]},{n % 3}\n" for name, n in zip(files, ORDER, strict=True))
    write_files(root / "metadata", {**files, "train/metadata.csv": f"file_name,label\n{rows}"})
    (root / "tar").mkdir()
    with webdataset.TarWriter(str(root / "tar/train-0.tar")) as writer:
        for n in ORDER:
            writer.write({"__key__": str(n), "jpg": photo(n, True), "cls": n % 3})
    return root


@pytest.fixture(autouse=True)
def _nothing_held():
    held.forget()


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with serve_hub(monkeypatch, tmp_path) as hub:
        yield hub


@pytest.fixture(scope="module", params=S3_KINDS)
def s3(request):
    with s3_server(request.param) as server:
        yield server


def chain(source, **order):
    return source.shuffle(**order).map(TRAIN).select("image", "label", "index").batch(8)


def epoch(source, **order):
    with ds.Loader(chain(source, **order), workers=2) as loader:
        return list(loader)


def assert_as_folder(root, source, **order):
    assert_same(epoch(source, **order), epoch(ds.ImageFolder(root / "classes/train"), **order))


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*.parquet"))


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize("layout", ["new", "old", "saved"])
def test_in_a_zip_archive(root, tmp_path, layout, method):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", method, compresslevel=1) as archive:
        for path in (root / layout).rglob("*"):
            archive.write(path, path.relative_to(root))
    assert_as_folder(root, ds.HuggingFace(tmp_path / "a.zip" / layout))
    with web_server(tmp_path) as server:
        assert_as_folder(root, ds.HuggingFace(f"{server.url}/a.zip/{layout}"))
    if layout in PARQUET:
        assert_as_folder(root, ds.Parquet(tmp_path / "a.zip"))


@pytest.mark.parametrize("layout", ["new", "old", "saved", "metadata"])
def test_in_a_bucket(root, s3, layout):
    url = s3.upload(root / layout)
    assert_as_folder(root, ds.HuggingFace(url))
    if layout in PARQUET:
        assert_as_folder(root, ds.Parquet(f"{url}/data/train-*.parquet"))


@pytest.mark.parametrize("layout", PARQUET)
def test_on_a_web_server_that_fails_one_reply_in_five(root, layout):
    with web_server(root) as server:
        server.fail_one_in(5)
        assert_as_folder(root, ds.Parquet(f"{server.url}/{layout}/{SHARDS}"))
        assert 503 in {one.status for one in server.seen}


@pytest.mark.parametrize("order", [{}, {"window": 8, "lanes": 2}])
@pytest.mark.parametrize("layout", PARQUET)
def test_an_epoch_downloads_the_data_once_and_the_next_nothing(root, layout, order):
    with web_server(root) as server:
        url = f"{server.url}/{layout}/{SHARDS}"
        assert_as_folder(root, ds.Parquet(url), **order)
        assert (sent := server.sent) < 1.1 * size_of(root / layout)
        held.forget()
        assert_as_folder(root, ds.Parquet(url), **order)
        assert server.sent - sent < 100


@pytest.mark.parametrize("layout", PARQUET)
def test_without_a_cache_folder_no_group_is_fetched_for_each_sample(root, monkeypatch, layout):
    monkeypatch.setenv("PIXELMILL_CACHE", str(root / "tar/train-0.tar/cache"))
    with web_server(root) as server:
        assert_as_folder(root, ds.Parquet(f"{server.url}/{layout}/{SHARDS}"))
        assert server.sent < 3 * size_of(root / layout)


def test_a_remote_file_that_changes_ends_the_run(root, tmp_path):
    path = write_new(photo_set(4, True), tmp_path / "a.parquet")
    with web_server(tmp_path) as server:
        data = ds.Parquet(f"{server.url}/a.parquet")
        assert len(data) == 4
        write_new(photo_set(4, True, first=4), path)
        with pytest.raises(storage.StorageError, match="has changed"):
            list(ds.Loader(data, on_error="skip"))


def test_remote_data_leads_to_no_local_file(tmp_path):
    local = write_files(tmp_path, {"a.jpg": photo(0)}) / "a.jpg"
    write_table({"file": ["a.jpg", str(local)]}, tmp_path / "a.parquet")
    with web_server(tmp_path) as server:
        data = ds.Parquet(f"{server.url}/a.parquet", image="file")
        assert data[0]["image"] == photo(0)
        with pytest.raises(T.DataError, match="to a file of this machine"):
            data[1]


@pytest.mark.filterwarnings("ignore:.*is saved without")
def test_a_signed_url_stays_secret(root, tmp_path, cache_folder):
    with web_server(root) as server:
        server.query = "key=hushhush"
        data = ds.Parquet(f"{server.url}/new/{SHARDS}?key=hushhush")
        assert_as_folder(root, data)
        serialization.save(data, tmp_path / "a.json")
        assert "hushhush" not in repr([data, data[0], ds.Loader(data).state_dict()])
    assert b"hushhush" not in (tmp_path / "a.json").read_bytes() + all_bytes(cache_folder)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_on_a_hub_that_fails_one_reply_in_five(root, hub, layout):
    hub.commit("o/birds", root / layout)
    hub.fail_every = 5
    assert_as_folder(root, data := ds.HuggingFace("o/birds"))
    assert data.classes == ([] if layout in ("tar", "metadata") else CLASSES)


@pytest.mark.parametrize("layout", ["new", "old"])
def test_the_hub_is_asked_once_for_each_file(root, hub, layout):
    hub.commit("o/birds", root / layout)
    assert_as_folder(root, ds.HuggingFace("o/birds"))
    assert hub.count("resolve") == 2
    assert_as_folder(root, ds.Parquet("hf://datasets/o/birds/data/*.parquet"))


def test_revisions_and_the_hubs_conversion(root, hub):
    content = (root / "new/data/train-00000-of-00002.parquet").read_bytes()
    first = hub.commit("o/birds", root / "new")
    hub.commit("o/birds", {"birds.py": b"raise SystemExit"})
    hub.commit("o/birds", {"small/test/0000.parquet": content}, "refs/convert/parquet")
    assert len(ds.HuggingFace("o/birds", revision=first)) == 24
    with pytest.raises(T.ParameterError, match=r"Scripts are not run.*refs/convert/parquet"):
        len(ds.HuggingFace("o/birds"))
    converted = ds.HuggingFace("o/birds", "test", revision="refs/convert/parquet")
    assert [sample["image"] for sample in converted] == [photo(n, True) for n in ORDER[:12]]
    with pytest.raises(storage.StorageError, match="RevisionNotFound"):
        len(ds.HuggingFace("o/birds", revision="v2"))
    with pytest.raises(storage.StorageError, match="Check the dataset's name"):
        len(ds.HuggingFace("o/bird"))


def test_a_gated_data_set_is_read_in_another_process_and_resumed(root, hub, monkeypatch):
    hub.commit("o/birds", root / "old", access="gated")
    with pytest.raises(storage.StorageError, match="HF_TOKEN"):
        len(ds.HuggingFace("o/birds"))
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    expected = epoch(data := ds.HuggingFace("o/birds"), window=8, lanes=2)
    pickled = pickle.dumps(data)
    assert len(pickled) < 300
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer)[13]['path'])"
    child = subprocess.run([sys.executable, "-c", code], input=pickled, capture_output=True)
    assert child.stdout.decode().strip() == data[13]["path"]
    assert {one.authorization for one in hub.requests if one.kind == "cdn"} == {None}

    with ds.Loader(chain(data, window=8, lanes=2)) as loader:
        next(iter(loader))
        state = loader.state_dict()
    assert TOKEN not in repr([state, pickled])
    with ds.Loader(chain(ds.HuggingFace(root / "old"), window=8, lanes=2)) as loader:
        loader.load_state_dict(state)
        assert_same(list(loader), expected[1:])


def published(hub, tmp_path, counts):
    """Commit files with these numbers of rows, and a README with their sum."""
    for n, count in enumerate(counts):
        table = {"image": [photo(0)] * count, "label": [n] * count}
        write_table(table, tmp_path / f"repo/data/train-{n:05}-of-{len(counts):05}.parquet")
    readme = f"---\ndataset_info:\n  splits:\n  - {{name: train, num_examples: {sum(counts)}}}\n---"
    hub.commit("o/birds", write_files(tmp_path / "repo", {"README.md": readme}))
    return ds.HuggingFace("o/birds")


@pytest.mark.parametrize("even", [True, False])
def test_a_published_count_spares_opening_every_file(hub, tmp_path, even):
    counts = [3] * 11 + [2] * 19 if even else [1, 4] * 15
    data = published(hub, tmp_path, counts)
    assert len(data) == sum(counts)
    assert (hub.count("resolve") < 10) == even
    assert data.sample_fingerprint() == ds.HuggingFace(tmp_path / "repo").sample_fingerprint()
    labels = [n for n, count in enumerate(counts) for _ in range(count)]
    assert [data.columns_at_hand(row)["label"] for row in range(len(data))] == labels


def test_a_file_that_belies_the_published_count_ends_the_run(hub, tmp_path):
    data = published(hub, tmp_path, [2, 1, 3] + [2] * 27)
    with pytest.raises(storage.StorageError, match=r"README implies 2\. Read the files with"):
        list(ds.Loader(data, on_error="skip"))


def first_batch(data):
    with warnings.catch_warnings(record=True) as caught, ds.Loader(data.batch(2)) as loader:
        warnings.simplefilter("always")
        next(iter(loader))
    return " ".join(str(one.message) for one in caught)


def test_a_full_shuffle_that_would_be_slow_is_warned_of(hub, tmp_path, monkeypatch):
    table = {"image": [b"%d" % n for n in range(1200)]}
    plain = {"compression": "none", "use_dictionary": False, "write_page_index": True}
    write_table(table, tmp_path / "new/a.parquet", **plain)
    write_table(table, tmp_path / "old/a.parquet")
    hub.commit("o/birds", tmp_path / "new")
    cure = "Use shuffle(window=60)"
    assert f"the Hub limits their number. {cure}" in first_batch(
        ds.HuggingFace("o/birds").shuffle()
    )
    assert not first_batch(ds.HuggingFace("o/birds").shuffle(window=60))
    monkeypatch.setattr(columnar, "_SOON_FETCHED", 1000)
    with web_server(tmp_path) as server:
        assert not first_batch(ds.Parquet(f"{server.url}/new/a.parquet").shuffle())
        assert cure in first_batch(ds.Parquet(f"{server.url}/old/a.parquet").shuffle())
    assert not first_batch(ds.Parquet(tmp_path / "old").shuffle())
    monkeypatch.setenv("PIXELMILL_CACHE_GB", "0.000001")
    assert cure in first_batch(ds.Parquet(tmp_path / "old").shuffle())


def test_the_hubs_rate_limit_is_waited_out(root, hub):
    hub.commit("o/birds", root / "new")
    hub.rate_limit, hub.resolved = 5, 5
    threading.Timer(0.5, setattr, (hub, "rate_limit", None)).start()
    assert_as_folder(root, ds.HuggingFace("o/birds"))


@pytest.mark.parametrize("layout", ["old", "metadata"])
def test_processes_read_a_gated_data_set(root, hub, monkeypatch, layout):
    hub.commit("o/birds", root / layout, access="gated")
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    expected = epoch(ds.ImageFolder(root / "classes/train"))
    with ds.Loader(chain(data := ds.HuggingFace("o/birds")), processes=2) as loader:
        assert_same(list(loader), expected)
    assert TOKEN.encode() not in (sent := pickle.dumps(data.state_for_processes()))
    assert len(sent) < 6000


def test_each_file_has_its_own_path_for_the_crop_index(tmp_path):
    table = {"image": [photo(0, True), photo(1, True)], "other": [photo(2, True), photo(3, True)]}
    data = ds.Parquet(write_table(table, tmp_path / "a.parquet", compression="none"))
    crop = T.Pipeline([T.Decode(), T.RandomResizedCrop(8)])
    with ds.Loader(data.map(crop).map(crop, "other").batch(2)) as loader:
        assert len([*loader, *loader]) == 2
        assert loader.stats()["indexed_files"] == 4


def test_a_folder_that_spark_named_like_a_file(root, s3, tmp_path):
    shutil.copytree(root / "new/data", tmp_path / "out.parquet")
    assert_as_folder(root, ds.Parquet(f"{s3.upload(tmp_path)}/out.parquet"))
