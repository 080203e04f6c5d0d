"""From files to pixels."""

from dataclasses import KW_ONLY
from io import IOBase
from itertools import accumulate
from operator import mul
from typing import Annotated, Any, Literal

import numpy as np

from pixelmill.transforms import codecs
from pixelmill.transforms.backends.annotations import annotation_specs
from pixelmill.transforms.codecs import is_pillow
from pixelmill.transforms.codecs.file import File
from pixelmill.transforms.codecs.files import ENCODED_TYPES, Files
from pixelmill.transforms.codecs.mask import NO_COLOUR, ReportedMask, decode_mask, warn_if_lossy
from pixelmill.transforms.codecs.pixels import Request, to_bytes
from pixelmill.transforms.codecs.tile_file import (
    is_indexed,
    lone_format,
    may_show_otherwise,
    tile_file,
)
from pixelmill.transforms.core.cached import cached_property
from pixelmill.transforms.core.errors import DataError, SpecError
from pixelmill.transforms.core.moves import Window
from pixelmill.transforms.core.params import Between, PositiveInt
from pixelmill.transforms.core.rng import NO_DRAWS, Rng
from pixelmill.transforms.core.roles import MAX_PIXELS
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.core.spec import Array, Layout, Spec
from pixelmill.transforms.engine import annotations
from pixelmill.transforms.engine.batch import Batch, is_image
from pixelmill.transforms.engine.columns import finish, spec_of
from pixelmill.transforms.engine.reading import files_in, planned_files, planned_tiff, read_together
from pixelmill.transforms.kernels import nodes
from pixelmill.transforms.ops.bases.operation import Operation, register
from pixelmill.transforms.program.images import BYTE, Images
from pixelmill.transforms.program.instructions import Call

Level = Annotated[int, Between(0, 255)]

# Below this size, several of libjpeg-turbo's scales give the same number of pixels.
_LEAST_DRAFT_SIDE = 9
# A later step, such as a cache, may hold all the images that are planned together.
_GROUP_PIXELS = 24 << 20


def _is_file(spec: Spec) -> bool:
    return spec.dtype == "encoded" or (spec.dtype == "uint8" and len(spec.shape or ()) == 1)


class FileWindow(File):
    """A window of an encoded image of a known size, which `Decode` cuts as it decodes.

    Whoever else reads it gets a TIFF of just the window.
    """

    __slots__ = ("file", "is_mask", "size_of_whole", "window")

    def __init__(
        self, file: Files, window: Window, size: tuple[int, int], *, is_mask: bool
    ) -> None:
        self.path, self.file, self.window = file.paths[0], file, window
        self.size_of_whole, self.is_mask = size, is_mask

    @staticmethod
    def misfit(image: Images, size: tuple[int, int]) -> str:
        """Say that an image or a mask is not of the size for which its windows were laid out."""
        return (
            f"tiles: found {image.height} x {image.width} pixels, where the image's header or its "
            f"source said {size[0]} x {size[1]}. A mask must have its image's size, and "
            "Decode(exif=False) must come before tiles()."
        )

    def read(self) -> bytes:
        format = lone_format(self.file)
        if self.is_mask and is_indexed(self.file):
            return tile_file(self.file, self._decoded(Decode(), "mask"), self._decoded(Decode()))
        if self.is_mask and type(self.file[0]) is not ReportedMask:
            warn_if_lossy(format)
        stored = self._decoded(Decode("unchanged"))
        if not may_show_otherwise(self.file, stored):
            return tile_file(self.file, stored, None)
        shown = self._decoded(Decode())
        if format != "TIFF" or type(self.file[0]) is FileWindow:
            # What shows through is the alpha.
            black, white = (self._decoded(Decode(background=level)) for level in (0, 255))
            if (clear := (white - black)[..., 0]).any():
                return tile_file(self.file, stored, np.dstack([shown, 255 - clear]))
        is_plain = stored.shape[2] != 4 and np.array_equal(shown, to_bytes(stored, Request()))
        return tile_file(self.file, stored, None if is_plain else shown)

    def _decoded(self, decode: "Decode", name: str = "image") -> Array:
        batch = Batch({name: [self]})
        decode.plan_batch(batch, NO_DRAWS)
        return np.atleast_3d(finish(batch.columns[name]))


