"""Imported presets give the pixels of transformers (with its Pillow back end) and of timm."""

import json

import numpy as np
import pytest
from PIL import Image, ImageOps
from support import SHARED, encode, needs_shared, noise, photos, picture

from pixelmill import dataset as ds
from pixelmill import serialization
from pixelmill.cli import main
from pixelmill.serialization.importers import huggingface_defaults

pytestmark = pytest.mark.heavy
transformers = pytest.importorskip("transformers")
timm = pytest.importorskip("timm")
torch = pytest.importorskip("torch")

ODD = [
    *("png_rgba.png", "png_la.png", "webp_alpha.webp", "png_palette.png", "png_palette_trns.png"),
    *("png_palette_4bit.png", "bmp_palette.bmp", "gif_still.gif", "png_1bit.png", "png_grey.png"),
    *("jpeg_grey.jpg", "jpeg_cmyk.jpg", "exif_3.jpg", "exif_6.jpg", "exif_7.png", "exif_8.webp"),
    *("size_h1_w1.png", "size_h3_w3.jpg"),
]
SIZES = [(60, 80), (97, 41), (33, 200), (50, 50), (45, 61), (500, 375)]
FAMILIES = ["ViT", "DeiT", "Beit", "ConvNext", "Bit", "CLIP", "Siglip", "Detr", "Segformer"]
FAMILIES += ["Blip", "MobileNetV1", "MobileNetV2"]


def files(step):
    return [*photos()[::step], *(SHARED / "odd-images" / name for name in ODD)]


def run(processor, image):
    if not processor.do_convert_rgb:  # it would refuse alpha and palettes
        image = image.convert("RGB")
    return np.asarray(processor(image)["pixel_values"][0])


def close(actual, expected):
    np.testing.assert_allclose(actual, np.asarray(expected), rtol=0, atol=1e-5, strict=True)


def imported(source, **options):
    pipeline = serialization.from_pretrained(source, **options)
    assert serialization.loads(serialization.dumps(pipeline)) == pipeline
    return pipeline


def auto(source):
    return transformers.AutoImageProcessor.from_pretrained(source, backend="pil")


def same_on_pictures(folder, processor):
    pipeline = imported(folder)
    for size in SIZES:
        image = picture(*size)
        close(pipeline(image), run(processor, Image.fromarray(image)))


@needs_shared
@pytest.mark.parametrize(
    "name",
    [
        "microsoft/resnet-50",
        "google/vit-base-patch16-224",
        "facebook/dinov2-small",
        "facebook/detr-resnet-50",
    ],
)
def test_hub_processors(name):
    pipeline, processor = imported(name), auto(name)
    for path in files(5 if "detr" in name else 1):
        with Image.open(path) as image:
            expected = run(processor, image)
            close(pipeline(image), expected)
        close(pipeline(path.read_bytes()), expected)


@needs_shared
@pytest.mark.parametrize("family", FAMILIES)
def test_a_config_saved_by_the_processor_and_its_defaults(family, tmp_path):
    processor = getattr(transformers, f"{family}ImageProcessorPil")()
    processor.save_pretrained(tmp_path)
    pipeline = imported(tmp_path)
    for path in files(25):
        with Image.open(path) as image:
            close(pipeline(path), run(processor, image))
    bare = {"image_processor_type": f"{family}ImageProcessor"}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(bare))
    assert imported(tmp_path) == pipeline


@pytest.mark.parametrize(
    ("family", "config"),
    [
        *((family, {"size": 48}) for family in FAMILIES),
        *((family, {"size": 48, "do_center_crop": True, "crop_size": 37}) for family in FAMILIES),
        *(
            (f, {"do_resize": False, "do_pad": True, "pad_size": 510})
            for f in FAMILIES
            if f != "Detr"
        ),
        *(("ViT", {"size": [30, 50], "resample": number}) for number in range(6)),
        ("ViT", {"size": {"max_height": 70, "max_width": 90}}),
        ("ViT", {"size": 40, "default_to_square": False}),
        ("ViT", {"do_rescale": False, "do_normalize": False}),
        ("ViT", {"rescale_factor": 1 / 127.5, "image_mean": 1.0, "image_std": 1.0}),
        ("ViT", {"do_rescale": False, "image_mean": [127.5] * 3, "image_std": 128.0}),
        ("CLIP", {"size": 30, "crop_size": {"height": 37, "width": 44}}),
        ("CLIP", {"use_square_size": True, "size": 336}),
        ("ConvNext", {"size": 64, "crop_pct": 0.9}),
        ("Detr", {"size": 60, "max_size": 100}),
        ("Detr", {"size": {"shortest_edge": 64, "longest_edge": 64}}),
        ("Detr", {"size": {"shortest_edge": 90, "longest_edge": 64}}),
    ],
    ids=str,
)
def test_other_settings(family, config, tmp_path):
    config = {"feature_extractor_type": f"{family}FeatureExtractor", **config}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(config))
    kind = getattr(transformers, f"{family}ImageProcessorPil")
    same_on_pictures(tmp_path, kind.from_pretrained(tmp_path))


