"""Tells files of weights apart by their first bytes."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from tinyinfer.storage.urls import redacted

SIGNATURE_BYTES = 32  # enough for each of these but an archive


def is_gguf(head: bytes) -> bool:
    return head.startswith(b"GGUF")


def is_safetensors(head: bytes) -> bool:
    """It starts with its header's length in eight bytes, and the header is a JSON object."""
    return head[4:9] == b"\0\0\0\0{"


def is_pickle(head: bytes) -> bool:
    """Of protocol 2 to 5. PyTorch saved these before 1.6."""
    return head[:1] == b"\x80" and head[1:2] in (b"\2", b"\3", b"\4", b"\5")


def is_torch_archive(head: bytes) -> bool:
    """A zip whose first entry, which `head` must reach, is a pickle."""
    name_length = int.from_bytes(head[26:28], "little")
    return head.startswith(b"PK\x03\x04") and head[30 : 30 + name_length].endswith(b"/data.pkl")


def is_lfs_pointer(head: bytes) -> bool:
    """What a clone holds in place of a large file, if Git LFS is not installed."""
    return head.startswith(b"version https://git-lfs")


def weights_format(source: bytes | Path | str) -> str | None:
    """Whether a file's start, a file or a URL is "GGUF" or "safetensors". A URL is judged by its suffix."""
    if isinstance(source, bytes):
        return "GGUF" if is_gguf(source) else "safetensors" if is_safetensors(source) else None
    if isinstance(source, Path):
        with suppress(OSError, ValueError):
            if source.is_file():  # reading a pipe would take its bytes
                with source.open("rb") as file:
                    if found := weights_format(file.read(SIGNATURE_BYTES)):
                        return found
    suffix = source.suffix[1:] if isinstance(source, Path) else redacted(source).rpartition(".")[2]
    return {"gguf": "GGUF", "safetensors": "safetensors"}.get(suffix.lower())
