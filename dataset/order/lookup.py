"""Reads one column of a sample without the work that only its other columns need."""

from array import array
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pixelmill.dataset.core.base import Dataset
from pixelmill.dataset.core.epoch import Epoch
from pixelmill.dataset.core.stage import Reorder, Stage
from pixelmill.dataset.sources.source import lists_classes
from pixelmill.dataset.stages.columns import Rename, Select, require_columns
from pixelmill.dataset.stages.map import Map
from pixelmill.transforms.core.cached import cached_property
from pixelmill.transforms.core.errors import DataError, ParameterError, SpecError, brief
from pixelmill.transforms.engine.batch import Batch
from pixelmill.transforms.ops.bases.operation import Operation


class Reader:
    """Looks into the samples of a dataset that has one order."""

    def __init__(self, data: Dataset, caller: str) -> None:
        self.data = data
        self.caller = caller
        self.epoch = Epoch()
        self._steps: dict[tuple[int, str], str | None] = {}

    def origin(self, row: int, name: str) -> tuple[Dataset, int, str]:
        """Return the earliest dataset, with the row and name there, that has a column's value."""
        data = self.data
        while isinstance(data, Stage):
            slot = id(data), name
            if slot not in self._steps:
                self._steps[slot] = name_before(data, name)
            if (before := self._steps[slot]) is None:
                break
            ((data, row),), name = data.made_from(row, self.epoch), before
        return data, row, name


class LazySample(Mapping[str, Any]):
    """A sample whose columns are computed when they are read."""

    def __init__(self, reader: Reader, row: int) -> None:
        self._reader = reader
        self._row = row
        self._values: dict[str, Any] = {}

    @cached_property
    def _whole(self) -> Batch:
        data = self._reader.data
        return data.fetch_one(self._row, data.epoch_place(self._row), self._reader.epoch)

    def __getitem__(self, name: str) -> Any:
        if name not in self._values:
            self._values[name] = self._compute(name)
        return self._values[name]

    def _compute(self, name: str) -> Any:
        data, row, known_as = self._reader.origin(self._row, name)
        if data.random_stages:
            raise ParameterError(
                f"{self._reader.caller}: runs once, but {name!r} changes every epoch, because "
                f"of the {data.random_stages[0].name} stage. Put it before that stage."
            )
        if known_as in (at_hand := data.columns_at_hand(row)):
            return at_hand[known_as]
        own = data is self._reader.data
        sample = (
            self._whole if own else data.fetch_one(row, data.epoch_place(row), self._reader.epoch)
        )
        try:
            return sample.value(known_as)
        except (DataError, SpecError) as error:
            raise sample.blame(error) from error.__cause__

    def __iter__(self) -> Iterator[str]:
        return iter(self._whole.columns)

    def __len__(self) -> int:
        return len(self._whole.columns)


class Members(NamedTuple):
    """Each pair of a sample's row and a class that it has. Classes count from 0 as they are met."""

    rows: NDArray[np.int64]
    classes: NDArray[np.int64]


def members_of(data: Dataset, name: str, caller: str) -> Members:
    """Return the classes in a column: one for each sample, those of its objects, or its tags."""
    known = vars(data).setdefault("_members_of", {})  # the parts of a split all ask
    if name not in known:
        reader, rows, classes = Reader(data, caller), array("q"), array("q")
        of_objects = data.sample_schema.roles.of.get(name) == "instance"
        numbers: dict[Any, int] = {}
        for row in range(len(data)):
            for label in _labels(reader, row, name, of_objects):
                rows.append(row)
                classes.append(numbers.setdefault(label, len(numbers)))
        known[name] = Members(np.array(rows, np.int64), np.array(classes, np.int64))
    members: Members = known[name]
    return members


def groups_of(data: Dataset, name: str, caller: str) -> NDArray[np.int64]:
    """Number the samples so that those which should be dealt evenly are neighbours.

    Samples with several classes are ordered by their rarest, then by their next rarest, and so on.
    """
    rows, classes = members_of(data, name, caller)
    if np.array_equal(rows, np.arange(len(data))):
        return classes
    rarity = np.bincount(classes).argsort(kind="stable").argsort()[classes]
    ranks = rarity[np.lexsort((rarity, rows))].tolist()
    ends = np.bincount(rows, minlength=len(data)).cumsum().tolist()
    sets = [tuple(ranks[start:end]) for start, end in pairwise([0, *ends])]
    numbers = {one: number for number, one in enumerate(sorted(set(sets)))}
    return np.array([numbers[one] for one in sets], np.int64)


def _labels(reader: Reader, row: int, name: str, of_objects: bool) -> Iterable[Any]:
    sample, caller = LazySample(reader, row), reader.caller
    try:
        value = sample[name]
    except KeyError:
        require_columns(caller, [name], sample)
        raise
    if isinstance(value, int | str):
        return (value,)
    values = np.asarray(value)
    if values.size == 1:
        return (values.item(),)
    # Only what is declared tells the classes [0, 1] from a vector with a place for each class.
    source, _, known_as = reader.origin(row, name)
    is_list = of_objects or lists_classes(source, known_as)
    if values.ndim == 1 and not is_list and set(values.tolist()) <= {0, 1}:
        return np.flatnonzero(values).tolist()
    if values.ndim == 1 and (is_list or values.dtype.kind == "U"):
        return dict.fromkeys(values.tolist())
    raise SpecError(
        f"{caller}: {name!r} must be one class for each sample, those of its objects, or a vector "
        f"of 0 and 1; got {brief(value)}"
    )


def name_before(stage: Stage, name: str) -> str | None:
    """Return what a column is called before a stage that passes it on unchanged, or else None."""
    if isinstance(stage, Rename):
        return stage.old_name(name)
    if isinstance(stage, Select):
        return name if name in stage.columns else None
    if isinstance(stage, Map):
        return name if _leaves(stage, name) else None
    passes = isinstance(stage, Reorder) or stage.name in ("cache", "concat")
    return name if passes and name != "padded" else None


def _leaves(stage: Map, name: str) -> bool:
    if stage.input_names:
        return name not in (stage.output_names or stage.input_names)
    if not isinstance(stage.op, Operation) or stage.op.takes_batches:
        return False
    before, after = stage.data.sample_schema, stage.sample_schema
    plain = after.roles.of.get(name, "fixed") == "fixed"
    there = name in before.columns or (before.partial and name not in after.columns)
    return plain and there and before.columns.get(name) == after.columns.get(name)
