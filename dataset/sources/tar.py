"""WebDataset shards."""

from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY
from typing import Any

from pixelmill.dataset import storage
from pixelmill.dataset.core.base import step
from pixelmill.dataset.sources.listing import Lister
from pixelmill.dataset.sources.source import NUMBER, TEXT, Source, file_columns
from pixelmill.dataset.sources.tar_counts import published_counts
from pixelmill.dataset.sources.tar_index import CountedShards, IndexedShards, Options, Shards
from pixelmill.dataset.sources.tar_members import column_of
from pixelmill.transforms.core.errors import ParameterError, brief, warn
from pixelmill.transforms.core.params import Late, PathText, Some
from pixelmill.transforms.core.schema import Schema

TAR_ENDINGS = (".tar", ".tar.gz", ".tgz")
# Fewer local samples are indexed within seconds, which also finds their flaws on opening.
_MANY = 100_000


@step("Tar")
class Tar(Source[Shards]):
    """WebDataset shards: tar files, plain or gzipped, indexed once so that shuffling is global.

    Files whose names agree up to the first dot are one sample, with `key`, `image`, `label` (from
    .cls), `text` (from .txt), `index` and `path`. Any other file gives its bytes, in a column named
    by its suffix, such as `json` or `seg.png`.

    Args:
        shards: A file, a folder, a URL, a pattern such as "train-{000..099}.tar" or "train-*.tar",
            or a list of these.
        image: The image's suffix, such as "right.jpg", where samples have several.
        optional: Suffixes that a sample may lack. Otherwise it is bad if it lacks a file that half
            of its shard, or most of all samples, have.
        parse_json: Whether a JSON file gives its value, and not its bytes.
        scan: Whether to index all shards on opening, even if their counts are published, as in
            `sizes.json` or `_info.json`. Without it, each shard of such a dataset is indexed when
            it is first read, unless the dataset is local and has under 100,000 samples.

    Example:
        data = ds.Tar("s3://bucket/train-{000..099}.tar").shuffle(window=50_000)
    """

    shards: PathText | Some[PathText]
    _: KW_ONLY
    image: Late[str | None] = None
    optional: Late[Sequence[str]] = ()
    parse_json: Late[bool] = False
    scan: Late[bool] = False

    @property
    def sample_schema(self) -> Schema:
        return Schema(file_columns(key=TEXT, label=NUMBER), partial=True)

    def _scan(self) -> Shards:
        given: Any = [self.shards] if isinstance(self.shards, str) else self.shards
        patterns = [part for pattern in given for part in _parts(str(pattern))]
        locations = [location for pattern in patterns for location in self._locations(pattern)]
        optional = frozenset(column_of(_suffix(suffix)) for suffix in self.optional)
        options = Options(self.image and _suffix(self.image), optional, self.parse_json)
        published = None if self.scan else published_counts(locations)
        total = sum(one.samples for one in published or ())
        if published and total >= (1 if any(map(storage.is_url, locations)) else _MANY):
            return CountedShards(locations, published, options)
        index = IndexedShards(locations, options)
        if not len(index):
            passed = "".join(f"; {index.describe(flaw)}" for flaw in index.mended)
            shown = storage.without_secrets(self.shards)
            raise ParameterError(f"Tar: found no samples in {brief(shown)}{passed}")
        index.warn_of_doubts()
        return index

    def _locations(self, pattern: str) -> Iterator[str]:
        seen = set()
        for name in storage.unbrace(pattern):
            for location in self._match(name):
                if (plain := storage.normal(location)) in seen:
                    shown = brief(storage.shown(pattern))
                    raise ParameterError(f"Tar: {shown} names {storage.shown(location)!r} twice")
                seen.add(plain)
                yield location

    def _match(self, name: str) -> list[str]:
        location = storage.locate(name)
        # To ask a server about each of many shards would be slow.
        is_plain = storage.is_url(location) and location.lower().endswith(TAR_ENDINGS)
        if not is_plain and storage.is_folder(location):
            found = self._in_folder(location)
        else:
            found = storage.find(name)
        if not found:
            raise ParameterError(f"Tar: found no shard at {storage.shown(location)!r}")
        return found

    def _in_folder(self, folder: str) -> list[str]:
        """Return a folder's plain shards, or else its gzipped ones, which may be their copies."""
        found = list(Lister(self.name, TAR_ENDINGS).walk(folder))
        plain = [one for one in found if one.lower().endswith(".tar")]
        if plain and len(plain) < len(found):
            warn(
                f"Tar: {storage.shown(folder)!r} has plain and gzipped shards, and only the plain "
                "ones are read. To choose, name them with a pattern such as '*.tar*'."
            )
        return plain or found


def _parts(pattern: str) -> list[str]:
    is_name = "::" not in pattern or (not storage.is_url(pattern) and storage.exists(pattern))
    return [pattern] if is_name else pattern.split("::")


def _suffix(given: str) -> str:
    return given.lower().lstrip(".")
