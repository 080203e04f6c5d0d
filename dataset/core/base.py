"""`Dataset`: a source and the stages after it."""

import operator
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, SupportsIndex, TypeVar, dataclass_transform, overload

import numpy as np

from pixelmill.dataset.core import habits
from pixelmill.dataset.core.digest import digest
from pixelmill.dataset.core.epoch import Epoch
from pixelmill.dataset.core.request import Request
from pixelmill.dataset.core.resumed import Resumed
from pixelmill.dataset.core.secret_urls import as_saved, guarded
from pixelmill.dataset.core.summary import summary
from pixelmill.transforms.core.config import Config, call_text, define, read_node, write_node
from pixelmill.transforms.core.errors import (
    DataError,
    DescriptionError,
    ParameterError,
    brief,
    nest_place,
)
from pixelmill.transforms.core.rng import Key
from pixelmill.transforms.core.sample import Sample
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.core.signatures import instead_of
from pixelmill.transforms.core.spec import Array, Spec
from pixelmill.transforms.engine.batch import Batch, Sink
from pixelmill.transforms.engine.collate import FILE_CHUNK
from pixelmill.transforms.engine.computing import computed_rows
from pixelmill.transforms.ops.bases.operation import Operation
from pixelmill.transforms.ops.pipeline import Pipeline

D = TypeVar("D", bound="Dataset")
Columns = str | Sequence[str] | None

_AFTER_STREAMS = ("map", "filter", "select", "rename", "batch")


