"""Optional dependencies."""

import importlib
import sys
from typing import Any

from pixelmill.transforms.core.errors import PixelmillError


class MissingExtraError(PixelmillError, ImportError):
    """A feature needs a library that is not installed."""


def require(module: str, extra: str, feature: str) -> Any:
    """Import `module`, or raise an error that says which extra `feature` needs."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"{feature} needs {module}, which cannot be imported ({error}). "
            f"Install pixelmill with its {extra!r} extra: pip install '.[{extra}]'"
        ) from error


def is_instance(value: Any, module: str, name: str) -> bool:
    """Say whether `value` is of another library's class, without importing that library."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))
