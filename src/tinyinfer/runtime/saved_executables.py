"""Keeps a model's executables in the cache folder, so that another process lowers and compiles no graph.

A file holds those of one *key*, the latest first. They differ in their guards, or in the tuning that they
were made under. Each is compressed with a checksum, and one that fails it is a miss.
"""

from __future__ import annotations

import hashlib
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from tinyinfer.compiler import Executable
from tinyinfer.compiler.serialization import from_plain, guards_from_plain, to_plain
from tinyinfer.errors import StorageError
from tinyinfer.ir.guards import Guards
from tinyinfer.ir.model import Model
from tinyinfer.runtime.fingerprints import source_fingerprint
from tinyinfer.runtime.weights import content_digest
from tinyinfer.storage import atomic_write, cache_dir
from tinyinfer.storage.bounded import mark_used, model_cache_bytes, private_folder, trim

VERSION = 1

_FOLDER = "executables"
_ROOMS = ("ir", "nn", "frontend", "compiler", "kernels", "runtime")
_SOURCES = ("plan.py", "kernels/wgsl/*", "language/*.py", *(f"{room}/**/*.py" for room in _ROOMS))
_MAX_PER_KEY = 32
_SHARE_OF_CACHE = 1 / 16  # beside what the copies of weights may take

_bytes_until_trim = 0  # listing the folder takes longer than saving, so it is not done each time


class _Entry(msgspec.Struct):
    version: int
    name: str  # of its file, which could have been copied over another
    winners: dict[str, str | None]  # at each site with a choice: the variant that tuning had found, if any
    executable: dict[str, Any]


class SavedExecutables:
    def __init__(self, model: Model) -> None:
        self._model = model

    def find(self, key: str, fits: Callable[[Guards, Mapping[str, str | None]], bool]) -> Executable | None:
        """`fits` is given an executable's guards and winners."""
        if not model_cache_bytes():
            return None
        path = self._path(key)
        for packed in _read(path):
            with suppress(zlib.error, msgspec.DecodeError):
                entry = msgspec.msgpack.decode(zlib.decompress(packed), type=_Entry)
                is_ours = (entry.version, entry.name) == (VERSION, path.name)
                if is_ours and fits(guards_from_plain(entry.executable), entry.winners):
                    mark_used(path)
                    return from_plain(entry.executable, self._model.constants)
        return None

    def add(self, key: str, executable: Executable, winners: dict[str, str | None]) -> None:
        """Where it cannot be saved, the next process compiles it again."""
        global _bytes_until_trim
        if not (room := int(model_cache_bytes() * _SHARE_OF_CACHE)):
            return
        path = self._path(key)
        entry = _Entry(VERSION, path.name, winners, to_plain(executable, self._model.constants))
        # msgpack has no integer past 64 bits, and no name with a lone surrogate.
        with suppress(OSError, StorageError, OverflowError, UnicodeEncodeError):
            packed, folder = zlib.compress(msgspec.msgpack.encode(entry), 1), private_folder(_FOLDER)
            data = msgspec.msgpack.encode([packed, *_read(path)][:_MAX_PER_KEY])
            with atomic_write(path, durable=False) as file:
                file.write(data)
            _bytes_until_trim -= len(packed)
            if _bytes_until_trim < 0:
                _bytes_until_trim = room // 8
                trim(folder, room - _bytes_until_trim)

    @cached_property
    def _identity(self) -> str:
        model = self._model
        named = {} if model.is_keyed_by_content else model.constants  # else `structure` has their digests
        read = {key: constant for key, constant in named.items() if key not in model.unread}
        return f"{VERSION} {source_fingerprint(*_SOURCES)} {model.structure} {content_digest(read)}"

    def _path(self, key: str) -> Path:
        return cache_dir() / _FOLDER / hashlib.sha256(ascii((self._identity, key)).encode()).hexdigest()


def _read(path: Path) -> list[bytes]:
    try:
        return msgspec.msgpack.decode(path.read_bytes(), type=list[bytes])
    except (OSError, msgspec.DecodeError):
        return []
