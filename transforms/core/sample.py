"""`Sample`: the dict that a dataset hands out, which prints as a summary."""

from collections import OrderedDict
from collections.abc import Mapping
from operator import index
from typing import Any, SupportsIndex

import numpy as np

_MOST_NUMBERS, _MOST_ITEMS, _MOST_LETTERS, _MOST_BYTES, _DEEPEST = 8, 3, 120, 40, 3


class Sample(dict[str, Any]):
    """A dict of columns that prints shapes in place of pixels. `dict(sample)` prints everything."""

    __slots__ = ()

    def __repr__(self) -> str:
        return "{" + ",\n ".join(f"{name!r}: {_short(value)}" for name, value in self.items()) + "}"

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        # Copies and pickles are ordinary dicts, which load without pixelmill. `torch.save` writes
        # protocol 2, and `torch.load` will call OrderedDict but not dict.
        return OrderedDict if index(protocol) == 2 else dict, (), None, None, iter(self.items())


def _short(value: Any, depth: int = 0) -> str:
    """Return a small value as it is typed, and a description of a large one."""
    if isinstance(value, bytes | bytearray) and len(value) > _MOST_BYTES:
        return f"<{len(value):,} bytes>"
    if isinstance(value, str):
        return repr(value[:_MOST_LETTERS]) + "..." * (len(value) > _MOST_LETTERS)
    if hasattr(value, "shape") and hasattr(value, "dtype") and not isinstance(value, np.generic):
        return _array(value)
    if isinstance(value, list | tuple | Mapping):
        return _items(value, depth + 1) if depth < _DEEPEST else "..."
    text = " ".join(repr(value).split())
    return text if len(text) <= _MOST_LETTERS else f"<{type(value).__name__}>"


def _array(array: Any) -> str:
    head = f"{array.dtype} {tuple(array.shape)}"
    if not isinstance(array, np.ndarray):  # to read a tensor would be to wait for its device
        return f"<{head} on {array.device}>" if hasattr(array, "device") else f"<{head}>"
    if array.dtype.kind not in "buif" or not array.size:
        return f"<{head}>"
    if array.size > _MOST_NUMBERS:
        return f"<{head} in {array.min():.6g}..{array.max():.6g}>"
    numbers = np.array2string(array, precision=4, separator=", ", suppress_small=True)
    return f"<{head} {' '.join(numbers.split()).replace('[ ', '[')}>"


def _items(value: Any, depth: int) -> str:
    if isinstance(value, Mapping):
        most, ends = _MOST_NUMBERS, "{}"
        shown = [f"{key!r}: {_short(value[key], depth)}" for key in list(value)[:most]]
    else:
        are_numbers = all(isinstance(item, int | float) for item in value[:_MOST_NUMBERS])
        most = _MOST_NUMBERS if are_numbers else _MOST_ITEMS
        ends = "[]" if isinstance(value, list) else "()"
        shown = [_short(item, depth) for item in value[:most]]
    rest = [f"... {len(value):,} in all"] * (len(value) > most)
    return f"{ends[0]}{', '.join(shown + rest)}{ends[1]}"
