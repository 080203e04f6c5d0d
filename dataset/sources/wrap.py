"""Another library's dataset."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, NoReturn

import numpy as np

from pixelmill.dataset.base import Dataset
from pixelmill.dataset.digest import digest
from pixelmill.dataset.epoch import Epoch
from pixelmill.transforms.errors import DataError, FormatError, SpecError
from pixelmill.transforms.params import Parsed, Some, UnfitError
from pixelmill.transforms.sample import Sample, origin
from pixelmill.transforms.schema import Schema


def _indexable(value: Any) -> Any:
    indexable = hasattr(value, "__len__") and hasattr(value, "__getitem__")
    if not indexable or isinstance(value, str | bytes | Mapping):
        raise UnfitError
    return value


@dataclass(frozen=True, eq=False, repr=False)
class Wrap(Dataset):
    """Anything with `__len__` and `__getitem__`, such as a torch or Hugging Face dataset.

    An item that is a dict gives its columns, a pair gives `image` and `label` (or `image` and the
    columns of a dict), and anything else is the `image`. `columns` names the parts of other tuples.
    Tensors become arrays, and `index` is added. The loader's threads read items at the same time:
    use `workers=0` if the sequence cannot bear that.
    """

    sequence: Annotated[Any, Parsed(_indexable, "a sequence, with __len__ and __getitem__")]
    _: KW_ONLY
    columns: Some[str] | None = None

    def __len__(self) -> int:
        return len(self.sequence)

    def __eq__(self, other: object) -> bool:
        same = isinstance(other, Wrap) and other.sequence is self.sequence
        return same and vars(other)["columns"] == self.columns

    def __hash__(self) -> int:
        return id(self.sequence)

    def __repr__(self) -> str:
        return f"Wrap({type(self.sequence).__name__})"

    @property
    def _schema(self) -> Schema:
        return Schema.of(None)

    def _get(self, row: int, place: int, epoch: Epoch) -> Sample:
        try:
            item = self.sequence[row]
        except OSError as error:  # how Pillow, and so most datasets, report a bad file
            raise DataError(f"cannot read the item: {error}", row, error.filename) from error
        except Exception as error:
            Sample({}, index=row).blame(error)
            raise
        columns = {name: _plain(value) for name, value in self._name(item).items()}
        columns.setdefault("index", row)
        return Sample(columns, index=row, path=origin(columns)[1])

    def _name(self, item: Any) -> Mapping[str, Any]:
        if isinstance(item, Mapping):
            return item
        parts: Sequence[Any] = item if isinstance(item, tuple | list) else (item,)
        if not self.columns and len(parts) == 2 and isinstance(parts[1], Mapping):
            return {"image": parts[0], **parts[1]}
        names = self.columns or getattr(item, "_fields", ("image", "label")[: len(parts)])
        if len(names) != len(parts):
            raise SpecError(
                f"Wrap: an item has {len(parts)} parts, for the columns {list(names)}. "
                "Name each part with columns=[...]."
            )
        return dict(zip(names, parts, strict=True))

    def _fingerprint(self) -> str:
        return digest([repr(self), len(self)])  # items may be random, so none is read

    def _to_node(self) -> NoReturn:
        raise FormatError(
            "Wrap cannot be saved, as it holds an object and not a description. "
            "Save the pipeline alone, or use a source that reads files."
        )


def _plain(value: Any) -> Any:
    return np.asarray(value) if hasattr(value, "__dlpack__") else value
