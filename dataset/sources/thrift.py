"""Thrift's compact encoding, in which Parquet writes its footer, page index and page headers."""

from typing import Any, BinaryIO

_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _SET, _MAP, _STRUCT = range(1, 13)
_DEEPEST = 16


def read_exactly(file: BinaryIO, size: int) -> bytes:
    """Return the next `size` bytes, or raise `ValueError`."""
    if size < 0 or len(content := file.read(size)) < size:
        raise ValueError("it ends too early")
    return content


def read_varint(file: BinaryIO) -> int:
    """Return a number that is written seven bits at a time, the lowest first."""
    number = 0
    for shift in range(0, 70, 7):
        byte = read_exactly(file, 1)[0]
        number |= (byte & 127) << shift
        if byte < 128:
            return number
    raise ValueError("a number has no end")


def read_struct(file: BinaryIO, depth: int = 0) -> dict[int, Any]:
    """Return a struct's fields by their numbers. Texts and floats are skipped, and give None."""
    fields, number = {}, 0
    while head := read_exactly(file, 1)[0]:
        number = number + (head >> 4) if head >> 4 else _read_value(file, _I16, depth)
        kind = head & 15
        fields[number] = kind == _TRUE if kind <= _FALSE else _read_value(file, kind, depth + 1)
    return fields


def _read_value(file: BinaryIO, kind: int, depth: int) -> Any:
    if _I16 <= kind <= _I64:
        number = read_varint(file)
        return (number >> 1) ^ -(number & 1)
    if kind <= _BYTE:
        return read_exactly(file, 1)[0]
    if kind in (_BINARY, _DOUBLE):
        file.seek(read_varint(file) if kind == _BINARY else 8, 1)
        return None
    if depth > _DEEPEST or kind not in (_LIST, _SET, _STRUCT):  # Parquet has no maps
        raise ValueError("a header is garbled")
    if kind == _STRUCT:
        return read_struct(file, depth)
    head = read_exactly(file, 1)[0]
    count = head >> 4 if head >> 4 < 15 else read_varint(file)
    if head & 15 == _DOUBLE:
        file.seek(8 * count, 1)
        return None
    return [_read_value(file, head & 15, depth + 1) for _ in range(count)]
