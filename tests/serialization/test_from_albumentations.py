"""Albumentations files written by hand give what NumPy gives."""

import numpy as np
import pytest
from support import assert_same, encode, picture

from pixelmill import dataset as ds
from pixelmill import serialization
from pixelmill import transforms as T
from pixelmill.serialization import FormatError, from_albumentations, from_torchvision
from pixelmill.serialization.importers import albumentations


def node(name, *transforms, **params):
    return {"__class_fullname__": name, **params} | (
        {"transforms": transforms} if transforms else {}
    )


def imported(*transforms, **params):
    document = {"__version__": "2.0.8", "transform": node("Compose", *transforms, **params)}
    assert albumentations.recognises(document)
    pipeline = from_albumentations(document)
    assert serialization.loads(serialization.dumps(pipeline)) == pipeline
    return pipeline


FLIP, CROP = node("HorizontalFlip", p=1), node("Crop", x_min=10, y_min=5, x_max=50, y_max=45)


def test_files_and_arrays():
    normalize = node("Normalize", mean=0.5, std=[0.5, 0.25, 1])
    pipeline = imported(node("CenterCrop", height=9, width=13), FLIP, normalize, node("ToTensorV2"))
    expected = (picture()[25:34, 33:46][:, ::-1] / 255 - 0.5) / [0.5, 0.25, 1]
    for source in (picture(), picture().astype(np.float32), encode(picture(), "PNG")):
        np.testing.assert_allclose(pipeline(source), expected.transpose(2, 0, 1), atol=1e-6)


def test_chances():
    invert = node("InvertImg", p=0.25)
    either = node("OneOf", invert, node("VerticalFlip", p=0.75), p=0.5)
    old = node("albumentations.augmentations.transforms.InvertImg", always_apply=True, p=0.1)
    assert imported(node("HorizontalFlip"), invert, either, old).ops[1:] == (
        T.RandomHorizontalFlip(0.5),
        T.RandomApply([T.Invert()], 0.25),
        T.RandomApply([T.RandomChoice([T.Invert(), T.VerticalFlip()], [0.25, 0.75])], 0.5),
        T.Invert(),
    )


def test_boxes_keep_their_format_and_labels():
    boxes = {"format": "coco", "label_fields": ["names"], "min_visibility": 0.5}
    pipeline = imported(CROP, FLIP, bbox_params=boxes)
    result = pipeline(image=picture(), bboxes=[[0, 0, 12, 9], [8, 10, 10, 20]], names=["a", "b"])
    assert (result["bboxes"].tolist(), result["names"]) == ([[32, 5, 8, 20]], ["b"])
    assert_same(pipeline(picture()), picture()[5:45, 10:50][:, ::-1])


def test_keypoints_are_pixel_indices():
    pipeline = imported(CROP, FLIP, keypoint_params={"format": "yx", "label_fields": ["parts"]})
    result = pipeline(image=picture(), keypoints=[(1, 1), (7, 12)], parts=np.array([3, 4]))
    assert (result["keypoints"].tolist(), result["parts"].tolist()) == ([[2, 37]], [4])
    assert_same(result["image"][2, 37], picture()[7, 12])
    assert pipeline(image=picture(), keypoints=[], parts=[])["keypoints"].shape == (0, 2)
    with pytest.raises(T.SpecError, match="'parts' must have one entry for each of the 1"):
        pipeline(image=picture(), keypoints=[(1, 1)], parts=[])
    # Keypoints that belong to instances keep their own rules.
    instance = np.array([[[12, 7, 2]]], np.float32)
    assert pipeline(image=picture(), keypoints=instance)["keypoints"].tolist() == [[[38, 2, 2]]]


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (node("RandomFog"), "RandomFog: this transform cannot be carried over. Leave it out"),
        (node("AutoContrast"), r"add T\.AutoContrast by hand"),
        (node("Sharpen", method="gaussian"), "wrap round"),
        (node("mine.Resize", height=1, width=1), r"mine\.Resize: this transform cannot"),
        (node("Resize", height=8), "Resize: the parameter 'width' is missing"),
        (node("Resize", height=8, width=8, interpolation=7), "interpolation=7"),
        (node("InvertImg", strength=2), r"\['strength'\] are unknown"),
        (node("InvertImg", p=2), "p must be"),
        (node("Pad", padding="wide"), "padding must be"),
        (node("Pad", fill_mask=[9, 8]), "fill_mask must be"),
        (node("OneOf", FLIP, 3), r"transforms\[1\]: expected an object"),
        (node("Compose", FLIP, bbox_params={"format": "coco"}), "bbox_params"),
        (node("SomeOf", *[FLIP] * 20, n=10), "selections"),
    ],
)
def test_refusals_name_the_place(step, message):
    with pytest.raises(FormatError, match=rf"^transform\.transforms\[1\].*{message}"):
        imported(node("Pad"), step)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"bbox_params": {"format": "obb"}}, "bbox_params: format='obb'"),
        ({"keypoint_params": {"format": "xw"}}, "keypoint_params: format='xw'"),
        ({"additional_targets": {"more": "keypoints"}}, "additional_targets: more='keypoints'"),
    ],
)
def test_refused_targets(params, message):
    with pytest.raises(FormatError, match=message):
        imported(FLIP, **params)


