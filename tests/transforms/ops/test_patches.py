"""Patches, tiles and stacks of views hold the pixels that slicing and Pillow give."""

import io
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from processor_configs import PUBLISHED, SMALL, save
from support import assert_same, encode, noise, picture

from pixelmill import dataset as ds
from pixelmill import serialization
from pixelmill import transforms as T

FILES = [encode(picture(*size), "PNG") for size in [(60, 80), (150, 41), (50, 50)]]
PATCHES = T.Pipeline(
    [T.Decode(), T.ResizeToPatchBudget(8, max_pixels=4000), T.ToTensor(), T.CutPatches(8)]
)


def resized(image, height, width):
    return np.asarray(Image.fromarray(image).resize((width, height), Image.Resampling.BILINEAR))


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32"])
def test_a_patch_is_a_slice_of_the_image(channels, channels_last, dtype):
    image, cut = noise(12, 18, channels), {"merge": 2, "copies": 2, "channels_last": channels_last}
    result = T.Pipeline([T.ToDtype(dtype), T.CutPatches(3, **cut)])(image)
    corners = [(6 * y + 3 * i, 6 * x + 3 * j) for y, x, i, j in np.ndindex(2, 3, 2, 2)]
    pieces = np.array([[image[y : y + 3, x : x + 3]] * 2 for y, x in corners], dtype)
    pieces = pieces if channels_last else pieces.transpose(0, 4, 1, 2, 3)
    assert_same(result, {"patches": pieces.reshape(24, -1), "grid": np.int64([4, 6])})


def test_padded_patches_have_a_mask():
    result = T.CutPatches(2, pad_to=8)(noise(4, 6, 3))
    assert result["patch_mask"].tolist() == [1] * 6 + [0] * 2
    assert result["patches"][:6].any()
    assert not result["patches"][6:].any()


@pytest.mark.parametrize(
    ("op", "message"),
    [
        (T.CutPatches(4), "6 x 8 image has sides that are no multiples of 4"),
        (T.CutPatches(2, pad_to=5), "12 patches, more than pad_to=5"),
        (T.CutTiles(4), r"sizes \[\(2, 4\), \(4, 4\)\]"),
        (T.ResizeToPatchBudget(2, max_patches=4, max_ratio=1.2), "more than max_ratio=1.2"),
    ],
)
def test_a_size_that_cannot_be_cut_is_refused(op, message):
    with pytest.raises(T.SpecError, match=message):
        op(noise(6, 8, 3))


