"""Looking at data: `show`, summaries, slices, and pointers for torch's habits."""

import copy
import functools
import json
import pickle

import numpy as np
import pytest
from PIL import Image
from project import enter_project
from support import MEAN, STD, encode, picture

import pixelmill
from pixelmill import dataset as ds
from pixelmill import serialization
from pixelmill import transforms as T

# Dull, so that stretching it would show, and as long as a tile, so that it is not resampled.
DULL = (picture(160, 320, seed=3) // 4 + (60, 90, 120)).astype(np.uint8)
UNIT = [value / 255 for value in MEAN], [value / 255 for value in STD]


@pytest.fixture
def photos(tmp_path, monkeypatch):
    enter_project(tmp_path, monkeypatch)
    return ds.ImageFolder("photos")


def first_tile(sheet):
    return np.asarray(sheet)[8:168, 8:328]


def dull(count=2):
    return ds.Arrays(image=np.stack([DULL] * count), label=np.arange(count))


@pytest.mark.parametrize(
    "finish",
    [
        lambda data: data.map([T.Normalize(MEAN, STD), T.HWC2CHW()]),
        lambda data: data.map(T.ToTensor()).map(T.Normalize(*UNIT)),
        lambda data: data.map([T.Rescale(2 / 255, -1), T.TypeCast("float16")]),
        lambda data: data.map(T.NormalizePad(MEAN, STD)),
        lambda data: data.map(T.Normalize(MEAN, STD)).rename(image="pixel_values"),
        lambda data: data.map(T.Normalize(MEAN, STD)).map(T.Rescale(9), columns="label"),
        lambda data: data.map(T.Views({"one": T.ToTensor()})),
    ],
)
def test_show_undoes_normalisation(finish):
    data = finish(dull())
    batches = data.batch(2)
    for sheet in (
        pixelmill.show(data),
        pixelmill.show(data.shuffle().batch(2)),
        pixelmill.show(ds.Loader(batches)),
        pixelmill.show(data[0], like=data),
        pixelmill.show(batches[0], like=batches),
        pixelmill.show(batches[0], like=data),
    ):
        np.testing.assert_array_equal(first_tile(sheet), DULL)


def test_a_pipeline_can_be_the_like():
    pipeline = T.Pipeline([T.ToTensor(), T.Normalize(*UNIT)])
    np.testing.assert_array_equal(first_tile(pixelmill.show(pipeline(DULL), like=pipeline)), DULL)


def test_floats_that_never_were_bytes_are_stretched():
    data = ds.Arrays(image=np.float32([DULL]) / 255).map(T.Normalize(*UNIT))
    stretched = (DULL - DULL.min()) / np.ptp(DULL) * 255
    np.testing.assert_allclose(first_tile(pixelmill.show(data)), stretched, atol=0.51)


def test_without_like_values_are_stretched_and_the_layout_is_guessed():
    stretched = (DULL - DULL.min()) / np.ptp(DULL) * 255
    floats = np.float32(DULL) / 50 - 2
    chw = floats.transpose(2, 0, 1)
    for value in (floats, chw, chw[None], {"image": [chw]}, (chw[None], np.array([1])), [floats]):
        sheet = pixelmill.show(value)
        assert sheet.width == 336
        np.testing.assert_allclose(first_tile(sheet), stretched, atol=0.51)


def test_files_pillow_images_and_streams_are_drawn():
    file = encode(DULL, "PNG")
    stream = ds.Stream(lambda: iter([{"image": file}] * 3))
    for value in (file, {"image": file}, Image.fromarray(DULL), stream, stream.batch(2)):
        np.testing.assert_array_equal(first_tile(pixelmill.show(value)), DULL)


def test_a_batch_looks_as_its_dataset_does(photos):
    ops = [
        T.Decode(),
        T.Normalize(MEAN, STD),
        T.ConvertBoundingBoxFormat("cxcywh", normalized=True),
    ]
    source = ds.Coco("images", "coco.json", masks=False)
    data = source.map(ops).batch(12)
    assert pixelmill.show(data[0], like=data) == pixelmill.show(data)
    boxed, plain = (np.asarray(pixelmill.show(one))[8:248] for one in (data, source))
    np.testing.assert_array_equal(boxed, plain)
    batch = photos.batch(12)[0]
    assert pixelmill.show(batch, like=photos) == pixelmill.show(photos) != pixelmill.show(batch)
    assert pixelmill.show(batch, samples=2).width == 664


@pytest.mark.parametrize("on_error", ["skip", "replace"])
def test_a_loader_is_drawn_with_its_seed_and_on_error(on_error):
    files = ds.Arrays(image=[b"junk", *(encode(DULL + n, "PNG") for n in range(3))])
    data = files.shuffle().map([T.Decode(), T.RandomResizedCrop((160, 320))]).batch(4)
    loader = ds.Loader(data, seed=5, on_error=on_error)
    assert pixelmill.show(loader) == pixelmill.show(next(iter(loader)), like=loader)
    stream = ds.Stream(lambda: iter(files)).map(T.Decode())
    for data in (files, files.map(T.Decode()), files.map(T.Decode()).batch(1), stream):
        sheet = pixelmill.show(ds.Loader(data, on_error="skip"))
        np.testing.assert_array_equal(first_tile(sheet), DULL)


SQUARE = np.pad(np.ones((40, 40), np.uint8), ((20, 100), (20, 260)))


def drawn(name, role, value, *ops, **options):
    pipeline = T.Pipeline([T.Identity(), *ops], roles={name: role}, **options)
    return first_tile(pixelmill.show(ds.Wrap([{"image": DULL, name: value}]).map(pipeline)))


@pytest.mark.parametrize(
    ("role", "value", "ops"),
    [
        ("boxes", np.float32([[20, 20, 60, 60]]), []),
        ("boxes", np.float32([[20, 20, 60, 60]]), [T.ConvertBoundingBoxFormat("cxcywh")]),
        ("keypoints", np.float32([[[20, 20, 2]]]), []),
        ("masks", SQUARE[None], []),
        ("mask", SQUARE, []),
    ],
)
def test_a_column_is_drawn_by_its_role(role, value, ops):
    tile = drawn("other", role, value, *ops)
    assert (tile[20, 20] != DULL[20, 20]).any()
    np.testing.assert_array_equal(tile, drawn(role, role, value))


@pytest.mark.parametrize(
    "mask", [SQUARE[..., None], np.float32(SQUARE), np.float32(SQUARE) * 0.7, SQUARE * 255]
)
def test_masks_of_every_form_are_drawn(mask):
    np.testing.assert_array_equal((drawn("mask", "mask", mask) != DULL).any(2), SQUARE)


def test_what_marks_ignored_pixels_or_padding_is_not_drawn():
    np.testing.assert_array_equal(drawn("mask", "mask", SQUARE * 255, mask_fill=255), DULL)
    bordered = drawn("mask", "mask", np.where(SQUARE, SQUARE, 255))
    np.testing.assert_array_equal((bordered != DULL).any(2), SQUARE)
    np.testing.assert_array_equal(first_tile(pixelmill.show(dull().batch(2, collate="pad"))), DULL)


def test_flat_patches_are_not_drawn_as_an_image(photos):
    qwen = serialization.from_pretrained("Qwen/Qwen2.5-VL-3B-Instruct")
    with pytest.raises(T.SpecError, match="flat patches"):
        pixelmill.show(photos.map(qwen))


def test_a_batch_of_grey_images_is_no_image_of_many_channels():
    assert pixelmill.show({"image": np.zeros((8, 28, 28), np.uint8)}).width == 4 * 328 + 8
    bands = np.zeros((32, 32, 13), np.uint16)
    assert pixelmill.show(bands).width == pixelmill.show(ds.Arrays(image=[bands])).width == 336


@pytest.mark.parametrize(
    ("value", "options", "words"),
    [
        (T.Resize(8), {}, "use preview"),
        ([], {}, "no samples"),
        ({"label": 3}, {}, "none of the columns"),
        (DULL, {"like": "photos"}, "like must be"),
    ],
)
def test_show_says_what_it_takes(value, options, words):
    with pytest.raises(T.PixelmillError, match=words):
        pixelmill.show(value, **options)


def test_a_sample_prints_shapes_and_not_pixels():
    columns = {"file": bytes(5000), "image": DULL, "boxes": np.float32([[1, 2, 3.5, 4]])}
    sample = ds.Wrap([columns | {"words": ["a"] * 999, "text": "x" * 9999}])[0]
    lines = repr(sample).splitlines()
    assert lines[:4] == [
        "{'file': <5,000 bytes>,",
        f" 'image': <uint8 (160, 320, 3) in {DULL.min()}..{DULL.max()}>,",
        " 'boxes': <float32 (1, 4) [[1. , 2. , 3.5, 4. ]]>,",
        " 'words': ['a', 'a', 'a', ... 999 in all],",
    ]
    assert len(repr(sample)) < 400


def test_a_sample_is_still_a_dict():
    data = ds.Wrap([{"text": "a"}]).select("text")
    sample = data[0]
    assert isinstance(sample, dict)
    assert sample == {"text": "a"} == json.loads(json.dumps(sample))
    assert b"pixelmill" not in pickle.dumps(sample)
    for twin in (pickle.loads(pickle.dumps(sample)), copy.copy(sample), copy.deepcopy(sample)):
        assert (type(twin), twin) == (dict, sample)
    assert type(next(iter(data.batch(1)))) is type(next(iter(ds.Loader(data.batch(1))))) is dict
    assert type(next(iter(ds.Loader(data)))) is dict


def test_ops_print_as_they_are_typed():
    ops = [T.Decode(), T.RandomResizedCrop(224), T.Rescale(1 / 255), T.Normalize([0.5], [0.5])]
    pipeline = T.Pipeline([*ops, T.RandomApply([T.HorizontalFlip()], p=0.25)])
    assert str(pipeline).splitlines()[:3] == [
        "Pipeline([",
        "    Decode(),",
        "    RandomResizedCrop(size=224),",
    ]
    assert eval(repr(pipeline), dict(vars(T))) == eval(str(pipeline), dict(vars(T))) == pipeline
    assert len(repr(T.LinearTransformation(np.eye(192), np.zeros(192)))) < 400


def test_a_dataset_prints_its_steps_length_classes_and_columns(photos):
    data = photos.shuffle().map([T.Decode(), T.CenterCrop(32)]).batch(5)
    assert str(data).splitlines()[:8] == [
        "ImageFolder('photos')",
        "  .shuffle()",
        "  .map(Pipeline([Decode(), CenterCrop(size=32)]))",
        "  .batch(size=5)",
        "3 batches of up to 5, different in each epoch",
        "3 classes: 'bird', 'cat', 'dog'",
        "columns of a sample:",
        "  image  uint8 (32, 32, 3) HWC in 0..255",
    ]


def test_a_function_with_long_arguments_prints_short():
    function = functools.partial(lambda sample, weights: sample, weights=list(range(9999)))
    text = str(dull().map(function))
    assert "partial" in text
    assert len(text) < 500


def test_printing_a_dataset_runs_nothing_and_never_fails(photos, monkeypatch):
    assert "12 samples before filter()" in str(photos.filter(lambda sample: 1 / 0))
    share = photos.shard()
    assert "12 samples before shard()" in str(share)
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "4")
    assert len(share) == 3
    assert "cannot be read" in str(ds.ImageFolder("absent"))
    assert "no length" in str(ds.Stream(lambda: 1 / 0))
    for _ in range(40):
        photos = photos.take(5)
    assert str(photos).count("take") == 16


