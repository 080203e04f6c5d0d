"""The 16-bit, float and many-band files that Pillow would cut to 8 bits, rescale or refuse."""

import io
import re
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from pixelmill.transforms.codecs import metadata
from pixelmill.transforms.codecs.blame import decoding
from pixelmill.transforms.codecs.pixels import Request
from pixelmill.transforms.codecs.tiff_directory import ON_NEXT_PAGE, SHOWN
from pixelmill.transforms.core.errors import DataError
from pixelmill.transforms.core.spec import Array

_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB, _PALETTE, _CMYK, _YCBCR = 0, 1, 2, 3, 5, 6
_JPEG, _PACKBITS = 7, 32773
_JPEGS = (6, _JPEG, 33007, 34892)
_COLOURS = {_WHITE_IS_ZERO: 1, _BLACK_IS_ZERO: 1, _RGB: 3, _PALETTE: 1, _CMYK: 4}
_PREMULTIPLIED_ALPHA, _ALPHA = (1,), (2,)
# None, fax, LZW, JPEG, Deflate, PackBits and LZMA.
_PILLOW_COMPRESSIONS = (1, 2, 3, 4, 5, 6, 7, 8, 32773, 32946, 34925)
_NETPBM = re.compile(rb"P([56])" + rb"(?:\s|#[^\r\n]*+)++(\d+)" * 3 + rb"\s")


def is_16_bit_colour_png(data: bytes) -> bool:
    """Say whether a file is a PNG with 16 bits in each of several channels."""
    return data.startswith(b"\x89PNG") and data[24] == 16 and data[25] != 0


def read_stored(data: bytes, image: Any) -> Array | None:
    """Return the values that an opened file stores, or None if Pillow gives just those."""
    if header := _NETPBM.match(data):
        kind, width, height, white = map(int, header.groups())
        shape = (height, width, 1 if kind == 5 else 3)
        return np.ndarray(shape, ">u2" if white > 255 else "u1", data, header.end())
    if image.format not in ("PNG", "JPEG2000", "AVIF"):
        return None

    import imagecodecs

    if is_16_bit_colour_png(data):
        return np.asarray(imagecodecs.png_decode(metadata.strip(data, "PNG")[0]))
    if image.format == "JPEG2000" and image.mode not in ("P", "PA", "CMYK"):
        return np.atleast_3d(imagecodecs.jpeg2k_decode(data))
    if image.format == "AVIF" and not image.is_animated:
        pixels = np.atleast_3d(imagecodecs.avif_decode(metadata.strip(data, "AVIF")[0]))
        return None if pixels.dtype == np.uint8 else pixels
    return None


def read_tiff(data: bytes, request: Request) -> tuple[Array, Any] | None:
    """Return the first page as (H, W, C) with its orientation, or None to leave it to Pillow."""
    with _open_tiff(data) as file:
        page = file.pages.first
        if has_colours := request.mode != "unchanged" and page.tags.valueof(SHOWN) == ON_NEXT_PAGE:
            page = file.pages[1]
        _check_size(page, request)
        if not has_colours and _left_to_pillow(page, data):
            return None
        with decoding(data, pixels=page.size):
            # Its axes are planes, depth, height, width and samples; planes or samples is 1.
            planes = page.asarray(maxworkers=1).reshape(page.shaped)[:, 0]
        pixels = np.moveaxis(planes, 0, -1).reshape(page.imagelength, page.imagewidth, -1)
        return as_requested(pixels, page, request), page.tags.valueof("Orientation")


def read_frame(data: bytes) -> tuple[int, int, int] | None:
    """Return a TIFF's stored height and width and orientation, or None to leave it to Pillow."""
    with _open_tiff(data) as file:
        page = file.pages.first
        if _left_to_pillow(page, data) and metadata.TIFF_XMP in page.tags:
            return None
        turn = page.tags.valueof("Orientation")
        return page.imagelength, page.imagewidth, int(turn) if turn in range(1, 9) else 1


class TiffForm(NamedTuple):
    """What a TIFF's page gives when "unchanged". One of a rare kind has 0 `channels`.

    If it `is_direct`, those are the values of `decode_segment`, or the bytes of a plain one.
    """

    page: Any
    channels: int = 0
    dtype: np.dtype[Any] = np.dtype(np.uint8)
    is_direct: bool = False

    def decode_segment(self, content: Any) -> Array:
        """Return the page's first tile or strip as (H, W, C), from any content or from None."""
        segment, _, shape = self.page.decode(content and bytes(content), 0)
        if segment is None:
            return np.broadcast_to(np.array(self.page.nodata).astype(self.dtype), shape[1:])
        return np.asarray(segment[0])


