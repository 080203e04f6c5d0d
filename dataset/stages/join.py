"""Stages that make one dataset of several."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import accumulate
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from pixelmill.dataset.core.base import Dataset, step
from pixelmill.dataset.core.digest import digest
from pixelmill.dataset.core.epoch import Epoch
from pixelmill.dataset.core.request import Request
from pixelmill.dataset.core.stage import Stage, fetch_together
from pixelmill.dataset.stages.join_schemas import either_schema, joined_roles
from pixelmill.dataset.stages.spares import spare_through
from pixelmill.transforms.core.cached import cached_property
from pixelmill.transforms.core.config import parameters_of, write_node
from pixelmill.transforms.core.errors import ParameterError, SpecError, warn
from pixelmill.transforms.core.params import Some
from pixelmill.transforms.core.rng import Key
from pixelmill.transforms.core.roles import BOOKKEEPING
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.engine.batch import Batch, Sink

V = TypeVar("V")

# Links that nest deeper than this are saved and fingerprinted as one, which a file can hold. Up to
# here, stored files and loader states record the nesting.
_MOST_NESTED = 250
# At most this many links can be saved inside one another's `others`.
_MOST_SAVED_INSIDE = 69


@dataclass(frozen=True, eq=False, repr=False)
class Join(Stage):
    """A stage that reads `others` besides `data`."""

    others: Some[Dataset]

    def validate(self) -> None:
        if any(parent.is_stream for parent in self._joined):
            cause = "cannot take a Stream, which has no length; join inside its function"
            raise ParameterError(f"{self.name}: {cause}")
        if len({parent.full_batch_size for parent in self._joined}) > 1:
            raise ParameterError(f"{self.name}: the batch sizes differ; put batch after it")
        if len({parent.is_sharded for parent in self._joined}) > 1:
            raise ParameterError(f"{self.name}: only some are sharded; put shard after it")
        if len({parent.group_size for parent in self._joined}) > 1:
            raise ParameterError(f"{self.name}: not all are grouped alike; put group after it")
        self.sample_schema  # noqa: B018 (a chain that cannot work fails here)

    def __repr__(self) -> str:
        options = [f"{k}={v}" for k, v in parameters_of(self).items() if v and k != "others"]
        return f"{self.data!r}.{self.name}({', '.join([*map(repr, self.others), *options])})"

    @cached_property
    def resumed(self) -> None:
        return None  # only stages after the last join are ever cut to the rest of an epoch

    @property
    def _joined(self) -> tuple[Dataset, ...]:
        return self.data, *self.others

    @property
    def parent_datasets(self) -> tuple[Dataset, ...]:
        return self._joined

    @cached_property
    def random_stages(self) -> tuple[Dataset, ...]:
        before = tuple(stage for parent in self.parent_datasets for stage in parent.random_stages)
        return before + (self,) * self.varies_by_epoch

    def spare_row(self, draw: Key, row: Any, epoch: Epoch) -> Any:
        return spare_through(self, draw, row, epoch)

    def sample_fingerprint(self) -> str:
        return digest([self.name, [parent.sample_fingerprint() for parent in self.parent_datasets]])


@dataclass(frozen=True, eq=False, repr=False)
class Union(Join):
    """A join whose every row is from one of its parts, which must agree on columns and classes."""

    @cached_property
    def sample_schema(self) -> Schema:
        schemas = (part.sample_schema for part in self._joined)
        return reduce(partial(either_schema, self.name), schemas)

    def _total_length(self) -> int:
        """Add up the parts' lengths, and compare their classes."""
        return reduce(partial(_added, self.name), map(_contents_of, self._joined)).length

    def fetch_rows(self, request: Request, sink: Sink) -> None:
        for parent, part in self.parent_requests(request):
            parent.fetch_rows(part, sink)


class _Contents(NamedTuple):
    """How many samples there are, and the class that each label stands for."""

    length: int
    meanings: Mapping[int, str]


