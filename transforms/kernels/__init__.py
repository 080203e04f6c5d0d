"""Compiled loops. Use them as `kernels.module.function`: a module is imported on first use.

numba's cache notices changes only to a kernel's own file, and to those that it names as `sources`.
"""

import importlib
import os
import threading
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any

# A kernel takes several arrays as a tuple, whose length is part of its type.
GROUP = 16

# A child forked while another thread imports numba or compiles would hang on numba's locks.
LOCK = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=LOCK.acquire,
        after_in_parent=LOCK.release,
        after_in_child=LOCK.release,
    )

# Compiling takes seconds, so a thread calls this between its steps. It raises to give up.
STOP_CHECK: ContextVar[Callable[[], None]] = ContextVar("STOP_CHECK", default=lambda: None)


def group(arrays: Sequence[Any]) -> tuple[Any, ...]:
    """Return up to `GROUP` arrays as a tuple of that length."""
    return (*arrays, *[arrays[0]] * (GROUP - len(arrays)))


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)
    with LOCK:
        return importlib.import_module(f"{__name__}.{name}")
