"""Tables that list image files."""

import os
from collections.abc import Sequence
from dataclasses import KW_ONLY
from typing import Annotated

from pixelmill.dataset import storage
from pixelmill.dataset.core.base import step
from pixelmill.dataset.sources.classes import Classes, ClassNames, number_classes
from pixelmill.dataset.sources.source import NUMBER, Source, file_columns
from pixelmill.dataset.sources.table_columns import Wanted
from pixelmill.dataset.sources.table_index import Entries
from pixelmill.dataset.sources.table_paths import Paths
from pixelmill.transforms.core.params import Late, PathText, Rule
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.core.spec import UNKNOWN, Spec

_Text = Annotated[str, Rule(bool, "not empty")]


@step("Table")
class Table(Source[Entries]):
    """The images that a table lists: JSON, or columns parted by commas, semicolons, tabs or spaces.

    Samples have `image`, `label`, `index` and `path`. Names are relative to `root`, by default the
    table's folder, and may lack their ending. `image` and `label` name the columns; left out, they
    are found by their usual names, in any letter case. Labels that are numbers stay numbers, and
    text is numbered in sorted order, or as `classes` says. A list of label columns gives a float32
    vector, and an empty list no label.

    With `tag_separator`, such as " " or "|", a label cell holds any number of tags, or a list of
    them. The label is then a float32 vector with a 1 for each, in the order of `classes`.

    Args:
        file: The table: a path, a place in a zip archive, or a URL.
        root: The folder that the names start from.
        image: The column of names.
        label: The column of labels, or a list of columns.
        classes: The class names in label order, or the label of each.
        tag_separator: What parts the tags in a label cell.
        columns: Further columns to give, such as captions. One that holds only numbers gives
            numbers, with NaN for an empty cell.
        urls: Whether a name that is a URL is fetched. If not, it stands for the file under `root`
            that it ends in.

    Example:
        data = ds.Table("captions.csv", label=[], columns=["caption"])
    """

    file: PathText
    root: PathText | None = None
    image: str | None = None
    label: str | Sequence[str] | None = None
    _: KW_ONLY
    classes: ClassNames = Classes()  # type: ignore[assignment]
    tag_separator: Late[_Text | None] = None
    columns: Late[_Text | Sequence[_Text] | None] = None
    urls: Late[bool] = False

    def validate(self) -> None:
        if self.tag_separator and isinstance(self.label, tuple) and len(self.label) != 1:
            self._refuse("label", "one column, if there is a tag_separator")
        if own := [name for name in self._extras if name in file_columns(**self._label_spec)]:
            self._refuse("columns", f"further columns, and samples have {own[0]!r} already")

    @property
    def sample_schema(self) -> Schema:
        return Schema(file_columns(**self._label_spec, **dict.fromkeys(self._extras, UNKNOWN)))

    @property
    def _extras(self) -> list[str]:
        names = [self.columns] if isinstance(self.columns, str) else self.columns or ()
        return list(dict.fromkeys(names))

    @property
    def _label_spec(self) -> dict[str, Spec]:
        if self.tag_separator:
            width = max(number_classes(self._given_classes).values(), default=-1) + 1
            return {"label": Spec((width or None,), "float32")}
        if not isinstance(self.label, tuple):
            return {"label": NUMBER if self._given_classes else UNKNOWN}
        return {"label": Spec((len(self.label),), "float32")} if self.label else {}

    def _scan(self) -> Entries:
        file = storage.locate(self.file)
        root = os.path.dirname(file) if self.root is None else storage.locate(self.root)
        index = Entries(root, file, self.tag_separator, self.urls)
        classes = number_classes(self._given_classes)
        labels = [self.label] if isinstance(self.label, str) else self.label
        tags = bool(self.tag_separator)
        # With `classes` alone, the specs have promised one number.
        wanted = Wanted(file, self.image, labels, tags, tags or not classes, self._extras)
        index.read(wanted, isinstance(self.label, tuple), classes)
        index.warn_of_extras(file)
        Paths(index, index.place).mend(file, may_guess_folder=self.root is None)
        return index
