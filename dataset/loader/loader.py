"""`Loader`: runs a dataset, epoch after epoch."""

import math
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal, NoReturn, Self

import numpy as np

from pixelmill.dataset import storage
from pixelmill.dataset.core import habits, ranks
from pixelmill.dataset.core.bad_samples import identity
from pixelmill.dataset.core.base import Dataset
from pixelmill.dataset.core.epoch import Epoch
from pixelmill.dataset.loader.elastic import rest_of_epoch
from pixelmill.dataset.loader.fetcher import Fetcher, Outcome
from pixelmill.dataset.loader.iteration import EpochIterator, Item
from pixelmill.dataset.loader.mounts import raise_if_mount_lost
from pixelmill.dataset.loader.read_ahead import warn_of_slow_order
from pixelmill.dataset.loader.run import Run
from pixelmill.dataset.loader.state import Position, States
from pixelmill.dataset.loader.timing import seconds_of, step_that_holds_the_gil
from pixelmill.dataset.loader.under_accelerate import warn_if_unknown_to_accelerate
from pixelmill.dataset.order.epochs import Repeat, reshuffler
from pixelmill.dataset.stages.join import Union
from pixelmill.dataset.stages.map import build_maps
from pixelmill.transforms.codecs.crop_index import CropIndex
from pixelmill.transforms.codecs.index_file import FileIndex, open_index
from pixelmill.transforms.core.cached import cached_property
from pixelmill.transforms.core.clock import Clock
from pixelmill.transforms.core.errors import DataError, ParameterError, brief, warn
from pixelmill.transforms.core.extras import require
from pixelmill.transforms.core.params import Count, PathText, Probability, argument
from pixelmill.transforms.core.sample import Sample
from pixelmill.transforms.core.shared_memory import SharedFile
from pixelmill.transforms.core.signatures import instead_of
from pixelmill.transforms.engine.buffers import Buffers
from pixelmill.transforms.engine.cores import default_index_bytes, local_ranks
from pixelmill.transforms.engine.finalizers import Living
from pixelmill.transforms.engine.workers import Workers, worker_count

if TYPE_CHECKING:
    from pixelmill.dataset.loader.pools import Pools

_ROWS_BETWEEN_GIL_CHECKS = 32
# The attributes that are left out of a pickle.
_LOCAL = ("_buffers", "_iterators", "_pools", "_states")


