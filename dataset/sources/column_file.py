"""A file that stores groups of rows column by column, read one row at a time.

A column is read in one of three ways, so that no order of rows reads a group for each sample:

- A column of files is read by offset, if the format allows that.
- A narrow column, such as labels or captions, is held in memory.
- Any other is unpacked once into the cache folder, where its rows can be read by offset.
"""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, BinaryIO, Literal

import numpy as np
import pyarrow as pa

from pixelmill.dataset import storage
from pixelmill.dataset.sources import snappy
from pixelmill.dataset.sources.arrow_types import (
    converter,
    has_path,
    is_file_type,
    spelt_out,
    without_dictionaries,
)
from pixelmill.dataset.sources.held import held, turn
from pixelmill.dataset.storage import Span, StoredFile
from pixelmill.transforms.codecs.file import File
from pixelmill.transforms.core.errors import DataError, raise_if_machine_fault

# The most bytes that a narrow column takes for a row, on average.
_NARROW = 256

# A row is read by its offset; by its offset once its group has been "walked" to learn the offsets;
# or from the "unpacked" copy of its group in the cache folder.
Access = Literal["offset", "walked", "unpacked"]


class _Columns(dict[str, Any]):
    nbytes = 0


class _SnappyFile(StoredFile):
    """Part of what the fragments in a span unpack to."""

    __slots__ = ("_part", "_unpacked")

    def __init__(self, path: str, span: Span, unpacked: int, start: int, size: int) -> None:
        self.path, self.span = path, span
        self._unpacked, self._part = unpacked, slice(start, start + size)

    def ranged(self) -> None:
        return None

    def _content(self) -> bytes:
        return bytes(snappy.unpack_fragments(super()._content(), self._unpacked)[self._part])


class _UnpackedFile(File):
    """A value that is read from the cache folder."""

    __slots__ = ("_read", "size")

    def __init__(self, path: str, size: int, read: "partial[bytes]") -> None:
        self.path, self.size, self._read = path, size, read

    def _content(self) -> bytes:
        return self._read()


