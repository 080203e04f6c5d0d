"""Reads the first directory of a TIFF by ranges, and writes small TIFFs with the same tags."""

import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from pixelmill.transforms.codecs.file import Buffer, Ranged
from pixelmill.transforms.codecs.formats import TIFF_STARTS
from pixelmill.transforms.codecs.metadata import TIFF_PIXELS, TIFF_XMP, XMP_TURNS
from pixelmill.transforms.core.errors import DataError
from pixelmill.transforms.core.spec import Array

WIDTH, LENGTH, BITS, COMPRESSION, PHOTOMETRIC, ORIENTATION = 256, 257, 258, 259, 262, 274
STRIP_OFFSETS, SAMPLES, ROWS_PER_STRIP, STRIP_SIZES, PLANAR = 273, 277, 278, 279, 284
PREDICTOR, TILE_WIDTH, TILE_LENGTH, TILE_OFFSETS, TILE_SIZES = 317, 322, 323, 324, 325
EXTRA_SAMPLES, DEPTH, TILE_DEPTH = 338, 32997, 32998
# A private tag and its value, by which a tile's file says that its second page has its colours.
SHOWN, ON_NEXT_PAGE = 65211, 0x70786D6C

_TABLES = (STRIP_OFFSETS, STRIP_SIZES, TILE_OFFSETS, TILE_SIZES)
_GDAL_NODATA, _LERC = 42113, 50674
# The tags from 512 on are of old JPEG, and point into the file.
_READ = TIFF_PIXELS.union((TIFF_XMP, _GDAL_NODATA, _LERC, SHOWN)).difference(range(512, 522))
_NOT_COPIED = (*_TABLES, WIDTH, LENGTH, ROWS_PER_STRIP, ORIENTATION, TIFF_XMP)
_LONG = 4
# By a tag's type: the bytes of one value, and NumPy's name for it if it is a whole number.
_ITEM_BYTES = {1: 1, 2: 1, 3: 2, 4: 4, 5: 8, 7: 1, 8: 2, 9: 4, 10: 8, 11: 4, 12: 8, 16: 8}
_WHOLE = {1: "u1", 3: "u2", 4: "u4", 16: "u8"}
_MOST_ENTRIES, _MOST_TAG_BYTES, _LONGEST_SIDE = 4096, 16 << 20, 2**31 - 1


class Tag(NamedTuple):
    """A tag's type, how many values it has, and their bytes or else where those lie."""

    kind: int
    length: int
    values: bytes | int


