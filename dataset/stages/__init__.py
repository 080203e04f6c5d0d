"""The stages. Importing them registers them, which is how `Dataset`'s methods find them."""

from pixelmill.dataset.stages import batch, map, order

__all__ = ["batch", "map", "order"]
