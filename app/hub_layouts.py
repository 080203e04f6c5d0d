"""Recognises folders of Parquet files, and those of Hugging Face."""

import os
from collections.abc import Collection

from pixelmill import dataset as ds
from pixelmill.dataset import storage
from pixelmill.dataset.sources.hub_layout import splits_by_name
from pixelmill.dataset.sources.paths import top_of
from pixelmill.dataset.sources.tar import TAR_ENDINGS
from pixelmill.transforms.core.errors import warn
from pixelmill.walking import files_below

PARQUET_ENDINGS = (".parquet", ".parq", ".pq")


def is_hub_repository(folder: str) -> bool:
    """Say whether a folder is the top of a dataset on the Hub."""
    return storage.is_hub(folder) and storage.normal(folder) == top_of(folder)


def is_saved_to_disk(names: Collection[str]) -> bool:
    """Say whether a folder's files are those that `save_to_disk` writes."""
    return "dataset_dict.json" in names or {"state.json", "dataset_info.json"} <= {*names}


def shards_below(folder: str, has_card: bool) -> ds.Dataset | None:
    """Return the dataset in a folder without images, if it holds Parquet or is from the Hub."""
    names = _names_below(folder)
    parquet = [name for name in names if name.lower().endswith(PARQUET_ENDINGS)]
    shards = parquet or [name for name in names if name.endswith((".arrow", *TAR_ENDINGS))]
    if shards and (has_card or len(splits_by_name(shards)) > 1):
        return hugging_face_at(folder)
    return ds.Parquet(folder) if parquet else None


def hugging_face_at(folder: str) -> ds.Dataset:
    """Return the training split, or else the first, and say that there are others."""
    split, *others = sorted(splits_by_name(_names_below(folder)), key=lambda one: one != "train")
    if others:
        warn(
            f"{folder}: the split {split} is read, and not {', '.join(others)}. For another, give "
            f"as DATA what serialization.save(ds.HuggingFace(folder, {others[0]!r}), 'data.json') "
            "writes"
        )
    return ds.HuggingFace(folder, split)


def _names_below(folder: str) -> list[str]:
    top = storage.normal(folder)
    return [file.removeprefix(os.path.join(top, "")) for file in files_below(top)]
