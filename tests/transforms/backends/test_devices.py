"""What holds of chains with a device where there is no torch."""

import sys

import numpy as np
import pytest

from pixelmill import dataset as ds
from pixelmill import serialization
from pixelmill import transforms as T
from pixelmill.transforms.backends.torch.pinned import PinnedMemory

ON_GPU = T.Normalize([127.5], [127.5], device_target="GPU")


@pytest.fixture(autouse=True)
def _no_torch(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)


@pytest.mark.parametrize("op", [T.ToTorch(), T.ToDevice("cuda:1"), T.ToDevice("npu"), ON_GPU])
def test_a_chain_is_checked_saved_and_loaded_but_not_built(op):
    chain = T.Pipeline([T.Decode(), T.Resize((8, 6)), op, T.HWC2CHW()])
    assert serialization.loads(serialization.dumps(chain)) == chain
    assert chain.infer(T.Spec(None, "encoded")).shape == (3, 8, 6)
    assert op.name in chain.explain()
    with pytest.raises(T.PixelmillError, match=f"{op.name}.* needs torch"):
        chain.build()


@pytest.mark.parametrize("crossing", [T.ToTorch(), T.ToDevice("cuda"), ON_GPU])
@pytest.mark.parametrize("hold", [T.RandomApply, T.Pipeline])
def test_another_op_is_named_at_build(crossing, hold):
    chain = T.Pipeline([T.Pipeline([crossing]), T.HorizontalFlip(), hold([T.CenterCrop(4)])])
    with pytest.raises(T.ParameterError, match=f"CenterCrop cannot follow {crossing.name}"):
        chain.build()


def test_crossing_by_chance_is_refused():
    with pytest.raises(T.ParameterError, match="RandomApply would give tensors or arrays"):
        T.RandomApply([ON_GPU]).build()


@pytest.mark.parametrize("device", ["GPU", "gpu", "cuda:", "", None, -1, True])
def test_a_name_that_is_not_torchs_is_refused(device):
    with pytest.raises(T.ParameterError, match="'cuda'"):
        T.ToDevice(device)


def test_a_cache_refuses_tensors():
    data = ds.ImageFolder("nowhere").map([T.Decode(), T.ToTorch()])
    with pytest.raises(T.ParameterError, match=r"Put cache\(\) before ToTorch"):
        data.cache()


@pytest.mark.parametrize("dtype", ["uint8", "bf16", "float64", 16, True])
def test_a_dtype_that_is_no_short_float_is_refused(dtype):
    with pytest.raises(T.ParameterError, match="'bfloat16', 'float16'"):
        T.ToDevice("cuda", dtype=dtype)


def test_a_format_is_saved_only_if_there_is_one():
    assert "channels_last" not in serialization.dumps(T.ToDevice("cuda"))
    op = T.ToDevice("cuda", dtype="bfloat16", channels_last=True)
    assert serialization.loads(serialization.dumps(op)) == op != T.ToDevice("cuda")


def test_pinned_memory_is_lent_again_only_once_no_view_of_it_is_left():
    blocks = []
    memory = PinnedMemory(lambda size: blocks.append(np.empty(size, np.uint8)) or blocks[-1])
    view = memory.empty((10, 500), np.dtype("float32"))[3:].T
    assert not np.shares_memory(view, memory.empty((20_000,), np.dtype("uint8")))
    del view
    arrays = [memory.empty((size,), np.dtype("uint8")) for size in (17_000, 32_768)]
    assert len(blocks) == 2
    assert not np.shares_memory(*arrays)
