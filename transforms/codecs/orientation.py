"""Which way up a Pillow image is, by the rule that holds for its file."""

from typing import Any

import numpy as np
from PIL import Image

from pixelmill.transforms import kernels
from pixelmill.transforms.codecs.blame import raise_if_not_the_file

_TAG = 0x0112
# Keys that only PNG, WebP, AVIF and TIFF put in `info`, which an image's copies inherit.
_NOT_OF_JPEG = ("XML:com.adobe.xmp", "loop", "timestamp", "compression")


def orientation_of(image: Image.Image) -> int:
    """Return an image's orientation, from 1 to 8."""
    found = _by_pillow(image)
    # If they differ, the caller has changed the tag.
    if not _is_kernels_jpeg(image) or found != orientation_in(image.info):
        return found
    exif = image.info.get("exif")
    if not isinstance(exif, bytes):
        return 1
    return int(kernels.headers.read_exif(np.frombuffer(exif.removeprefix(b"Exif\0\0"), np.uint8)))


def stored_frame(image: Image.Image) -> tuple[int, int, int]:
    """Return an image's height and width before it is turned, and its orientation."""
    orientation = orientation_of(image)
    if image.format == "TIFF" and orientation in (5, 6, 7, 8):  # Pillow reports that one upright
        return image.width, image.height, orientation
    return image.height, image.width, orientation


def orientation_in(info: dict[Any, Any]) -> int:
    """Return the orientation that Pillow finds in an image's `info`: in EXIF, or else in XMP."""
    if not info:
        return 1
    blank = Image.Image()
    blank.info = info
    return _by_pillow(blank)


def _by_pillow(image: Image.Image) -> int:
    try:
        tag = image.getexif().get(_TAG, 1)
    except Exception as error:  # damaged EXIF does no harm to the picture
        raise_if_not_the_file(error)
        return 1
    return int(tag) if tag in range(1, 9) else 1


def _is_kernels_jpeg(image: Image.Image) -> bool:
    """Say whether an image is of a JPEG that the kernels would turn. They read no XMP."""
    if image.format is not None:
        return image.format in ("JPEG", "MPO") and image.mode != "CMYK"
    info = image.info
    marked = "jfif" in info or "xmp" in info
    return marked and image.mode != "CMYK" and info.keys().isdisjoint(_NOT_OF_JPEG)
