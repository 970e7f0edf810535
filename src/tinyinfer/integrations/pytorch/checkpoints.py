"""Tells whether memory is a mapped checkpoint, as `from_pretrained` and `torch.load(mmap=True)` leave it."""

from __future__ import annotations

import ctypes
import os
import sys
from pathlib import Path

from tinyinfer.storage.signatures import SIGNATURE_BYTES, is_safetensors

_MAX_PATH = 4096


def is_in_checkpoint(address: int) -> bool:
    try:
        with Path(_file_at(address)).open("rb") as file:
            head = file.read(SIGNATURE_BYTES)
    except OSError:
        return False
    return is_safetensors(head) or head.startswith(b"PK\x03\x04")


def _file_at(address: int) -> str:
    """Empty if no file is mapped there."""
    if sys.platform == "win32":
        name, process = ctypes.create_unicode_buffer(_MAX_PATH), ctypes.c_void_p(-1)  # this one
        ctypes.windll.psapi.GetMappedFileNameW(process, ctypes.c_void_p(address), name, _MAX_PATH)
        return name.value and rf"\\?\GLOBALROOT{name.value}"
    if sys.platform == "darwin":
        name = ctypes.create_string_buffer(_MAX_PATH)
        ctypes.CDLL(None).proc_regionfilename(os.getpid(), ctypes.c_uint64(address), name, _MAX_PATH)
        return os.fsdecode(name.value)
    for line in Path("/proc/self/maps").read_bytes().splitlines():
        span, _, _, _, _, *path = line.split(maxsplit=5)
        start, end = (int(x, 16) for x in span.split(b"-"))
        if start <= address < end:
            return os.fsdecode(b"".join(path))
    return ""
