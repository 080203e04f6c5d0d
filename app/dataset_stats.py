"""`stats`: counts a dataset's classes, and measures its images, boxes and colours."""

import sys
from array import array
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pixelmill import dataset as ds
from pixelmill import transforms as T
from pixelmill.chains import class_numbers, decoded, in_corners, on_cpu, one_pass, with_progress
from pixelmill.inputs import PathLike, open_data
from pixelmill.labels import labels_of
from pixelmill.scanning import Mode
from pixelmill.transforms.engine.batch import Batch
from pixelmill.transforms.engine.columns import finish

# COCO's areas, in pixels, at which a small box becomes medium, and a medium one large.
_BOX_AREAS = (32**2, 96**2)


@dataclass
class _Counts:
    """The measures of one sample, or of many."""

    # Each holds a height and a width in turn.
    images: "array[int]" = field(default_factory=lambda: array("q"))
    boxes: "array[float]" = field(default_factory=lambda: array("d"))
    labels: Counter[Any] = field(default_factory=Counter)
    pixels: Counter[Any] = field(default_factory=Counter)

    def add(self, other: "_Counts") -> None:
        self.images += other.images
        self.boxes += other.boxes
        self.labels.update(other.labels)
        self.pixels.update(other.pixels)


@dataclass(frozen=True)
class _Measure(T.Operation):
    """Replaces a sample by its counts, for which a JPEG is not decoded."""

    classes: int

    def plan_batch(self, batch: Batch, rng: T.Rng) -> None:
        images, sample, counts = batch.images(batch.subjects()[0]), batch.sample(), _Counts()

        def arrays(role: str) -> list[Any]:
            names = batch.roles.named(sample, role)[:1]
            return [np.asarray(on_cpu(finish(sample[name]))) for name in names]

        counts.images.extend((images.height, images.width))
        counts.labels.update(labels_of(sample, self.classes))
        for boxes in arrays("boxes"):
            x0, y0, x1, y1 = boxes.reshape(-1, 4).astype(np.float64).T
            counts.boxes.extend(np.stack([y1 - y0, x1 - x0], 1).ravel())
        for mask in arrays("mask"):
            counts.pixels.update(_class_areas(mask))
        for masks in arrays("masks") if not counts.pixels and "labels" in sample else ():
            labels = np.asarray(on_cpu(sample["labels"]))
            for label in np.unique(labels).tolist():  # where two overlap, a pixel counts once
                counts.pixels[label] = int(masks[labels == label].any(0).sum())
        batch.columns = {"counts": [counts]}


def _class_areas(mask: Any) -> dict[int, int]:
    if mask.dtype.kind == "f" and (mask % 1).any():  # a depth map or the like
        return {}
    if mask.dtype == np.uint8:  # much quicker than sorting
        return {n: area for n, area in enumerate(np.bincount(mask.ravel()).tolist()) if area}
    numbers, areas = np.unique(mask, return_counts=True)
    return dict(zip(map(int, numbers.tolist()), areas.tolist(), strict=True))


def stats(
    data: ds.Dataset | PathLike,
    *,
    mode: Mode = "rgb",
    workers: int | None = None,
    progress: bool = False,
) -> dict[str, Any]:
    """Describe a dataset, in plain JSON values. Files are decoded as by `Decode(mode)`.

    The keys are `count`; `classes`, with how often each is met; `height` and `width`, each with its
    `min`, `median` and `max`; `mean` and `std` for each channel; and `normalize`, the op to paste.

    Masks add `mask_pixels`, the pixels of each class, which without labels are also `classes`.
    Boxes add `boxes`: their `count`, `height` and `width`, and how many are `small`, `medium` and
    `large` by COCO's measure.

    Args:
        data: A dataset, or a path that the `pixelmill` command takes.
        mode: How files are decoded, as in `T.Decode(mode)`.
        workers: The number of threads. By default, one for each usable core.
        progress: Whether to show a progress bar on a terminal.
    """
    source = open_data(data)
    pixels = decoded(source, T.Decode(mode))
    if not len(source):
        raise T.ParameterError("stats: the data has no samples")
    numbers, total = class_numbers(source), _Counts()
    measured = in_corners(pixels).map(_Measure(len(numbers)))
    for batch in with_progress(one_pass(measured, workers), "sizes", progress):
        for counts in batch["counts"]:
            total.add(counts)
    column = next(iter(pixels.sample_schema.roles.named(pixels.spec, "image")), "image")
    shown = progress and sys.stderr.isatty()
    mean, std = ds.statistics(pixels, column, workers=workers, progress=shown)
    areas = {"mask_pixels": _by_class(numbers, total.pixels)} if total.pixels else {}
    return {
        "count": len(total.images) // 2,
        "classes": _by_class(numbers, total.labels or total.pixels),
        **areas,
        **_sides(total.images),
        **({"boxes": _boxes(total.boxes)} if total.boxes else {}),
        "mean": mean.tolist(),
        "std": std.tolist(),
        "normalize": _normalize(mean.tolist(), std.tolist()),
    }


def _by_class(numbers: dict[str, int], counts: Counter[Any]) -> dict[str, int]:
    """Return counts by name. Text, and a number without a name, stand for themselves."""
    named = sorted(numbers.items(), key=lambda pair: pair[1])
    found = {name: counts[number] for name, number in named}
    if {*map(type, counts)} in ({int}, {str}):
        for label in sorted(counts.keys() - numbers.values()):
            found[f"{label} (unnamed)" if str(label) in found else str(label)] = counts[label]
    return found


def _sides(sizes: "array[Any]") -> dict[str, dict[str, float]]:
    return {
        side: {
            "min": round(values.min().item(), 2),
            "median": round(float(np.median(values)), 2),
            "max": round(values.max().item(), 2),
        }
        for side, values in zip(("height", "width"), np.reshape(sizes, (-1, 2)).T, strict=True)
    }


def _boxes(sizes: "array[float]") -> dict[str, Any]:
    areas = np.reshape(sizes, (-1, 2)).prod(1).round(2)
    small, medium, large = np.bincount(np.digitize(areas, _BOX_AREAS), minlength=3).tolist()
    return {"count": len(areas), **_sides(sizes), "small": small, "medium": medium, "large": large}


def _normalize(mean: list[float], std: list[float]) -> str:
    mean = [float(f"{value:.6g}") for value in mean]
    std = [float(f"{value:.6g}") or 1.0 for value in std]  # a constant channel cannot be scaled
    bounded = min(mean) >= 0 and max(mean + std) <= 255
    return f"T.Normalize(mean={mean}, std={std}{'' if bounded else ', bounded=False'})"
