"""Dimensions that may change from run to run.

A `Sym` behaves like the int that it is today. Arithmetic keeps it symbolic; a comparison records a guard,
and `int(dim)` pins it. Whatever is built from it is right for all sizes that satisfy the guards.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from tinyinfer.ir.expr import Expr, Integer, evaluate, is_nonnegative, size_variable

Dim: TypeAlias = "int | Sym"
Shape: TypeAlias = "tuple[Dim, ...]"

_RELATIONS = {"==": operator.eq, "!=": operator.ne, ">=": operator.ge}


@dataclass(frozen=True)
class Guard:
    """The condition `expr <relation> 0`."""

    expr: Expr
    relation: Literal["==", "!=", ">="]

    def holds(self, sizes: Mapping[str, int]) -> bool:
        return bool(self.holds_where(sizes))

    def holds_where(self, sizes: Mapping[str, Any]) -> Any:
        """For many sizes at once, as arrays of one shape."""
        return _RELATIONS[self.relation](evaluate(self.expr, sizes), 0)

    def __str__(self) -> str:
        return f"{self.expr} {self.relation} 0"


class SizeScope:
    """The symbolic sizes of one graph, and the guards recorded on them."""

    def __init__(self) -> None:
        self.sizes: dict[str, Sym] = {}
        self._guards: dict[Guard, None] = {}

    @property
    def guards(self) -> tuple[Guard, ...]:
        """In the order recorded: an early guard may keep a later one from dividing by zero."""
        return tuple(self._guards)

    def size(self, name: str, value: int, at_least: int = 0) -> Sym:
        self.sizes[name] = size = Sym(size_variable(name), value, self)
        if not size >= at_least:  # comparing records the guard
            raise ValueError(f"{value} is less than {at_least}")
        return size

    def record(self, guard: Guard) -> None:
        self._guards[guard] = None


class Sym:
    """An expression over a scope's sizes, with its present value."""

    __slots__ = ("expr", "scope", "value")

    def __init__(self, expr: Expr, value: int, scope: SizeScope) -> None:
        self.expr, self.value, self.scope = expr, value, scope

    def _combine(self, function: Callable[[Any, Any], Any], left: Dim, right: Dim) -> Dim:
        if not isinstance(left, int | Sym) or not isinstance(right, int | Sym):
            return NotImplemented
        if function in (operator.floordiv, operator.mod) and not (left >= 0 and right > 0):
            return int(function(int(left), int(right)))
        expr = function(expr_of(left), expr_of(right))
        return expr if isinstance(expr, int) else Sym(expr, function(hint(left), hint(right)), self.scope)

    def __add__(self, other: Dim) -> Dim:
        return self._combine(operator.add, self, other)

    def __mul__(self, other: Dim) -> Dim:
        return self._combine(operator.mul, self, other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __sub__(self, other: Dim) -> Dim:
        return self._combine(operator.sub, self, other)

    def __rsub__(self, other: Dim) -> Dim:
        return self._combine(operator.sub, other, self)

    def __floordiv__(self, other: Dim) -> Dim:
        return self._combine(operator.floordiv, self, other)

    def __rfloordiv__(self, other: Dim) -> Dim:
        return self._combine(operator.floordiv, other, self)

    def __mod__(self, other: Dim) -> Dim:
        return self._combine(operator.mod, self, other)

    def __rmod__(self, other: Dim) -> Dim:
        return self._combine(operator.mod, other, self)

    def __neg__(self) -> Dim:
        return self * -1

    def __abs__(self) -> Dim:
        return self if self >= 0 else -self

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, int | Sym):
            return NotImplemented
        difference, equal = self.expr - expr_of(other), self.value == hint(other)
        if isinstance(difference, Expr) and not is_nonnegative(difference - 1):
            self.scope.record(Guard(difference, "==" if equal else "!="))
        return equal

    def __ge__(self, other: Dim) -> bool:
        holds = self.value >= hint(other)
        margin = self.expr - expr_of(other) if holds else expr_of(other) - self.expr - 1
        if isinstance(margin, Expr) and not is_nonnegative(margin):
            self.scope.record(Guard(margin, ">="))
        return holds

    def __lt__(self, other: Dim) -> bool:
        return not self >= other

    def __gt__(self, other: Dim) -> bool:
        return self >= other + 1

    def __le__(self, other: Dim) -> bool:
        return not self > other

    def __bool__(self) -> bool:
        return self != 0

    def __index__(self) -> int:
        difference = self.expr - self.value
        assert isinstance(difference, Expr)
        self.scope.record(Guard(difference, "=="))
        return self.value

    def __hash__(self) -> int:
        return hash(self.expr)

    def __repr__(self) -> str:
        return repr(self.expr)


def expr_of(dim: Dim) -> Integer:
    return dim.expr if isinstance(dim, Sym) else dim


def exprs_of(shape: Iterable[Dim]) -> tuple[Integer, ...]:
    return tuple(expr_of(dim) for dim in shape)


def hint(dim: Dim) -> int:
    """The present value, without a guard: for choices that are right for every size."""
    return dim.value if isinstance(dim, Sym) else dim


def is_one(dim: Dim) -> bool:
    """Whether `dim` is always 1. Records no guard."""
    return isinstance(dim, int) and dim == 1


def same_shape(a: Sequence[Dim], b: Sequence[Dim]) -> bool:
    """Whether two shapes are always equal. Records no guard."""
    return exprs_of(a) == exprs_of(b)


def is_static(shape: Iterable[Dim]) -> bool:
    return not any(isinstance(dim, Sym) for dim in shape)


def element_count(shape: Iterable[Dim]) -> Dim:
    return math.prod(shape)


def ceil_div(dim: Dim, divisor: Dim) -> Dim:
    return (dim + divisor - 1) // divisor


def show_shape(shape: Iterable[Dim]) -> str:
    return str([hint(dim) for dim in shape])
