"""Exports."""

from pixelmill.dataset.adapters import to_ray, to_torch

__all__ = ["to_ray", "to_torch"]
