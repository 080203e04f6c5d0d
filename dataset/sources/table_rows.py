"""Finds a table's separator, header and columns, and yields its rows in blocks."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from operator import itemgetter
from typing import Any, NamedTuple, TextIO

from pixelmill.dataset.sources.index import Index
from pixelmill.dataset.sources.listing import IMAGE_EXTENSIONS, Finder, is_image
from pixelmill.dataset.sources.table_columns import Wanted
from pixelmill.dataset.sources.table_json import Record, json_array, json_lines
from pixelmill.dataset.sources.table_quotes import Quotes, cells_of_any_length
from pixelmill.dataset.sources.text import MalformedError, is_comment, without_secrets
from pixelmill.transforms.core.errors import DataError, brief, warn

_HEAD_LINES = 50
# Work done by column is quick, and blocks this small stay in the CPU's cache.
_BLOCK_ROWS = 512
_ENDING = re.compile(rf"(?:{'|'.join(map(re.escape, IMAGE_EXTENSIONS))})\"?(?=\s)", re.IGNORECASE)
_NUMBERS = re.compile(r"(?:[-+]?+\d++(?:\.\d++)?+(?:\s++|$))++", re.ASCII)


class Block(NamedTuple):
    """Some rows: the line of each, the columns of names, labels and extras, and any faults."""

    lines: Sequence[int]
    columns: list[list[Any]]
    faults: dict[int, str]  # by line


def _pick(rows: Sequence[Sequence[Any]], columns: Sequence[int]) -> list[list[Any]]:
    return [list(map(itemgetter(at), rows)) for at in columns]


def _line_count(cells: list[str]) -> int:
    return 1 + "".join(cells).count("\n")


def _spaced(line: str) -> tuple[str, str]:
    """Split a line of a list into the name, which may hold spaces, and what follows it."""
    line = line.strip()
    if ends := [found.end() for found in _ENDING.finditer(line + " ")]:
        return line[: ends[-1]].strip('"'), line[ends[-1] :].strip()
    name, label = [*line.rsplit(None, 1), "", ""][:2]
    return name, label


class Rows:
    """The rows of a table. `index` counts the lines that are none."""

    def __init__(
        self,
        file: TextIO,
        wanted: Wanted,
        finder: Finder,
        is_file: Callable[[str], bool],
        index: Index,
    ) -> None:
        self._file, self._wanted, self._is_file, self._index = file, wanted, is_file, index
        self._finder, self.separator = finder, ""
        # What the numbers of a block count.
        self.unit = "line"
        # The class of each label column, if they hold 0 or 1.
        self.flags: list[str] = []
        # Whether the label column has a name such as "labels".
        self.plural = False

    def blocks(self) -> Iterator[Block]:
        """Find the table's form, and return its rows."""
        head = list(islice(self._file, _HEAD_LINES))
        self._file.seek(0)
        if re.match(r"\s*\[\s*[{\[]", "".join(head)):
            self.unit = "record"
            return self._records(enumerate(json_array(self._file), 1))
        is_json = any(line.lstrip().startswith('{"') for line in head[:3])
        if is_json or "".join(head).lstrip()[:1] == "{":
            return self._records(json_lines(self._file))
        _, start, header, self.separator = max(self._header(head, mark) for mark in ";\t,")
        if not header:
            return self._listed(head)
        sample = csv.reader((line[:100_000] for line in head[start:]), delimiter=self.separator)
        with cells_of_any_length():
            first_rows = [cells for cells in sample if "".join(cells).strip()]
        flags = self._wanted.flag_columns(header, first_rows) if start else []
        self.flags = [header[at] for at in flags]
        titles = [n for n, line in enumerate(head[: max(start - 1, 0)], 1) if line.strip()]
        self._note("lines above the header", titles)
        columns = self._wanted.columns(header, flags)
        last_label = header[columns[-1 - len(self._wanted.extras)]]
        self.plural = last_label.strip().lower().endswith(("labels", "tags", "classes"))
        return self._cells(start, header, columns)

    def _records(self, numbered: Iterator[tuple[int, Record]]) -> Iterator[Block]:
        keys: list[str] = []
        written: list[str] = []  # the last record's keys, which most often are the next one's too
        picked: list[Any] = []
        while records := list(islice(numbered, _BLOCK_ROWS)):
            rows = []
            for line, record in records:
                if not keys or list(record) != written:
                    written = list(record)
                    spelling = {key.strip().casefold(): key for key in written}
                    header = list(spelling)
                    keys = keys or self._keys(header, [one for _, one in records])
                    labels = len(keys) - 1 - len(self._wanted.extras)
                    unlabelled = not labels and self._wanted.labels is None
                    if unlabelled and self._wanted.find(header, "label"):
                        raise self._error(f"line {line} has a label, and the first record has none")
                    picked = list(map(spelling.get, keys))
                rows.append(tuple(map(record.get, picked)))
            yield Block([line for line, _ in records], _pick(rows, range(len(keys))), {})

    def _keys(self, header: list[str], records: Sequence[Record]) -> list[str]:
        """Return the wanted keys. An extra one that the first record lacks may be in the others."""
        others = list(dict.fromkeys(key.strip().casefold() for one in records for key in one))
        find = self._wanted.find
        lacking = [name for name in self._wanted.extras if not find(header, "columns", name)]
        header = header + [others[at] for name in lacking for at in find(others, "columns", name)]
        return [header[at] for at in self._wanted.columns(header)]

    def _listed(self, head: list[str]) -> Iterator[Block]:
        """Yield the rows of a list parted by spaces, as Caffe and its heirs write it."""
        texts = list(self._entries(enumerate(head, 1), count=False))
        start, first = texts[0] if texts else (0, "")
        header = first.split()
        named = len(header) > 1 and self._wanted.find(header, "image") == [0]
        if not named or any(map(is_image, header)):
            start, header = 0, ["image", "label"]
        pairs = [_spaced(text) for line, text in texts if line > start]
        # A name with other separators in it is a row of a table that has no header.
        if not pairs or not self._is_file(pairs[0][0]) or (self._wanted.image and not start):
            raise self._no_header(head)
        self.separator, columns = " ", self._wanted.columns(header)
        entries = self._entries(islice(enumerate(self._file, 1), start, None), count=True)
        while texts := list(islice(entries, _BLOCK_ROWS)):
            rows, faults = [], {}
            for line, text in texts:
                name, rest = _spaced(text)
                if len(header) > 2:
                    cells: list[Any] = rest.split()
                    if len(cells) != len(header) - 1:
                        faults[line] = f"it has {len(cells) + 1} cells for {len(header)} columns"
                else:
                    numbers = rest.split() if _NUMBERS.fullmatch(rest) else []
                    cells = [numbers if len(numbers) > 1 and not self._wanted.tags else rest]
                rows.append([name, *cells, *[""] * len(header)])
            yield Block([line for line, _ in texts], _pick(rows, columns), faults)

    def _entries(self, lines: Iterable[tuple[int, str]], count: bool) -> Iterator[tuple[int, str]]:
        for line, text in lines:
            if is_comment(text) and not self._finder.is_file(_spaced(text)[0]):
                self._note("comments", [line] * count)
            elif text.strip():
                yield line, text

    def _no_header(self, head: list[str]) -> DataError:
        shown = brief([without_secrets(line.strip()) for line in head if line.strip()][:3])
        image = self._wanted.image
        wanted = repr(image) if image else "such as 'image' or 'file' (or set image=)"
        return self._error(
            f"found no header with a column {wanted}, parted by commas, semicolons, tabs or "
            f"spaces. It starts {shown}"
        )

    def _cells(self, start: int, header: list[str], columns: list[int]) -> Iterator[Block]:
        strict = columns[: len(columns) - len(self._wanted.extras)]
        quotes, end = Quotes(self.separator, len(header), strict, self._is_file), start
        reader = csv.reader(
            quotes.mended(islice(self._file, start, None), start + 1),
            delimiter=self.separator,
            skipinitialspace=True,
            strict=True,
        )
        while True:
            rows: list[list[str]] = []
            try:
                with cells_of_any_length():
                    rows.extend(islice(reader, _BLOCK_ROWS))
            except MalformedError as error:
                raise self._error(error.cause) from None
            except csv.Error as error:
                line = end + 1 + sum(map(_line_count, rows))
                raise self._error(
                    f"line {line}: a quote is misplaced or unclosed ({error})"
                ) from None
            if not rows:
                break
            lines = range(end + 1, start + reader.line_num + 1)
            regular = len(lines) == len(rows) and set(map(len, rows)) == {len(header)}
            picked = _pick(rows, columns) if regular else []
            if picked and header[columns[0]] not in picked[0] and all(map(str.strip, picked[0])):
                yield Block(lines, picked, {})
            else:
                yield self._tidy(rows, lines[0], header, columns)
            end = lines[-1]
        self._report(quotes)

    def _report(self, quotes: Quotes) -> None:
        self._note("stray quotes", quotes.stray)
        self._note("lines inside a quoted cell that look like rows", quotes.swallowed)
        if quotes.swallowed:
            warn(
                f"Table: {len(quotes.swallowed):,} lines of {self._file.name!r}, from line "
                f"{quotes.swallowed[0]} on, look like rows but lie inside a quoted cell, and so "
                "are no samples. If they are rows, remove the quote that opens a cell above them."
            )

    def _note(self, flaw: str, lines: Iterable[int]) -> None:
        for line in lines:
            self._index.note(flaw, f"{self._file.name}, line {line}")

    def _tidy(self, rows: list[list[str]], at: int, header: list[str], columns: list[int]) -> Block:
        """Return rows that start at line `at`, less empty ones and repeats of the header."""
        lines, kept, faults, width = [], [], {}, len(header)
        for cells in rows:
            line, at = at, at + _line_count(cells)
            if cells == header or not "".join(cells).strip():
                if len(cells) > 1 or cells == header:  # a blank line is no row
                    self._note("repeated headers" if cells == header else "empty rows", [line])
                continue
            if len(cells) > width and "".join(cells[width:]).strip():
                faults[line] = (
                    f"it has {len(cells)} cells for {width} columns; quote {self.separator!r}"
                )
            lines.append(line)
            kept.append(cells + [""] * (width - len(cells)))
        return Block(lines, _pick(kept, columns), faults)

    def _header(self, head: list[str], mark: str) -> tuple[tuple[int, ...], int, list[str], str]:
        """Return how well the separator `mark` fits, the header's line, its cells, and `mark`."""
        found: list[tuple[tuple[int, ...], int, list[str], str]] = [((0,), 0, [], mark)]
        titled = False
        for line, text in enumerate(head, 1):
            cells = next(csv.reader([text[:100_000]], delimiter=mark, skipinitialspace=True), [])
            while cells and not cells[-1].strip():
                cells.pop()
            named = self._wanted.find(cells, "image")
            if self._is_data(cells, named if len(found) == 1 else []):  # the nearest header is best
                if (
                    not titled
                    and len(cells) < 3
                    and self._is_file(cells[0])
                    and not self._wanted.image
                ):
                    return (1, len(cells)), 0, ["image", "label"][: len(cells)], mark
                return max(found)
            titled = titled or bool(cells)
            if named:
                found.append(
                    ((2 + bool(self._wanted.find(cells, "label")), len(cells)), line, cells, mark)
                )
        return max(found, key=lambda candidate: candidate[0])

    def _is_data(self, cells: list[str], named: list[int]) -> bool:
        """Say whether a line lists a file. A header is none, though there be an image.jpg."""
        if named and not any(map(is_image, cells)):
            return 0 not in named and self._is_file(cells[0])
        return any(map(self._is_file, cells))

    def _error(self, cause: str) -> DataError:
        return DataError(cause, path=self._file.name)
