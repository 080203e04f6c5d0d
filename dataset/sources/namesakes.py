"""Keeps a file that only has the name of a missing image from being taken for that image."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping

from pixelmill.dataset import storage
from pixelmill.dataset.sources.splits import split_called


def folder_is_here(name: str, is_folder: Callable[[str], bool]) -> bool:
    """Say whether a listed image has its folder. It is then missing, and has not moved."""
    folder = os.path.dirname(name).rstrip("/")
    return bool(folder) and is_folder(folder)


def folder_to_expect(name: str) -> str:
    """Return a name's folder, or only the split that it starts with."""
    top = name.partition("/")[0]
    return top if split_called(top) else os.path.dirname(name)


def in_other_split(listed: str, found: str) -> bool:
    """Say whether the folders just above two files name different splits."""
    return len({_split_above(listed), _split_above(found)} - {""}) > 1


def contested(moved: Mapping[str, str], in_place: Iterable[str]) -> set[str]:
    """Return the `moved` names whose file another name leads to as well."""
    claims = Counter(map(storage.normal, [*in_place, *moved.values()]))
    return {name for name, file in moved.items() if claims[storage.normal(file)] > 1}


def _split_above(path: str) -> str:
    return next(filter(None, map(split_called, reversed(path.split("/")[-4:-1]))), "")
