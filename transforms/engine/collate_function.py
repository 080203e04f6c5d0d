"""Gathers samples for a user's own collating."""

from collections.abc import Callable, Mapping
from typing import Any

from pixelmill.transforms.core.errors import SpecError, brief
from pixelmill.transforms.core.spec import Array
from pixelmill.transforms.engine.batch import Batch
from pixelmill.transforms.engine.collate import Collator
from pixelmill.transforms.engine.computing import computed_rows

CollateFunction = Callable[[list[dict[str, Any]]], Mapping[str, Any]]


class FunctionCollator(Collator):
    """A `Collator` whose batch is what `function` makes of the list of samples."""

    def __init__(self, function: CollateFunction, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._function = function
        self._samples: dict[int, dict[str, Any]] = {}

    def _put(self, batch: Batch) -> None:
        for sample in computed_rows(batch):
            row = self._slots.searchsorted(sample.slots).item()
            self._samples[row] = sample.export(copy=True)
            self._filled.add(row)
            self._outlines.append(sample.with_columns({}))

    def _close(self, kept: Array) -> Batch:
        outlines = {outline.slots.item(): outline for outline in self._outlines}
        first = outlines[min(outlines)]
        first.tensors_on = first.device or first.tensors_on
        samples = [self._samples[row] for row in kept.tolist()]
        columns = first.call("batch(collate=)", self._function, samples)
        if not isinstance(columns, Mapping):
            raise SpecError(
                f"batch: {brief(self._function)} returned {type(columns).__name__}. A function "
                "given as collate returns a dict, as in {'image': images, 'target': targets}."
            )
        origins = {slot: outline.origin(slot) for slot, outline in outlines.items()}
        batch = self._collated(dict(columns), kept, first)
        # The function has decided what is a tensor.
        batch.origin, batch.device = origins.__getitem__, None
        return batch
