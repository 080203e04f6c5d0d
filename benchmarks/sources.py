"""Measure the sources on generated files: large ones, Tar's speed, and how opening scales."""

import argparse
import copy
import io
import json
import multiprocessing
import resource
import statistics
import sys
import tarfile
import tempfile
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from functools import partial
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


def write_files(root, count, files):
    """Write `files` for each of `count` samples. Opening a source reads none of its images."""
    for n in range(count):
        for name, text in files.items():
            path = root / name.format(n=n, group=n % 100)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)


def table_of(root, count):
    write_table(root, count / 10_000_000)
    return ds.Table(root / "table.csv")


def folder_of(root, count):
    write_files(root, count, {"class{group}/{n}.jpg": ""})
    return ds.ImageFolder(root)


def tar_of(root, count):
    with tarfile.open(root / "all.tar", "w") as archive:
        for name in (f"{n:08}.{suffix}" for n in range(count) for suffix in ("jpg", "cls")):
            member = tarfile.TarInfo(name)
            member.size = 1
            archive.addfile(member, io.BytesIO(b"0"))
    return ds.Tar(root / "all.tar")


def coco_of(root, count):
    write_coco(root, count / 118_000)
    return ds.Coco(root, root / "coco.json")


def voc_of(root, count):
    box = "<bndbox><xmin>9</xmin><ymin>9</ymin><xmax>99</xmax><ymax>99</ymax></bndbox>"
    objects = f"<object><name>dog</name>{box}</object>" * 3
    xml = f"<annotation><size><width>640</width><height>480</height></size>{objects}</annotation>"
    write_files(root, count, {"JPEGImages/{n}.jpg": "", "Annotations/{n}.xml": xml})
    write_files(root, 1, {"ImageSets/Main/train.txt": "\n".join(map(str, range(count)))})
    return ds.Voc(root)


def yolo_of(root, count):
    write_files(root, count, {"images/{n}.jpg": "", "labels/{n}.txt": "0 .5 .5 .2 .2\n" * 7})
    write_files(root, 1, {"data.yaml": "train: images\nnames: [dog]"})
    return ds.Yolo(root / "data.yaml")


USUAL_SIZES = {
    table_of: 100_000,
    folder_of: 10_000,
    tar_of: 5_000,
    coco_of: 5_000,
    voc_of: 2_000,
    yolo_of: 2_000,
}


def cost_of_opening(source):
    """Return the least CPU time of three openings, and the peak of what one allocates."""
    times = []
    for _ in range(3):
        start = time.process_time()
        len(copy.copy(source))
        times.append(time.process_time() - start)
    tracemalloc.start()
    len(copy.copy(source))
    most = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return min(times), most


def scaling(scale):
    for make, usual in USUAL_SIZES.items():
        costs, count = [], max(int(usual * scale), 1)
        for size in count, 10 * count:
            with tempfile.TemporaryDirectory() as root:
                costs.append(cost_of_opening(source := make(Path(root), size)))
        (seconds, most), (more_seconds, more) = costs
        print(
            f"{source.name}: {count:,} samples open in {seconds:.2f} s and {most / 1e6:.1f} MB; "
            f"ten times as many take {more_seconds / seconds:.1f} times the CPU time and "
            f"{more / most:.1f} times the memory",
            flush=True,
        )


def alone(write, measure, scale):
    """Run a job in a fresh process, so that its peak memory is its own."""
    fresh = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1)
    with tempfile.TemporaryDirectory() as root, fresh:
        fresh.submit(write, Path(root), scale).result()
        print(fresh.submit(measure, Path(root)).result(), flush=True)


JOBS = {
    "coco": partial(alone, write_coco, open_coco),
    "table": partial(alone, write_table, open_table),
    "tar": partial(alone, write_tar, race_tar),
    "scaling": scaling,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="the share of the full size")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    options = parser.parse_args()
    for job in options.jobs:
        JOBS[job](options.scale)


if __name__ == "__main__":
    main()
