"""Takes out of a file what says nothing of its pixels, so that no decoder can object to it."""

import re
import struct
import zlib
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

from pixelmill.transforms.codecs.jpeg_header import read_header

# What may hold a file's orientation, under the keys of Pillow's `info`.
Info = dict[str, Any]

_PNG_PIXELS = (b"tRNS", b"acTL", b"fcTL", b"fdAT")
_PNG_TEXTS = (b"tEXt", b"zTXt", b"iTXt")
_PNG_END = b"\0\0\0\0IEND\xaeB`\x82"
_PNG_TURNS = re.compile(rb"(exif|Raw profile type exif|XML:com\.adobe\.xmp)\0")
# By colour type, the size of the one colour that is clear.
_KEY_BYTES = {b"\0": 2, b"\2": 6}
_MOST_TEXT = 1 << 24

_JPEG_SEGMENT = re.compile(rb"\xff([\xc0-\xcf\xda-\xfe])(..)", re.DOTALL)
_EXIF, _XMP = b"Exif\0\0", b"http://ns.adobe.com/xap/1.0/\0"
# These two tell libjpeg how the colours are coded, if they are of full length.
_JPEG_COLOURS = re.compile(rb"\xff\xe0..JFIF\0.{9}|\xff\xee..Adobe.{7}", re.DOTALL)

_AVIF_EXIF = re.compile(rb"(infe(?:\x02.{7}|\x03.{9}))Exif", re.DOTALL)
XMP_TURNS = re.compile(rb'tiff:Orientation(="|>)[2-8]')

_TIFF_ORIENTATION, TIFF_XMP = 274, 700
TIFF_PIXELS = frozenset(
    (
        *(256, 257, 258, 259, 262, 266, 277, 284, 320, 332, 338, 339),  # size, depth and colour
        *(273, 278, 279, 322, 323, 324, 325, 32995, 32996, 32997, 32998),  # strips and tiles
        *(292, 293, 317, 347, *range(512, 522), 529, 530, 531, 532),  # compression and YCbCr
        _TIFF_ORIENTATION,
    )
)
_BYTE_TYPES = (1, 7)


def strip(data: bytes, format: str | None) -> tuple[bytes, Info]:
    """Return a file without its metadata, and what of that may hold the orientation."""
    if format == "PNG":
        return _png(data)
    if format == "JPEG":
        return _jpeg(data)
    if format == "TIFF":
        return _tiff(data), {}
    # An AVIF is turned by boxes of its own. All that its EXIF can do is to overrule its XMP.
    if format == "AVIF" and not XMP_TURNS.search(data):
        return _AVIF_EXIF.sub(rb"\1skip", data), {}
    return data, {}


def _without(data: bytes, gaps: list[tuple[int, int]]) -> bytes:
    if not gaps:
        return data
    edges, view = [0, *(edge for gap in gaps for edge in gap), len(data)], memoryview(data)
    return b"".join(view[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))


def _png_chunks(data: bytes) -> Iterator[tuple[bytes, int, int]]:
    """Yield the name, start and end of each chunk, up to the end of the first frame."""
    at, has_pixels = 8, False
    while len(name := data[at + 4 : at + 8]) == 4 and name.isalnum():
        if name == b"IEND" or (has_pixels and name == b"fcTL"):
            return
        end = at + 12 + int.from_bytes(data[at : at + 4])
        yield name, at, end
        at, has_pixels = end, has_pixels or name == b"IDAT"


def has_risky_tail(data: bytes) -> bool:
    """Say whether a PNG has, after its pixels, a chunk that Pillow may refuse."""
    tail = takewhile(lambda chunk: chunk[0] != b"IDAT", reversed(list(_png_chunks(data))))
    return any(
        name not in (b"tEXt", b"tIME", b"eXIf") or end > min(len(data), start + _MOST_TEXT)
        for name, start, end in tail
    )


