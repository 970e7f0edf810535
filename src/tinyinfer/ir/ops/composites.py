"""Operations that simpler primitives could spell out, kept whole because one kernel does each faster."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from tinyinfer.ir.ops.base import Op, widened
from tinyinfer.ir.ops.contractions import MatMul, float_dtype
from tinyinfer.ir.types import Array, TensorType


@dataclass(frozen=True)
class Softmax(Op):
    """Along the last axis."""

    log: bool = False

    def infer(self, *operands: TensorType) -> TensorType:
        return TensorType(float_dtype(*operands), operands[0].shape)

    def evaluate(self, *operands: Array) -> Array:
        x = widened(operands[0])
        shifted = x - x.max(-1, keepdims=True)
        powers = np.exp(shifted)
        if not self.log:
            return np.asarray(powers / powers.sum(-1, keepdims=True))
        # One peak is left out of the sum, whose rest would otherwise round away beside it.
        rest = powers.sum(-1, keepdims=True, where=shifted != 0) + ((shifted == 0).sum(-1, keepdims=True) - 1)
        return np.asarray(shifted - np.log1p(rest).astype(x.dtype))


@dataclass(frozen=True)
class Normalize(Op):
    """Scales the last axis to a mean square of 1, after moving its mean to 0 if `centered`."""

    epsilon: float
    centered: bool = True

    def infer(self, *operands: TensorType) -> TensorType:
        return TensorType(float_dtype(*operands), operands[0].shape)

    def evaluate(self, *operands: Array) -> Array:
        x = np.ascontiguousarray(widened(operands[0]))
        if self.centered:
            x = x - x.mean(-1, keepdims=True)
        return np.asarray(x / np.sqrt((x * x).mean(-1, keepdims=True) + self.epsilon))


@dataclass(frozen=True)
class Attention(Op):
    """softmax(scale * query x keys + bias) x values.

    The operands are query [..., Q, D], keys [..., D, K], values [..., K, E] and, optionally, a bias that
    broadcasts to the scores. With `fill`, a last operand says which scores are visible, and the others are
    `fill` before the bias is added. With `zero_nan_rows`, a query whose weights are NaN (all its keys are
    masked out) gives zeros.
    """

    scale: float = 1.0
    zero_nan_rows: bool = False
    fill: float | None = None

    def infer(self, *operands: TensorType) -> TensorType:
        query, keys, values = operands[:3]
        return MatMul().infer(MatMul().infer(query, keys), values)

    def evaluate(self, *operands: Array) -> Array:
        query, keys, values, *bias = map(widened, operands)
        scores = query @ keys * np.float32(self.scale)
        if self.fill is not None:
            scores = np.where(bias.pop(), scores, np.float32(self.fill))
        weights = Softmax().evaluate(scores + sum(bias))
        return np.asarray((np.nan_to_num(weights) if self.zero_nan_rows else weights) @ values)
