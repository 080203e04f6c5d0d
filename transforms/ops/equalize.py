"""Equalising contrast from place to place."""

import numpy as np

from pixelmill.transforms import kernels
from pixelmill.transforms.bases.geometric import height_and_width
from pixelmill.transforms.bases.image import BYTES, ImageOp, drawn
from pixelmill.transforms.operation import register
from pixelmill.transforms.params import Interval, Positive, Size
from pixelmill.transforms.rng import Rng
from pixelmill.transforms.view import Array


@register("CLAHE")
class CLAHE(ImageOp):
    """Equalise each tile of a grid with limited contrast, and blend the tiles, as OpenCV does.

    No value's count may pass `clip_limit` times the mean count; a pair is a range to draw it from.
    `tile_grid_size` is the number of tiles down and across. Of RGB, only the lightness (L* of
    L*a*b*) is changed.
    """

    _dtypes = BYTES
    _channels = (1, 3)

    clip_limit: Positive | Interval[Positive] = 4.0
    tile_grid_size: Size = (8, 8)

    @property
    def is_random(self) -> bool:
        return isinstance(self.clip_limit, tuple)

    def apply(self, image: Array, rng: Rng) -> Array:
        height, width, channels = image.shape
        limit, out = drawn(self.clip_limit, rng), np.empty_like(image)
        if channels == 1:
            self._equalize(image[..., 0], limit, out[..., 0])
            return out
        planes = np.empty((3, height, width), np.uint8)
        kernels.clahe.to_lab(image.reshape(-1, 3), planes.reshape(3, -1))
        self._equalize(planes[0].copy(), limit, planes[0])
        kernels.clahe.from_lab(planes.reshape(3, -1), out.reshape(-1, 3))
        return out

    def _equalize(self, plane: Array, limit: float, out: Array) -> None:
        rows, columns = height_and_width(self.tile_grid_size)
        spare_y, spare_x = plane.shape[0] % rows, plane.shape[1] % columns
        if spare_y or spare_x:  # OpenCV then pads both sides, even one that the tiles fit
            plane = np.pad(plane, ((0, rows - spare_y), (0, columns - spare_x)), "reflect")
        count = int(min(limit, 256) * (plane.size // (rows * columns)) / 256)
        kernels.clahe.equalize(np.ascontiguousarray(plane), rows, columns, max(count, 1), out)
