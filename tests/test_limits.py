"""The fixed limits of docs/limits.md lie exactly where that page says.

Image sizes are tested with the codecs, hostile files in test_strangers_files.py and
test_oversized_files.py, and unpacked sizes with each kind of archive.
"""

import json

import numpy as np
import pytest

from pixelmill import dataset as ds
from pixelmill import serialization
from pixelmill import transforms as T
from pixelmill.serialization import FormatError, Limits

NUMBERS = ds.Arrays(image=np.zeros((2, 4, 4, 3), np.uint8))
INVERT = T.Invert()
PARAMETERS = [
    ("max_attempts", 10_000, lambda n: T.RandomResizedCrop(8, max_attempts=n)),
    ("max_attempts", 10_000, lambda n: T.RandomErasing(max_attempts=n)),
    ("trials", 10_000, lambda n: T.RandomIoUCrop(trials=n)),
    ("num_patches", 10_000, lambda n: T.CutOut(1, num_patches=n)),
    ("num_steps", 10_000, lambda n: T.GridDistortion(num_steps=n)),
    ("copies", 10_000, lambda n: T.CutPatches(2, copies=n)),
    ("count", 10_000, lambda n: T.CoarseDropout(count=(1, n))),
    ("count", 100, lambda n: T.RandomErasing(count=(1, n))),
    ("counts", 100, lambda n: T.Views({"a": INVERT}, counts={"a": n})),
    ("num_ops", 100, lambda n: T.RandAugment(num_ops=n)),
    ("chain_depth", 100, lambda n: T.AugMix(chain_depth=n)),
    ("mixture_width", 100, lambda n: T.AugMix(mixture_width=n)),
    ("policy", 100, lambda n: T.RandomSelectSubpolicy([[(INVERT, 0.5)] * n])),
    ("transforms", 100, lambda n: T.RandomOrder([INVERT] * n)),
    ("transforms", 100, lambda n: T.UniformAugment([INVERT] * n)),
    ("sigma", 1_000, lambda n: T.ElasticTransform(sigma=n)),
    ("sigma", 1_000, lambda n: T.ElasticDistortion(sigma=n)),
    ("tile_grid_size", 256, lambda n: T.CLAHE(tile_grid_size=(2, n))),
    ("num_classes", 10**7, T.OneHot),
    ("max_side", 65_536, lambda n: T.ResizeToBucket(512**2, max_side=n)),
    ("area", 2**30, lambda n: T.ResizeToBucket(area=n, step=4096)),
    ("lanes", 100_000, lambda n: NUMBERS.shuffle(window=2, lanes=n)),
    ("size", 10**6, lambda n: NUMBERS.group(T.Letterbox(8), n)),
]


@pytest.mark.parametrize(("key", "most", "make"), PARAMETERS, ids=[row[0] for row in PARAMETERS])
def test_a_parameter_may_reach_its_limit_and_no_more(key, most, make):
    make(most)
    with pytest.raises(T.ParameterError, match=f"{key} must be") as refusal:
        make(most + 1)
    assert str(most) in str(refusal.value).replace(",", "")


@pytest.mark.parametrize(
    ("blur", "most"),
    [(T.GaussianBlur, 9_999), (T.BoxBlur, 255), (T.MedianBlur, 255), (T.MotionBlur, 255)],
)
def test_kernel_sizes(blur, most):
    blur(kernel_size=most)
    with pytest.raises(T.ParameterError, match=f"kernel_size must be .*{most}"):
        blur(kernel_size=most + 2)


def test_the_defaults_of_the_limits_that_can_be_set():
    assert Limits() == Limits(max_bytes=512 * 2**20, max_depth=128, max_ops=10_000)
    assert T.Decode().max_pixels == 175_000_000
    assert ds.Yolo("data.yaml").max_mask_pixels == 2**31


def test_a_listed_bucket_is_bound_by_the_default_on_pixels():
    fit = T.Pipeline([T.ResizeToBucket(buckets=[(14_000, 14_000)])])
    with pytest.raises(T.SpecError, match=r"175,000,000 pixels.*max_pixels"):
        fit(np.zeros((4, 4, 3), np.uint8))


def test_characters_of_a_yaml_file():
    text = "transform: {__class_fullname__: HorizontalFlip}\n#"
    serialization.loads(text.ljust(262_144, "x"))
    with pytest.raises(FormatError, match="262,144 characters; save it as JSON"):
        serialization.loads(text.ljust(262_145, "x"))


def test_selections_of_some_of():
    def one_of(count):
        flips = [{"__class_fullname__": "HorizontalFlip"}] * count
        return json.dumps({"__class_fullname__": "SomeOf", "n": 1, "transforms": flips})

    serialization.loads(one_of(256))
    with pytest.raises(FormatError, match="over 256 selections"):
        serialization.loads(one_of(257))


def test_tiles_of_a_processor():
    def tiling(count):
        kind = {"image_processor_type": "GotOcr2ImageProcessor", "crop_to_patches": True}
        size = {"height": 8, "width": 8}
        return json.dumps(kind | {"size": size, "min_patches": 999, "max_patches": count})

    serialization.loads(tiling(1000))
    with pytest.raises(FormatError, match="max_patches must be from 999 to 1000; got 1001"):
        serialization.loads(tiling(1001))


def test_braces_in_a_pattern(tmp_path):
    with pytest.raises(T.PixelmillError) as missing:
        len(ds.Tar(f"{tmp_path}/{'{0..0}' * 20}.tar"))
    assert "0" * 20 + ".tar" in str(missing.value)
    with pytest.raises(T.ParameterError, match="over 20 braces"):
        len(ds.Tar(f"{tmp_path}/{'{0..0}' * 21}.tar"))


@pytest.mark.heavy
@pytest.mark.parametrize("given", ["file", "object"])
def test_weights_of_an_onnx_model(given, tmp_path, monkeypatch):
    onnx = pytest.importorskip("onnx")
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 13]> '
        "add (float[3, 4, 4] x) => (float[3, 4, 4] y) { y = Add(x, w) }"
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones((3, 4, 4), "f4"), "w"))
    if given == "file":
        path = tmp_path / "model.onnx"
        onnx.save(model, path, save_as_external_data=True, size_threshold=0)
        model = path
    pipeline = T.Pipeline([T.Decode(), T.Resize((4, 4)), T.ToTensor()])
    limit = "pixelmill.serialization.onnx_export.models._MOST_BYTES"  # 2 GB would take too long
    monkeypatch.setattr(limit, 192)
    serialization.to_onnx(pipeline, tmp_path / "fits.onnx", model)
    monkeypatch.setattr(limit, 191)
    with pytest.raises(FormatError, match=r"more than 2 GB of weights.*without model"):
        serialization.to_onnx(pipeline, tmp_path / "large.onnx", model)
    assert not (tmp_path / "large.onnx").exists()
