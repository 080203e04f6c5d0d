"""The arrays and lists that `run` writes, a batch at a time."""

import json
import re
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from datetime import date, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote, unquote
from uuid import UUID

import numpy as np

from pixelmill import transforms as T
from pixelmill.chains import on_cpu
from pixelmill.outputs import PATHS

# A leading quote, control characters, line breaks, and bytes that are not UTF-8.
_MISREAD = re.compile(r'^"|[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]')


class Writer:
    """Writes a column as JSON Lines."""

    def __init__(self, path: Path) -> None:
        self._path, self._name = path, unquote(path.stem)
        self._file = path.open("xb")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._file.close()

    def write(self, column: Any, batch: dict[str, Any]) -> None:
        """Add one batch's column."""
        self._file.writelines(f"{self._line(value)}\n".encode() for value in column)

    def _line(self, value: Any) -> str:
        return json.dumps(value, default=self._plain)

    def _plain(self, value: Any) -> Any:
        if isinstance(value, bytes):
            return value.decode(errors="surrogateescape")
        if isinstance(value, date | time):
            return value.isoformat()
        if isinstance(value, timedelta):
            return value.total_seconds()
        if isinstance(value, Decimal | UUID):
            return str(value)
        if not hasattr(value, "tolist"):
            raise T.ParameterError(
                f"run: cannot write a column of {type(value).__name__}, as {self._name!r} is. "
                "Convert it with map(), or keep only the others with select()."
            )
        return value.tolist()


class PathWriter(Writer):
    """Writes a path on each line. One that could be misread is written as a JSON string."""

    def _line(self, value: Any) -> str:
        path = str(value)
        if path.startswith(("=", "+", "-", "@")):  # a spreadsheet would take it for a formula
            path = f"./{path}"
        return json.dumps(path) if _MISREAD.search(path) else path


class ArrayWriter(Writer):
    """Writes a column as one `.npy` file, which holds no rows until it is closed.

    Single numbers become JSON Lines if a later batch has a null or another dtype.
    """

    def __init__(self, path: Path, first: Any) -> None:
        super().__init__(path)
        self._form, self._rows, self._in_lines = (first.shape[1:], first.dtype), 0, False
        self._write_header()

    def __exit__(self, *error: object) -> None:
        with self._file:
            if not self._in_lines:
                self._file.seek(0)
                self._write_header()

    def write(self, column: Any, batch: dict[str, Any]) -> None:
        column, (shape, dtype) = on_cpu(column), self._form
        if not (shape or self._in_lines) and (isinstance(column, list) or column.dtype != dtype):
            self._turn_to_lines()
        if self._in_lines:
            super().write(column, batch)
            return
        column = np.ascontiguousarray(column)
        if (column.shape[1:], column.dtype) != self._form:
            raise T.SpecError(
                f"run: {self._name} is {self._form[1]} {self._form[0]} at first, and "
                f"{column.dtype} {column.shape[1:]} from sample {self._rows}. Give every sample "
                "one shape, for example with Resize((height, width)), or write image files."
            )
        self._file.write(column.data)
        self._rows += len(column)

    def _turn_to_lines(self) -> None:
        self.__exit__()
        self._in_lines = True
        self._file = self._path.with_suffix(".jsonl").open("xb")
        super().write(np.load(self._path), {})
        self._path.unlink()

    def _write_header(self) -> None:
        # NumPy leaves room in a header for the first axis to grow.
        shape, dtype = self._form
        header = {"descr": dtype.str, "fortran_order": False, "shape": (self._rows, *shape)}
        np.lib.format.write_array_header_1_0(self._file, header)


def write_batches(batches: Iterable[dict[str, Any]], choose: Callable[[str, Any], Writer]) -> int:
    """Write each column with the writer chosen by its first batch, and count the samples."""
    count = 0
    with ExitStack() as files:
        for batch in batches:
            if not count:
                writers = {
                    name: files.enter_context(choose(name, column))
                    for name, column in batch.items()
                }
            if batch.keys() != writers.keys():
                raise T.SpecError(
                    f"run: the columns are {list(writers)} at first, and {list(batch)} from "
                    f"sample {count}. Keep those that every sample has, with select()."
                )
            for name, column in batch.items():
                writers[name].write(column, batch)
            count += len(next(iter(batch.values()), ()))
    return count


def writer_for(folder: Path, name: str, first: Any) -> Writer:
    """Return the writer of an array, of the paths or of any other list."""
    if name == "path":
        return PathWriter(folder / PATHS)
    if isinstance(first, list):
        return Writer(folder / f"{file_name(name)}.jsonl")
    return ArrayWriter(folder / f"{file_name(name)}.npy", np.asarray(on_cpu(first)))


def file_name(column: str) -> str:
    """Return a column's name as that of a file, with no folder or ending in it."""
    return quote(column, safe=" ").replace(".", "%2E") or "_"
