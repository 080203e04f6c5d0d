"""Ops that change each value on its own."""

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from pixelmill.transforms.backends import cpu
from pixelmill.transforms.backends.torch.device import Device, Tensor
from pixelmill.transforms.codecs import is_pillow
from pixelmill.transforms.core.batch_rng import BatchRng
from pixelmill.transforms.core.cached import cached_property
from pixelmill.transforms.core.errors import ContractError, SpecError, brief, name_step
from pixelmill.transforms.core.rng import NO_DRAWS, Rng, twin
from pixelmill.transforms.core.rowwise import is_vectorized
from pixelmill.transforms.core.spec import Array, Spec
from pixelmill.transforms.engine.batch import Batch
from pixelmill.transforms.engine.columns import finish, spec_of
from pixelmill.transforms.ops.bases.operation import Operation, is_ours
from pixelmill.transforms.program.device_images import DeviceImages
from pixelmill.transforms.program.images import BYTE, Images, is_small
from pixelmill.transforms.program.instructions import Call, EachValue

# Tables kept by each op. A chain needs one, unless a random op comes before it.
_KEPT_TABLES = 64
_TRIAL_DRAWS = 4
_BYTES = np.arange(256, dtype=np.uint8)


class ValueOp(Operation):
    """An op that is a NumPy function of each value. Write `apply`.

    On bytes the function is run once on 0..255, and becomes a table that fuses with its neighbours.
    """

    leaves_masks = True
    needs_pixels = False
    _works_on_tensors = True

    def apply(self, image: Array, rng: Rng) -> Array:
        """Return new values in the same shape. The last axis is the channel; the rest vary."""
        raise NotImplementedError(f"{self.name} must define apply(self, image, rng)")

    def output_spec(self, spec: Spec) -> Spec:
        spec.require_numbers()
        if spec.dtype is None:
            return spec.replace(range=None)
        channels = spec.channels if spec.shape is None or len(spec.shape) > 1 else 1
        try:
            dtype = self._values(np.ones((1, 1, channels or 1), spec.dtype), Rng(0)).dtype
        except ValueError:
            if channels:
                raise
            return spec.replace(dtype=None, range=None)  # it wants a certain number of channels
        # Bytes stay in 0..255. Of other results nothing is known.
        kept = dtype == spec.dtype == np.uint8 and spec.range == (0, 255)
        return spec.replace(dtype=dtype, range=spec.range if kept else None)

    def _images(self, batch: Batch, name: str) -> Images:
        """Return a column as images. Ops that give the axes a meaning say so here."""
        return batch.peek(name)

    def split_batch(self, batch: Batch) -> list[Batch] | None:
        if parts := super().split_batch(batch):
            return parts
        for name in batch.subjects():
            if type(column := batch.columns[name]) is Images:
                together = self._plans_together(column)
            elif _is_image(batch.first(name)):
                together = self._plans_together(self._images(batch, name))
            else:  # numbers or vectors
                together = not self.is_random and _are_numbers(batch.columns[name])
            if not together:
                return batch.each_row()
        return None

    def _plans_together(self, images: Images) -> bool:
        """Say whether all rows are sure to give one dtype, and need not be computed now."""
        if self._draws:
            return self._is_ours and images.dtype == BYTE
        return (
            self._is_ours or _has_bytes(images) or type(images) is DeviceImages or is_small(images)
        )

    def plan_batch(self, batch: Batch, rng: Rng) -> None:
        for name in batch.subjects():
            is_image = type(batch.columns[name]) is Images or _is_image(batch.first(name))
            if batch.count == 1 and not is_image:
                batch.put(name, _as_numbers(batch.first(name)))
            if is_image or _is_image(batch.first(name)):
                self.map_images(self._images(batch, name), twin(rng))
                continue
            values = np.array(batch.columns[name]) if batch.count > 1 else batch.first(name)
            self.infer(Spec.of(values[0] if batch.count > 1 else values))
            results = self._values(values[..., None], twin(rng))[..., 0]
            batch.columns[name] = results if batch.count > 1 else [results]

    def map_images(self, images: Images, rng: Rng) -> None:
        """Add the op's work to some images: as a table if they are bytes, or else as a call."""
        if not _has_bytes(images):
            self._accept(images)
            self._call(images, rng)
            return
        # Keyed by content, so that a table is found again after a random op that drew the same.
        before = None if images.table is None else images.table.tobytes()
        key = (before, images.channels, images.layout, images.dtype)
        if (tables := self._tables.get(key)) is None:
            self._accept(images)
            tables = self._tabulate(ramp_of(images), rng)
            if not self._draws and len(tables) == 1:
                if len(self._tables) >= _KEPT_TABLES:
                    self._tables.clear()
                self._tables[key] = tables
        images.look_up(tables)

    def _tabulate(self, ramp: Array, rng: Rng) -> Array:
        """Return (1 or rows, channels, 256) results for (1 or rows, 256, 1, channels) values."""
        if not self._is_ours and ramp.shape[3] not in self._tried:
            self._require_pointwise(ramp[0])
            self._tried.add(ramp.shape[3])
        if type(rng) is not BatchRng:
            values = self._values(ramp[0], rng)[None] if len(ramp) == 1 else self._values(ramp, rng)
        elif is_vectorized(self.apply):
            values = self.apply(ramp, rng)
        else:
            values = np.stack([self.apply(ramp[0], rng.row(row)) for row in range(len(rng))])
        return np.ascontiguousarray(values[:, :, 0].swapaxes(1, 2))

    def _call(self, images: Images, rng: Rng) -> None:
        on_cpu = type(images) is Images
        if on_cpu and (not self._is_ours or (images.count > 1 and is_small(images))):
            pixels = cpu.pixels_of(images)
            cpu.replace_pixels(images, self._values(pixels if images.owned else pixels.copy(), rng))
            return
        key = images.channels, images.dtype
        if self._draws or (dtype := self._dtypes_after.get(key)) is None:
            with np.errstate(all="ignore"):
                ones = np.ones((1, 1, images.channels), images.dtype)
                dtype = self._dtypes_after[key] = self._values(ones, twin(rng)).dtype
        curve = partial(self._curve, rng=rng) if self._draws else self._curve
        meaning = EachValue() if self._is_ours else None
        images.add(Call(self.name, self._values, rng, (), curve, meaning), dtype=dtype)

    def _require_pointwise(self, ramp: Array) -> None:
        """Refuse an `apply` that no table can stand for, by trying it on part of a ramp."""
        channels = np.arange(ramp.shape[2])
        part = (np.arange(100, 30, -1)[:, None, None] + 37 * channels) % 256, 0, channels
        for key in range(_TRIAL_DRAWS if self._draws else 1):
            with np.errstate(all="ignore"):
                looked_up = self._values(ramp.copy(), Rng(key))[part]
                computed = self._values(ramp[part], Rng(key))
                if np.allclose(looked_up, computed, rtol=1e-3, atol=1e-5, equal_nan=True):
                    continue
            raise ContractError(
                f"{self.name} fails the 'fusion' check: a value's result depends on other pixels "
                "or channels, or on its place. Subclass Operation in place of ValueOp."
            )

    def _curve(self, values: Tensor, device: Device, rng: Rng = NO_DRAWS) -> Tensor:
        """Return the result for a tensor that no table can serve, as a new tensor.

        `apply` is NumPy code, so unless an op has this in torch, the values go to the CPU for it.
        """
        array = values.cpu().numpy().copy()
        try:
            result = self._values(array.reshape(-1, *array.shape[-3:]), twin(rng))
        except SpecError as error:
            name_step(error, self.name)
            raise
        return device.send(result.reshape(array.shape))

    def _accept(self, images: Images) -> None:
        """Raise `SpecError` unless the op takes such images."""
        channels, dtype = images.channels, images.dtype
        layout = images.layout if images.declared else None
        if (channels, layout, dtype) not in self._accepted:
            shape = {"HW": (None, None), "CHW": (channels, None, None)}
            self.infer(Spec(shape.get(layout or "", (None, None, channels)), dtype, layout))
            self._accepted.add((channels, layout, dtype))

    def _values(self, values: Array, rng: Rng) -> Array:
        result = np.asarray(self.apply(values, rng))
        if result.shape != values.shape:
            raise TypeError(
                f"{self.name} turned shape {values.shape} into {result.shape}. A ValueOp keeps "
                "the shape; subclass Operation to change it."
            )
        return result

    @cached_property
    def _is_ours(self) -> bool:
        return is_ours(self.apply)

    @cached_property
    def _draws(self) -> bool:
        return self.is_random

    @cached_property
    def _tables(self) -> dict[Any, Array]:
        return {}

    @cached_property
    def _dtypes_after(self) -> dict[Any, np.dtype[Any]]:
        return {}

    @cached_property
    def _tried(self) -> set[int]:
        """The channel counts for which `apply` is known to suit a table."""
        return set()

    @cached_property
    def _accepted(self) -> set[Any]:
        return set()


def _has_bytes(images: Images) -> bool:
    """Say whether images are bytes, or a table of bytes."""
    return images.table is not None or images.dtype == BYTE


def ramp_of(images: Images) -> Array:
    """Return what each byte stands for by now, as (1 or rows, 256, 1, channels) values."""
    if images.table is None:
        return _BYTES.repeat(images.channels).reshape(1, 256, 1, -1)
    return images.table.copy().swapaxes(1, 2)[:, :, None]


def _is_image(value: Any) -> bool:
    """Say whether a value must be read as an image, and not as a number or a vector."""
    shape = getattr(value, "shape", None)
    if shape is None:
        return is_pillow(value)
    return isinstance(value, Images) or (len(shape) >= 2 and 0 not in shape)


def _are_numbers(column: Any) -> bool:
    if type(column) is np.ndarray:
        return column.dtype.kind in "buif"
    return type(column) is list and set(map(type, column)) in ({int}, {float})


def _as_numbers(value: Any) -> Array:
    spec_of(value).require_numbers()
    with suppress(ValueError):
        if (array := np.asarray(finish(value))).dtype.kind in "buif":
            return array.copy()
    raise SpecError(f"needs numbers, in an array or in lists of one length; got {brief(value)}")
