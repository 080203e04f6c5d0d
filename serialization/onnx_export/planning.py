"""Has a pipeline's ops plan their work on an image of unknown size."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from pixelmill.transforms.backends.onnx import lowering
from pixelmill.transforms.backends.onnx import operators as op
from pixelmill.transforms.backends.onnx.geometry import geometry_of
from pixelmill.transforms.backends.onnx.images import GraphImages
from pixelmill.transforms.core.errors import FormatError, SpecError, warn
from pixelmill.transforms.core.moves import Window
from pixelmill.transforms.core.rng import NO_DRAWS
from pixelmill.transforms.core.rowwise import PerRow, require
from pixelmill.transforms.core.schema import Schema
from pixelmill.transforms.core.spec import Spec
from pixelmill.transforms.core.symbols import Symbol, common_dtype
from pixelmill.transforms.engine import annotations
from pixelmill.transforms.engine.batch import Batch
from pixelmill.transforms.engine.deferred import Ones
from pixelmill.transforms.ops.bases.operation import Operation
from pixelmill.transforms.ops.decode import Decode
from pixelmill.transforms.ops.device import ToTorch
from pixelmill.transforms.ops.imported import ReduceLabels
from pixelmill.transforms.ops.keep_geometry import KeepGeometry, keeps_geometry
from pixelmill.transforms.ops.pipeline import Pipeline
from pixelmill.transforms.program.images import BYTE

PIXELS = "pixel_values"
# These change no value of a lone image.
_IDLE = (ToTorch, ReduceLabels)


class Column(NamedTuple):
    """A result. The sizes in its shape are numbers or symbols."""

    value: Symbol
    shape: tuple[PerRow, ...]


class Plan(NamedTuple):
    """The results that a pipeline makes of `image`, and whether it may crop or pad."""

    image: Symbol
    channels: int
    columns: dict[str, Column]
    has_windows: bool


def plan(pipeline: Operation, channels: int | None) -> Plan:
    """Return what a pipeline computes, or raise `FormatError` for a step that has no graph."""
    pipeline = pipeline if isinstance(pipeline, Pipeline) else Pipeline([pipeline])
    flat = [step for step, _ in pipeline.walk_steps(Schema.of(None))]
    for step in flat:
        if reason := _objection(step):
            raise _refusal(step.name, reason)
    decode = flat[0] if flat and isinstance(flat[0], Decode) else None
    if decode and decode.draft:
        warn("Decode(draft=True) is not exported: the graph gives the pixels of draft=False")
    channels = _decoded_channels(decode, channels) or _usual_channels(pipeline)
    pipeline.infer_schema(_schema(channels))
    image = op.given(BYTE)
    height, width = op.side(image, 0), op.side(image, 1)
    require((height > 0) & (width > 0), "the image has no pixels")
    _planned(pipeline, GraphImages(image, height, width, channels), image)
    # That has shown which sizes the steps refuse. Plan again, so that all work follows the checks.
    zero = op.zero_if_met(image.demands)
    checked = op.reshape(image, [height + zero, width + zero, channels])
    start = GraphImages(checked, op.side(checked, 0), op.side(checked, 1), channels)
    results = _planned(pipeline, start, image)
    columns = {PIXELS if name == "image" else name: _column(it) for name, it in results.items()}
    programs = (it.program for it in results.values() if isinstance(it, GraphImages))
    has_windows = any(type(node.instruction) is Window for nodes in programs for node in nodes)
    return Plan(image, channels, columns, has_windows)


def _objection(step: Operation) -> str | None:
    """Say why a step cannot be exported, if that is known before it has planned."""
    if step.is_random:
        return "it is random. Export the pipeline that you validate with"
    if isinstance(step, _IDLE):
        return None
    if step.check_order(None):
        return "the runtime chooses the device. Leave that out"
    if step.may_warp:
        return lowering.NO_WARPS
    if keeps_geometry(step) and not isinstance(step, KeepGeometry):
        return "it holds KeepGeometry, which must be a step of the pipeline itself"
    return lowering.UNKNOWN_WORK if step.needs_pixels or step.takes_batches else None


def _refusal(name: str, reason: str) -> FormatError:
    return FormatError(f"{name} cannot be exported to ONNX: {reason.rstrip('.')}.")


def _schema(channels: int) -> Schema:
    return Schema({"image": Spec((None, None, channels), BYTE, "HWC")})


def _decoded_channels(decode: Decode | None, wanted: int | None) -> int | None:
    """Return the channels that a leading `Decode` gives, or else those that are wanted."""
    if decode is None or decode.mode == "unchanged":
        return wanted
    own, step = (1, "Grayscale") if decode.mode == "gray" else (3, "RGB")
    if wanted not in (None, own):
        raise FormatError(
            f"to_onnx: channels={wanted} does not fit the pipeline, whose Decode({decode.mode!r}) "
            f"gives {own}. Leave channels out, or start with T.{step}() in place of Decode."
        )
    return own


def _usual_channels(pipeline: Pipeline) -> int:
    """Return the likeliest number of channels that the steps can take."""
    for channels in (3, 1, 4, 2):
        with suppress(SpecError):
            pipeline.infer_schema(_schema(channels))
            return channels
    return 3


def _planned(pipeline: Pipeline, start: GraphImages, image: Symbol) -> dict[str, Any]:
    """Return the columns after the steps. What those demand of the size is noted on `image`."""
    batch = Batch({"image": start})
    for step, _, _ in pipeline.op_runner.steps:
        known = len(image.demands)
        try:
            if isinstance(step, KeepGeometry):
                made = geometry_of(annotations.frame(batch)[0][0])
                batch.columns.update({name: [value] for name, value in made.items()})
            elif not isinstance(step, _IDLE):
                (batch,) = step.plan_batch(batch, NO_DRAWS) or (batch,)
        except SpecError as error:
            raise _refusal(step.name, str(error)) from None
        image.demands[known:] = [(it, f"{step.name}: {why}") for it, why in image.demands[known:]]
        for name, value in batch.sample().items():
            if type(value) is Ones:  # a mask, which later steps may pad
                batch.columns[name] = GraphImages.of_ones(value.shape, value.dtype)
    return batch.sample()


def _column(value: Any) -> Column:
    """Return images, or nested lists of numbers and symbols, as one tensor."""
    if isinstance(value, GraphImages):
        return Column(lowering.lower(value), value.shape)
    shape, items = [], [value]
    while isinstance(items[0], list | tuple | np.ndarray):
        shape.append(len(items[0]))
        items = [item for row in items for item in row]
    return Column(op.reshape(op.vector(items, common_dtype(*items)), shape), tuple(shape))
