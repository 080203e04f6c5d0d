"""A fault of the machine is no bad sample, and one signal ends a loader."""

import errno
import os
import shutil
import signal
import subprocess
import sys
import tarfile
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import PIL
import pytest
from support import encode, picture

from pixelmill import dataset as ds
from pixelmill import transforms as T
from pixelmill.transforms.engine.finalizers import on_drop

POLICIES = pytest.mark.parametrize("on_error", ["skip", "replace"])
linux = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")


@pytest.fixture
def root(tmp_path):
    for name in ("cat/0", "cat/1", "cat/2", "dog/0", "dog/1", "dog/2"):
        (path := tmp_path / "mount" / f"{name}.jpg").parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(encode(picture(8, 8)))
    return tmp_path / "mount"


def loader_of(source, on_error="skip"):
    assert len(source) == 6
    return ds.Loader(source.map(T.Decode()).batch(2), on_error=on_error)


def python(script, *arguments):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


@POLICIES
@pytest.mark.parametrize("name", ["EMFILE", "ENOMEM", "ESTALE", "ENOTCONN", "EIO"])
def test_a_read_that_the_machine_fails(root, on_error, name, monkeypatch):
    loader = loader_of(ds.ImageFolder(root), on_error)
    (root / "cat/1.jpg").write_bytes(b"")  # which the native reader leaves to Python
    failure = OSError(getattr(errno, name), name)
    monkeypatch.setattr("pixelmill.transforms.codecs.file.FileIO", Mock(side_effect=failure))
    with pytest.raises(OSError, match=name):
        list(loader)
    assert not loader.errors


@POLICIES
@pytest.mark.parametrize("kind", ["folder", "paths", "tar"])
@pytest.mark.parametrize("leaves_folder", [False, True])
def test_a_lost_mount(root, on_error, kind, leaves_folder):
    paths = sorted(root.glob("*/*"))
    with tarfile.open(root / "a.tar", "w") as shard:
        for path in paths:
            shard.add(path, path.relative_to(root))
    sources = {"folder": ds.ImageFolder(root), "paths": ds.Arrays(image=paths)}
    loader = loader_of(ds.Tar(root / "a.tar") if kind == "tar" else sources[kind], on_error)
    shutil.rmtree(root)
    if leaves_folder:
        root.mkdir()
    with pytest.raises(OSError, match=r"all 6 files .* unmounted"):
        list(loader)
    assert not loader.errors


def test_deleted_files_are_bad_samples(root):
    loader = loader_of(ds.ImageFolder(root))
    shutil.rmtree(root / "cat")
    (root / "dog/0.jpg").unlink()
    assert sum(len(batch["label"]) for batch in loader) == 2
    assert len(loader.errors) == 4


def test_a_pipe_and_a_device_are_bad_samples(root):
    loader = loader_of(ds.ImageFolder(root))
    (pipe := root / "cat/0.jpg").unlink()
    os.mkfifo(pipe)
    (device := root / "dog/0.jpg").unlink()
    device.symlink_to(os.devnull)
    assert sum(len(batch["label"]) for batch in loader) == 4
    assert ["a device or a pipe" in error.cause for error in loader.errors] == [True, True]


@linux
def test_a_pipe_that_the_process_was_handed_is_read():
    reading, writing = os.pipe()
    with open(reading, "rb"):
        with open(writing, "wb") as pipe:
            pipe.write(encode(picture(8, 8)))
        assert T.Decode()(Path(f"/dev/fd/{reading}")).shape == (8, 8, 3)


def test_a_decoder_that_cannot_be_loaded(monkeypatch):
    data = encode(picture(), "WEBP")
    monkeypatch.setitem(sys.modules, "PIL.WebPImagePlugin", None)
    with pytest.raises(ImportError):
        T.Decode()(data)


SHORT_OF_MEMORY = """
import resource, sys
from pathlib import Path
from pixelmill import transforms as T
small, large = (Path(name).read_bytes() for name in sys.argv[1:])
T.Decode()(small)
used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
for spare in range(1, 70, 4):
    resource.setrlimit(resource.RLIMIT_AS, (used + (spare << 20), -1))
    try:
        T.Decode()(large)
    except MemoryError:
        print("no memory")
"""


@linux
@pytest.mark.parametrize("format", ["JPEG", "WEBP", "AVIF", "JPEG2000", "TIFF"])
@pytest.mark.slow
def test_a_decoder_that_runs_out_of_memory(format, tmp_path):
    if format in ("WEBP", "AVIF") and int(PIL.__version__.split(".")[0]) < 13:
        pytest.skip("these decoders of Pillow 11 crash when memory runs out")
    options = {"progressive": True, "speed": 10, "method": 0, "compression": "tiff_lzw"}
    for side in (16, 2000):
        pixels = np.zeros((side, side, 3), np.uint8)
        (tmp_path / str(side)).write_bytes(encode(pixels, format, **options))
    result = python(SHORT_OF_MEMORY, tmp_path / "16", tmp_path / "2000")
    assert result.returncode == 0, result.stderr
    assert "no memory" in result.stdout


STALLED = """
import os, signal, sys, threading
from pixelmill import dataset as ds
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
number, where = int(sys.argv[1]), sys.argv[2]
stalled = threading.Event()
def read(n):
    if n == 1:
        stalled.set()
        if where == "loader":
            os.kill(os.getpid(), number)
        threading.Event().wait()
    return n
with ds.Loader(ds.Arrays(n=[0, 1, 2]).map(read, "n"), workers=2) as loader:
    for _ in loader:
        if where == "loop" and stalled.wait():
            signal.raise_signal(number)
"""


@pytest.mark.parametrize("where", ["loader", "loop"])
@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, -2), (signal.SIGTERM, 143)])
@pytest.mark.slow
def test_one_signal_ends_a_stalled_loader(number, status, where):
    assert python(STALLED, number.value, where).returncode == status


@pytest.mark.parametrize("error", [KeyboardInterrupt(), SystemExit(143)])
def test_an_interrupt_in_a_finalizer_arrives(error):
    def drop():
        guards = [on_drop(Mock(side_effect=error)), on_drop(lambda: None)]
        guards.clear()
        os.getpid()

    with pytest.raises(type(error)) as caught:
        drop()
    assert caught.value.args == error.args
