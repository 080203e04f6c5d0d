"""What runs on a device gives what the same chain gives without one."""

import importlib
import pkgutil

import numpy as np
import op_cases
import pytest
from PIL import Image
from support import noise, picture

from pixelmill import dataset as ds
from pixelmill import transforms as T
from pixelmill.transforms.engine.buffers import Buffers

pytestmark = pytest.mark.heavy
torch = pytest.importorskip("torch")

MEAN, STD = [123.675, 116.28, 103.53], [58.395, 57.12, 57.375]
NORMALIZE = T.Normalize(MEAN, STD)
IMAGES, LABELS = noise(10, 12, 14, 3), np.arange(10) % 4
MIXUP, CUTMIX = T.MixUp(num_classes=4), T.CutMix(num_classes=4)


@T.register("test_devices.Dim")
class Dim(T.ValueOp):
    def apply(self, image, rng):
        return (image * rng.random()).astype(image.dtype)


CHAINS = [
    [],
    [NORMALIZE, T.HWC2CHW()],
    [T.RandomHorizontalFlip(), T.RandomVerticalFlip(), T.ToTensor(), T.RandomErasing(0.8)],
    [Dim(), T.RandomSolarize(100), T.CutOut(5, 2, fill=(1, 2, 3)), NORMALIZE, Dim()],
    [T.ToTensor(), T.RandomErasing(1, value="random"), T.RandomVerticalFlip(), T.Multiply(2.0)],
    [T.RandomApply([T.Invert(), T.Erase(1, 2, 3, 4)]), T.RandomChoice([Dim(), T.VerticalFlip()])],
    [T.ToDtype("uint16", scale=True), T.RandomHorizontalFlip(), T.CutOut(3)],
    [T.Views({"a": T.Pipeline([T.RandomHorizontalFlip(), Dim()]), "b": T.Invert()})],
]
MIXES = [
    [MIXUP],
    [CUTMIX, T.RandomHorizontalFlip(), Dim(), NORMALIZE],
    [T.ToTensor(), T.RandomChoice([MIXUP, CUTMIX]), T.Normalize([0.5], [0.2]), T.RandomErasing()],
    [NORMALIZE, T.RandomApply([MIXUP], p=1), T.RandomApply([T.Rescale(2, 1)]), Dim(), CUTMIX],
]


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def cross(request):
    return T.ToDevice(request.param)


def assert_same(got, expected, cross):
    if isinstance(expected, dict):
        assert list(got) == list(expected)
        got, expected = list(got.values()), list(expected.values())
    if isinstance(expected, list):
        for one, other in zip(got, expected, strict=True):
            assert_same(one, other, cross)
    elif isinstance(expected, np.ndarray):
        assert got.device.type == cross.device
        assert got.is_contiguous()
        np.testing.assert_allclose(got.cpu().numpy(), expected, 1e-6, 1e-6, strict=True)
    else:
        assert got == expected


def batches(data, **options):
    return list(ds.Loader(data, workers=2, seed=3, **options))


@pytest.mark.parametrize("ops", CHAINS)
@pytest.mark.parametrize("image", [IMAGES[0], IMAGES[:2], Image.fromarray(IMAGES[0])])
def test_one_image(ops, image, cross):
    for seed in range(4):
        got = T.Pipeline([cross, *ops])(image, seed=seed)
        assert_same(got, T.Pipeline([T.Lambda(np.asarray), *ops])(image, seed=seed), cross)


@pytest.mark.parametrize("ops", CHAINS + MIXES)
@pytest.mark.parametrize("optimize", [True, False])
def test_run_batch(ops, optimize, cross):
    before = IMAGES.copy()
    for seed, images in enumerate([IMAGES, list(IMAGES), IMAGES.reshape(10, 2, 6, 14, 3)]):
        batch = {"image": images, "label": LABELS}
        got = T.Pipeline([cross, *ops]).build(optimize).run_batch(batch, seed)
        assert_same(got, T.Pipeline(ops).run_batch(batch, seed), cross)
    np.testing.assert_array_equal(IMAGES, before)


