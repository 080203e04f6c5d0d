"""The release's pickles load, and new ones name nothing private."""

import contextlib
import copy
import inspect
import pickle
import pickletools
import subprocess
import sys
from importlib.machinery import PathFinder
from pathlib import Path

import pytest
from frozen import inputs, read_entries
from frozen.pickled import CASES, checksum, unpack
from support import assert_same

from pixelmill import dataset as ds
from pixelmill import transforms as T

FROZEN = read_entries("pickles")
# The state of these still holds private classes.


def cases(*without):
    return [
        pytest.param(
            name,
            marks=[pytest.mark.heavy] * bool(case.needs),
        )
        for name, case in CASES.items()
        if not name.startswith(without)
    ]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    root = tmp_path_factory.mktemp("pickles")
    inputs.write_files(root)
    return root


@pytest.fixture
def case(name, files):
    if CASES[name].needs:
        pytest.importorskip(CASES[name].needs)
    with contextlib.chdir(files):
        yield CASES[name]


def compares_by_value(made):
    holds_data = isinstance(made, ds.Dataset) and repr(made).startswith(("Arrays", "Wrap"))
    return isinstance(made, T.Operation | ds.Dataset) and not holds_data


@pytest.mark.parametrize("name", cases())
def test_a_pickle_of_the_release_loads_and_gives_its_results(name, case):
    assert name in FROZEN, "Run tests/freeze_pickles.py."
    entry, python = FROZEN[name], sys.implementation.cache_tag
    if entry.get("python", python) != python:
        pytest.skip(f"it holds the code of {entry['python']}")
    loaded, made = pickle.loads(unpack(entry["pickle"])), case.make()
    if compares_by_value(made) and "python" not in entry:
        assert (loaded, hash(loaded), repr(loaded)) == (made, hash(made), repr(made))
    found = case.use(loaded)
    assert checksum(case, found) == entry["checksum"]
    assert_same(found, case.use(made))


@pytest.mark.parametrize("name", cases("by value"))
@pytest.mark.slow
def test_a_new_pickle_and_a_copy_give_the_same_results(name, case):
    made = case.make()
    twins = [pickle.loads(pickle.dumps(made, 2)), pickle.loads(pickle.dumps(made, 5))]
    twins.append(copy.deepcopy(made))
    if compares_by_value(made):
        assert {made, copy.copy(made), *twins} == {made}
    expected = case.use(made)
    for twin in twins:
        assert type(twin) is type(made)
        assert_same(case.use(twin), expected)


@pytest.mark.parametrize("name", cases("by value", "public names"))
def test_a_new_pickle_names_only_what_is_public(name, case):
    steps = pickletools.genops(pickle.dumps(case.make(), 2))
    named = {text for step, text, _ in steps if step.name == "GLOBAL"}
    assert {one for one in named if one.startswith("pixelmill")} <= {"pixelmill.transforms restore"}


def test_the_names_in_new_pickles_last():
    lasting = "transforms.mapping", "transforms.dtype", "transforms.DataError and SpecError"
    for name in (*lasting, "transforms.RandomAffineXY", "dataset.numbers", "dataset.Statistics"):
        T.restore(name, *[0, 1] * name.endswith("Statistics"))
    assert type(T.restore("dataset.shuffle")) is type(ds.Wrap([0]).shuffle())
    with pytest.raises(ValueError, match=r"transforms\.Novelty, which needs a later version"):
        T.restore("transforms.Novelty")


@pytest.mark.slow
def test_pickles_load_in_a_process_that_has_imported_nothing(files):
    pickles = [
        pickle.dumps(CASES["dataset: training"].make()),
        *(unpack(FROZEN[name]["pickle"]) for name in ("statistics", "public names")),
    ]
    for data in pickles:
        code = "import pickle, sys; pickle.load(sys.stdin.buffer); import pixelmill.dataset as ds"
        command = [sys.executable, "-c", f"{code}; assert callable(ds.statistics)"]
        subprocess.run(command, input=data, check=True, cwd=files)


def test_an_old_name_hides_no_module_of_today():
    for name, module in list(sys.modules.items()):
        if name.startswith("pixelmill.") and module.__spec__ is None:
            _, package, *folders, _ = name.split(".")
            folder = Path(sys.modules[f"pixelmill.{package}"].__path__[0], *folders)
            found = PathFinder.find_spec(name, [str(folder)])
            assert not (found and found.origin), f"Import {name} with its package, or rename it."


def test_a_pickle_may_hold_a_cycle():
    items = []
    items.append(ds.Wrap(items))
    loaded = pickle.loads(pickle.dumps(items[0]))
    assert loaded.sequence[0] is loaded


def test_classes_still_show_their_source():
    assert "class Resize(" in inspect.getsource(T.Resize)
    assert "def restore(" in inspect.getsource(T.restore)
