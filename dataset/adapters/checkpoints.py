"""Puts the states of an accelerator's loaders into its checkpoints."""

import weakref
from collections.abc import Mapping, Sequence
from typing import Any

from pixelmill.dataset.adapters.accelerate_loader import AccelerateLoader


class _Loaders:
    """The loaders that are still in use, in the order in which they were made.

    Accelerate refuses a checkpoint with another number of registered objects. As one object, they
    allow a validation loader that is made anew in each epoch.
    """

    def __init__(self) -> None:
        self._references: list[weakref.ref[AccelerateLoader]] = []

    def add(self, loader: AccelerateLoader) -> None:
        self._references = [weakref.ref(one) for one in (*self._living(), loader)]

    def _living(self) -> list[AccelerateLoader]:
        return [one for reference in self._references if (one := reference()) is not None]

    def state_dict(self) -> dict[str, Any]:
        return {"loaders": [loader.state_dict() for loader in self._living()]}

    def load_state_dict(self, state: Mapping[str, Sequence[Mapping[str, Any]]]) -> None:
        for loader, saved in zip(self._living(), state["loaders"], strict=False):
            restore(loader, saved)


_BY_ACCELERATOR: weakref.WeakKeyDictionary[Any, _Loaders] = weakref.WeakKeyDictionary()


def register(loader: AccelerateLoader) -> None:
    """Have `save_state` and `load_state` of the loader's accelerator include it."""
    accelerator = loader.accelerator
    if accelerator not in _BY_ACCELERATOR:
        _BY_ACCELERATOR[accelerator] = _Loaders()
        accelerator.register_for_checkpointing(_BY_ACCELERATOR[accelerator])
    _BY_ACCELERATOR[accelerator].add(loader)


def restore(loader: AccelerateLoader, state: Mapping[str, Any]) -> None:
    """Load a state. One from between two epochs also fits data that has changed since."""
    if not (state["position"] or state.get("start")):
        start = {"epoch": state["epoch"], "position": 0, "seed": state["seed"]}
        state = start | {"data": loader.state_dict()["data"]}
    loader.load_state_dict(state)
