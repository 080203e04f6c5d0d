"""Images in class folders."""

import os
from array import array
from collections.abc import Mapping, Sequence
from typing import Any

from pixelmill.dataset.base import step
from pixelmill.dataset.sources.listing import Lister
from pixelmill.dataset.sources.source import (
    NUMBER,
    Classes,
    ClassNames,
    Index,
    Source,
    expand,
    file_columns,
    number_classes,
    warn,
)
from pixelmill.transforms.codecs import File
from pixelmill.transforms.errors import ParameterError, brief, suggest
from pixelmill.transforms.params import PathText, Some
from pixelmill.transforms.schema import Schema


class _Listing(Index):
    def __init__(self, root: str, ignored: list[str]) -> None:
        super().__init__(root)
        self.labels = array("q")
        self.ignored = ignored

    def columns(self, row: int, path: str) -> dict[str, Any]:
        if self.labels:
            return {"image": File(path), "label": self.labels[row]}
        return {"image": File(path)}

    def identity(self) -> Sequence[Any]:
        return (self.labels,)


@step("ImageFolder")
class ImageFolder(Source[_Listing]):
    """The images in class folders under `root`, or in one flat folder, which gives no labels.

    Samples have `image` (the file's bytes), `label`, `index` and `path`. Classes are numbered in
    the order of their names as text, so "10" comes before "2". `classes` sets another order, as a
    list or a mapping to numbers, and leaves out the folders that it does not name. `extensions`
    replaces the usual endings of image files. The folder is read on first use.
    """

    root: PathText
    classes: ClassNames = Classes()  # type: ignore[assignment]
    extensions: str | Some[str] | None = None

    @property
    def ignored(self) -> list[str]:
        """What was passed over: hidden files and folders, other endings, classes left out."""
        return sorted(self._index.ignored)

    @property
    def _schema(self) -> Schema:
        return Schema(file_columns(label=NUMBER))

    def _scan(self) -> _Listing:
        root = expand(self.root)
        endings = [self.extensions] if isinstance(self.extensions, str) else self.extensions
        lister = Lister(self.name, endings)
        index = _Listing(root, lister.ignored)
        loose, folders = lister.entries(root)
        numbers = self._number(folders)
        for name in folders:
            if name not in numbers:
                index.ignored.append(os.path.join(root, name))
                continue
            for path in lister.walk(os.path.join(root, name), (os.path.realpath(root),)):
                index.add(index.relative(path))
                index.labels.append(numbers[name])
        if not index.names and loose and vars(self)["classes"] is None:
            for name in loose:
                index.add(name)
            return index
        if not index.names:
            raise lister.nothing_in(root, "; set extensions= for others")
        index.numbers = numbers
        index.ignored += [os.path.join(root, name) for name in loose]
        if loose:
            warn(
                f"ImageFolder: {len(loose)} images, such as {os.path.join(root, loose[0])!r}, "
                "are in no class folder: left out"
            )
        return index

    def _number(self, folders: list[str]) -> Mapping[str, int]:
        numbers = number_classes(vars(self)["classes"] or folders)
        missing, unnamed = sorted(numbers.keys() - folders), sorted(folders - numbers.keys())
        if missing and unnamed:  # more likely a slip than a choice
            raise ParameterError(
                f"ImageFolder: {self.root!r} has no folder for the classes {brief(missing)}, but "
                f"has {brief(unnamed)}.{suggest(missing[0], unnamed)}"
            )
        if missing:
            warn(f"ImageFolder: {self.root!r} has no folder for the classes {brief(missing)}")
        return numbers
