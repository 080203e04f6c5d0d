"""Mirroring."""

from pixelmill.transforms.core.moves import Flip, Move
from pixelmill.transforms.core.params import Probability
from pixelmill.transforms.core.rng import Rng
from pixelmill.transforms.core.rowwise import vectorized
from pixelmill.transforms.ops.bases.geometric import GeometricOp, Size
from pixelmill.transforms.ops.bases.operation import register


class _Mirror(GeometricOp):
    draws_arrays = True
    _works_on_tensors = True

    def output_size(self, height: int | None, width: int | None) -> Size:
        return height, width


@register("HorizontalFlip")
class HorizontalFlip(_Mirror):
    """Mirror left to right."""

    @vectorized
    def moves(self, height: int, width: int, rng: Rng) -> list[Move]:
        return [Flip(horizontal=True)]


@register("VerticalFlip")
class VerticalFlip(_Mirror):
    """Mirror top to bottom."""

    @vectorized
    def moves(self, height: int, width: int, rng: Rng) -> list[Move]:
        return [Flip(vertical=True)]


@register("RandomHorizontalFlip")
class RandomHorizontalFlip(_Mirror):
    """Mirror left to right with probability `p`.

    Masks, boxes and keypoints are mirrored with the image. For keypoints, give the pipeline its
    `flip_pairs`.

    Args:
        p: The chance that the op applies to a sample.

    Example:
        >>> image = np.zeros((50, 100, 3), np.uint8)
        >>> T.RandomHorizontalFlip(p=1)(image=image, boxes=[[10, 5, 30, 20]])["boxes"].tolist()
        [[70.0, 5.0, 90.0, 20.0]]
    """

    p: Probability = 0.5

    @vectorized
    def moves(self, height: int, width: int, rng: Rng) -> list[Move]:
        return [Flip(horizontal=rng.random() < self.p)]


@register("RandomVerticalFlip")
class RandomVerticalFlip(_Mirror):
    """Mirror top to bottom with probability `p`.

    Args:
        p: The chance that the op applies to a sample.
    """

    p: Probability = 0.5

    @vectorized
    def moves(self, height: int, width: int, rng: Rng) -> list[Move]:
        return [Flip(vertical=rng.random() < self.p)]
