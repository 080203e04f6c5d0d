"""Small arrays, made without freeing the GIL.

`np.zeros` and `np.arange` free it however little they do. With many threads, getting it back
takes far longer than they do, so the code that plans every batch uses these.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_NUMBERS = np.arange(512)


def zeros(rows: int, width: int, dtype: type[np.int64 | np.float64]) -> NDArray[Any]:
    """Return a table of zeros."""
    return np.ndarray((rows, width), dtype, bytearray(8 * rows * width))


def arange(count: int) -> NDArray[np.int64]:
    """Return the numbers below `count`."""
    return _NUMBERS[:count].copy() if count <= len(_NUMBERS) else np.arange(count)
