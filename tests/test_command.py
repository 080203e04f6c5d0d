import subprocess
import sys

import pixelmill
from pixelmill.cli import main


def test_version():
    printed = subprocess.check_output([sys.executable, "-m", "pixelmill", "--version"], text=True)
    assert printed == f"pixelmill {pixelmill.__version__}\n"


def test_demo(folder, capsys):
    assert main(["demo", str(folder)]) == 0
    printed = capsys.readouterr().out
    for words in ("12 images in 3 classes", "fused: steps 0 to 4", "images per second", "agree"):
        assert words in printed


def test_a_mistake_is_a_message(tmp_path, capsys):
    assert main(["demo", str(tmp_path)]) == 1
    assert "found no images" in capsys.readouterr().err
