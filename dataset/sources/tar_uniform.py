"""Reads the headers of a uniform shard, as most writers make them, many times faster than tarfile.

In a uniform shard, all samples have the same suffixes in the same order, and plain, short names.
"""

import re
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pixelmill.dataset.sources.tar_members import LABEL, Members, Place, check_end
from pixelmill.transforms import kernels

_BLOCK, _NAME = 512, 100
# What may make a file hidden, metadata or junk. Each line is a key in lower case.
_ODD_KEY = re.compile(rb"\n(?:[^a-z0-9]|system volume)")


class Uniform(NamedTuple):
    """The samples' keys, each before a newline, and the first one's files.

    `files` has the start, size and value as a label of each file of each sample.
    """

    keys: bytes
    first: Members
    files: NDArray[np.int64]


def read_uniform(file: Any, piece: int) -> Uniform | None:
    """Return a shard's samples, or None if it is not uniform or not sound. Read by the `piece`."""
    names, files = _walk(file, piece)
    if not len(names):
        return None
    plain = (name.tobytes().partition(b"\0")[0].removeprefix(b"./") for name in names)
    folder, slash, base = (name := next(plain)).rpartition(b"/")
    key = folder + slash + base.partition(b".")[0] + b"."
    suffixes = [one[len(key) :] for one in (name, *takewhile(lambda n: n.startswith(key), plain))]
    count, odd = divmod(len(names), len(suffixes))
    if odd or not all(re.fullmatch(rb"[\w.-]+", suffix) for suffix in suffixes):
        return None
    text, hashes = np.empty(count * (_NAME + 1), np.uint8), np.empty(count, np.int64)
    keys = text[: max(kernels.tar.keys(names, len(suffixes), text, hashes), 0)].tobytes()
    files = files.reshape(count, len(suffixes), 3)
    places = zip(map(bytes.decode, suffixes), files[0].tolist(), strict=True)
    first = {suffix.lower(): Place(suffix, start, size) for suffix, (start, size, _) in places}
    is_uniform = (
        len(first) == len(suffixes)
        and keys.count(b"\n") == count
        and keys.isascii()
        and np.diff(np.sort(hashes)).all()
        and not _ODD_KEY.search(b"\n" + keys.lower().replace(b"/", b"\n"))
        and (LABEL not in first or files[:, list(first).index(LABEL), 2].min() >= 0)
    )
    return Uniform(keys, first, files) if is_uniform else None


def _walk(file: Any, piece: int) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """Return the names and places of all files, or of none if a header is not of the plainest."""
    data, after, at = np.empty(piece, np.uint8), np.zeros(1, np.int64), -1
    names = np.empty((piece // _BLOCK, _NAME), np.uint8)
    files = np.empty((len(names), 3), np.int64)
    all_names, all_files = bytearray(), bytearray()
    while at < (at := after.item()):
        file.seek(at)
        if (count := kernels.tar.walk(data[: file.readinto(data)], at, names, files, after)) < 0:
            return names[:0], files[:0]
        all_names += names[:count].data
        all_files += files[:count].data
    file.seek(at)
    if file.read(_BLOCK) != bytes(_BLOCK):
        return names[:0], files[:0]
    check_end(file)
    return (
        np.frombuffer(all_names, np.uint8).reshape(-1, _NAME),
        np.frombuffer(all_files, np.int64).reshape(-1, 3),
    )
