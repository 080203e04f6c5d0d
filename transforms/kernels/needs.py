"""Tells Python which part of a file a row needs, by the executor's own first pass."""

import numpy as np
from numpy.typing import NDArray

from pixelmill.transforms.kernels.executor.cropping import NO_ROOM, crop
from pixelmill.transforms.kernels.executor.steps import new_work, nth_step, reserve
from pixelmill.transforms.kernels.jit import INT, int64, kernel, reads, writes


@kernel(reads(np.float64, 2), *[INT] * 3, writes(np.int64, 1), nogil=False)
def of_unread_file(
    nodes: NDArray[np.float64], first: int, rows: int, columns: int, box: NDArray[np.int64]
) -> None:
    """Write the top, bottom, left and right of what is needed of the file that `run` asked for.

    The row's outputs are `rows` apart from node `first`. Of a file that no output shows, it is
    the first pixel.
    """
    work = new_work()
    reserve(work, columns + 32)
    while crop(work, int64(nodes.ctypes.data), first, rows, columns, int64(0)) == NO_ROOM:
        reserve(work, 4 * work.capacity)
    step = nth_step(work, work.count - 1)
    y0, y1, x0, x1 = step.need
    if not step.readers:
        y1 = x1 = 1
    box[0], box[1], box[2], box[3] = y0, y1, x0, x1
