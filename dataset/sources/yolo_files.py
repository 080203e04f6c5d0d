"""Finds the images of a YOLO split, and pairs them with their label files."""

import os
import re
from collections.abc import Iterable
from itertools import compress

from pixelmill.dataset import storage
from pixelmill.dataset.sources.listing import Finder, Lister, folded
from pixelmill.dataset.sources.many_files import map_files
from pixelmill.dataset.sources.namesakes import contested, folder_is_here
from pixelmill.dataset.sources.paths import Fence, absolute, list_bucket
from pixelmill.dataset.sources.text import is_comment, read_lines, read_start, to_path
from pixelmill.dataset.sources.yolo_config import YoloConfig

# Names, lists and notes lie among the label files, which are empty or start with numbers.
_LABELS = re.compile(rb"(\xef\xbb\xbf)?\s*(#.*\n\s*)*(\d[\d.]*[ \t]+[-.\d]|$)")


class YoloFiles:
    """The `images` of a split's folders and lists, and for each its label file or ""."""

    def __init__(self, entries: list[str], config: YoloConfig, lister: Lister) -> None:
        self._config, self._lister, self._finder = config, lister, Finder()
        self._folders = [entry for entry in entries if not _is_list(entry)]
        self._listable = storage.can_list(os.path.dirname(entries[0]))
        self.images: list[str] = []
        self.missing: list[str] = []  # those of `images` that only a list knows
        # Of those, the ones that lie where their list may not lead, with the list and the cause.
        self.refused: dict[str, tuple[str, str]] = {}
        for entry in entries:
            self.images += lister.walk(entry) if entry in self._folders else self._listed(entry)
        each = map if self._listable else map_files
        self.labels: list[str] = list(each(self.label_file, self.images))

    def label_file(self, image: str) -> str:
        """Return an image's label file, or ""."""
        if image in self.refused:
            return ""
        image = absolute(image)
        for stem in self._label_stems(os.path.splitext(image)[0]):
            if not self._listable and storage.is_file(f"{stem}.txt"):
                return f"{stem}.txt"
            if found := self._finder.find(stem, [".txt"], image):
                return found
        return ""

    def stray_labels(self, unlisted: Iterable[str]) -> list[str]:
        """Return the label files that belong to no image, not even to an `unlisted` one."""
        if not self._listable:
            return []
        used, lister = {*self.labels, *map(self.label_file, unlisted)}, Lister("Yolo", [".txt"])
        found: set[str] = set()
        for folder in self._folders:
            places = map(os.path.dirname, self._label_stems(os.path.join(absolute(folder), "_")))
            spelt = (one if storage.is_folder(one) else self._finder.respell(one) for one in places)
            found.update(lister.walk(next(filter(storage.is_folder, spelt))))
        if not self._folders:  # a list's folders may also hold the images of other splits
            pairs = zip(self.images, self.labels, strict=True)
            folders = {(os.path.dirname(a), os.path.dirname(b)) for a, b in pairs if b}
            for images, labels in folders:
                found.update(os.path.join(labels, name) for name in lister.entries(labels)[0])
                there = [name for name in self._finder.names(images) if name[-4:].lower() != ".txt"]
                used.update(os.path.join(labels, os.path.splitext(n)[0] + ".txt") for n in there)
            used = set(map(folded, used))
            found = {path for path in found if folded(path) not in used}
        left = sorted(found - used)
        return list(compress(left, map_files(lambda p: _LABELS.match(read_start(p, 256)), left)))

    def _listed(self, file: str) -> list[str]:
        folder, lines = os.path.dirname(file), [to_path(line) for _, line in read_lines(file)]
        fence, distinct = Fence(folder), list(dict.fromkeys(lines))

        def places(line: str) -> list[str]:
            return list(filter(fence.holds, self._config.places(line, folder)))

        def existing(line: str) -> str:
            return next(filter(storage.exists, map(self._finder.respell, places(line))), "")

        bases = list(filter(fence.holds, self._config.bases(folder)))
        for base in bases:
            list_bucket(base)
        finders, found, moved = list(map(Finder, bases)), {}, {}
        each = map if self._listable else map_files
        for line, path in zip(distinct, each(existing, distinct), strict=True):
            if path:
                found[line] = path
            elif "/" not in line or not any(map(_is_in_folder, places(line)[:1])):
                tried = ((finder.root, finder.relocate(line)) for finder in finders)
                moved[line] = next((os.path.join(*pair) for pair in tried if pair[1]), "")
        doubtful = contested(moved, found.values())
        found |= {line: path for line, path in moved.items() if path and line not in doubtful}
        for line in distinct:
            if line not in found and not is_comment(line):
                found[line] = next(iter(places(line)), "")  # reading it will say so
                if not found[line]:
                    found[line] = os.path.join(
                        folder, os.path.basename(storage.shown(line)) + " (refused)"
                    )
                    self.refused[found[line]] = file, fence.refusal(line)
                self.missing.append(found[line])
        return [found[line] for line in lines if line in found]

    def _label_stems(self, stem: str) -> list[str]:
        """Return where labels may lie: with the last folder `images` as `labels`, or beside."""
        parts = stem.split(os.sep)
        named = [at for at, one in enumerate(parts[:-1]) if one.lower() in ("images", "jpegimages")]
        apart = [os.sep.join([*parts[:at], "labels", *parts[at + 1 :]]) for at in named[-1:]]
        return [*filter(self._config.fence.holds, apart), stem]


def _is_list(entry: str) -> bool:
    return not storage.is_folder(entry) and storage.exists(entry)


def _is_in_folder(path: str) -> bool:
    return folder_is_here(absolute(path), storage.is_folder)
