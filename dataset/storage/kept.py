"""What was learnt from a file, kept in the cache folder for other ranks and later runs."""

import json
import mmap
import os
import struct
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from pixelmill.dataset.storage.folder import INDEXES, building, entry_path
from pixelmill.transforms.core.atomic import replacing

Facts = dict[str, Any]

# A checksum of all that follows it, and the length of the JSON before the arrays.
_START = struct.Struct("<QQ")
# A mapping takes a file handle, of which there are too few for one to each shard.
_MAPPED_BYTES = 16 << 20


def kept(key: str, stamp: str, build: Callable[[], Facts]) -> Facts:
    """Return what `build` returns, or returned in any process for this `key` and `stamp`.

    Its values are NumPy arrays, which come back read-only and, if large, mapped, or plain JSON
    values. `key` names the layout of the result and the file, by `real`; another `stamp` replaces
    the entry. One process builds while the others wait.
    """
    path = entry_path(INDEXES, key)
    if (facts := _load(path, stamp)) is not None:
        return facts
    with building(path):
        if (facts := _load(path, stamp)) is not None:
            return facts
        content = _pack(stamp, build())
        with suppress(OSError), replacing(path, durable=False) as file:
            file.write(content)
    return _unpack(content, stamp) or {}


def _load(path: str, stamp: str) -> Facts | None:
    try:
        with open(path, "rb", buffering=0) as file:
            large = os.fstat(file.fileno()).st_size > _MAPPED_BYTES
            content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if large else file.read()
    except OSError:
        return None
    whole = len(content) >= _START.size and (
        _START.unpack_from(content)[0] == zlib.crc32(memoryview(content)[8:])
    )
    return _unpack(content, stamp) if whole else None


def _pack(stamp: str, facts: Facts) -> bytes:
    arrays = {name: value for name, value in facts.items() if isinstance(value, np.ndarray)}
    plain = {name: value for name, value in facts.items() if name not in arrays}
    layout = [(name, array.dtype.str, array.shape) for name, array in arrays.items()]
    parts = [json.dumps([stamp, plain, layout]).encode(), *(a.tobytes() for a in arrays.values())]
    body = b"".join(part + bytes(-len(part) % 8) for part in parts)
    length = len(parts[0])
    return _START.pack(zlib.crc32(body, zlib.crc32(length.to_bytes(8, "little"))), length) + body


def _unpack(content: bytes | mmap.mmap, stamp: str) -> Facts | None:
    at = _START.size + _START.unpack_from(content)[1]
    own, facts, layout = json.loads(content[_START.size : at])
    if own != stamp:
        return None
    for name, dtype, shape in layout:
        at += -at % 8
        facts[name] = np.ndarray(shape, dtype, content, at)
        at += facts[name].nbytes
    return dict(facts)
