"""Prepares an ONNX model for another runtime, which cannot look for the files beside it."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from pathlib import Path

import onnx
from onnx.external_data_helper import ExternalDataInfo, load_external_data_for_tensor, uses_external_data

from tinyinfer.frontend.onnx.file import OnnxFile


def serialized(file: OnnxFile, outputs: Sequence[str] | None = None) -> tuple[bytes, dict[str, Path]]:
    """The model's bytes, and its files of weights by the names that it has for them.

    `file` must have been parsed `whole`. `outputs` are any of its values, to replace its own outputs.
    """
    model, files = copy.deepcopy(file.proto), {}
    if outputs is not None:
        del model.graph.output[:]
        model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, outputs))
    if find := file.find_data:
        for tensor in filter(uses_external_data, model.graph.initializer):
            location = ExternalDataInfo(tensor).location
            files[location] = find(location)
        # ONNX Runtime takes files from memory for the main graph's weights only, so the rest go inline.
        for tensor in filter(uses_external_data, _nested_tensors(model.graph)):
            entry = next(entry for entry in tensor.external_data if entry.key == "location")
            path = find(entry.value).resolve()
            entry.value = path.name
            load_external_data_for_tensor(tensor, str(path.parent))
    return model.SerializeToString(), files


def node_outputs(file: OnnxFile) -> set[str]:
    return {name for node in file.proto.graph.node for name in node.output if name}


def _nested_tensors(graph: onnx.GraphProto) -> Iterator[onnx.TensorProto]:
    for attribute in (attribute for node in graph.node for attribute in node.attribute):
        yield from (attribute.t, *attribute.g.initializer, *_nested_tensors(attribute.g))
