"""`pixelmill preview`. Images are 200 wide and high, so that a tile holds one unscaled."""

import numpy as np
import pytest
from PIL import Image
from support import MEAN, STD, assert_same, picture

import pixelmill
from pixelmill import dataset as ds
from pixelmill import serialization
from pixelmill import transforms as T
from pixelmill.cli import main

IMAGE = picture(200, 200)
ONE = ds.Arrays(image=[IMAGE])
NORMALIZE = T.Normalize(MEAN, STD)


def tiles(ops, data=ONE, **options):
    """The first row of a sheet."""
    sheet = np.asarray(pixelmill.preview(T.Pipeline(ops), data, **options))
    return [sheet[8:208, left : left + 200] for left in range(8, sheet.shape[1], 208)]


@pytest.mark.parametrize(
    "ops",
    [
        [NORMALIZE, T.HWC2CHW()],
        [T.ToTensor(), T.Normalize([0.5, 0.4, 0.3], [0.2, 0.3, 0.4])],
        [T.Views({"a": NORMALIZE, "b": T.ToTensor()})],
    ],
)
def test_normalisation_is_undone(ops):
    source, *results = tiles([T.HorizontalFlip(), *ops])
    assert_same(source, IMAGE)
    assert_same(results, [IMAGE[:, ::-1]] * len(getattr(ops[0], "views", [0])))


def test_16_bit_grey_is_shown_on_the_scale_of_its_source():
    grey = IMAGE[..., :1].copy()
    grey[0, :2, 0] = 0, 255
    data = ds.Arrays(image=[grey.astype(np.uint16) * 16])
    ops = [T.Normalize([2000], [900], bounded=False)]
    assert_same(tiles(ops, data), [grey.repeat(3, 2)] * 2)


def test_annotations_are_drawn_where_they_are_in_any_box_format():
    mask = np.zeros((200, 200), np.uint8)
    mask[150:, :50] = 1
    columns = {"boxes": [[20, 30, 80, 90]], "keypoints": [[[60, 120, 2]]], "mask": mask}
    data = ds.Arrays(image=[IMAGE * 0], **{name: [np.array(v)] for name, v in columns.items()})
    source, flipped = tiles([T.HorizontalFlip()], data)
    for y, x in ((60, 20), (120, 60), (170, 10)):
        assert source[y, x].any()
        assert flipped[y, 199 - x].any()
        assert not flipped[y, x].any()
    convert = T.ConvertBoundingBoxFormat("cxcywh", normalized=True)
    assert_same(tiles([T.HorizontalFlip(), convert], data)[1][40:80, :179], flipped[40:80, :179])


@pytest.mark.parametrize(
    ("role", "shapes"),
    [
        ("polygons", [[np.float32([[50, 20], [80, 50], [50, 80], [20, 50]])]]),
        ("rotated_boxes", np.float32([[50, 50, 42.4, 42.4, 45]])),
    ],
)
def test_outlines_are_drawn_by_their_role(role, shapes):
    data = ds.Arrays(image=[IMAGE * 0], shapes=[shapes]).map(T.Pipeline([], roles={"shapes": role}))
    source, flipped = tiles([T.HorizontalFlip()], data)
    assert source[35, 34].any()
    assert flipped[35, 165].any()
    assert not source[50, 50].any()
    assert not flipped[:, :100].any()


def test_an_instance_keeps_its_colour_when_another_is_dropped():
    boxes = np.float32([[0, 0, 4, 4], [100, 100, 180, 180]])
    data = ds.Arrays(image=[IMAGE * 0], boxes=[boxes], labels=[np.array([3, 4])])
    source, result = tiles([T.SanitizeBoundingBoxes(min_size=9)], data)
    assert source[0, 0].any()
    assert not result[0, 0].any()
    assert_same(result[100:, 100:], source[100:, 100:])


def test_a_sheet_too_large_for_its_format_is_refused(tmp_path):
    with pytest.raises(T.ParameterError, match="too large for WEBP"):
        pixelmill.preview(T.RandomCrop(8), ONE, tmp_path / "wide.webp", draws=80)


def test_there_is_a_tile_for_each_draw_crop_and_step():
    drawn = tiles([T.RandomResizedCrop(50)], draws=3)
    assert len({tile.tobytes() for tile in drawn}) == 4
    assert len(tiles([T.FiveCrop(50)])) == 6
    steps = tiles([T.RandomResizedCrop(50), T.Invert(), NORMALIZE], steps=True)
    assert_same(steps, [IMAGE, drawn[1], ~drawn[1], ~drawn[1]])


def test_batches_and_batch_ops():
    data = ds.Arrays(image=[IMAGE, ~IMAGE], label=[0, 1])
    mix = T.CutMix(num_classes=2)
    assert any((tile == ~IMAGE).all(2).any() for tile in tiles([mix], data)[1:])
    source, result = tiles([T.Invert()], data.batch(2).map(mix))
    assert_same(result, ~source)


def test_the_command_writes_the_sheet_once(folder, monkeypatch):
    monkeypatch.chdir(folder.parent)
    serialization.save(T.RandomCrop(32), "crop.json")
    line = ["preview", "crop.json", "photos", "--output", "new/grid.png"]
    assert [main(line), main(line), main([*line, "--force"])] == [0, 1, 0]
    sheet = pixelmill.preview("crop.json", "photos")
    assert_same(np.asarray(Image.open("new/grid.png")), np.asarray(sheet))
    assert sheet._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize("steps", [False, True])
def test_a_mask_file_in_colours_is_drawn_as_its_classes(steps, tmp_path):
    classes = np.zeros((200, 200), np.uint8)
    classes[50:90, :70] = 1
    Image.fromarray(classes[..., None] * np.uint8([128, 64, 9])).save(tmp_path / "mask.png")
    Image.fromarray(IMAGE).save(tmp_path / "image.png")
    files = ds.Arrays(image=[tmp_path / "image.png"], mask=[tmp_path / "mask.png"])
    remap = T.RemapMask({(0, 0, 0): 0, (128, 64, 9): 1})
    source, *_, result = tiles([T.Decode(), remap, T.HorizontalFlip()], files, steps=steps)
    expected = tiles([T.HorizontalFlip()], ds.Arrays(image=[IMAGE], mask=[classes]))
    assert_same([source, result], expected)
