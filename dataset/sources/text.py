"""Reads text as people and their tools save it."""

import io
import math
import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TextIO

from pixelmill.dataset import storage
from pixelmill.transforms.core.errors import DataError, brief, raise_if_machine_fault

_FLAGS = {
    **dict.fromkeys(("1", "1.0", "true", "yes"), True),
    **dict.fromkeys(("0", "0.0", "false", "no", "", "none", "unspecified"), False),
}


_URL = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]{1,9}:\\?/\\?/[^\s\"']+")


class _Text(io.TextIOWrapper):
    """Text that knows its location, wherever that is."""

    name = ""


class MalformedError(DataError):
    """One entry of a file makes no sense. Whoever catches it adds the place."""


def refuse_special(path: str) -> None:
    """Refuse a device or a pipe, which a file may name or link to, and which may never end."""
    if not storage.is_url(path) and not storage.is_file(path) and storage.exists(path):
        raise DataError("it is a folder, a device or a pipe, where a file belongs", path=path)


def read_bytes(path: str) -> bytes:
    """Return the content of an ordinary file. Failures are `DataError`."""
    refuse_special(path)
    return storage.file(path).read()


def read_start(path: str, count: int | None) -> bytes:
    """Return a file's first bytes, by which to tell its format, or none if it cannot be read."""
    try:
        return storage.read(path, 0, count)
    except (OSError, ValueError) as error:  # a device or a pipe gives the second
        raise_if_machine_fault(error)
        return b""


@contextmanager
def open_text(path: str, content: bytes | None = None) -> Iterator[TextIO]:
    """Open UTF-8 text, with or without a BOM, whatever its line ends. Failures are `DataError`.

    `content` is the file's, if it has been read already.
    """
    if content is None:
        refuse_special(path)
    try:
        binary = storage.open_file(path) if content is None else io.BytesIO(content)
        with _Text(binary, encoding="utf-8-sig") as file:
            file.name = path
            yield file
    except OSError as error:
        raise_if_machine_fault(error)
        raise DataError(f"cannot read the file: {error.strerror or error}", path=path) from error
    except UnicodeDecodeError as error:
        near = error.object[max(error.start - 20, 0) : error.start + 20]
        cause = f"the file is not UTF-8 text, near {near!r}. Save it with the encoding UTF-8."
        raise DataError(cause, path=path) from None
    except RecursionError:
        raise DataError("it is nested too deeply", path=path) from None
    except DataError:
        raise
    except ValueError as error:  # such as a name that holds a NUL
        raise DataError(f"cannot read the file: {error}", path=path) from error


def read_lines(path: str, content: bytes | None = None) -> list[tuple[int, str]]:
    """Return the number and text of each line that is not blank."""
    with open_text(path, content) as file:
        lines = enumerate(map(str.strip, file), 1)
        return [(number, line) for number, line in lines if line]


def without_secrets(text: str) -> str:
    """Return a line of a file for a message, less the passwords and queries of its URLs."""
    return _URL.sub(lambda url: storage.shown(url[0].replace("\\/", "/")), text)


def quoted(value: Any) -> str:
    """Like `brief`, for what a file holds, which may be a URL with a secret."""
    return brief(without_secrets(value) if isinstance(value, str) else value)


def is_comment(line: str) -> bool:
    """Say whether a line reads as a comment. In a list of files it may yet be a name."""
    return line.startswith("#")


def to_number(value: Any, what: str) -> float:
    """Return a finite number, which may be written as text."""
    try:
        # Python alone reads "1_2" as 12.
        number = math.nan if type(value) is str and "_" in value else float(value)
    except (TypeError, ValueError, OverflowError):
        number = math.nan
    if not abs(number) < 1e30:
        raise MalformedError(f"{what} must be a number such as 12 or 0.5; got {brief(value)}")
    return number


def to_whole(value: Any, what: str) -> int:
    """Return a whole number, which may be written as text or as 12.0."""
    if type(value) is int and abs(value) < 2**63:
        return value
    try:
        exact = type(value) is str and value.isdecimal()
        number = int(value) if exact else to_number(value, what)
    except (MalformedError, ValueError):
        number = math.nan
    if not abs(number) < 2**63 or number % 1:
        raise MalformedError(f"{what} must be a whole number; got {brief(value)}")
    return int(number)


def to_flag(value: Any, what: str) -> bool:
    """Return a yes or no in any of its usual spellings. Nothing means no."""
    if (flag := _FLAGS.get(str(value).strip().lower())) is None:
        raise MalformedError(f"{what} must be 0 or 1; got {brief(value)}")
    return flag


def composed(name: str) -> str:
    """Return a name with its accents in their usual form, which is not that of macOS."""
    return unicodedata.normalize("NFC", name)


def to_path(text: str) -> str:
    """Return a listed file name without outer spaces or Windows' backslashes."""
    return text.strip().replace("\\", "/")
