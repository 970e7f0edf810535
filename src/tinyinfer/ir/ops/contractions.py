"""Primitives that combine many elements into one."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from tinyinfer.errors import ModelError
from tinyinfer.ir.ops.base import Op, widened
from tinyinfer.ir.ops.elementwise import Elementwise
from tinyinfer.ir.ops.movement import Window, Windows
from tinyinfer.ir.types import Array, DType, TensorType, broadcast_shapes, common_dtype, value_range

ReduceKind: TypeAlias = Literal["add", "mul", "min", "max"]

UFUNCS: dict[str, np.ufunc] = {"add": np.add, "mul": np.multiply, "min": np.minimum, "max": np.maximum}


@dataclass(frozen=True)
class Reduce(Op):
    """Folds `axes` with an elementwise function, and keeps them with length 1."""

    function: ReduceKind
    axes: tuple[int, ...]
    folds_sizes = True

    def infer(self, x: TensorType) -> TensorType:
        dtype = Elementwise(self.function).infer(x, x).dtype
        return TensorType(dtype, tuple(1 if axis in self.axes else dim for axis, dim in enumerate(x.shape)))

    def evaluate(self, x: Array) -> Array:
        # NumPy sums pairwise along the last axis only; float64 keeps the other axes accurate too.
        wide = np.float64 if x.dtype.kind == "f" and self.function == "add" else x.dtype
        return np.asarray(UFUNCS[self.function].reduce(x, self.axes, wide, keepdims=True))

    def identity(self, dtype: DType) -> float:
        lowest, highest = value_range(dtype)
        return {"add": 0, "mul": 1, "min": highest, "max": lowest}[self.function]


@dataclass(frozen=True)
class MatMul(Op):
    """[..., M, K] x [..., K, N] on floats; the leading axes broadcast."""

    def infer(self, a: TensorType, b: TensorType) -> TensorType:
        if min(len(a.shape), len(b.shape)) < 2 or a.shape[-1] != b.shape[-2]:
            raise ModelError(f"cannot multiply matrices {a} and {b}")
        batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
        return TensorType(float_dtype(a, b), (*batch, a.shape[-2], b.shape[-1]))

    def evaluate(self, *operands: Array) -> Array:
        a, b = map(widened, operands)
        if b.ndim == 2:  # one large product is much faster than a batch of small ones
            return np.asarray(a.reshape(-1, a.shape[-1]) @ b).reshape(*a.shape[:-1], b.shape[-1])
        return np.asarray(a @ b)


@dataclass(frozen=True)
class Conv(Op):
    """Channels last: [batch, *space, C] with weights [*taps, C / groups, K] gives [batch, *positions, K]."""

    windows: tuple[Window, ...]
    groups: int = 1

    def infer(self, x: TensorType, weight: TensorType) -> TensorType:
        rank, channels = len(self.windows), x.shape[-1]
        patches = Windows(self.windows).infer(x)
        *taps, group_channels, filters = weight.shape
        if self.groups < 1 or group_channels * self.groups != channels or filters % self.groups:
            raise ModelError(
                f"{int(filters)} filters of {int(group_channels)} channels in {self.groups} group(s) "
                f"do not fit an input of {int(channels)} channels"
            )
        if taps != [window.size for window in self.windows]:
            raise ModelError("the kernel's shape differs from the weights'")
        return TensorType(float_dtype(x, weight), (*patches.shape[: rank + 1], filters))

    def evaluate(self, *operands: Array) -> Array:
        x, weight = map(widened, operands)
        patches = Windows(self.windows).evaluate(x)
        positions, (group_channels, filters) = patches.shape[: x.ndim - 1], weight.shape[-2:]
        if group_channels == 1 and filters == self.groups:  # depthwise: no sum over channels
            taps = np.ndindex(weight.shape[:-2])
            return np.asarray(sum(patches[(..., *tap, slice(None))] * weight[tap][0] for tap in taps))
        patches = patches.reshape(np.prod(positions), -1, self.groups, group_channels)
        rows = patches.transpose(2, 0, 1, 3).reshape(self.groups, len(patches), -1)
        columns = weight.reshape(-1, self.groups, filters // self.groups).transpose(1, 0, 2)
        return np.asarray(rows @ columns).transpose(1, 0, 2).reshape(*positions, filters)


def float_dtype(*operands: TensorType) -> DType:
    dtype = common_dtype(*operands)
    if dtype.kind != "f":
        raise ModelError(f"the operands must be floats, not {dtype}")
    return dtype
