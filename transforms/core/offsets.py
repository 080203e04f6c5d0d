"""The offsets of a `Displace` as a formula, which saves writing 16 bytes for each pixel."""

from typing import Any

import numpy as np

from pixelmill.transforms.core.spec import Array
from pixelmill.transforms.kernels.nodes import FORMULA_HEAD


class OffsetFormula:
    """A shift `across` for each column and one `down` for each row, plus the bend of a lens.

    The bend is the way from `centre` times `k1 * r**2 + k2 * r**4`, where the radius r is measured
    in `units`. Pairs are x and y. NumPy sees the whole (H, W, 2) array, and kernels the `numbers`.
    """

    def __init__(
        self,
        across: Array,
        down: Array,
        centre: tuple[float, float] = (0, 0),
        units: tuple[float, float] = (1, 1),
        coefficients: tuple[float, float] = (0, 0),
    ) -> None:
        self.shape = len(down), len(across), 2
        self.numbers = np.zeros(FORMULA_HEAD + 2 * max(self.shape))
        self.numbers[:6] = *centre, *(1 / (unit * unit) for unit in units), *coefficients
        shifts = self.numbers[FORMULA_HEAD:].reshape(-1, 2)
        shifts[: len(across), 0], shifts[: len(down), 1] = across, down

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        (height, width, _), offsets = self.shape, np.empty(self.shape)
        centre_x, centre_y, weight_x, weight_y, k1, k2 = self.numbers[:6]
        shifts = self.numbers[FORMULA_HEAD:].reshape(-1, 2)
        x, y = np.arange(width) - centre_x, np.arange(height)[:, None] - centre_y
        square = x * x * weight_x + y * y * weight_y if k1 or k2 else 0
        gain = square * (k1 + k2 * square)
        offsets[..., 0], offsets[..., 1] = (
            x * gain + shifts[:width, 0],
            y * gain + shifts[:height, 1:],
        )
        return np.asarray(offsets, dtype)
