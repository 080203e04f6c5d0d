"""Zip archives, as `zipfile` writes them and as they are after harm."""

import struct
import tracemalloc
import zipfile

import pytest

from pixelmill import transforms as T
from pixelmill.dataset import storage

pytestmark = pytest.mark.usefixtures("cache_folder")
CONTENT = bytes(range(256)) * 40


def archive(path, files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as file:
        for name, content in files.items():
            file.writestr(name, content)
    return path


def declare(path, size):
    """Make the directory give another size for the last member."""
    content = bytearray(path.read_bytes())
    struct.pack_into("<I", content, content.rindex(b"PK\1\2") + 24, size)
    path.write_bytes(content)


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2])
def test_members_and_parts_of_them(tmp_path, method):
    inner = archive(tmp_path / "inner.zip", {"d/é.bin": CONTENT}, method).read_bytes()
    root = archive(tmp_path / "a.zip", {"d\\é.bin": CONTENT, "in.zip": inner}, method)
    for folder in f"{root}/d", f"{root}/in.zip/d":
        assert storage.entries(folder) == [("é.bin", False)]
        assert storage.read(f"{folder}/é.bin") == CONTENT
        assert storage.read(f"{folder}/é.bin", 300, 20_000) == CONTENT[300:]


def test_a_bomb_is_refused_unread(tmp_path):
    declare(path := archive(tmp_path / "a.zip", {"a.jpg": CONTENT}), 2**31)
    with pytest.raises(T.DataError, match=r"a\.zip.*unpack to 2,147,483,648.*limit is 256 MiB"):
        storage.entries(str(path))


def test_a_bomb_that_hides_its_size_is_not_unpacked(tmp_path):
    declare(path := archive(tmp_path / "a.zip", {"a.jpg": bytes(8 << 20)}), 100)
    file = storage.file(f"{path}/a.jpg")
    storage.exists(file.path)
    tracemalloc.start()
    with pytest.raises(T.DataError, match="size or checksum"):
        file.read()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1 << 20


def test_members_that_share_their_bytes_are_refused(tmp_path):
    path = archive(tmp_path / "a.zip", {"a.jpg": CONTENT, "b.jpg": CONTENT})
    content = bytearray(path.read_bytes())
    struct.pack_into("<I", content, content.rindex(b"PK\1\2") + 42, 0)
    path.write_bytes(content)
    with pytest.raises(T.DataError, match="overlaps"):
        storage.entries(str(path))


def test_a_damaged_member_is_one_bad_sample(tmp_path):
    path = archive(tmp_path / "a.zip", {"a": b"first", "b": b"second"}, zipfile.ZIP_STORED)
    path.write_bytes(path.read_bytes().replace(b"first", b"fir5t"))
    with pytest.raises(T.DataError, match="checksum"):
        storage.file(f"{path}/a").read()
    assert storage.file(f"{path}/b").read() == b"second"


def test_an_archive_that_changes_in_mid_run(tmp_path):
    file = storage.file(f"{archive(tmp_path / 'a.zip', {'a': b'old'})}/a")
    assert file.read() == b"old"
    archive(tmp_path / "a.zip", {"a": b"the new one"})
    with pytest.raises(storage.ChangedError, match=r"a\.zip has changed"):
        file.read()


@pytest.mark.parametrize("name", ["../secret.jpg", "/etc/passwd", "http://127.0.0.1/a.jpg"])
def test_no_name_leads_out_of_an_archive(tmp_path, name):
    root = archive(tmp_path / "a.zip", {"a": b""})
    with pytest.raises(ValueError, match=r"leads out|urls=True"):
        storage.resolve(str(root), name)


def test_an_archive_in_one_that_was_written_anew(tmp_path):
    inner = archive(tmp_path / "inner.zip", {"a": CONTENT}).read_bytes()
    for others in {}, {"note": b"more"}:
        outer = archive(tmp_path / "outer.zip", {**others, "inner.zip": inner})
        storage.refresh()
        assert storage.read(f"{outer}/inner.zip/a") == CONTENT
