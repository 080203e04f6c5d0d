"""A loader says when its order would meet the Hub's limit on requests."""

import io
import tarfile
import warnings

import pytest
from hub_mock import serve_hub
from support import encode, noise

from pixelmill import dataset as ds
from pixelmill.dataset.loader import read_ahead

pytestmark = pytest.mark.heavy

PHOTO, COUNT = encode(noise(4, 4, 3)), 40


@pytest.fixture
def hub(monkeypatch, tmp_path, cache_folder):
    monkeypatch.setattr(read_ahead, "_FEW", COUNT - 1)
    with serve_hub(monkeypatch, tmp_path) as hub:
        yield hub


def start(data):
    with ds.Loader(data.batch(4), workers=0) as loader:
        next(iter(loader))


def test_a_window_cures_the_shuffle_of_a_tar(hub):
    with tarfile.open(fileobj=(shard := io.BytesIO()), mode="w") as archive:
        for number in range(COUNT):
            member = tarfile.TarInfo(f"{number}.jpg")
            member.size = len(PHOTO)
            archive.addfile(member, io.BytesIO(PHOTO))
    hub.commit("o/birds", {"train/0.tar": shard.getvalue()})
    with pytest.warns(UserWarning, match=r"Hub limits.*shuffle\(window=2\)"):
        start(ds.HuggingFace("o/birds").shuffle())
    with warnings.catch_warnings(record=True) as caught:
        start(ds.HuggingFace("o/birds").shuffle(window=2))
    assert not caught


def test_no_order_cures_a_file_for_each_image(hub):
    hub.commit("o/birds", {f"train/owl/{number}.jpg": PHOTO for number in range(COUNT)})
    with pytest.warns(UserWarning, match="file of its own.*hf download"):
        start(ds.ImageFolder("hf://datasets/o/birds/train").shuffle(window=2))
    with pytest.warns(UserWarning, match="file of its own.*refs/convert/parquet") as caught:
        start(ds.HuggingFace("o/birds").shuffle())
    assert len(caught) == 1
