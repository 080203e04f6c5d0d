"""Imported transforms give torchvision's pixels."""

import numpy as np
import pytest
from PIL import Image
from support import SHARED, encode, needs_shared, noise, photos, picture

from pixelmill import serialization
from pixelmill import transforms as T
from pixelmill.serialization import FormatError, from_torchvision

pytestmark = [pytest.mark.heavy, pytest.mark.filterwarnings("ignore:The transform `ToTensor")]
torch = pytest.importorskip("torch")
torchvision = pytest.importorskip("torchvision")
v1 = torchvision.transforms
v2 = pytest.importorskip("torchvision.transforms.v2")
models, tv_tensors, Mode = torchvision.models, torchvision.tv_tensors, v1.InterpolationMode

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
both = pytest.mark.parametrize("v", [v1, v2], ids=["v1", "v2"])


def imported(transform):
    pipeline = from_torchvision(transform)
    assert serialization.loads(serialization.dumps(pipeline)) == pipeline
    return pipeline


def close(actual, expected, tolerance=1e-5):
    expected = np.asarray(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(actual.astype(float), expected, rtol=0, atol=tolerance)


@needs_shared
@pytest.mark.parametrize(
    ("weights", "step"),
    [
        (models.ResNet50_Weights.IMAGENET1K_V2, 1),
        (models.EfficientNet_B0_Weights.DEFAULT, 10),
        (models.ViT_B_16_Weights.IMAGENET1K_SWAG_E2E_V1, 10),
        (models.segmentation.FCN_ResNet50_Weights.DEFAULT, 10),
        (models.detection.FasterRCNN_ResNet50_FPN_Weights.DEFAULT, 10),
    ],
    ids=str,
)
def test_presets(weights, step):
    preset = weights.transforms()
    pipeline = imported(preset)
    assert from_torchvision(weights) == from_torchvision(weights.transforms) == pipeline
    odd = ["png_rgba.png", "png_palette_trns.png", "exif_6.jpg", "jpeg_grey.jpg"]
    for path in [*photos()[::step], *(SHARED / "odd-images" / name for name in odd)]:
        close(pipeline(path), preset(torchvision.datasets.folder.pil_loader(path)))


# Settings that leave nothing to chance.
FIXED = [
    lambda v: v.Resize(31),
    lambda v: v.Resize(31, max_size=35, interpolation=Mode.BICUBIC),
    lambda v: v.Resize((20, 90), interpolation=Image.Resampling.LANCZOS),
    lambda v: v.Resize(25, interpolation=Mode.NEAREST),
    lambda v: v.CenterCrop((31, 77)),
    lambda v: v.Pad((1, 2, 3, 4), fill=(9, 8, 7)),
    lambda v: v.Pad(5, padding_mode="symmetric"),
    lambda v: v.RandomCrop((45 + 6, 62 + 4), padding=(1, 2, 3, 4), fill=7),
    lambda v: v.RandomCrop((45 + 4, 62 + 2), padding=(1, 2), padding_mode="reflect"),
    lambda v: v.RandomResizedCrop(20, (1, 1), (62 / 45, 62 / 45)),
    lambda v: v.RandomHorizontalFlip(1),
    lambda v: v.RandomVerticalFlip(1),
    lambda v: v.RandomRotation((30, 30), Mode.BILINEAR, expand=True, fill=50),
    lambda v: v.RandomAffine((10, 10), None, (1.25, 1.25), (5, 5, -8, -8), center=(10, 20)),
    lambda v: v.RandomPerspective(0, 0),
    lambda v: v.ColorJitter(brightness=(1.25, 1.25)),
    lambda v: v.ColorJitter(hue=(0.125, 0.125)),
    lambda v: v.Grayscale(),
    lambda v: v.Grayscale(3),
    lambda v: v.RandomGrayscale(1),
    lambda v: v.RandomInvert(1),
    lambda v: v.RandomPosterize(3, 1),
    lambda v: v.RandomSolarize(100, 1),
    lambda v: v.RandomAdjustSharpness(2, 1),
    lambda v: v.RandomAutocontrast(1),
    lambda v: v.RandomEqualize(1),
    lambda v: v.RandomApply([v.Grayscale(3), v.Resize(20)], 1),
    lambda v: v.RandomApply(torch.nn.ModuleList([v.Resize(20)]), 0),
    lambda v: v.RandomChoice([v.Resize(9), v.Compose([v.Pad(1), v.Resize(20)])], [0, 1]),
    lambda v: v.RandomOrder([v.RandomHorizontalFlip(1), v.RandomInvert(1)]),
    lambda v: v.PILToTensor(),
    lambda v: v.Compose([v.Grayscale(), v.ToTensor(), v.Normalize(0.1 * torch.ones(1), (0.3,))]),
    lambda v: v.Compose([v.ToTensor(), v.Normalize([-1.0], [2.0], inplace=True)]),
    lambda v: v.Compose(
        [v.PILToTensor(), v.ConvertImageDtype(torch.float), v.Normalize(MEAN, STD)]
    ),
    lambda v: v.Compose([v.ToTensor(), v.Resize(20, antialias=False)]),
    lambda v: v.Compose([v.ToTensor(), v.Resize(20)]),
    lambda v: v.Compose([v.ToTensor(), v.Resize((20, 100), Mode.NEAREST)]),
    lambda v: v.Compose([v.ToTensor(), v.GaussianBlur((3, 7), 1.5)]),
]


@both
@pytest.mark.parametrize("make", FIXED)
def test_pixels(v, make):
    transform, array = make(v), picture(45, 62)
    pipeline, expected = imported(transform), transform(Image.fromarray(array))
    for form in (array, Image.fromarray(array), encode(array, "PNG")):
        result = pipeline(form)
        close(result[..., 0] if result.shape[-1] == 1 else result, expected)


@both
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("AugMix", {"severity": 5, "all_ops": False}),
        ("AutoAugment", {"policy": v1.AutoAugmentPolicy.SVHN}),
        ("RandAugment", {"num_ops": 3, "fill": 9}),
        ("TrivialAugmentWide", {"interpolation": Mode.BILINEAR}),
        ("ElasticTransform", {"alpha": [9.0, 8.0], "sigma": [2.0, 3.0], "fill": [0.0]}),
        ("RandomErasing", {"p": 0.2, "value": "random"}),
        ("RandomPerspective", {"distortion_scale": 0.2}),
        ("FiveCrop", {"size": (8, 9)}),
        ("TenCrop", {"size": (8, 9), "vertical_flip": True}),
    ],
)
def test_settings_of_both_versions_carry_over(v, name, options):
    assert imported(getattr(v, name)(**options)).ops[-1] == getattr(T, name)(**options)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("GaussianNoise", {"sigma": 0.3}),
        ("JPEG", {"quality": (5, 50)}),
        ("RGB", {}),
        ("RandomChannelPermutation", {}),
        ("RandomPhotometricDistort", {"p": 0.2}),
        ("RandomResize", {"min_size": 5, "max_size": 9}),
        ("RandomShortestSize", {"min_size": (5, 6), "max_size": 9}),
        ("ScaleJitter", {"target_size": (5, 9)}),
        ("RandomZoomOut", {"fill": 3}),
        ("RandomIoUCrop", {"sampler_options": [0.5], "trials": 9}),
        ("SanitizeBoundingBoxes", {"min_size": 3}),
        ("ConvertBoundingBoxFormat", {"format": tv_tensors.BoundingBoxFormat.CXCYWH}),
        ("MixUp", {"alpha": 0.2, "num_classes": 4}),
        ("ToDtype", {"dtype": torch.float16, "scale": True}),
    ],
)
def test_settings_of_v2_carry_over(name, options):
    assert imported(getattr(v2, name)(**options)).ops[-1] == getattr(T, name)(**options)


