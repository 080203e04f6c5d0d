"""Shards as WebDataset reads them, and records as Hugging Face stores them."""

import errno
import io
import tarfile
from types import SimpleNamespace

import pytest
from source_files import PHOTO

from pixelmill import dataset as ds
from pixelmill import transforms as T

pytestmark = pytest.mark.filterwarnings("error")


def shard(path, names, **options):
    """Each file holds its name, a .cls a number, and a name with an arrow is a link."""
    with tarfile.open(path, "w") as archive:
        for number, name in enumerate(names.split()):
            content = (str(number) if name.endswith(".cls") else name).encode()
            member = tarfile.TarInfo(name.partition("->")[0])
            if "->" in name:
                member.type, member.linkname = tarfile.SYMTYPE, name.partition("->")[2]
            else:
                member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return ds.Tar(path, **options)


def test_a_pair_of_images(tmp_path):
    names = "a.right.jpg a.left.jpg a.json"
    with pytest.warns(UserWarning, match="'left.jpg' or 'right.jpg'.*image="):
        (sample,) = shard(tmp_path / "s.tar", names)
    found = [sample[name] for name in ("key", "image", "left.jpg", "right.jpg")]
    assert found == ["a", b"a.left.jpg", b"a.left.jpg", b"a.right.jpg"]
    assert shard(tmp_path / "s.tar", names, image="right.jpg")[0]["image"] == b"a.right.jpg"


@pytest.mark.parametrize(("photo", "mask"), [("rgb.png", "mask.png"), ("jpg", "png")])
def test_a_mask_is_not_taken_for_a_lost_photo(tmp_path, photo, mask):
    data = shard(tmp_path / "s.tar", f"a.{mask} a.{photo} b.{mask} c.{photo} c.{mask}")
    with pytest.warns(UserWarning, match="'b': it has no image"):
        assert [data[row]["image"].decode() for row in (0, 2)] == [f"a.{photo}", f"c.{photo}"]


def test_a_key_that_comes_again_is_another_sample(tmp_path):
    data = shard(tmp_path / "s.tar", "a.jpg b.jpg a.cls b.cls a.cls a.jpg a.jpg a.cls")
    assert [(s["key"], s["label"]) for s in data] == [("a", 2), ("b", 3), ("a", 4), ("a", 7)]
    assert data.mended == {"keys that come again": 2}


def test_what_is_passed_over_is_counted(tmp_path):
    data = shard(tmp_path / "s.tar", "__meta__/i.json LICENSE ._a.jpg a.jpg")
    assert (len(data), data.mended) == (1, {"files of metadata": 2, "hidden files": 1})
    data = shard(tmp_path / "s.tar", "a.jpg b.jpg->a.jpg photo .old/c.jpg")
    with pytest.warns(UserWarning, match="3 of 4 images are left out"):
        assert len(data) == 1


def test_a_sample_that_lacks_a_file_is_bad_only_where_that_is_read(tmp_path):
    names = "a.jpg a.txt b.jpg c.jpg c.txt"
    data = shard(tmp_path / "s.tar", names)
    with pytest.warns(UserWarning, match=r"1 of 3 samples lack the column 'text'.*b\.jpg"):
        assert data.mended == {"samples without '.txt'": 1}
    loader = ds.Loader(data.batch(3), on_error="skip")
    assert [batch["text"] for batch in loader] == [["a.txt", "c.txt"]]
    assert [(e.index, "no '.txt'" in e.cause) for e in loader.errors] == [(1, True)]
    assert data.select("key").batch(3)[0]["key"] == ["a", "b", "c"]
    assert [sample.get("text") for sample in data] == ["a.txt", None, "c.txt"]
    kept = ds.Tar(tmp_path / "s.tar", optional=["txt"])
    assert [sample.get("text") for sample in kept] == ["a.txt", None, "c.txt"]


def test_lists_of_shards_and_phone_photos(tmp_path):
    shard(tmp_path / "a0.tar", "a.heic")
    shard(tmp_path / "b.tar", "b.jpg")
    data = ds.Tar(f"{tmp_path}/a{{0..0}}.tar::{tmp_path}/b.tar")
    assert [sample["image"] for sample in data] == [b"a.heic", b"b.jpg"]


class Records(list):
    """Stands in for a Hugging Face dataset."""

    features = {  # noqa: RUF012
        "image": SimpleNamespace(decode=False),
        "origin": SimpleNamespace(names=["web", "phone"]),
        "label": SimpleNamespace(names=["cat", "dog"]),
    }


def test_undecoded_records_and_their_class_names(tmp_path):
    (tmp_path / "b.jpg").write_bytes(PHOTO)
    stored = [(PHOTO, "gone.jpg"), (None, f"{tmp_path}/b.jpg"), (b"junk", "c.jpg"), (None, None)]
    data = ds.Wrap(Records({"image": {"bytes": b, "path": p}, "label": 1} for b, p in stored))
    assert (data.take(1).classes, data.class_to_idx) == (["cat", "dog"], {"cat": 0, "dog": 1})
    loader = ds.Loader(data.map(T.Decode()).batch(4), on_error="skip")
    assert [batch["image"].shape for batch in loader] == [(2, 40, 60, 3)]
    assert [(error.index, error.path) for error in loader.errors] == [(2, "c.jpg"), (3, None)]
    assert data[0]["image"] == {"bytes": PHOTO, "path": "gone.jpg"}
    assert data.spec["image"].dtype == "encoded"
    assert not hasattr(ds.Wrap([1]), "classes")


def test_a_fault_of_the_machine_is_no_bad_item_or_shard(tmp_path, monkeypatch):
    def fail(*_):
        raise OSError(errno.EMFILE, "Too many open files")

    failing = type("Failing", (list,), {"__getitem__": fail})([1])
    with pytest.raises(OSError, match="Too many open files"):
        list(ds.Loader(ds.Wrap(failing).batch(1), on_error="skip"))
    data = shard(tmp_path / "s.tar", "a.jpg")
    monkeypatch.setattr("pixelmill.dataset.storage.open_file", fail)
    with pytest.raises(OSError, match="Too many open files"):
        len(data)