@pytest.mark.parametrize("name", ["images", "volume", "mask3d"])
def test_stacks_that_would_not_move_are_warned_of(name):
    clip = np.stack([picture()] * 2)
    for given in (clip, list(clip)):
        with pytest.warns(UserWarning, match=rf"\['{name}'\] stay as they are.*as image="):
            imported(FLIP)(**{name: given}, masks=clip[..., 0])
    out = imported(FLIP)(image=clip, masks=clip[..., 0], **{name: ["a.jpg"]})
    assert_same([out["image"], out["masks"]], [clip[:, :, ::-1], clip[:, :, ::-1, 0]])


def test_a_second_list_of_boxes_is_warned_of_where_boxes_can_be_dropped():
    params = {"bbox_params": {"format": "pascal_voc"}, "additional_targets": {"more": "bboxes"}}
    out = imported(FLIP, **params)(image=picture(), bboxes=[[0, 0, 9, 9]], more=[[1, 2, 3, 4]])
    assert (out["bboxes"].tolist(), out["more"].tolist()) == ([[71, 0, 80, 9]], [[77, 2, 79, 4]])
    with pytest.warns(UserWarning, match=r"transforms\[1\]: Crop can drop boxes.*label_fields"):
        imported(FLIP, CROP, **params)
    params["bbox_params"]["min_area"] = 4
    with pytest.warns(UserWarning, match="bbox_params can drop boxes"):
        imported(FLIP, **params)


def test_a_refusal_lists_all_that_cannot_be_carried_over():
    choice = node("OneOf", node("RandomRain"), FLIP, node("Rotate", crop_border=True))
    with pytest.raises(FormatError) as caught:
        imported(node("RandomFog"), FLIP, choice, bbox_params={"format": "obb"})
    starts = [
        "transform.bbox_params: format='obb'",
        "transform.transforms[0]: RandomFog",
        "transform.transforms[2].transforms[0]: RandomRain",
        "transform.transforms[2].transforms[2]: Rotate: crop_border=True",
        "With wrap=True",
    ]
    for line, start in zip(str(caught.value).splitlines(), starts, strict=True):
        assert line.startswith(start)


def test_other_things_are_refused():
    assert not any(map(albumentations.recognises, [None, [], {"transform": 1}, {"op": "Resize"}]))
    with pytest.raises(FormatError, match=r"serialization\.load"):
        from_albumentations("saved.json")
    for thing in (None, "resnet50", abs, T.Resize(8)):
        with pytest.raises(FormatError, match="only torchvision's own"):
            from_torchvision(thing)


def test_a_state_of_the_first_release_fits_a_new_import():
    loader = ds.Loader(ds.Arrays(image=np.zeros((2, 4, 4, 3), np.uint8)).map(imported(FLIP)))
    loader.load_state_dict(
        {"epoch": 0, "position": 1, "seed": 0, "data": "39814c96467fe92ca991b870"}
    )
    assert len(list(loader)) == 1
