"""`scan`: decodes a whole dataset, and reports its bad files and its flaws."""

import os
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from pixelmill import dataset as ds
from pixelmill import transforms as T
from pixelmill.chains import class_numbers, decoded, one_pass, with_progress
from pixelmill.dataset import storage
from pixelmill.dataset.sources.listing import folded, is_image
from pixelmill.dataset.sources.mask_files import stray_numbers
from pixelmill.dataset.sources.paths import top_of
from pixelmill.dataset.sources.source import Finding
from pixelmill.image_files import ending_of
from pixelmill.inputs import PathLike, open_data, root_of
from pixelmill.transforms.codecs.file import AbsentFile, File
from pixelmill.transforms.codecs.files import ENCODED_TYPES
from pixelmill.transforms.core.errors import warn
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.engine.batch import Batch
from pixelmill.walking import files_in

Mode = Literal["rgb", "gray", "unchanged"]
_EXAMPLES = 5
_AS_STORED = T.Decode("unchanged")


@dataclass(frozen=True)
class _RequireFiles(T.Operation):
    """Fails on a sample that lacks a file of its like, as a batch would."""

    def plan_batch(self, batch: Batch, rng: T.Rng) -> None:
        for column in batch.columns.values():
            if type(column) is list and type(column[0]) is AbsentFile:
                column[0].read()

    def infer_schema(self, schema: Schema) -> Schema:
        return schema


def scan(
    data: ds.Dataset | PathLike,
    *,
    mode: Mode = "rgb",
    workers: int | None = None,
    progress: bool = False,
) -> list[T.DataError]:
    """Decode every sample as `Decode(mode)` does, and return an error for each bad one.

    Each flaw that a source has mended or left something out for is a warning, with its count and
    examples. Images without labels, and labels without an image, are among them.

    Args:
        data: A dataset, or a path that the `pixelmill` command takes.
        mode: How files are decoded, as in `T.Decode(mode)`.
        workers: The number of threads. By default, one for each usable core.
        progress: Whether to show a progress bar on a terminal.
    """
    errors: list[T.DataError] = []
    for _ in read_all(open_data(data), lambda _: {"good": True}, errors, mode, workers, progress):
        pass
    return errors


def read_all(
    data: ds.Dataset,
    summarise: Callable[[dict[str, Any]], dict[str, Any]],
    errors: list[T.DataError],
    mode: Mode,
    workers: int | None,
    progress: bool,
) -> Iterator[dict[str, Any]]:
    """Yield batches of the good samples' summaries. Then add to `errors`, and warn of the flaws."""
    decode = T.Decode(mode)
    pixels = decoded(data, decode)
    for stage in pixels.walk_chain():
        if stage.name in ("sample", "balance", "limit"):
            warn(f"scan: what {stage.name} leaves out of epoch 0 is not read; scan its source too")

    labels, doubts = set(class_numbers(pixels).values()), list[str]()

    def read(sample: dict[str, Any]) -> dict[str, Any]:
        # A function is given pixels in full, but files as they are if no spec had told of them.
        for name in pixels.sample_schema.roles.subjects(sample):
            if isinstance(sample[name], ENCODED_TYPES):
                sample[name] = decode(sample[name])
        for name, value in sample.items():
            _check_pictures(name, value)
        mask = sample.get("mask")
        if isinstance(mask, np.ndarray) and (doubt := stray_numbers(mask, labels)):
            doubts.append(f"that of {sample.get('path', 'a sample')!r} {doubt}")
        return summarise(sample)

    loader = one_pass(pixels.map(_RequireFiles()).map(read), workers, "skip")
    yield from with_progress(loader, "scan", progress)
    errors += sorted(loader.errors, key=lambda error: error.index or 0)
    if doubts:
        warn(f"scan: {len(doubts):,} masks have stray numbers. For one, {min(doubts)}")
    _report_flaws(data)


def _check_pictures(column: str, value: Any) -> None:
    """Decode the image files in a column that `Decode` leaves alone, such as `annotation`."""
    for one in value if isinstance(value, list) else [value]:
        content = one.read() if isinstance(one, File) else one
        if isinstance(content, bytes) and ending_of(column, content):
            try:
                _AS_STORED(content)
            except T.DataError as error:
                raise T.DataError(f"its {column!r}: {error.cause}") from error


def _report_flaws(data: ds.Dataset) -> None:
    sources = {id(part): part for part in data.walk_chain() if not part.parent_datasets}
    for source in sources.values():
        found = getattr(source, "findings", {})
        if isinstance(source, ds.Coco | ds.Table):
            found |= _beside_the_list(source)
        for flaw, (count, examples) in found.items():
            some = ", ".join(map(repr, examples))
            # The source is named, as Python shows a warning of the same text only once.
            warn(f"{_title(source)}: {count:,} {flaw}{f', such as {some}' if some else ''}")


def _beside_the_list(source: ds.Dataset) -> dict[str, Finding]:
    """Compare a list of images with its folders, which opening the source need not list."""
    paths = (source.columns_at_hand(row)["path"] for row in range(len(source)))
    listed = Counter(map(storage.normal, paths))
    # A table's URLs lead to the stores of others, which are not ours to list.
    top = top_of(root_of(source))
    folders = {os.path.dirname(path) for path in listed}
    own = (folder for folder in folders if not storage.is_url(folder) or top_of(folder) == top)
    there = [file for folder in sorted(own) for file in files_in(folder) if is_image(file)]
    known = set(map(folded, listed))
    flaws = {
        "images without labels, as they are not listed": [
            p for p in there if folded(p) not in known
        ],
        "images in several rows": [
            p for p, n in listed.items() if n > 1 and source.name == "Table"
        ],
    }
    return {flaw: Finding(len(some), some[:_EXAMPLES]) for flaw, some in flaws.items() if some}


def _title(source: ds.Dataset) -> str:
    fields = (
        "annotations",
        "config",
        "file",
        "root",
        "images",
        "shards",
        "files",
        "name_or_folder",
    )
    given = [value for name in fields if isinstance(value := vars(source).get(name), str)]
    split = vars(source).get("split")
    return (storage.without_secrets(given[0]) if given else source.name) + (
        f" ({split})" if split else ""
    )
