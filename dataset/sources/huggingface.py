"""Data sets on the Hugging Face Hub, copies of them, and what `save_to_disk` wrote."""

import posixpath
import re
from itertools import chain
from urllib.parse import quote

from pixelmill.dataset import storage
from pixelmill.dataset.core.base import step
from pixelmill.dataset.sources.features import Wanted
from pixelmill.dataset.sources.flaws import note_all
from pixelmill.dataset.sources.hub_card import Card
from pixelmill.dataset.sources.hub_folder import HubFolder
from pixelmill.dataset.sources.hub_layout import (
    TEXT_TABLES,
    Repository,
    is_image_name,
    is_metadata_name,
    is_saved,
    unwrapped,
)
from pixelmill.dataset.sources.index import Index
from pixelmill.dataset.sources.parquet import ColumnSource
from pixelmill.dataset.sources.splits import Split
from pixelmill.dataset.sources.tar import TAR_ENDINGS, Tar
from pixelmill.dataset.sources.tar_members import IMAGE_ENDINGS
from pixelmill.transforms.core.errors import DataError, ParameterError, raise_if_machine_fault, warn
from pixelmill.transforms.core.extras import require
from pixelmill.transforms.core.params import PathText

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
# The branch on which the Hub keeps its own conversion of a data set.
_CONVERTED = "refs/convert/parquet"
# Between formats with equally many files, the earlier wins.
_FORMATS = {
    "parquet": (".parquet",),
    "arrow": (".arrow",),
    "tar": TAR_ENDINGS,
    "images": IMAGE_ENDINGS,
}
_OTHER_DATA = (*TEXT_TABLES, ".parquet", ".arrow", *TAR_ENDINGS)
_IN_NONE, _IN_TWO = "data files in no split left out", "data files that are in another split too"


@step("HuggingFace")
class HuggingFace(ColumnSource):
    """One split of a data set on the Hugging Face Hub or of a copy, or what `save_to_disk` wrote.

    The data may be Parquet, Arrow, tar shards, or images with class folders or with a
    `metadata.jsonl`, `.csv` or `.parquet`. Samples have `image` (the file's bytes), `label`,
    `index`, `path` and the data's other columns. No script is run, and `datasets` is not needed.
    The Hub needs the extra `hub`, and Parquet and Arrow the extra `parquet`.

    Args:
        name_or_folder: A name on the Hub, such as "ethz/food101", or a folder, zip archive or URL.
        split: The split's name, such as "train", "validation" or "test".
        config: One of the configs in the README, which the Hub calls subsets. None takes the
            default one.
        revision: A branch, tag or commit on the Hub. None takes "main". Give a commit if the data
            set may be changed while you train.

    Example:
        train = ds.HuggingFace("ethz/food101", "train").shuffle(window=5000)
    """

    name_or_folder: PathText
    split: str = Split()  # type: ignore[assignment]
    config: str | None = None
    revision: str | None = None

    def _scan(self) -> Index:
        repository, top = _open(self._root(), storage.shown(str(self.name_or_folder)))
        split = str(self.split)
        if is_saved(top):
            repository.choose("config", self.config or "default", ["default"])
            require("pyarrow", "parquet", self.name)
            from pixelmill.dataset.sources.hub_saved import open_saved

            return open_saved(repository, split, several="dataset_dict.json" in top)
        card = Card(repository, top, self.config, converted=self.revision == _CONVERTED)
        splits = repository.splits(card.config)
        names = _unzipped(repository, splits[repository.choose("split", split, splits)])
        kind, files = _commonest(names)
        if not files:
            raise _nothing_to_read(repository, split, top, names)
        if kind == "images":
            others = [_unzipped(repository, own) for own in splits.values()]
            index, named = _open_images(repository, card, names, others)
        else:
            index, named = self._open_shards(repository, card, kind, files), set()
        # The metadata may name folders outside the split, such as one with the masks of all.
        aside = set(map(posixpath.dirname, named.difference(names)))
        data = [
            name
            for name in repository.dealt_by_name(card.config)
            if name.lower().endswith((*_FORMATS[kind], ".zip")) and not is_metadata_name(name)
            if posixpath.dirname(name) not in aside
        ]
        _count_misdealt(index, repository, data, splits, split)
        return index

    def _open_shards(
        self, repository: Repository, card: Card, kind: str, files: list[str]
    ) -> Index:
        locations = list(map(repository.location, files))
        if kind == "tar":
            return Tar(locations, parse_json=True)._scan()
        require("pyarrow", "parquet", self.name)
        from pixelmill.dataset.sources.arrow_file import ArrowFile
        from pixelmill.dataset.sources.columnar import Columnar
        from pixelmill.dataset.sources.parquet_file import ParquetFile

        return Columnar(
            ParquetFile if kind == "parquet" else ArrowFile,
            locations,
            Wanted(self.name),
            root=repository.root,
            features=card.features,
            total=card.count(str(self.split)),
        )

    def _root(self) -> str:
        """Return the location of the data set's top folder."""
        location = storage.locate(self.name_or_folder)
        if not storage.is_url(location) and not storage.is_folder(location):
            if not _HUB_NAME.fullmatch(location):
                raise ParameterError(
                    f"HuggingFace: {location!r} is neither a folder nor a name on the Hub, which "
                    "has the form 'owner/name'"
                )
            revision = f"@{quote(self.revision, safe='')}" if self.revision else ""
            location = f"hf://datasets/{location}{revision}"
        elif self.revision is not None:
            self._refuse(
                "revision", "None with a folder or a URL, as only a name on the Hub has one"
            )
        return location


