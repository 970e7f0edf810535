"""Decides what is stored in half precision. Arithmetic is always in float32.

Half precision ends at 65,504. A network's activations stay below that, but the squares in a spelled-out norm,
a long sum, or a mask made of float32's lowest value do not. Such *wide* values are stored in float32, as are
those that `sensitivity` finds. What cannot be known ahead is checked by the kernel that rounds it.
"""

from __future__ import annotations

import math
from collections.abc import Sequence, Set

from tinyinfer.compiler.magnitudes import Magnitudes, has_tiny_line
from tinyinfer.compiler.rewriting import Rewriter, number, rewrite
from tinyinfer.compiler.sensitivity import PRODUCTS, deciding, magnified, magnifies_tiny_rows
from tinyinfer.ir import ops
from tinyinfer.ir.dims import hint
from tinyinfer.ir.graph import Graph, Node, elementwise
from tinyinfer.ir.recurrence import Recurrent
from tinyinfer.ir.types import FLOAT16, FLOAT32, DType
from tinyinfer.plan import MAX_HALF

_MIN_HALVED_WEIGHTS = 1 << 12  # rounding a bias or a scale would cost accuracy and save nothing
_GROWING = frozenset({"exp", "pow", "sinh", "cosh", "tan"})
_BOUNDED = frozenset(
    {"tanh", "sigmoid", "erf", "erfc", "sin", "cos", "atan", "asin", "acos", "sign", "log", "standardize"}
)


class Precision:
    """With `half`, float32 values may be stored in half. Without, only those that the model types so.

    The results and weights of the model's nodes that are named in `kept` count as wide.
    """

    def __init__(
        self, nodes: Sequence[Node], half: bool, kept: Set[str] = frozenset(), rounds_factors: bool = False
    ) -> None:
        self._half, self._rounds_factors = half, rounds_factors
        self._kept = {node for node in nodes if not kept.isdisjoint(names_of(node)) and _is_made(node)}
        self._wide = self._kept | {x for node in self._kept for x in node.inputs if x.key}
        self._magnitudes, self._deciding = Magnitudes(), deciding(nodes)
        self._exact = magnified(nodes, self._magnitudes) if half else set()
        self._factors: set[Node] = set()
        rows_matter = half and any(map(magnifies_tiny_rows, nodes))
        for node in nodes:
            if rows_matter and isinstance(node.op, ops.Gather) and has_tiny_line(node.inputs[0], -1):
                self._wide.update((node, node.inputs[0]))
            if self._may_halve(node) and self._is_wide(node):
                self._wide.add(node)
            if isinstance(node.op, PRODUCTS):
                self._factors.update(node.inputs[:3])
            if half and isinstance(node.op, ops.MatMul | ops.Conv):
                self._keep_tiny_lines(*node.inputs)

    def storage(self, node: Node) -> DType:
        """The element type of `node` in memory, unless it is one of the graph's inputs or outputs."""
        if node in self._deciding or node in self._exact or isinstance(node.op, Recurrent):
            return node.dtype
        if node.key:
            is_large = node in self._factors or node.size >= _MIN_HALVED_WEIGHTS
            return FLOAT16 if self._may_halve(node) and is_large and self._fits(node) else node.dtype
        if not self._may_halve(node):
            return node.dtype
        return FLOAT32 if node in self._wide else FLOAT16

    def has_half_factors(self, anchor: Node | None) -> bool:
        if anchor is None or anchor in self._kept or not isinstance(anchor.op, PRODUCTS):
            return False
        if isinstance(anchor.op, ops.PackedMatMul):  # it scales x into range, so any size fits
            return (self._rounds_factors or self._may_halve(anchor)) and anchor.inputs[0] not in self._exact
        return self._may_halve(anchor) and all(map(self._fits, anchor.inputs[:3]))

    def _fits(self, node: Node) -> bool:
        return not (node in self._wide or node in self._exact or self._magnitudes.is_tiny(node))

    def _keep_tiny_lines(self, left: Node, right: Node) -> None:
        """Tiny weights count where they meet a factor that no kernel has seen to fit in half precision."""
        for weight, other, axis in ((right, left, -1), (left, right, -2)):
            is_unbounded = other in self._wide or isinstance(under_views(other).op, ops.Input)
            if is_unbounded and has_tiny_line(weight, axis):
                self._exact.add(weight)

    def _may_halve(self, node: Node) -> bool:
        return node.dtype == FLOAT16 or (self._half and node.dtype == FLOAT32)

    def _is_wide(self, node: Node) -> bool:
        if node.key:
            return node.dtype != FLOAT16 and not self._magnitudes.peak(node) <= MAX_HALF
        match node.op:
            case (
                ops.Input()
                | ops.Softmax(log=False)
                | ops.Normalize()
                | ops.MatMul()
                | ops.PackedMatMul()
                | ops.Conv()
                | Recurrent()
            ):
                return False
            case ops.Attention():
                return node.inputs[2] in self._wide
            case ops.Reduce("add" | "mul") | ops.Statistics() | ops.Scan() | ops.Scatter("add" | "mul"):
                return True
            case ops.Cast():  # from an integer, which may be a position that half precision would round
                return node.inputs[0].dtype.kind in "iu" or node.inputs[0] in self._wide
            case ops.Elementwise("div") if averaged := _averaged_by_pool(node):
                return averaged in self._wide
            case ops.Elementwise(function) if function in _BOUNDED:
                return False
            case ops.Elementwise(function):
                squares = function == "mul" and node.inputs[0] is node.inputs[1]
                divides = function == "div" and not node.inputs[1].key
                if function in _GROWING or squares or divides:
                    return True
        return not self._wide.isdisjoint(node.inputs)


def _averaged_by_pool(quotient: Node) -> Node | None:
    """What an average pool reads. Its result is no larger than that, though its sum may be."""
    total, count = quotient.inputs
    if not isinstance(total.op, ops.Reduce) or total.op.function != "add":
        return None
    (windows,) = total.inputs
    taps = math.prod(hint(windows.shape[axis]) for axis in total.op.axes)
    return windows if isinstance(windows.op, ops.Windows) and number(count) == taps else None


def names_of(node: Node) -> tuple[str, ...]:
    """Those under which `node` can be kept in float32. All that stand for no node of the model share one."""
    return node.origin or ("",)


def _is_made(node: Node) -> bool:
    """Whether it is more than an input or a weight of the model, which belong to none of its nodes."""
    return bool(node.origin or (node.inputs and not node.key))


def under_views(node: Node) -> Node:
    while isinstance(node.op, ops.View):
        node = node.inputs[0]
    return node


def halve_inputs(graph: Graph) -> Graph:
    """Matrix units read each factor many times, so one copy of a float32 input in half precision pays."""
    return rewrite(graph, _copy_input_factors)


def _copy_input_factors(node: Node, rewriter: Rewriter) -> Node | None:
    def needs_copy(x: Node) -> bool:
        return isinstance(under_views(x).op, ops.Input) and x.dtype == FLOAT32

    if not isinstance(node.op, ops.MatMul | ops.Conv) or not any(map(needs_copy, node.inputs)):
        return None
    factors = tuple(elementwise("copy", x) if needs_copy(x) else x for x in node.inputs)
    return Node(node.op, factors, node.type)
