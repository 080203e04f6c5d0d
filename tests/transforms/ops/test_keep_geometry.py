"""`KeepGeometry` and `map_back`, against formulas, against pixels and against `trace`."""

import numpy as np
import pytest
from PIL import Image
from support import assert_same, encode, picture

from pixelmill import dataset as ds
from pixelmill import transforms as T

SIZES = [(40, 60), (57, 33), (48, 48), (35, 71), (40, 60)]
IMAGES = [picture(*size, seed=seed) for seed, size in enumerate(SIZES)]
KEEP = T.KeepGeometry()

UPRIGHT = [
    T.RandomHorizontalFlip(),
    T.RandomVerticalFlip(),
    T.RandomResizedCrop((30, 44), scale=(0.5, 1)),
    T.RandomCrop(28, pad_if_needed=True),
    T.RandomResize(30, 60),
    T.Pad((1, 2, 3, 4)),
    T.Letterbox(48, stride=16),
    T.ResizeToBucket(40 * 40, 8),
    T.RandomApply([T.Resize((31, 47)), T.HorizontalFlip()]),
    T.RandomChoice([T.CenterCrop(30), T.Resize(36), T.Identity()]),
    T.Schedule({0: T.Resize(33), 1: T.Resize(50)}),
]
WARPS = [
    T.RandomRotation(20),
    T.RandomRotate90(),
    T.RandomAffine(10, (0.1, 0.1), (0.9, 1.1), 5),
    T.RandomPerspective(0.2),
    T.RandAugment(),
]


def chain(seed, ops):
    rng = np.random.default_rng(seed)
    return [ops[number] for number in rng.integers(len(ops), size=rng.integers(1, 5))]


def first(data):
    return data.at_epoch(0)[0]


def test_the_columns_follow_from_the_steps():
    ops = [T.Resize((20, 120)), T.HorizontalFlip(), T.Crop((3, 10), (12, 50)), KEEP]
    sample = T.Pipeline(ops)(image=IMAGES[0])
    assert sample["source_size"].tolist() == [40, 60]
    assert sample["output_size"].tolist() == [12, 50]
    assert sample["crop_corner"].tolist() == [3, 10]
    assert sample["to_source"].tolist() == [[-0.5, 0, 55], [0, 2, 6], [0, 0, 1]]
    padded = T.Pipeline([T.Letterbox(120), KEEP])(image=IMAGES[0])
    assert padded["crop_corner"].tolist() == [-20, 0]


def test_the_source_is_the_upright_image():
    exif = Image.Exif()
    exif[0x112] = 6
    sample = T.Pipeline([T.Decode(), T.Resize(20), KEEP])(image=encode(IMAGES[0], exif=exif))
    assert sample["source_size"].tolist() == [60, 40]


@pytest.mark.parametrize("seed", range(20))
def test_predictions_come_back_as_trace_brings_them(seed):
    is_upright = seed % 2
    ops = chain(seed, UPRIGHT if is_upright else UPRIGHT + WARPS * 2)
    trace = T.Pipeline([*ops, KEEP]).trace(image=IMAGES[seed % 5], seed=seed)
    points = np.random.default_rng(seed).uniform(0, 25, (4, 2, 2))
    given = {"keypoints": points}
    if is_upright:  # `trace` takes a hull after each warp, and `map_back` a tighter one at the end
        given["boxes"] = np.sort(points, 1).reshape(4, 4)
    ours, theirs = T.map_back(trace.output, flip_pairs=[], **given), trace.invert(**given)
    for name in given:
        np.testing.assert_allclose(ours[name], theirs[name], atol=1e-3)


@pytest.mark.parametrize("seed", range(20))
def test_each_row_of_a_batch_leads_back_to_its_own_source(seed):
    points = [np.float32([[[10 + row, 12, 2], [20, 18 + row, 2]]]) for row in range(5)]
    ops = chain(seed, UPRIGHT + WARPS)
    data = ds.Arrays(image=IMAGES, keypoints=points)
    data = data.map(T.Pipeline(ops[:1], flip_pairs=[])).map([T.Identity(), *ops[1:]]).map(KEEP)
    batch = first(data.batch(5, collate="list"))
    assert batch["source_size"].tolist() == [list(size) for size in SIZES]
    assert batch["output_size"].tolist() == [list(image.shape[:2]) for image in batch["image"]]
    assert ("crop_corner" in batch) == ("crop_corner" in data.spec) == (not {*ops} & {*WARPS})
    for back, expected in zip(
        T.map_back(batch, keypoints=batch["keypoints"], flip_pairs=[]), points, strict=True
    ):
        np.testing.assert_allclose(back["keypoints"][..., :2], expected[..., :2], atol=1e-3)


def test_the_crop_corner_finds_the_output_in_the_mirrored_source():
    data = ds.Arrays(image=IMAGES).map([T.RandomCrop(20), T.HorizontalFlip(), KEEP]).batch(5)
    batch = first(data)
    for source, image, (top, left) in zip(
        IMAGES, batch["image"], batch["crop_corner"], strict=True
    ):
        assert_same(image, source[:, ::-1][top : top + 20, left : left + 20].copy())


