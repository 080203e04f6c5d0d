"""`HuggingFace` on folders, with `datasets` as the judge of what a split holds."""

import io
import json
import shutil
import subprocess
import sys
import zipfile

import pytest
from hf_data import (
    CLASSES,
    datasets,
    loaded,
    photo,
    photo_set,
    rows_of,
    samples_of,
    write_files,
    write_new,
    write_old,
    write_table,
)

import pixelmill.dataset as ds
import pixelmill.transforms as T

pytestmark = pytest.mark.heavy


def assert_as_loaded(root, split="train", config=None):
    data, (rows, classes) = ds.HuggingFace(root, split, config), loaded(root, split, config)
    assert samples_of(data) == rows
    assert data.classes == classes


def shards(root, names, readme=None):
    for number, name in enumerate(names):
        write_old(photo_set(2, first=2 * number), root / name)
    return write_files(root, {"README.md": f"---\n{readme}\n---\n# Birds\n"} if readme else {})


def images(names):
    return {name: photo(number) for number, name in enumerate(names)}


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("names", "splits"),
    [
        (
            "data/train-00001-of-00002 data/train-00000-of-00002 data/extra-00000-of-00001-ab test",
            "train extra",
        ),
        ("train/b train/a/c val/a x/testing_2/a other/train", "train validation test"),
        ("training_1 a-train.b d/dev0 my_eval latest contrain", "train validation test"),
        ("b a x/c .hidden/d __x__/e", "train"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*data files in no split")
def test_names_decide_the_splits(tmp_path, names, splits):
    root = shards(tmp_path / "repo", [f"{name}.parquet" for name in names.split()])
    for split in splits.split():
        assert_as_loaded(root, split)
    with pytest.raises(T.ParameterError, match="has no split 'other', only") as caught:
        len(ds.HuggingFace(root, "other"))
    assert sorted(str(caught.value).split("only")[1].split("'")[1::2]) == sorted(splits.split())


CONFIGS = """
configs:
- config_name: small
  default: true
  data_files:
  - split: train
    path: [small/b*, ./small/a.parquet]
  - split: test
    path: "**/t[!x]?t.parquet"
- config_name: "2017"
  data_files: big/*.parquet
- config_name: folder
  data_dir: big
"""


def test_the_readme_decides_the_configs(tmp_path):
    names = ["small/a", "small/b", "big/train", "big/test", "big/deep/val"]
    root = shards(tmp_path / "repo", [f"{name}.parquet" for name in names], CONFIGS)
    for split, config in [("train", None), ("test", "small"), ("validation", "folder")]:
        assert_as_loaded(root, split, config)
    assert len(ds.HuggingFace(root, config="2017")) == 4
    with pytest.raises(T.ParameterError, match=r"no config 'smal', only .*Did you mean 'small'"):
        len(ds.HuggingFace(root, config="smal"))
    with pytest.raises(T.ParameterError, match=r"use take\(\)"):
        len(ds.HuggingFace(root, "train[:1]"))
    shards(root, [], CONFIGS.replace("default: true", ""))
    with pytest.raises(T.ParameterError, match=r"no default\. Choose one of 'small', '2017'"):
        len(ds.HuggingFace(root))


@pytest.mark.parametrize(
    ("readme", "cause"),
    [
        ("configs: [", "README.md: cannot read its YAML"),
        ("configs: [{data_files: ../a.parquet}]", "not a path inside the repository"),
        ("configs: [{data_files: [{split: train}]}]", "gives None for its data"),
        ("configs: [{data_files: none/*}]", "found no Parquet, Arrow, tar or image files"),
    ],
)
def test_a_readme_that_cannot_be_followed(tmp_path, readme, cause):
    with pytest.raises(T.PixelmillError, match=cause):
        len(ds.HuggingFace(shards(tmp_path / "repo", ["a.parquet"], readme)))


FEATURES = """---
dataset_info:
  features:
  - name: image
    dtype: image
  - name: label
    dtype:
      class_label:
        names: {'0': dog, '1': cat, '10': k, '2': c, '3': d, '4': e, '5': f, '6': g, '7': h,
                '8': i, '9': j}
---
"""


@pytest.mark.parametrize("kind", ["numbers", "names", "folders", "metadata"])
def test_the_readme_names_the_classes(tmp_path, kind):
    root = write_files(tmp_path / "repo", {"README.md": FEATURES})
    if kind in ("numbers", "names"):
        labels = [1, 0] if kind == "numbers" else ["cat", "dog"]
        write_table({"image": [photo(0), photo(1)], "label": labels}, root / "train.parquet")
    else:
        write_files(root, images(["cat/a.jpg", "dog/b.jpg"]))
    if kind == "metadata":
        write_files(root, {"metadata.csv": "file_name,label\ncat/a.jpg,cat\ndog/b.jpg,dog\n"})
    assert_as_loaded(root)
    # `datasets` takes an image folder's features from its config alone.
    config = FEATURES.replace("dataset_info:", "configs:\n- config_name: default")
    assert_as_loaded(write_files(root, {"README.md": config}))
    assert [sample["label"] for sample in ds.HuggingFace(root)] == [1, 0]


@pytest.mark.parametrize("option", ["drop_labels", "drop_metadata"])
def test_a_config_can_drop_labels_or_metadata(tmp_path, option):
    files = {"README.md": f"---\nconfigs:\n- config_name: default\n  {option}: true\n---\n"}
    if option == "drop_metadata":
        files["metadata.csv"] = "file_name,n\ncat/a.jpg,1\n"
    root = write_files(tmp_path / "repo", files | images(["cat/a.jpg", "dog/b.jpg"]))
    assert [one["image"] for one in loaded(root)[0]] == [photo(0), photo(1)]
    data = ds.HuggingFace(root)
    assert (len(data), "n" in data[0], "label" in data[0]) == (2, False, option != "drop_labels")


@pytest.mark.parametrize(
    ("names", "splits"),
    [
        (
            "train/dog/a train/cat/z train/cat/b test/dog/a test/emu/a val/dog/a",
            "train test validation",
        ),
        ("b a", "train"),
        ("only/a only/b", "train"),
        ("cat/a dog/deep/b", "train"),
    ],
)
def test_folders_of_images(tmp_path, names, splits):
    root = write_files(tmp_path / "repo", images([f"{name}.jpg" for name in names.split()]))
    for split in splits.split():
        assert_as_loaded(root, split)


def test_a_split_without_class_folders_has_no_labels(tmp_path):
    root = write_files(tmp_path, images(["train/cat/a.jpg", "train/dog/a.jpg", "test/a.jpg"]))
    assert [sample["label"] for sample in ds.HuggingFace(root)] == [0, 1]
    test = ds.HuggingFace(root, "test")
    assert (samples_of(test), test.classes) == ([{"image": photo(2)}], ["cat", "dog"])


@pytest.mark.parametrize("ending", ["jsonl", "csv", "parquet"])
def test_metadata_gives_the_rows_and_columns(tmp_path, ending):
    import pandas as pd

    files = images([f"train/{name}" for name in ("x/a.jpg", "y/ü.jpg", "m/1.png", "m/2.png")])
    root = write_files(tmp_path / "repo", files | images(["test/c.jpg"]))
    table = pd.DataFrame(
        {
            "file_name": ["y/ü.jpg", "x/a.jpg", "./x/a.jpg"],
            "mask_file_name": ["m/2.png", "m/1.png", "m/1.png"],
            "text": ['a "bird",\nflying', None, "12"],
            "label": [3, 1, 3],
            "score": [0.5, None, 2],
            "seen": [True, False, True],
        }
    )
    if ending != "csv":
        table["objects"] = [{"bbox": [[1.5, 2, 3, 4]] * n, "category": [7] * n} for n in (1, 0, 2)]
        table["view_file_names"] = [["m/1.png", "m/2.png"], ["m/1.png"], ["m/2.png"]]
    for split in ("train", "test"):
        path = root / split / f"metadata.{ending}"
        if ending == "jsonl":
            table.to_json(path, orient="records", lines=True)
        else:
            getattr(table, f"to_{ending}")(path, index=False)
    assert_as_loaded(root)
    data = ds.HuggingFace(root)
    assert data[1]["path"] == str(root / "train/x/a.jpg")
    assert (data.columns_at_hand(1)["label"], len(data.balance(2))) == (1, 4)
    (batch,) = ds.Loader(data.select("text", "image").batch(3))
    assert batch == {
        "text": ['a "bird",\nflying', None, "12"],
        "image": [photo(n) for n in (1, 0, 0)],
    }


def test_splits_may_share_a_metadata_file(tmp_path):
    names = ["train/a.jpg", "test/b.jpg", "train/c.jpg"]
    table = lines(*({"file_name": name, "text": name[-5]} for name in names))
    root = write_files(tmp_path, {**images(names), "metadata.jsonl": table})
    assert [sample["text"] for sample in ds.HuggingFace(root)] == ["a", "c"]
    assert samples_of(ds.HuggingFace(root, "test")) == [{"image": photo(1), "text": "b"}]


def test_files_in_no_split_or_in_two_are_counted(tmp_path):
    root = write_files(tmp_path / "none", images(["a.jpg", "b.jpg", "steam_train_1.jpg"]))
    with pytest.warns(UserWarning, match=r"2 data files in no split left out, such as .*a\.jpg"):
        assert_as_loaded(root)
    names = ["train/bus/a.jpg", "train/train/b.jpg", "test/bus/c.jpg", "test/train/d.jpg"]
    data = ds.HuggingFace(write_files(tmp_path / "two", images(names)))
    with pytest.warns(UserWarning, match=r"1 data files that are in another .*test/train/d\.jpg"):
        assert (len(data), data.mended) == (3, {})
    root = shards(tmp_path / "shards", ["train.parquet", "extra.parquet"])
    data = ds.HuggingFace(write_files(root, images(["logo.jpg"])))
    with pytest.warns(UserWarning, match=r"extra\.parquet"):
        assert data.mended == {"data files in no split left out": 1}


def test_shared_metadata_counts_its_rows_in_no_split(tmp_path):
    names = ["train/a.jpg", "train/gone.jpg", "test/b.jpg"]
    table = lines(*({"file_name": one, "mask_file_name": f"m/{one[-5]}.jpg"} for one in names))
    files = images(["train/a.jpg", "test/b.jpg", "m/a.jpg", "m/b.jpg"])
    data = ds.HuggingFace(write_files(tmp_path, {**files, "metadata.jsonl": table}))
    with pytest.warns(UserWarning, match=r"1 of 2 rows are left out.*metadata\.jsonl, line 2"):
        assert data.mended == {"rows of the metadata whose image is missing or in no split": 1}


def test_metadata_in_two_formats_is_refused(tmp_path):
    tables = {"metadata.csv": "file_name\na.jpg", "metadata.jsonl": lines({"file_name": "a.jpg"})}
    with pytest.raises(T.DataError, match=r"several formats, \['metadata.csv', 'metadata.jsonl'"):
        len(ds.HuggingFace(write_files(tmp_path, images(["a.jpg"]) | tables)))


def test_metadata_may_have_only_lists_of_images(tmp_path):
    table = lines({"file_names": ["a.jpg", "b.jpg"], "n": 1}, {"file_names": ["c.jpg"], "n": 2})
    write_files(tmp_path, {**images(["a.jpg", "b.jpg", "c.jpg"]), "metadata.jsonl": table})
    data = ds.HuggingFace(tmp_path)
    assert samples_of(data) == [
        {"images": [photo(0), photo(1)], "n": 1},
        {"images": [photo(2)], "n": 2},
    ]
    assert list(data.spec) == list(data[0])


def test_a_spreadsheets_metadata(tmp_path):
    long = "x" * 140_000
    table = f"file_name,t,t,t.1,\na.jpg,{long},b,c,d\nB.JPG,e,f,g,h\n"
    root = write_files(tmp_path / "a", {**images(["a.jpg", "B.JPG"]), "metadata.csv": table})
    files = {**images(["a.jpg", "b.jpg"]), "metadata.csv": table + ",,,,\n"}
    assert samples_of(ds.HuggingFace(write_files(tmp_path / "b", files))) == loaded(root)[0]


def test_flaws_of_the_metadata_are_reported(tmp_path):
    outside = write_files(tmp_path, images(["outside.jpg"])) / "outside.jpg"
    named = ["a.jpg", "gone.jpg", "../outside.jpg", str(outside), "file:///x.jpg", None]
    table = "\ufeff" + lines(*({"file_name": name} for name in named)) + "\n{broken\n"
    files = {**images(["a.jpg", "unlisted.jpg"]), "metadata.jsonl": table}
    data = ds.HuggingFace(write_files(tmp_path / "repo", files))
    with pytest.warns(UserWarning, match="5 of 7 samples are malformed|that no metadata lists"):
        assert data[0]["image"] == photo(0)
    assert data.mended == {"images that no metadata lists": 1}
    causes = ["No such file", *["line .: .* is not the relative path"] * 3, "line 6: it has no"]
    for row, cause in enumerate([*causes, "metadata.jsonl .*line 8: it is not JSON"], 1):
        with pytest.raises(T.DataError, match=cause):
            data[row]
    write_files(tmp_path / "repo", {"metadata.jsonl": lines({"filename": "a.jpg"})})
    with pytest.raises(T.DataError, match=r"needs a column 'file_name'.* has \['filename'\]"):
        len(ds.HuggingFace(tmp_path / "repo"))


def test_a_table_by_another_name_is_warned_of(tmp_path):
    root = write_files(tmp_path, {**images(["a.jpg"]), "labels.csv": "file_name,label\na.jpg,1"})
    with pytest.warns(UserWarning, match="such as 'labels.csv' are not"):
        assert len(ds.HuggingFace(root)) == 1


def test_an_image_folder_needs_neither_pyarrow_nor_datasets(tmp_path):
    write_files(tmp_path, {**images(["a.jpg"]), "metadata.csv": "file_name,n\na.jpg,7"})
    code = f"""
import sys
sys.modules.update(pyarrow=None, datasets=None, huggingface_hub=None)
import pixelmill.dataset as ds
print(ds.HuggingFace({str(tmp_path)!r})[0]["n"])
len(ds.Parquet("a.parquet"))
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stdout == "7\n"
    assert "Parquet needs pyarrow" in result.stderr


@pytest.mark.parametrize("several", [False, True])
def test_what_save_to_disk_wrote(tmp_path, several):
    hf, record = datasets(), {"bytes": photo(99), "path": None}
    columns = {
        "caption": [f"photo {n}" if n % 4 else None for n in range(30)],
        "depth": [record if n % 3 else None for n in range(30)],
        "objects": [{"bbox": [[n, 2.0, 3, 4]] * (n % 3)} for n in range(30)],
        "embedding": [[float(n)] * 600 for n in range(30)],
        "views": [[record] * (n % 2) for n in range(30)],
    }
    whole = photo_set(30, **columns).cast_column("depth", hf.Image())
    whole = whole.cast_column("views", hf.List(hf.Image()))
    parts = hf.DatasetDict(train=whole.shuffle(seed=0).select(range(23)), held_out=whole.take(3))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(hf.config, "DEFAULT_MAX_BATCH_SIZE", 5)
        (parts if several else parts["train"]).save_to_disk(tmp_path, max_shard_size=80_000)
    assert len(list(tmp_path.rglob("*.arrow"))) > 1 + several
    for split in parts if several else ["train"]:
        data = ds.HuggingFace(tmp_path, split)
        assert (samples_of(data), data.classes) == (rows_of(parts[split]), CLASSES)
    with pytest.raises(T.ParameterError, match="has no split 'test', only 'train'"):
        len(ds.HuggingFace(tmp_path, "test"))


def test_a_saved_selection_of_an_early_release(tmp_path):
    whole = photo_set(5)
    whole.save_to_disk(tmp_path)
    chosen = whole.select([3, 0, 3], indices_cache_file_name=str(tmp_path / "indices.arrow"))
    state = json.loads((tmp_path / "state.json").read_text())
    state["_indices_data_files"] = [{"filename": "indices.arrow"}]
    (tmp_path / "state.json").write_text(json.dumps(state))
    assert samples_of(ds.HuggingFace(tmp_path)) == rows_of(chosen)


def test_an_arrow_file_that_is_cut_short_is_named(tmp_path):
    photo_set(4).save_to_disk(tmp_path)
    (path,) = tmp_path.glob("*.arrow")
    path.write_bytes(path.read_bytes()[:3000])
    with pytest.raises(T.DataError, match=r"\.arrow: .* cut short"):
        len(ds.HuggingFace(tmp_path))


def test_tar_shards_are_read_as_tar_reads_them(tmp_path):
    import webdataset

    for name, numbers in {"train-0": [0, 1], "train-1": [2], "test-0": [3]}.items():
        with webdataset.TarWriter(str(tmp_path / f"{name}.tar")) as writer:
            for n in numbers:
                writer.write({"__key__": str(n), "jpg": photo(n), "cls": n, "json": {"n": n}})
    rows = [(one["image"], one["label"], one["json"]) for one in ds.HuggingFace(tmp_path)]
    assert rows == [(photo(n), n, {"n": n}) for n in range(3)]


def test_the_split_field_leaves_the_split_stage_usable(tmp_path):
    write_new(photo_set(10), tmp_path / "test.parquet")
    data = ds.HuggingFace(tmp_path, "test")
    assert (data.split, [len(part) for part in data.split([0.7, 0.3])]) == ("test", [7, 3])
    with pytest.raises(T.ParameterError, match="revision must be None with a folder"):
        len(ds.HuggingFace(tmp_path, revision="v1"))
    with pytest.raises(T.ParameterError, match="neither a folder nor a name on the Hub"):
        len(ds.HuggingFace(tmp_path / "none"))


def test_zip_archives_in_a_repository(tmp_path):
    train = images(["dog/b.jpg", "dog/a.jpg", "cat/c.jpg"])
    files = {"train.zip": zipped(train), "test.zip": zipped(images(["dog/d.jpg"]))}
    root = write_files(tmp_path / "classes", files)
    # `datasets` 5.2 fails on class folders within an archive.
    labelled = [(one["image"], one["label"]) for one in ds.HuggingFace(root)]
    assert labelled == [(photo(2), 0), (photo(1), 1), (photo(0), 1)]
    assert samples_of(ds.HuggingFace(root, "test")) == [{"image": photo(0), "label": 1}]
    table = lines({"file_name": "dog/b.jpg", "n": 1}, *({"file_name": n, "n": 2} for n in train))
    root = write_files(
        tmp_path / "listed", {"data.zip": zipped({**train, "metadata.jsonl": table})}
    )
    assert_as_loaded(root)
    assert samples_of(ds.HuggingFace(root / "data.zip")) == samples_of(ds.HuggingFace(root))


def test_a_zip_may_hold_the_top_folder(tmp_path):
    datasets().DatasetDict(fit=photo_set(4), held=photo_set(2)).save_to_disk(tmp_path / "saved")
    write_files(tmp_path, {"copy/README.md": "---\nconfigs:\n- data_files: a.parquet\n---\n"})
    write_new(photo_set(3), tmp_path / "copy/a.parquet")
    write_new(photo_set(2), tmp_path / "copy/b.parquet")
    for name, split, count in (("saved", "fit", 4), ("copy", "train", 3)):
        archive = shutil.make_archive(tmp_path / name, "zip", tmp_path, name)
        with zipfile.ZipFile(archive, "a") as file:
            file.writestr(f"__MACOSX/._{name}", b"")
        assert samples_of(ds.HuggingFace(archive, split)) == rows_of(photo_set(count))


def test_what_map_has_cached_is_no_data(tmp_path):
    for split in ("train", "test"):
        photo_set(3).save_to_disk(tmp_path / split)
    datasets().load_from_disk(tmp_path / "train").map(lambda row: {"label": 0})
    assert list(tmp_path.glob("train/cache-*.arrow"))
    assert samples_of(ds.HuggingFace(tmp_path)) == rows_of(photo_set(3))
