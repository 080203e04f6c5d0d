"""The samples of many shards, which are all indexed on opening, or each when it is first read."""

import json
import os
from bisect import bisect_right
from collections import Counter, OrderedDict
from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from pixelmill.dataset import storage
from pixelmill.dataset.sources.flaws import NO_LABELS
from pixelmill.dataset.sources.index import Cost, Index
from pixelmill.dataset.sources.tar_counts import Published
from pixelmill.dataset.sources.tar_shard import Shard
from pixelmill.transforms.codecs.file import AbsentFile
from pixelmill.transforms.core.errors import DataError, ParameterError, brief, warn

# Of shards that are indexed when they are read, this many samples' places stay in memory. If there
# are more, they are held in parts: a shuffle's window lies in thousands of shards at once.
_MOST_HELD, _PART = 4_000_000, 256


class Options(NamedTuple):
    """The images' suffix if it was named, the optional columns, and whether to parse JSON."""

    image: str | None
    optional: frozenset[str]
    parse_json: bool


class Shards(Index):
    """What both ways share: `_in_shard` finds a row of the shard with some number."""

    def __init__(self, locations: list[str], counts: list[int], options: Options) -> None:
        super().__init__()
        self.remote = next(filter(storage.is_url, locations), "")
        self.locations, self.options = locations, options
        self._starts = [0, *accumulate(counts)]
        # The columns that most of all samples have, with their suffixes.
        self._usual: dict[str, str] = {}

    def __len__(self) -> int:
        return self._starts[-1]

    def _in_shard(self, number: int, row: int) -> tuple[Shard, int]:
        raise NotImplementedError

    def _find(self, row: int) -> tuple[Shard, int]:
        number = bisect_right(self._starts, row) - 1
        return self._in_shard(number, row - self._starts[number])

    def _required(self, shard: Shard) -> dict[str, str]:
        usual = self._usual | shard.usual
        return {name: usual[name] for name in usual if name not in self.options.optional}

    def location(self, row: int) -> str:
        shard, row = self._find(row)
        return f"{shard.path}/{shard.name(row)}"

    def path(self, row: int) -> str:
        return self.location(row)  # a question mark in a member's name starts no query

    def spans(self, row: int) -> Sequence[storage.Span]:
        shard, row = self._find(row)
        return shard.spans(row)

    def columns(self, row: int, path: str) -> dict[str, Any]:
        shard, row = self._find(row)
        if row in shard.faults:
            raise DataError(shard.faults[row])
        key = path[len(shard.path) + 1 : path.index(".", path.rindex("/"))]
        columns: dict[str, Any] = {"key": key, **shard.columns(row, path)}
        if "text" in columns:
            try:
                columns["text"] = columns["text"].read().decode("utf-8-sig")
            except UnicodeDecodeError as error:
                raise DataError(f"its .txt is not UTF-8 text: {error.reason}") from None
        for name in columns if self.options.parse_json else ():
            if name.rpartition(".")[2] == "json":
                columns[name] = _parsed(columns[name].read(), name)
        for name, suffix in self._required(shard).items():
            if name not in columns:
                columns[name] = AbsentFile(
                    path,
                    f"it has no {brief('.' + suffix)}, which at least half of its like have. If "
                    f"that is no fault, pass optional=[{brief(suffix)}] to Tar",
                )
        return columns


def _parsed(content: bytes, suffix: str) -> Any:
    try:
        return json.loads(content)  # not by orjson, which refuses the NaN that Python writes
    except (ValueError, RecursionError) as error:
        raise DataError(f"its .{suffix} is not JSON: {error}") from None


