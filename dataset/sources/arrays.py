"""Data that is already in memory."""

from collections.abc import Sequence
from pathlib import PurePath
from typing import Any, NoReturn

import numpy as np

from pixelmill.dataset.core.base import Dataset
from pixelmill.dataset.core.digest import digest
from pixelmill.dataset.core.request import Request
from pixelmill.transforms.codecs.files import ENCODED_TYPES, Files
from pixelmill.transforms.core.cached import cached_property
from pixelmill.transforms.core.errors import FormatError
from pixelmill.transforms.core.extras import is_instance
from pixelmill.transforms.core.roles import USUAL_ROLES
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.core.spec import ENCODED, UNKNOWN, Spec
from pixelmill.transforms.engine.batch import Batch, Sink, origin_in
from pixelmill.transforms.engine.collate import ARRAY_CHUNK, FILE_CHUNK
from pixelmill.transforms.engine.columns import take_rows
from pixelmill.transforms.engine.tensor_op import count_rows

_CHUNK_BYTES = 4 << 20


class Arrays(Dataset):
    """Columns given as arrays or lists of one length, as in `Arrays(image=images, label=labels)`.

    Arrays are not copied, and never written to. A torch tensor of images has its channels first.

    Args:
        **columns: Each column's values, with one entry for each sample.

    Example:
        >>> data = ds.Arrays(image=np.zeros((10, 32, 32, 3), np.uint8), label=np.arange(10))
        >>> len(data), data[0]["image"].shape
        (10, (32, 32, 3))
    """

    _columns: dict[str, Any]
    _channels_first: bool

    def __init__(self, **columns: Any) -> None:
        count_rows(columns, "Arrays")
        kept = {n: np.asarray(c) if hasattr(c, "ndim") else list(c) for n, c in columns.items()}
        object.__setattr__(self, "_columns", kept)
        object.__setattr__(self, "_channels_first", has_channels_first(columns.get("image"), 1))

    def __len__(self) -> int:
        return len(next(iter(self._columns.values())))

    def __getstate__(self) -> dict[str, Any]:
        return {"_columns": self._columns, "_channels_first": self._channels_first}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # The first release kept the columns in a `Sample`.
        columns = state["_all"].columns if "_all" in state else state["_columns"]
        vars(self).update(_columns=columns, _channels_first=state["_channels_first"])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Arrays) and other._columns is self._columns

    def __hash__(self) -> int:
        return id(self._columns)

    def __repr__(self) -> str:
        return f"Arrays({', '.join(f'{name}=...' for name in self._columns)})"

    @cached_property
    def sample_schema(self) -> Schema:
        specs = {name: _spec(column) for name, column in self._columns.items()}
        if self._channels_first:
            specs["image"] = specs["image"].replace(layout="CHW")
        return Schema(specs)

    @cached_property
    def _stored(self) -> dict[str, Any]:
        """The columns, with those of paths made ready for reading."""
        return {
            name: Files.of(list(column)) if _are_paths(column) else column
            for name, column in self._columns.items()
        }

    @cached_property
    def rows_per_fetch(self) -> int:
        image = self._columns.get("image")
        if not isinstance(image, np.ndarray) or image.dtype.hasobject:
            return FILE_CHUNK
        # The rows of a chunk are copied out of the array.
        return min(max(_CHUNK_BYTES // max(image[0].nbytes, 1), 1), ARRAY_CHUNK)

    def fetch_rows(self, request: Request, sink: Sink) -> None:
        columns = {name: take_rows(column, request.rows) for name, column in self._stored.items()}
        origin = origin_in(columns, request.slots, request.rows)
        batch = Batch(columns, USUAL_ROLES, request.slots, origin, request.epoch.context)
        if self._channels_first:
            batch.images("image", "CHW")
        sink(batch)

    def state_for_processes(self) -> dict[str, Any]:
        stored = {name: _packed(column) for name, column in self._stored.items()}
        known = {"sample_schema": self.sample_schema, "rows_per_fetch": self.rows_per_fetch}
        return {**vars(self), **known, "_columns": stored, "_stored": stored}

    def sample_fingerprint(self) -> str:
        # Labels and ids are cheap to take whole; of the rest, the base looks at a few rows.
        arrays = (c for c in self._columns.values() if isinstance(c, np.ndarray))
        flat = [c for c in arrays if c.ndim == 1 and c.dtype.kind in "buif"]
        return digest([super().sample_fingerprint(), flat])

    def to_saved_form(self) -> NoReturn:
        raise FormatError(
            "Arrays cannot be saved, as it holds data and not a description. "
            "Save the pipeline alone, or use a source that reads files."
        )


class _PackedBytes:
    """A list of bytes in two arrays, which processes can share."""

    def __init__(self, items: Sequence[bytes]) -> None:
        self._data = np.frombuffer(b"".join(items), np.uint8)
        self._ends = np.cumsum([0, *map(len, items)])

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __getitem__(self, row: int) -> bytes:
        return self._data[self._ends[row] : self._ends[row + 1]].tobytes()


def _packed(column: Any) -> Any:
    is_listed = type(column) is list or (type(column) is np.ndarray and column.dtype.hasobject)
    return _PackedBytes(column) if is_listed and set(map(type, column)) == {bytes} else column


def has_channels_first(value: Any, leading: int = 0) -> bool:
    """Say whether `value` is a torch tensor that holds CHW images, after `leading` axes."""
    if not is_instance(value, "torch", "Tensor") or value.ndim < 3 + leading or not value.numel():
        return False
    # Only a shape such as (224, 224, 3) shows a tensor to have its channels last.
    return not value.shape[-1] <= 4 < value.shape[-3]


def _are_paths(column: Any) -> bool:
    return type(column) is list and all(issubclass(t, PurePath) for t in set(map(type, column)))


def _spec(column: Any) -> Spec:
    if not isinstance(column, np.ndarray) or column.dtype.kind == "O":
        return ENCODED if all(isinstance(item, ENCODED_TYPES) for item in column) else UNKNOWN
    spec = Spec.of(column).replace(shape=column.shape[1:])
    # Bytes may also be a mask of 0 and 1, so look before saying that they are pixels in 0..255.
    pixels = column.dtype == np.uint8 and column.ndim > 2 and column[0].max(initial=0) > 1
    return spec.replace(range=(0, 255)) if pixels else spec
