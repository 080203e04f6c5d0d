"""Images in class folders."""

import os
import warnings
from array import array
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from pixelmill.dataset.base import Dataset, step
from pixelmill.dataset.epoch import Epoch
from pixelmill.dataset.sources.listing import Lister
from pixelmill.dataset.sources.packed import PackedText
from pixelmill.transforms.codecs import File
from pixelmill.transforms.errors import ParameterError, brief, suggest
from pixelmill.transforms.params import Count, PathText, Some
from pixelmill.transforms.sample import Sample
from pixelmill.transforms.schema import Schema
from pixelmill.transforms.spec import ENCODED, Spec

NUMBER, TEXT = Spec((), "int64"), Spec((), "text")


class Classes:
    """A `classes` field that keeps what was given, and reads as the names in label order."""

    def __set__(self, source: Any, given: Any) -> None:
        vars(source)["classes"] = given

    def __get__(self, source: Any, owner: type) -> Any:
        # Asked of the class, this gives the field's default.
        return None if source is None else sorted(source.class_to_idx, key=source.class_to_idx.get)


class _Listing(NamedTuple):
    paths: PackedText
    labels: Sequence[int]
    numbers: Mapping[str, int]
    ignored: list[str]


@step("ImageFolder")
class ImageFolder(Dataset):
    """The images in class folders under `root`, or in one flat folder, which gives no labels.

    Samples have `image` (the file's bytes), `label`, `index` and `path`. Classes are numbered in
    the order of their names as text, so "10" comes before "2". `classes` sets another order, as a
    list or a mapping to numbers, and leaves out the folders that it does not name. `extensions`
    replaces the usual endings of image files. The folder is read on first use.
    """

    root: PathText
    classes: Some[str] | Mapping[str, Count] | None = Classes()  # type: ignore[assignment]
    extensions: str | Some[str] | None = None

    def validate(self) -> None:
        given = vars(self)["classes"]
        if given is not None and not 0 < len(set(given)) == len(given):
            self._refuse("classes", "one or more names, each given once")

    @property
    def class_to_idx(self) -> dict[str, int]:
        """The label of each class."""
        return dict(self._listing.numbers)

    @property
    def ignored(self) -> list[str]:
        """What was passed over: hidden files and folders, other endings, classes left out."""
        return sorted(self._listing.ignored)

    def __len__(self) -> int:
        return len(self._listing.paths)

    @property
    def _schema(self) -> Schema:
        return Schema({"image": ENCODED, "label": NUMBER, "index": NUMBER, "path": TEXT})

    def _get(self, row: int, place: int, epoch: Epoch) -> Sample:
        paths, labels, _, _ = self._listing
        path = paths[row]
        label = {"label": labels[row]} if labels else {}
        columns = {"image": File(path), **label, "index": row, "path": path}
        return Sample(columns, index=row, path=path)

    @cached_property
    def _listing(self) -> _Listing:
        root = os.path.expanduser(os.fspath(self.root))
        endings = [self.extensions] if isinstance(self.extensions, str) else self.extensions
        lister = Lister(self.name, endings)
        loose, folders = lister.entries(root)
        loose = [os.path.join(root, name) for name in loose]
        numbers = self._number(folders)
        paths, labels = PackedText(), array("q")
        for name in folders:
            if name not in numbers:
                lister.ignored.append(os.path.join(root, name))
                continue
            for path in lister.walk(os.path.join(root, name), (os.path.realpath(root),)):
                paths.append(path)
                labels.append(numbers[name])
        if not paths and loose and vars(self)["classes"] is None:
            return _Listing(PackedText(loose), (), {}, lister.ignored)
        if not paths:
            raise ParameterError(
                f"ImageFolder: found no images in {root!r}. It looks for files that end in "
                f"{', '.join(lister.extensions)}; set extensions= for others."
            )
        if loose:
            _warn(f"{len(loose)} images, such as {loose[0]!r}, are in no class folder: left out")
        return _Listing(paths, labels, numbers, lister.ignored + loose)

    def _number(self, folders: list[str]) -> Mapping[str, int]:
        given = vars(self)["classes"] or folders
        numbers = given if isinstance(given, Mapping) else {n: i for i, n in enumerate(given)}
        missing, unnamed = sorted(numbers.keys() - folders), sorted(folders - numbers.keys())
        if missing and unnamed:  # more likely a slip than a choice
            raise ParameterError(
                f"ImageFolder: {self.root!r} has no folder for the classes {brief(missing)}, but "
                f"has {brief(unnamed)}.{suggest(missing[0], unnamed)}"
            )
        if missing:
            _warn(f"{self.root!r} has no folder for the classes {brief(missing)}")
        return numbers


def _warn(text: str) -> None:
    warnings.warn(f"ImageFolder: {text}", stacklevel=6)
