"""Computes only the part of a value that is read.

A classifier that keeps one token of its last layer needs that layer's products for that token alone.
"""

from __future__ import annotations

from tinyinfer.compiler.rewriting import rebuild, with_inputs
from tinyinfer.compiler.slicing import made_of, parts_read
from tinyinfer.ir import ops
from tinyinfer.ir.dims import hint, is_static
from tinyinfer.ir.graph import Graph, Node, apply


def narrow(graph: Graph) -> Graph:
    wanted = _wanted_parts(graph)

    def narrowed(node: Node, operands: tuple[Node, ...]) -> Node:
        if node in wanted:
            reads = zip(node.inputs, operands, parts_read(node, wanted[node]) or (), strict=True)
            parts = [apply(part, new) if part and old not in wanted else new for old, new, part in reads]
            return made_of(node, wanted[node], parts)
        is_cut_already = isinstance(node.op, ops.Slice) and node.inputs[0] in wanted
        return operands[0] if is_cut_already else with_inputs(node, operands)

    return rebuild(graph, narrowed)


def _wanted_parts(graph: Graph) -> dict[Node, ops.Slice]:
    """The nodes of which all readers take the same slice, and that can make it by itself."""
    asked: dict[Node, set[ops.Slice | None]] = {node: {None} for node in graph.outputs.values()}
    wanted = {}
    for node in reversed(graph.nodes):
        part, *others = asked[node]
        # A slice passes on its own part, which its readers' would otherwise take the place of.
        may_narrow = not (others or node.key or isinstance(node.op, ops.Slice))
        parts = parts_read(node, part) if part and may_narrow else None
        if part and parts:
            wanted[node] = part
        elif isinstance(node.op, ops.Slice) and is_static((node.op.start, node.op.length)):
            parts = [node.op] if node.op.length < hint(node.inputs[0].shape[node.op.axis]) else None
        for x, read in zip(node.inputs, parts or [None] * len(node.inputs), strict=True):
            asked.setdefault(x, set()).add(read)
    return wanted
