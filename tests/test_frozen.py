"""Programs, files and loader state from earlier releases keep working, with the same results."""

import contextlib
import json
from importlib.util import find_spec

import numpy as np
import pytest
from frozen import inputs, read_api, read_entries, results
from frozen.api import api_lines

from pixelmill import dataset as ds
from pixelmill import serialization
from pixelmill import transforms as T

OPS, DATASETS = read_entries("ops"), read_entries("datasets")
FUNCTIONS = {"Lambda", "filter", "map.rng"}  # which cannot be saved
BROKEN = "This breaks what users have stored or trained with. Change the code, not tests/frozen."


def test_nothing_public_is_removed_or_changed():
    lost = "\n".join(sorted(read_api() - api_lines()))
    assert not lost, f"Removing or changing these breaks users' programs. Restore them:\n{lost}"


def test_everything_public_is_pinned():
    new = "\n".join(sorted(api_lines() - read_api()))
    assert not new, f"Make these private, or keep them for good with tests/freeze.py:\n{new}"


def nodes(value):
    """Yield each op, source and stage of a saved file, as its name and its parameters' names."""
    if isinstance(value, dict) and "params" in value and value.keys() & {"op", "step"}:
        yield value.get("step") or value["op"], value["params"].keys()
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from nodes(item)


def test_every_op_source_and_stage_is_frozen_with_all_its_fields():
    saved = nodes([entry["file"] for entry in (*OPS.values(), *DATASETS.values())])
    frozen = {f"{name}.{key}" for name, keys in saved for key in ("", *keys)}
    schema = serialization.json_schema()["definitions"]
    registered = T.Operation.class_registry | ds.Dataset.class_registry
    wanted = {
        f"{name}.{key}"
        for kind, node in schema.items()
        for name, case in zip(node["properties"][kind]["enum"], node["allOf"], strict=True)
        if registered[name].__module__.startswith("pixelmill.") and name not in FUNCTIONS
        for key in ("", *case["then"]["properties"]["params"]["properties"])
    }
    assert len(wanted) > len(OPS)
    new = sorted(wanted - frozen - FUNCTIONS)
    assert not new, f"Add cases of {new} to tests/frozen/cases.py, and run tests/freeze.py."


def test_files_load_and_are_saved_as_they_were():
    for entry in (*OPS.values(), *DATASETS.values()):
        if entry.get("needs") == "albumentations" and not find_spec("albumentations"):
            continue
        assert json.loads(serialization.dumps(results.load(entry))) == entry["file"], BROKEN


def names(entries):
    heavy = {name for name, entry in entries.items() if entry.get("needs")}
    return [pytest.param(name, marks=[pytest.mark.heavy] * (name in heavy)) for name in entries]


@pytest.mark.parametrize("name", names(OPS))
def test_an_op_gives_the_same_draws_and_results(name):
    entry = OPS[name]
    if entry["needs"]:
        pytest.importorskip(entry["needs"])
    found = results.op_results(entry)
    assert found.get("draws") == entry.get("draws"), BROKEN
    assert found["checksum"] == entry["checksum"], BROKEN
    if entry["tolerance"] is not None:
        for key, atol in (("levels", entry["tolerance"]), ("floats", results.FLOAT_TOLERANCE)):
            np.testing.assert_allclose(found[key], entry[key], 0, atol, err_msg=BROKEN)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    root = tmp_path_factory.mktemp("frozen")
    inputs.write_files(root)
    return root


@pytest.mark.parametrize("name", names(DATASETS))
def test_a_dataset_gives_the_same_epochs_and_resumes(name, files):
    entry = DATASETS[name]
    if "needs" in entry:
        pytest.importorskip(entry["needs"])
    with contextlib.chdir(files):
        assert results.dataset_results(entry)["epochs"] == entry["epochs"], BROKEN
        with ds.Loader(results.load(entry), workers=2) as loader:
            loader.load_state_dict(entry["state"])
            assert results.epoch(list(loader)) == entry["rest"], BROKEN


def test_a_stored_state_resumes_with_other_ranks(files):
    order = ds.Mnist("mnist", "test").shuffle().map(T.RandomCrop(20))
    with contextlib.chdir(files), ds.Loader(order.batch(5)) as loader:
        loader.load_state_dict(DATASETS["elastic"]["state"])
        whole = results.epoch(list(order.at_epoch(1, seed=3)))["order"]
        assert results.epoch(list(loader))["order"] == whole[4:], BROKEN
