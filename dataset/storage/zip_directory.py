"""What a zip archive holds."""

import posixpath
import zipfile
from contextlib import suppress
from typing import BinaryIO, NamedTuple

import numpy as np

from pixelmill.dataset.storage.kept import Facts
from pixelmill.dataset.storage.store import check_unpacked
from pixelmill.transforms.core.errors import brief

HEADER_BYTES = 30
ENCRYPTED = -1
_IS_ENCRYPTED, _IS_UTF8 = 0x1, 0x800


class Entry(NamedTuple):
    """A member: its header and its `packed` bytes lie between `start` and `end`."""

    start: int
    end: int
    packed: int
    size: int
    method: int
    crc: int


def read_directory(file: BinaryIO) -> Facts:
    """Return the members' `names`, and their `entries` as rows. A folder's name ends in a slash."""
    with zipfile.ZipFile(file) as archive:
        members = sorted(archive.infolist(), key=lambda member: member.header_offset)
    total = file.seek(0, 2)
    check_unpacked(total, sum(member.file_size for member in members))
    names, entries = [], []
    ends = [*(member.header_offset for member in members), total][1:]
    for member, end in zip(members, ends, strict=True):
        start, packed = member.header_offset, member.compress_size
        if start < 0 or start + HEADER_BYTES + packed > end:
            raise ValueError(f"its member {brief(member.filename)} overlaps another")
        if name := _name(member):
            # A header's name and extra field take up to 64 KiB each.
            end = min(end, start + HEADER_BYTES + packed + (1 << 17))
            method = ENCRYPTED if member.flag_bits & _IS_ENCRYPTED else member.compress_type
            names.append(name)
            entries.append((start, end, packed, member.file_size, method, member.CRC))
    return {"names": names, "entries": np.array(entries, np.int64)}


def _name(member: zipfile.ZipInfo) -> str:
    name = member.filename
    if not member.flag_bits & _IS_UTF8:  # macOS and Linux write UTF-8, and do not say so
        with suppress(UnicodeError):
            name = name.encode("cp437").decode()
    name = name.replace("\\", "/")  # as some tools of Windows write
    inside = posixpath.normpath("/" + name).lstrip("/")
    return inside + "/" if inside and name.endswith("/") else inside
