"""Finds the image files in a folder."""

import os
from collections.abc import Iterator, Sequence

from pixelmill.transforms.errors import ParameterError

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
            junk = name.startswith(".") or name.lower() in _JUNK
            if junk or not (is_folder or name.lower().endswith(self.extensions)):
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
