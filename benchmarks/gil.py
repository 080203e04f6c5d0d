"""Measure how long each job holds the GIL for an image: `gil.py FOLDER [JOB ...]`.

py-spy samples one worker's process a thousand times a second, and keeps the samples in which some
thread holds the GIL. Install it beside this Python. It needs the right to trace a process, which on
most systems means root.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import jobs
from staging import stage_photos

SECONDS, RATE = 8, 1000


def measure(job, folder, scratch):
    epoch = jobs.pixelmill(job, folder, workers=1)
    epoch()
    record = Path(scratch, "samples.txt")
    options = f"--pid {os.getpid()} --rate {RATE} --duration {SECONDS} --format raw --idle --gil"
    command = [Path(sys.executable).with_name("py-spy"), "record", *options.split()]
    spy = subprocess.Popen([*command, "--nonblocking", "-o", record], stdout=subprocess.DEVNULL)
    start, images = time.perf_counter(), 0
    while spy.poll() is None:
        images += epoch()
    images *= SECONDS / (time.perf_counter() - start)
    places = Counter()
    for line in record.read_text().splitlines():
        stack, _, count = line.rpartition(" ")
        places[stack.rpartition(";")[2].rpartition(":")[0] + ")"] += (
            int(count) / RATE / images * 1e6
        )
    return places


def main(folder, *names):
    with tempfile.TemporaryDirectory() as scratch:
        photos = stage_photos(folder, Path(scratch, "photos"), 1000)
        for job in names or ("train", "eval", "augment", "cached", "cifar"):
            places = measure(job, photos, scratch)
            print(f"{job}: {places.total():.1f} microseconds an image")
            if names:
                print(*(f"  {t:5.1f}  {place}" for place, t in places.most_common(30)), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
