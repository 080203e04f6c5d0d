"""Measure tar shards behind a slow web server, and the opening of many shards.

`remote.py PHOTOS` makes its shards out of a folder of photos. The job "stream" needs torchvision,
webdataset and curl. The job "huge" needs about 1 GB of disk.
"""

import argparse
import asyncio
import io
import json
import mmap
import multiprocessing
import os
import re
import resource
import shutil
import socket
import statistics
import sys
import tarfile
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import recipes
from PIL import Image

from pixelmill import dataset as ds

SPAWN = multiprocessing.get_context("spawn")
BATCH, WORKERS, RANKS = recipes.BATCH["train"], 2, 4
REQUEST = re.compile(rb"GET (\S+) (?:.*?\nrange: bytes=(\d+)-(\d*))?", re.I | re.S)


class Connection(asyncio.Protocol):
    """Answers each request after `delay` seconds, from memory. `used` has bytes and CPU time."""

    def __init__(self, root, delay, used):
        self.root, self.delay, self.used, self.received = root, delay, used, b""

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        self.received += data
        if self.received.endswith(b"\r\n\r\n"):
            request, self.received = REQUEST.match(self.received).groups(), b""
            asyncio.get_running_loop().call_later(self.delay, self.reply, *request)

    def reply(self, name, first, last):
        content = mapped(self.root + name.decode())
        body = content[int(first or 0) : int(last) + 1 if last else None]
        head = "200 OK" if content else "404 Not Found"
        if first and content:
            head = f"206 Partial\r\nContent-Range: bytes {int(first)}-"
            head += f"{int(first) + len(body) - 1}/{len(content)}"
        head = f'HTTP/1.1 {head}\r\nETag: "1"\r\nContent-Length: {len(body)}\r\n\r\n'
        self.transport.write(head.encode())
        self.transport.write(body)
        self.used[:] = self.used[0] + len(body), time.process_time()


@cache
def mapped(path):
    return _mapped(os.path.realpath(path)) if os.path.isfile(path) else b""


@cache
def _mapped(path):
    with open(path, "rb") as file:
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def serve(listener, *settings):
    loop = asyncio.new_event_loop()
    server = loop.create_server(lambda: Connection(*settings), sock=listener, backlog=1024)
    loop.run_until_complete(server)
    loop.run_forever()


@contextmanager
def server(root, delay):
    """Yield the URL of a server in a process of its own, and its bytes and CPU time so far."""
    used = SPAWN.RawArray("d", 2)
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        process = SPAWN.Process(target=serve, args=(listener, str(root), delay, used))
        process.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}", used
        finally:
            process.kill()


def write_shard(path, photos, numbers):
    with tarfile.open(path, "w") as shard:
        for n in numbers:
            for suffix, content in ("cls", b"%d" % (n % 1000)), ("jpg", photos[n % len(photos)]):
                member = tarfile.TarInfo(f"{n:08}.{suffix}")
                member.size = len(content)
                shard.addfile(member, io.BytesIO(content))


