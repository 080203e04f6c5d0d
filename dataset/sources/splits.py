"""The names of a dataset's published splits, and the field that holds one."""

import re
from typing import Any

from pixelmill.dataset.core.base import Dataset

_VALIDATION = ("val", "valid", "validation")
SPLITS = ("train", *_VALIDATION, "test")

_SPELLINGS = "(train|val|test)(?:ing|id|idation{})?"
_WHOLE_NAME = re.compile(_SPELLINGS.format("") + r"(?:\d*|[-_]?(?:images|set|data))", re.I)
_WORD = re.compile(f"(?<![a-z]){_SPELLINGS.format('|set')}(?![a-z])", re.I)


class _SplitName(str):
    source: Dataset

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return Dataset.split(self.source, *arguments, **keywords)


class Split:
    """A `split` field. It reads as its text, which can still be called as the `split` stage."""

    def __set__(self, source: Any, given: Any) -> None:
        vars(source)["split"] = given

    def __get__(self, source: Any, owner: type) -> Any:
        if source is None:
            return "train"
        name = _SplitName(vars(source)["split"])
        name.source = source
        return name


def split_names(split: str) -> tuple[str, ...]:
    """Return the names that a split may go by, its own first."""
    return str(split), *(_VALIDATION if split.lower() in _VALIDATION else ())


def split_called(name: str) -> str:
    """Return "train", "val" or "test" for a name such as val2017 or Training_set, or else ""."""
    return found[1].lower() if (found := _WHOLE_NAME.fullmatch(name)) else ""


def split_within(name: str) -> str:
    """Like `split_called`, for a name that has other words too, such as masks_val."""
    return found[1].lower() if (found := _WORD.search(name)) else ""


def without_splits(name: str) -> str:
    """Return a name less the words that `split_within` goes by."""
    return _WORD.sub("", name)


def split_words(name: str) -> set[str]:
    """Return those of `SPLITS` that are words of a name."""
    return set(re.findall("[a-z]+", name.lower())) & {*SPLITS}


def train_or_test(name: str) -> set[str]:
    """Return which of the two a name holds, even within a word, as in Kaggle's trainLabels."""
    return {split for split in ("train", "test") if split in name.lower()}
