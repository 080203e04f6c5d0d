"""What every kind of place offers, and how it fails."""

import errno
import os
import zlib
from collections.abc import Iterator
from typing import BinaryIO, Literal, NamedTuple, Protocol

from pixelmill.transforms.core.errors import ParameterError, PixelmillError

Kind = Literal["file", "folder", "special", ""]

# Packed data may unpack to this many bytes, or else to this many times its size.
UNPACKED_BYTES = 256 << 20
UNPACKED_RATIO = 100


class StorageError(PixelmillError, OSError):
    """The place where the data lies has failed, and not one sample. It is never skipped."""

    def __init__(self, message: str) -> None:
        OSError.__init__(self, message)
        self.errno = errno.EIO


class RefusedError(StorageError):
    """A server has refused a request, as a rule for its credentials."""


class ChangedError(StorageError):
    """A file is no longer what was opened."""


class Status(NamedTuple):
    """A file's size, and a text that changes when the file does."""

    size: int
    stamp: str


class Span(NamedTuple):
    """`size` bytes from `start` of a file, or all the rest. With a `stamp`, of that version."""

    location: str
    start: int = 0
    size: int | None = None
    stamp: str | None = None


class Store(Protocol):
    """One kind of place. The functions of `access` say what its methods do."""

    def kind(self, location: str) -> Kind: ...
    def status(self, location: str) -> Status: ...
    def entries(self, folder: str) -> list[tuple[str, bool]]: ...
    def read(self, span: Span) -> bytes: ...
    def open(self, location: str) -> BinaryIO: ...
    def stored(self, span: Span) -> Span: ...


class Client(Protocol):
    """What talks to one kind of server."""

    def get(self, location: str, start: int, end: int | None) -> tuple[bytes, Status]:
        """Return a range of a file, and the status of the version that it came from."""

    def is_folder(self, folder: str) -> bool:
        """Say whether anything lies below a location."""

    def list(self, folder: str) -> Iterator[tuple[str, Status]]:
        """Yield all the files below a folder, however deep."""

    def refresh(self) -> None:
        """Forget what is where, and which credentials there are."""


def status_of(size: int, version: str) -> Status:
    """Return the status of a remote file. Listings and replies quote its ETag differently."""
    plain = version.removeprefix("W/").strip('"') if size else ""
    return Status(size, f"{size}-{zlib.crc32(plain.encode())}")


def size_in(stamp: str) -> int:
    """Return the size of the file that has a stamp."""
    return int(stamp.partition("-")[0])


def setting(name: str, default: float) -> float:
    """Return the number in an environment variable."""
    text = os.environ.get(name) or str(default)
    if not text.replace(".", "", 1).isdecimal():
        raise ParameterError(f"{name} must be a number such as {default}; got {text!r}")
    return float(text)


def check_unpacked(packed: int, unpacked: int) -> None:
    """Raise `ValueError` if `packed` bytes unpack to more than real data does."""
    if unpacked > max(UNPACKED_BYTES, UNPACKED_RATIO * packed):
        raise ValueError(
            f"its {packed:,} bytes unpack to {unpacked:,} or more. The limit is "
            f"{UNPACKED_BYTES >> 20} MiB, or {UNPACKED_RATIO} times the packed size if that is "
            "more. If you trust the file, unpack it first"
        )


def os_error(number: int, location: str) -> OSError:
    """Return the error that the system gives for that `errno`."""
    return OSError(number, os.strerror(number), location)


def changed(location: str) -> StorageError:
    """Return the error for a file that is no longer what was opened."""
    return ChangedError(f"{location} has changed since it was opened. Make the dataset anew.")