def write_photos(root, options, shards=8):
    """Write shards of the user's photos, and return their pattern."""
    source = ds.ImageFolder(options.photos)
    photos = [source[row]["image"] for row in range(0, len(source), len(source) // 1000 or 1)]
    size = options.samples // shards
    for n in range(shards):
        write_shard(root / f"{n}.tar", photos, range(n * size, (n + 1) * size))
    return f"{{0..{shards - 1}}}.tar"


def tiny_photo():
    Image.new("RGB", (16, 16)).save(stream := io.BytesIO(), "JPEG")
    return stream.getvalue()


def forget_downloads():
    shutil.rmtree(Path(os.environ["PIXELMILL_CACHE"], "blocks"), ignore_errors=True)


def loader_of(source, window, rank=0, ranks=1, batch=BATCH):
    data = source.select(["image", "label"]).shuffle(window=window).shard(rank, ranks)
    return ds.Loader(data.map(recipes.pipeline("train")).batch(batch), workers=WORKERS)


def first_epoch(pattern, window):
    """Return the images a second of a new loader, whose shards are indexed but not downloaded."""
    len(source := ds.Tar(pattern))
    forget_downloads()
    start = time.perf_counter()
    with loader_of(source, window) as loader:
        return sum(len(batch["label"]) for batch in loader) / (time.perf_counter() - start)


def webdataset_epoch(pattern):
    import torch
    import webdataset
    from torchvision.io import decode_image
    from torchvision.transforms import v2

    torch.set_num_threads(1)
    ops = [v2.RandomResizedCrop(224), v2.RandomHorizontalFlip(), v2.ToDtype(torch.float32, True)]
    transform = v2.Compose([*ops, v2.Normalize(recipes.MEAN, recipes.STD, inplace=True)])

    def prepare(sample):
        encoded = torch.frombuffer(bytearray(sample["jpg"]), dtype=torch.uint8)
        return transform(decode_image(encoded, mode="RGB")), int(sample["cls"])

    data = webdataset.WebDataset(pattern, shardshuffle=100).shuffle(1000).map(prepare)
    loader = torch.utils.data.DataLoader(
        data, BATCH, num_workers=WORKERS, multiprocessing_context="fork"
    )
    start = time.perf_counter()
    return sum(len(labels) for _, labels in loader) / (time.perf_counter() - start)


def ratio(rates, others):
    each = [rate / other for rate, other in zip(rates, others, strict=True)]
    return f"{statistics.median(each):.2f} ({min(each):.2f} to {max(each):.2f})"


def stream(root, options):
    names, windows = write_photos(root, options), (None, options.samples // 4)
    with server(root, options.latency) as (url, used), ProcessPoolExecutor(1, SPAWN) as peer:
        first_epoch(f"{root}/{names}", None)  # warms up
        theirs, rates, server_seconds = [], {}, {}
        for _ in range(options.turns):
            theirs.append(peer.submit(webdataset_epoch, f"{url}/{names}").result())
            for window in windows:
                len(ds.Tar(f"{url}/{names}"))
                before = used[1]
                for place in root, url:
                    rate = first_epoch(f"{place}/{names}", window)
                    rates.setdefault((place, window), []).append(rate)
                server_seconds[window] = used[1] - before
    for window in windows:
        ours = rates[url, window]
        print(
            f"shuffle(window={window}) over HTTP: {statistics.median(ours):,.0f} images/s, or "
            f"{ratio(ours, rates[root, window])} times a local first epoch and "
            f"{ratio(ours, theirs)} times webdataset. The server took "
            f"{server_seconds[window] * ours[-1] / options.samples:.0%} of a core."
        )


def ranks(root, options):
    names, shares = write_photos(root, options), []
    size = sum(path.stat().st_size for path in root.glob("*.tar"))
    with server(root, options.latency) as (url, used):
        len(source := ds.Tar(f"{url}/{names}"))
        for rank in range(RANKS):
            forget_downloads()  # as though each had a machine of its own
            before = used[0]
            with loader_of(source, options.samples // 4, rank, RANKS) as loader:
                for _ in loader:
                    pass
            shares.append(f"{(used[0] - before) / size * RANKS:.2f}")
    print(f"{RANKS} ranks with window= fetch {', '.join(shares)} times their share")


def start_up(pattern, window, state):
    """Return the seconds to the first batch, the peak of memory, and a state in mid-epoch."""
    start = time.perf_counter()
    with loader_of(ds.Tar(pattern), window, batch=256) as loader:
        if state:
            loader.load_state_dict(state)
        next(iter(loader))
        seconds, state = time.perf_counter() - start, loader.state_dict()
        state["position"] = len(loader) // 2
    unit = 1 if sys.platform == "darwin" else 1024
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit, state


def alone(function, *arguments):
    with ProcessPoolExecutor(1, SPAWN) as fresh:
        return fresh.submit(function, *arguments).result()


def huge(root, options, shards=10_000, size=10_000):
    # The shards are links to one file, and yet each is indexed by itself.
    write_shard(root / "one", [tiny_photo()], range(size))
    for n in range(shards):
        os.link(root / "one", root / f"{n:05}.tar")
    (root / "sizes.json").write_text(json.dumps({f"{n:05}.tar": size for n in range(shards)}))
    state, pattern = None, f"{root}/{{00000..{shards - 1}}}.tar"
    for what in "the first batch", "a resume in mid-epoch":
        shutil.rmtree(os.environ["PIXELMILL_CACHE"], ignore_errors=True)
        seconds, peak, state = alone(start_up, pattern, 100_000, state)
        print(
            f"{shards:,} local shards of {size:,} with published counts and an empty cache: {what} "
            f"takes {seconds:.1f} s and {peak / 1e6:,.0f} MB"
        )


def seconds_to_open(folder):
    start, cpu = time.perf_counter(), time.process_time()
    len(ds.Tar(folder))
    return f"{time.perf_counter() - start:.2f} s ({time.process_time() - cpu:.2f} s of CPU)"


def again(root, options, shards=2000, size=100):
    write_shard(root / "one", [tiny_photo()], range(size))
    for n in range(shards):
        os.link(root / "one", root / f"{n:05}.tar")
    first, second = (alone(seconds_to_open, root) for _ in range(2))
    print(f"{shards:,} local shards of {size} open in {first}, and again in {second}")


JOBS = {job.__name__: job for job in (stream, ranks, huge, again)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", help="an image folder")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--samples", type=int, default=4000, help="how many the shards hold")
    parser.add_argument("--latency", type=float, default=0.05, help="seconds before each reply")
    parser.add_argument("--turns", type=int, default=3)
    options = parser.parse_args()
    for job in options.jobs:
        with tempfile.TemporaryDirectory() as root, tempfile.TemporaryDirectory() as cache_folder:
            os.environ["PIXELMILL_CACHE"] = cache_folder
            JOBS[job](Path(root), options)


if __name__ == "__main__":
    main()
