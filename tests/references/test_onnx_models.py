"""A pipeline and a model, joined in one ONNX file."""

import numpy as np
import pytest
from fuzzing import SCALE
from onnx_runs import assert_same_bits, exported, onnx, session
from support import needs_shared, noise, photos

from pixelmill import serialization
from pixelmill import transforms as T
from pixelmill.cli import main

pytestmark = pytest.mark.heavy
parser = pytest.importorskip("onnx.parser")

SERVE = T.Pipeline([T.Decode(), T.Resize(12), T.CenterCrop(8), T.ToTensor()])
IMAGE = noise(30, 41, 3)
BATCH = SERVE(IMAGE)[None]
NEGATION = "(float[N, 3, 8, 8] x) => (float[N, 3, 8, 8] y) { y = Neg(x) }"


def model_of(text, opset=17, ir=8):
    return parser.parse_model(f'<ir_version: {ir}, opset_import: ["": {opset}]> model {text}')


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize(
    ("opset", "ir"), [(7, 3), (9, 4), (11, 6), (12, 7), (13, 7), (18, 8), (21, 10), (23, 11)]
)
def test_any_opset(opset, ir, optimize, tmp_path):
    # Softmax changed its meaning in opset 13, and old files list their weights as inputs.
    model = model_of(
        f"""(float[1, 3, 8, 8] x {", float[1] w" * (ir == 3)}) => (float[1, 3, 8, 8] y)
        <float[1] w = {{2.0}}> {{ z = Mul(x, w) \n y = Softmax<axis = 1>(z) }}""",
        opset,
        ir,
    )
    onnx.save(model, tmp_path / "model.onnx")
    expected = session(tmp_path / "model.onnx", input="x")(BATCH)
    path = exported(SERVE, tmp_path, tmp_path / "model.onnx")
    assert_same_bits(session(path, optimize=optimize)(IMAGE), expected)
    assert [given.name for given in onnx.load(path).graph.input] == ["image"]


def test_names_that_are_ours_too(tmp_path):
    model = model_of(
        """(float[N, 3, height, width] image) => (float[N, 3, height, width] pixel_values)
        <bool yes = {1}> {
            model_image = Neg(image)
            pixel_values = If(yes) <
                then_branch = a () => (float[N, 3, H, W] b) { b = Sub(model_image, image) },
                else_branch = c () => (float[N, 3, H, W] d) { d = Identity(image) }>
        }"""
    )
    model.graph.initializer[0].name = model.graph.node[1].input[0] = "pixelmill/0"
    onnx.helper.set_model_props(model, {"labels": "cat, dog"})
    before = model.SerializeToString()
    path = exported(SERVE, tmp_path, model)
    assert_same_bits(session(path)(IMAGE), {"pixel_values": -BATCH - BATCH})
    assert [entry.key for entry in onnx.load(path).metadata_props] == [
        "labels",
        "pixelmill.pipeline",
    ]
    assert model.SerializeToString() == before


def test_a_model_that_takes_no_batch_and_gives_an_image(tmp_path):
    model = model_of("(float[3, 8, 8] x) => (float[3, 8, 8] image) { image = Neg(x) }")
    assert_same_bits(session(exported(SERVE, tmp_path, model))(IMAGE), {"model_image": -BATCH[0]})


def test_other_inputs_stay_and_a_pixel_mask_is_made(tmp_path):
    model = model_of(
        """(float[1] gain, int64[N, H, W] pixel_mask, float[N, 3, H, W] pixel_values)
        => (float[N, 3, H, W] y, int64[N, H, W] mask)
        { y = Mul(pixel_values, gain) \n mask = Identity(pixel_mask) }"""
    )
    serve = T.Pipeline([T.Resize(20), T.ToTensor()])
    results = session(exported(serve, tmp_path, model))(IMAGE, gain=np.float32([2]))
    expected = {"y": 2 * serve(IMAGE)[None], "mask": np.ones((1, 20, 27), np.int64)}
    assert_same_bits(results, expected)
    padded = onnx.load(exported(T.Pipeline([T.Letterbox(20), T.ToTensor()]), tmp_path, model))
    assert [given.name for given in padded.graph.input] == ["image", "gain", "pixel_mask"]


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("ops", [[], [T.Resize(8)]])
def test_a_size_that_the_model_fixes_is_checked_when_it_runs(ops, optimize, tmp_path):
    serve = T.Pipeline([*ops, T.ToTensor()])
    run = session(exported(serve, tmp_path, model_of(NEGATION)), optimize=optimize)
    assert_same_bits(run(noise(8, 8, 3)), {"y": -serve(noise(8, 8, 3))[None]})
    with pytest.raises(Exception, match=r"the model takes \(\?, 3, 8, 8\)"):
        run(noise(4, 16, 3))


def test_geometry_comes_out_beside_the_predictions_and_can_go_in(tmp_path):
    serve = T.Pipeline([SERVE, T.KeepGeometry()])
    model = model_of(
        """(float[N, 3, 8, 8] images, int64[N, 2] source_size)
        => (float[N, 3, 8, 8] y, int64[N, 2] z)
        { y = Neg(images) \n z = Neg(source_size) }"""
    )
    expected = serve(IMAGE)
    expected = {"y": -expected.pop("image")[None], "z": np.int64([[-30, -41]]), **expected}
    assert_same_bits(session(exported(serve, tmp_path, model))(IMAGE), expected)


