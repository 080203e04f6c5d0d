"""What is known of the samples of datasets that are joined."""

from collections.abc import Collection
from typing import Any

from pixelmill.transforms.core.errors import SpecError
from pixelmill.transforms.core.params import FrozenDict
from pixelmill.transforms.core.roles import Roles
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.core.spec import Spec


def joined_roles(ours: Roles, theirs: Roles) -> Roles:
    """Return the roles of two datasets' columns. Where they differ, ours hold."""
    if ours is theirs:
        return ours
    return ours.declare({**theirs.of, **ours.of}).vary(
        mask_fill=ours.mask_fill or theirs.mask_fill,
        mask_fills=FrozenDict({**theirs.mask_fills, **ours.mask_fills}),
        flip_pairs=theirs.flip_pairs if ours.flip_pairs is None else ours.flip_pairs,
        mirror_order=ours.mirror_order or theirs.mirror_order,
        box_format=ours.box_format or theirs.box_format,
        batching=FrozenDict({**theirs.batching, **ours.batching}),
        boxes_moved=ours.boxes_moved or theirs.boxes_moved,
    )


def require_same_columns(caller: str, ours: Collection[str], theirs: Collection[str]) -> None:
    """Raise `SpecError` unless two parts of a `concat` or `mix` have the same columns."""
    if set(ours) != set(theirs):
        raise SpecError(
            f"{caller}: the columns differ: {list(ours)} and {list(theirs)}. "
            "Make them the same with select() or rename()."
        )


def either_schema(caller: str, ours: Schema, theirs: Schema) -> Schema:
    """Return what is known of a sample that may be of either schema."""
    partial = ours.partial or theirs.partial
    if not partial:
        require_same_columns(caller, ours.columns, theirs.columns)
    shared = [name for name in ours.columns if name in theirs.columns]
    columns = {name: _common(ours.columns[name], theirs.columns[name]) for name in shared}
    joined = Schema(columns, joined_roles(ours.roles, theirs.roles), partial)
    return joined.with_moves_of(ours).with_moves_of(theirs)


def _common(ours: Spec, theirs: Spec) -> Spec:
    def agreed(one: Any, other: Any) -> Any:
        return one if one == other else None

    shape, layout = None, agreed(ours.layout, theirs.layout)
    if ours.shape is not None and theirs.shape is not None:
        alike = len(ours.shape) == len(theirs.shape) and ours.layout == theirs.layout
        shape = tuple(map(agreed, ours.shape, theirs.shape)) if alike else None
    return Spec(shape, agreed(ours.dtype, theirs.dtype), layout, agreed(ours.range, theirs.range))
