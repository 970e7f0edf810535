"""Decodes names that an exporter wrote in a legacy code page. Protobuf gives those as bytes, not text."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from itertools import islice
from typing import Any

import onnx

from tinyinfer.errors import InputError, ModelError
from tinyinfer.storage.text import decode_text

_TENSOR_NAME = onnx.TensorProto.DESCRIPTOR.fields_by_name["name"]


def with_text_names(model: onnx.ModelProto) -> onnx.ModelProto:
    """`model`, or a copy if any name is not UTF-8."""
    names = {name for *_, held in _strings(model) for name in held}
    undecoded = sorted(name for name in names if isinstance(name, bytes))
    if not undecoded:
        return model
    try:  # all at once, since one name is too short to tell its encoding
        lines = iter(decode_text(b"\n".join(undecoded), "a name in the model").split("\n"))
    except InputError as error:
        raise ModelError(str(error)) from error
    text = {name: "\n".join(islice(lines, name.count(b"\n") + 1)) for name in undecoded}
    if len({text.get(name, name) for name in names}) < len(names):
        raise ModelError("the model has one name in two encodings; export it again in UTF-8")
    model = copy.deepcopy(model)
    for message, field, held in list(_strings(model)):
        if isinstance(held, tuple):
            if held[0] in text:
                setattr(message, field, text[held[0]])
        else:
            held[:] = [text.get(name, name) for name in held]
    return model


def _strings(model: onnx.ModelProto) -> Iterator[tuple[Any, str, Any]]:
    """Each string field: its message, its name and its values. The value of a singular one is in a tuple."""
    waiting: list[Any] = [model]
    while waiting:
        message = waiting.pop()
        # Listing a tensor's fields would copy its data.
        is_tensor = isinstance(message, onnx.TensorProto)
        for field, held in [(_TENSOR_NAME, message.name)] if is_tensor else message.ListFields():
            if field.type == field.TYPE_MESSAGE:
                waiting.extend([held] if hasattr(held, "ListFields") else held)
            elif field.type == field.TYPE_STRING:
                yield message, field.name, (held,) if isinstance(held, str | bytes) else held
