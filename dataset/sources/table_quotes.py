"""Reads delimited text whose cells may be huge, or may hold quotes that quote nothing."""

import csv
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain

from pixelmill.dataset.sources.text import MalformedError

_ID = re.compile(r"(?=\D*+\d)[\w/.-]++")
_LIMIT_LOCK = threading.Lock()


@contextmanager
def cells_of_any_length() -> Iterator[None]:
    """Lift the `csv` module's limit, which is the whole process's, for a moment."""
    with _LIMIT_LOCK:
        usual = csv.field_size_limit(2**31 - 1)
        try:
            yield
        finally:
            csv.field_size_limit(usual)


class Quotes:
    """Tells a quote that opens a cell from one that is only text, as in a caption.

    Many tools write tabs and never quote. Read as CSV, a cell of theirs that starts with a quote
    would swallow the rows up to the next quote.
    """

    def __init__(
        self, separator: str, width: int, columns: Sequence[int], is_file: Callable[[str], bool]
    ) -> None:
        self._separator, self._width, self._columns = separator, width, columns
        self._is_file = is_file
        opened = r' *+"[^"]*+(?:""[^"]*+)*+'
        cell = rf'(?:{opened}"|(?! *+")[^{separator}\n]*+)'
        self._cell = re.compile(cell)
        self._whole = re.compile(rf"{cell}(?:{separator}{cell})*+\n?")
        self._open = re.compile(rf"(?:{cell}{separator})*+{opened}")
        # The lines that had a stray quote, and those inside a quoted cell that read as rows.
        self.stray: list[int] = []
        self.swallowed: list[int] = []

    def mended(self, file: Iterable[str], first: int) -> Iterator[str]:
        """Yield the lines, with each stray quote made text. An image or label may have none."""
        lines, opening = iter(file), ""
        line = next(lines, "")
        for number, following in enumerate(chain(lines, [""]), first):
            if opening:
                if self._names_image(opening) and self._names_image(line):
                    self.swallowed.append(number)
                if not self._open.fullmatch('"' + line):
                    opening = ""
            elif '"' in line and not self._whole.fullmatch(line):
                is_open = self._open.fullmatch(line)
                # Between commas, an open quote may be right: there it is only doubted.
                ends = self._separator == "\t" and (not following or self._is_row(following))
                if self._is_row(line) and (ends or not is_open):
                    line = self._without_strays(line, number)
                elif is_open:
                    opening = line
            yield line
            line = following

    def _split(self, line: str) -> list[str]:
        return line.rstrip("\n").split(self._separator)

    def _names_image(self, line: str) -> bool:
        cells, at = self._split(line), self._columns[0]
        enough = len(cells) > max(*self._columns, min(self._width - 1, 1))
        if not enough:
            return False
        name = cells[at].strip(' "')
        # The folder of bare ids may not be known yet.
        return (len(cells) == self._width > 1 and bool(_ID.fullmatch(name))) or self._is_file(name)

    def _is_row(self, line: str) -> bool:
        return line.count(self._separator) == self._width - 1 and self._names_image(line)

    def _without_strays(self, line: str, number: int) -> str:
        cells = self._split(line)
        strays = {at for at, cell in enumerate(cells) if not self._cell.fullmatch(cell)}
        if not strays.isdisjoint(self._columns):
            raise MalformedError(f"line {number}: a quote is misplaced or unclosed")
        self.stray.append(number)
        for at in strays:
            cells[at] = '"' + cells[at].replace('"', '""') + '"'
        return self._separator.join(cells) + "\n"
