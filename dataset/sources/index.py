"""What a source learns when it opens: its samples, and the flaws that it found in them."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from pixelmill.dataset import storage
from pixelmill.dataset.sources.packed import PackedText
from pixelmill.transforms.core.roles import USUAL_ROLES, Roles

Unit = Literal["images", "objects", "rows"]
# What reading a lone sample takes: next to nothing; a request; a request to the Hub, which limits
# their number; one that it takes in any order, for a file of its own there; or fetching or
# unpacking many of its neighbours too.
Cost = Literal["none", "request", "hub", "hub file", "neighbours"]

_MOST_EXAMPLES = 5


class Index:
    """The samples of a source. Names are relative to `root`, and so the same on every machine."""

    # What is counted like a flaw, though nothing had to be mended for it.
    remarks: tuple[str, ...] = ()

    def __init__(self, root: str = "") -> None:
        self._prefix = os.path.join(root, "")
        # A location of the data, if that is behind a URL. Set it if `root` does not tell.
        self.remote = root if storage.is_url(root) else ""
        self.learnt: storage.Learnt | None = None
        self.names = PackedText()
        self.numbers: Mapping[str, int] = {}
        self.roles: Roles = USUAL_ROLES
        self.faults: dict[int, str] = {}
        self.mended: Counter[str] = Counter()
        # For each flaw, the first few files or places that have it.
        self.examples: dict[str, list[str]] = {}
        # The flaws for which something was dropped, and what that was.
        self.dropped: dict[str, Unit] = {}

    def add(self, name: str) -> int:
        """Add a sample, and return its row."""
        self.names.append(name)
        return len(self.names) - 1

    def relative(self, path: str) -> str:
        """Return the name of a path that was made from the root."""
        return path.removeprefix(self._prefix)

    def __len__(self) -> int:
        return len(self.names)

    def location(self, row: int) -> str:
        """Return where a sample's image is. A URL that a file has named may hold secrets."""
        name = self.names[row]
        return name if os.path.isabs(name) or storage.is_url(name) else self._prefix + name

    def path(self, row: int) -> str:
        """Return the path of a sample's image, as users see it."""
        return storage.shown(self.location(row))

    def spans(self, row: int) -> Sequence[storage.Span]:
        """Return the bytes that a sample needs, which are then read ahead if they are remote.

        It is called on the threads that read ahead, and so may itself wait for a file.
        """
        return [storage.Span(one) for one in (self.location(row), self.mask_path(row)) if one]

    def bytes_per_sample(self) -> float | None:
        """Return about how many bytes a sample takes, if that is known without reading."""
        if not (self.remote and self.learnt and len(self.names)):
            return None
        rows = range(0, len(self.names), -(-len(self.names) // 64))
        sizes = [size for row in rows if (size := self.learnt.size(self.location(row)))]
        return sum(sizes) / len(sizes) if sizes else None

    def random_access_cost(self) -> Cost:
        """Return what it takes to read one sample, away from the others."""
        if not storage.is_hub(self.remote):
            return "request" if self.remote else "none"
        return "hub file" if len(self.names) and ".zip/" not in self.location(0).lower() else "hub"

    def fault(self, row: int, place: str, cause: object) -> None:
        """Note that a sample is malformed at `place`: a file, and where in it."""
        self.faults.setdefault(row, f"{place}: {cause}")

    def note(self, flaw: str, example: str = "", count: int = 1) -> None:
        """Count a flaw that costs no sample. `flaw` reads after a number: "boxes clipped"."""
        if count:
            self.mended[flaw] += count
            examples = self.examples.setdefault(flaw, [])
            if example and len(examples) < _MOST_EXAMPLES and example not in examples:
                examples.append(example)

    def drop(self, unit: Unit, flaw: str, example: str = "", count: int = 1) -> None:
        """Like `note`, for images, objects or rows that are left out for the flaw."""
        self.note(flaw, example, count)
        if count:
            self.dropped[flaw] = unit

    def kept(self, unit: Unit) -> int:
        """Return how many images, objects or rows there are."""
        return 0 if unit == "objects" else len(self)

    def describe(self, flaw: str) -> str:
        """Return a flaw with its count and an example."""
        example = "".join(f", such as {one!r}" for one in self.examples.get(flaw, ())[:1])
        return f"{self.mended[flaw]:,} {flaw}{example}"

    def columns(self, row: int, path: str) -> dict[str, Any]:
        """Return a sample's columns, less `index` and `path`."""
        raise NotImplementedError

    def columns_of(self, rows: list[int]) -> dict[str, Any] | None:
        """Return all the columns of several samples at once, or None to be asked for each."""
        return None

    def mask_path(self, row: int) -> str:
        """Return the path of a sample's mask, if it is a file of its own."""
        return ""

    def has_image_file(self, row: int) -> bool:
        """Say whether a file at a sample's `path` is its image, and does not merely hold it."""
        return True

    def lists_classes(self, name: str) -> bool:
        """Say whether a column is declared to hold, for each sample, a list of class numbers."""
        return False

    def at_hand(self, row: int) -> Mapping[str, Any]:
        """Return the columns that need no file, if `columns` reads one."""
        return {}

    def values_in(self, name: str, rows: range) -> Sequence[Any]:
        """Return a column of many samples, with None where it is not at hand."""
        return [None if row in self.faults else self.at_hand(row).get(name) for row in rows]

    def identity(self) -> Sequence[Any]:
        """Return the buffers that, with the names, say which samples there are."""
        return ()

    def buffers(self) -> Sequence[Any]:
        """Return all that a fingerprint is made of."""
        return (*self.names.buffers, *self.identity())
