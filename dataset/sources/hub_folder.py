"""The samples of a Hugging Face image folder, with its metadata or its class folders."""

import pickle
import posixpath
from array import array
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

from pixelmill.dataset import storage
from pixelmill.dataset.sources.features import Features, Wanted, classes_of, to_label
from pixelmill.dataset.sources.hub_layout import Repository, inside, is_split
from pixelmill.dataset.sources.hub_metadata import read_metadata
from pixelmill.dataset.sources.index import Index
from pixelmill.dataset.sources.listing import Finder
from pixelmill.dataset.sources.source import NUMBER
from pixelmill.dataset.sources.text import MalformedError, composed
from pixelmill.transforms.core.errors import DataError, brief
from pixelmill.transforms.core.spec import ENCODED, UNKNOWN, Spec

_WANTED = Wanted("HuggingFace")
_NO_SPLIT = "rows of the metadata whose image is missing or in no split"


class HubFolder(Index):
    """Each sample's other columns are kept pickled, which takes a fraction of the memory."""

    def __init__(self, repository: Repository, features: Features) -> None:
        super().__init__(repository.root)
        self._features = features
        self._records, self._ends = bytearray(), array("q", [0])
        # A sample's columns with their stored names, and the stored columns that name files.
        self._columns: dict[str, str] = {}
        self._files: list[str] = []
        # The stored column of images. With None, there are only lists of them.
        self._image: str | None = "file_name"
        self.specs: dict[str, Spec] = {"image": ENCODED}

    def _add(self, name: str, record: dict[str, Any]) -> int:
        self._records += pickle.dumps(record, 5)
        self._ends.append(len(self._records))
        return self.add(name)

    def add_folders(self, images: list[str], splits: Iterable[list[str]]) -> None:
        """Add images, labelled by their folders. All the `splits` number their classes alike."""
        labelled = [own for own in map(_class_folders, splits) if len(own) > 1]
        names = sorted(set().union(*labelled))
        self.numbers = classes_of(self._features, "label") or {n: i for i, n in enumerate(names)}
        own = _class_folders(images)
        if self.numbers and (len(own) > 1 or (own and own <= self.numbers.keys())):
            self._columns, self.specs["label"] = {"label": "label"}, NUMBER
        for name in images:
            try:
                label = {"label": to_label(_folder(name), self.numbers)} if self._columns else {}
                self._add(name, label)
            except MalformedError as error:
                self.fault(self._add(name, {}), "its folder", error.cause)

    def add_listed(
        self, images: list[str], tables: list[str], dealt: Collection[str], *, shared: bool
    ) -> set[str]:
        """Add the rows of metadata files, and return the files that those rows name.

        If the splits share the metadata, only the rows of `images` are added. `dealt` has the files
        of all the splits.
        """
        own, finder = set(images), Finder(self._prefix)

        def respell(name: str) -> str:
            return name if name in dealt else finder.respell(name)

        rows = [(table, *row) for table in tables for row in read_metadata(self._prefix + table)]
        keys = dict.fromkeys(k for _, _, record in rows if isinstance(record, dict) for k in record)
        self._choose_columns(list(keys), self._prefix + tables[0])
        label = self._columns.get("label")
        self.numbers = classes_of(self._features, label)
        if self.numbers and label:
            self.specs["label"] = NUMBER
        used: set[str] = set()
        for table, place, record in rows:
            try:
                if isinstance(record, str):
                    raise MalformedError(record)
                for key in record.keys() & self._files:
                    record[key] = _names(posixpath.dirname(table), record[key], respell)
                if self._image is None:
                    name = next(iter(self._named_in(record)), table)
                elif not isinstance(name := record.pop(self._image, None), str):
                    raise MalformedError(f"it has no {self._image!r}")
                if self.numbers and label:
                    record[label] = to_label(record.get(label), self.numbers)
            except MalformedError as error:
                self.fault(self._add(table, {}), place, error.cause)
                continue
            if not shared or name in own:
                self._add(name, record)
                used.update([name], self._named_in(record))
            elif name not in dealt:
                self.drop("rows", _NO_SPLIT, f"{storage.shown(self._prefix + table)}, {place}")
        for name in images:
            if name not in used:
                self.drop("images", "images that no metadata lists", self._prefix + name)
        return used

    def _named_in(self, record: dict[str, Any]) -> list[str]:
        return [name for key in self._files for name in _listed(record.get(key))]

    def _choose_columns(self, keys: list[str], place: str) -> None:
        """Name the columns as `datasets` does."""
        stored = {_column(key): key for key in keys if _column(key) == key}
        # A column of files takes its name from any other.
        stored |= {_column(key): key for key in keys if _column(key) != key}
        self._files = [key for name, key in stored.items() if name != key]
        images = [name for name, key in stored.items() if key in self._files and key[-1] != "s"]
        if not self._files:
            raise DataError(
                f"it needs a column 'file_name' or '*_file_name' that names each row's image, and "
                f"has {brief(keys)}",
                path=storage.shown(place),
            )
        image = _WANTED.choose_image(images)
        self._image = image and stored[image]
        label = _WANTED.choose_label(stored.keys() - {image}, self._features)
        names = _WANTED.names(stored, image, label)
        self._columns = {name: stored[own] for name, own in names.items() if name != "image"}
        self.specs = {name: ENCODED if own in images else UNKNOWN for name, own in names.items()}

    def _record(self, row: int) -> dict[str, Any]:
        record: dict[str, Any] = pickle.loads(self._records[self._ends[row] : self._ends[row + 1]])
        return record

    def _file(self, name: Any) -> Any:
        if isinstance(name, list):
            return list(map(self._file, name))
        return name and storage.file(self._prefix + name)

    def columns(self, row: int, path: str) -> dict[str, Any]:
        record = self._record(row)
        record.update((key, self._file(record[key])) for key in record.keys() & self._files)
        others = {name: record.get(key) for name, key in self._columns.items()}
        return {"image": storage.file(self.location(row)), **others} if self._image else others

    def has_image_file(self, row: int) -> bool:
        return bool(self._image)

    def columns_of(self, rows: list[int]) -> dict[str, Any] | None:
        if self._files not in ([], ["file_name"]):
            return None
        locations, records = list(map(self.location, rows)), list(map(self._record, rows))
        others = {name: [one.get(key) for one in records] for name, key in self._columns.items()}
        paths = list(map(storage.shown, locations))
        return {"image": storage.files(locations), **others, "index": rows, "path": paths}

    def at_hand(self, row: int) -> Mapping[str, Any]:
        record = self._record(row)
        return {n: record.get(key) for n, key in self._columns.items() if key not in self._files}

    def spans(self, row: int) -> Sequence[storage.Span]:
        names = [self.names[row]] * bool(self._image) + self._named_in(self._record(row))
        return [storage.Span(self._prefix + name) for name in names]

    def identity(self) -> Sequence[Any]:
        label = self._columns.get("label", "")
        return (repr([self._record(row).get(label) for row in range(len(self))]).encode(),)


