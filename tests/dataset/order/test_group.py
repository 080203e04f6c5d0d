"""`group`: runs of one shape, from sizes that are read once."""

import os
import pickle
import tarfile
from collections import Counter
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from orders import epoch_of
from PIL import Image, ImageOps
from support import SHARED, assert_same, encode, needs_shared, noise, picture

from pixelmill import dataset as ds
from pixelmill import serialization
from pixelmill import transforms as T
from pixelmill.dataset import storage
from pixelmill.dataset.order.headers import UNKNOWN_SIZE, UPRIGHT, size_of

FIT = T.ResizeToBucket(buckets=[(8, 16), (12, 12), (16, 8)])
# Each size, its bucket, and how many samples have it.
KINDS = [((20, 44), (8, 16), 21), ((30, 28), (12, 12), 10), ((50, 22), (16, 8), 2)]
SIZES = [size for size, _, count in KINDS for _ in range(count)]
BUCKETS = [bucket for _, bucket, count in KINDS for _ in range(count)]


def turned(orientation):
    exif = Image.Exif()
    exif[274] = orientation
    return exif


@pytest.fixture
def root(tmp_path):
    (tmp_path / "photos" / "all").mkdir(parents=True)
    for n, (height, width) in enumerate(SIZES):
        size, orientation = ((width, height), 6) if n % 3 else ((height, width), 1)
        content = encode(picture(*size, n), exif=turned(orientation))
        (tmp_path / "photos" / "all" / f"{n:02}.jpg").write_bytes(content)
    return tmp_path / "photos"


@pytest.fixture
def reads(monkeypatch):
    """The size of each read through the storage layer."""
    sizes, read = [], storage.read

    def noting(*span):
        sizes.append(len(content := read(*span)))
        return content

    monkeypatch.setattr(storage, "read", noting)
    return sizes


def batches(data, size=4, epoch=0, ops=(FIT,), **options):
    loader = ds.Loader(data.map([T.Decode(), *ops]).batch(size), workers=0, **options)
    loader.set_epoch(epoch)
    return list(loader)


def real(found):
    return [n for batch in found for n in batch["index"][~batch["padded"]].tolist()]


def as_tar(root):
    with tarfile.open(root.parent / "all.tar", "w") as archive:
        for path in sorted(root.glob("*/*")):
            archive.add(path, path.name)
    return ds.Tar(root.parent / "all.tar")


def listed(root, read):
    return ds.Arrays(image=list(map(read, sorted(root.glob("*/*")))), index=np.arange(len(SIZES)))


SOURCES = {
    "folder": ds.ImageFolder,
    "tar": as_tar,
    "paths": lambda root: listed(root, Path),
    "bytes": lambda root: listed(root, Path.read_bytes),
    "arrays": lambda root: listed(root, T.Decode()),
    "pillow": lambda root: ds.Wrap([Image.open(path) for path in sorted(root.glob("*/*"))]),
    "cached": lambda root: ds.ImageFolder(root).map([T.Decode(), T.Resize(16)]).cache(),
    "function": lambda root: listed(root, str).map(Path, "image"),
    "renamed": lambda root: ds.ImageFolder(root).rename(image="a").rename(a="image"),
    "concat": lambda root: ds.ImageFolder(root).take(9).concat(ds.ImageFolder(root).skip(9)),
    "zip": lambda root: ds.Arrays(n=np.arange(len(SIZES))).zip(ds.ImageFolder(root)),
}


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
@pytest.mark.parametrize("window", [None, 12])
def test_every_sample_comes_once_in_a_run_of_its_shape(root, source, window):
    data = source(root).shuffle(window=window, lanes=2).group(FIT, 8)
    epochs = [batches(data, 8, epoch) for epoch in range(2)]
    assert len(data) == 24 + 16 + 8
    assert real(epochs[0]) != real(epochs[1])
    for found in epochs:
        assert sorted(real(found)) == list(range(len(SIZES)))
        for batch in found:
            assert {BUCKETS[n] for n in batch["index"]} == {batch["image"].shape[1:3]}


