"""Images in Parquet files."""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any
from urllib.parse import unquote

from pixelmill.dataset import storage
from pixelmill.dataset.core.base import step
from pixelmill.dataset.sources.features import Wanted
from pixelmill.dataset.sources.hub_layout import splits_by_name
from pixelmill.dataset.sources.index import Index
from pixelmill.dataset.sources.listing import Lister
from pixelmill.dataset.sources.source import NUMBER, TEXT, Source, file_columns
from pixelmill.transforms.core.errors import ParameterError, warn
from pixelmill.transforms.core.extras import require
from pixelmill.transforms.core.params import PathText, Some
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.core.spec import UNKNOWN, Spec

# Spark and pyarrow call the folder of the rows without a value so.
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_WHOLE = re.compile(r"-?[0-9]{1,18}")


class ColumnSource(Source[Index]):
    """A source whose columns and classes only its files can tell."""

    @property
    def classes(self) -> list[str]:
        """The name of each label, or nothing if the data names none."""
        return list(self._index.numbers)

    @property
    def sample_schema(self) -> Schema:
        return Schema(file_columns(label=UNKNOWN), partial=True)

    @property
    def spec(self) -> dict[str, Spec]:
        """What is known of each column of one sample. It opens the data."""
        specs = getattr(self._index, "specs", None)
        return super().spec if specs is None else {**specs, "index": NUMBER, "path": TEXT}


@step("Parquet")
class Parquet(ColumnSource):
    """Parquet files that hold encoded images, read in any order. Needs the extra `parquet`.

    Samples have `image` (the file's bytes), `label`, `index`, `path` and the files' other columns.

    Args:
        files: A file, a folder, a pattern such as "train-*.parquet" or "{00..09}.parquet", or a
            list of these. They may lie in a zip archive or behind a URL.
        image: The column of images, or of their paths. None takes Hugging Face's `Image` feature,
            or else the binary column.
        label: The column of labels. If it holds text, its sorted values become `.classes`. None
            takes the column "label", or else the only `ClassLabel` feature.
        columns: The other columns to read. None reads all.

    Example:
        train = ds.Parquet("data/train-*.parquet", columns=["caption"]).shuffle()
    """

    files: PathText | Some[PathText]
    image: str | None = None
    label: str | None = None
    columns: str | Sequence[str] | None = None

    def _scan(self) -> Index:
        require("pyarrow", "parquet", self.name)
        from pixelmill.dataset.sources.columnar import Columnar
        from pixelmill.dataset.sources.parquet_file import ParquetFile

        patterns: Any = [self.files] if isinstance(self.files, str) else self.files
        locations, keys = zip(*self._find(patterns), strict=True)
        columns = [self.columns] if isinstance(self.columns, str) else self.columns
        wanted = Wanted(self.name, self.image, self.label, columns)
        return Columnar(ParquetFile, locations, wanted, partitions=_partitions(keys))

    def _find(self, patterns: Sequence[str]) -> Iterator[tuple[str, dict[str, str]]]:
        """Yield each file, with the keys of its folders, such as `label=3`, that were not typed."""
        names = [(pattern, name) for pattern in patterns for name in storage.unbrace(pattern)]
        matches = [storage.find(name) for _, name in names]
        # Spark calls its folders "out.parquet", so each name is asked about.
        urls = [one for found in matches for one in found if storage.is_url(one)]
        storage.parallel_map(storage.is_file, [one for one in urls if one.endswith(".parquet")])
        for (pattern, name), locations in zip(names, matches, strict=True):
            typed = set(storage.locate(pattern).split("/"))
            if not (found := [path for one in locations for path in self._files_at(one)]):
                raise ParameterError(f"Parquet: found no file at {storage.shown(name)!r}")
            for path in found:
                folders = [one.partition("=") for one in path.split("/")[:-1] if one not in typed]
                yield path, {key: unquote(value) for key, mark, value in folders if key and mark}

    def _files_at(self, location: str) -> list[str]:
        is_named = location.endswith(".parquet") and storage.is_file(location)
        if is_named or not storage.is_folder(location):
            return [location]
        paths = list(Lister(self.name, [".parquet", ".parq", ".pq"]).walk(location))
        # Spark leaves the parts of unfinished jobs in _temporary.
        start = len(os.path.join(location, ""))
        paths = [path for path in paths if "_temporary" not in path[start:].split("/")]
        if len(splits := splits_by_name([path[start:] for path in paths])) > 1:
            warn(
                f"Parquet: {storage.shown(location)!r} holds the splits {list(splits)}, and all "
                "are read as one. Choose with a pattern, or with ds.HuggingFace(folder, split)."
            )
        return paths


def _partitions(keys: Sequence[dict[str, str]]) -> dict[str, list[Any]]:
    """Return the columns that folders give, with a value for each file, typed as pyarrow does."""
    columns: dict[str, list[Any]] = {}
    for name in dict.fromkeys(chain.from_iterable(keys)):
        texts = [own.get(name, _NO_VALUE) for own in keys]
        kind = int if all(map(_WHOLE.fullmatch, set(texts) - {_NO_VALUE})) else str
        columns[name] = [None if text == _NO_VALUE else kind(text) for text in texts]
    return columns
