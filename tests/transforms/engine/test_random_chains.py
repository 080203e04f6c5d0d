"""Under random chains of all the ops, neither batching nor fusion changes a result."""

import random

import numpy as np
import pytest
from random_cases import inputs
from random_cases.chains import pipeline, write_chain
from random_cases.ways import attempt, evaluate
from support import assert_same

from pixelmill import dataset as ds
from pixelmill import transforms as T

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::UserWarning")

FILES = [["jpeg"], ["jpeg", "png", "jpeg-turned", "jpeg-progressive", "jpeg-grey"]]
ARRAYS = [["uint8-hwc"], ["uint8-hwc"], ["float32-hwc"], ["uint8-hwc", "uint16-hwc", "uint8-hw"]]
COLUMNS = [[], [], ["mask"], ["boxes", "labels"], ["masks", "boxes", "keypoints"]]


def random_case(seed):
    """Return a chain's source, and its inputs. The source is what to look at if a test fails."""
    r = random.Random(seed)
    forms, columns = r.choice(FILES + ARRAYS), r.choice(COLUMNS)
    sizes = [(r.randint(12, 48), r.randint(12, 48)) for _ in range(r.choice([1, 7]))]
    images = [(r.choice(forms), *r.choice(sizes), r.randrange(35)) for _ in range(7)]
    probes = [f"sample(*{one}, {columns})" for one in images[:2]]
    options = ", flip_pairs=[(0, 1)]" * ("keypoints" in columns)
    ops = write_chain(r, probes, ["T.Decode()"] * (forms in FILES), options, most=5)
    return pipeline(ops, options), images, columns


def assert_alike(found, expected):
    assert list(found) == list(expected)
    for name, value in expected.items():
        assert_same(np.asarray(found[name]), np.asarray(value))


@pytest.mark.parametrize("seed", range(150))
@pytest.mark.slow
def test_a_random_chain(seed):
    source, images, columns = random_case(seed)
    print(source, images, columns)
    op = evaluate(source)
    if isinstance(op, Exception) or isinstance(attempt(op.build), T.ParameterError):
        pytest.skip("these ops cannot follow one another")
    unfused = op.build(optimize=False)
    for one in images:
        sample = inputs.sample(*one, columns)
        fused, plain = attempt(op, sample, seed=seed), attempt(unfused, sample, seed=seed)
        assert type(fused) is type(plain)
        if not isinstance(fused, Exception):
            assert_alike(fused, plain)

    data = attempt(inputs.arrays(images, columns, stacked=False).map, op)
    if isinstance(data, Exception):
        pytest.skip("the chain does not suit the source")
    samples = attempt(list, ds.Loader(data, 0))
    batches = attempt(list, ds.Loader(data.batch(7, collate="list"), seed % 2 * 2))
    assert type(batches) is type(samples)
    if not isinstance(samples, Exception):
        for row, sample in enumerate(samples):
            assert_alike({name: column[row] for name, column in batches[0].items()}, sample)
