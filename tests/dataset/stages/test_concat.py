import pickle

import numpy as np
import pytest
from source_files import PHOTO, put, shard, table

from pixelmill import dataset as ds
from pixelmill import serialization
from pixelmill import transforms as T
from pixelmill.dataset.core.digest import digest
from pixelmill.dataset.stages.concat_columns import require_batchable


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.slow
def test_thousands_of_parts_joined_in_a_loop(backwards):
    data = ds.Arrays(label=[0])
    for number in range(1, 2000):
        part = ds.Arrays(label=[number])
        data = part.concat(data) if backwards else data.concat(part)
        assert len(data) == number + 1
    expected = list(range(2000))[:: -1 if backwards else 1]
    for same in data, pickle.loads(pickle.dumps(data)):
        assert np.concatenate([b["label"] for b in ds.Loader(same.batch(500))]).tolist() == expected
    with ds.Loader(data.batch(2000), processes=1) as loader:
        assert [batch["label"].tolist() for batch in loader] == [expected]
    assert repr(data).count("concat") == 1999
    assert len(data.filter(lambda sample: sample["label"] < 5)) == 5


def test_each_part_is_measured_once_however_often_the_loop_asks():
    asked = []
    counting = type("Counting", (list,), {"__len__": lambda _: asked.append(1) or 1})
    data = ds.Wrap(counting())
    for _ in range(200):
        data = data.concat(ds.Wrap(counting()))
        len(data)
    assert len(asked) == 201


def test_a_long_chain_is_saved_as_one_step_and_resumes(tmp_path):
    data = part = table(tmp_path, "00042,1\nsub/b,2")
    for _ in range(300):
        data = data.concat(part)
    loader = ds.Loader(data.shuffle().batch(8))
    batches = iter(loader)
    next(batches)
    resumed = ds.Loader(serialization.loads(serialization.dumps(data)).shuffle().batch(8))
    resumed.load_state_dict(loader.state_dict())
    assert next(iter(resumed))["label"].tolist() == next(batches)["label"].tolist()


def test_a_short_chain_keeps_its_nesting(tmp_path):
    part = table(tmp_path, "00042,1")
    data, own = part.concat(part).concat(part.concat(part), part), part.sample_fingerprint()
    pair = digest(["concat", [own, own]])
    assert data.sample_fingerprint() == digest(["concat", [pair, pair, own]])
    assert [node["step"] for node in data.to_saved_form()] == ["Table", "concat", "concat"]
    assert serialization.loads(serialization.dumps(data)) == data != part.concat([part] * 4)
    assert hash(pickle.loads(pickle.dumps(data))) == hash(data)


def test_the_columns_of_shards_are_compared(tmp_path):
    shard(tmp_path / "s.tar", {"a.jpg": PHOTO, "a.cls": b"0"})
    put(tmp_path, {"f/cat/a.jpg": PHOTO})
    shards, folder = ds.Tar(tmp_path / "s.tar"), ds.ImageFolder(tmp_path / "f")
    for unequal in (
        shards.concat(folder).shuffle().map([T.Decode(), T.Resize(8)]),
        folder.concat(folder).concat(shards.map(T.Decode())),
        ds.Wrap([(PHOTO, 0)]).concat(folder),
    ):
        with pytest.raises(T.SpecError, match="concat: the columns differ"):
            require_batchable(unequal)
        assert len(list(ds.Loader(unequal.batch(1)))) == len(unequal)
    for fitting in (
        shards.concat(folder).select("image", "label"),
        shards.concat(folder).map(lambda sample: {"label": sample["label"]}),
        shards.rename(key="name").concat(shards.map(T.Decode()).rename(key="name")).select("name"),
        shards.rename(key="name").concat(shards.rename(key="name")),
    ):
        require_batchable(fitting)
        assert len(list(ds.Loader(fitting.batch(2)))) == 1
