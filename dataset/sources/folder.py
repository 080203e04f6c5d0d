"""Images in class folders."""

import os
from array import array
from collections.abc import Mapping, Sequence
from typing import Any

from pixelmill.dataset import storage
from pixelmill.dataset.core.base import step
from pixelmill.dataset.sources.classes import Classes, ClassNames, lookalikes, number_classes
from pixelmill.dataset.sources.flaws import count_unlisted, note_all
from pixelmill.dataset.sources.folder_layout import masks_among, other_layout, unread_metadata
from pixelmill.dataset.sources.index import Index
from pixelmill.dataset.sources.listing import Lister
from pixelmill.dataset.sources.source import NUMBER, Source, file_columns
from pixelmill.dataset.sources.text import composed
from pixelmill.transforms.core.errors import ParameterError, brief, suggest, warn
from pixelmill.transforms.core.params import PathText, Some
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.core.spec import Spec


class _Listing(Index):
    def __init__(self, root: str, ignored: list[str]) -> None:
        super().__init__(root)
        self.labels = array("q")
        self.ignored = ignored

    def columns_of(self, rows: list[int]) -> dict[str, Any]:
        paths = [self._prefix + name for name in self.names.take(rows)]
        labels = {"label": [self.labels[row] for row in rows]} if self.labels else {}
        return {"image": storage.files(paths), **labels, "index": rows, "path": paths}

    def identity(self) -> Sequence[Any]:
        return (self.labels,)


@step("ImageFolder")
class ImageFolder(Source[_Listing]):
    """The images in class folders under `root`, or in one flat folder, which gives no labels.

    Samples have `image` (the file's bytes), `label`, `index` and `path`. Classes are numbered in
    the order of their names as text, so "10" comes before "2". The folder is read on first use.

    Args:
        root: A folder, a folder in a zip archive, or a URL.
        classes: Another order of the classes, as a list of names or a dict from name to number.
            Folders that it does not name are left out.
        extensions: The endings of the files to read, in place of the usual ones.

    Example:
        >>> data = ds.ImageFolder("photos")
        >>> len(data), list(data.classes)
        (12, ['bird', 'cat', 'dog'])
        >>> data.map(T.Decode())[0]["image"].shape
        (60, 80, 3)
    """

    root: PathText
    classes: ClassNames = Classes()  # type: ignore[assignment]
    extensions: str | Some[str] | None = None

    @property
    def ignored(self) -> list[str]:
        """What was passed over: hidden files and folders, other endings, classes left out."""
        return sorted(self._index.ignored)

    @property
    def spec(self) -> dict[str, Spec]:
        """What is known of each column of one sample. A flat folder has no `label`."""
        flat = storage.exists(storage.locate(self.root)) and not self._index.labels
        return file_columns() if flat else super().spec

    @property
    def sample_schema(self) -> Schema:
        return Schema(file_columns(label=NUMBER))

    def _scan(self) -> _Listing:
        root = storage.locate(self.root)
        lister = Lister(self.name, self.extensions)
        index = _Listing(root, lister.ignored)
        loose, folders = lister.entries(root)
        numbers = self._number(sorted(set(map(composed, folders))))
        for name in folders:
            if (label := numbers.get(composed(name))) is None:
                index.ignored.append(os.path.join(root, name))
                index.note("folders left out by classes=", index.ignored[-1])
                continue
            for path in lister.walk(os.path.join(root, name), (storage.real(root),)):
                index.add(index.relative(path))
                index.labels.append(label)
        if flat := not index.names and bool(loose) and not self._given_classes:
            index.names.extend(loose)
        count_unlisted(index, lister)
        if not index.names:
            raise lister.nothing_in(root, "; set extensions= for others")
        if metadata := unread_metadata(lister):
            warn(f"ImageFolder: {metadata}")
        if flat:
            return index
        index.numbers = numbers
        loose = [os.path.join(root, name) for name in loose]
        index.ignored += loose
        note_all(index, "images in no class folder left out", loose)
        if loose:
            warn(
                f"ImageFolder: {len(loose)} images, such as {loose[0]!r}, "
                "are in no class folder: left out"
            )
        if not self._given_classes and (
            doubt := other_layout(root, numbers, lister) or _doubt(index)
        ):
            warn(f"ImageFolder: in {root!r}, {doubt}")
        return index

    def _number(self, folders: list[str]) -> Mapping[str, int]:
        numbers = number_classes(self._given_classes or folders, composed)
        missing, unnamed = sorted(numbers.keys() - folders), sorted(folders - numbers.keys())
        if missing and unnamed:  # more likely a slip than a choice
            raise ParameterError(
                f"ImageFolder: {self.root!r} has no folder for the classes {brief(missing)}, but "
                f"has {brief(unnamed)}.{suggest(missing[0], unnamed)}"
            )
        if missing:
            warn(f"ImageFolder: {self.root!r} has no folder for the classes {brief(missing)}")
        return numbers


def _doubt(index: _Listing) -> str:
    """Say why some folder that became a class may not be one."""
    numbers, used = index.numbers, set(index.labels)
    if b"_mask." in index.names.buffers[0] and (
        doubt := masks_among(index.names.take(list(range(len(index.names)))))
    ):
        return doubt
    if empty := [name for name, number in numbers.items() if number not in used]:
        return f"the folders {brief(empty)} hold no images, yet take labels. Choose with classes=."
    return lookalikes(numbers)
