"""Finds files in folders."""

import errno
import os
from collections.abc import Iterator, Sequence

from pixelmill.dataset import storage
from pixelmill.dataset.sources.namesakes import folder_to_expect, in_other_split
from pixelmill.dataset.sources.paths import Fence, absolute, tails, top_of
from pixelmill.dataset.sources.text import MalformedError, composed, to_path
from pixelmill.transforms.core.errors import DataError, ParameterError, raise_if_machine_fault

IMAGE_EXTENSIONS = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".webp", ".avif", ".gif"),
    *(".bmp", ".tif", ".tiff", ".ppm", ".pgm", ".pbm", ".pnm", ".jp2"),
)
# These need an extra, and so are listed only on request.
HEIC_EXTENSIONS = (".heic", ".heif", ".hif")

# What archivers, file servers and desktops leave among people's files, besides hidden ones.
_JUNK = ("__macosx", "__pycache__", "@eadir", "$recycle.bin", "system volume information")
_DEEPEST = 100


class Lister:
    """Lists folders in a fixed order, and notes in `ignored` what it passes over."""

    def __init__(self, source: str, extensions: Sequence[str] | None = None) -> None:
        self.source = source
        extensions = [extensions] if isinstance(extensions, str) else extensions
        self.extensions = tuple(
            f".{ending.lower().lstrip('*.')}" for ending in extensions or IMAGE_EXTENSIONS
        )
        self.ignored: list[str] = []
        self.walked: list[str] = []

    def entries(self, folder: str) -> tuple[list[str], list[str]]:
        """Return the names of a folder's images and of its subfolders, each sorted as text."""
        images: list[str] = []
        folders: list[str] = []
        try:
            if not folder:  # as from a variable that is not set
                raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))
            listed = sorted(
                (composed(name), name, is_dir) for name, is_dir in storage.entries(folder)
            )
        except (OSError, ValueError) as error:  # a name that holds a NUL gives the second
            raise_if_machine_fault(error)
            reason = f"cannot list the folder {folder!r}: {getattr(error, 'strerror', '') or error}"
            raise ParameterError(f"{self.source}: {reason}") from error
        for _, name, nested in listed:
            if is_junk(name) or not (nested or name.lower().endswith(self.extensions)):
                self.ignored.append(os.path.join(folder, name))
            else:
                (folders if nested else images).append(name)
        return images, folders

    def walk(self, folder: str, above: tuple[str, ...] = ()) -> Iterator[str]:
        """Yield the paths of the images in a folder, and then of those below it."""
        real = storage.real(folder)
        if real in above:  # a link back up the tree
            self.ignored.append(folder)
            return
        if len(above) > _DEEPEST:
            raise ParameterError(f"{self.source}: {folder!r} lies over {_DEEPEST} folders deep")
        images, folders = self.entries(folder)
        self.walked.append(folder)
        yield from (os.path.join(folder, name) for name in images)
        for name in folders:
            yield from self.walk(os.path.join(folder, name), (*above, real))

    def nothing_in(self, place: str, advice: str = "") -> ParameterError:
        """Return the error for a place that holds none of the files looked for."""
        return ParameterError(
            f"{self.source}: found no images in {place!r}. It looks for files that end in "
            f"{', '.join(self.extensions)}{advice}."
        )


