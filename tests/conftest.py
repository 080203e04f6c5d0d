import sys

import pytest
from support import encode, picture


@pytest.fixture(scope="session", autouse=True)
def _own_cache_folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PIXELMILL_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("PIXELMILL_CACHE_GB", raising=False)
        yield


@pytest.fixture(autouse=True)
def _forget_accelerate():
    """Accelerate keeps its settings for the whole process, and a `Loader` looks at them."""
    yield
    if state := sys.modules.get("accelerate.state"):
        state.AcceleratorState._reset_state(reset_partial_state=True)
        state.GradientState._reset_state()


@pytest.fixture
def cache_folder(tmp_path_factory, monkeypatch):
    """An empty cache folder for this test alone."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("PIXELMILL_CACHE", str(folder))
    return folder


@pytest.fixture
def folder(tmp_path):
    """An image folder with 12 JPEGs of different sizes, in the classes bird, cat and dog."""
    root = tmp_path / "photos"
    for number in range(12):
        path = root / ("bird", "cat", "dog")[number // 4] / f"{number:02}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(encode(picture(50 + 3 * number, 90 - 2 * number, seed=number)))
    return root
