"""Reads a layer list's weights from an .npz or a .safetensors file. Content decides which, not the suffix."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from ml_dtypes import bfloat16
from safetensors import SafetensorError, safe_open

from tinyinfer.errors import InputError, ModelError, StorageError
from tinyinfer.ir.types import Array
from tinyinfer.storage.array_files import read_arrays
from tinyinfer.storage.signatures import SIGNATURE_BYTES, is_lfs_pointer, is_safetensors

_FLOATS = ("BF16", "F16", "F32", "F64")


def read_weights(path: Path) -> dict[str, Array]:
    try:
        with path.open("rb") as file:
            head = file.read(SIGNATURE_BYTES)
        if is_safetensors(head):
            return _read_safetensors(path)
        if is_lfs_pointer(head):
            raise ModelError(f"the weights file {path} is a Git LFS pointer; run `git lfs pull`")
        arrays = read_arrays(path) if head.startswith(b"PK") else None
    except OSError as error:
        raise ModelError(f"cannot read the weights file {path}: {error.strerror}") from error
    except (InputError, StorageError) as error:
        raise ModelError(str(error)) from error
    if not isinstance(arrays, dict):
        raise ModelError(f"the weights file {path} is neither an .npz nor a .safetensors file")
    return arrays


def _read_safetensors(path: Path) -> dict[str, Array]:
    """Its floats. A checkpoint also holds counters, which no layer takes."""
    try:
        with safe_open(path, "numpy") as file:
            names = file.keys()
            arrays = {n: file.get_tensor(n) for n in names if file.get_slice(n).get_dtype() in _FLOATS}
    except SafetensorError as error:
        raise ModelError(f"{path} is cut short or damaged: {error}") from error
    return {name: x.astype(np.float32) if x.dtype == bfloat16 else x for name, x in arrays.items()}
