"""The columns of a sample, from the schemas of Parquet or Arrow files that may differ."""

import json
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import pyarrow as pa

from pixelmill.dataset import storage
from pixelmill.dataset.sources.arrow_types import family, holds_records, is_record_type
from pixelmill.dataset.sources.column_file import ColumnFile
from pixelmill.dataset.sources.features import Features, Wanted, classes_of, is_class_list, kind_of
from pixelmill.dataset.sources.source import NUMBER
from pixelmill.transforms.core.errors import DataError, ParameterError, brief, warn
from pixelmill.transforms.core.spec import ENCODED, UNKNOWN


class Layout:
    """Which stored column gives each of a sample's. `published` features overrule the files'."""

    def __init__(
        self,
        files: Sequence[ColumnFile],
        wanted: Wanted,
        published: Features,
        partitions: Mapping[str, list[Any]],
    ) -> None:
        files = _unlike([file for file in files if file.starts[-1]])
        types: dict[str, Any] = {}
        for file in files:
            # A column of nulls says nothing of what other files hold there.
            types |= {
                n: t
                for n, t in file.types.items()
                if n not in types or family(types[n]) == "nothing"
            }
        self.partitions = {name: own for name, own in partitions.items() if name not in types}
        types |= {name: pa.infer_type(own) for name, own in self.partitions.items()}
        described = [{**_features(file), **published} for file in files]
        features = {name: one for own in reversed(described) for name, one in own.items()}
        features = {name: features[name] for name in types if name in features}
        wanted.require(types, _place(files[0]))

        image = _image(wanted, types, features, _place(files[0]))
        label = wanted.choose_label([name for name in types if name != image], features)
        self.names = wanted.names(types, image, label)
        self.stored = tuple(self.names.values())
        families = {name: family(types[stored]) for name, stored in self.names.items()}
        self.plain = dict.fromkeys(
            name
            for name, stored in self.names.items()
            if name != "image" and families[name] != "files"
            if not (families[name] == "text" and kind_of(features.get(stored)) == "Image")
        )
        self.classes = classes_of(features, label)
        self.class_lists = {n for n, own in self.names.items() if is_class_list(features.get(own))}
        # Text is numbered only on request, as that takes reading all of it.
        self.numbers_text = wanted.label is not None and families["label"] == "text"
        named = self.numbers_text or kind_of(features.get(label or "")) == "ClassLabel"
        self.has_class = named or families.get("label") in ("integers", "nothing")
        self.specs = {name: UNKNOWN if name in self.plain else ENCODED for name in self.names}
        if self.has_class:
            self.specs["label"] = NUMBER
        for file, own in zip(files, described, strict=True):
            self._compare(wanted.source, file, types, classes_of(own, label) if label else {})
        self._warn_of_gaps(wanted.source, files)

    def _compare(self, source: str, file: ColumnFile, types: dict[str, Any], classes: Any) -> None:
        """Refuse a file whose columns would mean something else than the others'."""
        if classes and classes != self.classes:
            raise DataError(
                f"its classes are {brief(list(classes))}, and those of the other files "
                f"{brief(list(self.classes))}, so their labels do not mean the same",
                path=_place(file),
            )
        for name, stored in self.names.items():
            usual = family(types[stored])
            own = family(file.types[stored]) if stored in file.types else "nothing"
            if name == "image" and own == "nothing":
                raise DataError(f"it lacks the images' column {stored!r}", path=_place(file))
            kinds = {own, usual}
            if own not in (usual, "nothing") and ("files" in kinds or name == "label"):
                raise DataError(
                    f"its column {stored!r} holds {own}, and that of other files {usual}. Give "
                    f"{source} only files that agree.",
                    path=_place(file),
                )

    def _warn_of_gaps(self, source: str, files: Sequence[ColumnFile]) -> None:
        for file in files:
            if lacking := [
                name for name in self.stored if name not in file.types | self.partitions
            ]:
                warn(
                    f"{source}: {_place(file)!r} lacks the columns {lacking}, which other files "
                    "have. Its samples get None there, or -1 for a label."
                )
                return


def _image(wanted: Wanted, types: dict[str, Any], features: Features, place: str) -> str | None:
    """Return the column of images, or None if they lie within lists or structs."""
    files = [name for name, kind in types.items() if family(kind) == "files"]
    unknown = [name for name in files if kind_of(features.get(name)) in (None, "Value")]
    image = wanted.choose_image(
        [name for name in unknown if name == "image"]
        or [name for name in types if kind_of(features.get(name)) == "Image"]
        or [name for name in unknown if is_record_type(types[name])]
        or unknown
    )
    if image is not None and family(types[image]) not in ("files", "text"):
        raise ParameterError(
            f"{wanted.source}: the images' column must hold encoded files or their paths; "
            f"{image!r} in {place!r} is {types[image]}"
        )
    if image is None and not any(holds_records(types[n]) for n in types if n not in files):
        cure = "If one holds paths, name it with image=. " * (wanted.source == "Parquet")
        raise ParameterError(
            f"{wanted.source}: none of the columns {list(types)} in {place!r} holds images. "
            f"{cure}Images behind URLs are read by ds.Table(..., urls=True), from CSV or JSON."
        )
    return image


def _unlike(files: Sequence[ColumnFile]) -> list[ColumnFile]:
    """Return the first file of each run that has one schema."""
    pairs = pairwise(files)
    return [files[0], *(b for a, b in pairs if not b.schema.equals(a.schema, check_metadata=True))]


def _features(file: ColumnFile) -> Features:
    """Return the features that `datasets` has noted in a file's schema."""
    try:
        features = json.loads((file.schema.metadata or {}).get(b"huggingface", "{}"))
        return dict(features.get("info", {}).get("features") or {})
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        cause = f"cannot read the features in its metadata 'huggingface': {error}"
        raise DataError(cause, path=_place(file)) from error


def _place(file: ColumnFile) -> str:
    return storage.shown(file.location)
