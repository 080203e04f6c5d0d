"""Fills more rectangles than a program should have instructions."""

from typing import Any

from numpy import int64, uint8
from numpy.typing import NDArray

from pixelmill.transforms.kernels.jit import kernel, reads, writes


@kernel(reads(int64, 2), reads(uint8, 1), writes(uint8, 2))
def fill(holes: NDArray[Any], blank: NDArray[Any], rows: NDArray[Any]) -> None:
    """Copy the start of the row `blank` into each hole: top, bottom, first byte and end."""
    for hole in holes:
        for y in range(hole[0], hole[1]):
            run = rows[y, hole[2] : hole[3]]
            for x in range(len(run)):
                run[x] = blank[x]
