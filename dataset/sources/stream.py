"""Samples that come one after another, from an iterable of the user's."""

import copy
import inspect
from collections.abc import Callable, Iterable, Iterator
from dataclasses import KW_ONLY, dataclass
from functools import partial
from itertools import islice
from typing import Annotated, Any, NoReturn

from pixelmill.dataset.core import ranks
from pixelmill.dataset.core.base import Dataset
from pixelmill.dataset.core.digest import digest
from pixelmill.dataset.core.request import Request
from pixelmill.dataset.sources.wrap import sample_of_item
from pixelmill.transforms.core.cached import cached_property
from pixelmill.transforms.core.errors import FormatError, ParameterError, brief, warn
from pixelmill.transforms.core.extras import is_instance
from pixelmill.transforms.core.params import Parsed, Some, UnfitError
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.engine.batch import Sink, merge

_OFFERED = ("epoch", "rank", "world_size")
_MAKER = "a function that returns an iterable anew for each epoch, such as lambda: my_dataset"


def _function(value: Any) -> Any:
    if not callable(value):
        raise UnfitError
    return value


@dataclass(frozen=True, eq=False, repr=False)
class Stream(Dataset):
    """Whatever `make()` iterates over, such as an `IterableDataset` or a queue. It has no length.

    Items become samples as in `Wrap`, and `index` counts them. `map`, `filter`, `select`, `rename`
    and `batch` can follow, and a `Loader` runs it.

    A loader resumes through the iterable's `state_dict` and `load_state_dict`. Without them it
    calls `make` again and skips what was used, which is right only if the items repeat.

    Args:
        make: A function that returns an iterable. It is called for each epoch, with those of
            `epoch`, `rank` and `world_size` that it names and no `partial` has set. It must give
            each rank its own share. If it does not name `epoch`, and the iterable has `set_epoch`,
            that is called.
        columns: Names for the parts of items that are tuples.

    Example:
        data = ds.Stream(lambda: iterable_dataset).map(pipeline).batch(64)
    """

    make: Annotated[Any, Parsed(_function, _MAKER)]
    _: KW_ONLY
    columns: Some[str] | None = None

    def validate(self) -> None:
        try:
            inspect.signature(self.make).bind(**dict.fromkeys(self._asked))
        except TypeError as error:
            offer = f"it can be given only {', '.join(_OFFERED)}, by name"
            raise self._error("make", f"make cannot be called ({error}): {offer}") from None

    @cached_property
    def _asked(self) -> list[str]:
        named = inspect.signature(self.make).parameters
        takes_all = any(one.kind is one.VAR_KEYWORD for one in named.values())
        bound = self.make.keywords if isinstance(self.make, partial) else {}
        return [name for name in _OFFERED if (takes_all or name in named) and name not in bound]

    @property
    def is_stream(self) -> bool:
        return True

    def __len__(self) -> int:
        raise TypeError(
            "a Stream has no length and no random access. Iterate over ds.Loader(data), or use "
            "ds.Wrap for what has __len__ and __getitem__."
        )

    def __repr__(self) -> str:
        return f"Stream({getattr(self.make, '__name__', type(self.make).__name__)})"

    @property
    def sample_schema(self) -> Schema:
        return Schema.of(None)

    @cached_property
    def shard_ranks(self) -> tuple[int, int]:
        rank, world_size = ranks.detect()
        return ranks.resolve(rank, world_size) if world_size else (0, 1)

    def open_stream(self, epoch: int, samples: int, state: Any) -> "OpenStream":
        """Return an epoch's items, after the `samples` that left the iterable in `state`."""
        offered = dict(zip(_OFFERED, (epoch, *self.shard_ranks), strict=True))
        iterable = self.make(**{name: offered[name] for name in self._asked})
        # These would keep a loaded state, and start from it in other passes too.
        if state is not None and is_instance(iterable, "datasets", "IterableDataset"):
            own, iterable = vars(iterable), object.__new__(type(iterable))
            vars(iterable).update(own)  # `copy.copy` would share their attributes
        # Without it, Hugging Face's datasets repeat their order.
        if "epoch" not in self._asked and hasattr(iterable, "set_epoch"):
            iterable.set_epoch(epoch)
        return OpenStream(iterable, samples, state)

    def fetch_rows(self, request: Request, sink: Sink) -> None:
        streamed = request.epoch.streamed
        assert streamed
        samples = []
        for one in request.each():
            index, item = streamed.items[one.rows.item() - streamed.first]
            samples.append(sample_of_item(self.name, item, self.columns, index, one))
        origins = {sample.slots.item(): sample.origin(sample.slots.item()) for sample in samples}
        for batch in merge(samples):
            batch.origin = origins.__getitem__
            sink(batch)

    def state_for_processes(self) -> dict[str, Any]:
        return {**vars(self), "make": None, "shard_ranks": self.shard_ranks}  # the parent reads

    def sample_fingerprint(self) -> str:
        return digest([self.name, self.shard_ranks])

    def to_saved_form(self) -> NoReturn:
        raise FormatError(
            "Stream cannot be saved, as it holds a function and not a description. "
            "Save the pipeline alone, or use a source that reads files."
        )


class OpenStream:
    """One pass over a user's iterable, of which `samples` have been read."""

    def __init__(self, iterable: Iterable[Any], samples: int, state: Any) -> None:
        if not (isinstance(iterable, Iterable) or hasattr(iterable, "__getitem__")):
            raise ParameterError(f"Stream: make must return an iterable; got {brief(iterable)}")
        self.samples = samples
        # Hugging Face's datasets hold the state themselves, and Grain's iterators do.
        self._save = _saver(iterable)
        if self._save and state is not None:
            iterable.load_state_dict(copy.deepcopy(state))  # type: ignore[attr-defined]
        self._items: Iterator[Any] = iter(iterable)
        if not self._save and (own := _saver(self._items)):
            self._save = own
            if state is not None:
                self._items.load_state_dict(copy.deepcopy(state))  # type: ignore[attr-defined]
        if state is not None and not self._save:
            raise ParameterError(
                "load_state_dict: the state holds that of the Stream's iterable, and "
                f"{type(iterable).__name__} has no load_state_dict to give it to."
            )
        if state is None and (skipped := sum(1 for _ in islice(self._items, samples))) < samples:
            raise ParameterError(
                f"Stream: resuming skips the {samples:,} items that were used, but it has only "
                f"{skipped:,} now. Its iterable must repeat, or have state_dict and "
                "load_state_dict."
            )

    def read(self, count: int) -> list[tuple[int, Any]]:
        """Return the next items with their numbers, and fewer only at the end."""
        # A reader may hand out one dict again and again.
        items = [dict(i) if type(i) is dict else i for i in islice(self._items, count)]
        self.samples += len(items)
        if not self.samples:
            warn(
                "Stream: this epoch has no items. If an earlier one has used them up, have make "
                "return a new iterator each time that it is called."
            )
        return list(enumerate(items, self.samples - len(items)))

    def state(self) -> Any:
        """Return the iterable's own state, if it has one."""
        return copy.deepcopy(self._save()) if self._save else None


def _saver(holder: Any) -> Callable[[], Any] | None:
    """Return `state_dict`, unless there is none or it needs arguments, as MosaicML's does."""
    if not (hasattr(holder, "state_dict") and hasattr(holder, "load_state_dict")):
        return None
    parameters = inspect.signature(holder.state_dict).parameters.values()
    optional = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    needs_more = any(one.default is one.empty and one.kind not in optional for one in parameters)
    return None if needs_more else holder.state_dict
