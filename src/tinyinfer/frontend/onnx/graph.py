"""Reads an ONNX graph, and those nested in it, into steps."""

from __future__ import annotations

import graphlib
import heapq
import itertools
from collections import ChainMap, Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import onnx

from tinyinfer.errors import ModelError, UnsupportedError
from tinyinfer.frontend.onnx.control import CONTROL, Control, Subgraph
from tinyinfer.frontend.onnx.file import (
    DEFAULT_DOMAINS,
    FOUR_BIT_TYPES,
    OnnxFile,
    declared_size,
    element_type,
)
from tinyinfer.frontend.onnx.module_paths import module_path
from tinyinfer.frontend.onnx.ops import OPERATORS
from tinyinfer.ir import ops
from tinyinfer.ir.graph import MAX_EAGER_FOLD
from tinyinfer.ir.model import TensorInfo, computed_as
from tinyinfer.ir.steps import RANDOM_KEY, Block, Item, Step
from tinyinfer.ir.types import FLOAT64, Array

# 4-bit weights are widened to int8, and only operators that dequantize give the same result on that.
_DEQUANTIZERS = ("DequantizeLinear", "com.microsoft.DequantizeLinear", "com.microsoft.GatherBlockQuantized")
_PRODUCTS = ("Conv", "ConvTranspose", "Gemm", "MatMul")


