import pickle
import queue
from functools import partial
from itertools import count, islice

import numpy as np
import pytest
from support import assert_same, encode, picture

from pixelmill import dataset as ds
from pixelmill import serialization
from pixelmill import transforms as T

FILES = [encode(picture(seed=seed)) for seed in range(11)]
TRAIN = [T.Decode(), T.RandomResizedCrop(16)]


def records():
    return ({"image": file, "label": number} for number, file in enumerate(FILES))


def labels(batches):
    return [batch["label"].tolist() for batch in batches]


class Counter:
    """An iterable that never repeats itself, unless it is given its state."""

    def __init__(self, start):
        self.next = start

    def __iter__(self):
        while self.next % 100 < 20:
            self.next += 1
            yield {"label": self.next - 1}

    def state_dict(self):
        return {"next": self.next}

    def load_state_dict(self, state):
        self.next = state["next"]


@pytest.mark.parametrize("options", [{"workers": 0}, {"workers": 3}, {"processes": 2}], ids=str)
def test_it_gives_the_pixels_of_the_same_samples_in_a_list(options):
    listed = ds.Loader(ds.Arrays(image=FILES, label=np.arange(11)).map(TRAIN).batch(4))
    with ds.Loader(ds.Stream(records).map(TRAIN).batch(4), **options) as loader:
        for _ in range(2):
            for ours, expected in zip(loader, listed, strict=True):
                assert_same([ours["image"], ours["label"]], [expected["image"], expected["label"]])


def test_a_filter_leaves_batches_whole():
    data = ds.Stream(records).filter(lambda sample: sample["label"] % 3).map(TRAIN)
    assert labels(ds.Loader(data.batch(3))) == [[1, 2, 4], [5, 7, 8], [10]]
    assert labels(ds.Loader(data.batch(3, drop_remainder=True))) == [[1, 2, 4], [5, 7, 8]]
    assert [sample["label"] for sample in ds.Loader(data)] == [1, 2, 4, 5, 7, 8, 10]


def test_make_is_told_what_it_asks_for(monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "4")
    data = ds.Stream(lambda world_size, epoch, rank: [{"told": (epoch, rank, world_size)}])
    loader = ds.Loader(data)
    assert [tuple(sample["told"]) for _ in range(2) for sample in loader] == [(0, 1, 4), (1, 1, 4)]


@pytest.mark.parametrize("workers", [0, 2])
def test_it_resumes_by_skipping(workers):
    data = ds.Stream(records).filter(lambda sample: sample["label"] != 1).map(TRAIN).batch(2)
    loader, resumed = ds.Loader(data, workers), ds.Loader(data, workers)
    first = list(islice(loader, 2))
    resumed.load_state_dict(pickle.loads(pickle.dumps(loader.state_dict())))
    assert_same(first + list(resumed), list(ds.Loader(data)))
    assert resumed.state_dict()["epoch"] == 1


def test_it_resumes_by_the_state_that_went_with_the_last_batch():
    starts = count(0, 100)
    data = ds.Stream(lambda: Counter(next(starts))).batch(6)
    loader, resumed = ds.Loader(data, prefetch=3), ds.Loader(data)
    next(iter(loader))
    resumed.load_state_dict(loader.state_dict())
    assert labels(resumed) == [[6, 7, 8, 9, 10, 11], [12, 13, 14, 15, 16, 17], [18, 19]]


def test_a_stream_that_has_shrunk_cannot_be_skipped_into():
    lengths = iter([9, 2])
    loader = ds.Loader(ds.Stream(lambda: islice(records(), next(lengths))).batch(4))
    next(iter(loader))
    loader.load_state_dict(loader.state_dict())
    with pytest.raises(T.ParameterError, match=r"skips the 4 items .* only 2 now"):
        list(loader)


def test_an_iterator_that_is_used_up_is_warned_of():
    once = records()
    loader = ds.Loader(ds.Stream(lambda: once).batch(4))
    assert len(list(iter(loader))) == 3
    with pytest.warns(UserWarning, match="no items.*new iterator"):
        assert not list(iter(loader))


