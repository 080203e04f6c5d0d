"""Compiled loops. Use them as `kernels.module.function`: a module is imported on first use.

numba's cache notices changes only to a kernel's own file, so no module here imports another.
"""

import importlib
import os
import threading
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pixelmill.transforms.kernels import paint as paint
    from pixelmill.transforms.kernels import resize as resize

# A child forked while another thread imports numba or compiles would hang on numba's locks.
LOCK = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=LOCK.acquire,
        after_in_parent=LOCK.release,
        after_in_child=lambda: LOCK._at_fork_reinit(),  # type: ignore[attr-defined]
    )

if not TYPE_CHECKING:

    def __getattr__(name: str) -> ModuleType:
        if name.startswith("_"):
            raise AttributeError(name)
        with LOCK:
            return importlib.import_module(f"{__name__}.{name}")