class GraphReader:
    """It goes on past what it does not support, so that all of that can be named at once."""

    def __init__(self, file: OnnxFile, opset: int, is_keyed_by_content: bool = False) -> None:
        self.weights: dict[str, ops.Constant] = {}
        self.constants: list[ops.Constant] = []  # the weights, and tensors among attributes, as they are met
        self.modules: dict[str, str] = {}
        self.operator_counts: Counter[str] = Counter()
        self.unsupported: Counter[str] = Counter()
        self.uses_float64 = self.is_random = False
        self._file, self._opset, self._is_keyed_by_content = file, opset, is_keyed_by_content
        self._four_bit: set[str] = set()  # the names of 4-bit weights
        self._product_modules: dict[str, str] = {}  # by the name of the result
        self._node_numbers, self._graph_numbers = itertools.count(), itertools.count()

    def block(self, graph: onnx.GraphProto, names: Mapping[str, str]) -> Block:
        """`names` gives the unique name of each value that is in scope and does not keep its own."""
        for tensor in graph.initializer:
            name = names.get(tensor.name, tensor.name)
            if tensor.data_type in FOUR_BIT_TYPES:
                self.weights[name] = self._listed(f"weight {name}", self._file.read_tensor(tensor))
                self._four_bit.add(name)
            elif weight := self._weight(tensor, name):
                self.weights[name] = weight
        if graph.sparse_initializer:
            self.unsupported["sparse initializers"] += len(graph.sparse_initializer)
        items = [item for node in graph.node for item in self._items(node, names)]
        return () if self.unsupported else _in_order(items)

    def info(self, value: onnx.ValueInfoProto, is_nested: bool = False) -> TensorInfo:
        kind, tensor, dtype = value.type.WhichOneof("value"), value.type.tensor_type, None
        try:
            if kind not in ("tensor_type", None) and not (is_nested and kind == "sequence_type"):
                raise UnsupportedError(f"an input or output of {str(kind).replace('_', ' ')}")
            if tensor.elem_type:
                dtype = element_type(tensor.elem_type)
                self.uses_float64 |= dtype == FLOAT64
        except UnsupportedError as error:
            self.unsupported[str(error)] = 1
        dims = map(declared_size, tensor.shape.dim)
        return TensorInfo(value.name, dtype, tuple(dims) if tensor.HasField("shape") else None)

    def _items(self, node: onnx.NodeProto, names: Mapping[str, str]) -> Block:
        kind = node.op_type if node.domain in DEFAULT_DOMAINS else f"{node.domain}.{node.op_type}"
        number = next(self._node_numbers)
        self.operator_counts[kind] += 1
        if kind not in OPERATORS and kind not in CONTROL:
            self.unsupported[kind] += 1
            return ()
        name = node.name or f"{node.op_type}_{number}"
        self.modules[name] = module_path(node)
        if kind in _PRODUCTS:
            self._product_modules.update(dict.fromkeys(node.output, self.modules[name]))
        elif kind == "BatchNormalization" and node.input:  # it disappears into the product's weights
            self.modules[name] = self._product_modules.get(node.input[0], self.modules[name])
        inputs, outputs = (_trimmed(names.get(x, x) for x in side) for side in (node.input, node.output))
        attributes = {
            entry.name: self._attribute(entry, f"of node {number}", names) for entry in node.attribute
        }
        try:
            if kind not in _DEQUANTIZERS and not self._four_bit.isdisjoint(inputs):
                raise UnsupportedError("4-bit integers")
            if kind in CONTROL:
                return CONTROL[kind](Control(name, number, kind, inputs, outputs, attributes, self._opset))
            operator = OPERATORS[kind]
            self.is_random |= operator.is_random
            inputs = (RANDOM_KEY, *inputs) if operator.is_random else inputs
            operator.check(inputs, attributes, len(outputs))
        except UnsupportedError as error:
            self.unsupported[f"{kind} with {error}"] += 1
            return ()
        except ModelError as error:
            raise ModelError(f"node {name!r} ({kind}): {error}") from error
        context = {"opset": self._opset, "outputs": len(outputs), "stream": number}
        return (Step(name, kind, inputs, outputs, partial(operator.lower, attributes, context), attributes),)

    def _attribute(self, attribute: onnx.AttributeProto, key: str, names: Mapping[str, str]) -> Any:
        try:
            value = onnx.helper.get_attribute_value(attribute)
        except ValueError as error:
            raise ModelError(f"cannot read the attribute {attribute.name!r} {key}") from error
        if isinstance(value, onnx.TensorProto):
            return self._weight(value, f"{attribute.name} {key}")
        if isinstance(value, onnx.GraphProto):
            return self._subgraph(value, names)
        self.uses_float64 |= attribute.name == "to" and value == onnx.TensorProto.DOUBLE
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    def _subgraph(self, graph: onnx.GraphProto, outer: Mapping[str, str]) -> Subgraph:
        made = (name for node in graph.node for name in node.output if name)
        own = [*(value.name for value in (*graph.input, *graph.initializer)), *made]
        number = next(self._graph_numbers)
        names = ChainMap({name: f"{name}#graph {number}" for name in own}, outer)  # type: ignore[arg-type]
        outputs = (
            replace(self.info(value, is_nested=True), name=names.get(value.name, value.name))
            for value in graph.output
        )
        inputs = tuple(names[value.name] for value in graph.input)
        return Subgraph(inputs, tuple(outputs), self.block(graph, names))

    def _weight(self, tensor: onnx.TensorProto, name: str) -> ops.Constant | None:
        try:
            element_type(tensor.data_type)  # refuses 4-bit integers, which only initializers may hold
            array = self._file.read_tensor(tensor)
        except UnsupportedError as error:
            self.unsupported[str(error)] = 1
            return None
        self.uses_float64 |= array.dtype == FLOAT64
        with np.errstate(over="ignore"):  # a mask of float64's lowest value becomes minus infinity
            array = array.astype(computed_as(array.dtype), copy=False)
        return self._listed(None if array.size <= MAX_EAGER_FOLD else f"weight {name}", array)

    def _listed(self, key: str | None, array: Array) -> ops.Constant:
        """With no `key`, its content is its key."""
        constant = (
            ops.Constant(key, array) if key and not self._is_keyed_by_content else ops.Constant.of(array)
        )
        self.constants.append(constant)
        return constant


def _in_order(items: Sequence[Item]) -> Block:
    """Each after those that it reads, and otherwise as the file has them. Not every exporter sorts them."""
    maker = {name: index for index, item in enumerate(items) for name in item.writes if name}
    sorter = graphlib.TopologicalSorter(
        {n: [maker[x] for x in item.reads if x in maker] for n, item in enumerate(items)}
    )
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        raise ModelError(f"the model has a cycle through node {items[error.args[1][0]].name!r}") from error
    ready: list[int] = []
    order = []
    while sorter.is_active():
        for index in sorter.get_ready():
            heapq.heappush(ready, index)
        sorter.done(index := heapq.heappop(ready))
        order.append(items[index])
    return tuple(order)


def _trimmed(names: Iterable[str]) -> tuple[str, ...]:
    """Without the optional ones that are left out at the end."""
    kept = list(names)
    while kept and not kept[-1]:
        kept.pop()
    return tuple(kept)
