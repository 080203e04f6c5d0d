"""Which inputs of a model a pipeline's results go to, and in what shape."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper

from pixelmill.serialization.onnx_export.planning import PIXELS, Column, Plan
from pixelmill.transforms.backends.onnx import operators as op
from pixelmill.transforms.core.errors import FormatError
from pixelmill.transforms.core.symbols import Symbol

# Where several inputs could take the image, the first of these names does.
_IMAGE_NAMES = (PIXELS, "image", "images", "input")
_ADVICE = (
    "T.ToTensor() gives float32 with the channels first, T.TypeCast another dtype, and "
    "T.CenterCrop or T.Resize((height, width)) a fixed size."
)


class _Input(NamedTuple):
    name: str
    dtype: np.dtype[np.generic]
    # None where a size is free, or in place of all if not even the axes are declared.
    shape: tuple[int | None, ...] | None

    @classmethod
    def of(cls, info: onnx.ValueInfoProto) -> "_Input":
        tensor = info.type.tensor_type
        shape = tuple(axis.dim_value if axis.dim_value > 0 else None for axis in tensor.shape.dim)
        dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        return cls(info.name, dtype, shape if tensor.HasField("shape") else None)


def feeds(plan: Plan, needed: Sequence[onnx.ValueInfoProto]) -> dict[str, Column]:
    """Return a value for the image's input, and for those that are named as a column is."""
    inputs = {info.name: _Input.of(info) for info in needed if info.type.tensor_type.elem_type}
    fed = {
        name: _fitted(column, inputs.pop(name))
        for name, column in plan.columns.items()
        if name in inputs and name != PIXELS
    }
    if PIXELS not in plan.columns:
        if not fed:
            raise FormatError(f"the model has no input named as one of {list(plan.columns)}")
        return fed
    mask, taker = inputs.pop("pixel_mask", None), _image_input(list(inputs.values()))
    fed[taker.name] = image = _fitted(plan.columns[PIXELS], taker)
    if mask and len(mask.shape or ()) == 3 and not plan.has_windows:  # so no pixel is padding
        own = 1, *image.shape[-2:]
        shape = tuple(fixed or size for fixed, size in zip(mask.shape or (), own, strict=True))
        fed[mask.name] = Column(op.spread(np.ones(1, mask.dtype), shape), shape)
    return fed


def _image_input(inputs: list[_Input]) -> _Input:
    able = [one for one in inputs if one.shape is None or len(one.shape) > 2] or inputs
    able = [one for name in _IMAGE_NAMES for one in able if one.name == name][:1] or able
    if len(able) != 1:
        raise FormatError(
            f"cannot tell which of the model's inputs {[one.name for one in inputs]} takes the "
            "image. Name that one 'pixel_values'."
        )
    return able[0]


def _fitted(column: Column, wanted: _Input) -> Column:
    """Return a column as a batch of one, or as it is if the model takes no batch."""
    value, shape = column
    if wanted.shape is None or len(wanted.shape) > len(shape):
        value, shape = op.unsqueeze(value, 0), (1, *shape)
    sizes = (None,) * len(shape) if wanted.shape is None else wanted.shape
    fixed = [(size, must) for size, must in zip(shape, sizes, strict=False) if must]
    clash = any(type(size) is not Symbol and size != must for size, must in fixed)
    if clash or len(sizes) != len(shape) or value.dtype != wanted.dtype:
        raise FormatError(
            f"the model's input {wanted.name!r} takes {wanted.dtype} {_text(sizes)}, but the "
            f"pipeline gives {value.dtype} {_text(shape)}. {_ADVICE}"
        )
    message = f"the model takes {_text(sizes)}, and the pipeline gives this image another size"
    if demands := [(size == must, message) for size, must in fixed if type(size) is Symbol]:
        value = op.part(value, op.Span(op.zero_if_met(demands), shape[0]))
        shape = tuple(must or size for size, must in zip(shape, sizes, strict=True))
        value = op.reshape(value, shape)
    return Column(value, shape)


def _text(shape: Sequence[object]) -> str:
    return f"({', '.join('?' if size is None else str(size) for size in shape)})"
