"""timm's AutoAugment, AugMix, erasing and Mixup give timm's pixels, and draw as timm does."""

import random

import numpy as np
import pytest
from PIL import Image
from support import noise, picture

from pixelmill import dataset as ds
from pixelmill import serialization
from pixelmill import transforms as T
from pixelmill.transforms.ops.policy_steps import IDENTITY, KINDS

pytestmark = pytest.mark.heavy
torch = pytest.importorskip("torch")
timm = pytest.importorskip("timm")
stats = pytest.importorskip("scipy.stats")
augment = pytest.importorskip("timm.data.auto_augment")
erasing = pytest.importorskip("timm.data.random_erasing")

IMAGE = picture(41, 53)
SETTINGS = {"interpolation": Image.Resampling.BICUBIC, "translate_const": 17, "img_mean": (9, 8, 7)}


@pytest.fixture(autouse=True)
def _seeded():
    random.seed(0)
    np.random.seed(0)


def imported(transform):
    pipeline = serialization.from_torchvision(transform)
    assert serialization.loads(serialization.dumps(pipeline)) == pipeline
    return pipeline


def alike(ours, theirs):
    return stats.ks_2samp(np.round(ours, 5), np.round(theirs, 5)).pvalue > 1e-3


@pytest.mark.parametrize("name", sorted(set(augment.NAME_TO_OP) - {"GaussianBlurRand"}))
@pytest.mark.parametrize("magnitude", [0, 3, 10])
def test_each_step_gives_timms_pixels(name, magnitude):
    reference = augment.AutoAugment([[augment.AugmentOp(name, 1.0, magnitude, SETTINGS)]])
    theirs = np.array([reference(Image.fromarray(IMAGE)) for _ in range(12)], int)
    op = imported(reference)
    ours = np.array([op(IMAGE, seed=seed) for seed in range(12)], int)
    gaps = np.abs(ours[:, None] - theirs).max((2, 3, 4))  # each has up to two directions
    # Our shifts pass through the centre, which moves their last bit, and Pillow rounds down.
    assert max(*gaps.min(0), *gaps.min(1)) <= name.startswith("Translate")


@pytest.mark.parametrize("config", ["original", "originalr", "v0-mstd0.5", "v0r", "3a"])
def test_autoaugment_draws_as_timm_does(config):
    reference, theirs = augment.auto_augment_transform(config, dict(SETTINGS)), []
    op = imported(reference).ops[-1]
    for step in (step for steps in reference.policy for step in steps):
        kind = max((kind for kind in KINDS if step.name.startswith(kind)), key=len)
        step.aug_fn = lambda image, *amount, kind=kind, **_: theirs.append((kind, *amount))
    for _ in range(3000):
        reference(None)
    drawn = [step for key in range(3000) for step in op._draw(41, 53, T.Rng(key))]
    ours = [(KINDS[step.kind], step.amount) for step in drawn if step.kind != IDENTITY]
    assert len(ours) == pytest.approx(len(theirs), rel=0.04)
    assert alike(*([KINDS.index(step[0]) for step in steps] for steps in (ours, theirs)))
    for kind in {"Rotate", "Solarize", "Posterize", "Color"} & {step[0] for step in theirs}:
        assert alike(*([s[1] for s in steps if s[0] == kind] for steps in (ours, theirs))), kind


def test_the_random_blur_of_3a():
    reference = augment.AutoAugment([[augment.AugmentOp("GaussianBlurRand", 1.0, 7)]])
    op, image = imported(reference), noise(12, 12, 3)
    theirs = [np.std(reference(Image.fromarray(image))) for _ in range(500)]
    assert alike([op(image, seed=seed).std() for seed in range(500)], theirs)


@pytest.mark.parametrize("blended", [False, True])
def test_augmix_blends_as_timm_does(blended, monkeypatch):
    steps = [augment.AugmentOp("Solarize", 1.0, 4)]
    reference = augment.AugMixAugment(steps, alpha=0.7, width=4, depth=1, blended=blended)
    op = imported(reference).ops[-1]
    for seed in range(10):
        weights, share = np.float32(np.random.dirichlet([1] * 4)), np.float32(np.random.rand())
        chains = op._draw(41, 53, T.Rng(seed))[2]
        with monkeypatch.context() as patch:
            patch.setattr(type(op), "_draw", lambda *_, drawn=(weights, share, chains): drawn)
            ours = op(IMAGE, seed=seed)
        mix = reference._apply_blended if blended else reference._apply_basic
        np.testing.assert_array_equal(ours, mix(Image.fromarray(IMAGE), weights, share))


