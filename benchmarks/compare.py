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
from staging import annotate, enlarge, stage_photos

HERE = Path(__file__).parent
TORCH = ["torch==2.14.1", "torchvision==0.29.1"]
PACKAGES = {
    "mindspore": ["mindspore==2.10.0"],
    "turboloader": ["turboloader==2.39.0", "numpy"],
    "torchvision": TORCH,
    "albumentations": ["albumentations==2.0.8", *TORCH],
    "dali": ["nvidia-dali-cuda130==2.4.0", "numpy"],
}
PEERS = {
    "train": list(PACKAGES),
    "eval": ["mindspore", "torchvision", "albumentations", "dali"],
    "augment": ["mindspore", "torchvision"],
    "cached": ["mindspore"],
    "cifar": ["mindspore"],
    "large": ["torchvision"],
    "detection": ["albumentations", "torchvision"],
    "segmentation": ["albumentations", "torchvision"],
}
# Our own loader under other conditions. See jobs.py.
VARIANTS = {
    "train": ["first_epoch", "no_index", "half_index", "one_worker"],
    "eval": ["first_epoch"],
    "large": ["first_epoch"],
}


def python_for(library, environments):
    """Return the interpreter of a peer's own environment, which is made on first use."""
    if library.startswith("pixelmill"):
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


def race(libraries, job, folder, options):
    """Return each library's images per second in each round."""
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
    """Print each of our rates with its ratios: the median, and the range over the rounds."""
    ours = [name for name in rates if name.startswith("pixelmill")]
    print(job, *(f"{name} {statistics.median(rates[name]):,.0f}/s" for name in rates), sep="\n  ")
    for name, other in itertools.product(ours, rates):
        if other not in ours or name == "pixelmill" != other:
            ratios = [a / b for a, b in zip(rates[name], rates[other], strict=True)]
            spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
            print(f"  {name} / {other}: {statistics.median(ratios):.2f} ({spread})", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="photos, in class folders or not")
    parser.add_argument("--jobs", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--peers", nargs="+", choices=PACKAGES, help="default: all")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--files", type=int, default=1000, help="the length of an epoch")
    parser.add_argument("--environments", type=Path, default=HERE.parent / ".venv-peers")
    parser.add_argument("--chart", type=Path, help="draw the train and eval jobs in this SVG file")
    options = parser.parse_args()
    results = {}
    with tempfile.TemporaryDirectory() as scratch:
        photos = stage_photos(options.folder, Path(scratch, "photos"), options.files)
        for job in options.jobs:
            stage = {"large": enlarge, "detection": annotate, "segmentation": annotate}.get(job)
            folder = stage(photos, Path(scratch, job)) if stage else photos
            libraries = ["pixelmill", *(f"pixelmill_{name}" for name in VARIANTS.get(job, ()))]
            libraries += [peer for peer in PEERS[job] if peer in (options.peers or PACKAGES)]
            results[job] = race(libraries, job, folder, options)
            report(job, results[job])
    if options.chart:
        options.chart.write_text(chart.draw(results, options.workers))


if __name__ == "__main__":
    main()
