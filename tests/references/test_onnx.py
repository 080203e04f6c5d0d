"""In onnxruntime, an exported pipeline gives our own values, bit for bit."""

import importlib
import io
import json
import pkgutil
import random
from contextlib import suppress

import numpy as np
import op_cases
import pytest
from fuzzing import SCALE
from onnx_runs import assert_same_bits, exported, onnx, session
from PIL import Image
from processor_configs import SMALL, save
from support import MEAN, STD, needs_pillow_13, needs_shared, noise, photos, picture

from pixelmill import serialization
from pixelmill import transforms as T

pytestmark = pytest.mark.heavy

FILTERS = ["nearest", "nearest-exact", "box", "bilinear", "hamming", "bicubic", "lanczos"]
MODES = ["constant", "edge", "reflect", "symmetric"]
SIZES = [(1, 1), (1, 37), (2, 3), (61, 1), (32, 32), (45, 74), (97, 41), (420, 4), (150, 333)]
UNIT = [T.ToTensor(), T.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])]
CASES = [
    case
    for module in pkgutil.iter_modules(op_cases.__path__)
    for case in importlib.import_module(f"op_cases.{module.name}").CASES
    if not isinstance(case, tuple)
]


def agree(ops, images, tmp_path, **options):
    """Check that both ways give one result, or both refuse. Return how many gave a result."""
    pipeline, count = T.Pipeline(ops), 0
    path = exported(pipeline, tmp_path, **options)
    runs = [session(path, optimize=True), session(path, optimize=False)]
    for image in images:
        try:
            expected = pipeline(image)
        except T.SpecError:
            for run in runs:
                with pytest.raises(Exception, match="out of data bounds"):
                    run(image)
            continue
        count += 1
        named = expected.items() if isinstance(expected, dict) else [("image", expected)]
        expected = {"pixel_values" if name == "image" else name: np.asarray(v) for name, v in named}
        for run in runs:
            assert_same_bits(run(image), expected, f"{pipeline} on {image.shape}")
    return count


def noises(sizes=SIZES, channels=3):
    return [noise(*size, channels, seed=seed) for seed, size in enumerate(sizes)]


@needs_shared
@pytest.mark.parametrize("interpolation", FILTERS)
def test_the_shared_photos(interpolation, tmp_path):
    # Every photo meets two filters, and the usual two meet all.
    step = 1 if interpolation in ("bilinear", "bicubic") else 5
    images = [T.Decode()(path) for path in photos()[FILTERS.index(interpolation) % step :: step]]
    ops = [T.Decode(), T.Resize(256, interpolation=interpolation), T.CenterCrop(224), *UNIT]
    assert agree(ops, images, tmp_path) == len(images) > 0


@needs_pillow_13
@pytest.mark.parametrize("interpolation", [name for name in FILTERS if name != "nearest-exact"])
def test_a_resize_is_pillows_own(interpolation, tmp_path):
    run = session(exported(T.Resize((40, 56), interpolation=interpolation), tmp_path))
    for image in noises():
        expected = Image.fromarray(image).resize((56, 40), Image.Resampling[interpolation.upper()])
        assert_same_bits(run(image), {"pixel_values": np.asarray(expected)})