def test_drop_leaves_out_other_samples_each_epoch(root):
    data = ds.ImageFolder(root).shuffle().group(FIT, 4, "drop")
    kept = [set(epoch_of(data.select("index"), epoch, "index")) for epoch in range(6)]
    assert all(Counter(BUCKETS[n] for n in one) == {(8, 16): 20, (12, 12): 8} for one in kept)
    assert set.union(*kept) == set(range(31))
    assert "padded" not in data.spec


def test_the_number_of_ranks_changes_no_pixel(root):
    data = ds.ImageFolder(root).shuffle().group(FIT, 8)
    whole = batches(data, 8)
    for ranks in (2, 4):
        shares = [batches(data.shard(rank, ranks), 8 // ranks) for rank in range(ranks)]
        for step, *parts in zip(whole, *shares, strict=True):
            for rank, part in enumerate(parts):
                for name in ("image", "index", "padded"):
                    assert_same(part[name], step[name][rank::ranks])


def steps_of(data, ranks, size, state=None, stop=None, **options):
    """Each step's batches on all ranks, and the state after them."""
    shares = []
    for rank in range(ranks):
        chain = data.shard(rank, ranks).map([T.Decode(), FIT]).batch(size)
        with ds.Loader(chain, **{"workers": 0, **options}) as loader:
            if state:
                loader.load_state_dict(state)
            shares.append(list(islice(loader, stop)))
            after = loader.state_dict()
    return list(zip(*shares, strict=True)), after


def pixels_of(steps):
    """The real samples of some steps, in each of which all ranks must have one shape."""
    found = []
    for step in steps:
        assert len({batch["image"].shape for batch in step}) == 1
        for batch in step:
            assert {BUCKETS[n] for n in batch["index"]} == {batch["image"].shape[1:3]}
            kept = ~batch["padded"]
            found += zip(
                batch["index"][kept].tolist(), map(bytes, batch["image"][kept]), strict=True
            )
    return sorted(found)


@pytest.mark.parametrize("seed", range(8))
def test_resuming_on_other_ranks_gives_each_sample_once_with_its_pixels(root, seed):
    rng = np.random.default_rng(seed)
    layouts = rng.permutation([(1, 1), (1, 4), (2, 1), (2, 3), (3, 1), (3, 2), (4, 3)])[:3].tolist()
    source = ds.ImageFolder(root).shuffle(window=12 if seed % 2 else None, lanes=2)
    data = source.group(FIT, 12, "drop" if seed % 4 == 3 else "pad")
    steps, state = [], None
    for (ranks, size), stop in zip(layouts, (1, 1 + seed // 4, None), strict=True):
        if state is None or not state["epoch"]:
            taken, state = steps_of(data, ranks, size, state, stop)
            steps += taken
    assert pixels_of(steps) == pixels_of(steps_of(data, 1, 12)[0])
    assert state["epoch"] == 1


def test_processes_give_what_threads_give_and_read_no_header_again(root):
    (root / "all" / "22.jpg").write_bytes(b"no image")
    source = ds.ImageFolder(root)
    data = source.take(9).concat(source.skip(9)).shuffle(window=12, lanes=2).group(FIT, 12)
    state = steps_of(data, 1, 3, stop=1, on_error="replace")[1]
    # Workers that read the sizes afresh would find one that the loader's length did not count.
    (root / "all" / "22.jpg").write_bytes(encode(picture(50, 22))[:-60])
    expected = steps_of(data, 1, 4, state, on_error="replace")
    assert_same(steps_of(data, 1, 4, state, on_error="replace", workers=2, processes=2), expected)
    assert len(pixels_of(expected[0])) >= len(SIZES) - 4


def test_rectangular_validation_batches_need_no_shuffle(root):
    fit = T.Letterbox(64, stride=16)
    data = ds.ImageFolder(root).group(fit, 4).map([T.Decode(), fit]).batch(4)
    assert {batch["image"].shape[1:3] for batch in data} == {(32, 64), (64, 64), (64, 32)}
    assert sorted(real(data)) == list(range(len(SIZES)))


@pytest.mark.parametrize("then", [lambda d: d, lambda d: d.repeat(2), lambda d: d.concat(d)])
def test_bad_files_are_replaced_from_their_bucket(root, then):
    (root / "all" / "22.jpg").write_bytes(b"no image")
    cut = root / "all" / "32.jpg"
    cut.write_bytes(cut.read_bytes()[:-60])
    data = ds.ImageFolder(root).shuffle().group(FIT, 4)
    with pytest.raises(T.DataError, match=r"(22|32)\.jpg"):
        batches(data)
    for shard in (data, data.shard(0, 1)):
        found = batches(then(shard), on_error="replace")
        assert all(len(batch["index"]) == 4 for batch in found)
        assert set(real(found)) == set(range(len(SIZES))) - {22, 32}
    assert len(real(batches(data, on_error="skip"))) == len(SIZES) - 2


def test_marks_that_were_dropped_do_not_come_back_in_part(root):
    data = ds.ImageFolder(root).group(FIT, 4).select("image")
    assert list(batches(data, on_error="replace")[0]) == ["image"]


def test_rare_shapes_come_at_any_time():
    heights = np.where(np.arange(400) % 40, 10, 20)
    data = ds.Arrays(image=[b""] * 400, height=heights, width=np.full(400, 10))
    data = data.shuffle().group(FIT, 10).select("height")
    times = [epoch_of(data, epoch, "height").index(20) / 400 for epoch in range(20)]
    assert set(np.floor(np.multiply(times, 3))) == {0, 1, 2}


@pytest.mark.parametrize(("remainder", "message"), [("pad", "repeats 900"), ("drop", "out 300")])
def test_runs_too_long_for_the_data_are_reported(remainder, message):
    data = ds.Arrays(image=[b""] * 1500, height=[10] * 1200 + [20] * 300, width=[10] * 1500)
    with pytest.warns(UserWarning, match=f"2 shapes.*{message}"):
        len(data.group(FIT, 1200, remainder))


def test_statistics_take_grouped_data(root):
    data = ds.ImageFolder(root).take(20)
    plain, grouped = (ds.statistics(one.map(T.Decode())) for one in (data, data.group(FIT, 10)))
    np.testing.assert_allclose(grouped.mean, plain.mean)


def test_sizes_are_read_once_and_again_when_a_file_changes(root, reads, cache_folder):
    assert len(ds.ImageFolder(root).group(FIT, 2)) == 34
    assert len(reads) == len(SIZES)
    assert len(ds.ImageFolder(root).skip(1).shuffle().group(FIT, 2)) == 32
    assert len(reads) == len(SIZES)
    (root / "all" / "30.jpg").write_bytes(encode(picture(90, 30)))
    assert len(ds.ImageFolder(root).group(FIT, 2)) == 36


def test_a_file_that_could_not_be_read_is_tried_again(root, cache_folder, monkeypatch):
    read = storage.read

    def refusing(location, *span):
        if location.endswith("32.jpg"):
            raise PermissionError(13, "Permission denied")
        return read(location, *span)

    with monkeypatch.context() as patch:
        patch.setattr(storage, "read", refusing)
        assert len(ds.ImageFolder(root).group(FIT, 21)) == 42 + 21 + 21
    assert len(ds.ImageFolder(root).group(FIT, 21)) == 21 + 21 + 21


def test_columns_of_sizes_spare_the_headers(root, reads):
    lines = [f"all/{n:02}.jpg,{width},{height}" for n, (height, width) in enumerate(SIZES)]
    (root / "table.csv").write_text("\n".join(["image,width,height", *lines]))
    table = ds.Table(root / "table.csv", label=[], columns=["width", "height"])
    assert sorted(real(batches(table.group(FIT, 4)))) == list(range(len(SIZES)))
    assert not reads
    paths = sorted(root.glob("*/*"))
    gaps = ds.Arrays(image=paths, height=[None] * len(paths), width=[np.nan] * len(paths))
    assert len(gaps.group(FIT, 4)) == 24 + 12 + 4


def test_a_wrong_column_of_sizes_is_suspected(root):
    data = ds.Arrays(image=sorted(root.glob("*/*")), height=[20] * 33, width=[44] * 33)
    with pytest.raises(T.PixelmillError, match=r"(?s)cannot stack.*columns width and height"):
        batches(data.group(FIT, 4))


def test_a_decode_that_ignores_exif_is_followed(root):
    ops = [T.Decode(exif=False), FIT]
    source = ds.ImageFolder(root)
    for data in (source.group(ops, 4).map(ops), source.map(ops[0]).group(FIT, 4).map(FIT)):
        assert sorted(real(ds.Loader(data.batch(4)))) == list(range(len(SIZES)))


LARGE = Image.fromarray(noise(300, 420, 3))
FILES = {
    "jpeg": (lambda: encode(LARGE, quality=98, exif=turned(8)), True),
    "cmyk": (lambda: encode(LARGE.convert("CMYK"), exif=turned(6)), True),
    "long header": (
        lambda: encode(LARGE, quality=100, subsampling=0, icc_profile=bytes(40_000)),
        True,
    ),
    "png": (lambda: encode(LARGE, "PNG", exif=turned(6)), True),
    "webp": (lambda: encode(LARGE, "WEBP"), True),
    "lossless webp": (lambda: encode(LARGE, "WEBP", lossless=True), True),
    "clear webp": (lambda: encode(noise(300, 420, 4), "WEBP"), True),
    "turned webp": (lambda: encode(LARGE, "WEBP", exif=turned(6)), False),
    "late exif": (lambda: exif_last(encode(LARGE, "PNG", exif=turned(6))), False),
    "bmp": (lambda: encode(LARGE, "BMP"), False),
}


def exif_last(png):
    start = png.index(b"eXIf") - 4
    end = start + 12 + int.from_bytes(png[start : start + 4])
    return png[:start] + png[end:-12] + png[start:end] + png[-12:]


def upright(size):
    return (size.height, size.width) if size.turn == UPRIGHT else (size.width, size.height)


@pytest.mark.parametrize(("make", "in_part"), FILES.values(), ids=FILES)
def test_a_header_gives_pillows_size_from_the_first_bytes(tmp_path, reads, make, in_part):
    path = tmp_path / "file"
    path.write_bytes(make())
    with Image.open(path) as image:
        assert upright(size_of(path)) == ImageOps.exif_transpose(image).size[::-1]
    assert (sum(reads) < path.stat().st_size / 2) == in_part


def test_what_is_no_file_has_no_size(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert {size_of(tmp_path / name) for name in ("pipe", "absent", "")} == {UNKNOWN_SIZE}


@needs_shared
def test_odd_files_have_the_size_that_decode_gives():
    compared = 0
    for path in filter(Path.is_file, sorted(SHARED.glob("odd-images/**/*"))):
        size = size_of(path)
        if size.height * size.width < 4_000_000:
            try:
                shape = T.Decode()(path).shape[:2]
            except T.DataError:
                continue
            assert upright(size) == shape, path
            compared += 1
    assert compared > 20


def test_it_is_saved_pickled_and_resumed(root):
    data = ds.ImageFolder(root).shuffle().group([T.Decode(), FIT], 8).shard(1, 2)
    data = data.map([T.Decode(), FIT]).batch(2)
    serialization.save(data, root / "data.json")
    expected, loader = list(ds.Loader(data)), ds.Loader(data)
    next(iter(loader))
    for twin in (serialization.load(root / "data.json"), pickle.loads(pickle.dumps(data))):
        resumed = ds.Loader(twin)
        resumed.load_state_dict(loader.state_dict())
        assert_same(list(resumed), expected[1:])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda d: d.sample([1] * 33).group(FIT, 4), "cannot follow sample"),
        (lambda d: d.balance(3).group(FIT, 4), "cannot follow balance"),
        (lambda d: d.shuffle().limit(8).group(FIT, 4), "cannot follow limit"),
        (lambda d: ds.mix([d], [1]).group(FIT, 4), "cannot follow mix"),
        (lambda d: d.shard(0, 2).group(FIT, 4), "Put shard after group"),
        (lambda d: d.batch(2).group(FIT, 4), "put it before batch"),
        (lambda d: d.group(FIT, 4).group(FIT, 4), "grouped already"),
        (lambda d: d.group(T.RandomResize(8, 16), 4), "group: RandomResize.*random"),
        (lambda d: d.select("label").group(FIT, 4), "no 'image' column"),
        (lambda d: len(d.shuffle().map(dict).group(FIT, 4)), "Put that map after group"),
        (lambda d: len(ds.Arrays(image=["a.jpg"]).group(FIT, 4)), "pathlib.Path"),
        (lambda d: d.group(FIT, 4).shuffle(), "Put group after shuffle"),
        (lambda d: d.group(FIT, 4).skip(1), "Put group after skip"),
        (lambda d: d.group(FIT, 4).filter(bool), "Put group after filter"),
        (lambda d: d.group(FIT, 4).limit(6), "a multiple of group's size"),
        (lambda d: ds.mix([d.group(FIT, 4)], [1]), "Put group after mix"),
        (lambda d: d.group(FIT, 4).concat(d.group(FIT, 2)), "grouped alike"),
        (lambda d: d.group(FIT, 4).batch(3), "must divide group's size"),
        (lambda d: len(d.group(FIT, 4).shard(0, 2).batch(4)), "2 ranks times a batch of 4"),
    ],
)
def test_mistakes_are_named(root, make, message):
    with pytest.raises((T.ParameterError, T.SpecError), match=message):
        make(ds.ImageFolder(root))


def test_runs_have_one_shape_under_each_op_of_a_schedule(root):
    coarse, fine = T.ResizeToBucket(buckets=[(10, 12), (16, 8)]), [(16, 32), (24, 20)]
    schedule = T.Schedule({0: coarse, 3: T.ResizeToBucket(buckets=fine)})
    data = ds.ImageFolder(root).shuffle().group([T.Decode(), schedule], 4)
    assert len(data) == 24 + 12 + 4  # the squares go with the wide ones first, and then the tall
    for epoch, shapes in [(2, set(coarse.sizes)), (3, set(fine))]:
        found = batches(data, epoch=epoch, ops=[schedule])
        assert sorted(real(found)) == list(range(len(SIZES)))
        assert {batch["image"].shape[1:3] for batch in found} == shapes


def test_an_image_whose_size_the_op_refuses_is_a_bad_sample():
    fit = T.ResizeToPatchBudget(4, max_pixels=400, max_ratio=10)
    files = [encode(picture(*size)) for size in [(8, 12), (2, 90), (12, 8), (8, 12), (90, 2)]]
    data = ds.Arrays(image=files, index=np.arange(5)).group([fit, T.Pad(1)], 2)
    assert sorted(real(batches(data, 2, ops=[fit], on_error="skip"))) == [0, 2, 3]
    with pytest.raises(T.DataError, match=r"sample [14].* more than max_ratio"):
        batches(data, 2, ops=[fit])


@pytest.mark.parametrize("exif", [True, "tiff", False])
def test_an_opened_tiff_that_is_turned_is_grouped_as_it_is_decoded(exif, tmp_path):
    for n, orientation in enumerate([1, 6]):
        Image.fromarray(picture(20, 44)).save(tmp_path / f"{n}.tif", exif=turned(orientation))
    with Image.open(tmp_path / "0.tif") as plain, Image.open(tmp_path / "1.tif") as other:
        data = ds.Wrap([plain, other]).group([T.Decode(exif=exif), FIT], 2)
        assert len(data) == (4 if exif else 2)


@pytest.mark.parametrize("between", [lambda data: data, lambda data: data.concat(data)])
def test_shard_marks_repeats_though_their_column_was_dropped(root, between):
    data = between(ds.ImageFolder(root).shuffle().group(FIT, 4)).select("index")
    samples = [one for rank in range(2) for one in ds.Loader(data.shard(rank, 2))]
    real = [one["index"] for one in samples if not one["padded"]]
    assert Counter(real) == dict.fromkeys(range(len(SIZES)), len(data) // 40)