class Directory:
    """The tags that say what a TIFF's first page holds. Tables of offsets stay in the file."""

    def __init__(self, file: Ranged, start: bytes, tags: dict[int, Tag]) -> None:
        self.file, self.tags, self._start = file, tags, start
        self.byte_order, self._count, self._offset = _codes(start)
        self.height, self.width = self.number(LENGTH), self.number(WIDTH)
        turn = self.number(ORIENTATION)
        self.orientation = turn if turn in range(1, 9) else 1

    @classmethod
    def of(cls, file: Ranged) -> "Directory | None":
        """Return the directory of a well-formed TIFF. The decoders judge all other files."""
        head = b"".join(read_all(file, [(0, min(file.size, 16))]))
        if not head.startswith(TIFF_STARTS) or not (tags := _read_tags(file, head)):
            return None
        found = cls(file, head[: 8 if b"+" in head[2:4] else 4], tags)
        xmp = tags[TIFF_XMP].values if TIFF_XMP in tags else b""
        is_turned = not isinstance(xmp, bytes) or XMP_TURNS.search(xmp)  # as only Pillow sees
        sides = found.height, found.width
        return found if 0 < min(sides) <= max(sides) <= _LONGEST_SIDE and not is_turned else None

    def numbers(self, code: int) -> list[int]:
        """Return a tag's whole numbers, if it has any."""
        kind, _, values = self.tags.get(code, Tag(0, 0, 0))
        if kind not in _WHOLE or not isinstance(values, bytes):
            return []
        return np.frombuffer(values, self.byte_order + _WHOLE[kind]).tolist()  # type: ignore[no-any-return]

    def number(self, code: int, default: int = 0) -> int:
        """Return a tag's one whole number, `default` if it is absent, and 0 for anything else."""
        numbers = self.numbers(code) if code in self.tags else [default]
        return numbers[0] if len(numbers) == 1 else 0

    def table_length(self, code: int) -> int:
        """Return how many offsets or sizes a tag lists."""
        tag = self.tags.get(code)
        return tag.length if tag and tag.kind in _WHOLE else 0

    def from_table(self, code: int, starts: list[int], count: int) -> Array:
        """Return `count` entries of a table from each of `starts` on, end to end."""
        kind, _, values = self.tags[code]
        item = _ITEM_BYTES[kind]
        if isinstance(values, bytes):
            runs: Iterable[Buffer] = [values[at * item :][: count * item] for at in starts]
        else:
            runs = read_all(self.file, [(values + at * item, count * item) for at in starts])
        return np.frombuffer(b"".join(runs), self.byte_order + _WHOLE[kind]).astype(np.int64)

    def small_tiff(
        self, size: tuple[int, int], strip_rows: int, sizes: Array, content: Iterable[Buffer]
    ) -> bytes:
        """Return an upright TIFF like this one, whose tiles or strips lie end to end in `content`.

        It has tiles if `strip_rows` is 0. A segment of size 0 is one that the file leaves out.
        """
        tags = {code: tag for code, tag in self.tags.items() if code not in _NOT_COPIED}
        order, word = self.byte_order, struct.calcsize(self._offset)
        first, total = 2 * word, int(sizes.sum())
        offsets = np.where(sizes, first + sizes.cumsum() - sizes, 0)
        new: dict[int, Array | list[int]] = {LENGTH: [size[0]], WIDTH: [size[1]]}
        if strip_rows:
            new |= {ROWS_PER_STRIP: [strip_rows], STRIP_OFFSETS: offsets, STRIP_SIZES: sizes}
            tags = {code: tags[code] for code in tags.keys() - {TILE_WIDTH, TILE_LENGTH}}
        else:
            new |= {TILE_OFFSETS: offsets, TILE_SIZES: sizes}
        for code, numbers in new.items():
            tags[code] = Tag(_LONG, len(numbers), np.array(numbers, order + "u4").tobytes())
        at, entries, apart = first + total + total % 2, [], [bytes(total % 2)]
        for code, (kind, length, values) in sorted(tags.items()):
            assert isinstance(values, bytes)
            if len(values) > word:
                apart.append(values + bytes(len(values) % 2))
                values, at = struct.pack(order + self._offset, at), at + len(apart[-1])
            entries.append(
                struct.pack(f"{order}HH{self._offset}{word}s", code, kind, length, values)
            )
        head = self._start + struct.pack(order + self._offset, at)
        count = struct.pack(order + self._count, len(entries))
        return b"".join([head, *content, *apart, count, *entries, bytes(word)])


def read_all(file: Ranged, ranges: list[tuple[int, int]]) -> Iterator[Buffer]:
    """Yield ranges of a file, or raise `DataError` if it does not hold them."""
    if not all(0 <= start <= start + size <= file.size for start, size in ranges):
        raise DataError("the file is truncated or damaged: a tile or strip lies beyond its end")
    for part, (_, size) in zip(file.read(ranges), ranges, strict=True):
        if len(part) != size:
            raise DataError("the file is truncated: it has become shorter since it was opened")
        yield part


def _codes(start: bytes) -> tuple[str, str, str]:
    """Return the `struct` codes for byte order, the number of entries, and an offset."""
    order = "<" if start.startswith(b"II") else ">"
    return (order, "Q", "Q") if b"+" in start[2:4] else (order, "H", "I")


def _read_tags(file: Ranged, head: bytes) -> dict[int, Tag] | None:
    order, count, offset = _codes(head)
    word, lead = struct.calcsize(offset), struct.calcsize(count)
    entry = struct.Struct(f"{order}HH{offset}{word}s")
    if (
        len(head) < 16
        or (at := struct.unpack_from(order + offset, head, word)[0]) + lead > file.size
    ):
        return None
    (number,) = struct.unpack(order + count, *read_all(file, [(at, lead)]))
    if number > _MOST_ENTRIES or at + lead + number * entry.size > file.size:
        return None
    tags: dict[int, Tag] = {}
    apart: dict[int, tuple[int, int]] = {}
    (entries,) = read_all(file, [(at + lead, number * entry.size)])
    for code, kind, length, field in entry.iter_unpack(entries):
        if code not in _READ:
            continue
        if code in tags or kind not in _ITEM_BYTES:
            return None
        size, (place,) = length * _ITEM_BYTES[kind], struct.unpack(order + offset, field)
        tags[code] = Tag(kind, length, field[:size] if size <= word else place)
        if size > word and place + size > file.size:
            return None
        if size > word and code not in _TABLES:
            apart[code] = place, size
    if sum(size for _, size in apart.values()) > _MOST_TAG_BYTES:
        return None
    for code, values in zip(apart, read_all(file, list(apart.values())), strict=True):
        tags[code] = tags[code]._replace(values=bytes(values))
    return tags
