import os
import signal
import subprocess
import sys
import zlib

import numpy as np
import pytest
from PIL import Image
from support import assert_same, encode, noise, picture

from pixelmill import dataset as ds
from pixelmill import transforms as T

IMAGES = noise(10, 40, 40, 3)


def counted(data, calls):
    return data.map(lambda label: calls.append(label) or label, "label")


def entries(directory):
    return sorted(directory.rglob("*.sample"))


@pytest.fixture(params=["memory", "directory"])
def where(request, tmp_path):
    return {"directory": tmp_path / "kept"} if request.param == "directory" else {}


def test_work_is_done_once_and_changes_no_pixel(folder, where):
    calls = []
    decoded = counted(ds.ImageFolder(folder).map([T.Decode(), T.HWC2CHW()]), calls)
    augment = [T.RandomResizedCrop(16), T.RandomHorizontalFlip()]
    cached = ds.Loader(decoded.cache(**where).shuffle().map(augment).batch(5), 2)
    found = [list(cached), list(cached)]
    assert len(calls) == 12
    assert_same(found, [list(decoded.shuffle().map(augment).batch(5).at_epoch(n)) for n in (0, 1)])


@pytest.mark.parametrize("batched", [False, True])
def test_values_come_back_as_they_were_and_cannot_be_changed(where, batched):
    source = ds.Arrays(
        image=IMAGES[:2],
        boxes=[np.zeros((0, 4), "f4"), np.ones((2, 4), "f4")],
        score=np.float16([np.inf, 1]),
        raw=[b"", b"\xff"],
        more=[{"tags": ["a"], 3: (None, 1.5)}] * 2,
    )
    source = source.batch(2) if batched else source
    cached = source.cache(**where)
    for _ in range(3):
        assert repr(list(cached)) == repr(list(source))
        item = cached[-1]
        item["image"][:] = item["boxes"][-1][:] = 0
        (item["more"][0] if batched else item["more"])["tags"].append("b")
        assert_same(cached[-1]["image"], source[-1]["image"])


def test_what_earlier_steps_did_to_boxes_is_remembered(where):
    source = ds.Arrays(image=IMAGES[:1], boxes=[np.float32([[0, 0, 14, 14], [12, 12, 20, 20]])])
    cropped = source.map(T.CenterCrop(20))
    cached = cropped.cache(**where).map(T.SanitizeBoundingBoxes(min_visibility=0.5))
    sized = cropped.map(T.ConvertBoundingBoxFormat("xywh")).cache(**where)
    for _ in range(2):
        assert cached[0]["boxes"].tolist() == [[2, 2, 10, 10]]
        corners = sized.map(T.ConvertBoundingBoxFormat("xyxy"))[0]["boxes"]
        assert corners.tolist() == [[0, 0, 4, 4], [2, 2, 10, 10]]


