"""Compiled loops. Use them as `kernels.module.function`: a module is imported on first use.

numba's cache notices changes only to a kernel's own file, so no module here imports another.
"""

import importlib
import os
import threading
from typing import Any

# A child forked while another thread imports numba or compiles would hang on numba's locks.
LOCK = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=LOCK.acquire,
        after_in_parent=LOCK.release,
        after_in_child=LOCK.release,
    )


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)
    with LOCK:
        return importlib.import_module(f"{__name__}.{name}")
