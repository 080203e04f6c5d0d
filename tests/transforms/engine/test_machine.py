"""What importing the package loads and changes."""

import os
import subprocess
import sys


def python(code, **environment):
    env = {**os.environ, **environment}
    return subprocess.check_output([sys.executable, "-c", code], env=env, text=True).strip()


def test_heavy_libraries_wait_for_their_first_use():
    code = "import sys; from pixelmill import dataset, serialization; print(*sys.modules)"
    heavy = {"numba", "PIL", "simplejpeg", "tifffile", "imagecodecs", "torch", "cv2", "tqdm"}
    assert not heavy & set(python(code).split())
