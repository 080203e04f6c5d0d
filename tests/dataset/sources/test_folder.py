import pytest
from support import encode, picture

from pixelmill import dataset as ds
from pixelmill import transforms as T


def tree(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(encode(picture(8, 8)))
    return root


def test_samples(folder):
    data = ds.ImageFolder(folder)
    path = folder / "cat" / "05.jpg"
    assert (len(data), data.classes) == (12, ["bird", "cat", "dog"])
    assert data[5] == {"image": path.read_bytes(), "label": 1, "index": 5, "path": str(path)}
    assert data[-1]["index"] == 11
    with pytest.raises(IndexError, match="12"):
        data[12]


def test_junk_is_passed_over_and_listed(tmp_path):
    junk = [".ipynb_checkpoints/a.jpg", "__MACOSX/cat/a.jpg", "cat/._x.jpg", "cat/Thumbs.db"]
    data = ds.ImageFolder(tree(tmp_path, "cat/A.JPG", "dog/deep/é b.jpeg", *junk))
    (tmp_path / "dog/deep/loop").symlink_to(tmp_path / "dog")
    assert (len(data), data.classes) == (2, ["cat", "dog"])
    assert len(data.ignored) == 5


def test_classes_sort_as_text_unless_given(tmp_path):
    tree(tmp_path, *(f"{name}/a.jpg" for name in (0, 1, 2, 10, 100)))
    assert ds.ImageFolder(tmp_path).classes == ["0", "1", "10", "100", "2"]
    mapped = ds.ImageFolder(tmp_path, {str(n): n for n in (0, 1, 2, 10, 100)})
    assert [sample["label"] for sample in mapped] == [0, 1, 10, 100, 2]
    assert mapped.shuffle().classes == {0: "0", 1: "1", 2: "2", 10: "10", 100: "100"}
    assert ds.ImageFolder(tmp_path, {"10": 1, "0": 0, "100": 1}).classes == ["0", "10"]
    assert [sample["label"] for sample in ds.ImageFolder(tmp_path, ["2", "1"])] == [1, 0]
    with pytest.raises(T.ParameterError, match="Did you mean '100'"):
        len(ds.ImageFolder(tmp_path, ["0", "1", "2", "10", "1000"]))


def test_a_flat_folder_has_no_labels(tmp_path):
    tree(tmp_path, "a.jpg", "b.raw")
    assert [list(sample) for sample in ds.ImageFolder(tmp_path)] == [["image", "index", "path"]]
    assert ds.ImageFolder(tmp_path, extensions=["RAW"])[0]["path"].endswith("b.raw")


def test_images_outside_the_classes_are_not_lost_in_silence(tmp_path):
    with pytest.warns(UserWarning, match="in no class folder"):
        assert len(ds.ImageFolder(tree(tmp_path, "a.jpg", "cat/b.jpg"))) == 1


def test_missing_and_empty_folders(tmp_path):
    with pytest.raises(T.ParameterError, match=r"cannot list.*nowhere"):
        len(ds.ImageFolder(tmp_path / "nowhere"))
    with pytest.raises(T.ParameterError, match="found no images"):
        len(ds.ImageFolder(tmp_path))


@pytest.mark.parametrize("image", ["a.jpg", "cat/a.jpg"])
@pytest.mark.parametrize("metadata", ["metadata.jsonl", "metadata.csv", "cat/metadata.parquet"])
def test_a_metadata_file_is_warned_of(tmp_path, image, metadata):
    with pytest.warns(UserWarning, match=rf"{metadata}' is not read.*ds\.HuggingFace"):
        assert len(ds.ImageFolder(tree(tmp_path, image, metadata))) == 1
