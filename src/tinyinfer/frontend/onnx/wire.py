"""Leaves a model's large weights where they lie in its file, and gives protobuf only the rest.

For a model of 320 MiB, protobuf takes 1.5 s and 640 MiB of memory to give the arrays. This takes under 10 ms.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import onnx
from google.protobuf.message import DecodeError

TAKEN = "tinyinfer.taken"  # among a tensor's `external_data`: the key to the bytes that were taken from it

_MIN_TAKEN_BYTES = 1 << 16  # smaller tensors stay, since ONNX's shape inference reads their values
_MAX_TENSOR_FIELDS = 64  # before the raw data; a tensor with more has a field for each of its numbers
_VARINT, _SIZED, _FIXED_BYTES = 0, 2, {1: 8, 5: 4}  # protobuf's wire types


class _Field(NamedTuple):
    number: int
    tag: memoryview
    payload: memoryview
    whole: memoryview


def split_weights(model: memoryview) -> tuple[bytes, dict[str, memoryview]]:
    """`model` without the raw data of its large initializers, and views of that data.

    Raises:
        DecodeError: It is not a protobuf message.
    """
    taken: dict[str, memoryview] = {}

    def tensor(message: memoryview) -> bytes:
        kept, seen = bytearray(), 0
        for field in itertools.islice(_fields(message), _MAX_TENSOR_FIELDS):
            seen += len(field.whole)
            if _is_large(field, onnx.TensorProto.RAW_DATA_FIELD_NUMBER):
                taken[key := str(len(taken))] = field.payload
                # Messages that follow each other are read as one.
                kept += onnx.TensorProto(external_data=[{"key": TAKEN, "value": key}]).SerializeToString()
            else:
                kept += field.whole
        return bytes(kept + message[seen:])

    def graph(message: memoryview) -> bytes:
        return _rewritten(message, onnx.GraphProto.INITIALIZER_FIELD_NUMBER, tensor)

    return _rewritten(model, onnx.ModelProto.GRAPH_FIELD_NUMBER, graph), taken


def _rewritten(message: memoryview, number: int, rewrite: Callable[[memoryview], bytes]) -> bytes:
    """`message`, with `rewrite` applied to its large fields of that `number`."""
    parts: list[bytes | memoryview] = []
    for field in _fields(message):
        if _is_large(field, number):
            inner = rewrite(field.payload)
            parts += [field.tag, _encoded(len(inner)), inner]
        else:
            parts.append(field.whole)
    return b"".join(parts)


def _is_large(field: _Field, number: int) -> bool:
    return field.number == number and len(field.payload) >= _MIN_TAKEN_BYTES


def _fields(message: memoryview) -> Iterator[_Field]:
    end = 0
    while (start := end) < len(message):
        code, after_tag = _varint(message, start)
        number, kind = divmod(code, 8)
        if not number or kind not in (_VARINT, _SIZED, *_FIXED_BYTES):
            raise DecodeError("not a field")
        size, at = (_FIXED_BYTES[kind], after_tag) if kind in _FIXED_BYTES else _varint(message, after_tag)
        if (end := at if kind == _VARINT else at + size) > len(message):
            raise DecodeError("a field is longer than the message that holds it")
        yield _Field(number, message[start:after_tag], message[at:end], message[start:end])


def _varint(message: memoryview, start: int) -> tuple[int, int]:
    """Its value, and where it ends."""
    value = 0
    for count, byte in enumerate(message[start : start + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, start + count + 1
    raise DecodeError("a number does not end")


def _encoded(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _encoded(value >> 7)
