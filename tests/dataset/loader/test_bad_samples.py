import gc
import threading
import tracemalloc

import numpy as np
import pytest
from source_files import yolo
from support import assert_same, encode, noise, picture

import pixelmill
from pixelmill import dataset as ds
from pixelmill import transforms as T
from pixelmill.transforms.engine.workers import Workers

TRAIN = [T.Decode(), T.RandomResizedCrop(8, scale=(1, 1), ratio=(0.1, 10))]
BAD = [1, 6, 7]
CHAINS = {
    "before": lambda data: data.map(TRAIN).batch(4),
    "after": lambda data: data.batch(4).map(TRAIN),
    "around": lambda data: data.map(TRAIN[0]).batch(4, collate="list").map(TRAIN[1]),
    "fixed": lambda data: data.map(TRAIN).batch(4).at_epoch(0),
}


def spoil(folder):
    """One file fails when it is opened, one when it is read, and one when it is decoded."""
    paths = sorted(folder.glob("*/*"))
    paths[1].write_bytes(b"")
    paths[6].unlink()
    paths[7].write_bytes(paths[7].read_bytes()[:700])
    return [str(paths[row]) for row in BAD]


def joined(batches, name):
    return np.concatenate([batch[name] for batch in batches])


@pytest.mark.parametrize("workers", [0, 3])
@pytest.mark.parametrize("chain", CHAINS.values(), ids=CHAINS)
def test_skip_leaves_the_others_as_they_were(folder, chain, workers):
    data = chain(ds.ImageFolder(folder).shuffle())
    clean = list(ds.Loader(data))
    paths = spoil(folder)
    loader = ds.Loader(data, workers, on_error="skip")
    batches = list(loader)
    good = ~np.isin(joined(clean, "index"), BAD)
    for name in ("image", "label", "path"):
        assert_same(joined(batches, name), joined(clean, name)[good])
    assert [error.index for error in loader.errors] == joined(clean, "index")[~good].tolist()
    list(loader)
    assert sorted(error.path for error in loader.errors) == paths
    assert loader.stats()["errors"] == 3


