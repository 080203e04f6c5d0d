"""Turns one shard's headers into the arrays that the cache folder keeps."""

import os
import threading
from array import array
from collections import Counter
from functools import cache
from itertools import chain
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from pixelmill.dataset import storage
from pixelmill.dataset.sources.index import Index
from pixelmill.dataset.sources.tar_members import (
    LABEL,
    Headers,
    Members,
    column_of,
    images_of,
    other_images,
    samples_in,
)
from pixelmill.dataset.sources.tar_uniform import Uniform, read_uniform
from pixelmill.dataset.sources.text import MalformedError, to_whole
from pixelmill.transforms.core.errors import brief

# Where headers lie this densely, reading everything is quicker than seeking to each.
_PROBE_BYTES, _DENSE_HEADERS = 1 << 18, 16
_SMALL_PIECE, _LARGE_PIECE = 1 << 13, 1 << 20
_MOST_AT_ONCE = 16


def index_shard(location: str, stamp: str, image: str | None) -> dict[str, Any]:
    """Return what `Shard` needs to know. `image` is the suffix of the images, if it was named."""
    with _seats(os.getpid()), storage.open_file(location) as stored:
        is_gzipped = stored.read(2) == storage.GZIP_MAGIC
        file: Any = storage.open_gzipped(location, stamp) if is_gzipped else stored
        file.seek(0)
        is_dense = file.read(_PROBE_BYTES).count(b"ustar") >= _DENSE_HEADERS
        uniform = read_uniform(file, _LARGE_PIECE if is_dense else _SMALL_PIECE)
        facts = uniform and _Table(image).facts_of_uniform(uniform, file)
        size = file.seek(0, 2)
        if not facts:
            with Headers(file) as headers:
                headers.seek(0)
                table = _Table(image)
                table.add_all(samples_in(headers, table), headers)
                facts = table.facts()
    arrays = {name: _narrow(facts[name]) for name in ("ends", "rows", "values")}
    return facts | arrays | {"is_gzipped": is_gzipped, "size": size}


def _narrow(numbers: NDArray[np.int64]) -> NDArray[Any]:
    """Return numbers in half the memory, if they fit."""
    narrow = numbers.astype(np.uint32)
    return narrow if np.array_equal(narrow, numbers) else numbers


@cache
def _seats(process: int) -> threading.Semaphore:
    """Return what bounds the memory of indexing. A forked child needs its own."""
    return threading.Semaphore(_MOST_AT_ONCE)


class _Table(Index):
    """A sample's name is that of its image in the shard."""

    def __init__(self, image: str | None) -> None:
        super().__init__()
        self._image = image
        # Samples with the same columns share a layout, and have a run of `_values` for them.
        self._layouts: dict[tuple[str, ...], int] = {}
        self._rows = array("q")  # the layout and the first value of each sample
        self._values = array("q")  # start and size of each column; a label stands for its start
        self._suffixes: list[str] = []
        self._doubt = ""

    def add_all(self, samples: list[tuple[str, Members]], file: BinaryIO) -> None:
        files = [members for _, members in samples]
        if self._image:
            images = [self._image if self._image in members else None for members in files]
        else:
            images = images_of(files)
        for (key, members), image in zip(samples, images, strict=True):
            self._add(key, members, image, file)
        self._suffixes = list(dict.fromkeys(chain.from_iterable(files)))

    def facts_of_uniform(self, uniform: Uniform, file: BinaryIO) -> dict[str, Any] | None:
        """Add the first sample, and return the facts of all after its pattern, if it is sound."""
        keys, first, files = uniform
        key = keys[: keys.index(b"\n")].decode()
        self.add_all([(key, first)], file)
        if self.faults:
            return None
        ending, (layout,) = self.names[0][len(key) :].encode(), self._layouts
        starts, numbers = files[0, :, 0].tolist(), np.arange(len(files))
        values = np.zeros((len(files), len(layout), 2), np.int64)
        for number, name in enumerate(layout):
            if name == "label":
                values[:, number, 0] = files[:, list(first).index(LABEL), 2]
            else:
                values[:, number] = files[:, starts.index(self._values[2 * number]), :2]
        breaks = np.flatnonzero(np.frombuffer(keys, np.uint8) == ord("\n"))
        return self.facts() | {
            "text": np.frombuffer(keys.replace(b"\n", ending), np.uint8),
            "ends": np.append(0, breaks + numbers * (len(ending) - 1) + len(ending)),
            "rows": np.stack([0 * numbers, numbers * 2 * len(layout)], 1),
            "values": values.ravel(),
            "layouts": [[layout, len(files)]],
        }

    def _add(self, key: str, members: Members, image: str | None, file: BinaryIO) -> None:
        row = self.add(f"{key}.{members[image].suffix}" if image else key)
        found = {
            "image" if suffix == image else column_of(suffix): (start, size)
            for suffix, (_, start, size) in members.items()
        }
        if image and "." in image and not self._image and (others := other_images(members, image)):
            found[image] = found["image"]  # one of a pair is known by its own name too
            self._doubt = (
                f"the image of a sample could be {brief(image)} or {brief(others[0])}, and the "
                "first was taken. Choose with image=. If they are separate samples, rename them: a "
                "key ends at the first dot of a name."
            )
        try:
            if not image:
                wanted = brief(self._image) if self._image else "image"
                raise MalformedError(
                    f"it has no {wanted}, only the suffixes {brief(list(members))}. A key ends at "
                    "the first dot of a name. If these are views of one sample, choose with image=."
                )
            if "label" in found:
                file.seek(found["label"][0])
                text = file.read(min(found["label"][1], 100)).decode("utf-8-sig", "replace")
                found["label"] = to_whole(text.strip(), "its .cls"), 0
        except MalformedError as error:
            self.fault(row, f"the key {brief(key)}", error)
        layout = tuple(sorted(found, key=lambda name: (name != "image", name)))
        self._rows.extend((self._layouts.setdefault(layout, len(self._layouts)), len(self._values)))
        for name in layout:
            self._values.extend(found[name])

    def facts(self) -> dict[str, Any]:
        text, ends = self.names.buffers
        sound = Counter(self._rows[::2])
        sound.subtract(self._rows[2 * row] for row in self.faults)
        return {
            "text": np.frombuffer(text, np.uint8),
            "ends": np.array(ends),
            "rows": np.array(self._rows).reshape(-1, 2),
            "values": np.array(self._values),
            "layouts": [[layout, sound[number]] for layout, number in self._layouts.items()],
            "suffixes": self._suffixes,
            "doubt": self._doubt,
            "faults": list(self.faults.items()),
            "flaws": [
                [flaw, count, self.examples[flaw], self.dropped.get(flaw)]
                for flaw, count in self.mended.items()
            ],
        }
