"""One Parquet file."""

import io
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pixelmill.dataset import storage
from pixelmill.dataset.sources.arrow_types import is_record_type
from pixelmill.dataset.sources.column_file import Access, ColumnFile, Window
from pixelmill.dataset.sources.held import held, turn
from pixelmill.dataset.sources.parquet_pages import (
    SNAPPY,
    UNCOMPRESSED,
    Chunk,
    Places,
    chunks_in,
    page_index,
    places_in,
    unpacked_size,
)
from pixelmill.transforms.core.cached import cached_property

_MAGIC = b"PAR1"
# Most footers lie within this many bytes of the end.
_TAIL = 32 << 10
# Columns that lie closer than this are fetched by one request.
_GAP = 8 << 10
# Walking from value to value reads this much at a time: little from a disk, and much from a server.
_STRIDE, _REMOTE_BLOCK = 4 << 10, 8 << 20
# Below this size, a value is too small a part of the Snappy fragments that it would be read with.
_LEAST_PACKED_VALUE = 16 << 10
# What is kept of a row takes about this many bytes, however few it takes in the file.
_ROW_BYTES = 8


class ParquetFile(ColumnFile):
    """Its images are read by offset if they are stored as they are, or with Snappy."""

    def _open(self) -> None:
        self._local = storage.is_local(self.location)
        facts = self._footer() if self._local else self._kept("footer", self._footer)
        self.signature = footer = facts["footer"].tobytes()
        whole = _MAGIC + footer + len(footer).to_bytes(4, "little") + _MAGIC
        parsed = pq.ParquetFile(pa.BufferReader(whole))
        self._metadata, self.schema = parsed.metadata, parsed.schema_arrow
        groups = [self._metadata.row_group(n) for n in range(self._metadata.num_row_groups)]
        self.counts = [group.num_rows for group in groups]
        if min(self.counts, default=0) < 0:
            raise ValueError("its footer is garbled")
        unpacked = sum(group.total_byte_size + _ROW_BYTES * group.num_rows for group in groups)
        storage.check_unpacked(self.size, unpacked)
        # The file stores a column for each leaf of a nested one. A record's are known by name.
        self._leaves: dict[str, dict[str, int]] = {}
        for leaf, (name, *inner) in enumerate(parsed.reader.column_paths):
            self._leaves.setdefault(name, {})[".".join(inner)] = leaf

    def _footer(self) -> dict[str, Any]:
        tail = self._read(max(self.size - _TAIL, 0), min(_TAIL, self.size))
        if tail.startswith(b"version https://git-lfs"):
            raise ValueError("it is a pointer of Git LFS. Fetch the data with `git lfs pull`.")
        if not tail.endswith(_MAGIC):
            raise ValueError("it is not a Parquet file, or is cut short or encrypted")
        if (size := int.from_bytes(tail[-8:-4], "little") + 8) > len(tail):
            tail = self._read(self.size - size, size - len(tail)) + tail
        return {"footer": np.frombuffer(tail[-size:-8], np.uint8)}

    def _kept(self, what: str, build: Any) -> dict[str, Any]:
        return storage.kept(f"parquet 1 {what} {storage.real(self.location)}", self.stamp, build)

    @cached_property
    def _all_chunks(self) -> Any:
        with self._reading():
            return chunks_in(self.signature, self._metadata.num_columns)

    def _chunks(self, group: int, name: str, field: str = "") -> dict[int, Chunk]:
        """Return the stored columns of one column, or of one `field` if it holds records."""
        leaves = self._leaves[name]
        chosen = [leaves[field]] if field and is_record_type(self.types[name]) else leaves.values()
        return {leaf: Chunk(*self._all_chunks[group, leaf].tolist()) for leaf in chosen}

    def _sizes(self, group: int, name: str) -> tuple[int, int]:
        chunks = self._chunks(group, name).values()
        return sum(chunk.size for chunk in chunks), sum(chunk.unpacked for chunk in chunks)

    def _batches(self, group: int, names: Sequence[str], field: str) -> Iterator[Any]:
        chunks = {n: c for name in names for n, c in self._chunks(group, name, field).items()}
        ranges: list[list[int]] = []
        for start, end in sorted((one.start, one.start + one.size) for one in chunks.values()):
            if ranges and start - ranges[-1][1] <= _GAP:
                ranges[-1][1] = end
            else:
                ranges.append([start, end])
        parts = [(start, self._read(start, end - start)) for start, end in ranges]
        window: Any = Window(self._read, self.size, parts)
        largest = sum(unpacked_size(window, chunk) for chunk in chunks.values())
        storage.check_unpacked(sum(chunk.size for chunk in chunks.values()), largest)
        reader = pq.ParquetFile(window, metadata=self._metadata, pre_buffer=False).reader
        # Each row could be the largest value of a dictionary, and no batch may pass 1 GiB unseen.
        rows = min(max((1 << 30) // max(largest, 1), 1), 1 << 16)
        for batch in reader.iter_batches(rows, [group], list(chunks), use_threads=False):
            yield pa.record_batch(
                {
                    name: batch[name].flatten()[0]
                    if is_record_type(self.types[name])
                    else batch[name]
                    for name in names
                }
            )

    def access(self, name: str | None) -> Access:
        if name is None or name not in self.file_columns or not self.counts:
            return super().access(name)
        (chunk,) = self._chunks(0, name, "bytes").values()
        return "offset" if _has_pages(chunk) else "walked" if _allows_offsets(chunk) else "unpacked"

    def _place(self, group: int, name: str, row: int) -> list[int] | None:
        pages = held((self._key, group, name, "pages"), self._pages, group, name)
        if pages is None:
            places = held((self._key, group, name), self._places_in_group, group, name)
        else:
            page = pages[:, 2].searchsorted(row, "right") - 1
            start, size, first, count = pages[page].tolist()
            places = held((self._key, start), self._places, group, name, start, size, count)
            row -= first
        return None if places is None else list(places[row].tolist())

    def _pages(self, group: int, name: str) -> Any:
        """Return each page's start, size, first row and count, if pages can be read alone."""
        (chunk,) = self._chunks(group, name, "bytes").values()
        if not _has_pages(chunk):
            return None
        with self._reading():
            pages = page_index(io.BytesIO(self._read(chunk.index_start, chunk.index_size)))
            counts = np.diff(pages[:, 2], append=self.counts[group])
            if pages[0, 2] or counts.min() < 0:
                raise ValueError("its page index is garbled")
        return np.column_stack([pages, counts])

    def _places_in_group(self, group: int, name: str) -> Places | None:
        (chunk,), count = self._chunks(group, name, "bytes").values(), self.counts[group]
        if not _allows_offsets(chunk):
            return None

        def find() -> dict[str, Any]:
            with turn():
                return {"places": self._places(group, name, chunk.start, chunk.size, count)}

        places: Places | None = self._kept(f"places {group} {name}", find)["places"]
        return places

    def _places(self, group: int, name: str, start: int, size: int, count: int) -> Places | None:
        ((leaf, chunk),) = self._chunks(group, name, "bytes").items()
        depth = self._metadata.schema.column(leaf).max_definition_level
        read = self._in_blocks(start, size) if storage.is_url(self.location) else self._read
        with self._reading():
            file: BinaryIO = io.BufferedReader(Window(read, start + size), _STRIDE)
            file.seek(start)
            return places_in(file, start + size, count, depth, packed=chunk.codec == SNAPPY)

    def _in_blocks(self, first: int, total: int) -> Callable[[int, int], bytes]:
        """Return what reads within a remote range, which its rows then find in the cache folder."""

        @lru_cache(1)
        def block(at: int) -> bytes:
            return self._read(first + at, min(_REMOTE_BLOCK, total - at), again=True)

        def read(start: int, size: int) -> bytes:
            inside = (start - first) % _REMOTE_BLOCK
            return block(start - first - inside)[inside : inside + size]

        return read


def _has_pages(chunk: Chunk) -> bool:
    """Say whether an index lists a stored column's pages, and each can be read alone."""
    return bool(chunk.codec == UNCOMPRESSED and chunk.is_plain and chunk.index_size)


def _allows_offsets(chunk: Chunk) -> bool:
    """Say whether a stored column is packed in a way that lets a value be read alone."""
    large = chunk.unpacked >= _LEAST_PACKED_VALUE * chunk.values
    return chunk.codec == UNCOMPRESSED or (chunk.codec == SNAPPY and large)
