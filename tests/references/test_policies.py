"""Augmentation policies against torchvision and timm: pixels for a fixed draw, and the draws."""

import random
from collections import Counter

import numpy as np
import pytest
from PIL import Image
from support import picture

from pixelmill import transforms as T
from pixelmill.transforms.ops.policy_steps import IDENTITY, KINDS, ROTATE, Drawn
from pixelmill.transforms.ops.subpolicies import SUBPOLICIES
from pixelmill.transforms.ops.timm_policy import step_amount

pytestmark = pytest.mark.heavy
torch = pytest.importorskip("torch")
v2 = pytest.importorskip("torchvision.transforms.v2")
timm_augment = pytest.importorskip("timm.data.auto_augment")
stats = pytest.importorskip("scipy.stats")

HEIGHT, WIDTH = 75, 100
IMAGE = picture(HEIGHT, WIDTH)
POLICIES = [
    *(("AutoAugment", {"policy": policy}) for policy in v2.AutoAugmentPolicy),
    ("RandAugment", {}),
    ("RandAugment", {"magnitude": 6, "interpolation": "bilinear", "fill": (9, 80, 200)}),
    ("RandAugment", {"num_ops": 3, "magnitude": 15, "num_magnitude_bins": 21}),
    ("TrivialAugmentWide", {}),
]


def with_draw(op, draw, image=IMAGE):
    """Run `op` with its draw replaced."""
    vars(op)["_draw"] = lambda height, width, rng: draw
    return op(image)


def record(reference, op, run=True):
    """Make a torchvision policy list the steps that it takes, in the terms of `op`."""
    steps, apply = [], reference._apply_image_or_video_transform

    def spy(image, kind, magnitude, **options):
        steps.append(op._step(KINDS.index(kind), magnitude))
        return apply(image, kind, magnitude, **options) if run else image

    reference._apply_image_or_video_transform = spy
    return steps


def share_within_one(ours, theirs):
    return np.mean(np.abs(ours.astype(int) - np.asarray(theirs)) <= 1)


def assert_one_distribution(ours, theirs):
    ours, theirs = Counter(ours), Counter(theirs)
    table = [[counts[key] for key in ours | theirs] for counts in (ours, theirs)]
    assert stats.chi2_contingency(table).pvalue > 1e-3


@pytest.mark.parametrize(("name", "options"), POLICIES)
def test_pixels_are_torchvisions(name, options):
    op, reference = getattr(T, name)(**options), getattr(v2, name)(**options)
    steps = record(reference, op)
    torch.manual_seed(0)
    for _ in range(150):
        steps.clear()
        expected = reference(Image.fromarray(IMAGE))
        assert share_within_one(with_draw(op, steps), expected) >= 0.998, steps


@pytest.mark.parametrize(
    ("name", "options"), [*POLICIES, ("AugMix", {}), ("AugMix", {"all_ops": False, "severity": 10})]
)
def test_draws_are_torchvisions(name, options):
    op, reference = getattr(T, name)(**options), getattr(v2, name)(**options)
    theirs, image = record(reference, op, run=False), Image.fromarray(IMAGE)
    count = {"AugMix": 600, "TrivialAugmentWide": 12000}.get(name, 3000)
    torch.manual_seed(0)
    for _ in range(count):
        reference(image)
    draws = [op._draw(HEIGHT, WIDTH, T.Rng(key)) for key in range(count * 3)]
    if name == "AugMix":
        assert stats.kstest([own for own, _ in draws], "uniform").pvalue > 1e-3
        assert all(own + sum(w for w, _ in rest) == pytest.approx(1) for own, rest in draws)
        draws = [[step for _, chain in rest for step in chain] for _, rest in draws]
    ours = [step for draw in draws for step in draw]
    if name == "AutoAugment":  # which gives a step that it skips as the identity
        ours = [step for step in ours if step.kind != IDENTITY]
    assert set(theirs) <= set(ours)
    assert len(ours) / 3 == pytest.approx(len(theirs), rel=0.04)
    assert_one_distribution(ours, theirs)


