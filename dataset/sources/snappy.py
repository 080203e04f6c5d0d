"""Reads part of a Snappy stream.

Snappy packs each 64 KiB of its input apart from the rest, and stores JPEG and PNG files almost as
they are. So once it is known where the fragments start, an image is unpacked from its own few.
"""

from functools import cache
from typing import Any

FRAGMENT = 1 << 16

# Walking costs a microsecond a tag. Photos have one in 10 KB, and raw pixels one in 10 bytes.
_BYTES_PER_TAG = 128


def fragment_starts(packed: bytes) -> list[int] | None:
    """Return where each fragment of a sound stream starts, and where the last one ends.

    Return None if its fragments depend on each other, or if the stream is too dense to walk.
    """
    at = next(place for place, byte in enumerate(packed) if byte < 128) + 1
    starts, filled, end = [at], 0, len(packed)
    for _ in range(end // _BYTES_PER_TAG + 100):
        if at >= end:
            return [*starts, end] if filled else starts
        tag = packed[at]
        kind, size, back = tag & 3, (tag >> 2) + 1, 0
        if kind == 0:  # a literal, whose length may follow the tag
            extra = max(size - 60, 0)
            size = int.from_bytes(packed[at + 1 : at + 1 + extra], "little") + 1 if extra else size
            at += 1 + extra + size
        elif kind == 1:
            size, back = (tag >> 2 & 7) + 4, tag >> 5 << 8 | packed[at + 1]
            at += 2
        else:
            extra = 2 if kind == 2 else 4
            back = int.from_bytes(packed[at + 1 : at + 1 + extra], "little")
            at += 1 + extra
        if back > filled or (filled := filled + size) > FRAGMENT:
            return None
        if filled == FRAGMENT:
            starts.append(at)
            filled = 0
    return None


def unpack(packed: bytes, size: int) -> memoryview:
    """Return the `size` bytes of a whole stream, or raise `ValueError`."""
    if not packed.startswith(_preamble(size)):
        raise ValueError("a page does not have the size that its header gives")
    try:
        return memoryview(_codec().decompress(packed, size)).cast("B")
    except OSError as error:
        raise ValueError(str(error)) from None


def unpack_fragments(fragments: bytes, size: int) -> memoryview:
    """Return the `size` bytes of a run of fragments."""
    return unpack(_preamble(size) + fragments, size)


def _preamble(size: int) -> bytes:
    """Return what a stream starts with: its unpacked size, seven bits to a byte."""
    return bytes([size]) if size < 128 else bytes([size & 127 | 128]) + _preamble(size >> 7)


@cache
def _codec() -> Any:
    import pyarrow

    return pyarrow.Codec("snappy")
