"""The sizes of a dataset's images: from its own columns or from headers, read once and kept."""

import hashlib
import os
from collections.abc import Callable, Sequence
from functools import cache
from numbers import Real
from typing import Any

import numpy as np

from pixelmill.dataset import storage
from pixelmill.dataset.core.base import Dataset
from pixelmill.dataset.core.epoch import Epoch
from pixelmill.dataset.core.request import Request, Rows
from pixelmill.dataset.core.stage import Stage
from pixelmill.dataset.order.headers import UNKNOWN_SIZE, StoredSize, size_of, span_of
from pixelmill.dataset.sources.source import Source, has_image_file
from pixelmill.dataset.stages.columns import require_columns
from pixelmill.transforms.core.errors import DataError, SpecError, brief, raise_if_machine_fault
from pixelmill.transforms.engine.batch import Batch

# Sizes are read and kept a block at a time: a killed run loses little, and ranks share the work.
_BLOCK = 4096
_BLOCKS_AT_ONCE = 4
# Raise it when a header comes to be read otherwise.
_FORMAT = 1
_SIDES = ("height", "width")


def stored_sizes(data: Dataset, column: str, rows: Rows, caller: str) -> Rows:
    """Return a `StoredSize` for each of some rows of a fixed dataset, as an (N, 3) array."""
    spec = data.sample_schema.columns.get(column)
    if spec and len(spec.shape or ()) > 1 and (spec := spec.as_image()).height and spec.width:
        return np.tile(StoredSize(spec.height, spec.width), (len(rows), 1))
    tables = vars(data).setdefault("_stored_sizes", {})  # the parts of a split all ask
    if column not in tables:
        tables[column] = _SizeTable(data, column, caller)
    sizes: Rows = tables[column].of(rows)
    return sizes


