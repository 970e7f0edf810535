"""Reads a model from wherever it is, and tells an ONNX file from a layer list."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

from tinyinfer.errors import InputError, ModelError
from tinyinfer.frontend.files import ModelFile, open_model
from tinyinfer.frontend.layers.model import LayerList
from tinyinfer.frontend.onnx.file import ModelProto, parse_onnx, read_onnx
from tinyinfer.frontend.onnx.model import OnnxModel
from tinyinfer.storage.json_files import parse_json, starts_like_json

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
)


def read_model(source: ModelSource) -> OnnxModel | LayerList:
    if isinstance(source, OnnxModel | LayerList):
        return source
    if isinstance(source, Mapping):
        return LayerList(source, lambda location: Path(location).expanduser())
    if isinstance(source, ModelProto):
        return OnnxModel(read_onnx(source))
    return parse_model(open_model(source))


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
