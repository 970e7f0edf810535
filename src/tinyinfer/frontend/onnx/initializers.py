"""Gives a model other weights than its file has."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import onnx

from tinyinfer.errors import InputError, ModelError
from tinyinfer.frontend.onnx.file import OnnxFile, element_type, stored_tensors
from tinyinfer.frontend.onnx.wire import TAKEN
from tinyinfer.ir.types import Array


def with_initializers(file: OnnxFile, arrays: Mapping[str, Array], files: Mapping[str, Array]) -> OnnxFile:
    """`arrays` replace initializers and Constant nodes, by name. `files` are weights files, by location."""
    proto, taken = copy.deepcopy(file.proto), dict(file.taken)

    def store(tensor: onnx.TensorProto, data: Array) -> None:
        taken[key := f"given {len(taken)}"] = data.flatten().view(np.uint8).data  # a copy
        tensor.CopyFrom(onnx.TensorProto(name=tensor.name, data_type=tensor.data_type, dims=tensor.dims))
        tensor.external_data.add(key=TAKEN, value=key)

    for name, tensor in stored_tensors(proto.graph):
        entries = {entry.key: entry.value for entry in tensor.external_data}
        if name and name in arrays:
            array, dtype, shape = arrays[name], element_type(tensor.data_type), list(tensor.dims)
            if (array.dtype, list(array.shape)) != (dtype, shape):
                given = f"{array.dtype}{list(array.shape)}"
                raise InputError(f"the initializer {name!r} is {dtype}{shape}, and cannot become {given}")
            store(tensor, array)
        elif (data := files.get(entries.get("location", ""))) is not None:
            place, size = onnx.external_data_helper.ExternalDataInfo(tensor), file.stored_size(tensor)
            if len(part := data[place.offset or 0 :][:size]) < size:
                raise ModelError(f"the given file {place.location!r} is too short to hold {tensor.name!r}")
            store(tensor, part)
    return replace(file, proto=proto, taken=taken)
