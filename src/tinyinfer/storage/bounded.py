"""Folders of the cache that are bounded in size. The files that were used longest ago go first."""

import os
import re
import time
from contextlib import suppress
from pathlib import Path

from tinyinfer.errors import InputError
from tinyinfer.storage.files import cache_dir

_SIZE = re.compile(r"\s*(\d{1,18}(?:\.\d+)?)\s*([KMGT]?)(?:i?B)?\s*", re.IGNORECASE)
_ABANDONED_AFTER_SECONDS = 3600


def bytes_setting(variable: str, default: int) -> int:
    text = os.environ.get(variable)
    if not text:
        return default
    match = _SIZE.fullmatch(text)
    if match is None:
        raise InputError(f"{variable} is {text!r}; expected a number of bytes, or a size such as 500M or 20G")
    return int(float(match[1]) * (1 << 10 * " KMGT".index(match[2].upper() or " ")))


def model_cache_bytes() -> int:
    return bytes_setting("TINYINFER_MODEL_CACHE_BYTES", 4 << 30)


def private_folder(name: str) -> Path:
    """A folder of the cache that only its owner may read, since the models that go there may be secret."""
    (folder := cache_dir() / name).mkdir(0o700, parents=True, exist_ok=True)
    return folder


def mark_used(path: Path) -> None:
    with suppress(OSError):
        os.utime(path)


def trim(folder: Path, max_bytes: int) -> None:
    """Other processes may be doing the same, so any file can vanish at any time."""
    entries = []
    for path in folder.glob("*"):
        with suppress(OSError):
            status = path.stat()
            if path.suffix != ".partial":
                entries.append((status.st_mtime_ns, status.st_size, path))
            elif time.time() - status.st_mtime > _ABANDONED_AFTER_SECONDS:
                path.unlink()
    for _, size, path in sorted(entries, reverse=True):
        max_bytes -= size
        if max_bytes < 0:
            with suppress(OSError):
                path.unlink()
