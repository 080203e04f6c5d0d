"""One pass over a dataset."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

from pixelmill.dataset.core.bad_samples import BadSamples
from pixelmill.transforms.codecs.crop_index import CropIndex
from pixelmill.transforms.core.rng import key_of
from pixelmill.transforms.engine.batch import Context
from pixelmill.transforms.engine.workers import Workers

V = TypeVar("V")

# Keeps the draws of replacements apart from those of every stage and branch.
_RETRIES = -3


class Streamed(NamedTuple):
    """The items of a stream for the rows from `first` on, each with its number in the stream."""

    first: int
    items: list[tuple[int, Any]]


@dataclass(frozen=True)
class Epoch:
    """What every stage needs to know of the pass that it is in. Datasets hold no state."""

    number: int = 0
    seed: int = 0
    workers: Workers = field(default_factory=lambda: Workers(0))
    # What the loader has learnt of its JPEGs, which outlasts the epoch.
    crop_index: CropIndex | None = None
    # What to do about the bad samples of the item that is being made.
    bad_samples: BadSamples | None = None
    # If not, `combine` joins a sample with itself, which shows whether that one is bad.
    has_partners: bool = True
    # What has been read of a stream for the item that is being made.
    streamed: Streamed | None = None
    # The worker process that makes the item, if one does.
    process: Any = None
    # The seed of orders, where it is not that of draws.
    _order_seed: int | None = None
    _orders: dict[tuple[int, int], Any] = field(default_factory=dict)
    _made: dict[Any, Any] = field(default_factory=dict)
    _lock: threading.RLock = field(default_factory=threading.RLock)

    @property
    def context(self) -> Context:
        """What the epoch lends to ops."""
        return Context(self.workers, self.crop_index)

    def once(self, stage: object, make: Callable[["Epoch"], V]) -> V:
        """Return `make(self)`, such as a stage's key, computed once for the epoch."""
        if id(stage) not in self._made:
            with self._lock:
                if id(stage) not in self._made:
                    self._made[id(stage)] = make(self)
        made: V = self._made[id(stage)]
        return made

    def order(self, stage: object, seed: int, make: Callable[[int], V]) -> V:
        """Return a stage's order, `make(key)`, computed once for the epoch and its branches."""
        slot = id(stage), self._ordering
        if slot not in self._orders:
            with self._lock:
                if slot not in self._orders:
                    self._orders[slot] = make(key_of(slot[1], seed, self.number))
        made: V = self._orders[slot]
        return made

    def branch(self, stage: object, *numbers: int) -> "Epoch":
        """Return this epoch with the same orders, and other draws for each of `numbers`."""
        return self._inner(
            (id(stage), *numbers),
            lambda: {"seed": key_of(self.seed, *numbers), "_order_seed": self._ordering},
        )

    def retry(self, attempt: int) -> "Epoch":
        """Return this epoch for a replacement: the draws that chose a bad partner must change."""
        return self.branch(None, _RETRIES, attempt)

    def without_partners(self) -> "Epoch":
        """Return this epoch with the same draws, in which each sample is its own partner."""
        return replace(self, has_partners=False, _made={})

    def lap(self, stage: object, *numbers: int) -> "Epoch":
        """Return this epoch with other orders for each of `numbers`."""
        return self._inner(
            (id(stage), *numbers), lambda: {"_order_seed": key_of(self._ordering, *numbers)}
        )

    def fixed(self, stage: object, number: int, seed: int, orders: dict[Any, Any]) -> "Epoch":
        """Return another epoch on this one's threads, which keeps its orders in `orders`."""
        own = {"number": number, "seed": seed, "has_partners": True}
        return self._inner((id(stage),), lambda: {**own, "_order_seed": None, "_orders": orders})

    def on_process(self, process: Any) -> "Epoch":
        """Return this epoch for the items that one worker process makes."""
        return replace(self, process=process, _made={})

    @property
    def settings(self) -> tuple[Any, ...]:
        """All that decides orders and draws, for `with_settings` in another process."""
        return self.number, self.seed, self.has_partners, self._order_seed

    def with_settings(self, settings: tuple[Any, ...], streamed: Streamed | None) -> "Epoch":
        """Return another epoch on this one's threads."""
        own = dict(zip(("number", "seed", "has_partners", "_order_seed"), settings, strict=True))
        orders = self._made.setdefault(own["number"], {})
        epoch = self._inner(settings, lambda: {**own, "_orders": orders})
        return replace(epoch, streamed=streamed) if streamed else epoch

    @property
    def _ordering(self) -> int:
        return self.seed if self._order_seed is None else self._order_seed

    def _inner(self, slot: tuple[int, ...], changes: Callable[[], dict[str, Any]]) -> "Epoch":
        inner: Epoch | None = self._made.get(slot)
        if inner is None:
            inner = self._made[slot] = replace(self, bad_samples=None, _made={}, **changes())
        return replace(inner, bad_samples=self.bad_samples) if self.bad_samples else inner
