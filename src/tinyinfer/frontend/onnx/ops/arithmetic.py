"""Elementwise arithmetic, comparison, logic and casts."""

import functools
from typing import Literal

import numpy as np

from tinyinfer.errors import ModelError, UnsupportedError
from tinyinfer.frontend.onnx.ops.operands import dtype_of
from tinyinfer.frontend.onnx.ops.registry import operator
from tinyinfer.ir import build
from tinyinfer.ir.graph import Node, elementwise
from tinyinfer.ir.types import FLOAT16, FLOAT32

_SAME_NAME = (
    "Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Floor Log Neg Not Round Sigmoid Sign Sin"
)
_UNARY = {name: name.lower() for name in f"{_SAME_NAME} Sinh Sqrt Tan Tanh".split()}
_UNARY |= {"Expm1": "expm1", "Log1p": "log1p", "IsNaN": "is_nan", "BitwiseNot": "not"}
_BINARY = {name: name.lower() for name in ("Add", "Sub", "Mul", "Div", "Equal", "Less", "And", "Or", "Xor")}
_BINARY |= {"LessOrEqual": "less_equal", "BitwiseAnd": "and", "BitwiseOr": "or", "BitwiseXor": "xor"}
_VARIADIC = {"Sum": "add", "Min": "min", "Max": "max"}


def _unary(function: str, x: Node) -> Node:
    return elementwise(function, x)


def _binary(function: str, a: Node, b: Node) -> Node:
    return elementwise(function, a, b)


def _variadic(function: str, first: Node, *others: Node) -> Node:
    return functools.reduce(functools.partial(elementwise, function), others, first)


for _lowering, _table in ((_unary, _UNARY), (_binary, _BINARY), (_variadic, _VARIADIC)):
    for _name, _function in _table.items():
        operator(_name)(functools.partial(_lowering, _function))


@operator("Greater")
def greater(a: Node, b: Node) -> Node:
    return b < a


@operator("GreaterOrEqual")
def greater_or_equal(a: Node, b: Node) -> Node:
    return elementwise("less_equal", b, a)


@operator("Reciprocal")
def reciprocal(x: Node) -> Node:
    return 1 / x


@operator("Mean")
def mean(first: Node, *others: Node) -> Node:
    return _variadic("add", first, *others) / (1 + len(others))


@operator("Pow")
def power(base: Node, exponent: Node) -> Node:
    dtype = exponent.dtype if exponent.dtype.kind == "f" and base.dtype.kind != "f" else base.dtype
    result = elementwise("pow", build.cast(base, dtype), build.cast(exponent, dtype))
    # A GPU's pow may land a hair under a whole number, and the cast would then drop a unit.
    return result if dtype == base.dtype else build.cast(result * (1 + 2**-21), base.dtype)


@operator("Mod")
def mod(a: Node, b: Node, *, fmod: int = 0) -> Node:
    # For integers, spelled so that it folds on symbolic sizes.
    remainder = elementwise("rem", a, b) if a.dtype.kind == "f" else a - a / b * b
    if fmod:
        return remainder
    signs_differ = build.where(b < 0, remainder > 0, remainder < 0)
    return build.where(signs_differ, remainder + b, remainder)


@operator("BitShift")
def bit_shift(x: Node, count: Node, *, direction: Literal["LEFT", "RIGHT"]) -> Node:
    return elementwise(f"shift_{direction.lower()}", x, count)


@operator("Clip")
def clip(x: Node, min: Node | float | None = None, max: Node | float | None = None) -> Node:
    x = x if min is None else build.maximum(x, min)
    return x if max is None else build.minimum(x, max)


@operator("IsInf")
def is_inf(x: Node, *, detect_negative: int = 1, detect_positive: int = 1) -> Node:
    infinite = elementwise("is_inf", x)
    negative, positive = (elementwise("and", infinite, flag) for flag in (detect_negative, detect_positive))
    return build.where(x < 0, negative, positive)


@operator("Where")
def where(condition: Node, if_true: Node, if_false: Node) -> Node:
    return build.where(condition, if_true, if_false)


# ONNX's codes for the element types of the engine. `saturate` and `round_mode` concern only 8-bit floats.
ElementType = Literal[1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13]


@operator("Cast")
def cast(x: Node, *, to: ElementType, saturate: int = 1, round_mode: str = "up") -> Node:
    return build.cast(x, dtype_of(to))


@operator("CastLike")
def cast_like(x: Node, like: Node, *, saturate: int = 1, round_mode: str = "up") -> Node:
    return build.cast(x, like.dtype)


@operator("BitCast")
def bit_cast(x: Node, *, to: Literal[1, 2, 3, 4, 5, 6, 7, 9, 10, 12, 13]) -> Node:
    dtype = dtype_of(to)
    if dtype == x.dtype:
        return x
    if FLOAT16 in (dtype, x.dtype):
        raise UnsupportedError("a bit cast to or from float16 is not supported")
    if dtype.itemsize != x.dtype.itemsize:
        raise ModelError(f"{x.dtype} and {dtype} differ in width")
    if dtype == FLOAT32:
        return elementwise("from_bits", build.cast(x, np.dtype(np.uint32)))
    return build.cast(elementwise("to_bits", x) if x.dtype == FLOAT32 else x, dtype)
