"""Ops on whole arrays of any shape, with one or several inputs and outputs."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from pixelmill.transforms.codecs import is_pillow
from pixelmill.transforms.core.cached import cached_property
from pixelmill.transforms.core.errors import SpecError, brief
from pixelmill.transforms.core.rng import Rng
from pixelmill.transforms.core.roles import Roles
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.core.spec import UNKNOWN, Array, Layout, Shape, Spec
from pixelmill.transforms.engine.batch import Batch
from pixelmill.transforms.engine.columns import finish
from pixelmill.transforms.ops.bases.operation import Operation
from pixelmill.transforms.program.images import SMALL_BYTES, Images, is_small

_KEPT_KINDS = 256


class ColumnOp(Operation):
    """A function of arrays. Write `_compute`, and `output_spec` with the same inputs and outputs.

    With one input and one output it acts on each column in turn. Otherwise its results replace
    its inputs: the first under the first input's name, the others with `_suffixes` added to that.
    """

    _suffixes: ClassVar[tuple[str, ...]] = ()
    # Whether `_compute_rows` works, so that small arrays need not be taken one by one.
    _takes_rows: ClassVar[bool] = False

    def _compute(self, *arrays: Any) -> Any:
        """Return a new array, or a tuple of them. The inputs are not the op's to write to."""
        raise NotImplementedError(f"{self.name} must define _compute(self, array)")

    @property
    def is_random(self) -> bool:
        return False

    @cached_property
    def results_type(self) -> type | None:
        return tuple if self._suffixes else None

    def _operands(self, columns: Collection[str], roles: Roles) -> list[list[str]]:
        """Return the input columns of each call of `_compute`."""
        wanted = len(self.argument_columns)
        if len(columns) == wanted:
            return [list(columns)]
        names = roles.subjects(columns) if wanted == 1 else roles.named(columns, "image")
        if wanted == 1 and not self._suffixes:
            return [[name] for name in names]
        if len(names) != wanted:
            raise SpecError(
                f"takes {wanted} input(s), but gets the columns {list(columns)}. Name them with "
                "map(op, columns=[...]), or pass each as an argument of a direct call."
            )
        return [names]

    def _place(
        self, columns: dict[str, Any], roles: Roles, names: list[str], results: Any
    ) -> Roles:
        """Put results, or their specs, in the place of the inputs. Return the roles after that."""
        first = names[0]
        for name in names[1:]:
            columns.pop(name, None)
        columns[first] = results[0]
        if not self._suffixes:
            return roles
        added = [f"{first}_{suffix}" for suffix in self._suffixes]
        if taken := [name for name in added if name in columns]:
            raise SpecError(f"would overwrite {taken}. Name its results with output_columns.")
        columns.update(zip(added, results[1:], strict=True))
        # The ops that follow treat the new columns as they do the first.
        if roles.chosen:
            return replace(roles, chosen=(*roles.chosen, *added))
        return roles.declare(dict.fromkeys(added, roles.of[first])) if first in roles.of else roles

    def _infer_columns(self, schema: Schema) -> Schema:
        columns, roles = dict(schema.columns), schema.roles
        if schema.partial and len(columns) < len(self.argument_columns):
            columns |= dict.fromkeys(self.argument_columns[len(columns) :], UNKNOWN)
        for names in self._operands(columns, roles):
            specs = self._output_specs([columns[name] for name in names])
            roles = self._place(columns, roles, names, specs)
        return replace(schema, columns=columns, roles=roles)

    def _output_specs(self, specs: Sequence[Spec]) -> Sequence[Spec]:
        result: Any = self.output_spec(*specs)
        return [result] if isinstance(result, Spec) else list(result)

    def split_batch(self, batch: Batch) -> list[Batch] | None:
        groups = self._operands(batch.columns, batch.roles)
        together = all(_stacks(batch.columns[name]) for names in groups for name in names)
        return None if self._takes_rows and together else batch.each_row()

    def plan_batch(self, batch: Batch, rng: Rng) -> None:
        stacked = batch.count > 1
        for names in self._operands(batch.columns, batch.roles):
            layouts = [_layout(batch, name) for name in names]
            values = [batch.columns[name] if stacked else batch.first(name) for name in names]
            arrays = [self._array(finish(value, stacked=stacked)) for value in values]
            kinds = zip(arrays, layouts, strict=True)
            specs = self._accept(*((a.shape[stacked:], a.dtype, layout) for a, layout in kinds))
            batch.roles.check_growth(specs[0].shape or (), arrays[0].size // batch.count)
            if batch.roles.of.get(names[0]) == "image":
                before = partial(Spec, arrays[0].shape[stacked:], None, layouts[0])
                self._note_image(batch, before, specs[0].shape or ())
            results = self._compute_rows(*arrays) if stacked else self._compute(*arrays)
            pairs = zip(results if self._suffixes else [results], specs, strict=False)
            columns = [_column(result, spec, stacked) for result, spec in pairs]
            batch.roles = self._place(batch.columns, batch.roles, names, columns)

    def _note_image(self, batch: Batch, before: Callable[[], Spec], shape: Shape) -> None:
        """Note that an image gets this shape. Its spec takes time to make, and is seldom needed."""
        if not batch.roles.spatial.isdisjoint(batch.columns):
            self._refuse_stranding(batch, before(), shape)
        batch.note_result(self.name, lambda: self._has_moved(before(), shape))

    def _compute_rows(self, *arrays: Array) -> Any:
        """Like `_compute`, for arrays whose first axis counts rows."""
        return self._compute(*arrays)

    def _array(self, value: Any) -> Array:
        """Return a column's value as `_compute` takes it."""
        try:
            array = np.asarray(value)
            array = np.array(array.tolist()) if array.dtype == object else array
        except ValueError:
            array = np.array(None)
        if array.dtype.kind not in "buifUST":
            raise SpecError(f"needs an array, or lists of one length; got {brief(value)}")
        return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))

    def _accept(self, *kinds: tuple[tuple[int, ...], Any, Layout | None]) -> Sequence[Spec]:
        """Return the output specs for inputs of these shapes, dtypes and layouts, if they suit."""
        specs = self._accepted.get(kinds)
        if specs is None:
            if len(self._accepted) >= _KEPT_KINDS:
                self._accepted.clear()
            specs = self._accepted[kinds] = self._output_specs(
                [Spec(shape, t if t.kind in "buif" else "text", to) for shape, t, to in kinds]
            )
        return specs

    @cached_property
    def _accepted(self) -> dict[Any, Sequence[Spec]]:
        return {}


def _stacks(column: Any) -> bool:
    """Say whether a column is, or can cheaply become, one array of numbers."""
    if isinstance(column, Images):
        return is_small(column)
    if type(column) is list:
        return set(map(type, column)) in ({int}, {float})
    return (
        type(column) is np.ndarray and column.dtype.kind in "buif" and column.nbytes <= SMALL_BYTES
    )


def _layout(batch: Batch, name: str) -> Layout | None:
    value = batch.images(name) if is_pillow(batch.first(name)) else batch.first(name)
    return value.layout if isinstance(value, Images) and value.declared else None


def _column(result: Any, spec: Spec, stacked: bool) -> Any:
    array = np.asarray(result, order="C")
    if spec.layout and array.size:
        return Images.of(array, spec.layout, owned=True, stacked=stacked)
    return array if stacked else [array]
