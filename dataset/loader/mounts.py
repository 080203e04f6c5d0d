"""Tells a mount that has gone from files that were deleted."""

import errno
import os
from collections.abc import Iterable
from functools import partial
from pathlib import PurePath

from pixelmill.dataset import storage
from pixelmill.dataset.core.base import Dataset
from pixelmill.dataset.core.epoch import Epoch
from pixelmill.dataset.sources.arrays import Arrays
from pixelmill.dataset.sources.source import Source, mask_path
from pixelmill.transforms.codecs.file import File
from pixelmill.transforms.core.errors import DataError, raise_if_machine_fault

# This many rows are looked at first, which nearly always shows that the files are there.
_FIRST_ROWS = 16


def raise_if_mount_lost(data: Dataset, error: DataError) -> None:
    """Raise an `OSError` if a sample's file is missing because all those of a source are."""
    if not error.path or storage.is_url(error.path) or os.path.lexists(error.path):
        return
    for source in data.walk_chain():
        if not isinstance(source, Source | Arrays) or (count := len(source)) < 2:
            continue
        rows = range(count)
        some_rows = rows[:: -(-count // _FIRST_ROWS)]
        for kind, path_of in (("files", _path), ("masks", _mask_path)):
            find = partial(path_of, source)
            if _empty_folder(map(find, some_rows)) and (folder := _empty_folder(map(find, rows))):
                cause = (
                    f"all {count:,} {kind} of {source.name} are missing. Has a disk or share been "
                    "unmounted, or the folder been moved?"
                )
                raise OSError(errno.ENOENT, cause, folder)


def _empty_folder(paths: Iterable[str | None]) -> str | None:
    """Return the folder that some files share, if it has gone or holds no file at all."""
    folders = {os.path.dirname(path) for path in paths if path and not storage.is_url(path)}
    if not folders:
        return None
    folder = os.path.commonpath([os.path.abspath(folder) for folder in folders])
    if any(os.path.isfile(part) for part in (folder, *map(str, PurePath(folder).parents))):
        return None  # they lie in an archive
    walk = os.walk(folder, onerror=raise_if_machine_fault, followlinks=True)
    found = (os.path.exists(os.path.join(top, name)) for top, _, names in walk for name in names)
    return None if any(found) else folder


def _mask_path(source: Dataset, row: int) -> str | None:
    return mask_path(source, row) if isinstance(source, Source) else None


def _path(source: Dataset, row: int) -> str | None:
    if isinstance(source, Source):
        return str(source.columns_at_hand(row)["path"])
    sample = source.fetch_one(row, row, Epoch())
    for value in map(sample.first, sample.columns):
        if isinstance(value, PurePath | File):
            return value.path if isinstance(value, File) else os.fspath(value)
    return None