class Finder:
    """Finds files under `root` as macOS does, whatever their letter case and form of accents.

    An exact match wins. Each folder is listed once. Names are relative to `root`, or absolute.
    Those that come from a file's content need its `fence`, beyond which nothing is found.
    """

    def __init__(self, root: str = "", fence: Fence | None = None) -> None:
        self.root, self._fence = root, fence
        # For each folder as asked for: its spelling on the disk, and its names by folded stem.
        self._folders: dict[str, tuple[str, dict[str, list[str]]]] = {}

    def find(self, stem: str, endings: Sequence[str] = IMAGE_EXTENSIONS, image: str = "") -> str:
        """Return the file that is `stem` and one of `endings`, or "". It may belong to `image`."""
        folder, alike = self._alike(stem)
        found = [name for name in alike if os.path.splitext(name)[1].lower() in endings]
        wanted = composed(os.path.basename(stem))
        exact = [name for name in found if composed(os.path.splitext(name)[0]) == wanted]
        # Where there are both a.jpg and A.jpg, A.txt is not the first's.
        if exact or (found and image and self._has_twin(image)):
            found = exact
        if len(found) > 1:
            path = os.path.join(self.root, stem)
            raise MalformedError(f"{path!r} could be any of {sorted(found)}; keep one")
        return folder + found[0] if found else ""

    def respell(self, name: str) -> str:
        """Return a name as the disk spells it, or unchanged if no one file has it."""
        return self.existing(name) or name

    def existing(self, name: str) -> str:
        """Like `respell`, but return "" if no one file or folder has the name."""
        found = self._spellings(name)
        return found[0] if len(found) == 1 else ""

    def is_file(self, name: str) -> bool:
        """Say whether a file has just this name."""
        return bool((path := self._path(name)) and storage.is_file(path))

    def is_folder(self, name: str) -> bool:
        """Say whether a folder has just this name."""
        path = self._path(name)
        return path is not None and storage.is_folder(path or ".")

    def relocate(self, name: str) -> str:
        """Return the file under the root that a URL or another machine's path stands for, or "".

        It is the longest tail of the path that exists. Failing all, it is the file's own name in
        the folder `images`, where exports put them. Two paths may well stand for the same file. A
        namesake in another split, or beside the folder that should hold the file, is not taken.
        """
        ends = tails(to_path(name))
        tries = [("", end) for end in ends] + [("images", end) for end in ends if "/" not in end]
        for base, end in tries:
            found = self._spellings(f"{base}/{end}" if base else end)
            if files := list(filter(self.is_file, found)):
                longer = (one for one in ends if one.count("/") > end.count("/"))
                folders = {folder_to_expect(one) for one in longer} - {base}
                beside = any(self.is_folder(os.path.join(base, one)) for one in folders)
                elsewhere = in_other_split(ends[0], absolute(os.path.join(self.root, files[0])))
                return "" if len(files) > 1 or beside or elsewhere else files[0]
        return ""

    def names(self, folder: str) -> list[str]:
        """Return the names of all that a folder holds, in no order."""
        stems = self._listing(os.path.join(folder, ""))[1]
        return [name for alike in stems.values() for name in alike]

    def _path(self, name: str) -> str | None:
        return self._fence.join(self.root, name) if self._fence else os.path.join(self.root, name)

    def _spellings(self, name: str) -> list[str]:
        try:
            folder, alike = self._alike(os.path.splitext(name)[0])
        except DataError:  # a folder that cannot be listed may still let its files be read
            return [name] * self.is_file(name)
        base = os.path.basename(name)
        found = [base] if base in alike else [one for one in alike if folded(one) == folded(base)]
        return [folder + one for one in found]

    def _has_twin(self, image: str) -> bool:
        alike = self._alike(os.path.splitext(image)[0])[1]
        return len({os.path.splitext(name)[0] for name in alike if is_image(name)}) > 1

    def _alike(self, stem: str) -> tuple[str, Sequence[str]]:
        """Return the folder of `stem`, with its last slash, and the names there like `stem`."""
        base = os.path.basename(stem)
        folder, stems = self._listing(stem[: len(stem) - len(base)])
        return folder, stems.get(folded(base), ())

    def _listing(self, folder: str) -> tuple[str, dict[str, list[str]]]:
        if folder not in self._folders:
            self._folders[folder] = self._list(folder)
        return self._folders[folder]

    def _list(self, folder: str) -> tuple[str, dict[str, list[str]]]:
        if (path := self._path(folder)) is None or not storage.can_list(path):
            return folder, {}
        if not (there := self.is_folder(folder)) and folder.count("/") < _DEEPEST:
            # Nothing above a bucket or an archive can respell it.
            if folder and absolute(path) != top_of(path):
                folder = os.path.join(self.respell(folder[:-1]), "")
            path, there = self._path(folder) or "", self.is_folder(folder)
        try:
            names = storage.entries(path) if there else []
        except OSError as error:
            raise_if_machine_fault(error)
            cause = f"cannot list the folder: {error.strerror}"
            raise DataError(cause, path=path or ".") from error
        stems: dict[str, list[str]] = {}
        for name, _ in names:
            stems.setdefault(folded(os.path.splitext(name)[0]), []).append(name)
        return folder, stems


def folded(name: str) -> str:
    """Return a name without what macOS ignores in it."""
    return composed(name).lower()


def is_image(name: str) -> bool:
    """Say whether a name ends as those of image files do."""
    return name.lower().endswith(IMAGE_EXTENSIONS)


def is_junk(name: str) -> bool:
    """Say whether a file or folder is hidden, or was left by some tool."""
    return name.startswith(".") or name.lower() in _JUNK
