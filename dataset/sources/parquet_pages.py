"""Finds where each value of a binary column lies in a Parquet file, so that it can be read alone.

pyarrow reads nothing smaller than one column of a row group, which is 100 or 1,000 images.
"""

import io
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pixelmill.dataset.sources import snappy
from pixelmill.dataset.sources.thrift import read_exactly, read_struct, read_varint
from pixelmill.dataset.storage import check_unpacked

# A row for each value: the start and size of the bytes to read, what they unpack to (0 if they are
# not packed), and the value's start and size within that. A null has the size -1.
Places = NDArray[np.int64]
NULL = (0, 0, 0, 0, -1)

# The numbers that parquet.thrift gives to codecs, to kinds of pages, and to encodings.
UNCOMPRESSED, SNAPPY = 0, 1
_DATA, _DICTIONARY, _DATA_V2 = 0, 2, 3
_PLAIN, _PLAIN_DICTIONARY, _RLE, _RLE_DICTIONARY = 0, 2, 3, 8


def places_in(
    file: BinaryIO, end: int, rows: int, depth: int, *, packed: bool = False
) -> Places | None:
    """Return the places of the `rows` values in the pages from the file's position to `end`.

    `depth` is the column's highest definition level, and `packed` says that it is Snappy's. Return
    None if the values cannot be read one by one. Raise `ValueError` if the pages are damaged.
    """
    found, dictionary = [], np.empty((0, 5), np.int64)
    try:
        while rows and file.tell() < end:
            header = read_struct(file)
            following = file.tell() + header[3]
            if not file.tell() <= following <= end:
                raise ValueError("a page is longer than its column")
            if header[1] in (_DATA, _DATA_V2, _DICTIONARY):
                page = _Page(file, header, packed)
                if header[1] != _DICTIONARY and not 0 <= page.count <= rows:
                    raise ValueError("a page has more values than its row group")
                if (places := page.places(depth, dictionary)) is None:
                    return None
                if header[1] == _DICTIONARY:
                    dictionary = places
                else:
                    found.append(places)
                    rows -= page.count
            file.seek(following)
    except (LookupError, TypeError, OverflowError) as error:
        raise ValueError("a page is garbled") from error
    if rows:
        raise ValueError(f"a column lacks {rows:,} values")
    return np.concatenate(found)


def unpacked_size(file: BinaryIO, chunk: "Chunk") -> int:
    """Return what a chunk's pages say that they unpack to. pyarrow goes by that, not the footer."""
    total, at = 0, chunk.start
    while at < chunk.start + chunk.size:
        file.seek(at)
        header = read_struct(file)
        unpacked, packed = header.get(2), header.get(3)
        if type(unpacked) is not int or type(packed) is not int or min(unpacked, packed) < 0:
            raise ValueError("a page is garbled")
        total, at = total + unpacked, file.tell() + packed
    return total


def page_index(file: BinaryIO) -> NDArray[np.int64]:
    """Return each page's start, size and first row, from the offset index at a file's position."""
    try:
        first, *others = ((one[1], one[2], one[3]) for one in read_struct(file)[1])
        return np.array([first, *others], np.int64)
    except (LookupError, TypeError, OverflowError) as error:
        raise ValueError("its page index is garbled") from error


class Chunk(NamedTuple):
    """A row group's part of a stored column. Without an offset index, `index_size` is 0."""

    start: int
    size: int
    unpacked: int
    values: int
    codec: int
    is_plain: int
    index_start: int
    index_size: int


def chunks_in(footer: bytes, leaves: int) -> NDArray[np.int64]:
    """Return a `Chunk`'s numbers for each row group and each of its `leaves` stored columns.

    pyarrow does not tell where an offset index is, and aborts if asked about a damaged chunk.
    """
    try:
        groups = read_struct(io.BytesIO(footer))[4]
        return np.array([[_chunk(one[1][n]) for n in range(leaves)] for one in groups], np.int64)
    except (LookupError, TypeError, OverflowError, AttributeError) as error:
        raise ValueError("its footer is garbled") from error


