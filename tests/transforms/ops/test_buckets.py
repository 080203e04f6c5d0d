"""Aspect buckets, letterboxes with a stride, and sizes that are known without pixels."""

import numpy as np
import pytest
from PIL import Image
from support import assert_same, needs_pillow_13, picture

from pixelmill import dataset as ds
from pixelmill import serialization
from pixelmill import transforms as T
from pixelmill.transforms.ops.sizes import output_sizes

SIZES = np.random.default_rng(0).integers(8, 120, (40, 2)).tolist()


def test_the_buckets_of_1024_squared_hold_those_that_sdxl_is_known_for():
    sizes = T.ResizeToBucket(1024 * 1024).sizes
    known = {(1024, 1024), (896, 1152), (832, 1216), (768, 1344), (640, 1536), (512, 2048)}
    assert known | {size[::-1] for size in known} <= set(sizes)
    assert np.ptp(sizes) == 2048 - 512
    for height, width in sizes:
        assert height % 64 == width % 64 == 0
        assert height * width <= 1024**2 < (height + 64) * (width + 64)


def test_the_sides_can_be_bounded():
    op = T.ResizeToBucket(64 * 64, 16, min_side=20, max_side=90)
    assert set(op.sizes) == {(80, 32), (80, 48), (64, 64), (48, 80), (32, 80)}


@needs_pillow_13
@pytest.mark.parametrize("crop", ["center", "random"])
def test_an_image_covers_the_nearest_bucket_and_is_cropped_to_it(crop):
    op = T.ResizeToBucket(48 * 48, 8, crop=crop)
    for seed, (height, width) in enumerate(SIZES):
        rows, columns = min(op.sizes, key=lambda size: abs(size[1] / size[0] - width / height))
        factor = max(rows / height, columns / width)
        image, size = (
            picture(height, width),
            (int(width * factor + 0.5), int(height * factor + 0.5)),
        )
        scaled = np.asarray(Image.fromarray(image).resize(size, Image.BILINEAR))
        trace = T.Pipeline([op]).trace(image, seed=seed)
        top, left = trace.steps[0].moves[1][:2]
        assert_same(trace.output, scaled[top : top + rows, left : left + columns])
        assert trace.output.shape == (rows, columns, 3)
        if crop == "center":
            assert (top, left) == ((size[1] - rows) // 2, (size[0] - columns) // 2)


def test_a_random_crop_reaches_every_place():
    op, ramp = T.ResizeToBucket(buckets=[(4, 4)]), np.tile(np.arange(7, dtype=np.uint8), (4, 1))
    assert {op(ramp, seed=seed)[0, 0] for seed in range(40)} == {0, 1, 2, 3}


@pytest.mark.parametrize("op", [T.ResizeToBucket(48 * 48, 8), T.Letterbox(48, stride=16)])
def test_a_batch_of_many_shapes_equals_its_samples(op):
    data = ds.Arrays(
        image=[picture(*size) for size in SIZES],
        mask=[picture(*size)[..., 0] for size in SIZES],
        boxes=[np.float32([[2, 2, width - 2, height - 2]]) for height, width in SIZES],
    ).map(op)
    (batch,) = data.batch(len(SIZES), collate="list").at_epoch(0)
    for row, sample in enumerate(data.at_epoch(0)):
        for name in ("image", "mask", "boxes"):
            assert_same(batch[name][row], sample[name])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "area must be a number of pixels"),
        ({"area": 1024}, r"at least step \* step = 4096"),
        ({"area": 512**2, "min_side": 576}, "min_side must be at most 512"),
        ({"area": 512**2, "max_side": 448}, "max_side must be at least 512"),
        ({"buckets": [(32, 64), (64, 128)]}, "of different shapes"),
    ],
)
def test_buckets_that_cannot_work_are_refused(arguments, message):
    with pytest.raises(T.ParameterError, match=message):
        T.ResizeToBucket(**arguments)


def test_a_letterbox_with_a_stride_pads_only_to_a_multiple():
    op, image = T.Letterbox(64, stride=16, fill=114), picture(70, 128)
    result = op(image=image, boxes=[[0, 0, 128, 70]])
    padding = (6, 7), (0, 0), (0, 0)
    assert_same(result["image"], np.pad(T.Resize((35, 64))(image), padding, constant_values=114))
    assert result["boxes"].tolist() == [[0, 6, 64, 41]]
    assert "stride" not in serialization.dumps(T.Letterbox(64))


class Halve(T.GeometricOp):
    def moves(self, height, width, rng):
        return [T.Scale(height // 2, width // 2)] if height > 60 else []


@pytest.mark.parametrize(
    "ops",
    [
        [T.Decode(), T.ResizeToBucket(48 * 48, 8), T.RandomHorizontalFlip(), T.ToTensor()],
        [T.RandomApply([T.ColorJitter(0.2), T.VerticalFlip()]), T.Letterbox(48, stride=16)],
        [T.RandAugment(), T.Resize(20, max_size=50), T.PadToSize(8, if_larger="multiple")],
        [T.RandomResize(10, 20), T.CenterCrop(9), T.Pad(2)],
        [T.ToTensor(), Halve(), T.Rotate(30, expand=True), T.RandomRotation(10)],
        [T.RandomChoice([T.Resize(20), T.Resize(20, interpolation="bicubic")])],
        [T.SlicePatches(2, 3)],
        [],
    ],
)
def test_output_sizes_are_those_of_the_results(ops):
    op = T.Pipeline(ops)
    shapes = [op.infer(T.Spec((*size, 3), "uint8")) for size in SIZES]
    assert [spec.shape for spec in shapes] == [op(picture(*size)).shape for size in SIZES]
    found = np.transpose(output_sizes(op, *np.transpose(SIZES)))
    assert found.tolist() == [[spec.height, spec.width] for spec in shapes]
    assert output_sizes(op, [], [])[0].shape == (0,)


@pytest.mark.parametrize(
    ("op", "message"),
    [
        (T.RandomResize(10, 20), "RandomResize: the size that it gives a 30 x 40 image is random"),
        (T.RandomApply([T.Resize(20)]), "RandomApply: .* is random"),
        (T.Lambda(np.flipud), "Lambda: does not say what size"),
        (T.Views({"a": T.Resize(8)}), "Views: does not say what size"),
    ],
)
def test_sizes_that_cannot_be_known_are_refused(op, message):
    with pytest.raises(T.SpecError, match=message):
        output_sizes(T.Pipeline([T.Decode(), op]), [30], [40])