@step("concat")
class Concat(Union):
    """See `Dataset.concat`.

    A loop nests these thousands deep. Saved forms and fingerprints record the nesting, so it stays,
    but nothing recurses through it: each link takes what it needs from the last when it is made,
    and the `parent_datasets` are the parts of all the links.
    """

    def validate(self) -> None:
        super().validate()
        self._first, self._depths  # noqa: B018 (the next link will ask)

    @cached_property
    def _first(self) -> Dataset:
        return self.data._first if isinstance(self.data, Concat) else self.data

    @cached_property
    def _depths(self) -> tuple[int, int]:
        """How deep the links nest in all, and how deep through `others` alone."""
        own = [part._depths if isinstance(part, Concat) else (0, 0) for part in self._joined]
        inside = max(own[0][1], 1 + max(depth for _, depth in own[1:]))
        return 1 + max(depth for depth, _ in own), inside

    def state_for_processes(self) -> None:
        return None  # an ordinary pickle flattens deep nesting; the parts still go whole

    def _flattened(self) -> Dataset:
        return self._first.concat(self.parent_datasets[1:])

    @property
    def classes(self) -> Any:
        """The first source's class names."""
        return self._first.classes  # type: ignore[attr-defined]

    @cached_property
    def shard_ranks(self) -> tuple[int, int]:
        return self._first.shard_ranks

    @property
    def is_sharded(self) -> bool:
        return self._first.is_sharded

    @cached_property
    def _postfix(self) -> tuple[Dataset | int, ...]:
        """The parts in order. A number says that a link joins that many of what came before it."""
        terms: list[Dataset | int] = []
        waiting: list[Dataset] = [self]
        while waiting:
            if isinstance(part := waiting.pop(), Concat):
                terms.append(len(part._joined))
                waiting += part._joined
            else:
                terms.append(part)
        return tuple(reversed(terms))

    @cached_property
    def parent_datasets(self) -> tuple[Dataset, ...]:
        return tuple(term for term in self._postfix if isinstance(term, Dataset))

    def __len__(self) -> int:
        waiting = [self]
        while waiting:  # inner links first, and each only once, as a loop may ask at every turn
            inner = (part for part in waiting[-1]._joined if isinstance(part, Concat))
            if uncounted := [link for link in inner if "_contents" not in vars(link)]:
                waiting += uncounted
            else:
                length = waiting.pop()._contents.length
        return self._countable(length)

    @cached_property
    def _contents(self) -> _Contents:
        parts = (
            part._contents if isinstance(part, Concat) else _contents_of(part)
            for part in self._joined
        )
        return reduce(partial(_added, self.name), parts)

    @cached_property
    def _starts(self) -> NDArray[np.int64]:
        len(self)  # compares the classes, and refuses a length that does not fit
        return np.array([0, *accumulate(map(len, self.parent_datasets))], np.int64)

    def made_from(self, row: int, epoch: Epoch) -> Sequence[tuple[Dataset, int]]:
        number = int(self._starts.searchsorted(row, "right")) - 1
        return [(self.parent_datasets[number], row - self._starts.item(number))]

    def parent_requests(self, request: Request) -> Iterable[tuple[Dataset, Request]]:
        for number, part in request.groups(self._starts.searchsorted(request.rows, "right") - 1):
            yield self.parent_datasets[number], part.for_rows(part.rows - self._starts[number])

    def sample_fingerprint(self) -> str:
        if self._depths[0] > _MOST_NESTED:
            return self._flattened().sample_fingerprint()
        return _fold(
            self._postfix,
            lambda part: part.sample_fingerprint(),
            lambda own: digest([self.name, own]),
        )

    def __repr__(self) -> str:
        return _fold(self._postfix, repr, lambda own: f"{own[0]}.{self.name}({', '.join(own[1:])})")

    def to_saved_form(self) -> list[Any]:
        if self._depths[0] > _MOST_NESTED or self._depths[1] > _MOST_SAVED_INSIDE:
            return self._flattened().to_saved_form()
        links = [self]
        while isinstance(inner := links[-1].data, Concat):
            links.append(inner)
        return self._first.to_saved_form() + [write_node(link, "step") for link in reversed(links)]

    def __getstate__(self) -> dict[str, Any]:
        # Equality and hashes go by this too.
        nested = any(isinstance(part, Concat) for part in self._joined)
        return {"postfix": self._postfix} if nested else super().__getstate__()

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "postfix" in state:
            whole: Dataset = _fold(
                state["postfix"], lambda part: part, lambda own: own[0].concat(own[1:])
            )
            state = vars(whole)
        vars(self).update(state)