def random_step(rng, has_bytes, channels):
    def side():
        return rng.choice([rng.randint(1, 6), rng.randint(1, 80), rng.randint(1, 300)])

    def size():
        return side(), side()

    def resize():
        rules = {
            "interpolation": rng.choice(FILTERS if has_bytes else FILTERS[:2]),
            "antialias": rng.random() < 0.7,
            "pass_order": rng.choice(["auto", "across"]),
        }
        rounding = rng.choice(["floor", "round", "float32", "float64", "round-short"])
        short, fit = side(), rng.choice(["round", "floor", "round-quotient"])
        return rng.choice([
            T.Resize(size(), **rules),
            T.Resize(short, max_size=short + side(), rounding=rounding, **rules),
            T.Resize(None, max_size=side(), rounding=rounding, **rules),
            T.ResizeToFit(size(), rounding=fit, **rules),
            T.Letterbox(size(), fill=fill, stride=rng.choice([None, 8]), **rules),
            T.ResizeToBucket(64 * 64, 16, crop="center", **rules),
            T.ResizedCrop(0, rng.randint(0, 1), 1, 2, size(), **rules),
        ])  # fmt: skip

    fill = rng.choice([0, 114, tuple(rng.randint(0, 255) for _ in range(channels))])
    mode = rng.choice(MODES)
    steps = [
        resize(),
        resize(),
        resize(),
        T.CenterCrop(size(), fill=fill, odd_padding=rng.choice(["end", "start", "offset"])),
        T.CenterCrop(size(), rounding="floor"),
        T.Pad([side() // 4 for _ in range(4)], fill, mode),
        T.PadToSize(size(), None, fill, mode, if_larger=rng.choice(["keep", "multiple"])),
        T.Crop((rng.randint(0, 2), rng.randint(0, 2)), (rng.randint(1, 9), rng.randint(1, 9))),
        rng.choice([T.HorizontalFlip(), T.VerticalFlip()]),
        T.Rescale(rng.uniform(0.5, 2), -3) if rng.random() < 0.5 else T.ToImage(),
        T.RGB(),
    ]
    if has_bytes:
        steps += [T.Grayscale(rng.choice([1, 3])) if channels != 2 else T.Invert()]
        steps += [T.AdjustGamma(0.7), T.TypeCast(rng.choice(["float16", "int32", "float64"]))]
    return rng.choice(steps)


@pytest.mark.parametrize("seed", range(40 * SCALE))
def test_random_chains_on_random_sizes(seed, tmp_path):
    rng = random.Random(seed)
    channels = rng.choice([3, 3, 3, 1, 4, 2])
    ops, spec = [], T.Spec((None, None, channels), "uint8", "HWC")
    for _ in range(rng.randint(1, 5)):
        step = random_step(rng, spec.dtype == "uint8", spec.channels)
        if isinstance(step, T.Crop | T.ResizedCrop) and ops:
            step = T.Pipeline([T.PadToSize(12, if_larger="keep"), step])  # or it might never fit
        ops, spec = [*ops, step], step.infer(spec.replace(range=None))
    sizes = [[round(top ** rng.random()) for top in (3000, 4000)] for _ in range(6)]
    sizes = [(1, 1), (30, 40), *(size for size in sizes if size[0] * size[1] < 1e6 * SCALE)]
    if seed % 2:
        ops.insert(rng.choice([len(ops), rng.randint(0, len(ops))]), T.KeepGeometry())
    ops = [T.Pipeline(ops, check_ranges=False)]
    assert agree(ops, noises(sizes, channels), tmp_path, channels=channels)


@pytest.mark.parametrize(
    "ops",
    [
        [T.Resize(256, interpolation="lanczos"), T.CenterCrop(224), *UNIT],
        [T.Resize((224, 224), interpolation="bicubic")],
        [T.Letterbox(640, fill=114, interpolation="nearest")],
    ],
)
def test_twelve_megapixels(ops, tmp_path):
    image = noise(3000, 4000, 3)
    assert agree(ops, [image, image.reshape(4000, 3000, 3)], tmp_path) == 2


@pytest.mark.parametrize("rounding", ["floor", "round", "float32", "float64", "round-short"])
@pytest.mark.parametrize(("size", "limit"), [(1, None), (7, None), (24, 40), (None, 33)])
def test_size_rules_break_their_ties_as_ours_do(rounding, size, limit, tmp_path):
    resize = T.Resize(size, max_size=limit, rounding=rounding, interpolation="nearest")
    run, image = session(exported(resize, tmp_path, channels=1)), noise(200, 200, 1)
    for height, width in [(h, w) for h in (2, 6, 14, 49, 98) for w in range(1, 200, 2)]:
        result = run(image[:height, :width].copy())["pixel_values"]
        assert result.shape[:2] == resize.output_size(height, width), (height, width)


@pytest.mark.parametrize(
    "ops",
    [
        [],
        [T.Resize(40), T.ToTensor(), T.CenterCrop(50, fill=0.5), UNIT[1], T.Pad(2, (1, 2, 3))],
        [T.ToTensor(), T.Pad(3), T.ToDtype("uint8", scale=True), T.Invert(), T.Resize((9, 30))],
        [T.ToTensor(), T.ConvertColor("rgb2bgra"), T.Rescale(2, -1), T.TypeCast("float16")],
        [T.Pad(50, 7), T.Crop((0, 0), 10)],
        [T.Pad(50, 7), T.HorizontalFlip(), T.VerticalFlip(), T.Crop((0, 0), 10)],
        [T.Normalize(MEAN, STD), T.HWC2CHW()],
        [T.TypeCast("bool")],
        [T.KeepGeometry()],
        [T.Letterbox(32), T.HorizontalFlip(), T.CenterCrop(20), T.VerticalFlip(), T.KeepGeometry()],
        [T.Views({"small": T.Resize((5, 5)), "middle": T.CenterCrop(9)}), T.ToTensor()],
        [T.ToTensor(), T.ToTorch()],
        [T.Resize((8, 8))] + [T.Pad(1, padding_mode="reflect"), T.Resize(7)] * 20,
    ],
)
def test_chains_that_mix_values_and_moves(ops, tmp_path):
    assert agree(ops, noises(SIZES[:7]), tmp_path) == 7


@pytest.mark.parametrize("before", ["rgb", "bgr", "rgba", "bgra", "gray"])
def test_every_colour_conversion_and_its_channels(before, tmp_path):
    images = noises([(40, 50)], 1 if before == "gray" else len(before))
    for after in {"rgb", "bgr", "rgba", "bgra", "gray"} - {before}:
        assert agree([T.ConvertColor(f"{before}2{after}")], images, tmp_path)


@pytest.mark.parametrize("op", CASES, ids=lambda op: op.name)
@pytest.mark.parametrize("before", [[], [T.Resize((40, 48))]], ids=["any size", "fixed"])
def test_every_op_is_exact_or_refused_by_name(op, before, tmp_path):
    try:
        assert agree([*before, op], [picture(37, 45), picture(23, 19)], tmp_path) or not before
    except (serialization.FormatError, T.SpecError) as error:
        refusal = str(error)
    else:
        return
    names = [op.name, *(inner.name for inner in op.inner_ops)]
    assert any(name in refusal for name in names), refusal
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("ops", "message"),
    [
        ([T.ToTensor(), T.Resize(8)], r"Resize cannot .* float32 .* before .*ToTensor"),
        ([T.Resize(8, arithmetic="opencv")], "Resize cannot .* OpenCV"),
        ([T.ToTensor(), T.Grayscale()], "Grayscale cannot .* float32"),
        ([T.Resize(8), T.RandomHorizontalFlip()], "RandomHorizontalFlip cannot .* random"),
        ([T.Resize((8, 8)), T.Rotate(10)], "Rotate cannot .* warps"),
        ([T.Equalize()], "Equalize cannot .* no exact graph"),
        ([T.ToTensor(), T.ToDevice("cuda")], "ToDevice cannot .* device"),
        ([T.Lambda(np.flipud)], "Lambda"),
    ],
)
def test_a_refusal_says_why_and_leaves_the_old_file(ops, message, tmp_path):
    (path := tmp_path / "serve.onnx").write_bytes(b"old")
    with pytest.raises(serialization.FormatError, match=message):
        serialization.to_onnx(T.Pipeline(ops), path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize(
    ("op", "size", "message"),
    [
        (T.Crop((5, 5), 10), (14, 99), r"Crop: 10 x 10 from \(5, 5\) does not fit"),
        (T.PadToSize(10), (5, 11), "PadToSize: cannot pad"),
        (T.Pipeline([T.Resize(100)], max_pixels=20_000), (10, 21), "beyond the limit"),
        (T.Resize((8, 8)), (0, 5), "the image has no pixels"),
    ],
)
def test_the_runtime_refuses_the_sizes_that_we_do(op, size, message, optimize, tmp_path):
    with pytest.raises(Exception, match=message):
        session(exported(op, tmp_path), optimize=optimize)(noise(*size, 3))


def test_users_ops(tmp_path, monkeypatch):
    monkeypatch.setattr(T.Operation, "class_registry", dict(T.Operation.class_registry))

    @T.register("test.TopHalf")
    class TopHalf(T.GeometricOp):
        def moves(self, height, width, rng):
            return [T.Window(0, 0, (height + 1) // 2, width)]

    @T.register("test.Square")
    class Square(T.GeometricOp):
        def moves(self, height, width, rng):
            return [T.Window(0, 0, min(height, width), min(height, width))]

    @T.register("test.Root")
    class Root(T.ValueOp):
        def apply(self, image, rng):
            return np.sqrt(image, dtype=np.float32)

    assert agree([TopHalf(), Root()], noises(), tmp_path) == len(SIZES)
    assert agree([T.Resize((9, 5)), Square()], noises(), tmp_path) == len(SIZES)
    with pytest.raises(serialization.FormatError, match=r"Square cannot .* size as a number"):
        exported(Square(), tmp_path)


def test_the_file_is_plain_and_describes_itself(tmp_path):
    pipeline = T.Pipeline([T.Decode("gray"), T.Resize(30), T.CenterCrop((20, 24)), T.ToTensor()])
    model = onnx.load(path := exported(pipeline, tmp_path))
    assert [(opset.domain, opset.version) for opset in model.opset_import] == [("", 13)]
    assert model.ir_version == 7
    ends = [
        (end.name, [axis.dim_value for axis in end.type.tensor_type.shape.dim])
        for end in (*model.graph.input, *model.graph.output)
    ]
    assert ends == [("image", [0, 0, 1]), ("pixel_values", [1, 20, 24])]
    (entry,) = model.metadata_props
    assert (entry.key, serialization.loads(entry.value)) == ("pixelmill.pipeline", pipeline)
    content = path.read_bytes()
    assert exported(pipeline, tmp_path).read_bytes() == content


def test_a_draft_decode_is_warned_of(tmp_path):
    with pytest.warns(UserWarning, match="draft"):
        exported(T.Pipeline([T.Decode(draft=True), T.Resize(8)]), tmp_path)


TIMM = {"input_size": [3, 160, 192], "mean": [0.5] * 3, "std": [0.25] * 3, "crop_pct": 0.9}
EXPORTED = ["Beit", "Bit", "Blip", "CLIP", "ConvNext", "DeiT", "Detr", "MobileNetV1"]
EXPORTED += ["MobileNetV2", "Segformer", "Siglip", "ViT", "RTDetr", "Mask2Former", "Sam", "DPT"]
PRESETS = [
    *((family, own) for family in EXPORTED for own in SMALL.get(family, [{}])),
    ("RTDetr", {}),
    ("ConvNext", {"size": 224}),
    ("Beit", {"do_reduce_labels": True}),
    ("ViT", {"do_pad": True, "pad_size": 256}),
]


@pytest.mark.parametrize(("family", "settings"), PRESETS)
def test_hugging_face_presets(family, settings, tmp_path):
    pipeline = serialization.from_pretrained(save(tmp_path, family, settings))
    assert agree([pipeline], noises([(120, 161), (70, 30), (3, 5)]), tmp_path) == 3


@pytest.mark.parametrize("mode", ["center", "squash", "border"])
def test_timms_presets(mode, tmp_path):
    pipeline = serialization.loads(json.dumps({**TIMM, "crop_mode": mode}))
    assert agree([pipeline], noises([(120, 161), (700, 300), (3, 5)]), tmp_path) == 3


@pytest.mark.parametrize("family", sorted(set(SMALL) - set(EXPORTED)))
def test_other_presets_are_exact_or_refused(family, tmp_path):
    for settings in SMALL[family]:
        pipeline = serialization.from_pretrained(save(tmp_path, family, settings))
        with suppress(serialization.FormatError):
            assert agree([pipeline], noises([(120, 161), (70, 30)]), tmp_path)


@pytest.mark.parametrize(("mode", "channels", "cure"), [("rgb", 4, "RGB"), ("gray", 3, "Gray")])
def test_channels_that_a_leading_decode_does_not_give(mode, channels, cure, tmp_path):
    with pytest.raises(serialization.FormatError, match=rf"channels={channels} .* T\.{cure}"):
        exported(T.Pipeline([T.Decode(mode), T.Resize(8)]), tmp_path, channels=channels)


def test_a_server_gets_grey_by_the_manuals_formula():
    file = io.BytesIO()
    Image.fromarray(noise(30, 40, 3)).save(file, "JPEG")
    rgb = np.asarray(Image.open(file), np.int64)
    expected = (rgb @ [19595, 38470, 7471] + 32768) >> 16
    assert np.array_equal(T.Decode("gray")(file.getvalue())[..., 0], expected)


def test_bytes_are_padded_as_bytes_after_a_value_op(tmp_path):
    ops = [T.Invert(), T.Pad(3, (1, 2, 3)), T.Resize((9, 8))]
    assert agree(ops, noises([(30, 40)]), tmp_path)
    graph = onnx.shape_inference.infer_shapes(onnx.load(exported(T.Pipeline(ops), tmp_path))).graph
    types = {value.name: value.type.tensor_type.elem_type for value in graph.value_info}
    borders = [types[node.output[0]] for node in graph.node if node.op_type == "Expand"]
    assert {*borders} == {onnx.TensorProto.UINT8}
