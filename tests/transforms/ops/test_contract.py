"""Every registered op passes the same checks, on every kind of image."""

import importlib
import pkgutil

import numpy as np
import op_cases
import pytest
from support import assert_same, noise, picture

from pixelmill import dataset as ds
from pixelmill import serialization
from pixelmill import transforms as T

CASES = [
    case if isinstance(case, tuple) else (case, None)
    for module in pkgutil.iter_modules(op_cases.__path__)
    for case in importlib.import_module(f"op_cases.{module.name}").CASES
]
IMAGES = {
    "grey": noise(37, 45),
    "one channel": noise(37, 45, 1),
    "five channels": noise(37, 45, 5),
    "16-bit": noise(37, 45, 3, dtype=np.uint16),
    "float": noise(37, 45, 3, dtype=np.float32),
    "frames": noise(2, 37, 45, 3),
    "strided": picture(45, 74).swapaxes(0, 1)[::-2],
}
OURS = [
    cls for cls in T.Operation.class_registry.values() if cls.__module__.startswith("pixelmill")
]


def case_id(value):
    return getattr(value, "name", "")


def test_every_op_is_documented_has_a_case_and_is_exported_unless_for_importers():
    # An op that needs a role is tried in the pipeline that declares it.
    declaring = [op for op, _ in CASES if isinstance(op, T.Pipeline) and op.roles]
    tried = [op for op, _ in CASES] + [op for pipeline in declaring for op in pipeline.ops]
    # The step that runs Albumentations is tried in references/test_wrapped_albumentations.py.
    assert {cls.name for cls in set(OURS) - set(map(type, tried))} == {"Albumentations"}
    for cls in OURS:
        for_importers = ".ops.imported" in cls.__module__
        assert getattr(T, cls.name, None) is (None if for_importers else cls)
        assert (cls.name in T.__all__) != for_importers
        assert not cls.__doc__.startswith(f"{cls.__name__}(")


@pytest.mark.parametrize(("op", "example"), CASES, ids=case_id)
def test_contract(op, example):
    T.check_op(op, picture(37, 45) if example is None else example)
    if "json" not in op.exempt_from:
        assert serialization.loads(serialization.dumps(op)) == op


@pytest.mark.parametrize("op", [op for op, example in CASES if example is None], ids=case_id)
@pytest.mark.slow
def test_other_images_work_or_are_refused_by_infer(op):
    for image in IMAGES.values():
        try:
            op.infer({"image": T.Spec(image.shape, image.dtype)})
        except T.SpecError:
            with pytest.raises(T.SpecError, match=op.name):
                op(image)
        else:
            T.check_op(op, image)


@pytest.mark.parametrize("op", [op for op, example in CASES if example is None], ids=case_id)
def test_a_batch_without_objects_passes(op):
    empty = {"boxes": [np.zeros((0, 4), np.float32)] * 2, "labels": [np.zeros(0, np.int64)] * 2}
    data = ds.Arrays(image=[picture(37, 45)] * 2, **empty)
    cutting = ("FiveCrop", "TenCrop", "SlicePatches", "Slice", "PadEnd")
    if op.name in (*cutting, "Views", "AugMix", "Lambda"):  # this Lambda transposes
        with pytest.raises(T.PixelmillError, match="boxes"):
            data.map(op).at_epoch(0)[0]
    else:
        (batch,) = data.map(op).batch(2, collate="list").at_epoch(0)
        assert_same({name: batch[name] for name in empty}, empty)
