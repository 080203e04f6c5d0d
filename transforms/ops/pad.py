"""Padding."""

from collections.abc import Sequence

from pixelmill.transforms.bases.geometric import GeometricOp
from pixelmill.transforms.moves import Move, PaddingMode, Window
from pixelmill.transforms.operation import register
from pixelmill.transforms.params import Fill, Padding
from pixelmill.transforms.rng import Rng


def sides(padding: int | Sequence[int]) -> tuple[int, int, int, int]:
    """Return a `padding` parameter as left, top, right and bottom."""
    repeated = ((padding,) if isinstance(padding, int) else tuple(padding)) * 4
    return repeated[0], repeated[1], repeated[2], repeated[3]


@register("Pad")
class Pad(GeometricOp):
    """Pad by one number all round, by (left and right, top and bottom), or by four from the left.

    The order of four is left, top, right, bottom. The modes are those of `numpy.pad`.
    """

    padding: Padding
    fill: Fill = 0
    padding_mode: PaddingMode = "constant"

    def moves(self, height: int, width: int, rng: Rng) -> list[Move]:
        left, top, right, bottom = sides(self.padding)
        size = (height + top + bottom, width + left + right)
        return [Window(-top, -left, *size, self.fill, self.padding_mode)]
