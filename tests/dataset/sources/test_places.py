"""Every source gives from a zip archive, a bucket and a web server what it gives from a folder."""

import copy
import json
import multiprocessing
import pickle
import subprocess
import sys
import threading
import time
import warnings

import pytest
from servers import S3_KINDS, s3_server, web_server
from source_files import PHOTO, every_layout, put, zipped
from support import all_bytes, assert_same

from pixelmill import dataset as ds
from pixelmill import serialization
from pixelmill import transforms as T
from pixelmill.dataset.sources import many_files

SOURCES = {
    "ImageFolder": lambda top: ds.ImageFolder(f"{top}/classes"),
    "Table": lambda top: ds.Table(f"{top}/table/train.csv", columns=["caption"]),
    "Coco": lambda top: ds.Coco(f"{top}/coco/val", f"{top}/coco/annotations/instances_val.json"),
    "Yolo": lambda top: ds.Yolo(f"{top}/yolo/data.yaml"),
    "Yolo list": lambda top: ds.Yolo(f"{top}/yolo/data.yaml", "val"),
    "Voc": lambda top: ds.Voc(f"{top}/voc"),
    "MaskFolder": lambda top: ds.MaskFolder(
        f"{top}/voc/JPEGImages", f"{top}/voc/SegmentationClass"
    ),
    "Cifar10": lambda top: ds.Cifar10(f"{top}/published", "test"),
    "Cifar100": lambda top: ds.Cifar100(f"{top}/published", "test"),
    "Mnist": lambda top: ds.Mnist(f"{top}/published", "test"),
}
NEED_A_LISTING = ["ImageFolder", "Yolo", "Voc", "MaskFolder"]


@pytest.fixture(scope="module")
def top(tmp_path_factory):
    folder = every_layout(tmp_path_factory.mktemp("places") / "data")
    zipped(folder)
    return folder


@pytest.fixture(scope="module")
def server(top):
    with web_server(top.parent) as running:
        yield running


def samples(source, top):
    data = SOURCES[source](top)
    found = list(data.map(T.Decode()) if "path" in data.spec else data)
    assert len(found) == 3
    for sample in found:
        sample["path"] = sample.get("path", "").removeprefix(str(top))
    return [found, list(data.classes), dict(getattr(data, "mended", {})), data.sample_fingerprint()]


@pytest.mark.parametrize("source", SOURCES)
def test_a_zip_gives_what_its_folder_gives(top, source):
    assert_same(samples(source, f"{top}.zip/data"), samples(source, top))


@pytest.mark.heavy
@pytest.mark.parametrize("source", SOURCES)
def test_a_web_server_gives_what_its_folder_gives(top, server, source):
    expected = samples(source, top)
    assert_same(samples(source, f"{server.url}/data.zip/data"), expected)
    if source in NEED_A_LISTING:
        with pytest.raises(T.PixelmillError, match="list"):
            samples(source, f"{server.url}/data")
    else:
        assert_same(samples(source, f"{server.url}/data"), expected)


@pytest.mark.heavy
def test_names_that_a_url_must_escape_keep_their_labels(tmp_path):
    names = ["my%20cat", "my cat", "cat#1", "cat?", "100%"]
    files = {f"set #1/images/{name}.jpg": PHOTO for name in names}
    files |= {f"set #1/labels/{name}.txt": f"{n} .5 .5 .5 .5" for n, name in enumerate(names)}
    files["data.yaml"] = "path: 'set #1'\ntrain: 'a#.txt'\nnc: 5"
    with web_server(tmp_path) as server:
        lines = [f"./images/{name}.jpg" for name in names]
        lines.append(f"{server.url}/set%20%231/images/cat%231.jpg")
        put(tmp_path, {**files, "set #1/a#.txt": "\n".join(lines)})
        data = ds.Yolo(f"{server.url}/data.yaml")
        assert [sample["labels"].tolist() for sample in data] == [[0], [1], [2], [3], [4], [2]]


