"""The rows of a table, as samples."""

import copy
import json
import re
from array import array
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

import numpy as np

from pixelmill.dataset import storage
from pixelmill.dataset.sources.classes import number_classes, to_name
from pixelmill.dataset.sources.flaws import NO_LABELS
from pixelmill.dataset.sources.listing import HEIC_EXTENSIONS, IMAGE_EXTENSIONS, Finder, is_image
from pixelmill.dataset.sources.named_images import NamedImages
from pixelmill.dataset.sources.paths import Fence, list_bucket
from pixelmill.dataset.sources.table_columns import Wanted
from pixelmill.dataset.sources.table_extras import ExtraColumn
from pixelmill.dataset.sources.table_labels import Labels
from pixelmill.dataset.sources.table_rows import Block, Rows
from pixelmill.dataset.sources.table_tags import TagVectors
from pixelmill.dataset.sources.text import (
    MalformedError,
    open_text,
    quoted,
    to_flag,
    to_path,
)
from pixelmill.transforms.codecs.file import File, Ranged
from pixelmill.transforms.core.errors import DataError, brief, warn

_LONGEST_ENDING = max(map(len, IMAGE_EXTENSIONS))
_MOST_BLANKS = 10_000_000


class _Listed(File):
    """A file that, if missing, is sought in other spellings, and says which line lists it."""

    __slots__ = ("_file", "_row", "_table")

    def __init__(self, table: "Entries", row: int) -> None:
        self._file, self._table, self._row = table.image(row), table, row
        self.path = self._file.path

    def __reduce__(self) -> tuple[Any, ...]:
        return copy.copy, (self._file,)

    def announce(self) -> None:
        self._file.announce()

    def ranged(self) -> Ranged | None:
        with suppress(DataError):  # `read` seeks it further, and says what is wrong
            return self._file.ranged()
        return None

    def read(self) -> bytes:
        try:
            return self._file.read()
        except DataError as error:
            missing = isinstance(error.__cause__, FileNotFoundError)
            if missing and (found := self._table.respelt(self._row)):
                return storage.file(found).read()
            cause = f"{error.cause}. It is listed in {self._table.place(self._row)}"
            raise DataError(cause, path=self.path) from error.__cause__


class _Codes(dict[str, int]):
    """Numbers texts as they come."""

    def __missing__(self, text: str) -> int:
        return self.setdefault(text, len(self))


