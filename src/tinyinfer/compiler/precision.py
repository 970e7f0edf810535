"""Decides what is stored in half precision. Arithmetic is always in float32.

Half precision ends at 65,504. A network's activations stay below that, but the squares in a spelled-out norm,
a long sum, or a mask made of float32's lowest value do not. Such *wide* values are stored in float32.
"""

from __future__ import annotations

from collections.abc import Sequence, Set
from functools import cache

import numpy as np

from tinyinfer.compiler.rewriting import Rewriter, rewrite
from tinyinfer.ir import ops
from tinyinfer.ir.dims import hint
from tinyinfer.ir.evaluate import value_of
from tinyinfer.ir.graph import Graph, Node, elementwise
from tinyinfer.ir.types import FLOAT16, FLOAT32, DType

_LARGEST_HALF = float(np.finfo(FLOAT16).max)
_FEWEST_HALVED_WEIGHTS = 1 << 12  # rounding a bias or a scale would cost accuracy and save nothing
_GROWING = frozenset({"exp", "pow", "sinh", "cosh", "tan"})
_BOUNDED = frozenset({"tanh", "sigmoid", "erf", "erfc", "sin", "cos", "atan", "asin", "acos", "sign", "log"})
_PRODUCTS = (ops.MatMul, ops.Conv, ops.Attention)


class Precision:
    """With `half`, float32 values may be stored in half. Without, only those that the model types so.

    The results and weights of the model's nodes that are named in `kept` count as wide.
    """

    def __init__(self, nodes: Sequence[Node], half: bool, kept: Set[str] = frozenset()) -> None:
        self._half = half
        self._kept = {node for node in nodes if not kept.isdisjoint(node.origin or ())}
        self._wide = self._kept | {x for node in self._kept for x in node.inputs if x.key}
        self._unrounded = _deciding(nodes)
        self._factors: set[Node] = set()
        self._peak = cache(self._peak_of)
        for node in nodes:
            if self._may_halve(node) and self._is_wide(node):
                self._wide.add(node)
            if isinstance(node.op, _PRODUCTS):
                self._factors.update(node.inputs[:3])

    def storage(self, node: Node) -> DType:
        """The element type of `node` in memory, unless it is one of the graph's inputs or outputs."""
        if node in self._unrounded:
            return node.dtype
        if node.key:
            is_large = node in self._factors or node.size >= _FEWEST_HALVED_WEIGHTS
            return FLOAT16 if self._may_halve(node) and is_large and node not in self._wide else node.dtype
        if not self._may_halve(node):
            return node.dtype
        return FLOAT32 if node in self._wide else FLOAT16

    def has_half_factors(self, anchor: Node | None) -> bool:
        if anchor is None or anchor in self._kept or not isinstance(anchor.op, _PRODUCTS):
            return False
        return self._may_halve(anchor) and self._wide.isdisjoint(anchor.inputs[:3])

    def _may_halve(self, node: Node) -> bool:
        return node.dtype == FLOAT16 or (self._half and node.dtype == FLOAT32)

    def _is_wide(self, node: Node) -> bool:
        if node.key:
            return node.dtype != FLOAT16 and not self._peak(node) <= _LARGEST_HALF
        match node.op:
            case ops.Input() | ops.Softmax(log=False) | ops.Normalize() | ops.MatMul() | ops.Conv():
                return False
            case ops.Attention():
                return node.inputs[2] in self._wide
            case ops.Reduce("add" | "mul") | ops.Scan() | ops.Scatter("add" | "mul"):
                return True
            case ops.Cast():  # from an integer, which may be a position that half precision would round
                return node.inputs[0].dtype.kind in "iu" or node.inputs[0] in self._wide
            case ops.Elementwise(function) if function in _BOUNDED:
                return False
            case ops.Elementwise(function):
                squares = function == "mul" and node.inputs[0] is node.inputs[1]
                divides = function == "div" and not node.inputs[1].key
                if function in _GROWING or squares or divides:
                    return True
        return not self._wide.isdisjoint(node.inputs)

    def _peak_of(self, constant: Node) -> float:
        """At least the largest magnitude in `constant`. Large ones are not computed for this."""
        op, peaks = constant.op, map(self._peak, constant.inputs)
        if isinstance(op, ops.Constant):
            return op.peak
        if hint(constant.size) >= _FEWEST_HALVED_WEIGHTS:
            if isinstance(op, ops.View | ops.Concat | ops.Cast | ops.Pad):
                return max(*peaks, abs(getattr(op, "fill", 0)))
            if op == ops.Elementwise("mul") and (bound := next(peaks) * next(peaks)) <= _LARGEST_HALF:
                return bound
        return ops.Constant("", value_of(constant)).peak


def _deciding(nodes: Sequence[Node]) -> set[Node]:
    """The floats that a decision rests on. The trail ends at a product, a softmax or a norm."""
    found: set[Node] = set()
    for node in reversed(nodes):
        if _decides(node) or (
            node in found and not isinstance(node.op, (*_PRODUCTS, ops.Softmax, ops.Normalize))
        ):
            found.update(x for x in node.inputs if x.dtype.kind == "f")
    return found


def _decides(node: Node) -> bool:
    match node.op:
        case ops.Cast():  # a rounded coordinate or scale would pick another pixel or step
            return node.dtype.kind in "iu"
        case ops.Elementwise("equal" | "less" | "less_equal"):  # a rounded maximum matches none of its values
            return all(x.dtype == FLOAT32 and not x.key for x in node.inputs)
    return False


def halve_inputs(graph: Graph) -> Graph:
    """Matrix units read each factor many times, so one copy of a float32 input in half precision pays."""
    return rewrite(graph, _copy_input_factors)


def _copy_input_factors(node: Node, rewriter: Rewriter) -> Node | None:
    def needs_copy(x: Node) -> bool:
        while isinstance(x.op, ops.View):
            x = x.inputs[0]
        return isinstance(x.op, ops.Input) and x.dtype == FLOAT32

    if not isinstance(node.op, ops.MatMul | ops.Conv) or not any(map(needs_copy, node.inputs)):
        return None
    return Node(
        node.op, tuple(elementwise("copy", x) if needs_copy(x) else x for x in node.inputs), node.type
    )
