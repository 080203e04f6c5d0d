"""`Parquet` on local files that `datasets` and pyarrow wrote."""

import datetime
import os
import pickle
import random

import numpy as np
import pytest
from hf_data import (
    CLASSES,
    datasets,
    photo,
    photo_set,
    rows_of,
    samples_of,
    write_new,
    write_old,
    write_table,
)
from support import assert_same, encode, noise, pillow_rgb

import pixelmill.dataset as ds
import pixelmill.transforms as T
from pixelmill import serialization
from pixelmill.dataset import storage
from pixelmill.dataset.order.lookup import members_of
from pixelmill.dataset.sources import held

pytestmark = pytest.mark.heavy
WRITERS = pytest.mark.parametrize("write", [write_new, write_old])
TRAIN = [T.Decode(), T.RandomResizedCrop(24), T.RandomHorizontalFlip()]


@pytest.fixture
def reads(monkeypatch):
    """The size of each read from a Parquet file."""
    sizes, read = [], storage.access.LocalStore.read

    def counted(store, span):
        sizes.append(len(content := read(store, span)))
        return content

    monkeypatch.setattr(storage.access.LocalStore, "read", counted)
    return sizes


def epoch(data, **options):
    with ds.Loader(data, workers=2, **options) as loader:
        return [{name: batch[name] for name in ("image", "label", "index")} for batch in loader]


@WRITERS
@pytest.mark.parametrize("large", [False, True])
def test_the_pixels_are_those_from_a_folder(tmp_path, write, large):
    order = sorted(range(30), key=lambda n: n % 3)
    for n in order:
        (tmp_path / "photos" / CLASSES[n % 3]).mkdir(parents=True, exist_ok=True)
        (tmp_path / "photos" / CLASSES[n % 3] / f"{n:03}.jpg").write_bytes(photo(n, large))
    whole = photo_set(30, large).select(order)
    for n in range(2):
        write(whole.shard(2, n).flatten_indices(), tmp_path / "data" / f"{n}.parquet", 6)
    ours, folder = ds.Parquet(tmp_path / "data"), ds.ImageFolder(tmp_path / "photos")
    assert (ours.classes, ours.class_to_idx) == (folder.classes, folder.class_to_idx)
    assert ours.spec == folder.spec
    assert ours[16]["path"] == f"{tmp_path}/data/1.parquet/1/{order[16]:03}.jpg"
    assert_same(*(epoch(data.shuffle().map(TRAIN).batch(8)) for data in (ours, folder)))


@pytest.mark.parametrize("seed", range(60))
def test_values_are_found_however_pyarrow_stores_them(tmp_path, seed):
    import pyarrow as pa

    rng = random.Random(seed)
    # Random bytes are stored by Snappy as they are, and those with repeats by many small copies.
    scale, repeats = rng.choice([40, 3000, 90_000, 90_000]), rng.choice([0, 0, 0.01, 0.9])
    pool = [rng.randbytes(rng.randrange(scale)) for _ in range(40)] + [b"", rng.randbytes(65532)]
    pool = [
        one[:50] * int(repeats * len(one) / 50) + one[int(repeats * len(one)) :] for one in pool
    ]
    images = rng.choices(pool, k=rng.choice([1, 9, 70]))
    masks = [rng.choice(pool) if rng.random() < seed % 4 / 3 else None for _ in images]
    kind = rng.choice([pa.binary(), pa.large_binary()])
    records = [rng.choice([None, {}]) if one is None else {"bytes": one} for one in masks]
    schema = [
        pa.field("image", kind, nullable=rng.random() < 0.5),
        pa.field("other", pa.struct({"path": pa.string(), "bytes": kind})),
    ]
    options = {
        "compression": rng.choice(["none", "none", "snappy", "snappy", "snappy", "zstd", "gzip"]),
        "use_dictionary": rng.random() < 0.5,
        "data_page_version": rng.choice(["1.0", "2.0"]),
        "write_page_index": rng.random() < 0.5,
        "write_page_checksum": rng.random() < 0.5,
        "write_batch_size": rng.choice([1, 7, 1024]),
        "data_page_size": rng.choice([100, 200_000, None]),
        "dictionary_pagesize_limit": rng.choice([100_000, None]),
        "row_group_size": rng.choice([8, 33, None]),
    }
    if not options["use_dictionary"] and rng.random() < 0.3:
        options["column_encoding"] = {"image": "DELTA_LENGTH_BYTE_ARRAY"}
    table = pa.table([images, records], pa.schema(schema))
    data = ds.Parquet(write_table(table, tmp_path / "a.parquet", **options))
    expected = [{"image": a, "other": b} for a, b in zip(images, masks, strict=True)]
    assert samples_of(data) == expected


