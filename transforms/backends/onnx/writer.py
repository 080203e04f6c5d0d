"""Writes symbols as the nodes of an ONNX graph."""

from collections import ChainMap, Counter
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper

from pixelmill.transforms.backends.onnx.operators import Body
from pixelmill.transforms.core.symbols import Symbol


class Port(NamedTuple):
    """An input or output of a graph. A size in its shape is a number, or a name if it varies."""

    name: str
    value: Symbol
    shape: Sequence[int | str | None]


def write_graph(inputs: Sequence[Port], outputs: Sequence[Port], prefix: str) -> onnx.GraphProto:
    """Return the graph that computes `outputs`. The names inside it start with `prefix`."""
    names = (f"{prefix}{number}" for number in count())
    return _Scope(names, ChainMap(), Counter()).graph(inputs, outputs)


def type_number(dtype: Any) -> int:
    """Return ONNX's number for a dtype."""
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


class _Scope:
    """One graph. `known` has the names of what it, or a graph around it, has computed.

    Those are listed by a symbol's id, and also by formula, so that none is computed twice.
    """

    def __init__(self, names: Iterator[str], known: ChainMap[Any, str], labels: Counter[str]):
        self._names, self._known, self._labels = names, known, labels
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def graph(self, inputs: Sequence[Port], outputs: Sequence[Port]) -> onnx.GraphProto:
        self._known.update({id(port.value): port.name for port in inputs})
        for name, value, _ in outputs:
            self._nodes.append(helper.make_node("Identity", [self._name_of(value)], [name]))
        ends = [list(map(_value_info, ports)) for ports in (inputs, outputs)]
        return helper.make_graph(self._nodes, next(self._names), *ends, self._constants)

    def _name_of(self, value: Any) -> str:
        if type(value) is not Symbol:
            return "" if value is None else self._constant(value)
        # Not by recursion, as a long chain of steps makes a deep formula.
        waiting = [value]
        while waiting:
            symbol = waiting[-1]
            if missing := [need for need in _needs(symbol) if id(need) not in self._known]:
                waiting += missing[::-1]
            elif id(waiting.pop()) not in self._known:
                self._known[id(symbol)] = self._write(symbol)
        return self._known[id(value)]

    def _constant(self, array: Any) -> str:
        key = array.dtype, array.shape, array.tobytes()
        if key not in self._known:
            self._known[key] = next(self._names)
            self._constants.append(numpy_helper.from_array(array, self._known[key]))
        return self._known[key]

    def _write(self, symbol: Symbol) -> str:
        operator, inputs, attributes = symbol.operator, symbol.inputs, dict(symbol.attributes)
        if operator == "Cast":
            attributes["to"] = type_number(symbol.dtype)
        if operator == "Div" and type(inputs[0]) is not Symbol and np.all(inputs[0] == 1):
            # onnxruntime would turn `1 / x * y` into `y / x`, which rounds otherwise.
            negative = self._node(
                "Div", [self._constant(np.array(-inputs[0])), *self._all(inputs[1:])]
            )
            return self._node("Neg", [negative])
        return self._node(operator, self._all(inputs), **attributes)

    def _all(self, values: Sequence[Any]) -> list[str]:
        return [self._name_of(value) for value in values]

    def _node(self, operator: str, inputs: list[str], name: str = "", **attributes: Any) -> str:
        plain = {key: id(v) if type(v) is Body else v for key, v in attributes.items()}
        formula = operator, *inputs, *plain.items()
        if formula not in self._known:
            for key, value in attributes.items():
                attributes[key] = self._body(value) if type(value) is Body else value
            self._labels[name] += 1
            if name and self._labels[name] > 1:  # no two nodes may have one name
                name += f" ({self._labels[name]})"
            self._known[formula] = result = next(self._names)
            self._nodes.append(helper.make_node(operator, inputs, [result], name, **attributes))
        return self._known[formula]

    def _body(self, body: Body) -> onnx.GraphProto:
        inputs, outputs = (
            [Port(next(self._names), value, [None] * rank) for value, rank in ends]
            for ends in (body.inputs, body.outputs)
        )
        return _Scope(self._names, self._known.new_child(), self._labels).graph(inputs, outputs)


def _needs(symbol: Symbol) -> list[Symbol]:
    bodies = [value for value in symbol.attributes.values() if type(value) is Body]
    values = [*symbol.inputs, *(shared for body in bodies for shared in body.shares)]
    return [value for value in values if type(value) is Symbol]


def _value_info(port: Port) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(port.name, type_number(port.value.dtype), port.shape)
