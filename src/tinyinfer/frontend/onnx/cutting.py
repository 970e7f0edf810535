"""Cuts an ONNX model open, so that values inside it can be fed."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import replace

from onnx import helper

from tinyinfer.frontend.onnx.file import OnnxFile
from tinyinfer.ir.types import Array


def taking(file: OnnxFile, values: Mapping[str, Array]) -> OnnxFile:
    """The same model, in which these results of its nodes are inputs of such types instead.

    The nodes stay, since one without a name is known by its number.
    """
    proto = copy.deepcopy(file.proto)
    for node in proto.graph.node:
        node.output[:] = [f"{name}#unused" if name in values else name for name in node.output]
    proto.graph.input.extend(
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
        for name, value in values.items()
    )
    return replace(file, proto=proto)