def test_slices_and_lists_choose_samples_as_numpy_does():
    numbers = np.arange(9)
    data = ds.Arrays(label=numbers)
    ends = (None, -20, -3, 0, 4, 20)
    slices = [slice(a, b, step) for a in ends for b in ends for step in (None, 2, -1)]
    for index in (*slices, [5, 3, -1], [], range(2, 4), np.array([3]), numbers % 2 == 0):
        assert [sample["label"] for sample in data[index]] == numbers[index].tolist()


@pytest.mark.parametrize(
    ("index", "kind", "words"),
    [
        ([0, 9], IndexError, "index 9 is out of range"),
        ([True, False], IndexError, "needs 9 values"),
        ([0.5], T.ParameterError, "whole numbers"),
        ("label", TypeError, r"select\(\)"),
        ((1, 2), TypeError, "a list of numbers"),
    ],
)
def test_a_bad_index_is_refused(index, kind, words):
    with pytest.raises(kind, match=words):
        ds.Arrays(label=np.arange(9))[index]


def test_sources_and_batch_answer_torchs_arguments(photos):
    with pytest.raises(TypeError, match=r"transform: write \.map"):
        ds.ImageFolder("photos", transform=T.Resize(8))
    with pytest.raises(T.ParameterError, match="drop_remainder=True"):
        photos.batch(4, drop_last=True)
    assert list(ds.Arrays(transform=[1])[0]) == ["transform"]


