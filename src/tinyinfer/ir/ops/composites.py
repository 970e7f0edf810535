"""Operations that simpler primitives could spell out, kept whole because one kernel does each faster."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, TypeVar

import numpy as np

from tinyinfer.errors import ModelError
from tinyinfer.ir.dims import show_shape
from tinyinfer.ir.ops.base import Op, widened
from tinyinfer.ir.ops.contractions import MatMul, Reduce, float_dtype
from tinyinfer.ir.types import FLOAT16, FLOAT32, Array, TensorType, broadcast_shapes

T = TypeVar("T")

_MAX_SCORES = 1 << 22  # that NumPy computes at once, unless one query of each head has more


@dataclass(frozen=True)
class Softmax(Op):
    """Along the last axis."""

    log: bool = False

    def infer(self, x: TensorType) -> TensorType:
        return TensorType(float_dtype(x), x.shape)

    def evaluate(self, x: Array) -> Array:
        x = widened(x)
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

    def infer(self, x: TensorType) -> TensorType:
        return TensorType(float_dtype(x), x.shape)

    def evaluate(self, x: Array) -> Array:
        x = np.ascontiguousarray(widened(x))
        if self.centered:
            x = x - x.mean(-1, keepdims=True)
        return np.asarray(x / np.sqrt((x * x).mean(-1, keepdims=True) + self.epsilon))


@dataclass(frozen=True)
class Statistics(Op):
    """Along a new first axis, the mean over `axes` and 1 / sqrt(variance + epsilon). Both are float32."""

    axes: tuple[int, ...]
    epsilon: float

    def infer(self, x: TensorType) -> TensorType:
        return TensorType(FLOAT32, (2, *Reduce("add", self.axes).infer(x).shape))

    def evaluate(self, x: Array) -> Array:
        mean, variance = (each(x, self.axes, np.float64, keepdims=True) for each in (np.mean, np.var))
        return np.stack([mean, 1 / np.sqrt(variance + self.epsilon)])


@dataclass(frozen=True)
class Attention(Op):
    """softmax(scale * query x keys + bias) x values, over the keys that each query sees.

    The operands are query [..., Q, D], keys [..., D, K] and values [..., K, E]. Their leading axes broadcast,
    which is how a group of heads shares its keys and values. Those two may be float16 under a float32 query.
    `extras` names the operands that follow:

    - bias [..., Q, K] is added to the scores.
    - visible [..., Q, K]: where it is false, a score is `fill` before the bias is added.
    - starts [..., 1, 1]: the first query's position among the keys, for `causal` and `window`. Without it, 0.
    - lengths [..., 1, 1]: the keys and values from there on are hidden, and may hold anything.
    - sinks [..., 1, 1]: one more score, which takes its share of the softmax and has no value.

    A query that sees no key gives NaN, unless one of the last two attributes makes that zeros.
    """

    # The widest query or value whose smallest tile fits in the workgroup memory that WebGPU promises.
    MAX_WIDTH: ClassVar[int] = 256

    scale: float = 1.0
    extras: tuple[str, ...] = ()
    causal: bool = False  # whether the keys after a query's own position are hidden
    window: tuple[int | None, int | None] = (None, None)  # how many keys it sees before and after that one
    softcap: float = 0  # if set, scaled scores become softcap * tanh(score / softcap)
    fill: float = -math.inf
    zero_hidden_rows: bool = False
    zero_nan_rows: bool = False  # also where the weights are NaN for another reason

    @property
    def reach(self) -> tuple[int | None, int | None]:
        """The window, with `causal` in it."""
        return self.window[0], 0 if self.causal else self.window[1]

    def extras_among(self, operands: Sequence[T]) -> dict[str, T]:
        return dict(zip(self.extras, operands[3:], strict=True))

    def infer(self, *operands: TensorType) -> TensorType:
        query, keys, values = operands[:3]
        if keys.dtype == values.dtype == FLOAT16:
            keys, values = (TensorType(query.dtype, x.shape) for x in (keys, values))
        result = MatMul().infer(MatMul().infer(query, keys), values)
        scores = (*result.shape[:-1], keys.shape[-1])
        for name, x in self.extras_among(operands).items():
            full = scores if name in ("bias", "visible") else (*scores[:-2], 1, 1)
            if len(x.shape) != len(full) or broadcast_shapes(full, x.shape) != full:
                raise ModelError(f"attention's {name} {x} cannot broadcast to {show_shape(full)}")
            if name in ("starts", "lengths") and x.dtype.kind != "i":
                raise ModelError(f"attention's {name} must be signed integers, not {x.dtype}")
        return result

    def evaluate(self, *operands: Array) -> Array:
        arrays = [widened(x) for x in operands]
        (query, keys, values), extras = arrays[:3], self.extras_among(arrays)
        if "lengths" in extras:  # a NaN would survive a weight of 0
            values = np.where(np.arange(keys.shape[-1])[:, None] < extras["lengths"], values, 0)
        heads = math.prod(np.broadcast_shapes(*(x.shape[:-2] for x in arrays)))
        count, step = query.shape[-2], max(_MAX_SCORES // (heads * keys.shape[-1]), 1)
        blocks = []
        for first in range(0, count, step):
            rows = slice(first, first + step)
            own = {name: x if x.shape[-2] == 1 else x[..., rows, :] for name, x in extras.items()}
            scores = self._scores(query[..., rows, :] @ keys, np.arange(count)[rows, None], own)
            blocks.append(self._weights(scores, own.get("sinks")) @ values)
        return np.concatenate(blocks, -2)

    def _scores(self, products: Array, queries: Array, extras: dict[str, Array]) -> Array:
        scores = products * np.float32(self.scale)
        if self.softcap:
            scores = np.tanh(scores / np.float32(self.softcap)) * np.float32(self.softcap)
        if "visible" in extras:
            scores = np.where(extras["visible"], scores, np.float32(self.fill))
        if "bias" in extras:
            scores = scores + extras["bias"]
        key, position = np.arange(scores.shape[-1]), queries + extras.get("starts", 0)
        before, after = self.reach
        if before is not None:
            scores = np.where(position - key <= before, scores, -np.inf)
        if after is not None:
            scores = np.where(key - position <= after, scores, -np.inf)
        if "lengths" in extras:
            scores = np.where(key < extras["lengths"], scores, -np.inf)
        return np.asarray(scores)

    def _weights(self, scores: Array, sinks: Array | None) -> Array:
        peak = scores.max(-1, keepdims=True)
        if sinks is not None:
            peak = np.maximum(peak, sinks)
        powers = np.exp(scores - peak)
        weights = powers / (powers.sum(-1, keepdims=True) + (0 if sinks is None else np.exp(sinks - peak)))
        if self.zero_nan_rows:
            return np.asarray(np.nan_to_num(weights))
        return np.asarray(np.where(peak == -np.inf, 0, weights) if self.zero_hidden_rows else weights)
