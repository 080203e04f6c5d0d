"""Samples and pictures beside torch, IPython and an editor."""

import io
import sys

import numpy as np
import pytest
from support import MEAN, STD, picture

import pixelmill
from pixelmill import dataset as ds
from pixelmill import transforms as T

pytestmark = pytest.mark.heavy

IMAGES = np.stack([picture(160, 320, seed=n) for n in range(2)])
DATA = ds.Arrays(image=IMAGES, label=[3, 4])


def test_torch_takes_a_sample_for_a_dict():
    torch = pytest.importorskip("torch")
    sample = DATA.map(T.ToTorch())[0]
    assert "torch.uint8 (160, 320, 3) on cpu" in repr(sample)
    batch = torch.utils.data.default_collate([sample, sample])
    assert (type(batch), batch["label"].tolist()) == (dict, [3, 3])
    assert torch.utils.data._utils.pin_memory.pin_memory(ds.Arrays(a=["b"])[0]) == {"a": "b"}
    torch.save(sample, file := io.BytesIO())
    loaded = torch.load(io.BytesIO(file.getvalue()), weights_only=True)
    assert torch.equal(loaded["image"], sample["image"])


def test_show_takes_tensors():
    torch = pytest.importorskip("torch")
    steps = [T.Normalize(MEAN, STD), T.HWC2CHW()]
    data = DATA.batch(2).map([T.ToDevice("cpu", dtype="bfloat16"), *steps])
    sheet = pixelmill.show(next(iter(ds.Loader(data))), like=data)
    # bfloat16 has 8 bits, and a normalised value is up to 150 levels from the mean.
    np.testing.assert_allclose(np.int16(sheet)[8:168, 8:328], IMAGES[0], atol=1)
    pair = torch.rand(2, 3, 8, 8, requires_grad=True), torch.tensor([0, 1])
    assert pixelmill.show(list(pair)).width == sheet.width


def test_show_takes_what_the_adapters_return():
    accelerator = pytest.importorskip("accelerate").Accelerator(cpu=True)
    data = DATA.map([T.Normalize(MEAN, STD), T.HWC2CHW()])
    loader = ds.to_accelerate(data, accelerator, 2)
    for value, like in ((loader, None), (next(iter(loader)), loader), (ds.to_torch(data), None)):
        sheet = np.asarray(pixelmill.show(value, like=like))
        np.testing.assert_array_equal(sheet[8:168, 8:328], IMAGES[0])


def test_ipython_shows_the_summaries():
    formatter = pytest.importorskip("IPython.core.formatters").DisplayFormatter()
    pipeline = T.Pipeline([T.RandomResizedCrop(224)] * 5)
    for value in (DATA, DATA.map(pipeline), DATA[0], pipeline):
        assert formatter.format(value)[0]["text/plain"] == str(value)


def test_an_editor_completes_names_in_an_editable_install():
    jedi = pytest.importorskip("jedi")
    if not any(place.endswith("build/editable") for place in sys.path):
        pytest.skip("not an editable install")
    start = "import pixelmill\nfrom pixelmill import dataset as ds, transforms as T\n"
    for typed, name in (
        ("pixelmill.sh", "show"),
        ("T.RandomRes", "RandomResizedCrop"),
        ("ds.ImageFolder('a').shuffle().ba", "batch"),
    ):
        script = jedi.Script(start + typed, environment=jedi.InterpreterEnvironment())
        assert name in [completion.name for completion in script.complete()]
