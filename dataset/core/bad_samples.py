"""What becomes of the bad samples of one batch under `on_error`."""

from collections import Counter
from typing import Any

import numpy as np

from pixelmill.transforms.core.errors import DataError
from pixelmill.transforms.core.rng import derive
from pixelmill.transforms.engine.batch import Batch

# This many bad draws for one place mean that there is next to nothing good to draw.
_MOST_TRIES = 1000


class HopelessError(Exception):
    """A batch met more bad samples than the whole run may, or found no good one."""


class BadSamples:
    """Notes the bad samples of one batch, by their slots. A lone sample has slot 0."""

    def __init__(self, replaces: bool, key: int, limit: int) -> None:
        self.replaces = replaces
        self.failures: Counter[int] = Counter()
        # For each slot whose own sample is bad, the number of the failure that last showed it.
        self.lost: dict[int, int] = {}
        self._key = key
        self._limit = limit
        self._errors: dict[tuple[int, int], DataError] = {}
        self._distinct: set[Any] = set()

    @property
    def errors(self) -> list[DataError]:
        """The errors in the order of the batch, whichever thread met them first."""
        return [self._errors[key] for key in sorted(self._errors)]

    def note(self, slot: int, error: DataError, *, of_partner: bool = False) -> bool:
        """Record a failure, and say whether to try again, with other partners or another sample."""
        self.failures[slot] += 1
        if not of_partner:
            self.lost[slot] = self.failures[slot]
        self._errors[slot, self.failures[slot]] = _bare(error)
        self._distinct.add(identity(error))
        if len(self._distinct) > self._limit or self.failures[slot] >= _MOST_TRIES:
            raise HopelessError
        return self.replaces or of_partner

    def take_over(self, copy: "BadSamples") -> None:
        """Learn what a copy has noted in another process."""
        self.failures.update(copy.failures - self.failures)  # callers may hold the counter
        self.lost, self._errors, self._distinct = copy.lost, copy._errors, copy._distinct

    def draw(self, slot: int, place: int) -> int:
        """Return the random bits that choose the next sample to try at `place`."""
        return int(derive(derive(self._key, place), self.lost[slot]))

    def slots(self, count: int) -> list[int]:
        """Return those of a batch's `count` slots that have not been left out."""
        return [slot for slot in range(count) if self.replaces or slot not in self.lost]

    def replaced(self, batch: Batch) -> Any:
        """Say of each sample of a batch, or of a lone one, whether it stands in for another."""
        return np.isin(batch.slots, list(self.lost)) if batch.stacked else bool(self.lost)


def identity(error: DataError) -> tuple[str | None, int | None]:
    """Return what tells one bad sample from another."""
    return error.path, error.index


def _bare(error: DataError) -> DataError:
    # A traceback would keep the failed sample and its batch alive for as long as the list.
    error.__cause__ = error.__context__ = None
    return error.with_traceback(None)