@pytest.mark.parametrize("family", ["MobileNetV2", "Segformer"])
@pytest.mark.parametrize("reduce", [False, True])
def test_masks(family, reduce, tmp_path):
    processor = getattr(transformers, f"{family}ImageProcessorPil")(do_reduce_labels=reduce)
    processor.save_pretrained(tmp_path)
    for size in [(61, 83), (97, 41), (501, 375)]:  # odd, so that no centre lies on a pixel's edge
        image, mask = picture(*size), noise(*size)
        expected = processor(Image.fromarray(image), Image.fromarray(mask))["labels"][0]
        np.testing.assert_array_equal(imported(tmp_path)(image=image, mask=mask)["mask"], expected)


def test_the_command_converts_a_name_on_the_hub(tmp_path):
    name, image = "google/vit-base-patch16-224", Image.fromarray(picture())
    assert main(["convert", name, "-o", str(tmp_path / "vit.json")]) == 0
    close(serialization.load(tmp_path / "vit.json")(image), run(auto(name), image))


def test_model_types_have_the_processors_that_transformers_gives_them():
    from transformers.models.auto.image_processing_auto import IMAGE_PROCESSOR_MAPPING_NAMES

    for family, kinds in huggingface_defaults.MODEL_TYPES.items():
        for kind in kinds.split():
            names = set(IMAGE_PROCESSOR_MAPPING_NAMES[kind].values())
            assert names - {f"{family}ImageProcessorPil"} == {f"{family}ImageProcessor"}


def test_every_blend_of_alpha_and_colour_keys(tmp_path):
    processor = transformers.CLIPImageProcessorPil(do_resize=False, do_center_crop=False)
    processor.save_pretrained(tmp_path)
    pipeline = imported(tmp_path)
    colour, alpha = np.indices((256, 256), np.uint8)
    rgba = np.dstack([colour, colour, 255 - colour, alpha])
    close(pipeline(rgba), run(processor, Image.fromarray(rgba)))
    keyed = tmp_path / "keyed.png"
    keyed.write_bytes(encode(noise(9, 9, 3) // 128, "PNG", transparency=(0, 1, 0)))
    with Image.open(keyed) as image:
        close(pipeline(keyed), run(processor, image))


@needs_shared
def test_exif_on_request():
    name, path = "microsoft/resnet-50", SHARED / "odd-images" / "exif_6.jpg"
    with Image.open(path) as image:
        close(imported(name, exif=True)(path), run(auto(name), ImageOps.exif_transpose(image)))


def test_a_padded_detr_batch():
    name, images = "facebook/detr-resnet-50", [picture(60, 80), picture(90, 50)]
    expected = auto(name)(images, return_tensors="np")
    batch = ds.Arrays(image=images).map(imported(name)).batch(2, collate="pad")[0]
    close(batch["image"], expected["pixel_values"])
    np.testing.assert_array_equal(batch["pixel_mask"], expected["pixel_mask"])


def timm_transform(model, **options):
    return timm.data.create_transform(**timm.data.resolve_model_data_config(model, **options))


@needs_shared
@pytest.mark.parametrize("name", ["resnet18.a1_in1k", "resnet50.a1_in1k"])
@pytest.mark.parametrize("test_size", [False, True])
def test_hub_timm_models(name, test_size):
    model = timm.create_model(f"hf-hub:timm/{name}")
    transform = timm_transform(model, use_test_size=test_size)
    pipeline = imported(f"timm/{name}", test_size=test_size)
    for path in files(10 if test_size else 1):
        with Image.open(path) as image:
            close(pipeline(path), transform(image.convert("RGB")))


@pytest.mark.parametrize("mode", ["center", "squash", "border"])
@pytest.mark.parametrize("size", [(3, 33, 33), (3, 32, 48), (1, 40, 24)])
@pytest.mark.parametrize("share", [0.875, 1.0, 1.15])
def test_timm_crop_modes(mode, size, share, tmp_path):
    config = {"input_size": size, "crop_mode": mode, "crop_pct": share, "interpolation": "bilinear"}
    config |= {"mean": [0.4, 0.5, 0.6][: size[0]], "std": [0.2] * size[0]}
    (tmp_path / "config.json").write_text(json.dumps({"pretrained_cfg": config}))
    pipeline, transform = imported(tmp_path), timm.data.create_transform(**config)
    for height, width in [*SIZES, *np.random.default_rng(0).integers(20, 70, (60, 2))]:
        image = Image.fromarray(noise(height, width, 3))
        close(pipeline(image), transform(image.convert("RGB" if size[0] == 3 else "L")))


@needs_shared
def test_resnet18_predicts_the_same_through_both_loaders():
    model = timm.create_model("hf-hub:timm/resnet18.a1_in1k", pretrained=True).eval()
    config = timm.data.resolve_model_data_config(model)
    source = timm.data.ImageDataset(str(SHARED / "photos"))
    theirs = timm.data.create_loader(
        source,
        batch_size=50,
        use_prefetcher=False,
        num_workers=0,
        persistent_workers=False,
        **config,
    )
    data = ds.ImageFolder(SHARED / "photos").map(imported("timm/resnet18.a1_in1k")).batch(50)
    with torch.inference_mode(), ds.Loader(data, output="torch") as ours:
        classes = [n for images, _ in theirs for n in model(images).argmax(1).tolist()]
        predicted = {
            path.rpartition("/")[2]: n
            for batch in ours
            for path, n in zip(batch["path"], model(batch["image"]).argmax(1).tolist(), strict=True)
        }
    assert len(classes) == 200
    assert predicted == dict(zip(source.filenames(basename=True), classes, strict=True))
