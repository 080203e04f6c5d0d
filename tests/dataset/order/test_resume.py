import json
import pickle
import shutil

import numpy as np
import pytest
from support import assert_same, noise

from pixelmill import dataset as ds
from pixelmill import transforms as T

SOURCE = ds.Arrays(image=noise(100, 9, 9, 3), n=np.arange(100))
DATA = SOURCE.shuffle().map(T.RandomCrop(4)).batch(16)


def state_after(loader, steps):
    batches = iter(loader)
    for _ in range(steps):
        next(batches)
    return json.loads(json.dumps(loader.state_dict()))


def test_resuming_from_every_step_gives_the_unbroken_run():
    loader = ds.Loader(DATA, workers=2, prefetch=3, seed=5)
    states, unbroken = [loader.state_dict()], []
    for _ in range(3):
        for batch in loader:
            unbroken.append(batch)
            states.append(json.loads(json.dumps(loader.state_dict())))
    for step, state in enumerate(states[:15]):
        resumed = ds.Loader(DATA, workers=step % 4)
        resumed.load_state_dict(state)
        assert resumed.state_dict() == state
        iter(resumed)
        rest = [batch for _ in range(step // 7, 3) for batch in resumed]
        assert_same(rest, unbroken[step:])


def test_nothing_is_replayed():
    seen = []
    data = SOURCE.shuffle().map(lambda n: seen.append(n) or n, "n").batch(10)
    state = state_after(ds.Loader(data, 0), 9)
    seen.clear()
    resumed = ds.Loader(data, 2)
    resumed.load_state_dict(state)
    (last,) = resumed
    assert sorted(seen) == sorted(last["n"])


def test_set_epoch_keeps_a_position_only_in_its_own_epoch():
    loader = ds.Loader(DATA)
    loader.sampler.set_epoch(4)
    state = state_after(loader, 3)
    for epoch, first in [(4, 3), (5, 0), (3, 0)]:
        loader.load_state_dict(state)
        loader.sampler.set_epoch(epoch)
        assert_same(list(loader), list(DATA.at_epoch(epoch))[first:])


def test_an_iteration_under_way_follows_a_loaded_state():
    state = state_after(ds.Loader(DATA), 5)
    loader = ds.Loader(DATA, 2)
    batches = iter(loader)
    next(batches)
    loader.load_state_dict(state)
    assert_same(list(batches), list(DATA.at_epoch(0))[5:])


def test_after_a_break_the_next_iteration_is_the_next_epoch():
    loader = ds.Loader(DATA)
    assert state_after(loader, 2)["position"] == 2
    assert_same(list(pickle.loads(pickle.dumps(loader))), list(DATA.at_epoch(1)))


def test_the_state_is_the_same_on_every_rank_and_machine(folder, tmp_path):
    roots = [folder, shutil.copytree(folder, tmp_path / "elsewhere")]
    chains = [ds.ImageFolder(root).shuffle().shard(n, 2).batch(2) for n, root in enumerate(roots)]
    assert state_after(ds.Loader(chains[0]), 2) == state_after(ds.Loader(chains[1]), 2)


@pytest.mark.parametrize(
    "other",
    [
        SOURCE.shuffle(1).map(T.RandomCrop(4)).batch(16),
        SOURCE.shuffle().map(T.RandomCrop(5)).batch(16),
        SOURCE.shard(0, 2).shuffle().map(T.RandomCrop(4)).batch(16),
        SOURCE.skip(1).shuffle().map(T.RandomCrop(4)).batch(16),
        ds.Arrays(image=noise(100, 9, 9, 3, seed=1), n=np.arange(100))
        .shuffle()
        .map(T.RandomCrop(4))
        .batch(16),
    ],
)
def test_state_of_different_data_is_refused(other):
    with pytest.raises(T.ParameterError, match="different data"):
        ds.Loader(other).load_state_dict(state_after(ds.Loader(DATA), 1))


def test_state_of_a_changed_folder_is_refused(folder):
    state = ds.Loader(ds.ImageFolder(folder)).state_dict()
    (folder / "cat" / "05.jpg").rename(folder / "cat" / "05b.jpg")
    with pytest.raises(T.ParameterError, match="different data"):
        ds.Loader(ds.ImageFolder(folder)).load_state_dict(state)


@pytest.mark.parametrize("change", [{"epoch": -1}, {"position": "3"}, {"position": 8}, {"x": 1}])
def test_a_malformed_state_is_refused(change):
    loader = ds.Loader(DATA)
    with pytest.raises(T.ParameterError, match="load_state_dict"):
        loader.load_state_dict(loader.state_dict() | change)
