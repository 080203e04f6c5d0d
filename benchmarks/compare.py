"""Time pixelmill and its peers in turns on a folder of photos, and print the ratios."""

import argparse
import os
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import venv
from contextlib import ExitStack
from pathlib import Path

from pixelmill import dataset as ds

HERE = Path(__file__).parent
PACKAGES = {
    "mindspore": ["mindspore==2.10.0"],
    "turboloader": ["turboloader==2.39.0", "numpy"],
    "torchvision": ["torch==2.14.1", "torchvision==0.29.1"],
}
PEERS = {
    "train": ["mindspore", "turboloader", "torchvision"],
    "eval": ["mindspore", "torchvision"],
    "cifar": ["mindspore"],
}


def python_for(library, environments):
    """Return the interpreter of a peer's own environment, which is made on first use."""
    if library == "pixelmill":
        return sys.executable
    home = environments / library
    if not (home / "ready").exists():
        print(f"Installing {library} in {home}", file=sys.stderr)
        venv.create(home, with_pip=True)
        subprocess.run([home / "bin/pip", "install", "--quiet", *PACKAGES[library]], check=True)
        (home / "ready").touch()
    return home / "bin/python"


class Contender:
    """A library's process. It is suspended between its turns, so it can take no CPU from others."""

    def __init__(self, python, *arguments):
        self.process = subprocess.Popen(
            [python, HERE / "contender.py", *map(str, arguments)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def epoch(self):
        os.killpg(self.process.pid, signal.SIGCONT)
        print(file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        if not answer:
            sys.exit(f"{self.process.args[2]} failed")
        os.killpg(self.process.pid, signal.SIGSTOP)
        return float(answer)

    def close(self):
        os.killpg(self.process.pid, signal.SIGCONT)
        self.process.communicate()


def stage_photos(folder, target, count):
    """Copy `count` of a folder's images, some more than once if it has fewer, into one class."""
    photos = ds.ImageFolder(folder)
    (target / "all").mkdir(parents=True)
    for number in range(count):
        path = Path(photos[number * max(len(photos) // count, 1) % len(photos)]["path"])
        shutil.copyfile(path, target / "all" / f"{number:07}{path.suffix}")
    return target


def race(job, folder, options):
    """Return each library's images per second in each round."""
    libraries = ["pixelmill", *(p for p in PEERS[job] if not options.peers or p in options.peers)]
    with ExitStack() as stack:
        contenders = {}
        for library in libraries:
            python = python_for(library, options.environments)
            contenders[library] = Contender(python, library, job, folder, options.workers)
            stack.callback(contenders[library].close)
            contenders[library].epoch()  # to warm up
        rounds = [{k: c.epoch() for k, c in contenders.items()} for _ in range(options.rounds)]
    return {library: [rates[library] for rates in rounds] for library in libraries}


def report(job, rates):
    ours = rates.pop("pixelmill")
    print(f"{job}: pixelmill {statistics.median(ours):,.0f} images/s")
    for library, theirs in rates.items():
        ratios = [a / b for a, b in zip(ours, theirs, strict=True)]
        print(
            f"  {statistics.median(ratios):5.2f} times {library} ({statistics.median(theirs):,.0f}"
            f" images/s; rounds from {min(ratios):.2f} to {max(ratios):.2f})",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="photos, in class folders or not")
    parser.add_argument("--jobs", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--peers", nargs="+", choices=PACKAGES, help="default: all")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--files", type=int, default=1000, help="the length of an epoch")
    parser.add_argument("--environments", type=Path, default=HERE.parent / ".venv-peers")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = stage_photos(options.folder, Path(scratch, "photos"), options.files)
        for job in options.jobs:
            report(job, race(job, folder, options))


if __name__ == "__main__":
    main()
