"""A sample for each object of each image."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from pixelmill.dataset.core.base import step
from pixelmill.dataset.core.request import Rows
from pixelmill.dataset.order.expand import Expand
from pixelmill.dataset.order.lookup import Reader
from pixelmill.transforms.core.cached import cached_property
from pixelmill.transforms.core.errors import DataError, SpecError, brief
from pixelmill.transforms.core.roles import PER_INSTANCE, Roles
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.core.spec import Spec
from pixelmill.transforms.engine import annotations
from pixelmill.transforms.engine.batch import Batch
from pixelmill.transforms.engine.columns import Ragged


@step("instances")
class EachInstance(Expand):
    """See `Dataset.instances`."""

    @cached_property
    def sample_schema(self) -> Schema:
        before = self.data.sample_schema
        if not before.partial:
            try:
                _leader(before.columns, before.roles)
            except SpecError as error:
                raise SpecError(f"{self.name}: {error}") from None
        columns = dict(before.columns)
        for name in before.roles.named(columns, *PER_INSTANCE):
            if shape := columns[name].shape:  # a crop may yet drop the one instance
                columns[name] = replace(columns[name], shape=(None, *shape[1:]))
        if _gains_label(columns):
            labels = columns["labels"]
            columns["label"] = Spec(labels.shape and labels.shape[1:], labels.dtype)
        return replace(before, columns={**columns, "instance": Spec((), "int64")})

    def _count_parts(self) -> Rows:
        reader = Reader(self.data, self.name)
        return np.array([self._count(reader, row) for row in range(len(self.data))], np.int64)

    def _count(self, reader: Reader, row: int) -> int:
        if (labels := _at_hand(reader, row, "labels")) is not None and np.ndim(labels):
            return len(labels)
        try:
            return _count_in(self.data.fetch_one(row, row, reader.epoch))
        except DataError:  # the loader reports it when its turn comes
            return 1
        except SpecError as error:
            raise SpecError(f"{self.name}: sample {row}: {error}") from None

    def _keep_part(self, sample: Batch, row: int, part: int) -> None:
        count, counted = _count_in(sample), self._starts.item(row + 1) - self._starts.item(row)
        if count != counted:
            raise DataError(f"it has {count} instances, but had {counted} when they were counted")
        counts = np.array([count])
        annotations.require_counts(sample, _leader(sample.columns, sample.roles), counts)
        annotations.keep(sample, Ragged(np.empty((count, 0)), counts), np.arange(count) == part)
        if _gains_label(sample.columns):
            sample.put("label", _lone(sample.value("labels")))
        sample.put("instance", part)

    def columns_at_hand(self, row: int) -> Mapping[str, Any]:
        whole = int(self._sample_of(row))
        part, reader = row - self._starts.item(whole), Reader(self.data, self.name)
        known = {name: _at_hand(reader, whole, name) for name in ("index", "path", "labels")}
        if known["labels"] is not None:
            known["labels"] = known["labels"][part : part + 1]
            if _gains_label(self.data.sample_schema.columns):
                known["label"] = _lone(known["labels"])
        return {"instance": part} | {k: value for k, value in known.items() if value is not None}


def _at_hand(reader: Reader, row: int, name: str) -> Any:
    """Return a column of a sample, or None if that takes reading its files."""
    data, row, name = reader.origin(row, name)
    return data.columns_at_hand(row).get(name)


def _leader(columns: Collection[str], roles: Roles) -> str:
    """Return the column that says how many instances there are."""
    if not (names := roles.boxes(columns) or roles.named(columns, *PER_INSTANCE)):
        raise SpecError(
            f"needs a column with an entry for each object, such as 'boxes'; got {list(columns)}"
        )
    return names[0]


def _count_in(sample: Batch) -> int:
    name = _leader(sample.columns, sample.roles)
    value = sample.first(name)
    shape = (len(value),) if isinstance(value, list | tuple) else getattr(value, "shape", ())
    if not shape:
        raise SpecError(f"{name!r} must have an entry for each object; got {brief(value)}")
    return int(shape[0])


def _gains_label(columns: Collection[str]) -> bool:
    return "labels" in columns and "label" not in columns


def _lone(labels: Any) -> Any:
    """Return the one instance's label as a source of classes gives it."""
    return labels[0].item() if isinstance(labels[0], np.generic) else labels[0]