def test_detrs_boxes_for_a_padded_batch_equal_those_of_trace():
    files = [encode(image) for image in IMAGES]
    ops = [T.Decode(), T.Resize(64, max_size=106), T.ToTensor()]
    batch = first(ds.Arrays(image=files).map([*ops, KEEP]).batch(5, collate="pad"))
    guesses = np.random.default_rng(0).uniform(0.05, 0.9, (5, 7, 4)).astype(np.float32)
    results = T.map_back(batch, boxes=guesses, box_format="cxcywh", normalized=True)
    for file, guess, result, (height, width) in zip(files, guesses, results, SIZES, strict=True):
        corners = np.hstack([guess[:, :2] - guess[:, 2:] / 2, guess[:, :2] + guess[:, 2:] / 2])
        trace = T.Pipeline(ops).trace(file)
        traced = trace.invert(boxes=corners * np.tile(trace.output.shape[:0:-1], 2))["boxes"]
        np.testing.assert_allclose(result["boxes"], traced, atol=1e-4)
        by_formula = corners.clip(0, 1) * [width, height, width, height]
        np.testing.assert_allclose(result["boxes"], by_formula, atol=1e-4)


@pytest.mark.parametrize(
    "ops",
    [
        [T.Letterbox(50)],
        [T.Resize(30), T.CenterCrop(24), T.HorizontalFlip()],
        [T.RandomResizedCrop(32)],
        [T.Rotate(90, expand=True)],
        [T.Rotate(20)],
    ],
)
def test_masks_come_back_as_trace_brings_them(ops):
    trace = T.Pipeline([*ops, KEEP]).trace(image=IMAGES[3], seed=1)
    mask = trace.output["image"][..., 0]
    given = {"mask": mask, "masks": np.stack([mask > 99, mask < 99])}
    ours, theirs = T.map_back(trace.output, flip_pairs=[], **given), trace.invert(**given)
    for name in given:
        assert_same(ours[name], theirs[name])


@pytest.mark.parametrize("place", ["before", "after"])
def test_masks_of_a_padded_batch_lose_the_padding(place):
    data = ds.Arrays(image=IMAGES, mask=[image[..., 0] for image in IMAGES]).map(T.HorizontalFlip())
    data = data.map(KEEP) if place == "before" else data
    data = data.batch(5, collate="pad")
    batch = first(data.map(KEEP) if place == "after" else data)
    for back, image in zip(T.map_back(batch, mask=batch["mask"]), IMAGES, strict=True):
        assert_same(back["mask"], image[..., 0].copy())


@pytest.mark.parametrize("op", [T.Letterbox(64), T.Letterbox(48), T.Rotate(10), T.Resize((32, 48))])
def test_logits_of_a_lower_resolution_are_resampled_bilinearly(op):
    sample = T.Pipeline([op, KEEP])(image=IMAGES[0])
    # A plane is what bilinear resampling keeps: each cell holds its centre's place in the source.
    y, x = (np.indices(sample["output_size"] // 4) + 0.5) * 4
    logits = np.tensordot(sample["to_source"][:2], [x, y, x * 0 + 1], 1)
    back = T.map_back(sample, logits=logits)["logits"]
    expected = np.indices(SIZES[0])[::-1] + 0.5
    np.testing.assert_allclose(back[:, 8:-8, 8:-8], expected[:, 8:-8, 8:-8], atol=1e-3)


def test_keypoints_of_a_mirror_image_change_places():
    sample = T.Pipeline([T.HorizontalFlip(), KEEP])(image=IMAGES[0])
    back = T.map_back(sample, keypoints=[[[1, 2, 0.5], [3, 4, 0.25]]], flip_pairs=[(0, 1)])
    assert back["keypoints"].tolist() == [[[57, 4, 0.25], [59, 2, 0.5]]]


@pytest.mark.parametrize("on_disk", [False, True])
@pytest.mark.parametrize("batched", [False, True])
def test_a_cache_keeps_what_came_before_it(on_disk, batched, tmp_path):
    data = ds.Arrays(image=IMAGES).map([T.Resize(30), T.CenterCrop(24)])
    data = data.batch(5) if batched else data

    def finished(data):
        data = data.map([T.RandomCrop(20), KEEP])
        return data if batched else data.batch(5)

    cached = finished(data.cache(directory=tmp_path if on_disk else None))
    for _ in range(2):
        assert first(cached)["source_size"].tolist() == [list(size) for size in SIZES]
        assert_same(first(cached)["to_source"], first(finished(data))["to_source"])


def test_geometry_passes_through_joins_and_named_columns():
    plain, names = ds.Arrays(image=IMAGES[:1]), ds.Arrays(name=["a"])
    halved = plain.map(T.Resize(20), columns="image")
    assert first(names.zip(halved).map(KEEP))["to_source"][0, 0] == 2
    assert first(plain.map(T.Resize(20), "image", "small").map(KEEP))["to_source"][0, 0] == 1
    both = halved.concat(plain.map(T.Rotate(5))).map(KEEP)
    assert "crop_corner" not in both.spec
    assert "crop_corner" not in first(both.batch(2, collate="list"))


@pytest.mark.parametrize(
    ("step", "name"),
    [
        (lambda data: data.combine(T.Mosaic(32), 4), "Mosaic"),
        (lambda data: data.map(T.RandomApply([T.ElasticTransform()])), "ElasticTransform"),
        (lambda data: data.map(T.FiveCrop(8)), "FiveCrop"),
        (lambda data: data.map(T.Resize(8), "image", "small").select("small"), "select"),
    ],
)
def test_steps_with_no_way_back_are_refused_when_the_chain_is_made(step, name):
    data = step(ds.Arrays(image=IMAGES))
    with pytest.raises(T.SpecError, match=f"{name}.* no matrix leads back"):
        data.map(KEEP)


@pytest.mark.parametrize(
    "step", [T.Lambda(lambda image: image[5:]), lambda sample: {"image": sample["image"][5:]}]
)
def test_code_that_resizes_unseen_is_refused(step):
    with pytest.raises(T.SpecError, match="changes the image's shape"):
        first(ds.Arrays(image=IMAGES).map(step).map(KEEP))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "pass boxes="),
        ({"boxes": np.zeros((4, 1, 4))}, "an entry for each of the 5 images"),
        ({"boxes": np.zeros((5, 1, 6))}, r"\(N, 4\)"),
        ({"boxes": np.zeros((5, 1, 4)), "box_format": "yolo"}, "box_format"),
        ({"mask": np.zeros((5, 8, 8), int)}, "as logits="),
    ],
)
def test_predictions_that_do_not_fit_are_refused(given, message):
    batch = first(ds.Arrays(image=IMAGES).map([T.Letterbox(32), KEEP]).batch(5))
    with pytest.raises((T.SpecError, T.ParameterError), match=message):
        T.map_back(batch, **given)