def test_a_loader_answers_torchs_arguments(photos):
    with pytest.raises(TypeError) as caught:
        ds.Loader(photos, batch_size=4, shuffle=True, num_workers=2)
    for advice in ("data.batch(n)", "data.shuffle()", "workers=n"):
        assert advice in str(caught.value)
    with pytest.raises(T.ParameterError, match=r"ds\.Wrap"):
        ds.Loader([{"label": 1}])
    with pytest.raises(AttributeError, match=r"len\(data\)"):
        ds.Loader(photos).dataset  # noqa: B018


def test_samples_of_loops_and_calls_print_short_too(photos):
    for sample in (next(iter(photos)), T.Decode()(photos[0])):
        assert len(repr(sample)) < 200


def test_a_pipeline_is_indexed_like_a_list():
    ops = [T.Decode(), T.Resize(8), T.HWC2CHW()]
    pipeline = T.Pipeline(ops, mask_fill=255)
    assert (pipeline[1], pipeline[-1], len(pipeline), list(pipeline)) == (ops[1], ops[2], 3, ops)
    assert pipeline[1:] == T.Pipeline(ops[1:], mask_fill=255)
    with pytest.raises(IndexError, match="3 ops"):
        pipeline[3]


def test_a_pipeline_is_still_one_thing():
    assert T.Pipeline([])
    options = [T.Pipeline([T.Invert()]), T.Pipeline([T.Resize(8), T.Invert()])]
    assert np.random.default_rng(0).choice(options) in options
    assert np.array(options).tolist() == options


@pytest.mark.parametrize(
    ("name", "advice"),
    [("dataset", "Keep the dataset"), ("batch_size", "data.batch"), ("num_workers", "stats")],
)
def test_a_data_loaders_attributes_get_a_pointer(name, advice):
    with pytest.raises(AttributeError, match=f"a Loader has no {name}.*{advice}"):
        getattr(ds.Loader(ds.Arrays(n=[1])), name)
