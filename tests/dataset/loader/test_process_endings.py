"""However a loader's processes end, nothing hangs and nothing is left."""

import ctypes
import gc
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from pixelmill import dataset as ds
from pixelmill import transforms as T
from pixelmill.dataset.processes.channel import MOST_FILES, Channel
from pixelmill.transforms.core.shared_memory import SharedFile

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="looks in /proc")

# No guard for `__main__`, and a function that never frees the GIL.
SCRIPT = """
import ctypes, os, numpy as np
from pixelmill import dataset as ds

def work(sample):
    if sample["n"] % 2:
        ctypes.PyDLL(None).sleep(600)
    return {"pid": os.getpid(), "image": np.zeros((600, 600), np.uint8)}

print("begun", flush=True)
for sample in ds.Loader(ds.Arrays(n=np.arange(9)).map(work), 2, prefetch=1, processes=2):
    print(sample["pid"], flush=True)
"""


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def assert_end(pids):
    deadline = time.monotonic() + 30
    while any(map(is_running, pids)):
        assert time.monotonic() < deadline
        time.sleep(0.01)


def with_pids(count=40):
    return ds.Arrays(n=np.arange(count)).map(lambda sample: sample | {"pid": os.getpid()})


@pytest.mark.parametrize(
    ("death", "message"),
    [
        (lambda: os.kill(os.getpid(), signal.SIGKILL), "killed by SIGKILL.*memory runs out"),
        (lambda: ctypes.string_at(0), "killed by SIGSEGV"),
        (lambda: os._exit(3), "exited with status 3"),
    ],
    ids=["killed", "crash", "exit"],
)
@pytest.mark.slow
def test_a_death_is_an_error_that_says_how(death, message):
    data = ds.Arrays(n=np.arange(40)).map(lambda n: death() if n == 30 else n, "n").batch(2)
    with pytest.raises(T.PixelmillError, match=message):
        list(ds.Loader(data, processes=1, on_error="skip"))


def test_a_break_leaves_no_process_and_no_descriptor():
    gc.collect()
    before = set(os.listdir("/proc/self/fd"))
    loader, pids = ds.Loader(with_pids().batch(2), processes=2, index_bytes=0), set()
    for batch in loader:
        pids.update(batch["pid"].tolist())
        if len(pids) == 2:
            break
    assert not any(map(is_running, pids))
    del loader, batch
    deadline = time.monotonic() + 30
    while set(os.listdir("/proc/self/fd")) - before:
        assert time.monotonic() < deadline
        gc.collect()


def test_dropping_an_idle_loader_ends_its_processes():
    loader = ds.Loader(with_pids(), processes=1)
    pids = {sample["pid"] for sample in loader}
    assert all(map(is_running, pids))
    del loader
    gc.collect()
    assert_end(pids)


def test_an_idle_worker_that_was_killed_is_reported_and_then_replaced():
    with ds.Loader(with_pids(4), processes=1) as loader:
        (pid,) = {sample["pid"] for sample in loader}
        os.kill(pid, signal.SIGKILL)
        with pytest.raises(T.PixelmillError, match="SIGKILL"):
            list(loader)
        assert [sample["n"] for sample in loader] == [0, 1, 2, 3]


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT], ids=["kill -9", "Ctrl-C"])
@pytest.mark.slow
def test_the_parents_end_leaves_nothing(tmp_path, ending):
    (scratch := tmp_path / "tmp").mkdir()
    (script := tmp_path / "train.py").write_text(SCRIPT)
    with subprocess.Popen(
        [sys.executable, script],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | {"TMPDIR": str(scratch)},
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as parent:
        assert parent.stdout.readline() == "begun\n"
        pids = [int(parent.stdout.readline())]
        tasks = Path(f"/proc/{parent.pid}/task").glob("*/children")
        pids += [int(pid) for task in tasks for pid in task.read_text().split()]
        maps = "".join(Path(f"/proc/{pid}/maps").read_text() for pid in pids)
        os.killpg(parent.pid, ending)
        rest, errors = parent.communicate(timeout=60)
    assert_end(pids)
    assert "/dev/shm" not in maps
    assert not list(scratch.iterdir())
    assert "begun" not in rest
    assert errors.count("Traceback") == (ending == signal.SIGINT)


@pytest.mark.slow
def test_a_loader_and_batches_that_outlive_our_modules_end_in_silence():
    script = """
import os, sys, numpy as np
from pixelmill import dataset as ds
loader = ds.Loader(ds.Arrays(image=np.zeros((2, 600, 600), np.uint8)), processes=1)
os.kept = loader, list(loader), list(sys.modules.values())
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert done.stderr == b""


def test_a_dead_worker_sends_no_sigpipe():
    caught = []
    before = signal.signal(signal.SIGPIPE, lambda *_: caught.append("SIGPIPE"))
    ours, theirs = socket.socketpair()
    theirs.close()
    try:
        with ours, pytest.raises(ConnectionError):
            Channel(ours).send(b"more")
    finally:
        signal.signal(signal.SIGPIPE, before)
    assert caught == []


def test_a_message_whose_files_do_not_fit_leaves_the_next_one_whole():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        Channel(theirs).send(bytes(8), [SharedFile()] * (MOST_FILES + 1))
        Channel(theirs).send(b"next")
        with pytest.raises(OSError, match="too many open files"):
            Channel(ours).receive()
        assert Channel(ours).receive() == (b"next", [])
