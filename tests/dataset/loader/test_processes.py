"""`processes=` gives what threads give."""

import functools
import os
import random
import subprocess
import sys
import threading
import time
import warnings
from itertools import islice

import numpy as np
import pytest
from fuzzing import SCALE
from PIL import Image
from random_cases.outcome import differences, outcome
from random_cases.writing import write_case
from support import MEAN, STD, assert_same, noise

from pixelmill import dataset as ds
from pixelmill import transforms as T

TRAIN = [T.Decode(), T.RandomResizedCrop(160), T.RandomHorizontalFlip(), T.Normalize(MEAN, STD)]
NUMBERS = ds.Arrays(n=np.arange(24))


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::UserWarning")
@pytest.mark.parametrize("number", range(8 * SCALE))
@pytest.mark.slow
def test_a_random_chain_gives_the_batches_errors_and_states_of_threads(
    number, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    source = write_case("loader", "processes", number)
    if "output='torch'" in source:
        pytest.importorskip("torch")
    print(source)
    in_processes = f"{source[:-1]}, processes={1 + number % 2})"
    assert list(differences(outcome(in_processes), outcome(source))) == []


def test_a_state_moves_between_threads_and_processes(folder):
    data = ds.ImageFolder(folder).shuffle().map(TRAIN).batch(2)
    threads = ds.Loader(data, seed=3)
    first = [next(iter(threads))]
    with ds.Loader(data, processes=2) as processes:
        processes.load_state_dict(threads.state_dict())
        second = list(islice(processes, 3))  # more than are recycled, and kept after the end
        threads.load_state_dict(processes.state_dict())
    assert_same(first + second + list(threads), list(data.at_epoch(0, seed=3)))


def test_processes_last_across_epochs_and_share_a_cache(folder):
    def mark(sample):
        return sample | {"made": time.monotonic_ns()}

    data = ds.ImageFolder(folder).map(mark).cache().shuffle().map(TRAIN)
    data = data.map(lambda sample: sample | {"pid": os.getpid()}).batch(3)
    with ds.Loader(data, processes=2) as loader:
        epochs = [list(loader) for _ in range(3)]
        stats = loader.stats()
    pids = [{pid for batch in epoch for pid in batch["pid"].tolist()} for epoch in epochs]
    assert pids[0] == pids[1] == pids[2]
    assert len(pids[0] - {os.getpid()}) == 2
    made = [sorted(np.concatenate([batch["made"] for batch in epoch])) for epoch in epochs]
    assert made[0] == made[1] == made[2]
    assert (stats["processes"], stats["samples"]) == (2, 36)


def test_an_error_keeps_its_class_its_cause_and_the_workers_traceback():
    class Refused(Exception):
        def __init__(self, number, *, why):
            super().__init__(f"{number} is {why}")
            self.lock = threading.Lock()

    def refuse(n):
        if n == 9:
            raise Refused(n, why="odd") from KeyError("cause")
        return n

    seen = []
    with pytest.raises(Refused, match="9 is odd") as caught:
        seen.extend(ds.Loader(NUMBERS.map(refuse, "n").batch(4), processes=2))
    assert len(seen) == 2
    assert type(caught.value.__cause__) is KeyError
    assert "in refuse" in str(caught.value.__cause__.__cause__)


def test_a_workers_warning_reaches_the_parent():
    def grumble(n):
        warnings.warn("from a worker", FutureWarning, stacklevel=1)
        return n

    with pytest.warns(FutureWarning, match="from a worker"):
        list(ds.Loader(NUMBERS.map(grumble, "n").batch(12), processes=1))


def test_what_cannot_be_sent_is_named():
    lock = threading.Lock()

    def guarded(n):
        with lock:
            return n

    with pytest.raises(T.ParameterError, match=r"cannot be sent .*lock.*guarded"):
        list(ds.Loader(NUMBERS.map(guarded, "n"), processes=1))
    gives_lock = NUMBERS.map(lambda n: threading.Lock(), "n")
    with pytest.raises(T.SpecError, match="cannot send what the chain gave"):
        list(ds.Loader(gives_lock, processes=1))


@pytest.mark.skipif(not os.path.exists("/proc/self/status"), reason="needs Linux")
@pytest.mark.slow
def test_arrays_are_not_copied_for_each_process(tmp_path):
    def own_memory(_):
        with open("/proc/self/status") as status:
            return next(int(line.split()[1]) << 10 for line in status if "RssAnon" in line)

    images = np.ones((400, 512, 512), np.uint8)
    mapped = np.lib.format.open_memmap(tmp_path / "masks.npy", "w+", np.uint8, images.shape)
    mapped[:] = 2
    data = ds.Arrays(image=images, other=mapped).map(np.sum, "image").map(np.sum, "other")
    data = data.map(own_memory, "image", "memory").batch(100)
    batches = list(ds.Loader(data, processes=1))
    assert {(*batch["image"], *batch["other"]) for batch in batches} == {
        (512**2,) * 100 + (2 * 512**2,) * 100
    }
    assert batches[-1]["memory"].max() < images.nbytes


@pytest.mark.slow
def test_a_batch_that_is_kept_is_never_written_again():
    images = noise(40, 300, 300)
    data = ds.Arrays(image=images).map(T.HorizontalFlip()).batch(4)
    with ds.Loader(data, processes=1) as loader:
        corners = [batch["image"][:, :5, :5] for batch in loader]
        for batch in loader:
            batch["image"][:] = 0
    assert_same(np.concatenate(corners), images[:, :5, :-6:-1])


def test_a_view_keeps_its_layout():
    def views(batch):
        image = batch["image"]
        return {"moved": image.transpose(0, 3, 1, 2), "bgr": image[..., ::-1], "cut": image[:, 1:]}

    data = ds.Arrays(image=noise(2, 300, 300, 3)).batch(2).map(views)
    (found,), (expected,) = ds.Loader(data, processes=1), ds.Loader(data)
    assert_same(found, expected)
    assert all(found[name].strides == expected[name].strides for name in ("moved", "bgr"))


def test_a_forked_child_keeps_its_batch():
    images = noise(24, 300, 300)
    batches = iter(ds.Loader(ds.Arrays(image=images).map(T.HorizontalFlip()).batch(3), processes=1))
    batch, (wait, go) = next(batches), os.pipe()
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if not child:
        os.read(wait, 1)
        os._exit(int((batch["image"] != images[:3, :, ::-1]).any()))
    del batch
    assert sum(1 for _ in batches) == 7
    os.write(go, b"!")
    os.close(wait)
    os.close(go)
    assert os.waitpid(child, 0)[1] == 0


@pytest.mark.skipif(not os.path.exists("/proc/self/maps"), reason="needs Linux")
def test_a_list_of_many_batches_holds_few_mappings():
    def mappings():
        with open("/proc/self/maps") as maps:
            return maps.read().count("memfd:pixelmill")

    data = ds.Arrays(n=np.arange(200)).map(lambda n: np.full(70_000, n, np.uint8), "n")
    before = mappings()
    with ds.Loader(data, 1, processes=1) as loader:
        kept = [sample["n"] for sample in loader]
        assert mappings() - before < 40
    assert all((row == n).all() and row.flags.writeable for n, row in enumerate(kept))


@pytest.mark.slow
def test_no_process_repeats_the_numbers_of_a_users_generator():
    parent, bits = np.random.default_rng(0), np.random.Philox(0)
    draws = [
        np.random.default_rng(0).random,
        lambda: parent.spawn(1)[0].random(),
        lambda: np.random.Generator(bits).random(),
        np.random.RandomState(0).rand,
        random.Random(0).random,
        np.random.rand,
    ]
    data = ds.Arrays(n=np.arange(4)).map(lambda n: [draw() for draw in draws], "n")
    with ds.Loader(data, 2, prefetch=0, processes=2) as loader:
        numbers = [sample["n"] for sample in loader]
        loader.close()  # so that they start again, from the same pickle
        numbers += [sample["n"] for sample in loader]
    assert [len(set(column)) for column in zip(*numbers, strict=True)] == [8] * len(draws)
    assert np.random.default_rng(0).random() in [row[0] for row in numbers]


@pytest.mark.slow
@pytest.mark.parametrize("seed", [None, "7"])
def test_workers_hash_strings_alike(seed, monkeypatch):
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)
    if seed:
        monkeypatch.setenv("PYTHONHASHSEED", seed)
    data = ds.Arrays(n=np.arange(2)).map(lambda n: hash("cat"), "n")
    hashes = {int(sample["n"]) for sample in ds.Loader(data, processes=2)}
    command = [sys.executable, "-c", "print(hash('cat'))"]
    assert hashes == {int(subprocess.check_output(command, env={"PYTHONHASHSEED": seed or "0"}))}


