"""Makes a whole ONNX model of a plan, and of the model that follows it."""

from typing import Any

import onnx
from onnx import helper

from pixelmill.serialization.onnx_export import feeding, models
from pixelmill.serialization.onnx_export.planning import PIXELS, Column, Plan
from pixelmill.transforms.backends.onnx.operators import OPSET
from pixelmill.transforms.backends.onnx.writer import Port, write_graph
from pixelmill.transforms.core.errors import FormatError, warn
from pixelmill.transforms.core.symbols import Symbol

METADATA_KEY = "pixelmill.pipeline"
_PREFIX = "pixelmill/"


def assemble(plan: Plan, description: str, model: Any) -> bytes:
    """Return the content of the file. `description` is the pipeline's JSON."""
    whole = _alone(plan) if model is None else _joined(plan, models.read(model))
    kept = {entry.key: entry.value for entry in whole.metadata_props}
    helper.set_model_props(whole, kept | {METADATA_KEY: description})
    content: bytes = whole.SerializeToString()
    if fault := _fault(content):
        # onnxruntime takes more than the standard allows, and its own tools write such models.
        if model is None or not (own := _fault(models.read(model).SerializeToString())):
            raise FormatError(f"the file would not be valid ONNX: {fault}")
        warn(
            "to_onnx: the model is not valid ONNX by itself, so the file runs only in a runtime "
            f"that takes the model as it is. ONNX's checker says: {own}"
        )
    return content


def _fault(content: bytes) -> str:
    """Return what ONNX's checker finds wrong with a file, or "" if nothing."""
    try:
        onnx.checker.check_model(content)
    except onnx.checker.ValidationError as error:
        return " ".join(str(error).split())
    return ""


def _alone(plan: Plan) -> onnx.ModelProto:
    graph = _graph(plan, plan.columns, _PREFIX)
    graph.name = "preprocessing"
    opsets = [helper.make_opsetid("", OPSET)]
    return helper.make_model_gen_version(graph, opset_imports=opsets, producer_name="pixelmill")


def _joined(plan: Plan, model: onnx.ModelProto) -> onnx.ModelProto:
    """Put the plan's nodes before those of a model, which is ours to change."""
    feeds = feeding.feeds(plan, models.needed_inputs(model))
    extras = {name: column for name, column in plan.columns.items() if name != PIXELS}
    new_names = models.free_names(model, ["image", *extras])
    feeds = {new_names.get(name, name): column for name, column in feeds.items()}
    prefix, taken = _PREFIX, models.names_in(model)
    while any(name.startswith(prefix) for name in taken):
        prefix = f"_{prefix}"
    ours, graph = _graph(plan, extras | feeds, prefix), model.graph
    _replace(graph.input, [*ours.input, *(i for i in graph.input if i.name not in feeds)])
    _replace(graph.node, [*ours.node, *graph.node])
    graph.initializer.extend(ours.initializer)
    graph.output.extend(output for output in ours.output if output.name in extras)
    return model


def _graph(plan: Plan, columns: dict[str, Column], prefix: str) -> onnx.GraphProto:
    # A runtime takes sizes of one name to be equal, so the model's must not meet ours.
    size = f"{prefix}height", f"{prefix}width", plan.channels
    outputs = [Port(name, c.value, _shape(c, prefix + name)) for name, c in columns.items()]
    return write_graph([Port("image", plan.image, size)], outputs, prefix)


def _shape(column: Column, name: str) -> list[int | str]:
    sizes = enumerate(column.shape)
    return [f"{name}_{axis}" if type(size) is Symbol else int(size) for axis, size in sizes]


def _replace(field: Any, items: list[Any]) -> None:
    del field[:]
    field.extend(items)
