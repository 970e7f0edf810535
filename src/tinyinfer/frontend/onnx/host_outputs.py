"""Outputs that are not tensors of numbers, where only a model's last step makes them so.

That step is taken out of the model, and done on the host. scikit-learn's classifiers end in such steps.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import onnx

from tinyinfer.errors import ModelError
from tinyinfer.frontend.onnx.file import OnnxFile
from tinyinfer.ir.types import Array

_STRINGS, _INTEGERS = "classlabels_strings", "classlabels_ints"


class HostOutput(NamedTuple):
    parts: list[str]  # outputs of the changed model
    finish: Callable[[list[Array]], Any]


def with_numeric_outputs(file: OnnxFile) -> tuple[OnnxFile, dict[str, HostOutput]]:
    """The changed model, and how to make each output that it has lost. The others are left to be refused."""
    if all(map(_is_numeric, file.proto.graph.output)):
        return file, {}
    proto, found = copy.deepcopy(file.proto), {}
    graph = proto.graph
    for value in [value for value in graph.output if not _is_numeric(value)]:
        if not (chain := _last_steps(graph, value.name)):
            continue
        *copies, node = chain
        labels = next((x for x in node.attribute if x.name.startswith("classlabels_")), None)
        if node.op_type == "SequenceConstruct":
            output = HostOutput(list(node.input), list)
            code = value.type.sequence_type.elem_type.tensor_type.elem_type
        elif node.op_type == "ZipMap" and labels:
            output, code = (
                HostOutput(list(node.input), partial(_zipped, _read(labels))),
                onnx.TensorProto.FLOAT,
            )
        elif node.op_type == "LinearClassifier" and labels and labels.name == _STRINGS:
            names = np.array(_read(labels), object)
            output, code = HostOutput([node.output[0]], partial(_named, names)), onnx.TensorProto.INT64
            labels.CopyFrom(onnx.helper.make_attribute(_INTEGERS, range(len(names))))
        else:
            continue
        for step in copies if node.op_type == "LinearClassifier" else chain:
            graph.node.remove(step)
        found[value.name] = output
        graph.output.remove(value)
        parts = [name for name in output.parts if all(name != other.name for other in graph.output)]
        graph.output.extend(onnx.helper.make_tensor_value_info(name, code, None) for name in parts)
    return replace(file, proto=proto), found


def _is_numeric(value: onnx.ValueInfoProto) -> bool:
    is_tensor = value.type.WhichOneof("value") in ("tensor_type", None)
    return is_tensor and value.type.tensor_type.elem_type != onnx.TensorProto.STRING


def _last_steps(graph: onnx.GraphProto, name: str) -> list[onnx.NodeProto]:
    """From an output back through Identity nodes to its maker. Empty if anything else reads their results."""
    chain: list[onnx.NodeProto] = []
    while True:
        readers = sum(list(node.input).count(name) for node in graph.node)
        readers += sum(value.name == name for value in graph.output)
        node = next((node for node in graph.node if node.output[:1] == [name] and node.input), None)
        if node is None or readers > 1:
            return []
        chain.append(node)
        if node.op_type != "Identity":
            return chain
        name = node.input[0]


def _read(labels: onnx.AttributeProto) -> list[int] | list[str]:
    return list(labels.ints) or [text.decode(errors="replace") for text in labels.strings]


def _zipped(labels: Sequence[int | str], parts: list[Array]) -> list[dict[int | str, float]]:
    if (scores := np.atleast_2d(parts[0])).shape[1:] != (len(labels),):
        raise ModelError(f"ZipMap has {len(labels)} labels for scores of shape {list(scores.shape)}")
    return [dict(zip(labels, row, strict=True)) for row in scores.tolist()]


def _named(names: Array, parts: list[Array]) -> Array:
    return names.take(parts[0])
