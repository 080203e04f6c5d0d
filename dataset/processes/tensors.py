"""Pickles tensors as arrays. torch's own pickles copy them twice, and fail for `uint16`."""

import sys
from typing import Any


def is_plain(value: Any) -> bool:
    """Say whether a value is a tensor that is nothing but numbers in the CPU's memory."""
    torch = sys.modules.get("torch")
    if torch is None or type(value) is not getattr(torch, "Tensor", None):
        return False
    has_more = value.requires_grad or value.is_quantized or value.is_nested or vars(value)
    return value.is_cpu and value.layout == torch.strided and not (has_more or value.is_complex())


def reduce(tensor: Any) -> tuple[Any, ...]:
    """Reduce a plain tensor to integers of its own width, as NumPy lacks some dtypes."""
    integer = getattr(sys.modules["torch"], f"int{8 * tensor.element_size()}")
    return _tensor, (tensor.resolve_neg().view(integer).numpy(), tensor.dtype)


def _tensor(array: Any, dtype: Any) -> Any:
    import torch

    return torch.from_numpy(array).view(dtype)
