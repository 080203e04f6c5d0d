"""The headers of tar files of the plainest kind. `dataset/sources/tar_uniform.py` calls these."""

import numpy as np

from pixelmill.transforms.kernels.bits import Bytes, Words
from pixelmill.transforms.kernels.jit import INT, guarded, kernel, reads, writes

_BLOCK, _NAME = 512, 100
_SIZE, _CHECKSUM, _TYPE, _PREFIX = 124, 148, 156, 345
_FILE, _FOLDER, _PAX = b"05x"
_ZERO, _SPACE, _EQUALS, _NEWLINE, _DOT, _SLASH = b"0 =\n./"
_MTIME, _UNAME, _UID = (int.from_bytes(end) for end in (b"time", b"name", b"id"))
_LONGEST_LABEL = 18


@guarded
def _number(data: Bytes, start: int, end: int, base: int) -> int:
    """Return what some digits spell, or -1."""
    value = 0 if start < end else -1
    for at in range(start, end):
        digit = int(data[at]) - _ZERO
        if not 0 <= digit < base:
            return -1
        value = value * base + digit
    return value


@guarded
def _label(data: Bytes, start: int, end: int) -> int:
    while start < end and (data[start] == _SPACE or 9 <= data[start] <= 13):
        start += 1
    while start < end and (data[end - 1] == _SPACE or 9 <= data[end - 1] <= 13):
        end -= 1
    return _number(data, start, end, 10)


@guarded
def _is_harmless(data: Bytes, start: int, end: int) -> bool:
    """Say whether a pax header has only times and owners, and so overrules no name or place."""
    last = 0
    for at in range(start, end):
        if data[at] == _EQUALS and last != _MTIME and last != _UNAME and last & 0xFFFF != _UID:
            return False
        last = (last << 8 | int(data[at])) & 0xFFFFFFFF
    return True


@kernel(reads(np.uint8, 1), INT, writes(np.uint8, 2), writes(np.int64, 2), writes(np.int64, 1))
def walk(data: Bytes, offset: int, names: Bytes, files: Words, after: Words) -> int:
    """Return how many files have headers in `data`, or -1 at a header that is not plain.

    `data` starts with a header, at `offset` in the archive. Each file gets a row of `names`, and in
    `files` its start, its size, and the number that it spells or -1. `after[0]` becomes the offset
    of the first block that was not taken.
    """
    at = count = 0
    while at + 2 * _BLOCK <= len(data) and data[at + _TYPE] and count < len(names):
        header = data[at : at + _BLOCK]
        total = np.uint32(0)
        for n in range(len(header)):
            total = np.uint32(total + header[n])
        # In the sum, the checksum's own field counts as spaces.
        checksum = int(total) + 8 * _SPACE
        for n in range(_CHECKSUM, _TYPE):
            checksum -= int(header[n])
        size, kind = _number(header, _SIZE, _SIZE + 11, 8), header[_TYPE]
        if checksum != _number(header, _CHECKSUM, _CHECKSUM + 6, 8):
            return -1
        if size < 0 or header[_SIZE + 11] > _SPACE or header[_PREFIX]:
            return -1
        at += _BLOCK
        if kind == _FILE:
            for n in range(_NAME):
                names[count, n] = header[n]
            files[count, 0], files[count, 1] = offset + at, size
            files[count, 2] = _label(data, at, at + size) if size <= _LONGEST_LABEL else -1
            count += 1
        elif kind == _PAX:
            if size > _BLOCK or not _is_harmless(data, at, at + size):
                return -1
        elif kind != _FOLDER or size:
            return -1
        at += (size + _BLOCK - 1) // _BLOCK * _BLOCK
    after[0] = offset + at
    return count


@guarded
def _bounds(names: Bytes, row: int) -> tuple[int, int, int]:
    """Return where a name starts, less any "./", where its key ends, and where it ends."""
    start = 2 if names[row, 0] == _DOT and names[row, 1] == _SLASH else 0
    end, dot = start, -1
    while end < _NAME and names[row, end]:
        if names[row, end] == _SLASH:
            dot = -1
        elif names[row, end] == _DOT and dot < 0:
            dot = end
        end += 1
    return start, end if dot < 0 else dot, end


@guarded
def _agree(names: Bytes, row: int, start: int, other: int, other_start: int, size: int) -> bool:
    differences = 0
    for n in range(size):
        differences += names[row, start + n] != names[other, other_start + n]
    return differences == 0


@kernel(reads(np.uint8, 2), INT, writes(np.uint8, 1), writes(np.int64, 1))
def keys(names: Bytes, count: int, text: Bytes, hashes: Words) -> int:
    """Write each sample's key and a newline to `text`, and its hash. Return the text's length.

    It is -1 unless each `count` files share a key, and have the suffixes of the first so many.
    """
    size = 0
    for sample in range(len(hashes)):
        row = sample * count
        start, dot, _ = _bounds(names, row)
        for n in range(count):
            own_start, own_dot, own_end = _bounds(names, row + n)
            _, first_dot, first_end = _bounds(names, n)
            if not (
                own_dot - own_start == dot - start
                and own_end - own_dot == first_end - first_dot
                and _agree(names, row + n, own_start, row, start, dot - start)
                and _agree(names, row + n, own_dot, n, first_dot, own_end - own_dot)
            ):
                return -1
        mixed = 0
        for at in range(start, dot):
            text[size] = names[row, at]
            mixed = (mixed ^ int(text[size])) * 0x100000001B3
            size += 1
        text[size], hashes[sample] = _NEWLINE, mixed
        size += 1
    return size
