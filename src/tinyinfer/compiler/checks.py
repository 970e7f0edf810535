"""Marks the values that kernels must report on: indices, and angles that half precision may have spoilt."""

from __future__ import annotations

from tinyinfer.compiler.options import CompileOptions
from tinyinfer.compiler.precision import names_of
from tinyinfer.compiler.rewriting import Rewriter, rebuild, rewrite
from tinyinfer.compiler.sensitivity import PERIODIC, PRODUCTS
from tinyinfer.errors import InputError, blamed
from tinyinfer.ir import ops
from tinyinfer.ir.evaluate import value_of
from tinyinfer.ir.graph import Graph, Node, apply, elementwise, sizes
from tinyinfer.ir.types import FLOAT32


def is_check(node: Node) -> bool:
    return isinstance(node.op, ops.CheckIndex) or node.op == ops.Elementwise("check_angle")


def check_indices(graph: Graph) -> Graph:
    return rewrite(graph, _checked_gather)


def check_angles(graph: Graph, options: CompileOptions) -> Graph:
    """An angle that is not checked is computed in float32 all the way. That costs little where it encodes a
    position or a time, which takes one product at most. Behind more, that waits until it proves large.
    So it does behind a float that an earlier stage has made."""
    products: dict[Node, int] = {}  # on the longest path to each node

    def checked(node: Node, operands: tuple[Node, ...]) -> Node:
        before = max((products[x] for x in node.inputs), default=0)
        products[node] = 0 if node.key else before + isinstance(node.op, PRODUCTS)
        if options.is_later_stage and isinstance(node.op, ops.Input) and node.dtype == FLOAT32:
            products[node] = 2
        is_kept = not options.keep_fp32.isdisjoint(names_of(node))
        if node.op in PERIODIC and node.dtype == FLOAT32 and before > 1 and not is_kept:
            operands = (elementwise("check_angle", operands[0]), *operands[1:])
        return node if operands == node.inputs else Node(node.op, operands, node.type)

    return rebuild(graph, checked)


def _checked_gather(node: Node, rewriter: Rewriter) -> Node | None:
    if not isinstance(node.op, ops.Gather) or node.op.is_trusted:
        return None
    data, indices = node.inputs
    entries = data.shape[node.op.axis]
    if not indices.key or not isinstance(entries, int):
        return apply(node.op, data, apply(ops.CheckIndex(node.op.fault), indices, sizes(entries)))
    values = value_of(indices)
    try:
        ops.require_in_range(values, entries, node.op.fault)
    except InputError as error:
        raise InputError(blamed(node.origin or (), str(error))) from None
    return None
