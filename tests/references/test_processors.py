"""Processors with native resolution, tiles or several outputs give what transformers gives."""

import io
import tarfile
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from processor_configs import PUBLISHED, SMALL, save
from project import enter_project, run_example
from support import SHARED, encode, needs_shared, noise, photos, picture

from pixelmill import dataset as ds
from pixelmill import serialization
from pixelmill import transforms as T

pytestmark = pytest.mark.heavy
transformers = pytest.importorskip("transformers")
tokenizers = pytest.importorskip("tokenizers")
torch = pytest.importorskip("torch")

CASES = [(family, settings) for family, listed in SMALL.items() for settings in listed]
NESTED = ("Idefics3", "SmolVLM")
# A sample of these has no axis for the batch to take away: its rows are concatenated.
CONCATENATED = ("Qwen2VL", "GotOcr2", "Gemma3")
CUTTING = (*CONCATENATED, *NESTED, "Siglip2", "LlavaNext", "LlavaOnevision")


def reference(family, folder):
    name = f"{family}ImageProcessor" + "Pil" * (family != "DINOv3ViT")
    processor = getattr(transformers, name).from_pretrained(folder)

    def run(files):
        images = [Image.open(io.BytesIO(file)) for file in files]
        if not processor.do_convert_rgb:  # it would refuse alpha and palettes
            images = [image.convert("RGB") for image in images]
        result = processor(
            [[i] for i in images] if family in NESTED else images, return_tensors="pt"
        )
        return {key: np.asarray(value) for key, value in result.items()}

    return run


def imported(folder):
    pipeline = serialization.from_pretrained(folder)
    assert serialization.loads(serialization.dumps(pipeline)) == pipeline
    return pipeline


def close(actual, expected):
    actual = actual if isinstance(actual, dict) else {"pixel_values": actual}
    assert actual.keys() == expected.keys()
    for key, value in expected.items():
        assert (actual[key].shape, actual[key].dtype) == (value.shape, value.dtype), key
        assert np.abs(actual[key] - value).max() <= 1e-5, key


def first(family, batch):
    whole = {"pixel_values"} if family in CONCATENATED else set()
    return {key: value if key in whole else value[0] for key, value in batch.items()}


def compare(family, folder, files):
    ours, theirs = imported(folder), reference(family, folder)
    singles = [theirs([file]) for file in files]
    for file, expected in zip(files, singles, strict=True):
        close(ours(file), first(family, expected))
        if family in CUTTING:
            alone = first(family, expected)
            real = alone["pixel_attention_mask"].sum() if family == "Siglip2" else None
            assert T.count_patches(ours, file) == (real or len(alone["pixel_values"]))
    shapes = {single["pixel_values"].shape for single in singles}
    if len(shapes) > 1 and family in ("DPT", "Donut", "Llava"):  # no batch of theirs has these
        return
    expected = theirs(files)
    close(ours.run_batch(files, workers=2), expected)
    batch = ds.Arrays(image=files).map(ours).batch(len(files))[0]
    batch.pop("index", None)
    close(batch.get("image", batch), expected)


def awkward_files():
    sizes = [(60, 80), (97, 41), (50, 50), (2, 2), (5, 7), (9, 300), (280, 8), (42, 70), (64, 128)]
    files = [encode(noise(*size, 3), "PNG") for size in sizes]
    return [*files, encode(picture(45, 61)), encode(noise(33, 40, 4), "PNG"), encode(noise(30, 21))]


@pytest.mark.parametrize(("family", "settings"), CASES, ids=[family for family, _ in CASES])
def test_small_settings_on_awkward_images(family, settings, tmp_path):
    compare(family, save(tmp_path, family, settings), awkward_files())


@needs_shared
@pytest.mark.parametrize("model", PUBLISHED)
def test_published_configs_on_photos(model, tmp_path):
    family, settings = PUBLISHED[model]
    start = list(PUBLISHED).index(model)
    files = [path.read_bytes() for path in photos()[start::100]]
    files.append((SHARED / "odd-images" / "png_rgba.png").read_bytes())
    compare(family, save(tmp_path, family, settings), files)


@pytest.mark.parametrize("family", SMALL)
def test_defaults_and_a_config_saved_by_the_processor(family, tmp_path):
    name = f"{family}ImageProcessor" + "Pil" * (family != "DINOv3ViT")
    bare = imported(save(tmp_path, family, {}))
    getattr(transformers, name)().save_pretrained(tmp_path)
    assert imported(tmp_path) == bare
    file = encode(picture(97, 141))
    close(bare(file), first(family, reference(family, tmp_path)([file])))


