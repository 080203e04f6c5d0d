"""The usual recipes call Python for each batch, and never for each image."""

import importlib.util
import sys

import numpy as np
import pytest
from support import MEAN, REPOSITORY, STD, encode, picture

from pixelmill import dataset as ds
from pixelmill import transforms as T

_SPEC = importlib.util.spec_from_file_location("recipes", REPOSITORY / "benchmarks/recipes.py")
recipes = importlib.util.module_from_spec(_SPEC)
_SPEC.loader.exec_module(recipes)

FEW, MANY = 32, 64
# timm's training transform, which cannot be imported without timm.
TIMM = [
    T.Decode(),
    T.RandomResizedCrop(224, interpolation="bicubic"),
    T.RandomHorizontalFlip(),
    T.TimmRandAugment(interpolation="bicubic"),
    T.ToTensor(),
    T.Normalize(recipes.MEAN, recipes.STD, is_hwc=False),
    T.RandomErasing(0.25, value="random"),
]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """A folder of JPEGs with boxes, and one of PNGs, as the benchmarks lay them out."""
    made = {}
    for kind in ("JPEG", "PNG"):
        made[kind] = folder = tmp_path_factory.mktemp(kind)
        (folder / "all").mkdir()
        for n in range(MANY):
            options = {"subsampling": n % 3} if kind == "JPEG" else {}
            content = encode(picture(40 + n, 120 - n, seed=n), kind, **options)
            (folder / f"all/{n:02}.{kind.lower()}").write_bytes(content)
    np.save(made["JPEG"] / "boxes.npy", np.float32([[[2, 3, 30, 25], [20, 9, 50, 38]]] * MANY))
    return made


def calls_for_a_batch(samples, size):
    """Return the most Python functions that the first batch of an epoch takes, over some epochs."""
    loader, counts = ds.Loader(samples.batch(size), workers=0), []

    def note(frame, event, argument):
        counts[-1] += event == "call"

    for _ in range(5):
        batches = iter(loader)
        counts.append(0)
        sys.setprofile(note)
        try:
            assert len(next(batches)["image"]) == size
        finally:
            sys.setprofile(None)
    return max(counts[1:])  # the first one fills caches


def calls_per_image(samples):
    return (calls_for_a_batch(samples, MANY) - calls_for_a_batch(samples, FEW)) / (MANY - FEW)


@pytest.mark.parametrize(
    "job",
    ["train", "eval", "augment", "timm", "simclr", "png", "detection", "mosaic", "flip_first"],
)
@pytest.mark.slow
def test_a_recipe_makes_no_call_for_each_image(job, folders):
    source = recipes.source(job, folders["PNG" if job == "png" else "JPEG"])
    ops = TIMM if job == "timm" else recipes.pipeline(job).ops
    ours = [op for op in ops if not isinstance(op, T.RandomHsvShift)]  # that one is OpenCV's
    assert calls_per_image(source.map(ours)) < 1


@pytest.mark.parametrize("job", ["cached", "cifar"])
def test_nor_does_one_on_arrays(job, folders):
    assert calls_per_image(recipes.source(job, folders["JPEG"]).map(recipes.pipeline(job))) < 1


def test_the_count_sees_a_chain_that_does(folders):
    chain = [T.Decode(), T.Resize((8, 8)), T.Lambda(np.flipud), T.Normalize(MEAN, STD)]
    assert calls_per_image(ds.ImageFolder(folders["JPEG"]).map(chain)) > 1
