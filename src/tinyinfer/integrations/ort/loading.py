"""Reads a session's model, as its options change it."""

from __future__ import annotations

import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tinyinfer.frontend import ModelSource
from tinyinfer.frontend.files import beside, open_model
from tinyinfer.frontend.layers.model import LayerList
from tinyinfer.frontend.onnx.file import (
    ModelProto,
    OnnxFile,
    parse_onnx,
    read_onnx,
    stored_tensors,
    type_name,
)
from tinyinfer.frontend.onnx.host_outputs import HostOutput, with_numeric_outputs
from tinyinfer.frontend.onnx.initializers import with_initializers
from tinyinfer.frontend.onnx.interface import Interface, NodeArg
from tinyinfer.frontend.onnx.model import OnnxModel
from tinyinfer.frontend.sources import is_json, parse_model, read_model
from tinyinfer.integrations.ort.errors import InvalidArgument, InvalidProtobuf, NoSuchFile, translated
from tinyinfer.integrations.ort.options import SessionOptions
from tinyinfer.storage import is_url

_WEIGHTS_FOLDER = "session.model_external_initializers_file_folder_path"


class _Declared(NamedTuple):
    """The interface of a model that is not an ONNX file."""

    inputs: list[NodeArg]
    outputs: list[NodeArg]
    defaults: list[NodeArg]


class Loaded(NamedTuple):
    model: OnnxModel | LayerList
    interface: Interface | _Declared
    output_names: list[str]
    host_outputs: dict[str, HostOutput]


def read(source: ModelSource, options: SessionOptions) -> OnnxFile | OnnxModel | LayerList:
    with translated(NoSuchFile if _is_absent(source) else InvalidProtobuf):
        found = _read(source)
    if not isinstance(found, OnnxFile):
        if options._initializers:
            raise InvalidArgument("only an ONNX file has initializers to replace")
        return found
    if folder := options._entries.get(_WEIGHTS_FOLDER):
        found = replace(found, find_data=partial(beside, Path(folder, "model")))
    if options._initializers or options._files:
        _require_replaceable(found, options)
        arrays = {name: np.asarray(value) for name, value in options._initializers.items()}
        found = with_initializers(found, arrays, options._files)
    return found


def prepared(found: OnnxFile | OnnxModel | LayerList, options: SessionOptions) -> Loaded:
    if not isinstance(found, OnnxFile):
        sides = (found.inputs, found.outputs, found.optional_inputs)
        args = ([NodeArg(x.name, type_name(x.dtype), list(x.shape or ())) for x in side] for side in sides)
        return Loaded(found, _Declared(*args), [info.name for info in found.outputs], {})
    numeric, host_outputs = with_numeric_outputs(found)
    model = OnnxModel(numeric)
    interface = Interface(found, options._sizes_by_name, options._sizes_by_denotation)
    return Loaded(model, interface, [value.name for value in found.proto.graph.output], host_outputs)


def _require_replaceable(file: OnnxFile, options: SessionOptions) -> None:
    """Options may serve several models, so `add_initializer` may name what this one lacks."""
    stored = {name for name, _ in stored_tensors(file.proto.graph)}
    constants = {name for node in file.proto.graph.node if node.op_type == "Constant" for name in node.output}
    for name in options._initializers.keys() - stored:
        if name in options._required or name in constants:
            raise InvalidArgument(f"the model has no stored tensor {name!r} to replace")


def _is_absent(source: ModelSource) -> bool:
    if not isinstance(source, str | os.PathLike) or is_url(os.fspath(source)):
        return False
    return not source or not os.access(Path(source).expanduser(), os.R_OK)


def _read(source: ModelSource) -> OnnxFile | OnnxModel | LayerList:
    if isinstance(source, ModelProto):
        return read_onnx(source)
    if not isinstance(source, str | os.PathLike | bytes | bytearray | memoryview):
        return read_model(source)
    file = open_model(source)
    return parse_model(file) if is_json(file) else parse_onnx(file)