@pytest.mark.parametrize("writable", [True, False])
@pytest.mark.parametrize("kind", ["new", "old", "zstd"])
def test_a_shuffle_reads_no_group_for_each_sample(tmp_path, monkeypatch, reads, kind, writable):
    path, whole = tmp_path / "a.parquet", photo_set(60, large=True)
    if kind == "zstd":
        write_table(whole.data.table, path, compression="zstd", row_group_size=30)
    else:
        (write_new if kind == "new" else write_old)(whole, path, 30)
    monkeypatch.setenv("PIXELMILL_CACHE", str((tmp_path if writable else path) / "cache"))
    data = ds.Parquet(path).shuffle().at_epoch(0)
    assert sorted(sample["image"] for sample in data) == sorted(photo(n, True) for n in range(60))
    assert sum(reads) < {"new": 1.2, "old": 3.2, "zstd": 1.1}[kind] * path.stat().st_size
    # Only what cannot be read by offset takes room in the cache.
    assert (storage.usage().blocks > 0) == (kind == "zstd" and writable)


@WRITERS
def test_a_later_run_reads_little_for_one_sample(tmp_path, reads, write):
    path = write(photo_set(60, large=True), tmp_path / "a.parquet")
    ds.Parquet(path)[0]
    held.forget()
    reads.clear()
    assert ds.Parquet(path)[41]["image"] == photo(41, True)
    assert sum(reads) < 300_000


def test_what_is_held_stays_within_its_bound(tmp_path, monkeypatch):
    monkeypatch.setattr(held, "MOST_BYTES", 20_000)
    whole = photo_set(40)
    data = ds.Parquet(write_old(whole, tmp_path / "a.parquet", 2))
    assert samples_of(data) == rows_of(whole)
    assert held._memory.size <= 20_000


@WRITERS
def test_labels_and_sizes_are_known_without_reading_images(tmp_path, reads, write):
    whole = photo_set(30, large=True, width=list(range(30)), height=[7] * 30)
    data = ds.Parquet(write(whole, tmp_path / "a.parquet", 10))
    assert len(data.filter(lambda sample: sample["label"] == 1 and sample["width"] < 15)) == 5
    assert len(data.balance(4)) == 12
    assert [len(part) for part in data.split([0.8, 0.2], stratify=True)] == [24, 6]
    assert dict(data.columns_at_hand(4)).items() >= {"label": 1, "width": 4, "height": 7}.items()
    assert sum(reads) < 40_000


@WRITERS
def test_other_columns_pass_through_as_datasets_gives_them(tmp_path, write):
    hf = datasets()
    record = {"bytes": encode(noise(40, 50) % 3, "PNG"), "path": "m.png"}
    columns = {
        "caption": ["a bird", None, "ein Vogel, ü", ""],
        "score": [0.5, None, -1.0, 2.0],
        "when": [datetime.datetime(2020, 1, n + 1) for n in range(4)],
        "tags": [["a"], [], None, ["b", None]],
        "objects": [{"bbox": [[1.0, 2, 3, 4]] * n, "category": [n] * n} for n in range(4)],
        "embedding": noise(4, 700, dtype=np.float64).tolist(),
        "story": ["long " * 2000, None, "short", "x"],
        "checksum": [b"\0\1", None, b"", b"abc"],
        "depth": [record, None, record, record],
        "views": [[record], [], None, [record, record]],
        "pair": [{"left": record, "note": "x"}] * 4,
        "nothing": [None] * 4,
    }
    whole = photo_set(4, **columns).cast_column("depth", hf.Image())
    whole = whole.cast_column("views", hf.List(hf.Image()))
    data = ds.Parquet(write(whole, tmp_path / "a.parquet", 3))
    assert samples_of(data) == rows_of(whole)
    (batch,) = ds.Loader(data.map([T.Decode(), T.Resize((8, 8))]).batch(4))
    for name in ("caption", "objects", "tags", "checksum"):
        assert batch[name] == columns[name]
    assert batch["depth"] == [record["bytes"], None, record["bytes"], record["bytes"]]
    chosen = ds.Parquet(tmp_path / "a.parquet", columns=["tags", "score"])
    assert list(chosen[0]) == ["image", "label", "tags", "score", "index", "path"]
    assert list(ds.Parquet(tmp_path / "a.parquet", columns=[]).spec) == [
        "image",
        "label",
        "index",
        "path",
    ]