@pytest.mark.heavy
def test_a_parquet_file_on_a_web_server_may_name_such_files(tmp_path):
    import pyarrow as pa
    import pyarrow.parquet as pq

    files = {"my%20cat.jpg": b"a", "my cat.jpg": b"b", "cat#1.jpg": b"c"}
    put(tmp_path, files)
    pq.write_table(pa.table({"file": list(files)}), tmp_path / "a.parquet")
    with web_server(tmp_path) as server:
        data = ds.Parquet(f"{server.url}/a.parquet", image="file")
        assert [sample["image"] for sample in data] == [b"a", b"b", b"c"]


@pytest.mark.heavy
@pytest.mark.parametrize("source", ["Table", "Coco", "Yolo list"])
def test_failing_replies_change_nothing(top, source):
    with web_server(top.parent) as server:
        server.fail_one_in(5)
        assert_same(samples(source, f"{server.url}/data"), samples(source, top))
        assert any(request.status >= 429 for request in server.seen)


@pytest.mark.heavy
@pytest.mark.parametrize("kind", S3_KINDS)
def test_a_bucket_gives_what_its_folder_gives(top, kind):
    with s3_server(kind) as bucket:
        for url in (bucket.upload(top), f"{bucket.upload(f'{top}.zip')}/data"):
            for source in SOURCES:
                assert_same(samples(source, url), samples(source, top))


def test_slow_files_are_read_at_once_and_given_in_order():
    meeting = threading.Barrier(8, timeout=30)

    def look(number):
        # The last eight wait for one another, and so cannot be read in turn.
        meeting.wait() if number >= 8 else time.sleep(0.001)
        return number

    assert list(many_files.map_files(look, range(16))) == list(range(16))


@pytest.mark.parametrize("source", ["Yolo", "Voc"])
def test_slow_label_files_are_read_on_other_threads(top, source, monkeypatch):
    expected, read, threads = samples(source, top), many_files.read_bytes, set()

    def slowly(path):
        threads.add(threading.current_thread())
        time.sleep(0.001)
        return read(path)

    monkeypatch.setattr(many_files, "read_bytes", slowly)
    monkeypatch.setattr(many_files, "_SLOW_LOOKS", 1)
    assert_same(samples(source, top), expected)
    assert len(threads) > 1


