"""Reads the `metadata.csv`, `.jsonl` or `.parquet` of a Hugging Face image folder."""

import csv
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from pixelmill.dataset import storage
from pixelmill.dataset.sources.table_quotes import cells_of_any_length
from pixelmill.dataset.sources.text import open_text
from pixelmill.transforms.core.errors import DataError, raise_if_machine_fault
from pixelmill.transforms.core.extras import require

# A row's place in its file, and its columns or else why it has none.
Record = tuple[str, dict[str, Any] | str]

# The types that a CSV column is tried as, in this order, and what stands for a gap in one.
_TYPES: tuple[tuple[re.Pattern[str], Callable[[str], Any]], ...] = (
    (re.compile(r"[-+]?[0-9]{1,19}"), int),
    (re.compile(r"[-+]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?|inf)", re.I), float),
    (re.compile(r"true|false", re.I), lambda text: text.lower() == "true"),
)
_GAPS = frozenset(("", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "None", "<NA>"))


def read_metadata(location: str) -> Iterator[Record]:
    """Yield the rows of a metadata file."""
    readers = {"csv": _csv, "jsonl": _json_lines, "parquet": _parquet}
    return readers[location.rpartition(".")[2]](location)


def _json_lines(location: str) -> Iterator[Record]:
    with open_text(location) as file:
        for number, line in enumerate(file, 1):
            try:
                record = json.loads(line) if line.strip() else None
            except ValueError as error:
                yield f"line {number}", f"it is not JSON: {error}"
                continue
            if line.strip():
                yield f"line {number}", record if isinstance(record, dict) else "it is no object"


def _csv(location: str) -> Iterator[Record]:
    with open_text(location) as file:
        reader = csv.reader(file, strict=True)
        try:
            with cells_of_any_length():
                rows = [(reader.line_num, cells) for cells in reader if any(map(str.strip, cells))]
        except csv.Error as error:
            place = storage.shown(location)
            raise DataError(f"line {reader.line_num}: {error}", path=place) from error
    names = _distinct([name.strip() for _, header in rows[:1] for name in header])
    whole = [cells for _, cells in rows[1:] if len(cells) == len(names)]
    columns = [_typed(name, [cells[n] for cells in whole]) for n, name in enumerate(names)]
    values = zip(*columns, strict=True)
    for number, cells in rows[1:]:
        if len(cells) == len(names):
            yield f"line {number}", dict(zip(names, next(values), strict=True))
        else:
            yield f"line {number}", f"it has {len(cells)} cells, for {len(names)} columns"


def _distinct(header: list[str]) -> list[str]:
    """Name the columns whose header is empty or repeated, as `datasets` does: "text.1"."""
    names: dict[str, None] = {}
    taken, repeats = set(header), Counter[str]()
    for number, given in enumerate(header):
        name = stem = given or f"Unnamed: {number}"
        while name in names or (name != given and name in taken):
            repeats[stem] += 1
            name = f"{stem}.{repeats[stem]}"
        names[name] = None
    return list(names)


def _typed(name: str, cells: list[str]) -> list[Any]:
    """Return a CSV column as numbers or booleans if all of it is, as `datasets` does."""
    given = set(map(str.strip, cells)) - _GAPS
    for pattern, convert in () if name.endswith("file_name") else _TYPES:
        if all(map(pattern.fullmatch, given)):
            return [None if cell in _GAPS else convert(cell) for cell in map(str.strip, cells)]
    return [cell or None for cell in cells]


def _parquet(location: str) -> Iterator[Record]:
    require("pyarrow", "parquet", f"HuggingFace, to read {storage.shown(location)!r},")
    from pixelmill.dataset.sources.parquet_file import ParquetFile

    try:
        status = storage.status(location)
    except OSError as error:
        raise_if_machine_fault(error)
        raise DataError(f"cannot read the file: {error.strerror}", path=location) from error
    for number, record in enumerate(ParquetFile(location, status).records()):
        yield f"row {number}", record