def test_a_resize_after_the_columns_is_warned_of():
    sample = T.Pipeline([KEEP, T.Resize(20)])(image=IMAGES[0])
    with pytest.warns(UserWarning, match="KeepGeometry saw 40 x 60 pixels"):
        T.map_back(sample, boxes=[[0, 0, 1, 1]])


def test_a_batch_without_the_columns_says_what_to_add():
    with pytest.raises(T.SpecError, match=r"Add T.KeepGeometry\(\)"):
        T.map_back({"image": IMAGES}, boxes=[[]] * 5)


@pytest.mark.heavy
def test_tensors_come_back_as_torch_resamples_them():
    torch = pytest.importorskip("torch")
    ops = [T.Resize((32, 32)), T.ToTensor(), KEEP, T.ToTorch()]
    batch = first(ds.Arrays(image=IMAGES).map(ops).batch(5))
    logits = torch.rand(5, 3, 8, 8, dtype=torch.bfloat16, requires_grad=True)
    for back, own, size in zip(T.map_back(batch, logits=logits), logits, SIZES, strict=True):
        expected = torch.nn.functional.interpolate(own[None].float(), size, mode="bilinear")
        np.testing.assert_allclose(back["logits"], expected[0].detach(), atol=1e-5)


@pytest.mark.parametrize(
    ("collate", "sizes"),
    [
        ("list", [(48, 64), (64, 32)]),
        ("pad", [(48, 64), (64, 32)]),
        ("pad", [(64, 64), (16, 16)]),  # the second has the size of the logits
    ],
)
def test_coarse_logits_cover_what_the_model_saw(collate, sizes):
    images = [np.zeros((*size, 1), np.uint8) for size in sizes]
    for image in images:
        image[:, image.shape[1] // 2 :] = 1
    batch = ds.Arrays(image=images).map(KEEP).batch(2, collate=collate)[0]
    logits = [image[None, ::4, ::4, 0] for image in batch["image"]]
    for image, result in zip(images, T.map_back(batch, logits=logits), strict=True):
        assert_same(result["logits"][0] > 0.5, image[..., 0] == 1)


def test_logits_are_placed_when_the_largest_image_is_left_out_or_none_is_padded():
    images = [np.zeros((*size, 1), np.uint8) for size in [(32, 32), (64, 48)]]
    images[0][:, 16:] = 1
    data = ds.Arrays(image=images).map(KEEP)
    rest = {name: column[:1] for name, column in data.batch(2, collate="pad")[0].items()}
    padded = T.map_back(rest, logits=rest["image"][:, None, ::4, ::4, 0])
    squares = np.stack([images[0][None, ::4, ::4, 0]] * 2)
    listed = T.map_back(data.batch(2, collate="list")[0], logits=squares)
    for results in padded, listed:
        assert_same(results[0]["logits"][0] > 0.5, images[0][..., 0] == 1)


def test_mirrored_keypoints_without_pairs_are_warned_of():
    sample = T.Pipeline([T.HorizontalFlip(), KEEP])(image=IMAGES[0])
    with pytest.warns(UserWarning, match="map_back: some images were mirrored.*flip_pairs"):
        T.map_back(sample, keypoints=np.ones((1, 2, 2)))