def _png(data: bytes) -> tuple[bytes, Info]:
    gaps, info = [], Info()
    for name, start, end in _png_chunks(data):
        no_key = name == b"tRNS" and end - start - 12 < _KEY_BYTES.get(data[25:26], 0)
        if (name[:1].islower() and name not in _PNG_PIXELS) or no_key:
            gaps.append((start, end))
        if name == b"eXIf":
            info["exif"] = _EXIF + data[start + 8 : end - 4]
        elif name in _PNG_TEXTS and (key := _PNG_TURNS.match(data, start + 8, end - 4)):
            text = _png_text(name, data[key.end() : end - 4])
            is_raw = (name, key[1]) == (b"tEXt", b"exif")
            info[key[1].decode()] = text if is_raw else text.decode("latin-1")
    overruns = gaps and gaps[-1][1] > len(data)
    return _without(data, gaps) + (_PNG_END if overruns else b""), info


def _png_text(name: bytes, body: bytes) -> bytes:
    """Return the start of a chunk's text, from what follows its keyword."""
    if name == b"tEXt":
        return body
    text = body[1:] if name == b"zTXt" else body[2:].split(b"\0", 2)[-1]
    if name == b"iTXt" and body[:1] == b"\0":
        return text
    try:
        return zlib.decompressobj().decompress(text, _MOST_TEXT)
    except zlib.error:
        return b""


def _jpeg(data: bytes) -> tuple[bytes, Info]:
    gaps, info, at = [], Info(), 2
    while (segment := _JPEG_SEGMENT.search(data, at)) and segment[1] != b"\xda":
        start = segment.start()
        at = start + 2 + max(int.from_bytes(segment[2]), 2)
        if segment[1] >= b"\xe0" and not _JPEG_COLOURS.match(data, start, at):
            gaps.append((start, at))
        body = data[start + 4 : at] if segment[1] == b"\xe1" else b""
        if body.startswith(_EXIF):
            info["exif"] = info.get("exif", _EXIF) + body[len(_EXIF) :]
        elif body.startswith(_XMP):
            info["xmp"] = body[len(_XMP) :]
    if (header := read_header(data)) and header.components != 4:
        info = {"exif": exif_of(header.orientation)}  # as the kernels turn it
    return _without(data, gaps), info


def exif_of(orientation: int) -> bytes:
    """Return EXIF data that holds an orientation and nothing else."""
    entry = struct.pack(">HHIH2x", _TIFF_ORIENTATION, 3, 1, orientation)
    return _EXIF + b"MM\0*\0\0\0\x08\0\1" + entry + bytes(4)


def tiff_tags(data: bytes) -> set[int]:
    """Return the numbers of the tags of a TIFF's first page."""
    return {tag for tag, *_ in _directory(data)[2]}


def _directory(data: bytes) -> tuple[int, str, list[tuple[int, int, int, int]]]:
    """Return a TIFF's first directory: its offset, the `struct` codes, and the entries.

    The codes are for byte order, the number of entries, and an offset.
    """
    order = "<" if data.startswith(b"II") else ">"
    number, offset = "QQ" if b"+" in data[2:4] else "HI"
    try:
        (at,) = struct.unpack_from(order + offset, data, struct.calcsize(order + offset))
        (count,) = struct.unpack_from(order + number, data, at)
    except (struct.error, OverflowError):
        return 0, "", []
    entry = struct.Struct(f"{order}HH2{offset}")
    start = at + struct.calcsize(order + number)
    count = min(count, (len(data) - start) // entry.size, 2**16)
    entries = entry.iter_unpack(data[start : start + count * entry.size])
    return at, order + number + offset, list(entries)


def _tiff(data: bytes) -> bytes:
    """Write the first directory anew in its place, with fewer entries and no page after it."""
    at, codes, entries = _directory(data)
    kept = [
        (tag, kind, count, value)
        for tag, kind, count, value in entries
        if tag in TIFF_PIXELS
        or (tag == TIFF_XMP and kind in _BYTE_TYPES and value + count <= len(data))
    ]
    if len(kept) == len(entries):
        return data
    order, number, offset = tuple(codes)
    layout = f"{order}{number}{f'HH2{offset}' * len(kept)}{offset}"
    directory = struct.pack(layout, len(kept), *(field for entry in kept for field in entry), 0)
    view = memoryview(data)
    return b"".join((view[:at], directory, view[at + len(directory) :]))
