"""The example in `examples/web` gives our values in WebAssembly, with no Python."""

import subprocess

import numpy as np
import pytest
from onnx_runs import assert_same_bits, exported
from PIL import Image
from support import REPOSITORY, noise, photos

from pixelmill import transforms as T

WEB = REPOSITORY / "examples/web"
# Optimising the runtime's WebAssembly takes far longer than one image does.
NODE = ["node", "--liftoff-only", WEB / "serve.mjs"]

pytestmark = [
    pytest.mark.heavy,
    pytest.mark.skipif(not (WEB / "node_modules").is_dir(), reason=f"needs npm install in {WEB}"),
]


@pytest.mark.parametrize(
    "ops",
    [
        [T.Resize(256), T.CenterCrop(224), T.ToTensor(), T.Normalize([0.5] * 3, [0.2] * 3)],
        [
            T.Resize(200, interpolation="lanczos", rounding="float32"),
            T.Pad(9, padding_mode="reflect"),
            T.Resize(170, interpolation="bicubic", antialias=False, rounding="round"),
            T.HorizontalFlip(),
            T.Resize((150, 190), interpolation="hamming"),
            T.Resize((140, 200), interpolation="nearest"),
            T.ResizeToBucket(128 * 128, 16, crop="center", interpolation="box"),
            T.Grayscale(3),
            T.TypeCast("float32"),
            T.Letterbox(160, fill=(1, 2, 3), interpolation="nearest-exact"),
        ],
    ],
    ids=["usual", "every kind of step"],
)
def test_webassembly_gives_our_values(ops, tmp_path):
    pipeline = T.Pipeline(ops)
    files = exported(pipeline, tmp_path), tmp_path / "photo.ppm", tmp_path / "out.bin"
    for image in [noise(700, 40, 3), *map(T.Decode(), photos()[:1])]:
        Image.fromarray(image).save(files[1])
        printed = subprocess.check_output([*NODE, *files], text=True)
        expected = pipeline(image)
        assert printed == f"float32 {expected.shape}\n"
        result = np.fromfile(files[2], np.float32).reshape(expected.shape)
        assert_same_bits({"image": result}, {"image": expected})
