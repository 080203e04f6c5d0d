"""The decoding policy that every format shares: size limit, orientation, depth and colour."""

import sys
from typing import Any, Literal, NamedTuple

import numpy as np

from pixelmill.transforms.core.errors import DataError
from pixelmill.transforms.core.spec import Array

_SLACK = 1e-3


class Request(NamedTuple):
    """How a file is to be decoded. See `Decode`."""

    mode: Literal["rgb", "gray", "unchanged"] = "rgb"
    exif: bool = True
    background: int | tuple[int, int, int] | None = None
    max_pixels: int = sys.maxsize
    draft: bool = False

    def check_size(
        self,
        height: int,
        width: int,
        bands: int = 1,
        pages: int = 1,
        what: str = "the declared size",
        cure: str = "",
    ) -> None:
        """Refuse an image from the size that its header declares. Four bands count as a pixel."""
        needed = height * width * pages * -(-bands // 4)
        if needed > self.max_pixels:
            size = f"{pages} x " * (pages > 1) + f"{height} x {width}"
            size += f" with {bands} bands, which counts as {needed:,} pixels" * (bands > 4)
            raise DataError(
                f"{what}, {size}, is too large: the limit is "
                f"{self.max_pixels:,} pixels. To allow it, raise Decode(max_pixels=).{cure}"
            )


def upright(pixels: Array, orientation: Any) -> Array:
    """Turn (H, W, C) pixels as an EXIF orientation asks. Unknown values mean as stored."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    return pixels[::-1] if orientation in (3, 4, 7, 8) else pixels


def finish(pixels: Array, orientation: Any, request: Request) -> Array:
    """Return a file's (H, W, C) pixels as requested, in an array of their own."""
    if request.exif:
        pixels = upright(pixels, orientation)
    if request.mode != "unchanged":
        pixels = to_bytes(pixels, request)
    return np.require(pixels, pixels.dtype.newbyteorder("="), ["C", "W"])


def to_bytes(pixels: Array, request: Request) -> Array:
    """Turn grey or RGB of any depth, each with or without alpha, into 8-bit RGB or grey."""
    channels = pixels.shape[-1]
    if channels > 4:
        raise DataError(f"cannot make RGB of {channels} bands; use Decode(mode='unchanged')")
    colour = _to_8_bits(pixels[..., : 3 if channels > 2 else 1])
    if channels in (2, 4) and request.background is not None:
        alpha = _to_8_bits(pixels[..., -1:]).astype(np.uint32)
        behind = np.broadcast_to(np.array(request.background, np.uint32), 3)
        colour = ((colour * alpha + behind * (255 - alpha) + 127) // 255).astype(np.uint8)
    if request.mode == "rgb":
        return np.concatenate([colour] * (3 // colour.shape[-1]), axis=-1)
    return luma(colour) if colour.shape[-1] == 3 else colour.copy()


def luma(rgb: Array) -> Array:
    """Return one grey channel from RGB bytes, by ITU-R 601 in Pillow's fixed point."""
    weighted = sum(rgb[..., c, None] * np.uint32(w) for c, w in enumerate((19595, 38470, 7471)))
    return np.asarray((weighted + 0x8000) >> 16, np.uint8)


def _to_8_bits(pixels: Array) -> Array:
    kind, size = pixels.dtype.kind, pixels.dtype.itemsize
    if kind == "b":
        return np.where(pixels, np.uint8(255), np.uint8(0))
    if kind == "u" and size <= 2:
        return pixels if size == 1 else ((pixels.astype(np.uint32) + 128) // 257).astype(np.uint8)
    low, high = pixels.min(), pixels.max()
    # Overshoot from rounding is let through, as it changes no level.
    if kind == "f" and low >= -_SLACK and high <= 1 + _SLACK:
        return np.asarray(np.rint(pixels * np.float32(255)), np.uint8)
    raise DataError(
        f"holds {pixels.dtype.name} values from {low:g} to {high:g}, and only floats in 0..1 and "
        "unsigned 8- or 16-bit values have a known scale. Use Decode(mode='unchanged'), "
        "then Rescale or Normalize."
    )
