"""The further columns of a table that `columns=` asks for, such as captions."""

import json
import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from pixelmill.dataset.sources.packed import PackedText
from pixelmill.dataset.sources.text import quoted

# With a leading zero, or too long for int64, digits are an id and stay text.
_WHOLE = re.compile(r"\s*-?(?:0|[1-9]\d{0,17})\s*", re.ASCII)
_NUMBER = re.compile(
    r"\s*(?:-?(?:(?:0|[1-9]\d{0,17})(?:\.\d*)?|\.\d+)(?:e[-+]?\d+)?|nan|-?inf(?:inity)?)\s*",
    re.ASCII | re.I,
)
_THOUSANDS = re.compile(r"\s*-?[1-9]\d{0,2}\.\d{3}\s*", re.ASCII)


class ExtraColumn:
    """One column's cells. They all get one type, so that any samples can share a batch."""

    def __init__(self, from_json: bool, decimal_comma: bool) -> None:
        self.cells = PackedText()
        self._from_json, self._decimal_comma = from_json, decimal_comma
        self._kinds: set[type | None] = set()
        # Whether any list of numbers holds a fraction.
        self._has_fractions = False
        # Why the type may be a surprise. It reads after the column's name.
        self.doubt = ""

    def extend(self, cells: Sequence[Any]) -> None:
        """Add the cells of the next rows."""
        if self._from_json:
            self._kinds.update(None if cell is None else type(cell) for cell in cells)
            self._has_fractions |= any(float in map(type, _numbers_in(cell)) for cell in cells)
            self.cells.extend([json.dumps(cell, ensure_ascii=False) for cell in cells])
            return
        # A list parted by spaces gives a run of numbers as a list.
        texts = [cell if isinstance(cell, str) else " ".join(cell) for cell in cells]
        if str not in self._kinds:
            self._classify(texts)
        self.cells.extend(texts)

    def __getitem__(self, row: int) -> Any:
        cell, kinds = self.cells[row], self._kinds - {None}
        value = json.loads(cell) if self._from_json else cell
        if self._kinds == {int}:
            return int(value)
        if kinds and kinds <= {int, float}:
            text = "" if value is None else self._with_point(cell)
            return float(text) if text.strip() else math.nan
        if kinds <= {str}:
            return value or ""
        if not _numbers_in(value):
            return value
        return np.array(value, np.float32 if self._has_fractions else np.int64)

    def take(self, rows: range) -> list[Any]:
        """Return the values of many rows."""
        if self._kinds == {int}:
            return list(map(int, self.cells.take(list(rows))))
        return [self[row] for row in rows]

    def _classify(self, texts: list[str]) -> None:
        kinds = list(map(self._kind_of, texts))
        counts, earlier = Counter(kinds), len(self.cells) * bool(self._kinds - {None})
        self._kinds.update(counts)
        if counts[str]:
            word = texts[kinds.index(str)]
            if earlier + counts[int] + counts[float] > counts[str] and not word.strip().isdigit():
                self.doubt = f"gives text, since among its numbers is {quoted(word)}"
        elif self._decimal_comma and not self.doubt:
            dotted = [text for text in texts if "." in text]
            if dotted and all(map(_THOUSANDS.fullmatch, dotted)):
                self.doubt = f"has {dotted[0]!r}, whose point is read as a decimal point"

    def _kind_of(self, cell: str) -> type | None:
        if _WHOLE.fullmatch(cell):
            return int
        if not cell.strip():
            return None
        return float if _NUMBER.fullmatch(self._with_point(cell)) else str

    def _with_point(self, cell: str) -> str:
        return cell.replace(",", ".") if self._decimal_comma else cell


def _numbers_in(cell: Any) -> list[Any]:
    """Return the numbers of a list, or of equally long lists, if an array can hold them."""
    if not isinstance(cell, list):
        return []
    rows = [item for item in cell if isinstance(item, list)]
    even = len(rows) == len(cell) and len(set(map(len, rows))) == 1
    values = [value for row in rows for value in row] if even else cell
    are_numbers = values and set(map(type, values)) <= {int, float}
    return [] if not are_numbers or max(map(abs, values)) >= 2**63 else values
