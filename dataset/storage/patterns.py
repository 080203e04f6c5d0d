"""Patterns with braces and wildcards."""

import glob
import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from pixelmill.dataset.storage.access import entries, exists, is_folder, is_local
from pixelmill.dataset.storage.locations import is_url, is_web, locate, shown
from pixelmill.transforms.core.errors import ParameterError, brief

_BRACES = re.compile(r"\{(?:(\d{1,9})\.\.(\d{1,9})|([^{}]*,[^{}]*))\}")
_WILDCARD = re.compile(r"[*?[]")
_MOST_BRACES = 20


def unbrace(pattern: str) -> Iterator[str]:
    """Yield the names that a shell makes of `{a,b}` and `{000..099}`."""
    if pattern.count("{") > _MOST_BRACES:
        raise ParameterError(f"{brief(shown(pattern))} has over {_MOST_BRACES} braces")
    found = _BRACES.search(pattern)
    if not found or (not is_url(pattern) and exists(pattern)):
        yield pattern
        return
    first, last, listed = found.groups()
    numbers = range(int(first), int(last) + 1) if first else ()
    for choice in listed.split(",") if listed else (str(n).zfill(len(first)) for n in numbers):
        yield from unbrace(pattern[: found.start()] + choice + pattern[found.end() :])


def find(pattern: str) -> list[str]:
    """Return the locations that match a pattern as the user typed it, sorted for each brace.

    It may hold braces, `*`, `?`, `[a-z]` and `**`, which pass over hidden names. A URL without
    wildcards is returned unchecked, since that would take a request for each.
    """
    return [found for name in unbrace(pattern) for found in _match(locate(name))]


def _match(pattern: str) -> list[str]:
    wildcard = _WILDCARD.search(pattern)
    if is_url(pattern):
        if not wildcard or (is_web(pattern) and "*" not in pattern):
            return [pattern]
    elif exists(pattern):
        return [pattern]
    if not wildcard:
        return []
    folder = pattern[: pattern.rfind("/", 0, wildcard.start()) + 1]
    if is_local(folder):
        return sorted(glob.glob(pattern, recursive=True))
    if not is_web(folder) and not is_folder(folder):
        return []
    return sorted(set(_below(folder, pattern[len(folder) :].rstrip("/").split("/"))))


def _below(folder: str, parts: list[str]) -> Iterator[str]:
    part, rest = parts[0], parts[1:]
    if part == "**" and rest:
        yield from _below(folder, rest)
    for name, nested in entries(folder):
        if fnmatchcase(name, part) and (part.startswith(".") or not name.startswith(".")):
            if not rest:
                yield os.path.join(folder, name)
            if nested and (deeper := parts if part == "**" else rest):
                yield from _below(os.path.join(folder, name), deeper)