def test_workers_get_pillows_settings_a_cached_function_and_a_broadcast_array(monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1234)
    huge = np.broadcast_to(np.arange(3), (10**12, 3))

    @functools.cache
    def made_once():
        return [Image.MAX_IMAGE_PIXELS, *huge[-1].tolist()]

    data = ds.Arrays(n=np.arange(1)).map(lambda n: made_once(), "n")
    assert [list(sample["n"]) for sample in ds.Loader(data, processes=1)] == [[1234, 0, 1, 2]]


TRAINING_MODULE = """
import os, sys
import numpy as np
from pixelmill import dataset as ds

assert not os.environ.get("IMPORTED"), "a worker has imported the module that runs the loader"
os.environ["IMPORTED"] = "yes"
sys.path += ["relative", os.path.abspath("removed")]
import beside, options, plugin
sys.path.pop()
os.chdir("elsewhere")

def work(n):
    return beside.one() + plugin.Ten().value + options.size()

print(*(sample["n"] for sample in ds.Loader(ds.Arrays(n=np.arange(2)).map(work, "n"), processes=1)))
"""


@pytest.mark.slow
def test_a_worker_has_the_modules_and_arguments_of_its_parent(tmp_path):
    files = {
        "train.py": TRAINING_MODULE,
        "beside.py": "def one(): return 1",
        "elsewhere/beside.py": "def one(): return 2",
        "removed/plugin.py": "class Ten: value = 10",
        "relative/options.py": "import sys; SIZE = int(sys.argv[1]); size = lambda: SIZE",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    command = [sys.executable, "-c", "import train", "100"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.stdout == "111 111\n", done.stderr


def test_one_warning_names_the_step_that_holds_the_gil(monkeypatch):
    def tokenize(n):
        end = time.thread_time() + 0.002
        while time.thread_time() < end:
            pass
        return n

    # The judgement of the times has its own test. On a busy machine they are anything.
    def judge(clock, threads):
        steps = clock.python_steps()
        return max(steps, key=steps.get)

    monkeypatch.setattr("pixelmill.dataset.loader.loader.step_that_holds_the_gil", judge)
    loader = ds.Loader(ds.Arrays(n=np.arange(70)).map(abs, "n").map(tokenize, "n"), 2)
    with pytest.warns(UserWarning, match=r"tokenize.*holds the GIL.*processes=2") as caught:
        list(loader)
    assert len(caught) == 1
    assert "tokenize" in loader.stats()["gil_held_by"]
    assert loader.stats()["python_seconds"] >= 70 * 0.002


@pytest.mark.parametrize(
    ("python", "running", "waiting", "expected"),
    [(9, 10, 10, "f"), (9, 19, 10, None), (1, 10, 10, None), (9, 10, 1, None)],
    ids=["held", "the code frees the GIL", "little Python", "the model is slower"],
)
def test_when_the_gil_counts_as_held(monkeypatch, python, running, waiting, expected):
    from pixelmill.dataset.loader import timing
    from pixelmill.transforms.core.clock import Clock

    monkeypatch.setattr(timing, "usable_cores", lambda: 2)
    clock = Clock()
    clock.add(running=running, waiting=waiting, consuming=10 - waiting, **{"python in f": python})
    assert timing.step_that_holds_the_gil(clock, None) == expected
    assert timing.step_that_holds_the_gil(clock, 1) is None


@pytest.mark.heavy
@pytest.mark.parametrize("on_error", ["skip", "replace"])
@pytest.mark.parametrize("crosses_first", [True, False])
def test_todevice_and_what_follows_run_in_the_parent(folder, on_error, crosses_first):
    pytest.importorskip("torch")
    (folder / "cat" / "05.jpg").write_bytes(b"broken")
    pids = {"before": set(), "after": set()}

    def note(place):
        return lambda sample: pids[place].add(os.getpid()) or sample

    data = ds.ImageFolder(folder).shuffle().map(note("before"))
    rest = [T.ToDevice("cpu"), T.RandomVerticalFlip(), T.HWC2CHW()]
    data = data.map(TRAIN + rest).batch(5) if crosses_first else data.map(TRAIN).batch(5).map(rest)
    data = data.map(note("after"))
    with ds.Loader(data, on_error=on_error, processes=2) as loader:
        batches = list(loader)
    assert pids == {"before": set(), "after": {os.getpid()}}
    assert_same(batches, list(threads := ds.Loader(data, on_error=on_error)))
    assert [error.path for error in loader.errors] == [error.path for error in threads.errors] != []


@pytest.mark.heavy
def test_tensors_of_any_dtype_go_both_ways():
    torch = pytest.importorskip("torch")
    dtypes = torch.uint16, torch.bfloat16, torch.bool, torch.float32, torch.complex64
    sent = [torch.arange(6).reshape(2, 3).to(dtype) for dtype in dtypes] + [torch.tensor(1.5)]
    generator = torch.Generator().manual_seed(0)
    data = ds.Arrays(n=np.arange(1)).map(
        lambda _: {"back": [one.t() for one in sent], "drawn": torch.rand(1, generator=generator)}
    )
    with ds.Loader(data, processes=1) as loader:
        (first,) = loader
        loader.close()
        (second,) = loader
    torch.testing.assert_close(first["back"], [one.t() for one in sent], rtol=0, atol=0)
    assert first["drawn"] != second["drawn"]


@pytest.mark.heavy
def test_albumentations_draws_differently_in_each_process(monkeypatch):
    monkeypatch.setenv("NO_ALBUMENTATIONS_UPDATE", "1")  # or importing it asks the network for news
    albumentations = pytest.importorskip("albumentations")
    augment = albumentations.Compose([albumentations.RandomCrop(8, 8)], seed=0)
    images = np.repeat(noise(1, 200, 200), 4, 0)
    data = ds.Arrays(image=images).map(lambda image: augment(image=image)["image"], "image")
    assert len({sample["image"].tobytes() for sample in ds.Loader(data, 2, processes=2)}) == 4


@pytest.mark.heavy
def test_an_error_of_an_extensions_class_arrives():
    pydantic = pytest.importorskip("pydantic")
    data = NUMBERS.map(lambda n: pydantic.TypeAdapter(int).validate_python("many"), "n")
    with pytest.raises(pydantic.ValidationError, match="many") as caught:
        list(ds.Loader(data, processes=1))
    assert "in a worker process" in str(caught.value.__cause__)
