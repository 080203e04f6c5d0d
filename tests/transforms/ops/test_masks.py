"""RemapMask, and the fills of masks."""

import io

import numpy as np
import pytest
import tifffile
from PIL import Image
from scenes import dataset
from support import assert_same, noise

from pixelmill import dataset as ds
from pixelmill import serialization
from pixelmill import transforms as T

CLASSES = np.random.default_rng(0).integers(0, 3, (12, 16)).astype(np.uint8)
COLOURS = np.array([(0, 0, 0), (128, 64, 128), (128, 128, 64)], np.uint8)
BY_COLOUR = T.RemapMask({tuple(colour): number for number, colour in enumerate(COLOURS.tolist())})


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int64", "float32"])
def test_numbers_are_remapped_in_the_masks_dtype(dtype):
    sample = {"image": noise(12, 16, 3), "mask": CLASSES.astype(dtype)}
    out = T.RemapMask({2: 0, 0: 7}, default=255)(sample)
    assert_same(out, sample | {"mask": np.array([7, 255, 0], dtype)[CLASSES]})


def test_the_dtype_grows_for_classes_that_it_cannot_hold():
    assert_same(T.RemapMask({1: -1}, 300)(CLASSES), np.array([300, -1, 300], np.int32)[CLASSES])


def test_an_unlisted_value_is_named_with_its_place():
    mask = COLOURS[CLASSES]
    assert_same(BY_COLOUR(mask=mask)["mask"], CLASSES)
    mask[3, 5] = 128, 64, 127
    with pytest.raises(T.SpecError, match=r"holds \(128, 64, 127\), at x=5 and y=3.*default="):
        BY_COLOUR(mask=mask)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P"])
def test_files_in_colours_are_read_before_or_after_decode(mode, tmp_path):
    picture = Image.fromarray(2 - CLASSES)
    picture.putpalette(COLOURS[::-1].tobytes())
    for folder, image in (
        ("images", Image.fromarray(noise(12, 16, 3))),
        ("masks", picture.convert(mode)),
    ):
        (tmp_path / folder).mkdir()
        for name in "ab":
            image.save(tmp_path / folder / f"{name}.png")
    data = ds.MaskFolder(tmp_path / "images", tmp_path / "masks")
    flip = T.HorizontalFlip()
    for ops in (
        [T.Decode(), BY_COLOUR, flip],
        [BY_COLOUR, T.Decode(), flip],
        [T.Decode(), flip, BY_COLOUR],
    ):
        (batch,) = data.map(ops).batch(2)
        assert_same(batch["mask"], np.stack([CLASSES[:, ::-1]] * 2))


def in_colours(mode, format="PNG", **options):
    picture = Image.fromarray(2 - CLASSES)
    picture.putpalette(COLOURS[::-1].tobytes())
    picture.convert(mode).save(file := io.BytesIO(), format, **options)
    return file.getvalue()


@pytest.mark.parametrize("kind", ["P PNG", "RGB PNG", "P TIFF", "RGB TIFF"])
def test_tiles_in_colours_are_remapped_and_padded_with_the_fill(kind):
    file = in_colours(*kind.split())
    tiles = ds.Arrays(image=[file], mask=[file]).tiles((14, 8))
    halves = np.stack([CLASSES[:, :8], CLASSES[:, 8:]])[..., ::-1]
    decode, flip = T.Decode(), T.HorizontalFlip()
    for ops in ([decode, BY_COLOUR, flip], [BY_COLOUR, decode, flip], [decode, flip, BY_COLOUR]):
        chain = T.Pipeline(ops, mask_fill=255)
        (batch,) = tiles.map(chain).batch(2)
        assert_same(batch["mask"], np.pad(halves, ((0, 0), (0, 2), (0, 0)), constant_values=255))
        (batch,) = tiles.cache().map(chain).batch(2)  # which pads with black
        assert_same(batch["mask"], np.pad(halves, ((0, 0), (0, 2), (0, 0))))
    assert_same(tiles.map(BY_COLOUR)[1]["mask"][:12], CLASSES[:, 8:])


