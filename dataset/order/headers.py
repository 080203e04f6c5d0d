"""An image's size as `Decode` would find it, from as few of its bytes as will do."""

import os
import re
import struct
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np

from pixelmill.dataset import storage
from pixelmill.transforms.codecs import is_pillow
from pixelmill.transforms.codecs.file import File, file_of_record, is_record
from pixelmill.transforms.codecs.formats import format_of
from pixelmill.transforms.codecs.header import frame_by_ranges, read_frame
from pixelmill.transforms.codecs.jpeg_header import read_header
from pixelmill.transforms.codecs.pixels import Request
from pixelmill.transforms.core.errors import DataError, raise_if_machine_fault
from pixelmill.transforms.program.images import Images

# Whether an image's EXIF orientation swaps its sides. `Decode` can be told to turn TIFFs alone.
UPRIGHT, TURNED, TURNED_TIFF = range(3)

_FIRST_BYTES, _GROWTH = 16 << 10, 8
_LONGEST_SIDE = 2**31 - 1
_PNG_TURNS = re.compile(rb"eXIf|[tzi][ET]Xt(exif|Raw profile type exif|XML:com\.adobe\.xmp)\0")
# In the flags of an extended WebP: it has EXIF or XMP, which come after the pixels.
_WEBP_METADATA = 0x0C


class StoredSize(NamedTuple):
    """An image's height and width as stored, and how it is turned."""

    height: int
    width: int
    turn: int = UPRIGHT


UNKNOWN_SIZE = StoredSize(0, 0)


def span_of(value: Any) -> storage.Span | None:
    """Return where a column's value lies, if it is a file that is stored just as it is."""
    if is_record(value) and value["bytes"] is None and value["path"]:
        return storage.Span(value["path"])
    if type(value) is storage.StoredFile:
        return value.span
    if isinstance(value, PurePath):
        return storage.Span(os.fspath(value))
    return storage.Span(value.path) if type(value) is File else None


def size_of(value: Any) -> StoredSize | None:
    """Return the size of a span, a file or an image: `UNKNOWN_SIZE` if bad, None if no image."""
    try:
        size = _size_of(span_of(value) or value)
    except (DataError, OSError, ValueError) as error:  # reading the sample will report it
        raise_if_machine_fault(error)
        return UNKNOWN_SIZE
    return size if size is None or 0 < min(size[:2]) <= max(size) <= _LONGEST_SIDE else UNKNOWN_SIZE


def _size_of(value: Any) -> StoredSize | None:
    if isinstance(value, storage.Span):
        return _of_span(value)
    value = file_of_record(value) if is_record(value) else value
    if isinstance(value, File):
        return _of_large_tiff(value) or _of_file(value.read())
    is_flat = isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype == np.uint8
    if is_flat or isinstance(value, bytes | bytearray | memoryview):
        return _of_file(bytes(value))
    if is_pillow(value):
        from pixelmill.transforms.codecs.orientation import stored_frame

        height, width, orientation = stored_frame(value)
        return StoredSize(height, width, _turn(orientation, value.format))
    if isinstance(value, Images):
        return StoredSize(np.asarray(value.height).item(), np.asarray(value.width).item())
    is_array = isinstance(value, np.ndarray) and value.ndim > 1
    return StoredSize(*value.shape[-3:][:2]) if is_array else None


def _turn(orientation: int, format: str | None) -> int:
    if orientation not in (5, 6, 7, 8):
        return UPRIGHT
    return TURNED_TIFF if format == "TIFF" else TURNED


def _of_file(content: bytes) -> StoredSize:
    height, width, orientation = read_frame(content, Request(max_pixels=_LONGEST_SIDE**2))
    return StoredSize(height, width, _turn(orientation, format_of(content)))


def _of_large_tiff(file: File) -> StoredSize | None:
    frame = frame_by_ranges(file)
    return frame and StoredSize(*frame[:2], _turn(frame[2], "TIFF"))


def _of_span(span: storage.Span) -> StoredSize:
    count = _FIRST_BYTES
    while len(start := _read(span, 0, count)) == count:
        format = format_of(start)
        if format == "JPEG" and read_header(start):
            return _of_file(start)
        if format == "PNG" and b"IDAT" in start and not _has_late_turn(span):
            return _of_file(start)
        if format == "WEBP" and (size := _of_webp(start)):
            return size
        # Its content has shown what it is, whatever it is called.
        if format == "TIFF" and (size := _of_large_tiff(storage.StoredFile("any.tif", span))):
            return size
        if format not in ("JPEG", "PNG"):  # others may keep their size or orientation anywhere
            return _of_file(storage.read(*span))
        count *= _GROWTH
    return _of_file(start)


def _read(span: storage.Span, at: int, count: int) -> bytes:
    count = count if span.size is None else min(count, span.size - at)
    return storage.read(span.location, span.start + at, count, span.stamp)


def _has_late_turn(span: storage.Span) -> bool:
    """Say whether a PNG has, after its pixels, a chunk that may hold an orientation."""
    size = span.size or storage.status(span.location).size
    return bool(_PNG_TURNS.search(_read(span, size - _FIRST_BYTES, _FIRST_BYTES)))


def _of_webp(start: bytes) -> StoredSize | None:
    """Return the size of a WebP that has no orientation. Pillow would need the whole file."""
    kind = start[12:16]
    if kind == b"VP8 ":
        width, height = struct.unpack_from("<HH", start, 26)
        return StoredSize(height & 0x3FFF, width & 0x3FFF)
    if kind == b"VP8L":
        bits = int.from_bytes(start[21:25], "little")
        return StoredSize((bits >> 14 & 0x3FFF) + 1, (bits & 0x3FFF) + 1)
    if kind == b"VP8X" and not start[20] & _WEBP_METADATA:
        width, height = (int.from_bytes(start[at : at + 3], "little") + 1 for at in (24, 27))
        return StoredSize(height, width)
    return None
