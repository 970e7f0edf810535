"""An ONNX model, checked once and then lowered for each set of input shapes."""

from __future__ import annotations

import copy
import hashlib
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import onnx

from tinyinfer.errors import ModelError, TinyInferWarning, UnsupportedError
from tinyinfer.frontend.onnx.deferred_sequences import SEQUENCE_OPERATORS, without_sequences
from tinyinfer.frontend.onnx.file import OnnxFile, opset_of
from tinyinfer.frontend.onnx.functions import inlined
from tinyinfer.frontend.onnx.graph import GraphReader
from tinyinfer.frontend.onnx.ops import OPERATORS
from tinyinfer.ir.graph import Node
from tinyinfer.ir.model import Model, TensorInfo
from tinyinfer.ir.stages import Lowered, Stage, StageTable
from tinyinfer.ir.state import State, with_state
from tinyinfer.ir.steps import RANDOM_KEY, free_names

_MIN_OPSET = 7  # older ones broadcast by other rules


@dataclass(frozen=True)
class Metadata:
    """What a model says of itself, under ONNX Runtime's names."""

    producer_name: str = ""
    graph_name: str = ""
    domain: str = ""
    description: str = ""
    graph_description: str = ""
    version: int = 0
    custom_metadata_map: dict[str, str] = field(default_factory=dict)

    @staticmethod
    def of(model: onnx.ModelProto) -> Metadata:
        return Metadata(
            model.producer_name,
            model.graph.name,
            model.domain,
            model.doc_string,
            model.graph.doc_string,
            model.model_version,
            {entry.key: entry.value for entry in model.metadata_props},
        )


class OnnxModel(Model):
    """`unsupported` counts what the model needs and tinyinfer lacks. With any, it cannot be lowered."""

    def __init__(self, file: OnnxFile, is_keyed_by_content: bool = False) -> None:
        proto = inlined(file.proto, OPERATORS)
        graph, self.metadata = proto.graph, Metadata.of(proto)
        self.opset = opset_of(proto)
        reader = GraphReader(file, self.opset, is_keyed_by_content)
        if 0 < self.opset < _MIN_OPSET:
            reader.unsupported[f"opset {self.opset} (convert it to {_MIN_OPSET} or later)"] += 1
        declared, defaults = [*map(reader.info, graph.input)], {tensor.name for tensor in graph.initializer}
        self.inputs = tuple(info for info in declared if info.name not in defaults)
        self.optional_inputs = tuple(info for info in declared if info.name in defaults)
        self.outputs = tuple(map(reader.info, graph.output))
        block, results = reader.block(graph, {}), tuple(info.name for info in self.outputs)
        if not SEQUENCE_OPERATORS.isdisjoint(reader.operator_counts):
            try:
                block = without_sequences(block, results)
            except UnsupportedError as error:
                reader.unsupported[str(error)] += 1

        self.operator_counts, self.unsupported = reader.operator_counts, reader.unsupported
        self.modules, self.is_random = reader.modules, reader.is_random
        self._uses_float64 = reader.uses_float64
        self.weight_bytes = sum(weight.array.nbytes for weight in reader.weights.values())
        self.constants = {constant.key: constant for constant in reader.constants}
        self.structure, self.is_keyed_by_content = _structure(proto, reader), is_keyed_by_content
        self.steps = block
        self._first_stage = self._stateless = Stage(StageTable(reader.weights), block, results)
        given = {RANDOM_KEY, *reader.weights, *(info.name for info in self.inputs)}
        for name in () if self.unsupported else free_names(block, self._first_stage.results):
            if name not in given:
                raise ModelError(f"the model reads {name!r}, which nothing in it defines")

    def giving(self, names: Sequence[str]) -> OnnxModel:
        """The same model, with any of its values as the outputs, less all that those do not need."""
        other = copy.copy(self)
        other.outputs = tuple(TensorInfo(name, None, None) for name in names)
        other._first_stage = with_state(self._stateless, tuple(names), self.state)
        return other

    def keeping(self, state: tuple[State, ...]) -> OnnxModel:
        """The same model, without the inputs and outputs that become `state`."""
        other = copy.copy(self)
        inputs, outputs = {each.input for each in state}, {each.output for each in state}
        other.inputs = tuple(info for info in self.inputs if info.name not in inputs)
        other.outputs = tuple(info for info in self.outputs if info.name not in outputs)
        other.state, other.structure = state, ascii((self.structure, state))
        other._first_stage = with_state(self._stateless, tuple(info.name for info in other.outputs), state)
        return other

    def require_operators(self) -> None:
        if self.unsupported:
            needs = (
                f"{what} (x{count})" if count > 1 else what
                for what, count in sorted(self.unsupported.items())
            )
            raise UnsupportedError(f"the model needs what tinyinfer does not support: {', '.join(needs)}")

    def require_support(self) -> None:
        self.require_operators()
        if self._uses_float64:
            warnings.warn(
                "the model uses float64, which is computed as float32", TinyInferWarning, stacklevel=3
            )

    def lower(self, inputs: Mapping[str, Node]) -> Lowered:
        return self._first_stage.lower(inputs)


def _structure(proto: onnx.ModelProto, reader: GraphReader) -> str:
    """Part by part, since a model that holds its weights may be more than protobuf can serialise."""
    graph = proto.graph
    # Small tensors that are equal share a key, and a node does not hold one that is in an external file.
    keys = ({name: x.key for name, x in reader.weights.items()}, [x.key for x in reader.constants])
    counts = [len(parts) for parts in (proto.opset_import, graph.input, graph.output)]
    digest = hashlib.sha256(ascii((keys, counts, [x.data_type for x in graph.initializer])).encode())
    for part in (*proto.opset_import, *graph.input, *graph.output, *graph.node):
        digest.update(hashlib.sha256(part.SerializeToString()).digest())
    return digest.hexdigest()