def test_a_json_feature_is_parsed(tmp_path):
    hf, values = datasets(), [{"a": 1}, {"b": ["x", 2]}]
    features = hf.Features(image=hf.Image(), facts=hf.Json())
    whole = hf.Dataset.from_dict({"image": [photo(0)] * 2, "facts": values}, features)
    assert [s["facts"] for s in ds.Parquet(write_new(whole, tmp_path / "a.parquet"))] == values


def test_masks_and_boxes_move_with_the_image(tmp_path):
    mask = noise(40, 50) % 3
    record = {"bytes": encode(mask, "PNG"), "path": None}
    table = {"pixel_values": [photo(0)], "label": [record], "boxes": [[[1.0, 2, 11, 12]]]}
    data = ds.Parquet(write_table(table, tmp_path / "a.parquet"), image="pixel_values")
    flip = [T.Decode(), T.RandomHorizontalFlip(p=1.0)]
    (sample,) = ds.Loader(data.rename(label="mask").map(flip))
    np.testing.assert_array_equal(sample["image"], pillow_rgb(photo(0))[:, ::-1])
    np.testing.assert_array_equal(sample["mask"], mask[:, ::-1])
    assert sample["boxes"].tolist() == [[39, 2, 49, 12]]


def test_the_features_say_which_columns_are_the_image_and_the_label(tmp_path):
    hf = datasets()
    whole = photo_set(3, path=list("abc"), index=[7, 8, 9])
    whole = whole.rename_columns({"image": "scan", "label": "labels"})
    data = ds.Parquet(write_new(whole, tmp_path / "a.parquet"))
    assert data.classes == CLASSES
    assert samples_of(data)[1] == {"image": photo(1), "label": 1, ".path": "b", ".index": 8}

    two = whole.add_column("coarse", [0, 0, 1]).cast_column(
        "coarse", hf.ClassLabel(names=["a", "b"])
    )
    path = write_new(two, tmp_path / "b.parquet")
    assert ("label" in ds.Parquet(path)[0], ds.Parquet(path).classes) == (False, [])
    coarse = ds.Parquet(path, label="coarse")
    assert (coarse[2]["label"], coarse[2]["labels"], coarse.classes) == (1, 2, ["a", "b"])
    with pytest.raises(T.ParameterError, match=r"no column 'corse'.*Did you mean 'coarse'"):
        len(ds.Parquet(path, label="corse"))


def test_plain_binary_columns(tmp_path):
    table = {"md5": [b"1", b"2", b"3"], "jpg": list(map(photo, range(3))), "kind": ["z", "a", None]}
    path = write_table(table, tmp_path / "a.parquet")
    assert samples_of(ds.Parquet(path))[0] == {"image": photo(0), "md5": b"1", "kind": "z"}
    named = ds.Parquet(path, label="kind")
    assert ([sample["label"] for sample in named], named.classes) == ([1, 0, -1], ["a", "z"])

    path = write_table({"left": [photo(0)], "right": [photo(1)], "n": [1]}, tmp_path / "b.parquet")
    with pytest.warns(UserWarning, match="'left' has become `image`. Choose with image="):
        assert ds.Parquet(path)[0]["image"] == photo(0)
    assert samples_of(ds.Parquet(path, "right")) == [{"image": photo(1), "left": photo(0), "n": 1}]
    with pytest.raises(T.ParameterError, match=r"must hold encoded files .* is int64"):
        len(ds.Parquet(path, image="n"))
    with pytest.raises(T.ParameterError, match=r"none of the columns \['url'\] .* holds images"):
        len(ds.Parquet(write_table({"url": ["x"]}, tmp_path / "c.parquet")))


def test_labels_that_are_missing_or_out_of_range(tmp_path):
    import pyarrow as pa

    table = photo_set(4).data.table
    table = table.set_column(1, "label", pa.array([-1, None, 2, 3]))
    data = ds.Parquet(write_table(table, tmp_path / "a.parquet"))
    assert [data[row]["label"] for row in range(3)] == [-1, -1, 2]
    with pytest.raises(T.DataError, match=r"3/003.jpg \(sample 3\): its label is 3, but there are"):
        data[3]


