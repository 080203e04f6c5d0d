import gc
import os
import subprocess
import sys
import threading
import time
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from support import MEAN, STD, assert_same, noise

from pixelmill import dataset as ds
from pixelmill import transforms as T
from pixelmill.transforms.engine.workers import Workers

TRAIN = [T.Decode(), T.RandomResizedCrop(24), T.RandomHorizontalFlip(), T.Normalize(MEAN, STD)]
NUMBERS = ds.Arrays(number=np.arange(400))


def images(loader):
    return np.concatenate([batch["image"] for batch in loader])


@pytest.fixture
def our_threads():
    """Lists the workers, less any of an earlier test that have yet to go idle."""
    earlier = threading.enumerate()
    return lambda: [t for t in threading.enumerate() if t.name == "pixelmill" and t not in earlier]


def test_workers_and_batch_size_change_nothing_but_epochs_and_seeds_do(folder):
    data = ds.ImageFolder(folder).shuffle().map(TRAIN)
    first, second = (images(data.batch(12).at_epoch(epoch)) for epoch in (0, 1))
    assert not np.array_equal(first, second)
    for workers, size, prefetch in [(0, 5, 2), (1, 1, 0), (2, 12, 1), (7, 5, 4)]:
        loader = ds.Loader(data.batch(size), workers, prefetch)
        iter(loader)  # a probe does not use up an epoch
        assert_same([images(loader), images(loader)], [first, second])
        loader.set_epoch(0)
        assert_same(images(loader), first)
    assert_same(np.stack([sample["image"] for sample in ds.Loader(data, 3)]), first)
    reseeded = images(ds.Loader(data.batch(5), seed=1))
    assert_same(reseeded, images(data.batch(5).at_epoch(0, seed=1)))
    assert not np.array_equal(reseeded, first)


