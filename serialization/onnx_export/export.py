"""`to_onnx`. This module does not import onnx, which is an extra."""

import os
from typing import Any

from pixelmill.serialization.files import dumps
from pixelmill.transforms.core.atomic import replacing
from pixelmill.transforms.core.errors import FormatError, brief
from pixelmill.transforms.core.extras import require
from pixelmill.transforms.core.params import PositiveInt, argument
from pixelmill.transforms.ops.bases.operation import Operation


def to_onnx(
    pipeline: Operation,
    path: str | os.PathLike[str],
    model: Any = None,
    *,
    channels: int | None = None,
) -> None:
    """Write a pipeline as a standard ONNX graph that gives the same values, bit for bit.

    The graph's input, `image`, is one decoded image of any size: uint8 (height, width, channels).
    A leading `Decode` is left to the caller. The output is `pixel_values`, followed by the columns
    of `KeepGeometry`, if any. It needs the `onnx` extra.

    Args:
        pipeline: An op or a pipeline with no random step.
        path: The file to write. If the export fails, a file already there stays whole.
        model: An ONNX model, as a path or an `onnx.ModelProto`, to put after the pipeline. It gets
            a batch of one image, and its outputs take the place of `pixel_values`.
        channels: The channels of `image`. By default those that a leading `Decode` gives. Without
            one it is 3, or else the first of 1, 4 and 2 that the steps can take.

    Raises:
        FormatError: If a step cannot be exported exactly, or the model cannot take the result.

    Example:
        >>> serve = from_pretrained("timm/resnet18.a1_in1k")
        >>> to_onnx(serve, "classifier.onnx", model="resnet18.onnx")
    """
    if not isinstance(pipeline, Operation):
        raise FormatError(f"to_onnx takes an op or a T.Pipeline; got {brief(pipeline)}")
    channels = argument("to_onnx", "channels", channels, PositiveInt | None)
    require("onnx", "onnx", "to_onnx")
    from pixelmill.serialization.onnx_export.assembly import assemble
    from pixelmill.serialization.onnx_export.planning import plan

    content = assemble(plan(pipeline, channels), dumps(pipeline), model)
    with replacing(path) as file:
        file.write(content)
