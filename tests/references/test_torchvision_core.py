import numpy as np
import pytest
from PIL import Image
from support import assert_same, needs_shared, noise, photos

from pixelmill import transforms as T

pytestmark = pytest.mark.heavy
torch = pytest.importorskip("torch")
stats = pytest.importorskip("scipy.stats")
v2 = pytest.importorskip("torchvision.transforms.v2")


@needs_shared
@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
def test_the_evaluation_recipe_has_no_pixel_off(interpolation):
    mode = v2.InterpolationMode(interpolation)
    mean, std = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
    theirs = v2.Compose([v2.Resize(256, mode), v2.CenterCrop(224)])
    ours = T.Pipeline([T.Decode(), T.Resize(256, interpolation=mode), T.CenterCrop(224)])
    finished = T.Pipeline([ours, T.ToTensor(), T.Normalize(mean, std)])
    for path in photos():
        expected = theirs(Image.open(path).convert("RGB"))
        assert_same(ours(path), np.asarray(expected))
        tensor = v2.functional.pil_to_tensor(expected).float() / 255
        assert_same(finished(path), v2.Normalize(mean, std)(tensor).numpy())


def test_center_crop_rounds_and_pads_alike():
    for height in range(1, 14):
        image = noise(height, 9, 3)
        for size in [(4, 4), (7, 12), (10, 6)]:
            expected = v2.CenterCrop(size)(Image.fromarray(image))
            assert_same(T.CenterCrop(size)(image), np.asarray(expected))


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic", "nearest-exact"])
def test_without_antialiasing_it_is_the_tensor_resize(interpolation):
    image = noise(53, 40, 3, dtype=np.float32)
    for size in [(20, 17), (90, 31), (7, 77)]:
        theirs = v2.Resize(size, v2.InterpolationMode(interpolation), antialias=False)
        expected = theirs(torch.from_numpy(image).permute(2, 0, 1)).permute(1, 2, 0)
        ours = T.Resize(size, interpolation=interpolation, antialias=False)(image)
        np.testing.assert_allclose(ours, expected, atol=1e-5)


@pytest.mark.parametrize("size", [(375, 500), (40, 600), (500, 20)])
@pytest.mark.parametrize(
    ("name", "options"),
    [("RandomResizedCrop", {}), ("RandomCrop", {"padding": 3, "pad_if_needed": True})],
)
def test_crops_have_its_distribution(name, options, size):
    torch.manual_seed(0)
    theirs, ours = (getattr(library, name)(64, **options) for library in (v2, T))
    expected = []
    for _ in range(3000):
        draw = theirs.make_params([torch.empty(1, *size)])
        left, top = draw.get("padding", (0, 0))[:2]
        expected.append((draw["top"] - top, draw["left"] - left, draw["height"], draw["width"]))
    rng = T.Rng(0)
    drawn = [ours.moves(*size, rng)[0][:4] for _ in range(3000)]
    for a, b in zip(np.transpose(drawn), np.transpose(expected), strict=True):
        assert stats.ks_2samp(a, b, method="asymp").pvalue > 0.001
