"""JPEG through libjpeg-turbo, without the GIL, decoding no more than a window needs."""

import numpy as np

from pixelmill.transforms.codecs.jpeg_header import Header, read_header
from pixelmill.transforms.codecs.pixels import Array, Request, finish, upright
from pixelmill.transforms.errors import DataError

START, END = b"\xff\xd8", b"\xff\xd9"


def open_jpeg(data: bytes, request: Request, path: str | None) -> "Jpeg | None":
    """Return an ordinary grey or colour JPEG, still undecoded, or None for any other file."""
    header = read_header(data) if data.startswith(START) else None
    # libjpeg-turbo's own CMYK conversion is two levels off Pillow's.
    if header is None or header.components not in (1, 3):
        return None
    request.check_size(header.height, header.width)
    return Jpeg(data, header, request, path)


class Jpeg:
    """A JPEG whose header has been read. It is a source for a `View`."""

    def __init__(self, data: bytes, header: Header, request: Request, path: str | None) -> None:
        self._data, self._header, self._request, self._path = data, header, request, path
        self._orientation = header.orientation if request.exif else 1
        turned = self._orientation in (5, 6, 7, 8)
        height, width = (header.width, header.height) if turned else header[:2]
        self.shape = (1, height, width, 3)

    def decode(self) -> Array:
        """Return the whole image, (1, H, W, C), in the mode requested."""
        pixels = self._whole()
        grey = self._header.components == 1
        return finish(pixels[..., :1] if grey else pixels, self._orientation, self._request)[None]

    def read(self, y0: int, y1: int, x0: int, x1: int) -> tuple[Array, int, int]:
        """Return upright RGB that covers these bounds, and the top and left that it lies at."""
        if self._orientation == 1:
            pixels = self._top_rows(y1)
            return (self._whole() if pixels is None else pixels)[None], 0, 0
        window = upright(self._whole(), self._orientation)[y0:y1, x0:x1]
        return np.ascontiguousarray(window)[None], y0, x0

    def _top_rows(self, rows: int) -> Array | None:
        """Decode the first rows, by lowering the height in the header, or return None."""
        import simplejpeg

        header = self._header
        rows += 2  # subsampled colour is interpolated from the rows below
        if not header.sequential or header.restarts or rows + 16 > header.height:
            return None
        data = bytearray(self._data)
        data[header.frame + 5 : header.frame + 7] = rows.to_bytes(2)
        pixels = np.empty((rows, header.width, 3), np.uint8)
        try:
            simplejpeg.decode_jpeg(data, buffer=pixels)
        except ValueError as error:
            # Having filled the buffer, the decoder objects to the rows that it did not need.
            if not str(error).endswith("extraneous bytes before marker 0xd9"):
                return None
        return pixels

    def _whole(self) -> Array:
        """Return RGB pixels as stored."""
        try:
            pixels = decode_strictly(self._data, "rgb", self._header.sequential)
            if pixels is None:
                from pixelmill.transforms.codecs.pillow import decode_file

                pixels = decode_file(self._data, Request(exif=False))
            if pixels.shape[:2] != self._header[:2]:
                raise DataError("the JPEG is damaged: it declares more than one size")
        except DataError as error:
            error.path = self._path
            raise
        return pixels


def decode_strictly(data: bytes, colorspace: str, sequential: bool) -> Array | None:
    """Decode, or return None if Pillow should judge: it forgives flaws that harm no pixel.

    Missing data is refused here, because Pillow can fill it with grey in silence.
    """
    import simplejpeg

    try:
        return np.asarray(simplejpeg.decode_jpeg(data, colorspace))
    except (ValueError, KeyError) as error:
        if "premature end" not in str(error).lower():
            return None
        # Only in a single scan does a clean decode prove that no more than the marker is missing.
        if sequential and not data.endswith(END):
            return decode_strictly(data + END, colorspace, sequential)
        raise DataError("the JPEG is truncated: its data ends before its last row") from None
