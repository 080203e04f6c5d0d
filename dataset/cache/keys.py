"""How a cache on disk tells that an entry is still what its chain would give."""

import os
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

from pixelmill.dataset import storage
from pixelmill.dataset.cache.code import outline
from pixelmill.dataset.core.base import Dataset
from pixelmill.dataset.core.digest import digest, path_of
from pixelmill.dataset.core.epoch import Epoch
from pixelmill.dataset.core.request import Request
from pixelmill.dataset.core.stage import Stage
from pixelmill.transforms.core.config import parameters_of
from pixelmill.transforms.core.errors import DataError
from pixelmill.transforms.engine.columns import finish

# Raise it when the entries are laid out otherwise, or an op comes to give other pixels.
_FORMAT = 3


def recipe(data: Dataset, key: str | int | None) -> str:
    """Digest a chain's sources and stages, and as much of its functions as can be seen."""
    steps = [part for part in data.walk_chain() if isinstance(part, Stage)]
    settings = [
        [part.name, parameters_of(part)] for part in steps if len(part.parent_datasets) == 1
    ]
    # What a source holds, such as a wrapped dataset, is in each entry's stamp.
    sources = [parameters_of(part) for part in data.walk_chain() if not isinstance(part, Stage)]
    facts = [_FORMAT, key, data.sample_fingerprint(), data.shard_ranks, sources, outline(settings)]
    return digest(facts, lambda value: path_of(value) or type(value).__qualname__)


class Stamp(NamedTuple):
    """A digest of what a sample is made from, and the size and time of each file among that."""

    digest: str
    files: dict[str, list[Any] | None]

    @classmethod
    def of(cls, data: Dataset, row: int, epoch: Epoch) -> "Stamp":
        """Ask the sources for one row, and run no stage."""
        files: dict[str, list[Any] | None] = {}
        return cls(digest(list(_sources(data, row, epoch)), partial(_note_file, files)), files)

    def files_are_unchanged(self) -> bool:
        """Look at the files again."""
        return all(_status(path) == status for path, status in self.files.items())


def _sources(data: Dataset, row: int, epoch: Epoch) -> Iterator[Any]:
    """Yield the columns of each of the sources' samples that go into a row."""
    if not isinstance(data, Stage):
        try:
            yield data.fetch_one(row, row, epoch).sample()
        except DataError:  # making the sample reports it
            yield None
        return
    for parent, part in data.parent_requests(Request.of(row, data.epoch_place(row), epoch)):
        for parent_row in part.rows.tolist():
            yield from _sources(parent, parent_row, part.epoch)


def _note_file(files: dict[str, list[Any] | None], value: Any) -> Any:
    path = value.span.location if isinstance(value, storage.StoredFile) else path_of(value)
    if path is None:
        done = finish(value)
        return type(value).__name__ if done is value else done
    files[path] = _status(path)
    return [storage.shown(path), files[path]]


def _status(path: str) -> list[Any] | None:
    try:
        if not storage.is_local(os.path.dirname(path)):
            return [storage.status(path).stamp]
        status = os.stat(path)
    except storage.StorageError:
        raise
    except (OSError, ValueError):
        return None
    return [status.st_size, status.st_mtime_ns]
