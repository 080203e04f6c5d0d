"""Reads the pickles of CIFAR's Python edition. Nothing that a file names is imported or called."""

import io
import pickle
from typing import Any

import numpy as np

from pixelmill.transforms.errors import DataError, brief

_NUMPY = ("_reconstruct", "_frombuffer", "ndarray", "dtype", "scalar")


class _Record:
    """Stands in for a NumPy object, and only notes what it was to be made of."""

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments
        self.state: Any = None

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy" and name in _NUMPY:
            return _Record
        if (module, name) == ("_codecs", "encode"):  # how Python 3 writes bytes for Python 2
            return lambda text, _: text.encode("latin1")
        wanted = brief(f"{module}.{name}")
        raise pickle.UnpicklingError(f"it asks to run {wanted}, and only plain data is read")


def load_plain(data: bytes, path: str) -> dict[str, Any]:
    """Return a pickled dict of text, whole numbers, and flat lists and arrays of them."""
    try:
        found = _Unpickler(io.BytesIO(data), encoding="bytes").load()
        return {_item(key): _value(value) for key, value in found.items()}
    except Exception as error:  # on damaged files, pickle raises nearly anything
        raise DataError(f"cannot read the pickle: {error}", path=path) from error


def _value(value: Any) -> Any:
    return [_item(item) for item in value] if isinstance(value, list) else _item(value)


def _item(value: Any) -> Any:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, str | int | float):
        return value
    if not isinstance(value, _Record):
        raise TypeError(f"it holds a {type(value).__name__} where plain data belongs")
    if value.state:
        _, shape, dtype, fortran, data = value.state
    elif len(value.arguments) == 2:
        (dtype, data), shape, fortran = value.arguments, (), False
    else:
        data, dtype, shape, order = value.arguments[:4]
        fortran = order == "F"
    code = _item(dtype.state[1]) + _item(dtype.arguments[0])
    if code[1:] not in ("u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8"):
        raise TypeError(f"it holds an array of {brief(code)}, not of whole numbers")
    return np.frombuffer(data, code).reshape(shape, order="F" if fortran else "C")
