"""A state loads with another number of ranks and another batch size."""

import json
import random
from itertools import islice

import numpy as np
import pytest
from support import assert_same, noise

from pixelmill import dataset as ds
from pixelmill import transforms as T

COUNT = 103
SOURCE = ds.Arrays(image=noise(COUNT, 9, 9, 3), n=np.arange(COUNT))
ORDERS = {
    "none": SOURCE,
    "shuffle": SOURCE.shuffle(),
    "window": SOURCE.shuffle(window=30, lanes=12),
    "mosaic": SOURCE.shuffle().combine(T.Mosaic(12), 4),
    "mix": ds.mix([SOURCE.take(50), SOURCE.skip(50)], [50, 53], count=60),
}
AUGMENT = [T.RandomCrop(5), T.ColorJitter(0.5)]


def loaders(order, ranks, size, state=None, **options):
    chains = [order.shard(rank, ranks).map(AUGMENT).batch(size) for rank in range(ranks)]
    made = [ds.Loader(chain, 0, seed=0 if state else 7, **options) for chain in chains]
    for loader in made if state else ():
        loader.load_state_dict(json.loads(json.dumps(state)))
    return made


def run(ranks, steps=None):
    """Return the samples of some steps in the epoch's order, less padding, and the state."""
    batches = [list(islice(loader, steps)) for loader in ranks]
    assert len({tuple(len(batch["n"]) for batch in own) for own in batches}) == 1
    states = [loader.state_dict() for loader in ranks]
    assert all(state == states[0] for state in states)
    samples = [
        (batch["n"][row], batch["image"][row])
        for step in zip(*batches, strict=True)
        for row in range(len(step[0]["n"]))
        for batch in step
        if not batch["padded"][row]
    ]
    return samples, states[0]


@pytest.mark.parametrize("order", ORDERS.values(), ids=ORDERS)
@pytest.mark.parametrize("layout", [(3, 4), (1, 7)])
def test_four_ranks_at_batch_5_go_on_with_others(order, layout):
    unbroken = loaders(order, 1, 200)
    before, state = run(loaders(order, 4, 5), 2)
    resumed = loaders(order, *layout, state)
    assert_same(before + run(resumed)[0], run(unbroken)[0])
    assert_same(run(resumed)[0], run(unbroken)[0])  # the next epoch is whole


@pytest.mark.parametrize("seed", range(25))
@pytest.mark.slow
def test_an_epoch_survives_many_changes(seed):
    r, order = random.Random(seed), ORDERS["shuffle"]
    samples, state = [], None
    while not (state and state["epoch"]):
        ranks = loaders(order, r.randint(1, 6), r.randint(1, 9), state)
        more, state = run(ranks, r.randint(1, 4))
        samples += more
    assert_same(samples, run(loaders(order, 1, 200))[0])


def test_the_rest_of_an_epoch_runs_in_processes():
    order = ORDERS["shuffle"]
    state = run(loaders(order, 4, 5), 2)[1]
    with loaders(order, 1, 7, state, processes=1)[0] as loader:
        assert_same(run([loader])[0], run(loaders(order, 1, 200))[0][40:])


def test_a_chain_without_shard_or_batch_takes_the_state():
    state = run(loaders(ORDERS["shuffle"], 4, 5), 2)[1]
    data = ORDERS["shuffle"].map(AUGMENT)
    for chain in data, data.batch(7):
        loader = ds.Loader(chain)
        loader.load_state_dict(state)
        images = np.concatenate([item["image"].reshape(-1, 5, 5, 3) for item in loader])
        assert_same(images, data.batch(COUNT).at_epoch(0, seed=7)[0]["image"][40:])


def test_a_chain_that_reorders_after_shard_refuses():
    state = ds.Loader(SOURCE.shard(0, 2).shuffle().batch(4)).state_dict()
    with pytest.raises(T.ParameterError, match="only if shuffle comes before shard"):
        ds.Loader(SOURCE.shard(0, 3).shuffle().batch(4)).load_state_dict(state)


def test_a_state_of_the_first_release_needs_its_own_layout():
    state = run(loaders(SOURCE, 4, 5), 2)[1]
    old = {key: state[key] for key in ("epoch", "position", "seed", "data")}
    assert len(run(loaders(SOURCE, 4, 5, old))[0]) == COUNT - 40
    with pytest.raises(T.ParameterError, match="does not say how to go on with other ranks"):
        loaders(SOURCE, 3, 4, old)
