"""The stage `tiles`, and `Stitcher`."""

import io
import pickle
import random
import tarfile
import zipfile

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image
from servers import web_server
from support import assert_same, noise

from pixelmill import dataset as ds
from pixelmill import serialization
from pixelmill import transforms as T

SIZES = [(40, 70), (16, 16), (9, 30)]


@pytest.fixture
def scenes(tmp_path):
    """A source of a TIFF and two PNGs with masks, and its images."""
    images = [noise(*size, 3, seed=n) for n, size in enumerate(SIZES)]
    for folder in ("images", "masks"):
        (tmp_path / folder).mkdir()
        for name, image in zip(("a.tif", "b.png", "c.png"), images, strict=True):
            pixels = image if folder == "images" else image[..., 0] % 5
            Image.fromarray(pixels).save(tmp_path / folder / name)
    return ds.MaskFolder(tmp_path / "images", tmp_path / "masks"), images


def in_memory(images, **columns):
    return ds.Wrap([{"image": image, **columns} for image in images])


def stitched(batches, model=lambda batch: batch["image"].transpose(0, 3, 1, 2), blend="linear"):
    stitcher = T.Stitcher(blend)
    found = [image for batch in batches for image in stitcher.add(batch, model(batch))]
    stitcher.finish()
    return [image["logits"] for image in sorted(found, key=lambda image: image["tile_of"])]


def test_the_last_windows_shift_inward_and_only_a_smaller_image_is_padded():
    tiles = list(in_memory([noise(10, 25, 3), noise(4, 10, 3)]).tiles((8, 10), overlap=(0, 2)))
    corners = [(0, 0), (0, 8), (0, 15), (2, 0), (2, 8), (2, 15), (0, 0)]
    assert [tile["tile_window"].tolist() for tile in tiles] == [[*at, 8, 10] for at in corners]
    assert [(tile["tile_of"], tile["tile_count"]) for tile in tiles] == [(0, 6)] * 6 + [(1, 1)]
    assert_same(tiles[-1]["image"], np.pad(noise(4, 10, 3), ((0, 4), (0, 0), (0, 0))))