@register("Decode")
class Decode(Operation):
    """Turn encoded bytes, a `pathlib.Path`, a Pillow image or an array into upright uint8 RGB.

    A mask's file is decoded with its image, to the class numbers that it stores. A flat uint8
    array, as `numpy.fromfile` gives, is taken as a file's bytes.

    Args:
        mode: "rgb", "gray" for one channel, or "unchanged" for the file's own depth and bands.
        exif: Whether to turn the image upright by its EXIF orientation. "tiff" turns only TIFF
            files, as Pillow's `open` does.
        background: A grey level or an (R, G, B) to blend transparent images on. By default, alpha
            is dropped.
        max_pixels: A file that declares more pixels is refused unread. Of a TIFF, only the tiles or
            strips that a later crop keeps are read, and the limit is then on that window.
        draft: Whether to trade exact pixels for speed on large JPEGs in RGB mode. If a resize
            follows, with at most crops between, they are decoded at a half, a quarter or an eighth
            of their size, as by Pillow's `draft`, but never below the size of the result.

    Example:
        >>> from pathlib import Path
        >>> T.Decode()(Path("photo.jpg")).shape
        (60, 80, 3)
    """

    mode: Literal["rgb", "gray", "unchanged"] = "rgb"
    _: KW_ONLY
    exif: bool | Literal["tiff"] = True
    background: Level | tuple[Level, Level, Level] | None = None
    max_pixels: PositiveInt = MAX_PIXELS
    draft: bool = False

    needs_pixels = False

    def validate(self) -> None:
        if self.mode == "unchanged" and self.background is not None:
            self._refuse("background", "None with mode='unchanged', which keeps alpha")

    def output_spec(self, spec: Spec) -> Spec:
        if spec.dtype == "text":
            raise SpecError("takes bytes or a pathlib.Path, never a str. Pass Path(name).")
        spec = (Spec(None, None) if _is_file(spec) else spec).as_image()
        if self.mode == "unchanged":
            return spec.replace(layout="HWC")
        if (spec.channels or 0) > 4:
            raise SpecError(f"cannot make RGB of {spec.channels} channels; use mode='unchanged'")
        channels = 3 if self.mode == "rgb" else 1
        return spec.replace(channels=channels, dtype="uint8", layout="HWC", range=(0, 255))

    @cached_property
    def _request(self) -> Request:
        return Request(self.mode, self.exif is True, self.background, self.max_pixels, self.draft)

    @cached_property
    def _tiff_request(self) -> Request:
        return self._request._replace(exif=bool(self.exif))

    @cached_property
    def _of_colours(self) -> "Decode":
        """What reads a mask in colours. It has none of our settings that change them."""
        return Decode(exif=self.exif, max_pixels=self.max_pixels)

    def _infer_columns(self, schema: Schema) -> Schema:
        images = (n for n in schema.roles.framing(schema.columns) if n not in schema.roles.spatial)
        schema = schema.update({name: self.infer(schema.columns[name]) for name in images})
        return annotation_specs.decoded(schema)

    def _names(self, batch: Batch) -> tuple[list[str], list[str]]:
        """Return the columns of images, and those of masks."""
        roles = batch.roles
        if roles.spatial.isdisjoint(batch.columns):
            return batch.subjects(), []
        images = [name for name in roles.framing(batch.columns) if name not in roles.spatial]
        return images, roles.named(batch.columns, "mask", "masks")

    def split_batch(self, batch: Batch) -> list[Batch] | None:
        """Read the files, and keep together the rows whose files the kernels can decode."""
        images, masks = self._names(batch)
        alone: set[int] = set()
        areas, is_special = [0], self.mode != "rgb" or self.draft
        if any(name in batch.roles.in_colours for name in masks):
            return batch.each_row()
        for name in (*images, *masks):
            if (files := files_in(batch, name)) is None:
                if not (isinstance(first := batch.first(name), Images) or is_image(first)):
                    return batch.each_row()
            elif FileWindow in map(type, files.items or ()) or (is_special and name in images):
                return batch.each_row()
            else:
                headers = (files.contents or read_together(files, batch.context.workers)).headers
                alone.update(self._beyond_kernels(headers, is_mask=name in masks))
                areas = list(map(mul, headers[:, 1].tolist(), headers[:, 2].tolist()))
        if alone:
            return batch.split([row if row in alone else -1 for row in range(batch.count)])
        if sum(areas) <= _GROUP_PIXELS:
            return None
        return batch.split([total // _GROUP_PIXELS for total in accumulate(areas)])

    def _beyond_kernels(self, headers: Array, *, is_mask: bool) -> list[int]:
        """Return the rows whose files the kernels cannot decode as this op asks."""
        # Our PNG decoder drops alpha.
        known = (nodes.JPEG, nodes.PNG) if self.background is None else (nodes.JPEG,)
        return [
            row
            for row, (kind, height, width, _, _, are_classes) in enumerate(headers.tolist())
            if not (are_classes if is_mask else kind in known) or height * width > self.max_pixels
        ]

    def plan_batch(self, batch: Batch, rng: Rng) -> None:
        images, masks = self._names(batch)
        for name in images:
            if batch.roles.masks_upright and self.exif is not True and is_unread(batch.first(name)):
                raise SpecError(
                    f"has exif={self.exif!r}, but RemapMask has already read the mask and turned "
                    "it upright. Put RemapMask after Decode, in the same list."
                )
            self._decode_images(batch, name)
        for name in masks:
            self._decode_masks(batch, name)
            if images:
                first = batch.images(images[0])
                annotations.masks_of(batch, name, (first.height, first.width), len(first.frames))

    def _decode_images(self, batch: Batch, name: str) -> None:
        value = batch.first(name) if type(batch.columns[name]) is not Files else None
        if isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype == np.uint8:
            batch.put(name, value.tobytes())
        if (files := files_in(batch, name)) is not None:
            batch.columns[name] = self._plan_column(batch, name, files, is_mask=False)
        elif is_pillow(value):
            batch.put(name, Images.of(self._pixels(value, 1), "HWC", owned=True))
        elif isinstance(value, IOBase):
            raise SpecError("takes bytes or a pathlib.Path, not an open file. Pass its read().")
        else:
            if isinstance(value, str):
                self.infer(spec_of(value))
            images, channels = batch.images(name), 3 if self.mode == "rgb" else 1
            images.layout = "HWC"
            if self.mode != "unchanged" and (images.dtype, images.channels) != (BYTE, channels):
                images.add(Call(self.name, self._to_bytes), True, channels, BYTE)

    def _decode_masks(self, batch: Batch, name: str) -> None:
        if (files := files_in(batch, name)) is not None:
            batch.columns[name] = self._plan_column(batch, name, files, is_mask=True)
        elif is_pillow(value := batch.first(name)):
            pixels = decode_mask(value, self._request, colours=name in batch.roles.in_colours)
            batch.put(name, Images.of(pixels, "HWC" if pixels.ndim > 2 else "HW", owned=True))
        elif isinstance(value, list) and value and isinstance(value[0], ENCODED_TYPES):
            batch.put(name, [decode_mask(file, self._request) for file in value])

    def _plan_column(self, batch: Batch, name: str, files: Files, *, is_mask: bool) -> Images:
        in_colours = is_mask and name in batch.roles.in_colours
        if not (files.items and type(part := files.items[0]) is FileWindow):
            if in_colours:
                return self._plan_colours(batch, files)
            return self._plan_files(batch, files, is_mask=is_mask)
        images = self._plan_column(batch, name, part.file, is_mask=is_mask)
        if (images.height, images.width) != part.size_of_whole:
            raise DataError(part.misfit(images, part.size_of_whole), path=part.path)
        if in_colours:
            return _window_of_colours(images, part.window)
        fill = (batch.roles.fill_of(name) or 0) if is_mask else 0
        annotation_specs.check_mask_fill(name, fill, images.dtype)
        images.move(part.window._replace(fill=fill))
        return images

    def _plan_colours(self, batch: Batch, file: Files) -> Images:
        images = self._of_colours._plan_files(batch, file, is_mask=False)
        if type(file[0]) is not ReportedMask:
            warn_if_lossy(lone_format(file))
        return images

    def _plan_files(self, batch: Batch, files: Files, *, is_mask: bool) -> Images:
        """Plan to decode files. One that the kernels cannot take is alone, and is decoded now."""
        codec = self._classes if is_mask else self._pixels
        if is_mask and files.items and all(type(one) is ReportedMask for one in files.items):
            codec = self._reported_classes
        layout: Layout = "HW" if is_mask else "HWC"
        if batch.count == 1:
            try:
                request = self._request if is_mask else self._tiff_request
                if tiff := planned_tiff(batch, files, request, is_mask=is_mask):
                    tiff.layout = layout
                    return tiff
                other = not is_mask and self.mode != "rgb"
                if other or self._beyond_kernels(files.read_alone().headers, is_mask=is_mask):
                    pixels = codec(files.content(0), 1)
                    return Images.of(pixels[..., 0] if is_mask else pixels, layout, owned=True)
            except DataError as error:
                error.path = error.path or files.paths[0]
                raise
        images = planned_files(batch, files, codec, 1 if is_mask else 3, turns=self.exif is True)
        images.layout = layout
        if self.draft and not is_mask and images.program[0].instruction.format == nodes.JPEG:
            images.draft = min(images.height, images.width) >= _LEAST_DRAFT_SIDE
        return images

    def _pixels(self, value: Any, factor: int) -> Array:
        return codecs.decode(value, self._request, factor, turn_tiff=self.exif == "tiff")

    def _classes(self, content: bytes, factor: int) -> Array:
        return decode_mask(content, self._request)[..., None]

    def _reported_classes(self, content: bytes, factor: int) -> Array:
        return decode_mask(ReportedMask("", content), self._request)[..., None]

    def _to_bytes(self, pixels: Array, rng: Rng) -> Array:
        return to_bytes(pixels, self._request)


def is_unread(value: Any) -> bool:
    """Say whether a value is a file or a Pillow image."""
    return isinstance(value, ENCODED_TYPES) or is_pillow(value)


def read_mask_early(batch: Batch, name: str) -> None:
    """Decode a lone sample's mask, for a step that has no `Decode` before it."""
    roles = batch.roles
    alone = batch.with_columns({name: batch.columns[name]}, roles.declare({name: "mask"}))
    Decode(max_pixels=roles.max_pixels)._decode_masks(alone, name)
    batch.columns[name], batch.roles = alone.columns[name], roles.vary(masks_upright=True)


def _window_of_colours(images: Images, window: Window) -> Images:
    """Cut a tile. Its padding gets no colour, since a mask's fill is a class."""
    top, left, height, width = window[:4]
    inside = min(height, images.height - top), min(width, images.width - left)
    images.move(Window(top, left, *inside))
    if inside != (height, width):
        images = Images.of(finish(images).astype(np.int16), "HWC", owned=True)
        images.move(Window(0, 0, height, width, NO_COLOUR))
    return images
