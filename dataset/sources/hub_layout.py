"""Which files of a Hugging Face repository make up a split, by the rules of the Hub."""

import fnmatch
import os
import posixpath
import re
from collections.abc import Collection, Sequence
from typing import Any

from pixelmill.dataset import storage
from pixelmill.dataset.sources.listing import Lister, is_junk
from pixelmill.dataset.sources.paths import entries_in
from pixelmill.dataset.sources.tar import TAR_ENDINGS
from pixelmill.dataset.sources.tar_members import IMAGE_ENDINGS
from pixelmill.transforms.core.errors import ParameterError, brief, suggest

TEXT_TABLES = (".csv", ".tsv", ".jsonl")
CARDS = ("README.md", ".huggingface.yaml")
_METADATA = ("metadata.csv", "metadata.jsonl", "metadata.parquet")
_ENDINGS = (".parquet", ".arrow", ".zip", *TAR_ENDINGS, *TEXT_TABLES, *IMAGE_ENDINGS)

_WORDS = {
    "train": ("train", "training"),
    "validation": ("validation", "valid", "dev", "val"),
    "test": ("test", "testing", "eval", "evaluation"),
}
# Where such a word may stand in a path. `%` is the word, and `|` a character that sets it apart.
_IN_FOLDERS = ("**/%/**", "**/%|*/**", "**/*|%/**", "**/*|%|*/**")
_IN_NAMES = ("**/%|*", "**/*|%|*")
_APART = "[-._ 0-9]"
_SHARDED = re.compile(r"data/([^/]+)-\d{5}-of-\d{5}[^/]*")
# What `map` and `filter` of `datasets` leave beside the data that they have read.
_CACHED = re.compile(r"/cache-[^/]*\.arrow$")
_WILDCARD = re.compile(r"\*\*/|\*\*|\*|\?|\[[^]]+\]")
_MEANINGS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


class Repository:
    """The data files below `root`, by their names from there. A folder is listed only once."""

    def __init__(self, root: str, title: str) -> None:
        self.root, self.title = root, title
        self._listed: dict[str, list[str]] = {}

    def location(self, name: str) -> str:
        """Return where a file lies."""
        return os.path.join(self.root, name)

    def below(self, folder: str = "") -> list[str]:
        """Return the files in a folder or a zip archive, at any depth, each folder's own first."""
        if folder not in self._listed:
            place, start = self.location(folder), len(self.location(""))
            there = storage.is_folder(place)
            found = Lister("HuggingFace", _ENDINGS).walk(place) if there else ()
            self._listed[folder] = [path[start:] for path in found if not _CACHED.search(path)]
        return self._listed[folder]

    def metadata_above(self, images: list[str]) -> list[str]:
        """Return the metadata files in the folders that hold all these images."""
        parts = posixpath.commonpath([min(images), max(images)]).split("/")
        folders = ["/".join(parts[:count]) for count in range(len(parts) + 1)]
        names = [posixpath.join(folder, name) for folder in folders for name in _METADATA]
        return [name for name in dict.fromkeys(names) if storage.is_file(self.location(name))]

    def splits(self, config: dict[str, Any]) -> dict[str, list[str]]:
        """Return the files of each split of one of the README's `configs`."""
        folder = self._inside(config.get("data_dir") or "")
        if (given := config.get("data_files")) is None:
            found = splits_by_name(self._to_deal(folder))
            return {split: [posixpath.join(folder, one) for one in found[split]] for split in found}
        patterns: dict[str, list[Any]] = {}
        for entry in given if isinstance(given, list) else [given]:
            named = entry if isinstance(entry, dict) else {"train": entry}
            named = {str(named["split"]): named.get("path")} if "split" in named else named
            for split, paths in named.items():
                own = patterns.setdefault(str(split), [])
                own += paths if isinstance(paths, list) else [paths]
        return {split: self._find(folder, own) for split, own in patterns.items()}

    def dealt_by_name(self, config: dict[str, Any]) -> list[str]:
        """Return the files whose names say which split they are in: none, if the README does."""
        folder = self._inside(config.get("data_dir") or "")
        names = self._to_deal(folder) if config.get("data_files") is None else []
        return [posixpath.join(folder, name) for name in names]

    def _to_deal(self, folder: str) -> list[str]:
        start = len(folder) + bool(folder)
        return sorted(name[start:] for name in self.below(folder) if not _is_special(name[start:]))

    def _find(self, folder: str, patterns: Sequence[Any]) -> list[str]:
        found: list[str] = []
        for given in patterns:
            pattern = self._inside(given, folder)
            wildcard = _WILDCARD.search(pattern)
            top = posixpath.dirname(pattern[: wildcard.start()] if wildcard else pattern)
            names = [name for name in self.below(top) if not _is_special(name[len(top) :])]
            found += _matching(sorted(names), pattern)
        return list(dict.fromkeys(found))

    def _inside(self, given: Any, folder: str = "") -> str:
        if not isinstance(given, str) or (name := inside(folder, given)) is None:
            shown = storage.shown(given) if isinstance(given, str) else given
            raise ParameterError(
                f"HuggingFace: the README of {self.title!r} gives {brief(shown)} for its data, "
                "which is not a path inside the repository"
            )
        return name

    def choose(self, what: str, name: str | None, among: Collection[str]) -> str:
        """Return the name of a split or config, if it is one of those that there are."""
        if name is not None and name in among:
            return name
        if name is None:
            raise ParameterError(
                f"HuggingFace: {self.title!r} has several configs and no default. Choose one of "
                f"{_listed(among)} with config=."
            )
        hint = " For parts of splits, use take(), skip() and concat()." * bool({*"[+"} & {*name})
        raise ParameterError(
            f"HuggingFace: {self.title!r} has no {what} {name!r}, only {_listed(among)}."
            f"{hint or suggest(name, among)}"
        )


