"""Random crops that look at the annotations, so as to keep the objects in view."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY

import numpy as np

from pixelmill.transforms.core.errors import SpecError
from pixelmill.transforms.core.moves import Arithmetic, Interpolation, Move, PassOrder, Window
from pixelmill.transforms.core.params import Count, Probability, Size
from pixelmill.transforms.core.rng import Rng
from pixelmill.transforms.core.spec import Array
from pixelmill.transforms.ops.bases import geometric
from pixelmill.transforms.ops.bases.geometric import GeometricOp, height_and_width
from pixelmill.transforms.ops.bases.operation import register
from pixelmill.transforms.ops.crop import SizedCrop
from pixelmill.transforms.ops.resize import Resizing


@register("CropNonEmptyMaskIfExists")
class CropNonEmptyMaskIfExists(SizedCrop):
    """Crop round a random pixel of the mask that is not 0, or anywhere if there is none.

    It looks at the column `mask` or, without one, at all the `masks`.

    Args:
        size: The crop's (height, width), or one number for a square. It must fit the image.
        ignore_values: Values that count as background, as 0 does.
        ignore_channels: The channels of an (H, W, C) mask that do not count.

    Example:
        >>> T.CropNonEmptyMaskIfExists(256, ignore_values=[255])
    """

    size: Size
    _: KW_ONLY
    ignore_values: Sequence[float] = ()
    ignore_channels: Sequence[Count] = ()

    def output_size(self, height: int | None, width: int | None) -> geometric.Size:
        rows, columns = height_and_width(self.size)
        if height and width and (rows > height or columns > width):
            raise SpecError(
                f"{rows} x {columns} does not fit a {height} x {width} image. "
                "Put PadToSize(..., if_larger='keep') or Resize before it."
            )
        return rows, columns

    def moves(
        self, height: int, width: int, rng: Rng, *, mask: Array | None = None,
        masks: Array | None = None,
    ) -> list[Move]:  # fmt: skip
        self.output_size(height, width)
        rows, columns = height_and_width(self.size)
        if len(places := np.flatnonzero(self._objects(mask, masks))):
            y, x = divmod(int(rng.choice(places)), width)
            left, top = x - rng.integers(columns), y - rng.integers(rows)
        else:
            left, top = rng.integers(width - columns + 1), rng.integers(height - rows + 1)
        top, left = min(max(top, 0), height - rows), min(max(left, 0), width - columns)
        return [Window(top, left, rows, columns)]

    def _objects(self, mask: Array | None, masks: Array | None) -> Array:
        """Return which pixels show an object."""
        if (values := masks if mask is None else mask) is None:
            raise SpecError("needs the column 'mask' or 'masks'. Without one, use RandomCrop.")
        found = values != 0
        for value in self.ignore_values:
            found &= values != value
        if mask is None:
            return np.asarray(found.any(0))
        if found.ndim > 2:
            found = found[..., ~np.isin(range(found.shape[-1]), self.ignore_channels)].any(-1)
        return np.asarray(found)


@register("BBoxSafeRandomCrop")
class BBoxSafeRandomCrop(GeometricOp):
    """Crop a random rectangle that holds all the boxes. Its size varies.

    Args:
        erosion_rate: The share of the width and of the height that may be cut off the rectangle
            round several boxes. A single box always stays whole. Without boxes, or at 1, the crop
            has the image's aspect ratio, and loses up to this share of each side.
    """

    erosion_rate: Probability = 0.0

    def moves(self, height: int, width: int, rng: Rng, *, boxes: Array) -> list[Move]:  # type: ignore[override]
        return [_window_round(boxes, self.erosion_rate, height, width, rng)]


@register("RandomSizedBBoxSafeCrop")
class RandomSizedBBoxSafeCrop(SizedCrop, Resizing):
    """Crop as `BBoxSafeRandomCrop` does, and resize.

    Args:
        size: The result's (height, width), or one number for a square.
        erosion_rate: As for `BBoxSafeRandomCrop`.
        interpolation: The filter, as for `Resize`.
        antialias: Whether the filter widens when shrinking.
        pass_order: As for `Resize`.
        arithmetic: "pillow", or "opencv" for the pixels of Albumentations.

    Example:
        >>> T.RandomSizedBBoxSafeCrop(512, erosion_rate=0.2)
    """

    size: Size
    _: KW_ONLY
    erosion_rate: Probability = 0.0
    interpolation: Interpolation = "bilinear"
    antialias: bool = True
    pass_order: PassOrder = "auto"
    arithmetic: Arithmetic = "pillow"

    def moves(self, height: int, width: int, rng: Rng, *, boxes: Array) -> list[Move]:  # type: ignore[override]
        window = _window_round(boxes, self.erosion_rate, height, width, rng)
        return [window, self._scale(*height_and_width(self.size))]


def _window_round(boxes: Array, erosion: float, height: int, width: int, rng: Rng) -> Window:
    # Boxes that are no numbers are refused when they are moved.
    boxes = np.clip(np.nan_to_num(boxes), 0, (width, height) * 2)
    if not len(boxes) or erosion == 1:
        fewest = int(height * (1 - erosion))
        rows = max(rng.integers(fewest, height + 1), 1) if fewest < height else height
        columns = max(rows * width // height, 1)
        top, left = (int((spare + 1) * rng.random()) for spare in (height - rows, width - columns))
        return Window(top, left, rows, columns)
    low, high = boxes[:, :2].min(0), boxes[:, 2:].max(0)
    margin = (high - low) * (erosion / 2 if len(boxes) > 1 else 0)
    left, top = (int(start * rng.random()) for start in low + margin)
    right, bottom = (
        max(int(end + (side - end) * rng.random()), math.ceil(end))
        for end, side in zip(high - margin, (width, height), strict=True)
    )
    return Window(top, left, max(bottom - top, 1), max(right - left, 1))
