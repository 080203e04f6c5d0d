"""`mix`: shares by weight, no early repeats, and all that a stage must do."""

import pickle

import numpy as np
import pytest
from orders import epoch_of, numbered
from PIL import Image
from support import assert_same, picture

from pixelmill import dataset as ds
from pixelmill import serialization
from pixelmill import transforms as T

APART = 1_000_000
SHUFFLES = {
    "none": lambda data: data,
    "full": lambda data: data.shuffle(),
    "window": lambda data: data.shuffle(window=40, lanes=8),
}


def parts(*lengths, then=SHUFFLES["none"]):
    return [then(numbered(length, n * APART)) for n, length in enumerate(lengths)]


def folder(root, *classes):
    for name in classes:
        (root / name).mkdir(parents=True)
        for n in range(4):
            Image.fromarray(picture(12, 12, n)).save(root / name / f"{n}.png")
    return ds.ImageFolder(root)


@pytest.mark.parametrize("then", SHUFFLES.values(), ids=SHUFFLES)
def test_each_dataset_has_its_share_and_no_repeat_until_it_is_used_up(then):
    lengths, weights = (3000, 333, 7, 50), [5, 4, 1, 0]
    data = ds.mix(parts(*lengths, then=then), weights, 5000)
    for epoch in range(2):
        which, rows = np.divmod(epoch_of(data, epoch), APART)
        slack = 24 if data.lane_count else 2
        np.testing.assert_allclose(np.bincount(which), [2500, 2000, 500], atol=slack)
        for number, length in enumerate(lengths[:3]):
            own = rows[which == number].tolist()
            laps = [own[start : start + length] for start in range(0, len(own), length)]
            assert all(len(set(lap)) == len(lap) for lap in laps)
            assert len({tuple(lap) for lap in laps}) > 0.8 * len(laps)
        assert all({0, 1} <= set(batch) for batch in which.reshape(-1, 50).tolist())


def test_the_defaults_and_the_seeds():
    both = parts(30, 30)
    data = ds.mix(both, np.array([1.0, 1.0]))
    assert sorted(epoch_of(data)) == [*range(30), *range(APART, APART + 30)]
    others = [epoch_of(data, 1), epoch_of(data, seed=1), epoch_of(ds.mix(both, [1, 1], seed=1))]
    assert all(np.equal(epoch_of(data), other).mean() < 0.2 for other in others)
    assert epoch_of(data) == epoch_of(ds.mix(both, [0.5, 0.5]))


def test_a_tiny_weight_is_met_over_the_epochs():
    data = ds.mix(parts(9, 9), [0.975, 0.025], 10)
    assert 35 < sum(n >= APART for epoch in range(200) for n in epoch_of(data, epoch)) < 65


def test_an_endless_epoch_starts_and_resumes_at_once():
    loader = ds.Loader(ds.mix(parts(90, 10), [1, 1], 10**15).batch(1024), workers=0)
    loader.load_state_dict(loader.state_dict() | {"position": 10**11})
    assert (next(iter(loader))["n"] >= APART).sum() == 512


def test_ranks_deal_out_one_order_and_keep_to_their_own_runs():
    both = parts(24_000, 16_000, then=lambda data: data.shuffle(window=2000))
    data = ds.mix(both, [3, 1], 24_576)
    shares = [epoch_of(data.shard(rank, 4)) for rank in range(4)]
    assert np.transpose(shares).ravel().tolist() == epoch_of(data)
    blocks = [set(np.floor_divide(share, 20)) for share in shares]
    assert sum(map(len, blocks)) < 1.1 * len(set().union(*blocks))


def test_it_is_saved_pickled_and_resumed(tmp_path):
    one, other = folder(tmp_path / "one", "a", "b"), folder(tmp_path / "other", "a", "b")
    data = ds.mix([one, other.shuffle(window=4, lanes=2)], [1, 3], 30, seed=2)
    data = data.shard(1, 2).map([T.Decode(), T.RandomCrop(8)]).batch(4)
    serialization.save(data, tmp_path / "data.json")
    expected, loader = list(ds.Loader(data)), ds.Loader(data)
    next(iter(loader))
    for twin in (serialization.load(tmp_path / "data.json"), pickle.loads(pickle.dumps(data))):
        assert twin == data
        resumed = ds.Loader(twin)
        resumed.load_state_dict(loader.state_dict())
        assert_same(list(resumed), expected[1:])


def test_state_of_other_weights_is_refused():
    both = parts(9, 9)
    state = ds.Loader(ds.mix(both, [1, 1])).state_dict()
    with pytest.raises(T.ParameterError, match="different data"):
        ds.Loader(ds.mix(both, [1, 2])).load_state_dict(state)


def test_columns_and_classes_are_compared(tmp_path):
    with pytest.raises(T.SpecError, match="mix: the columns differ"):
        ds.mix([numbered(3), ds.Arrays(m=[1])], [1, 1])
    with pytest.raises(T.SpecError, match="mix: the columns differ"):
        len(ds.mix([ds.Wrap([{"a": 1}]), ds.Wrap([{"b": 1}])], [1, 1]).batch(2))
    data = ds.mix([folder(tmp_path / "one", "cat"), folder(tmp_path / "other", "dog")], [1, 1])
    with pytest.warns(UserWarning, match="mix: the label 0 means different classes"):
        len(data)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda a, b: ds.mix(a, [1]), "datasets must be a list"),
        (lambda a, b: ds.mix([], []), "datasets must be a list"),
        (lambda a, b: ds.mix([a, b], [1]), "weights must be 2 numbers"),
        (lambda a, b: ds.mix([a, b], [1, -1]), "weights must be"),
        (lambda a, b: ds.mix([a, b], [0, 0]), "above 0 for some"),
        (lambda a, b: ds.mix([a, b], [1, 1], 0), "count must be"),
        (lambda a, b: len(ds.mix([a, b.take(0)], [1, 1])), "is empty"),
        (lambda a, b: ds.mix([a.shard(0, 2), b.shard(0, 2)], [1, 1]), "put shard after"),
        (lambda a, b: ds.mix([a.batch(2), b], [1, 1]), "put batch after"),
        (lambda a, b: ds.mix([a, b], [1, 1]).split([0.5, 0.5]), "cannot follow mix"),
        (lambda a, b: ds.mix([a, b], [1, 1])[0], "because of its mix"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(T.ParameterError, match=message):
        make(*parts(4, 4))


def test_a_part_that_is_shuffled_only_in_pieces_is_drawn_from_as_a_whole():
    first, second = (ds.Arrays(n=np.arange(50) + start) for start in (0, 50))
    drawn = [one["n"] for one in ds.Loader(ds.mix([first.shuffle().concat(second)], [1], 50))]
    assert len(set(drawn)) == 50
    assert 10 < sum(n >= 50 for n in drawn) < 40
