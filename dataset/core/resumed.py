"""The rest of an epoch that began with another number of ranks or batch size."""

from typing import Any, NamedTuple

from pixelmill.transforms.core.rowwise import where


class Resumed(NamedTuple):
    """The samples from `start` of the epoch's order, as turns that the ranks take one by one.

    After `group`, the `rest` of the run that was under way is followed by a `gap` of repeats, which
    fills its last step.
    """

    start: int
    rest: int = 0
    gap: int = 0

    @classmethod
    def at(cls, start: int, step: int, group_size: int) -> "Resumed":
        """Return the rest of an epoch whose steps take `step` samples across all ranks."""
        rest = -start % group_size if group_size else 0
        return cls(start, rest, -rest % step)

    def place(self, turn: Any) -> Any:
        """Return the place in the epoch of a turn, or of an array of them."""
        return self.start + turn - self.gap * (turn >= self.rest + self.gap)

    def is_repeat(self, turn: Any) -> Any:
        """Say whether a turn is in the gap."""
        return (turn >= self.rest) & (turn < self.rest + self.gap)

    def position(self, turn: Any) -> Any:
        """Return which sample of the epoch's order a turn gets."""
        return where(self.is_repeat(turn), self.start + turn % (self.rest or 1), self.place(turn))
