"""Time imported presets beside the Hugging Face processors: `presets.py FOLDER [MODEL ...]`.

Each contender turns JPEG bytes in memory into float32 CHW, one image at a time on one thread.
They take turns, and the figures are medians of CPU microseconds per image.
"""

import argparse
import io
import statistics
import time
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from transformers import AutoImageProcessor

from pixelmill import serialization

MODELS = [
    "microsoft/resnet-50",
    "google/vit-base-patch16-224",
    "facebook/dinov2-small",
    "facebook/detr-resnet-50",
]
BACKENDS = ("pil", "torchvision")


def processor(model, backend):
    run = AutoImageProcessor.from_pretrained(model, backend=backend)
    return lambda data: run(Image.open(io.BytesIO(data)).convert("RGB"))["pixel_values"][0]


def microseconds(run, files):
    start = time.process_time()
    for data in files:
        run(data)
    return (time.process_time() - start) / len(files) * 1e6


def compare(model, files, rounds):
    """Return the table's row for one model."""
    runs = [serialization.from_pretrained(model), *(processor(model, b) for b in BACKENDS)]
    # This warms everything up too.
    difference = max(np.abs(runs[0](data) - runs[1](data)).max() for data in files)
    runs[2](files[0])
    turns = [[microseconds(run, files) for run in runs] for _ in range(rounds)]
    cells = [f"{statistics.median(turn[0] for turn in turns):,.0f}"]
    for column in (1, 2):
        ratio = statistics.median(turn[column] / turn[0] for turn in turns)
        cells.append(f"{statistics.median(turn[column] for turn in turns):,.0f} ({ratio:.2f}x)")
    return f"| {model} | {' | '.join(cells)} | {difference:.1e} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--images", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    paths = sorted(p for p in args.folder.rglob("*") if p.suffix.lower() in (".jpg", ".jpeg"))
    files = [path.read_bytes() for path in paths[: args.images]]
    if not files:
        parser.error(f"{args.folder} holds no JPEG files")
    torch.set_num_threads(1)
    print(
        "| Model | pixelmill | Pillow back end | torchvision back end | Difference from Pillow's |"
    )
    print("|---|---|---|---|---|")
    for model in args.models:
        print(compare(model, files, args.rounds), flush=True)


if __name__ == "__main__":
    main()