def test_an_image_without_bytes_is_opened_by_its_path(tmp_path, monkeypatch):
    for n, name in enumerate(["beside.jpg", "elsewhere/absolute.jpg", "elsewhere/here.jpg"]):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(photo(n))
    monkeypatch.chdir(tmp_path / "elsewhere")
    paths = ["beside.jpg", str(tmp_path / "elsewhere/absolute.jpg"), "here.jpg"]
    bad = ["gone.jpg", "http://127.0.0.1:1/a.jpg?key=secret", None]
    records = [{"bytes": None, "path": path} for path in paths + bad]
    data = ds.Parquet(write_table({"image": [*records, None]}, tmp_path / "a.parquet"))
    assert [data[row]["image"] for row in range(3)] == list(map(photo, range(3)))
    causes = ["No such file", "URLs are not followed", "it has no image", "it has no image"]
    for row, cause in enumerate(causes, 3):
        with pytest.raises(T.DataError, match=cause) as caught:
            data[row]
        assert caught.value.index == row
        assert "secret" not in str(caught.value)
    listed = ds.Parquet(write_table({"file": paths}, tmp_path / "b.parquet"), image="file")
    assert [sample["image"] for sample in listed] == list(map(photo, range(3)))


def test_files_whose_schemas_differ(tmp_path):
    import pyarrow as pa

    first = write_new(photo_set(2, note=["a", "b"]), tmp_path / "a.parquet")
    other = {"extra": [1.5], "label": pa.array([2], pa.int8()), "image": [photo(5)]}
    data = ds.Parquet([first, write_table(other, tmp_path / "b.parquet")])
    with pytest.warns(UserWarning, match=r"a.parquet' lacks the columns \['extra'\]"):
        assert len(data) == 3
    assert samples_of(data)[1:] == [
        {"image": photo(1), "label": 1, "note": "b", "extra": None},
        {"image": photo(5), "label": 2, "note": None, "extra": 1.5},
    ]
    renamed = photo_set(1).cast_column("label", datasets().ClassLabel(names=["x", "y", "z"]))
    for table, cause in [
        (renamed.data.table, r"its classes are \['x', 'y', 'z'\]"),
        ({"image": [photo(0)], "label": ["cat"]}, "'label' holds text, and that of other files"),
        ({"label": [1]}, "it lacks the images' column 'image'"),
    ]:
        with pytest.raises(T.DataError, match=f"c.parquet: .*{cause}"):
            len(ds.Parquet([first, write_table(table, tmp_path / "c.parquet")]))


def test_the_folders_of_a_partitioned_table_give_columns(tmp_path):
    import pyarrow as pa
    import pyarrow.parquet as pq

    rows = [
        {"image": photo(n), "label": label, "kind": kind}
        for n, (label, kind) in enumerate([(0, "a/b ü"), (10, "7"), (2, None)])
    ]
    pq.write_to_dataset(pa.Table.from_pylist(rows), root := tmp_path / "run=1", ["label", "kind"])
    assert samples_of(ds.Parquet(root)) == samples_of(ds.Parquet(f"{root}/*/*/*.parquet")) == rows
    kinds = ds.Parquet(root, label="kind")
    assert (kinds.classes, [sample["label"] for sample in kinds]) == (["7", "a/b ü"], [1, 0, -1])


def test_files_are_named_by_folder_pattern_or_list(tmp_path):
    for n, name in enumerate(["train-00", "train-01", "train-02", "_temporary/0", ".hidden"]):
        write_old(photo_set(1, first=n), tmp_path / f"{name}.parquet")
    write_table(photo_set(1).data.table.slice(0, 0), tmp_path / "train-03.parquet")
    for files, numbers in [
        (tmp_path, [0, 1, 2]),
        (f"{tmp_path}/train-*.parquet", [0, 1, 2]),
        (f"{tmp_path}/train-{{01..03}}.parquet", [1, 2]),
        ([tmp_path / "train-02.parquet", f"{tmp_path}/train-0[01].parquet"], [2, 0, 1]),
    ]:
        assert [sample["image"] for sample in ds.Parquet(files)] == list(map(photo, numbers))
    with pytest.raises(T.ParameterError, match=r"found no file at .*train-04\.parquet"):
        len(ds.Parquet(f"{tmp_path}/train-{{00..04}}.parquet"))
    with pytest.raises(T.ParameterError, match="has no rows"):
        len(ds.Parquet(tmp_path / "train-03.parquet"))
    write_old(photo_set(1), tmp_path / "test-00.parquet")
    with pytest.warns(UserWarning, match=r"holds the splits \['train', 'test'\]"):
        len(ds.Parquet(tmp_path))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not a Parquet file"),
        (b"PAR1" + bytes(100), "not a Parquet file, or is cut short"),
        (b"PAR1" + b"\xff" * 100 + b"PAR1", "cut short"),
        (b"PAR1" + b"\xff" * 100 + b"\x20\0\0\0PAR1", "thrift"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
)
def test_a_file_that_is_not_parquet_is_named(tmp_path, content, cause):
    (tmp_path / "a.parquet").write_bytes(content)
    with pytest.raises(T.DataError, match=f"a.parquet: .*{cause}"):
        len(ds.Parquet(tmp_path))