class Loader:
    """Iterates over a dataset on threads or processes. Each iteration is the next epoch.

    The batch size and the order belong to the dataset: `Loader(data.shuffle().map(ops).batch(64))`.
    The results never depend on the number of threads or processes.

    Args:
        data: A dataset.
        workers: The number of threads. By default, one for each usable core. 0 works in the
            caller's thread.
        prefetch: How many batches are made ahead, by each process if there are any. If your loop
            keeps having to wait, that grows up to one for each thread.
        seed: It enters every order and every draw, so this one number makes a run differ.
        output: "numpy", or "torch" for tensors, without a copy.
        on_error: What a bad sample does. "raise" raises `DataError`. "skip" shortens its batch.
            "replace" puts in another sample, and marks it in the column `padded`. `errors` lists
            the bad samples. A lack of memory or file handles, or a lost mount, always raises.
        max_errors: The run stops at more bad samples than this: a number, or as a float a share.
        index_bytes: The most memory for the crop index, with which later epochs decode only the
            crop of each JPEG, to the same pixels. By default a tenth of the host's memory, divided
            among its ranks. 0 turns it off.
        processes: Run the chain in this many processes, among which `workers` are divided. That
            helps when Python code holds the GIL. They last from epoch to epoch. `ToDevice` and
            what follows it run in this process.
        index_file: A file to keep the crop index in, where the host's ranks and later runs share
            it. `index_bytes` then bounds the file.

    Example:
        >>> train = [T.Decode(), T.RandomResizedCrop(224), T.ToTensor()]
        >>> loader = ds.Loader(ds.ImageFolder("photos").shuffle().map(train).batch(8))
        >>> [batch["image"].shape for batch in loader]
        [(8, 3, 224, 224), (4, 3, 224, 224)]
    """

    # Defaults for the pickles of release 0.1, which lack these.
    _processes = 0
    _index_file: str | None = None
    _warned_of_gil = False

    @instead_of(habits.DATA_LOADER)
    def __init__(
        self,
        data: Dataset,
        workers: int | None = None,
        prefetch: int = 2,
        seed: int = 0,
        output: Literal["numpy", "torch"] = "numpy",
        on_error: Literal["raise", "skip", "replace"] = "raise",
        max_errors: int | float = 100,
        *,
        index_bytes: int | None = None,
        processes: int = 0,
        index_file: str | os.PathLike[str] | None = None,
    ) -> None:
        if hasattr(data, "__getitem__") and not isinstance(data, Dataset | str):
            raise ParameterError(
                f"Loader: data must be a dataset of pixelmill; got {brief(data)}. For a torch "
                "dataset or a list of samples, write Loader(ds.Wrap(dataset))."
            )
        self._data: Dataset = argument("Loader", "data", data, Dataset)
        self._workers: int | None = argument("Loader", "workers", workers, Count | None)
        self._prefetch: int = argument("Loader", "prefetch", prefetch, Count)
        self._seed: int = argument("Loader", "seed", seed, int)
        self._output = argument("Loader", "output", output, Literal["numpy", "torch"])
        self._on_error = argument(
            "Loader", "on_error", on_error, Literal["raise", "skip", "replace"]
        )
        self._max_errors: int | float = argument(
            "Loader", "max_errors", max_errors, Count | Probability
        )
        if data.is_stream and (on_error == "replace" or isinstance(max_errors, float)):
            raise ParameterError(
                "Loader: a Stream has no other samples to draw, and no length to take a share of. "
                "Use on_error='skip' or 'raise', and a whole number for max_errors."
            )
        self._processes = argument("Loader", "processes", processes, Count)
        budget = argument("Loader", "index_bytes", index_bytes, Count | None)
        if index_file is not None:
            path = argument("Loader", "index_file", index_file, PathText)
            if budget == 0 or storage.is_url(path):
                raise ParameterError(
                    "Loader: index_file must be a file on this host, and index_bytes above 0"
                )
            self._index_file = os.path.abspath(os.path.expanduser(path))
        sharers = local_ranks() if self._index_file else 1
        self._crop_index = self._new_index(
            default_index_bytes() * sharers if budget is None else budget
        )
        if self._output == "torch":
            require("torch", "torch", "Loader(output='torch')")
        # Where the next iteration starts, and where a resumed run would.
        self._next = self._reached = Position()
        self._errors: dict[Any, DataError] = {}
        self._batches = self._samples = 0
        self._clock = Clock()
        self._buffers = Buffers()
        self._iterators: Living[EpochIterator] = Living()
        self._warned = False
        self._warn_if_unsharded()

    def __len__(self) -> int:
        return len(self._data)

    def __repr__(self) -> str:
        return f"Loader({self._data!r})"

    if not TYPE_CHECKING:  # or a type checker would accept every name

        def __getattr__(self, name: str) -> Any:
            if advice := habits.DATA_LOADER_ATTRIBUTES.get(name):
                raise AttributeError(f"a Loader has no {name}. {advice}.")
            return object.__getattribute__(self, name)  # raises the usual error

    def __iter__(self) -> EpochIterator:
        iterator = EpochIterator(self)
        self._iterators.add(iterator)
        return iterator

    def __getitems__(self, rows: list[int]) -> NoReturn:
        # What a `DataLoader` calls on its dataset.
        raise TypeError(
            "a Loader cannot be the dataset of a DataLoader. Iterate over it yourself, or with a "
            "Trainer call ds.feed_trainer(trainer) first."
        )

    @property
    def sampler(self) -> "Sampler":
        """Offers `set_epoch` where torch's training loops look for it."""
        return Sampler(self)

    @property
    def errors(self) -> list[DataError]:
        """The bad samples that have been passed over, each once, with `.index` and `.path`."""
        return list(self._errors.values())

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch that the next iteration gives. A position restored in it is kept.

        Args:
            epoch: Its number, counted from 0.
        """
        epoch = argument("set_epoch", "epoch", epoch, Count)
        if epoch != self._next.epoch:
            self._next = Position(epoch)
        self._reached = self._next

    def state_dict(self) -> dict[str, Any]:
        """Return the position after the last batch handed out, as plain values."""
        return self._states.write(self._reached, self._seed)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on, with its seed, from where `state_dict` was called on a loader of the same data.

        The number of ranks and the batch size may differ. The epoch then has each remaining sample
        once, with the draws that it would have had.

        Args:
            state: What `state_dict` returned.
        """
        at, seed = self._states.read(state)
        for iterator in self._iterators.members():
            iterator.rewind()
        self._next = self._reached = at
        self._seed = seed

    def stats(self) -> dict[str, Any]:
        """Say how much has been handed out, and where the time went.

        The reader spent `waiting_seconds` in the loader and `consuming_seconds` between batches.
        The workers spent, together, `fetching_seconds` on reading files, planning and your own
        code, and `computing_seconds` on decoding and computing images. Steps that call Python took
        `python_seconds` of CPU time, and `gil_held_by` names one that holds the threads back. The
        crop index holds `indexed_files` in `index_bytes`.
        """
        return {
            "workers": max(self._threads, self._processes),
            "processes": self._processes,
            "batches": self._batches,
            "samples": self._samples,
            "errors": len(self._errors),
            **seconds_of(self._clock),
            "gil_held_by": self._gil_held_by(),
            "indexed_files": len(self._crop_index),
            "index_bytes": self._crop_index.size,
        }

    def close(self) -> None:
        """Stop every iteration and process, and free the spare batches. The loader stays usable."""
        for iterator in self._iterators.members():
            iterator.close()
        if self._processes:
            self._pools.close()
        self._buffers.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key not in _LOCAL} | {
            "_next": tuple(self._next),
            "_reached": tuple(self._reached),
            "_clock": dict(self._clock.totals()),
            "_crop_index": self._crop_index.budget,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _buffers=Buffers(), _iterators=Living())
        self._next, self._reached = Position(*state["_next"]), Position(*state["_reached"])
        if isinstance(seconds := state["_clock"], dict):  # the first release kept the objects
            self._clock, self._crop_index = Clock(), self._new_index(state["_crop_index"])
            self._clock.add(**seconds)

    def _new_index(self, budget: int) -> CropIndex:
        if self._index_file:
            return open_index(self._index_file, budget)
        return FileIndex(budget, SharedFile()) if self._processes else CropIndex(budget)

    @property
    def _threads(self) -> int:
        return worker_count(self._workers, "Loader")

    @cached_property
    def _states(self) -> States:
        return States(self._data)

    @cached_property
    def _pools(self) -> "Pools":
        from pixelmill.dataset.loader.pools import Pools

        return Pools(self._processes, self._prefetch)

    @cached_property
    def _limit(self) -> int:
        if isinstance(self._max_errors, int):
            return self._max_errors
        return math.floor(self._max_errors * _population(self._data) + 1e-9)

    def begin_run(self, at: Position | None) -> Run:
        # Called at an iterator's first `next`, since frameworks probe a loader with `iter`.
        self._warn_if_unsharded()
        if self._data.full_batch_size and not self._data.is_stream:
            warn_if_unknown_to_accelerate(self)
        build_maps(self._data)
        if not self._batches:
            warn_of_slow_order(self._data)
        if not (self._data.is_stream or len(self)):
            warn("Loader: the dataset is empty, or has less than one whole batch")
        at = at or self._next
        data = rest_of_epoch(self._data, at.start) if at.start else self._data
        fetcher = Fetcher(data, self._on_error, self._limit)
        workers = Workers(self._threads, self._buffers, self._clock)
        index = self._crop_index if self._crop_index.budget else None
        epoch = Epoch(at.epoch, self._seed, workers, index)
        if self._processes:
            run = self._pools.begin_run(fetcher, epoch, at)
        else:
            # Without batches to share, the threads need samples of their own to work on.
            ahead = self._prefetch * (1 if data.full_batch_size else workers.count)
            run = Run(data, fetcher.make, [epoch], at, ahead)
        self._reached, self._next = run.at, Position(at.epoch + 1)
        return run

    def deliver_item(self, outcome: Outcome, after: Position) -> Item | None:
        for error in outcome.errors:
            raise_if_mount_lost(self._data, error)
            self._errors.setdefault(identity(error), error)
            if len(self._errors) > self._limit:
                allowed = f"more than max_errors={self._max_errors} allows"
                raise _fatal_error(error, f"That makes {len(self._errors)} bad samples, {allowed}")
        if outcome.hopeless:
            raise _fatal_error(outcome.errors[-1], "No good sample was found to put in its place")
        self._reached = after
        if not (after.row % _ROWS_BETWEEN_GIL_CHECKS or self._warned_of_gil):
            self._warn_if_gil_is_held()
        if outcome.item is None:
            return None
        self._batches += 1
        self._samples += outcome.samples
        return _tensors(outcome.item) if self._output == "torch" else outcome.item

    def _gil_held_by(self) -> str | None:
        return None if self._processes else step_that_holds_the_gil(self._clock, self._workers)

    def _warn_if_gil_is_held(self) -> None:
        if step := self._gil_held_by():
            self._warned_of_gil = True
            warn(
                f"Loader: the Python code of {step} holds the GIL, so the {self._threads} threads "
                f"take turns. Pass processes={self._threads}, which gives the same batches."
            )

    def _warn_if_unsharded(self) -> None:
        is_sharded = self._data.is_sharded or self._data.is_stream  # a stream shards itself
        world_size = None if self._warned or is_sharded else ranks.detect()[1]
        if world_size and world_size > 1:
            self._warned = True
            warn(
                f"Loader: this job has {world_size} ranks, but the dataset has no shard() stage, "
                "so every rank loads the same samples. Add shard() before batch(), or shard(0, 1) "
                "if one rank is meant to load them all."
            )