def test_an_epoch_has_each_sample_once_with_its_label(folder):
    (batch,) = ds.Loader(ds.ImageFolder(folder).shuffle().map(TRAIN).batch(99))
    assert sorted(batch["index"]) == list(range(12)) != list(batch["index"])
    assert_same(batch["label"], batch["index"] // 4)


def test_a_bad_file_is_named(folder, our_threads):
    bad = folder / "cat" / "06.jpg"
    bad.write_bytes(bad.read_bytes()[:700])
    with pytest.raises(T.DataError, match=r"06\.jpg \(sample 6\): .*truncated") as caught:
        list(ds.Loader(ds.ImageFolder(folder).shuffle().map(TRAIN).batch(4)))
    assert (caught.value.index, caught.value.path) == (6, str(bad))
    assert not our_threads()


def test_work_that_is_shared_after_the_close_starts_no_thread(monkeypatch):
    started, done = [], []
    with Workers(2) as workers:
        monkeypatch.setattr(threading.Thread, "start", lambda thread: started.append(thread.name))
    workers.share(done.append, [0, 1])  # as a task does that the close has overtaken
    assert (done, started) == ([0, 1], [])


def test_memory_is_recycled_but_never_under_a_reader():
    source = noise(40, 300, 300, 3)
    loader = ds.Loader(ds.Arrays(image=source).batch(2), workers=2)
    slices = [batch["image"][1, 5:] for batch in loader]
    addresses = {batch["image"].ctypes.data for _ in range(3) for batch in loader}
    assert_same(np.stack(slices), source[1::2, 5:])
    assert len(addresses) <= 8


def test_threads_share_one_batch():
    barrier = threading.Barrier(3, timeout=20)
    data = ds.Arrays(number=[0, 1, 2]).map(lambda _: barrier.wait(), "number").batch(3)
    assert sorted(next(iter(ds.Loader(data, workers=3)))["number"]) == [0, 1, 2]


@pytest.mark.parametrize("prefetch", [0, 1, 3])
@pytest.mark.parametrize("workers", [1, 4])
def test_batches_are_made_ahead_of_the_reader_up_to_prefetch(workers, prefetch):
    made = [threading.Event() for _ in range(10)]

    def note(batch):
        made[batch["number"][0] // 40].set()
        return batch

    with ds.Loader(NUMBERS.batch(40).map(note), workers, prefetch) as loader:
        batches = iter(loader)
        for held in range(2):
            next(batches)
            last = held + prefetch
            assert all(event.wait(20) for event in made[: last + 1])
            # A slow machine can only hide a batch too many here, and never make one up.
            made[last + 1].wait(0.05)
            assert not any(event.is_set() for event in made[last + 1 :])


def test_a_reader_that_keeps_waiting_gets_a_batch_for_each_thread():
    together = threading.Barrier(8, timeout=30)

    def slow(batch):
        if 300 <= batch["number"][0] < 316:
            together.wait()
        time.sleep(0.002)
        return batch

    assert len(list(ds.Loader(NUMBERS.batch(2).map(slow), workers=8, prefetch=1))) == 200


@pytest.mark.parametrize("way", ["break", "close", "with"])
def test_threads_stop(way, our_threads):
    seen = []

    def slow(number):
        time.sleep(0.05 * (number >= 100))  # so that no pause of the reader lets the epoch end
        seen.append(number)
        return number

    loader = ds.Loader(NUMBERS.map(slow, "number").batch(100), workers=2, prefetch=3)
    if way == "break":
        for _ in loader:
            break
    else:
        batches = iter(loader)
        with loader:
            next(batches)
            if way == "close":
                batches.close()
                assert not our_threads()
        assert list(batches) == []
    assert not our_threads()
    assert len(seen) < 400


def test_a_functions_own_error_arrives_with_its_sample():
    with pytest.raises(ZeroDivisionError) as caught:
        list(ds.Loader(NUMBERS.map(lambda n: 1 // int(n - 57), "number").batch(10)))
    assert "sample 57" in caught.value.__notes__[0]


@pytest.mark.parametrize("workers", [0, 2])
def test_a_functions_stop_iteration_does_not_end_the_epoch_quietly(workers):
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(ds.Loader(NUMBERS.map(lambda sample: next(iter([]))).batch(4), workers))


def test_copies_of_one_image_get_different_draws():
    data = ds.Arrays(image=[noise(64, 64, 3)] * 16).map(T.RandomCrop(4)).batch(4)
    assert len({image.tobytes() for image in images(ds.Loader(data, workers=4))}) == 16


def test_a_shuffled_epoch_needs_eight_bytes_a_sample_whatever_the_workers():
    data = ds.Arrays(number=np.arange(10**6)).shuffle().shard(1, 4).batch(100)
    tracemalloc.start()
    next(iter(ds.Loader(data, workers=4)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * 10**6


def test_workers_share_one_list_of_a_million_paths(tmp_path):
    (tmp_path / "files.csv").write_text("file\n" + "a.jpg\n" * 10**6)
    (tmp_path / "a.jpg").write_bytes(b"bytes")
    table = ds.Table(tmp_path / "files.csv")
    assert len(table) == 10**6
    tracemalloc.start()
    for _ in islice(ds.Loader(table.batch(100), workers=4), 30):
        pass
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**6


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's list of mappings")
def test_batches_need_no_shared_memory():
    def shared():
        lines = Path("/proc/self/maps").read_text().splitlines()
        return {line for line in lines if line.split()[1].endswith("s")}

    data = ds.Arrays(image=noise(1, 160, 160, 3)).repeat(256).map(T.ToTensor())
    data[0]
    before = shared()
    (batch,) = ds.Loader(data.batch(256), workers=2)
    assert batch["image"].nbytes > 64 * 2**20
    assert shared() <= before


def test_a_lambda_runs_on_workers_that_start_no_process():
    op = T.Lambda(lambda image: image + os.getpid())
    data = ds.Arrays(image=np.zeros((4, 1, 1, 1), np.int64)).map(op).batch(2)
    assert images(ds.Loader(data, workers=2)).ravel().tolist() == [os.getpid()] * 4


def test_a_function_need_not_be_hashable():
    @dataclass
    class Times:
        factor: int

        def __call__(self, number):
            return number * self.factor

    data = NUMBERS.take(3).map(Times(2), "number")
    assert [sample["number"] for sample in ds.Loader(data)] == [0, 2, 4]


def test_data_is_freed_with_its_loader():
    numbers = np.arange(4)
    alive = weakref.ref(numbers)
    list(ds.Loader(ds.Arrays(number=numbers).cache().batch(2)))
    del numbers
    gc.collect()
    assert alive() is None


def test_one_dataset_opens_while_another_is_opening():
    both = threading.Barrier(2, timeout=20)
    waiting = [NUMBERS.take(1).filter(lambda _: both.wait() >= 0) for _ in range(2)]
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(len, waiting)) == [1, 1]


def test_stats():
    loader = ds.Loader(NUMBERS.take(5).map(lambda n: time.sleep(0.004) or n, "number").batch(3), 0)
    for _ in loader:
        time.sleep(0.01)
    stats = loader.stats()
    assert (stats["batches"], stats["samples"], stats["errors"]) == (2, 5, 0)
    assert stats["waiting_seconds"] >= stats["fetching_seconds"] >= 0.02
    assert stats["consuming_seconds"] >= 0.01


def test_an_unsharded_loader_in_a_distributed_job_warns_once(monkeypatch, recwarn):
    early = ds.Loader(NUMBERS.batch(400))
    monkeypatch.setenv("WORLD_SIZE", "2")
    list(ds.Loader(NUMBERS.shard(1, 2).batch(400)))
    assert not recwarn
    assert len([*early, *early]) == 2
    (warning,) = recwarn
    assert "no shard() stage" in str(warning.message)
    assert warning.filename == __file__


def test_an_empty_epoch_warns():
    with pytest.warns(UserWarning, match="less than one whole batch"):
        assert not list(ds.Loader(NUMBERS.batch(401, drop_remainder=True)))


SCRIPT = """
import os, signal, sys, time
from pixelmill import dataset as ds
data = ds.Arrays(n=list(range(200))).map(lambda n: time.sleep(0.002) or n, "n").batch(10)
batches = iter(ds.Loader(data, workers=2))
next(batches)
"""
ENDINGS = {
    "exit": "print(190)",
    "fork": """
if os.fork() == 0:
    print(sum(len(batch["n"]) for batch in batches))
    sys.exit()
os.wait()
""",
    "interrupt": """
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    send = lambda n: n == 100 and os.kill(os.getpid(), signal.SIGINT)
    list(ds.Loader(data.map(lambda batch: send(batch["n"][0]) or batch), workers=2))
    time.sleep(20)
except KeyboardInterrupt:
    print(190)
""",
    "interrupts at any moment": """
import random
signal.signal(signal.SIGALRM, signal.default_int_handler)
sys.unraisablehook = lambda _: signal.setitimer(signal.ITIMER_REAL, 0.001)  # it hit a finalizer
random.seed(0)
for _ in range(150):
    loader = ds.Loader(ds.Arrays(n=list(range(900))).batch(2), workers=3)
    try:
        signal.setitimer(signal.ITIMER_REAL, random.uniform(0.0001, 0.004))
        while True:
            list(loader)
    except KeyboardInterrupt:
        loader.close()
print(190)
""",
}


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.slow
def test_the_process_ends_cleanly_in_mid_epoch(ending):
    command = [sys.executable, "-Wignore::DeprecationWarning", "-c", SCRIPT + ENDINGS[ending]]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stdout, result.stderr) == (0, "190\n", "")
