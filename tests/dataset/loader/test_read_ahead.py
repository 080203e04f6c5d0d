"""Sources are told, in good time, of just the rows that will be read."""

import warnings
from dataclasses import dataclass

import numpy as np
import pytest

from pixelmill import dataset as ds
from pixelmill import transforms as T
from pixelmill.dataset.core.epoch import Epoch
from pixelmill.dataset.loader.read_ahead import ReadAhead, fetch_at_once, warn_of_slow_order
from pixelmill.dataset.sources.index import Index
from pixelmill.dataset.sources.source import Source
from pixelmill.transforms.core.schema import Schema


class _Rows(Index):
    def columns(self, row, path):
        return {"image": np.zeros((2, 2, 3), np.uint8)}


@dataclass(frozen=True, eq=False, repr=False)
class Far(Source):
    """A remote source that notes what it is told of, and what is read."""

    count: int
    cost: str = "request"

    def validate(self):
        vars(self).update(told=[], in_runs=[], read=[], stops=[])

    sample_schema = Schema.of(None)
    is_remote = property(lambda self: self.cost != "none")
    random_access_cost = property(lambda self: self.cost)

    def _scan(self):
        index = _Rows()
        index.names.extend(list(map(str, range(self.count))))
        return index

    def read_ahead(self, rows, *, runs=False):
        (self.in_runs if runs else self.told).extend(rows)

    def stop_reading_ahead(self):
        self.stops.append(len(self.told))

    def fetch_rows(self, request, sink):
        self.read.extend(request.rows.tolist())
        super().fetch_rows(request, sink)


def run(data, rows=None, epoch=None):
    epoch, rows = epoch or Epoch(2, 7), rows or range(len(data))
    ahead = ReadAhead(data, epoch, rows)
    for done, row in enumerate(rows):
        ahead.advance(done)
        data.fetch_one(row, data.epoch_place(row), epoch)
    ahead.close()


MOSAIC = T.Mosaic(4)
CHAINS = {
    "plain": lambda a, b: a,
    "shuffle, shard": lambda a, b: a.shuffle().shard(2, 3).batch(7),
    "parts": lambda a, b: a.split([0.7, 0.3])[0].skip(3).shuffle().limit(20).batch(4),
    "repeat": lambda a, b: a.shuffle().repeat(3).batch(8),
    "repeat of batches": lambda a, b: a.shuffle().combine(MOSAIC, 4).batch(8).repeat(2),
    "concat": lambda a, b: a.concat(b.shuffle()).shuffle().batch(9),
    "zip": lambda a, b: a.shuffle().zip(b.shuffle().rename(image="other"), shortest=True),
    "mix": lambda a, b: ds.mix([a, b.shuffle()], [1, 3], 200).shard(0, 2).batch(16),
    "combine": lambda a, b: a.shuffle().shard(1, 2).combine(MOSAIC, 4).batch(5),
    "combine first": lambda a, b: a.combine(MOSAIC, 4).shuffle(window=20, lanes=2).batch(5),
    "at_epoch": lambda a, b: a.shuffle().combine(MOSAIC, 4).limit(9).at_epoch(5).shuffle(),
    "window, then full": lambda a, b: a.shuffle(window=20, lanes=2).shuffle().limit(9),
}


@pytest.mark.parametrize("chain", CHAINS.values(), ids=CHAINS)
@pytest.mark.parametrize("step", [1, 3])
def test_sources_are_told_of_just_what_is_read(chain, step):
    a, b = Far(60), Far(41)
    data = chain(a, b)
    rows = range(1, len(data), step)
    for source in (a, b):
        source.read.clear()  # of the look at their columns
    run(data, rows)
    assert a.read
    for source in (a, b):
        assert sorted(source.told) == sorted(source.read)
        assert not source.in_runs


def test_a_loader_that_resumes_on_other_ranks_asks_for_the_right_partners():
    source = Far(500)
    old, new = (
        ds.Loader(source.shuffle().shard(1, ranks).combine(MOSAIC, 4).batch(size), workers=0)
        for ranks, size in ((4, 5), (3, 4))
    )
    next(iter(old))
    new.load_state_dict(old.state_dict())
    source.told.clear()
    source.read.clear()
    assert len(list(new)) == 40
    assert sorted(source.told) == sorted(source.read)


def test_its_lead_builds_up_and_then_stays():
    source = Far(20_000)
    ahead = ReadAhead(source.batch(50), Epoch(), range(400))
    for done in range(300):
        ahead.advance(done)
        lead = min(50 * done + 50, 2000)
        assert lead <= len(source.told) - 50 * done <= lead + 250
    assert source.told == list(range(len(source.told)))


