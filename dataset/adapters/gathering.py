"""Gathers a step's results from all ranks: each sample once, in the dataset's order.

Accelerate joins the ranks' rows end to end, and cuts the tail off the last step. But `shard` deals
samples out in turn, and a stand-in for a bad sample can be anywhere.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from accelerate.utils import gather_object, honor_type

from pixelmill.transforms.core.errors import ParameterError


@dataclass(frozen=True)
class RankBatch:
    """A rank's batch: which of its rows are `padded`, and how many a full batch has."""

    accelerator: Any
    padded: list[bool]
    full_size: int

    def gather(self, value: Any, as_objects: bool) -> Any:
        """Gather a tensor, an array or a list of samples, or each of those in a container."""
        if isinstance(value, Mapping):
            parts = {name: self.gather(part, as_objects) for name, part in value.items()}
            return type(value)(parts)  # type: ignore[call-arg]
        if isinstance(value, list | tuple):
            if _is_of_samples(value, as_objects):
                return self._objects(value)
            if len(set(lengths := gather_object([len(value)]))) > 1:  # they would wait for ever
                raise ParameterError(
                    f"gather_for_metrics: the ranks have lists of {lengths} tensors. For a list "
                    "with a tensor for each sample, pass use_gather_object=True."
                )
            return honor_type(value, (self.gather(part, as_objects) for part in value))
        if isinstance(value, np.ndarray) and value.ndim:
            return np.array(self._objects(value), value.dtype if value.dtype.kind != "U" else str)
        if not torch.is_tensor(value):
            return None if value is None else gather_object([value])
        if not value.ndim:
            return self.accelerator.gather(value)
        if as_objects and self.accelerator.num_processes > 1:
            return self._objects(value)
        return self._tensor(value)

    def _objects(self, value: Any) -> list[Any]:
        values, marks = zip(*gather_object([(value, self.padded)]), strict=True)
        return [values[rank][row] for rank, row in self._order([*map(len, values)], marks)]

    def _tensor(self, value: Any) -> Any:
        lengths, marks = zip(*gather_object([(len(value), self.padded)]), strict=True)
        if min(lengths) < (most := max(lengths)):
            value = self.accelerator.pad_across_processes(value)
        rows = [rank * most + row for rank, row in self._order(lengths, marks)]
        return self.accelerator.gather(value)[rows]

    def _order(self, lengths: Sequence[int], marks: Sequence[list[bool]]) -> list[tuple[int, int]]:
        """Return the rank and row of each result. What is not by sample is joined end to end."""
        # Trainer repeats a batch's loss as often as a full batch has rows.
        if list(lengths) != [*map(len, marks)] and set(lengths) != {self.full_size}:
            return [(rank, row) for rank, length in enumerate(lengths) for row in range(length)]
        return [
            (rank, row)
            for row in range(max(map(len, marks)))
            for rank, padded in enumerate(marks)
            if row < len(padded) and not padded[row]
        ]


def _is_of_samples(items: Sequence[Any], as_objects: bool) -> bool:
    """Tell a list with an item for each sample from a container, such as `(logits, labels)`."""
    if isinstance(items, tuple):
        return all(isinstance(item, str | int | float) for item in items)
    return as_objects or not any(map(torch.is_tensor, items))
