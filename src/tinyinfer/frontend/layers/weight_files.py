"""Reads a layer list's weights from an .npz or a .safetensors file. Content decides which, not the suffix."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, deserialize

from tinyinfer.errors import InputError, ModelError, StorageError
from tinyinfer.ir.types import Array
from tinyinfer.storage.array_files import read_arrays

_FLOATS = {"F16": "<f2", "F32": "<f4", "F64": "<f8"}


def read_weights(path: Path) -> dict[str, Array]:
    try:
        with path.open("rb") as file:
            head = file.read(32)
        if head[8:9] == b"{":  # the length of a header, then the header
            return _read_safetensors(path)
        if head.startswith(b"version https://git-lfs"):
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
        tensors = deserialize(path.read_bytes())  # type: ignore[no-untyped-call]
    except SafetensorError as error:
        raise ModelError(f"{path} is cut short or damaged: {error}") from error
    return {name: _floats(tensor) for name, tensor in tensors if tensor["dtype"] in (*_FLOATS, "BF16")}


def _floats(tensor: dict[str, Any]) -> Array:
    if tensor["dtype"] == "BF16":  # NumPy lacks it, but it is the upper half of a float32
        values: Array = (np.frombuffer(tensor["data"], "<u2").astype(np.uint32) << 16).view(np.float32)
    else:
        values = np.frombuffer(tensor["data"], _FLOATS[tensor["dtype"]])
    return values.reshape(tensor["shape"])
