"""Time vision-language preprocessing beside transformers: `processors.py FOLDER [MODEL ...]`.

Each contender turns batches of JPEG bytes in memory into the model's input. They take turns, and
the figures are medians over the rounds. transformers runs on one thread, pixelmill on one and two.
"""

import argparse
import io
import statistics
import tempfile
import time
from collections import deque
from functools import partial
from pathlib import Path

import numpy as np
import torch
import transformers
from PIL import Image

from pixelmill import dataset as ds
from pixelmill import serialization

# Each model's processor, and the settings in which its published file leaves the defaults.
MODELS = {
    "Qwen2-VL": ("Qwen2VL", {"size": {"shortest_edge": 3136, "longest_edge": 12845056}}),
    "SigLIP2": ("Siglip2", {}),
    "LLaVA-NeXT": ("LlavaNext", {"size": 336, "crop_size": 336}),
    "InternVL": ("GotOcr2", {"size": 448, "crop_to_patches": True}),
    "Gemma3": ("Gemma3", {"size": 896}),
    "Idefics3": ("Idefics3", {}),
    "SAM": ("Sam", {}),
}


def contenders(model, files, size):
    """Return a function for each contender, which yields the batches of one pass over the files."""
    family, settings = MODELS[model]
    classes = (getattr(transformers, f"{family}ImageProcessor{end}") for end in ("Pil", ""))
    pillow, tensors = (cls(**settings) for cls in classes)
    with tempfile.TemporaryDirectory() as folder:
        pillow.save_pretrained(folder)
        ours = serialization.from_pretrained(folder)

    def theirs(processor, batch):
        images = [Image.open(io.BytesIO(data)).convert("RGB") for data in batch]
        nested = [[image] for image in images] if family == "Idefics3" else images
        return processor(nested, return_tensors="pt")

    batches = [files[start : start + size] for start in range(0, len(files), size)]
    calls = {"Pillow": partial(theirs, pillow), "torchvision": partial(theirs, tensors)}
    calls |= {("run_batch", n): partial(ours.run_batch, workers=n) for n in (1, 2)}
    data = ds.Arrays(image=files).map(ours).batch(size)
    # With no index, a later epoch decodes as much as the first.
    loaders = {("Loader", n): ds.Loader(data, workers=n, index_bytes=0).__iter__ for n in (1, 2)}
    return {name: partial(map, call, batches) for name, call in calls.items()} | loaders


def seconds(run, clock):
    start = clock()
    deque(run(), maxlen=0)
    return clock() - start


def compare(model, files, args):
    """Yield the table's rows for one model."""
    runs = contenders(model, files, args.batch)
    clock = time.process_time if args.cpu_time else time.perf_counter
    firsts = (next(runs[name]())["pixel_values"] for name in ("Pillow", ("run_batch", 1)))
    difference = np.abs(np.subtract(*map(np.asarray, firsts))).max()
    _, *turns = (  # the first round warms up
        {name: len(files) / seconds(run, clock) for name, run in runs.items()}
        for _ in range(args.rounds + 1)
    )
    for way in ("run_batch", "Loader"):
        rates = [[t["Pillow"], t["torchvision"], t[way, 1], t[way, 2]] for t in turns]
        lead = statistics.median(one / max(pillow, tensors) for pillow, tensors, one, _ in rates)
        scaling = statistics.median(two / one for *_, one, two in rates)
        cells = [f"{rate:,.0f}" for rate in np.median(rates, axis=0)]
        cells += [f"{lead:.2f}x", f"{scaling:.2f}x", f"{difference:.1e}"]
        yield f"| {model}, {way} | {' | '.join(cells)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", nargs="*", default=list(MODELS)[:2], help=", ".join(MODELS))
    parser.add_argument("--images", type=int, default=256)
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument(
        "--cpu-time", action="store_true", help="for a busy machine; shows no gain from threads"
    )
    args = parser.parse_args()
    if unknown := set(args.models) - set(MODELS):
        parser.error(f"{sorted(unknown)} are not among {list(MODELS)}")
    paths = sorted(p for p in args.folder.rglob("*") if p.suffix.lower() in (".jpg", ".jpeg"))
    files = [path.read_bytes() for path in paths[: args.images]]
    if not files:
        parser.error(f"{args.folder} holds no JPEG files")
    torch.set_num_threads(1)
    print(
        "| Images a second | Pillow back end | torchvision back end | pixelmill | on two threads "
        "| One thread / faster back end | Two threads / one | Difference from Pillow's |"
    )
    print("|---" * 8 + "|")
    for model in args.models:
        print(*compare(model, files, args), sep="\n", flush=True)


if __name__ == "__main__":
    main()