def test_a_window_asks_for_a_ranks_runs_whole_and_once():
    source = Far(6000)
    data = source.shuffle(window=1600, lanes=8).shard(1, 4).combine(MOSAIC, 4).batch(100)
    run(data)
    assert not source.told
    assert len(set(source.read)) == 1500 <= len(source.in_runs) < 1510
    assert set(source.read) <= set(source.in_runs)
    assert (np.diff(source.in_runs) == 1).mean() > 0.9


@pytest.mark.parametrize(
    ("lengths", "weights"),
    [((500, 700), (1, 1)), ((30_011, 9001), (1, 1)), ((200_003, 20_000), (3, 1))],
)
def test_a_rank_of_a_mix_fetches_little_more_than_its_share(lengths, weights):
    sources = list(map(Far, lengths))
    parts = [source.shuffle(window=len(source) // 20) for source in sources]
    data = ds.mix(parts, weights).shard(1, 4).batch(256)
    ReadAhead(data, Epoch(), range(len(data))).advance(len(data))
    asked = sum(len(source.told) + len(source.in_runs) for source in sources)
    assert 1 <= asked / (sum(lengths) / 4) < 1.1


def test_runs_stay_long_after_a_split():
    source = Far(6000)
    run(source.split([0.9, 0.1])[0].shuffle(window=1600, lanes=4).batch(100))
    assert set(source.read) <= set(source.in_runs)
    assert len(source.in_runs) <= 6000
    assert (np.diff(source.in_runs) != 1).sum() < 200  # and not one at each of 540 gaps


def test_a_resumed_window_fetches_little_that_is_past():
    source = Far(20_000)
    data = source.shuffle(window=1000, lanes=4).batch(100)
    run(data, range(180, 200))
    assert set(source.read) <= set(source.in_runs)
    assert len(source.in_runs) <= 3000


@pytest.mark.parametrize("on_disk", [False, True])
def test_what_a_cache_holds_is_not_fetched(on_disk, tmp_path):
    source = Far(30)
    data = source.cache(directory=tmp_path if on_disk else None)
    run(data.take(10))
    source.told.clear()
    run(data.shuffle())
    assert sorted(source.told) == list(range(10, 30))


def test_an_adapters_items_are_asked_for_together():
    source = Far(300)
    items = fetch_at_once(source.shuffle(window=50, lanes=2), range(200), Epoch())
    assert source.told == [item["index"] for item in items]


def test_local_data_is_left_alone():
    source = Far(30, "none")
    run(source.shuffle())
    fetch_at_once(source, [1, 2], Epoch())
    assert source.told == source.stops == []


def test_a_loader_that_ends_does_not_starve_another_of_the_same_source():
    source = Far(100)
    train = ReadAhead(source.take(80), Epoch(), range(80))
    train.advance(0)
    run(source.skip(80))
    train.advance(30)
    assert source.told[source.stops[0] :] == list(range(30, 80))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (Far(2000, "hub").shuffle(), r"Hub limits.*shuffle\(window=100\) instead"),
        (ds.mix([Far(2000, "neighbours")], [1]), "many others.*on each dataset"),
        (Far(2000).shuffle(window=500).shard(0, 5), "5 ranks do not divide.*lanes=100"),
        (Far(2000, "hub file").shuffle(window=500).batch(50), "file of its own.*hf download"),
        (Far(2000, "hub file").take(100), None),
        (Far(2000).shuffle(), None),
        (Far(200, "hub").shuffle(), None),
        (ds.mix([Far(2000, "hub").shuffle(window=500)], [1]).shard(0, 4), None),
    ],
)
def test_a_slow_order_is_reported_with_its_cure(data, message):
    if message:
        with pytest.warns(UserWarning, match=message):
            warn_of_slow_order(data)
    else:
        with warnings.catch_warnings(record=True) as caught:
            warn_of_slow_order(data)
        assert not caught


def test_group_on_several_ranks_warns_that_it_undoes_a_window():
    grouped = Far(2000, "hub").shuffle(window=500).group(T.Resize(4), 8)
    with warnings.catch_warnings(record=True) as caught:
        warn_of_slow_order(grouped)
    assert not caught
    with pytest.warns(UserWarning, match="group: on several ranks.*Hub limits.*Download"):
        warn_of_slow_order(grouped.shard(0, 2))
