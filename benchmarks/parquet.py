"""Time the train job on local, shuffled Parquet, against a folder and against `datasets`.

Both generations of the Hub's Parquet are written from the same photos. Contenders take turns.
"""

import argparse
import os
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

import datasets
import pyarrow.parquet as pq
from recipes import BATCH, MEAN, STD, pipeline
from staging import stage_photos

from pixelmill import dataset as ds


def write_parquet(folder, root):
    """Return the files that `datasets` writes today, and as it did up to 4.0."""
    photos = sorted(folder.glob("*/*"))
    images = [{"bytes": path.read_bytes(), "path": path.name} for path in photos]
    features = datasets.Features(image=datasets.Image(), label=datasets.ClassLabel(names=["all"]))
    data = datasets.Dataset.from_dict({"image": images, "label": [0] * len(images)}, features)
    files = {"new": root / "new.parquet", "old": root / "old.parquet"}
    data.to_parquet(files["new"])
    # The photos repeat, and a dictionary would store them once if a group held one twice.
    rows = min(100, len({image["bytes"] for image in images}))
    pq.write_table(data.data.table, files["old"], row_group_size=rows)
    return files


def ours(source, workers):
    batches = source.shuffle().map(pipeline("train")).batch(BATCH["train"])
    loader = ds.Loader(batches, workers=workers)
    return lambda: sum(len(batch["label"]) for batch in loader)


def transformed(transform, rows):
    images = [transform(image.convert("RGB")) for image in rows["image"]]
    return {"image": images, "label": rows["label"]}


def theirs(file, root, workers):
    """`datasets` first converts the Parquet file to Arrow, which is not timed."""
    import torch
    from torchvision.transforms import v2

    torch.set_num_threads(1)
    crop = [v2.RandomResizedCrop(224), v2.RandomHorizontalFlip(), v2.ToImage()]
    finish = [v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD, inplace=True)]
    data = datasets.Dataset.from_parquet(str(file), cache_dir=str(root / "datasets"))
    data.set_transform(partial(transformed, v2.Compose(crop + finish)))
    loader = torch.utils.data.DataLoader(
        data, BATCH["train"], shuffle=True, num_workers=workers, persistent_workers=True
    )
    return lambda: sum(len(batch["label"]) for batch in loader)


def rate(epoch, clock):
    start = clock()
    return epoch() / (clock() - start)


def ratio(own, other):
    ratios = [a / b for a, b in zip(own, other, strict=True)]
    return f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of photos, with a folder per class")
    parser.add_argument("--count", type=int, default=2000, help="samples in an epoch")
    parser.add_argument("--epochs", type=int, default=5, help="timed epochs after the first")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--cpu", action="store_true", help="by CPU time, and without `datasets`")
    options = parser.parse_args()
    datasets.disable_progress_bars()
    clock = time.process_time if options.cpu else time.perf_counter
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        os.environ["PIXELMILL_CACHE"] = str(root / "cache")
        folder = stage_photos(options.photos, root / "photos", options.count)
        files = write_parquet(folder, root)
        epochs = {"folder": ours(ds.ImageFolder(folder), options.workers)}
        epochs |= {name: ours(ds.Parquet(file), options.workers) for name, file in files.items()}
        if not options.cpu:
            epochs["datasets"] = theirs(files["new"], root, options.workers)
        # What a process does once would be charged to the first contender.
        ours(ds.ImageFolder(folder).take(200), options.workers)()
        rates = {name: [] for name in epochs}
        for _ in range(1 + options.epochs):
            for name, epoch in epochs.items():
                rates[name].append(rate(epoch, clock))
    for name, (first, *later) in rates.items():
        print(f"{name}: {first:,.0f} images/s in the first epoch, then ", end="")
        print(f"{statistics.median(later):,.0f}")
        for other in ("folder", "datasets"):
            if name in files and other in rates:
                at_first = f"{first / rates[other][0]:.2f} in the first epoch"
                print(f"  against {other}: {at_first}, then {ratio(later, rates[other][1:])}")


if __name__ == "__main__":
    main()
