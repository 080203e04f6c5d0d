"""Measures how well `shuffle(window=)` mixes, and how long orders and grouping take.

    python benchmarks/order.py

No image is decoded: the samples are numbers, or sizes in a table.
"""

import os
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
from PIL import Image

from pixelmill import dataset as ds
from pixelmill import transforms as T

IMAGENET, CLASSES, BATCH = 1_281_167, 1000, 256
MILLION, FILES = 1_000_000, 20_000
FIT = T.ResizeToBucket(area=1024 * 1024, step=64)


def epoch_of(data):
    return np.concatenate([batch["n"] for batch in ds.Loader(data.batch(8192), workers=0)])


def classes_per_batch(order):
    labels = order[: len(order) // BATCH * BATCH].reshape(-1, BATCH) * CLASSES // IMAGENET
    return (np.diff(np.sort(labels)) > 0).sum(axis=1) + 1


def mixing():
    data = ds.Arrays(n=np.arange(IMAGENET))
    full = classes_per_batch(epoch_of(data.shuffle())).mean()
    print(f"{IMAGENET:,} samples sorted by class. A full shuffle gives {full:.0f} classes a batch.")
    print("window   classes: mean  worst batch   100-row blocks of the worst of 4, 8 ranks")
    for part in (5, 20, 100, 1000):
        order = epoch_of(data.shuffle(window=IMAGENET // part))
        found = classes_per_batch(order) / full
        shares = [
            max(len(np.unique(order[rank::ranks] // 100)) for rank in range(ranks))
            / (IMAGENET / 100 / ranks)
            for ranks in (4, 8)
        ]
        times = ", ".join(f"{share:.2f}" for share in shares)
        print(f"1/{part:<6}{found.mean():>14.0%}{found.min():>13.0%}   {times} times its share")


def first_batch(loader):
    start = time.perf_counter()
    next(iter(loader))
    return time.perf_counter() - start


def starting():
    data = ds.Arrays(n=np.arange(10_000)).repeat(10_000).shuffle(window=MILLION)
    loader = ds.Loader(data.shard(0, 4).batch(BATCH), workers=0)
    tracemalloc.start()
    first = first_batch(loader)
    loader.load_state_dict(loader.state_dict() | {"position": len(loader) - 9})
    resumed, peak = first_batch(loader), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(
        f"\n100 million samples, the order alone: first batch {first * 1e3:.0f} ms, "
        f"resume {resumed * 1e3:.0f} ms, {peak / 1e6:.1f} MB\n"
    )


def time_grouping(name, source, window=None):
    data = source.shuffle(window=window).group(FIT, 256).select("padded").batch(32)
    len(source)
    start = time.perf_counter()
    loader = ds.Loader(data, workers=0)
    len(loader)
    once, epochs = time.perf_counter() - start, [first_batch(loader) for _ in range(3)]
    print(f"{name:<44}sizes {once:5.2f} s once, then {np.median(epochs):.2f} s an epoch")


def grouping(root):
    heights, widths = np.random.default_rng(0).integers(256, 4000, (2, MILLION))
    arrays = ds.Arrays(image=[b""] * MILLION, height=heights, width=widths)
    time_grouping("group, a million sizes in arrays", arrays)
    time_grouping("the same, after a window shuffle", arrays, MILLION // 20)
    lines = map("{}.jpg,{},{}\n".format, range(MILLION), heights.tolist(), widths.tolist())
    (root / "sizes.csv").write_text("image,height,width\n" + "".join(lines))
    table = ds.Table(root / "sizes.csv", label=[], columns=["height", "width"])
    time_grouping("group, a million sizes in a CSV file", table)

    (root / "photos" / "all").mkdir(parents=True)
    Image.effect_noise((640, 480), 40).save(root / "photo.jpg")
    for number in range(FILES):
        os.link(root / "photo.jpg", root / "photos" / "all" / f"{number}.jpg")
    time_grouping(f"group, {FILES:,} JPEG headers", ds.ImageFolder(root / "photos"))
    time_grouping("the same, from the cache folder", ds.ImageFolder(root / "photos"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.environ["PIXELMILL_CACHE"] = os.path.join(folder, "cache")
        mixing()
        starting()
        grouping(Path(folder))