@pytest.mark.parametrize("ops", CHAINS + MIXES)
def test_maps_before_and_after_the_batch(ops, cross):
    data = ds.Arrays(image=IMAGES, label=LABELS).shuffle().map(T.RandomCrop(9))
    expected = batches(data.batch(4).map(ops))
    assert_same(batches(data.batch(4).map([cross, *ops])), expected, cross)
    assert_same(batches(data.batch(4).map(cross).map(ops)), expected, cross)
    assert_same(batches(data.map(cross).batch(4).map(ops)), expected, cross)
    if ops in CHAINS:
        got = batches(data.map([cross, *ops]).batch(4))
        assert_same(got, batches(data.map(ops).batch(4)), cross)


def test_every_op_gives_the_same_or_is_refused_at_build(cross):
    modules = (f"op_cases.{module.name}" for module in pkgutil.iter_modules(op_cases.__path__))
    cases = [case for name in modules for case in importlib.import_module(name).CASES]
    images, followed = [picture(37, 45), noise(37, 45, 3)] * 2, set()
    for op in (case for case in cases if not isinstance(case, tuple)):
        try:
            runner = T.Pipeline([cross, op]).build()
        except T.ParameterError:
            continue
        assert_same(runner.run_batch(images, 1), T.Pipeline([op]).run_batch(images, 1), cross)
        followed.add(op.name)
    assert {"AdjustGamma", "Identity", "RandomErasing", "ToImage", "TypeCast"} <= followed
    assert "VerticalFlip" in followed


@pytest.mark.parametrize("dtype", [np.float32, np.uint16])
def test_images_that_are_not_bytes(dtype, cross):
    images = noise(6, 8, 9, 3, dtype=dtype)
    normalize = T.Normalize([0.4, 0.5, 0.6], [0.2, 0.3, 0.4])
    ops = [T.RandomInvert(), T.CutOut(3), T.RandomHorizontalFlip(), normalize, T.ToTensor()]
    got = T.Pipeline([cross, *ops]).run_batch(images, 1)
    assert_same(got, T.Pipeline(ops).run_batch(images, 1), cross)


@pytest.mark.parametrize("first", [[], [T.Invert()]])
def test_a_bare_array_of_planes(first, cross):
    ops = [*first, T.Normalize(MEAN, STD, is_hwc=False), T.RandomHorizontalFlip()]
    planes = noise(5, 3, 8, 9)
    got = T.Pipeline([cross, *ops]).run_batch(planes, 1)
    assert_same(got, T.Pipeline(ops).run_batch(planes, 1), cross)


def test_sources_of_two_dtypes_share_a_batch(cross):
    first = [T.ToTensor(), T.RandomApply([T.Resize((6, 7)), T.Resize((12, 14))])]
    got = T.Pipeline([*first, cross, T.RandomVerticalFlip()]).run_batch(IMAGES, 1)
    assert_same(got, T.Pipeline([*first, T.RandomVerticalFlip()]).run_batch(IMAGES, 1), cross)


@pytest.mark.parametrize("collate", ["stack", "list", "pad"])
def test_annotations_follow_a_flip(collate, cross):
    boxes = [np.array([[1, 2, 5, 6]] * (n % 3), np.float32).reshape(-1, 4) for n in range(10)]
    data = ds.Arrays(image=IMAGES, mask=IMAGES[..., 0], boxes=boxes)
    ops = [T.RandomHorizontalFlip(), NORMALIZE]
    got = batches(data.map([cross, *ops]).batch(4, collate=collate))
    assert_same(got, batches(data.map(ops).batch(4, collate=collate)), cross)


@pytest.fixture
def photos(tmp_path):
    (tmp_path / "cats").mkdir()
    for number in range(6):
        Image.fromarray(picture(40 + number, 50)).save(tmp_path / "cats" / f"{number}.jpg")
    (tmp_path / "cats" / "2.jpg").write_bytes(b"not an image")
    return ds.ImageFolder(tmp_path)


