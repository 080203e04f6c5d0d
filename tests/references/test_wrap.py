import pickle

import numpy as np
import pytest
from PIL import Image
from support import assert_same, noise

from pixelmill import dataset as ds
from pixelmill import transforms as T

pytestmark = pytest.mark.heavy
torch = pytest.importorskip("torch")
tv_tensors = pytest.importorskip("torchvision.tv_tensors")


@pytest.mark.parametrize("wrapped", [True, False])
@pytest.mark.parametrize("channels", [1, 3, 8])
def test_an_image_tensor_has_its_channels_first(channels, wrapped):
    images = noise(4, channels, 10, 12)
    tensor = torch.from_numpy(images)
    data = ds.Wrap(torch.utils.data.TensorDataset(tensor)) if wrapped else ds.Arrays(image=tensor)
    data = pickle.loads(pickle.dumps(data))
    assert_same(data.batch(4)[0]["image"], images)
    assert_same(data.map(T.HorizontalFlip()).batch(4)[0]["image"], images[..., ::-1])
    assert_same(data.batch(4).map(T.HorizontalFlip())[0]["image"], images[..., ::-1])
    assert data.map(T.Resize((5, 6)))[0]["image"].shape == (channels, 5, 6)
    assert np.allclose(ds.statistics(data).mean, images.mean((0, 2, 3)))


def test_a_tensor_with_its_channels_last_keeps_them():
    image = noise(10, 12, 3)
    flipped = ds.Wrap([torch.from_numpy(image)]).map(T.HorizontalFlip())
    assert_same(flipped[0]["image"], image[:, ::-1])


@pytest.mark.parametrize("kind", [Image.fromarray, lambda mask: tv_tensors.Mask(mask[None])])
def test_the_mask_of_a_pair_follows_its_image(kind):
    mask = noise(10, 12)
    flipped = ds.Wrap([(noise(10, 12, 3), kind(mask))]).map(T.HorizontalFlip())
    assert_same(flipped[0]["mask"], mask[:, ::-1])


def test_a_detection_target_keeps_its_meaning():
    boxes = [[1, 2, 3, 3], [20, 20, 10, 5]]
    target = {
        "boxes": tv_tensors.BoundingBoxes(boxes, format="XYWH", canvas_size=(50, 50)),
        "labels": torch.tensor([1, 2]),
        "area": torch.tensor([9, 50]),
        "iscrowd": torch.tensor([0, 1]),
    }
    sample = ds.Wrap([(torch.zeros(3, 50, 50), target)]).map(T.CenterCrop(20))[0]
    assert [sample[name].tolist() for name in target] == [[[5, 5, 15, 10]], [2], [50], [1]]