class Entries(NamedImages):
    """Label cells are kept as codes for their distinct texts, which get a meaning at the end."""

    def __init__(self, root: str, file: str, tag_separator: str | None, urls: bool) -> None:
        super().__init__(root, Fence(file, root, urls=urls))
        self._file, self._finder = file, Finder(root, self.fence)
        self._listable = storage.can_list(root)
        self._codes, self._texts = array("i"), _Codes({"": 0})
        self._width, self._vector, self._unit = 0, False, "line"
        self._tag_separator = tag_separator
        self._tags: TagVectors | None = None
        self._extras: dict[str, ExtraColumn] = {}
        # The rows from which line numbers are further ahead, and by how much.
        self._jumps, self._ahead = array("q"), array("q")

    def place(self, row: int) -> str:
        """Return the file and line of a row."""
        number = row + self._ahead[bisect_right(self._jumps, row) - 1]
        return f"{self._file}, {self._unit} {number}"

    def respelt(self, row: int) -> str:
        """Return the location of a row's image if it is spelt otherwise there, or else ""."""
        name = self.names[row]
        found = name if storage.is_url(name) else self._finder.respell(name)
        return "" if found == name else self.fence.join(self.root, found) or ""

    def read(self, wanted: Wanted, vector: bool, classes: Mapping[str, int]) -> None:
        """Fill the index."""
        self._vector = vector
        with open_text(self._file) as file:
            list_bucket(self.root)
            rows = Rows(file, wanted, self._finder, self._is_file, self)
            blocks = rows.blocks()
            self._unit, flags = rows.unit, list(map(to_name, rows.flags))
            if flags:
                self._tag_separator = ","
                classes = classes or number_classes(list(dict.fromkeys(flags)))
            for block in blocks:
                if block.lines:
                    self._note_lines(block.lines)
                    self._take_extras(block, wanted.extras, rows.separator)
                    block = _as_tags(block, flags) if flags else block
                    if not self._add_at_once(block):
                        self._add_each(block)
        if not self.names:
            raise DataError("the table has no rows", path=self._file)
        self._finder = Finder(self.root, self.fence)
        if not self.remote and b"://" in self.names.buffers[0]:
            urls = filter(self.fence.fetches, map(self.names.__getitem__, range(len(self))))
            self.remote = storage.shown(next(urls, ""))
        self._fill_to(len(self.names))
        if self._width:
            self._interpret(classes, rows)

    def _note_lines(self, lines: Sequence[int]) -> None:
        unbroken = lines[-1] - lines[0] < len(lines)
        for row, line in enumerate(lines[:1] if unbroken else lines, len(self.names)):
            if not row or self._ahead[-1] != line - row:
                self._jumps.append(row)
                self._ahead.append(line - row)

    def warn_of_extras(self, file: str) -> None:
        """Warn of further columns whose numbers may not be read as they were meant."""
        for name, column in self._extras.items():
            if column.doubt:
                warn(f"Table: in {file!r}, the column {name!r} {column.doubt}")

    def _take_extras(self, block: Block, names: Sequence[str], separator: str) -> None:
        """Move the further columns out of a block. Only JSON has no separator."""
        first = len(block.columns) - len(names)
        for name, cells in zip(names, block.columns[first:], strict=True):
            if name not in self._extras:
                self._extras[name] = ExtraColumn(not separator, decimal_comma=separator == ";")
            self._extras[name].extend(cells)
        del block.columns[first:]

    def _add_at_once(self, block: Block) -> bool:
        """Add a block as `_add_each` would, and say so, unless some row needs a closer look."""
        names, *labels = block.columns
        cells = (
            labels[0] if len(labels) == 1 else list(chain.from_iterable(zip(*labels, strict=True)))
        )
        kinds = set(map(type, cells))
        if block.faults or set(map(type, names)) != {str} or not kinds <= {str, int, float}:
            return False
        names = list(map(str.strip, names))
        if "\\" in "".join(names):
            names = list(map(to_path, names))
        endings = {name[-_LONGEST_ENDING:] for name in names}
        if not all(map(is_image, endings)) or self._width not in (0, len(labels)):
            return False
        self._width = len(labels)
        self._fill_to(len(self.names))
        texts = cells if kinds == {str} else map(str, cells)
        self._codes.fromlist(list(map(self._texts.__getitem__, texts)))
        self.names.extend(names)
        return True

    def _add_each(self, block: Block) -> None:
        for line, cell, *labels in zip(block.lines, *block.columns, strict=True):
            row, name = len(self.names), ""
            try:
                if line in block.faults:
                    raise MalformedError(block.faults[line])
                name = self._name(cell)
                self._label(row, labels)
            except MalformedError as error:
                self.fault(row, self.place(row), error)
            self.names.append(name)

    def _fill_to(self, row: int) -> None:
        """Give codes to the malformed rows before `row`."""
        if (blanks := row * self._width - len(self._codes)) and (
            len(self.faults) * (self._width - 1) > _MOST_BLANKS
        ):
            first = self.faults[min(self.faults)]
            raise DataError(f"{len(self.faults):,} rows are malformed. The first is {first}")
        self._codes.extend([0] * blanks)

    def _is_file(self, cell: str) -> bool:
        name = to_path(cell)
        if self.fence.fetches(name):
            return not re.search("[,;\t]", name)
        if is_image(name) or name.lower().endswith(HEIC_EXTENSIONS):
            return not re.search("[,;\t]", name) or (self._listable and self._finder.is_file(name))
        return bool(name and self._finder.find(name))

    def _name(self, cell: Any) -> str:
        name = to_path(str(cell)) if type(cell) in (str, int) else ""
        if is_image(name) or self.fence.fetches(name):
            return name
        found = self._finder.find(name)
        # A footer, such as a row of totals, must not add a class.
        odd = self.names and is_image(self.names[0]) and "." not in name and not name.isdigit()
        if not name or (odd and not found and not self._finder.is_file(name)):
            raise MalformedError(f"{quoted(cell)} names no image")
        return found or name

    def _label(self, row: int, cells: list[Any]) -> None:
        if self._tag_separator and isinstance(cells[0], list | dict):
            cells = [json.dumps(cells[0], ensure_ascii=False)]
        if len(cells) == 1 and isinstance(cells[0], list):
            if not cells[0]:
                raise MalformedError("its label is empty")
            cells, self._vector = cells[0], True
        self._width = self._width or len(cells)
        if len(cells) != self._width:
            raise MalformedError(f"it has {len(cells)} labels, and the first row {self._width}")
        self._fill_to(row)
        for cell in cells:
            if isinstance(cell, list | dict):
                cure = ". For several tags, pass tag_separator=" * ("choices" in cell)
                raise MalformedError(f"a label must be a number or text; got {brief(cell)}{cure}")
            text = "" if cell is None else str(int(cell) if type(cell) is bool else cell)
            self._codes.append(self._texts[text])

    def _interpret(self, classes: Mapping[str, int], rows: Rows) -> None:
        texts, codes = list(self._texts), np.asarray(self._codes)
        labels = Labels(texts, codes, classes, self._file, lambda at: self.place(at // self._width))
        if self._tag_separator:
            self._tags = labels.tags(self._tag_separator)
        else:
            self._values = labels.values(rows.separator, self._vector, plural=rows.plural)
        self.numbers = labels.numbers
        for at in np.flatnonzero(np.isin(codes, list(labels.wrong))).tolist():
            self.fault(at // self._width, self.place(at // self._width), labels.wrong[codes[at]])
        if self._tags is not None:
            for row in np.flatnonzero(self._tags.counts[codes] == 0).tolist():
                if row not in self.faults:
                    self.note(NO_LABELS, self.place(row))
        self._texts.clear()

    def columns(self, row: int, path: str) -> dict[str, Any]:
        columns: dict[str, Any] = {"image": _Listed(self, row)}
        if self._tags is not None:
            columns["label"] = self._tags[self._codes[row]]
        elif self._width and self._vector:
            columns["label"] = self._values[
                self._codes[row * self._width : (row + 1) * self._width]
            ]
        elif self._width:
            value = self._values[self._codes[row]]
            columns["label"] = int(value) if isinstance(value, np.integer) else value
        return columns | {name: cells[row] for name, cells in self._extras.items()}

    def values_in(self, name: str, rows: range) -> Sequence[Any]:
        extra = self._extras.get(name)
        return super().values_in(name, rows) if extra is None else extra.take(rows)

    def identity(self) -> Sequence[Any]:
        extras = [buffer for extra in self._extras.values() for buffer in extra.cells.buffers]
        if self._tags is not None:
            return self._codes, *self._tags.buffers, *extras
        return (self._codes, self._values, *extras) if self._width else extras


def _as_tags(block: Block, classes: Sequence[str]) -> Block:
    """Turn a column of 0 or 1 for each class into one column that lists the classes with a 1."""
    names, *columns = block.columns
    rows, faults = list(zip(*columns, strict=True)), dict(block.faults)
    texts: dict[tuple[str, ...], str] = {}
    for line, row in zip(block.lines, rows, strict=True):
        try:
            if row not in texts:
                if not all(map(str.strip, row)):
                    raise MalformedError("the cell of a class is empty, and must be 0 or 1")
                pairs = zip(classes, row, strict=True)
                texts[row] = json.dumps(
                    [name for name, cell in pairs if to_flag(cell, brief(name))]
                )
        except MalformedError as error:
            faults.setdefault(line, error.cause)
    return Block(block.lines, [names, [texts.get(row, "") for row in rows]], faults)