def test_device_target_with_files_of_which_one_is_bad(photos, cross, monkeypatch):
    monkeypatch.setattr("pixelmill.transforms.ops.normalize._DEVICES", {"GPU": cross.device})

    def load(target):
        finish = [T.Normalize(MEAN, STD, device_target=target), T.HWC2CHW()]
        train = T.Pipeline([T.Decode(), T.RandomResizedCrop(16), T.RandomHorizontalFlip(), *finish])
        return batches(photos.shuffle().map(train).batch(3), on_error="skip")

    assert_same(load("GPU"), load("CPU"), cross)


@pytest.mark.parametrize("on_error", ["skip", "replace"])
def test_a_file_that_fails_while_its_row_is_computed(on_error, folder, cross):
    path = folder / "cat" / "05.jpg"
    path.write_bytes(path.read_bytes()[:-200])
    data = ds.ImageFolder(folder).map([T.Decode(), T.Resize((8, 9))])
    got = batches(data.map([cross, NORMALIZE]).batch(4), on_error=on_error)
    assert_same(got, batches(data.map(NORMALIZE).batch(4), on_error=on_error), cross)
    assert len(got[1]["image"]) == (3 if on_error == "skip" else 4)


def test_images_of_two_sizes_do_not_stack(folder, cross):
    with pytest.raises(T.SpecError, match="cannot stack 'image'"):
        batches(ds.ImageFolder(folder).map([T.Decode(), cross]).batch(4))


def test_a_function_may_reuse_the_array_that_it_returns(cross):
    kept = IMAGES[0].copy()
    data = ds.Arrays(image=IMAGES).map(lambda image: np.add(image, 0, out=kept), "image")
    assert_same(data.map(cross).batch(10)[0]["image"], IMAGES, cross)


def test_a_functions_tensors_are_moved():
    data = ds.Arrays(image=IMAGES, label=LABELS).map(T.ToTorch()).map(dict)
    for each in (data.map(T.ToDevice("meta")).batch(4), data.batch(4).map(T.ToDevice("meta"))):
        assert all(column.is_meta for column in each[0].values())


@pytest.mark.parametrize("place", [0, 2])
def test_a_batch_crosses_once_as_bytes(place, monkeypatch):
    sent, real = [], torch.from_numpy
    monkeypatch.setattr(torch, "from_numpy", lambda array: sent.append(array) or real(array))
    ops = [NORMALIZE, T.HWC2CHW(), Dim(), T.RandomHorizontalFlip(), T.RandomErasing()]
    ops.insert(place, T.ToDevice("meta"))  # it holds no values, so none can come back to the CPU
    data = ds.Arrays(image=IMAGES, label=LABELS).map(ops).batch(10)
    (batch,) = batches(data.map([MIXUP, T.Rescale(2), T.RandomVerticalFlip()]))
    assert batch["image"].is_meta
    assert batch["label"].is_meta
    pixels = [array for array in sent if array.ndim == 4]
    assert [(array.dtype, array.size) for array in pixels] == [(np.uint8, IMAGES.size)]


def test_batches_that_are_kept_are_never_overwritten(cross):
    images = noise(48, 200, 200, 3)
    got = batches(ds.Arrays(image=images).map(cross).batch(4))
    assert_same(torch.cat([batch["image"] for batch in got]), images, cross)


def test_an_op_in_a_later_map_is_named():
    data = ds.Arrays(image=IMAGES).map(T.ToDevice("cpu")).batch(4)
    for op in (T.Resize(4), T.GaussianBlur(3)):
        with pytest.raises(T.ParameterError, match=f"{op.name} cannot follow"):
            batches(data.map(op))


def test_a_missing_device_is_an_error():
    with pytest.raises(T.ParameterError, match="'cuda:99' is not available"):
        T.Pipeline([T.ToDevice(torch.device("cuda", 99))]).build()
    if not hasattr(torch, "npu"):
        with pytest.raises(T.ParameterError, match=r"Ascend.*torch_npu"):
            T.Normalize(MEAN, STD, device_target="Ascend").build()


