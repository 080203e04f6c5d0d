"""Where a cache keeps its samples: in memory, or in a directory."""

import copy
import dataclasses
import json
import math
import os
import struct
import warnings
import zlib
from functools import lru_cache
from pathlib import Path, PurePath
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pixelmill.dataset.base import Dataset
from pixelmill.dataset.epoch import Epoch
from pixelmill.dataset.stages.cache_keys import Stamp, recipe
from pixelmill.transforms.atomic import replacing
from pixelmill.transforms.errors import DataError, ParameterError, SpecError
from pixelmill.transforms.params import convert
from pixelmill.transforms.roles import BoxFormat, Roles
from pixelmill.transforms.sample import Sample, finish, is_pillow
from pixelmill.transforms.spec import Layout
from pixelmill.transforms.view import View

_PLAIN = (str, int, float, bytes, np.generic, PurePath, type(None))
# About what Python needs to hold one value, besides its content.
_OVERHEAD = 128
# A file starts with the checksum of the rest, and the length of the JSON that describes its blobs.
_HEAD = struct.Struct("<II")
_ALIGNMENT = 64
_BLOCK = 4096


class Pixels(NamedTuple):
    """A finished image, and what its view knew of it."""

    array: NDArray[Any]
    layout: Layout
    declared: bool


class Entry(NamedTuple):
    """A sample with no work pending, which nothing changes."""

    columns: dict[str, Any]
    roles: Roles
    rows: int | None
    number: int | None
    path: str | None
    visible: Any

    @classmethod
    def of(cls, sample: Sample) -> "Entry":
        """Finish a sample."""
        try:
            columns = {name: _frozen(value) for name, value in sample.columns.items()}
        except DataError as error:
            sample.blame(error)
            raise
        origin = sample.count, sample.index, sample.path
        return cls(columns, sample.roles, *origin, copy.deepcopy(sample.visible))

    def sample(self) -> Sample:
        """Return a sample that ops and users may change."""
        # A lone sample's arrays are copied when it is handed out, and a batch's are not.
        lent = self.rows is None
        columns = {name: _thawed(value, lent) for name, value in self.columns.items()}
        sample = Sample(columns, self.roles, self.rows, self.number, self.path)
        sample.visible = self.visible
        return sample


def _frozen(value: Any) -> Any:
    if isinstance(value, View):
        return Pixels(value.array(), value.layout, value.declared)
    if type(value) is list:
        return [_frozen(item) for item in value]
    value = finish(value)
    # A function may reuse the array that it returned, and a slice holds on to all of its base.
    return value if isinstance(value, _PLAIN) else copy.deepcopy(value)


def _thawed(value: Any, lent: bool) -> Any:
    if type(value) is Pixels:
        view = View.of(value.array, value.layout, owned=False)
        view.declared = value.declared
        return view
    if isinstance(value, _PLAIN) or (lent and isinstance(value, np.ndarray)):
        return value
    return [_thawed(item, False) for item in value] if type(value) is list else copy.deepcopy(value)


def _size(value: Any) -> int:
    if isinstance(value, dict | list | tuple):
        return _OVERHEAD + sum(map(_size, value.values() if isinstance(value, dict) else value))
    if is_pillow(value):
        return int(4 * value.width * value.height)
    if isinstance(value, bytes | str):
        return len(value)
    return int(getattr(value, "nbytes", 8))


class Memory:
    """Keeps the first samples that fit. Under shuffling, evicting them would gain nothing."""

    def __init__(self, max_bytes: int | None) -> None:
        self.is_full = False
        self._room = math.inf if max_bytes is None else max_bytes
        self._entries: dict[int, Entry] = {}

    def find(self, row: int, epoch: Epoch) -> Entry | None:
        """Return a row's entry, if there is one."""
        return self._entries.get(row)

    def stamp(self, row: int, epoch: Epoch) -> None:
        """Return nothing: sources are taken not to change within a run."""

    def keep(self, row: int, entry: Entry, stamp: Any) -> None:
        """Keep an entry, if there is room."""
        size = _size(entry.columns)
        self._room -= size
        if self._room < 0:
            self.is_full = True
        elif self._entries.setdefault(row, entry) is not entry:
            self._room += size


