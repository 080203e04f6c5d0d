"""One indexed shard, and the files in it."""

import copy
import tarfile
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from pixelmill.dataset import storage
from pixelmill.dataset.sources.tar_indexing import index_shard
from pixelmill.dataset.sources.tar_members import column_of
from pixelmill.dataset.sources.text import refuse_special
from pixelmill.transforms.core.errors import DataError, raise_if_machine_fault

# Raise it when `index_shard` comes to give something else.
_FORMAT = 2
# A sample's files are fetched together, unless more than this lies between them.
_LARGEST_GAP = 1 << 16


class _Member(storage.StoredFile):
    """A file in a shard of this machine."""

    __slots__ = ()

    def _content(self) -> bytes:
        try:
            return super()._content()
        except storage.ChangedError:
            cause = "its shard has changed since it was indexed. Make the dataset anew."
            raise ValueError(cause) from None


class _GzippedMember(storage.StoredFile):
    """A file whose span is in what its shard unpacks to."""

    __slots__ = ()

    def announce(self) -> None:
        pass

    def ranged(self) -> None:
        return None

    def _content(self) -> bytes:
        return storage.read_gzipped(
            self.span.location, self.span.stamp or "", self.span.start, self.size
        )


class Shard:
    """The samples of the shard at `location`, which is indexed unless that has been done before."""

    def __init__(self, location: str, image: str | None) -> None:
        self.location, self.path = location, storage.shown(location)
        try:
            facts = self._facts(image)
        except OSError as error:
            raise_if_machine_fault(error)
            refuse_special(location)
            raise DataError(f"cannot read the shard: {error.strerror}", path=self.path) from error
        except (tarfile.TarError, ValueError, OverflowError, RecursionError, IndexError) as error:
            refuse_special(location)
            cause = (
                f"cannot index the shard: {error}. It must be a whole tar file, plain or gzipped."
            )
            raise DataError(cause, path=self.path) from error
        self.text, self.ends = facts["text"], facts["ends"]
        self.rows, self.values = facts["rows"], facts["values"]
        self.is_gzipped: bool = facts["is_gzipped"]
        self.size: int = facts["size"]
        self.doubt: str = facts["doubt"]
        self.faults: dict[int, str] = dict(facts["faults"])
        self.flaws: list[Any] = facts["flaws"]
        self.layouts: list[tuple[str, ...]] = [tuple(layout) for layout, _ in facts["layouts"]]
        # How many sound samples have each column, and its suffix if half of them do.
        self.counts: Counter[str] = Counter()
        for layout, count in facts["layouts"]:
            self.counts.update(dict.fromkeys(layout, count) if count else ())
        half = max(len(self) - len(self.faults), 1) / 2
        named = {column_of(suffix): suffix for suffix in facts["suffixes"]}
        self.usual = {name: suffix for name, suffix in named.items() if self.counts[name] >= half}
        self._member = storage.StoredFile if storage.is_url(location) else _Member
        if self.is_gzipped:
            self._member = _GzippedMember

    def _facts(self, image: str | None) -> dict[str, Any]:
        location = self.location
        self.stamp = stamp = storage.status(location).stamp
        key = f"tar {_FORMAT} {image} {storage.real(location)}"
        return storage.kept(key, stamp, lambda: index_shard(location, stamp, image))

    def __len__(self) -> int:
        return len(self.rows)

    def part(self, start: int, stop: int) -> "Shard":
        """Return some rows as a shard of their own, which holds nothing of the others."""
        part, ends = copy.copy(self), self.ends[start : stop + 1]
        part.text, part.ends = self.text[ends[0] : ends[-1]].copy(), ends - ends[0]
        part.rows = self.rows[start:stop].copy()
        first, last = part.rows[0, 1], self.rows[stop, 1] if stop < len(self) else None
        part.values = self.values[first:last].copy()
        part.rows[:, 1] -= first
        part.faults = {row - start: why for row, why in self.faults.items() if start <= row < stop}
        return part

    def name(self, row: int) -> str:
        """Return the name of a sample's image."""
        start, end = self.ends[row : row + 2].tolist()
        return str(self.text[start:end], "utf-8", "surrogatepass")

    def _places(self, row: int) -> Iterator[tuple[str, int, int]]:
        number, at = self.rows[row].tolist()
        layout = self.layouts[number]
        values = self.values[at : at + 2 * len(layout)].tolist()
        return zip(layout, values[::2], values[1::2], strict=True)

    def columns(self, row: int, path: str) -> dict[str, Any]:
        """Return a sample's label, and its other files unread."""
        return {
            name: start
            if name == "label"
            else self._member(path, storage.Span(self.location, start, size, self.stamp))
            for name, start, size in self._places(row)
        }

    def spans(self, row: int) -> list[storage.Span]:
        """Return what must be fetched for a sample. A gzipped shard is instead unpacked now."""
        if self.is_gzipped:
            storage.read_gzipped(self.location, self.stamp, 0, 0)
            return []
        parts = sorted(
            {(start, size) for name, start, size in self._places(row) if name != "label"}
        )
        if parts and (size := sum(parts[-1]) - parts[0][0]) <= _LARGEST_GAP + sum(
            size for _, size in parts
        ):
            parts = [(parts[0][0], size)]
        return [storage.Span(self.location, start, size, self.stamp) for start, size in parts]

    def lacking(self, name: str) -> list[int]:
        """Return the sound rows that lack a column."""
        numbers = [number for number, layout in enumerate(self.layouts) if name not in layout]
        rows = np.flatnonzero(np.isin(self.rows[:, 0], numbers)).tolist() if numbers else []
        return [row for row in rows if row not in self.faults]
