"""The samples in Parquet or Arrow files."""

import os
from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from pixelmill.dataset import storage
from pixelmill.dataset.sources.column_file import ColumnFile
from pixelmill.dataset.sources.column_layout import Layout
from pixelmill.dataset.sources.features import Features, Wanted, to_label
from pixelmill.dataset.sources.held import held
from pixelmill.dataset.sources.index import Cost, Index
from pixelmill.dataset.sources.named_images import Unreadable
from pixelmill.dataset.storage.folder import limit
from pixelmill.transforms.codecs.file import File
from pixelmill.transforms.core.errors import DataError, ParameterError, raise_if_machine_fault

# Up to this many remote files are all opened at the start, and this many together later on.
_FEW_FILES = 16
# A first batch may need a whole row group for each sample. This many bytes are no long wait.
_SOON_FETCHED = 1 << 30


class Columnar(Index):
    """Holds each file's number of rows. All else is read when a row needs it, and then `held`.

    `features` describe columns, and overrule the files' own. `total` is the published number of
    rows. A path in a file is taken from that file's folder, or else from `root`. `partitions` are
    further columns, with one value for each file.
    """

    def __init__(
        self,
        kind: type[ColumnFile],
        locations: Sequence[str],
        wanted: Wanted,
        *,
        root: str | None = None,
        features: Features | None = None,
        total: int | None = None,
        partitions: Mapping[str, list[Any]] | None = None,
    ) -> None:
        super().__init__()
        self._kind, self._locations, self._root = kind, list(locations), root
        self.remote = next(filter(storage.is_url, locations), "")
        self._statuses = self._each(partial(_status, wanted.source), locations)
        # For each sample, its row in the files, if the two differ.
        self.order: Any = None
        counts, opened = self._count(total)
        self._starts: list[int] = np.cumsum([0, *counts]).tolist()
        if not self._starts[-1]:
            raise ParameterError(f"{wanted.source}: {storage.shown(locations[0])!r} has no rows")
        self._layout = layout = Layout(opened, wanted, features or {}, partitions or {})
        self.numbers = layout.classes or (self._text_classes() if layout.numbers_text else {})
        self.specs = layout.specs
        self._signatures = opened[0].signature, opened[-1].signature

    def _each(self, function: Any, items: Sequence[Any], progress: str = "") -> list[Any]:
        threads = 32 if self.remote else 4
        return storage.parallel_map(function, items, progress=progress, threads=threads)

    def _count(self, total: int | None) -> tuple[list[int], list[ColumnFile]]:
        """Return the rows of each file, and the files that were opened to learn that."""
        files = len(self._locations)
        if total and self.remote and files > _FEW_FILES:
            # `datasets` deals rows evenly, and gives the first files one more. A few files tell.
            least, fuller = divmod(total, files)
            counts = [least + (number < fuller) for number in range(files)]
            tried = sorted({max(fuller - 1, 0), fuller, *((files - 1) * n // 5 for n in range(6))})
            opened = self._each(self._file, tried)
            if [file.starts[-1] for file in opened] == [counts[number] for number in tried]:
                return counts, opened
        opened = self._each(self._file, range(files), "Opening files")
        return [file.starts[-1] for file in opened], opened

    def _text_classes(self) -> dict[str, int]:
        def distinct(group: tuple[ColumnFile, int]) -> set[str]:
            return group[0].distinct(group[1], self._layout.names["label"])

        if in_folders := self._layout.partitions.get(self._layout.names["label"]):
            names = set(in_folders) - {None}
        else:
            groups = self._groups(range(len(self._locations)))
            names = set().union(*self._each(distinct, groups, "Reading labels"))
        return {name: number for number, name in enumerate(sorted(names))}

    def _groups(self, numbers: range) -> list[tuple[ColumnFile, int]]:
        files = self._each(self._file, numbers)
        return [(file, group) for file in files for group, n in enumerate(file.counts) if n]

    def _file(self, number: int) -> ColumnFile:
        known_by = self._locations[number], self._statuses[number]
        return held((self._kind.__name__, *known_by), self._kind, *known_by)

    def __len__(self) -> int:
        return self._starts[-1] if self.order is None else len(self.order)

    def _find(self, row: int) -> tuple[int, int]:
        """Return the number of a sample's file, and its row there."""
        row = row if self.order is None else self.order.item(row)
        number = bisect_right(self._starts, row) - 1
        return number, row - self._starts[number]

    def _row(self, row: int, path: str = "") -> "_Row":
        number, inside = self._find(row)
        file = self._file(number)
        if file.starts[-1] != (count := self._starts[number + 1] - self._starts[number]):
            raise storage.StorageError(
                f"{storage.shown(file.location)} has {file.starts[-1]:,} rows, where the count in "
                f"the README implies {count:,}. Read the files with ds.Parquet, which counts them."
            )
        return _Row(file, number, inside, self._layout, self.numbers, self._root, path)

    def path(self, row: int) -> str:
        number, inside = self._find(row)
        place = f"{storage.shown(self._locations[number])}/{inside}"
        try:
            stored = self._row(row).stored_path(self._layout.names.get("image", ""))
        except DataError:  # reading the sample reports it
            return place
        return f"{place}/{os.path.basename(storage.shown(stored))}" if stored else place

    def columns(self, row: int, path: str) -> dict[str, Any]:
        own = self._row(row, path)
        columns = {name: own[name] for name in self._layout.names}
        if "image" in columns and columns["image"] is None:
            columns["image"] = Unreadable(
                path,
                f"it has no image: its {self._layout.names['image']!r} is null. To leave out such "
                'rows, use filter(lambda s: s["image"] is not None)',
            )
        return columns

    def at_hand(self, row: int) -> Mapping[str, Any]:
        # Whoever goes past the first row goes through all, and would wait for each group in turn.
        if self.remote and row:
            first = self._find(row)[0] // _FEW_FILES * _FEW_FILES
            key = self._locations[first], self._statuses[first], self._layout.stored
            held(key, self._fetch_narrow_columns, first)
        return self._row(row)

    def lists_classes(self, name: str) -> bool:
        return name in self._layout.class_lists

    def _fetch_narrow_columns(self, first: int) -> None:
        groups = self._groups(range(first, min(first + _FEW_FILES, len(self._locations))))
        self._each(lambda one: one[0].narrow_columns(one[1], self._layout.stored), groups)

    def spans(self, row: int) -> Sequence[storage.Span]:
        values = self.columns(row, "").values()
        return [value.span for value in values if isinstance(value, storage.StoredFile)]

    def bytes_per_sample(self) -> float:
        return sum(status.size for status in self._statuses) / self._starts[-1]

    def random_access_cost(self) -> Cost:
        size = self.bytes_per_sample() * len(self)
        try:
            access = self._file(self._find(0)[0]).access(self._layout.names.get("image"))
        except DataError:  # reading its samples reports it
            access = "offset"
        evicted = access == "unpacked" and size > 0.9 * limit()
        slow_start = self.remote and access != "offset" and size > _SOON_FETCHED
        return "neighbours" if evicted or slow_start else super().random_access_cost()

    def identity(self) -> Sequence[Any]:
        numbers = np.array([*self._starts, *(status.size for status in self._statuses)], "<i8")
        image, label = (self._layout.names.get(name, "") for name in ("image", "label"))
        chosen = repr([image, label, self._layout.partitions.get(label)]).encode()
        return numbers, chosen, *self._signatures, b"" if self.order is None else self.order


def _status(source: str, location: str) -> storage.Status:
    try:
        return storage.status(location)
    except (OSError, ValueError) as error:
        raise_if_machine_fault(error)
        cause = getattr(error, "strerror", None) or error
        raise ParameterError(
            f"{source}: cannot open {storage.shown(location)!r}: {cause}"
        ) from error


class _Row(Mapping[str, Any]):
    """A sample's columns, each read when it is asked for. It lists those that are no files."""

    def __init__(
        self,
        file: ColumnFile,
        number: int,
        row: int,
        layout: Layout,
        numbers: Mapping[str, int],
        root: str | None,
        path: str,
    ) -> None:
        self._file, self._layout, self._numbers = file, layout, numbers
        self._number, self._root, self._path = number, root, path
        self._group = bisect_right(file.starts, row) - 1
        self._row = row - file.starts[self._group]
        self._narrow = file.narrow_columns(self._group, layout.stored)

    def __iter__(self) -> Iterator[str]:
        return iter(self._layout.plain)

    def __len__(self) -> int:
        return len(self._layout.plain)

    def __contains__(self, name: object) -> bool:
        # A null image is at hand, so that a filter can leave its row out.
        if name == "image" and name in self._layout.names:
            return self._held_or_named(self._layout.names["image"]) is None
        return name in self._layout.plain

    def __getitem__(self, name: str) -> Any:
        stored = self._layout.names[name]
        value = self._value(stored) if name in self._layout.plain else self._file_in(stored)
        is_class = name == "label" and self._layout.has_class
        return to_label(value, self._numbers) if is_class else value

    def stored_path(self, name: str) -> str | None:
        """Return the path in a file's record, or in a column of paths."""
        path = self._scalar(name) if name in self._narrow else None
        return path if isinstance(path, str) else None

    def _scalar(self, name: str) -> Any:
        try:
            if name in self._narrow:
                return self._narrow[name][self._row].as_py()
            return self._file.wide_value(self._group, name, self._row)
        except (ValueError, OverflowError) as error:  # such as text that is not UTF-8
            raise DataError(f"cannot read its {name!r}: {error}") from error

    def _value(self, name: str) -> Any:
        if name not in self._file.types:
            in_folders = self._layout.partitions.get(name)
            return in_folders and in_folders[self._number]
        value, convert = self._scalar(name), self._file.converters[name]
        try:
            return convert(value, self._content) if convert else value
        except ValueError as error:
            raise DataError(f"its {name!r} is not JSON: {error}") from error

    def _content(self, record: dict[str, Any]) -> bytes | None:
        if record["bytes"] is None and record.get("path"):
            return self._named(record["path"]).read()
        content: bytes | None = record["bytes"]
        return content

    def _file_in(self, name: str) -> File | None:
        found = self._held_or_named(name)
        return self._named(found) if isinstance(found, str) else found

    def _held_or_named(self, name: str) -> File | str | None:
        # The crop index and messages know a file by its path, so each column has its own.
        own = self._path if name == self._layout.names.get("image") else f"{self._path}#{name}"
        if name not in self._file.file_columns:
            path = self._value(name)
        elif found := self._file.file(self._group, name, self._row, own):
            return found
        else:
            path = self.stored_path(name)
        return path or None

    def _named(self, path: str) -> File:
        """Return the file that a row names in place of holding it."""
        if storage.is_url(path):
            raise DataError(f"it names the URL {storage.shown(path)!r}, and URLs are not followed")
        folders = [os.path.dirname(self._file.location), self._root]
        # `datasets` opens a path as it stands, and so from the working directory.
        folders += [""] * storage.is_local(self._file.location)
        try:
            places = [storage.resolve(folder, path) for folder in folders if folder is not None]
        except ValueError as error:
            raise DataError(str(error)) from None
        found = next(filter(storage.is_file, places), places[0]) if places[1:] else places[0]
        return storage.file(found)
