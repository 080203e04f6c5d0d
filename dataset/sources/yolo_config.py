"""YOLO's `data.yaml`, or what stands for it."""

import os
from itertools import chain

from pixelmill.dataset import storage
from pixelmill.dataset.sources.classes import to_name
from pixelmill.dataset.sources.listing import Finder
from pixelmill.dataset.sources.paths import Fence, tails
from pixelmill.dataset.sources.splits import SPLITS, split_names
from pixelmill.dataset.sources.text import MalformedError, quoted, read_lines, to_path, to_whole
from pixelmill.dataset.sources.yolo_exports import read_keys
from pixelmill.transforms.core.errors import DataError, ParameterError, brief, warn

_NOTHING = ("", "~", "null", "Null", "NULL")


class YoloConfig:
    """What the file says. Every scalar is read as text, so a class called `no` keeps its name."""

    def __init__(self, path: str) -> None:
        self._path = path
        try:
            file, self._keys = read_keys(path)
            self._folder = os.path.dirname(file)
            self.fence = Fence(self._folder)
            # Only aliases make a value much longer than its file; the rest is room for a path.
            self._most_text = storage.status(file).size + 4096
            self._root = self._as_path(os.path.expanduser(to_path("".join(self._list("path")))))
            self.names = self._names()
            # The number of keypoints, and of values for each.
            self.points = [to_whole(v, "kpt_shape") for v in self._list("kpt_shape")] or [0, 3]
            if self.points[1:] not in ([2], [3]) or not 0 <= self.points[0] <= 10_000:
                raise MalformedError(f"kpt_shape must be such as [17, 3]; got {brief(self.points)}")
            self.flip_pairs = self._pairs()
        except MalformedError as error:
            raise DataError(error.cause, path=error.path or path) from None

    def entries(self, split: str) -> list[str]:
        """Return the paths of a split's folders and lists."""
        # CVAT calls the one split of a task "default".
        for key in (*split_names(split.lower()), *["default"] * (split == "train")):
            if entries := self._list(key):
                return [self._locate(to_path(entry)) for entry in entries]
        raise ParameterError(f"Yolo: {self._path!r} has no split {split!r}. It has {self.splits}")

    @property
    def splits(self) -> list[str]:
        """The splits that the file names."""
        return [key for key in SPLITS if self._list(key)]

    def bases(self, *folders: str) -> list[str]:
        """Return the dataset's own folders that names may start from."""
        bases = [*folders, _join(self._folder, self._root), self._folder]
        return list(filter(self.fence.holds, bases))

    def places(self, name: str, *folders: str) -> list[str]:
        """Return the paths that a name may stand for, the likeliest first."""
        name, bases = self._as_path(name), [*folders, _join(self._folder, self._root)]
        # A list's lines, and a `path`, may also start from the working folder.
        bases += [self._root] * bool(self._root) + [self._folder] + [""] * bool(folders)
        paths = [_join(base, name) for base in bases]
        # Exports start names with a stray folder, or keep the paths of another machine.
        parts = name.split("/")
        if parts[0] in ("..", "data") and len(parts) > 1:
            paths.append(storage.join(self._folder, os.path.join(*parts[1:])))
        elif not parts[0] or parts[0].endswith(":"):
            starts = range(max(len(parts) - 8, 1), len(parts) - 1)
            paths += [storage.join(self._folder, os.path.join(*parts[at:])) for at in starts]
        return list(filter(self.fence.holds, dict.fromkeys(map(storage.normal, paths))))

    def _as_path(self, name: str) -> str:
        """Return a name such that it is not fetched, if it is the URL of another place."""
        foreign = storage.is_url(name) and not self.fence.holds(name)
        return os.path.normpath(storage.shown(name)) if foreign else name

    def _locate(self, entry: str) -> str:
        if path := self._find(entry):
            return path
        if storage.is_url(entry) or not (tried := self.places(entry)):
            raise ParameterError(f"Yolo: in {self._path!r}, {self.fence.refusal(entry)}")
        if not storage.can_list(tried[0]) and not entry.lower().endswith(".txt"):
            return tried[0]  # listing it says why that cannot be done
        raise ParameterError(f"Yolo: {self._path!r} names {entry!r}, but none of {tried} exists")

    def _find(self, name: str) -> str:
        ends = [storage.join(self._folder, tail) for tail in self._tails(name)]
        tried = self.places(name)
        # To respell a place above the dataset could take a listing of the whole bucket.
        near = [one for one in tried if one.startswith(self._folder) or not storage.is_url(one)]
        return next(filter(storage.exists, chain(tried, map(Finder().respell, near + ends))), "")

    def _tails(self, name: str) -> list[str]:
        """Return the ends of a name that still tell it from those of the other splits."""
        others = {to_path(one) for key in SPLITS for one in self._list(key)} - {name}
        shared = {tail for other in others for tail in tails(other)}
        whole = tails(os.path.join(self._root, name))
        if len(whole) > 1 and whole[-2].partition("/")[0].lower() in SPLITS:
            whole.pop()  # valid/images is not images
        return [tail for tail in whole if tail not in shared]

    def _list(self, key: str) -> list[str]:
        value = self._keys.get(key, "")
        if not isinstance(value, list) and value in _NOTHING:
            return []
        values = value if isinstance(value, list) else [value]
        if not all(isinstance(item, str) for item in values):
            raise MalformedError(f"{key} must be text or a flat list", path=self._path)
        if sum(map(len, values)) > self._most_text:
            raise MalformedError(f"aliases make {key} longer than the file", path=self._path)
        return values

    def _names(self) -> list[str] | dict[int, str]:
        """Return the names in label order, or by label where the numbers have gaps."""
        given, count = self._keys.get("names"), [to_whole(v, "nc") for v in self._list("nc")]
        if isinstance(given, dict):
            labels = [to_whole(key, "each key of names") for key in given]
            if len(set(labels)) < len(labels) or min(labels, default=0) < 0:
                raise MalformedError(f"names must have numbers from 0, each once: {brief(labels)}")
            self._keys["names"] = list(given.values())
            names = dict(sorted(zip(labels, self._list("names"), strict=True)))
        elif isinstance(given, str) and self._list("names"):
            names = self._names_in(given, count)
        else:
            names = dict(enumerate(self._list("names")))
        if not names and count and count[0] < 1_000_000:
            names = {label: str(label) for label in range(count[0])}
        if not names or "" in names.values():
            raise MalformedError("names must give each class a name")
        if count and count not in ([len(names)], [max(names) + 1]):
            raise MalformedError(f"nc is {count[0]}, but there are {len(names)} names")
        names = {label: to_name(name) for label, name in names.items()}
        return list(names.values()) if max(names) < len(names) else names

    def _names_in(self, given: str, count: list[int]) -> dict[int, str]:
        """Read Darknet's file of names, where a class's number is that of its line."""
        file = self.fence.join(self._folder, to_path(given)) or ""
        if not storage.is_file(file) and not storage.is_file(file := self._find(to_path(given))):
            raise MalformedError(f"names must be a list or a file of names; got {quoted(given)}")
        lines = read_lines(file)
        if lines and count == [lines[-1][0]]:
            return {number - 1: name for number, name in lines}
        if lines and not count and lines[-1][0] > len(lines):
            warn(
                f"Yolo: {file!r} has blank lines before its last name, which take no number. If "
                "they stand for unused classes, write a name on each."
            )
        return dict(enumerate(name for _, name in lines))

    def _pairs(self) -> tuple[tuple[int, int], ...] | None:
        order = [to_whole(value, "flip_idx") for value in self._list("flip_idx")]
        whole = sorted(order) == list(range(self.points[0]))
        if order and not (whole and all(order[other] == i for i, other in enumerate(order))):
            wanted = f"pair the {self.points[0]} keypoints"
            raise MalformedError(f"flip_idx must {wanted}; got {brief(order)}")
        return tuple((i, other) for i, other in enumerate(order) if i < other) if order else None


def _join(folder: str, name: str) -> str:
    return name if storage.is_url(name) else storage.join(folder, name)