@pytest.mark.parametrize("policy", v2.AutoAugmentPolicy)
def test_subpolicies_are_torchvisions(policy):
    theirs = v2.AutoAugment(policy)._policies
    assert SUBPOLICIES[policy.value] == [[(k, p, n or 0) for k, p, n in sub] for sub in theirs]


@pytest.mark.parametrize("options", [{}, {"fill": (9, 80, 200), "severity": 7}, {"all_ops": False}])
@pytest.mark.parametrize("depth", [1, 3])
def test_augmix_pixels_are_torchvisions(options, depth):
    op, reference = T.AugMix(chain_depth=depth, **options), v2.AugMix(chain_depth=depth, **options)
    steps, shares = record(reference, op), []
    weights = {2: [0.25, 0.75], 3: [0.5, 0.3, 0.2]}
    reference._sample_dirichlet = lambda alpha: torch.tensor([weights[alpha.shape[1]]])
    torch.manual_seed(0)
    for _ in range(60):
        steps.clear()
        expected = reference(Image.fromarray(IMAGE))
        copies = [(0.75 * w, steps[depth * n :][:depth]) for n, w in enumerate(weights[3])]
        shares.append(share_within_one(with_draw(op, (0.25, copies)), expected))
    # torchvision works on tensors here, whose rounding is up to a level from Pillow's and ours.
    # In a chain, a later Posterize, Solarize or Equalize can widen that level.
    assert min(shares) == 1 if depth == 1 else np.mean(shares) >= 0.998


def our_kind(name):
    return name.removesuffix("Increasing").removesuffix("Rel")


@pytest.mark.parametrize("tail", ["inc0", "inc1", "t3a", "t3aw", "tweights"])
@pytest.mark.parametrize("magnitude", [0, 3, 9, 14])
def test_pixels_are_timms(tail, magnitude, monkeypatch):
    config = f"rand-m{magnitude}-mmax15-p1-{tail}"
    op = T.TimmRandAugment(config)
    for sign, name in ((1, "bilinear"), (-1, "bicubic")):
        monkeypatch.setattr(timm_augment, "_randomly_negate", lambda v, sign=sign: sign * v)
        settings = {"interpolation": Image.Resampling[name.upper()]}
        for step in timm_augment.rand_augment_transform(config, settings).ops:
            kind = KINDS.index(our_kind(step.name))
            amount = step_amount(kind, magnitude / 10, sign, tail != "inc0", 0.45, (HEIGHT, WIDTH))
            drawn = Drawn(kind, amount, name == "bicubic")
            expected = step(Image.fromarray(IMAGE))
            assert share_within_one(with_draw(op, [drawn]), expected) >= 0.998, drawn


@pytest.mark.parametrize(
    "config", ["rand-m9-mstd0.5-inc1", "rand-m7-n3-mstd101-p0.8-t3aw", "rand-mstd2-tweights"]
)
def test_draws_are_timms(config):
    reference, theirs = timm_augment.rand_augment_transform(config), []
    for step in reference.ops:
        kind = KINDS.index(our_kind(step.name))
        step.aug_fn = lambda image, *amount, kind=kind, **_: theirs.append((kind, *amount))
    random.seed(0)
    np.random.seed(0)
    for _ in range(6000):
        reference(None)
    op = T.TimmRandAugment(config)
    ours = [step for key in range(6000) for step in op._draw(HEIGHT, WIDTH, T.Rng(key))]
    assert len(ours) == pytest.approx(len(theirs), rel=0.03)
    assert_one_distribution([step[0] for step in ours], [step[0] for step in theirs])
    angles = [[step[1] for step in steps if step[0] == ROTATE] for steps in (ours, theirs)]
    assert stats.ks_2samp(*angles).pvalue > 1e-3
    filters = Counter(step.filter for step in ours if step.kind == ROTATE)
    assert filters[1] == pytest.approx(filters[0], rel=0.25)