class IndexedShards(Shards):
    """Shards that are all indexed, side by side."""

    def __init__(self, locations: list[str], options: Options) -> None:
        self._shards = storage.parallel_map(
            lambda location: Shard(location, options.image), locations, progress="Indexing shards"
        )
        super().__init__(locations, list(map(len, self._shards)), options)
        self._counts: Counter[str] = Counter()
        for start, shard in zip(self._starts, self._shards, strict=False):
            self._counts.update(shard.counts)
            self.faults.update({start + row: cause for row, cause in shard.faults.items()})
            for flaw, count, examples, unit in shard.flaws:
                self.mended[flaw] += count - len(examples)
                for example in examples:
                    self.note(flaw, f"{shard.path}/{example}")
                self.dropped.update({flaw: unit} if unit else {})
        self._sound = len(self) - len(self.faults)
        known = {name: suffix for shard in self._shards for name, suffix in shard.usual.items()}
        self._usual = {name: known[name] for name in known if 2 * self._counts[name] > self._sound}
        for start, shard in zip(self._starts, self._shards, strict=False):
            for name, suffix in self._required(shard).items():
                flaw = NO_LABELS if name == "label" else f"samples without {brief('.' + suffix)}"
                for row in shard.lacking(name):
                    self.note(flaw, self.path(start + row))

    def _in_shard(self, number: int, row: int) -> tuple[Shard, int]:
        return self._shards[number], row

    def warn_of_doubts(self) -> None:
        """Warn if the image was a guess, and if the samples could not share a batch."""
        if doubts := [shard.doubt for shard in self._shards if shard.doubt]:
            warn(f"Tar: {doubts[-1]}")
        counts, optional = self._counts, self.options.optional
        if uneven := [
            name for name in counts if counts[name] < self._sound and name not in optional
        ]:
            name = max(uneven, key=counts.__getitem__)
            shard = next(shard for shard in self._shards if shard.lacking(name))
            lacking = f"{shard.path}/{shard.name(shard.lacking(name)[0])}"
            warn(
                f"Tar: {self._sound - counts[name]:,} of {self._sound:,} samples lack the column "
                f"{brief(name)}, such as {lacking!r}. Where half or more have it, they raise "
                "DataError in a batch; elsewhere they cannot share a batch with the rest. "
                "select() the columns that you need, or name the suffix in optional=."
            )

    def bytes_per_sample(self) -> float | None:
        return sum(shard.size for shard in self._shards) / len(self)

    def random_access_cost(self) -> Cost:
        unpacked = sum(shard.size for shard in self._shards if shard.is_gzipped)
        return "neighbours" if unpacked > storage.limit() else super().random_access_cost()

    def buffers(self) -> Sequence[Any]:
        # Stored states hold a digest of this layout, which is that of one table for all shards.
        layouts: dict[tuple[str, ...], int] = {}
        ends, rows, values = [np.zeros(1, np.int64)], [], 0
        for number, shard in enumerate(self._shards):
            own = np.array([layouts.setdefault(one, len(layouts)) for one in shard.layouts], int)
            layout, first = shard.rows.T.astype(np.int64)
            rows.append(np.stack([np.full(len(shard), number), own[layout], first + values], 1))
            if len(shard):
                ends.append(shard.ends[1:].astype(np.int64) + ends[-1][-1])
            values += len(shard.values)
        text = [shard.text for shard in self._shards]
        places = [shard.values.astype(np.int64) for shard in self._shards]
        return [np.concatenate(parts).ravel() for parts in (text, ends, rows, places)]


class CountedShards(Shards):
    """Shards whose counts are published, so that each is indexed only when it is first read."""

    def __init__(self, locations: list[str], published: list[Published], options: Options) -> None:
        super().__init__(locations, [one.samples for one in published], options)
        self._published = published
        self._part = _PART if len(self) > _MOST_HELD else len(self)
        self._held: OrderedDict[tuple[int, int], Shard] = OrderedDict()
        self._failures: dict[int, str] = {}
        self._doubts: set[str] = {""}
        self._stamps: dict[int, str] = {}
        # No sample would ever lead to these, and so a wrong count would go unseen.
        empty = [number for number, one in enumerate(published) if not one.samples]
        storage.parallel_map(self._check_empty, empty)

    def _check_empty(self, number: int) -> None:
        with suppress(DataError):  # what is no shard has no samples
            self._open(number)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_held": OrderedDict()}

    def _in_shard(self, number: int, row: int) -> tuple[Shard, int]:
        inside = row % self._part
        key = number, (start := row - inside)
        if (part := self._held.get(key)) is None:
            with storage.in_turn(f"shard {self.locations[number]}"):
                if (part := self._held.get(key)) is None:
                    part = self._held[key] = self._open(number).part(start, start + self._part)
            if len(self) > _MOST_HELD and len(self._held) * _PART > _MOST_HELD:
                self._held.popitem(last=False)
        return part, inside

    def _open(self, number: int) -> Shard:
        location, (count, file) = self.locations[number], self._published[number]
        if number in self._failures:
            raise DataError(self._failures[number], path=storage.shown(location))
        try:
            shard = Shard(location, self.options.image)
        except DataError as error:
            self._failures[number] = error.cause
            raise
        if (first := self._stamps.setdefault(number, shard.stamp)) != shard.stamp:
            storage.check_unchanged(location, first)
        if len(shard) != count:
            raise ParameterError(
                f"Tar: {shard.path!r} has {len(shard):,} samples, but {storage.shown(file)!r} says "
                f"{count:,}. Correct that file, or pass scan=True to count them all."
            )
        if shard.doubt not in self._doubts:
            self._doubts.add(shard.doubt)
            warn(f"Tar: {shard.doubt}")
        return shard

    def location(self, row: int) -> str:
        try:
            return super().location(row)
        except DataError as error:  # which reading the sample raises too
            return error.path or ""

    def bytes_per_sample(self) -> float | None:
        location, (count, _) = self.locations[0], self._published[0]
        return storage.status(location).size / count if count and storage.exists(location) else None

    def random_access_cost(self) -> Cost:
        is_gzipped = self.locations[0].lower().endswith("gz")
        if is_gzipped and len(self) * (self.bytes_per_sample() or 0) > storage.limit():
            return "neighbours"
        return super().random_access_cost()

    def buffers(self) -> Sequence[Any]:
        names = "/".join([*map(os.path.basename, self.locations), self.options.image or ""])
        return names.encode(errors="surrogatepass"), np.array(self._starts)
