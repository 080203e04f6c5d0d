"""One pass over a dataset."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from pixelmill.transforms.workers import Workers

V = TypeVar("V")


@dataclass(frozen=True)
class Epoch:
    """What every stage needs to know of the pass that it is in. Datasets hold no state."""

    number: int
    seed: int
    workers: Workers
    _made: dict[int, Any] = field(default_factory=dict)
    _lock: threading.RLock = field(default_factory=threading.RLock)

    def once(self, stage: object, make: Callable[["Epoch"], V]) -> V:
        """Return `make(self)`, such as a stage's order, computed once for the epoch."""
        if id(stage) not in self._made:
            with self._lock:
                if id(stage) not in self._made:
                    self._made[id(stage)] = make(self)
        made: V = self._made[id(stage)]
        return made

    def restarted(self) -> "Epoch":
        """Return the same epoch with new threads and locks, for the child of a fork."""
        workers = Workers(self.workers.count, self.workers.buffers)
        return replace(self, workers=workers, _made={}, _lock=threading.RLock())
