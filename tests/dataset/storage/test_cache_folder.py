"""The cache folder: shared, bounded, proof against kills and damage, and not needed."""

import gzip
import os
import signal
import subprocess
import sys
import threading
from types import SimpleNamespace

import numpy as np
import pytest
from source_files import shard

from pixelmill import dataset as ds
from pixelmill.dataset import storage

pytestmark = pytest.mark.usefixtures("cache_folder")


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def facts():
    return {"numbers": np.arange(6).reshape(2, 3), "name": "é"}


def test_an_entry_is_built_once_for_each_stamp():
    built = []

    def look(stamp):
        found = storage.kept("key", stamp, lambda: built.append(stamp) or facts())
        assert (found["numbers"].tolist(), found["name"]) == ([[0, 1, 2], [3, 4, 5]], "é")

    team = [threading.Thread(target=look, args=["old"]) for _ in range(8)]
    for thread in team:
        thread.start()
    for thread in team:
        thread.join()
    look("new"), look("new")
    assert built == ["old", "new"]


def test_a_damaged_entry_is_built_again(cache_folder):
    storage.kept("key", "stamp", facts)
    (path,) = files_in(cache_folder)
    whole = path.read_bytes()
    flipped = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(len(whole))]
    for content in [b"", whole[:9], whole[:-1], *flipped[::5]]:
        path.write_bytes(content)
        assert storage.kept("key", "stamp", lambda: {"name": "anew"}) == {"name": "anew"}


def test_blocks_stay_within_their_bound(monkeypatch):
    monkeypatch.setenv("PIXELMILL_CACHE_GB", "0.0001")
    for number in [*range(30), 0]:
        content = bytes([number]) * 10_000
        assert storage.read_blob(str(number), "", lambda file, c=content: file.write(c)) == content
        assert 0 < storage.usage().blocks <= 100_000


def test_a_folder_with_room_is_not_swept_again_and_again(monkeypatch):
    monkeypatch.setenv("PIXELMILL_CACHE_GB", "0.001")
    sweeps, disk = [], SimpleNamespace(free=10**9)
    monkeypatch.setattr("shutil.disk_usage", lambda folder: disk)
    monkeypatch.setattr(storage.blobs, "files_of", lambda part: sweeps.append(part) or ())

    def write(numbers):
        for number in numbers:
            storage.read_blob(str(number), "", lambda file: file.write(bytes(30_000)))

    write(range(20))
    assert len(sweeps) == 1
    disk.free -= 10**6  # as when other ranks have written
    write([20])
    assert len(sweeps) == 2


def test_clearing_leaves_the_users_own_files(cache_folder):
    (cache_folder / "notes.txt").write_text("mine")
    storage.kept("key", "stamp", facts)
    storage.read_blob("key", "stamp", lambda file: file.write(b"block"))
    storage.clear()
    assert files_in(cache_folder) == [cache_folder / "notes.txt"]


def test_clearing_allows_for_a_run_that_goes_on_writing(cache_folder, monkeypatch):
    storage.read_blob("key", "stamp", lambda file: file.write(b"block"))
    new, rmdir = cache_folder / "blocks/new", os.rmdir
    monkeypatch.setattr(os, "rmdir", lambda *given, **more: (new.touch(), rmdir(*given, **more)))
    storage.clear()
    assert files_in(cache_folder) == [new]


@pytest.fixture
def packed(tmp_path):
    shard(tmp_path / "plain", {f"{n}.jpg": b"image %d" % n for n in range(5)})
    (tmp_path / "a.tar.gz").write_bytes(gzip.compress((tmp_path / "plain").read_bytes()))
    return tmp_path / "a.tar.gz"


def check(path):
    assert [sample["image"] for sample in ds.Tar(path)] == [b"image %d" % n for n in range(5)]


def test_all_works_without_a_writable_folder(packed, monkeypatch):
    monkeypatch.setenv("PIXELMILL_CACHE", f"{packed}/below a file")
    check(packed)
    assert storage.usage()[1:3] == (0, 0)


# It dies with the locks held, and the first or the second entry written but not yet in its place.
KILLED = """
import os, sys
from pixelmill import dataset as ds
replace, calls = os.replace, []
def die(*paths):
    calls.append(paths)
    os.kill(os.getpid(), 9) if len(calls) == int(sys.argv[2]) else replace(*paths)
os.replace = die
len(ds.Tar(sys.argv[1]))
"""


@pytest.mark.parametrize("step", ["1", "2"], ids=["unpacking", "indexing"])
def test_a_killed_process_leaves_a_cache_that_works(packed, step):
    killed = subprocess.run([sys.executable, "-c", KILLED, packed, step], check=False)
    assert killed.returncode == -signal.SIGKILL
    check(packed)


def test_a_shard_replaced_by_one_of_its_size_and_date_is_noticed(tmp_path):
    path = tmp_path / "a.tar"
    for key in "ab":
        shard(path, {f"{key}.jpg": b"image"})
        os.utime(path, (1, 1))
        assert ds.Tar(path)[0]["key"] == key
