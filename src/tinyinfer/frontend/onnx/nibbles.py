"""Reads weights of ONNX's 4-bit integer types, as int8."""

from __future__ import annotations

import copy
import math

import numpy as np
import onnx

from tinyinfer.errors import ModelError
from tinyinfer.frontend.onnx.file import OnnxFile
from tinyinfer.ir.types import Array

NIBBLE_TYPES = (onnx.TensorProto.INT4, onnx.TensorProto.UINT4)
# Only operators that dequantize give the same result on the wider type.
NIBBLE_READERS = ("DequantizeLinear", "com.microsoft.DequantizeLinear", "com.microsoft.GatherBlockQuantized")


def read_nibbles(file: OnnxFile, tensor: onnx.TensorProto) -> Array:
    if min(tensor.dims, default=0) < 0:
        raise ModelError(f"the tensor {tensor.name!r} has a negative dimension")
    count, as_bytes = math.prod(tensor.dims), copy.copy(tensor)
    as_bytes.data_type, as_bytes.dims[:] = onnx.TensorProto.UINT8, [(count + 1) // 2]
    pairs = file.read_tensor(as_bytes)
    # With a value in a byte's high half, the shift down extends the sign if the byte's type has one.
    high = np.stack([pairs << 4, pairs], -1).view(np.int8 if tensor.data_type == tensor.INT4 else np.uint8)
    values: Array = (high >> 4).view(np.int8)
    return values.ravel()[:count].reshape(tensor.dims)
