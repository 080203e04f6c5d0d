"""What a process keeps in memory of the files of columns that it reads, within a bound."""

import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

Value = TypeVar("Value")

MOST_BYTES = 512 << 20
# What an entry takes beyond the `nbytes` that it declares.
_OVERHEAD = 1024
_GROUPS_AT_ONCE = 16


class _Memory:
    def __init__(self) -> None:
        self.values: OrderedDict[Hashable, Any] = OrderedDict()
        self.size = 0
        self.unlock()

    def unlock(self) -> None:
        self.lock = threading.Lock()
        self.making: dict[Hashable, threading.Lock] = {}
        self.turns = threading.Semaphore(_GROUPS_AT_ONCE)


_memory = _Memory()
os.register_at_fork(after_in_child=_memory.unlock)


def held(key: Hashable, make: Callable[..., Value], *arguments: Any) -> Value:
    """Return `make(*arguments)`, which one thread makes for a key. The oldest values make room."""
    value: Value = _memory.values.get(key, _memory)
    if value is not _memory:
        return value
    with _memory.making.setdefault(key, threading.Lock()):
        try:
            if (value := _memory.values.get(key, _memory)) is _memory:
                _add(key, value := make(*arguments))
        finally:
            _memory.making.pop(key, None)
    return value


def turn() -> threading.Semaphore:
    """Return what to hold while a whole row group is in memory. Hundreds of threads read ahead."""
    return _memory.turns


def forget() -> None:
    """Drop all that is held."""
    with _memory.lock:
        _memory.values.clear()
        _memory.size = 0


def _add(key: Hashable, value: Any) -> None:
    with _memory.lock:
        if key not in _memory.values:
            _memory.size += _size(value)
            while _memory.size > MOST_BYTES and _memory.values:
                _memory.size -= _size(_memory.values.popitem(last=False)[1])
            _memory.values[key] = value


def _size(value: Any) -> int:
    return _OVERHEAD + int(getattr(value, "nbytes", 0))
