"""Measure start-up time, and memory over 20 epochs of the training job: `footprint.py FOLDER`."""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import jobs

from pixelmill import dataset as ds

START_UP = """
import sys, time
start = time.perf_counter()
from pixelmill import dataset, serialization, transforms as T
imported = time.perf_counter()
ops = [T.Decode(), T.Resize(256), T.CenterCrop(224), T.Normalize([127], [64]), T.HWC2CHW()]
T.Pipeline(ops)(open(sys.argv[1], "rb").read())
print(imported - start, time.perf_counter() - imported)
"""


def resident_megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


def main(folder):
    command = [sys.executable, "-c", START_UP, ds.ImageFolder(folder)[0]["path"]]
    with tempfile.TemporaryDirectory() as bytecode:  # as an installed package has
        settings = os.environ | {"PYTHONPYCACHEPREFIX": bytecode, "PYTHONDONTWRITEBYTECODE": ""}
        runs = [subprocess.check_output(command, env=settings).split() for _ in range(12)][1:]
    imports, firsts = (statistics.median(map(float, times)) for times in zip(*runs, strict=True))
    print(f"import {imports:.2f} s; first image, with the kernels cached, {firsts:.2f} s more")

    loader, peaks = ds.Loader(jobs.pixelmill_data("train", folder), workers=2), []
    for _ in range(20):
        peaks.append(max(resident_megabytes() for _ in loader))
    print("peak MB in each epoch, batches included:", *(round(peak) for peak in peaks))


if __name__ == "__main__":
    main(*sys.argv[1:])
