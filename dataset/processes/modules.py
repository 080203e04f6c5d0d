"""Finds the modules that a worker must not import. Their code is sent, like that of `__main__`."""

import os
import sys
import traceback
from contextlib import ExitStack
from types import ModuleType

import cloudpickle


class Modules(ExitStack):
    """Has cloudpickle send the code of such modules, until the end of a `with` block."""

    def __init__(self) -> None:
        super().__init__()
        registered = cloudpickle.list_registry_pickle_by_value()
        self._is_sent = dict.fromkeys(["__main__", *registered], True)
        # Every worker has ours, though in an editable install an import first finds a stand-in.
        self._is_sent.setdefault("pixelmill", False)
        # To import one of these would start its loader again, in each worker and without end.
        self._running = {
            frame.f_globals.get("__name__")
            for frame, _ in traceback.walk_stack(sys._getframe())
            if frame.f_code.co_name == "<module>"
        }

    def meet(self, name: str) -> bool:
        """Decide on a module before something of it is pickled. Return whether its code is sent."""
        if name not in self._is_sent:
            package, module = name.rpartition(".")[0], sys.modules.get(name)
            is_lost = self.meet(package) if package else _is_lost(name)
            self._is_sent[name] = is_lost or name in self._running
            if self._is_sent[name] and isinstance(module, ModuleType):
                cloudpickle.register_pickle_by_value(module)
                self.callback(cloudpickle.unregister_pickle_by_value, module)
        return self._is_sent[name]


def _is_lost(name: str) -> bool:
    """Say whether an import would no longer find a module, as after a change of directory."""
    loaded = getattr(sys.modules.get(name), "__spec__", None)
    if loaded is None or not (loaded.origin or ".py").endswith(".py"):
        return False
    finders = (finder for finder in sys.meta_path if hasattr(finder, "find_spec"))
    found = next(filter(None, (finder.find_spec(name, None) for finder in finders)), None)
    return not found or len({os.path.realpath(spec.origin or "") for spec in (found, loaded)}) > 1


def search_path() -> list[str]:
    """Return `sys.path`, with each relative folder where imports found it before any `chdir`."""
    return [str(getattr(sys.path_importer_cache.get(entry), "path", entry)) for entry in sys.path]