def _folder(name: str) -> str:
    return composed(posixpath.basename(posixpath.dirname(name)))


def _class_folders(images: list[str]) -> set[str]:
    """Return the folders of a split's images, if they can be its classes."""
    folders = {name.rpartition("/")[0] for name in images}
    names = {composed(folder.rpartition("/")[2]) for folder in folders}
    level = len({folder.count("/") for folder in folders}) == 1
    plain = all(name and not name.lower().endswith(".zip") for name in names)
    return names if level and plain and not all(map(is_split, names)) else set()


def _column(key: str) -> str:
    """Return the column that a key of the metadata gives: "mask" for "mask_file_name"."""
    for ending, alone in (("file_name", "image"), ("file_names", "images")):
        if key == ending or key.endswith("_" + ending):
            return key[: -len(ending) - 1] or alone
    return key


def _names(folder: str, value: Any, respell: Callable[[str], str]) -> Any:
    """Return the name in the repository of a file that the metadata names, or of a list of them."""
    if value is None or isinstance(value, list):
        return value and [_names(folder, one, respell) for one in value]
    if not isinstance(value, str) or not (name := inside(folder, value)):
        shown = storage.shown(value) if isinstance(value, str) else value
        raise MalformedError(f"{brief(shown)} is not the relative path of a file in the data set")
    return respell(name)


def _listed(value: Any) -> list[str]:
    return [one for one in (value if isinstance(value, list) else [value]) if isinstance(one, str)]