def splits_in(folder: str) -> list[str]:
    """Return the splits that `HuggingFace` can read from a folder, in the data set's own order."""
    repository, top = _open(folder, storage.shown(folder))
    if "dataset_dict.json" in top:
        require("pyarrow", "parquet", "HuggingFace")
        from pixelmill.dataset.sources.hub_saved import saved_splits

        return saved_splits(repository)
    if is_saved(top):
        return ["train"]
    return list(repository.splits(Card(repository, top, None, converted=False).config))


def _open(location: str, title: str) -> tuple[Repository, set[str]]:
    """Return a repository, and the names at its top."""
    root = storage.real(location) if storage.is_hub(location) else location
    try:
        root = unwrapped(root)
        return Repository(root, title), {name for name, _ in storage.entries(root)}
    except (OSError, ValueError) as error:
        raise_if_machine_fault(error)
        cause = getattr(error, "strerror", None) or error
        raise ParameterError(f"HuggingFace: cannot open {title!r}: {cause}") from error


def _unzipped(repository: Repository, names: list[str]) -> list[str]:
    """Return the loose files, and then those in each zip archive."""
    archives = dict.fromkeys(name for name in names if name.lower().endswith(".zip"))
    inside = storage.parallel_map(repository.below, list(archives))
    return [name for name in names if name not in archives] + list(chain.from_iterable(inside))


def _commonest(names: list[str]) -> tuple[str, list[str]]:
    """Return the format that most files have, and those files."""
    data = [name for name in names if not is_metadata_name(name)]
    found = {kind: [n for n in data if n.lower().endswith(ends)] for kind, ends in _FORMATS.items()}
    return max(found.items(), key=lambda item: len(item[1]))


def _open_images(
    repository: Repository, card: Card, names: list[str], splits: list[list[str]]
) -> tuple[Index, set[str]]:
    """Return the samples, and the files that their metadata names."""
    index, images = HubFolder(repository, card.own_features), list(filter(is_image_name, names))
    own = list(filter(is_metadata_name, names))
    tables = [] if card.config.get("drop_metadata") else own or repository.metadata_above(images)
    named: set[str] = set()
    if len(formats := {posixpath.basename(table): table for table in tables}) > 1:
        raise DataError(
            f"its metadata is in several formats, {sorted(formats.values())}, so an image could "
            "be read twice. Keep only one format.",
            path=repository.title,
        )
    if tables:
        named = index.add_listed(images, tables, set(chain(*splits)), shared=not own)
    else:
        labelled = [] if card.config.get("drop_labels") else splits
        index.add_folders(images, (list(filter(is_image_name, split)) for split in labelled))
        if unread := [n for n in names if n.lower().endswith(_OTHER_DATA) and n not in own]:
            warn(
                f"HuggingFace: the images in {repository.title!r} are read, and {len(unread)} "
                f"files such as {unread[0]!r} are not. A table of their columns must be called "
                "metadata.csv, metadata.jsonl or metadata.parquet; ds.Table reads others."
            )
    if not len(index):
        raise ParameterError(f"HuggingFace: {repository.location(tables[0])!r} lists no images")
    return index, named


def _count_misdealt(
    index: Index, repository: Repository, data: list[str], splits: dict[str, list[str]], split: str
) -> None:
    """Count and warn of the `data` that names put in no split, or in this one and another."""
    own = set(splits[split])
    others = {name for other in splits.keys() - {split} for name in splits[other]}
    index.remarks += (_IN_TWO,)
    for flaw, found in (
        (_IN_NONE, [name for name in data if name not in own and name not in others]),
        (_IN_TWO, [name for name in data if name in own and name in others]),
    ):
        note_all(index, flaw, (storage.shown(repository.location(name)) for name in found))
        if found:
            warn(
                f"HuggingFace: {index.describe(flaw)}. As on the Hub, a word such as 'train' or "
                "'test' in the name of a folder or file decides. Rename the files or folders, or "
                "list each split's `data_files` under `configs` in the README."
            )


def _nothing_to_read(
    repository: Repository, split: str, top: set[str], names: list[str]
) -> ParameterError:
    found = f", only files such as {names[0]!r}" if names else ""
    script = any(name.endswith(".py") for name in top) and storage.is_hub(repository.root)
    cure = f" Scripts are not run; try the Hub's conversion, revision={_CONVERTED!r}." * script
    return ParameterError(
        f"HuggingFace: found no Parquet, Arrow, tar or image files for the split {split!r} of "
        f"{repository.title!r}{found}.{cure}"
    )
