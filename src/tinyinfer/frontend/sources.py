"""Reads a model from wherever it is, and tells an ONNX file from a layer list."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from tinyinfer.errors import InputError, ModelError
from tinyinfer.frontend.files import ModelFile, open_model
from tinyinfer.frontend.layers.model import LayerList
from tinyinfer.frontend.onnx.file import ModelProto, parse_onnx, read_onnx
from tinyinfer.frontend.onnx.model import OnnxModel
from tinyinfer.storage.json_files import parse_json, starts_like_json

PyTorchModel: TypeAlias = Callable[..., Any]  # a Module, an ExportedProgram or an ONNXProgram
ModelSource: TypeAlias = (
    str
    | os.PathLike[str]
    | bytes
    | bytearray
    | memoryview
    | ModelProto
    | Mapping[str, Any]
    | OnnxModel
    | LayerList
    | PyTorchModel
)


def read_model(
    source: ModelSource, example_inputs: object = None, dynamic_shapes: object = None
) -> OnnxModel | LayerList:
    if _is_pytorchs(source):
        return _read_pytorchs(source, example_inputs, dynamic_shapes)
    if example_inputs is not None or dynamic_shapes is not None:
        raise InputError("example_inputs and dynamic_shapes are for a PyTorch module")
    if isinstance(source, OnnxModel | LayerList):
        return source
    if isinstance(source, Mapping):
        if source and all(hasattr(x, "dtype") for x in source.values()):
            raise ModelError(
                "this is a state dict, which has weights but no graph: load it into its module, "
                "and pass that, with example_inputs"
            )
        return LayerList(source, lambda location: Path(location).expanduser())
    if isinstance(source, ModelProto):
        return OnnxModel(read_onnx(source))
    return parse_model(open_model(source))


def _is_pytorchs(source: object) -> bool:
    """Without importing torch, which takes seconds."""
    kinds = {base.__name__ for base in type(source).__mro__ if base.__module__.startswith("torch.")}
    return not kinds.isdisjoint({"Module", "ExportedProgram", "ONNXProgram"})


def _read_pytorchs(source: object, example_inputs: object, dynamic_shapes: object) -> OnnxModel:
    from tinyinfer.frontend.pytorch.programs import read_program

    return read_program(source, example_inputs, dynamic_shapes)


def is_json(file: ModelFile) -> bool:
    return starts_like_json(bytes(file.data[:1024])) or file.what.lower().endswith(".json")


def parse_model(file: ModelFile) -> OnnxModel | LayerList:
    if not is_json(file):
        return OnnxModel(parse_onnx(file))
    try:
        document = parse_json(bytes(file.data), what := file.what)
    except InputError as error:
        raise ModelError(str(error)) from error
    if not isinstance(document, dict) or "layers" not in document:
        raise ModelError(f"{what} is JSON, but not a layer list: it is not an object with 'layers'")
    try:
        return LayerList(document, file.find_file)
    except ModelError as error:
        raise type(error)(f"{what}: {error}") from error
