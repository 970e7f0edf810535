"""Replaces calls of functions by their bodies: the model's own, and ONNX's definitions of operators."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Container, Iterator, Mapping
from typing import Any

import onnx
import onnx.inliner
from onnx import defs

from tinyinfer.errors import ModelError
from tinyinfer.frontend.onnx.file import DEFAULT_DOMAINS, opset_of

_OWN_DOMAIN = "tinyinfer.definitions"
_FAILURES = (RuntimeError, ValueError, onnx.checker.ValidationError, onnx.shape_inference.InferenceError)


def inlined(proto: onnx.ModelProto, implemented: Container[str]) -> onnx.ModelProto:
    """An operator that is not `implemented` and has no definition for its inputs stays as it is."""
    opset = opset_of(proto)
    while True:  # a definition may use another
        try:
            proto = onnx.inliner.inline_local_functions(proto) if proto.functions else proto
        except _FAILURES as error:
            raise ModelError(f"cannot inline the model's functions: {error}") from error
        nodes = (node for graph in _graphs(proto.graph) for node in graph.node)
        if not any(_schema(node, opset, implemented) for node in nodes):
            return proto
        with_calls = _with_types(proto)
        if not _call_definitions(with_calls, opset, implemented):
            return proto
        proto = with_calls


def _graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _graphs(attribute.g)


def _schema(node: onnx.NodeProto, opset: int, implemented: Container[str]) -> Any:
    if node.op_type in implemented or node.domain not in DEFAULT_DOMAINS or not defs.has(node.op_type, opset):
        return None
    schema: Any = defs.get_schema(node.op_type, opset)  # its stubs lack what concerns functions
    return schema if schema.has_function or schema.has_context_dependent_function else None


def _with_types(proto: onnx.ModelProto) -> onnx.ModelProto:
    """A copy that states the type of each value it can, since some definitions depend on those."""
    with contextlib.suppress(*_FAILURES):
        return onnx.shape_inference.infer_shapes(proto)
    return copy.deepcopy(proto)


def _call_definitions(proto: onnx.ModelProto, opset: int, implemented: Container[str]) -> bool:
    """Turn operators into calls of local functions. Says whether there were any."""
    graphs, known = list(_graphs(proto.graph)), len(proto.functions)
    values = (value for graph in graphs for value in (*graph.output, *graph.value_info, *graph.input))
    types = {value.name: value.type for value in values}
    for tensor in (tensor for graph in graphs for tensor in graph.initializer):
        types[tensor.name] = onnx.helper.make_tensor_type_proto(tensor.data_type, tensor.dims)
    for graph in graphs:
        for index, node in enumerate(graph.node):
            schema = _schema(node, opset, implemented)
            if schema and (function := _definition(schema, node, opset, types)):
                for number, inner in enumerate(function.node):
                    inner.name = f"{node.name or f'{node.op_type}_{index}'}/{inner.op_type}_{number}"
                given = {attribute.name for attribute in node.attribute}
                defaults = (x.default_value for name, x in schema.attributes.items() if name not in given)
                node.attribute.extend(default for default in defaults if default.name)
                node.domain = function.domain = _OWN_DOMAIN
                node.op_type = function.name = f"{node.op_type}_{len(proto.functions)}"
                # The lowerings take the forms of every opset, so the body needs no conversion.
                del function.opset_import[:]
                function.opset_import.extend(proto.opset_import)
                proto.functions.append(function)
    return len(proto.functions) > known


def _definition(
    schema: Any, node: onnx.NodeProto, opset: int, types: Mapping[str, onnx.TypeProto]
) -> onnx.FunctionProto | None:
    plain, by_context = schema.function_opset_versions, schema.context_dependent_function_opset_versions
    versions = [*plain, *by_context]
    version = max((version for version in versions if version <= opset), default=min(versions))
    try:
        if version in plain:
            body = schema.get_function_with_opset_version(version)
        else:
            inputs = [types.get(name, onnx.TypeProto()).SerializeToString() for name in node.input]
            body = schema.get_context_dependent_function_with_opset_version(
                version, node.SerializeToString(), inputs
            )
    except _FAILURES:
        return None
    function = onnx.FunctionProto.FromString(body)
    return function if function.node else None
