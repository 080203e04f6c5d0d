"""`help` of every public name is short in its signature and describes each argument.

The examples in docstrings run, beside the data of `project.py`.
"""

import doctest
import inspect
import re
from pathlib import Path

import numpy as np
from frozen.api import ENGINE, MODULES
from project import enter_project

import pixelmill
from pixelmill import dataset as ds
from pixelmill import serialization
from pixelmill import transforms as T

# The classes whose methods users call. Those of ops are the ones that `Operation` has.
WITH_METHODS = (
    *(ds.Dataset, ds.Loader, T.Operation, T.Pipeline),
    *(T.Rng, T.Spec, T.Stitcher, T.TensorOp, T.Trace),
)
# Another name for `Pipeline`, and what only pickles call.
LEFT_OUT = {"Compose", "restore"}
# Users get these from calls, and never make them.
RESULTS = (T.TensorOp, T.Trace)
NEED_EXAMPLES = """
    pixelmill.show pixelmill.preview serialization.save serialization.load ds.ImageFolder ds.Arrays
    ds.Loader ds.Wrap ds.Dataset.map ds.Dataset.batch ds.Dataset.shuffle ds.Dataset.split
    T.Pipeline T.Decode T.Resize T.CenterCrop T.RandomCrop T.RandomResizedCrop T.Normalize
    T.RandomHorizontalFlip T.ToTensor T.ColorJitter T.RandAugment T.MixUp T.CutMix T.register
""".split()  # noqa: SIM905
# Their examples need another library, or a model's file.
NOT_RUN = {"serialization.from_albumentations", "serialization.to_onnx"}
IMPORTED = {"T": T, "ds": ds, "np": np, "pixelmill": pixelmill, "serialization": serialization}


def public_names():
    for prefix, module in MODULES.items():
        for name in sorted(set(module.__all__) - LEFT_OUT):
            value = getattr(module, name)
            yield f"{prefix}.{name}", value
            for key, member in vars(value).items() if value in WITH_METHODS else ():
                is_public = key[0] != "_" or key in ("__call__", "__getitem__")
                is_method = inspect.isfunction(getattr(member, "__func__", member))
                is_override = value is T.Pipeline and not getattr(member, "__doc__", None)
                if is_public and is_method and key not in ENGINE and not is_override:
                    yield f"{prefix}.{name}.{key}", getattr(value, key)


PUBLIC = dict(public_names())
WITH_EXAMPLES = [name for name, value in PUBLIC.items() if ">>>" in (value.__doc__ or "")]


def arguments_of(value):
    is_class = isinstance(value, type) and not issubclass(value, tuple)
    if value in RESULTS or (is_class and not inspect.isfunction(value.__init__)):
        return []
    return [name for name in inspect.signature(value).parameters if name not in ("self", "cls")]


def described_in(value):
    section = re.search(r"^Args:\n((?: {4}.*\n?)+)", inspect.getdoc(value) or "", re.MULTILINE)
    return re.findall(r"^ {4}\**(\w+): \S", section[1], re.MULTILINE) if section else []


def test_every_argument_is_described():
    lacking = {
        name
        for name, value in PUBLIC.items()
        if not inspect.getdoc(value) or described_in(value) != arguments_of(value)
    }
    assert sorted(lacking) == [], "their Args: must list each argument, in order"


def test_signatures_have_only_names_and_defaults():
    signatures = [inspect.signature(value) for value in PUBLIC.values() if arguments_of(value)]
    assert not [s for s in signatures for p in s.parameters.values() if p.annotation is not p.empty]
    assert not [s for s in signatures if "pixelmill." in str(s) or " at 0x" in str(s)]


def test_common_names_have_an_example():
    assert set(NEED_EXAMPLES) - set(WITH_EXAMPLES) == set()


def test_the_package_lists_its_functions_before_they_are_imported():
    assert set(pixelmill.__all__) <= set(dir(pixelmill))


class StatedOutput(doctest.OutputChecker):
    """An example need not show what a line gives."""

    def check_output(self, want, got, optionflags):
        return not want or super().check_output(want, got, optionflags)


def test_examples_run(tmp_path, monkeypatch):
    enter_project(tmp_path, monkeypatch)
    runner, report = doctest.DocTestRunner(StatedOutput(), verbose=False), []
    for name in sorted(set(WITH_EXAMPLES) - NOT_RUN):
        names = IMPORTED | {"Path": Path}
        test = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, names, name, None, 0)
        runner.run(test, out=report.append)
    assert not report, "".join(report)
