"""The machinery of passes: rebuild a graph, offering each node to some rules."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Container, Sequence
from operator import attrgetter
from typing import TypeAlias

from tinyinfer.ir import build, ops
from tinyinfer.ir.graph import Graph, Node, apply, set_origin, topological

_MAX_NODES_REPLACED = 32


class Rewriter:
    """What a rule may ask about the graph that is being rebuilt."""

    def __init__(self) -> None:
        self._readers: Counter[Node] = Counter()

    def read_once(self, node: Node) -> bool:
        """Whether `node` dies if its reader is replaced. If not, folding it in would compute it twice."""
        return self._readers[node] <= 1

    def run(self, graph: Graph, rules: Sequence[Rule]) -> Graph:
        outputs = Counter(graph.outputs.values())
        rebuilt: dict[Node, Node] = {}
        seen: dict[tuple[ops.Op, tuple[Node, ...]], Node] = {}
        for old in graph.nodes:
            inputs = tuple(rebuilt[operand] for operand in old.inputs)
            if (old.op, inputs) not in seen:
                seen[old.op, inputs] = self._improved(old, inputs, rules)
            rebuilt[old] = node = seen[old.op, inputs]
            readers = len(graph.users[old]) + outputs[old]
            self._readers[node] += readers
            # A rule may look through views, so their readers are also readers of what they show.
            while readers > 1 and isinstance(node.op, ops.View):
                node = node.inputs[0]
                self._readers[node] += readers
        return Graph(graph.inputs, {name: rebuilt[node] for name, node in graph.outputs.items()})

    def _improved(self, old: Node, inputs: tuple[Node, ...], rules: Sequence[Rule]) -> Node:
        node = with_inputs(old, inputs)
        set_origin(node, old.origin or ())
        for rule in rules:
            if not node.key and (replacement := rule(node, self)):
                set_origin(replacement, _origins_replaced(node, replacement))
                node = replacement
        return node


# Returns a node that equals the given one and is better, or None.
Rule: TypeAlias = Callable[[Node, Rewriter], Node | None]


def rewrite(graph: Graph, *rules: Rule) -> Graph:
    """Apply `rules` to each node, operands first. Nodes that compute the same become one."""
    return Rewriter().run(graph, rules)


def rebuild(
    graph: Graph,
    make: Callable[[Node, tuple[Node, ...]], Node],
    needs: Callable[[Node], Sequence[Node]] = attrgetter("inputs"),
) -> Graph:
    """`make` is given each node and the new forms of what it `needs`, and gives the node's own new form."""
    rebuilt: dict[Node, Node] = {}
    for node in topological(graph.outputs.values(), needs=needs):
        rebuilt[node] = make(node, tuple(rebuilt[x] for x in needs(node)))
        set_origin(rebuilt[node], node.origin or ())
    return Graph(graph.inputs, {name: rebuilt[node] for name, node in graph.outputs.items()})


def with_inputs(node: Node, inputs: Sequence[Node]) -> Node:
    if tuple(inputs) == node.inputs:
        return node
    match node.op:
        case ops.Reshape(shape):
            return build.reshape(inputs[0], shape)
        case ops.Transpose(order):
            return build.transpose(inputs[0], order)
    return apply(node.op, *inputs)


def operands_of(node: Node, function: str) -> tuple[Node, ...]:
    """`node`'s operands if it is that elementwise function, else nothing."""
    return node.inputs if node.op == ops.Elementwise(function) else ()


def either_way(node: Node, function: str) -> list[tuple[Node, Node]]:
    """Both orders of the operands of a commutative function, or none if `node` is something else."""
    operands = operands_of(node, function)
    return [(operands[0], operands[1]), (operands[1], operands[0])] if operands else []


def number(node: Node) -> float | None:
    """The value of a constant that has one element."""
    is_number = isinstance(node.op, ops.Constant) and node.key and node.op.array.size == 1
    return node.op.array.item() if is_number and isinstance(node.op, ops.Constant) else None


def _origins_replaced(old: Node, new: Node) -> tuple[str, ...]:
    replaced = _nearest(old, _MAX_NODES_REPLACED, short_of=set(_nearest(new, 2 * _MAX_NODES_REPLACED)))
    return tuple(dict.fromkeys(name for node in reversed(replaced) for name in node.origin or ()))


def _nearest(root: Node, count: int, short_of: Container[Node] = ()) -> list[Node]:
    """`root` and about `count` of the nodes that it is computed from, the nearest first."""
    found = [root]
    for node in found:
        if len(found) < count:
            found.extend(x for x in dict.fromkeys(node.inputs) if not (x.key or x in short_of or x in found))
    return found
