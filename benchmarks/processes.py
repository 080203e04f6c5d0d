"""Measure `processes=` and `index_file=` on the train job: `processes.py FOLDER`."""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import recipes
from staging import stage_photos

from pixelmill import dataset as ds

PYTHON_SECONDS = 0.003
NEW_RUN = """
import sys, time, recipes
from pixelmill import dataset as ds
data = recipes.batches("train", sys.argv[1])
next(iter(ds.Loader(data, 2, index_bytes=0)))  # what any run spends on starting
loader = ds.Loader(data, 2, seed=int(sys.argv[3]), index_file=sys.argv[2] or None)
for _ in range(2):
    began = time.perf_counter()
    print(sum(len(batch["image"]) for batch in loader) / (time.perf_counter() - began))
"""


def python_step():
    """Return a function that takes `PYTHON_SECONDS` of pure Python."""

    def work(steps, value):
        total = 0
        for number in range(steps):
            total += number
        return value

    def seconds():
        began = time.thread_time()
        work(100_000, None)
        return time.thread_time() - began

    return partial(work, int(100_000 * PYTHON_SECONDS / min(seconds() for _ in range(20))))


def in_turns(loaders, rounds):
    """Return each loader's images a second, for each round."""

    def rate(loader):
        began = time.perf_counter()
        return sum(len(batch["image"]) for batch in loader) / (time.perf_counter() - began)

    rates = [{name: rate(one) for name, one in loaders.items()} for _ in range(rounds + 1)]
    return rates[1:]


def print_ratio(rates, ours, other):
    ratios = [one[ours] / one[other] for one in rates]
    spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
    print(f"  {ours} / {other}: {statistics.median(ratios):.2f} ({spread})", flush=True)


def with_python(folder, rounds):
    import torch
    from torchvision.datasets import ImageFolder
    from torchvision.io import decode_image
    from torchvision.transforms import v2

    torch.set_num_threads(1)
    step, size = python_step(), recipes.BATCH["train"]
    samples = recipes.source("train", folder).map(step, "label").map(recipes.pipeline("train"))
    ops = [v2.RandomResizedCrop(224), v2.RandomHorizontalFlip(), v2.ToDtype(torch.float32, True)]
    theirs = ImageFolder(
        folder,
        v2.Compose([*ops, v2.Normalize(recipes.MEAN, recipes.STD)]),
        step,
        partial(decode_image, mode="RGB"),
    )

    def through_torch(dataset):
        return torch.utils.data.DataLoader(
            dataset, size, True, num_workers=2, persistent_workers=True, collate_fn=collate
        )

    def collate(items):
        batch = torch.utils.data.default_collate(items)
        return batch if isinstance(batch, dict) else {"image": batch[0]}

    loaders = {
        "two processes": ds.Loader(samples.batch(size), 2, processes=2),
        "one thread": ds.Loader(samples.batch(size), 1),
        "DataLoader with torchvision": through_torch(theirs),
        "DataLoader with our ops": through_torch(ds.to_torch(samples.at_epoch(0))),
    }
    print(f"With {PYTHON_SECONDS * 1000:g} ms of Python a sample")
    rates = in_turns(loaders, rounds)
    for other in list(loaders)[1:]:
        print_ratio(rates, "two processes", other)


def without_python(folder, rounds):
    data = recipes.batches("train", folder)
    began = time.perf_counter()
    loaders = {"two processes": ds.Loader(data, 2, processes=2), "two threads": ds.Loader(data, 2)}
    batches = iter(loaders["two processes"])
    next(batches), next(batches)
    print(f"Without Python\n  a batch from each process after {time.perf_counter() - began:.2f} s")
    sum(1 for _ in batches)
    print_ratio(in_turns(loaders, rounds), "two processes", "two threads")
    for task in Path("/proc/self/task").iterdir():
        for child in (task / "children").read_text().split():
            lines = Path(f"/proc/{child}/status").read_text().splitlines()
            sizes = {one.split(":")[0]: int(one.split()[1]) // 1000 for one in lines if "kB" in one}
            print(
                f"  a process holds {sizes['RssAnon']} MB of its own, {sizes['RssFile']} MB of "
                f"libraries, and {sizes['RssShmem']} MB of batches and index that it shares"
            )


def new_runs(folder, rounds):
    def epochs(index, seed):
        command = [sys.executable, "-c", NEW_RUN, folder, index, str(seed)]
        output = subprocess.check_output(command, cwd=Path(__file__).parent)
        return list(map(float, output.split()))

    index = folder.parent / "index"
    epochs(index, 0)
    names = "first epoch", "second epoch", "first epoch with a filled index_file"
    rates = [
        dict(zip(names, [*epochs("", seed), epochs(index, seed)[0]], strict=True))
        for seed in range(1, rounds + 1)
    ]
    print("New runs")
    print_ratio(rates, names[0], names[1])
    print_ratio(rates, names[2], names[1])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--files", type=int, default=2000)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = stage_photos(options.folder, Path(scratch, "photos"), options.files)
        without_python(folder, options.rounds)
        new_runs(folder, options.rounds)
        with_python(stage_photos(folder, Path(scratch, "fewer"), 600), options.rounds)


if __name__ == "__main__":
    main()
