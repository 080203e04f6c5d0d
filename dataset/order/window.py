"""The order of `shuffle(window=)`, as arithmetic on positions.

1. The data is cut into a few *bands*, and each band into a stretch for every *lane*. Lanes that
   go to one rank get neighbouring stretches, so few blocks of a file are needed by two ranks.
2. A lane cuts its stretches into *runs* of neighbours, and shuffles the runs.
3. It deals them to a few *readers*, which take turns, each giving one run after another in a
   scrambled order. They change runs at different times, so that fetching is steady.
"""

from typing import Any, NamedTuple

import numpy as np

from pixelmill.dataset.core.base import random_row
from pixelmill.dataset.core.request import Rows
from pixelmill.dataset.order.permutations import permuted, strided
from pixelmill.transforms.core.rng import Key, derive
from pixelmill.transforms.core.rowwise import maximum, minimum

_LONGEST_RUN = 100
# A small window gives a lane this many readers, as long as that leaves runs of a few samples.
_FEW_READERS, _SHORT_RUN = 4, 8
_FEWEST_BANDS, _MOST_BANDS = 4, 32
# A band has about this many samples at least, so that each rank's part spans many blocks of a file.
_SMALLEST_BAND = 40_000
# Partners and replacements are chosen among at least this many samples.
_FEWEST_SPARES = 32


class Runs(NamedTuple):
    """Some runs: the lane of each, and its `start` and `stop` in that lane's sequence of runs."""

    lanes: Rows
    start: Rows
    stop: Rows


class WindowOrder:
    """One epoch's order of `length` samples. It depends on nothing but its four arguments."""

    def __init__(self, length: int, window: int, lanes: int, key: int) -> None:
        self._length, self._lanes = length, min(lanes, length)
        self._shortest = length // self._lanes
        self._window = max(min(window, length) // self._lanes, 1)
        few = min(_FEW_READERS, self._window // _SHORT_RUN)
        self._readers = max(-(-self._window // _LONGEST_RUN), few)
        self._run = self._window // self._readers
        self._turn_key, self._sample_key, self._run_key, *keys = (derive(key, n) for n in range(7))

        every = np.arange(self._lanes)
        self._sizes = self._shortest + (every < length % self._lanes)
        self._phases = random_row(derive(keys[0], every), self._run)
        self._rotations = random_row(derive(keys[1], every), self._shortest)
        self._first_row = keys[2] % length
        bands = min(self._shortest // _LONGEST_RUN, length // _SMALLEST_BAND, _MOST_BANDS)
        bands = min(max(bands, _FEWEST_BANDS), self._shortest)
        self._stretch, self._last_band = self._shortest // bands, bands - 1
        self._starts = self._deal_bands(bands, keys[3])

    def rows(self, positions: Rows) -> Rows:
        """Return the row at each position."""
        index, runs = self._locate(positions)
        bits = derive(self._sample_key, self._names(runs))
        inside = strided(index - runs.start, runs.stop - runs.start, bits)
        return self._rows_in_lanes(runs.lanes, runs.start + inside)

    def new_runs(self, positions: Rows, seen: set[int]) -> Rows:
        """Return all rows of the runs that `positions` are in, but for those `seen`. Add to it."""
        runs = self._locate(positions)[1]
        new = []
        for at, name in enumerate(self._names(runs).tolist()):
            if name not in seen:
                seen.add(name)
                new.append(at)
        lanes, start, stop = (column[new] for column in runs)
        sizes = stop - start
        index = np.arange(sizes.sum()) + np.repeat(stop - sizes.cumsum(), sizes)
        return self._rows_in_lanes(np.repeat(lanes, sizes), index)

    def near(self, draw: Key, position: Any) -> Any:
        """Return a random position in the same lane's window."""
        return near_in_lane(draw, position, self._length, self._lanes, self._window)

    def _deal_bands(self, bands: int, key: int) -> Rows:
        """Return the first row of each lane's stretch in each band."""
        sizes = np.full((bands, self._lanes), self._stretch)
        sizes[-1] = self._sizes - self._stretch * (bands - 1)
        order = np.array([_by_rank(self._lanes, derive(key, band)) for band in range(bands)])
        dealt = np.take_along_axis(sizes, order, 1)
        starts = np.empty_like(sizes)
        np.put_along_axis(starts, order, dealt.cumsum().reshape(dealt.shape) - dealt, 1)
        return starts

    def _locate(self, positions: Rows) -> tuple[Rows, Runs]:
        """Return how far each position is along its lane's sequence of runs, and its run."""
        index, lanes = np.divmod(positions, self._lanes)
        turn, reader = np.divmod(index, self._readers)
        turns, longer = np.divmod(self._sizes[lanes], self._readers)
        bits = derive(self._turn_key, turn * self._lanes + lanes)
        reader = np.where(turn < turns, strided(reader, self._readers, bits), reader)
        first = reader * turns + np.minimum(reader, longer)
        index = first + turn
        start = index - (index + self._phases[lanes]) % self._run
        stop = np.minimum(start + self._run, first + turns + (reader < longer))
        return index, Runs(lanes, np.maximum(start, first), stop)

    def _names(self, runs: Runs) -> Rows:
        return runs.start * self._lanes + runs.lanes

    def _rows_in_lanes(self, lanes: Rows, index: Rows) -> Rows:
        sizes, whole_runs = self._sizes[lanes], self._shortest // self._run
        run, inside = np.divmod((index + self._phases[lanes]) % sizes, self._run)
        whole = run < whole_runs
        run[whole] = permuted(run[whole], whole_runs, self._run_key, lanes[whole])
        index = (run * self._run + inside + self._rotations[lanes]) % sizes
        band = np.minimum(index // self._stretch, self._last_band)
        rows: Rows = self._starts[band, lanes] + index - band * self._stretch + self._first_row
        return rows % self._length


def near_in_lane(draw: Key, position: Any, length: int, lanes: int, reach: int) -> Any:
    """Return one of the `reach` positions of a lane that are nearest to each `position`."""
    if length < lanes * _FEWEST_SPARES:
        return random_row(draw, length)
    reach = min(max(reach, _FEWEST_SPARES), length // lanes)
    index, lane = divmod(position, lanes)
    size = (length - lane - 1) // lanes + 1
    first = minimum(maximum(index - reach // 2, 0), size - reach)
    return (first + random_row(draw, reach)) * lanes + lane


def _by_rank(lanes: int, key: int) -> Rows:
    """Return the lanes in a random order that keeps each of 2, 4, 8... ranks' lanes together."""
    every = np.arange(lanes)
    counts = [2**power for power in range(1, (lanes & -lanes).bit_length())]
    return np.lexsort([derive(key, every % count + count) for count in (lanes, *counts[::-1])])
