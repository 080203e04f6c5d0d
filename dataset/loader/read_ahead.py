"""Tells remote sources which rows the coming items need, so that they arrive in time."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from pixelmill.dataset.cache.stage import Cache
from pixelmill.dataset.core.base import Dataset
from pixelmill.dataset.core.epoch import Epoch
from pixelmill.dataset.core.request import Request, Rows
from pixelmill.dataset.core.stage import Stage
from pixelmill.dataset.order.epochs import Redraw, Shuffle, is_shuffled
from pixelmill.dataset.order.mix import Mix
from pixelmill.dataset.order.window import WindowOrder
from pixelmill.dataset.sources.source import Source
from pixelmill.dataset.stages.combine import Combine
from pixelmill.transforms.core.errors import warn
from pixelmill.transforms.engine.finalizers import Living

# Sources are told of this many samples beyond those begun: 200 ms of them at 10,000 a second.
_AHEAD = 2048
# They are told of about this many at a time.
_STEP = 256
# A run is fetched across a gap of this many rows, such as those that a split has left out.
_LONGEST_GAP = 2
# Up to this many samples can be read in any order.
_FEW = 1000
_SLOW = {
    "hub": "takes a request for each, and the Hub limits their number",
    "neighbours": "fetches or unpacks many others for each",
}
_OPEN: "Living[ReadAhead]" = Living()


class Need(NamedTuple):
    """Rows of a remote source, in the order of their use, and whether they are whole runs."""

    source: Source[Any]
    rows: Rows
    runs: bool


class Reader(Protocol):
    """A source, or what passes on to its copy in a worker process."""

    def read_ahead(self, rows: Iterable[int], *, runs: bool = False) -> None:
        """Start fetching rows."""

    def stop_reading_ahead(self) -> None:
        """Forget what was asked for."""


Readers = Callable[[Source[Any]], Reader]


def _itself(source: Source[Any]) -> Reader:
    return source


class ReadAhead:
    """Reads ahead for `rows`, the items of an epoch that one process will make, in order."""

    def __init__(self, data: Dataset, epoch: Epoch, rows: range, reader: Readers = _itself) -> None:
        self._data, self._epoch, self._rows, self._reader = data, epoch, rows, reader
        self._sources = _remote_sources(data)
        size = data.full_batch_size or 1
        self._ahead, self._step = max(_AHEAD // size, 2), max(_STEP // size, 1)
        self._asked = 0
        self._seen: defaultdict[WindowOrder, set[int]] = defaultdict(set)
        self._forgotten = False
        if self._sources:
            _OPEN.add(self)

    def advance(self, done: int) -> None:
        """Note that this many of the items are about to be, or have been, begun."""
        if not self._sources:
            return
        if self._forgotten:
            self._forgotten, self._asked = False, done
            self._seen.clear()
        # The lead builds up, so that the first items do not wait for hundreds of later requests.
        while self._asked < min(done + self._ahead, 2 * done + 1, len(self._rows)):
            rows = self._rows[self._asked : self._asked + self._step]
            self._asked += len(rows)
            _ask(self._data, rows, self._epoch, self._seen, self._reader)

    def close(self) -> None:
        """Stop reading ahead, and free what has not been used."""
        sources, self._sources = self._sources, {}
        for source in sources.values():
            self._reader(source).stop_reading_ahead()
        # Such as the loader of a training split, while that of the validation split has run.
        for other in _OPEN.members() if sources else ():
            other._forgotten |= not sources.keys().isdisjoint(other._sources)


def fetch_at_once(data: Dataset, rows: Sequence[int], epoch: Epoch) -> list[dict[str, Any]]:
    """Return some items, having asked for all their remote files together."""
    if len(rows) and _remote_sources(data):
        _ask(data, rows, epoch, None)
    return data.fetch_items(rows, epoch)


def warn_of_slow_order(data: Dataset) -> None:
    """Warn if the order of `data` would make reading very slow, and name the cure."""
    for source in _remote_sources(data).values():
        if source.random_access_cost == "hub file" and min(len(source), _samples(data)) > _FEW:
            warn(
                f"{source.name}: each of the {len(source):,} samples is a file of its own on the "
                "Hub, which allows a few thousand requests in five minutes. No order avoids that. "
                "Fetch the dataset once with `hf download --repo-type dataset`, and read the copy, "
                "or read the Hub's Parquet copy with HuggingFace(revision='refs/convert/parquet')."
            )
        regroups = data.group_size and data.shard_ranks[1] > 1
        if regroups and source.random_access_cost in _SLOW and _samples(data) > _FEW:
            warn(
                f"group: on several ranks, neighbours in {source.name} go to different ranks, even "
                f"after shuffle(window=). Reading samples so {_SLOW[source.random_access_cost]}. "
                "Download the dataset once, and read the copy."
            )
    for stage in data.random_stages:
        if isinstance(stage, Shuffle) and stage.window:
            ranks = 1 if data.group_size else data.shard_ranks[1]  # `group` deals them anew
            if stage.lanes % ranks and not stage.is_sharded and _remote_sources(stage):
                warn(
                    f"shuffle: {ranks} ranks do not divide lanes={stage.lanes}, so several ranks "
                    f"fetch each sample. Pass lanes={-(-stage.lanes // ranks) * ranks}."
                )
        elif isinstance(stage, Redraw):
            # What has an order of its own keeps it in a mix.
            parts = [
                part
                for part in stage.parent_datasets
                if not (type(stage) is Mix and part.lane_count and is_shuffled(part))
            ]
            for before in (one for part in parts for one in part.walk_chain()):
                if isinstance(before, Source) and before.random_access_cost in _SLOW:
                    _warn_of_source(stage, before)


def _samples(data: Dataset) -> int:
    return len(data) * (data.full_batch_size or 1) * data.shard_ranks[1]


def _warn_of_source(stage: Redraw, source: Source[Any]) -> None:
    if min(len(source), len(stage)) > _FEW:
        warn(
            f"{stage.name}: reading the {len(source):,} samples of {source.name} in a random "
            f"order {_SLOW[source.random_access_cost]}. Use shuffle(window={len(source) // 20}) "
            f"{'on each dataset' if type(stage) is Mix else 'instead'}, which reads neighbours "
            "together."
        )


def _remote_sources(data: Dataset) -> dict[int, Source[Any]]:
    sources = (part for part in data.walk_chain() if isinstance(part, Source))
    return {id(source): source for source in sources if source.is_remote}


def _ask(
    data: Dataset,
    items: Sequence[int],
    epoch: Epoch,
    seen: dict[WindowOrder, set[int]] | None,
    reader: Readers = _itself,
) -> None:
    rows, places = np.array([items, list(map(data.item_place, items))], np.int64)
    request = Request(rows, places, np.arange(len(rows)), epoch)
    for need in _needs(data, request, seen, data.shard_ranks[1], runs=False):
        reader(need.source).read_ahead(need.rows.tolist(), runs=need.runs)


def _needs(
    data: Dataset,
    request: Request,
    seen: dict[WindowOrder, set[int]] | None,
    ranks: int,
    *,
    runs: bool,
) -> Iterator[Need]:
    """Yield what a request needs. With `seen`, a window's runs are asked for whole, and once."""
    if isinstance(data, Cache):
        request = data.missing(request)
    if not len(request.rows):
        return
    if isinstance(data, Source) and data.is_remote:
        yield Need(data, _bridged(request.rows) if runs else request.rows, runs)
    if not isinstance(data, Stage):
        return
    if seen is not None and isinstance(data, Shuffle) and _has_runs(data):
        order = data.window_order(request.epoch)
        rows = order.new_runs(request.rows, seen[order])
        whole = Request(rows, rows, np.arange(len(rows)), request.epoch)
        yield from _needs(data.data, whole, None, ranks, runs=True)
        return
    for is_scattered, alike in request.groups(_scattered(data, request, ranks)):
        for parent, part in data.parent_requests(alike):
            yield from _needs(parent, part, None if is_scattered else seen, ranks, runs=runs)


def _scattered(stage: Stage, request: Request, ranks: int) -> Rows:
    """Give 1 for each row whose neighbours in a run go to other ranks, or all over the epoch."""
    if type(stage) is Mix:
        return (~stage.keeps_lane(request) & (ranks > 1)).astype(np.int64)
    regroups = bool(stage.group_size) and stage.shard_ranks[1] > 1
    return np.full(len(request.rows), regroups or isinstance(stage, Redraw), np.int64)


def _bridged(rows: Rows) -> Rows:
    steps = np.diff(rows, append=rows[-1])
    counts = np.where((steps > 1) & (steps <= _LONGEST_GAP + 1), steps, 1)
    filled: Rows = np.arange(counts.sum()) + np.repeat(rows + counts - counts.cumsum(), counts)
    return filled


def _has_runs(stage: Shuffle) -> bool:
    """Say whether a stage reads runs of rows that are neighbours in the sources too."""
    scattered = any(isinstance(one, Redraw | Combine) for one in stage.data.random_stages)
    return bool(stage.window) and not scattered
