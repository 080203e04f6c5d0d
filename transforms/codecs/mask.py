"""From a mask's file to the numbers it stores, which a photo's decoding would turn into colours."""

import math
from pathlib import PurePath
from typing import Any

import numpy as np

from pixelmill.transforms.codecs import deep
from pixelmill.transforms.codecs.blame import decoding
from pixelmill.transforms.codecs.file import File, HeldFile, file_at
from pixelmill.transforms.codecs.formats import format_of
from pixelmill.transforms.codecs.pixels import Request, finish
from pixelmill.transforms.core.errors import DataError, warn
from pixelmill.transforms.core.spec import Array

LOSSY_FORMATS = ("JPEG", "AVIF", "HEIC")
# In a mask of colours, which is then int16, the padding of a tile. It becomes the mask's fill.
NO_COLOUR = -(2**15)
AS_STORED = Request("unchanged", exif=False)
_INDEXED = ("P", "PA", "1")


class ReportedMask(HeldFile):
    """A mask of a source that has warned of its lossy masks already, and by name."""

    __slots__ = ()


def decode_mask(value: Any, request: Request, *, colours: bool = False) -> Array:
    """Return a file or Pillow image as (H, W) class numbers: a palette's indices, or its greys.

    With `colours`, return (H, W, 3) bytes.
    """
    request = Request("rgb" if colours else "unchanged", request.exif, None, request.max_pixels)
    if isinstance(value, PurePath):
        value = file_at(value)
    path = value.path if isinstance(value, File) else None
    try:
        data = value.read() if isinstance(value, File) else value
        if isinstance(data, bytes | bytearray | memoryview):
            pixels = _from_file(bytes(data), request, type(value) is ReportedMask)
        else:
            pixels = _from_image(data, request, ours=False)
        return pixels if colours else one_channel(pixels)
    except DataError as error:
        raise DataError(f"cannot read the mask: {error.cause}", path=path) from error


def holds_indices(data: bytes) -> bool:
    """Say whether a file that is no TIFF stores other numbers than the colours that it shows."""
    from pixelmill.transforms.codecs import pillow

    if format_of(data) in LOSSY_FORMATS:
        return False
    with decoding(data, "mask"), pillow.open_image(data, AS_STORED) as image:
        return image.mode in _INDEXED


def warn_if_lossy(format: str | None) -> None:
    """Warn of a mask in a lossy format. It has no name, so that Python shows it once."""
    if format in LOSSY_FORMATS:
        warn(
            f"Decode: a mask is saved as {format}, a lossy format that makes up class numbers "
            "along every edge. Export the masks as PNG or, for two classes, threshold them."
        )


def _from_file(data: bytes, request: Request, reported: bool) -> Array:
    from pixelmill.transforms.codecs import pillow

    format = format_of(data)
    if not reported:
        warn_if_lossy(format)
    with decoding(data, "mask"):
        if format == "HEIC":
            return pillow.decode_file(data, request)
        if format == "TIFF" and (found := deep.read_tiff(data, request)):
            return finish(*found, request)
        with pillow.open_image(data, request) as image:
            if deep.is_16_bit_colour_png(data) or image.format == "PPM":
                return pillow.decode_file(data, request)
            return _from_image(image, request, ours=True)


def _from_image(image: Any, request: Request, *, ours: bool) -> Array:
    from pixelmill.transforms.codecs import pillow

    if image.mode not in _INDEXED or request.mode == "rgb":
        return pillow.decode_image(image, request, ours=ours)
    with decoding(what="mask", pixels=math.prod(image.size)):
        image = image if ours else pillow.readable(image)
        indices = np.asarray(image)
    if image.mode == "1":
        indices = (indices != 0).astype(np.uint8)
    return finish(np.atleast_3d(indices), pillow.orientation_of(image), request)


def one_channel(pixels: Array) -> Array:
    """Return the class numbers in (H, W, C) pixels, or raise `DataError` if they are colours."""
    channels = pixels.shape[2]
    if channels > 4 or (channels > 2 and (pixels[..., 1:3] != pixels[..., :1]).any()):
        raise DataError(
            f"it has {channels} channels that differ, so it holds colours and not class numbers. "
            "Save it as a palette or grey PNG, or add RemapMask({(r, g, b): number, ...}) to the "
            "list that holds Decode. For a Pillow image, that list must come before tiles()."
        )
    return np.ascontiguousarray(pixels[..., 0])
