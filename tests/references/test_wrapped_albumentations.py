"""With wrap=True, Albumentations runs the transforms that we have no op for."""

import os
import pickle
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import ImageFont
from scenes import box_round, dataset, only, scene
from support import assert_same, noise, picture

from pixelmill import dataset as ds
from pixelmill import serialization
from pixelmill import transforms as T
from pixelmill.serialization import FormatError, from_albumentations
from pixelmill.serialization.importers.albumentations_ops import TRANSFORMS
from pixelmill.transforms.core.rng import Rng

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # or importing it asks the network for news
pytestmark = [pytest.mark.heavy, pytest.mark.filterwarnings("ignore:::albumentations")]
A = pytest.importorskip("albumentations")

NAMES = [
    name
    for name, cls in vars(A).items()
    if isinstance(cls, type) and issubclass(cls, A.BasicTransform)
    if cls.__module__ != A.BasicTransform.__module__ or name == "NoOp"
]
SIZED = "AtLeastOneBBoxRandomCrop CenterCrop CropNonEmptyMaskIfExists RandomCrop Resize"
ARGUMENTS = {
    **dict.fromkeys([*SIZED.split(), "RandomSizedBBoxSafeCrop"], (40, 48)),
    **dict.fromkeys(["CenterCrop3D", "RandomCrop3D", "PadIfNeeded3D"], ((3, 8, 8),)),
    **dict.fromkeys(["LongestMaxSize", "SmallestMaxSize", "CropAndPad"], (20,)),
    "ConstrainedCoarseDropout": ((1, 2), (0.2, 0.4), (0.2, 0.4), 0, None, 1, [50, 100]),
    "Crop": (2, 3, 50, 40),
    "GridElasticDeform": ((4, 4), 3),
    "Mosaic": ((2, 2), (64, 64), (48, 48)),
    "Pad3D": (2,),
    "RandomResizedCrop": ((40, 48),),
    "RandomSizedCrop": ((30, 50), (40, 48)),
    "XYMasking": ((1, 3), (1, 3), (4, 9), (4, 9)),
}
OTHER = picture(seed=3)
EXTRAS = {
    "FDA": {"fda_metadata": [OTHER]},
    "HistogramMatching": {"hm_metadata": [OTHER]},
    "Mosaic": {"mosaic_metadata": [{"image": OTHER, "mask": noise(60, 80)}] * 3},
    "OverlayElements": {"overlay_metadata": {"image": OTHER[:9, :9]}},
    "PixelDistributionAdaptation": {"pda_metadata": [OTHER]},
    "RandomCropNearBBox": {"cropping_bbox": [10, 10, 50, 40]},
    "TextImage": {"textimage_metadata": {"bbox": (0.1, 0.1, 0.9, 0.5), "text": "a b"}},
}


def wrapped(*steps, **settings):
    return from_albumentations(A.Compose(list(steps), **settings), wrap=True)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    font = Path(tmp_path_factory.mktemp("fonts"), "font.ttf")
    font.write_bytes(ImageFont.load_default().font_bytes)
    arguments = ARGUMENTS | {"TextImage": (str(font),)}

    def make(name):
        transform = getattr(A, name)(*arguments.get(name, ()))
        transform.p = 1
        return transform

    return make


def sample_for(name, seed=0):
    if name.endswith("3D") or name == "CubicSymmetry":
        return {"volume": noise(4, 12, 10, seed=seed), "mask3d": noise(4, 12, 10, seed=seed + 1)}
    image = picture(seed=seed) / np.float32(255) if name == "FromFloat" else picture(seed=seed)
    sample = {"image": image, "mask": scene(seed=seed)["mask"].astype(np.uint8)}
    return sample | EXTRAS.get(name, {})


def epoch(data, **settings):
    with ds.Loader(data, seed=5, **settings) as loader:
        return [{n: batch[n] for n in batch if not n.endswith("metadata")} for batch in loader]


