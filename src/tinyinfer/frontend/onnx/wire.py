"""Reads a model's large weights straight from its file into arrays, and leaves protobuf only the rest.

Protobuf would copy each weight three times, and hold three times the model in memory while it did.
"""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Iterator
from io import BufferedIOBase
from typing import NamedTuple

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from tinyinfer.ir.types import Array

TAKEN = "tinyinfer.taken"  # among a tensor's `external_data`: the key to the bytes that were taken from it

_MIN_TAKEN_BYTES = 1 << 16  # smaller tensors stay, since ONNX's shape inference reads their values
_MAX_TENSOR_FIELDS = 64  # before the raw data; a tensor with more has a field for each of its numbers
_VARINT, _SIZED, _FIXED_BYTES = 0, 2, {1: 8, 5: 4}  # protobuf's wire types


class _Field(NamedTuple):
    number: int
    tag: bytes
    head: bytes  # the tag, and then the value or the size of what follows
    size: int


def split_weights(file: BufferedIOBase) -> tuple[bytes, dict[str, Array]]:
    """The model in a seekable `file` without the raw data of its large initializers, and that data.

    Raises:
        DecodeError: The file is not a protobuf message.
    """
    taken: dict[str, Array] = {}

    def tensor(size: int) -> bytes:
        kept, end = bytearray(), file.tell() + size
        for field in itertools.islice(_fields(file, end), _MAX_TENSOR_FIELDS):
            if _is_large(field, onnx.TensorProto.RAW_DATA_FIELD_NUMBER):
                taken[key := str(len(taken))] = data = np.empty(field.size, np.uint8)
                if file.readinto(data.data) < field.size:
                    raise DecodeError("the file shrank while it was read")
                # Messages that follow each other are read as one.
                kept += onnx.TensorProto(external_data=[{"key": TAKEN, "value": key}]).SerializeToString()
            else:
                kept += field.head + file.read(field.size)
        return bytes(kept + file.read(end - file.tell()))

    def graph(size: int) -> bytes:
        return _rewritten(file, size, onnx.GraphProto.INITIALIZER_FIELD_NUMBER, tensor)

    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    return _rewritten(file, size, onnx.ModelProto.GRAPH_FIELD_NUMBER, graph), taken


def _rewritten(file: BufferedIOBase, size: int, number: int, rewrite: Callable[[int], bytes]) -> bytes:
    """The next `size` bytes, a message, with `rewrite` reading its large fields of that `number`."""
    parts = []
    for field in _fields(file, file.tell() + size):
        if _is_large(field, number):
            inner = rewrite(field.size)
            parts += [field.tag, _encoded(len(inner)), inner]
        else:
            parts += [field.head, file.read(field.size)]
    return b"".join(parts)


def _is_large(field: _Field, number: int) -> bool:
    return field.number == number and field.size >= _MIN_TAKEN_BYTES


def _fields(file: BufferedIOBase, end: int) -> Iterator[_Field]:
    """The caller reads each one's `size` bytes before it asks for the next."""
    while file.tell() < end:
        code, tag = _varint(file)
        number, kind = divmod(code, 8)
        if not number or kind not in (_VARINT, _SIZED, *_FIXED_BYTES):
            raise DecodeError("not a field")
        value, spelled = (_FIXED_BYTES[kind], b"") if kind in _FIXED_BYTES else _varint(file)
        size = 0 if kind == _VARINT else value
        if file.tell() + size > end:
            raise DecodeError("a field is longer than the message that holds it")
        yield _Field(number, tag, tag + spelled, size)


def _varint(file: BufferedIOBase) -> tuple[int, bytes]:
    """Its value, and its bytes."""
    value, spelled = 0, b""
    while len(spelled) < 10 and (byte := file.read(1)):
        value |= (byte[0] & 0x7F) << 7 * len(spelled)
        spelled += byte
        if byte[0] < 0x80:
            return value, spelled
    raise DecodeError("a number does not end")


def _encoded(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _encoded(value >> 7)
