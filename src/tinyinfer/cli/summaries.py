"""Describes tensors and devices as plain data."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from tinyinfer.ir.model import TensorInfo
from tinyinfer.ir.types import Array
from tinyinfer.storage import is_url, redacted

if TYPE_CHECKING:
    from tinyinfer.engine import InferenceEngine
    from tinyinfer.language.decoder import Decoder


def device_name(engine: InferenceEngine | Decoder) -> str:
    return str(engine.context.info) if engine.context else "NumPy (CPU)"


def shown_source(model: str) -> str:
    return redacted(model) if is_url(model) else model


def describe_tensor(info: TensorInfo) -> dict[str, Any]:
    return {
        "name": info.name,
        "dtype": None if info.dtype is None else str(info.dtype),
        "shape": None if info.shape is None else list(info.shape),
    }


def describe_arrays(arrays: Mapping[str, Array]) -> list[dict[str, Any]]:
    return [describe_tensor(TensorInfo(name, array.dtype, array.shape)) for name, array in arrays.items()]


def summarize_arrays(arrays: Mapping[str, Array]) -> list[dict[str, Any]]:
    """Each array's type and shape, and its least, mean and greatest value unless it is empty."""
    pairs = zip(describe_arrays(arrays), arrays.values(), strict=True)
    return [description | _value_range(array) for description, array in pairs]


def _value_range(array: Array) -> dict[str, float | None]:
    if not array.size:
        return dict.fromkeys(("min", "mean", "max"))
    numbers = array.view(np.uint8) if array.dtype == bool else array
    with np.errstate(all="ignore"):
        mean = float(numbers.mean(dtype=np.float64))
    return {"min": numbers.min().item(), "mean": mean, "max": numbers.max().item()}
