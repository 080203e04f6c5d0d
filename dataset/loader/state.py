"""Where a loader is, and that as the plain values of `state_dict`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from pixelmill.dataset.core.base import Dataset
from pixelmill.dataset.loader import elastic
from pixelmill.dataset.sources.tar import Tar
from pixelmill.transforms.core.cached import cached_property
from pixelmill.transforms.core.config import with_parts
from pixelmill.transforms.core.errors import ParameterError, brief
from pixelmill.transforms.core.params import Count, argument

# States of release 0.1 have only these.
_NEEDED = {"epoch": Count, "position": Count, "seed": int, "data": str}
_KEYS = {**_NEEDED, "start": Count, "samples": Count, "chain": str, "stream": Any}


class Position(NamedTuple):
    """Item `row` of an epoch.

    If the epoch began with other ranks or batches, rows count from sample `start` of its order. A
    stream has given `samples` by then, and its iterable had the state `stream`.
    """

    epoch: int = 0
    row: int = 0
    start: int = 0
    samples: int = 0
    stream: Any = None


class States:
    """Writes and reads the states of one dataset."""

    def __init__(self, data: Dataset) -> None:
        self._data = data

    @cached_property
    def _digest(self) -> str:
        return self._data.sample_fingerprint()

    @cached_property
    def _chain(self) -> str | None:
        data = self._data
        return elastic.layout_free_fingerprint(data) if elastic.is_elastic(data) else None

    def write(self, at: Position, seed: int) -> dict[str, Any]:
        """Return the state of a loader."""
        state = {"epoch": at.epoch, "position": at.row, "seed": seed, "data": self._digest}
        if self._data.is_stream:
            return state | {"samples": at.samples, "stream": at.stream}
        if self._chain is None:
            return state
        done = elastic.samples_done(self._data, at.start, at.row)
        return state | {"start": at.start, "samples": done, "chain": self._chain}

    def read(self, state: Mapping[str, Any]) -> tuple[Position, int]:
        """Return the position that a state means for this dataset, and its seed."""
        if not (isinstance(state, Mapping) and _NEEDED.keys() <= state.keys() <= _KEYS.keys()):
            raise ParameterError(
                f"load_state_dict: needs what Loader.state_dict() returned; got {brief(state)}"
            )
        data, epoch = self._data, state["epoch"]
        saved = {
            key: value if key == "stream" else argument("load_state_dict", key, value, _KEYS[key])
            for key, value in state.items()
        }
        at = Position(saved["epoch"], saved["position"], saved.get("start", 0))
        same, done = saved["data"] == self._digest, saved.get("samples")
        if not same and saved.keys() == _NEEDED.keys():  # 0.1 knew of no published counts
            same = saved["data"] == _scanned(data).sample_fingerprint()
        if same and data.is_stream:
            return at._replace(samples=done or 0, stream=saved.get("stream")), saved["seed"]
        if not same and self._chain and saved.get("chain") == self._chain and done is not None:
            steps, odd = divmod(done, elastic.step_size(data))
            same, at = True, Position(at.epoch, 0, done) if odd else Position(at.epoch, steps)
            at = at._replace(row=min(at.row, len(data)))  # what is left may be dropped here
        if not (same and self._has(at)):
            raise ParameterError(
                f"load_state_dict: the state is of different data: {self._reason(saved)}. To go on "
                f"with this data from the start of that epoch, call set_epoch({epoch}) instead."
            )
        return at, saved["seed"]

    def _has(self, at: Position) -> bool:
        if not at.start:
            return at.row <= len(self._data)
        fits = self._chain is not None and at.start <= len(elastic.ordered_part(self._data))
        return fits and at.row <= len(elastic.rest_of_epoch(self._data, at.start))

    def _reason(self, saved: Mapping[str, Any]) -> str:
        if self._chain and "chain" in saved:
            return "the samples or the stages have changed"
        changed = "the samples, the stages, the batch size or the number of ranks have changed"
        if self._data.is_stream:
            return f"{changed}, or it is another rank's. Each rank saves a Stream's state itself"
        if self._chain:
            return f"{changed}. This state does not say how to go on with other ranks or batches"
        name = elastic.ordered_part(self._data).name
        return f"{changed}. Those two can change only if {name} comes before shard and batch"


def _scanned(data: Dataset) -> Dataset:
    """Return a chain in which each `Tar` indexes all its shards."""
    if not any(isinstance(part, Tar) for part in data.walk_chain()):
        return data
    return (
        replace(data, scan=True) if isinstance(data, Tar) else with_parts(data, Dataset, _scanned)
    )
