"""Gives an ONNX graph weights that are in memory already, without copying them into it."""

from __future__ import annotations

import copy
from collections.abc import Mapping

import numpy as np
import onnx

from tinyinfer.frontend.onnx.file import OnnxFile
from tinyinfer.frontend.onnx.wire import TAKEN
from tinyinfer.ir.types import Array


def with_weights(proto: onnx.ModelProto, weights: Mapping[str, Array]) -> OnnxFile:
    """`proto`, with those of its inputs that `weights` names as initializers."""
    proto, taken = copy.deepcopy(proto), {}
    graph = proto.graph
    inputs = [value for value in graph.input if value.name not in weights]
    graph.ClearField("input")
    graph.input.extend(inputs)
    for name, array in weights.items():
        code = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        graph.initializer.add(name=name, data_type=code, dims=array.shape).external_data.add(
            key=TAKEN, value=name
        )
        taken[name] = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
    return OnnxFile(proto, None, taken)