def test_there_are_118():
    assert len(NAMES) == 118


@pytest.mark.parametrize("name", sorted(set(NAMES) - {"Lambda"}))
def test_every_transform_runs_alike_on_any_number_of_threads(name, made):
    pipeline = wrapped(made(name))
    assert serialization.loads(serialization.dumps(pipeline), wrap=True) == pipeline
    samples = [sample_for(name, seed) for seed in range(4)]
    if "image" in samples[0] and name != "Mosaic":
        for seed, sample in enumerate(samples):
            sample |= {n: v for n, v in scene(seed=seed).items() if n not in sample}
            sample["keypoints"] = sample["keypoints"][:, :1]
    data = ds.Wrap(samples).map(pipeline).batch(2, collate="list")
    assert_same(epoch(data, workers=3), epoch(data, workers=0))


@pytest.mark.parametrize("name", sorted(set(NAMES) - {"Lambda", *TRANSFORMS}))
def test_the_pixels_are_those_of_the_original_with_our_seed(name, made, monkeypatch):
    transform, sample = made(name), sample_for(name)
    pipeline = wrapped(transform)
    monkeypatch.setattr(Rng, "bits", lambda _: 77)
    result = pipeline(**sample)
    transform.set_random_state(np.random.default_rng(77), random.Random(77))
    expected = transform(**sample)
    for column in sample.keys() - EXTRAS.get(name, {}):
        assert_same(result[column], np.ascontiguousarray(expected[column]))


def test_processes_give_what_threads_give(made):
    names = [n for n in NAMES if n not in {*TRANSFORMS, *EXTRAS, "FromFloat", "Lambda"}]
    steps = [made(name) for name in names if "image" in sample_for(name)]
    pipeline = wrapped(A.SomeOf(steps, 1), A.Resize(32, 32))
    data = dataset(*[only(scene(), "mask", "boxes") | {"image": picture()}] * 150)
    data = data.map(pipeline).batch(10)
    expected = epoch(data, workers=1)
    assert_same(epoch(data, workers=2, processes=2), expected)
    assert len({image.tobytes() for batch in expected for image in batch["image"]}) > 100


MOVING = [
    A.AtLeastOneBBoxRandomCrop(40, 48),
    A.Affine(1.3, 0.1, rotate=90, balanced_scale=True, p=1),
    A.Affine(0.6, 0.2, balanced_scale=True, border_mode=4, p=1),
    A.GridElasticDeform((4, 4), 3, p=1),
    A.PiecewiseAffine(p=1),
    A.RandomCropFromBorders(0.3, 0.3, 0.3, 0.3),
    A.RandomGridShuffle((2, 2), p=1),
    A.RandomSizedCrop((30, 50), (70, 90)),
    A.SafeRotate(2, fill_mask=255, p=1),
    A.ThinPlateSpline((0.05, 0.1), p=1),
    A.TimeReverse(p=1),
]


@pytest.mark.parametrize("transform", MOVING, ids=lambda step: type(step).__name__)
def test_annotations_stay_on_their_objects(transform):
    pipeline, seen, errors = wrapped(transform), 0, []
    assert pipeline.ops[1].name == "Albumentations"
    for seed in range(10):
        sample = scene(seed=seed)
        centres = (sample["boxes"][:, :2] + sample["boxes"][:, 2:]) // 2 + 0.5
        sample["keypoints"] = np.insert(centres, 2, 2, 1)[:, None]
        result = pipeline(sample, seed=seed)
        assert (result["mask"].dtype, result["masks"].max(initial=1)) == (np.int32, 1)
        shown = result["mask"] != 255
        assert np.mean((result["image"][..., 0] == result["mask"])[shown]) > 0.75
        columns = (result[name] for name in ("boxes", "masks", "keypoints", "labels"))
        for box, mask, [(x, y, visible)], _ in zip(*columns, strict=True):
            if mask.sum() > 30:
                x0, y0, x1, y1 = np.maximum(np.add(box, [-1, -1, 2, 2]), 0).astype(int)
                assert mask[y0:y1, x0:x1].sum() > 0.85 * mask.sum()
                errors.append(np.abs(box - box_round(mask)).max())
            if visible:
                assert mask[min(int(y), len(mask) - 1), min(int(x), mask.shape[1] - 1)]
                seen += 1
    assert seen > 15
    # For some transforms, Albumentations draws each box a pixel too large, and loses slivers.
    assert np.quantile(errors, 0.75) < 2.1


