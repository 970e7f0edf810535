"""Primitives for a value that changes a few rows at a time, such as a key-value cache."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from tinyinfer.errors import ModelError
from tinyinfer.ir.ops.base import Op
from tinyinfer.ir.ops.elementwise import Elementwise
from tinyinfer.ir.types import Array, TensorType, common_dtype


@dataclass(frozen=True)
class Update(Op):
    """`data`, with `rows` written along `axis` from position `at` on. Rows that fall outside it are dropped.

    `at` is one integer, or one for each item of `rows` along the first axis. If `axis` is that axis, each row
    thus has a position of its own, and no two may share one. Where `data` is an input, the kernel writes into
    its buffer. Further operands only order the work: they read `data`, so they come first.
    """

    axis: int

    def infer(self, *operands: TensorType) -> TensorType:
        data, rows, at = operands[:3]
        axis = self.axis
        if rows.shape[:axis] + rows.shape[axis + 1 :] != data.shape[:axis] + data.shape[axis + 1 :]:
            raise ModelError(f"cannot write {rows} into {data} along axis {axis}")
        if at.dtype.kind != "i" or not (at.size == 1 or at.shape == rows.shape[:1]):
            raise ModelError(f"{at} is neither one position in {data} nor one for each of its items")
        return TensorType(common_dtype(data, rows), data.shape)

    def evaluate(self, *operands: Array) -> Array:
        data, rows, at = operands[:3]
        result, length, room = data.copy(), rows.shape[self.axis], data.shape[self.axis]
        if self.axis == 0 and at.size > 1:
            is_inside = (at >= 0) & (at < room)
            result[at[is_inside]] = rows[is_inside]
            return result
        for item, start in enumerate(at.ravel().tolist()):
            first, end = max(start, 0), min(start + length, room)
            items = slice(None) if at.size == 1 else slice(item, item + 1)
            into, source = (np.moveaxis(x[items], self.axis, 0) for x in (result, rows))
            if first < end:
                into[first:end] = source[first - start : end - start]
        return result


@dataclass(frozen=True)
class ClearUnused(Elementwise):
    """A `where` that sets the unused end of a cache to 0, for a caller who looks. State needs no clearing."""

    function: str = "where"
