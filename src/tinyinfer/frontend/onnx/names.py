"""Repairs names that an exporter wrote in a legacy code page. Protobuf gives those as bytes, not text."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import Any

import onnx

_TENSOR_NAME = onnx.TensorProto.DESCRIPTOR.fields_by_name["name"]


def with_text_names(model: onnx.ModelProto) -> onnx.ModelProto:
    """`model`, or a copy if it needs repair. Bad bytes become escapes, so names that differed still do."""
    if not any(_undecoded_names(model)):
        return model
    model = copy.deepcopy(model)
    for message, field in list(_undecoded_names(model)):
        if isinstance(held := getattr(message, field), bytes):
            setattr(message, field, _text(held))
        else:
            held[:] = map(_text, list(held))
    return model


def _undecoded_names(model: onnx.ModelProto) -> Iterator[tuple[Any, str]]:
    """Each message that has one, and the field that it is in."""
    waiting: list[Any] = [model]
    while waiting:
        message = waiting.pop()
        # Listing a tensor's fields would copy its data.
        is_tensor = isinstance(message, onnx.TensorProto)
        for field, held in [(_TENSOR_NAME, message.name)] if is_tensor else message.ListFields():
            if field.type == field.TYPE_MESSAGE:
                waiting.extend([held] if hasattr(held, "ListFields") else held)
            elif (
                field.type == field.TYPE_STRING
                and not isinstance(held, str)
                and (isinstance(held, bytes) or bytes in map(type, held))
            ):
                yield message, field.name


def _text(name: str | bytes) -> str:
    return name.decode(errors="backslashreplace") if isinstance(name, bytes) else name
