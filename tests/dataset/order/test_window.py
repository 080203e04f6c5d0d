"""`shuffle(window=)`: a permutation that reads runs, mixes classes and keeps ranks apart."""

import pickle
import tracemalloc

import numpy as np
import pytest
from orders import epoch_of, numbered, rows_at

from pixelmill import dataset as ds
from pixelmill import transforms as T
from pixelmill.dataset.order.window import WindowOrder
from pixelmill.transforms import ParameterError


def test_every_sample_comes_once_whatever_the_sizes():
    rng = np.random.default_rng(0)
    for _ in range(150):
        length = int(rng.integers(1, rng.choice([40, 400, 6000])))
        window, lanes = rng.choice([1, 7, 100, 1000, 10**6]), rng.choice([1, 2, 7, 96, 500])
        data = numbered(length).shuffle(length, window=window, lanes=lanes)
        assert sorted(rows_at(data, range(length))) == list(range(length)), data


def test_the_order_changes_with_the_epoch_and_each_seed():
    data = numbered(500)
    shuffled = data.shuffle(window=100)
    orders = [epoch_of(shuffled), epoch_of(shuffled, 1), epoch_of(shuffled, seed=1)]
    orders.append(epoch_of(data.shuffle(1, window=100)))
    assert orders[0] == epoch_of(pickle.loads(pickle.dumps(shuffled)))
    assert all(np.equal(orders[0], other).mean() < 0.1 for other in orders[1:])


def test_an_empty_dataset_stays_empty():
    assert list(numbered(5).take(0).shuffle(window=4).at_epoch(0)) == []


@pytest.mark.parametrize("ranks", [2, 5])
def test_ranks_deal_out_one_order(ranks):
    data = numbered(1000).shuffle(window=300)
    shares = [epoch_of(data.shard(rank, ranks)) for rank in range(ranks)]
    assert np.transpose(shares).ravel().tolist() == epoch_of(data)


def test_a_batch_has_most_of_the_classes_that_a_full_shuffle_gives():
    length = 1_281_167
    data = numbered(length).shuffle(window=length // 20)
    expected = 1000 * (1 - (1 - 1 / 1000) ** 256)
    for start in (0, 256, 64_000, 700_000, length - 256):
        classes = rows_at(data, range(start, start + 256)) * 1000 // length
        assert len(set(classes)) > 0.8 * expected


def test_about_a_window_of_samples_is_open_at_a_time():
    length, window = 400_000, 40_000
    rows = rows_at(numbered(length).shuffle(window=window), range(length))
    times = rows.argsort()
    # Neighbours in the files come within a window of each other, unless a run ends between them.
    ends = np.abs(np.diff(times)) > 1.1 * window
    assert 50 < length / ends.sum() <= 120


@pytest.mark.parametrize("ranks", [2, 4, 8])
def test_a_rank_touches_little_more_than_its_share_of_blocks(ranks):
    length = 50_000
    rows = rows_at(numbered(length).shuffle(window=5000), range(length))
    for rank in range(ranks):
        assert len(set(rows[rank::ranks] // 100)) * 100 < 1.2 * length / ranks
        assert len(set(rows[rank::ranks] * 2 // length)) == 2


def test_few_lanes_on_small_data_keep_to_their_blocks_too():
    order = np.array(epoch_of(numbered(12_000).shuffle(window=2000, lanes=4)))
    assert max(len(np.unique(order[rank::4] // 100)) for rank in range(4)) <= 1.2 * 30


def test_a_hundred_million_samples_take_no_memory():
    data = numbered(10_000).repeat(10_000).shuffle(window=1_000_000).shard(3, 8).batch(64)
    tracemalloc.start()
    loader = ds.Loader(data, workers=0)
    loader.load_state_dict(loader.state_dict() | {"position": 150_000})
    assert len(next(iter(loader))["n"]) == 64
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6


CHAINS = {
    "alone": lambda data: data,
    "limit": lambda data: data.limit(4000),
    "repeat": lambda data: data.repeat(2),
    "at_epoch": lambda data: data.at_epoch(3),
    "concat": lambda data: data.concat(data),
    "mix": lambda data: ds.mix([data], [1], 4096),
}


@pytest.mark.parametrize("then", CHAINS.values(), ids=CHAINS)
@pytest.mark.parametrize("shard_first", [False, True])
def test_partners_come_from_the_lanes_window(then, shard_first):
    length, lanes, window = 4800, 4, 400
    pixels = np.arange(length, dtype=np.float32).reshape(-1, 1, 1, 1)
    source = ds.Arrays(image=pixels, boxes=[np.zeros((0, 4), np.float32)] * length)
    data = then(source.shuffle(window=window, lanes=lanes))
    order = np.array(epoch_of(data.limit(length), column="image")).astype(int).ravel()
    places = dict(zip(order.tolist(), range(length), strict=False))
    mosaic = T.Mosaic(2, center=(0.5, 0.5))
    if shard_first:
        data = data.shard(1, 2).combine(mosaic, 4)
    else:
        data = data.combine(mosaic, 4).shard(1, 2)
    fours = np.array(epoch_of(data.limit(200), column="image")).astype(int).reshape(-1, 4)
    at = np.vectorize(places.get)(fours)
    assert (at % lanes == at[:, :1] % lanes).all()
    assert np.ptp(at, axis=1).max() <= window
    assert np.mean([len(set(four)) for four in fours.tolist()]) > 3.5


@pytest.mark.parametrize("length", [20, 4000])
@pytest.mark.slow
def test_replacements_are_the_same_on_any_ranks_and_stay_near(length):
    def check(sample):
        if sample["n"] % 10 == 3:
            raise T.DataError("bad")
        return sample

    data = numbered(length).shuffle(window=200, lanes=4)
    options = {"on_error": "replace", "max_errors": 1.0}
    whole = epoch_of(data.map(check), **options)
    shares = [epoch_of(data.shard(rank, 2).map(check), **options) for rank in range(2)]
    assert np.transpose(shares).ravel().tolist() == whole
    assert all(n % 10 != 3 for n in whole)
    if length > 200:
        moves = np.argsort(epoch_of(data))[whole] - np.arange(length)
        assert moves.any()
        assert not (moves % 4).any()
        assert np.abs(moves).max() <= 200


@pytest.mark.parametrize("options", [{"window": 0}, {"window": 0.1}, {"window": 9, "lanes": 0}])
def test_bad_settings_are_refused(options):
    with pytest.raises(ParameterError, match=f"shuffle: {[*options][-1]} must be"):
        numbered(9).shuffle(**options)


@pytest.mark.parametrize(("length", "group"), [(20_000, 100), (100_000, 1000), (300_000, 1000)])
def test_a_rank_needs_little_more_than_its_share_of_whole_row_groups(length, group):
    rows = WindowOrder(length, length // 20, 96, 5).rows(np.arange(1, length, 4))
    assert len(np.unique(rows // group)) * group <= 1.2 * len(rows)