def test_a_damaged_group_can_be_skipped(tmp_path):
    path = write_old(photo_set(9, large=True), tmp_path / "a.parquet", 3)
    with open(path, "r+b") as file:
        file.write(b"PAR1" + bytes(40))
    batches = epoch(ds.Parquet(path).map(TRAIN).batch(9), on_error="skip")
    assert batches[0]["index"].tolist() == [3, 4, 5, 6, 7, 8]


def test_a_file_that_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch):
    import pyarrow as pa

    monkeypatch.setattr(storage.store, "UNPACKED_BYTES", 1 << 20)
    path = write_table({"image": [bytes(3 << 20)]}, tmp_path / "a.parquet", compression="zstd")
    with pytest.raises(T.DataError, match=r"a.parquet: .* unpack to .* The limit is 1 MiB"):
        len(ds.Parquet(path))
    # One value of a dictionary can stand for any number of rows.
    texts = pa.DictionaryArray.from_arrays([0] * 500, ["x" * 10_000])
    table = {"image": [b"x"] * 500, "text": texts}
    path = write_table(table, tmp_path / "b.parquet", store_schema=False)
    with pytest.raises(T.DataError, match="The limit is 1 MiB"):
        ds.Parquet(path)[0]


def test_a_footer_that_understates_the_size_is_refused_before_unpacking(tmp_path, monkeypatch):
    import pyarrow as pa
    import pyarrow.parquet as pq

    def varint(number):
        return bytes([2 * number >> shift & 127 | 128 * (shift < 21) for shift in (0, 7, 14, 21)])

    path = write_table({"image": [bytes(3 << 20)]}, tmp_path / "a.parquet", compression="zstd")
    true = pq.read_metadata(path).row_group(0).total_byte_size
    path.write_bytes(path.read_bytes().replace(varint(true), varint(100)))
    assert pq.read_metadata(path).row_group(0).column(0).total_uncompressed_size == 100
    monkeypatch.setattr(storage.store, "UNPACKED_BYTES", 1 << 20)
    before = pa.default_memory_pool().total_bytes_allocated()
    with pytest.raises(T.DataError, match="The limit is 1 MiB"):
        ds.Parquet(path)[0]
    assert pa.default_memory_pool().total_bytes_allocated() - before < 1 << 20


@WRITERS
def test_a_file_that_changes_ends_the_run(tmp_path, write):
    data = ds.Parquet(path := write(photo_set(4, large=True), tmp_path / "a.parquet"))
    data[0]
    write(photo_set(4, large=True, first=4), path)
    with pytest.raises(storage.StorageError, match="has changed"):
        list(ds.Loader(data, on_error="skip"))
    assert ds.Parquet(path)[0]["image"] == photo(4, True)


def test_it_is_saved_pickled_and_resumed_from_a_copy(tmp_path):
    def chain(name):
        return ds.Parquet(tmp_path / name, columns=[]).shuffle().map(TRAIN).batch(4)

    path = write_old(photo_set(20), tmp_path / "a.parquet", 7)
    expected = epoch(data := chain("a.parquet"))
    serialization.save(data, tmp_path / "data.json")
    assert_same(epoch(serialization.load(tmp_path / "data.json")), expected)
    assert_same(epoch(pickle.loads(pickle.dumps(data))), expected)
    with ds.Loader(data) as loader:
        next(iter(loader))
        state = loader.state_dict()
    os.rename(path, tmp_path / "b.parquet")
    with ds.Loader(chain("b.parquet")) as loader:
        loader.load_state_dict(state)
        assert_same([batch["image"] for batch in loader], [one["image"] for one in expected[1:]])
    write_old(photo_set(20, first=1), tmp_path / "c.parquet", 7)
    with pytest.raises(T.PixelmillError):
        ds.Loader(chain("c.parquet")).load_state_dict(state)


