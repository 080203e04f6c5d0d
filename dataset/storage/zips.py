"""Files in zip archives, wherever those lie."""

import bz2
import errno
import io
import posixpath
import struct
import zipfile
import zlib
from collections.abc import Iterator
from functools import partial
from typing import Any, BinaryIO

from pixelmill.dataset.storage.blobs import read_blob
from pixelmill.dataset.storage.kept import Facts, kept
from pixelmill.dataset.storage.locations import real, shown
from pixelmill.dataset.storage.ranges import open_ranges
from pixelmill.dataset.storage.store import Kind, Span, Status, Store, check_unpacked, os_error
from pixelmill.dataset.storage.zip_directory import ENCRYPTED, HEADER_BYTES, Entry, read_directory
from pixelmill.transforms.core.cached import cached_property
from pixelmill.transforms.core.errors import DataError

_UNPACKERS: dict[int, Any] = {
    zipfile.ZIP_DEFLATED: partial(zlib.decompressobj, -zlib.MAX_WBITS),
    zipfile.ZIP_BZIP2: bz2.BZ2Decompressor,
}
# A larger member is read in pieces. If it is compressed, it is unpacked to the cache folder.
_PIECE = 8 << 20


class ZipStore:
    """One version of the archive at `location`, which `outer` holds."""

    def __init__(self, outer: Store, location: str, stamp: str) -> None:
        self.outer, self._location, self.stamp = outer, location, stamp
        facts = kept(f"zip 1 {real(location)}", stamp, self._read_directory)
        self._entries = facts["entries"]
        self._numbers: dict[str, int] = {name: at for at, name in enumerate(facts["names"])}
        self._starts: dict[Entry, int] = {}

    def _read_directory(self) -> Facts:
        try:
            with self.outer.open(self._location) as file:
                return read_directory(file)
        except (zipfile.BadZipFile, ValueError, OverflowError, NotImplementedError) as error:
            cause = f"cannot read the zip archive: {error}"
            raise DataError(cause, path=shown(self._location)) from None

    @cached_property
    def _folders(self) -> dict[str, dict[str, bool]]:
        folders: dict[str, dict[str, bool]] = {"": {}}
        for path in self._numbers:
            folder, _, name = path.rpartition("/")
            above = folder
            if folder not in folders:
                folders[folder] = {}
                while above:
                    above, _, own = above.rpartition("/")
                    folders.setdefault(above, {})[own] = True
            if name:
                folders[folder].setdefault(name, False)
        return folders

    def _name(self, location: str) -> str:
        name = posixpath.normpath(location[len(self._location) :].lstrip("/"))
        return "" if name == "." else name

    def _entry(self, location: str) -> Entry:
        if (number := self._numbers.get(self._name(location))) is None:
            raise os_error(errno.EISDIR if self.kind(location) else errno.ENOENT, shown(location))
        return Entry(*self._entries[number].tolist())

    def kind(self, location: str) -> Kind:
        name = self._name(location)
        if name in self._numbers and not location.endswith("/"):
            return "file"
        return "folder" if name in self._folders else ""

    def status(self, location: str) -> Status:
        entry = self._entry(location)
        return Status(entry.size, f"{entry.size}-{entry.crc}")

    def entries(self, folder: str) -> list[tuple[str, bool]]:
        if (names := self._folders.get(self._name(folder))) is None:
            raise os_error(errno.ENOENT, shown(folder))
        return list(names.items())

    def read(self, span: Span) -> bytes:
        entry = self._entry(span.location)
        if _is_whole(entry, span):
            content = self.outer.read(self._part(entry.start, entry.end - entry.start))
            skip = _header_size(content)
            return b"".join(_unpacked(entry, iter([content[skip : skip + entry.packed]])))
        if entry.method == zipfile.ZIP_STORED:
            return self.outer.read(self._inner(entry, span))
        key, stamp = real(span.location), self.stamp
        return read_blob(key, stamp, partial(self._unpack, entry), span.start, span.size)

    def open(self, location: str) -> BinaryIO:
        if (size := self._entry(location).size) <= _PIECE:
            return io.BytesIO(self.read(Span(location)))
        return open_ranges(location, size, lambda at, count: self.read(Span(location, at, count)))

    def stored(self, span: Span) -> Span:
        entry = self._entry(span.location)
        if _is_whole(entry, span):
            return self.outer.stored(self._part(entry.start, entry.end - entry.start))
        is_plain = entry.method == zipfile.ZIP_STORED
        return self.outer.stored(self._inner(entry, span) if is_plain else self._part(0, 0))

    def _part(self, start: int, size: int) -> Span:
        return Span(self._location, start, size, self.stamp)

    def _inner(self, entry: Entry, span: Span) -> Span:
        """Return where part of a member's packed bytes lies in the archive."""
        if entry not in self._starts:
            header = self.outer.read(self._part(entry.start, HEADER_BYTES))
            self._starts[entry] = entry.start + _header_size(header)
        rest = max(entry.packed - span.start, 0)
        size = rest if span.size is None else min(span.size, rest)
        return self._part(self._starts[entry] + span.start, size)

    def _unpack(self, entry: Entry, file: BinaryIO) -> None:
        parts = (self._inner(entry, Span("", at, _PIECE)) for at in range(0, entry.packed, _PIECE))
        file.writelines(_unpacked(entry, map(self.outer.read, parts)))


def _is_whole(entry: Entry, span: Span) -> bool:
    return not span.start and (span.size is None or span.size >= entry.size)


def _header_size(content: bytes) -> int:
    if len(content) < HEADER_BYTES or not content.startswith(b"PK\3\4"):
        raise ValueError("its header in the zip archive is damaged")
    return HEADER_BYTES + sum(struct.unpack_from("<HH", content, HEADER_BYTES - 4))


def _unpacked(entry: Entry, pieces: Iterator[bytes]) -> Iterator[bytes]:
    """Yield a member's content, of which no more is ever made than the directory declares."""
    check_unpacked(entry.packed, entry.size)
    if entry.method == ENCRYPTED:
        raise ValueError("it is encrypted. Unpack the zip archive first")
    if entry.method != zipfile.ZIP_STORED and entry.method not in _UNPACKERS:
        raise ValueError(
            f"it is compressed by method {entry.method}, and not by deflate or bzip2. Unpack the "
            "zip archive first"
        )
    unpacker = _UNPACKERS[entry.method]() if entry.method else None
    left, crc = entry.size, 0
    for piece in pieces:
        try:
            part = unpacker.decompress(piece, left + 1) if unpacker else piece
        except (zlib.error, OSError, EOFError):
            break
        left, crc = left - len(part), zlib.crc32(part, crc)
        if left < 0:
            break
        yield part
    if left or crc != entry.crc:
        raise ValueError("it is damaged: its size or checksum is not what the zip archive says")
