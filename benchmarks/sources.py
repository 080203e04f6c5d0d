"""Measure the sources on generated files: a COCO-sized file, a long table, and Tar's speed."""

import argparse
import json
import multiprocessing
import resource
import statistics
import sys
import tarfile
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

from pixelmill import dataset as ds
from pixelmill import transforms as T


def peak():
    """Return the most memory that this process has held, as text."""
    unit = 1 if sys.platform == "darwin" else 1024
    return f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6:,.0f} MB"


def write_photo(path, seed=0):
    rng = np.random.default_rng(seed)
    Image.fromarray(rng.integers(0, 256, (60, 80, 3), np.uint8)).resize((640, 480)).save(
        path, quality=90
    )


def write_coco(root, scale):
    images, rng = max(int(118_000 * scale), 1), np.random.default_rng(0)
    polygons = [json.dumps(rng.uniform(100, 400, 50).round(2).tolist()) for _ in range(1000)]
    listed = [
        {"id": n, "file_name": "photo.jpg", "height": 480, "width": 640} for n in range(images)
    ]
    categories = [{"id": n, "name": f"class {n}"} for n in range(1, 81)]
    write_photo(root / "photo.jpg")
    with open(root / "coco.json", "w") as file:
        file.write(f'{{"images": {json.dumps(listed)}, "annotations": [')
        for n in range(int(860_000 * scale)):
            file.write(
                f'{"," * (n > 0)}{{"segmentation": [{polygons[n % 1000]}], "area": 702.1057, '
                f'"iscrowd": 0, "image_id": {n % images}, "bbox": [100.5, 100.5, 299.5, 299.5], '
                f'"category_id": {n % 80 + 1}, "id": {n}}}'
            )
        file.write(f'], "categories": {json.dumps(categories)}}}')


def open_coco(root):
    start, data = time.perf_counter(), ds.Coco(root, root / "coco.json")
    count, seconds = len(data), time.perf_counter() - start
    masks, size = data[-1]["masks"], (root / "coco.json").stat().st_size
    assert masks.any(axis=(1, 2)).all()
    return f"Coco: {count:,} images in {size / 1e6:.0f} MB open in {seconds:.1f} s; peak {peak()}"


def write_table(root, scale):
    with open(root / "table.csv", "w") as file:
        file.write("file,label\n")
        rows = range(int(10_000_000 * scale))
        file.writelines(f"n{n % 1000:08}/image_{n:08}.jpg,{n % 1000}\n" for n in rows)


def open_table(root):
    start, table = time.perf_counter(), ds.Table(root / "table.csv")
    count, opened = len(table), time.perf_counter()
    with ds.Loader(table.select(["label", "path"]).shuffle().shard(0, 8).batch(64)) as loader:
        next(iter(loader))
        first = time.perf_counter() - opened
    times = f"open in {opened - start:.1f} s; an epoch starts in {first:.2f} s"
    return f"Table: {count:,} names {times}; peak {peak()}"


def write_tar(root, scale):
    (root / "photos/one").mkdir(parents=True)
    with tarfile.open(root / "photos.tar", "w") as archive:
        (root / "label").write_text("0")
        for n in range(max(int(2000 * scale), 1)):
            write_photo(root / f"photos/one/{n:05}.jpg", n)
            archive.add(root / f"photos/one/{n:05}.jpg", f"{n:05}.jpg")
            archive.add(root / "label", f"{n:05}.cls")


def race_tar(root):
    ops = [T.Decode(), T.RandomResizedCrop(224), T.RandomHorizontalFlip()]
    sources = ds.ImageFolder(root / "photos"), ds.Tar(root / "photos.tar")
    folder, tar = (ds.Loader(data.shuffle().map(ops).batch(64), workers=2) for data in sources)
    # The first turns compile and warm up.
    ratios = [epoch(folder) / epoch(tar) for _ in range(11)][2:]
    spread = f"{min(ratios):.2f} to {max(ratios):.2f}, in turns"
    return f"Tar: {statistics.median(ratios):.2f} times ImageFolder's speed ({spread})"


def epoch(loader):
    start = time.perf_counter()
    for _ in loader:
        pass
    return time.perf_counter() - start


JOBS = {
    "coco": (write_coco, open_coco),
    "table": (write_table, open_table),
    "tar": (write_tar, race_tar),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="the share of the full size")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    options = parser.parse_args()
    for write, measure in map(JOBS.get, options.jobs):
        # A fresh process for each, so that its peak memory is its own.
        fresh = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
        with tempfile.TemporaryDirectory() as root, fresh:
            fresh.submit(write, Path(root), options.scale).result()
            print(fresh.submit(measure, Path(root)).result(), flush=True)


if __name__ == "__main__":
    main()
