"""Puts together, on the host, the outputs that a plan gives in parts."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from tinyinfer.gpu.arrays import DeviceArray
from tinyinfer.ir.types import Array
from tinyinfer.plan import Part


def whole_outputs(
    outputs: Mapping[str, DeviceArray], parts: Mapping[str, Part]
) -> dict[str, Array | DeviceArray]:
    """In the same order. Parts are read one by one, so the host holds little more than the result."""
    results: dict[str, Array | DeviceArray] = {}
    arrays: dict[str, Array] = {}
    for name, output in outputs.items():
        if (part := parts.get(name)) is None:
            results[name] = output
            continue
        if part.whole not in arrays:
            arrays[part.whole] = results[part.whole] = np.empty(part.shape, output.dtype)
        part.of(arrays[part.whole])[...] = output.download()
    return results
