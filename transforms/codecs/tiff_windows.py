"""Decodes a window of a TIFF from the tiles or strips that it touches, as a whole decode would.

The usual kinds are decoded straight into the window. Of the others, such as JPEG or a palette, the
segments are put into a small TIFF with the same tags, for the decoder that would get the whole.
"""

import sys

import numpy as np

from pixelmill.transforms.codecs import deep, pillow
from pixelmill.transforms.codecs.blame import decoding
from pixelmill.transforms.codecs.mask import decode_mask, one_channel
from pixelmill.transforms.codecs.pixels import Request, finish, upright
from pixelmill.transforms.codecs.tiff_directory import ON_NEXT_PAGE, SHOWN, Directory
from pixelmill.transforms.codecs.tiff_segments import Box, Segments
from pixelmill.transforms.core.errors import DataError
from pixelmill.transforms.core.spec import Array

# An image of up to this many pixels is decoded whole.
_SMALL = 1 << 18
# A tile or strip of this many is allowed under any limit, which is meant for the window.
_USUAL_SEGMENT = 1 << 22


class TiffWindows:
    """A TIFF of which any window can be decoded. Its size is that of the decoded image."""

    def __init__(
        self, segments: Segments, form: deep.TiffForm, request: Request, is_mask: bool
    ) -> None:
        self._segments, self._form, self._is_mask, page = segments, form, is_mask, segments.page
        self._request = request._replace(mode="unchanged") if is_mask else request
        self._orientation = page.orientation if request.exif else 1
        sides = page.height, page.width
        self.height, self.width = sides[::-1] if self._orientation > 4 else sides
        self.channels, self.dtype = 1 if is_mask else form.channels, form.dtype
        if self._request.mode != "unchanged":
            self.channels, self.dtype = 3 if request.mode == "rgb" else 1, np.dtype(np.uint8)

    @classmethod
    def of(cls, page: Directory, request: Request, *, is_mask: bool) -> "TiffWindows | None":
        """Return the windows of a page, or None if it is to be decoded whole."""
        segments = Segments(page)
        if page.height * page.width * -(-segments.bands // 4) <= min(_SMALL, request.max_pixels):
            return None
        if page.number(SHOWN) == ON_NEXT_PAGE:
            return None
        if is_mask and page.orientation != 1 and not request.exif:  # Pillow turns some even so
            return None
        if not segments.can_be_read_apart(max(request.max_pixels, _USUAL_SEGMENT)):
            return None
        with decoding(sample := segments.sample()):
            form = deep.tiff_form(sample)
        return cls(segments, form, request, is_mask) if form.channels else None

    @property
    def is_too_large(self) -> bool:
        """Whether only a window of it is within the limit."""
        area = self.height * self.width * -(-self._segments.bands // 4)
        return area > self._request.max_pixels

    def check_size(self, height: int, width: int) -> None:
        """Raise `DataError` if a window of this size is beyond the limit."""
        if (height, width) == (self.height, self.width):
            what = "the declared size", " Or crop it straight after Decode, or use tiles()."
        else:
            what = "the window to read", ""
        self._request.check_size(height, width, self._segments.bands, 1, *what)

    def read(self, top: int, bottom: int, left: int, right: int) -> Array:
        """Return a window of the decoded image as (H, W, C), or raise `DataError`."""
        self.check_size(bottom - top, right - left)
        if self._orientation in (3, 4, 7, 8):
            top, bottom = self.height - bottom, self.height - top
        if self._orientation in (2, 3, 6, 7):
            left, right = self.width - right, self.width - left
        box = Box(top, bottom, left, right)
        box = Box(*box[2:], *box[:2]) if self._orientation > 4 else box
        if len(pieces := self._segments.pieces(box)) == 1:
            return upright(self._decoded(box), self._orientation)
        pixels = np.empty((*box.size, self.channels), self.dtype)
        for piece in pieces:
            pixels[piece.within(box)] = self._decoded(piece)
        return upright(pixels, self._orientation)

    def _decoded(self, box: Box) -> Array:
        request = self._request._replace(max_pixels=sys.maxsize)
        if self._form.is_direct:
            with decoding(pixels=self._segments.height * self._segments.width):
                values, shown = self._segments.values(box, self._form.dtype), box
                pixels = finish(deep.as_requested(values, self._form.page, request), 1, request)
            pixels = one_channel(pixels) if self._is_mask else pixels
        else:
            content, shown = self._segments.tiff_of(box)
            pixels = (decode_mask if self._is_mask else pillow.decode_file)(content, request)
        pixels = np.atleast_3d(pixels)
        if (pixels.shape, pixels.dtype) != ((*shown.size, self.channels), self.dtype):
            raise DataError("the file is damaged: its tags disagree about its pixels")
        return pixels[box.within(shown)]
