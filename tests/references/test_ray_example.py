import pytest
from project import enter_project, run_example
from references.test_ray import _local_ray  # noqa: F401 (it keeps Ray on this machine)

pytestmark = pytest.mark.heavy


def test_the_example_writes_every_photo(tmp_path, monkeypatch):
    import pyarrow.parquet
    import ray

    assert ray.is_initialized()
    enter_project(tmp_path, monkeypatch)
    run_example("on_ray.py photos small", monkeypatch)
    indices = pyarrow.parquet.read_table("small", columns=["index"])["index"]
    assert sorted(indices.to_pylist()) == list(range(12))