def test_to_torch_makes_no_copy(monkeypatch):
    assert np.shares_memory(T.ToTorch()(IMAGES[0]).numpy(), IMAGES)
    made, real = [], Buffers.empty
    monkeypatch.setattr(Buffers, "empty", lambda *args: made.append(real(*args)) or made[-1])
    data = ds.Arrays(image=IMAGES).map(T.ToTensor())
    for each in (data.batch(10).map(T.ToTorch()), data.map(T.ToTorch()).batch(10)):
        made.clear()
        assert np.shares_memory(each[0]["image"].numpy(), made[0])
    assert not np.shares_memory(ds.Arrays(image=IMAGES).map(T.ToTorch())[0]["image"], IMAGES)


def test_a_function_of_a_tensor_cannot_write_to_the_input():
    image = IMAGES[0].copy()
    assert not T.Pipeline([T.ToTorch(), T.Lambda(torch.Tensor.zero_)])(image).any()
    np.testing.assert_array_equal(image, IMAGES[0])


def test_tensors_stack():
    data = ds.Arrays(image=IMAGES, label=LABELS).map(T.ToTorch())
    for each in (data, data.map(lambda image: image.clone(), columns="image"), data.map(dict)):
        batch = each.batch(10)[0]
        assert torch.equal(batch["image"], torch.from_numpy(IMAGES))
        assert torch.equal(batch["label"], torch.from_numpy(LABELS))


def test_as_the_transform_of_a_torch_dataset():
    vision = pytest.importorskip("torchvision")
    ours = T.Pipeline([T.Resize(8), T.ToTensor(), T.ToTorch(), T.Lambda(torch.sqrt)])
    v1 = vision.transforms
    theirs = v1.Compose([v1.Resize(8), v1.ToTensor(), torch.sqrt])
    got, expected = (
        next(iter(torch.utils.data.DataLoader(vision.datasets.FakeData(4, (3, 16, 16), 2, t), 4)))
        for t in (ours, theirs)
    )
    assert torch.equal(got[0], expected[0])


@pytest.mark.parametrize("op", [T.ToTorch(), T.ToDevice("cpu")])
def test_contract(op):
    T.check_op(op, picture(37, 45))
    assert torch.equal(T.Pipeline([op, T.Invert()]).trace(IMAGES[0]).output, op(255 - IMAGES[0]))


def test_columns_that_a_map_does_not_name_become_tensors_too():
    data = ds.Arrays(image=IMAGES, label=list(range(len(IMAGES))))
    batch = data.map(T.ToDevice("cpu"), "image").batch(2)[0]
    assert all(torch.is_tensor(column) for column in batch.values())


def test_a_loader_checks_the_order_across_maps_before_it_reads():
    data = ds.ImageFolder("nowhere").map([T.Decode(), T.ToDevice("cpu")]).map(T.Resize(8))
    with pytest.raises(T.PixelmillError, match="Resize"):
        next(iter(ds.Loader(data)))


@pytest.mark.gpu
def test_batches_stay_whole_while_the_model_lags_behind():
    data = ds.Arrays(image=noise(512, 64, 64, 3)).shuffle()
    chain = [T.RandomHorizontalFlip(), NORMALIZE, T.HWC2CHW()]
    expected = [batch["image"] for batch in batches(data.map(chain).batch(16))]
    loader = ds.Loader(data.map([T.ToDevice("cuda"), *chain]).batch(16), 4, seed=3)
    weights, copies = torch.ones(4096, 4096, device="cuda"), []
    for batch in loader:
        # The copy is only queued when the batch is dropped, so its memory must not be reused yet.
        for _ in range(8):
            weights @ weights
        copies.append(batch["image"].clone())
    for copy, array in zip(copies, expected, strict=True):
        np.testing.assert_array_equal(copy.cpu().numpy(), array)