@pytest.mark.parametrize("form", ["xy", "yx", "xyas"])
def test_the_formats_and_labels_of_albumentations(form):
    crop = A.Crop(20, 10, 90, 50, pad_if_needed=True, pad_position="top_left")
    turn = A.Rotate((20, 20), crop_border=True, p=1)
    chain = A.Compose(
        [A.HorizontalFlip(p=1), crop, A.Pad(3), A.Sequential([turn], p=1)],
        A.BboxParams("coco", ["names"], min_visibility=0.4),
        A.KeypointParams(form, ["parts"]),
    )
    boxes = [[2, 3, 12, 17], [20, 20, 30, 20], [50, 5, 20, 25], [60, 30, 19, 29]]
    points = noise(30, len(form), dtype=np.float32) * 59
    sample = {"image": picture(), "bboxes": boxes, "names": list("abcd")}
    sample |= {"keypoints": points, "parts": list(range(30))}
    result, expected = from_albumentations(chain, wrap=True)(**sample), chain(**sample)
    assert (result["names"], result["parts"]) == (expected["names"], expected["parts"])
    assert 0 < len(result["names"]) < 4
    assert 3 < len(result["parts"]) < 30
    for name in ("image", "bboxes", "keypoints"):
        np.testing.assert_allclose(result[name], expected[name], atol=1e-3)


@pytest.mark.parametrize("labels", [[7, 0], ["cat", "dog"]])
def test_holes_go_in_the_boxes_that_have_the_label(labels):
    holes = A.ConstrainedCoarseDropout(bbox_labels=labels[:1], p=1)
    pipeline = wrapped(holes, bbox_params=A.BboxParams("pascal_voc", ["kinds"]))
    sample = {"image": picture() | 1, "bboxes": [[1, 1, 30, 30], [40, 30, 70, 55]]}
    for kinds, start in ((labels, 1), (labels[::-1], 40)):
        columns = np.nonzero(pipeline(**sample, kinds=kinds)["image"] == 0)[1]
        assert start <= columns.min() <= columns.max() < start + 30


def test_a_fill_for_masks_is_kept_or_refused():
    pipeline, ones = wrapped(A.SafeRotate((30, 30), fill_mask=70_000, p=1)), np.ones((60, 80), int)
    assert set(pipeline(image=picture(), mask=ones)["mask"].flat) == {1, 70_000}
    with pytest.raises(T.SpecError, match="does not fit 'mask', which is uint8"):
        pipeline(image=picture(), mask=ones.astype(np.uint8))


def test_more_images_frames_and_tensors():
    steps = A.RandomGridShuffle(p=1), A.ToTensorV2(transpose_mask=True)
    pipeline = wrapped(*steps, additional_targets={"right": "image"})
    result = pipeline(image=picture(), right=picture(), mask=picture().astype(np.int64))
    assert result["image"].shape == (3, 60, 80)
    assert_same(result["right"], result["image"])
    assert_same(result["mask"], result["image"].astype(np.int64))
    first, second = wrapped(A.RandomSnow(p=1))(np.stack([picture()] * 2))
    assert_same(first, second)


@pytest.mark.parametrize("step", [A.RandomFog(p=1), A.RandomCropFromBorders()])
def test_the_contract_of_ops(step):
    op = wrapped(step).ops[1]
    T.check_op(op, scene())
    T.check_op(op, scene(count=0))
    assert_same(pickle.loads(pickle.dumps(op))(picture(), seed=1), op(picture(), seed=1))


