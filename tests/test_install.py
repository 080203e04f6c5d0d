"""A wheel and a git install each run the main job, beside a user's own `dataset.py`."""

import subprocess
import sys
import venv

import pytest
from support import REPOSITORY

pytestmark = pytest.mark.heavy

JOB = """
import dataset, sys, pixelmill
from pixelmill.cli import main
assert dataset.MINE and pixelmill.__file__.startswith(sys.prefix)
sys.exit(main(["demo"]))
"""


@pytest.mark.skipif(not (REPOSITORY / ".git").exists(), reason="not a git checkout")
@pytest.mark.parametrize("kind", ["wheel", "git"])
def test_install(kind, tmp_path):
    target = f"git+{REPOSITORY.as_uri()}"
    if kind == "wheel":
        build = [sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", tmp_path, REPOSITORY]
        subprocess.run(build, check=True)
        (target,) = tmp_path.glob("pixelmill-*.whl")
    venv.create(tmp_path / "env", with_pip=True)
    python = tmp_path / "env/bin/python"
    subprocess.run([python, "-m", "pip", "install", "--quiet", target], check=True)
    (tmp_path / "dataset.py").write_text("MINE = True")
    (tmp_path / "train.py").write_text(JOB)
    assert "agree" in subprocess.check_output([python, "train.py"], cwd=tmp_path, text=True)
