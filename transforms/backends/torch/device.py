"""A torch device, and the way that arrays get there. All that depends on the hardware is here."""

import importlib
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import numpy as np

from pixelmill.transforms.backends.torch.formats import AS_MADE, TensorFormat
from pixelmill.transforms.backends.torch.pinned import PinnedMemory
from pixelmill.transforms.core.errors import ParameterError
from pixelmill.transforms.core.extras import require
from pixelmill.transforms.core.spec import Array

Tensor = Any
R = TypeVar("R")

# The kinds of device whose torch modules have streams and pinned memory.
_STREAMED = ("cuda", "npu")


class _Copying(threading.local):
    """The arrays that this thread's copies may still be reading."""

    def __init__(self) -> None:
        self.arrays: list[Array] = []


class Device:
    """One device that is known to be there, and the `format` of the images that come out on it.

    Get it from `find_device`. All work on it happens within `working`, so every tensor is complete
    when another step or thread gets it.
    """

    def __init__(self, name: str) -> None:
        self.name, self.format = name, AS_MADE
        self.torch: Any = importlib.import_module("torch")
        self.kind = name.partition(":")[0]
        self._module: Any = getattr(self.torch, self.kind) if self.kind in _STREAMED else None
        self._stream: Any = self._module and self._module.Stream(name)
        self._copying = _Copying()
        self._formats = {AS_MADE: self}
        # Where arrays that are bound for the device are best computed, if it matters.
        self.pinned = PinnedMemory(self._pin) if self._module else None

    def with_format(self, wanted: TensorFormat) -> "Device":
        """Return the same device, with our stream and memory, for images of another format."""
        twin = object.__new__(Device)
        vars(twin).update(vars(self), format=wanted)
        return self._formats.setdefault(wanted, twin)

    @contextmanager
    def working(self) -> Iterator[None]:
        """Queue the block's work beside the model's, and wait until it is done.

        So its results can be read on any stream, and the memory that it read can be reused.
        """
        if not self._module:
            yield
            return
        # Leaving a stream selects the device from before, which in a new thread is the first, and
        # makes a context on it. Leaving a device does not.
        with self._module.device(self.name), self._module.stream(self._stream):
            try:
                yield
            finally:
                self._stream.synchronize()
                self._copying.arrays.clear()

    def call(self, function: Callable[..., R], *arguments: Any) -> R:
        """Call a function within `working`, and hand out the tensors that it returns."""
        with self.working():
            result = function(*arguments)
        if self._module:
            for tensor in self._tensors_in(result):
                self.hand_out(tensor)
        return result

    def catch_up(self) -> None:
        """Have our later work wait for what others have queued so far on this thread's stream."""
        if self._module:
            with self._module.device(self.name):
                queued = self._module.Event()
                queued.record(self._module.current_stream(self.name))
                queued.wait(self._stream)

    def send(self, array: Any) -> Tensor:
        """Return an array as a tensor, within `working`. On the CPU the two share their memory."""
        dtype = array.dtype.newbyteorder("=")
        if not self.pinned:
            return self.torch.from_numpy(np.require(array, dtype, ["C", "W"])).to(self.name)
        usable = array.dtype.isnative and array.flags.carray and array.ndim
        if not (usable and self.torch.from_numpy(array).is_pinned()):
            # torch's own `pin_memory` would start a team of OpenMP threads for each of ours.
            array, pageable = self.pinned.empty(array.shape, dtype), array
            array[...] = pageable
        self._copying.arrays.append(array)
        return self.torch.from_numpy(array).to(self.name, non_blocking=True)

    def hand_out(self, tensor: Tensor) -> Tensor:
        """Return a result, whose memory is now kept until the model's stream is done with it."""
        if self._module:
            tensor.record_stream(self._module.current_stream(self.name))
        return tensor

    def dtype(self, dtype: Any) -> Any:
        """Return torch's form of a NumPy dtype."""
        return getattr(self.torch, np.dtype(dtype).name)

    def _pin(self, size: int) -> Array:
        with self._module.device(self.name):
            block: Array = self.torch.empty(size, dtype=self.torch.uint8, pin_memory=True).numpy()
        return block

    def _tensors_in(self, value: Any) -> Iterator[Tensor]:
        if isinstance(value, Mapping | list | tuple):
            for item in value.values() if isinstance(value, Mapping) else value:
                yield from self._tensors_in(item)
        elif isinstance(value, self.torch.Tensor) and str(value.device) == self.name:
            yield value


@cache
def device_named(name: str) -> Device:
    """Return the one `Device` of a name that torch gave."""
    return Device(name)


def find_device(name: str, feature: str) -> Device:
    """Return the device that `name` means in this thread, or say why `feature` cannot have it."""
    torch, kind = require("torch", "torch", feature), name.partition(":")[0]
    if kind == "mps":
        # No lock of ours could keep the model's thread out.
        raise ParameterError(
            f"{feature}: the device {name!r} is not supported, since torch can crash when a "
            "loader's threads use it beside the model. End the chain with ToTorch(), and call "
            ".to('mps') on each batch in your loop."
        )
    try:
        if kind == "npu":
            importlib.import_module("torch_npu")  # which teaches torch the name
        return device_named(str(torch.empty(1, device=name).device))
    except (AssertionError, ImportError, RuntimeError) as error:
        reason = str(error).partition("\n")[0][:200]
        raise ParameterError(
            f"{feature}: the device {name!r} is not available here ({reason}). It can be saved "
            "and loaded anywhere, but built and run only where torch has that device."
        ) from error