def test_annotated_sources(tmp_path, where):
    for name in ("images", "masks"):
        (tmp_path / name).mkdir()
    for number in range(2):
        (tmp_path / "images" / f"{number}.jpg").write_bytes(encode(picture(20 + number, 30)))
        Image.fromarray(noise(20 + number, 30) // 64).save(tmp_path / "masks" / f"{number}.png")
    source = ds.MaskFolder(tmp_path / "images", tmp_path / "masks")
    steps = [T.Decode(), T.RandomHorizontalFlip(1.0)]
    expected = list(source.map(steps).batch(2, collate="pad").at_epoch(0))
    for cached in (source.cache(**where), source.map(T.Decode()).cache(**where)):
        data = cached.map(steps).batch(2, collate="pad").at_epoch(0)
        assert_same([list(data), list(data)], [expected, expected])


def test_max_bytes(where):
    calls = []
    data = counted(ds.Arrays(image=IMAGES, label=range(10)), calls).cache(25_000, **where)
    list(data)
    assert_same(np.stack([sample["image"] for sample in data]), IMAGES)
    assert 15 <= len(calls) <= 17
    if where:
        assert sum(path.stat().st_size for path in where["directory"].rglob("*")) <= 25_000 + 8192


def test_a_directory_outlives_the_dataset_and_notices_changes(folder, tmp_path):
    def run(size=8, offset=0):
        calls = []
        data = counted(ds.ImageFolder(folder), calls).map([T.Decode(), T.Resize(size)])
        data = data.map(lambda index: index + offset, "index")
        found, made = list(data.cache(directory=tmp_path / "kept")), len(calls)
        assert_same(found, list(data))
        return made

    # Each run that finds entries computes one of them again, as a check.
    assert [run(), run()] == [12, 1]
    (folder / "cat" / "05.jpg").write_bytes(encode(picture(30, 30)))
    assert [run(), run()] == [2, 1]
    first, second, third, *_ = entries(tmp_path / "kept")
    first.write_bytes(b"")
    second.write_bytes(second.read_bytes()[:-1])
    third.write_bytes(third.read_bytes()[:-9] + b"different")
    assert [run(), run()] == [4, 1]
    assert [run(size=9), run(offset=1), run()] == [12, 12, 1]
    (folder / "bird" / "00.jpg").rename(folder / "dog" / "00.jpg")
    assert run() == 12


@pytest.mark.parametrize(
    "text",
    [b"[" * 10**5, b'{"columns": 1}', b'{"columns": {"n": ["array", "O", [1], 0]}}'],
    ids=len,
)
def test_a_forged_entry_is_made_again(text, tmp_path):
    list(ds.Arrays(n=[7]).cache(directory=tmp_path))
    rest = len(text).to_bytes(4, "little") + text + bytes(8)
    entries(tmp_path)[0].write_bytes(zlib.crc32(rest).to_bytes(4, "little") + rest)
    assert list(ds.Arrays(n=[7]).cache(directory=tmp_path)) == [{"n": 7}]


def test_a_file_that_changes_within_a_run_is_noticed(folder, tmp_path):
    data = ds.ImageFolder(folder).cache(directory=tmp_path / "kept")
    assert data[0] == data[0]
    (folder / "bird" / "00.jpg").write_bytes(b"new")
    assert data[0]["image"] == b"new"


def test_changed_arrays_are_noticed(tmp_path):
    values = np.zeros(100)
    list(ds.Arrays(n=values).cache(directory=tmp_path))
    values[1] = 5
    assert ds.Arrays(n=values).cache(directory=tmp_path)[1] == {"n": 5}


def test_ranks_do_not_get_each_others_samples(tmp_path):
    for rank in (0, 1, 0, 1):
        data = ds.Arrays(n=range(4)).shard(rank, 2).cache(directory=tmp_path)
        assert [sample["n"] for sample in data] == [rank, rank + 2]


def test_a_directory_takes_no_objects(tmp_path):
    with pytest.raises(T.SpecError, match="'image' holds a Image"):
        ds.Arrays(image=[Image.new("L", (2, 2))]).cache(directory=tmp_path)[0]


WRITER = """
import os, signal, sys
import numpy as np
from pixelmill import dataset as ds
made = []
def make(n):
    made.append(n)
    if 0 < int(os.environ["DIE_AT"]) <= len(made):
        os.kill(os.getpid(), signal.SIGKILL)
    return np.full(50_000, n)
data = ds.Arrays(n=range(60)).map(make, "n").cache(directory=sys.argv[1]).batch(6)
assert (np.concatenate([b["n"] for b in ds.Loader(data, 3)]).T == np.arange(60)).all()
print(len(made))
"""


@pytest.mark.slow
def test_a_directory_survives_a_kill_and_writers_side_by_side(tmp_path):
    def start(die_at):
        command, variables = [sys.executable, "-c", WRITER, tmp_path], {"DIE_AT": str(die_at)}
        return subprocess.Popen(command, env=os.environ | variables, stdout=subprocess.PIPE)

    def finish(process):
        return process.communicate(timeout=60)[0], process.returncode

    assert finish(start(32))[1] == -signal.SIGKILL
    kept = len(entries(tmp_path))
    assert 18 <= kept < 32  # three batches are under way at once, so the first three were whole
    for printed, status in [finish(process) for process in (start(0), start(0))]:
        assert status == 0
        assert int(printed) <= 60 - kept + 7  # so many are computed again to tell a stale cache
    assert len(entries(tmp_path)) == 60


def test_a_directory_that_other_samples_have_filled_is_warned_of(tmp_path):
    data = ds.Arrays(image=np.zeros((4, 64, 64, 3), np.uint8))
    list(data.cache(40_000, directory=tmp_path, key="old"))
    with pytest.warns(UserWarning, match="samples of other chains or versions count"):
        list(data.cache(40_000, directory=tmp_path, key="new"))
