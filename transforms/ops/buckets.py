"""Aspect buckets: a few sizes of about one area, among which each image keeps its shape."""

import math
from dataclasses import KW_ONLY
from typing import Annotated, Literal

import numpy as np

from pixelmill.transforms.core.cached import cached_property
from pixelmill.transforms.core.moves import Arithmetic, Interpolation, Move, PassOrder, Window
from pixelmill.transforms.core.params import Between, Pair, PositiveInt, Some
from pixelmill.transforms.core.rng import Rng
from pixelmill.transforms.core.rowwise import PerRow, closest, select, truncate, vectorized, where
from pixelmill.transforms.core.spec import Array
from pixelmill.transforms.ops.bases import geometric
from pixelmill.transforms.ops.bases.operation import register
from pixelmill.transforms.ops.resize import Resizing

# The bounds keep a file from asking for a list of buckets without end.
Side = Annotated[int, Between(1, 1 << 16)]
Area = Annotated[int, Between(1, 1 << 30)]


@register("ResizeToBucket")
class ResizeToBucket(Resizing):
    """Resize to cover the bucket that is nearest in width over height, and crop to it.

    The buckets are those of kohya's sd-scripts: each width from `min_side` to `max_side`, with the
    tallest height that stays within `area`, and their transposes. `Dataset.group` puts the images
    of one bucket into one batch.

    Args:
        area: The most pixels that a bucket may have.
        step: Every side is a multiple of this.
        min_side: The shortest side. By default it is half that of the square bucket.
        max_side: The longest side. By default it is twice that of the square bucket.
        buckets: Each bucket's (height, width), in place of the four arguments above.
        crop: Where to crop: "random" or "center".
        interpolation: The filter, as in `Resize`.
        antialias: Whether to smooth when shrinking, as in `Resize`.
        pass_order: Which axis is resized first, as in `Resize`.
        arithmetic: Whose rounding to follow, as in `Resize`.

    Example:
        fit = T.ResizeToBucket(1024 * 1024)
        data = photos.shuffle().group(fit, 4).map([T.Decode(), fit]).batch(4)
    """

    area: Area | None = None
    step: PositiveInt = 64
    _: KW_ONLY
    min_side: Side | None = None
    max_side: Side | None = None
    buckets: Some[Pair[PositiveInt]] | None = None
    crop: Literal["random", "center"] = "random"
    interpolation: Interpolation = "bilinear"
    antialias: bool = True
    pass_order: PassOrder = "auto"
    arithmetic: Arithmetic = "pillow"

    def validate(self) -> None:
        super().validate()
        if self.buckets:
            if len({width / height for height, width in self.sizes}) < len(self.sizes):
                self._refuse("buckets", "of different shapes, since the shape alone picks one")
            return
        if self.area is None:
            self._refuse("area", "a number of pixels, such as 1024 * 1024, unless buckets is given")
        if not self._square:
            self._refuse("area", f"a number of pixels, at least step * step = {self.step**2}")
        if self.min_side and self.min_side > self._square:
            self._refuse("min_side", f"at most {self._square}, the side of the square bucket")
        if self.max_side and self.max_side < self._square:
            self._refuse("max_side", f"at least {self._square}, the side of the square bucket")

    @cached_property
    def sizes(self) -> tuple[tuple[int, int], ...]:
        """The height and width of every bucket, from the narrowest to the widest."""
        sizes = {(height, width) for height, width in self.buckets or self._sizes_within_area()}
        return tuple(sorted(sizes, key=lambda size: size[::-1]))

    @property
    def _square(self) -> int:
        return math.isqrt(self.area or 0) // self.step * self.step

    def _sizes_within_area(self) -> list[tuple[int, int]]:
        step, square = self.step, self._square
        least = -(-(self.min_side or math.ceil(square / 2)) // step) * step
        most = (self.max_side or 2 * square) // step * step
        sizes = [(square, square)]
        for width in range(least, most + 1, step):
            height = min((self.area or 0) // width // step * step, most)
            if height >= least:
                sizes += [(height, width), (width, height)]
        return sizes

    @cached_property
    def _table(self) -> tuple[Array, Array, Array]:
        heights, widths = np.array(self.sizes).T
        return heights, widths, widths / heights

    def _bucket(self, height: PerRow, width: PerRow) -> tuple[PerRow, PerRow]:
        heights, widths, ratios = self._table
        nearest = closest(ratios, width / height)
        return select(heights, nearest), select(widths, nearest)

    @property
    def is_random(self) -> bool:
        return self.crop == "random"

    @vectorized
    def output_size(self, height: int | None, width: int | None) -> geometric.Size:
        if len(self.sizes) == 1:
            return self.sizes[0]
        return (None, None) if height is None or width is None else self._bucket(height, width)

    @vectorized
    def moves(self, height: int, width: int, rng: Rng) -> list[Move]:
        rows, columns = self._bucket(height, width)
        factor = where(width / height > columns / rows, rows / height, columns / width)
        scale = self._scale(truncate(height * factor + 0.5), truncate(width * factor + 0.5))
        spare = scale.height - rows, scale.width - columns
        top, left = (rng.integers(n + 1) if self.is_random else n // 2 for n in spare)
        return [scale, Window(top, left, rows, columns)]