def test_weights_beside_the_model(tmp_path):
    model = model_of("(float[N, 3, 8, 8] x) => (float[N, 3, 8, 8] y) { y = Mul(x, w) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(BATCH, "w"))
    (tmp_path / "in").mkdir()
    source = tmp_path / "in/model.onnx"
    onnx.save(model, source, save_as_external_data=True, location="w.data", size_threshold=0)
    path = exported(SERVE, tmp_path, source)
    with pytest.raises(serialization.FormatError, match="weights are in other files"):
        exported(SERVE, tmp_path, onnx.load(source, load_external_data=False))
    (tmp_path / "in/w.data").unlink()
    assert_same_bits(session(path)(IMAGE), {"y": BATCH * BATCH})
    with pytest.raises(serialization.FormatError, match=r"model.onnx: .*w\.data"):
        exported(SERVE, tmp_path, source)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ("float16[N, 3, 8, 8] x", r"'x' takes float16 \(\?, 3, 8, 8\), but .* float32"),
        ("float[N, 8, 8, 3] x", r"takes float32 \(\?, 8, 8, 3\), but .* \(1, 3, 8, 8\)"),
        ("float[4, 3, 8, 8] x", r"takes float32 \(4, 3, 8, 8\)"),
        ("float[N, 192] x", r"takes float32 \(\?, 192\)"),
        ("float[N, 3, 8, 8] x, float[N, 3, 8, 8] z", r"which of .*\['x', 'z'\]"),
    ],
)
def test_a_model_that_does_not_fit(inputs, message, tmp_path):
    model = model_of(f"({inputs}) => (int64[K] y) {{ y = Shape(x) }}")
    with pytest.raises(serialization.FormatError, match=message):
        exported(SERVE, tmp_path, model)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("content", [b"", b"PK\x03\x04 as torch saves", b'{"a": 1}'])
def test_a_file_that_is_no_model(content, tmp_path):
    (tmp_path / "model.pt").write_bytes(content)
    with pytest.raises(serialization.FormatError, match=r"model\.pt is not an ONNX model"):
        exported(SERVE, tmp_path, tmp_path / "model.pt")


def test_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    serialization.save(SERVE, "serve.json")
    onnx.save(model_of(NEGATION), "model.onnx")
    convert = ["convert", "serve.json", "--output"]
    assert main([*convert, "serve.onnx"]) == 0
    assert_same_bits(session("serve.onnx")(IMAGE), {"pixel_values": BATCH[0]})
    assert main([*convert, "serve.onnx", "--model", "model.onnx"]) == 1
    assert main([*convert, "serve.onnx", "--model", "model.onnx", "--force"]) == 0
    assert_same_bits(session("serve.onnx")(IMAGE), {"y": -BATCH})
    assert main([*convert, "other.json", "--model", "model.onnx"]) == 1
    assert main([*convert, "other.onnx", "--model", "absent.onnx"]) == 1
    exists, not_onnx, absent = capsys.readouterr().err.splitlines()
    assert "--force" in exists
    assert "must end in .onnx" in not_onnx
    assert "absent.onnx" in absent


@needs_shared
def test_timms_resnet18_gives_the_logits_of_our_own_arrays(tmp_path):
    timm, torch = pytest.importorskip("timm"), pytest.importorskip("torch")
    pytest.importorskip("onnxscript")
    name, source = "timm/resnet18.a1_in1k", tmp_path / "resnet18.onnx"
    serve = serialization.from_pretrained(name)
    model = timm.create_model(f"hf-hub:{name}", pretrained=True).eval()
    torch.onnx.export(model, (torch.zeros(1, 3, 224, 224),), source, input_names=["x"])
    alone, joined = session(source, input="x"), session(exported(serve, tmp_path, source))
    for path in photos()[:: max(10 // SCALE, 1)]:
        assert_same_bits(joined(serve.ops[0](path)), alone(serve(path)[None]), path.name)


@pytest.mark.parametrize("opset", [11, 17])
def test_nodes_out_of_order_are_sorted(opset, tmp_path):
    model = model_of(
        """(float[N, 3, 8, 8] x) => (float[N, 3, 8, 8] y) <bool yes = {1}> {
            y = If(yes) <
                then_branch = a () => (float[N, 3, 8, 8] b) { b = Add(e, e) \n e = Neg(z) },
                else_branch = c () => (float[N, 3, 8, 8] d) { d = Identity(x) }>
            z = Abs(x)
        }""",
        opset,
    )
    assert_same_bits(session(exported(SERVE, tmp_path, model))(IMAGE), {"y": -2 * BATCH})


def test_a_model_that_goes_in_a_circle(tmp_path):
    model = model_of("(float[N, 3, 8, 8] x) => (float[N, 3, 8, 8] y) { y = Add(x, y) }")
    with pytest.raises(serialization.FormatError, match=r"the model is not valid .*'y'"):
        exported(SERVE, tmp_path, model)


@pytest.mark.parametrize("fault", ["LayerNormalization", "shape"])
def test_a_model_that_only_the_checker_refuses(fault, tmp_path):
    model = model_of(
        """(float[N, 3, 8, 8] x) => (float[N, 3, 8, 8] y)
        <float[8] w = {1, 2, 3, 4, 5, 6, 7, 8}> { y = LayerNormalization(x, w) }""",
        17 if fault == "shape" else 14,
    )
    if fault == "shape":
        model.graph.output[0].type.tensor_type.ClearField("shape")
    with pytest.warns(UserWarning, match=f"the model is not valid ONNX by itself.*{fault}"):
        serialization.to_onnx(SERVE, tmp_path / "serve.onnx", model)
    expected = session(model.SerializeToString(), input="x")(BATCH)
    assert_same_bits(session(tmp_path / "serve.onnx")(IMAGE), expected)
