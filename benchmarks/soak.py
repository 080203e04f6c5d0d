"""Load a million small samples from files, some bad, and watch memory, threads and file handles.

Run `python benchmarks/soak.py` on Linux. It exits with 1 if one of them grows after the warm-up.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from pixelmill import dataset as ds
from pixelmill import transforms as T

FILES = 5000
REPORTS = 10
# The allocator's own drift. A leak of 8 bytes a sample would exceed it.
SLACK_MB = 6


class Usage(NamedTuple):
    megabytes: float
    threads: int
    handles: int


def usage() -> Usage:
    time.sleep(0.5)  # the system lists a thread for a moment after it has been joined
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    threads, handles = (len(os.listdir(f"/proc/self/{kind}")) for kind in ("task", "fd"))
    return Usage(pages * os.sysconf("SC_PAGE_SIZE") / 1e6, threads, handles)


def make_folder(root: Path) -> ds.Dataset:
    """Return JPEGs and some PNGs. One in 25 is truncated, empty, no image or deleted."""
    rng = np.random.default_rng(0)
    paths = [root / str(n % 10) / f"{n}.{'jpg' if n % 7 else 'png'}" for n in range(FILES)]
    for path in paths:
        path.parent.mkdir(exist_ok=True)
        pixels = rng.integers(0, 256, (*rng.integers(48, 96, 2), 3), np.uint8)
        Image.fromarray(pixels).save(path, quality=90)
    photos = ds.ImageFolder(root)
    len(photos)  # lists the files before any is deleted
    for cut, empty, page, gone in zip(*(paths[n::100] for n in range(4)), strict=True):
        cut.write_bytes(cut.read_bytes()[:900])
        empty.write_bytes(b"")
        page.write_bytes(b"<html>Not found</html>")
        gone.unlink()
    return photos


def soak(loader: ds.Loader, samples: int) -> list[Usage]:
    """Return the usage between two epochs, after each tenth of the samples."""
    print(f"{'samples':>10} {'seconds':>8} {'bad':>5} {'MB':>7} {'threads':>8} {'handles':>8}")
    usages, start = [], time.perf_counter()
    for report in range(1, REPORTS + 1):
        while loader.stats()["samples"] < samples * report / REPORTS:
            for _ in loader:
                pass
            next(iter(loader))  # an epoch that is left early
        usages.append(now := usage())
        print(
            f"{loader.stats()['samples']:>10,} {time.perf_counter() - start:>8.0f} "
            f"{len(loader.errors):>5} {now.megabytes:>7.1f} {now.threads:>8} {now.handles:>8}",
            flush=True,
        )
    return usages


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=1_000_000)
    parser.add_argument("--workers", type=int, default=4)
    parser.add_argument("--on-error", choices=["skip", "replace"], default="replace")
    options = parser.parse_args()
    train = [T.Decode(), T.RandomResizedCrop(32), T.RandomHorizontalFlip(), T.ToTensor()]
    with tempfile.TemporaryDirectory() as root:
        data = make_folder(Path(root)).shuffle().map(train).batch(128)
        loader = ds.Loader(data, options.workers, on_error=options.on_error, max_errors=0.05)
        _, warm, *_, last = soak(loader, options.samples)
    grown = Usage(*(after - before for before, after in zip(warm, last, strict=True)))
    print(f"Growth: {grown.megabytes:.1f} MB, {grown.threads} threads, {grown.handles} handles")
    return int(grown.megabytes > SLACK_MB or grown.threads > 0 or grown.handles > 0)


if __name__ == "__main__":
    raise SystemExit(main())
