"""The checks that every op must pass, ours and users' alike."""

import copy
import json
import pickle
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from pixelmill.transforms.codecs import from_pillow, is_pillow
from pixelmill.transforms.core.errors import ContractError, ParameterError, brief
from pixelmill.transforms.core.rng import Rng, derive, key_of
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.engine.batch import Batch
from pixelmill.transforms.engine.columns import spec_of
from pixelmill.transforms.engine.tensor_op import name_inputs
from pixelmill.transforms.ops.bases.operation import Operation
from pixelmill.transforms.ops.bases.value import ValueOp
from pixelmill.transforms.ops.pipeline import Pipeline
from pixelmill.transforms.pixels import albumentations

Columns = dict[str, Any]

_SEEDS = (0, 1, 2)
_BATCH = 5


def check_op(op: Operation, example: Any) -> None:
    """Check an op on an example image or sample. A failure is an `AssertionError` that says why.

    The checks are "json" and "pickle" (it survives both), "spec" (`infer` tells the truth), "input"
    (it is left untouched), "seed" (it alone decides the result), "fusion" (which changes nothing)
    and "batch" (which equals its samples, for any worker count). An op names those that cannot
    apply to it in its `exempt_from`.

    Args:
        op: The op, as a rule one of your own.
        example: An image or a sample. For a `BatchOp` it is a batch, and for an op with several
            inputs a dict or a tuple of them.
    """
    if not isinstance(op, Operation):
        raise ParameterError(f"check_op: op must be {Operation.class_noun}; got {brief(op)}")
    inputs = example if isinstance(example, tuple) and op.argument_columns[1:] else (example,)
    columns = dict(example) if isinstance(example, Mapping) else name_inputs(op, *inputs)
    for name, check in _CHECKS.items():
        if name not in op.exempt_from and (fault := check(op, copy.deepcopy(columns))):
            raise ContractError(f"{op.name} fails the {name!r} check: {fault}")


def _run(op: Operation, columns: Columns, seed: int = 0) -> Any:
    return op.built_op(_spare(op, columns), seed=seed)


def _spare(op: Operation, columns: Columns) -> Columns:
    """Return columns that the op may have: a copy, if it says that it writes to them."""
    return copy.deepcopy(columns) if "input" in op.exempt_from else columns


def _same(a: Any, b: Any) -> bool:
    if isinstance(a, Mapping):
        return isinstance(b, Mapping) and a.keys() == b.keys() and all(_same(a[k], b[k]) for k in a)
    if isinstance(a, list | tuple):
        return len(a) == len(b) and all(map(_same, a, b))
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return a.dtype == b.dtype and np.array_equal(a, b, equal_nan=a.dtype.kind == "f")
    return bool(np.all(np.asarray(a == b)))


def _check_copy(op: Operation, twin: Operation, columns: Columns) -> str | None:
    if twin != op or hash(twin) != hash(op):
        return f"{op!r} came back as {twin!r}"
    return None if _same(_run(op, columns), _run(twin, columns)) else "the copy gives other values"


def _json(op: Operation, columns: Columns) -> str | None:
    saved = json.loads(json.dumps(op.to_saved_form()["params"], allow_nan=False))
    with albumentations.loading(allowed=True):
        return _check_copy(op, type(op).from_json(saved), columns)


def _pickle(op: Operation, columns: Columns) -> str | None:
    _run(op, columns)
    try:
        twin = pickle.loads(pickle.dumps(op))
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        return f"{error}. Define its class at the top level of a module, with plain fields."
    return _check_copy(op, twin, columns)


