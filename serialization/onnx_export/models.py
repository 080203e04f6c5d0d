"""Reads a user's ONNX model, and makes room in it for our nodes."""

import os
from collections.abc import Iterable, Iterator
from graphlib import CycleError, TopologicalSorter
from typing import Any

import onnx
from google.protobuf.message import DecodeError
from onnx import external_data_helper, helper, inliner, version_converter

from pixelmill.transforms.backends.onnx.operators import OPSET
from pixelmill.transforms.core.errors import FormatError, brief

# Protocol buffers hold 2 GiB at most, and our own nodes need a little of that.
_MOST_BYTES = (1 << 31) - (1 << 24)
_STANDARD = ("", "ai.onnx")


def read(source: Any) -> onnx.ModelProto:
    """Return a copy of a model or a model's file, at an opset that has all our operators."""
    if isinstance(source, onnx.ModelProto):
        _require_room(source, "the model")
        model = onnx.ModelProto()
        model.CopyFrom(source)
    elif isinstance(source, str | os.PathLike):
        model = _load(os.fspath(source))
    else:
        raise FormatError(
            f"model must be the path of an ONNX file, or an onnx.ModelProto; got {brief(source)}. "
            "Export a torch model with torch.onnx.export first."
        )
    if any(map(external_data_helper.uses_external_data, model.graph.initializer)):
        raise FormatError("the model's weights are in other files. Pass its path as model.")
    for graph in _graphs(model.graph):
        _sort(graph)
    if not any(opset.domain in _STANDARD for opset in model.opset_import):
        model.opset_import.append(helper.make_opsetid("", OPSET))
    version = max(opset.version for opset in model.opset_import if opset.domain in _STANDARD)
    if version < OPSET:
        model = _upgraded(model, version)
    if model.ir_version < onnx.IR_VERSION_2019_1_22:  # which had to list its weights as inputs
        inputs = needed_inputs(model)
        del model.graph.input[:]
        model.graph.input.extend(inputs)
    model.ir_version = max(model.ir_version, onnx.IR_VERSION_2020_5_8)
    return model


def _load(path: str) -> onnx.ModelProto:
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError:
        raise FormatError(f"{path} is not an ONNX model") from None
    if not model.graph.output:
        raise FormatError(f"{path} is not an ONNX model")
    try:
        onnx.load_external_data_for_model(model, os.path.dirname(os.path.abspath(path)))
    except (onnx.checker.ValidationError, ValueError) as error:
        raise FormatError(f"{path}: cannot read the weights that lie beside it: {error}") from None
    _require_room(model, path)
    return model


def _require_room(model: onnx.ModelProto, name: str) -> None:
    if sum(len(weights.raw_data) for weights in model.graph.initializer) > _MOST_BYTES:
        raise FormatError(
            f"{name} has more than 2 GB of weights, which no single ONNX file can hold. Export "
            "the pipeline without model, and run the two files one after the other."
        )


def _sort(graph: onnx.GraphProto) -> None:
    """Put each node after those that it reads. onnxruntime's own tools leave them in any order."""
    nodes = list(graph.node)
    makers = {name: number for number, node in enumerate(nodes) for name in node.output if name}
    needs = [sorted(makers[name] for name in _read_by(node) & makers.keys()) for node in nodes]
    if all(need < number for number, own in enumerate(needs) for need in own):
        return
    try:
        order = list(TopologicalSorter(dict(enumerate(needs))).static_order())
    except CycleError as error:
        name = nodes[error.args[1][0]].output[0]
        raise FormatError(f"the model is not valid ONNX: {name!r} is made from itself") from None
    del graph.node[:]
    graph.node.extend(nodes[number] for number in order)


def _read_by(node: onnx.NodeProto) -> set[str]:
    """Return a node's inputs, and what the graphs within it take from outside."""
    names = set(node.input)
    for graph in _bodies(node):
        own = {value.name for value in (*graph.input, *graph.initializer)}
        own.update(name for inner in graph.node for name in inner.output)
        names |= {name for inner in graph.node for name in _read_by(inner)} - own
    return names


def _upgraded(model: onnx.ModelProto, version: int) -> onnx.ModelProto:
    try:
        # The converter does not look into a model's own functions.
        return version_converter.convert_version(inliner.inline_local_functions(model), OPSET)
    except (RuntimeError, version_converter.ConvertError, onnx.shape_inference.InferenceError) as e:
        raise FormatError(
            f"the model has opset {version}, and ONNX cannot convert it to {OPSET}: {e}. "
            f"Export the model again, with opset {OPSET} or later."
        ) from None


def needed_inputs(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    """Return the inputs that have no default."""
    defaults = {weights.name for weights in model.graph.initializer}
    return [given for given in model.graph.input if given.name not in defaults]


def names_in(model: onnx.ModelProto) -> set[str]:
    """Return the names of a model's values and nodes."""
    names: set[str] = set()
    for graph in _graphs(model.graph):
        names.update(value.name for value in _values(graph))
        names.update(name for node in graph.node for name in (node.name, *node.output))
    return names


def free_names(model: onnx.ModelProto, wanted: Iterable[str]) -> dict[str, str]:
    """Put `model_` before each name of a value that we want. Return the new names by the old."""
    taken, new_names = names_in(model) | set(wanted), {}
    for name in wanted:
        new_names[name] = name
        while new_names[name] in taken:
            new_names[name] = f"model_{new_names[name]}"
        taken.add(new_names[name])
    for graph in _graphs(model.graph):
        for value in _values(graph):
            value.name = new_names.get(value.name, value.name)
        for node in graph.node:
            for names in (node.input, node.output):
                names[:] = [new_names.get(name, name) for name in names]
    return new_names


def _graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    yield graph
    for node in graph.node:
        for inner in _bodies(node):
            yield from _graphs(inner)


def _bodies(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    for attribute in node.attribute:
        yield from [attribute.g] if attribute.HasField("g") else attribute.graphs


def _values(graph: onnx.GraphProto) -> list[Any]:
    sparse = [weights.values for weights in graph.sparse_initializer]
    return [*graph.input, *graph.output, *graph.value_info, *graph.initializer, *sparse]
