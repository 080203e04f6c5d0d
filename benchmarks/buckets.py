"""Time SDXL's buckets of 1024 x 1024 beside torchvision on Pillow: `buckets.py FOLDER`.

Each contender turns JPEG bytes in memory into batches of float32 CHW in [-1, 1], on one thread:
scale to cover the bucket, crop at random, mirror at random, and note the sizes and the crop's
corner. They take turns, and the figures are medians of CPU milliseconds per image. The photos are
used as they are, and again enlarged, since diffusion models are trained on large ones.
"""

import argparse
import io
import statistics
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torchvision.transforms import InterpolationMode, v2
from torchvision.transforms.v2 import functional

from pixelmill import dataset as ds
from pixelmill import transforms as T

AREA, BATCH = 1024 * 1024, 4
BUCKETS = T.ResizeToBucket(AREA).sizes


def bucket_of(width, height):
    return min(BUCKETS, key=lambda size: abs(size[1] / size[0] - width / height))


def in_batches(files):
    """Return files in an order in which each batch has one bucket. Both contenders are given it."""
    by_bucket = defaultdict(list)
    for data in files:
        by_bucket[bucket_of(*Image.open(io.BytesIO(data)).size)].append(data)
    return [data for own in by_bucket.values() for data in own[: len(own) // BATCH * BATCH]]


def enlarged(data, short_side):
    image, out = Image.open(io.BytesIO(data)).convert("RGB"), io.BytesIO()
    functional.resize(image, short_side, InterpolationMode.BICUBIC).save(out, "JPEG", quality=92)
    return out.getvalue()


def ours(files, interpolation, *, random=True):
    ops = [
        T.Decode(exif=False),
        T.ResizeToBucket(AREA, crop="random" if random else "center", interpolation=interpolation),
        T.RandomHorizontalFlip(0.5 * random),
        T.KeepGeometry(),
        T.ToTensor(),
        T.Normalize([0.5] * 3, [0.5] * 3, is_hwc=False),
    ]
    yield from ds.Loader(ds.Arrays(image=files).map(ops).batch(BATCH), workers=0)


def theirs(files, interpolation, *, random=True):
    def sample(data):
        image = Image.open(io.BytesIO(data))
        image = image if image.mode == "RGB" else image.convert("RGB")
        source, bucket = image.size[::-1], bucket_of(*image.size)
        factor = max(bucket[0] / source[0], bucket[1] / source[1])
        size = [int(side * factor + 0.5) for side in source]
        image = functional.resize(image, size, InterpolationMode(interpolation))
        corner = [(whole - part) // 2 for whole, part in zip(size, bucket, strict=True)]
        corner = v2.RandomCrop.get_params(image, bucket)[:2] if random else corner
        image = functional.crop(image, *corner, *bucket)
        image = functional.hflip(image) if random and torch.rand(1) < 0.5 else image
        pixels = functional.to_dtype(functional.pil_to_tensor(image), torch.float32, scale=True)
        pixels = functional.normalize(pixels, [0.5] * 3, [0.5] * 3, inplace=True)
        return {"image": pixels, "sizes": torch.tensor([*source, *corner, *bucket])}

    for start in range(0, len(files), BATCH):
        yield torch.utils.data.default_collate([sample(f) for f in files[start : start + BATCH]])


def milliseconds(batches):
    start = time.process_time()
    count = sum(len(batch["image"]) for batch in batches)
    return (time.process_time() - start) / count * 1e3


def compare(files, interpolation, rounds):
    """Return the cells of one row of the table."""
    # With the draws off, both must give the same pixels. This warms them up too.
    one, other = (next(run(files, interpolation, random=False)) for run in (ours, theirs))
    difference = np.abs(one["image"] - other["image"].numpy()).max()
    turns = [
        [milliseconds(run(files, interpolation)) for run in (ours, theirs)] for _ in range(rounds)
    ]
    times = [f"{statistics.median(column):.1f}" for column in zip(*turns, strict=True)]
    ratio = statistics.median(other / one for one, other in turns)
    return [*times, f"{ratio:.2f}x", f"{difference:.1e}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--images", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--side", type=int, default=1536, help="of the enlarged photos")
    args = parser.parse_args()
    paths = sorted(p for p in args.folder.rglob("*") if p.suffix.lower() in (".jpg", ".jpeg"))
    files = in_batches([path.read_bytes() for path in paths[: args.images]])
    if not files:
        parser.error(f"{args.folder} holds no {BATCH} JPEG files of one bucket")
    torch.set_num_threads(1)
    large = in_batches([enlarged(data, args.side) for data in files])
    print("| Photos | Filter | pixelmill | torchvision | Ratio | Difference |")
    print("|---|---|---|---|---|---|")
    for name, own in (("as they are", files), (f"short side {args.side}", large)):
        for interpolation in ("bilinear", "lanczos"):
            cells = [name, interpolation, *compare(own, interpolation, args.rounds)]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
