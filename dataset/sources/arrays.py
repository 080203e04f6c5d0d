"""Data that is already in memory."""

from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from pixelmill.dataset.base import Dataset
from pixelmill.dataset.digest import digest
from pixelmill.dataset.epoch import Epoch
from pixelmill.transforms.collate import grain_of
from pixelmill.transforms.errors import FormatError
from pixelmill.transforms.runner import count_rows
from pixelmill.transforms.sample import ENCODED_TYPES, Sample
from pixelmill.transforms.schema import Schema
from pixelmill.transforms.spec import ENCODED, UNKNOWN, Spec


class Arrays(Dataset):
    """Columns given as arrays or lists of one length, as in `Arrays(image=images, label=labels)`.

    Arrays are not copied, and never written to.
    """

    _all: Sample

    def __init__(self, **columns: Any) -> None:
        count = count_rows(columns, "Arrays")
        kept = {n: np.asarray(c) if hasattr(c, "ndim") else list(c) for n, c in columns.items()}
        object.__setattr__(self, "_all", Sample(kept, count=count))

    def __len__(self) -> int:
        return self._all.count or 0

    def __getstate__(self) -> dict[str, Any]:
        return {"_all": self._all}

    def __repr__(self) -> str:
        return f"Arrays({', '.join(f'{name}=...' for name in self._all.columns)})"

    @cached_property
    def _schema(self) -> Schema:
        return Schema({name: _spec(column) for name, column in self._all.columns.items()})

    @cached_property
    def _grain(self) -> int:
        return grain_of(self._all)

    def _get(self, row: Any, place: Any, epoch: Epoch) -> Sample:
        return self._all.take(row)

    def _fingerprint(self) -> str:
        # Labels and ids are cheap to take whole; of the rest, the base looks at a few rows.
        arrays = (c for c in self._all.columns.values() if isinstance(c, np.ndarray))
        flat = [c for c in arrays if c.ndim == 1 and c.dtype.kind in "buif"]
        return digest([super()._fingerprint(), flat])

    def _to_node(self) -> NoReturn:
        raise FormatError(
            "Arrays cannot be saved, as it holds data and not a description. "
            "Save the pipeline alone, or use a source that reads files."
        )


def _spec(column: Any) -> Spec:
    if not isinstance(column, np.ndarray) or column.dtype.kind == "O":
        return ENCODED if all(isinstance(item, ENCODED_TYPES) for item in column) else UNKNOWN
    spec = Spec.of(column).replace(shape=column.shape[1:])
    # Bytes may also be a mask of 0 and 1, so look before saying that they are pixels in 0..255.
    pixels = column.dtype == np.uint8 and column.ndim > 2 and column[0].max(initial=0) > 1
    return spec.replace(range=(0, 255)) if pixels else spec
