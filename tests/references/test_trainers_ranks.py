"""Trainer and Accelerate on two ranks, killed in mid-epoch and resumed."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from support import encode, picture

from pixelmill import dataset as ds
from pixelmill import transforms as T

pytestmark = pytest.mark.heavy
accelerate = pytest.importorskip("accelerate")
pytest.importorskip("transformers")

SCRIPT = Path(__file__).with_name("trainers_run.py")
BAD = 5


def two_ranks(*arguments):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    variables = os.environ | {
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(port),
        "WORLD_SIZE": "2",
        "LOCAL_WORLD_SIZE": "2",
        "OMP_NUM_THREADS": "1",
    }
    command = [sys.executable, SCRIPT, *arguments]
    ranks = [subprocess.Popen(command, env=variables | {"RANK": n, "LOCAL_RANK": n}) for n in "01"]
    try:
        return [rank.wait(400) for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()


def test_killed_runs_resume_to_the_same_weights_and_count_each_sample_once(tmp_path):
    paths = [tmp_path / "photos" / "abc"[n // 18] / f"{n:02}.jpg" for n in range(53)]
    for n, path in enumerate(paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"" if n == BAD else encode(picture(20, 30, seed=n)))

    assert -9 in two_ranks(tmp_path / "photos", tmp_path, "first")
    assert two_ranks(tmp_path / "photos", tmp_path, "resume") == [0, 0]

    reports = {path.stem: json.loads(path.read_text()) for path in tmp_path.glob("*.json")}
    good = [n for n in range(53) if n != BAD]
    for framework in ("trainer", "accelerate"):
        for rank in (0, 1):
            unbroken, resumed = (reports[f"{framework}{run}-{rank}"] for run in ("", "-resumed"))
            assert (unbroken["calls"], resumed["calls"]) == (21, 10)
            assert unbroken["weights"] == resumed["weights"] == reports[f"{framework}-0"]["weights"]
            assert sorted(resumed["seen"]) == good
    trainer, loop = reports["trainer-0"], reports["accelerate-0"]
    assert trainer["loss"] == pytest.approx(sum(good) / 52)  # a sample's loss is its index
    assert trainer["predicted"] == list(range(6, 53))
    assert [Path(path).name for path in loop["paths"]] == [paths[n].name for n in loop["seen"]]
    assert reports["to_torch-resumed-1"]["weights"] == reports["to_torch-0"]["weights"]
    assert reports["detector-0"]["labels"] == reports["detector-0"]["predicted"] == [*range(6, 53)]

    # The two ranks had taken 32 samples of epoch 1. One rank with other batches takes the rest.
    photos = ds.ImageFolder(tmp_path / "photos").shuffle()
    accelerator = accelerate.Accelerator(cpu=True)
    train = photos.map([T.Decode(), T.RandomResizedCrop(8), T.ToTensor()])
    loader = ds.to_accelerate(train, accelerator, 5, on_error="skip")
    accelerator.load_state(tmp_path / "killed-loop")
    whole = ds.Loader(photos)
    whole.set_epoch(1)
    rest = [sample["index"] for sample in whole][32:]
    assert [n for batch in loader for n in batch["index"].tolist()] == [n for n in rest if n != BAD]
