"""Ops that change how an image looks, and leave every pixel in its place."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from pixelmill.transforms.backends import cpu
from pixelmill.transforms.core.cached import cached_property
from pixelmill.transforms.core.errors import SpecError
from pixelmill.transforms.core.rng import Rng, twin
from pixelmill.transforms.core.rowwise import PerRow, any_row
from pixelmill.transforms.core.spec import Array, Spec
from pixelmill.transforms.engine.batch import Batch
from pixelmill.transforms.ops.bases.operation import Operation, is_ours
from pixelmill.transforms.ops.bases.value import ValueOp, ramp_of
from pixelmill.transforms.pixels.levels import require_unit, white
from pixelmill.transforms.program.images import BYTE, Images
from pixelmill.transforms.program.instructions import Call, Remix, Table

BYTES = ("uint8",)
FLOATS = ("float16", "float32", "float64")
LEVELS = (*BYTES, "uint16", *FLOATS)


class Photometric(Operation):
    """What such ops share: they declare the images they take, and refuse others with the reason."""

    # Left empty, these allow any.
    _dtypes: ClassVar[tuple[str, ...]] = LEVELS
    _channels: ClassVar[tuple[int, ...]] = ()
    # Whether values must lie between black and white, as the op's results then do.
    _needs_white: ClassVar[bool] = True

    def output_spec(self, spec: Spec) -> Spec:
        spec = spec.as_image(self._bare_layout)
        self._require(spec.channels, spec.dtype and np.dtype(spec.dtype))
        return self._with_range(spec)

    def _with_range(self, spec: Spec) -> Spec:
        if not self._needs_white or spec.dtype is None:
            return spec
        if spec.dtype not in FLOATS:
            return spec.replace(range=spec.range and (0, white(spec.dtype)))
        require_unit(spec)
        return spec.replace(range=(0, 1))

    def _require(self, channels: int | None, dtype: np.dtype[Any] | None) -> None:
        """Raise `SpecError` unless the op takes such an image. `None` is an unknown fact."""
        if self._dtypes and dtype is not None and dtype not in self._dtypes:
            cure = "Convert them first, with ToDtype(..., scale=True)."
            if not set(self._dtypes) & set(FLOATS):
                cure = "Put it before ToTensor() or Normalize(), or after ToDtype('uint8', True)."
            raise SpecError(f"works on {_either(self._dtypes)} values, but gets {dtype}. {cure}")
        if self._channels and channels and channels not in self._channels:
            raise SpecError(
                f"works on images of {_either(self._channels)} channels, but gets {channels}. "
                f"Decode() gives three. An array of unknown layout is read as {self._bare_layout}."
            )

    def _images(self, batch: Batch, name: str) -> Images:
        images = batch.images(name, self._bare_layout)
        self._require(images.channels, images.dtype)
        return images


class ToneOp(Photometric, ValueOp):
    """A `ValueOp` that keeps the dtype, and takes its values to run from black to white."""

    def output_spec(self, spec: Spec) -> Spec:
        image = super().output_spec(spec)
        # Unless channels matter, the layout of a bare array is left for a later op to state.
        return image if self._channels else spec.replace(range=image.range)

    def _images(self, batch: Batch, name: str) -> Images:
        images = batch.images(name) if self._channels else batch.peek(name)
        self._require(images.channels, images.dtype)
        return images

    def _accept(self, images: Images) -> None:
        """Do nothing: `_images` has checked, at less cost than `infer`."""


class ImageOp(Photometric):
    """An op on whole pixels. Write `apply`; layouts, frames and refusals follow.

    If the executor can do the same to bytes, write `_instructions` too.
    """

    def apply(self, image: Array, rng: Rng) -> Array:
        """Return the result for one C-contiguous HWC image, without writing to it."""
        raise NotImplementedError(f"{self.name} must define apply(self, image, rng)")

    def _instructions(self, images: Images, rng: Rng) -> Sequence[Any] | None:
        """Return per-row instructions for bytes, or draw nothing and return None for `apply`."""
        return None

    def _remix(self, images: Images) -> Remix | None:
        """Return what `apply` does, if it only picks channels or makes grey of them."""
        return None

    def _channels_after(self, channels: int) -> int:
        return channels

    @cached_property
    def needs_pixels(self) -> bool:  # type: ignore[override]
        # Only running a user's own `apply` tells what it gives.
        return not is_ours(self.apply)

    def plan_batch(self, batch: Batch, rng: Rng) -> None:
        for name in batch.subjects():
            self._plan(self._images(batch, name), twin(rng), True)

    def _plan(self, images: Images, rng: Rng, where: PerRow) -> None:
        if self.needs_pixels:
            pixels = cpu.pixels_of(images)
            if not np.may_share_memory(result := self._frames(pixels, rng), pixels):
                cpu.replace_pixels(images, result)
            elif result.shape != pixels.shape or result.strides != pixels.strides:
                cpu.replace_pixels(images, result.copy())
            return
        channels = self._channels_after(images.channels)
        instructions = self._instructions(images, rng) if images.dtype == BYTE else None
        if instructions is None:
            instructions = [Call(self.name, self._frames, rng, (), None, self._remix(images))]
        for instruction in instructions:
            images.add(instruction, where, channels)

    def _frames(self, pixels: Array, rng: Rng) -> Array:
        return each_frame(pixels, lambda image: self.apply(image, twin(rng)))


class Sometimes(Photometric):
    """Put this before an op in a class's bases, and add a field `p`: the chance that it runs."""

    if TYPE_CHECKING:
        p: float

    @property
    def is_random(self) -> bool:
        return True

    def apply(self, image: Array, rng: Rng) -> Any:
        return super().apply(image, rng) if rng.random() < self.p else image

    def _plan(self, images: Images, rng: Rng, where: PerRow) -> None:
        # A look ahead at the draw that `apply` makes, so that a miss leaves no work behind.
        if any_row(chosen := twin(rng).random() < self.p) or not is_ours(self.apply):
            super()._plan(images, rng, chosen)  # type: ignore[misc]

    def map_images(self, images: Images, rng: Rng) -> None:
        """Like `_plan`, for a `ValueOp`."""
        if any_row(twin(rng).random() < self.p) or not is_ours(self.apply):
            super().map_images(images, rng)  # type: ignore[misc]


