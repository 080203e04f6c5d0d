import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.heavy
pytest.importorskip("torch")

SCRIPT = Path(__file__).with_name("training_run.py")
LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"


def torchrun(*arguments):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    command = [*launcher, "--master-addr=127.0.0.1", f"--master-port={port}", SCRIPT, *arguments]
    variables = os.environ | {"GLOO_SOCKET_IFNAME": LOOPBACK}
    return subprocess.run(command, env=variables, capture_output=True, text=True, timeout=400)


@pytest.mark.parametrize(
    ("framework", "steps_left"),
    [("torch", {"resumed": 5}), ("lightning", {"step=4": 5, "step=3": 6, "epoch=0": 6})],
)
def test_a_killed_run_resumes_to_the_same_weights(folder, tmp_path, framework, steps_left):
    if framework == "lightning":
        pytest.importorskip("lightning")
    (folder / "dog" / "11.jpg").unlink()  # so that the samples do not divide among the ranks
    (folder / "cat" / "05.jpg").write_bytes(b"")

    killed = torchrun(framework, folder, tmp_path, "first")
    assert "SIGKILL" in killed.stderr, killed.stderr
    resumed = torchrun(framework, folder, tmp_path, *steps_left)
    assert resumed.returncode == 0, resumed.stderr

    reports = {path.stem: json.loads(path.read_text()) for path in tmp_path.glob("*.json")}
    for name, steps in {"unbroken": 9, **steps_left}.items():
        for rank in (0, 1):
            report = reports[f"{name}-{rank}"]
            assert report["steps"] == steps, name
            assert report["weights"] == reports["unbroken-0"]["weights"], name
    if framework == "torch":
        assert reports["unbroken-0"]["counts"] == [1] * 11