def test_what_cannot_follow_is_refused():
    shuffle = wrapped(A.RandomGridShuffle(p=1))
    with pytest.raises(T.SpecError, match=r"\['outline'\] cannot follow RandomGridShuffle"):
        T.Pipeline([shuffle], roles={"outline": "polygons"})(image=picture(), outline=[])
    with pytest.raises(T.SpecError, match=r"cannot follow Mosaic\. Use combine"):
        wrapped(A.Mosaic(p=1))(only(scene(), "boxes"))
    with pytest.raises(T.SpecError, match="FDA needs the columns"):
        wrapped(A.FDA(p=1))(picture())
    with pytest.raises(T.SpecError, match="RandomGridShuffle, has no inverse"):
        shuffle.trace(picture()).invert(boxes=[[1, 2, 3, 4]])


def test_only_the_librarys_own_transforms_and_parameters_are_wrapped():
    steps = [
        ("os.system", {}),
        ("Lambda", {}),
        ("Embos", {}),
        ("Emboss", {"alpah": 1}),
        ("Emboss", {"alpha": 9}),
    ]
    nodes = [{"__class_fullname__": name, **params} for name, params in steps]
    with pytest.raises(FormatError) as caught:
        from_albumentations({"__class_fullname__": "Compose", "transforms": nodes}, wrap=True)
    causes = ["no code of yours"] * 2 + [
        "only the single transforms",
        "['alpah'] are unknown",
        "Albumentations refuses",
    ]
    for line, cause in zip(str(caught.value).splitlines(), causes, strict=True):
        assert cause in line


def test_a_file_imports_it_only_on_request(tmp_path):
    chain = A.Compose([A.Emboss(p=1)])
    A.save(chain, tmp_path / "theirs.json")
    serialization.save(from_albumentations(chain, wrap=True), tmp_path / "ours.json")
    code = """
import os, sys, pytest
from pixelmill import serialization
del os.environ["NO_ALBUMENTATIONS_UPDATE"]
requests = []
def refuse(event, _):
    if event in ("urllib.Request", "socket.getaddrinfo", "socket.connect"):
        requests.append(event)
        raise OSError(event)
sys.addaudithook(refuse)
for name in ("theirs.json", "ours.json"):
    with pytest.raises(serialization.FormatError, match="wrap=True"):
        serialization.load(name)
assert "albumentations" not in sys.modules
assert serialization.load("ours.json", wrap=True) == serialization.load("theirs.json", wrap=True)
assert not requests and "NO_ALBUMENTATIONS_UPDATE" not in os.environ
"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


def test_what_loads_does_not_depend_on_what_is_imported():
    pipeline, image = from_albumentations(A.Compose([A.Emboss(p=1)]), wrap=True), picture(20, 30)
    text = serialization.dumps(pipeline)
    assert serialization.loads(text, wrap=True) == pipeline
    with pytest.raises(serialization.FormatError, match="wrap=True"):
        serialization.loads(text)
    assert_same(pickle.loads(pickle.dumps(pipeline))(image, seed=1), pipeline(image, seed=1))
    T.check_op(pipeline, image)


def test_tiles_that_a_wrapped_step_has_moved_are_not_stitched():
    def stitched(step):
        (batch,) = dataset({"image": picture()}).tiles(40).map(wrapped(step)).batch(4).at_epoch(0)
        return T.Stitcher().add(batch, batch["image"][..., 0])

    with pytest.raises(T.SpecError, match="only a resize"):
        stitched(A.SafeRotate((90, 90), p=1))
    for step in (A.Resize(20, 20, area_for_downscale="image"), A.ChannelDropout(p=1)):
        assert stitched(step)[0]["logits"].shape == (60, 80)
