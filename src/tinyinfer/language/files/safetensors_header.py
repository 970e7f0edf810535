"""Parses a safetensors file's header. The `safetensors` package needs all of a file, and copies tensors."""

from __future__ import annotations

import msgspec

from tinyinfer.errors import ModelError
from tinyinfer.language.files.places import File
from tinyinfer.language.files.tensors import Stored
from tinyinfer.language.files.values import Count
from tinyinfer.storage.signatures import is_safetensors

MAX_HEADER_BYTES = 100_000_000  # the format's own limit
_FIRST_READ_BYTES = 1 << 17
_FLOATS = ("F32", "F16", "BF16")


class _Entry(msgspec.Struct):
    dtype: str
    shape: tuple[Count, ...]
    data_offsets: tuple[int, int]


def read_header(file: File) -> list[Stored]:
    data = file.head(_FIRST_READ_BYTES)
    start = 8 + int.from_bytes(data[:8], "little")
    if not is_safetensors(bytes(data[:9])) or start > MAX_HEADER_BYTES:
        raise ModelError(f"{file.name} is {'not a safetensors file' if data else 'empty'}")
    try:
        raw = msgspec.json.decode(file.head(start)[8:start], type=dict[str, msgspec.Raw])
        entries = {n: msgspec.json.decode(raw[n], type=_Entry) for n in raw if n != "__metadata__"}
    except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
        raise ModelError(f"{file.name} is cut short or damaged: {error}") from None

    tensors, end = [], start
    for name, entry in sorted(entries.items(), key=lambda item: item[1].data_offsets):
        tensor = Stored(name, entry.dtype, entry.shape or (1,), file, end)
        first, end = (start + offset for offset in entry.data_offsets)
        if first != tensor.offset or end < first or (entry.dtype in _FLOATS and tensor.end != end):
            raise ModelError(f"{file.name} is damaged: {name!r} is not where it should be")
        tensors.append(tensor)
    if file.size is not None and file.size < end:
        raise ModelError(f"{file.name} is cut short: it has {file.size:,} bytes, and needs {end:,}")
    return tensors
