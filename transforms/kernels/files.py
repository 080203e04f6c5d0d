"""Reads several files through the C library, so that the GIL is given up once for them all."""

from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from pixelmill.transforms.kernels.jit import INT, kernel, reads, writes

Bytes = NDArray[np.uint8]

_C_INT, _ADDRESS = types.int32, types.uintp
_open: Any = types.ExternalFunction("open", _C_INT(_ADDRESS, _C_INT))
_lseek: Any = types.ExternalFunction("lseek", INT(_C_INT, INT, _C_INT))
_pread: Any = types.ExternalFunction("pread", INT(_C_INT, _ADDRESS, INT, INT))
_close: Any = types.ExternalFunction("close", _C_INT(_C_INT))
_SEEK_END = 2


@kernel(reads(np.uint8, 1), INT, writes(np.uint8, 1), writes(np.int64, 1), _nrt=False)
def read(paths: Bytes, flags: int, room: Bytes, sizes: NDArray[np.int64]) -> int:
    """Read files into `room`, one after the other, and return how many fit. A NUL ends each path.

    A file that cannot be read whole gets a size of 0.
    """
    start = used = 0
    for i in range(len(sizes)):
        descriptor = _open(paths[start:].ctypes.data, flags)
        size = max(_lseek(descriptor, 0, _SEEK_END), 0)
        fits = size < len(room) - used
        # One byte more shows whether the file has grown.
        whole = fits and _pread(descriptor, room[used:].ctypes.data, size + 1, 0) == size
        _close(descriptor)
        if not fits:
            return i
        sizes[i] = size if whole else 0
        used += sizes[i]
        while paths[start]:
            start += 1
        start += 1
    return len(sizes)
