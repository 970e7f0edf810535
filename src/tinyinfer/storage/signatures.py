"""Tells files of weights apart by their first bytes."""

SIGNATURE_BYTES = 32  # enough for each of these


def is_gguf(head: bytes) -> bool:
    return head.startswith(b"GGUF")


def is_safetensors(head: bytes) -> bool:
    """It starts with its header's length in eight bytes, and the header is a JSON object."""
    return head[4:9] == b"\0\0\0\0{"


def is_lfs_pointer(head: bytes) -> bool:
    """What a clone holds in place of a large file, if Git LFS is not installed."""
    return head.startswith(b"version https://git-lfs")
