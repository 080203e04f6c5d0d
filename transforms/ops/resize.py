"""Resizing."""

from dataclasses import KW_ONLY

from pixelmill.transforms.bases import geometric
from pixelmill.transforms.bases.geometric import GeometricOp, height_and_width
from pixelmill.transforms.moves import Interpolation, Move, Scale
from pixelmill.transforms.operation import register
from pixelmill.transforms.params import PositiveInt, Size
from pixelmill.transforms.rng import Rng


@register("Resize")
class Resize(GeometricOp):
    """Resize to (height, width), or so that the short side is `size`, with Pillow's pixels.

    `max_size` limits the long side; with `size=None`, the long side becomes exactly that.
    `antialias=False` gives the filters of torch's tensor resize, which do not widen when shrinking.
    """

    size: Size | None
    _: KW_ONLY
    interpolation: Interpolation = "bilinear"
    max_size: PositiveInt | None = None
    antialias: bool = True

    def validate(self) -> None:
        if self.max_size is None:
            if self.size is None:
                self._refuse("size", "given, unless max_size is")
        elif self._is_exact():
            self._refuse("max_size", "None when size is (height, width)")
        elif self.size is not None and self.max_size <= height_and_width(self.size)[0]:
            self._refuse("max_size", f"above size, which is {self.size}")

    def moves(self, height: int, width: int, rng: Rng) -> list[Move]:
        return [Scale(*self._target(height, width), self.interpolation, self.antialias)]

    def output_size(self, height: int | None, width: int | None) -> geometric.Size:
        return self._target(1, 1) if self._is_exact() else super().output_size(height, width)

    def _is_exact(self) -> bool:
        return isinstance(self.size, tuple) and len(self.size) == 2

    def _target(self, height: int, width: int) -> tuple[int, int]:
        if self.size is not None and self._is_exact():
            return height_and_width(self.size)
        short, long = sorted((height, width))
        if self.size is not None:
            size = height_and_width(self.size)[0]
            short, long = size, int(size * long / short)
        if self.max_size and (self.size is None or long > self.max_size):
            short, long = max(int(self.max_size * short / long), 1), self.max_size
        return (long, short) if width <= height else (short, long)
