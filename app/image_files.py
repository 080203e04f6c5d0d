"""The image files that `run` writes on request."""

import errno
import io
import os
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any, Literal

import numpy as np
from PIL import Image

from pixelmill import dataset as ds
from pixelmill import transforms as T
from pixelmill.outputs import real
from pixelmill.writers import Writer, file_name

Format = Literal["png", "jpg", "webp"]
_SAVING: dict[str, dict[str, Any]] = {
    "png": {"format": "PNG"},
    "jpg": {"format": "JPEG", "quality": 95},
    "webp": {"format": "WEBP", "lossless": True},
}
LONGEST_SIDE = {"PNG": 2**31 - 1, "JPEG": 65500, "WEBP": 16383}
# In bytes. Python recurses over folders, so this also bounds their depth.
_LONGEST_NAME = 800
_NAME_FAULTS = (errno.EEXIST, errno.ENOTDIR, errno.ENAMETOOLONG, errno.EINVAL, errno.EILSEQ)


@dataclass(frozen=True)
class Encode(T.Operation):
    """Turns an image into the bytes of a file, on the loader's threads."""

    ending: str
    layout: str | None

    def apply(self, image: Any, rng: T.Rng) -> bytes:
        pixels = np.moveaxis(image, -3, -1) if self.layout == "CHW" else image
        pixels = pixels[..., 0] if pixels.shape[2:] == (1,) else pixels
        deep = pixels.dtype == np.uint16 and pixels.ndim == 2 and self.ending == "png"
        channels = [(), (3,)] if self.ending == "jpg" else [(), (3,), (4,)]
        if not (deep or (pixels.dtype == np.uint8 and pixels.shape[2:] in channels)):
            # Not a SpecError, which would count as one bad sample among many.
            floats = pixels.dtype.kind == "f"
            cure = "End the pipeline before Normalize or ToTensor, or write" if floats else "Write"
            raise T.ParameterError(
                f"run: a {self.ending} file cannot hold {image.dtype} {image.shape}. "
                f"{cure} arrays in place of images."
            )
        if max(pixels.shape[:2]) > LONGEST_SIDE[_SAVING[self.ending]["format"]]:
            raise T.DataError(f"run: {image.shape} is too large for a {self.ending} file; use png")
        file = io.BytesIO()
        Image.fromarray(pixels).save(file, **_SAVING[self.ending])
        return file.getvalue()


class ImageWriter(Writer):
    """Writes a column of encoded images in the layout of their source, and lists the files."""

    def __init__(
        self, folder: Path, column: str, ending: str, source: ds.Dataset, target: Path
    ) -> None:
        super().__init__(folder / f"{file_name(column)}.jsonl")
        self._folder, self._ending, self._target = folder, ending, target
        self._below = PurePath("" if column == "image" else file_name(column))
        self._root, self._keyed = root_of(source), isinstance(source, ds.Tar)
        self._count = 0

    def write(self, column: Any, batch: dict[str, Any]) -> None:
        for row, data in enumerate(column):
            super().write([self._create(self._stem(batch, row), data).as_posix()], batch)
            self._count += 1

    def _stem(self, batch: dict[str, Any], row: int) -> str:
        """Return where a sample lies in its source, less the ending, or "" if that is unknown."""
        if self._keyed:
            return str(batch["key"][row]) if "key" in batch else ""
        if "path" not in batch:
            return ""
        source = Path(os.path.abspath(str(batch["path"][row])))
        if real(source).is_relative_to(self._target):
            raise T.ParameterError(
                f"run: the output folder holds the source {source}, which its image files could "
                "overwrite. Choose another folder."
            )
        inside = source.is_relative_to(self._root)
        return os.path.splitext(source.relative_to(self._root) if inside else source)[0]

    def _create(self, stem: str, data: bytes) -> PurePath:
        """Write a new file, under the sample's number if the system will not take its name."""
        number = f"{self._count:08}"
        try:
            return self._create_at(_confined(stem) or number, data)
        except OSError as error:
            if error.errno not in _NAME_FAULTS:
                raise
        return self._create_at(number, data)

    def _create_at(self, stem: str, data: bytes) -> PurePath:
        name = self._below / f"{stem}.{self._ending}"
        while (self._folder / name).exists():  # as from a.jpg and a.png
            name = name.with_stem(f"{name.stem}-{self._count}")
        (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self._folder / name).write_bytes(data)
        return name


def _confined(stem: str) -> str:
    """Return a name from a user's file as one that neither leads out of a folder nor is hidden."""
    if "\0" in stem or len(os.fsencode(stem)) > _LONGEST_NAME:
        return ""
    path = PurePath(stem)
    parts = [part for part in path.parts if part not in (path.anchor, "..")]
    return "/".join(f"_{part}" if part.startswith(".") else part for part in parts)


def root_of(source: ds.Dataset) -> Path:
    """Return the folder that a source's paths start from."""
    root = getattr(source, "root", None) or getattr(source, "images", None)
    listing = getattr(source, "file", None) or getattr(source, "config", "")
    return Path(os.path.abspath(os.path.expanduser(root or Path(listing).parent)))