def each_frame(pixels: Array, function: Callable[[Array], Array]) -> Array:
    """Return a function of each frame, which gets it as C-contiguous HWC and only reads."""
    if len(pixels) == 1:
        return function(np.ascontiguousarray(pixels[0]))[None]
    return np.stack([function(np.ascontiguousarray(frame)) for frame in pixels])


def carried_out(image: Array, instruction: Any) -> Array:
    """Return an HWC image after one instruction."""
    images = Images.of(image, "HWC", owned=False)
    images.add(instruction)
    return cpu.compute(images, stacked=False)


def mapped(image: Array, curve: Callable[[Array], Array]) -> Array:
    """Return a function of each value of an HWC image. For bytes it is computed as a table."""
    if image.dtype != BYTE:
        return curve(image)
    ramp = ramp_of(Images.of(image, "HWC", owned=False))[0]
    return carried_out(image, Table(np.ascontiguousarray(curve(ramp).transpose(1, 2, 0))))


def drawn(value: float | Sequence[float], rng: Rng) -> PerRow:
    """Return a parameter that is a number, or draw from one that is a range."""
    return rng.uniform(value[0], value[-1]) if isinstance(value, tuple) else value


def drawn_whole(value: int | Sequence[int], rng: Rng) -> int:
    """Like `drawn`, for whole numbers. Both ends of a range can be drawn."""
    return value if isinstance(value, int) else int(rng.integers(value[0], value[1] + 1))


def _either(options: tuple[Any, ...]) -> str:
    *first, last = map(str, options)
    return f"{', '.join(first)} or {last}" if first else last
