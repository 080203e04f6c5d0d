"""Another library's dataset."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, NoReturn

import numpy as np

from pixelmill.dataset.core.base import Dataset
from pixelmill.dataset.core.digest import digest
from pixelmill.dataset.core.request import Request
from pixelmill.dataset.sources.arrays import has_channels_first
from pixelmill.transforms.backends.annotations.coordinates import Converted, convert
from pixelmill.transforms.codecs import is_pillow
from pixelmill.transforms.codecs.file import is_record
from pixelmill.transforms.core.cached import cached_property
from pixelmill.transforms.core.clock import time_step
from pixelmill.transforms.core.errors import (
    DataError,
    FormatError,
    SpecError,
    raise_if_machine_fault,
)
from pixelmill.transforms.core.extras import is_instance
from pixelmill.transforms.core.params import Parsed, Some, UnfitError
from pixelmill.transforms.core.roles import CORNERS, USUAL_ROLES, BoxFormat
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.core.spec import ENCODED
from pixelmill.transforms.engine.batch import Batch, Sink, origin_of_sample
from pixelmill.transforms.program.images import Images

_SEQUENCE = "a sequence, with __len__ and __getitem__, such as one split of a dataset"


def _indexable(value: Any) -> Any:
    indexable = hasattr(value, "__len__") and hasattr(value, "__getitem__")
    if not indexable or isinstance(value, str | bytes | Mapping):
        raise UnfitError
    return value


@dataclass(frozen=True, eq=False, repr=False)
class Wrap(Dataset):
    """Anything with `__len__` and `__getitem__`, such as a torch or Hugging Face dataset.

    An item that is a dict gives its columns. A pair gives `image` and `label`, or `image` and
    `mask` if the second is a mask, or `image` and the columns of a dict. Anything else is the
    `image`. `index` is added. `Decode` reads Hugging Face's undecoded images.

    Tensors become arrays that keep torchvision's meaning: an image has its channels first,
    `BoundingBoxes` become corners, and `area` and `iscrowd` go with their boxes. The loader's
    threads read items at the same time: use `workers=0` if the sequence cannot bear that.

    Args:
        sequence: The dataset or list.
        columns: Names for the parts of items that are tuples.

    Example:
        >>> pairs = [(np.zeros((32, 32, 3), np.uint8), 7)] * 10
        >>> list(ds.Wrap(pairs)[0])
        ['image', 'label', 'index']
    """

    sequence: Annotated[Any, Parsed(_indexable, _SEQUENCE)]
    _: KW_ONLY
    columns: Some[str] | None = None

    @property
    def classes(self) -> list[str]:
        """The names of a Hugging Face `ClassLabel`, or the sequence's own `classes`."""
        features = self._kinds
        named = {name: found for name, kind in features.items() if (found := _names(kind))}
        # A column `label` that has no names must not borrow those of another.
        column = next((name for name in ("label", "labels") if name in features), None)
        if column in named or (column is None and len(named) == 1):
            return named[column or next(iter(named))]
        own = getattr(self.sequence, "classes", None)
        # torchvision's names are those of the labels before its `target_transform`.
        if isinstance(own, list | tuple) and not getattr(self.sequence, "target_transform", None):
            return list(map(str, own))
        raise AttributeError(f"{self!r} has no classes, as its sequence names none")

    @property
    def class_to_idx(self) -> dict[str, int]:
        """The label of each class."""
        return {name: label for label, name in enumerate(getattr(self, "classes", ()))}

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
    def sample_schema(self) -> Schema:
        # A transform of the dataset's own may decode what it stores.
        custom = self._kinds and getattr(self.sequence, "format", {}).get("type") == "custom"
        if getattr(self._kinds.get("image"), "decode", True) or custom:
            return Schema.of(None)
        return Schema({"image": ENCODED}, partial=True)

    def fetch_rows(self, request: Request, sink: Sink) -> None:
        request.epoch.workers.share(lambda one: sink(self._sample(one)), request.each())

    def _sample(self, request: Request) -> Batch:
        row = request.rows.item()
        request.epoch.workers.check()
        empty = Batch({}, USUAL_ROLES, request.slots, lambda _: (row, None))
        try:
            item = time_step(repr(self), self.sequence.__getitem__, row)
        except OSError as error:  # how Pillow, and so most datasets, report a bad file
            raise_if_machine_fault(error)
            bad = DataError(f"cannot read the item: {error}", row, error.filename)
            raise empty.blame(bad) from error
        except Exception as error:
            empty.blame(error)
            raise
        return sample_of_item(self.name, item, self.columns, row, request)

    @cached_property
    def _kinds(self) -> Mapping[str, Any]:
        features = getattr(self.sequence, "features", None)  # each look may make a copy
        return features if isinstance(features, Mapping) else {}

    def sample_fingerprint(self) -> str:
        return digest([repr(self), len(self)])  # items may be random, so none is read

    def to_saved_form(self) -> NoReturn:
        raise FormatError(
            "Wrap cannot be saved, as it holds an object and not a description. "
            "Save the pipeline alone, or use a source that reads files."
        )


def sample_of_item(
    source: str, item: Any, names: Sequence[str] | None, index: int, request: Request
) -> Batch:
    """Return another library's item as the one sample that is requested."""
    columns = {name: _plain(name, value) for name, value in _named(source, item, names).items()}
    stored = columns["image"]["path"] if is_record(columns.get("image")) else None
    columns.setdefault("index", index)
    roles = USUAL_ROLES
    if "boxes" in columns:
        listed = [name for name in ("area", "iscrowd") if np.ndim(columns.get(name, 0)) == 1]
        roles = roles.declare(dict.fromkeys(listed, "instance"))
    path = origin_of_sample(columns)[1] or stored
    origin = request.slots, lambda _: (index, path)
    return Batch.of_sample(columns, roles, *origin, request.epoch.context)


def _named(source: str, item: Any, given: Sequence[str] | None) -> Mapping[str, Any]:
    if isinstance(item, Mapping):
        return item
    parts: Sequence[Any] = item if isinstance(item, tuple | list) else (item,)
    if not given and len(parts) == 2 and isinstance(parts[1], Mapping):
        return {"image": parts[0], **parts[1]}
    usual = "image", "mask" if len(parts) == 2 and _is_mask(parts[1]) else "label"
    names = given or getattr(item, "_fields", usual[: len(parts)])
    if len(names) != len(parts):
        raise SpecError(
            f"{source}: an item has {len(parts)} parts, for the columns {list(names)}. "
            "Name each part with columns=[...]."
        )
    return dict(zip(names, parts, strict=True))


def _names(feature: Any) -> list[str]:
    """Return the names of a `ClassLabel`, or of a list of them."""
    return list(getattr(getattr(feature, "feature", feature), "names", None) or ())


def _is_mask(value: Any) -> bool:
    return len(value.getbands()) == 1 if is_pillow(value) else _is_typed(value, "Mask")


def _is_typed(value: Any, kind: str) -> bool:
    """Say whether a value is one of torchvision's typed tensors."""
    return is_instance(value, "torchvision.tv_tensors", kind)


def _plain(name: str, value: Any) -> Any:
    if not hasattr(value, "__dlpack__"):
        return value
    array = np.asarray(value)
    if _is_typed(value, "BoundingBoxes") and array.shape[1:] == (4,):
        given = BoxFormat(value.format.name.lower())
        return array if given == CORNERS else convert(array, Converted(given, CORNERS, None))
    if name == "mask" and has_channels_first(value) and array.shape[:-2] == (1,):
        return array[0]
    if name == "image" and has_channels_first(value):
        return Images.of(array, "CHW", owned=False)
    return array
