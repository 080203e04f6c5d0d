"""Finds a table's separator, header and columns, and yields its rows."""

import csv
import json
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any, TextIO

from pixelmill.dataset.sources.source import warn
from pixelmill.transforms.errors import DataError, brief, suggest

# The usual names of each column, in letters and digits alone. An earlier group wins.
_USUAL = {
    "image": (
        (
            "image",
            "img",
            "file",
            "filename",
            "path",
            "filepath",
            "imagepath",
            "imagefile",
            "imgpath",
        ),
        ("images", "imagename", "imagefilename", "imgname", "fname", "photo", "picture", "imageid"),
        ("name", "id"),
    ),
    "label": (
        ("label", "labels"),
        ("class", "classname", "category", "target"),
        ("classid", "labelid", "categoryid", "labelname", "classes"),
    ),
}
_HEAD_LINES = 50

# A line number, and the image's name followed by the label cells, or what is wrong with the row.
Row = tuple[int, list[Any] | str]


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


class Rows:
    """The rows of a table whose columns `image` and `labels` are named, or None if usual."""

    def __init__(
        self,
        file: TextIO,
        image: str | None,
        labels: Sequence[str] | None,
        is_file: Callable[[str], bool],
    ) -> None:
        self._file, self._image, self._labels, self._is_file = file, image, labels, is_file
        self.separator = ""

    def __iter__(self) -> Iterator[Row]:
        head = list(islice(self._file, _HEAD_LINES))
        self._file.seek(0)
        if re.match(r"\s*\[\s*[{\[]", "".join(head)):
            raise self._error("it is one JSON array; write JSON Lines, with one object a line")
        is_json = any(line.lstrip().startswith('{"') for line in head[:3])
        return (
            self._records() if is_json or "".join(head).lstrip()[:1] == "{" else self._cells(head)
        )

    def _records(self) -> Iterator[Row]:
        keys: list[str] = []
        for line, text in enumerate(self._file, 1):
            if text.isspace():
                continue
            try:
                record = {key.strip().casefold(): value for key, value in json.loads(text).items()}
            except (ValueError, AttributeError, RecursionError) as error:
                raise self._error(f"line {line} is not one JSON object: {error}") from None
            if not keys:
                keys = [list(record)[at] for at in self._columns(list(record))]
            elif len(keys) == 1 and self._labels is None and self._find(list(record), "label"):
                raise self._error(f"line {line} has a label, and the first record has none")
            yield line, [record.get(key) for key in keys]

    def _cells(self, head: list[str]) -> Iterator[Row]:
        _, start, header, self.separator = max(self._header(head, mark) for mark in ";\t,")
        if not header:
            shown = brief([line.strip() for line in head if line.strip()][:3])
            wanted = (
                repr(self._image) if self._image else "such as 'image' or 'file' (or set image=)"
            )
            raise self._error(
                f"found no header with a column {wanted}, parted by commas, semicolons or tabs. "
                f"It starts {shown}"
            )
        columns, width, end = self._columns(header), len(header), start
        reader = csv.reader(
            islice(self._file, start, None),
            delimiter=self.separator,
            skipinitialspace=True,
            strict=True,
        )
        try:
            for cells in reader:
                line, end = end + 1, start + reader.line_num
                if not "".join(cells).strip() or cells == header:
                    continue
                if len(cells) > width and "".join(cells[width:]).strip():
                    yield (
                        line,
                        f"it has {len(cells)} cells for {width} columns; quote {self.separator!r}",
                    )
                else:
                    cells += [""] * (width - len(cells))
                    yield line, [cells[at] for at in columns]
        except csv.Error as error:
            raise self._error(
                f"line {end + 1}: a quote is misplaced or unclosed ({error})"
            ) from None

    def _header(self, head: list[str], mark: str) -> tuple[tuple[int, ...], int, list[str], str]:
        """Return how well the separator `mark` fits, the header's line, its cells, and `mark`."""
        found: list[tuple[tuple[int, ...], int, list[str], str]] = [((0,), 0, [], mark)]
        titled = False
        for line, text in enumerate(head, 1):
            cells = next(csv.reader([text[:100_000]], delimiter=mark, skipinitialspace=True), [])
            while cells and not cells[-1].strip():
                cells.pop()
            if any(map(self._is_file, cells)):  # the data starts, so the nearest header is best
                if not titled and len(cells) < 3 and self._is_file(cells[0]) and not self._image:
                    return (1, len(cells)), 0, ["image", "label"][: len(cells)], mark
                return max(found)
            titled = titled or bool(cells)
            if self._find(cells, "image"):
                found.append(
                    ((2 + bool(self._find(cells, "label")), len(cells)), line, cells, mark)
                )
        return max(found, key=lambda candidate: candidate[0])

    def _find(self, header: list[str], role: str, name: str | None = None) -> list[int]:
        """Return the places of the columns that best match `name`, or else the role's names."""
        name = name or (self._image if role == "image" else next(iter(self._labels or ()), None))
        if exact := [at for at, cell in enumerate(header) if cell.strip() == name]:
            return exact
        for group in [(_plain(name),)] if name else _USUAL[role]:
            if found := [at for at, cell in enumerate(header) if _plain(cell) in group]:
                return found
        return []

    def _columns(self, header: list[str]) -> list[int]:
        labels: Sequence[str | None] = self._labels or ()
        if self._labels is None and self._find(header, "label"):
            labels = [None]
        elif self._labels is None and len(header) > 1:
            warn(
                f"Table: {self._file.name!r} has no usual label column among {brief(header)}. "
                "Name one with label=, or say that there is none with label=[]."
            )
        columns = []
        for role, name in [("image", self._image), *(("label", name) for name in labels)]:
            found = self._find(header, role, name)
            if len(found) > 1:
                names = [header[at] for at in found]
                raise self._error(f"any of {names} could be the {role}; choose with {role}=")
            if not found:
                raise self._error(
                    f"it has no column {name or role!r} among {header}; set {role}=."
                    f"{suggest(name or role, header)}"
                )
            columns += found
        return columns

    def _error(self, cause: str) -> DataError:
        return DataError(cause, path=self._file.name)
