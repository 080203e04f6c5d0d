"""`pixelmill demo`: the main job, from photos to training batches."""

import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from tqdm import tqdm

from pixelmill import dataset as ds
from pixelmill import serialization
from pixelmill import transforms as T
from pixelmill.arguments import printable
from pixelmill.dataset import storage

_BATCH = 64
_TIMED_IMAGES = 4000


def run_demo(folder: str | None) -> int:
    """Run the main job on `folder`, or on generated images, and return the exit status."""
    train = T.Pipeline(
        [
            T.Decode(),
            T.RandomResizedCrop(224),
            T.RandomHorizontalFlip(),
            T.Normalize(mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375]),
            T.HWC2CHW(),
        ]
    )
    with tempfile.TemporaryDirectory() as scratch:
        photos = ds.ImageFolder(folder or _draw_samples(Path(scratch, "samples")))
        origin = printable(storage.shown(folder or "") or "generated samples")
        print(f"{len(photos)} images in {len(photos.class_to_idx)} classes, from {origin}\n")
        print(train.explain(photos.spec["image"]), end="\n\n")
        print("Loading the kernels...", flush=True)
        first = _batches(photos, train).at_epoch(0)[0]["image"]
        # A loader also uses the crop index, whose kernels must not be loaded on the clock.
        list(ds.Loader(_batches(photos.limit(_BATCH), train)))
        print(f"A batch is {first.dtype} {first.shape}.", flush=True)
        print(f"{_measure(ds.Loader(_batches(photos, train)), len(photos)):,.0f} images per second")

        serialization.save(train, Path(scratch, "train.json"))
        loaded = serialization.load(Path(scratch, "train.json"))
        agree = np.array_equal(first, _batches(photos, loaded).at_epoch(0)[0]["image"])
        verdict = f"all {first.size:,} values of a batch agree" if agree else "THE PIXELS DIFFER"
        print(f"Saved the pipeline as JSON and reloaded it: {verdict}.")
    return 0 if agree else 1


def _batches(photos: ds.Dataset, pipeline: T.Pipeline) -> ds.Dataset:
    return photos.shuffle().map(pipeline).batch(_BATCH)


def _measure(loader: ds.Loader, epoch_size: int) -> float:
    """Return images per second over whole epochs."""
    epochs = min(max(_TIMED_IMAGES // epoch_size, 1), 20)
    start = time.perf_counter()
    with tqdm(total=epochs * epoch_size, unit=" images", disable=None) as progress:
        for _ in range(epochs):
            for batch in loader:
                progress.update(len(batch["image"]))
    return epochs * epoch_size / (time.perf_counter() - start)


def _draw_samples(root: Path, count: int = 256) -> Path:
    """Write JPEGs of ImageNet's usual size, with grain so that they cost as much to decode."""
    rng = np.random.default_rng(0)
    grain = rng.integers(-14, 15, (375, 500, 3))
    for number in range(count):
        corners, name = [(3, "triangle"), (4, "square"), (6, "hexagon"), (60, "disc")][number % 4]
        sky = Image.fromarray(rng.integers(20, 236, (3, 4, 3), np.uint8))
        image = sky.resize((500, 375), Image.Resampling.BILINEAR)
        x, y, radius, turn, *colour = rng.integers(80, 220, 7).tolist()
        circle = (x * 1.6, y * 1.2, radius * 0.7)
        ImageDraw.Draw(image).regular_polygon(circle, corners, turn, tuple(colour))
        pixels = (np.asarray(image) + grain).clip(0, 255).astype(np.uint8)
        (root / name).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(root / name / f"{number:03}.jpg", quality=92)
    return root
