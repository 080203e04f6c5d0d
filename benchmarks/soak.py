"""Load a million small samples from files, some bad, and watch memory, threads and file handles.

Run `python benchmarks/soak.py` on Linux. It exits with 1 if one of them grows after the warm-up.
With `--processes`, those of the worker processes count too. With `--server`, the files come from a
zip archive on a web server that fails one reply in fifty, through a cache folder that is too small.
"""

import argparse
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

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
    """Return the sums for this process and those below it, but for the server."""
    time.sleep(3)  # idle threads take two seconds to end
    servers = {one.pid for one in multiprocessing.active_children() if one.name == "server"}
    each = [usage_of(pid) for pid in family(os.getpid()) if pid not in servers]
    return Usage(*map(sum, zip(*each, strict=True)))


def family(pid: int) -> Iterator[int]:
    yield pid
    found = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True, check=False)
    for child in found.stdout.split():
        yield from family(int(child))


def usage_of(pid: int) -> Usage:
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    threads = len(os.listdir(f"/proc/{pid}/task"))
    # Idle connections are kept for reuse, and their number comes and goes. So no socket counts.
    handles = sum(not one.is_socket() for one in Path(f"/proc/{pid}/fd").iterdir())
    return Usage(pages * os.sysconf("SC_PAGE_SIZE") / 1e6, threads, handles)


def serve(root: Path, urls: Any) -> None:
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
    from servers import web_server

    with web_server(root) as server:
        server.fail_one_in(50)
        urls.put(server.url)
        while True:
            time.sleep(1)
            server.seen.clear()


@contextmanager
def served(folder: Path) -> Iterator[ds.Dataset]:
    """Yield a folder's images as they come from a failing server, in a process of its own."""
    size = os.path.getsize(shutil.make_archive(str(folder), "zip", folder))
    os.environ["PIXELMILL_CACHE"] = str(folder.parent / "cache")
    os.environ["PIXELMILL_CACHE_GB"] = f"{size / 2e9:f}"
    spawn = multiprocessing.get_context("spawn")
    urls = spawn.SimpleQueue()
    (server := spawn.Process(target=serve, args=(folder.parent, urls), name="server")).start()
    try:
        yield ds.ImageFolder(f"{urls.get()}/{folder.name}.zip")
    finally:
        server.kill()


def make_folder(root: Path) -> ds.Dataset:
    """Return JPEGs and some PNGs. One in 25 is truncated, empty, no image or deleted."""
    rng = np.random.default_rng(0)
    paths = [root / str(n % 10) / f"{n}.{'jpg' if n % 7 else 'png'}" for n in range(FILES)]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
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
            # An epoch that is left early ends the worker processes, and would hide their leaks.
            if report <= REPORTS // 2 or not loader.stats()["processes"]:
                next(iter(loader))
            for _ in loader:
                pass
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
    parser.add_argument("--processes", type=int, default=0)
    parser.add_argument("--server", action="store_true", help="read from a server that fails")
    parser.add_argument("--window", type=int, help="of the shuffle")
    options = parser.parse_args()
    train = [T.Decode(), T.RandomResizedCrop(32), T.RandomHorizontalFlip(), T.ToTensor()]
    with tempfile.TemporaryDirectory() as root, ExitStack() as stack:
        photos = make_folder(folder := Path(root, "photos"))
        if options.server:
            photos = stack.enter_context(served(folder))
        data = photos.shuffle(window=options.window).map(train).batch(128)
        settings = {"on_error": options.on_error, "processes": options.processes}
        with ds.Loader(data, options.workers, max_errors=0.05, **settings) as loader:
            _, warm, *_, last = soak(loader, options.samples)
    grown = Usage(*(after - before for before, after in zip(warm, last, strict=True)))
    print(f"Growth: {grown.megabytes:.1f} MB, {grown.threads} threads, {grown.handles} handles")
    slack = SLACK_MB * (1 + options.processes)
    return int(grown.megabytes > slack or grown.threads > 0 or grown.handles > 0)


if __name__ == "__main__":
    raise SystemExit(main())
