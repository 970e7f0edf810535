"""A model's inputs and outputs, described as ONNX Runtime does: with the shapes that can be inferred."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import onnx

from tinyinfer.frontend.onnx.file import OnnxFile, declared_size

_MAX_READ_ELEMENTS = 1024  # inference reads only such values as shapes and axes
_FIRST_IR_WITH_DEFAULTS = 4  # before it, every initializer had to be listed as an input


@dataclass(frozen=True)
class NodeArg:
    """An input or output. In `shape`, a string or None is an open dimension."""

    name: str
    type: str
    shape: list[int | str | None]


class Interface:
    """It keeps no weights. The two mappings give sizes to open dimensions."""

    def __init__(self, file: OnnxFile, by_name: Mapping[str, int], by_denotation: Mapping[str, int]) -> None:
        self._model = _without_weights(file)
        graph, weights = self._model.graph, {tensor.name for tensor in file.proto.graph.initializer}
        declared = graph.input[: len(file.proto.graph.input)]
        for dim in (dim for value in declared for dim in value.type.tensor_type.shape.dim):
            size = by_name.get(dim.dim_param, by_denotation.get(dim.denotation.lower()))
            if size is not None and not isinstance(declared_size(dim), int):
                dim.dim_value = size
        self.inputs = [_described(value) for value in declared if value.name not in weights]
        has_defaults = file.proto.ir_version >= _FIRST_IR_WITH_DEFAULTS
        self.defaults = [_described(value) for value in declared if has_defaults and value.name in weights]

    @cached_property
    def outputs(self) -> list[NodeArg]:
        model = onnx.ModelProto()
        model.CopyFrom(self._model)
        for value in (*model.graph.input, *model.graph.value_info):
            for dim in value.type.tensor_type.shape.dim:
                if dim.dim_value < 0:
                    dim.Clear()
        for value in model.graph.output:
            if value.type.HasField("tensor_type"):
                value.type.tensor_type.ClearField("shape")
        # The file's own description stands if inference cannot follow the model.
        with contextlib.suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
            model = onnx.shape_inference.infer_shapes(model, data_prop=True)
        names = {dim for arg in self.inputs for dim in arg.shape if isinstance(dim, str)}
        return [
            _merged(*pair, names) for pair in zip(self._model.graph.output, model.graph.output, strict=True)
        ]


def _without_weights(file: OnnxFile) -> onnx.ModelProto:
    """Large weights become further inputs."""
    proto, graph = file.proto, file.proto.graph
    model = onnx.ModelProto(
        ir_version=max(proto.ir_version, _FIRST_IR_WITH_DEFAULTS),
        opset_import=proto.opset_import,
        functions=proto.functions,
        graph=onnx.GraphProto(input=graph.input, output=graph.output, value_info=graph.value_info),
    )
    listed = {value.name for value in graph.input}

    def is_kept(name: str, tensor: onnx.TensorProto) -> bool:
        kept = math.prod(tensor.dims) <= _MAX_READ_ELEMENTS and not tensor.external_data
        if not kept and name not in listed:
            model.graph.input.append(onnx.helper.make_tensor_value_info(name, tensor.data_type, tensor.dims))
        return kept

    fed = listed if proto.ir_version >= _FIRST_IR_WITH_DEFAULTS else ()
    model.graph.initializer.extend(x for x in graph.initializer if x.name not in fed and is_kept(x.name, x))
    for node in graph.node:
        is_constant = node.op_type == "Constant" and len(node.output) == len(node.attribute) == 1
        if not is_constant or is_kept(node.output[0], node.attribute[0].t):
            model.graph.node.append(node)
    return model


def _merged(declared: onnx.ValueInfoProto, inferred: onnx.ValueInfoProto, names: set[str]) -> NodeArg:
    """Inference makes up a name for each size that it cannot find. `names` are those of the inputs."""
    said, found = _described(declared), _described(inferred)
    sizes = [None if str(size).startswith("unk__") and size not in names else size for size in found.shape]
    if not declared.type.tensor_type.HasField("shape"):
        return NodeArg(said.name, said.type if declared.type.WhichOneof("value") else found.type, sizes)
    if len(sizes) != len(said.shape):
        return said
    return NodeArg(said.name, said.type, list(map(_merged_size, said.shape, sizes)))


def _merged_size(said: int | str | None, found: int | str | None) -> int | str | None:
    if isinstance(said, int) and isinstance(found, int) and said != found:
        return None
    return found if isinstance(found, int) or said is None else said


def _described(value: onnx.ValueInfoProto) -> NodeArg:
    return NodeArg(
        value.name, _spelled(value.type), list(map(declared_size, value.type.tensor_type.shape.dim))
    )


def _spelled(kind: onnx.TypeProto) -> str:
    def element(code: int) -> str:
        types = onnx.TensorProto.DataType
        return str(types.Name(code).lower() if code in types.values() else code)

    if kind.HasField("sequence_type"):
        return f"seq({_spelled(kind.sequence_type.elem_type)})"
    if kind.HasField("map_type"):
        return f"map({element(kind.map_type.key_type)},{_spelled(kind.map_type.value_type)})"
    return f"tensor({element(kind.tensor_type.elem_type)})"