@dataclass(frozen=True, eq=False, repr=False)
class Dataset(Config):
    """An immutable, lazy description of samples, with a length and random access.

    Each method that adds a stage returns a new dataset. `Loader` runs one.
    """

    class_noun = "a dataset, such as ds.ImageFolder(root)"
    class_registry: ClassVar[dict[str, Any]] = {}
    _is_stage: ClassVar[bool] = False

    def map(
        self,
        op: Operation | Sequence[Operation] | Callable[..., Any],
        columns: Columns = None,
        output_columns: Columns = None,
        seed: int = 0,
        *,
        rng: bool = False,
    ) -> "Dataset":
        """Apply an op, a list of ops or a function to the whole sample, or to named `columns`.

        After `batch`, ops still draw for each sample, and a function gets the whole batch.

        Args:
            op: An op, a list of ops, or a function. A function gets the sample as a dict or, with
                `columns`, each of those as an argument, and returns the result in the same form.
            columns: The column, or columns, to work on. By default, the whole sample.
            output_columns: Names for the results. The inputs are then kept.
            seed: Changes the draws, together with the loader's seed and the epoch.
            rng: Whether a function also gets a `T.Rng`, as `rng` or else as its last argument. Its
                draws depend only on the seeds, the epoch and the sample's position.

        Example:
            >>> data = ds.ImageFolder("photos").map([T.Decode(), T.CenterCrop(32)])
            >>> sample = data.map(lambda label: label + 1, columns="label")[0]
            >>> sample["image"].shape, int(sample["label"])
            ((32, 32, 3), 1)
        """
        op = Pipeline(op) if isinstance(op, list | tuple) else op
        return self._then("map", op, columns, output_columns, seed, rng=rng)

    def shuffle(self, seed: int = 0, *, window: int | None = None, lanes: int = 96) -> "Dataset":
        """Put all the samples in a new order each epoch.

        With `window`, for remote or very large data, runs of neighbours are read once each and
        about `window` samples are mixed at a time. Position p comes from lane `p % lanes`, so each
        rank reads only its own runs if the number of ranks divides `lanes`.

        Args:
            seed: Chooses the order, together with the loader's seed and the epoch.
            window: About how many samples are mixed at a time. A twentieth of the data mixes well.
            lanes: How many equal parts the runs are dealt to. It counts only with `window`.

        Example:
            >>> loader = ds.Loader(ds.ImageFolder("photos").shuffle())
            >>> [sample["path"] for sample in loader] == [sample["path"] for sample in loader]
            False
        """
        return self._then("shuffle", seed, window=window, lanes=lanes)

    def group(
        self, op: Operation | Sequence[Operation], size: int, remainder: str = "pad"
    ) -> "Dataset":
        """Reorder each epoch so that `op` gives one shape to each run of `size` samples.

        Sizes come from the columns `width` and `height`, or else from the files' headers, which are
        read once and kept in the cache folder.

        Args:
            op: An op, or a list of them, whose output size follows from the image's size. It is
                not applied here: pass it to `map` afterwards.
            size: The samples in a run. The number of ranks times the batch size must divide it.
            remainder: "pad" fills each shape's last run with repeats, which are marked in the
                column `padded`. "drop" leaves that run out.

        Example:
            fit = T.ResizeToBucket(area=1024 * 1024)
            data = photos.shuffle().group(fit, 32).shard().map([T.Decode(), fit]).batch(4)
        """
        op = Pipeline(op) if isinstance(op, list | tuple) else op
        return self._then("group", op, size, remainder)

    def tiles(self, size: int | Sequence[int], overlap: int | Sequence[int] = 0) -> "Dataset":
        """Make a sample of each window of each image, with its part of the annotations.

        The last windows shift inward, and only an image that is smaller than a tile is padded.
        It can come before or after `Decode`. Sizes come from the files' headers, as for `group`.
        It adds `tile_window` (top, left, height, width), `whole_size`, `tile_of` (the number of
        the image), `tile_count` and `tile_moved`, which `T.Stitcher` reads.

        Args:
            size: A tile's side, or its height and width.
            overlap: How many pixels neighbours share: one number, or down and across.

        Example:
            data = scenes.tiles(512, overlap=64).shuffle().map([T.Decode(), T.ToTensor()]).batch(8)
        """
        return self._then("tiles", size, overlap)

    def sample(
        self, weights: Any, count: int | None = None, replacement: bool = True, seed: int = 0
    ) -> "Dataset":
        """Draw samples each epoch, with chances in proportion to their weights.

        Args:
            weights: A number for each sample.
            count: How many to draw. By default as many as there are or, without `replacement`, all
                of weight above 0.
            replacement: Whether a sample can come more than once in an epoch.
            seed: Changes the draws, together with the loader's seed and the epoch.
        """
        return self._then("sample", weights, count, replacement, seed)

    def balance(self, per_class: int, seed: int = 0) -> "Dataset":
        """Draw `per_class` samples of each `label` every epoch, and shuffle them.

        A class with fewer is repeated evenly. With the `labels` of objects, or a vector of tags,
        a class's samples are those that have it, and samples with none count as one more class.

        Args:
            per_class: How many samples of each class an epoch has.
            seed: Changes the draws, together with the loader's seed and the epoch.
        """
        return self._then("balance", per_class, seed)

    def limit(self, count: int) -> "Dataset":
        """Keep each epoch's first `count` samples, which after `shuffle` are others each time.

        Args:
            count: The length of an epoch.
        """
        return self._then("limit", count)

    def shard(
        self, rank: int | None = None, world_size: int | None = None, remainder: str = "pad"
    ) -> "Dataset":
        """Keep one rank's share: every `world_size`th sample, starting at `rank`.

        What is not given is asked of `torch.distributed`, then of the environment, on first use.

        Args:
            rank: This process's number, from 0.
            world_size: The number of ranks.
            remainder: What happens if the samples do not divide evenly. "pad" repeats the first
                ones and marks them in the column `padded`. "drop" leaves out the last ones.
                "uneven" gives some ranks one more.
        """
        return self._then("shard", rank, world_size, remainder)

    def combine(
        self,
        op: Operation,
        count: int,
        seed: int = 0,
        *,
        p: float = 1.0,
        epochs: range | None = None,
    ) -> "Dataset":
        """Give an op such as `Mosaic` each sample with random partners.

        Where the op does not apply, the sample passes alone and no partner is read. The spec is
        then what both ways share.

        Args:
            op: An op that takes several samples, or a `Schedule` that holds one.
            count: How many samples the op gets, with the sample itself.
            seed: Changes the draws.
            p: The chance that the op applies to a sample.
            epochs: The epochs in which it may apply, counted from 0. By default, all.

        Example:
            data.combine(T.Mosaic(1280), 4, p=0.9, epochs=range(90))
        """
        return self._then("combine", op, count, seed, p=p, epochs=epochs)

    def cache(
        self,
        max_bytes: int | None = None,
        directory: str | os.PathLike[str] | None = None,
        *,
        key: str | int | None = None,
    ) -> "Dataset":
        """Keep the samples as they are at this point, in memory or in a `directory`.

        Args:
            max_bytes: The most to keep. Samples beyond it are computed each time.
            directory: A folder to keep them in, which ranks and runs can share. An entry is made
                anew when its source or the stages before it change.
            key: Change it when something else changes, such as a file that a function reads.
        """
        return self._then("cache", max_bytes, directory, key=key)

    def instances(self) -> "Dataset":
        """Give a sample for each object of each image, as for `T.CropToBox`.

        Columns such as `boxes` and `keypoints` keep that one entry. `instance` is its number in
        the image, and `label` its class. Put `shuffle` and `shard` after this stage.

        Example:
            crops = coco.instances().shuffle().map([T.Decode(), T.CropToBox(224, margin=0.1)])
        """
        return self._then("instances")

    def take(self, count: int) -> "Dataset":
        """Keep the first `count` samples, or all if there are fewer.

        Args:
            count: How many to keep. `data[:count]` does the same.
        """
        return self._then("take", count)

    def skip(self, count: int) -> "Dataset":
        """Leave out the first `count` samples.

        Args:
            count: How many to leave out. `data[count:]` does the same.
        """
        return self._then("skip", count)

    def subset(self, indices: Any) -> "Dataset":
        """Keep the samples at `indices`, in that order.

        Args:
            indices: A list or array of sample numbers. `data[indices]` does the same.
        """
        return self._then("subset", indices)

    def filter(self, fn: Callable[[Mapping[str, Any]], Any]) -> "Dataset":
        """Keep the samples for which `fn(sample)` is true.

        It runs once, on first use, and only the columns that it reads are computed.

        Args:
            fn: A function that takes a sample, and says whether to keep it.
        """
        return self._then("filter", fn)

    def split(
        self, fractions: Sequence[float], seed: int = 0, stratify: str | bool | None = None
    ) -> tuple["Dataset", ...]:
        """Deal the samples at random into one fixed dataset for each of `fractions`.

        Args:
            fractions: Each part's share of the samples. They add up to 1.
            seed: Chooses the parts, which are the same in every epoch and run.
            stratify: A column, such as "label", whose every value is dealt in those fractions. True
                means the column of classes. Samples with several classes go by their rarest.

        Example:
            >>> train, test = ds.ImageFolder("photos").split([0.75, 0.25], stratify="label")
            >>> len(train), len(test)
            (9, 3)
        """
        column = None if stratify is False else stratify
        if column is True:
            column = label_column(self)
        first = self._then("split", fractions, 0, seed, column)
        rest = (self._then("split", fractions, n, seed, column) for n in range(1, len(fractions)))
        return first, *rest

    def repeat(self, count: int, each: bool = False) -> "Dataset":
        """Go through the samples several times in each epoch.

        Every repeat has draws of its own, and every pass an order of its own.

        Args:
            count: How many times.
            each: Whether each sample comes `count` times in a row instead.
        """
        return self._then("repeat", count, each)

    def concat(self, *others: "Dataset | Sequence[Dataset]") -> "Dataset":
        """Follow these samples with those of other datasets that have the same columns.

        Args:
            *others: Datasets, or one list of them.
        """
        return self._then("concat", _flat(others))

    def zip(self, *others: "Dataset | Sequence[Dataset]", shortest: bool = False) -> "Dataset":
        """Add the columns of other datasets, sample by sample. `index` and `path` stay this one's.

        Args:
            *others: Datasets, or one list of them.
            shortest: Whether to end with the shortest. Otherwise the lengths must be equal.
        """
        return self._then("zip", _flat(others), shortest)

    def select(self, *columns: str | Sequence[str]) -> "Dataset":
        """Keep only the named columns, in that order.

        Args:
            *columns: Their names, or one list of them.
        """
        return self._then("select", _flat(columns))

    def rename(self, columns: Mapping[str, str] | None = None, **more: str) -> "Dataset":
        """Give columns new names, as in `rename({"image": "pixel_values"})`.

        Args:
            columns: A dict from each old name to the new one.
            **more: The same as keywords, as in `rename(image="pixel_values")`.
        """
        both = {**columns, **more} if isinstance(columns, Mapping) else columns or more
        return self._then("rename", both)

    @instead_of(habits.BATCH)
    def batch(
        self,
        size: int,
        drop_remainder: bool = False,
        collate: str | Callable[[list[dict[str, Any]]], Mapping[str, Any]] = "stack",
        *,
        fill: float | Sequence[float] | Mapping[str, float | Sequence[float]] = 0,
    ) -> "Dataset":
        """Stack `size` samples at a time. Text and per-instance columns become lists.

        Args:
            size: The number of samples in a batch.
            drop_remainder: Whether to leave out a last batch that is not full.
            collate: "stack" needs images of one size. "list" keeps images and masks apart. "pad"
                pads them at the bottom and right to the batch's largest, and adds `pixel_mask`,
                which is true on each image's own pixels. It also pads one-dimensional arrays of
                integers, such as tokens. A function takes the list of samples, and returns a dict.
            fill: The value to pad with, or a dict with one for each column. Masks, and columns
                named `*_mask`, take a fill only from a dict.

        Example:
            >>> data = ds.ImageFolder("photos").map([T.Decode(), T.CenterCrop(32)]).batch(5)
            >>> len(data), data[0]["image"].shape
            (3, (5, 32, 32, 3))
        """
        return self._then("batch", size, drop_remainder, collate, fill=fill)

    def at_epoch(self, epoch: int, seed: int = 0) -> "Dataset":
        """Return what `Loader(data, seed=seed)` gives in one epoch, as a fixed dataset.

        Use it to index a dataset that has random stages.

        Args:
            epoch: The epoch's number, from 0.
            seed: The loader's seed.
        """
        return self._then("at_epoch", epoch, seed)

    @property
    def spec(self) -> dict[str, Spec]:
        """What is known of each column of one sample, before any image is read."""
        return dict(self.sample_schema.columns)

    def __len__(self) -> int:
        raise NotImplementedError

    @overload
    def __getitem__(self, index: "slice | list[int] | range | Array") -> "Dataset": ...  # type: ignore[overload-overlap]
    @overload
    def __getitem__(self, index: SupportsIndex) -> dict[str, Any]: ...
    def __getitem__(self, index: Any) -> Any:
        """Return one sample as a dict, or several as a dataset.

        Args:
            index: A number gives a sample. A slice, a list or array of numbers, or a list or array
                with True or False for each sample, gives a dataset of those samples.

        Example:
            >>> data = ds.Arrays(label=[10, 11, 12, 13, 14, 15])
            >>> int(data[-1]["label"]), len(data[1:4]), int(data[[5, 3]][1]["label"])
            (15, 3, 13)
        """
        if isinstance(index, slice):
            return self._sliced(range(len(self))[index])
        if _is_several(index):
            return self._picked(np.asarray(index))
        self._require_fixed()
        if not hasattr(index, "__index__"):
            raise TypeError(
                "a dataset's index is a sample's number, a slice or a list of numbers; got "
                f"{brief(index)}. For some of the columns, use select()."
            )
        row, length = operator.index(index), len(self)
        if not -length <= row < length:
            raise IndexError(f"index {row} is out of range for a dataset of length {length}")
        return Sample(self._item(row % length, Epoch()))

    def _sliced(self, rows: range) -> "Dataset":
        if rows.step != 1:
            return self.subset(np.arange(rows.start, rows.stop, rows.step))
        return (self.skip(rows.start) if rows.start else self).take(len(rows))

    def _picked(self, rows: Array) -> "Dataset":
        length = len(self)
        if rows.dtype == bool:
            if rows.shape != (length,):
                raise IndexError(f"a mask needs {length} values, one a sample; got {rows.shape}")
            return self.subset(np.flatnonzero(rows))
        picked = self.subset(rows)
        for row in rows[(rows < -length) | (rows >= length)][:1]:
            raise IndexError(f"index {row} is out of range for a dataset of length {length}")
        return picked

    def __iter__(self) -> Iterator[dict[str, Any]]:
        self._require_fixed()
        epoch = Epoch()
        items = (self._item(row, epoch) for row in range(len(self)))
        # Batches stay plain dicts, since JAX and torch.compile look into no other kind.
        return items if self.full_batch_size else (Sample(item) for item in items)

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self.__getstate__() == other.__getstate__()

    def __hash__(self) -> int:
        return hash(tuple(self.__getstate__().values()))

    def __repr__(self) -> str:
        return call_text(self, self.name)

    def __str__(self) -> str:
        return summary(self)

    @classmethod
    def _convert(cls, key: str, value: Any, *, saved: bool) -> Any:
        converted = super()._convert(key, value, saved=saved)
        return converted if cls._is_stage else guarded(converted)

    def _encode(self, key: str, value: Any) -> Any:
        return super()._encode(key, as_saved(self.name, value))

    # What a source or stage provides.

    def fetch_rows(self, request: Request, sink: Sink) -> None:
        """Hand the rows to `sink`, with their work planned, in one batch or in several.

        A bad sample raises `DataError`, marked with its slot. Other rows may then be missing too.
        """
        raise NotImplementedError

    @property
    def sample_schema(self) -> Schema:
        """The specs of one sample. They must be known without touching a file."""
        raise NotImplementedError

    @property
    def rows_per_fetch(self) -> int:
        """How many rows `fetch_rows` should be asked for at once."""
        return FILE_CHUNK

    @property
    def full_batch_size(self) -> int:
        """The size of a full batch if each row is one, or else 0."""
        return 0

    @property
    def random_stages(self) -> tuple["Dataset", ...]:
        """The stages, up to this one, whose result changes from epoch to epoch."""
        return ()

    @property
    def parent_datasets(self) -> tuple["Dataset", ...]:
        """The datasets that this one reads from."""
        return ()

    @property
    def shard_ranks(self) -> tuple[int, int]:
        """The rank whose share this is, and the number of ranks."""
        return 0, 1

    @property
    def group_size(self) -> int:
        """How many samples in a row, across all ranks, `group` has given one shape, or else 0."""
        return 0

    @property
    def lane_count(self) -> int:
        """The lanes of a `shuffle(window=)` up to here, or else 0."""
        return 0

    @property
    def is_stream(self) -> bool:
        """Whether this reads from a `Stream`, and so has no length."""
        return False

    @property
    def resumed(self) -> Resumed | None:
        """Where the samples start, if this is only the rest of an epoch."""
        return None

    def state_for_processes(self) -> dict[str, Any] | None:
        """Return the attributes that a worker process gets, or None for an ordinary pickle.

        They include all that was worked out on first use, so that no worker does that again.
        """
        own = vars(self)
        return dict(own) if self.__getstate__().keys() <= own.keys() else None

    def columns_at_hand(self, row: int) -> Mapping[str, Any]:
        """Return those columns of a row that are known without making its sample."""
        return {}

    def spare_row(self, draw: Key, row: Any, epoch: Epoch) -> Any:
        """Return a partner or stand-in for `row` that `fetch_rows` takes, by random bits."""
        return random_row(draw, len(self))

    def sample_fingerprint(self) -> str:
        """Return a cheap digest of which samples there are, the same on every rank and machine."""
        epoch, length = Epoch(), len(self)
        rows = sorted({(length - 1) * part // 15 for part in range(16)} if length else ())
        return digest([self.name, length, [self._columns_to_digest(row, epoch) for row in rows]])

    def _columns_to_digest(self, row: int, epoch: Epoch) -> Any:
        try:
            columns = self.fetch_one(row, row, epoch).sample()
        except DataError:  # the loader reports it when its turn comes
            return None
        return {name: value for name, value in columns.items() if name != "path"}

    # The rest is the same for all.

    def _then(self, stage: str, *parameters: Any, **named: Any) -> "Dataset":
        if self.is_stream and stage not in _AFTER_STREAMS:
            raise ParameterError(
                f"{stage}: cannot follow a Stream, which has no length and no random access; only "
                f"{', '.join(_AFTER_STREAMS)} can. Shuffle and shard inside its function, which "
                "may ask for epoch, rank and world_size."
            )
        made: Dataset = self.class_registry[stage](self, *parameters, **named)
        return made

    def walk_chain(self) -> Iterator["Dataset"]:
        """Yield this dataset and all that it is made from."""
        yield self
        for parent in self.parent_datasets:
            yield from parent.walk_chain()

    def count_steps(self, kind: type["Dataset"]) -> int:
        """Count the steps of one kind, by which each such stage keeps its draws apart."""
        return sum(isinstance(part, kind) for part in self.walk_chain())

    @property
    def is_sharded(self) -> bool:
        return any(part.name == "shard" for part in self.walk_chain())

    def epoch_place(self, row: Any) -> Any:
        """Return the place of a row in the epoch across all ranks."""
        rank, world_size = self.shard_ranks
        turn = row * world_size + rank
        return self.resumed.place(turn) if self.resumed else turn

    def item_place(self, row: int) -> int:
        """Return the place of a loader's item. Batches are counted from where their rows start."""
        rank, world_size = self.shard_ranks
        return row * world_size + rank if self.full_batch_size else int(self.epoch_place(row))

    def fetch_one(self, row: int, place: int, epoch: Epoch) -> Batch:
        """Return one row, with its work planned."""
        arrived: list[Batch] = []
        self.fetch_rows(Request.of(row, place, epoch), arrived.append)
        return arrived[0]

    def _item(self, row: int, epoch: Epoch) -> dict[str, Any]:
        batch = self.fetch_one(row, self.epoch_place(row), epoch)
        return batch.export(copy=not batch.stacked)

    def fetch_items(self, rows: Sequence[int], epoch: Epoch) -> list[dict[str, Any]]:
        """Return some rows as `_item` does, but computed together."""
        if self.full_batch_size:
            return [self._item(row, epoch) for row in rows]
        items: list[Any] = [None] * len(rows)

        def export(batch: Batch) -> None:
            for sample in computed_rows(batch):
                items[sample.slots.item()] = sample.export(copy=True)

        numbers, size = np.array(rows, np.int64), self.rows_per_fetch
        whole = Request(numbers, self.epoch_place(numbers), np.arange(len(rows)), epoch)
        for start in range(0, len(rows), size):
            self.fetch_rows(whole.part(whole.slots[start : start + size]), export)
        return items

    def _require_fixed(self) -> None:
        if self.random_stages:
            raise ParameterError(
                f"this dataset changes every epoch, because of its {self.random_stages[0].name} "
                "stage. Iterate over ds.Loader(data), or fix one epoch with data.at_epoch(n)."
            )

    def to_saved_form(self) -> list[Any]:
        return [write_node(self, "step")]

    @classmethod
    def from_saved_form(cls, nodes: Any) -> "Dataset":
        if not isinstance(nodes, list) or not nodes:
            raise ParameterError(f"expected a list of a source and its stages; got {brief(nodes)}")
        given: dict[str, Dataset] = {}
        for number, node in enumerate(nodes):
            try:
                name = node.get("step") if isinstance(node, dict) else None
                kind = cls.class_registry.get(name) if isinstance(name, str) else None
                if kind and kind._is_stage != bool(given):
                    raise ParameterError(f"a dataset is one source, then stages; got {name} here")
                given = {"data": read_node(node, "step", Dataset, **given)}
            except DescriptionError as error:
                nest_place(error, f"[{number}]")
                raise
        return given["data"]


def label_column(data: Dataset) -> str:
    """Return the column that has a dataset's classes: `label`, or for detection `labels`."""
    columns = data.sample_schema.columns
    return "labels" if "labels" in columns and "label" not in columns else "label"


def random_row(draw: Key, length: int) -> Any:
    """Return a number below `length`, for per-row random bits."""
    return (draw % length).astype(np.int64) if type(draw) is np.ndarray else draw % length


def _is_several(index: Any) -> bool:
    if isinstance(index, np.ndarray):
        return index.ndim > 0
    # A tensor of one element counts as a number, as it does for a list.
    return isinstance(index, list | range) or (getattr(index, "ndim", 0) > 0 and len(index) != 1)


def _flat(arguments: tuple[Any, ...]) -> Any:
    """Take several arguments and one list of them alike."""
    listed = len(arguments) == 1 and isinstance(arguments[0], list | tuple)
    return arguments[0] if listed else arguments


@dataclass_transform(frozen_default=True, eq_default=False)
def step(name: str) -> Callable[[type[D]], type[D]]:
    """Decorate a source or stage: make it a frozen dataclass that is saved as `name`."""

    def decorate(cls: type[D]) -> type[D]:
        takes_any_name = "__init__" in vars(cls)
        cls = define(cls, name, plain=False)
        if not (cls._is_stage or takes_any_name):
            advice = {k: v for k, v in habits.SOURCE.items() if k not in cls.__dataclass_fields__}
            cls.__init__ = instead_of(advice)(cls.__init__)  # type: ignore[method-assign]
        return cls

    return decorate
