"""Finds files in folders."""

import os
import unicodedata
from collections.abc import Iterator, Sequence

from pixelmill.dataset.sources.text import MalformedError
from pixelmill.transforms.errors import DataError, ParameterError

IMAGE_EXTENSIONS = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".webp", ".avif", ".gif"),
    *(".bmp", ".tif", ".tiff", ".ppm", ".pgm", ".pbm", ".pnm", ".jp2"),
)

# What archivers, file servers and desktops leave among people's files, besides hidden ones.
_JUNK = ("__macosx", "__pycache__", "@eadir", "$recycle.bin", "system volume information")


class Lister:
    """Lists folders in a fixed order, and notes in `ignored` what it passes over."""

    def __init__(self, source: str, extensions: Sequence[str] | None = None) -> None:
        self._source = source
        self.extensions = tuple(
            f".{ending.lower().lstrip('*.')}" for ending in extensions or IMAGE_EXTENSIONS
        )
        self.ignored: list[str] = []

    def entries(self, folder: str) -> tuple[list[str], list[str]]:
        """Return the names of a folder's images and of its subfolders, each sorted as text."""
        images: list[str] = []
        folders: list[str] = []
        try:
            with os.scandir(folder) as found:
                listed = sorted((entry.name, entry.is_dir()) for entry in found)
        except OSError as error:
            reason = f"cannot list the folder {folder!r}: {error.strerror}"
            raise ParameterError(f"{self._source}: {reason}") from error
        for name, is_folder in listed:
            if is_junk(name) or not (is_folder or name.lower().endswith(self.extensions)):
                self.ignored.append(os.path.join(folder, name))
            else:
                (folders if is_folder else images).append(name)
        return images, folders

    def walk(self, folder: str, above: tuple[str, ...] = ()) -> Iterator[str]:
        """Yield the paths of the images in a folder, and then of those below it."""
        real = os.path.realpath(folder)
        if real in above:  # a link back up the tree
            self.ignored.append(folder)
            return
        images, folders = self.entries(folder)
        yield from (os.path.join(folder, name) for name in images)
        for name in folders:
            yield from self.walk(os.path.join(folder, name), (*above, real))

    def nothing_in(self, place: str, advice: str = "") -> ParameterError:
        """Return the error for a place that holds none of the files looked for."""
        return ParameterError(
            f"{self._source}: found no images in {place!r}. It looks for files that end in "
            f"{', '.join(self.extensions)}{advice}."
        )


class Finder:
    """Finds files by name less the ending, listing each folder once."""

    def __init__(self, extensions: Sequence[str] = IMAGE_EXTENSIONS) -> None:
        self._extensions = extensions
        self._folders: dict[str, dict[str, list[str]]] = {}

    def find(self, stem: str) -> str | None:
        """Return the path that is `stem` and one of the endings, in any letter case, or None."""
        folder, name = os.path.split(stem)
        if folder not in self._folders:
            self._folders[folder] = self._list(folder)
        found = self._folders[folder].get(unicodedata.normalize("NFC", name), ())
        if len(found) > 1:
            raise MalformedError(f"{stem!r} could be any of {sorted(found)}; keep one")
        return stem[: len(stem) - len(name)] + found[0] if found else None

    def _list(self, folder: str) -> dict[str, list[str]]:
        stems: dict[str, list[str]] = {}
        try:
            names = os.listdir(folder or ".") if os.path.isdir(folder or ".") else []
        except OSError as error:
            raise DataError(f"cannot list the folder: {error.strerror}", path=folder) from error
        for name in names:
            stem, ending = os.path.splitext(name)
            if ending.lower() in self._extensions:
                stems.setdefault(unicodedata.normalize("NFC", stem), []).append(name)
        return stems


def is_image(name: str) -> bool:
    """Say whether a name ends as those of image files do."""
    return name.lower().endswith(IMAGE_EXTENSIONS)


def is_junk(name: str) -> bool:
    """Say whether a file or folder is hidden, or was left by some tool."""
    return name.startswith(".") or name.lower() in _JUNK
