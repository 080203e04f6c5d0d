"""Whatever an `index_file` holds, it changes no pixel."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from fuzzing import SCALE
from support import assert_same, encode, picture, room_for

from pixelmill import dataset as ds
from pixelmill import transforms as T


@pytest.fixture
def photos(tmp_path):
    root = tmp_path / "photos" / "all"
    root.mkdir(parents=True)
    for number in range(8):
        (root / f"{number}.jpg").write_bytes(encode(picture(200, 260, seed=number), quality=95))
    return root.parent


def crops(photos, rank=0, ranks=1):
    ops = [T.Decode(), T.RandomResizedCrop(32, scale=(0.05, 0.3))]
    return ds.ImageFolder(photos).shard(rank, ranks).map(ops).batch(4)


def fill(photos, path):
    loader = ds.Loader(crops(photos), index_file=path)
    for _ in range(3):
        list(loader)
    return loader


def assert_right(photos, path, seed=1):
    loader, plain = (
        ds.Loader(crops(photos), seed=seed, **options)
        for options in ({"index_file": path}, {"index_bytes": 0})
    )
    for _ in range(2):
        assert_same(list(loader), list(plain))
    return loader


def test_ranks_and_later_runs_share_one_index(photos, tmp_path):
    path = tmp_path / "new" / "crops.index"
    with ThreadPoolExecutor(2) as pool:
        ranks = [
            ds.Loader(crops(photos, rank, 2), index_file=path, processes=rank) for rank in range(2)
        ]
        list(pool.map(list, ranks))
    later = ds.Loader(crops(photos), index_file=path)
    assert [loader.stats()["indexed_files"] for loader in (*ranks, later)] == [8, 8, 8]
    size = later.stats()["index_bytes"]
    assert assert_right(photos, path).stats()["index_bytes"] == size


@pytest.mark.slow
def test_a_loaders_processes_share_one_index_without_a_file(photos):
    with ds.Loader(crops(photos), processes=2) as loader:
        for _ in range(2):
            list(loader)
            assert loader.stats()["indexed_files"] == 8


def test_a_photo_that_has_changed_gets_its_new_pixels(photos, tmp_path):
    fill(photos, path := tmp_path / "index")
    first, second = photos / "all" / "0.jpg", photos / "all" / "1.jpg"
    times, data = first.stat(), bytearray(first.read_bytes())
    first.write_bytes(second.read_bytes().ljust(len(data), b"\0"))
    os.utime(first, ns=(times.st_atime_ns, times.st_mtime_ns))
    second.write_bytes(data)
    assert_right(photos, path)


@pytest.mark.parametrize("seed", range(12 * SCALE))
def test_damage_costs_no_pixel(photos, tmp_path, seed):
    rng, path = np.random.default_rng(seed), tmp_path / "index"
    fill(photos, path)
    data = np.fromfile(path, np.uint8)
    used = np.flatnonzero(data)[24:]  # not the header
    start = rng.choice(used)
    if seed % 4 == 0:
        data[rng.choice(used, rng.choice([1, 5, 100]))] ^= np.uint8(1 << rng.integers(8))
    elif seed % 4 == 1:
        data = data[:start]
    elif seed % 4 == 2:
        data[start : start + rng.choice([8, 512, 4096])] = rng.choice([0, 255])
    else:
        data[64 : used[-1]] = rng.integers(256, size=used[-1] - 64)
    path.unlink()
    data.tofile(path)
    assert_right(photos, path, seed)


def test_another_file_is_left_as_it_is(photos, tmp_path):
    (path := tmp_path / "model.pt").write_text("weights")
    with pytest.warns(UserWarning, match="not a crop index"):
        assert_right(photos, path)
    assert path.read_text() == "weights"


def test_an_index_of_another_version_is_made_anew(photos, tmp_path):
    (path := tmp_path / "index").write_bytes(b"pixelmill crop index 0\n" + b"\7" * 9999)
    assert assert_right(photos, path).stats()["indexed_files"] == 8


def test_a_full_disk_stops_only_the_index(photos, tmp_path):
    with room_for(100), pytest.warns(UserWarning, match="crop index cannot grow"):
        assert_right(photos, tmp_path / "index")


def test_a_place_that_cannot_hold_it_is_refused(photos):
    with pytest.raises(T.ParameterError, match=r"cannot use .* as index_file: Is a directory"):
        ds.Loader(crops(photos), index_file=photos)
    with pytest.raises(T.ParameterError, match="a file on this host"):
        ds.Loader(crops(photos), index_file="s3://bucket/index")