def is_saved(names: Collection[str]) -> bool:
    """Say whether the names in a folder are those that `save_to_disk` writes."""
    return "dataset_dict.json" in names or {"state.json", "dataset_info.json"} <= {*names}


def unwrapped(folder: str) -> str:
    """Return the top of the data set in a folder. In a zip, that is often one folder down."""
    entries = [entry for entry in entries_in(folder) if entry[0] in CARDS or not is_junk(entry[0])]
    if len(entries) != 1 or not entries[0][1]:
        return folder
    inner = os.path.join(folder, entries[0][0])
    names = {name for name, _ in entries_in(inner)}
    has_card = not names.isdisjoint(CARDS) and not is_split(entries[0][0])
    return inner if has_card or is_saved(names) else folder


def inside(folder: str, path: str) -> str | None:
    """Return a file's name in a repository, or None if the path from `folder` leads out of it."""
    name = posixpath.normpath(posixpath.join(folder, path.replace("\\", "/")))
    leaves = "://" in path or name.startswith("/") or name.partition("/")[0] == ".."
    return None if leaves else "" if name == "." else name


def splits_by_name(names: list[str]) -> dict[str, list[str]]:
    """Deal files to splits by their names, as the Hub does where no README says otherwise."""
    found: dict[str, list[str]] = {}
    for name in names:
        if sharded := _SHARDED.fullmatch(name):
            found.setdefault(sharded[1], []).append(name)
    for patterns in (_IN_FOLDERS, _IN_NAMES):
        found = found or {
            split: own for split, words in _WORDS.items() if (own := _with(words, patterns, names))
        }
    return found or {"train": names}


def is_image_name(name: str) -> bool:
    """Say whether a file of a repository is an image."""
    return name.lower().endswith(IMAGE_ENDINGS)


def is_metadata_name(name: str) -> bool:
    """Say whether a file of a repository describes the images beside and below it."""
    return name.rpartition("/")[2] in _METADATA


def is_split(folder: str) -> bool:
    """Say whether a folder's name is just that of a split."""
    return any(folder in words for words in _WORDS.values())


def _with(words: Sequence[str], patterns: Sequence[str], names: list[str]) -> list[str]:
    found: dict[str, None] = {}
    for word in words:
        likely = [name for name in names if word in name]
        for pattern in patterns:
            matches = _matching(likely, pattern.replace("%", word).replace("|", _APART))
            found.update(dict.fromkeys(matches))
            likely = [name for name in likely if name not in found]
    return list(found)


def _matching(names: list[str], pattern: str) -> list[str]:
    literals = map(re.escape, _WILDCARD.split(pattern))
    wildcards = [_MEANINGS.get(one) or _choice(one) for one in _WILDCARD.findall(pattern)]
    expression = "".join(a + b for a, b in zip(literals, [*wildcards, ""], strict=True))
    return list(filter(re.compile(expression).fullmatch, names))


def _choice(brackets: str) -> str:
    """Return the regular expression for `[a-z]` or `[!a-z]`."""
    return fnmatch.translate(brackets)[:-2]  # less its anchor


def _is_special(name: str) -> bool:
    return "__" in name and any(part.startswith("__") for part in name.split("/")[:-1])


def _listed(names: Collection[str]) -> str:
    shown = ", ".join(map(repr, list(names)[:30]))
    return shown + f" and {len(names) - 30} more" * (len(names) > 30)
