"""Maps a model's files into memory, where they take room only while they are read.

A mapping sees later writes to its file, and reading it past a cut kills the process. `onnx.save` does both
to a file that is there already. So what is mapped is a copy in the cache folder, which nothing rewrites. It
is made once, and later processes only compare it with the original.
"""

from __future__ import annotations

import hashlib
import mmap
import os
import shutil
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import IO
from weakref import WeakSet

import numpy as np
import numpy.typing as npt

from tinyinfer.errors import StorageError
from tinyinfer.storage.bounded import mark_used, model_cache_bytes, private_folder, trim
from tinyinfer.storage.files import atomic_write

_MIN_MAPPED_BYTES = 1 << 20  # less is not worth a file
_MAX_MAPPINGS = 64  # each holds a file descriptor, and macOS gives a process 256
_CHUNK_BYTES = 1 << 18
_THREADS, _MIN_BYTES_PER_THREAD = min(8, os.cpu_count() or 1), 4 << 20

_mappings: WeakSet[mmap.mmap] = WeakSet()
_mappings_lock = threading.Lock()


def map_file(path: Path, never_changes: bool = False) -> memoryview:
    """The file's contents as they are now, whatever happens to it later. Where no copy can be made, they are
    read into memory."""
    with path.open("rb") as file:
        status = os.fstat(file.fileno())
        if status.st_size >= _MIN_MAPPED_BYTES and len(_mappings) < _MAX_MAPPINGS:
            room = model_cache_bytes()
            with suppress(OSError, ValueError, StorageError):
                return memoryview(_mapped(file) if never_changes else _mapped_copy(file, path, status, room))
            file.seek(0)
        return memoryview(file.read())


def release_mapped_pages() -> None:
    """They no longer count as this process's memory, and come back from the file if they are read again."""
    with _mappings_lock:
        mappings = list(_mappings)
    for mapping in mappings if hasattr(mmap, "MADV_DONTNEED") else ():
        mapping.madvise(mmap.MADV_DONTNEED)


def _mapped_copy(file: IO[bytes], path: Path, status: os.stat_result, room: int) -> mmap.mmap:
    folder = private_folder("weights")
    if status.st_size > room:
        with tempfile.TemporaryFile(dir=folder) as nameless:
            shutil.copyfileobj(file, nameless, _CHUNK_BYTES)
            nameless.flush()
            return _mapped(nameless)
    # A changed file gets another name, since Windows cannot replace one that is mapped.
    place = hashlib.sha256(os.fsencode(path.resolve())).hexdigest()[:32]
    copy = folder / f"{place}-{status.st_size}-{status.st_mtime_ns}"
    with suppress(OSError, ValueError), copy.open("rb") as kept:
        if len(mapping := _mapped(kept)) == status.st_size and _holds(path, mapping):
            mark_used(copy)
            return mapping
        del mapping  # not closed, since another thread may be releasing its pages
    for outdated in folder.glob(f"{place}-*"):
        with suppress(OSError):
            outdated.unlink()
    trim(folder, room - status.st_size)
    with atomic_write(copy, durable=False) as written:
        shutil.copyfileobj(file, written, _CHUNK_BYTES)
    with copy.open("rb") as kept:
        return _mapped(kept)


def _mapped(file: IO[bytes]) -> mmap.mmap:
    mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    with _mappings_lock:
        _mappings.add(mapping)
    return mapping


def _holds(path: Path, mapping: mmap.mmap) -> bool:
    """Whether it has the same bytes. A size and a time can stay the same when they do not."""
    share = max(-(-len(mapping) // _THREADS), _MIN_BYTES_PER_THREAD)
    starts, equal = range(0, len(mapping), share), list[int]()

    def compare(start: int) -> None:
        kept = np.frombuffer(mapping, np.uint8)[start : start + share]
        chunk = np.empty(_CHUNK_BYTES, np.uint8)
        with suppress(OSError), path.open("rb") as file:
            file.seek(start)
            for at in range(0, kept.size, chunk.size):
                count = file.readinto(chunk.data[: kept.size - at])
                if not _are_equal(chunk[:count], kept[at : at + chunk.size]):
                    return
            equal.append(start)

    threads = [threading.Thread(target=compare, args=[start], daemon=True) for start in starts[1:]]
    for thread in threads:
        thread.start()
    compare(0)
    for thread in threads:
        thread.join()
    return len(equal) == len(starts)


def _are_equal(a: npt.NDArray[np.uint8], b: npt.NDArray[np.uint8]) -> bool:
    """NumPy lets go of the interpreter's lock while it compares, and `bytes` do not."""
    words = np.uint8 if a.size % 8 or b.size % 8 else np.uint64
    return np.array_equal(a.view(words), b.view(words))
