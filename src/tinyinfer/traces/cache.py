"""Keeps the columns of large traces on disk, so that opening one again needs no parsing."""

import hashlib
import warnings
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from tinyinfer.errors import StorageError, TinyInferWarning
from tinyinfer.storage import FileInfo, atomic_write, cache_dir
from tinyinfer.storage.bounded import mark_used, trim
from tinyinfer.traces.events import Events, Track
from tinyinfer.traces.limits import cache_bytes
from tinyinfer.traces.reading.reader import Contents

FORMAT_VERSION = 3
"""Goes up whenever the same file would give other columns."""
MIN_CACHED_BYTES = 16 << 20  # less JSON than this is parsed before anyone notices


class _Header(msgspec.Struct):
    version: int
    names: list[str]
    categories: list[str]
    tracks: list[Track]
    origin_ns: int
    top_level: dict[str, Any]
    warnings: list[str]
    text_bytes: int


def load(file: FileInfo) -> Contents | None:
    """What was kept of this very file. A damaged entry, which the archive's checksums reveal, is a miss."""
    if not file.version or not cache_bytes():
        return None
    path = _entry(file)
    try:
        with path.open("rb") as stream, np.load(stream) as archive:
            header = msgspec.json.decode(archive["header"].tobytes(), type=_Header)
            if header.version != FORMAT_VERSION:
                return None
            arrays = {name: archive[name] for name in archive.files if name != "header"}
        events = Events(header.names, header.categories, header.tracks, header.origin_ns, **arrays)
    except Exception:  # NumPy, zipfile and each decompressor have errors of their own
        return None
    mark_used(path)
    return Contents(events, header.top_level, header.warnings, header.text_bytes)


def store(file: FileInfo, contents: Contents) -> None:
    if not file.version or contents.text_bytes < MIN_CACHED_BYTES:
        return
    events = contents.events
    header = _Header(
        FORMAT_VERSION,
        events.names,
        events.categories,
        events.tracks,
        events.origin_ns,
        contents.top_level,
        contents.warnings,
        contents.text_bytes,
    )
    arrays: dict[str, Any] = {
        "header": np.frombuffer(msgspec.json.encode(header), np.uint8),
        **events.arrays(),
    }
    if sum(array.nbytes for array in arrays.values()) > cache_bytes():
        return
    path = _entry(file)
    try:
        with atomic_write(path) as stream:
            np.savez(stream, **arrays)
    except StorageError as error:
        warnings.warn(f"the trace will be parsed again next time: {error}", TinyInferWarning, stacklevel=3)
    else:
        trim(path.parent, cache_bytes())


def _entry(file: FileInfo) -> Path:
    identity = ascii((FORMAT_VERSION, file.location, file.size, file.version))
    return cache_dir() / "traces" / f"{hashlib.sha256(identity.encode()).hexdigest()[:32]}.npz"
