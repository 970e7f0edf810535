"""Primitives on packed weights, which are uint32 [outputs, words] in one of the formats of `ir.formats`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias, TypeVar

import numpy as np

from tinyinfer.errors import ModelError
from tinyinfer.ir.formats import Format
from tinyinfer.ir.ops.base import Op, widened
from tinyinfer.ir.ops.composites import Normalize
from tinyinfer.ir.ops.contractions import float_dtype
from tinyinfer.ir.types import FLOAT32, Array, TensorType

T = TypeVar("T")
Gate: TypeAlias = Literal["silu", "gelu_tanh"]

# Either gate is x * sigmoid(a * x + b * x³), with these a and b.
GATE_TERMS: dict[Gate, tuple[float, float]] = {
    "silu": (1.0, 0.0),
    "gelu_tanh": (math.sqrt(8 / math.pi), 0.044715 * math.sqrt(8 / math.pi)),
}
_WORD = np.dtype(np.uint32)
_MAX_DECODED = 1 << 20  # weights that NumPy unpacks at once, so that they stay in its cache


@dataclass(frozen=True)
class Pack(Op):
    """Packed rows from their planes, each [outputs, ...]. The planes are constants, so no kernel runs it."""

    format: Format
    columns: int

    def infer(self, *planes: TensorType) -> TensorType:
        return TensorType(_WORD, (planes[0].shape[0], self.format.row_bytes(self.columns) // 4))

    def evaluate(self, *planes: Array) -> Array:
        outputs, size = len(planes[0]), self.format.row_bytes(self.columns)
        if planes[0].nbytes == outputs * size:  # the file's own bytes will do
            return np.ascontiguousarray(planes[0]).reshape(outputs, -1).view(_WORD)
        rows = np.zeros((outputs, size), np.uint8)
        for plane, start in zip(planes, self.format.starts(self.columns).values(), strict=True):
            place = rows[:, start : start + plane.nbytes // outputs].view(plane.dtype)
            place.reshape(plane.shape)[...] = plane
        return rows.view(_WORD)


@dataclass(frozen=True)
class PackedMatMul(Op):
    """x [..., K] times the transpose of each of some packed weights. The products lie side by side.

    With a `gate` there are two weights, and the result is gate(first product) * second product.
    With an `epsilon`, x first goes through an RMS norm, whose factors [K] are the last operand.
    """

    formats: tuple[Format, ...]
    gate: Gate | None = None
    epsilon: float | None = None

    def weights_among(self, operands: Sequence[T]) -> Sequence[T]:
        return operands[1 : 1 + len(self.formats)]

    def infer(self, *operands: TensorType) -> TensorType:
        x, weights = operands[0], self.weights_among(operands)
        for format, weight in zip(self.formats, weights, strict=True):
            if 4 * weight.shape[1] != format.row_bytes(int(x.shape[-1])):
                raise ModelError(
                    f"cannot multiply {x} by rows of {4 * weight.shape[1]} bytes of {format.name}"
                )
        outputs = [int(weight.shape[0]) for weight in weights]
        return TensorType(float_dtype(x), (*x.shape[:-1], outputs[0] if self.gate else sum(outputs)))

    def evaluate(self, *operands: Array) -> Array:
        x, products = widened(operands[0]), []
        if self.epsilon is not None:
            x = Normalize(self.epsilon, centered=False).evaluate(x) * widened(operands[-1])
        depth = x.shape[-1]
        step, rows = max(_MAX_DECODED // depth, 1), x.reshape(-1, depth)
        for format, weight in zip(self.formats, self.weights_among(operands), strict=True):
            parts = (format.decode(weight[at : at + step], depth) for at in range(0, len(weight), step))
            products.append(np.hstack([rows @ part.T for part in parts]).reshape(*x.shape[:-1], len(weight)))
        if not self.gate:
            return np.concatenate(products, -1)
        (gate, up), (linear, cubic) = products, GATE_TERMS[self.gate]
        return np.asarray(gate / (1 + np.exp(-gate * (linear + cubic * gate * gate))) * up)


@dataclass(frozen=True)
class PackedGather(Op):
    """The rows of a packed weight that some indices name, as float32. Other indices take the nearest row."""

    format: Format
    columns: int

    def infer(self, weight: TensorType, indices: TensorType) -> TensorType:
        return TensorType(FLOAT32, (*indices.shape, self.columns))

    def evaluate(self, weight: Array, indices: Array) -> Array:
        rows = weight.take(indices.ravel(), 0, mode="clip")
        return self.format.decode(rows, self.columns).reshape(*indices.shape, self.columns)
