"""Primitives in which the order of elements matters: running sums, sorting, and what is built on sorting."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from tinyinfer.errors import ModelError
from tinyinfer.ir.dims import Dim
from tinyinfer.ir.ops.base import Op, widened
from tinyinfer.ir.ops.contractions import UFUNCS, ReduceKind
from tinyinfer.ir.types import BOOL, INT32, Array, TensorType, common_dtype


@dataclass(frozen=True)
class Scan(Op):
    """Along the last axis, each element folded with all before it. `build.scan` keeps that axis short."""

    function: ReduceKind

    def infer(self, x: TensorType) -> TensorType:
        return x

    def evaluate(self, x: Array) -> Array:
        x = widened(x)
        return np.asarray(UFUNCS[self.function].accumulate(x, -1, x.dtype))


@dataclass(frozen=True)
class Argsort(Op):
    """The positions that sort the last axis. Equal elements keep their order, and NaN is the largest."""

    descending: bool = False

    def infer(self, x: TensorType) -> TensorType:
        return TensorType(INT32, x.shape)

    def evaluate(self, x: Array) -> Array:
        if not self.descending:
            return np.argsort(x, kind="stable")
        return np.asarray(x.shape[-1] - 1 - np.argsort(x[..., ::-1], kind="stable")[..., ::-1])


@dataclass(frozen=True)
class TopK(Op):
    """The first `count` positions of an `Argsort`. `build.top_k` keeps the count small."""

    count: Dim
    largest: bool = True

    def infer(self, x: TensorType) -> TensorType:
        return TensorType(INT32, (*x.shape[:-1], self.count))

    def evaluate(self, *operands: Array) -> Array:
        return Argsort(self.largest).evaluate(*operands)[..., : int(self.count)]


@dataclass(frozen=True)
class Search(Op):
    """For each element of the second operand, how many of the first, a sorted vector, are less."""

    def infer(self, *operands: TensorType) -> TensorType:
        common_dtype(*operands)
        return TensorType(INT32, operands[1].shape)

    def evaluate(self, *operands: Array) -> Array:
        return np.asarray(np.searchsorted(operands[0], operands[1]))


@dataclass(frozen=True)
class Scatter(Op):
    """Folds updates [N, W] into the rows of data [R, W] that rows [N] names, in order. With no function, the
    last update replaces the row. One that names no row is dropped.

    The fourth operand is the `Argsort` of the rows. With it each result finds its own updates, so threads
    never race, and every run gives the same result.
    """

    function: ReduceKind | None

    def infer(self, data: TensorType, rows: TensorType, updates: TensorType, _: TensorType) -> TensorType:
        if updates.shape != (*rows.shape, data.shape[1]):
            raise ModelError(f"the updates {updates} do not fit the indices {rows} and the data {data}")
        return TensorType(common_dtype(data, updates), data.shape)

    def evaluate(self, *operands: Array) -> Array:
        data, rows, updates, _ = map(widened, operands)
        result, named = data.copy(), (rows >= 0) & (rows < len(data))
        if self.function:
            UFUNCS[self.function].at(result, rows[named], updates[named])
        else:
            result[rows[named]] = updates[named]
        return result


@dataclass(frozen=True)
class Suppress(Op):
    """Greedy non-maximum suppression: which boxes are kept.

    The operands are boxes [rows, N, 4] as their low and high corners, the best first; which of them are
    candidates [rows, N]; the most to keep in a row; and the overlap beyond which a kept box drops another.
    """

    def infer(self, *operands: TensorType) -> TensorType:
        return TensorType(BOOL, operands[1].shape)

    def evaluate(self, boxes: Array, candidates: Array, most: Array, threshold: Array) -> Array:
        kept = np.zeros(candidates.shape, BOOL)
        for row, (low, high) in enumerate(zip(boxes[..., :2], boxes[..., 2:], strict=True)):
            alive, areas = np.flatnonzero(candidates[row]), (high - low).prod(-1)
            for _ in range(most.item()):
                if not alive.size:
                    break
                best, alive = alive[0], alive[1:]
                kept[row, best] = True
                sides = np.minimum(high[alive], high[best]) - np.maximum(low[alive], low[best])
                shared = np.maximum(sides, 0).prod(-1)
                alive = alive[~(shared > threshold.item() * (areas[alive] + areas[best] - shared))]
        return kept
