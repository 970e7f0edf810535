"""Writes a model out again, with all its weights."""

from __future__ import annotations

import copy
from pathlib import Path

import onnx

from tinyinfer.frontend.onnx.file import OnnxFile, stored_tensors
from tinyinfer.storage import atomic_write

_MAX_INLINE_BYTES = 1024


def save(file: OnnxFile, path: Path, weights_name: str | None = None) -> None:
    """With `weights_name`, or past protobuf's limit, the weights go into a second file, beside `path`."""
    proto = copy.deepcopy(file.proto)
    apart = [(x, data) for _, x in stored_tensors(proto.graph) if (data := file.stored_apart(x)) is not None]
    for tensor, _ in apart:
        tensor.ClearField("external_data")
        tensor.ClearField("data_location")
    if (
        not weights_name
        and proto.ByteSize() + sum(len(x) + 16 for _, x in apart) > onnx.checker.MAXIMUM_PROTOBUF
    ):
        weights_name = f"{path.name}.data"
    if weights_name:
        large = [(tensor, data) for tensor, data in apart if len(data) > _MAX_INLINE_BYTES]
        apart = [(tensor, data) for tensor, data in apart if len(data) <= _MAX_INLINE_BYTES]
        with atomic_write(path.parent / weights_name) as weights:
            for tensor, data in large:
                tensor.data_location = onnx.TensorProto.EXTERNAL
                for key, value in {
                    "location": weights_name,
                    "offset": weights.tell(),
                    "length": len(data),
                }.items():
                    tensor.external_data.add(key=key, value=str(value))
                weights.write(data)
    for tensor, data in apart:
        tensor.raw_data = data.tobytes()
    with atomic_write(path) as model:
        model.write(proto.SerializeToString())
