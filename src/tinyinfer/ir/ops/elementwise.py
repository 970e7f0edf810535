"""Primitives that work on each element by itself."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from tinyinfer.errors import ModelError
from tinyinfer.ir.ops.base import Op, widened
from tinyinfer.ir.types import BOOL, FLOAT32, INT64, Array, DType, TensorType, broadcast_shapes, common_dtype

_ERF_STEPS, _ERF_END = 8192, 6  # erf(6) is 1 in float64; the interpolation is good to 2e-9


@cache
def _erf_table() -> Array:
    return np.array([math.erf(i / _ERF_STEPS) for i in range(_ERF_END * _ERF_STEPS + 2)])


def _erf(x: Array) -> Array:
    """NumPy has no erf, and `math.erf` on each element is slow: interpolate in a table of it."""
    table, position = _erf_table(), np.minimum(np.abs(x), _ERF_END) * _ERF_STEPS
    below = np.nan_to_num(position).astype(np.intp)
    return np.asarray(np.copysign(table[below] + (position - below) * (table[below + 1] - table[below]), x))


def _divide(a: Array, b: Array) -> Array:
    """Integers round toward zero, as in C."""
    if a.dtype.kind == "f":
        return np.asarray(a / b)
    if object in (a.dtype, b.dtype):
        magnitude = np.array(abs(a) // abs(b), dtype=object)
        return np.where((a < 0) != (b < 0), -magnitude, magnitude)
    return np.asarray((a - np.fmod(a, b)) // b)


def _power(a: Array, b: Array) -> Array:
    if a.dtype.kind != "i":
        return np.asarray(np.power(a, b))
    # A negative power of an integer rounds to zero unless the base is 1 or -1.
    return np.where((b < 0) & (abs(a) != 1), 0, np.power(a, np.where(b < 0, b & 1, b)))


class _Function(NamedTuple):
    meaning: Callable[..., Array]
    kinds: str  # the NumPy kinds of element that it takes
    gives: DType | None = None  # if not the operands' element type
    folds_sizes: bool = False


_FLOAT_FUNCTIONS: dict[str, Callable[..., Array]] = {
    **{name: getattr(np, name) for name in ("sqrt", "exp", "expm1", "log", "log1p")},
    **{name: getattr(np, name) for name in ("floor", "ceil", "round")},
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{name: getattr(np, name) for name in ("asin", "acos", "atan", "asinh", "acosh", "atanh")},
    "erf": _erf,
    "erfc": lambda x: 1 - _erf(x),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
}

FUNCTIONS: dict[str, _Function] = {
    **{name: _Function(meaning, "f") for name, meaning in _FLOAT_FUNCTIONS.items()},
    "copy": _Function(np.asarray, "biuf"),
    "check_angle": _Function(np.asarray, "f"),  # a copy, whose kernel reports how large it is
    "neg": _Function(np.negative, "if", folds_sizes=True),
    "abs": _Function(np.abs, "iuf", folds_sizes=True),
    "sign": _Function(np.sign, "iuf"),
    "is_nan": _Function(np.isnan, "f", gives=BOOL),
    "is_inf": _Function(np.isinf, "f", gives=BOOL),
    "add": _Function(np.add, "iuf", folds_sizes=True),
    "sub": _Function(np.subtract, "iuf", folds_sizes=True),
    "mul": _Function(np.multiply, "iuf", folds_sizes=True),
    "div": _Function(_divide, "iuf", folds_sizes=True),
    "exact_div": _Function(np.divide, "f"),  # correctly rounded, which a GPU's division is not
    "standardize": _Function(lambda x, mean, scale: (x - mean) * scale, "f"),  # known to be of modest size
    "rem": _Function(np.fmod, "iuf"),
    "pow": _Function(_power, "iuf"),
    "min": _Function(np.minimum, "biuf", folds_sizes=True),
    "max": _Function(np.maximum, "biuf", folds_sizes=True),
    "equal": _Function(np.equal, "biuf", gives=BOOL, folds_sizes=True),
    "less": _Function(np.less, "iuf", gives=BOOL, folds_sizes=True),
    "less_equal": _Function(np.less_equal, "iuf", gives=BOOL, folds_sizes=True),
    "not": _Function(np.invert, "biu"),
    "and": _Function(np.bitwise_and, "biu"),
    "or": _Function(np.bitwise_or, "biu"),
    "xor": _Function(np.bitwise_xor, "biu"),
    "shift_left": _Function(np.left_shift, "iu"),
    "shift_right": _Function(np.right_shift, "iu"),
    "to_bits": _Function(lambda x: x.view(np.uint32), "f", gives=np.dtype(np.uint32)),  # of a float32
    "from_bits": _Function(lambda x: x.astype(np.uint32).view(FLOAT32), "u", gives=FLOAT32),
    "where": _Function(np.where, "biuf", folds_sizes=True),
}


@dataclass(frozen=True)
class Elementwise(Op):
    """One of `FUNCTIONS`, on operands that broadcast."""

    function: str

    def infer(self, *operands: TensorType) -> TensorType:
        function, values = FUNCTIONS[self.function], operands
        if self.function == "where":
            condition, values = operands[0], operands[1:]
            if condition.dtype != BOOL:
                raise ModelError(f"the condition must be bool, not {condition}")
        dtype = common_dtype(*values)
        if dtype.kind not in function.kinds:
            raise ModelError(f"{self.function} is not defined for {dtype}")
        shape = broadcast_shapes(*(operand.shape for operand in operands))
        return TensorType(dtype if function.gives is None else function.gives, shape)

    def evaluate(self, *operands: Array) -> Array:
        return FUNCTIONS[self.function].meaning(*map(widened, operands))

    @property
    def folds_sizes(self) -> bool:
        return FUNCTIONS[self.function].folds_sizes


@dataclass(frozen=True)
class Cast(Op):
    dtype: DType

    def infer(self, x: TensorType) -> TensorType:
        return TensorType(self.dtype, x.shape)

    def evaluate(self, x: Array) -> Array:
        return x if x.dtype == object else x.astype(self.dtype)

    @property
    def folds_sizes(self) -> bool:
        return self.dtype == INT64
