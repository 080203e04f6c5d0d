"""The 16-bit, float and many-band files that Pillow would cut to 8 bits or refuse."""

import io
from typing import Any

import numpy as np

from pixelmill.transforms.codecs.pixels import Array, Request
from pixelmill.transforms.errors import DataError

TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB = 0, 1, 2
_PREMULTIPLIED_ALPHA, _ALPHA = 1, 2


def is_16_bit_colour_png(data: bytes) -> bool:
    """Say whether a file is a PNG with 16 bits in each of several channels."""
    return data.startswith(b"\x89PNG") and data[24] == 16 and data[25] != 0


def read_png(data: bytes) -> Array:
    """Return a PNG's pixels at their full depth."""
    import imagecodecs

    return np.asarray(imagecodecs.png_decode(data))


def read_tiff(data: bytes, request: Request) -> tuple[Array, Any] | None:
    """Return the first page as (H, W, C) with its orientation, or None to leave it to Pillow."""
    import tifffile

    with tifffile.TiffFile(io.BytesIO(data)) as file:
        page = file.pages.first
        request.check_size(page.imagelength * page.imagedepth, page.imagewidth)
        if page.photometric not in (_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB):
            return None
        bands = page.samplesperpixel - (3 if page.photometric == _RGB else 1)
        has_alpha = bands == 1 and tuple(page.extrasamples) in ((_PREMULTIPLIED_ALPHA,), (_ALPHA,))
        bits = int(np.max(page.bitspersample))
        if bits <= 8 and page.dtype.kind in "bu" and (bands == 0 or has_alpha):
            return None
        request.check_size(page.imagelength, page.imagewidth * -(-page.samplesperpixel // 4))
        # Its axes are planes, depth, height, width and samples; planes or samples is 1.
        planes = page.asarray(maxworkers=1).reshape(page.shaped)[:, 0]
        pixels = np.moveaxis(planes, 0, -1).reshape(page.imagelength, page.imagewidth, -1)
        if request.mode != "unchanged":
            if pixels.dtype == np.uint16 and bits < 16:
                pixels = pixels / np.float32(2**bits - 1)
            if page.photometric == _WHITE_IS_ZERO:
                pixels = 1 - pixels if pixels.dtype.kind == "f" else ~pixels
            if page.photometric == _RGB and bands == 1 and not has_alpha:
                pixels = pixels[..., :3]
            elif bands and not has_alpha and pixels.shape[2] != 3:
                count = pixels.shape[2]
                raise DataError(f"cannot make RGB of {count} bands; use Decode(mode='unchanged')")
        return pixels, page.tags.valueof("Orientation")
