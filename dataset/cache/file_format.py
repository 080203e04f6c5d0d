"""The file that holds one entry of a cache: a checksum, JSON, and raw numbers."""

import dataclasses
import json
import math
import os
import struct
import zlib
from functools import lru_cache
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from pixelmill.dataset.cache.entries import Entry, Pixels
from pixelmill.dataset.cache.keys import Stamp
from pixelmill.transforms.core.errors import SpecError
from pixelmill.transforms.core.params import convert
from pixelmill.transforms.core.polygons import Polygons
from pixelmill.transforms.core.roles import BoxFormat, Roles
from pixelmill.transforms.core.sample import Sample

# A file starts with the checksum of the rest, and the length of the JSON that describes its blobs.
_HEAD = struct.Struct("<II")
_ALIGNMENT = 64


def pack(entry: Entry, stamp: Stamp) -> tuple[list[bytes | bytearray], int]:
    """Return the pieces of an entry's file, and its checksum."""
    blobs = bytearray()
    rest = [entry.rows, entry.number, entry.path, entry.visible, entry.apart, entry.geometry]
    saved = {
        "stamp": stamp,
        "columns": {name: _write(name, value, blobs) for name, value in entry.columns.items()},
        "roles": json.dumps(dataclasses.asdict(entry.roles)),
        "rest": _write("index", rest, blobs),
    }
    text = json.dumps(saved).encode()
    text += b" " * (-(_HEAD.size + len(text)) % _ALIGNMENT)
    checksum = zlib.crc32(blobs, zlib.crc32(_HEAD.pack(0, len(text))[4:] + text))
    return [_HEAD.pack(checksum, len(text)) + text, blobs], checksum


def unpack(content: memoryview, verified: int) -> tuple[Entry, Stamp, int]:
    """Return a file's entry, stamp and checksum, which is checked unless it is `verified`."""
    checksum, length = _HEAD.unpack_from(content)
    if checksum != verified and zlib.crc32(content[4:]) != checksum:
        raise ValueError("the entry is damaged")
    saved = json.loads(str(content[_HEAD.size : _HEAD.size + length], "ascii"))
    blobs = content[_HEAD.size + length :]
    columns = {name: _read(node, blobs) for name, node in saved["columns"].items()}
    entry = Entry(columns, _roles(saved["roles"]), *_read(saved["rest"], blobs))
    return entry, Stamp(*saved["stamp"]), checksum


@lru_cache(64)
def _roles(text: str) -> Roles:
    saved = convert(json.loads(text), Any)
    box_format = saved["box_format"] and BoxFormat(*saved["box_format"])
    return Roles(**{**saved, "box_format": box_format})


def _write(name: str, value: Any, blobs: bytearray) -> Any:
    """Return JSON that stands for a value, whose bulk is added to `blobs`."""
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind not in "OVT":
        blobs += bytes(-len(blobs) % _ALIGNMENT)
        kind = "array" if isinstance(value, np.ndarray) else "scalar"
        node = [kind, value.dtype.str, value.shape, len(blobs)]
        blobs += value.tobytes()
        return node
    if isinstance(value, str | int | float | None):
        return value
    if type(value) is Pixels:
        return ["pixels", _write(name, value.array, blobs), value.layout, value.declared]
    if type(value) is Polygons:
        return ["polygons", _write(name, value.arrays, blobs)]
    if isinstance(value, bytes | bytearray):
        return ["bytes", _write(name, np.frombuffer(value, np.uint8), blobs)]
    if isinstance(value, PurePath):
        return ["path", os.fspath(value)]
    value = dict(value) if type(value) is Sample else value
    if type(value) in (list, tuple, dict):
        items = value.items() if isinstance(value, dict) else value
        return [type(value).__name__, *(_write(name, item, blobs) for item in items)]
    raise SpecError(
        f"cache: a directory keeps arrays, bytes, numbers and text, but {name!r} holds a "
        f"{type(value).__name__}. Convert it first (an image with Decode()), or cache in memory."
    )


def _read(node: Any, blobs: memoryview) -> Any:
    """Return what `_write` was given. Nothing in a file is ever run."""
    if not isinstance(node, list):
        return node
    kind, *parts = node
    if kind in ("array", "scalar"):
        dtype, shape, start = parts
        array = np.frombuffer(blobs, np.dtype(dtype), math.prod(shape), start).reshape(shape)
        return array if kind == "array" else array[()]
    if kind == "pixels":
        return Pixels(_read(parts[0], blobs), *parts[1:])
    if kind == "polygons":
        return Polygons(*_read(parts[0], blobs))
    if kind == "bytes":
        return _read(parts[0], blobs).tobytes()
    if kind == "path":
        return Path(parts[0])
    containers: dict[str, Any] = {"list": list, "tuple": tuple, "dict": dict}
    return containers[kind](_read(part, blobs) for part in parts)
