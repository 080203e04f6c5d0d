"""Recognises folders of shards, which are tar, Parquet or Arrow files, and Hugging Face's."""

import os
import re
from collections.abc import Collection

from pixelmill import dataset as ds
from pixelmill.dataset import storage
from pixelmill.dataset.sources.hub_layout import (
    is_metadata_name,
    is_saved,
    splits_by_name,
    unwrapped,
)
from pixelmill.dataset.sources.huggingface import splits_in
from pixelmill.dataset.sources.listing import is_image
from pixelmill.dataset.sources.paths import top_of
from pixelmill.dataset.sources.tar import TAR_ENDINGS
from pixelmill.transforms.core.errors import warn
from pixelmill.walking import files_below, files_in

PARQUET_ENDINGS = (".parquet", ".parq", ".pq")
_KINDS = {"tar": TAR_ENDINGS, "Parquet": PARQUET_ENDINGS, "Arrow": (".arrow",)}
_ENDINGS = sum(_KINDS.values(), ())
# As `push_to_hub` names its files.
_PUSHED = re.compile(r"-\d{5}-of-\d{5}")
# Beside such files, this many images may be the figures of the README.
_FEW_IMAGES = 100
# A folder with more is surely one of images, and is not listed to its end twice.
_MANY_IMAGES = 10_000


class Contents:
    """The shards and the images in a folder and below it, by their names from there."""

    def __init__(self, folder: str) -> None:
        self._top = storage.normal(unwrapped(folder))
        self.images: list[str] = []
        found, start = [], len(os.path.join(self._top, ""))
        for name in (file[start:] for file in files_below(self._top)):
            if len(self.images) > _MANY_IMAGES and "/" in name:
                break
            if is_image(name):
                self.images.append(name)
            elif name.lower().endswith(_ENDINGS):
                found.append(name)
        # img2dataset writes a table of each shard's URLs beside it.
        tables = {f"{name[:-4]}.parquet" for name in found if name.endswith(".tar")}
        tables.update(name for name in found if self.images and is_metadata_name(name))
        self._shards = [name for name in found if name not in tables]

    def sharded(self) -> ds.Dataset | None:
        """Return the dataset in the shards, unless there are none, or the images are the data."""
        top, shards = self._top, self._shards
        has_card = bool(shards) and storage.is_file(os.path.join(top, "README.md"))
        figures = max(len(shards), _FEW_IMAGES if any(map(_PUSHED.search, shards)) else 0)
        if not shards or len(self.images) > (figures if has_card else 0):
            return None
        tars, parquet = _ending(shards, TAR_ENDINGS), _ending(shards, PARQUET_ENDINGS)
        if here := [name for name in tars if "/" not in name]:
            return self._tar(here)
        if has_card or len(splits_by_name(shards)) > 1 or not (tars or parquet):
            return hugging_face_at(top)
        if parquet:
            self.warn_of_unread(parquet)
            return ds.Parquet(top)
        return self._tar(tars)

    def _tar(self, names: list[str]) -> ds.Dataset:
        names = _ending(names, (".tar",)) or names  # gzipped ones may be their copies
        self.warn_of_unread(names)
        if len(splits := splits_by_name(names)) > 1:
            warn(
                f"{self._top} holds the splits {', '.join(splits)}, and all are read as one. To "
                "choose, add a pattern such as /'train*'"
            )
        return ds.Tar([os.path.join(self._top, name) for name in names])

    def warn_of_unread(self, read: Collection[str] = ()) -> None:
        """Warn of the shards besides those that are `read`. If none is, the images are."""
        unread = sorted({*self._shards} - {*read})
        for kind, endings in _KINDS.items():
            for name in _ending(unread, endings)[:1]:
                ending = next(filter(name.lower().endswith, endings))
                pattern = os.path.join(os.path.dirname(name), f"*{name[-len(ending) :]}")
                cure = "save a ds.HuggingFace as DATA" if kind == "Arrow" else f"add /{pattern!r}"
                mix = "several sets of shards" if read else f"images and {kind} files"
                warn(
                    f"{self._top} has {mix}. Files such as {name!r} are not read; for them, {cure}"
                )


def _ending(names: list[str], endings: tuple[str, ...]) -> list[str]:
    return [name for name in names if name.lower().endswith(endings)]


def is_hugging_face(folder: str) -> bool:
    """Say whether a folder is the top of a dataset on the Hub, or what `save_to_disk` wrote."""
    if storage.is_hub(folder) and storage.normal(folder) == top_of(folder):
        return True
    return is_saved([os.path.basename(file) for file in files_in(unwrapped(folder))])


def hugging_face_at(folder: str) -> ds.Dataset:
    """Return the training split, or else the first, and say that there are others."""
    split, *others = sorted(splits_in(folder), key=lambda one: one != "train") or ["train"]
    if others:
        warn(
            f"{folder}: the split {split} is read, and not {', '.join(others)}. For another, give "
            f"as DATA what serialization.save(ds.HuggingFace(folder, {others[0]!r}), 'data.json') "
            "writes"
        )
    return ds.HuggingFace(folder, split)
