"""What the sources that read files share: an index, built on first use, and class names."""

from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from pixelmill.dataset import storage
from pixelmill.dataset.core.base import Dataset
from pixelmill.dataset.core.digest import digest
from pixelmill.dataset.core.request import Request
from pixelmill.dataset.sources.index import Cost, Index
from pixelmill.transforms.core.cached import cached_property
from pixelmill.transforms.core.errors import DataError, warn
from pixelmill.transforms.core.roles import SPATIAL
from pixelmill.transforms.core.spec import ENCODED, Spec
from pixelmill.transforms.engine.batch import Batch, Sink, mark_slot, origin_in
from pixelmill.transforms.engine.collate import FILE_CHUNK

NUMBER, TEXT = Spec((), "int64"), Spec((), "text")

# A source warns when it drops this share of its images, objects or rows.
_LARGE_SHARE = 0.1


class Finding(NamedTuple):
    """How often something was met in a source's files, and the first few places."""

    total: int
    examples: list[str]


Kind = TypeVar("Kind", bound=Index)


class Source(Generic[Kind], Dataset):
    """A source whose samples are files. A malformed sample raises `DataError` when it is read."""

    @property
    def class_to_idx(self) -> dict[str, int]:
        """The label of each class."""
        return dict(self._index.numbers)

    @property
    def mended(self) -> dict[str, int]:
        """How many flaws of each kind were put right, or had something left out."""
        counts, remarks = +self._index.mended, self._index.remarks
        return {flaw: count for flaw, count in counts.items() if flaw not in remarks}

    @property
    def findings(self) -> dict[str, Finding]:
        """All that was counted on opening: what is `mended`, and what is only worth knowing."""
        counts, examples = +self._index.mended, self._index.examples
        return {flaw: Finding(n, list(examples.get(flaw, ()))) for flaw, n in counts.items()}

    @property
    def malformed(self) -> list[DataError]:
        """The error of each sample whose entry is malformed, found without decoding an image."""
        return [_error(self._index, row) for row in sorted(self._index.faults)]

    def __len__(self) -> int:
        return len(self._index)

    @property
    def is_remote(self) -> bool:
        """Whether the samples come over the network."""
        return bool(self._index.remote)

    @property
    def bytes_per_sample(self) -> float | None:
        """About how many bytes a stored sample takes, or None if only reading would tell."""
        return self._index.bytes_per_sample()

    @property
    def random_access_cost(self) -> Cost:
        """What reading samples out of order takes for each.

        It is "none", a "request", a request to the "hub", which limits their number, or fetching
        or unpacking the sample's "neighbours" too. A "hub file" takes that request in any order.
        """
        return self._index.random_access_cost()

    def values_in(self, name: str, rows: range) -> Sequence[Any]:
        """Return a column of many samples, with None where only making the sample would tell."""
        return self._index.values_in(name, rows)

    def spans(self, row: int) -> Sequence[storage.Span]:
        """Return where the bytes of a sample lie. A malformed one has none."""
        return () if row in self._index.faults else self._index.spans(row)

    def read_ahead(self, rows: Iterable[int], *, runs: bool = False) -> None:
        """Start fetching remote rows, in this order, and return at once.

        With `runs`, they are runs of neighbours that will be read within a shuffle's window. Each
        run is then fetched in one request, into the cache folder. An error waits until its row is
        really read.
        """
        if self.is_remote:
            self._ahead.ask(list(map(int, rows)), runs=runs)

    def stop_reading_ahead(self) -> None:
        """Forget what `read_ahead` was asked for, and free its memory."""
        if "_ahead" in vars(self):
            self._ahead.stop()

    def state_for_processes(self) -> dict[str, Any] | None:
        state = super().state_for_processes()
        return state and {name: value for name, value in state.items() if name != "_ahead"}

    @cached_property
    def _ahead(self) -> storage.ReadAhead:
        return storage.ReadAhead(self._index.spans, len(self) * (self.bytes_per_sample or 0))

    @property
    def _given_classes(self) -> Sequence[str] | Mapping[str, int]:
        """The `classes` field as it was given, or nothing."""
        return vars(self).get("classes") or ()

    def _scan(self) -> Kind:
        """Read the files that say which samples there are."""
        raise NotImplementedError

    @cached_property
    def _index(self) -> Kind:
        storage.refresh()
        index = self._scan()
        index.learnt = index.learnt or storage.settle()  # it may be that of another source
        if index.faults:
            first, count = _error(index, min(index.faults)), len(index.faults)
            if count == len(index):
                raise first
            warn(
                f"{self.name}: {count} of {len(index)} samples are malformed, and raise "
                f"DataError when read; .malformed lists them. The first is {first}"
            )
        for unit in dict.fromkeys(index.dropped.values()):
            flaws = [flaw for flaw, own in index.dropped.items() if own == unit]
            lost = sum(index.mended[flaw] for flaw in flaws)
            if lost >= _LARGE_SHARE * (total := lost + index.kept(unit)):
                causes = "; ".join(map(index.describe, flaws))
                warn(f"{self.name}: {lost:,} of {total:,} {unit} are left out: {causes}")
        return index

    @cached_property
    def rows_per_fetch(self) -> int:
        # Sources of annotations hold each photo that they have looked at, and masks can be huge.
        spatial = self.sample_schema.roles.named(self.sample_schema.columns, *SPATIAL)
        if "masks" in spatial:
            return 1
        return FILE_CHUNK // 4 if spatial else FILE_CHUNK

    def fetch_rows(self, request: Request, sink: Sink) -> None:
        index, rows, context = self._index, request.rows.tolist(), request.epoch.context
        if "_ahead" in vars(self):
            self._ahead.reach(rows)
        columns = index.columns_of(rows) if index.faults.keys().isdisjoint(rows) else None
        if columns is not None:
            sink(
                Batch(
                    columns, index.roles, request.slots, origin_in(columns, request.slots), context
                )
            )
            return
        samples: list[Any] = [None] * len(rows)

        def read(run: slice) -> None:
            samples[run] = list(map(self._sample, rows[run], request.slots[run].tolist()))

        context.workers.share_rows(read, len(rows), len(rows))
        # Samples of a tar file need not all have the same columns.
        names = list(map(tuple, samples))
        for _, part in request.groups(np.array([names.index(own) for own in names])):
            alike = [samples[number] for number in request.slots.searchsorted(part.slots)]
            columns = {name: [sample[name] for sample in alike] for name in alike[0]}
            sink(Batch(columns, index.roles, part.slots, origin_in(columns, part.slots), context))

    def _sample(self, row: int, slot: int) -> dict[str, Any]:
        index = self._index
        if row in index.faults:
            raise mark_slot(_error(index, row), slot)
        path = index.path(row)
        try:
            columns = index.columns(row, path)
        except DataError as error:
            error.index, error.path = row, error.path or path
            mark_slot(error, slot)
            raise
        columns["index"], columns["path"] = row, path
        return columns

    def columns_at_hand(self, row: int) -> Mapping[str, Any]:
        # A malformed sample still has its place and path, by which a filter can leave it out.
        index = self._index
        known: Any = {} if row in index.faults else index.at_hand(row)
        return ChainMap({"index": row, "path": index.path(row)}, known)

    def sample_fingerprint(self) -> str:
        return self._digest

    @cached_property
    def _digest(self) -> str:
        return digest([self.name, *(memoryview(one) for one in self._index.buffers())])


def mask_path(source: Source[Any], row: int) -> str:
    """Return the path of a sample's mask, or "" if it is no file of its own."""
    return str(source._index.mask_path(row))


def has_image_file(source: Source[Any], row: int) -> bool:
    """Say whether a file at a sample's `path` is its image, and does not merely hold it."""
    return bool(source._index.has_image_file(row))


def lists_classes(data: Dataset, name: str) -> bool:
    """Say whether `data` is a source that declares a column to hold lists of class numbers."""
    return isinstance(data, Source) and bool(data._index.lists_classes(name))


def _error(index: Index, row: int) -> DataError:
    return DataError(index.faults[row], row, index.path(row))


def file_columns(**others: Spec) -> dict[str, Spec]:
    """Return the specs of a `Source`'s columns."""
    return {"image": ENCODED, **others, "index": NUMBER, "path": TEXT}