@pytest.mark.parametrize("seed", range(25))
def test_tiles_stitched_together_give_the_image_back(seed):
    rng, dtype = random.Random(seed), ["float32", "uint8", "float64"][seed % 3]
    shapes = [(rng.randint(1, 40), rng.randint(1, 40), 2) for _ in range(3)]
    images = [np.random.default_rng(seed).uniform(0, 255, shape).astype(dtype) for shape in shapes]
    size = rng.randint(6, 24), rng.randint(6, 24)
    data = in_memory(images).tiles(size, [rng.randrange(side * 3 // 4) for side in size])
    data, ranks, batch = data.shuffle() if seed % 2 else data, rng.randint(1, 3), rng.randint(1, 9)
    loaders = [ds.Loader(data.shard(rank, ranks).batch(batch), workers=0) for rank in range(ranks)]
    batches = [batch for loader in loaders for batch in loader]
    results = stitched(batches, blend=rng.choice(["linear", "mean"]))
    assert_same(results, [image.transpose(2, 0, 1) for image in images])


@pytest.mark.parametrize("order", ["tiles first", "decode first", "as bytes"])
def test_files_are_cut_before_or_after_decode(scenes, order):
    source, images = scenes
    decode = T.Pipeline([T.Decode()], mask_fill=0 if order == "as bytes" else 255)
    data = {
        "tiles first": lambda: source.tiles(16, 4).map(decode),
        "decode first": lambda: source.map(decode).tiles(16, 4),
        "as bytes": lambda: source.tiles(16, 4).cache().map(dict).map(decode),
    }[order]()
    assert len(data) == 3 * 6 + 1 + 3
    for batch in ds.Loader(data.batch(5)):
        for row, (top, left, _, _) in enumerate(batch["tile_window"]):
            image = images[batch["index"][row]][top : top + 16, left : left + 16]
            below = 0, 16 - len(image)
            mask = np.pad(image[..., 0] % 5, (below, (0, 0)), constant_values=decode.mask_fill)
            assert_same(batch["image"][row], np.pad(image, (below, (0, 0), (0, 0))))
            assert_same(batch["mask"][row], mask)


@pytest.mark.parametrize("side", [4, 520])
@pytest.mark.parametrize("kind", ["RGB", "RGBA", "PGM", "white is zero", "palette mask"])
def test_a_cached_tile_keeps_its_values_and_its_colours(kind, side):
    values = np.random.default_rng(0).integers(0, 2**16, (side, side + 1, 4), np.uint16)
    file, name = io.BytesIO(), "image"
    if kind == "PGM":
        values = (values[..., :1] % 4).astype(np.uint8)
        file.write(b"P5 %d %d 3\n" % (side + 1, side) + values.tobytes())
        colours = values * 85
    elif kind == "white is zero":
        tifffile.imwrite(file, (values := values[..., :1] // 257 * 257)[..., 0], photometric=0)
        colours = 255 - values // 257
    elif kind == "palette mask":
        picture = Image.fromarray(values := (values[..., 0] % 2).astype(np.uint8))
        picture.putpalette([9, 9, 9, 7, 7, 7])
        picture.save(file, "PNG")
        colours, name = 9 - 2 * values[..., None], "mask"
    else:
        file.write(imagecodecs.png_encode(values := values[..., : len(kind)].copy(), level=0))
        colours = values[..., :3] >> 8  # as Pillow has them
    tiles = ds.Arrays(**{"image": [file.getvalue()], name: [file.getvalue()]}).tiles(side).cache()
    assert_same(tiles.map(T.Decode("unchanged"))[1][name], values[:, 1:])
    assert (tiles.map(T.Decode())[1]["image"] == colours[:, 1:]).all()
    if kind == "RGBA":
        alpha = values[..., 3:] >> 8
        blended = tiles.map(T.Decode(background=0))[1]["image"]
        assert (blended == np.rint(colours * (alpha / 255))[:, 1:]).all()


def test_annotations_go_to_their_tiles_and_boxes_map_back():
    Image.fromarray(noise(10, 20, 3)).save(file := io.BytesIO(), "PNG")
    boxes, points = (
        np.float32([[1, 2, 4, 5], [8, 1, 15, 6]]),
        np.float32([[[2, 3, 2]], [[12, 2, 2]]]),
    )
    source = in_memory([file.getvalue()], boxes=boxes, labels=np.array([3, 7]), keypoints=points)
    left, right = source.tiles(10).map([T.Decode(), T.KeepGeometry()])
    assert left["boxes"].tolist() == [[1, 2, 4, 5], [8, 1, 10, 6]]
    assert left["keypoints"][:, 0, 2].tolist() == [2, 0]
    assert (right["boxes"].tolist(), right["labels"].tolist()) == ([[0, 1, 5, 6]], [7])
    assert right["keypoints"].tolist() == [[[2, 2, 2]]]
    assert T.map_back(right, boxes=right["boxes"])["boxes"].tolist() == [[10, 1, 15, 6]]


@pytest.mark.heavy
def test_it_is_saved_resumed_and_run_in_processes(scenes, tmp_path):
    augment = [T.Decode(), T.RandomHorizontalFlip()]
    data = scenes[0].tiles(16, 4).shuffle().shard(1, 2).map(augment).batch(3)
    expected = list(ds.Loader(data))
    serialization.save(data, tmp_path / "data.json")
    assert serialization.load(tmp_path / "data.json") == data == pickle.loads(pickle.dumps(data))
    first = ds.Loader(data)
    next(iter(first))
    with ds.Loader(data, processes=1) as second:
        second.load_state_dict(first.state_dict())
        assert_same(list(second), expected[1:])


def test_a_bad_file_is_one_bad_sample(scenes, tmp_path):
    (tmp_path / "images" / "b.png").write_bytes(b"<html>")
    data = scenes[0].tiles(16).map(T.Decode()).batch(4)
    with pytest.raises(T.DataError, match=r"b\.png \(sample 1\).*HTML"):
        list(ds.Loader(data))
    for policy in ("skip", "replace"):
        batches = list(ds.Loader(data, on_error=policy))
        assert [image.shape for image in stitched(batches)] == [(3, 40, 70), (3, 9, 30)]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda data: data.tiles(8, 8), "overlap.*below the size"),
        (lambda data: data.tiles(8, 0.25), "overlap"),
        (lambda data: data.shuffle().tiles(8), "Put that shuffle after tiles"),
        (lambda data: data.shard(0, 2).tiles(8), "Put shard after tiles"),
        (lambda data: data.batch(2).tiles(8), "before batch"),
        (lambda data: data.select("path").tiles(8), "tiles: there is no 'image'"),
    ],
)
def test_chains_that_cannot_work_fail_early(scenes, make, message):
    with pytest.raises(ValueError, match=message):
        make(scenes[0])


def test_overlaps_are_blended():
    (batch,) = ds.Loader(in_memory([noise(4, 6, 1)]).tiles(4, 2).batch(2))
    logits = np.float16([0, 8]).reshape(2, 1, 1, 1) * np.ones((2, 2), np.float16)
    for blend, row in (("mean", [0, 0, 4, 4, 8, 8]), ("linear", [0, 0, 2, 6, 8, 8])):
        assert_same(stitched([batch], lambda _: logits, blend), [np.float32([[row] * 4])])
    classes = np.array([1, 9]).reshape(2, 1, 1) * np.ones((4, 4), int)
    assert_same(stitched([batch], lambda _: classes), [np.array([[1, 1, 1, 9, 9, 9]] * 4)])


def test_tiles_that_were_cut_up_joined_or_padded_are_marked():
    scene = ds.Arrays(image=[np.zeros((16, 16, 3), np.uint8)] * 2)
    tiles = scene.tiles(16)
    for data in (
        tiles.map(T.FiveCrop(8)),
        tiles.map(T.Views({"view": T.Resize(8)})),
        tiles.combine(T.Blend(1.0), 2).at_epoch(0),
    ):
        assert data[0]["tile_moved"]
    padded = tiles.take(1).concat(scene.tiles(8)).batch(2, collate="pad")[0]
    assert list(padded["tile_moved"]) == [False, True]


def test_the_stitcher_says_what_cannot_work(scenes):
    def first(*ops):
        return next(iter(ds.Loader(scenes[0].tiles(16).map([T.Decode(), *ops]).batch(2))))

    batch, logits, stitcher = first(T.Resize(8)), np.zeros((2, 5, 8, 8)), T.Stitcher()
    assert stitcher.add(batch, logits) == []
    for arguments, message in [
        ((batch, logits), r"a\.tif' at top 0 and left 0 already"),
        (({"image": logits}, logits), r"which tiles\(\) adds"),
        ((batch, logits[:1]), "each of the 2 images"),
        ((batch, np.zeros((2, 16, 16, 5))), "Put the classes first"),
        ((first(T.RandomVerticalFlip(1)), logits), "only a resize"),
        ((first(T.CenterCrop(8)), logits), "only a resize"),
    ]:
        with pytest.raises(T.SpecError, match=f"Stitcher: .*{message}"):
            stitcher.add(*arguments)
    with pytest.raises(T.SpecError, match=r"a\.tif', which has 2 of 15"):
        stitcher.finish()
    many = in_memory([noise(2, 4, 1)] * 20).tiles(2).shard(0, 2).batch(20)
    with pytest.warns(UserWarning, match="20 unfinished.*each rank whole images"):
        stitcher.add(many[0], np.zeros((20, 2, 2)))


@pytest.mark.heavy
def test_tensors_are_stitched(scenes):
    torch = pytest.importorskip("torch")
    data = scenes[0].tiles(16, 4).map([T.Decode(), T.ToTensor(), T.ToTorch()]).batch(4)
    one = torch.ones((), requires_grad=True)
    results = stitched(ds.Loader(data), lambda batch: (batch["image"] * 255 * one).bfloat16())
    assert_same(results, [image.transpose(2, 0, 1).astype("float32") for image in scenes[1]])


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """A folder with a tiled scene and a striped mask of 8 MB each, also in archives."""
    root, scene = tmp_path_factory.mktemp("large"), noise(2048, 2048, 2)
    for name, pixels, options in [
        ("images", scene, {"tile": (128, 128), "planarconfig": "contig"}),
        ("masks", scene[..., 0].astype("uint16"), {}),
    ]:
        (root / name).mkdir()
        tifffile.imwrite(root / name / "a.tif", pixels, photometric="minisblack", **options)
    for name, method in (("plain", zipfile.ZIP_STORED), ("packed", zipfile.ZIP_DEFLATED)):
        with zipfile.ZipFile(root / f"{name}.zip", "w", method, compresslevel=0) as archive:
            for folder in ("images", "masks"):
                archive.write(root / folder / "a.tif", f"{folder}/a.tif")
    with tarfile.open(root / "a.tar", "w") as archive:
        archive.add(root / "images" / "a.tif", "a.tif")
    (root / "list.csv").write_text("image,label\nimages/a.tif,0\n")
    return root, scene


@pytest.mark.parametrize("place", ["", "plain.zip/", "packed.zip/", "a.tar", "list.csv"])
def test_a_large_tiff_is_never_read_whole(large, place, monkeypatch):
    root, scene = large
    for kind in (T.codecs.file.File, ds.storage.StoredFile):
        monkeypatch.setattr(kind, "_content", lambda self: pytest.fail(f"read {self.path}"))
    if make := {"a.tar": ds.Tar, "list.csv": ds.Table}.get(place):
        source = make(root / place)
    else:
        monkeypatch.setattr(ds.sources.mask_files, "_MOST_PIXELS", 1)
        source = ds.MaskFolder(f"{root}/{place}images", f"{root}/{place}masks")
    batch = source.tiles(100).map(T.Decode("unchanged", max_pixels=10_000)).batch(2)[11]
    assert_same(batch["image"], np.stack([scene[100:200, 100:200], scene[100:200, 200:300]]))
    assert make or np.array_equal(batch["mask"], batch["image"][..., 0])


@pytest.mark.heavy
@pytest.mark.parametrize("place", ["list.csv", "plain.zip/images"])
def test_a_remote_tiff_is_fetched_by_ranges(large, place):
    pytest.importorskip("obstore")
    root, scene = large
    with web_server(root) as server:
        source = (ds.Table if place == "list.csv" else ds.ImageFolder)(f"{server.url}/{place}")
        data = source.tiles(100).subset([22, 23]).map(T.Decode("unchanged")).batch(2)
        (batch,) = ds.Loader(data)
        assert_same(batch["image"][1], scene[100:200, 200:300])
        assert sum(request.sent for request in server.seen) < scene.nbytes / 8


def test_coordinates_that_are_declared_only_after_tiles_give_a_warning():
    data = ds.Arrays(image=[np.zeros((20, 40), np.uint8)], ships=[np.float32([[30, 9, 6, 2, 0]])])
    declare = T.Pipeline([], roles={"ships": "rotated_boxes"})
    with pytest.warns(UserWarning, match=r"\['ships'\] had no role when tiles"):
        data.tiles(20).map(declare)
    assert data.map(declare).tiles(20).map(declare)[1]["ships"].tolist() == [[10, 9, 6, 2, 0]]


def test_a_cached_tiles_last_band_does_not_become_alpha():
    values = np.random.default_rng(0).integers(0, 255, (8, 8, 4), np.uint8)

    def cached(**options):
        tifffile.imwrite(file := io.BytesIO(), values, planarconfig="contig", **options)
        return ds.Arrays(image=[file.getvalue()]).tiles(8).cache()

    infrared = cached(photometric="rgb", extrasamples=["unspecified"])
    assert_same(infrared.map(T.Decode(background=255))[0]["image"], values[..., :3])
    bands = cached(photometric="minisblack")
    assert_same(bands.map(T.Decode("unchanged"))[0]["image"], values)
    with pytest.raises(T.DataError, match="cannot make RGB of 4 bands"):
        bands.map(T.Decode())[0]


def test_tiles_may_be_resized_to_another_proportion():
    scene = np.repeat(np.uint8([[0, 1]]), [16, 16], 1).repeat(8, 0)[..., None]
    batch = ds.Arrays(image=[scene]).tiles((8, 32)).map(T.Resize((16, 16))).batch(1)[0]
    (whole,) = T.Stitcher().add(batch, batch["image"][..., 0])
    assert_same(whole["logits"], scene[..., 0])