def test_a_budget_of_patches_is_used_and_kept():
    op = T.ResizeToPatchBudget(2, max_patches=60)
    for size in np.random.default_rng(0).integers(1, 3000, (200, 2)).tolist():
        rows, columns = (side // 2 for side in op.output_size(*size))
        assert rows * columns <= 60 < (rows + 1) * (columns + 1)


def test_tiles_are_slices_of_the_nearest_canvas():
    image = picture(30, 55)
    result = T.CutTiles(16, [(32, 16), (16, 32), (32, 32)], thumbnail="last")(image)
    tiles = [*np.split(resized(image, 16, 32), 2, axis=1), resized(image, 16, 16)]
    assert_same(result, {"image": np.stack(tiles), "grid": np.int64([1, 2])})


def test_a_batch_concatenates_patches_and_leaves_a_bad_file_out():
    singles = [PATCHES(file) for file in FILES]
    expected = {
        "patches": np.concatenate([single["patches"] for single in singles]),
        "grid": np.stack([single["grid"] for single in singles]),
    }
    assert_same(PATCHES.run_batch(FILES, workers=2), expected)
    assert_same(ds.Arrays(image=FILES).batch(3).map(PATCHES)[0], expected)
    renamed = ds.Arrays(image=FILES).map(PATCHES).rename(patches="x").batch(3)
    assert_same(renamed[0]["x"], expected["patches"])
    data = ds.Arrays(image=[FILES[0], FILES[1][:300], *FILES[1:]]).map(PATCHES).batch(4)
    (batch,) = ds.Loader(data, on_error="skip")
    assert_same(batch, expected)


def test_patches_are_counted_from_the_header_alone(tmp_path):
    (path := tmp_path / "photo.jpg").write_bytes(file := encode(picture(150, 41)))
    count = len(PATCHES(file)["patches"])
    for image in (
        file,
        file[:700],
        path,
        Image.open(io.BytesIO(file)),
        picture(150, 41),
        (150, 41),
    ):
        assert T.count_patches(PATCHES, image) == count
    with pytest.raises(T.DataError):
        T.count_patches(PATCHES, b"no image")


@pytest.mark.parametrize(("exif", "count"), [(False, 2), (True, 3)])
def test_the_count_follows_the_orientation(exif, count):
    tags = Image.Exif()
    tags[0x0112] = 6
    file = encode(picture(20, 50), exif=tags)
    pipeline = T.Pipeline([T.Decode(exif=exif), T.CutTiles(8, [(8, 16), (24, 8)])])
    assert len(pipeline(file)["image"]) == count
    assert T.count_patches(pipeline, file) == count
    assert T.count_patches(pipeline, Image.open(io.BytesIO(file))) == count


def test_a_pipeline_that_cuts_nothing_has_no_count(tmp_path):
    sam = serialization.from_pretrained(save(tmp_path, "Sam", SMALL["Sam"][0]))
    with pytest.raises(T.ParameterError, match="no CutPatches or CutTiles"):
        T.count_patches(sam, (10, 10))


@pytest.mark.parametrize("model", PUBLISHED)
def test_published_configs_import_and_are_saved(model, tmp_path):
    pipeline = serialization.from_pretrained(save(tmp_path, *PUBLISHED[model]))
    assert serialization.loads(serialization.dumps(pipeline)) == pipeline


@pytest.mark.parametrize(
    ("family", "overrides", "message"),
    [
        ("Qwen2VL", {"max_pixel": 9000}, r"\['max_pixel'\] are unknown"),
        ("Qwen2VL", {"patch_size": 0}, "patch_size must be a whole number"),
        ("GotOcr2", {"crop_to_patches": "no"}, "crop_to_patches must be true or false"),
        ("Owlv2", {"resample": 0}, "resample=0 cannot be carried over"),
        ("DINOv3ViT", {"do_rescale": False}, "do_rescale=False cannot be carried over"),
    ],
)
def test_a_setting_that_is_not_honoured_is_refused(family, overrides, message, tmp_path):
    with pytest.raises(serialization.FormatError, match=message):
        serialization.from_pretrained(save(tmp_path, family, {}), overrides=overrides)


def test_views_stack_crops_with_draws_of_their_own():
    rows, columns = np.indices((40, 50), np.uint8)
    image = np.dstack([rows, columns, rows])  # a crop's first pixel says where it was taken
    views = T.Views({"whole": T.Resize((8, 8)), "local": T.RandomCrop(6)}, counts={"local": 8})
    batch = ds.Arrays(image=[encode(image, "PNG")] * 3).map([T.Decode(), views]).batch(3)
    batch = batch.at_epoch(0)[0]
    assert (batch["whole"].shape, batch["local"].shape) == ((3, 8, 8, 3), (3, 8, 6, 6, 3))
    crops = batch["local"].reshape(24, 6, 6, 3)
    corners = [tuple(crop[0, 0, :2].tolist()) for crop in crops]
    assert len(set(corners)) > 20
    assert_same(crops, np.stack([image[y : y + 6, x : x + 6] for y, x in corners]))


@pytest.mark.parametrize("family", ["Qwen2VL", "Siglip2", "LlavaNext", "GotOcr2", "Mask2Former"])
def test_padding_tokens_leaves_a_processors_outputs_alone(family, tmp_path):
    pipeline = serialization.from_pretrained(save(tmp_path, family, SMALL[family][0]))
    data = ds.Arrays(image=FILES, ids=[np.arange(n) for n in (1, 3, 2)]).map(pipeline)
    ids = np.int64([[0, 9, 9], [0, 1, 2], [0, 1, 9]])
    assert_same(data.batch(3, collate="pad", fill=9)[0], pipeline.run_batch(FILES) | {"ids": ids})
    with pytest.raises(T.SpecError, match="fill names 'pixel_values'"):
        data.batch(3, collate="pad", fill={"pixel_values": 1})[0]


@pytest.mark.parametrize("collate", ["stack", "pad"])
def test_annotations_follow_a_processor_that_pads_its_batch(collate, tmp_path):
    settings = SMALL["Mask2Former"][0] | {"ignore_index": 255}
    pipeline = serialization.from_pretrained(save(tmp_path, "Mask2Former", settings))
    ones = [np.ones(T.Decode()(file).shape[:2], np.uint8) for file in FILES]
    data = ds.Arrays(image=FILES, mask=ones, masks=[one[None] for one in ones])
    batch = data.map([pipeline, T.KeepGeometry()]).batch(3, collate=collate)[0]
    assert_same(batch["mask"], np.where(batch["pixel_mask"], 1, 255).astype(np.uint8))
    assert_same(np.concatenate(batch["masks"]), batch["pixel_mask"].astype(np.uint8))
    assert_same([back["mask"] for back in T.map_back(batch, mask=batch["mask"])], ones)


@pytest.mark.parametrize(
    ("family", "key"), [("Qwen2VL", "image_grid_thw"), ("Sam", "pixel_values")]
)
def test_group_takes_an_imported_processor(family, key, tmp_path):
    settings = SMALL[family][0] | {"do_pad": False}
    pipeline = serialization.from_pretrained(save(tmp_path, family, settings))
    data = ds.Arrays(image=FILES * 2).group(pipeline, 2).map(pipeline).batch(2)
    assert len(data) == 3
    for batch in ds.Loader(data):
        assert_same(*batch[key])


@pytest.mark.parametrize("family", ["GotOcr2", "LlavaNext", "Gemma3", "Idefics3"])
def test_group_gives_a_run_one_number_of_tiles(family, tmp_path):
    pipeline = serialization.from_pretrained(save(tmp_path, family, SMALL[family][0]))
    counts = [len(pipeline(file)["pixel_values"]) for file in FILES] * 3
    data = ds.Arrays(image=FILES * 3, tiles=counts).group(pipeline, 2).batch(2)
    assert len(set(counts)) > 1
    assert len(data) == sum(-(-counts.count(count) // 2) for count in set(counts))
    assert all(len(set(batch["tiles"].tolist())) == 1 for batch in ds.Loader(data))


def test_a_size_in_overrides_replaces_the_files_limits_on_pixels(tmp_path):
    size = {"shortest_edge": 28 * 28, "longest_edge": 56 * 56}
    folder = save(tmp_path, *PUBLISHED["Qwen2-VL"])
    pipeline = serialization.from_pretrained(folder, overrides={"size": size})
    assert pipeline(noise(280, 280, 3))["image_grid_thw"].tolist() == [1, 4, 4]


def test_run_batch_fills_the_memory_of_a_dropped_result_and_of_no_other():
    first = PATCHES.run_batch(FILES * 4)["patches"]
    address, values = first.ctypes.data, first.copy()
    second = PATCHES.run_batch(FILES[::-1] * 4)["patches"]
    assert_same(first, values)
    del first
    decoy = np.empty_like(second)  # it would get the memory, had that been freed
    assert PATCHES.run_batch(FILES * 4)["patches"].ctypes.data == address != decoy.ctypes.data


def test_a_process_that_unpickles_knows_the_importers_ops():
    ops = T.Operation.class_registry.items()
    known = {name for name, op in ops if op.__module__.startswith("pixelmill.")}
    code = "from pixelmill import transforms as T; print(*T.Operation.class_registry)"
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, check=True, text=True
    )
    assert {"PanAndScan", "TimmMixup"} < known <= set(result.stdout.split())


def test_the_patches_of_a_second_image_do_not_overwrite_the_first(tmp_path):
    qwen = serialization.from_pretrained(save(tmp_path, *PUBLISHED["Qwen2-VL"]))
    first = ds.Arrays(chosen=FILES, rejected=FILES[::-1]).map(qwen, "chosen")
    with pytest.raises(T.SpecError, match=r"overwrite the columns .'pixel_values'"):
        first.map(qwen, "rejected")
    with pytest.raises(T.SpecError, match=r"overwrite the columns .'pixel_values'"):
        first.map(dict).map(qwen, "rejected")[0]  # where no spec tells
    both = first.rename(pixel_values="values", image_grid_thw="grid").map(qwen, "rejected")
    assert_same(both[0]["values"], both[2]["pixel_values"])


def test_the_first_decode_decides_the_count():
    (exif := Image.Exif())[274] = 6
    photo = encode(picture(16, 48), exif=exif)
    cut = T.Pipeline([T.Decode(exif=False), T.Pad((0, 0, 8, 0)), T.CutPatches(8)])
    assert T.count_patches(T.Pipeline([T.Decode(), cut]), photo) == (48 // 8) * (24 // 8)


def test_settings_for_video_are_passed_over(tmp_path):
    family, settings = PUBLISHED["SmolVLM"]
    plain = serialization.from_pretrained(save(tmp_path, family, settings))
    save(tmp_path, family, settings | {"video_sampling": {"fps": 1}})
    assert serialization.from_pretrained(tmp_path) == plain


def test_patches_are_joined_from_either_side_of_a_zip():
    photos, text = ds.Arrays(image=FILES).map(PATCHES), ds.Arrays(number=[1, 2, 3])
    left, right = (one.zip(other).batch(3)[0] for one, other in [(photos, text), (text, photos)])
    assert_same(dict(sorted(right.items())), dict(sorted(left.items())))
