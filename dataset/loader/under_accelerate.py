"""What Accelerate is doing in this process, found without importing it."""

import sys
from typing import Any

from pixelmill.transforms.core.errors import warn


def _state_module() -> Any:
    """Return `accelerate.state`, if an `Accelerator` has been made."""
    module = sys.modules.get("accelerate.state")
    return module if module and module.is_initialized() else None


def active_accelerate_loader() -> Any:
    """Return the loader that Accelerate takes to be running, if there is one."""
    state = _state_module()
    return state and state.GradientState().active_dataloader


def warn_if_unknown_to_accelerate(loader: object) -> None:
    """Warn of a `Loader` whose end Accelerate needs to know of, and will not."""
    if not (state := _state_module()):
        return
    gradients = state.GradientState()
    is_known = any(getattr(one, "loader", 0) is loader for one in gradients.dataloader_references)
    if not is_known and (state.PartialState().num_processes > 1 or gradients.num_steps > 1):
        warn(
            "Loader: Accelerate does not know this loader, even after prepare(). An epoch's last "
            "batches are then not synchronised under gradient accumulation, and "
            "gather_for_metrics counts padded samples. Use ds.to_accelerate(loader, accelerator), "
            "or with a Trainer ds.feed_trainer(trainer)."
        )