class ColumnFile:
    """What Parquet and Arrow files share. Methods raise `DataError` for a damaged file."""

    schema: Any
    # The rows in each group, and the bytes by which the file is known on any machine.
    counts: list[int]
    signature: bytes

    def __init__(self, location: str, status: storage.Status) -> None:
        self.location, self.size, self.stamp = location, status.size, status.stamp
        self._key = f"{storage.real(location)}\0{status.stamp}"
        with self._reading():
            self._open()
            self.starts: list[int] = np.cumsum([0, *self.counts]).tolist()
            self.types = {field.name: field.type for field in self.schema}
            self.file_columns = {name for name, kind in self.types.items() if is_file_type(kind)}
            self.converters = {name: converter(kind) for name, kind in self.types.items()}
        # Footers grow tenfold when they are parsed.
        self.nbytes = 10 * len(self.signature) + 200 * len(self.counts)

    def _open(self) -> None:
        """Set `schema`, `counts` and `signature`."""
        raise NotImplementedError

    def _sizes(self, group: int, name: str) -> tuple[int, int]:
        """Return the bytes of a group's column, packed and unpacked."""
        raise NotImplementedError

    def _batches(self, group: int, names: Sequence[str], field: str) -> Iterator[Any]:
        """Yield some of a group's columns as record batches. Of a file's record, one `field`."""
        raise NotImplementedError

    def _place(self, group: int, name: str, row: int) -> list[int] | None:
        """Return a row of `Places`, or None if that column of files cannot be read by offset."""
        raise NotImplementedError

    def access(self, name: str | None) -> Access:
        """Say how a column's rows can be expected to be read."""
        return "offset" if name in self.types else "unpacked"

    def distinct(self, group: int, name: str) -> set[Any]:
        """Return the values that a group has in a column, less null."""
        with self._reading():
            batches = self._checked(group, [name], "") if name in self.types else ()
            return {one for batch in batches for one in batch[0].unique().to_pylist()} - {None}

    def records(self) -> Iterator[dict[str, Any]]:
        """Yield all the rows of a file that holds no images."""
        with self._reading():
            for group in range(len(self.counts)):
                for batch in self._checked(group, list(self.types), "bytes"):
                    yield from batch.to_pylist()

    def narrow_columns(self, group: int, names: tuple[str, ...]) -> dict[str, Any]:
        """Return those of a group's columns that are narrow, and the `path` of files' records."""
        return held((self._key, group, names), self._narrow_columns, group, names)

    def file(self, group: int, name: str, row: int, path: str) -> File | None:
        """Return a value in a column of files, unread, or None for a null."""
        if (place := self._place(group, name, row)) is None:
            return self._unpacked(group, name, row, path)
        start, size, unpacked, skip, length = place
        if length < 0:
            return None
        span = Span(self.location, start, size, self.stamp)
        return (
            _SnappyFile(path, span, unpacked, skip, length) if unpacked else StoredFile(path, span)
        )

    def wide_value(self, group: int, name: str, row: int) -> Any:
        """Return a value in a column that is neither narrow nor of files."""
        found = self._unpacked(group, name, row, self.location)
        assert found
        batch = pa.ipc.read_record_batch(pa.py_buffer(found.read()), self._lone_rows(name))
        return batch[0][0].as_py()

    def _lone_rows(self, name: str) -> Any:
        """Return the schema of a column's unpacked rows, which are stored with no dictionary."""
        return pa.schema([pa.field(name, without_dictionaries(self.types[name]))])

    def _narrow_columns(self, group: int, names: Sequence[str]) -> _Columns:
        columns, most = _Columns(), _NARROW * self.counts[group] + 4096
        with self._reading():
            chosen = [
                name
                for name in names
                if name in self.types
                and (
                    has_path(self.types[name])
                    if name in self.file_columns
                    else self._sizes(group, name)[1] <= most
                )
            ]
            if chosen:
                table = pa.Table.from_batches(self._checked(group, chosen, "path"))
                columns.update(zip(table.column_names, table.combine_chunks().columns, strict=True))
                columns.nbytes = table.nbytes + 1024 * len(chosen)
        return columns

    def _checked(self, group: int, names: Sequence[str], field: str) -> Iterator[Any]:
        """Like `_batches`, within the limit on unpacking, which a dictionary can also exceed."""
        sizes = [self._sizes(group, name) for name in names]
        packed, declared = map(sum, zip(*sizes, strict=True))
        storage.check_unpacked(packed, declared)
        unpacked = rows = 0
        for batch in self._batches(group, names, field):
            storage.check_unpacked(packed, unpacked := unpacked + batch.nbytes)
            rows += len(batch)
            yield batch
        if rows != self.counts[group]:
            raise ValueError(f"a group has {rows:,} rows, and declares {self.counts[group]:,}")

    def _unpacked(self, group: int, name: str, row: int, path: str) -> File | None:
        places = held((self._key, group, name, "unpacked"), self._unpacked_places, group, name)
        start, size = places[row].tolist()
        read = partial(self._read_unpacked, group, name, start, size)
        return _UnpackedFile(path, size, read) if size >= 0 else None

    def _unpacked_places(self, group: int, name: str) -> Any:
        head = self._read_unpacked(group, name, 0, 16 * self.counts[group])
        return np.frombuffer(head, "<i8").reshape(-1, 2)

    def _read_unpacked(self, group: int, name: str, start: int, size: int) -> bytes:
        key, write = f"column 2 {self._key} {group} {name}", partial(self._unpack, group, name)
        return storage.read_blob(key, self.stamp, write, start, size)

    def _unpack(self, group: int, name: str, out: BinaryIO) -> None:
        """Write each row's start and size, and then the rows."""
        places, at = [], out.seek(16 * self.counts[group])
        with turn():
            for value in self._values(group, name):
                places.append((0, -1) if value is None else (at, len(value)))
                at += out.write(value or b"")
        out.seek(0)
        out.write(np.array(places, "<i8").tobytes())
        out.seek(at)

    def _values(self, group: int, name: str) -> Iterator[Any]:
        with self._reading():
            for batch in self._checked(group, [name], "bytes"):
                if name in self.file_columns:
                    yield from batch[0].to_pylist()
                else:
                    schema = self._lone_rows(name)
                    for row in range(len(batch)):
                        value = spelt_out(batch[0].slice(row, 1), schema[0].type)
                        yield pa.record_batch([value], schema).serialize()

    def _read(self, start: int, size: int, *, again: bool = False) -> bytes:
        """Return some of the file. Parts of what is read `again` are not downloaded twice."""
        if not 0 <= start <= start + size <= self.size:
            raise ValueError("it is cut short, or names bytes beyond its end")
        read = storage.read_run if again else storage.read
        return read(self.location, start, size, self.stamp)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, pa.ArrowException) as error:
            raise_if_machine_fault(error)
            cause = getattr(error, "strerror", None) or str(error).strip()
            path = storage.shown(self.location)
            raise DataError(f"cannot read the file: {cause}", path=path) from error


class Window(io.RawIOBase):
    """A file up to `end`, of which the `parts` that will be wanted may have been read already."""

    def __init__(self, read: Any, end: int, parts: Sequence[tuple[int, bytes]] = ()) -> None:
        self._read, self._end, self._parts, self._at = read, end, parts, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._at = offset + (0, self._at, self._end)[whence]
        return self._at

    def read(self, size: int = -1) -> Any:
        start, left = self._at, max(self._end - self._at, 0)
        size = left if size < 0 else min(size, left)
        for first, part in self._parts:
            if first <= start and start + size <= first + len(part):
                content = part[start - first : start - first + size]
                break
        else:
            content = self._read(start, size) if size else b""
        self._at += len(content)
        return content

    def readinto(self, buffer: Any) -> int:
        content = self.read(len(buffer))
        buffer[: len(content)] = content
        return len(content)