def test_snappy_fragments_that_depend_on_each_other_are_not_cut():
    from pixelmill.dataset.sources import snappy

    # 64 KiB as one literal, and then four bytes that are copied from it.
    packed = b"\x84\x80\x04" + b"\xf4\xff\xff" + bytes(range(256)) * 256 + b"\x01\x04"
    assert bytes(snappy.unpack(packed, 65540))[-8:] == bytes([252, 253, 254, 255] * 2)
    assert snappy.fragment_starts(packed) is None
    assert snappy.fragment_starts(b"\x80\x80\x04" + packed[3:-2]) == [3, len(packed) - 2]


def test_wide_columns_of_categories(tmp_path):
    import pyarrow as pa

    texts = [f"{n % 4} " * 3000 for n in range(7)]
    words = pa.array(texts).dictionary_encode()
    table = pa.table(
        {
            "image": [photo(n) for n in range(7)],
            "alone": words,
            "listed": pa.ListArray.from_arrays(range(8), words),
            "named": pa.StructArray.from_arrays([words], ["word"]),
        }
    )
    data = ds.Parquet(write_table(table, tmp_path / "a.parquet", row_group_size=3))
    for name in "alone", "listed", "named":
        assert [sample[name] for sample in data] == table[name].to_pylist()


@pytest.mark.parametrize("coded", [False, True])
def test_wide_values_may_have_fields_that_are_always_null(tmp_path, coded):
    import pyarrow as pa

    def kind(role):
        turn = pa.struct({"role": role, "text": pa.string(), "name": pa.null()})
        fields = {"turns": pa.list_(turn), "notes": pa.list_(pa.null())}
        return pa.struct(fields | {"by_name": pa.map_(pa.string(), turn)})

    def value(n):
        turns = [{"role": f"r{n % 2}", "text": f"{n} {k} " * 900, "name": None} for k in range(n)]
        by_name = [(str(k), turn) for k, turn in enumerate(turns)] if n != 4 else None
        return {"turns": turns if n != 5 else None, "notes": [None] * n, "by_name": by_name}

    values = [value(n) if n != 2 else None for n in range(7)]
    role = pa.dictionary(pa.int32(), pa.string()) if coded else pa.string()
    table = pa.table({"image": [photo(n) for n in range(7)], "chat": pa.array(values, kind(role))})
    data = ds.Parquet(write_table(table, tmp_path / "a.parquet"))
    assert [sample["chat"] for sample in data] == values


def test_rows_without_an_image_are_bad_only_where_it_is_needed(tmp_path):
    table = {"photo": [photo(0), None, photo(2), None], "text": list("abcd")}
    data = ds.Parquet(write_table(table, tmp_path / "a.parquet"))
    assert [one["text"] for one in data.select("text")] == list("abcd")
    assert [one["text"] for one in data.filter(lambda s: s["image"] is not None)] == list("ac")
    with pytest.raises(T.DataError, match=r"'photo' is null.* filter\(lambda s: s\["):
        data.map(T.Decode())[1]
    ops = [T.Decode(), T.Resize((8, 8))]
    loader = ds.Loader(data.map(ops).batch(4), on_error="skip")
    assert [batch["index"].tolist() for batch in loader] == [[0, 2]]
    assert [error.index for error in loader.errors] == [1, 3]


def test_a_list_of_classes_is_no_vector(tmp_path):
    hf, labels = datasets(), [[0, 1], [1, 0], [0, 0], [0, 2]]
    whole = hf.Dataset.from_dict({"image": [photo(0)] * 4, "label": labels})
    whole.cast_column("label", hf.List(hf.ClassLabel(names=CLASSES))).to_parquet(tmp_path / "a")
    rows, classes = members_of(ds.Parquet(tmp_path / "a").rename(label="tags"), "tags", "balance")
    assert (rows.tolist(), classes.tolist()) == ([0, 0, 1, 1, 2, 3, 3], [0, 1, 1, 0, 0, 0, 2])


def test_hashes_keep_their_digits_in_a_batch(tmp_path):
    hashes = [2**64 - 1, 2**62 + 1]
    table = {"image": [photo(0)] * 2, "hash": np.array(hashes, np.uint64)}
    data = ds.Parquet(write_table(table, tmp_path / "a.parquet")).select("hash").batch(2)
    assert data[0]["hash"].tolist() == hashes
