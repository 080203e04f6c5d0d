"""How the loader's speed grows with its threads: `cores.py FOLDER [JOB ...]`.

By default this is a simulation, which any machine can run. The native calls that read and compute
images, or draw noise, are timed, and then sleep for those times. So it shows what Python, the GIL
and our locks allow, and nothing of memory bandwidth or caches. `--real` measures instead, beside
torchvision.
"""

import argparse
import random
import statistics
import tempfile
import time
from contextlib import contextmanager
from itertools import accumulate
from pathlib import Path
from unittest.mock import patch

import numpy as np
import peers
import recipes
from staging import stage_photos

from pixelmill import dataset as ds
from pixelmill.transforms import kernels


class Recording:
    """What the native calls took for each image, and the headers that they read."""

    def __init__(self, loader):
        self._computing, self._reading, self._found = [], [], []
        self._run, self._read = kernels.executor.run, kernels.files.read
        self._normals, self._drawing = kernels.noise.normals, []
        sum(1 for _ in loader)  # to fill the crop index
        with _native_calls(self._timed_run, self._timed_read, self._timed_normals):
            sum(1 for _ in loader)
        self._places, self._headers = map(np.concatenate, zip(*self._found, strict=True))
        self._sums = [0, *accumulate(self._computing * 2)]
        self._read_seconds = sum(self._reading) / len(self._places)

    def _timed_run(self, table, first, count, targets, start, stop, index):
        for row in range(start, stop):
            began = time.thread_time()
            if self._run(table, first, count, targets, row, row + 1, index) >= 0:
                raise SystemExit(
                    "only jobs and files that are all computed natively can be simulated"
                )
            self._computing.append(time.thread_time() - began)
        return -1

    def _timed_read(self, *arguments):
        began = time.thread_time()
        self._read(*arguments)
        self._reading.append(time.thread_time() - began)
        self._found.append([found.copy() for found in arguments[-2:]])

    def _timed_normals(self, keys, ends, values):
        began = time.thread_time()
        self._normals(keys, ends, values)
        self._drawing.append((time.thread_time() - began) / max(len(values), 1))

    def _sleep_normals(self, keys, ends, values):
        time.sleep(self._drawing[len(values) % len(self._drawing)] * len(values))

    def _sleep_run(self, table, first, count, targets, start, stop, index):
        at = int(random.random() * len(self._computing))
        time.sleep(self._sums[at + stop - start] - self._sums[at])
        return -1

    def _sleep_read(self, names, flags, most, room, start, places, headers):
        places[:], headers[:] = self._places[: len(places)], self._headers[: len(places)]
        time.sleep(self._read_seconds * len(places))

    def replay(self):
        return _native_calls(self._sleep_run, self._sleep_read, self._sleep_normals)


@contextmanager
def _native_calls(run, read, normals):
    with (
        patch.object(kernels.executor, "run", run),
        patch.object(kernels.files, "read", read),
        patch.object(kernels.noise, "normals", normals),
    ):
        yield


def rate(loader, seconds):
    """Return the images a second in the middle of an epoch."""
    began, counted, images = time.perf_counter(), None, 0
    for batch in loader:
        now = time.perf_counter()
        if counted:
            images += len(batch["image"])
            if now - counted > seconds:
                return images / (now - counted)
        elif now - began > seconds / 3:
            counted = now
    raise SystemExit("the epoch was too short")


def report(job, folder, options):
    source, ops = ds.ImageFolder(folder), recipes.pipeline(job)
    endless = source.repeat(1000).shuffle().map(ops).batch(options.batch)
    with tempfile.TemporaryDirectory() as scratch:
        index = Path(scratch, "index")
        once = ds.Loader(source.map(ops).batch(options.batch), 0, index_file=index)
        recording = Recording(once)

        def ours(threads, **more):
            with ds.Loader(endless, threads, index_file=index, **more) as loader:
                return rate(loader, options.seconds)

        rounds = []
        for _ in range(options.rounds):
            if options.real:
                rounds.append([ours(threads) for threads in options.threads])
            else:
                with recording.replay():
                    rounds.append([ours(threads) for threads in options.threads])
    rates = list(map(statistics.median, zip(*rounds, strict=True)))
    print(f"{job}, batch {options.batch}, {'measured' if options.real else 'simulated'}")
    for threads, speed in zip(options.threads, rates, strict=True):
        linear = rates[0] * threads / options.threads[0]
        line = f"  {threads:2} threads: {speed:7,.0f} images/s, {speed / linear:4.0%} of linear"
        if options.real:
            theirs = peer_rate(job, folder, threads)
            line += f", {speed / theirs:.1f} times the DataLoader's {theirs:,.0f}"
        print(line, flush=True)


def peer_rate(job, folder, workers):
    """Return the speed of torchvision's or timm's transforms, over 400 images for each worker."""
    with tempfile.TemporaryDirectory() as scratch:
        (links := Path(scratch, "all")).mkdir()
        photos = sorted(folder.glob("*/*"))
        for number in range(400 * workers):
            (links / f"{number}.jpg").symlink_to(photos[number % len(photos)])
        epoch = getattr(peers, "timm" if job == "timm" else "torchvision")(job, scratch, workers)
        epoch()
        began = time.perf_counter()
        return epoch() / (time.perf_counter() - began)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument(
        "jobs", nargs="*", metavar="JOB", default=["train", "timm"], help="on photos"
    )
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2, 4, 8, 16, 32, 64])
    parser.add_argument("--batch", type=int, default=64)
    parser.add_argument("--seconds", type=float, default=1.5, help="for each measurement")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--real", action="store_true", help="needs as many cores as threads")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = stage_photos(options.folder, Path(scratch, "photos"), 512)
        for job in options.jobs:
            report(job, folder, options)


if __name__ == "__main__":
    main()
