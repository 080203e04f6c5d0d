"""Finds and reads the tiles or strips of a TIFF that a box touches. Both are called segments."""

from collections.abc import Iterator
from functools import cache
from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np

from pixelmill.transforms.codecs import deep
from pixelmill.transforms.codecs import tiff_directory as tags
from pixelmill.transforms.codecs.file import Buffer
from pixelmill.transforms.codecs.tiff_directory import Directory, read_all
from pixelmill.transforms.core.errors import DataError
from pixelmill.transforms.core.spec import Array

# A box is read in pieces of about this many pixels, so that wide strips take little memory.
_PIECE = 1 << 20
_YCBCR, _SEPARATE = 6, 2
# Old JPEG, Jetraw and EER, which need more than a segment and the usual tags.
_NOT_BY_SEGMENT = (6, 48124, 65000, 65001, 65002)
# No compression makes a segment larger than this for each value, and this much more.
_MOST_VALUE_BYTES, _MOST_HEADER_BYTES = 64, 1 << 20


class Box(NamedTuple):
    """The rows from `top` to before `bottom`, and the columns likewise."""

    top: int
    bottom: int
    left: int
    right: int

    @property
    def size(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    def within(self, outer: "Box") -> tuple[slice, slice]:
        """Return where it lies in an array that shows `outer`."""
        rows = slice(self.top - outer.top, self.bottom - outer.top)
        return rows, slice(self.left - outer.left, self.right - outer.left)

    def cut(self, height: int, width: int, down: int = 1, across: int = 1) -> list["Box"]:
        """Cut it along a grid of `height` x `width`, into blocks of this many cells."""
        top, bottom, left, right = self
        rows = range(top - top % height + down * height, bottom, down * height)
        columns = range(left - left % width + across * width, right, across * width)
        sides = product(pairwise([top, *rows, bottom]), pairwise([left, *columns, right]))
        return [Box(*tall, *wide) for tall, wide in sides]


class Segments:
    """How a page is cut into segments of `height` x `width`, for each of its `planes`."""

    def __init__(self, page: Directory) -> None:
        self.page, self.is_tiled = page, tags.TILE_WIDTH in page.tags
        if self.is_tiled:
            self.height, self.width = page.number(tags.TILE_LENGTH), page.number(tags.TILE_WIDTH)
            self._tables = tags.TILE_OFFSETS, tags.TILE_SIZES
        else:
            self.height = min(page.number(tags.ROWS_PER_STRIP, page.height), page.height)
            self.width, self._tables = page.width, (tags.STRIP_OFFSETS, tags.STRIP_SIZES)
        self.bands = page.number(tags.SAMPLES, 1)
        self.planes = self.bands if page.number(tags.PLANAR, 1) == _SEPARATE else 1
        self._down = -(-page.height // max(self.height, 1))
        self._across = -(-page.width // max(self.width, 1))
        depths = set(page.numbers(tags.BITS) or [1])
        self._bits = max(depths) * self.bands // max(self.planes, 1)
        self._row_bytes = -(-self.width * self._bits // 8)
        # Any row of an uncompressed page can be read alone, even if the page is one strip.
        self._is_plain = (
            page.number(tags.COMPRESSION, 1) == page.number(tags.PREDICTOR, 1) == 1
            and page.number(tags.PHOTOMETRIC) != _YCBCR
            and depths in ({1}, {2}, {4}, {8}, {16}, {32}, {64})
            and self._row_bytes * self._across * page.height * self.planes <= page.file.size
        )
        # So can any part of that row.
        self._is_bytewise = self._is_plain and max(depths) >= 8

    def can_be_read_apart(self, most_pixels: int) -> bool:
        """Say whether there are several of a bearable size, which are all listed and there."""
        page, count = self.page, self._down * self._across * self.planes
        if min(self.height, self.width, self.bands) < 1 or self.bands >= 1 << 16:
            return False
        is_flat = page.number(tags.DEPTH, 1) == page.number(tags.TILE_DEPTH, 1) == 1
        if not is_flat or page.number(tags.COMPRESSION) in _NOT_BY_SEGMENT:
            return False
        if any(page.table_length(table) != count for table in self._tables):
            return False
        area = self.height * self.width * -(-self.bands // 4)
        if not self._is_plain and (count == self.planes or area > most_pixels):
            return False
        offset, size = (page.from_table(table, [count - 1], 1).item() for table in self._tables)
        return bool(0 <= offset <= offset + size <= page.file.size)

    def pieces(self, box: Box) -> list[Box]:
        """Cut a box along the segments' edges, into pieces that take little memory to decode."""
        height, width = self.height, self.width
        most = _PIECE // -(-self.bands // 4)
        if self._is_plain and not self.is_tiled:
            row = box.size[1] if self._is_bytewise else width
            return box.cut(1, width, max(most // row, 1))
        across = max(min(most // (height * width), len(self._touched(box)[1])), 1)
        return box.cut(height, width, max(most // (height * width * across), 1), across)

    def sample(self, height: int = 1, width: int = 1) -> bytes:
        """Return a TIFF with the page's tags and one segment of this size, but no real pixels."""
        sizes, content = np.ones(self.planes, np.int64), [bytes(self.planes)]
        return self.page.small_tiff((height, width), height * (not self.is_tiled), sizes, content)

    def values(self, box: Box, dtype: np.dtype[Any]) -> Array:
        """Return the (H, W, C) values that are stored in a box, of a page that `is_direct`."""
        offsets, sizes = self._entries(box)
        if self._is_bytewise and sizes.all():
            rows = self._plain_rows(box, offsets)
            stored = np.dtype(self.page.byte_order + dtype.char)
            planes = np.frombuffer(rows[0] if len(rows) == 1 else b"".join(rows), stored)
        else:
            planes = np.empty((self.planes, *box.size, self.bands // self.planes), dtype)
            contents = self._contents(offsets, sizes)
            decoder = cache(lambda *size: deep.tiff_form(self.sample(*size)).decode_segment)
            parts = product(planes, box.cut(self.height, self.width))
            for (plane, part), size in zip(parts, sizes.flat, strict=True):
                whole = self._around(part)
                segment = decoder(*whole.size)(next(contents) if size else None)
                plane[part.within(box)] = segment[part.within(whole)]
        return np.moveaxis(planes.reshape(self.planes, *box.size, -1), 0, -1).reshape(*box.size, -1)

    def tiff_of(self, box: Box) -> tuple[bytes, Box]:
        """Return a TIFF that holds a box, and the part of the page that it shows."""
        page, (offsets, sizes) = self.page, self._entries(box)
        if sizes.all() and (self._is_bytewise or (self._is_plain and not self.is_tiled)):
            box = box if self._is_bytewise else box._replace(left=0, right=page.width)
            rows = self._plain_rows(box, offsets)
            sizes = np.full(self.planes, sum(map(len, rows)) // self.planes)
            return page.small_tiff(box.size, box.size[0], sizes, rows), box
        shown, contents = self._around(box), self._contents(offsets, sizes)
        strip_rows = 0 if self.is_tiled else self.height
        return page.small_tiff(shown.size, strip_rows, sizes.ravel(), contents), shown

    def _touched(self, box: Box) -> tuple[range, range]:
        rows = range(box.top // self.height, -(-box.bottom // self.height))
        return rows, range(box.left // self.width, -(-box.right // self.width))

    def _around(self, box: Box) -> Box:
        """Return the part of the page that the segments under a box show."""
        (rows, columns), page = self._touched(box), self.page
        tall = rows.start * self.height, min(rows.stop * self.height, page.height)
        return Box(*tall, columns.start * self.width, min(columns.stop * self.width, page.width))

    def _entries(self, box: Box) -> tuple[Array, Array]:
        """Return the offsets and sizes under a box, as (planes, segments). A size may be 0."""
        rows, columns = self._touched(box)
        lines = (plane * self._down + row for plane in range(self.planes) for row in rows)
        starts, count = [line * self._across + columns.start for line in lines], len(columns)
        if count == self._across:  # the lines follow each other
            starts, count = starts[:: len(rows)], count * len(rows)
        offsets, sizes = (self.page.from_table(table, starts, count) for table in self._tables)
        return offsets.reshape(self.planes, -1), (sizes * (offsets != 0)).reshape(self.planes, -1)

    def _contents(self, offsets: Array, sizes: Array) -> Iterator[Buffer]:
        """Return the segments that the file has not left out."""
        most = _MOST_VALUE_BYTES * self.height * self.width * self.bands + _MOST_HEADER_BYTES
        if sizes.max() > most:
            raise DataError("the file is damaged: a tile or strip is larger than any could be")
        ranges = zip(offsets[sizes != 0].tolist(), sizes[sizes != 0].tolist(), strict=True)
        return read_all(self.page.file, list(ranges))

    def _plain_rows(self, box: Box, offsets: Array) -> list[Buffer]:
        """Return the rows of an uncompressed box, plane after plane, in any number of parts."""
        if self.is_tiled:
            return [self._rows_of_tiles(box, offsets).reshape(-1).data]
        strips, within = np.divmod(np.arange(box.top, box.bottom), self.height)
        starts = (offsets[:, strips - strips[0]] + within * self._row_bytes).ravel()
        size = -(-box.size[1] * self._bits // 8)
        # Whole rows mostly follow each other in the file, and are then one range.
        firsts = np.flatnonzero(np.diff(starts, prepend=starts[0]) != size)
        sizes = np.diff(firsts, append=len(starts)) * size
        starts = starts[firsts] + box.left * self._bits // 8
        ranges = zip(starts.tolist(), sizes.tolist(), strict=True)
        return list(read_all(self.page.file, list(ranges)))

    def _rows_of_tiles(self, box: Box, offsets: Array) -> Array:
        height, width, item, row = self.height, self.width, self._bits // 8, self._row_bytes
        out = np.empty((self.planes, *box.size, item), np.uint8)
        parts = list(product(out, box.cut(height, width)))
        ranges = [
            (start + part.top % height * row, part.size[0] * row)
            for start, (_, part) in zip(offsets.ravel().tolist(), parts, strict=True)
        ]
        for (plane, part), content in zip(parts, read_all(self.page.file, ranges), strict=True):
            pixels = np.frombuffer(content, np.uint8).reshape(-1, width, item)
            plane[part.within(box)] = pixels[:, part.left % width :][:, : part.size[1]]
        return out