@pytest.mark.parametrize("config", ["augmix-m5-w4-d2", "augmix-m9-b1"])
def test_augmix_changes_images_as_much_as_timms(config):
    reference = timm.data.create_transform(32, is_training=True, auto_augment=config)
    (policy,) = (step for step in reference.transforms if isinstance(step, augment.AugMixAugment))
    (op,) = (op for op in imported(reference).ops if op.name == "TimmAugMix")
    image = IMAGE[:16, :16].astype(int)
    ours = [np.abs(op(IMAGE[:16, :16], seed=seed) - image).mean() for seed in range(400)]
    theirs = [np.abs(policy(Image.fromarray(IMAGE[:16, :16])) - image).mean() for _ in range(400)]
    assert alike(ours, theirs)


@pytest.mark.parametrize("counts", [(1, 4), (3, 3)])
def test_several_erased_boxes_cover_as_much_as_timms(counts):
    reference = erasing.RandomErasing(0.8, min_count=counts[0], max_count=counts[1], device="cpu")
    ours = imported(reference).run_batch(np.ones((2000, 1, 30, 40), np.float32), seed=0)
    theirs = reference(torch.ones(2000, 1, 30, 40)).numpy()
    assert alike(*(images.mean((1, 2, 3)) for images in (ours, theirs)))
    assert alike(*(np.abs(np.diff(images)).sum((1, 2, 3)) for images in (ours, theirs)))  # edges


@pytest.mark.parametrize(
    "options",
    [
        {"mixup_alpha": 0.8, "cutmix_alpha": 1.0, "prob": 0.7, "switch_prob": 0.3},
        {"mixup_alpha": 0, "cutmix_alpha": 2.0, "correct_lam": False, "label_smoothing": 0},
        {"cutmix_minmax": (0.2, 0.8), "mode": "pair", "label_smoothing": 0.2},
        {"mixup_alpha": 0.4, "cutmix_alpha": 0.5, "mode": "elem", "prob": 0.9},
    ],
    ids=str,
)
def test_mixup_mixes_as_timm_does(options):
    reference = timm.data.Mixup(num_classes=5, **options)
    op, labels = imported(reference), np.arange(4)
    # Channel n of image n is 1, so a result shows how much it has of each.
    images = np.broadcast_to(np.eye(4, dtype=np.float32)[..., None, None], (4, 4, 9, 13)).copy()

    def facts(mixed, shares):
        mixed, shares = np.asarray(mixed), np.asarray(shares)
        assert (mixed.dtype, shares.dtype, shares.shape) == (np.float32, np.float32, (4, 5))
        own = mixed.mean((2, 3)).diagonal()
        gaps = own[0] - own[3], own[0] - own[1], own[0] - shares[0, 0]
        return own[0], mixed[0, 0].std(), mixed[0, 3].mean(), *shares[0], *gaps

    ours = [facts(*op(images, labels, seed=seed)) for seed in range(600)]
    theirs = [facts(*reference(torch.tensor(images), torch.tensor(labels))) for _ in range(600)]
    for pair in zip(np.transpose(ours), np.transpose(theirs), strict=True):
        assert alike(*pair)


def test_mixup_of_several_labels_and_in_a_dataset():
    reference = timm.data.Mixup(num_classes=3, multi_label=True)
    reference.mixup_enabled = False
    images, labels = noise(4, 6, 7, 3), np.float32([[1, 0, 1], [0, 0, 0], [1, 1, 1], [0, 1, 0]])
    data = ds.Arrays(image=images, label=labels).map(T.ToTensor()).batch(4)
    batch = data.map(imported(reference)).at_epoch(0)[0]
    mixed, shares = reference(torch.tensor(data[0]["image"]), torch.tensor(labels))
    np.testing.assert_array_equal(batch["image"], mixed)
    np.testing.assert_allclose(batch["label"], shares, atol=1e-7)


def test_the_mixup_that_collates_bytes(monkeypatch):
    reference, images = timm.data.FastCollateMixup(num_classes=4), noise(4, 3, 6, 7)
    mixed, shares = imported(reference)(images, np.arange(4), seed=1)
    own = (shares[0, 0] - 0.025) / 0.9  # without the smoothing
    monkeypatch.setattr(reference, "_params_per_batch", lambda: (float(own), False))
    expected, expected_shares = reference(list(zip(images, range(4), strict=True)))
    np.testing.assert_array_equal(mixed, expected.numpy(), strict=True)
    np.testing.assert_allclose(shares, expected_shares, atol=1e-6)
