"""One file in Arrow's stream format, as `save_to_disk` of Hugging Face's `datasets` writes."""

import struct
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from pixelmill.dataset import storage
from pixelmill.dataset.sources.arrow_types import is_record_type
from pixelmill.dataset.sources.column_file import ColumnFile
from pixelmill.dataset.sources.held import held
from pixelmill.dataset.sources.parquet_pages import NULL

# The numbers that Message.fbs gives to kinds of messages.
_SCHEMA, _RECORD_BATCH = 1, 3
_CONTINUES, _FILE_MAGIC = b"\xff" * 4, b"ARROW1\0\0"
_USUAL_HEAD = 4096


class ArrowFile(ColumnFile):
    """A group is a record batch. Its message says where each buffer lies in the body after it."""

    def _open(self) -> None:
        facts = storage.kept(f"arrow 1 {storage.real(self.location)}", self.stamp, self._walk)
        self._groups, schema = facts["groups"].tolist(), facts["schema"].tobytes()
        self.schema = pa.ipc.read_schema(pa.py_buffer(schema))
        self.counts = [rows for *_, rows in self._groups]
        self.signature = schema + facts["groups"].astype("<i8").tobytes()
        storage.check_unpacked(self.size, 8 * sum(self.counts))

    def _walk(self) -> dict[str, Any]:
        """Return the schema, and each batch's start, sizes of message and body, and rows."""
        at, schema, groups = 0, b"", []
        while at < self.size or not schema:
            head = self._read(at, min(_USUAL_HEAD, self.size - at))
            if not at and head.startswith(_FILE_MAGIC):
                at = len(_FILE_MAGIC)
                continue
            if not head.startswith(_CONTINUES):
                raise ValueError("it is not an Arrow file, or is damaged")
            if (size := 8 + int.from_bytes(head[4:8], "little")) == 8 and schema:
                break
            message = head[:size] if size <= len(head) else self._read(at, size)
            kind, body, rows = _describe(message[8:])
            if kind != (_RECORD_BATCH if schema else _SCHEMA):
                raise ValueError("it has a column of Arrow's dictionary type. Save it as Parquet.")
            if min(body, rows) < 0 or at + size + body > self.size:
                raise ValueError("it is cut short")
            groups += [(at, size, body, rows)] * bool(schema)
            at, schema = at + size + body, schema or message
        return {"schema": np.frombuffer(schema, np.uint8), "groups": np.array(groups, np.int64)}

    def _hollow(self, group: int) -> tuple[Any, Any]:
        """Return a batch whose buffers are zeros that take no memory, and the array under it."""
        start, size, body, _ = self._groups[group]
        memory = np.zeros(size + body, np.uint8)
        message = held((self._key, group, "message"), lambda: memoryview(self._read(start, size)))
        memory[:size] = message
        return pa.ipc.read_record_batch(pa.py_buffer(memory), self.schema), memory

    def _fill(self, group: int, memory: Any, buffers: Sequence[Any]) -> None:
        """Read some buffers of a hollow batch, and the few bytes between neighbours."""
        ranges: list[list[int]] = []
        for start, size in sorted((one.address, one.size) for one in buffers if one):
            start -= memory.ctypes.data
            if ranges and start - ranges[-1][1] <= _USUAL_HEAD:
                ranges[-1][1] = max(start + size, ranges[-1][1])
            else:
                ranges.append([start, start + size])
        for start, end in ranges:
            memory[start:end] = memoryview(self._read(self._groups[group][0] + start, end - start))

    def _sizes(self, group: int, name: str) -> tuple[int, int]:
        size = sum(one.size for one in self._hollow(group)[0][name].buffers() if one)
        return size, size

    def _batches(self, group: int, names: Sequence[str], field: str) -> Iterator[Any]:
        batch, memory = self._hollow(group)
        parts = {name: _part(batch[name], field) for name in names}
        # A record's own first buffer says which records are null.
        buffers = [one for n in names for one in [batch[n].buffers()[0], *parts[n].buffers()]]
        self._fill(group, memory, buffers)
        for name, part in parts.items():
            part.validate(full=True)
            if is_record_type(self.types[name]):
                parts[name] = batch[name].flatten()[batch[name].type.get_field_index(field)]
        # A copy lets the hollow memory go.
        yield pa.record_batch({name: pa.concat_arrays([part]) for name, part in parts.items()})

    def _place(self, group: int, name: str, row: int) -> list[int] | None:
        places = held((self._key, group, name), self._places, group, name)
        return None if places is None else list(places[row].tolist())

    def _places(self, group: int, name: str) -> Any:
        with self._reading():
            batch, memory = self._hollow(group)
            column, part = batch[name], _part(batch[name], "bytes")
            if part.type not in (pa.binary(), pa.large_binary()):
                return None
            part.validate()
            valid, offsets, content = part.buffers()
            self._fill(group, memory, [column.buffers()[0], valid, offsets])
            kind = "<i8" if pa.types.is_large_binary(part.type) else "<i4"
            ends = np.frombuffer(offsets, kind, len(part) + 1).astype(np.int64)
            if ends[0] < 0 or (sizes := np.diff(ends)).min() < 0 or ends[-1] > len(content):
                raise ValueError("its offsets are garbled")
        places = np.zeros((len(part), 5), np.int64)
        if content:
            places[:, 0] = self._groups[group][0] + content.address - memory.ctypes.data + ends[:-1]
        places[:, 1] = places[:, 4] = sizes
        places[np.asarray(column.is_null()) | np.asarray(part.is_null())] = NULL
        return places


def _part(column: Any, field: str) -> Any:
    return column.field(field) if is_record_type(column.type) else column


def _describe(message: bytes) -> tuple[int, int, int]:
    """Return a message's kind, the size of its body, and the rows of a batch."""

    def number(form: str, at: int | None) -> int:
        return 0 if at is None else int(struct.unpack_from(form, message, at)[0])

    def field(table: int, order: int) -> int | None:
        """Find a field of a FlatBuffers table, which leaves out those that are 0."""
        slots = table - number("<i", table)
        there = 4 + 2 * order < number("<H", slots)
        return table + offset if there and (offset := number("<H", slots + 4 + 2 * order)) else None

    try:
        root = number("<I", 0)
        kind, body = number("B", field(root, 1)), number("<q", field(root, 3))
        if kind != _RECORD_BATCH:
            return kind, body, 0
        batch = (link := field(root, 2) or 0) + number("<I", link)
        if field(batch, 3):
            raise ValueError("it is compressed, so its rows cannot be read alone")
        return kind, body, number("<q", field(batch, 0))
    except struct.error:
        raise ValueError("it is damaged") from None
