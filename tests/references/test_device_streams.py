"""Contexts, streams and pinned memory: on stand-ins for CUDA, and on a GPU where there is one."""

import os
import threading

import fake_cuda
import numpy as np
import pytest
from support import MEAN, STD, noise

from pixelmill import dataset as ds
from pixelmill import transforms as T
from pixelmill.transforms.backends import cpu

pytestmark = pytest.mark.heavy
torch = pytest.importorskip("torch")

IMAGES = noise(160, 20, 24, 3)
DATA = ds.Arrays(image=IMAGES, label=np.arange(160) % 4)
FINISH = [T.RandomHorizontalFlip(), T.Normalize(MEAN, STD), T.HWC2CHW(), T.RandomErasing()]

# Where users' code can stand, given the op that crosses and a function of a tensor.
PLACES = {
    "sample": lambda cross, f: DATA.map(cross).map(lambda s: s | {"image": f(s["image"])}).batch(8),
    "column": lambda cross, f: DATA.map(cross).map(f, "image").batch(8),
    "twice": lambda cross, f: DATA.map(cross).map(f, "image").map(f, "image").batch(8),
    "batch": lambda cross, f: DATA.map(cross).batch(8).map(f, "image"),
    "lambda": lambda cross, f: DATA.map(cross).map(dict).map(T.Lambda(f), "image").batch(8),
    "copy": lambda cross, f: DATA.map(cross, "image", "copy").map(f, "copy", "image").batch(8),
    "unbatched": lambda cross, f: DATA.limit(16).map(cross).map(f, "image"),
}


@pytest.fixture
def cuda(monkeypatch):
    cuda = fake_cuda.install(torch, monkeypatch)
    cuda.select(1)  # as local rank 1 does
    return cuda


@pytest.mark.parametrize("name", ["cuda", "cuda:1"])
@pytest.mark.parametrize("workers", [0, 2])
def test_no_context_is_made_on_another_gpu(name, workers, cuda):
    data = DATA.map([T.ToDevice(name), *FINISH]).batch(8).map(T.MixUp(num_classes=4))
    assert len(list(ds.Loader(data, workers))) == 20
    assert cuda.log.contexts == {1}
    assert cuda.current_stream() is cuda.log.default[1]


@pytest.mark.parametrize("place", PLACES)
def test_users_code_and_stacking_are_waited_for(place, cuda):
    def work(image):
        cuda.queue("function")
        return image + 0

    got = list(ds.Loader(PLACES[place](T.ToDevice("cuda:1"), work), 2))
    pixels = np.concatenate([item["image"].reshape(-1, *IMAGES.shape[1:]) for item in got])
    np.testing.assert_array_equal(pixels, IMAGES[: len(pixels)])
    log = cuda.log
    (ours,) = {stream for _, stream in log.work}
    assert ours not in log.default
    assert ours.device.index == 1
    assert not ours.unfinished
    assert log.contexts == {1}
    assert ("function", ours) in log.work
    assert (("stack", ours) in log.work) == (place not in ("batch", "unbatched"))
    # Once, for the tensors that the function holds. More often, it would wait for the model.
    assert log.waits == [(ours, log.default[1])]


def test_pinned_memory_is_reused(cuda):
    data = DATA.shuffle().map([T.RandomCrop(16), T.ToDevice("cuda:1"), *FINISH]).batch(8)
    loader = ds.Loader(data, 0)
    expected = list(ds.Loader(DATA.shuffle().map([T.RandomCrop(16), *FINISH]).batch(8), 0))
    for got, wanted in zip(list(loader), expected, strict=True):
        np.testing.assert_array_equal(got["image"], wanted["image"])
    blocks = len(cuda.log.pinned)
    list(loader)
    assert len(cuda.log.pinned) == blocks < 8
    assert all(pinned for *_, pinned in cuda.log.sent)


def test_files_are_computed_into_the_memory_that_crosses(cuda, folder, monkeypatch):
    written, real = set(), cpu.Job.__init__

    def watch(job, targets):
        written.update(target[1].ctypes.data for target in targets)
        real(job, targets)

    monkeypatch.setattr(cpu.Job, "__init__", watch)
    ops = [T.Decode(), T.Resize((8, 6)), T.ToDevice("cuda:1"), T.ToTensor()]
    data = ds.ImageFolder(folder).repeat(12).map(ops).batch(144)  # several chunks of files
    list(ds.Loader(data, 2))
    assert [{start} for shape, start, _ in cuda.log.sent if len(shape) == 4] == [written]


def test_mps_is_refused_with_what_to_do():
    with pytest.raises(T.ParameterError, match=r"'mps' is not supported.*ToTorch"):
        T.ToDevice("mps").build()


def lag():
    torch.cuda._sleep(2_000_000)  # about a millisecond of the current stream


@pytest.mark.gpu
@pytest.mark.parametrize("place", PLACES)
def test_a_batch_is_complete_on_any_stream(place):
    def work(image):
        result = torch.zeros_like(image)
        lag()
        return result.copy_(image)

    data, seen = PLACES[place](T.ToDevice("cuda"), work), []
    torch.cuda._sleep(500_000_000)  # a model that lags behind on the default stream
    with torch.cuda.stream(torch.cuda.Stream()):
        seen += [item["image"].cpu().reshape(-1, *IMAGES.shape[1:]) for item in ds.Loader(data, 4)]
    np.testing.assert_array_equal(torch.cat(seen), IMAGES[: sum(map(len, seen))])


@pytest.mark.gpu
def test_a_function_sees_a_tensor_that_was_still_being_made():
    one = torch.zeros(1, dtype=torch.uint8, device="cuda")
    data = DATA.map(T.ToDevice("cuda")).batch(8).map(lambda image: image * one, "image")
    list(ds.Loader(data, 2))  # loading a kernel or pinning memory would wait for all streams
    one.add_(0)
    torch.cuda._sleep(500_000_000)
    one.add_(1)
    got = torch.cat([batch["image"] for batch in ds.Loader(data, 2)])
    np.testing.assert_array_equal(got.cpu(), IMAGES)


@pytest.mark.gpu
@pytest.mark.parametrize("place", ["column", "batch"])
def test_a_functions_results_stay_whole_while_the_model_lags_behind(place):
    copies = []
    for batch in ds.Loader(PLACES[place](T.ToDevice("cuda"), torch.clone), 4):
        torch.cuda._sleep(30_000_000)
        copies.append(batch["image"].clone())
    np.testing.assert_array_equal(torch.cat(copies).cpu(), IMAGES)


@pytest.mark.gpu
def test_workers_start_no_threads_of_their_own():
    def foreign():
        return len(os.listdir("/proc/self/task")) - threading.active_count()

    data = ds.Arrays(image=noise(256, 128, 128, 3)).batch(16).map(T.ToDevice("cuda"))
    data[0]
    before = foreign()
    assert max(foreign() for _ in ds.Loader(data, 4)) <= before + 4