@lru_cache(32)
def tiff_form(data: bytes) -> TiffForm:
    """Return the form of a small TIFF, which has the tags of a large one."""
    page = _open_tiff(data).pages.first
    if page.dtype is None:
        return TiffForm(page)
    is_usual = page.compression not in _JPEGS and page.fillorder == 1
    if not _left_to_pillow(page, data):
        return TiffForm(page, page.samplesperpixel, page.dtype, is_usual)
    if page.photometric not in _COLOURS:
        kind = page.photometric, page.compression, page.samplesperpixel, page.bitspersample
        return TiffForm(page, 3 if kind == (_YCBCR, _JPEG, 3, 8) else 0)
    has_alpha = _extra_bands(page)[1]
    is_grey = page.photometric in (_WHITE_IS_ZERO, _BLACK_IS_ZERO)
    # Pillow changes nothing of these, and ignores a predictor that its compression has none of.
    is_usual &= page.photometric in (_BLACK_IS_ZERO, _RGB) and page.bitspersample == 8
    is_usual &= not has_alpha and (page.predictor == 1 or page.compression not in (1, _PACKBITS))
    return TiffForm(page, 1 if is_grey else 3 + has_alpha, is_direct=is_usual)


def as_requested(pixels: Array, page: Any, request: Request) -> Array:
    """Return the (H, W, C) values that a TIFF's page stores, as `finish` takes them."""
    return pixels if request.mode == "unchanged" else _as_shown(pixels, page)


def _open_tiff(data: bytes) -> Any:
    import tifffile

    return tifffile.TiffFile(io.BytesIO(data))


def _left_to_pillow(page: Any, data: bytes) -> bool:
    return page.photometric not in _COLOURS or _suits_pillow(page, data)


def _check_size(page: Any, request: Request) -> None:
    """A tile is decoded whole, even past the image's edge."""
    request.check_size(page.imagelength, page.imagewidth, page.samplesperpixel, page.imagedepth)
    request.check_size(page.tilelength, page.tilewidth, page.samplesperpixel, page.tiledepth)


def _extra_bands(page: Any) -> tuple[int, bool]:
    """Return how many bands follow the colour, and whether they are one band of alpha."""
    bands = page.samplesperpixel - _COLOURS[page.photometric]
    return bands, bands == 1 and tuple(page.extrasamples) in (_PREMULTIPLIED_ALPHA, _ALPHA)


def _suits_pillow(page: Any, data: bytes) -> bool:
    if data.startswith(b"MM\0+") or page.compression not in _PILLOW_COMPRESSIONS:
        return False
    is_plain = page.photometric in (_BLACK_IS_ZERO, _RGB) and page.bitspersample == 8
    if is_plain and 0 in page.databytecounts and 0 in page.dataoffsets:
        return False  # GDAL leaves out empty tiles, for which Pillow would read the header
    bands, has_alpha = _extra_bands(page)
    depths = (1, 2, 4, 8) if page.samplesperpixel == 1 else (8,)
    usual = bands == 0 or (has_alpha and page.photometric in (_RGB, _PALETTE))
    return usual and page.dtype.kind in "bu" and page.bitspersample in depths


def _as_shown(pixels: Array, page: Any) -> Array:
    """Turn a TIFF's stored values into grey or RGB, followed by straight alpha if it has any."""
    if page.photometric == _PALETTE:
        return np.asarray(page.colormap.T[pixels[..., 0].astype(np.intp)])
    bands, has_alpha = _extra_bands(page)
    count = _COLOURS[page.photometric]
    if bands and not has_alpha:
        if (count, bands) not in ((1, 2), (3, 1)):
            raise DataError(
                f"cannot make RGB of {count + bands} bands; use Decode(mode='unchanged')"
            )
        pixels, count = pixels[..., :3], 3
    plain = page.photometric in (_BLACK_IS_ZERO, _RGB) and not has_alpha
    if plain and page.bitspersample == 8 * pixels.itemsize:
        return pixels
    if pixels.dtype.kind in "bu" and pixels.itemsize <= 2:
        # Tuples of unequal depths, as in 5-6-5, are read at the dtype's full range.
        bits = page.bitspersample if isinstance(page.bitspersample, int) else 8 * pixels.itemsize
        pixels = pixels / np.float32(2**bits - 1)
    elif pixels.dtype.kind != "f":
        return pixels  # it has no known scale, and is refused for that
    colour, alpha = pixels[..., :count], pixels[..., count:]
    if has_alpha and tuple(page.extrasamples) == _PREMULTIPLIED_ALPHA:
        colour = colour / np.where(alpha > 0, np.maximum(alpha, np.minimum(colour, 1)), 1)
    if page.photometric == _WHITE_IS_ZERO:
        colour = 1 - colour
    if page.photometric == _CMYK:
        colour = (1 - colour[..., :3]) * (1 - colour[..., 3:])
    return np.concatenate([colour, alpha], axis=-1)
