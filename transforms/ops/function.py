"""A user's function as an op."""

from collections.abc import Callable
from typing import Any

from pixelmill.transforms.operation import Operation, register
from pixelmill.transforms.rng import Rng


@register("Lambda")
class Lambda(Operation):
    """Call `fn` on each image. It cannot be saved: to save a function, register an op for it."""

    fn: Callable[[Any], Any]

    exempt_from = ("json", "pickle")

    def apply(self, image: Any, rng: Rng) -> Any:
        return self.fn(image)
