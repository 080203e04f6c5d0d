"""Time the train job's way onto a GPU: `device.py FOLDER [--workers N ...] [--model resnet50]`.

The ways take turns at an epoch, after one that is not timed. Each ends with normalised batches on
the device, which with `--model` train a torchvision model in bfloat16.
"""

import argparse
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

import recipes
import torch
import torchvision
from staging import stage_photos
from torchvision.transforms import v2

from pixelmill import dataset as ds
from pixelmill import transforms as T


def to_device(folder, workers, options, index_bytes=None, **tensor_format):
    decode, crop, *rest = recipes.pipeline("train").ops
    ops = [decode, crop, T.ToDevice(options.device, **tensor_format), *rest]
    data = recipes.source("train", folder).map(ops).batch(options.batch)
    loader = ds.Loader(data, workers, index_bytes=index_bytes)
    return lambda: (batch["image"] for batch in loader)


def copied(folder, workers, options):
    loader = ds.Loader(recipes.batches("train", folder, options.batch), workers, output="torch")
    return lambda: (batch["image"].to(options.device) for batch in loader)


def data_loader(folder, workers, options, *, as_bytes):
    crop = [v2.RandomResizedCrop(224), v2.RandomHorizontalFlip(), v2.PILToTensor()]
    finish = [v2.ToDtype(torch.float32, scale=True), v2.Normalize(recipes.MEAN, recipes.STD)]
    data = torchvision.datasets.ImageFolder(folder, v2.Compose(crop if as_bytes else crop + finish))
    settings = {"num_workers": workers, "persistent_workers": True, "pin_memory": True}
    loader = torch.utils.data.DataLoader(data, options.batch, shuffle=True, **settings)
    mean, std = torch.tensor([recipes.BYTE_MEAN, recipes.BYTE_STD], device=options.device)

    def epoch():
        for images, _ in loader:
            there = images.to(options.device, non_blocking=True)
            yield (there - mean[:, None, None]).div_(std[:, None, None]) if as_bytes else there

    return epoch


BASELINE = "DataLoader, pinned floats"
WAYS = {
    "ToDevice": to_device,
    "ToDevice, bfloat16, channels_last": partial(to_device, dtype="bfloat16", channels_last=True),
    "ToDevice, no crop index": partial(to_device, index_bytes=0),
    "Loader, then .to(device)": copied,
    BASELINE: partial(data_loader, as_bytes=False),
    "DataLoader, pinned bytes": partial(data_loader, as_bytes=True),
}


def training_step(name, device):
    model = torchvision.models.get_model(name).to(device, memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), 1e-3)

    def step(images):
        with torch.autocast(torch.device(device).type, torch.bfloat16):
            scores = model(images.contiguous(memory_format=torch.channels_last))
        scores.float().logsumexp(1).mean().backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def rate(epoch, step, device):
    start, count = time.perf_counter(), 0
    for images in epoch():
        step(images)
        count += len(images)
    torch.zeros(1, device=device).item()  # waits for the work that is queued
    return count / (time.perf_counter() - start)


def compare(folder, workers, step, options):
    epochs = {name: way(folder, workers, options) for name, way in WAYS.items()}
    if options.model:
        batch = next(epochs["ToDevice, bfloat16, channels_last"]())
        epochs["the model alone"] = lambda: [batch] * (options.files // options.batch)
    rounds = [
        {name: rate(epoch, step, options.device) for name, epoch in epochs.items()}
        for _ in range(1 + options.rounds)
    ][1:]
    for name in epochs:
        rates = [each[name] for each in rounds]
        ratio = statistics.median(each[name] / each[BASELINE] for each in rounds)
        print(
            f"{workers:3} workers  {name:34} {statistics.median(rates):7,.0f}/s {ratio:5.1f}x  "
            f"({min(rates):,.0f} to {max(rates):,.0f})",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="photos")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--workers", type=int, nargs="+", default=[4, 16])
    parser.add_argument("--batch", type=int, default=128)
    parser.add_argument("--files", type=int, default=8192, help="the length of an epoch")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--model", help="a name from torchvision.models")
    options = parser.parse_args()
    step = training_step(options.model, options.device) if options.model else len
    with tempfile.TemporaryDirectory() as scratch:
        folder = stage_photos(options.folder, Path(scratch, "photos"), options.files)
        for workers in options.workers:
            compare(folder, workers, step, options)


if __name__ == "__main__":
    main()
