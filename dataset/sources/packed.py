"""A long list of strings in little memory."""

from array import array
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np


class PackedText:
    """Strings kept in one buffer. With no object for each, forked workers share it uncopied."""

    def __init__(self, strings: Iterable[str] = ()) -> None:
        self._text = bytearray()
        self._ends = array("q", [0])
        for string in strings:
            self.append(string)

    def append(self, string: str) -> None:
        """Add a string, which may be a file name that is not valid Unicode."""
        self._text += string.encode(errors="surrogatepass")
        self._ends.append(len(self._text))

    def extend(self, strings: Sequence[str]) -> None:
        """Add many strings at once."""
        if not (joined := "".join(strings)).isascii():
            for string in strings:
                self.append(string)
            return
        lengths = np.fromiter(map(len, strings), np.int64, len(strings))
        self._ends.frombytes((lengths.cumsum() + len(self._text)).tobytes())
        self._text += joined.encode()

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __getitem__(self, row: int) -> str:
        return str(self._text[self._ends[row] : self._ends[row + 1]], "utf-8", "surrogatepass")

    def take(self, rows: list[int]) -> list[str]:
        """Return several of the strings."""
        text, ends = self._text, self._ends
        return [str(text[ends[row] : ends[row + 1]], "utf-8", "surrogatepass") for row in rows]

    @classmethod
    def over(cls, text: Any, ends: Any) -> "PackedText":
        """Return the strings in a copy of `buffers`, without another copy. None can be added."""
        packed = cls()
        vars(packed).update(_text=memoryview(text), _ends=memoryview(ends).cast("B").cast("q"))
        return packed

    @property
    def buffers(self) -> tuple[bytearray, "array[int]"]:
        """All that is held, for a digest."""
        return self._text, self._ends
