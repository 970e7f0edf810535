"""What every primitive offers, and the primitives that have no operands."""

from __future__ import annotations

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from tinyinfer.ir.dims import Dim
from tinyinfer.ir.types import FLOAT16, FLOAT32, INT64, Array, TensorType


class Op(ABC):
    """A primitive with its attributes. Ops are frozen dataclasses: equal ops compute the same."""

    # A primitive names its own operands. With `*args: Any, **kwargs: Any`, type checkers allow any signature.
    @abstractmethod
    def infer(self, *args: Any, **kwargs: Any) -> TensorType:
        """The result's type. Raises `ModelError` for operands that do not fit."""

    @abstractmethod
    def evaluate(self, *args: Any, **kwargs: Any) -> Array:
        """The result. The caller rounds it to the inferred element type."""

    @property
    def folds_sizes(self) -> bool:
        """Whether `evaluate` also works on object arrays that hold symbolic sizes."""
        return False


def widened(x: Array) -> Array:
    """Half precision is a storage format: arithmetic on it is done in float32."""
    return x.astype(FLOAT32) if x.dtype == FLOAT16 else x


@dataclass(frozen=True)
class Input(Op):
    """A graph input. `peek` gives its present value to an operator whose result's shape depends on it."""

    name: str
    type: TensorType
    peek: Callable[[], Array] | None = field(default=None, compare=False)

    def infer(self) -> TensorType:
        return self.type

    def evaluate(self) -> Array:
        assert self.peek, f"no value for input {self.name!r}"
        return np.asarray(self.peek(), self.type.dtype)


@dataclass(frozen=True)
class Constant(Op):
    """Fixed data. An object array holds int64 values of which some are symbolic sizes."""

    key: str  # equal keys mean equal data
    array: Array = field(compare=False, repr=False)

    @staticmethod
    def of(array: Array) -> Constant:
        """A constant keyed by its content."""
        content = (
            repr(array.tolist()).encode() if array.dtype == object else array.ravel().view(np.uint8).data
        )
        return Constant(f"{array.dtype}{array.shape}{hashlib.sha256(content).hexdigest()}", array)

    @property
    def is_symbolic(self) -> bool:
        return bool(self.array.dtype == object)

    @cached_property
    def peak(self) -> float:
        """The largest magnitude in it."""
        return max(float(self.array.max(initial=0)), -float(self.array.min(initial=0)))

    def infer(self) -> TensorType:
        return TensorType(INT64 if self.is_symbolic else self.array.dtype, self.array.shape)

    def evaluate(self) -> Array:
        return self.array


@dataclass(frozen=True)
class Resident(Op):
    """A constant that goes to the GPU as it is. What is made of it and other constants is not folded, but
    computed wherever it is read, so packed weights stay packed."""

    def infer(self, x: TensorType) -> TensorType:
        return x

    def evaluate(self, x: Array) -> Array:
        return x


@dataclass(frozen=True)
class Iota(Op):
    """0, 1, ..., length - 1."""

    length: Dim

    def infer(self) -> TensorType:
        return TensorType(INT64, (self.length,))

    def evaluate(self) -> Array:
        return np.arange(int(self.length), dtype=INT64)
