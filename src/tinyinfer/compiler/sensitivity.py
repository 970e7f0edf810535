"""Finds the values that half precision could hold, but whose rounding something later would magnify."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tinyinfer.compiler.folding import split_bias
from tinyinfer.compiler.magnitudes import Magnitudes
from tinyinfer.ir import ops
from tinyinfer.ir.graph import Node, topological
from tinyinfer.ir.recurrence import Recurrent
from tinyinfer.ir.types import FLOAT32
from tinyinfer.plan import MIN_HALF_PEAK

PRODUCTS = (ops.MatMul, ops.PackedMatMul, ops.Conv, ops.Attention, Recurrent)
# They keep the absolute error of their first operand, the *angle*, however large that is.
PERIODIC = frozenset(map(ops.Elementwise, ("sin", "cos", "tan", "rem")))

_MAX_ROUNDED_BIAS = 256  # halves are a quarter apart there
_JUMPING = frozenset({"floor", "ceil", "round"})


def deciding(nodes: Sequence[Node]) -> set[Node]:
    """What a comparison, an integer or a softmax rests on. It is stored as it is computed."""
    return _floats_feeding(nodes, _decides)


def magnified(nodes: Sequence[Node], magnitudes: Magnitudes) -> set[Node]:
    """What must be exact. It is stored as it is computed, and no matrix unit rounds it either."""

    def has_large_factor(node: Node) -> bool:  # its tiny elements count, though others may be in range
        if node.op == ops.Elementwise("div"):
            return magnitudes.is_tiny(node.inputs[1])
        multiplies = isinstance(node.op, ops.MatMul | ops.Conv) or node.op == ops.Elementwise("mul")
        return multiplies and any(magnitudes.exceeds(x, 1 / MIN_HALF_PEAK) for x in node.inputs)

    found = _behind_angles(nodes) | _floats_feeding(nodes, has_large_factor)
    for node in nodes:  # so large a bias cancels an offset in the input, or is one that a norm will take away
        product, bias = split_bias(node)
        if bias and magnitudes.exceeds(bias, _MAX_ROUNDED_BIAS):
            found.update((node, *product.inputs))
    return found


def magnifies_tiny_rows(node: Node) -> bool:
    """Whether it may be a norm, and has no epsilon that would leave a tiny row tiny."""
    if isinstance(node.op, ops.Normalize | ops.Statistics):
        return node.op.epsilon < MIN_HALF_PEAK**2
    return node.op == ops.Elementwise("div") and not node.inputs[1].key


def _behind_angles(nodes: Sequence[Node]) -> set[Node]:
    """All that goes into an angle that no kernel checks."""
    angles = (node.inputs[0] for node in nodes if node.op in PERIODIC and not node.key)
    unchecked = [x for x in angles if x.dtype == FLOAT32 and x.op != ops.Elementwise("check_angle")]
    return {node for node in topological(unchecked) if node.dtype == FLOAT32}


def _floats_feeding(nodes: Sequence[Node], starts: Callable[[Node], bool]) -> set[Node]:
    """The floats that go into the nodes which `starts` accepts, back to a product, a softmax or a norm."""
    found: set[Node] = set()
    for node in reversed(nodes):
        goes_on = node in found and not isinstance(node.op, (*PRODUCTS, ops.Softmax, ops.Normalize))
        if goes_on or starts(node):
            found.update(x for x in node.inputs if x.dtype.kind == "f")
    return found


def _decides(node: Node) -> bool:
    match node.op:
        case ops.Softmax() | ops.Elementwise("exp"):  # scores count by their differences
            return node.dtype == FLOAT32
        case ops.Sample():  # rounded logits would tie
            return True
        case ops.Elementwise(function) if function in _JUMPING:
            return node.dtype == FLOAT32
        case ops.Cast():  # a rounded coordinate or scale would pick another pixel or step
            return node.dtype.kind in "iu"
        case ops.Elementwise("equal" | "less" | "less_equal"):  # a rounded maximum matches none of its values
            return all(x.dtype == FLOAT32 and not x.key for x in node.inputs)
    return False
