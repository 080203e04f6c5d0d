"""`ToDevice(dtype=, channels_last=)` gives what torch makes of the float32 result."""

import numpy as np
import pytest
from support import MEAN, STD, noise

from pixelmill import dataset as ds
from pixelmill import serialization
from pixelmill import transforms as T

pytestmark = pytest.mark.heavy
torch = pytest.importorskip("torch")

IMAGES = noise(10, 12, 14, 3)
DATA = ds.Arrays(image=IMAGES, label=np.arange(10) % 4)
FINISH = [T.Normalize(MEAN, STD), T.HWC2CHW()]
MIXUP, CUTMIX = T.MixUp(num_classes=4), T.CutMix(num_classes=4)


def third(image):
    assert image.dtype == torch.float32
    return image / 3


CHAINS = {
    "table": lambda to: DATA.map([to, T.RandomHorizontalFlip(), *FINISH]).batch(4),
    "last": lambda to: DATA.map([*FINISH, to]).batch(4),
    "erased": lambda to: DATA.map(
        [to, *FINISH, T.RandomErasing(0.7, value="random"), T.RandomVerticalFlip()]
    ).batch(4),
    "floats": lambda to: DATA.map(FINISH).batch(4).map([to, T.Rescale(0.3, 0.1)]),
    "some floats": lambda to: DATA.map(
        [T.ToTensor(), T.RandomApply([T.Resize((6, 7)), T.Resize((12, 14))]), to]
    ).batch(4),
    "mixed": lambda to: DATA.map([to, *FINISH]).batch(4).map([MIXUP, T.Rescale(0.3), CUTMIX]),
    "late floats": lambda to: DATA.map(to).batch(4).map([CUTMIX, *FINISH]),
    "gray": lambda to: DATA.map([T.Grayscale(), to, T.ToTensor()]).batch(4),
    "function": lambda to: DATA.map([to, *FINISH]).map(third, "image").batch(4),
    "batch function": lambda to: DATA.map([to, *FINISH]).batch(4).map(third, "image"),
    "arrays again": lambda to: DATA.map([to, *FINISH]).map(lambda x: x.cpu().numpy(), "image"),
    "padded": lambda to: DATA.map([to, *FINISH]).batch(4, collate="pad"),
    "listed": lambda to: DATA.map([to, *FINISH]).batch(4, collate="list"),
    "samples": lambda to: DATA.map([to, *FINISH]),
    "to torch": lambda to: DATA.map([to, *FINISH, T.ToTorch()]).batch(4),
    "twice": lambda to: DATA.map([to, *FINISH, T.ToDevice(to.device)]).batch(4),
    "listed twice": lambda to: DATA.map([T.ToTorch(), *FINISH]).batch(4, collate="list").map(to),
    "planes": lambda to: ds.Arrays(image=noise(6, 3, 8, 9, dtype=np.float32)).batch(4).map(to),
    "function first": lambda to: DATA.map([*FINISH, T.ToTorch()]).map(dict).batch(4).map(to),
}


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


def assert_formatted(got, plain, to):
    if isinstance(plain, list):
        for one, other in zip(got, plain, strict=True):
            assert_formatted(one, other, to)
        return
    got, plain = (tensor if tensor.ndim == 4 else tensor[None] for tensor in (got, plain))
    assert plain.dtype == torch.float32
    assert got.device.type == to.device
    order = torch.channels_last if to.channels_last else torch.contiguous_format
    assert got.is_contiguous(memory_format=order)
    expected = plain.to(getattr(torch, to.dtype or "float32"))
    torch.testing.assert_close(got, expected, rtol=0, atol=0)


@pytest.mark.parametrize("chain", CHAINS)
@pytest.mark.parametrize(("dtype", "last"), [("bfloat16", True), ("float16", False), (None, True)])
def test_loaders(chain, dtype, last, device):
    to = T.ToDevice(device, dtype=dtype, channels_last=last)
    got, plain = (ds.Loader(CHAINS[chain](op), 2) for op in (to, T.ToDevice(device)))
    for batch, expected in zip(got, plain, strict=True):
        assert_formatted(batch.pop("image"), expected.pop("image"), to)
        torch.testing.assert_close(batch, expected, rtol=0, atol=0)


def test_direct_calls(device):
    to = T.ToDevice(device, dtype=torch.bfloat16, channels_last=True)
    ours, plain = (T.Pipeline([op, *FINISH]) for op in (to, T.ToDevice(device)))
    assert serialization.loads(serialization.dumps(ours)) == ours
    assert_formatted(ours(IMAGES[0]), plain(IMAGES[0]), to)
    assert_formatted(ours.run_batch(IMAGES), plain.run_batch(IMAGES), to)
    assert ours.trace(IMAGES[0]).steps[0].result.dtype == torch.uint8
    sample = ours(image=IMAGES[0], mask=IMAGES[0, ..., 0], boxes=np.float32([[1, 2, 3, 4]]))
    assert (sample["mask"].dtype, sample["boxes"].dtype) == (torch.uint8, torch.float32)


def test_each_view(device):
    to = T.ToDevice(device, dtype="bfloat16", channels_last=True)
    views = T.Views({"a": T.RandomHorizontalFlip(), "b": T.Invert()})
    got, plain = (
        DATA.map([op, views, *FINISH]).batch(4).at_epoch(0)[0] for op in (to, T.ToDevice(device))
    )
    for name in "ab":
        assert_formatted(got[name], plain[name], to)


def test_bytes_become_the_result_with_no_copy_of_floats():
    from torch.utils._python_dispatch import TorchDispatchMode

    made = []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            made.append(function(*args, **kwargs or {}))
            return made[-1]

    to = T.ToDevice("cpu", dtype="bfloat16", channels_last=True)
    with Watch():
        result = T.Pipeline([to, *FINISH]).run_batch(IMAGES, workers=0)
    floats = [t for t in made if t.is_floating_point() and t.numel() == IMAGES.size]
    assert {tensor.data_ptr() for tensor in floats} == {result.data_ptr()}


@pytest.mark.parametrize(
    ("options", "ops", "images", "message"),
    [
        ({"dtype": "bfloat16"}, [T.HWC2CHW()], IMAGES, "comes out as uint8. Add Normalize"),
        ({"channels_last": True}, [T.Normalize(MEAN, STD)], IMAGES, "Add HWC2CHW"),
        ({"channels_last": True}, [], IMAGES, "Add HWC2CHW"),
        ({"channels_last": True}, [], IMAGES[..., 0], r"shape \(12, 14\)"),
        ({"channels_last": True}, FINISH, IMAGES.reshape(5, 2, 12, 14, 3), r"\(2, 3, 12, 14\)"),
    ],
)
def test_a_format_that_makes_no_sense(options, ops, images, message):
    chain, read = T.Pipeline([T.ToDevice("cpu", **options), *ops]), []
    data = ds.Arrays(image=images, label=np.arange(len(images))).map(read.append, "label")
    with pytest.raises(T.ParameterError, match=message):
        list(ds.Loader(data.map(chain).batch(2), on_error="skip"))
    assert not read
    with pytest.raises(T.ParameterError, match=message):
        chain.run_batch(images)
    with pytest.raises(T.ParameterError, match=message):
        list(ds.Loader(ds.Arrays(image=images).map(chain).map(dict).batch(2), on_error="skip"))


def test_images_that_a_function_renames_are_not_passed_over():
    data = DATA.map([T.ToDevice("cpu", dtype="float16"), *FINISH]).batch(2)
    with pytest.raises(T.ParameterError, match=r"none of the columns \['x'\]"):
        data.map(lambda batch: {"x": batch["image"]})[0]
