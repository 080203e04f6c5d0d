"""An image's size and EXIF turn, from its header, and annotations turned to match."""

import io
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pixelmill.dataset import storage
from pixelmill.dataset.sources.text import refuse_special
from pixelmill.transforms.codecs.file import File, HeldFile
from pixelmill.transforms.codecs.header import frame_by_ranges, read_frame
from pixelmill.transforms.codecs.mask import ReportedMask, decode_mask
from pixelmill.transforms.codecs.pixels import Request, upright
from pixelmill.transforms.core.errors import DataError
from pixelmill.transforms.core.spec import Array

Size = tuple[int, int]

_MOST_PIXELS = 2**31


class Frame(NamedTuple):
    """An image's height and width as stored, and the EXIF orientation that makes it upright."""

    stored: Size
    orientation: int

    @property
    def upright(self) -> Size:
        """The height and width that `Decode` gives."""
        return self.stored[::-1] if self.orientation > 4 else self.stored

    def turn_for(self, size: Size, what: str, stored: bool) -> int:
        """Return the orientation by which to turn annotations made on an image of `size`."""
        if size == self.upright and not stored:
            return 1
        if size != self.stored:
            raise DataError(
                f"{what} is {size[1]} wide and {size[0]} high, but the image is {self.upright[1]} "
                f"wide and {self.upright[0]} high. Was it resized or turned after it was annotated?"
            )
        return self.orientation


def look_at(file: File) -> tuple[File, Frame | DataError]:
    """Read a file once. Return it, with its frame or with the reason why it has none."""
    if type(file) is File:
        refuse_special(file.path)
    try:
        if frame := frame_by_ranges(file):  # a crop may need little of it
            return file, Frame(frame[:2], frame[2])
        data = file.read()
        return HeldFile(file.path, data), _frame(data)
    except DataError as error:
        error.path = file.path
        return file, error


def frame_of(file: File) -> tuple[File, Frame]:
    """Like `look_at`, but raise the error."""
    file, frame = look_at(file)
    if isinstance(frame, DataError):
        raise frame
    return file, frame


def _frame(data: bytes) -> Frame:
    height, width, orientation = read_frame(data, Request(max_pixels=_MOST_PIXELS))
    if not 0 < height * width <= _MOST_PIXELS:
        raise DataError(f"the declared size, {height} x {width}, is empty or too large")
    return Frame((height, width), int(orientation) if orientation in range(1, 9) else 1)


def turn_points(points: Array, frame: Frame) -> Array:
    """Return (..., 2) x and y on the stored image as they lie on the upright one."""
    height, width = frame.upright
    x, y = np.moveaxis(points[..., ::-1] if frame.orientation > 4 else points, -1, 0)
    x = width - x if frame.orientation in (2, 3, 6, 7) else x
    y = height - y if frame.orientation in (3, 4, 7, 8) else y
    return np.stack([x, y], -1)


def fitted_mask(
    path: str,
    image: Frame | DataError,
    stored: bool,
    convert: Callable[[File], File] | None = None,
    *,
    reported: bool,
) -> File:
    """Return a mask's file such that it decodes to the frame of the upright image.

    `convert` may first put another file, of class numbers, in its place. If the source has
    `reported` its lossy masks, decoding does not warn of them again.
    """
    file, frame = look_at(storage.file(path))
    if reported and isinstance(file, HeldFile):
        file = ReportedMask(path, file.read())
    if isinstance(frame, DataError) or isinstance(image, DataError):
        return file  # whoever decodes them is told what is wrong
    file = convert(file) if convert else file
    stored = stored and frame.orientation == 1
    turn = image.turn_for(frame.upright, f"its mask {path!r}", stored)
    if turn == 1:
        return file
    return mask_file(path, upright(decode_mask(file, Request()), turn))


def mask_file(path: str, pixels: Array) -> File:
    """Return a file that decodes to these class numbers, in place of the one at `path`."""
    from PIL import Image

    buffer = io.BytesIO()
    kind = "PNG" if pixels.dtype in (np.uint8, np.uint16) else "TIFF"
    Image.fromarray(np.ascontiguousarray(pixels)).save(buffer, kind, compress_level=1)
    return HeldFile(path, buffer.getvalue())
