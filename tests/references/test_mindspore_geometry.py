"""The keyword fields reproduce MindSpore's recorded outputs."""

import json
from dataclasses import replace

import numpy as np
import pytest
from support import SHARED, needs_shared

from pixelmill import transforms as T

pytestmark = [pytest.mark.heavy, needs_shared]

CV = {"arithmetic": "opencv"}
FLOORED = {"rounding": "floor", "odd_padding": "start"}
START = np.add([[0, 0], [18, 0], [18, 22], [0, 22]], 0.5)
END = np.add([[2, 1], [17, 3], [16, 20], [1, 21]], 0.5)

CASES = {
    "CenterCrop((10, 12))": T.CenterCrop((10, 12), **FLOORED),
    "CenterCrop((40, 60))": T.CenterCrop((40, 60), **FLOORED),
    "CenterCrop((42, 10))": T.CenterCrop((42, 10), **FLOORED),
    "PadToSize((40, 58), (1, 2)": T.PadToSize((40, 58), (1, 2), (10, 20, 30)),
    "PadToSize(56": T.PadToSize(56, padding_mode="reflect"),
    "SlicePatches(2, 3, SliceMode.PAD": T.SlicePatches(2, 3, "pad", 9),
    "SlicePatches(2, 3, SliceMode.DROP": T.SlicePatches(2, 3, "drop"),
    "ResizedCrop(1, 2, 10, 13, (15": T.ResizedCrop(1, 2, 10, 13, (15, 9), "bicubic", **CV),
    "ResizedCrop(1, 2, 10, 13, 8": T.ResizedCrop(1, 2, 10, 13, 8, **CV),
    "Rotate(30.0, Inter.BILINEAR, True": T.Rotate(
        30, "bilinear", True, expand_rounding="round", **CV
    ),
    "Rotate(-20.0": T.Rotate(-20, center=(5.5, 8.5), **CV),
    "Rotate(90.0, expand": T.Rotate(90, expand=True, expand_rounding="round", **CV),
    "Rotate(90.0)": T.Rotate(90, **CV),
    "Affine(0, [0.1": T.Affine(0, (0.1, 0.2), translate_unit="share", **CV),
    "Affine(0, [0, 0]": T.Affine(0, shear=10, **CV),
    "RandomAffine((15": T.RandomAffine(
        (15, 15),
        (0.1, 0.1, -0.2, -0.2),
        (1.2, 1.2),
        (5, 5, -8, -8),
        "bilinear",
        round_translation=False,
        **CV,
    ),
}
for name in ("nearest", "bilinear", "bicubic"):
    code = f"Inter.{name.upper()}"
    CASES[f"Rotate(30.0, {code}, fill"] = T.Rotate(30, name, fill=(30, 20, 10), **CV)
    CASES[f"Affine(15.0, [0.1, -0.2], 1.2, [5.0, -8.0], {code}"] = T.Affine(
        15, (0.1, -0.2), 1.2, (5, -8), name, (10, 20, 30), translate_unit="share", **CV
    )
    CASES[f"[1, 21]], {code}"] = T.Perspective(START, END, name, **CV)


@pytest.fixture(scope="module")
def corpus():
    cases = json.loads((SHARED / "mindspore/ops.json").read_text())["ops"]
    with np.load(SHARED / "mindspore/golden.npz") as arrays:
        yield [case for case in cases if case["context"] == "image"], arrays


@pytest.mark.parametrize("call", CASES)
def test_recorded_outputs(call, corpus):
    op, (cases, arrays) = CASES[call], corpus
    if isinstance(op, T.ResizedCrop):
        pytest.importorskip("cv2")
    case = next(case for case in cases if case["class"] == op.name and call in case["expr"])
    runs = [run for run in case["golden"] if "outputs" in run]
    assert runs
    for run in runs:
        image, outputs = arrays[run["inputs"][0]], [arrays[key] for key in run["outputs"]]
        expected = np.stack(outputs) if outputs[1:] else outputs[0]
        fill = getattr(op, "fill", 0)
        if image.ndim == 2 and isinstance(fill, tuple):
            result = replace(op, fill=fill[0])(image)
        else:
            result = op(image)
        assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
        errors, is_bytes = np.abs(result - expected.astype(float)), image.dtype == np.uint8
        if hasattr(op, "padding_mode") and hasattr(op, "arithmetic"):
            level = 1 if is_bytes else max(image.max(), np.max(fill)) / 255
            assert np.mean(errors <= 4 * level) >= 0.98
        else:
            assert errors.max() <= (1 if is_bytes else 1e-5)
