"""Sources on web servers and in buckets, as a training run meets them."""

import json
import multiprocessing
import os
import pickle
import random
import shutil
import subprocess
import sys
import time
import traceback
from itertools import chain, repeat

import pytest
from servers import S3_KINDS, SECRET, s3_server, web_server
from support import all_bytes, assert_same, encode, picture

from pixelmill import dataset as ds
from pixelmill import serialization
from pixelmill import transforms as T
from pixelmill.dataset import storage

pytestmark = [pytest.mark.heavy, pytest.mark.usefixtures("cache_folder")]
SHARDS = "plain/{0..3}.tar"
PHOTOS = [encode(picture(190 + n, 240 - n, seed=n), quality=98) for n in range(48)]
OPS = [T.Decode(), T.RandomResizedCrop(16, (0.1, 0.5)), T.RandomHorizontalFlip()]


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """The same samples in a folder, a zip, and plain and gzipped shards that webdataset wrote."""
    webdataset, root = pytest.importorskip("webdataset"), tmp_path_factory.mktemp("written")
    for name, pattern in ("plain", "%d.tar"), ("packed", "%d.tar.gz"):
        (root / name).mkdir()
        with webdataset.ShardWriter(f"{root}/{name}/{pattern}", maxcount=12, verbose=0) as writer:
            for n, photo in enumerate(PHOTOS):
                columns = {"jpg": photo, "cls": n // 16, "txt": f"née {n}", "json": {"n": [n]}}
                writer.write({"__key__": f"{n:02}", **columns})
    for n, photo in enumerate(PHOTOS):
        (root / f"photos/{n // 16}").mkdir(parents=True, exist_ok=True)
        (root / f"photos/{n // 16}/{n:02}.jpg").write_bytes(photo)
    rows = (f"photos/{n // 16}/{n:02}.jpg,{n // 16}\n" for n in range(len(PHOTOS)))
    (root / "table.csv").write_text("file,label\n" + "".join(rows))
    shutil.make_archive(root / "photos", "zip", root, "photos")
    shutil.make_archive(root / "shards", "zip", root, "plain")
    shutil.copytree(root / "plain", root / "counted")
    (root / "counted/sizes.json").write_text(json.dumps({f"{n}.tar": 12 for n in range(4)}))
    return root


@pytest.fixture
def web(written, tmp_path):
    with web_server(shutil.copytree(written, tmp_path / "served")) as server:
        yield server


def sources(root):
    yield ds.ImageFolder(f"{root}/photos.zip/photos")
    yield ds.Table(f"{root}/table.csv")
    yield ds.Tar(f"{root}/{SHARDS}")
    yield ds.Tar(f"{root}/packed/{{0..3}}.tar.gz")
    yield ds.Tar(f"{root}/counted/{{0..3}}.tar")
    yield ds.Tar(f"{root}/shards.zip/plain")


def test_reading_ahead_holds_little_until_a_reader_has_to_wait(tmp_path, monkeypatch):
    monkeypatch.setattr("pixelmill.dataset.storage.fetching._FIRST_BYTES", 4000)
    monkeypatch.setattr("pixelmill.dataset.storage.fetching._MOST_THREADS", 1)
    (tmp_path / "file").write_bytes(content := random.Random(0).randbytes(100_000))
    with web_server(tmp_path) as server:
        stamp = storage.status(url := f"{server.url}/file").stamp
        ahead = storage.ReadAhead(lambda row: [storage.Span(url, row * 1000, 1000, stamp)])

        def fetched(expected):
            for _ in range(3000):
                if len(server.seen) > expected:
                    break
                time.sleep(0.01)
            time.sleep(0.1)
            return len(server.seen) - 1

        ahead.ask(range(100))
        assert fetched(4) == 4
        server.delay = 0.02
        for row in range(30):
            ahead.reach([row])
            assert storage.read(url, row * 1000, 1000, stamp) == content[row * 1000 :][:1000]
        server.delay = 0
        assert fetched(38) >= 38
        assert len({one.headers["range"] for one in server.seen}) == len(server.seen)
        ahead.stop()


def test_runs_that_left_the_cache_folder_are_fetched_as_runs_again(tmp_path):
    (tmp_path / "file").write_bytes(content := random.Random(0).randbytes(40_000))
    with web_server(tmp_path) as server:
        stamp = storage.status(url := f"{server.url}/file").stamp
        spans = [storage.Span(url, row * 1000, 1000, stamp) for row in range(40)]
        for _ in range(2):
            storage.clear()  # as when another rank makes room
            server.seen.clear()
            ahead = storage.ReadAhead(lambda row: [spans[row]])
            ahead.ask(range(40), runs=True)
            ahead.reach(range(40))
            assert b"".join(storage.read(*span) for span in spans) == content
            ahead.stop()
            assert [one.headers["range"] for one in server.seen] == ["bytes=0-39999"]


def test_runs_that_will_be_read_are_the_last_to_make_room(tmp_path, cache_folder):
    (tmp_path / "file").write_bytes(bytes(4000))
    with web_server(tmp_path) as server:
        stamp = storage.status(url := f"{server.url}/file").stamp
        storage.read_run(url, 0, 4000, stamp)
        (run,) = cache_folder.glob("blocks/*/*/0-4000")
        os.utime(run, (0, 0))
        ahead = storage.ReadAhead(lambda row: [storage.Span(url, row * 1000, 1000, stamp)])
        ahead.ask(range(4), runs=True)
        ahead.reach(range(4))
        ahead.stop()
    assert run.stat().st_mtime > 0


def chain_of(source, window=None):
    return source.select(["image", "label", "index"]).shuffle(window=window).map(OPS).batch(8)


def epoch(source, window=None, **options):
    with ds.Loader(chain_of(source, window), **{"workers": 2} | options) as loader:
        return [{name: column.copy() for name, column in batch.items()} for batch in loader]


def check_pixels(written, found, windows=(None, 24)):
    expected = {window: epoch(ds.ImageFolder(written / "photos"), window) for window in windows}
    for source in found:
        for window, batches in expected.items():
            assert len(source) == len(PHOTOS)
            storage.clear()
            assert_same(epoch(source, window), batches)


def test_the_same_pixels_from_local_files(written):
    check_pixels(written, sources(written))


@pytest.mark.parametrize("fails", [False, True], ids=["sound", "one reply in five fails"])
def test_the_same_pixels_from_a_web_server(written, web, fails):
    if fails:
        web.fail_one_in(5)
    check_pixels(written, sources(web.url))
    assert ({429, 500, 503} <= {request.status for request in web.seen}) == fails


@pytest.fixture(scope="module", params=S3_KINDS)
def s3(request):
    with s3_server(request.param) as server:
        server.checks_keys = request.param != "moto"
        yield server


def test_the_same_pixels_from_a_bucket(written, s3, cache_folder):
    root = s3.upload(written)
    listed = [ds.ImageFolder(f"{root}/photos"), ds.Tar(f"{root}/plain")]
    check_pixels(written, [*sources(root), *listed, ds.Tar(f"{root}/packed/*.gz")], [24])
    assert SECRET.encode() not in pickle.dumps(listed) + all_bytes(cache_folder)


def test_an_object_in_a_bucket_changes_in_mid_run(written, s3):
    source = ds.ImageFolder(root := s3.upload(written / "photos"))
    assert len(source) == 48
    s3.client.put_object(Bucket=s3.bucket, Key=f"{root.split('/', 3)[3]}/0/03.jpg", Body=PHOTOS[4])
    with pytest.raises(OSError, match=r"03\.jpg has changed"):
        epoch(source, on_error="skip")


def test_a_bucket_refuses_a_wrong_key(written, s3, monkeypatch):
    if not s3.checks_keys:
        pytest.skip("moto takes any key")
    root = s3.upload(written / "plain")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
    with pytest.raises(OSError, match=r"refused.*AWS_SECRET_ACCESS_KEY") as caught:
        len(ds.Tar(root))
    assert "hunter2" not in str(caught.value)


def test_the_same_pixels_with_no_writable_folder(written, web, monkeypatch):
    monkeypatch.setenv("PIXELMILL_CACHE", f"{written}/table.csv/cache")
    monkeypatch.setattr(storage, "clear", lambda: None)
    check_pixels(written, sources(web.url))


@pytest.mark.parametrize("pattern", [SHARDS, "packed/{0..3}.tar.gz"])
def test_samples_are_those_that_webdataset_reads(written, pattern):
    import webdataset

    theirs = webdataset.WebDataset(f"{written}/{pattern}", shardshuffle=False).decode()
    names = {"key": "__key__", "image": "jpg", "label": "cls", "text": "txt", "json": "json"}
    assert list(ds.Tar(f"{written}/{pattern}", parse_json=True).select([*names])) == [
        {ours: sample[name] for ours, name in names.items()} for sample in theirs
    ]


def test_a_second_run_downloads_nothing(web):
    for first in True, False:
        web.seen.clear()
        epoch(ds.Tar(f"{web.url}/{SHARDS}"))
        assert (web.sent > 4) == first  # a byte of each shard tells its version


def test_a_second_epoch_of_a_table_downloads_nothing(web):
    with ds.Loader(chain_of(ds.Table(f"{web.url}/table.csv"))) as loader:
        list(loader)
        web.stop()
        assert sum(len(batch["label"]) for batch in loader) == 48


def test_published_counts_spare_the_shards(web):
    assert len(ds.Tar(f"{web.url}/counted/{{0..3}}.tar")) == 48
    assert not [request for request in web.seen if request.path.endswith(".tar")]


@pytest.mark.parametrize(
    ("missing", "lost"), [("photos/0/03.jpg", {3}), ("counted/1.tar", set(range(12, 24)))]
)
@pytest.mark.filterwarnings("ignore:.*skip")
def test_a_missing_object_is_a_bad_sample(web, missing, lost):
    (web.root / missing).unlink()
    source = list(sources(web.url))[1 if len(lost) == 1 else 4]
    with pytest.raises(T.DataError, match=f"{missing}.*No such file"):
        epoch(source)
    found = {int(n) for batch in epoch(source, on_error="skip") for n in batch["index"]}
    assert found == set(range(48)) - lost


@pytest.mark.parametrize("number", range(6))
@pytest.mark.parametrize("cause", ["refused", "server failed", "has changed"])
def test_what_ends_a_run_is_never_skipped(web, monkeypatch, number, cause):
    monkeypatch.setenv("PIXELMILL_RETRY_SECONDS", "0.05")
    source = list(sources(web.url))[number]
    epoch(source)
    storage.clear()
    if cause == "refused":
        web.faults = repeat(403)
    elif cause == "server failed":
        web.stop()
    else:
        for path in chain(
            web.root.glob("*.zip"), web.root.glob("*/*.tar*"), web.root.rglob("*.jpg")
        ):
            path.write_bytes(path.read_bytes() + bytes(512))
    with pytest.raises(OSError, match=cause):
        epoch(source, on_error="skip")


def test_a_kill_in_a_download_leaves_a_cache_that_works(written, web):
    web.faults, url = chain([None] * 14, repeat("stall")), f"{web.url}/{SHARDS}"
    code = f"from pixelmill import dataset as ds; len(ds.Tar({url!r}))"
    with subprocess.Popen([sys.executable, "-c", code]) as process:
        while len(web.seen) < 14 and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    web.faults = iter(())
    assert_same(epoch(ds.Tar(url)), epoch(ds.ImageFolder(written / "photos")))


def signed(web, path=SHARDS):
    web.login, web.query = "me:hunter2", "sig=hunter3"
    return f"{web.url.replace('//', '//me:hunter2@')}/{path}?sig=hunter3"


@pytest.mark.parametrize("number", [0, 1, 2])
def test_no_secret_is_written_anywhere(web, tmp_path, cache_folder, number):
    source = [
        lambda: ds.Tar(signed(web)),
        lambda: ds.Tar(f"{signed(web, 'plain/0.tar')}::{signed(web, 'packed/1.tar.gz')}"),
        lambda: ds.ImageFolder(signed(web, "photos.zip")),
    ][number]()
    data = chain_of(source)
    with ds.Loader(data) as loader:
        first = next(iter(loader))
        texts = [repr(data), repr(loader), repr(loader.state_dict()), source[0]["path"]]
        pickled = pickle.dumps(data) + pickle.dumps(loader)
    assert_same(next(iter(ds.Loader(pickle.loads(pickled)))), first)
    with pytest.warns(UserWarning, match="saved without its password") as warned:
        serialization.save(data, tmp_path / "data.json")
    texts += [(tmp_path / "data.json").read_text(), str(warned[0].message)]
    kept = all_bytes(cache_folder)
    storage.clear()
    web.faults = repeat(403)
    with pytest.raises(OSError, match="refused") as caught:
        epoch(source)
    texts += traceback.format_exception(caught.value)
    assert kept
    assert b"hunter" not in pickled + kept + "".join(texts).encode()


def test_a_pickle_in_another_program_says_what_it_lacks(web):
    code = "import pickle, sys; len(pickle.load(sys.stdin.buffer))"
    pickled = pickle.dumps(ds.Tar(signed(web)))
    done = subprocess.run([sys.executable, "-c", code], input=pickled, capture_output=True)
    assert b"pickled without its password" in done.stderr
    assert b"access was refused" in done.stderr


def test_the_same_pixels_in_processes(written, web):
    expected = epoch(ds.ImageFolder(written / "photos"))
    for source in ds.Tar(signed(web)), ds.ImageFolder(signed(web, "photos.zip")):
        assert len(source) == 48
        storage.clear()
        found = epoch(source, processes=1)
        assert_same([batch["image"] for batch in found], [batch["image"] for batch in expected])


def test_the_crop_index_knows_files_again_in_another_run(written, web, tmp_path):
    def indexed(source):
        with ds.Loader(chain_of(source), index_file=tmp_path / "crops") as loader:
            list(loader)
            return loader.stats()["indexed_files"]

    counts = [indexed(source) for source in sources(web.url)]
    assert counts == [48 * n for n in range(1, 7)]
    assert {indexed(source) for source in sources(web.url)} == {counts[-1]}


@pytest.mark.filterwarnings("ignore:.*fork")
def test_torchs_workers_read_if_spawned_and_say_so_if_forked(web):
    torch = pytest.importorskip("torch")
    data = ds.to_torch(ds.Tar(signed(web)).select(["image"]))

    def images(method):
        assert len(data) == 48
        storage.clear()
        options = {"num_workers": 1, "multiprocessing_context": multiprocessing.get_context(method)}
        return [one["image"] for one in torch.utils.data.DataLoader(data, None, **options)]

    assert images("spawn") == PHOTOS
    with pytest.raises(OSError, match="multiprocessing_context='spawn'"):
        images("fork")