# A value off every default, for each setting that the processors share.
CHANGES = [
    *({key: on} for key in ("do_resize", "do_rescale", "do_normalize") for on in (False, True)),
    *({"resample": number} for number in (0, 4)),
    {"do_center_crop": True, "crop_size": {"height": 13, "width": 18}},
    {"do_center_crop": False},
    {"do_pad": True},
    {"do_pad": False},
    {"do_pad": True, "pad_size": {"height": 130, "width": 140}},
    {"do_convert_rgb": True},
    {"do_convert_rgb": False},
    {"do_reduce_labels": True},
    {"rescale_factor": 0.003, "image_mean": 0.25, "image_std": 0.75},
    {"size": 28, "default_to_square": False},
    {"size": 28, "default_to_square": True},
    {"size": [28, 42]},
    {"size": {"shortest_edge": 28}},
    {"size": {"shortest_edge": 28, "longest_edge": 40}},
    {"size": {"longest_edge": 40}},
    {"size": {"max_height": 28, "max_width": 42}},
    {"size": {"height": 28, "width": 42}},
    {"data_format": "channels_last"},
]


@pytest.mark.filterwarnings("ignore:Imported with check_ranges")
@pytest.mark.parametrize("family", SMALL)
def test_a_setting_is_honoured_or_refused(family, tmp_path):
    files, compared = [encode(noise(*size, 3), "PNG") for size in [(28, 56), (84, 28)]], 0
    for change in CHANGES:
        save(tmp_path, family, SMALL[family][0] | change)
        try:
            ours = serialization.from_pretrained(tmp_path)
            singles = [reference(family, tmp_path)([file]) for file in files]
        except (ValueError, TypeError, KeyError, AttributeError, RuntimeError):
            continue  # we refuse it, or the processor cannot work so
        for file, expected in zip(files, singles, strict=True):
            close(ours(file), first(family, expected))
        compared += 1
    assert compared >= 18


def test_overrides_are_the_arguments_of_from_pretrained(tmp_path):
    folder, file = save(tmp_path, *PUBLISHED["Qwen3-VL"]), encode(picture(300, 400))
    limits = {"min_pixels": 1024, "max_pixels": 9000}
    theirs = transformers.Qwen2VLImageProcessorPil.from_pretrained(folder, **limits)
    expected = dict(theirs(Image.open(io.BytesIO(file)), return_tensors="np"))
    close(serialization.from_pretrained(folder, overrides=limits).run_batch([file]), expected)


@pytest.mark.parametrize("family", ["Owlv2", "RTDetr"])
def test_invert_gives_the_boxes_of_post_processing(family, tmp_path):
    folder = save(tmp_path, family, SMALL[family][0])
    processor = getattr(transformers, f"{family}ImageProcessorPil").from_pretrained(folder)
    centred = torch.tensor([[[0.3, 0.25, 0.2, 0.3]]])
    outputs = SimpleNamespace(logits=torch.full((1, 1, 1), 9.0), pred_boxes=centred)
    (expected,) = processor.post_process_object_detection(outputs, target_sizes=[(61, 97)])
    trace = imported(folder).trace(encode(picture(61, 97)))
    height, width = trace.output.shape[1:]
    corners = np.array([[0.2, 0.1, 0.4, 0.4]]) * [width, height, width, height]
    np.testing.assert_allclose(trace.invert(boxes=corners)["boxes"], expected["boxes"], atol=1e-4)


def test_invert_gives_the_masks_of_sams_post_processing(tmp_path):
    folder = save(tmp_path, "Sam", SMALL["Sam"][0])
    trace, mask = imported(folder).trace(encode(picture(96, 192))), np.zeros((1, 64, 64), bool)
    mask[0, 5:32, 10:40] = mask[0, 50:] = True  # the second part lies in the padding
    sizes = (trace.output[key][None].tolist() for key in ("original_sizes", "reshaped_input_sizes"))
    processor = transformers.SamImageProcessorPil.from_pretrained(folder)
    (expected,) = processor.post_process_masks([torch.tensor(mask[None] - 0.5)], *sizes)
    actual = trace.invert(masks=mask)["masks"]
    assert actual.shape == (1, 96, 192)
    assert (actual != expected[0].numpy()).sum() <= 2  # a bilinear resize rounds off two corners