class Sampler:
    """Stands where a torch `DataLoader` has its `DistributedSampler`."""

    def __init__(self, loader: Loader) -> None:
        self._loader = loader

    def set_epoch(self, epoch: int) -> None:
        """See `Loader.set_epoch`."""
        self._loader.set_epoch(epoch)


def _population(data: Dataset) -> int:
    """Count the samples that a rank can meet over the epochs."""
    if data.full_batch_size or data.is_sharded or reshuffler(data) or data.count_steps(Repeat):
        counts = [_population(parent) for parent in data.parent_datasets]
        return sum(counts) if isinstance(data, Union) else counts[0]
    return len(data)


def _fatal_error(error: DataError, reason: str) -> DataError:
    cause = f"{error.cause.rstrip('.')}. {reason}; see loader.errors."
    return DataError(cause, error.index, error.path)


def _tensors(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.dtype.kind in "buifc":
        import torch

        usable = value.flags.writeable and value.flags.c_contiguous and value.dtype.isnative
        return torch.from_numpy(value if usable else value.astype(value.dtype.newbyteorder("=")))
    if type(value) in (dict, Sample):
        return {name: _tensors(item) for name, item in value.items()}
    return [_tensors(item) for item in value] if type(value) is list else value


def dataset_of(loader: Loader) -> Dataset:
    """Return the dataset that a loader runs."""
    return loader._data


def next_state_of(loader: Loader) -> dict[str, Any]:
    """Return the state from which a loader's next pass starts: after a `break`, a new epoch."""
    return loader._states.write(loader._next, loader._seed)


def options_of(loader: Loader) -> dict[str, Any]:
    """Return the arguments that make a loader like this one, but for its dataset."""
    return {
        "workers": loader._workers,
        "prefetch": loader._prefetch,
        "seed": loader._seed,
        "output": loader._output,
        "on_error": loader._on_error,
        "max_errors": loader._max_errors,
        "index_bytes": loader._crop_index.budget,
        "processes": loader._processes,
        "index_file": loader._index_file,
    }
