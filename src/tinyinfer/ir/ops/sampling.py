"""Drawing a token from a language model's logits."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from tinyinfer.errors import ModelError
from tinyinfer.ir.dims import ceil_div
from tinyinfer.ir.ops.base import Op
from tinyinfer.ir.types import INT32, Array, TensorType

SETTINGS = ("temperature", "top_k", "top_p", "min_p", "draw")
# Within these bounds, differences of logits and their quotients by the temperature are finite in float32.
MIN_TEMPERATURE, MAX_TEMPERATURE, MAX_LOGIT = 1e-30, 1e30, 1e38


@dataclass(frozen=True)
class Sample(Op):
    """A token for each row of logits [B, V], given its `SETTINGS` [B, 5] and a bit for each token that is
    allowed [B, ceil(V / 32)].

    Top-k keeps the tokens that tie with the kth. Top-p then keeps the fewest that hold that share of what is
    left, and of equal ones the first. Min-p keeps those with that share of the best one's probability. The
    tokens that remain divide [0, 1) among them in the vocabulary's order, and the draw falls on one.

    A temperature of 0 gives the first of the largest logits. NaN counts as -inf. If that is all there is,
    the result is the first token that is allowed, or 0 if none is.
    """

    def infer(self, logits: TensorType, settings: TensorType, allowed: TensorType) -> TensorType:
        rows, vocabulary = logits.shape
        shapes = (rows, len(SETTINGS)), (rows, ceil_div(vocabulary, 32))
        if (settings.shape, allowed.shape) != shapes or allowed.dtype != np.uint32:
            raise ModelError(f"the settings {settings} and mask {allowed} do not fit the logits {logits}")
        return TensorType(INT32, (rows,))

    def evaluate(self, logits: Array, settings: Array, allowed: Array) -> Array:
        bits = np.unpackbits(np.ascontiguousarray(allowed).view(np.uint8), -1, logits.shape[-1], "little")
        rows = zip(logits, bits.view(bool), settings.tolist(), strict=True)
        return np.array([_sample(row, mask, *numbers) for row, mask, numbers in rows], INT32)


def _sample(
    logits: Array, allowed: Array, temperature: float, top_k: float, top_p: float, min_p: float, draw: float
) -> int:
    tokens = np.flatnonzero(allowed & (logits > -np.inf))
    if not tokens.size:
        return int(allowed.argmax())
    if not temperature >= MIN_TEMPERATURE:
        return int(tokens[logits[tokens].argmax()])
    if 1 <= top_k < tokens.size:
        tokens = tokens[logits[tokens] >= np.partition(logits[tokens], -int(top_k))[-int(top_k)]]
    values = logits[tokens].astype(float).clip(-MAX_LOGIT, MAX_LOGIT)
    weights = np.exp((values - values.max()) / min(temperature, MAX_TEMPERATURE))
    if top_p < 1:
        order = np.argsort(-logits[tokens], kind="stable")
        sums = weights[order].cumsum()
        weights[order[sums.searchsorted(top_p * sums[-1]) + 1 :]] = 0
    weights[weights < min(min_p, 1)] = 0
    sums = weights.cumsum()
    return int(tokens[min(sums.searchsorted(draw * sums[-1], "right"), sums.argmax())])