def model_inputs(family, tmp_path):
    """Return the batch of a loader, and that of the processor, as tensors."""
    folder, files = save(tmp_path, family, SMALL[family][0]), awkward_files()[:3]
    data = ds.Arrays(image=files).map(imported(folder)).batch(3)
    (ours,) = ds.Loader(data, output="torch")
    return ours, {k: torch.tensor(v) for k, v in reference(family, folder)(files).items()}


def small_qwen():
    rope = {"rope_type": "default", "mrope_section": [2, 1, 1], "rope_theta": 1e4}
    text = {"vocab_size": 20, "hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
    text |= {"num_attention_heads": 2, "num_key_value_heads": 2, "rope_parameters": rope}
    vision = {"depth": 1, "embed_dim": 16, "hidden_size": 16, "num_heads": 2}
    config = transformers.Qwen2VLConfig(text_config=text, vision_config=vision, image_token_id=7)
    return transformers.Qwen2VLForConditionalGeneration(config).eval()


def test_the_example_makes_batches_to_fine_tune_on(tmp_path, monkeypatch):
    enter_project(tmp_path, monkeypatch)
    marks = ["im_start", "im_end", "vision_start", "vision_end", "image_pad", "endoftext"]
    marks = [f"<|{mark}|>" for mark in marks]
    words = ["?", "photo", "grain", *marks]  # so the image's token is number 7
    known = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({w: n for n, w in enumerate(words)}, "?")
    )
    known.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    known.add_special_tokens(marks)
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=known, pad_token=marks[-1])
    tokenizer.save_pretrained(save(tmp_path, *PUBLISHED["Qwen2-VL"]))
    with tarfile.open("mixed.tar", "w") as shard:
        for n, file in enumerate(awkward_files()[:4]):
            for name, data in ((f"{n}.png", file), (f"{n}.txt", b"photo " * n + b"grain")):
                (tmp_path / name).write_bytes(data)
                shard.add(name)
    batch = run_example("vision_language.py . mixed.tar", monkeypatch)["batch"]
    assert small_qwen()(**batch).loss.isfinite()
    assert sorted((batch["labels"] != -100).sum(1).tolist()) == [2, 3, 4, 5]
    assert torch.equal(batch["attention_mask"] == 0, batch["input_ids"] == tokenizer.pad_token_id)


def test_qwen2_vl_takes_our_batches(tmp_path):
    model, (ours, theirs) = small_qwen(), model_inputs("Qwen2VL", tmp_path)
    counts = (theirs["image_grid_thw"].prod(1) // 4).tolist()
    tokens = torch.tensor([[1] + [7] * count + [2] * (20 - count) for count in counts])
    text = {"input_ids": tokens, "mm_token_type_ids": (tokens == 7).long()}
    torch.testing.assert_close(model(**text, **ours).logits, model(**text, **theirs).logits)


def test_siglip2_takes_our_batches(tmp_path):
    small = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
    small |= {"num_attention_heads": 2}
    config = transformers.Siglip2Config(text_config=small, vision_config=small | {"patch_size": 8})
    model, tokens = transformers.Siglip2Model(config).eval(), torch.tensor([[1, 2], [3, 4]])
    ours, theirs = (model(tokens, **batch) for batch in model_inputs("Siglip2", tmp_path))
    torch.testing.assert_close(ours.logits_per_image, theirs.logits_per_image)


@pytest.mark.parametrize("family", ["Qwen2VL", "Siglip2", "Idefics3", "Mask2Former"])
def test_to_device_casts_only_the_pixels(family, tmp_path):
    pipeline, files = imported(save(tmp_path, family, SMALL[family][0])), awkward_files()[:3]
    half = T.Pipeline([pipeline, T.ToDevice("cpu", dtype="bfloat16")])
    for ours, plain in [(half(files[0]), pipeline(files[0]))] + [
        (batch, pipeline.run_batch(files))
        for batch in (half.run_batch(files), ds.Arrays(image=files).map(half).batch(3)[0])
    ]:
        expected = {key: torch.tensor(value) for key, value in plain.items()}
        expected["pixel_values"] = expected["pixel_values"].bfloat16()
        torch.testing.assert_close(ours, expected, rtol=0, atol=0)
