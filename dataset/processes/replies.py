"""Pickles a worker's results and errors, so that the parent gets what a thread would give."""

import io
import pickle
import traceback
from collections.abc import Sequence
from types import BuiltinFunctionType
from typing import Any

import cloudpickle
import numpy as np

from pixelmill.dataset.processes import tensors

# A smaller array is copied, so that one which the user keeps does not hold a batch's memory.
_SHARED_BYTES = 1 << 16


class WorkerTraceback(Exception):
    """The text of a worker's traceback, shown as the cause of its error."""


def dumps(value: Any, classes: dict[type, int]) -> tuple[bytes, list[memoryview]]:
    """Return a pickle, and the buffers of its large arrays. `classes` are known to the parent."""
    stream, buffers = io.BytesIO(), []

    def is_small(buffer: pickle.PickleBuffer) -> bool:
        if (raw := buffer.raw()).nbytes >= _SHARED_BYTES:
            buffers.append(raw)
        return raw.nbytes < _SHARED_BYTES

    pickler = _Pickler(stream, 5, is_small)
    pickler.classes = classes
    pickler.dump(value)
    return stream.getvalue(), buffers


def loads(data: bytes, buffers: Sequence[memoryview], classes: Sequence[type]) -> Any:
    """Undo `dumps`."""
    unpickler = _Unpickler(io.BytesIO(data), buffers=buffers)
    unpickler.classes = classes
    return unpickler.load()


def with_traceback(error: BaseException) -> BaseException:
    """Return an error whose first cause is its traceback, which no pickle can hold."""
    text, first = "".join(traceback.format_exception(error)), error
    met = {id(error)}
    while first.__cause__ is not None and id(first.__cause__) not in met:
        first = first.__cause__
        met.add(id(first))
    first.__cause__ = WorkerTraceback(f"in a worker process\n{text}")
    return error


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    classes: dict[type, int]

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, type):
            # Others are found by name. Opening a copy would overwrite the parent's methods.
            if value.__module__ != "builtins" and value in self.classes:
                return _parents_class, (self.classes[value],)
        elif isinstance(value, BaseException):
            # The user's constructor may want other arguments than those that the error keeps.
            base: Any = next(one for one in type(value).__mro__ if one.__module__ == "builtins")
            if _native_constructor(type(value)) is not _native_constructor(base):
                return *value.__reduce__()[:2], value.__cause__, None, None, _set_cause
            arguments = base.__reduce__(value)[1]
            state = {k: v for k, v in vars(value).items() if self._can_send(v)}
            arguments = tuple(one if self._can_send(one) else repr(one) for one in arguments)
            return _error, (type(value), base, arguments, state, value.__cause__)
        elif type(value) is np.ndarray and not (value.flags.forc or value.dtype.hasobject):
            # NumPy would copy it into the pickle, and lose a layout such as channels_last.
            flips = tuple(slice(None, None, -1 if step < 0 else 1) for step in value.strides)
            order = np.argsort(-np.abs(value.strides), stable=True)
            return _view, (np.ascontiguousarray(value[flips].transpose(order)), order, flips)
        elif tensors.is_plain(value):
            return tensors.reduce(value)
        return super().reducer_override(value)

    def _can_send(self, value: Any) -> bool:
        try:
            cloudpickle.dumps(value)
        except Exception:  # the error matters more than what it holds
            return False
        return True


class _Unpickler(pickle.Unpickler):
    classes: Sequence[type]

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == (__name__, _parents_class.__name__):
            return self.classes.__getitem__
        return super().find_class(module, name)


def _parents_class(number: int) -> type:
    """Stand in a pickle for the parent's list of classes."""
    raise pickle.UnpicklingError("only `loads` can open a worker's reply")


def _error(cls: Any, base: Any, arguments: Any, state: Any, cause: Any) -> BaseException:
    error: BaseException = base.__new__(cls, *arguments)
    base.__init__(error, *arguments)
    vars(error).update(state)
    if cause is not None:
        error.__cause__ = cause
    return error


def _view(stored: Any, order: Any, flips: tuple[slice, ...]) -> Any:
    return stored.transpose(np.argsort(order))[flips]


def _native_constructor(cls: type) -> Any:
    """Return the `__new__` that lays out a class's instances, as an extension's own does."""
    found = (kind.__new__ for kind in cls.__mro__)
    return next(new for new in found if isinstance(new, BuiltinFunctionType))


def _set_cause(error: BaseException, cause: BaseException) -> None:
    error.__cause__ = cause
