"""Finds and parses an ONNX file, and reads its tensors, wherever they are stored."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import TypeAlias

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from tinyinfer.errors import ModelError, UnsupportedError
from tinyinfer.frontend.files import ModelFile
from tinyinfer.frontend.onnx.names import with_text_names
from tinyinfer.frontend.onnx.wire import TAKEN, split_weights
from tinyinfer.ir.types import DTYPES, FLOAT64, Array, DType
from tinyinfer.storage.mapping import map_file

ModelProto: TypeAlias = onnx.ModelProto

DEFAULT_DOMAINS = ("", "ai.onnx")
FOUR_BIT_TYPES = (onnx.TensorProto.INT4, onnx.TensorProto.UINT4)
_ELEMENT_TYPES: dict[int, DType] = {
    onnx.helper.np_dtype_to_tensor_dtype(dtype): dtype for dtype in (*DTYPES, FLOAT64)
}

# Files that people mistake for a model, by a pattern for how they start.
_LOOKALIKES = {
    b"version https://git-lfs": "a Git LFS pointer; run `git lfs pull` to get the model itself",
    b"<": "a web page; download the raw file instead or, for the Hugging Face Hub, write hf://ORG/REPO",
    b"PK\x03\x04": "a zip archive; unpack it or, if torch.export.save wrote it, pass torch.export.load(path)",
    b"\x1f\x8b": "compressed with gzip; unpack it first",
    b".{,4}ORTM": "in ONNX Runtime's own format; use the .onnx file that it was made from",
    b".{,4}TFL3": "a TensorFlow Lite model; convert it to ONNX first",
    b"\x89HDF": "an HDF5 file, as Keras writes; export the model to ONNX first",
}


@dataclass(frozen=True)
class OnnxFile:
    proto: onnx.ModelProto
    find_data: Callable[[str], Path] | None  # locates external data; None for a model with no folder
    taken: Mapping[str, memoryview] = field(default_factory=dict)  # the bytes that `proto` was parsed without
    map_data: Callable[[Path], memoryview] = map_file

    def read_tensor(self, tensor: onnx.TensorProto) -> Array:
        """4-bit integers are widened to int8."""
        if min(tensor.dims, default=0) < 0:
            raise ModelError(f"the tensor {tensor.name!r} has a negative dimension")
        try:
            if tensor.data_type in FOUR_BIT_TYPES:
                if (raw := self.stored_apart(tensor)) is not None:
                    tensor = onnx.TensorProto(
                        name=tensor.name, data_type=tensor.data_type, dims=tensor.dims, raw_data=raw.tobytes()
                    )
                return onnx.numpy_helper.to_array(tensor).astype(np.int8)
            dtype = element_type(tensor.data_type)
            raw = self.stored_apart(tensor)
            if raw is None:
                return onnx.numpy_helper.to_array(tensor)
            return np.frombuffer(raw, dtype).reshape(tensor.dims)
        except (ValueError, OSError) as error:
            raise ModelError(f"cannot read the tensor {tensor.name!r}: {error}") from error

    @staticmethod
    def stored_size(tensor: onnx.TensorProto) -> int:
        count = math.prod(tensor.dims)
        is_packed = tensor.data_type in FOUR_BIT_TYPES
        return (count + 1) // 2 if is_packed else count * element_type(tensor.data_type).itemsize

    def stored_apart(self, tensor: onnx.TensorProto) -> memoryview | None:
        """The tensor's bytes, unless the proto itself holds them."""
        entries = {entry.key: entry.value for entry in tensor.external_data}
        if tensor.data_location != onnx.TensorProto.EXTERNAL:
            return self.taken.get(entries.get(TAKEN, ""))
        location, offset = entries.get("location", ""), int(entries.get("offset", 0))
        if self.find_data is None:
            raise ModelError(
                f"the weights are in a separate file, {location!r}: load the model by its path or URL"
            )
        path = self.find_data(location)
        if not path.is_file():
            raise ModelError(f"the model's weights file {path} is missing")
        size = self.stored_size(tensor)
        if offset < 0 or offset + size > len(data := self.map_data(path)):
            raise ModelError(f"the weights file {path} is too short to hold {tensor.name!r}")
        return data[offset : offset + size]


def read_onnx(proto: onnx.ModelProto) -> OnnxFile:
    return OnnxFile(_checked(proto, "the ModelProto"), None)


def stored_tensors(graph: onnx.GraphProto) -> Iterator[tuple[str | None, onnx.TensorProto]]:
    """Its initializers and its attributes' tensors, in nested graphs too, with the names of their values."""
    yield from ((tensor.name, tensor) for tensor in graph.initializer)
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("t"):
                yield next(iter(node.output), None) if node.op_type == "Constant" else None, attribute.t
            yield from stored_tensors(attribute.g)


def opset_of(proto: onnx.ModelProto) -> int:
    return next((entry.version for entry in proto.opset_import if entry.domain in DEFAULT_DOMAINS), 0)


def element_type(code: int) -> DType:
    if code not in _ELEMENT_TYPES:
        types = onnx.TensorProto.DataType
        raise UnsupportedError(f"element type {types.Name(code).lower() if code in types.values() else code}")
    return _ELEMENT_TYPES[code]


def declared_size(dim: onnx.TensorShapeProto.Dimension) -> int | str | None:
    """Some exporters write -1 for an open dimension."""
    return dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param or None


def type_code(dtype: DType | None) -> int:
    return 0 if dtype is None else onnx.helper.np_dtype_to_tensor_dtype(dtype)


def type_name(dtype: DType | None) -> str:
    """As ONNX spells it, such as `tensor(float)`."""
    return f"tensor({onnx.TensorProto.DataType.Name(type_code(dtype)).lower()})"


def parse_onnx(file: ModelFile, whole: bool = False) -> OnnxFile:
    """With `whole`, the proto keeps all its weights, so that another library can read it."""
    if not (head := bytes(file.data[:256])):
        raise ModelError(f"{file.what} is empty")
    head = head.removeprefix(b"\xef\xbb\xbf").lstrip()
    lookalike = next((kind for start, kind in _LOOKALIKES.items() if re.match(start, head, re.DOTALL)), None)
    try:
        data, taken = (bytes(file.data), {}) if whole else split_weights(file.data)
        proto = _checked(onnx.ModelProto.FromString(data), file.what)
    except (DecodeError, ModelError) as error:
        cause = f"it is {lookalike}" if lookalike else "it is cut short, damaged or in another format"
        raise ModelError(f"{file.what} is not an ONNX model: {cause}") from error
    return OnnxFile(proto, file.find_file, taken, cache(partial(map_file, never_changes=file.never_changes)))


def _checked(proto: onnx.ModelProto, what: str) -> onnx.ModelProto:
    if not proto.graph.output or not proto.opset_import:
        raise ModelError(f"{what} is not a whole ONNX model: it has no outputs or no opset")
    return with_text_names(proto)