class Directory:
    """Keeps each sample in a file, which appears whole or not at all, and so needs no lock."""

    def __init__(self, root: str | os.PathLike[str], data: Dataset, max_bytes: int | None) -> None:
        self.is_full = False
        self._root = Path(root).expanduser().absolute()
        self._folder = os.fspath(self._root / recipe(data))
        self._data = data
        self._max_bytes = max_bytes
        # The checksum of each entry that has been verified in full, which is done once in a run.
        self._verified = np.full(len(data), -1)
        try:
            os.makedirs(self._folder, exist_ok=True)
        except OSError as error:
            reason = f"cannot make a folder in {os.fspath(root)!r}: {error.strerror}"
            raise ParameterError(f"cache: {reason}") from error

    def find(self, row: int, epoch: Epoch) -> Entry | None:
        """Return a row's entry, if there is one that is sound and up to date."""
        try:
            with open(self._path(row), "rb", buffering=0) as file:
                content = memoryview(file.readall())
            checksum, length = _HEAD.unpack_from(content)
            known = self._verified.item(row) == checksum
            if not known and zlib.crc32(content[4:]) != checksum:
                return None
            saved = json.loads(str(content[_HEAD.size : _HEAD.size + length], "ascii"))
            blobs = content[_HEAD.size + length :]
            columns = {name: _read(node, blobs) for name, node in saved["columns"].items()}
            entry = Entry(columns, _roles(saved["roles"]), *_read(saved["rest"], blobs))
            stamp = Stamp(*saved["stamp"])
        except (OSError, struct.error, ValueError, LookupError, TypeError):
            return None  # absent or damaged: it is made again
        if not (stamp.files_are_unchanged() if known else stamp == self.stamp(row, epoch)):
            return None
        self._verified[row] = checksum
        return entry

    def stamp(self, row: int, epoch: Epoch) -> Stamp:
        """Return what a row is made from now."""
        return Stamp.of(self._data, row, epoch)

    def keep(self, row: int, entry: Entry, stamp: Any) -> None:
        """Write an entry, if there is room."""
        blobs = bytearray()
        saved = {
            "stamp": stamp,
            "columns": {name: _write(name, value, blobs) for name, value in entry.columns.items()},
            "roles": json.dumps(dataclasses.asdict(entry.roles)),
            "rest": _write("index", list(entry[2:]), blobs),
        }
        text = json.dumps(saved).encode()
        text += b" " * (-(_HEAD.size + len(text)) % _ALIGNMENT)
        checksum = zlib.crc32(blobs, zlib.crc32(_HEAD.pack(0, len(text))[4:] + text))
        path = self._path(row)
        try:
            if os.path.exists(path) or self._claim(_HEAD.size + len(text) + len(blobs)):
                os.makedirs(os.path.dirname(path), exist_ok=True)
                with replacing(path, durable=False) as file:  # the checksum tells a lost write
                    file.write(_HEAD.pack(checksum, len(text)) + text)
                    file.write(blobs)
                self._verified[row] = checksum
        except OSError as error:
            self.is_full = True
            reason = f"cannot write to {self._folder!r} ({error.strerror})"
            warnings.warn(f"cache: {reason}, so it keeps no more samples", stacklevel=1)

    def _path(self, row: int) -> str:
        return f"{self._folder}/{row // _BLOCK}/{row}.sample"

    def _claim(self, size: int) -> bool:
        """Book room in a ledger that grows a byte for each block, as appending is atomic."""
        blocks = -(-size // _BLOCK)
        most = math.inf if self._max_bytes is None else self._max_bytes // (_BLOCK + 1)
        with open(self._root / "ledger", "ab", buffering=0) as ledger:
            fits = ledger.tell() + blocks <= most
            fits = fits and ledger.write(bytes(blocks)) == blocks and ledger.tell() <= most
        self.is_full = not fits
        return fits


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
    if isinstance(value, bytes | bytearray):
        return ["bytes", _write(name, np.frombuffer(value, np.uint8), blobs)]
    if isinstance(value, PurePath):
        return ["path", os.fspath(value)]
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
    if kind == "bytes":
        return _read(parts[0], blobs).tobytes()
    if kind == "path":
        return Path(parts[0])
    containers: dict[str, Any] = {"list": list, "tuple": tuple, "dict": dict}
    return containers[kind](_read(part, blobs) for part in parts)