class _SizeTable:
    """The sizes of one column, of which each block is filled when it is first needed."""

    def __init__(self, data: Dataset, column: str, caller: str) -> None:
        self._data, self._column, self._caller = data, column, caller
        self._sizes = np.zeros((len(data), 3), np.int64)
        self._filled = np.zeros(-(-len(data) // _BLOCK), bool)
        # After a function, the columns may no longer tell the truth.
        self._may_declare = column == "image" and not isinstance(data, Stage)
        self._has_sides = self._may_declare and all(side in data.spec for side in _SIDES)

    def of(self, rows: Rows) -> Rows:
        wanted = np.bincount(rows // _BLOCK, minlength=len(self._filled)) > 0
        blocks = np.flatnonzero(wanted & ~self._filled)
        # Each process starts elsewhere, and later finds the others' blocks in the cache folder.
        blocks = np.roll(blocks, hash((os.getpid(),)) % max(len(blocks), 1))
        # Other libraries' datasets and users' functions may not bear threads.
        threads = _BLOCKS_AT_ONCE if isinstance(self._data, Source) and not self._has_sides else 1
        if len(blocks):
            title = f"Reading image sizes, {_BLOCK:,} at a time"
            storage.parallel_map(self._fill, blocks.tolist(), progress=title, threads=threads)
        return self._sizes[rows]

    def _fill(self, block: int) -> None:
        rows = range(len(self._sizes))[block * _BLOCK : (block + 1) * _BLOCK]
        sizes = self._sizes[rows.start : rows.stop]
        if self._has_sides:
            sizes[:, :2] = _valid_sizes(*self._sides(rows))
        if len(missing := np.flatnonzero(sizes[:, 0] == 0)):
            read = self._of_source if isinstance(self._data, Source) else self._of_samples
            sizes[missing] = read((missing + rows.start).tolist())
        self._filled[block] = True

    def _sides(self, rows: range) -> list[Any]:
        """Return the columns `height` and `width` of a source, or of arrays."""
        if isinstance(self._data, Source):
            return [self._data.values_in(side, rows) for side in _SIDES]
        numbers, arrived = np.array(rows), list[Batch]()
        request = Request(numbers, numbers, numbers - rows.start, Epoch())
        self._data.fetch_rows(request, arrived.append)
        (batch,) = arrived
        return [batch.columns[side] for side in _SIDES]

    def _of_source(self, rows: list[int]) -> Rows:
        source = self._data
        assert isinstance(source, Source)
        spans = _in_parallel(lambda row: _spans(source, row), rows)
        paths = [source.columns_at_hand(row)["path"] for row in rows]

        def measure(at: int) -> StoredSize:
            # Making a sample may read all of its file, and its mask.
            whole = (span for span in spans[at] if storage.shown(span.location) == paths[at])
            is_file = self._column == "image" and has_image_file(source, rows[at])
            span = next(whole, None) if is_file else None
            is_there = span and (storage.is_url(span.location) or storage.exists(span.location))
            return self._measure(span if is_there else self._value(rows[at]))

        name = [storage.real(paths[0]), self._column, rows[0], rows[-1]]
        flat = [span for own in spans for span in own]
        return _cached_sizes(name, [source.sample_fingerprint(), rows], flat, measure, len(rows))

    def _of_samples(self, rows: list[int]) -> Rows:
        # All but the files that are yet to be read are measured at once, and so not held.
        found = [span_of(value) or self._measure(value) for value in map(self._value, rows)]
        spans = [span for span in found if isinstance(span, storage.Span)]
        if not spans:
            return np.array(found, np.int64)
        name = [storage.real(spans[0].location), storage.real(spans[-1].location), len(rows)]
        return _cached_sizes(name, found, spans, lambda at: self._measure(found[at]), len(rows))

    def _value(self, row: int) -> Any:
        """Return a sample's image as it stands, or else its size."""
        try:
            batch = self._data.fetch_one(row, row, Epoch())
        except DataError:  # the loader reports it when its turn comes
            return UNKNOWN_SIZE
        if self._may_declare and batch.columns.keys() >= set(_SIDES):
            height, width = _valid_sizes(*(batch.columns[side] for side in _SIDES))[0].tolist()
            if height:
                return StoredSize(height, width)
        require_columns(self._caller, [self._column], batch.columns)
        return batch.first(self._column)

    def _measure(self, value: Any) -> StoredSize:
        size = value if isinstance(value, StoredSize) else size_of(value)
        if size is None:
            raise SpecError(
                f"{self._caller}: {self._column!r} must hold images, their bytes or a "
                f"pathlib.Path; got {brief(value)}"
            )
        return size


def _valid_sizes(heights: Sequence[Any], widths: Sequence[Any]) -> Rows:
    """Return declared sizes as an (N, 2) array, with zeros where they are no sizes."""
    sizes = np.array([_numbers(heights), _numbers(widths)], float).T
    valid = ((sizes >= 1) & (sizes < 2**31)).all(axis=1, keepdims=True)
    return np.where(valid, sizes, 0).astype(np.int64)


def _numbers(values: Any) -> Any:
    kinds = {values.dtype.type} if getattr(values, "ndim", 0) == 1 else set(map(type, values))
    if all(issubclass(kind, Real) for kind in kinds):
        return values
    return [value if isinstance(value, Real) else 0 for value in values]


def _spans(source: Source[Any], row: int) -> Sequence[storage.Span]:
    try:
        return source.spans(row)
    except DataError:  # as above
        return ()


def _cached_sizes(
    name: list[Any],
    facts: list[Any],
    spans: list[storage.Span],
    measure: Callable[[int], StoredSize],
    count: int,
) -> Rows:
    """Return `measure` of each number below `count`, kept while the facts and files stay so."""
    stamp_of = cache(_stamp)
    stamps = _in_parallel(lambda span: span.stamp or stamp_of(span.location), spans)
    places = [(storage.shown(span.location), span.start, span.size) for span in spans]
    stamp = hashlib.sha256(ascii([facts, places, stamps]).encode()).hexdigest()

    def read() -> dict[str, Any]:
        return {"sizes": np.array(_in_parallel(measure, range(count)), np.int32)}

    sizes = np.array(storage.kept(ascii(["sizes", _FORMAT, *name]), stamp, read)["sizes"], np.int64)
    # A file can become readable and keep its stamp, as when its permissions are mended.
    if unknown := np.flatnonzero(sizes[:, 0] == 0).tolist():
        sizes[unknown] = _in_parallel(measure, unknown)
    return sizes


def _stamp(location: str) -> str:
    # To ask a web server about each of its files would take as long as reading their headers.
    if location.startswith(("http://", "https://")):
        return ""
    try:
        return storage.status(location).stamp
    except (OSError, ValueError) as error:
        raise_if_machine_fault(error)
        return "missing"


def _in_parallel(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    """Return `function` of each item. Each thread takes neighbours, which may share a file."""
    step = -(-len(items) // 32) or 1
    parts = [items[start : start + step] for start in range(0, len(items), step)]
    results = storage.parallel_map(lambda part: list(map(function, part)), parts, threads=16)
    return [result for part in results for result in part]
