"""Gzipped files, which are unpacked to the cache folder so that they can be read in any order."""

import gzip
import zlib
from functools import partial
from typing import BinaryIO

from pixelmill.dataset.storage.access import open_file, status
from pixelmill.dataset.storage.blobs import read_blob
from pixelmill.dataset.storage.locations import real, shown
from pixelmill.dataset.storage.ranges import open_ranges
from pixelmill.dataset.storage.store import changed, check_unpacked

GZIP_MAGIC = b"\x1f\x8b"
# The content's length comes before it.
_LENGTH = 8


def read_gzipped(location: str, stamp: str, start: int, size: int) -> bytes:
    """Return a range of what a gzipped file holds."""
    write = partial(_unpack, location, stamp)
    return read_blob(f"gzip {real(location)}", stamp, write, _LENGTH + start, size)


def open_gzipped(location: str, stamp: str) -> BinaryIO:
    """Open what a gzipped file holds."""
    read = partial(read_gzipped, location, stamp)
    return open_ranges(shown(location), int.from_bytes(read(-_LENGTH, _LENGTH)), read)


def _unpack(location: str, stamp: str, file: BinaryIO) -> None:
    found, length = status(location), 0
    if found.stamp != stamp:
        raise changed(shown(location))
    file.write(bytes(_LENGTH))
    with open_file(location) as packed, gzip.open(packed) as unpacked:
        try:
            while piece := unpacked.read(1 << 20):
                check_unpacked(found.size, length := length + len(piece))
                file.write(piece)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise ValueError(f"it cannot be unpacked: {error}") from None
    file.seek(0)
    file.write(length.to_bytes(_LENGTH))
    file.seek(0, 2)
