"""Compares the columns of a `concat`'s or `mix`'s parts where specs cannot tell, as with tar.

Unequal parts are of use up to a `select`, so only a stage that gathers samples asks for this.
"""

from collections.abc import Collection
from contextlib import suppress

from pixelmill.dataset.core.base import Dataset
from pixelmill.dataset.core.epoch import Epoch
from pixelmill.dataset.core.stage import Reorder, Stage
from pixelmill.dataset.stages.columns import Rename
from pixelmill.dataset.stages.join import Union
from pixelmill.dataset.stages.join_schemas import require_same_columns
from pixelmill.dataset.stages.map import Map
from pixelmill.transforms.core.errors import DataError
from pixelmill.transforms.ops.bases.operation import Operation

_MOST_TRIES = 10


def require_batchable(data: Dataset) -> None:
    """Raise `SpecError` if `data` comes from parts that have different columns."""
    if data.sample_schema.partial and data.count_steps(Union):
        _columns(data)


def _columns(data: Dataset) -> Collection[str] | None:
    """Return the columns of `data`, or None if only running a user's code could tell."""
    if not data.sample_schema.partial:
        return data.sample_schema.columns
    if isinstance(data, Union):
        known = [own for own in map(_columns, data.parent_datasets) if own is not None]
        for own in known[1:]:
            require_same_columns(data.name, known[0], own)
        return known[0] if known else None
    if not isinstance(data, Stage):
        return _of_a_sample(data)
    if not _keeps_columns(data) or (before := _columns(data.data)) is None:
        return None
    if isinstance(data, Rename):
        return [data.columns.get(name, name) for name in before]
    old, new = data.data.sample_schema.columns, data.sample_schema.columns
    kept = [name for name in before if name in new or name not in old]
    return kept + [name for name in new if name not in old and name not in kept]


def _keeps_columns(stage: Stage) -> bool:
    """Say whether a stage changes the columns only as its specs say."""
    if not isinstance(stage, Map):
        return isinstance(stage, Reorder | Rename) or stage.name == "cache"
    if stage.input_names or stage.output_names:
        return not stage.output_names
    return isinstance(stage.op, Operation) and _is_ours(stage.op)


def _is_ours(op: Operation) -> bool:
    built_in = type(op).__module__.startswith("pixelmill.transforms.") and op.name != "Lambda"
    return built_in and all(map(_is_ours, op.inner_ops))


def _of_a_sample(source: Dataset) -> Collection[str] | None:
    # The item of a torch dataset may draw random numbers, which would change all later draws.
    held = getattr(source, "sequence", ())
    form = getattr(held, "format", None)  # Hugging Face's, which is "custom" with a transform
    if not (
        isinstance(held, list | tuple) or (type(form) is dict and form.get("type") != "custom")
    ):
        return None
    for row in range(min(len(source), _MOST_TRIES)):
        with suppress(DataError):
            return list(source.fetch_one(row, row, Epoch()).columns)
    return None