def test_colours_are_read_as_decode_says():
    (exif := Image.Exif())[274] = 3
    file = in_colours("RGB", exif=exif)
    for given in (file, Image.open(io.BytesIO(file))):
        sample = {"image": given, "mask": given}
        assert_same(T.Pipeline([T.Decode(exif=False), BY_COLOUR])(sample)["mask"], CLASSES)
        assert_same(T.Pipeline([T.Decode(), BY_COLOUR])(sample)["mask"], CLASSES[::-1, ::-1])
        with pytest.raises(T.SpecError, match=r"exif=False.*RemapMask after Decode"):
            T.Pipeline([BY_COLOUR, T.Decode(exif=False)])(sample)
    allowed = T.Pipeline([T.Decode(exif=False), BY_COLOUR], max_pixels=100)
    assert_same(allowed(image=file, mask=file)["mask"], CLASSES)


def test_a_pillow_mask_in_colours_needs_no_decode():
    mask = Image.open(io.BytesIO(in_colours("P")))
    out = T.Pipeline([T.HorizontalFlip(), BY_COLOUR])(image=noise(12, 16, 3), mask=mask)
    assert_same(out["mask"], CLASSES[:, ::-1])


def test_a_tiff_in_colours_is_read_by_windows():
    classes = np.tile(CLASSES, (8, 6))
    tifffile.imwrite(file := io.BytesIO(), COLOURS[classes], tile=(16, 16))
    chain = T.Pipeline(
        [T.Decode(max_pixels=400), T.Crop((5, 7), (20, 20)), BY_COLOUR], max_pixels=400
    )
    assert_same(chain(image=file.getvalue(), mask=file.getvalue())["mask"], classes[5:25, 7:27])


@pytest.mark.parametrize("mapping", [{}, {1: 0, (1, 2, 3): 1}, [(1, 0), (1, 2)], {(0, 0, 256): 1}])
def test_a_bad_mapping_is_refused(mapping):
    with pytest.raises(T.ParameterError, match="RemapMask: mapping"):
        T.RemapMask(mapping)


def depth_sample(width=4):
    ones = np.ones((2, width), np.uint8)
    return {"image": ones, "mask": ones, "depth": ones.astype(np.float32)}


def filled(*ops, mask_fill):
    return T.Pipeline(ops, roles={"depth": "mask"}, mask_fill=mask_fill)


def test_each_column_has_its_own_fill():
    chain = filled(T.Pad((1, 0, 0, 0)), mask_fill={"mask": 255, "depth": -1.5})
    assert serialization.loads(serialization.dumps(chain)) == chain
    (batch,) = dataset(depth_sample(1), depth_sample(2)).map(chain).batch(2, collate="pad")
    assert batch["mask"][0, 0].tolist() == [255, 1, 255]
    assert batch["depth"][0, 0].tolist() == [-1.5, 1, -1.5]


def test_a_fill_for_a_column_that_is_no_mask_is_refused():
    with pytest.raises(T.SpecError, match="mask_fill names 'dept'"):
        filled(T.Pad(1), mask_fill={"dept": 1})(depth_sample())


def test_a_steps_fill_holds_only_inside_it():
    left = T.Pad((1, 0, 0, 0))
    inner = T.RandomApply([T.WithMaskFill(left, {"depth": 7}), left], 1.0)
    chain = filled(left, T.WithMaskFill(inner, 0), left, mask_fill=9)
    for out in (chain(depth_sample(1)), chain.trace(depth_sample(1)).output):
        assert out["mask"][0].tolist() == [9, 0, 0, 9, 1]
        assert out["depth"][0].tolist() == [9, 0, 7, 9, 1]


def test_a_steps_fill_changes_no_draw():
    sample, turn = {"image": noise(12, 16, 3), "mask": CLASSES}, T.RandomRotation(90)
    wrapped = T.Pipeline([T.WithMaskFill(turn, 255), T.RandomCrop(11)])
    plain = T.Pipeline([turn, T.RandomCrop(11)], mask_fill=255)
    assert_same(wrapped.run_batch([sample] * 4, seed=3), plain.run_batch([sample] * 4, seed=3))
