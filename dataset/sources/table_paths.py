"""Finds the images of a table that was written elsewhere, or that does not say their folder."""

import os
import re
from collections.abc import Callable, Sequence

from pixelmill.dataset import storage
from pixelmill.dataset.sources.listing import IMAGE_EXTENSIONS, Finder, is_image, is_junk
from pixelmill.dataset.sources.named_images import NamedImages
from pixelmill.dataset.sources.namesakes import contested, folder_is_here
from pixelmill.dataset.sources.packed import PackedText
from pixelmill.dataset.sources.paths import entries_in
from pixelmill.dataset.sources.splits import train_or_test
from pixelmill.dataset.sources.text import quoted
from pixelmill.transforms.core.errors import DataError, warn

_PROBES = 32
_MOST_FOLDERS = 200
# A URL, an escape as in one, a drive, or an absolute path.
_FOREIGN = re.compile(r"^/|:/|%[0-9A-Fa-f]{2}")


class Paths:
    """Mends the names of `index` that name no file. Good tables cost a few looks at the disk."""

    def __init__(self, index: NamedImages, place: Callable[[int], str]) -> None:
        self._index, self._root, self._place = index, index.root, place
        self._finder, self._fetches = Finder(index.root, index.fence), index.fence.fetches

    def mend(self, table: str, may_guess_folder: bool) -> None:
        """Give the index the names under which the images are found here."""
        names = self._index.names
        rows = sorted({(len(names) - 1) * part // (_PROBES - 1) for part in range(_PROBES)})
        probes = [name for name in names.take(rows) if name and not self._fetches(name)]
        if not probes:
            return
        if not storage.can_list(self._root):
            self._add_ending(probes[0])
            return
        missing = [name for name in probes if not self._existing(name)]
        all_missing = missing == probes
        if any(self._moved(name, all_missing) for name in missing):
            self._relocate(lambda name: self._moved(name, all_missing))
        elif all_missing and may_guess_folder and (folder := self._folder_of(probes, table)):
            self._relocate(lambda name: self._inside(folder, name))
        elif not all_missing and re.search(rb":/|%[0-9A-Fa-f]{2}", names.buffers[0]):
            self._relocate(lambda name: self._moved(name, all_missing))

    def _add_ending(self, first: str) -> None:
        """On a web server, take names without an ending to have that of the `first`."""
        if is_image(first) or self._finder.is_file(first):
            return
        endings = (one for one in IMAGE_EXTENSIONS if self._finder.is_file(first + one))
        ending, names = next(endings, ""), self._index.names
        self._index.names = PackedText(
            name if not name or is_image(name) or self._fetches(name) else name + ending
            for name in names.take(list(range(len(names))))
        )

    def _existing(self, name: str) -> str:
        """Return the file that a name stands for, whatever its spelling and ending, or ""."""
        if self._fetches(name) or self._finder.is_file(name):
            return name
        respelt = self._finder.respell(name)
        if respelt != name and self._finder.is_file(respelt):
            return respelt
        return "" if is_image(name) else self._finder.find(name)

    def _moved(self, name: str, all_missing: bool) -> str:
        """Return the file that a missing one has become. A mere namesake must not pass for it."""
        if "%" not in name and folder_is_here(name, self._finder.is_folder):
            return ""
        return self._finder.relocate(name) if all_missing or _FOREIGN.search(name) else ""

    def _folder_of(self, probes: Sequence[str], table: str) -> str:
        """Return the one folder near the table that has most of `probes`, such as train_images."""
        stem = os.path.splitext(os.path.basename(table))[0]
        own = [name for name, nested in entries_in(self._root) if nested and not is_junk(name)]
        near = [*own[:_MOST_FOLDERS], *(f"{name}/{name}" for name in own[:_MOST_FOLDERS])]
        near += [f"../{stem}"] if os.path.basename(self._root) == "meta" else []
        # Splits often number their images alike.
        ours = train_or_test(stem)
        fitting = [
            folder
            for folder in near
            if not (ours and train_or_test(folder) - ours)
            and self._finder.is_folder(folder)
            and entries_in(os.path.join(self._root, folder))  # some may not be read
            and 2 * sum(bool(self._inside(folder, name)) for name in probes) > len(probes)
        ]
        named = [folder for folder in fitting if ours & train_or_test(folder)]
        if len(fitting := named or fitting) > 1:
            warn(f"Table: the images of {table!r} could be in any of {fitting}. Choose with root=.")
        return fitting[0] if len(fitting) == 1 else ""

    def _inside(self, folder: str, name: str) -> str:
        own = os.path.basename(name) if _FOREIGN.search(name) else name
        return self._existing(f"{folder}/{own}")

    def _relocate(self, find: Callable[[str], str]) -> None:
        index = self._index
        listed = index.names.take(list(range(len(index.names))))
        here: dict[str, str] = {}
        moved: dict[str, str] = {}
        wrong: dict[str, str] = {}
        for name in filter(None, dict.fromkeys(listed)):
            try:
                if found := self._existing(name):
                    here[name] = found
                elif found := find(name):
                    moved[name] = found
            except DataError as error:  # such as a name that two files share
                wrong[name] = error.cause
        if not moved and not wrong:
            return
        doubtful = contested(moved, here.values())
        for row, name in enumerate(listed):
            if name in wrong:
                index.fault(row, self._place(row), wrong[name])
            elif name in doubtful:
                cause = (
                    f"there is no {quoted(name)}, and {quoted(moved[name])} could as well be the "
                    "image of another row. Set root= to where the listed folders are."
                )
                index.fault(row, self._place(row), cause)
            elif name in moved:
                index.note("images found under another path", name)
                listed[row] = moved[name]
        index.names = PackedText(listed)
