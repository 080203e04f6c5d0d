"""Ops on a whole batch."""

from collections.abc import Mapping, Sized
from dataclasses import replace
from typing import Any

import numpy as np

from pixelmill.transforms.core.rng import Rng
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.core.spec import UNKNOWN, Spec
from pixelmill.transforms.engine.batch import Batch
from pixelmill.transforms.ops.bases.operation import Operation, kept_layout
from pixelmill.transforms.program.images import Images


class BatchOp(Operation):
    """An op that is a function of a batch, with one draw for all of it. Write `apply`.

    It runs after `batch()`, in `run_batch`, or when called on a batch. `output_spec` describes
    one sample's image; the op may change any other column.
    """

    takes_batches = True

    def apply(self, batch: dict[str, Any], rng: Rng) -> Mapping[str, Any]:
        """Return the columns for a dict of stacked columns, which are the op's own to write to."""
        raise NotImplementedError(f"{self.name} must define apply(self, batch, rng)")

    def _infer_columns(self, schema: Schema) -> Schema:
        images = schema.roles.named(schema.columns, "image")
        specs = {name: self.output_spec(schema.columns[name]) for name in images}
        return replace(schema, columns=dict.fromkeys(schema.columns, UNKNOWN) | specs, partial=True)

    def plan_batch(self, batch: Batch, rng: Rng) -> None:
        before = batch.columns
        result = self.apply({name: batch.value(name) for name in before}, rng)
        if not isinstance(result, Mapping):
            raise TypeError(f"{self.name} returned {type(result).__name__}; it must return a dict")
        if wrong := [name for name, column in result.items() if _rows(column) != batch.count]:
            raise TypeError(f"{self.name} must give {batch.count} rows; {wrong} have other counts")
        batch.columns = {name: _like(before.get(name), column) for name, column in result.items()}


def _rows(column: Any) -> int | None:
    sized = isinstance(column, Sized) and getattr(column, "ndim", None) != 0
    return len(column) if sized else None


def _like(before: Any, column: Any) -> Any:
    """Return a column in its finished form, with the layout that it had if its axes are kept."""
    if not isinstance(column, np.ndarray):
        return column
    if isinstance(before, Images) and (layout := kept_layout(_stacked_spec(before), column.shape)):
        return Images.of(column, layout, owned=column.base is None, stacked=True)
    return np.asarray(column, order="C")


def _stacked_spec(images: Images) -> Spec:
    spec = images.spec()
    return spec.replace(shape=(images.count, *images.shape))
