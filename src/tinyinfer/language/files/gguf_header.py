"""Parses a GGUF file's header. `gguf.GGUFReader` makes two arrays for each token, which takes seconds."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import pairwise
from typing import Any

import gguf
import numpy as np
from gguf import GGUFValueType as Type

from tinyinfer.errors import ModelError, UnsupportedError
from tinyinfer.language.files.places import CONFIG, WEIGHTS, File
from tinyinfer.language.files.tensors import Stored
from tinyinfer.storage.signatures import SIGNATURE_BYTES, is_gguf, is_safetensors

MAX_HEADER_BYTES = 128 << 20  # Gemma 3's, with 262,000 tokens, takes 7 MiB
MAX_ENTRIES = 1 << 16  # keys, or tensors
MAX_STRINGS = 1 << 22  # in all arrays together
MAX_NAME_LENGTH = 256
_FIRST_READ_BYTES = 8 << 20
_LENGTH = struct.Struct("<Q")
_SEPARATOR = "\0\1\2\3\4\5\6\7"
_NUMBERS: dict[int, np.dtype[Any]] = {
    kind: np.dtype(scalar).newbyteorder("<") for kind, scalar in gguf.GGUFReader.gguf_scalar_to_np.items()
}
_FORMAT_NAMES = {kind.value: kind.name for kind in gguf.GGMLQuantizationType}


class Metadata(Mapping[str, Any]):
    """Arrays are lists, made when they are first asked for."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self._values = values

    def __getitem__(self, key: str) -> Any:
        value = self._values[key]
        return value() if callable(value) else value

    def __contains__(self, key: object) -> bool:
        return key in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)


@dataclass(frozen=True)
class Header:
    file: File
    metadata: Metadata
    tensors: list[Stored]

    def check_layout(self) -> None:
        """That the tensors follow each other, and end within the file."""
        tensors = sorted(self.tensors, key=lambda tensor: tensor.offset)
        alignment = self.metadata.get(gguf.Keys.General.ALIGNMENT, gguf.GGUF_DEFAULT_ALIGNMENT)
        for before, tensor in pairwise(tensors):
            if tensor.offset != before.end + -before.end % alignment:
                raise ModelError(f"{self.file.name} is damaged: {tensor.name!r} is not where it should be")
        if tensors and self.file.size is not None:
            tensors[-1].check_end(self.file.size)


def read_header(file: File) -> Header:
    wanted = _FIRST_READ_BYTES
    while True:
        data = file.head(wanted)
        if is_safetensors(bytes(data[:SIGNATURE_BYTES])):
            raise ModelError(
                f"safetensors are read from a folder, or hf:// repository, with {CONFIG} and {WEIGHTS}"
            )
        if bytes(data[:1]) == b"<":
            hint = "for a model on the Hugging Face Hub, write hf://ORG/REPO[/FILE]"
            raise ModelError(f"{file.name} is a web page, not a GGUF file; {hint}")
        if not is_gguf(bytes(data[:SIGNATURE_BYTES])):
            raise ModelError(f"{file.name} is {'not a GGUF file' if data else 'empty'}")
        try:
            return _Parser(file, data[:MAX_HEADER_BYTES]).header()
        except (struct.error, OverflowError):  # it read past the end
            if len(data) < wanted or len(data) == file.size or len(data) >= MAX_HEADER_BYTES:
                raise ModelError(f"{file.name} is cut short or damaged: its header has no end") from None
        wanted *= 4


class _Parser:
    def __init__(self, file: File, data: memoryview) -> None:
        self._file, self._data, self._at, self._strings = file, data, 0, 0

    def header(self) -> Header:
        _, version, tensor_count, key_count = self._unpack("IIQQ")
        if version not in (2, 3):
            kind = "big-endian GGUF" if version in (2 << 24, 3 << 24) else f"GGUF version {version}"
            raise UnsupportedError(f"{kind} is not supported")
        if max(tensor_count, key_count) > MAX_ENTRIES:
            raise self._damaged(f"it claims {tensor_count:,} tensors and {key_count:,} keys")
        values = {self._name(): self._value() for _ in range(key_count)}
        if len(values) < key_count:
            raise self._damaged("a key appears twice")
        tensors = [self._tensor() for _ in range(tensor_count)]
        alignment = values.get(gguf.Keys.General.ALIGNMENT, gguf.GGUF_DEFAULT_ALIGNMENT)
        if not isinstance(alignment, int) or alignment <= 0 or alignment.bit_count() != 1:
            raise self._damaged("its alignment is not a power of two")
        start = self._at + -self._at % alignment
        return Header(self._file, Metadata(values), [replace(t, offset=start + t.offset) for t in tensors])

    def _tensor(self) -> Stored:
        name, (rank,) = self._name(), self._unpack("I")
        if not 1 <= rank <= 4:
            raise self._damaged(f"a tensor has {rank:,} dimensions")
        *sizes, kind, offset = self._unpack(f"{rank}QIQ")
        if 0 in sizes:
            raise self._damaged(f"the tensor {name!r} is empty")
        return Stored(name, _FORMAT_NAMES.get(kind, f"number {kind}"), tuple(sizes[::-1]), self._file, offset)

    def _value(self) -> Any:
        (kind,) = self._unpack("I")
        if kind == Type.STRING:
            return self._text()
        if kind != Type.ARRAY:
            return self._numbers(kind, 1).item()
        kind, count = self._unpack("IQ")
        if kind == Type.STRING:
            return cache(partial(_strings, *self._skip_strings(count)))
        return cache(self._numbers(kind, count).tolist)

    def _skip_strings(self, count: int) -> tuple[bytes, list[int]]:
        """Their bytes, and where in those each starts with its length."""
        self._strings += count
        if self._strings > MAX_STRINGS:
            raise self._damaged(f"it claims {self._strings:,} strings")
        data, at, length_at, starts = self._data[self._at :], 0, _LENGTH.unpack_from, []
        for _ in range(count):
            starts.append(at)
            at += length_at(data, at)[0] + 8
        return self._take(at), starts

    def _numbers(self, kind: int, count: int) -> np.ndarray[Any, Any]:
        if kind not in _NUMBERS:
            raise self._damaged(f"a value has the type {kind}")
        return np.frombuffer(self._take(count * _NUMBERS[kind].itemsize), _NUMBERS[kind])

    def _name(self) -> str:
        if len(name := self._text()) > MAX_NAME_LENGTH:
            raise self._damaged(f"a name has {len(name):,} characters")
        return name

    def _text(self) -> str:
        return self._take(*self._unpack("Q")).decode(errors="replace")

    def _unpack(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack(f"<{layout}", self._take(struct.calcsize(f"<{layout}")))

    def _take(self, count: int) -> bytes:
        """A copy, so that the metadata outlives the file."""
        start, self._at = self._at, self._at + count
        if self._at > len(self._data):
            raise struct.error
        return bytes(self._data[start : self._at])

    def _damaged(self, cause: str) -> ModelError:
        return ModelError(f"{self._file.name} is damaged: {cause}")


def _strings(data: bytes, starts: list[int]) -> list[str]:
    """With each length overwritten by a separator, one call decodes them all: twice as fast as a loop."""
    marked = bytearray(data)
    np.ndarray(max(len(data) - 7, 0), "S8", marked, strides=(1,))[starts] = _SEPARATOR
    strings = marked.decode(errors="replace").split(_SEPARATOR)[1:]
    if len(strings) == len(starts):
        return strings
    return [data[start + 8 : end].decode(errors="replace") for start, end in pairwise([*starts, len(data)])]
