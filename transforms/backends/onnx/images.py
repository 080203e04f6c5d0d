"""The image that a graph will be given."""

from typing import Any

import numpy as np

from pixelmill.transforms.backends.onnx import operators as op
from pixelmill.transforms.backends.onnx.lowering import check
from pixelmill.transforms.core.rowwise import PerRow
from pixelmill.transforms.core.spec import Spec
from pixelmill.transforms.core.symbols import Symbol
from pixelmill.transforms.program.images import BYTE, Images
from pixelmill.transforms.program.instructions import Given, Node


class GraphImages(Images):
    """One HWC image of bytes whose pixels and size are symbols. It takes only exact work."""

    def __init__(self, pixels: Symbol, height: PerRow, width: PerRow, channels: int) -> None:
        source = Node(Given(pixels), (), 1, 1, height, width, channels, BYTE)
        super().__init__(source, "HWC")

    @classmethod
    def of_ones(cls, shape: tuple[PerRow, ...], dtype: np.dtype[Any]) -> "GraphImages":
        """Return a mask that is 1 everywhere. Any axes before its last two have length 1."""
        size = shape[-2:]
        ones = cls(op.spread(np.zeros(1, BYTE), [*size, 1]), size[0], size[1], 1)
        ones.layout, ones.frames = "HW", shape[:-2]
        ones.look_up(np.ones((1, 1, 256), dtype))
        return ones

    def spec(self, row: int = 0) -> Spec:
        shape = [None if type(size) is Symbol else size for size in self.shape]
        return Spec(shape, self.dtype, self.layout)

    def _append(self, instruction: Any, where: PerRow) -> None:
        super()._append(instruction, where)
        check(self.program[-1])