@pytest.mark.parametrize("chain", CHAINS.values(), ids=CHAINS)
def test_replace_keeps_every_step_whatever_the_workers_and_ranks(folder, chain):
    source = ds.ImageFolder(folder)
    order = np.array([sample["index"] for sample in source.shuffle().at_epoch(0)])
    spoil(folder)
    whole = list(ds.Loader(chain(source.shuffle()), 0, on_error="replace"))
    assert_same(joined(whole, "padded"), np.isin(order, BAD))
    assert_same(joined(whole, "index") == order, ~np.isin(order, BAD))
    assert_same(joined(whole, "label"), joined(whole, "index") // 4)
    for rank in range(3):
        loader = ds.Loader(chain(source.shuffle().shard(rank, 3)), 2, on_error="replace")
        (batch,) = loader
        for name in ("image", "index", "padded"):
            assert_same(np.asarray(batch[name]), joined(whole, name)[rank::3])


@pytest.mark.parametrize(("on_error", "count"), [("skip", 9), ("replace", 12)])
def test_without_batches_and_with_batches_that_are_all_bad(folder, on_error, count):
    data = ds.ImageFolder(folder).map(TRAIN)
    assert len(data) == 12
    spoil(folder)
    for items in (data, data.batch(1), data.batch(1, collate="pad")):
        found = list(ds.Loader(items, 2, on_error=on_error))
        assert len(found) == count
        real = [int(np.sum(item["index"])) for item in found if not np.any(item.get("padded"))]
        assert real == [row for row in range(12) if row not in BAD]


def test_zipped_and_cached_batches_stay_in_step(folder):
    source = ds.ImageFolder(folder)
    images = source.map([T.Decode(), T.Resize((4, 4))]).batch(4).cache()
    data = source.select("index").rename(index="n").batch(4).zip(images)
    assert len(data) == 3
    spoil(folder)
    for on_error in ("skip", "replace", "skip"):
        batches = list(ds.Loader(data, on_error=on_error))
        assert_same(joined(batches, "n"), joined(batches, "index"))
        assert len(joined(batches, "n")) == (9 if on_error == "skip" else 12)


@pytest.mark.parametrize("on_error", ["skip", "replace"])
def test_a_bad_partner_is_the_one_listed(folder, on_error):
    data = ds.ImageFolder(folder).map(T.Decode()).combine(T.Mosaic(16), 4).batch(6)
    loader = ds.Loader(data, 2, on_error=on_error)
    assert len(loader) == 2
    paths = spoil(folder)
    assert not np.isin(joined([*loader, *loader, *loader], "index"), BAD).any()
    assert sorted((error.index, error.path) for error in loader.errors) == list(
        zip(BAD, paths, strict=True)
    )


@pytest.mark.parametrize(("allowed", "stops"), [(3, False), (2, True), (0.25, False), (0.2, True)])
def test_max_errors_counts_distinct_samples(folder, allowed, stops):
    data = ds.ImageFolder(folder).shuffle().map(TRAIN).batch(5)
    loader = ds.Loader(data, on_error="skip", max_errors=allowed)
    assert len(loader) == 3
    spoil(folder)
    if stops:
        with pytest.raises(T.DataError, match=rf"\.jpg.*3 bad samples.*max_errors={allowed}"):
            list(loader)
    else:
        assert len([*loader, *loader]) == 6


def test_replacing_gives_up_when_nothing_is_good():
    data = ds.Arrays(image=[b"", b""]).map(T.Decode()).batch(2)
    with pytest.raises(T.DataError, match="No good sample"):
        list(ds.Loader(data, on_error="replace"))


@pytest.mark.parametrize(
    ("step", "error"),
    [(lambda sample: 1 // 0, ZeroDivisionError), (T.Decode(), T.SpecError)],
    ids=["a function's bug", "a forgotten resize"],
)
def test_a_mistake_in_the_chain_is_never_passed_over(folder, step, error):
    with pytest.raises(error):
        list(ds.Loader(ds.ImageFolder(folder).map(step).batch(4), on_error="skip"))


def test_failures_keep_no_memory():
    good = encode(picture(200, 200))
    data = ds.Arrays(image=[good[:3000], good]).map(TRAIN).repeat(40).batch(8)
    loader = ds.Loader(data, 0, on_error="skip")
    list(loader)
    tracemalloc.start()
    assert sum(len(batch["image"]) for batch in loader) == 40
    gc.collect()
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert kept < 200 * 200 * 3


def test_replacing_does_not_call_a_shards_padding_real():
    data = ds.Arrays(n=np.arange(3)).shard(1, 2)
    (batch,) = ds.Loader(data.batch(2), on_error="replace")
    assert batch["padded"].tolist() == [False, True]
    (batch,) = ds.Loader(data.select("n").batch(2), on_error="replace")
    assert list(batch) == ["n"]


def test_what_scan_lists_can_be_filtered_out(tmp_path):
    data = yolo(tmp_path, "0 .5 .5 .2 .2", "7 .5 .5 .2 .2", "", "")
    (tmp_path / "images/train/2.jpg").write_bytes(b"")
    with pytest.warns(UserWarning, match="malformed"):
        bad = {error.path for error in pixelmill.scan(data)}
    good = data.map(T.Decode()).filter(lambda sample: sample["path"] not in bad)
    assert [sample["index"] for sample in good] == [0, 3]


def test_a_share_of_errors_does_not_grow_with_repeats(folder):
    data = ds.ImageFolder(folder).repeat(5).map(TRAIN).batch(4)
    assert len(data) == 15
    spoil(folder)  # 3 of 12
    with pytest.raises(T.DataError, match="3 bad samples"):
        list(ds.Loader(data, on_error="skip", max_errors=0.2))


def test_failed_batches_are_freed_without_the_cycle_collector(tmp_path):
    for number in range(64):
        data = encode(noise(40, 40, 3, seed=number))
        (tmp_path / f"{number:02}.jpg").write_bytes(data if number % 9 else data[:900])
    data = ds.ImageFolder(tmp_path).map([T.Decode(), T.Resize((8, 8))]).batch(16)
    loader = ds.Loader(data, 4, on_error="replace")
    others = set(threading.enumerate())

    def pools():
        for thread in set(threading.enumerate()) - others:  # one that is ending holds its pool
            thread.join()
        return sum(type(thing) is Workers for thing in gc.get_objects())

    list(loader)
    gc.collect()
    gc.disable()
    try:
        before = pools()
        for _ in range(20):
            list(loader)
            next(iter(loader))
        assert pools() <= before
    finally:
        gc.enable()
