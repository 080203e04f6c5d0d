"""Finds the dataset in what reads one, without importing torch."""

from typing import Any

from pixelmill.dataset.loader.loader import Loader, dataset_of, options_of
from pixelmill.transforms.core.extras import is_instance


def unwrapped(value: Any) -> tuple[Any, dict[str, Any]]:
    """Return the dataset of a loader or an adapter, and the options of `Loader` that it has.

    Anything else is returned as it is, with no options.
    """
    if isinstance(value, Loader):
        return dataset_of(value), options_of(value)
    if is_instance(value, f"{__package__}.accelerate_loader", "AccelerateLoader"):
        return dataset_of(value.loader), options_of(value.loader) | {"on_error": value.on_error}
    if is_instance(value, f"{__package__}.torch_dataset", "TorchDataset"):
        from pixelmill.dataset.adapters.torch_dataset import unwrap

        data, seed = unwrap(value)
        return data, {"seed": seed}
    return value, {}
