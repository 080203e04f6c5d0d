"""A full disk, a kill, changing files, a read-only install, and many processes or threads."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import MEAN, STD, assert_same, encode, noise, pillow_rgb, room_for

from pixelmill import dataset as ds
from pixelmill import serialization
from pixelmill import transforms as T

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits and signals")


def start(code, *arguments, **variables):
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.Popen(command, env=os.environ | variables, stdout=subprocess.PIPE, text=True)


def finish(process):
    return process.communicate(timeout=300)[0], process.returncode


def test_a_full_disk_during_save_keeps_the_old_file_and_names_it(tmp_path):
    path = tmp_path / "serve.json"
    serialization.save(T.Decode(), path)
    with room_for(200), pytest.raises(OSError, match=r"serve\.json"):
        serialization.save(T.Pipeline([T.Resize(3)] * 9), path)
    assert serialization.load(path) == T.Decode()
    assert list(tmp_path.iterdir()) == [path]


# The system kills a process that writes past this limit, in the middle of its write.
KILLED_IN_A_WRITE = """
import resource, signal, sys
import numpy as np
from pixelmill import dataset as ds, serialization, transforms as T
sys.dont_write_bytecode = True
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
"""


@pytest.mark.slow
def test_a_kill_during_save_keeps_the_old_file(tmp_path):
    path = tmp_path / "serve.json"
    serialization.save(T.Decode(), path)
    code = KILLED_IN_A_WRITE + "serialization.save(T.Pipeline([T.Resize(3)] * 99), sys.argv[1])"
    assert finish(start(code, path))[1] == -signal.SIGXFSZ
    assert [half.stat().st_size for half in tmp_path.glob(".*.tmp")] == [2000]
    assert serialization.load(path) == T.Decode()


def test_saving_to_a_pipe_leaves_it_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        serialization.save(T.Decode(), pipe)
        assert serialization.loads(reader.read()) == T.Decode()
    assert pipe.is_fifo()


@pytest.mark.slow
def test_a_kill_in_the_middle_of_a_cache_entry(tmp_path):
    code = "list(ds.Arrays(n=[np.arange(9), np.arange(999)]).cache(directory=sys.argv[1]))"
    assert finish(start(KILLED_IN_A_WRITE + code, tmp_path))[1] == -signal.SIGXFSZ
    assert [entry.name for entry in tmp_path.rglob("*.sample")] == ["0.sample"]
    values = [np.arange(9), np.arange(999)]
    assert_same([row["n"] for row in ds.Arrays(n=values).cache(directory=tmp_path)], values)
    assert len(list(tmp_path.rglob("*.sample"))) == 2


def test_a_cache_on_a_full_disk_warns_and_loses_no_sample(tmp_path):
    values = [np.arange(size) for size in (9, 999, 10)]
    data = ds.Arrays(n=values).cache(directory=tmp_path)
    with room_for(2000), pytest.warns(UserWarning, match="keeps no more samples"):
        found = [row["n"] for _ in range(2) for row in data]
    assert_same(found, values * 2)
    assert [entry.name for entry in tmp_path.glob("*/*/*")] == ["0.sample"]


@pytest.mark.parametrize("cache", [None, "memory", "directory"])
def test_files_that_change_between_epochs(cache, tmp_path):
    paths = [tmp_path / f"{number}.jpg" for number in range(4)]
    old, new = ([encode(noise(128, 128, 3, seed=n + first)) for n in range(4)] for first in (0, 4))
    for path, content in zip(paths, old, strict=True):
        path.write_bytes(content.ljust(20_000, b"\0"))
        os.utime(path, (0, 0))
    data = ds.ImageFolder(tmp_path)
    if cache:
        data = data.cache(directory=tmp_path / ".cache" if cache == "directory" else None)
    loader = ds.Loader(data.map([T.Decode(), T.CenterCrop(32)]).batch(4), 2, on_error="skip")

    def check(contents):
        (batch,) = loader
        assert_same(batch["image"], np.stack([pillow_rgb(one)[48:80, 48:80] for one in contents]))

    check(old)
    assert loader.stats()["indexed_files"] > 0
    paths[0].write_bytes(new[0].ljust(20_000, b"\0"))  # the same size
    paths[1].unlink()
    paths[2].write_bytes(old[2][:2000])
    if cache == "memory":  # it does not look at the files again
        check(old)
        return
    check([new[0], old[3]])
    assert [error.path for error in loader.errors] == [str(paths[1]), str(paths[2])]
    paths[1].write_bytes(new[1])
    check([new[0], new[1], old[3]])


def test_threads_share_a_pipeline_from_its_first_use(folder):
    def make():
        colour = [T.ColorJitter(0.3, 0.3), T.Normalize(MEAN, STD), T.HWC2CHW()]
        return T.Pipeline([T.Decode(), T.RandomResizedCrop(24), T.RandomHorizontalFlip(), *colour])

    files, alone, shared = [path.read_bytes() for path in folder.glob("*/*")], make(), make()

    def work(pipeline, n):
        if n % 8:
            return pipeline(files[n % 12], seed=n)
        return pipeline.run_batch(files[n % 12 :], seed=n, workers=2)

    expected = [work(alone, n) for n in range(400)]
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(16) as pool:
            found = list(pool.map(work, [shared] * 400, range(400)))
    finally:
        sys.setswitchinterval(usual)
    assert_same(found, expected)