@pytest.mark.heavy
def test_a_hugging_face_iterable_is_whole_and_shuffled_anew_after_a_resume():
    datasets = pytest.importorskip("datasets")

    def loader():
        rows = datasets.Dataset.from_dict({"label": range(40)}).to_iterable_dataset(num_shards=8)
        shuffled = rows.shuffle(seed=0, buffer_size=4)
        return ds.Loader(ds.Stream(lambda: shuffled).batch(4))

    old, new = loader(), loader()
    first = labels(islice(old, 3))
    new.load_state_dict(old.state_dict())
    assert len(labels(new)) <= 7
    second = labels(new)
    assert sorted(np.ravel(second)) == list(range(40))
    assert second == labels(old)
    assert second[:3] != first


def test_a_bad_sample_is_named_or_skipped():
    data = ds.Stream(lambda: [{"image": f, "label": len(f)} for f in (FILES[0], b"x", FILES[1])])
    data = data.map(TRAIN).batch(3)
    with pytest.raises(T.DataError) as caught:
        list(ds.Loader(data))
    assert caught.value.index == 1
    assert labels(ds.Loader(data, on_error="skip")) == [[len(FILES[0]), len(FILES[1])]]


def test_the_iterables_error_comes_after_the_batches_before_it():
    def broken():
        yield from islice(records(), 5)
        raise ConnectionError("the queue has gone")

    seen = []
    with pytest.raises(ConnectionError, match="the queue has gone"):
        seen.extend(ds.Loader(ds.Stream(broken).batch(2), on_error="skip"))
    assert labels(seen) == [[0, 1], [2, 3]]


def test_a_batch_comes_and_a_break_ends_while_the_iterable_waits():
    waiting = queue.SimpleQueue()
    waiting.put({"label": 5})
    for batch in ds.Loader(ds.Stream(lambda: iter(waiting.get, None)).batch(1)):
        assert labels([batch]) == [[5]]
        break
    waiting.put(None)


@pytest.mark.parametrize(
    ("use", "error", "message"),
    [
        (len, TypeError, "no length"),
        (list, TypeError, "Iterate over ds.Loader"),
        (lambda data: data.shuffle(), T.ParameterError, "Shuffle and shard inside its function"),
        (lambda data: ds.Arrays(n=[1]).concat(data), T.ParameterError, "Stream"),
        (lambda data: ds.mix([ds.Arrays(n=[1]), data], [1, 1]), T.ParameterError, "Stream"),
        (lambda data: ds.Loader(data, on_error="replace"), T.ParameterError, "on_error='skip'"),
        (serialization.dumps, serialization.FormatError, "cannot be saved"),
        (lambda _: ds.Stream(records()), T.ParameterError, "function that returns an iterable"),
        (lambda _: ds.Stream(lambda shard: []), T.ParameterError, "only epoch, rank, world_size"),
        (lambda _: list(ds.Loader(ds.Stream(lambda: 3))), T.ParameterError, "an iterable"),
    ],
)
def test_what_a_stream_cannot_do_is_refused(use, error, message):
    with pytest.raises(error, match=message):
        use(ds.Stream(records))


def test_what_a_partial_has_set_is_left_alone():
    def make(epoch, rank, world_size):
        return ({"label": n + 10 * epoch} for n in range(rank, 8, world_size))

    loader = ds.Loader(ds.Stream(partial(make, rank=2, world_size=4)))
    assert [[one["label"] for one in loader] for _ in range(2)] == [[2, 6], [12, 16]]


@pytest.mark.heavy
def test_a_loaded_state_does_not_stay_in_a_hugging_face_iterable():
    rows = pytest.importorskip("datasets").Dataset.from_dict({"label": range(6)})
    iterable = rows.to_iterable_dataset()
    data = ds.Stream(lambda: iterable)
    with ds.Loader(data) as first:
        next(iter(first))
        (resumed := ds.Loader(data)).load_state_dict(first.state_dict())
    assert [one["label"] for one in resumed] == [1, 2, 3, 4, 5]
    assert [one["label"] for one in ds.Loader(data)] == [0, 1, 2, 3, 4, 5]
