"""Finds the members of a shard, and groups them into samples as WebDataset does."""

import io
import re
import tarfile
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import BinaryIO, NamedTuple

from pixelmill.dataset.sources.index import Index
from pixelmill.dataset.sources.listing import HEIC_EXTENSIONS, IMAGE_EXTENSIONS, is_junk
from pixelmill.transforms.core.errors import brief

LABEL = "cls"
_COLUMNS = {LABEL: "label", "txt": "text"}
_OWN_COLUMNS = ("key", "image", "label", "text", "index", "path")
_LONGEST_HEADER = 1 << 16
# More images under one key are more likely samples with names such as cat.1.jpg.
_MOST_VIEWS = 8
# An earlier one wins. HEIC is last, as it needs an extra.
# Where a dataset chooses its own files, HEIC is an image too, whether or not it can be decoded.
IMAGE_ENDINGS = (*IMAGE_EXTENSIONS, *HEIC_EXTENSIONS)
_IMAGE_SUFFIXES = tuple(ending[1:] for ending in IMAGE_ENDINGS)
_METADATA = re.compile(r"__[^/]*__(?:/|$)")
_ANNOTATION = re.compile(r"mask|seg|label|depth|normal|alpha|ann|gt|target|output")


class Place(NamedTuple):
    """A member's suffix as it is written, and where its content lies."""

    suffix: str
    start: int
    size: int


# A sample's files, by their suffix in lower case.
Members = dict[str, Place]


class Headers(io.BufferedReader):
    """A shard as `tarfile` sees it, which would read a header of any declared size."""

    def read(self, size: int | None = -1, /) -> bytes:
        if size is None or not 0 <= size <= _LONGEST_HEADER:
            raise tarfile.ReadError(f"a header declares {size} bytes")
        return super().read(size)


def samples_in(file: BinaryIO, index: Index) -> list[tuple[str, Members]]:
    """Return each sample's key and files. `index` counts what is passed over.

    A key's files need not lie side by side, but one that comes again with a suffix that it has had
    is another sample.
    """
    samples: list[tuple[str, Members]] = []
    latest: dict[str, Members] = {}
    for key, run in _runs(file, index):
        if key in latest and latest[key].keys().isdisjoint(run):
            latest[key].update(run)
            continue
        if key in latest:
            index.note("keys that come again", key)
        latest[key] = run
        samples.append((key, run))
    return samples


def _runs(file: BinaryIO, index: Index) -> Iterator[tuple[str, Members]]:
    """Yield the files that share a key and lie side by side."""
    for key, neighbours in groupby(_files(file, index), itemgetter(0)):
        run: Members = {}
        for _, place in neighbours:
            if place.suffix.lower() in run:
                yield key, run
                run = {}
            run[place.suffix.lower()] = place
        if _METADATA.match(key) and not any(map(_is_image, run)):
            index.note("files of metadata", key, len(run))
        else:
            yield key, run


def _files(file: BinaryIO, index: Index) -> Iterator[tuple[str, Place]]:
    """Yield the key and place of each file that can be part of a sample."""
    places: dict[str, tuple[int, int]] = {}
    for member in _headers(file):
        parts = [part for part in member.name.split("/") if part not in ("", ".")]
        if member.isreg() and not member.issparse():
            places[member.name] = member.offset_data, member.size
        elif member.islnk() and member.linkname in places:  # tar's way with a file met twice
            places[member.name] = places[member.linkname]
        if member.isdir() or not parts:
            continue
        stem, dot, suffix = parts[-1].partition(".")
        if any(map(is_junk, parts)):
            # The images of a hidden folder are a loss, and the twins that macOS adds are none.
            if stem and _is_image(suffix.lower()):
                index.drop("images", "images in hidden folders", "/".join(parts))
            else:
                index.note("hidden files", "/".join(parts))
        elif not dot and (stem.isupper() or _METADATA.match("/".join(parts))):  # such as LICENSE
            index.note("files of metadata", "/".join(parts))
        elif not dot:
            index.drop("images", "files without a suffix", "/".join(parts))
        elif member.name not in places:
            index.drop("images", "links and special files", "/".join(parts))
        else:
            yield "/".join([*parts[:-1], stem]), Place(suffix, *places[member.name])


def _headers(file: BinaryIO) -> Iterator[tarfile.TarInfo]:
    with tarfile.open(fileobj=file, mode="r:", encoding="utf-8") as archive:
        for member in archive:
            if member.size < 0 or archive.offset <= member.offset:
                raise tarfile.ReadError(f"{brief(member.name)} declares a negative size")
            if len(archive.pax_headers) > 100:  # each member gets a copy
                raise tarfile.ReadError("it has over 100 global attributes")
            yield member
        # At a damaged or missing header, tarfile stops as though the archive had ended.
        file.seek(archive.offset)
        if file.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise tarfile.ReadError(f"it is truncated or damaged at byte {archive.offset:,}")
        check_end(file)


def check_end(file: BinaryIO) -> None:
    """Check that only zeros follow the block that ends a shard."""
    while rest := file.read(_LONGEST_HEADER):
        if rest.strip(b"\0"):
            raise tarfile.ReadError("data follows its end, as when shards are joined by cat")


def column_of(suffix: str) -> str:
    """Return the name of the column for a file that is not the image."""
    return _COLUMNS.get(suffix) or "." * (suffix in _OWN_COLUMNS) + suffix


def images_of(samples: list[Members]) -> list[str | None]:
    """Return the suffix of each sample's image: a plain one, or else one such as `left.jpg`.

    A file that lies beside the image of another sample is none, so that a sample which has lost
    its photo does not pass its mask off as one.
    """
    found = [next(filter(own.__contains__, _IMAGE_SUFFIXES), None) for own in samples]
    if all(found) and len(set(found)) == 1:
        return found
    offered = [sorted(filter(_is_image, own), key=_rank) for own in samples]
    best = [plain or next(iter(own), None) for plain, own in zip(found, offered, strict=True)]
    beside = Counter(
        one for first, own in zip(best, offered, strict=True) for one in own if one != first
    )
    counts = Counter(best)
    for row, (first, own) in enumerate(zip(best, offered, strict=True)):
        if plain := found[row]:
            found[row] = None if 2 * beside[plain] > len(samples) else plain
        # Several suffixes that other samples do not share are the rest of names with dots in them.
        elif first not in beside and (
            len(own) == 1 or (2 * counts[first] > len(samples) and len(own) <= _MOST_VIEWS)
        ):
            found[row] = first
    return found


def other_images(members: Members, image: str) -> list[str]:
    """Return the suffixes of a sample that could as well be its image."""
    return [one for one in members if one != image and _is_image(one) and not _rank(one)[0]]


def _is_image(suffix: str) -> bool:
    return suffix.rpartition(".")[2] in _IMAGE_SUFFIXES


def _rank(suffix: str) -> tuple[bool, int, str]:
    name, _, kind = suffix.rpartition(".")
    return bool(_ANNOTATION.match(name)), _IMAGE_SUFFIXES.index(kind), name
