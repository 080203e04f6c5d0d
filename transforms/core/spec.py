"""What is known about a column before any data flows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from pixelmill.transforms.core.config import Config
from pixelmill.transforms.core.errors import SpecError
from pixelmill.transforms.core.params import Count, DType, Interval, Parsed, argument, convert
from pixelmill.transforms.core.pickling import pickle_as

Array = NDArray[Any]
Layout = Literal["HW", "HWC", "CHW"]


class _DTypeName(str):
    """A dtype's name that, like a NumPy dtype, also equals its type: `spec.dtype == np.uint8`."""

    __slots__ = ()
    __hash__ = str.__hash__

    def __eq__(self, other: object) -> bool:
        if isinstance(other, type):
            return bool(np.dtype(self) == other)
        return str.__eq__(self, other)

    def __ne__(self, other: object) -> bool:
        return not self == other


pickle_as("dtype", _DTypeName)


def _spec_dtype(value: Any) -> Any:
    if value is None or type(value) is _DTypeName:
        return value
    if isinstance(value, str) and value in ("encoded", "text"):
        return value
    is_text = value is str or value is np.str_ or getattr(value, "kind", None) in ("U", "S", "T")
    return "text" if is_text else _DTypeName(convert(value, DType))


def _agreed(a: Any, b: Any) -> Any:
    return a if a == b else None


@dataclass(frozen=True)
class Spec(Config):
    """The shape, dtype, layout and value range of a column. `None` is an unknown size or fact.

    Args:
        shape: The size of each axis.
        dtype: A numeric dtype, "encoded" for an image file, or "text" for strings.
        layout: "HW", "HWC" or "CHW". It names the last axes, and any before them count frames.
            Without one, image ops take two axes as HW, and more as HWC.
        range: The lowest and the highest value that there can be.
    """

    shape: Sequence[Count | None] | None
    dtype: Annotated[Any, Parsed(_spec_dtype, "a numeric dtype, 'encoded', 'text' or None")]
    layout: Layout | None = None
    range: Interval[float] | None = None

    def validate(self) -> None:
        if self.layout and self.shape is not None and len(self.shape) < len(self.layout):
            self._refuse("shape", f"at least {len(self.layout)} sizes for {self.layout}")

    @classmethod
    def of(cls, array: Array | np.generic, layout: Layout | None = None) -> Self:
        """Describe an array.

        Args:
            array: A NumPy array or scalar.
            layout: "HW", "HWC" or "CHW", if it is an image.
        """
        kind = array.dtype.kind
        if kind in "buif":
            return cls(array.shape, array.dtype, layout)
        return cls(array.shape, "text" if kind in "UST" else None, layout)

    @property
    def height(self) -> int | None:
        """The height of an image."""
        return self._sizes()["H"]

    @property
    def width(self) -> int | None:
        """The width of an image."""
        return self._sizes()["W"]

    @property
    def channels(self) -> int | None:
        """The number of channels of an image."""
        return self._sizes().get("C", 1)

    def replace(self, **facts: Any) -> Self:
        """Return a copy with some facts changed.

        Args:
            **facts: New values of `shape`, `dtype`, `layout`, `range`, `height`, `width` or
                `channels`.
        """
        sizes = {key: facts.pop(key) for key in ("height", "width", "channels") if key in facts}
        if sizes or ("layout" in facts and "shape" not in facts and self.layout):
            merged = {"C": 1, **self._sizes(), **{key[0].upper(): n for key, n in sizes.items()}}
            before = self.as_image()
            layout = facts.get("layout") or before.layout or "HWC"
            facts["layout"] = layout = "HWC" if layout == "HW" and merged["C"] != 1 else layout
            frames = tuple(before.shape or ())[: -len(before.layout or "")]
            facts["shape"] = (*frames, *(merged[axis] for axis in layout))
        return replace(self, **facts)

    def as_image(self, layout: Layout = "HWC") -> Self:
        """Return this as the spec of an image, or raise `SpecError` if it cannot be one.

        Args:
            layout: The layout to assume if the spec has none.
        """
        self.require_numbers()
        shape = self.shape if self.shape is not None else (None,) * len(self.layout or layout)
        if len(shape) < 2:
            raise SpecError(f"needs an image, with two axes or more; got shape {shape}")
        if 0 in shape:
            raise SpecError(f"needs an image with pixels in it; got shape {shape}")
        return replace(self, shape=shape, layout=self.layout or (layout if shape[2:] else "HW"))

    def require_numbers(self) -> None:
        """Raise `SpecError` unless this can be an array of numbers."""
        if self.dtype == "encoded":
            raise SpecError("needs pixels, but gets an encoded file. Put Decode() before it.")
        if self.dtype == "text":
            raise SpecError(
                "needs numbers, but gets text. To read a file, pass a pathlib.Path to Decode()."
            )

    def _sizes(self) -> dict[str, int | None]:
        image = self if self.layout and self.shape else self.as_image()
        return dict(zip(reversed(image.layout or ""), reversed(image.shape or ()), strict=False))

    def __str__(self) -> str:
        if self.dtype == "encoded":
            return "encoded file"
        sizes = ("?" if size is None else str(size) for size in self.shape or ())
        shape = "any shape" if self.shape is None else f"({', '.join(sizes)})"
        bounds = f"in {self.range[0]:.4g}..{self.range[1]:.4g}" if self.range else None
        return " ".join(filter(None, [self.dtype or "any dtype,", shape, self.layout, bounds]))


Shape = Sequence[int | None]


def broadcast_shapes(a: Shape, b: Shape) -> tuple[int | None, ...]:
    """Return the shape that two shapes broadcast to, as in NumPy. `None` is an unknown size.

    Shapes are aligned at the right, and a size of 1 stretches. A clash is a `SpecError`.

    Args:
        a: One shape.
        b: The other.
    """
    a = argument("broadcast_shapes", "a", a, Sequence[Count | None])
    b = argument("broadcast_shapes", "b", b, Sequence[Count | None])
    sizes = []
    for pair in zip_longest(reversed(a), reversed(b), fillvalue=1):
        fixed = set(pair) - {1, None}
        if len(fixed) > 1:
            raise SpecError(
                f"the shapes {a} and {b} do not broadcast: counted from the right, sizes must be "
                f"equal or 1, but {pair[0]} meets {pair[1]}"
            )
        otherwise = None if None in pair else 1
        sizes.append(fixed.pop() if fixed else otherwise)
    return tuple(reversed(sizes))


UNKNOWN = Spec(None, None)
ENCODED = Spec(None, "encoded")


def either_spec(spec: Spec, other: Spec) -> Spec:
    """Return what is known of a column that has `spec` or `other`."""
    if {spec.layout, other.layout} == {"HWC", "CHW"}:
        raise SpecError("gives HWC or CHW, by chance. Change the layout outside it.")
    shape = bounds = None
    if spec.shape is not None and other.shape is not None:
        pairs = zip(spec.shape, other.shape, strict=False)
        shape = [_agreed(*pair) for pair in pairs]
        shape = shape if len(spec.shape) == len(other.shape) else None
    if spec.range and other.range:
        bounds = min(spec.range[0], other.range[0]), max(spec.range[1], other.range[1])
    dtype, layout = _agreed(spec.dtype, other.dtype), _agreed(spec.layout, other.layout)
    return Spec(shape, dtype, layout, bounds)