def _spec(op: Operation, columns: Columns) -> str | None:
    def one(batch: Columns) -> Columns:
        return {name: column[0] for name, column in batch.items()} if op.takes_batches else batch

    # Not `infer`, which an author may have written for a single spec.
    schema = op.infer_schema(Schema({k: spec_of(value) for k, value in one(columns).items()}))
    declared = schema.columns
    for seed in _SEEDS:
        result = one(_run(op, columns, seed))
        if declared.keys() != result.keys() and not schema.partial:
            return f"it declares the columns {list(declared)}, but gives {list(result)}"
        for name, spec in declared.items():
            real = spec_of(result.get(name))
            shape = real.shape if spec.shape is None or real.shape is None else spec.shape
            sizes = zip(shape or (), real.shape or (), strict=False)
            clash = any(size not in (None, true) for size, true in sizes)
            wrong = clash or len(shape or ()) != len(real.shape or ())
            if wrong or (spec.dtype and real.dtype and spec.dtype != real.dtype):
                return f"it declares {name} as {spec}, but gives {real}"
    return None


def _input(op: Operation, columns: Columns) -> str | None:
    before = copy.deepcopy(columns)
    results = [_run(op, columns, seed) for seed in _SEEDS]
    if not _same(before, columns):
        return "it wrote to its input"
    arrays = [v for result in results for v in result.values() if isinstance(v, np.ndarray)]
    passed = [id(value) for value in columns.values()]
    contiguous = all(array.flags.c_contiguous or id(array) in passed for array in arrays)
    return None if contiguous else "its output is not C-contiguous"


def _seed(op: Operation, columns: Columns) -> str | None:
    for seed in _SEEDS:
        if not _same(_run(op, columns, seed), _run(op, columns, seed if op.is_random else 0)):
            return "one seed gave two results. Draw only from `rng`, and keep no state."
    return None


def _fusion(op: Operation, columns: Columns) -> str | None:
    unfused = Pipeline([op]).build(optimize=False)
    for seed in _SEEDS:
        result = _run(op, columns, seed)
        if not _same(result, unfused(_spare(op, columns), seed=seed)):
            return "fused and unfused results differ"
        image = columns.get("image")
        image = from_pillow(image) if is_pillow(image) else image
        if isinstance(op, ValueOp) and isinstance(image, np.ndarray) and image.ndim > 1:
            direct = op.apply(np.atleast_3d(image).copy(), Rng(derive(key_of(seed), 0)))
            fused = np.atleast_3d(result["image"])
            if direct.shape == fused.shape and not _same(direct, fused):
                return "a value's result depends on other pixels; subclass Operation instead"
    return None


def _batch(op: Operation, columns: Columns) -> str | None:
    if op.takes_batches:
        results = [op.built_op.run_batch(columns, 0, workers) for workers in (0, 3)]
        return None if _same(*results) else "the result depends on the worker count"
    keys = [derive(key_of(0), row) for row in range(_BATCH)]
    samples = [op.op_runner.collect(Batch.of_sample(columns), key)[0] for key in keys]
    singles, rules = [sample.export() for sample in samples], samples[0].roles.batching
    if any(spec_of(one[k]) != spec_of(singles[0][k]) for one in singles for k in one):
        singles = singles[:1]  # its sizes vary, so its results cannot be stacked
    listed = {name: [value] * len(singles) for name, value in columns.items()}
    stacked = {k: np.stack(v) if isinstance(v[0], np.ndarray) else v for k, v in listed.items()}
    for batch, workers in ((listed, 0), (listed, 3), (stacked, 2)):
        result = op.built_op.run_batch(batch, 0, workers)
        for name in (name for name in result if rules.get(name) == "concatenate"):
            result[name] = np.array_split(result[name], len(singles))
        for row, single in enumerate(singles):
            if not _same(single, {name: column[row] for name, column in result.items()}):
                return f"sample {row} of a batch differs from the same sample run alone"
    return None


_CHECKS: dict[str, Callable[[Operation, Columns], str | None]] = {
    "input": _input,
    "seed": _seed,
    "spec": _spec,
    "json": _json,
    "pickle": _pickle,
    "fusion": _fusion,
    "batch": _batch,
}