@both
def test_grey_images_and_float_arrays_stay_as_they_are(v):
    transform = v.Compose([v.ToTensor(), v.Normalize((0.1307,), (0.3081,))])
    for image in (Image.fromarray(noise(28, 28)), noise(9, 8, 5, dtype=np.float32)):
        close(imported(transform)(image), transform(image))
    from_array = v.Compose([v.ToPILImage(), v.Resize(20), v.ToTensor()])
    close(imported(from_array)(picture()), from_array(picture()))


def test_chains_that_start_from_tensors():
    floats = noise(3, 9, 8, dtype=np.float32)
    transform = torch.nn.Sequential(v1.CenterCrop(5), v1.Normalize(MEAN, STD))
    close(imported(transform)(floats), transform(torch.from_numpy(floats)))
    steps = [v2.CenterCrop(20), v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD)]
    expected = v2.Compose(steps)(torch.from_numpy(picture()).permute(2, 0, 1))
    close(imported(steps)(encode(picture(), "PNG")), expected)
    close(imported(steps)(picture().transpose(2, 0, 1)), expected)


def test_resizing_a_tensor_of_bytes_is_within_a_level():
    transform = v2.Compose([v2.ToImage(), v2.Resize(31), v2.ToPureTensor()])
    close(imported(transform)(picture()), transform(picture()), 1)


