"""The size and orientation with which a file will be decoded, without decoding it."""

import struct

from pixelmill.transforms.codecs import deep, heic, metadata
from pixelmill.transforms.codecs.blame import decoding
from pixelmill.transforms.codecs.file import File
from pixelmill.transforms.codecs.formats import format_of
from pixelmill.transforms.codecs.jpeg_header import read_header
from pixelmill.transforms.codecs.pixels import Request
from pixelmill.transforms.codecs.tiff_directory import Directory

_WIDTH, _LENGTH = 256, 257


def frame_by_ranges(file: File) -> tuple[int, int, int] | None:
    """Like `read_frame`, for a large TIFF, which is not read whole. Other files give None."""
    page = (ranged := file.ranged()) and Directory.of(ranged)
    return (page.height, page.width, page.orientation) if page else None


def read_frame(data: bytes, request: Request) -> tuple[int, int, int]:
    """Return the stored height and width and the orientation, or raise `DataError`."""
    format = format_of(data)
    if format == "JPEG" and (header := read_header(data)) and header.components != 4:
        return header.height, header.width, header.orientation
    if format == "HEIC":
        width, height = heic.open_image(data, request).size
        return height, width, 1
    with decoding(data):
        if format == "PNG" and not metadata.strip(data, format)[1]:
            width, height = struct.unpack_from(">II", data, 16)
            return height, width, 1
        if format == "TIFF" and (frame := deep.read_frame(data)):
            return frame

        from pixelmill.transforms.codecs import pillow

        with pillow.open_image(data, request, judge=False) as image:
            # Pillow gives a TIFF's size as turned by its tag, but not as turned by its XMP.
            tags = getattr(image, "tag_v2", {_WIDTH: image.width, _LENGTH: image.height})
            return tags[_LENGTH], tags[_WIDTH], pillow.orientation_of(image)
