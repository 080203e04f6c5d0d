"""Time pixelmill and its peers in turns on a folder of photos, and print the ratios."""

import argparse
import itertools
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import venv
from contextlib import ExitStack
from pathlib import Path

import chart
from staging import stage, stage_photos

HERE = Path(__file__).parent
TORCH = ["torch==2.14.1", "torchvision==0.29.1"]
PACKAGES = {
    "mindspore": ["mindspore==2.10.0"],
    "turboloader": ["turboloader==2.39.0", "numpy"],
    "torchvision": TORCH,
    "albumentations": ["albumentations==2.0.8", *TORCH],
    "dali": ["nvidia-dali-cuda130==2.4.0", "numpy"],
    "timm": ["timm", *TORCH],
    "opencv": ["opencv-python-headless", *TORCH],
}
PEERS = {
    "train": ["mindspore", "turboloader", "torchvision", "albumentations", "dali"],
    "eval": ["mindspore", "torchvision", "albumentations", "dali"],
    "augment": ["mindspore", "torchvision"],
    "cached": ["mindspore"],
    "cifar": ["mindspore"],
    "large": ["torchvision"],
    "detection": ["albumentations", "torchvision"],
    "segmentation": ["albumentations", "torchvision"],
    "timm": ["timm"],
    "simclr": ["torchvision"],
    "png": ["albumentations"],
    "imported": ["albumentations"],
    "kaggle": ["albumentations"],
    "mosaic": ["opencv"],
    "flip_first": ["albumentations", "torchvision"],
}
# Our other ways to run a job, from variants.py.
VARIANTS = {
    "train": [
        *("first_epoch", "no_index", "half_index", "one_worker"),
        *("to_torch", "to_torch_batches", "torch_alone", "run_batch", "to_ray"),
    ],
    "eval": ["first_epoch", "run_batch"],
    "timm": ["to_torch", "to_torch_batches", "run_batch"],
    "large": ["first_epoch"],
}
OURS = ("pixelmill", "baseline")


def python_for(library, options):
    """Return a peer's interpreter: one that was given, or that of an environment made for it."""
    given = dict(text.rpartition("=")[::2] for text in options.peer_python)
    if python := given.get(library, given.get("")):
        return python
    home = options.environments / library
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


def entrants(job, options):
    """Return each contender's interpreter and function, by the name under which it is shown."""
    ways = {"": "loader"} | {
        f"_{way}": way for way in VARIANTS.get(job, ()) if way in options.variants
    }
    pythons = zip(OURS, (sys.executable, options.baseline), strict=True)
    ours = {
        name + tail: (python, ways[tail]) for name, python in pythons if python for tail in ways
    }
    peers = [peer for peer in PEERS[job] if peer in options.peers]
    return ours | {peer: (python_for(peer, options), peer) for peer in peers}


def race(job, folder, options):
    """Return each contender's images per second in each round."""
    with ExitStack() as stack:
        contenders = {}
        for name, (python, function) in entrants(job, options).items():
            contenders[name] = Contender(python, function, job, folder, options.workers)
            stack.callback(contenders[name].close)
            contenders[name].epoch()  # to warm up
        rounds = [{k: c.epoch() for k, c in contenders.items()} for _ in range(options.rounds)]
    return {name: [rates[name] for rates in rounds] for name in contenders}


def is_shown(name, other):
    """Say whether the ratio of two contenders' rates is of interest."""
    side, _, variant = name.partition("_")
    if side not in OURS or name == other:
        return False
    if other in PACKAGES:
        return variant in ("", "first_epoch")
    return other in (side, name.replace("pixelmill", "baseline"))


def report(job, rates):
    """Print each rate, and then the ratios: the median, and the range over the rounds."""
    print(job, *(f"{name} {statistics.median(rates[name]):,.0f}/s" for name in rates), sep="\n  ")
    for name, other in itertools.product(rates, rates):
        if is_shown(name, other):
            ratios = [a / b for a, b in zip(rates[name], rates[other], strict=True)]
            spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
            print(f"  {name} / {other}: {statistics.median(ratios):.2f} ({spread})", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="photos, in class folders or not")
    parser.add_argument("--jobs", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--peers", nargs="*", choices=PACKAGES, default=list(PACKAGES))
    usual = [way for way in VARIANTS["train"] if way != "to_ray"]
    parser.add_argument(
        "--variants",
        nargs="*",
        choices=VARIANTS["train"],
        default=usual,
        help="default: all but to_ray",
    )
    parser.add_argument("--baseline", metavar="PYTHON", help="race this other pixelmill too")
    parser.add_argument(
        "--peer-python",
        nargs="+",
        default=[],
        metavar="[PEER=]PYTHON",
        help="run a peer, or all that are not named, with this instead of installing it",
    )
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--files", type=int, default=1000, help="the length of an epoch")
    parser.add_argument("--environments", type=Path, default=HERE.parent / ".venv-peers")
    parser.add_argument("--chart", type=Path, help="draw the train and eval jobs in this SVG file")
    options = parser.parse_args()
    if unknown := {text.rpartition("=")[0] for text in options.peer_python} - {"", *PACKAGES}:
        parser.error(f"unknown peers {sorted(unknown)}; choose from {', '.join(PACKAGES)}")
    results = {}
    with tempfile.TemporaryDirectory() as scratch:
        photos = stage_photos(options.folder, Path(scratch, "photos"), options.files)
        for job in options.jobs:
            results[job] = race(job, stage(job, photos), options)
            report(job, results[job])
    if options.chart:
        options.chart.write_text(chart.draw(results, options.workers))


if __name__ == "__main__":
    main()
