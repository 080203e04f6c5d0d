"""Sends a dataset to workers, with all that it has learnt and without a copy for each."""

import functools
import io
import mmap
import os
import pickle
import sys
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from pixelmill.dataset.core.base import Dataset
from pixelmill.dataset.processes import generators, tensors
from pixelmill.dataset.processes.modules import Modules
from pixelmill.dataset.sources.packed import PackedText
from pixelmill.transforms.core.errors import ParameterError, brief
from pixelmill.transforms.core.shared_memory import SharedFile, aligned

_OURS = ("pixelmill.", "cloudpickle.", "numpy.", "copyreg", "dataclasses")
_CACHED_FUNCTION = type(functools.cache(abs))


class Parcel(NamedTuple):
    """A pickle in shared memory, and what a worker must inherit to open it."""

    files: list[SharedFile]
    # The offset and size of each array's buffer in the first file, and last those of the pickle.
    places: list[tuple[int, int]]
    # The classes in it. A notebook's are sent whole, and must not come back as copies.
    classes: list[type]


def pack(value: Any) -> Parcel:
    """Pickle a value, or raise `ParameterError`."""
    stream, buffers = io.BytesIO(), list[pickle.PickleBuffer]()
    pickler = _Pickler(stream, buffers)
    try:
        with pickler.modules:
            pickler.dump(value)
            pickler.dump((classes := list(pickler.classes), pickler.generators))
    except (pickle.PicklingError, TypeError, ValueError, RuntimeError) as error:
        hint = f", perhaps in {brief(pickler.last_function)}" * bool(pickler.last_function)
        raise ParameterError(
            f"Loader: processes= sends the dataset to other processes, but it holds what cannot be "
            f"sent ({error}){hint}. Make locks, open files and connections inside your function, "
            "on its first call, or use threads."
        ) from error
    parts = [*(buffer.raw() for buffer in buffers), stream.getbuffer()]
    file, starts = SharedFile(), aligned(map(len, parts))
    for part, start in zip(parts, starts, strict=False):
        file.write(part, start)
    places = list(zip(starts, map(len, parts), strict=False))
    return Parcel([file, *pickler.files], places, classes)


def unpack(descriptor: int, places: list[tuple[int, int]], number: int) -> tuple[Any, list[type]]:
    """Return copy `number` of what was packed, and its classes. Arrays stay in shared memory."""
    file = SharedFile(descriptor)
    memory = file.map(file.size, private=True)
    *buffers, data = (memory[start : start + size].data for start, size in places)
    unpickler = pickle.Unpickler(io.BytesIO(data), buffers=buffers)
    value, (classes, copied_generators) = unpickler.load(), unpickler.load()
    for generator in copied_generators:
        generators.branch(generator, number)
    return value, classes


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, stream: io.BytesIO, buffers: list[pickle.PickleBuffer]) -> None:
        super().__init__(stream, 5, buffers.append)
        self.files: list[SharedFile] = []
        self.classes: dict[type, None] = {}
        self.generators: list[Any] = []
        self.modules = Modules()
        self.last_function = ""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, SharedFile):
            self.files.append(value)
            return SharedFile, (value.descriptor,)
        if isinstance(value, type):
            self.classes[value] = None
            self.modules.meet(str(value.__module__))
        elif isinstance(value, ModuleType):
            self.modules.meet(value.__name__)
        elif isinstance(value, _CACHED_FUNCTION):  # pickle knows these only by name
            home, name = sys.modules.get(value.__module__), getattr(value, "__name__", "")
            if self.modules.meet(value.__module__) or getattr(home, name, None) is not value:
                return _cached, (value.__wrapped__, value.cache_parameters())
        elif generators.is_generator(value):
            if module := generators.module_of(value):
                return generators.global_generator, (module,)
            self.generators.append(value)
        elif tensors.is_plain(value) and value.is_contiguous():
            return tensors.reduce(value)
        elif isinstance(value, Dataset):
            if (state := value.state_for_processes()) is not None:
                return _new, (type(value),), state, None, None, _fill
        elif type(value) is PackedText:
            return PackedText.over, tuple(np.frombuffer(part, np.uint8) for part in value.buffers)
        elif isinstance(value, FunctionType) and not (value.__module__ or "").startswith(_OURS):
            self.last_function = value.__qualname__
            self.modules.meet(str(value.__module__))
        elif type(value) in (np.ndarray, np.memmap) and not value.dtype.hasobject:
            if (whole := _mapped_file(value)) is not None:
                start = value.ctypes.data - whole.ctypes.data + whole.offset
                return _map, (whole.filename, value.shape, value.dtype, start, value.strides)
            if not (value.flags.c_contiguous or value.flags.f_contiguous):
                once = value[tuple(slice(None if step else 1) for step in value.strides)]
                if once.size < value.size:
                    return np.broadcast_to, (once, value.shape)
                return np.ascontiguousarray(value).__reduce_ex__(5)  # or each would get a copy
        return super().reducer_override(value)


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _new(cls: type) -> Any:
    return object.__new__(cls)


def _fill(data: Dataset, state: dict[str, Any]) -> None:
    vars(data).update(state)


def _mapped_file(array: Any) -> Any:
    """Return the `memmap` that an array is a view of, if a worker would find the same there."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    is_mapped = isinstance(array, np.memmap) and isinstance(array.base, mmap.mmap)
    return (
        array if is_mapped and array.mode != "c" and os.path.isfile(array.filename or "") else None
    )


def _map(path: str, shape: Any, dtype: Any, start: int, strides: Any) -> Any:
    return np.ndarray(shape, dtype, np.memmap(path, np.uint8, "r"), start, strides)