def naming(name):
    """Return files of each kind that name a good image, and then `name`."""
    images = [
        {"id": n, "file_name": one, "height": 40, "width": 60}
        for n, one in enumerate(["a.jpg", name])
    ]
    boxes = [{"id": 1, "image_id": 0, "category_id": 1, "bbox": [1, 1, 9, 9]}]
    coco = {"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "cat"}]}
    return {
        "a.jpg": PHOTO,
        "a.txt": "0 0.5 0.5 0.2 0.2",
        "t.csv": f"image,label\na.jpg,0\n{name},1\n",
        "coco.json": json.dumps(coco),
        "data.yaml": "train: train.txt\nnames: [cat]",
        "train.txt": f"a.jpg\n{name}\n",
    }


NAMING = {
    "Table": lambda top: ds.Table(f"{top}/t.csv"),
    "Coco": lambda top: ds.Coco(top, f"{top}/coco.json"),
    "Yolo": lambda top: ds.Yolo(f"{top}/data.yaml"),
}


def only_the_first_is_read(data):
    with warnings.catch_warnings(action="ignore"):
        assert data[0]["image"] == PHOTO
    with pytest.raises(T.DataError) as caught:
        data[1]
    return str(caught.value)


@pytest.mark.parametrize("source", NAMING)
@pytest.mark.parametrize("name", ["{}/private.jpg", "../private.jpg", "file://{}/private.jpg"])
@pytest.mark.parametrize("place", ["zip", pytest.param("web", marks=pytest.mark.heavy)])
def test_zipped_and_remote_data_lead_to_no_local_file(tmp_path, source, name, place):
    put(tmp_path, {"private.jpg": PHOTO})
    put(tmp_path / "data", naming(name.format(tmp_path)))
    if place == "zip":
        only_the_first_is_read(NAMING[source](zipped(tmp_path / "data", inside=True)))
        return
    with web_server(tmp_path / "data") as server:
        only_the_first_is_read(NAMING[source](server.url))


@pytest.mark.parametrize("source", NAMING)
def test_a_url_in_a_file_is_not_fetched_unasked(tmp_path, source):
    put(tmp_path / "other", {"b.jpg": PHOTO})
    with web_server(tmp_path / "other") as server:
        put(tmp_path, naming(f"{server.url}/b.jpg?sig=hush"))
        assert "hush" not in only_the_first_is_read(NAMING[source](tmp_path))
        assert not server.seen


@pytest.mark.heavy
def test_a_table_fetches_urls_on_request_and_keeps_its_login_to_its_own_server(tmp_path):
    put(tmp_path / "other", {"b.jpg": b"b"})
    with web_server(tmp_path / "own") as own, web_server(tmp_path / "other") as other:
        own.login, other.query = "me:hush", "sig=hush"
        rows = ["a.jpg", f"{other.url}/b.jpg?sig=hush", f"{other.url}/lost.jpg?sig=hush"]
        put(tmp_path / "own", {"a.jpg": b"a", "t.csv": "\n".join(["image", *rows])})
        data = ds.Table(own.url.replace("//", "//me:hush@") + "/t.csv", urls=True)
        assert [data[row]["image"] for row in (0, 1)] == [b"a", b"b"]
        assert [data[row]["path"] for row in (0, 1)] == [f"{own.url}/a.jpg", f"{other.url}/b.jpg"]
        with pytest.raises(T.DataError, match=r"lost\.jpg") as caught:
            data[2]
        assert "hush" not in str(caught.value)
        assert not any("authorization" in request.headers for request in other.seen)


@pytest.mark.heavy
@pytest.mark.parametrize("source", SOURCES)
def test_no_secret_is_kept_or_shown(top, source, tmp_path, cache_folder):
    with web_server(top.parent) as server:
        server.login = "me:hush"
        data = SOURCES[source](server.url.replace("//", "//me:hush@") + "/data.zip/data")
        loader = ds.Loader(data, 0)
        first = next(iter(loader))
        with pytest.warns(UserWarning, match="saved without its password") as warned:
            serialization.save(data.shuffle(), tmp_path / "saved.json")
        texts = [data, first.get("path"), loader.state_dict(), [str(w.message) for w in warned]]
        files = (tmp_path / "saved.json").read_bytes() + all_bytes(cache_folder)
        assert b"hush" not in repr(texts).encode() + pickle.dumps(loader) + files
        for twin in (copy.deepcopy(data), pickle.loads(pickle.dumps(data))):
            assert twin == data
            assert_same(twin[0], data[0])


def test_each_of_several_urls_loses_its_secrets():
    data = ds.Tar(["http://127.0.0.1/a.tar?sig=hush::http://me:hush@127.0.0.1/b.tar"])
    with pytest.warns(UserWarning, match="saved without"):
        assert data.to_json()["shards"] == ["http://127.0.0.1/a.tar::http://127.0.0.1/b.tar"]
    assert "hush" not in repr([data, pickle.dumps(data)])


@pytest.mark.heavy
def test_a_child_gets_a_secret_and_a_stranger_is_told_that_it_is_missing(top):
    with web_server(top.parent) as server:
        server.query = "sig=hush"
        data = ds.ImageFolder(f"{server.url}/data.zip/data/classes?sig=hush")
        child = multiprocessing.get_context("spawn").Process(target=len, args=(data,))
        child.start()
        child.join()
        assert child.exitcode == 0
    load = [sys.executable, "-c", "import pickle, sys; pickle.load(sys.stdin.buffer)"]
    stranger = subprocess.run(load, input=pickle.dumps(data), capture_output=True, check=True)
    assert b"pickled without its password or query" in stranger.stderr


@pytest.mark.parametrize(
    "make", [lambda url: ds.Tar([url, 3]), lambda url: ds.ImageFolder([url]), ds.Stream]
)
def test_a_refused_argument_is_shown_without_its_secrets(make):
    with pytest.raises(T.ParameterError, match=r"'http://127\.0\.0\.1/a\.tar'") as caught:
        make("http://me:hush@127.0.0.1/a.tar?sig=hush")
    assert "hush" not in str(caught.value)
