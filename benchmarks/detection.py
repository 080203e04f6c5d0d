"""Time a detection and a segmentation recipe against Albumentations and torchvision, in turns."""

import argparse
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import compare
import numpy as np
from detection_jobs import SIDE
from PIL import Image, ImageDraw

from pixelmill import transforms as T

LIBRARIES = ["pixelmill", "albumentations", "torchvision"]
BOXES = 8


class Contender(compare.Contender):
    def __init__(self, python, *arguments):
        self.process = subprocess.Popen(
            [python, compare.HERE / "detection_jobs.py", *map(str, arguments)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )


def annotate(folder):
    """Give each staged photo random boxes, and a palette mask with an ellipse in each."""
    rng, boxes = np.random.default_rng(0), []
    (folder / "masks").mkdir()
    for photo in sorted(folder.glob("all/*")):
        size = T.Decode()(photo).shape[1::-1]
        sides = rng.uniform(0.1, 0.5, (BOXES, 2))
        corners = rng.uniform(0, 1 - sides)
        boxes.append(np.concatenate([corners, corners + sides], 1) * (size * 2))
        mask = Image.new("P", size)
        mask.putpalette(rng.bytes(768))
        for number, box in enumerate(boxes[-1], 1):
            ImageDraw.Draw(mask).ellipse(box.tolist(), number)
        mask.save(folder / "masks" / f"{photo.stem}.png")
    np.save(folder / "boxes.npy", np.float32(boxes))


def python_for(library, environments):
    """Return a library's interpreter. Albumentations shares torchvision's, for the DataLoader."""
    if library != "albumentations":
        return compare.python_for(library, environments)
    python = compare.python_for("torchvision", environments)
    if not any(environments.glob("torchvision/lib/*/site-packages/albumentations")):
        subprocess.run([python, "-m", "pip", "install", "-q", "albumentations==2.0.8"], check=True)
    return python


def race(job, folder, options):
    """Return each library's images per second in each round."""
    with ExitStack() as stack:
        contenders = {}
        for library in LIBRARIES:
            python = python_for(library, options.environments)
            contenders[library] = Contender(python, library, job, folder, options.workers)
            stack.callback(contenders[library].close)
            contenders[library].epoch()  # to warm up
        rounds = [{k: c.epoch() for k, c in contenders.items()} for _ in range(options.rounds)]
    return {library: [rates[library] for rates in rounds] for library in LIBRARIES}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="photos, in class folders or not")
    parser.add_argument("--jobs", nargs="+", choices=SIDE, default=list(SIDE))
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--files", type=int, default=400, help="the length of an epoch")
    parser.add_argument("--environments", type=Path, default=compare.HERE.parent / ".venv-peers")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = compare.stage_photos(options.folder, Path(scratch, "photos"), options.files)
        annotate(folder)
        for job in options.jobs:
            compare.report(job, race(job, folder, options))


if __name__ == "__main__":
    main()
