"""Stages that choose and name columns."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import TypeVar

from pixelmill.dataset.core.base import step
from pixelmill.dataset.core.request import Request
from pixelmill.dataset.core.stage import Stage
from pixelmill.transforms.core.cached import cached_property
from pixelmill.transforms.core.errors import SpecError, suggest
from pixelmill.transforms.core.params import FrozenDict, Some
from pixelmill.transforms.core.roles import Roles
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.core.spec import UNKNOWN
from pixelmill.transforms.engine.batch import Batch, Sink

V = TypeVar("V")


def require_columns(caller: str, names: Iterable[str], columns: Collection[str]) -> None:
    """Raise `SpecError` if one of `names` is not among `columns`."""
    for name in names:
        if name not in columns:
            near = suggest(name, columns)
            raise SpecError(f"{caller}: there is no column {name!r} among {list(columns)}.{near}")


def require_in_schema(caller: str, names: Iterable[str], schema: Schema) -> None:
    """Raise `SpecError` if it is known already that one of `names` is not a column."""
    if not schema.partial:
        require_columns(caller, names, schema.columns)


@step("select")
class Select(Stage):
    """See `Dataset.select`."""

    columns: Some[str]

    def validate(self) -> None:
        require_in_schema(self.name, self.columns, self.data.sample_schema)

    @cached_property
    def sample_schema(self) -> Schema:
        before = self.data.sample_schema
        kept = {name: before.columns.get(name, UNKNOWN) for name in self.columns}
        first = before.roles.named(before.columns, "image")[:1]
        has_other = any(len(spec.shape or ()) > 1 for spec in kept.values())
        if first and first[0] not in kept and has_other:  # only the first image's moves are known
            before = replace(before, geometry_lost_by=f"select, which drops {first[0]!r},")
        return replace(before, columns=kept, partial=False)

    def fetch_rows(self, request: Request, sink: Sink) -> None:
        def select(batch: Batch) -> None:
            require_columns(self.name, self.columns, batch.columns)
            batch.columns = {name: batch.columns[name] for name in self.columns}
            sink(batch)

        self.data.fetch_rows(request, select)


@step("rename")
class Rename(Stage):
    """See `Dataset.rename`. A column keeps its role, unless its new name has one."""

    columns: Mapping[str, str]

    def validate(self) -> None:
        if not 0 < len(set(self.columns.values())) == len(self.columns):
            self._refuse("columns", "a dict from old names to new ones, all different")
        require_in_schema(self.name, self.columns, self.data.sample_schema)
        self.sample_schema  # noqa: B018 (a chain that cannot work fails here)

    @cached_property
    def sample_schema(self) -> Schema:
        before = self.data.sample_schema
        # A partial schema only supposes its columns, so one may yet get the name of another.
        taken = set(self.columns.values()) - set(self.columns) if before.partial else set()
        columns = {name: spec for name, spec in before.columns.items() if name not in taken}
        columns = self._renamed({**columns, **{n: columns.get(n, UNKNOWN) for n in self.columns}})
        return replace(before, columns=columns, roles=_carried(before.roles, self.columns))

    def old_name(self, name: str) -> str | None:
        olds = (old for old, new in self.columns.items() if new == name)
        return next(olds, None if name in self.columns else name)

    def _renamed(self, columns: Mapping[str, V]) -> dict[str, V]:
        renamed = {self.columns.get(name, name): value for name, value in columns.items()}
        if len(renamed) != len(columns):
            taken = [n for n in self.columns.values() if n in columns and n not in self.columns]
            raise SpecError(f"rename: there is a column {taken[0]!r} already; select() it away")
        return renamed

    def fetch_rows(self, request: Request, sink: Sink) -> None:
        def rename(batch: Batch) -> None:
            require_columns(self.name, self.columns, batch.columns)
            batch.columns = self._renamed(batch.columns)
            batch.roles = _carried(batch.roles, self.columns)
            sink(batch)

        self.data.fetch_rows(request, rename)


def _carried(roles: Roles, names: Mapping[str, str]) -> Roles:
    of, rules = roles.of, roles.batching.items()
    kept = {names.get(k, k): rule for k, rule in rules if k in names or k not in names.values()}
    roles = roles.vary(batching=FrozenDict(kept))
    return roles.declare(
        {new: of[old] for old, new in names.items() if old in of and new not in of}
    )
