"""A built op, as users call it."""

import random
from collections.abc import Mapping, Sequence
from functools import partial
from operator import methodcaller
from typing import Any

import numpy as np

from pixelmill.transforms.codecs import is_pillow
from pixelmill.transforms.core.errors import ParameterError, SpecError, brief
from pixelmill.transforms.core.params import argument
from pixelmill.transforms.core.rng import derive
from pixelmill.transforms.core.roles import USUAL_ROLES
from pixelmill.transforms.core.sample import Sample
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.engine.batch import ONE_SLOT, Batch, Context, origin_in, origin_of_sample
from pixelmill.transforms.engine.buffers import Buffers
from pixelmill.transforms.engine.columns import spec_of
from pixelmill.transforms.engine.runner import Runner, Step
from pixelmill.transforms.engine.workers import Workers, worker_count

_DIRECT = Context(is_direct=True)
# `run_batch` keeps the memory of this many dropped results for its next calls.
_SPARE_ARRAYS = 2


class TensorOp:
    """A built op or pipeline. Call it as you would the op; it can be shared between threads."""

    def __init__(self, op: Any, steps: Sequence[Step]) -> None:
        self._op = op
        self._runner = Runner(steps)
        self._checked: set[Any] = set()
        self._buffers = Buffers(_SPARE_ARRAYS)

    def __repr__(self) -> str:
        return f"TensorOp({self._op!r})"

    def __call__(
        self, x: Any = None, /, *more: Any, seed: int | None = None, **columns: Any
    ) -> Any:
        """Run on one image, or on one sample. An image gives an image, and columns give a dict.

        Args:
            x: An array, a Pillow image or a dict of columns. For `Decode`, also a file's bytes or a
                `pathlib.Path`.
            *more: The other inputs of an op that takes several, as in `T.Add()(a, b)`.
            seed: The same seed gives the same draws. By default, each call draws anew.
            **columns: In place of `x`, the columns by name, as in `op(image=image, mask=mask)`.
        """
        op, is_dict = self._op, type(x) is not np.ndarray and isinstance(x, Mapping)
        if (x is None) == (not columns) or (more and (columns or is_dict)):
            raise ParameterError(f"{op.name}: pass an image, a dict, or columns by name")
        bare = 0 if x is None or is_dict else 1 + len(more)
        columns = name_inputs(op, x, *more) if bare else columns or dict(x)
        if self._runner.takes_batches:
            count_rows(columns, f"{op.name} works on whole batches")
            return unwrap(op, self.run_batch(columns, seed, workers=0), bare)
        listed = {name: [value] for name, value in columns.items()}
        batch = Batch(listed, USUAL_ROLES, ONE_SLOT, partial(origin_of_sample, columns), _DIRECT)
        self._check(batch, columns)
        (batch,) = self._runner.collect(batch, call_key(seed, op.name))
        return Sample(batch.export()) if type(x) is Sample else unwrap(op, batch.export(), bare)

    def run_batch(self, batch: Any, seed: int | None = None, workers: int | None = None) -> Any:
        """Run on several images or samples, each with its own draws, and return one stacked batch.

        Args:
            batch: A list of images or samples, a dict of lists, or an (N, H, W, C) array.
            seed: The same seed gives the same draws. By default, each call draws anew.
            workers: The number of threads. By default, one for each usable core.
        """
        columns, bare = _as_columns(batch)
        slots = np.arange(count_rows(columns, "run_batch"))
        columns = {n: c if isinstance(c, np.ndarray) else list(c) for n, c in columns.items()}
        key = call_key(seed, "run_batch")
        with Workers(worker_count(workers, "run_batch"), self._buffers, caller_works=True) as pool:
            origin = origin_in(columns, slots, slots)
            whole = Batch(columns, USUAL_ROLES, slots, origin, Context(pool))
            self._check(whole, {name: column[0] for name, column in columns.items()})
            result = self._runner.run_batch(whole, derive(key, slots), derive(key, -1))
        return unwrap(self._op, result.export(), bare)

    def _check(self, batch: Batch, sample: Mapping[str, Any]) -> None:
        """Infer the whole chain, once for each kind of input, now that the dtypes are known."""
        kind = (*sample, *map(_kind, sample.values()))
        if kind not in self._checked:
            specs = {name: spec_of(value) for name, value in sample.items()}
            try:
                self._op.infer_schema(Schema(specs, batch.roles))
            except SpecError as error:
                raise batch.blame(error, self._op.name) from None
            self._checked.add(kind)

    def __reduce__(self) -> tuple[Any, ...]:
        fused = all(step.fuse for step in self._runner.steps)
        return (methodcaller("build") if fused else methodcaller("build", False)), (self._op,)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Load what the first release pickled: the op, and steps that say whether it was fused."""
        fused = all(step[1] for step in state["_steps"])
        vars(self).update(vars(state["_op"].build() if fused else state["_op"].build(False)))


def runner_of(built: TensorOp) -> Runner:
    """Return the steps of a built op."""
    return built._runner


def _kind(value: Any) -> Any:
    """Return what tells kinds of input apart, leaving out the size of an image."""
    if isinstance(value, np.ndarray):
        return value.dtype.char, value.ndim, value.shape[2:][-1:]
    return value.mode if is_pillow(value) else type(value)


def call_key(seed: int | None, caller: str) -> int:
    """Return the key of a direct call's draws."""
    if seed is None:
        # torch seeds Python's generator in each of its workers, and Python reseeds it on a fork.
        return random.getrandbits(64)
    key: int = derive(0, seed if type(seed) is int else argument(caller, "seed", seed, int))
    return key


def name_inputs(op: Any, *values: Any) -> dict[str, Any]:
    """Return the positional arguments of a call as columns."""
    if len(values) > len(op.argument_columns):
        raise ParameterError(
            f"{op.name}: got {len(values)} positional inputs, but takes "
            f"{len(op.argument_columns)}. Pass columns by name, as in op(image=image, mask=mask)."
        )
    return dict(zip(op.argument_columns, values, strict=False))


def unwrap(op: Any, columns: dict[str, Any], bare: int) -> Any:
    """Return results in the form that suits a call with `bare` positional inputs."""
    if not bare or op.results_type is dict:
        return columns
    if len(columns) == 1:
        return columns.get("image", columns)
    return tuple(columns.values()) if op.results_type or bare > 1 else columns


def _as_columns(batch: Any) -> tuple[dict[str, Any], bool]:
    """Return what a user passed as a batch, and whether it was of bare images."""
    bare = False
    if isinstance(batch, Mapping):
        columns = dict(batch)
    elif isinstance(batch, list | tuple) and batch and isinstance(batch[0], Mapping):
        if not all(isinstance(row, Mapping) and row.keys() == batch[0].keys() for row in batch):
            raise SpecError(f"run_batch: every sample must have the columns {list(batch[0])}")
        columns = {name: [row[name] for row in batch] for name in batch[0]}
    else:
        columns, bare = {"image": batch}, True
    return columns, bare


def count_rows(columns: Mapping[str, Any], caller: str) -> int:
    """Return the length that all the columns of a batch share, or raise `ParameterError`."""
    for name, column in columns.items():
        rank = 1 if isinstance(column, list | tuple | range) else getattr(column, "ndim", 0)
        if not rank:
            raise ParameterError(f"{caller}: {name} must be a list or array; got {brief(column)}")
    lengths = {name: len(column) for name, column in columns.items()}
    if len(set(lengths.values())) != 1 or 0 in lengths.values():
        raise ParameterError(f"{caller}: needs columns of one length, not 0; got {lengths}")
    return next(iter(lengths.values()))
