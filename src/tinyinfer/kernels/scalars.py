"""WGSL for single values: their types, literals, casts and elementwise functions."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from tinyinfer.ir.types import BOOL, FLOAT16, DType
from tinyinfer.kernels.library import PRELUDE

_OPERATORS = {
    "copy": "{0}",
    "neg": "-{0}",
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "div": "{0} / {1}",
    "standardize": "({0} - {1}) * {2}",
    "rem": "{0} % {1}",
    "equal": "all({0} == {1})",
    "less": "{0} < {1}",
    "less_equal": "{0} <= {1}",
    "not": "~{0}",
    "and": "{0} & {1}",
    "or": "{0} | {1}",
    "xor": "{0} ^ {1}",
    "where": "select({2}, {1}, {0})",
}
_ON_BOOLS = {"not": "!{0}", "xor": "{0} != {1}", "min": "{0} & {1}", "max": "{0} | {1}"}
_ON_BOOLS |= {"mul": _ON_BOOLS["min"], "add": _ON_BOOLS["max"]}  # as a scatter combines them


def family(dtype: DType) -> str:
    """The type that arithmetic is done in: bool, f32, i32, u32, i64 or u64."""
    if dtype == BOOL:
        return "bool"
    return f"{dtype.kind}{64 if dtype.kind != 'f' and dtype.itemsize == 8 else 32}"


def is_wide(dtype: DType) -> bool:
    """WGSL has no 64-bit integers; they are pairs of words, the low one first."""
    return family(dtype).endswith("64")


def scalar_type(dtype: DType) -> str:
    return "vec2u" if is_wide(dtype) else family(dtype)


def quad_type(dtype: DType) -> str:
    return "array<vec2u, 4>" if is_wide(dtype) else f"vec4<{family(dtype)}>"


def literal(value: float, dtype: DType) -> str:
    if dtype == BOOL:
        return "true" if value else "false"
    if dtype.kind == "f":
        single = np.float32(value)
        # WGSL cannot spell infinity or NaN, and the shortest decimal for the largest float lies beyond it.
        return f"{single!s}f" if math.fabs(single) < 3e38 else f"from_bits({single.view(np.uint32):#x}u)"
    if is_wide(dtype):
        return f"vec2u({int(value) & 0xFFFFFFFF}u, {int(value) >> 32 & 0xFFFFFFFF}u)"
    return f"{family(dtype)}({int(value)})"


def call(function: str, dtype: DType, operands: Sequence[str]) -> str:
    """An elementwise function on operands of type `dtype`."""
    kind = family(dtype)
    for name in (f"{function}_{kind}", f"{function}_wide" if is_wide(dtype) else ""):
        if name in PRELUDE:
            return f"{name}({', '.join(operands)})"
    if dtype == BOOL and function in _ON_BOOLS:
        return _ON_BOOLS[function].format(*operands)
    if function in _OPERATORS:
        return _OPERATORS[function].format(*operands)
    return f"{function}({', '.join(operands)})"


def half_of(word: str, position: int) -> str:
    return f"unpack2x16float({word}).{'xy'[position]}"


def word_of(low: str, high: str) -> str:
    """Two floats packed as halves. Those that came from one word are that word, which drivers fail to see."""
    word = low.removeprefix("unpack2x16float(").removesuffix(").x")
    is_unchanged = (low, high) == (half_of(word, 0), half_of(word, 1))
    return word if is_unchanged else f"pack2x16float(vec2f({low}, {high}))"


def wrap(value: str, dtype: DType) -> str:
    """Keeps an integer narrower than a word in its type's range."""
    if dtype.kind in "iu" and dtype.itemsize < 4:
        return f"extractBits({value}, 0u, {8 * dtype.itemsize}u)"
    return value


def combined(function: str, dtype: DType) -> str:
    """The step of a reduction, on `a` and `b`."""
    return wrap(call(function, dtype, ["a", "b"]), dtype)


def convert(value: str, source: DType, result: DType) -> str:
    given, wanted = family(source), family(result)
    if wanted == "bool":
        return f"nonzero_f32({value})" if given == "f32" else f"any({value} != {scalar_type(source)}())"
    if is_wide(source) and wanted == "f32":
        value = f"f32_from_{given}({value})"
    elif is_wide(source):
        value = value if is_wide(result) else f"{wanted}({value}.x)"
    elif is_wide(result):
        value = f"wide_from_{given}({value})" if given in ("f32", "i32") else f"vec2u(u32({value}), 0u)"
    else:
        value = f"{wanted}({value})"
    return f"round_to_half({value})" if result == FLOAT16 else wrap(value, result)