def _chunk(fields: dict[int, Any]) -> Chunk:
    facts = fields[3]
    start = min(facts.get(11) or facts[9], facts[9])  # a dictionary comes before the data
    is_plain = set(facts[2]) <= {_PLAIN, _RLE} and not facts.get(11)
    index = fields.get(4, 0), fields.get(5, 0)
    return Chunk(start, facts[7], facts[6], facts[5], facts[4], is_plain, *index)


class _Page:
    """The page whose header has just been read."""

    def __init__(self, file: BinaryIO, header: dict[int, Any], packed: bool) -> None:
        self._kind, self._size = header[1], header[2]
        self._facts = header[{_DATA: 5, _DICTIONARY: 7, _DATA_V2: 8}[self._kind]]
        self.count: int = self._facts[1]
        self._body, self._end = file, file.tell() + header[3]
        self._levels = b""
        if self._kind == _DATA_V2:  # its levels are never packed
            self._levels = read_exactly(file, self._facts[5])
            self._size -= len(self._levels)
            packed = packed and self._facts.get(7, True)
        self._start, self._packed = file.tell(), b""
        if packed and self._end > self._start:
            self._packed = read_exactly(file, self._end - self._start)
            check_unpacked(len(self._packed), self._size)
            self._body = io.BytesIO(snappy.unpack(self._packed, self._size))
            self._end = self._size

    def places(self, depth: int, dictionary: Places) -> Places | None:
        """Return the place of each value, nulls included."""
        if self._kind == _DICTIONARY:
            return self._plain(self.count)
        encoding = self._facts[2 if self._kind == _DATA else 4]
        if depth and self._kind == _DATA:
            if self._facts[3] != _RLE:
                return None
            size = int.from_bytes(read_exactly(self._body, 4), "little")
            self._levels = read_exactly(self._body, min(size, self._end - self._body.tell()))
        given = _numbers(self._levels, depth.bit_length(), self.count) == depth
        if encoding == _PLAIN or not given.any():
            values = self._plain(int(given.sum()))
        elif encoding in (_PLAIN_DICTIONARY, _RLE_DICTIONARY):
            rest = read_exactly(self._body, self._end - self._body.tell())
            values = dictionary[_numbers(rest[1:], rest[0], int(given.sum()))]
        else:
            return None
        if values is None or given.all():
            return values
        places = np.full((self.count, 5), NULL, np.int64)
        places[given] = values
        return places

    def _plain(self, count: int) -> Places | None:
        """Walk values that each follow their length."""
        body, at, values = self._body, self._body.tell(), []
        for _ in range(count):
            body.seek(at)
            size = int.from_bytes(read_exactly(body, 4), "little")
            values.append((at + 4, size, 0, 0, size))
            if (at := at + 4 + size) > self._end:
                raise ValueError("a value is longer than its page")
        places = np.array(values, np.int64).reshape(count, 5)
        return self._in_fragments(*places.T[:2]) if self._packed and count else places

    def _in_fragments(self, starts: Any, sizes: Any) -> Places | None:
        if (found := snappy.fragment_starts(self._packed)) is None:
            return None
        edges, whole = np.array(found), snappy.FRAGMENT
        first, last = starts // whole, -(-(starts + sizes) // whole)
        unpacked = np.minimum(last * whole, self._size) - first * whole
        spans = self._start + edges[first], edges[last] - edges[first]
        return np.stack([*spans, unpacked, starts % whole, sizes], axis=1)


def _numbers(content: bytes, width: int, count: int) -> NDArray[np.int64]:
    """Return `count` numbers of `width` bits, from runs that are repeated or else bit-packed."""
    if width > 32:
        raise ValueError("a page is garbled")
    numbers, file, at = np.zeros(count, np.int64), io.BytesIO(content), 0
    while width and at < count:
        length, is_packed = divmod(read_varint(file), 2)
        if is_packed:
            length = min(8 * length, count - at)
            run = np.frombuffer(read_exactly(file, (length * width + 7) // 8), np.uint8)
            bits = np.unpackbits(run, count=length * width, bitorder="little")
            numbers[at : at + length] = bits.reshape(length, width) @ (1 << np.arange(width))
        else:
            repeated = read_exactly(file, (width + 7) // 8)
            numbers[at : at + length] = int.from_bytes(repeated, "little")
        at += length
    return numbers
