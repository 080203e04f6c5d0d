import os
import shutil
import signal

import numpy as np
import pytest
from project import enter_project, run_example
from servers import web_server
from support import assert_same, noise

from pixelmill import dataset as ds
from pixelmill import transforms as T

pytestmark = pytest.mark.heavy


# Ray's tests all belong here: a second start would look for the first's token in a new home.
@pytest.fixture(scope="module", autouse=True)
def _local_ray(tmp_path_factory):
    # Without this file Ray asks the clouds' metadata addresses where it runs, even when usage
    # reporting and the dashboard are off.
    home = tmp_path_factory.mktemp("home")
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(home))
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        # Despite its name, this keeps Ray on loopback on every system.
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        ray = pytest.importorskip("ray")
        patch.setattr("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False)
        ray.init(
            address="local",
            num_cpus=2,
            num_gpus=0,
            include_dashboard=False,
            object_store_memory=200 * 2**20,
            _node_ip_address="127.0.0.1",
        )
        try:
            yield
        finally:
            ray.shutdown()


def by(name, rows):
    return sorted(rows, key=lambda row: row[name])


def test_ray_gives_the_loaders_pixels_though_a_worker_is_killed(folder, tmp_path, monkeypatch):
    monkeypatch.setattr("pixelmill.dataset.adapters.adapters._BLOCK", 4)
    driver, mark = os.getpid(), tmp_path / "killed"

    def kill_once(index):
        if index == 7 and os.getpid() != driver and not mark.exists():
            mark.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return index

    data = ds.ImageFolder(folder).shuffle().map(kill_once, "index")
    data = data.map([T.Decode(), T.RandomResizedCrop(8), T.ToTensor()])
    rows = ds.to_ray(data.batch(2), epoch=3, seed=1).take_all()
    assert mark.exists()
    assert_same(by("index", rows), by("index", data.at_epoch(3, seed=1)))


def test_columns_of_any_shape_arrive_whole(monkeypatch):
    monkeypatch.setattr("pixelmill.dataset.adapters.adapters._BLOCK", 2)
    data = ds.Arrays(
        n=range(6),
        image=[noise(side, 5, 3) for side in (4, 4, 2, 3, 1, 1)],
        boxes=[np.ones((count, 4), "f4") for count in (0, 0, 2, 0, 1, 1)],
        raw=[b"a\0", b"", b"\0\0", b"b", b"c", b"d"],
    )
    rows = by("n", ds.to_ray(data).take_all())
    assert_same(rows, list(data))
    assert [row["raw"] for row in rows] == [sample["raw"] for sample in data]


def test_ray_reads_a_signed_url_though_replies_fail(folder, tmp_path):
    ops = [T.Decode(), T.RandomResizedCrop(8)]
    shutil.make_archive(folder, "zip", folder)
    with web_server(tmp_path) as server:
        server.query = "sig=secret"
        server.fail_one_in(5)
        remote, local = (
            ds.ImageFolder(place).select(["image", "index"]).shuffle().map(ops)
            for place in (f"{server.url}/photos.zip?sig=secret", folder)
        )
        assert_same(by("index", ds.to_ray(remote).take_all()), by("index", local.at_epoch(0)))


def test_a_worker_that_sees_other_files_is_an_error(folder):
    rows = ds.to_ray(ds.ImageFolder(folder))
    (folder / "cat" / "05.jpg").unlink()
    with pytest.raises(Exception, match="other samples than the driver"):
        rows.take_all()


def test_the_example_writes_every_photo(tmp_path, monkeypatch):
    import pyarrow.parquet

    enter_project(tmp_path, monkeypatch)
    run_example("on_ray.py photos small", monkeypatch)
    indices = pyarrow.parquet.read_table("small", columns=["index"])["index"]
    assert sorted(indices.to_pylist()) == list(range(12))
