"""Moves and clips a sample's few boxes in one call, where NumPy would take dozens.

These keep the GIL: they end sooner than it could be handed over.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixelmill.transforms.kernels.jit import FLOAT, kernel, reads, writes


@kernel(reads(np.float64, 2), nogil=False)
def first_unsound(boxes: NDArray[Any]) -> int:
    """Return the first row that is not finite corners in rising order, or -1."""
    for row in range(len(boxes)):
        x0, y0, x1, y1 = boxes[row]
        if not (-np.inf < x0 <= x1 < np.inf and -np.inf < y0 <= y1 < np.inf):
            return row
    return -1


@kernel(writes(np.float64, 2), writes(np.float64, 1), *[FLOAT] * 6, nogil=False)
def move_and_clip(
    boxes: NDArray[Any],
    spared: NDArray[Any],
    scale_x: float,
    scale_y: float,
    shift_x: float,
    shift_y: float,
    height: float,
    width: float,
) -> None:
    """Scale, shift and clip `boxes`, and multiply `spared` by the share of each that is left."""
    for row in range(len(boxes)):
        for axis, scale, shift, size in (
            (0, scale_x, shift_x, width),
            (1, scale_y, shift_y, height),
        ):
            a, b = boxes[row, axis] * scale + shift, boxes[row, axis + 2] * scale + shift
            low, high = min(max(min(a, b), 0.0), size), min(max(a, b, 0.0), size)
            boxes[row, axis], boxes[row, axis + 2] = low, high
            # Sides too short for float32 to hold are what rounding leaves of a box on the edge.
            spared[row] *= (high - low) / abs(b - a) if high - low > 3e-7 * high else 0.0
