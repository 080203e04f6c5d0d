"""Looks through folders wherever they lie, and passes over those that cannot be listed."""

import os
from collections.abc import Iterable, Iterator

from pixelmill.dataset import storage
from pixelmill.dataset.sources.listing import is_junk
from pixelmill.dataset.sources.paths import entries_in


def folders_in(folder: str, names: Iterable[str] | None = None) -> list[str]:
    """Return a folder's subfolders, or those that have one of `names` in any letter case."""
    found = (name for name, nested in entries_in(folder) if nested and not is_junk(name))
    wanted = (name for name in found if names is None or name.lower() in names)
    return [storage.normal(os.path.join(folder, name)) for name in wanted]


def files_in(folder: str) -> list[str]:
    """Return the files in a folder that are not hidden."""
    names = (name for name, nested in entries_in(folder) if not nested and not is_junk(name))
    return [os.path.join(folder, name) for name in names]


def files_below(folder: str) -> Iterator[str]:
    """Yield the files in a folder and below it. A folder that links lead to comes only once."""
    waiting, seen = [folder], set[str]()
    while waiting:
        if (real := storage.real(one := waiting.pop())) not in seen:
            seen.add(real)
            yield from files_in(one)
            waiting += reversed(folders_in(one))
