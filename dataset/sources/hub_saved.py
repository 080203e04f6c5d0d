"""What `save_to_disk` of Hugging Face's `datasets` wrote."""

import json
import os
from typing import Any

import numpy as np

from pixelmill.dataset import storage
from pixelmill.dataset.sources.arrow_file import ArrowFile
from pixelmill.dataset.sources.columnar import Columnar
from pixelmill.dataset.sources.features import Wanted
from pixelmill.dataset.sources.hub_layout import Repository, inside
from pixelmill.dataset.sources.text import open_text
from pixelmill.transforms.core.errors import DataError, brief


def open_saved(repository: Repository, split: str, *, several: bool) -> Columnar:
    """Return a saved `Dataset` or, if there are `several`, a split of a saved `DatasetDict`."""
    folder = repository.choose("split", split, saved_splits(repository)) if several else ""
    state_name = os.path.join(folder, "state.json")
    state = _read(repository, state_name)
    if not several and split not in ("train", os.path.basename(repository.root.rstrip("/"))):
        repository.choose("split", split, [str(state.get("_split") or "train")])

    def files(key: str) -> list[str]:
        names = _names(repository, state_name, state.get(key))
        return [repository.location(os.path.join(folder, name)) for name in names]

    features = _read(repository, os.path.join(folder, "dataset_info.json")).get("features")
    index = Columnar(
        ArrowFile,
        files("_data_files"),
        Wanted("HuggingFace"),
        root=repository.root,
        features=features if isinstance(features, dict) else None,
    )
    # Early releases saved a selection of rows as all of them, and the numbers of those selected.
    if state.get("_indices_data_files"):
        index.order = _order(files("_indices_data_files"), len(index))
    return index


def saved_splits(repository: Repository) -> list[str]:
    """Return the splits of a saved `DatasetDict`."""
    listed = _read(repository, "dataset_dict.json").get("splits")
    return _names(repository, "dataset_dict.json", listed)


def _read(repository: Repository, name: str) -> dict[str, Any]:
    with open_text(repository.location(name)) as file:
        content = json.load(file)
    return content if isinstance(content, dict) else {}


def _names(repository: Repository, place: str, listed: Any) -> list[str]:
    """Return the names in a JSON list of splits or of files."""
    entries = listed if isinstance(listed, list) else ()
    names: list[Any] = [one.get("filename") if isinstance(one, dict) else one for one in entries]
    if not names or not all(isinstance(name, str) and inside("", name) for name in names):
        cause = f"it must list one or more names within its folder; got {brief(listed)}"
        raise DataError(cause, path=storage.shown(repository.location(place)))
    return names


def _order(locations: list[str], count: int) -> Any:
    files = [ArrowFile(location, storage.status(location)) for location in locations]
    rows = [record.get("indices") for file in files for record in file.records()]
    if not all(type(row) is int and 0 <= row < count for row in rows):
        raise DataError(f"it must list rows below {count:,}", path=storage.shown(locations[0]))
    return np.array(rows, "<i8")
