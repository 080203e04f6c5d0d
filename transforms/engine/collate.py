"""Gathers samples into a batch. This is the one place that goes on after a bad sample."""

from collections.abc import Callable
from functools import partial
from itertools import filterfalse
from typing import Any, Literal

import numpy as np

from pixelmill.transforms.backends import cpu
from pixelmill.transforms.backends.annotations.trail import joined
from pixelmill.transforms.core.errors import DataError, MisfitError
from pixelmill.transforms.core.roles import PER_INSTANCE
from pixelmill.transforms.core.small_arrays import arange
from pixelmill.transforms.core.spec import Array
from pixelmill.transforms.engine.batch import Batch, Context, Sink, origin_in, slot_of
from pixelmill.transforms.engine.collate_columns import ClashingRowError, GrowingColumn
from pixelmill.transforms.engine.collate_joined import JoinedColumn
from pixelmill.transforms.engine.collate_pad import follow_padding
from pixelmill.transforms.engine.computing import run_shared
from pixelmill.transforms.program.images import Images

Collate = Literal["stack", "list", "pad"]
# Hands the samples of some slots to a sink, in one batch or several.
Producer = Callable[[Array, Sink], None]

# This many files are read and planned together. Arrays cost no memory to plan, and come in more.
FILE_CHUNK, ARRAY_CHUNK = 64, 512


class ClashError(MisfitError):
    """Samples do not fit into one batch. The chain is at fault, so neither may be passed over."""


class NothingLeftError(Exception):
    """Every sample of a batch was left out."""


class Collator:
    """One batch in the making, with a row for each of `slots`.

    `on_error(slot, error)` hears of each bad sample, and says whether to produce that slot again or
    to leave it out. Without it, the error of the first bad sample is raised. For "pad" it gives
    lists, which `pad_batch` takes.
    """

    def __init__(
        self,
        slots: Array,
        context: Context,
        collate: Collate = "stack",
        on_error: Callable[[int, DataError], bool] | None = None,
    ) -> None:
        self._slots, self._context, self._collate, self._on_error = (
            slots,
            context,
            collate,
            on_error,
        )
        self._columns: dict[str, GrowingColumn | JoinedColumn] = {}
        self._filled: set[int] = set()
        self._errors: dict[int, DataError] = {}
        # The batches that were put, with no values in their columns.
        self._outlines: list[Batch] = []

    def gather(self, produce: Producer, chunk_size: int) -> Batch:
        """Return the batch. `produce` is asked for at most `chunk_size` slots at a time."""
        count = len(self._slots)
        chunks = -(-count // chunk_size)
        rows = [range(count * n // chunks, count * (n + 1) // chunks) for n in range(chunks)]
        try:
            self._context.workers.share(partial(self._fill, produce), rows)
        finally:
            self._errors.clear()  # their tracebacks hold us, so that would be a cycle
        if not self._filled:
            raise NothingLeftError
        kept = arange(count) if len(self._filled) == count else np.array(sorted(self._filled))
        batch = self._close(kept)
        batch.apart = self._collate == "list"
        return batch

    def _fill(self, produce: Producer, chunk: range) -> None:
        """Produce rows until each is filled or left out."""
        rows, slots, first_bad = list(chunk), self._slots[chunk.start : chunk.stop], None
        while True:
            self._context.workers.check()
            try:
                produce(slots, self._put)
            except DataError as error:
                if slot_of(error) is None:
                    raise
                self._note(error)
            rows = list(filterfalse(self._filled.__contains__, rows))
            for row in [row for row in rows if row in self._errors]:
                if self._on_error is None:  # only a sample before this one could be more to blame
                    first_bad, rows = row, rows[: rows.index(row)]
                    break
                if not self._on_error(self._slots.item(row), self._errors.pop(row)):
                    rows.remove(row)
            if not rows:
                break
            slots = self._slots[rows]
        if first_bad is not None:
            raise self._errors[first_bad]

    def _note(self, error: Any) -> None:
        self._errors[int(self._slots.searchsorted(slot_of(error) or 0))] = error

    def _put(self, batch: Batch) -> None:
        is_whole, workers = batch.count == len(self._slots), self._context.workers
        rows = arange(batch.count) if is_whole else self._slots.searchsorted(batch.slots)
        bad: list[int] = []

        def note(error: Exception) -> None:
            error = batch.blame(error)
            bad.append(slot_of(error) or 0)
            self._note(error)

        try:
            targets = []
            for name, values in batch.columns.items():
                if type(values) is Images:
                    values.check_size()
                column = self._columns.get(name) or self._open(name, batch)
                targets += column.put(rows, batch, name)
            if targets:
                run_shared(cpu.Job(targets), workers, note)
        except Exception as error:
            raise batch.blame(error) from error.__cause__
        outline = batch.with_columns(dict.fromkeys(batch.columns))
        if bad:
            good = np.isin(batch.slots, bad, invert=True)
            rows, outline.slots = rows[good], batch.slots[good]
        if len(rows):
            self._filled.update(rows.tolist())
            self._outlines.append(outline)

    def _open(self, name: str, batch: Batch) -> GrowingColumn | JoinedColumn:
        if name in batch.roles.batching and self._collate in ("stack", "pad"):
            return self._columns.setdefault(name, JoinedColumn(len(self._slots), batch, name))
        listed = batch.roles.of.get(name) in PER_INSTANCE
        apart = self._collate != "stack" and not listed and name != "to_source"
        column = GrowingColumn(len(self._slots), self._context.workers, listed=listed, apart=apart)
        return self._columns.setdefault(name, column)

    def _close(self, kept: Array) -> Batch:
        first, *others = sorted(self._outlines, key=lambda outline: outline.slots[0])
        for other in others:
            if other.columns.keys() != first.columns.keys():
                raise ClashError(
                    f"cannot batch a sample with the columns {list(other.columns)} "
                    f"and one with {list(first.columns)}",
                    *other.origin(other.slots.item(0)),
                )
        columns = {}
        for name in first.columns:
            try:
                columns[name] = self._columns[name].close(kept)
            except ClashingRowError as clash:
                raise self._clash(name, first, *clash.args) from None
        batch = self._collated(columns, kept, first)
        for name in first.roles.named(columns, "image")[:1]:
            if isinstance(column := self._columns[name], JoinedColumn) and column.pads:
                follow_padding(batch, column.sizes(kept))
        return batch

    def _collated(self, columns: dict[str, Any], kept: Array, first: Batch) -> Batch:
        slots = self._slots if len(kept) == len(self._slots) else self._slots[kept]
        origin = origin_in(columns, slots, arange(len(slots)))
        batch = Batch(columns, first.roles, slots, origin, self._context)
        batch.stacked, batch.device, batch.tensors_on = True, first.device, first.tensors_on
        batch.trail = joined(slots, [(outline.slots, outline.trail) for outline in self._outlines])
        batch.may_be_warped = first.may_be_warped
        return batch

    def _clash(self, name: str, first: Batch, row: int, theirs: str, ours: str) -> ClashError:
        slot = self._slots.item(row)
        culprit = next(outline for outline in self._outlines if slot in outline.slots)
        index, path = first.origin(first.slots.item(0))
        other = path or ("another sample" if index is None else f"sample {index}")
        return ClashError(
            f"cannot stack {name!r}: it is {theirs} here and {ours} in {other}. "
            "Give every sample one shape and dtype first, for example with "
            "Resize((height, width)), or batch with collate='list' or 'pad'.",
            *culprit.origin(slot),
        )
