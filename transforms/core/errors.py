"""The errors that pixelmill raises, and its warnings."""

import errno
import re
import reprlib
import sys
import warnings
from typing import Any, TypeVar

from pixelmill.transforms.core.pickling import pickle_as

E = TypeVar("E", bound=BaseException)


class PixelmillError(Exception):
    """The base of every error that pixelmill raises."""


class DescriptionError(PixelmillError, ValueError):
    """A mistake in describing work. `place` is its path in the saved form, as in `ops[2]`."""

    place = ""


class ParameterError(DescriptionError):
    """An op, source or stage was given a parameter that it cannot work with."""


class SpecError(DescriptionError):
    """A step cannot take the shape, dtype or value range that reaches it."""

    _named = False


class FormatError(PixelmillError, ValueError):
    """A file cannot be loaded, or an object cannot be saved."""


class DataError(PixelmillError):
    """One sample is bad. `index` and `path` identify it, where they are known.

    Args:
        cause: What is wrong with it.
        index: The sample's number in its source.
        path: Its file.
    """

    def __init__(self, cause: str, index: int | None = None, path: str | None = None) -> None:
        super().__init__(cause)
        self.cause = cause
        self.index = index
        self.path = path

    def __str__(self) -> str:
        sample = None if self.index is None else f"sample {self.index}"
        where = f"{self.path} ({sample})" if self.path and sample else self.path or sample
        return f"{where}: {self.cause}" if where else self.cause


class MisfitError(DataError, SpecError):
    """A `SpecError` that only the data could reveal, such as one image smaller than a crop."""


pickle_as("DataError and SpecError", MisfitError)


class ContractError(PixelmillError, AssertionError):
    """An op failed one of the checks of `check_op`."""


# Not every system has every name.
_MACHINE_ERRNOS = frozenset(
    getattr(errno, name)
    for names in (
        "EMFILE ENFILE ENOMEM ENOBUFS EAGAIN ENOLCK ENOSPC EDQUOT",  # something has run out
        "EIO EREMOTEIO ESTALE ENODEV ENOMEDIUM ETIMEDOUT EKEYEXPIRED",  # a disk or mount has gone
        "ENOTCONN ECONNABORTED ECONNREFUSED ECONNRESET ESHUTDOWN ENOLINK ECOMM",  # or its server
        "EHOSTDOWN EHOSTUNREACH ENETDOWN ENETRESET ENETUNREACH",  # or the network
    )
    for name in names.split()
    if hasattr(errno, name)
)


def raise_if_machine_fault(error: BaseException) -> None:
    """Raise an error again if the machine is at fault: no memory, no file handles, a lost mount.

    Call it before turning an error into a `DataError`, which "skip" would pass over.
    """
    if isinstance(error, MemoryError):
        raise error
    if isinstance(error, OSError) and error.errno in _MACHINE_ERRNOS:
        raise error


# The password and the query of a URL.
_SECRETS = re.compile(r"(?<=://)[^/\s]*@|(https?://)(?:[^/\s]*@)?([^?\s]*)\S*", re.I)


class _Brief(reprlib.Repr):
    def repr_str(self, value: str, level: int) -> str:
        return super().repr_str(_SECRETS.sub(r"\1\2", value), level)


_BRIEF = _Brief()
_BRIEF.maxstring = _BRIEF.maxother = 80


def brief(value: Any) -> str:
    """Return a repr short enough for a message, and without the secrets of URLs."""
    return _BRIEF.repr(value)


def suggest(word: Any, choices: Any) -> str:
    """Return ` Did you mean 'x'?` if one of `choices` is close to `word`, or else nothing."""
    from difflib import get_close_matches

    folded = {choice.lower(): choice for choice in choices}
    near = get_close_matches(str(word).lower(), folded, n=1)
    return f" Did you mean {folded[near[0]]!r}?" if near else ""


def warn(text: str) -> None:
    """Warn at the user's own line, however deep in a chain the cause was found."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("pixelmill."):
        frame, level = frame.f_back, level + 1
    warnings.warn(text, stacklevel=level)


def nest_place(error: DescriptionError, outer: str) -> None:
    """Record that the mistake lies inside the key or `[index]` named `outer`."""
    dot = "." if error.place and not error.place.startswith("[") else ""
    error.place = f"{outer}{dot}{error.place}"


def name_step(error: SpecError, step: str) -> None:
    """Put the name of the step before the message, unless an inner step already has."""
    if not error._named:
        error.args, error._named = (f"{step}: {error}",), True


def mark_row(error: E, row: int) -> E:
    """Note in which row of the batch at hand an error arose, for `Batch.blame` to read."""
    vars(error)["batch_row"] = row
    return error


def marked_row(error: BaseException) -> int | None:
    """Return the row that `mark_row` noted, and forget it."""
    row: int | None = vars(error).pop("batch_row", None)
    return row
