"""The files that `run` writes, a batch at a time."""

import json
import os
import re
from pathlib import Path, PurePath
from typing import Any, Self
from urllib.parse import quote

import numpy as np

from pixelmill import transforms as T
from pixelmill.inputs import on_cpu

PATHS = "paths.txt"
# A leading quote, control characters, line breaks, and bytes that are not UTF-8.
_MISREAD = re.compile(r'^"|[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]')


class Writer:
    """Writes a column as JSON Lines."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("xb")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._file.close()

    def write(self, column: Any, batch: dict[str, Any]) -> None:
        """Add one batch's column."""
        self._file.writelines(f"{self._line(value)}\n".encode() for value in column)

    def _line(self, value: Any) -> str:
        return json.dumps(value, default=_plain)


class PathWriter(Writer):
    """Writes a path on each line. One that could be misread is written as a JSON string."""

    def _line(self, value: Any) -> str:
        path = str(value)
        return json.dumps(path) if _MISREAD.search(path) else path


class ArrayWriter(Writer):
    """Writes a column as one `.npy` file, which holds no rows until it is closed."""

    def __init__(self, path: Path, first: Any) -> None:
        super().__init__(path)
        self._name, self._form, self._rows = path.stem, (first.shape[1:], first.dtype), 0
        self._write_header()

    def __exit__(self, *error: object) -> None:
        with self._file:
            self._file.seek(0)
            self._write_header()

    def write(self, column: Any, batch: dict[str, Any]) -> None:
        column = np.ascontiguousarray(on_cpu(column))
        if (column.shape[1:], column.dtype) != self._form:
            raise T.SpecError(
                f"run: {self._name} is {self._form[1]} {self._form[0]} at first, and "
                f"{column.dtype} {column.shape[1:]} from sample {self._rows}. Give every sample "
                "one shape, for example with Resize((height, width)), or write image files."
            )
        self._file.write(column.data)
        self._rows += len(column)

    def _write_header(self) -> None:
        # NumPy leaves room in a header for the first axis to grow.
        shape, dtype = self._form
        header = {"descr": dtype.str, "fortran_order": False, "shape": (self._rows, *shape)}
        np.lib.format.write_array_header_1_0(self._file, header)


class ImageWriter(Writer):
    """Writes each encoded image where its source lies under `root`, and lists the files."""

    def __init__(self, folder: Path, name: str, ending: str, root: Path, target: Path) -> None:
        super().__init__(folder / f"{_file_name(name)}.jsonl")
        self._folder, self._root, self._target = folder, root, target
        self._below = PurePath("" if name == "image" else _file_name(name))
        self._ending, self._count = "png" if name == "mask" else ending, 0

    def write(self, column: Any, batch: dict[str, Any]) -> None:
        for row, data in enumerate(column):
            name = self._place(batch, row)
            (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self._folder / name).write_bytes(data)
            super().write([name.as_posix()], batch)
            self._count += 1

    def _place(self, batch: dict[str, Any], row: int) -> PurePath:
        source = Path(os.path.abspath(batch["path"][row])) if "path" in batch else None
        if source and source.resolve().is_relative_to(self._target):
            raise T.ParameterError(
                f"run: the output folder holds the source {source}, which its image files could "
                "overwrite. Choose another folder."
            )
        if "key" in batch:
            stem = PurePath(batch["key"][row])
        elif source:
            inside = source.is_relative_to(self._root)
            stem = (source.relative_to(self._root) if inside else source).with_suffix("")
        else:
            stem = PurePath(f"{self._count:08}")
        # Names come from users' files, and must not lead out of the folder.
        parts = [part for part in stem.parts if part not in (stem.anchor, "..")] or ["_"]
        name = self._below.joinpath(*parts[:-1], f"{parts[-1]}.{self._ending}")
        while (self._folder / name).exists():  # as from a.jpg and a.png
            name = name.with_stem(f"{name.stem}-{self._count}")
        return name


def writer_for(folder: Path, name: str, first: Any) -> Writer:
    """Return the writer for a column, given its first batch."""
    if name == "path":
        return PathWriter(folder / PATHS)
    if isinstance(first, list):
        return Writer(folder / f"{_file_name(name)}.jsonl")
    return ArrayWriter(folder / f"{_file_name(name)}.npy", np.asarray(on_cpu(first)))


def _file_name(column: str) -> str:
    return quote(column, safe=" ").replace(".", "%2E") or "_"


def _plain(value: Any) -> Any:
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    if not hasattr(value, "tolist"):
        raise T.ParameterError(f"run: cannot write a column of {type(value).__name__}")
    return value.tolist()