def test_a_fill_for_each_kind():
    transform = v2.Pad(2, fill={tv_tensors.Image: (1, 2, 3), tv_tensors.Mask: 255, "others": 0})
    image, mask = picture(), noise(60, 80) // 64
    expected = transform(v2.functional.to_image(image), tv_tensors.Mask(mask))
    result = imported(transform)(image=image, mask=mask)
    close(result["image"], expected[0].permute(1, 2, 0))
    close(result["mask"], expected[1])


def test_a_cast_without_a_conversion_means_tensors():
    steps = [v2.RandomHorizontalFlip(1), v2.ToDtype(torch.float, scale=True), v2.ToPureTensor()]
    tensor = torch.from_numpy(picture()).permute(2, 0, 1)
    for form in (tensor.numpy(), encode(picture(), "PNG")):
        close(imported(steps)(form), v2.Compose(steps)(tensor))


def test_clamping_boxes():
    boxes = np.array([[-5, 3, 20, 70], [70, -1, 90, 9]], np.float32)
    clamp = v2.ClampBoundingBoxes()
    expected = clamp(tv_tensors.BoundingBoxes(boxes, format="xyxy", canvas_size=(60, 80)))
    result = imported(clamp)(image=picture(), boxes=boxes)
    close(result["boxes"], expected)
    close(result["image"], picture())


def timms(size=32, **options):
    return pytest.importorskip("timm").data.create_transform(size, **options)


@pytest.mark.parametrize("size", [32, (3, 24, 40)])
@pytest.mark.parametrize("mode", ["center", "squash", "border"])
def test_timms_evaluation(size, mode):
    transform = timms(size, crop_mode=mode, interpolation="bicubic")
    for array in (picture(), picture(91, 30)):
        close(imported(transform)(array), transform(Image.fromarray(array)))


@pytest.mark.parametrize(
    ("config", "interpolation"),
    [
        ("rand-m9-mstd0.5-inc1", "bicubic"),
        ("rand-m15-n4-mmax20-p0.75", "random"),
        ("rand-mstd101", "bilinear"),
        ("rand-m7-tweights", "bilinear"),
        ("rand-n1-p1-t3a", "random"),
        ("rand-n3-t3aw", "bicubic"),
    ],
)
def test_timms_training(config, interpolation):
    options = {"auto_augment": config, "re_prob": 0.25, "re_mode": "pixel"}
    pipeline = imported(timms(is_training=True, interpolation=interpolation, **options))
    assert pipeline(picture()).shape == (3, 32, 32)
    policy, erasing = pipeline.ops[3], pipeline.ops[-1]
    # timm fills with ImageNet's mean colour.
    by_hand = T.TimmRandAugment(config, interpolation=interpolation, fill=(124, 116, 104))
    for seed in range(20):
        close(policy(picture(), seed=seed), by_hand(picture(), seed=seed), 0)
    assert (erasing.p, erasing.scale, erasing.value) == (0.25, (0.02, 1 / 3), "random")
    assert erasing.ratio == pytest.approx((0.3, 1 / 0.3))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"re_prob": 0.5, "re_num_splits": 2}, "RandomErasing: num_splits=2"),
        ({"re_prob": 0.5, "re_mode": "rand"}, "RandomErasing: mode='rand'"),
    ],
)
def test_what_is_refused_of_timms_training(options, message):
    with pytest.raises(FormatError, match=message):
        from_torchvision(timms(is_training=True, **options))


def test_a_slip_in_units_is_kept_with_a_warning():
    transform = v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32), v2.Normalize(MEAN, STD)])
    with pytest.warns(UserWarning, match="check_ranges=False") as caught:
        pipeline = from_torchvision(transform)
    assert caught[0].filename == __file__
    close(pipeline(picture()), transform(picture()), 1e-3)


class Resize(v2.Resize):
    pass


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (v1.Lambda(abs), "Lambda: only torchvision's own"),
        (abs, "abs: only torchvision's own"),
        (Resize(8), r"\.Resize: only torchvision's own"),
        (v2.UniformTemporalSubsample(2), "UniformTemporalSubsample: this transform cannot"),
        (v2.SanitizeBoundingBoxes(labels_getter=abs), "SanitizeBoundingBoxes: labels_getter"),
        (v2.MixUp(labels_getter=abs), "MixUp: a labels_getter"),
        (v2.Pad(-1), "Pad: .*padding must be"),
    ],
)
def test_refusals_name_the_step(step, message):
    with pytest.raises(FormatError, match=rf"transforms\[1\]\.transforms\[0\]: .*{message}"):
        from_torchvision(v2.Compose([v2.Resize(8), v2.RandomApply([step])]))


def test_a_compose_without_its_list_is_refused():
    with pytest.raises(FormatError, match="Compose: transforms must be a list; got Resize"):
        from_torchvision(v1.Compose(v1.Resize(8)))
