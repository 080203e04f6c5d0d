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
from pixelmill.dataset import storage
from pixelmill.dataset.sources.listing import is_image
from pixelmill.dataset.sources.paths import absolute
from pixelmill.inputs import root_of
from pixelmill.outputs import real
from pixelmill.transforms.codecs.formats import format_of
from pixelmill.writers import Writer, file_name

Format = Literal["png", "jpg", "webp"]
_SAVING: dict[str, dict[str, Any]] = {
    "png": {"format": "PNG"},
    "jpg": {"format": "JPEG", "quality": 95},
    "webp": {"format": "WEBP", "lossless": True},
}
_ENDINGS = {"PNG": "png", "JPEG": "jpg", "WEBP": "webp", "GIF": "gif", "TIFF": "tif"}
LONGEST_SIDE = {"PNG": 2**31 - 1, "JPEG": 65500, "WEBP": 16383}
# In bytes. Python recurses over folders, so this also bounds their depth.
_LONGEST_NAME = 800
_NAME_FAULTS = (errno.EEXIST, errno.ENOTDIR, errno.ENAMETOOLONG, errno.EINVAL, errno.EILSEQ)


@dataclass(frozen=True)
class Pictures:
    """The content of the file for a sample's value, or of a file for each of its instances."""

    content: bytes | list[bytes]
    ending: str


def encoded(data: ds.Dataset, ending: Format) -> ds.Dataset:
    """Return `data` with `Pictures` in place of its pictures, made on the loader's threads."""
    # A source may know only from its files that it has masks, so each sample's columns decide.
    roles, specs = data.sample_schema.roles.of, data.spec

    def encode(name: str, value: Any) -> Any:
        if isinstance(value, bytes):  # a file that no op has decoded, such as a shard's seg.png
            return Pictures(value, own) if (own := ending_of(name, value)) else value
        if roles.get(name) == "image":
            layout = specs[name].layout if name in specs else None
            return Pictures(_file(np.asarray(value), ending, layout), ending)
        if roles.get(name) == "mask":
            return Pictures(_mask_file(value), "png")
        if roles.get(name) == "masks":
            return Pictures([_mask_file(mask) for mask in value], "png")
        return value

    def encode_all(sample: dict[str, Any]) -> dict[str, Any]:
        if not data.full_batch_size:
            return {name: encode(name, value) for name, value in sample.items()}
        columns = {name: [encode(name, one) for one in rows] for name, rows in sample.items()}
        return sample | {name: rows for name, rows in columns.items() if _has_pictures(rows)}

    return data.map(encode_all)


def _has_pictures(column: Any) -> bool:
    return any(isinstance(value, Pictures) for value in column)


def ending_of(column: str, content: bytes) -> str:
    """Return the ending for the bytes of an image file, or "" for other bytes."""
    if is_image(f".{column}"):
        return column.rpartition(".")[2].lower()
    if content.startswith(b"BM") and content[6:10] == bytes(4):  # too weak a sign for `format_of`
        return "bmp"
    ending = _ENDINGS.get(format_of(content) or "", "")
    # One in 65,536 hashes starts with a JPEG's first two bytes.
    return "" if ending == "jpg" and content[2:3] != b"\xff" else ending


def _mask_file(mask: Any) -> bytes:
    """Return a PNG, whatever the images are, as a mask's numbers must stay exact."""
    numbers = np.asarray(mask)
    if numbers.dtype not in (np.uint8, np.uint16):
        narrow = numbers.clip(0, 65535).astype(np.uint8 if numbers.max() < 256 else np.uint16)
        numbers = narrow if (narrow == numbers).all() else numbers
    return _file(numbers, "png", None)


def _file(image: Any, ending: str, layout: str | None) -> bytes:
    pixels = np.moveaxis(image, -3, -1) if layout == "CHW" else image
    pixels = pixels[..., 0] if pixels.shape[2:] == (1,) else pixels
    deep = pixels.dtype == np.uint16 and pixels.ndim == 2 and ending == "png"
    channels = [(), (3,)] if ending == "jpg" else [(), (3,), (4,)]
    if not (deep or (pixels.dtype == np.uint8 and pixels.shape[2:] in channels)):
        # Not a SpecError, which would count as one bad sample among many.
        floats = pixels.dtype.kind == "f"
        cure = "End the pipeline before Normalize or ToTensor, or write" if floats else "Write"
        raise T.ParameterError(
            f"run: a {ending} file cannot hold {image.dtype} {image.shape}. "
            f"{cure} arrays in place of images."
        )
    if max(pixels.shape[:2]) > LONGEST_SIDE[_SAVING[ending]["format"]]:
        raise T.DataError(f"run: {image.shape} is too large for a {ending} file; use png")
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, **_SAVING[ending])
    return file.getvalue()


class ImageWriter(Writer):
    """Writes a list's `Pictures` in the layout of their source, and their names in their place."""

    def __init__(self, folder: Path, column: str, source: ds.Dataset, target: Path) -> None:
        super().__init__(folder / f"{file_name(column)}.jsonl")
        self._folder, self._target = folder, target
        self._below = PurePath("" if column == "image" else file_name(column))
        self._root, self._keyed = root_of(source), isinstance(source, ds.Tar)
        self._count = 0

    def write(self, column: Any, batch: dict[str, Any]) -> None:
        for row, value in enumerate(column):
            if isinstance(value, Pictures):
                value = self._store(self._stem(batch, row), value)
            super().write([value], batch)
            self._count += 1

    def _store(self, stem: str, pictures: Pictures) -> str | list[str]:
        """Write a sample's file, or its instances' files, and return what to list."""
        if isinstance(pictures.content, bytes):
            return self._create(stem, f".{pictures.ending}", pictures.content)
        files = enumerate(pictures.content)
        return [self._create(stem, f"_{n}.{pictures.ending}", data) for n, data in files]

    def _stem(self, batch: dict[str, Any], row: int) -> str:
        """Return where a sample lies in its source, less the ending, or "" if that is unknown."""
        if self._keyed:
            return str(batch["key"][row]) if "key" in batch else ""
        if "path" not in batch:
            return ""
        source = absolute(str(batch["path"][row]))
        if not storage.is_url(source) and real(Path(source)).is_relative_to(self._target):
            raise T.ParameterError(
                f"run: the output folder holds the source {source}, which its image files could "
                "overwrite. Choose another folder."
            )
        name = source.removeprefix(os.path.join(self._root, ""))
        return os.path.splitext(name.rpartition("://")[2])[0]

    def _create(self, stem: str, end: str, data: bytes) -> str:
        """Write a new file, under the sample's number if the system will not take its name."""
        number = f"{self._count:08}"
        try:
            return self._create_at(_confined(stem) or number, end, data)
        except OSError as error:
            if error.errno not in _NAME_FAULTS:
                raise
        return self._create_at(number, end, data)

    def _create_at(self, stem: str, end: str, data: bytes) -> str:
        name = self._below / f"{stem}{end}"
        while (self._folder / name).exists():  # as from a.jpg and a.png
            name = name.with_stem(f"{name.stem}-{self._count}")
        (self._folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self._folder / name).write_bytes(data)
        return name.as_posix()


def _confined(stem: str) -> str:
    """Return a name from a user's file as one that neither leads out of a folder nor is hidden."""
    if "\0" in stem or len(os.fsencode(stem)) > _LONGEST_NAME:
        return ""
    path = PurePath(stem)
    parts = [part for part in path.parts if part not in (path.anchor, "..")]
    return "/".join(f"_{part}" if part.startswith(".") else part for part in parts)
