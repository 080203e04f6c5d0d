"""Runs a frozen entry, and reduces what comes out to a few plain values.

An entry whose `tolerance` is null has a checksum of every value. The others go through libm, BLAS
or another library's codec, so their checksum covers only names, shapes and dtypes. Each of their
arrays keeps its mean and a few values: whole numbers to within `tolerance`, floats to within
`FLOAT_TOLERANCE`.
"""

import hashlib
import json
from pathlib import PurePath

import numpy as np

from pixelmill import dataset as ds
from pixelmill import serialization
from pixelmill import transforms as T

from .inputs import INPUTS

FLOAT_TOLERANCE = 1e-3
SEEDS = range(8)


def load(entry):
    return serialization.loads(
        json.dumps(entry["file"]), wrap=entry.get("needs") == "albumentations"
    )


def op_results(entry):
    op, make = load(entry), INPUTS[entry["input"]]
    seeds = SEEDS if op.is_random else SEEDS[:1]
    results = summary([op(make(), seed=seed) for seed in seeds], entry["tolerance"])
    if op.is_random and entry["input"] != "batch":  # a batch cannot be traced
        steps = T.Pipeline([op]).trace(make(), seed=1).steps
        draws = [value for step in steps for draw in step.draws for value in _head(draw.value)]
        results["draws"] = draws[:8]
    return results


def _head(value):
    """Return the start of a draw, if it is of numbers."""
    array = np.ravel(value)[:3] if isinstance(value, int | float | np.ndarray) else np.empty(0)
    return array.tolist()


def dataset_results(entry):
    """Return two epochs, and the state after the first item of the second."""
    with ds.Loader(load(entry), workers=0, seed=3) as loader:
        first, items = list(loader), iter(loader)
        second, state = [next(items)], loader.state_dict()
        rest = list(items)
    return {"epochs": [epoch(first), epoch(second + rest)], "state": state, "rest": epoch(rest)}


def epoch(items):
    order = [int(index) for item in items for index in np.ravel(item["index"])]
    return {"order": order, **summary(items, None)}


def summary(value, tolerance):
    checksum, levels, floats = hashlib.sha256(), [], []
    for place, leaf in _leaves(value, ""):
        if not isinstance(leaf, np.ndarray):
            checksum.update(f"{place} {leaf!a};".encode())
            continue
        checksum.update(f"{place} {leaf.dtype.name} {leaf.shape};".encode())
        if tolerance is None:
            checksum.update(leaf.astype(leaf.dtype.newbyteorder("<")).tobytes())
        elif leaf.size:
            picked = leaf.ravel()[np.arange(1, 6) * 7919 % leaf.size].tolist()
            kept = floats if leaf.dtype.kind == "f" else levels
            kept += [round(number, 5) for number in (float(leaf.mean(dtype=float)), *picked)]
    return {"checksum": checksum.hexdigest()[:16]} | (
        {} if tolerance is None else {"levels": levels, "floats": floats}
    )


def _leaves(value, place):
    if isinstance(value, dict):
        for name in sorted(value):
            yield from _leaves(value[name], f"{place}.{name}")
    elif isinstance(value, list | tuple):
        for number, item in enumerate(value):
            yield from _leaves(item, f"{place}[{number}]")
    elif isinstance(value, str):
        yield place, PurePath(value).as_posix() if ".path" in place else str(value)
    else:
        yield place, value if isinstance(value, bytes | int) else np.asarray(value)
