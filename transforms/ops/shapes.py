"""Changing the axes of arrays."""

import math
from functools import cached_property
from typing import Annotated, Any

from pixelmill.transforms.bases.columns import ColumnOp
from pixelmill.transforms.errors import SpecError
from pixelmill.transforms.operation import register
from pixelmill.transforms.params import Between, Rule, Some
from pixelmill.transforms.spec import Spec
from pixelmill.transforms.view import Array

_Size = Annotated[int, Rule(lambda size: size > 0 or size == -1, "above 0, or -1")]


@register("Reshape")
class Reshape(ColumnOp):
    """Give the same values another `shape`, in which one -1 stands for what is left over."""

    shape: Some[_Size]

    def validate(self) -> None:
        if self.shape.count(-1) > 1:
            self._refuse("shape", "sizes of which at most one is -1")

    def output_spec(self, spec: Spec) -> Spec:
        spec.require_numbers()
        given, rest = abs(math.prod(self.shape)), None
        if spec.shape is not None and None not in spec.shape:
            rest, spare = divmod(math.prod(size or 0 for size in spec.shape), given)
            if spare or (rest != 1 and -1 not in self.shape):
                raise SpecError(f"cannot give {spec} the shape {self.shape}")
        return spec.replace(shape=[rest if n < 0 else n for n in self.shape], layout=None)

    def compute(self, *arrays: Array) -> Array:
        return arrays[0].reshape(self.shape).copy()


@register("Unstack")
class Unstack(ColumnOp):
    """Give one result for each of the `count` entries on the first axis, as of `FiveCrop`."""

    count: Annotated[int, Between(2, 65536)]

    @cached_property
    def suffixes(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(map(str, range(1, self.count)))

    def output_spec(self, spec: Spec) -> Any:
        spec.require_numbers()
        if spec.shape is None:
            return (spec,) * self.count
        if not spec.shape or spec.shape[0] not in (None, self.count):
            raise SpecError(f"needs a first axis of {self.count}; got {spec}")
        layout = spec.layout if len(spec.shape) > len(spec.layout or "") else None
        return (spec.replace(shape=spec.shape[1:], layout=layout),) * self.count

    def compute(self, *arrays: Array) -> tuple[Array, ...]:
        return tuple(entry.copy() for entry in arrays[0])