def _fold(
    postfix: Sequence[Dataset | int], of_part: Callable[[Dataset], V], join: Callable[[list[V]], V]
) -> V:
    """Return a value for nested links, from those of their parts."""
    values: list[V] = []
    for term in postfix:
        if isinstance(term, Dataset):
            values.append(of_part(term))
        else:
            values[-term:] = [join(values[-term:])]
    return values[0]


def _contents_of(part: Dataset) -> _Contents:
    length, classes = len(part), getattr(part, "classes", ())
    return _Contents(length, classes if type(classes) is dict else dict(enumerate(classes)))


def _added(caller: str, ours: _Contents, theirs: _Contents) -> _Contents:
    meanings = ours.meanings
    for label, name in theirs.meanings.items():
        if meanings.get(label, name) != name:
            warn(
                f"{caller}: the label {label} means different classes, {meanings[label]!r} "
                f"and {name!r}. Number the sources' classes alike, as with classes=."
            )
            break
    if not theirs.meanings.keys() <= meanings.keys():
        meanings = {**theirs.meanings, **meanings}
    return _Contents(ours.length + theirs.length, meanings)


@step("zip")
class Zip(Join):
    """See `Dataset.zip`."""

    shortest: bool = False

    def __len__(self) -> int:
        lengths = [len(parent) for parent in self.parent_datasets]
        if len(set(lengths)) > 1 and not self.shortest:
            raise ParameterError(
                f"zip: the lengths differ: {lengths}. To end at {min(lengths)}, pass shortest=True."
            )
        return min(lengths)

    @cached_property
    def sample_schema(self) -> Schema:
        schema = self.data.sample_schema
        for other in (parent.sample_schema for parent in self.others):
            if not schema.partial and not other.partial:
                _require_apart(schema.columns, other.columns)
            # A partial schema only supposes its columns.
            sure, less = (other, schema) if schema.partial else (schema, other)
            columns = {**schema.columns, **less.columns, **sure.columns}
            roles = joined_roles(schema.roles, other.roles)
            moved = schema if schema.roles.named(schema.columns, "image") else other
            schema = Schema(columns, roles, schema.partial or other.partial).with_moves_of(moved)
        return schema

    def parent_requests(self, request: Request) -> Iterable[tuple[Dataset, Request]]:
        yield self.data, request
        for number, other in enumerate(self.others, 1):
            branch = request.epoch.branch(self, len(self.random_stages), number)
            yield other, request._replace(epoch=branch)

    def fetch_rows(self, request: Request, sink: Sink) -> None:
        epoch, requests = request.epoch, list(self.parent_requests(request))
        if not self.full_batch_size:
            fetch_together(requests, lambda batches: sink(_zipped(batches)))
            return
        failures = epoch.bad_samples.failures if epoch.bad_samples else Counter()
        while True:  # every batch must pass over the same samples
            before, batches = failures.total(), list[Batch]()
            for data, own in requests:
                data.fetch_rows(own, batches.append)
            if failures.total() == before:
                sink(_zipped(batches))
                return


def _zipped(batches: list[Batch]) -> Batch:
    whole, *others = batches
    for part in others:
        _require_apart(whole.columns, part.columns)
        if not whole.roles.named(whole.columns, "image"):
            whole.trail = part.trail
        for name, column in part.columns.items():
            whole.columns.setdefault(name, column)
        whole.roles = joined_roles(whole.roles, part.roles)
        whole.visible, whole.apart = whole.visible or part.visible, whole.apart or part.apart
    return whole


def _require_apart(ours: Collection[str], theirs: Collection[str]) -> None:
    if shared := [name for name in theirs if name in ours and name not in BOOKKEEPING]:
        raise SpecError(f"zip: both have the columns {shared}; rename() or select() them first")
