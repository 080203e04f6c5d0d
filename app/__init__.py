"""Fast, exact image preprocessing. See `transforms`, `dataset` and `serialization`.

The functions here are what the `pixelmill` command runs.
"""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.2.0"
__all__ = ["check", "convert", "duplicates", "preview", "run", "scan", "show", "stats"]

if TYPE_CHECKING:
    from pixelmill.contact_sheet import preview
    from pixelmill.dataset_stats import stats
    from pixelmill.duplicate_groups import duplicates
    from pixelmill.exporting import run
    from pixelmill.pipelines import check, convert
    from pixelmill.scanning import scan
    from pixelmill.showing import show
else:
    _HOMES = {
        "check": "pipelines",
        "convert": "pipelines",
        "duplicates": "duplicate_groups",
        "preview": "contact_sheet",
        "run": "exporting",
        "scan": "scanning",
        "show": "showing",
        "stats": "dataset_stats",
    }

    def __getattr__(name: str) -> Any:
        # Imported on first use, so that `pixelmill --help` need not wait for NumPy.
        if name not in _HOMES:
            raise AttributeError(f"module 'pixelmill' has no attribute {name!r}")
        from pixelmill.transforms.core.signatures import hide_annotations

        function = getattr(importlib.import_module(f"pixelmill.{_HOMES[name]}"), name)
        hide_annotations(function)
        return function

    def __dir__() -> list[str]:
        return [*globals(), *__all__]
