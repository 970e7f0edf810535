"""Keeps sizes symbolic through arithmetic in float32, such as `ceil(length / stride)` or `floor(n * 0.6)`.

A value is followed as a ratio of integers, for as long as float32 is sure to give the same whole numbers.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from tinyinfer.ir import ops
from tinyinfer.ir.build import floor_divide, full
from tinyinfer.ir.dims import Dim
from tinyinfer.ir.graph import Node, apply, elementwise, sizes
from tinyinfer.ir.types import FLOAT32, INT32, INT64

_EXACT_BELOW = 1 << 24
_MAX_DENOMINATOR = 1 << 8  # of a constant; one with a larger denominator is a rounded fraction, such as 0.6
_MAX_ROUNDED_DENOMINATOR = 1000
_HARMLESS_ERROR = Fraction(1, 1 << 25)  # of a factor: under half of the last digit of any float32 product
_POWERS: dict[ops.Op, int] = {ops.Elementwise("mul"): 1, ops.Elementwise("div"): -1}  # of the second operand


class _Ratio(NamedTuple):
    numerator: Node
    denominator: int
    error: Dim = 0  # float32's result is off by at most error / denominator / 2**24
    misses: frozenset[int] = frozenset()  # -1 if a whole number may come out a hair less, 1 if a hair more

    @property
    def is_exact(self) -> bool:
        return self.denominator.bit_count() == 1 and isinstance(self.error, int) and self.error == 0


class FloatSizes:
    """Call `as_integers` on each node, operands first, with the simplified forms of the nodes before it."""

    def __init__(self) -> None:
        self._ratios: dict[Node, _Ratio] = {}

    def as_integers(self, node: Node, simplified: Mapping[Node, Node]) -> Node | None:
        """`node` as an int64 constant, if it is a cast of a ratio to integers."""
        if not node.inputs:
            return None
        first, is_cast = node.inputs[0], isinstance(node.op, ops.Cast)
        if is_cast and node.dtype in (INT32, INT64) and first in self._ratios:
            value = self._ratios[first]
            return value.numerator / value.denominator if _rounds_alike(value, -1) else None
        if node.dtype != FLOAT32:
            return None
        ratio = None
        if is_cast and isinstance(source := simplified[first].op, ops.Constant) and source.is_symbolic:
            ratio = _Ratio(simplified[first], 1)
        elif any(x in self._ratios for x in node.inputs):
            operands = [self._ratios.get(x) or _of_constant(simplified[x]) for x in node.inputs]
            if all(operands):
                ratio = _result(node.op, *filter(None, operands))
            elif node.op == ops.Elementwise("mul") and operands[1]:
                ratio = _scaled(operands[1], simplified[first], 1)
            elif node.op in _POWERS and operands[0]:
                ratio = _scaled(operands[0], simplified[node.inputs[1]], _POWERS[node.op])
        if ratio and isinstance(ratio.numerator.op, ops.Constant):
            self._keep(node, ratio)
        return None

    def _keep(self, node: Node, ratio: _Ratio) -> None:
        """While the error stays under 1 / denominator, no value crosses a whole number."""
        magnitude: Dim = sum(map(abs, _elements(ratio.numerator)))
        if ratio.denominator < _EXACT_BELOW and ratio.error + magnitude < _EXACT_BELOW:
            self._ratios[node] = ratio if ratio.is_exact else ratio._replace(error=ratio.error + magnitude)


def _of_constant(node: Node) -> _Ratio | None:
    if not isinstance(node.op, ops.Constant) or node.dtype != FLOAT32 or not node.op.peak < _EXACT_BELOW:
        return None
    values = node.op.array.astype(float)
    denominator = max((value.as_integer_ratio()[1] for value in values.flat), default=1)
    if denominator > _MAX_DENOMINATOR:
        return None
    return _Ratio(sizes(np.asarray(values * denominator, INT64)), denominator)


def _scaled(ratio: _Ratio, factors: Node, power: int) -> _Ratio | None:
    """`ratio * factors ** power`, for factors that are rounded fractions. Neither may be negative."""
    if (
        not isinstance(factors.op, ops.Constant)
        or not ratio.is_exact
        or min(_elements(ratio.numerator), default=0) < 0
    ):
        return None
    values = _elements(factors)
    if not all(0 < value < _EXACT_BELOW for value in values):
        return None
    meant = [Fraction(value).limit_denominator(_MAX_ROUNDED_DENOMINATOR) for value in values]
    if any(np.float32(fraction) != value for fraction, value in zip(meant, values, strict=True)):
        return None
    errors = [
        (Fraction(value) / fraction) ** power - 1 for fraction, value in zip(meant, values, strict=True)
    ]
    misses = frozenset(1 if error > 0 else -1 for error in errors if abs(error) >= _HARMLESS_ERROR)
    if (common := math.lcm(*((fraction**power).denominator for fraction in meant))) >= _EXACT_BELOW:
        return None
    whole = np.array([int(fraction**power * common) for fraction in meant], INT64).reshape(
        factors.op.array.shape
    )
    if not isinstance((numerator := ratio.numerator * sizes(whole)).op, ops.Constant):
        return None
    return _Ratio(numerator, ratio.denominator * common, sum(_elements(numerator)), misses)


def _rounds_alike(ratio: _Ratio, direction: int) -> bool:
    """Whether float32's value and the true one round to the same whole number, down for -1 and up for 1."""
    return direction not in ratio.misses or all(x % ratio.denominator for x in _elements(ratio.numerator))


def _elements(node: Node) -> list[Any]:
    assert isinstance(node.op, ops.Constant)
    return list(node.op.array.ravel().tolist())


def _result(op: ops.Op, a: _Ratio, *others: _Ratio) -> _Ratio | None:
    every, b = (a, *others), others[0] if others else a
    are_exact = all(x.is_exact for x in every)
    match op:
        case ops.View():
            return a._replace(numerator=apply(op, a.numerator))
        case ops.Concat() if are_exact:
            common = max(x.denominator for x in every)
            return _Ratio(apply(op, *(_over(x, common) for x in every)), common)
        case ops.Elementwise("floor") if _rounds_alike(a, -1):
            return _Ratio(floor_divide(a.numerator, a.denominator), 1)
        case ops.Elementwise("ceil") if _rounds_alike(a, 1):
            return _Ratio(-floor_divide(-a.numerator, a.denominator), 1)
        case _ if a.misses or b.misses:
            return None
        # A rounded quotient may only be shifted by whole numbers: then, if it is whole, no step has rounded.
        case ops.Elementwise("add" | "sub" as function) if are_exact or 1 in (a.denominator, b.denominator):
            common = max(a.denominator, b.denominator)
            numerator = elementwise(function, _over(a, common), _over(b, common))
            return _Ratio(numerator, common, a.error + b.error)
        case ops.Elementwise("mul") if are_exact:
            return _Ratio(a.numerator * b.numerator, a.denominator * b.denominator)
        case ops.Elementwise("div") if are_exact and (divisor := _positive_number(b.numerator)):
            return _Ratio(
                a.numerator * full(b.numerator.shape, b.denominator, INT64), a.denominator * divisor
            )
    return None


def _over(ratio: _Ratio, denominator: int) -> Node:
    return ratio.numerator * (denominator // ratio.denominator)


def _positive_number(node: Node) -> int | None:
    if isinstance(node.op, ops.Constant) and node.key and node.size == 1:
        return max(int(node.op.array.item()), 0) or None
    return None
